"""Runs a pipeline on one sample, and gives the sample after each step."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from explorer.base.errors import ExplorerError, ExplorerWarning
from explorer.base.quiet import on_cpu
from explorer.base.wording import counted
from explorer.data.arrays import Arrays, sample_arrays, sample_schema
from explorer.data.dataset import Dataset
from explorer.data.kinds import PLANE_KINDS, held_by
from explorer.data.sample import Sample
from explorer.data.schema import has_located_labels
from explorer.engine.concerns import check_channels, check_sample
from explorer.engine.drawn import Drawn, drawn_values, name_choices, read_notes
from explorer.engine.feeding import StepFailedError, number_arrays
from explorer.engine.graphs import GraphCache, TraceError, numbers_of, structure_of
from explorer.engine.neighbours import find_neighbours
from explorer.engine.own_steps import examine_own_steps
from explorer.engine.plan import Call, Plan, count_classes, make_plan, walk_plan
from explorer.engine.preview_graph import GraphForm, PreviewProgram
from explorer.engine.tracer import tracer
from explorer.runtime.core.grid import MOST_TILES
from explorer.runtime.core.objects import FATES
from explorer.runtime.core.schema import nest_fields
from explorer.runtime.core.settings import FIXED_SETTINGS, NUMBER_SETTINGS
from explorer.steps.base import Step
from explorer.steps.settings import Scalar, clean_value
from explorer.steps.spec import SEED, PipelineSpec

EPOCH = Scalar("", 0, 2**23 - 1, whole=True)
INDEX = Scalar("", 0, 2**40 - 1, whole=True)
TILE = Scalar("", 0, MOST_TILES - 1, whole=True)
# A trace takes as long as 6 to 30 eager runs, so it pays from about here on.
EAGER_RUNS = 16
graphs: GraphCache[PreviewProgram] = GraphCache()
_examined: GraphCache[Call] = GraphCache()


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
    # "keypoints" and "corners" as in a sample, but with a row for every box
    columns: dict[str, np.ndarray] = field(default_factory=dict)
    drawn: Sequence[str] = ()  # the steps or ops that a random choice took
    draws: dict[str, Any] = field(default_factory=dict)  # the step's entry of `Sample.draws`
    tile_count: int = 1  # how many tiles the source has by now
    # For the last stage, or for all with `strip`:
    sample: Sample | None = None  # finished
    display: np.ndarray | None = None  # HxWx3 or HxWx1 uint8, before any normaliser
    # The same with all bands, for "image", each paired image and each "views/NAME".
    levels: dict[str, np.ndarray] = field(default_factory=dict)
    padding: np.ndarray | None = None  # HxW booleans


def _examine_own_steps(plan: Plan) -> None:
    """An own step may work eagerly and yet fail in training, so each is traced alone at once."""
    for call in walk_plan(plan):
        if call.step_type.own is not None:
            try:
                _examined.get(structure_of([call]), partial(_examine, call))
            except ExplorerError as error:
                raise TraceError(str(error), call.key) from error.__cause__


def _examine(call: Call) -> Call:
    examine_own_steps([call])
    return call


def _run(
    pipeline: PipelineSpec,
    plan: Plan,
    form: GraphForm,
    run: Callable[[PreviewProgram, np.ndarray], list[Any]],
    traced: bool | None,
) -> list[Any]:
    """Calls `run(program, numbers)` on the graph, if there is one, and otherwise eagerly."""
    settings = [getattr(pipeline, name) for name in NUMBER_SETTINGS]
    fixed = {name: getattr(pipeline, name) for name in FIXED_SETTINGS}
    key, numbers = (structure_of(plan, settings), repr(fixed), form), numbers_of([plan, settings])
    eager, graph = PreviewProgram(plan, settings, fixed, form), None
    _examine_own_steps(plan)
    if traced:
        graph = graphs.get(key, eager.traced)
    elif traced is None:
        graph = graphs.get_if_ready(key, eager.traced, lambda new: run(new, numbers), EAGER_RUNS)
    return run(graph or eager, numbers)


def _row(sample: Sample, form: GraphForm, **numbers: int) -> Arrays:
    image, origin = sample.image, sample.provenance
    row = sample_arrays(sample, form.schema, numbers["ignore_id"])
    row |= number_arrays(height=image.shape[0], width=image.shape[1], **numbers)
    if form.fast_jpeg:
        row["jpeg"] = np.array(origin.jpeg if origin.decoded is image else b"", object)
    return row


def _has_located_labels(sample: Sample, data: Dataset | None) -> bool:
    """As the loader sees it, for which a sample without objects is one of data that has some."""
    if sample.provenance.has_located_labels or (data and has_located_labels(data.schema)):
        return True
    return bool(len(sample.boxes) or sample.mask is not None or held_by(sample, PLANE_KINDS))


def _pool(sample: Sample, data: Dataset) -> tuple[range, int]:
    """The positions that partners come from, and the sample's own."""
    position = data.position_of_index(sample.index)
    if position is None:
        raise ExplorerError(
            f"data has no sample with index {sample.index}. Pass the data that it came from."
        )
    pool = data.split_range(data.records[position].split)
    return pool, position


def _as_sample(result: dict[str, Any], source: Sample, **about: Any) -> Sample:
    views = {n: _as_sample(view, source, **about) for n, view in result.pop("views", {}).items()}
    label = result.pop("label", None)
    planes = {name: result.pop(name.rpartition("/")[2]) for name in held_by(source, PLANE_KINDS)}
    sample = Sample(
        **nest_fields(planes),
        **result,
        **about,
        name=source.name,
        flip_pairs=source.flip_pairs,
        value_range=source.value_range,
        views=views,
    )
    # Set afterwards, so that a number such as 3.0 is not taken for a class.
    sample.label = label if np.ndim(label) else source.label
    return sample


