"""Runs a pipeline on one sample, and gives the sample after each step."""

from __future__ import annotations

import re
import threading
import warnings
from bisect import bisect_left
from collections import OrderedDict
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from explorer.base.errors import ExplorerError, ExplorerWarning
from explorer.base.quiet import tf
from explorer.data.sample import Sample
from explorer.engine.preview_graph import NUMBER_SETTINGS, Graph, GraphForm, sample_arrays
from explorer.engine.running import calls_of, with_numbers
from explorer.runtime.targets.boxes import FATES
from explorer.steps.base import Step
from explorer.steps.settings import Scalar, clean_value
from explorer.steps.spec import SEED, PipelineSpec

if TYPE_CHECKING:
    from explorer.data.dataset import Dataset

GRAPHS_KEPT = 24
EPOCH = Scalar("", 0, 2**23 - 1, whole=True)
INDEX = Scalar("", 0, 2**40 - 1, whole=True)
# With NUMBER_SETTINGS, all that one sample's graph depends on. The rest concern batches.
FIXED_SETTINGS = ("precision", "channels", "drop_flags", "fast_jpeg")


@dataclass(frozen=True)
class Stage:
    """The sample after one step. Boxes keep their rows; those of partners follow its own."""

    step: Step | None  # None for the source
    size: tuple[int, int]
    matrix: np.ndarray  # 3x3, (x, y, 1) from the source to this canvas
    place: np.ndarray  # xyxy of the canvas pixels that are not plain padding
    boxes: np.ndarray  # float64 xyxy, clipped
    labels: np.ndarray
    visibility: np.ndarray
    fates: list[str]  # from FATES: "kept", or why the box would be dropped here
    # For the last stage, or for all with `strip`:
    sample: Sample | None = None  # finished
    display: np.ndarray | None = None  # HxWxC uint8, before any normaliser
    padding: np.ndarray | None = None  # HxW booleans


_graphs: OrderedDict[str, Graph] = OrderedDict()
_graphs_lock = threading.Lock()
traces = 0  # how many graphs have been traced


def _graph(pipeline: PipelineSpec, form: GraphForm) -> tuple[Graph, list[float]]:
    global traces
    calls = calls_of(pipeline.steps, form.training)
    settings = [getattr(pipeline, name) for name in NUMBER_SETTINGS]
    fixed = {name: getattr(pipeline, name) for name in FIXED_SETTINGS}
    numbers: list[float] = []
    with_numbers([calls, settings], numbers.append)
    key = repr([with_numbers([calls, settings], lambda _: 0), fixed, form])
    with _graphs_lock:
        if key not in _graphs:
            _graphs[key] = Graph(calls, settings, fixed, form)
            traces += 1
            if len(_graphs) > GRAPHS_KEPT:
                _graphs.popitem(last=False)
        _graphs.move_to_end(key)
        return _graphs[key], numbers


def _pool(sample: Sample, data: Dataset) -> tuple[range, int]:
    """The positions that partners come from, and the sample's place among them."""
    position = bisect_left(data.records, sample.index, key=lambda record: record.index)
    if position == len(data) or data.records[position].index != sample.index:
        raise ExplorerError(
            f"data has no sample with index {sample.index}. Pass the data that it came from."
        )
    pool = data.split_range(data.records[position].split)
    return pool, position - pool.start


def _stage(step: Step | None, outputs: dict[str, Any], source: Sample, **about: Any) -> Stage:
    arrays = tf.nest.map_structure(lambda tensor: tensor.numpy(), outputs)
    pixels = {}
    if "finished" in arrays:
        pixels = {
            "sample": Sample(**arrays["finished"], name=source.name, **about),
            "display": arrays["display"],
            "padding": arrays["real"][..., 0] == 0,
        }
    return Stage(
        step=step,
        size=(int(arrays["size"][0]), int(arrays["size"][1])),
        matrix=arrays["matrix"],
        place=arrays["place"][0],
        boxes=arrays["boxes"],
        labels=arrays["labels"],
        visibility=arrays["visibility"],
        fates=[FATES[fate] for fate in arrays["fates"].tolist()],
        **pixels,
    )


def preview(
    pipeline: PipelineSpec,
    sample: Sample,
    *,
    seed: int | None = None,
    epoch: int = 0,
    index: int | None = None,
    training: bool = True,
    data: Dataset | None = None,
    extreme: float | None = None,
    strip: bool = False,
) -> list[Stage]:
    """The source, and the sample after each step that runs. The last stage is the result.

    `extreme`, from 0 to 1, takes the place of every draw. `strip` renders every stage.
    """
    if not isinstance(sample, Sample):
        raise ExplorerError(f"apply got a {type(sample).__name__}. Give a Sample, such as data[0].")
    seed = clean_value("apply", "seed", SEED, pipeline.seed if seed is None else seed)
    epoch = clean_value("apply", "epoch", EPOCH, epoch)
    index = clean_value("apply", "index", INDEX, sample.index if index is None else index)
    steps = [step for step in pipeline.steps if step.runs(training)]
    mixers = [step for step in steps if step.takes("partner")]
    if mixers and data is None:
        raise mixers[0].error(
            "it mixes in other samples. Pass data=, the dataset to draw them from."
        )
    pool, position = _pool(sample, data) if mixers and data is not None else (range(1), 0)
    form = GraphForm(
        training=bool(training),
        strip=strip,
        extreme=extreme is not None,
        is_uint8=sample.image.dtype == np.uint8,
        has_mask=sample.mask is not None or bool(mixers and data is not None and data.has_masks),
        has_label=sample.label is not None,
        flag_names=tuple(sample.flags),
        class_count=len(data.classes) if pipeline.mixes_samples and data is not None else 0,
    )
    graph, numbers = _graph(pipeline, form)
    if extreme is not None:
        numbers.append(min(max(extreme, 0), 1 - 1e-9))

    def arrays(one: Sample) -> list[np.ndarray]:
        return sample_arrays(one, form, pipeline.fast_jpeg, sample.ignore_id)

    whole = np.array([seed, epoch, index, sample.ignore_id, position, len(pool)], np.int64)
    fetch = None if data is None else lambda place: arrays(data[pool[place]])
    try:
        outputs = graph.run(fetch, np.array(numbers, np.float64), whole, *arrays(sample))
    except tf.errors.InvalidArgumentError as error:
        failed = re.search(r"assertion failed: \[\] \[(.*?)\] (\[.*?\])", error.message)
        if failed is None:
            raise
        raise ExplorerError(f"{sample.name or 'Sample'}: {failed[1]} {failed[2]}.") from None
    ignore_id = sample.ignore_id if pipeline.ignore_id is None else pipeline.ignore_id
    return [
        _stage(step, found, sample, index=index, ignore_id=ignore_id)
        for step, found in zip([None, *steps], outputs, strict=True)
    ]


def apply(
    pipeline: PipelineSpec,
    sample: Sample,
    seed: int | None,
    epoch: int,
    index: int | None,
    training: bool,
    data: Dataset | None,
) -> Sample:
    result = preview(
        pipeline, sample, seed=seed, epoch=epoch, index=index, training=training, data=data
    )[-1]
    if surplus := result.fates.count("max_boxes"):
        warnings.warn(
            f"max_boxes={pipeline.max_boxes} left out {surplus} boxes of "
            f"{sample.name or 'the sample'}. Raise max_boxes to keep them.",
            ExplorerWarning,
            stacklevel=3,
        )
    assert result.sample is not None
    return result.sample
