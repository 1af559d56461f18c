"""Runs a pipeline on one sample, in a graph that is traced once and takes numbers as inputs."""

from __future__ import annotations

import re
import threading
import warnings
import weakref
from bisect import bisect_left
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from explorer.errors import ExplorerError, ExplorerWarning
from explorer.pipeline import SEED, Pipeline
from explorer.quiet import tf
from explorer.running import Call, as_picture, calls_of, elements_of, states, with_numbers
from explorer.runtime.boxes import FATES, as_xyxy, fates
from explorer.runtime.decode import Stored
from explorer.runtime.draws import start_draws
from explorer.runtime.index import reducible
from explorer.runtime.output import (
    canvas_real,
    describe_geometry,
    finish,
    output_channels,
    to_uint8,
)
from explorer.runtime.scene import Picture, Pixels, Scene, decoded_pixels
from explorer.sample import Sample
from explorer.steps.base import Step
from explorer.steps.settings import Scalar, clean_value

if TYPE_CHECKING:
    from explorer.dataset import Dataset

GRAPHS_KEPT = 24
EPOCH = Scalar("", 0, 2**23 - 1, whole=True)
INDEX = Scalar("", 0, 2**40 - 1, whole=True)
# The settings that one sample's graph depends on. The rest concern batches.
NUMBER_SETTINGS = ("fill", "ignore_id", "min_visibility", "min_size", "max_boxes")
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


class Form(NamedTuple):
    """Everything, numbers aside, that decides a graph."""

    training: bool
    strip: bool
    extreme: bool
    is_uint8: bool
    has_mask: bool
    has_label: bool
    flag_names: tuple[str, ...]
    class_count: int


def _arrays(sample: Sample, form: Form, fast_jpeg: bool, ignore_id: int) -> list[np.ndarray]:
    mask = sample.mask
    if mask is None:
        mask = np.full(sample.image.shape[:2] if form.has_mask else (0, 0), ignore_id, np.int32)
    count = len(sample.boxes)
    flags = [sample.flags.get(name, np.zeros(count, bool)) for name in form.flag_names]
    jpeg, orientation = sample._jpeg if fast_jpeg and sample._jpeg else (b"", 0)
    image = sample.image if sample.image.shape[2] == 3 else np.repeat(sample.image, 3, 2)
    return [
        np.asarray(image, np.uint8 if form.is_uint8 else np.float32),
        np.asarray(mask, np.int32),
        np.asarray(sample.boxes, np.float32),
        np.asarray(sample.labels, np.int32),
        np.array(flags, bool).reshape(len(flags), count),
        np.array(jpeg if orientation == 1 else b"", object),
        np.array([sample.index, -1 if sample.label is None else sample.label], np.int64),
    ]


_tensors: dict[int, tf.Tensor] = {}


def _tensor(array: np.ndarray) -> tf.Tensor:
    """Read-only arrays are copied into TensorFlow once, not at every move of a slider."""
    if array.flags.writeable:
        return tf.convert_to_tensor(array)
    if id(array) not in _tensors:
        _tensors[id(array)] = tf.convert_to_tensor(array.copy())
        weakref.finalize(array, _tensors.pop, id(array), None)
    return _tensors[id(array)]