def _stage(
    step: Step | None, arrays: dict[str, Any], noted: Drawn, source: Sample, **about: Any
) -> Stage:
    pixels: dict[str, Any] = {}
    key = "" if step is None else str(step.key)
    if "finished" in arrays:
        bands = arrays["levels"]["image"]
        pixels = {
            "sample": _as_sample(arrays["finished"], source, **about),
            "display": bands[..., :3] if bands.shape[2] >= 3 else bands[..., :1],
            "levels": arrays["levels"],
            "padding": arrays["coverage"][..., 0] == 0,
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
        columns=arrays.get("columns", {}),
        drawn=[] if step is None else name_choices(step, noted.get(key, {})),
        draws={} if step is None else drawn_values([step], noted).get(key, {}),
        tile_count=int(arrays["tile_count"]),
        **pixels,
    )


@on_cpu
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
    tile: int = 0,
    strip: bool = False,
    traced: bool | None = None,
) -> list[Stage]:
    """The source, and the sample after each step that runs. The last stage is the result.

    `extreme`, from 0 to 1, takes the place of every draw. `strip` renders every stage.
    `tile` is counted round and round.
    It runs eagerly until a graph takes over. `traced` insists on the graph, or on none.
    """
    if not isinstance(sample, Sample):
        raise ExplorerError(f"apply got a {type(sample).__name__}. Give a Sample, such as data[0].")
    seed = clean_value("apply", "seed", SEED, pipeline.seed if seed is None else seed)
    epoch = clean_value("apply", "epoch", EPOCH, epoch)
    index = clean_value("apply", "index", INDEX, sample.index if index is None else index)
    tile = clean_value("apply", "tile", TILE, tile)
    steps = [step for step in pipeline.steps if step.runs(training)]
    plan = make_plan(steps, training)
    mixer = next((step for step, call in zip(steps, plan, strict=True) if call.mixes), None)
    if mixer is not None and data is None:
        raise mixer.error("it mixes in other samples. Pass data=, the dataset to draw them from.")
    mixed_with = None if mixer is None else data
    pool, position = (range(1), 0) if mixed_with is None else _pool(sample, mixed_with)
    form = GraphForm(
        schema=sample_schema(sample, None if mixed_with is None else mixed_with.schema),
        training=bool(training),
        strip=strip,
        extreme=extreme is not None,
        fast_jpeg=pipeline.fast_jpeg and sample.image.dtype == np.uint8 and not sample.value_range,
        class_count=count_classes(pipeline, data),
        has_located_labels=_has_located_labels(sample, data),
    )
    check_channels(pipeline, form.schema.planes[0].channels)
    shared = {"pool_start": pool.start, "pool_size": len(pool), "ignore_id": sample.ignore_id}
    shared |= {"tile": tile, "neighbour": 0, "neighbour_seed": 0}
    if mixed_with is not None:
        neighbours = find_neighbours(pipeline, mixed_with, pool, seed, epoch)
        shared["neighbour"], shared["neighbour_seed"] = neighbours[position - pool.start]

    def supply(position: int, _: Collection[str]) -> Arrays:
        assert data is not None
        other = data[position]
        return _row(other, form, position=position, index=other.index, **shared)

    inputs = number_arrays(seed=seed, epoch=epoch)
    inputs["extreme"] = np.array(np.clip(extreme or 0.0, 0, 1 - 1e-9))
    row = _row(sample, form, position=position, index=index, **shared)

    def run(program: PreviewProgram, numbers: np.ndarray) -> list[Any]:
        return program.run({**inputs, "numbers": numbers}, row, supply)

    try:
        with tracer.paused():
            arrays = _run(pipeline, plan, form, run, traced)
    except StepFailedError as error:
        raise ExplorerError(f"{sample.name or 'Sample'}: {error}") from None
    ignore_id = sample.ignore_id if pipeline.ignore_id is None else pipeline.ignore_id
    noted = read_notes(arrays[-1]["notes"])
    stages = [
        _stage(step, found, noted, sample, index=index, ignore_id=ignore_id)
        for step, found in zip([None, *steps], arrays, strict=True)
    ]
    result = stages[-1].sample
    assert result is not None
    result.draws = {str(one.step.key): one.draws for one in stages if one.step and one.draws}
    for name, notes in arrays[-1]["view_notes"].items():
        result.views[name].draws = drawn_values(steps, read_notes(notes))
    return stages


def apply(
    pipeline: PipelineSpec,
    sample: Sample,
    seed: int | None,
    epoch: int,
    index: int | None,
    training: bool,
    data: Dataset | None,
    tile: int,
) -> Sample:
    result = preview(
        pipeline,
        sample,
        seed=seed,
        epoch=epoch,
        index=index,
        training=training,
        data=data,
        tile=tile,
    )[-1]
    if tile >= result.tile_count:
        raise ExplorerError(
            f"apply: tile is {tile}, and {sample.name or 'the sample'} has "
            f"{counted(result.tile_count, 'tile')}. Give one from 0 to {result.tile_count - 1}."
        )
    check_sample(pipeline, sample)
    if surplus := result.fates.count("max_boxes"):
        warnings.warn(
            f"max_boxes={pipeline.max_boxes} left out {surplus} boxes of "
            f"{sample.name or 'the sample'}. Raise max_boxes to keep them.",
            ExplorerWarning,
            stacklevel=3,
        )
    assert result.sample is not None
    return result.sample
