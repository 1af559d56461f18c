"""Runs a pipeline on one sample, and gives the sample after each step."""

from __future__ import annotations

import warnings
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any

import numpy as np

from explorer.base.errors import ExplorerError, ExplorerWarning
from explorer.base.quiet import on_cpu, tf
from explorer.data.dataset import Dataset
from explorer.data.sample import Sample
from explorer.engine.concerns import find_sample_concerns
from explorer.engine.feeding import (
    Arrays,
    StepFailedError,
    as_tensor,
    column_arrays,
    column_fields,
    number_arrays,
)
from explorer.engine.graphs import GraphCache, numbers_of, structure_of
from explorer.engine.own_steps import examine_own_steps
from explorer.engine.plan import Plan, make_plan
from explorer.engine.preview_graph import FIXED_SETTINGS, NUMBER_SETTINGS, GraphForm, PreviewGraph
from explorer.runtime.core.objects import FATES
from explorer.runtime.core.schema import Field, Schema
from explorer.steps.base import Step
from explorer.steps.settings import Scalar, clean_value
from explorer.steps.spec import SEED, PipelineSpec

EPOCH = Scalar("", 0, 2**23 - 1, whole=True)
INDEX = Scalar("", 0, 2**40 - 1, whole=True)
graphs: GraphCache[PreviewGraph] = GraphCache()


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


def _graph(pipeline: PipelineSpec, plan: Plan, form: GraphForm) -> tuple[PreviewGraph, np.ndarray]:
    settings = [getattr(pipeline, name) for name in NUMBER_SETTINGS]
    fixed = {name: getattr(pipeline, name) for name in FIXED_SETTINGS}

    def trace() -> PreviewGraph:
        examine_own_steps(plan)
        return PreviewGraph(plan, settings, fixed, form)

    graph = graphs.get((structure_of(plan, settings), repr(fixed), form), trace)
    return graph, numbers_of([plan, settings])


def _schema(sample: Sample, mixed_with: Dataset | None) -> Schema:
    planes = [Field("image", "uint8" if sample.image.dtype == np.uint8 else "float32", (3,))]
    if sample.mask is not None or (mixed_with is not None and mixed_with.has_masks):
        planes.append(Field("mask", "int32", (1,)))
    return Schema(tuple(planes), column_fields(sample.flags), sample.label is not None)


def _row(sample: Sample, form: GraphForm, **numbers: int) -> Arrays:
    image, (height, width) = sample.image, sample.image.shape[:2]
    row = column_arrays(sample, form.schema)
    row |= number_arrays(height=height, width=width, label=sample.label, **numbers)
    planes = {
        "image": image if image.shape[2] == 3 else np.repeat(image, 3, 2),
        "mask": sample.mask,
    }
    for name, dtype, _ in form.schema.planes:
        pixels = planes[name]
        pixels = np.full((height, width), numbers["ignore_id"]) if pixels is None else pixels
        row[name] = np.asarray(pixels, dtype)
    if form.fast_jpeg:
        origin = sample.provenance
        row["jpeg"] = np.array(origin.jpeg if origin.decoded is image else b"", object)
    return row


def _pool(sample: Sample, data: Dataset) -> tuple[range, int]:
    """The positions that partners come from, and the sample's own."""
    position = data.position_of_index(sample.index)
    if position is None:
        raise ExplorerError(
            f"data has no sample with index {sample.index}. Pass the data that it came from."
        )
    pool = data.split_range(data.records[position].split)
    return pool, position


def _stage(step: Step | None, outputs: dict[str, Any], source: Sample, **about: Any) -> Stage:
    arrays = tf.nest.map_structure(lambda tensor: tensor.numpy(), outputs)
    pixels = {}
    if "finished" in arrays:
        pixels = {
            "sample": Sample(**arrays["finished"], name=source.name, **about),
            "display": arrays["display"],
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
    plan = make_plan(steps, training)
    mixer = next((step for step, call in zip(steps, plan, strict=True) if call.mixes), None)
    if mixer is not None and data is None:
        raise mixer.error("it mixes in other samples. Pass data=, the dataset to draw them from.")
    mixed_with = None if mixer is None else data
    pool, position = (range(1), 0) if mixed_with is None else _pool(sample, mixed_with)
    form = GraphForm(
        schema=_schema(sample, mixed_with),
        training=bool(training),
        strip=strip,
        extreme=extreme is not None,
        fast_jpeg=pipeline.fast_jpeg and sample.image.dtype == np.uint8,
        class_count=len(data.classes) if pipeline.mixes_samples and data is not None else 0,
    )
    graph, numbers = _graph(pipeline, plan, form)
    shared = {"pool_start": pool.start, "pool_size": len(pool), "ignore_id": sample.ignore_id}

    def supply(position: int, _: Collection[str]) -> Arrays:
        assert data is not None
        other = data[position]
        return _row(other, form, position=position, index=other.index, **shared)

    inputs = number_arrays(seed=seed, epoch=epoch)
    inputs |= {"numbers": numbers, "extreme": np.array(np.clip(extreme or 0.0, 0, 1 - 1e-9))}
    row = _row(sample, form, position=position, index=index, **shared)
    try:
        with graph.feeder.supplying(supply):
            outputs = graph.function(*tf.nest.map_structure(as_tensor, [inputs, row]))
    except StepFailedError as error:
        raise ExplorerError(f"{sample.name or 'Sample'}: {error}") from None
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
    for concern in find_sample_concerns(pipeline, sample):
        warnings.warn(concern.message, ExplorerWarning, stacklevel=3)
    if surplus := result.fates.count("max_boxes"):
        warnings.warn(
            f"max_boxes={pipeline.max_boxes} left out {surplus} boxes of "
            f"{sample.name or 'the sample'}. Raise max_boxes to keep them.",
            ExplorerWarning,
            stacklevel=3,
        )
    assert result.sample is not None
    return result.sample