class _Graph:
    """One traced graph. Partners are fetched from Python, which only the preview may do."""

    def __init__(self, calls: list[Call], numbers: list[Any], fixed: dict[str, Any], form: Form):
        self.calls, self.numbers, self.fixed, self.form = calls, numbers, fixed, form
        self.lock = threading.Lock()
        self.fetch: Callable[[int], list[np.ndarray]] | None = None
        self.failure: ExplorerError | None = None
        self.specs = [
            tf.TensorSpec([None, None, 3], tf.uint8 if form.is_uint8 else tf.float32),
            tf.TensorSpec([None, None], tf.int32),
            tf.TensorSpec([None, 4], tf.float32),
            tf.TensorSpec([None], tf.int32),
            tf.TensorSpec([len(form.flag_names), None], tf.bool),
            tf.TensorSpec([], tf.string),
            tf.TensorSpec([2], tf.int64),
        ]
        inputs = [tf.TensorSpec([None], tf.float64), tf.TensorSpec([6], tf.int64), *self.specs]
        self.function = tf.function(self._trace, autograph=False).get_concrete_function(*inputs)

    def run(self, fetch: Callable[[int], list[np.ndarray]] | None, *inputs: np.ndarray) -> Any:
        with self.lock:
            self.fetch, self.failure = fetch, None
            try:
                return self.function(*map(_tensor, inputs))
            except tf.errors.OpError:
                if self.failure is not None:
                    raise self.failure from None
                raise
            finally:
                self.fetch = None

    def _fetch_arrays(self, position: np.ndarray) -> list[np.ndarray]:
        assert self.fetch is not None
        try:
            return self.fetch(int(position))
        except ExplorerError as error:
            self.failure = error
            raise

    def _sample(self, tensors: list[tf.Tensor], ignore_id: tf.Tensor) -> dict[str, Any]:
        image, mask, boxes, labels, flags, jpeg, ids = tensors
        pixels, size = decoded_pixels(
            {"image": image, "mask": mask if self.form.has_mask else None}
        )
        if self.fixed["fast_jpeg"] and self.form.is_uint8:
            stored = Stored(jpeg, tf.constant(0), ["jpeg"], size)
            pixels = reducible(pixels, stored, tf.strings.length(jpeg) > 0)
        return {
            "size": size,
            "pixels": pixels,
            "boxes": boxes,
            "labels": labels,
            "flags": {name: flags[row] for row, name in enumerate(self.form.flag_names)},
            "label": ids[1] if self.form.has_label else None,
            "index": ids[0],
            "ignore_id": ignore_id,
        }

    def _trace(self, numbers: tf.Tensor, whole: tf.Tensor, *tensors: tf.Tensor) -> list[Any]:
        inputs = elements_of(numbers)
        calls, values = with_numbers([self.calls, self.numbers], lambda _: next(inputs))
        seed, epoch, index, ignore_id, position, count = tf.unstack(whole)
        draws = start_draws(seed, epoch, index, self.form.training)
        if self.form.extreme:
            draws = draws._replace(forced=next(inputs))

        def in_pool(parts: Any, place: tf.Tensor) -> dict[str, Any]:
            return {**self._sample(list(parts), ignore_id), "pool": (place, count, fetch)}

        def fetch(place: tf.Tensor) -> dict[str, Any]:
            parts = tf.numpy_function(self._fetch_arrays, [place], [s.dtype for s in self.specs])
            return in_pool(map(tf.ensure_shape, parts, [s.shape for s in self.specs]), place)

        config = {
            **self.fixed,
            **dict(zip(NUMBER_SETTINGS, values, strict=True)),
            "channels_first": False,
            "box_format": "xyxy",
            "geometry": False,
            "log_truncation": False,
        }
        found = list(
            states(calls, config, self.form.class_count, in_pool(tensors, position), draws)
        )
        return [_outputs(state, self.form.strip or state is found[-1]) for state in found]


def _outputs(state: Scene | Picture, with_pixels: bool) -> dict[str, Any]:
    if isinstance(state, Scene) and not with_pixels:
        state = state._replace(pixels=Pixels())
    picture = as_picture(state)
    objects = picture.objects
    assert objects is not None
    outputs = {
        **describe_geometry(picture),
        "place": as_xyxy(picture.place),
        "boxes": as_xyxy(objects.boxes),
        "labels": objects.labels,
        "visibility": objects.visibility,
        "fates": fates(objects, picture.about.config),
    }
    if with_pixels:
        outputs["finished"] = finish(picture)
        outputs["display"] = to_uint8(output_channels(picture))
        outputs["real"] = canvas_real(picture)
    return outputs


_graphs: OrderedDict[str, _Graph] = OrderedDict()
_graphs_lock = threading.Lock()
traces = 0  # how many graphs have been traced


def _graph(pipeline: Pipeline, form: Form) -> tuple[_Graph, list[float]]:
    global traces
    calls = calls_of(pipeline.steps, form.training)
    settings = [getattr(pipeline, name) for name in NUMBER_SETTINGS]
    fixed = {name: getattr(pipeline, name) for name in FIXED_SETTINGS}
    numbers: list[float] = []
    with_numbers([calls, settings], numbers.append)
    key = repr([with_numbers([calls, settings], lambda _: 0), fixed, form])
    with _graphs_lock:
        if key not in _graphs:
            _graphs[key] = _Graph(calls, settings, fixed, form)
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
    pipeline: Pipeline,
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
    form = Form(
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
        return _arrays(one, form, pipeline.fast_jpeg, sample.ignore_id)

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
    pipeline: Pipeline,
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
