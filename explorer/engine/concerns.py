"""Finds what is wrong with a pipeline for some data, before training starts."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from explorer.base.errors import ExplorerError
from explorer.base.wording import counted
from explorer.data.dataset import Dataset
from explorer.data.sample import Sample
from explorer.data.schema import target_names
from explorer.engine.output_sizes import find_unequal_sizes
from explorer.engine.training_split import training_positions
from explorer.runtime.loading.layouts import check_layout, choose_target
from explorer.runtime.loading.options import check_a_batch_is_left, resolve_options
from explorer.runtime.ops.mixing import NO_OBJECT_MASKS
from explorer.runtime.targets.image_checks import (
    UNIT_RANGE_PROBLEM,
    UNIT_RANGE_TOP,
    describe_normalize_loss,
    describe_raw_loss,
)
from explorer.runtime.targets.keypoints import NO_FLIP_PAIRS
from explorer.steps.choosing import OneOf
from explorer.steps.geometry import Flip, IoUCrop, Tiles
from explorer.steps.labels import RemapLabels
from explorer.steps.mixing import CopyPaste
from explorer.steps.output import Normalize
from explorer.steps.spec import PipelineSpec


class Concern(NamedTuple):
    setting: str | None  # the pipeline's, or that of the step with `step_key`
    step_key: str | None
    message: str
    is_fatal: bool = False  # the export would give no batch, or a model would train wrongly


def find_concerns(pipeline: PipelineSpec, data: Dataset | None) -> list[Concern]:
    """Returns all errors and useless steps, for `make_dataset()` with no arguments."""
    concerns = [*_training_faults(pipeline, data), *_loader_refusals(pipeline, data)]
    if data is not None:
        concerns += _channel_refusals(pipeline, data.schema.planes[0].channels)
        concerns += _idle_steps(pipeline, data)
    return concerns


def refuse_concerns(pipeline: PipelineSpec, data: Dataset | None, **arguments: Any) -> None:
    """Raises ExplorerError if a model would train wrongly.

    `arguments` are those of `make_dataset`, which may hold the remedy. What only keeps the loader
    from making a batch is left to the loader, since its arguments can still change that.
    """
    if arguments.get("precision") in ("float32", "uint8"):
        pipeline = replace(pipeline, precision="float32")
    has_pairs = arguments.get("flip_pairs") is not None
    faults = _training_faults(pipeline, data)
    _raise_first(fault for fault in faults if not (has_pairs and fault.message == NO_FLIP_PAIRS))


def check_sample(pipeline: PipelineSpec, sample: Sample) -> None:
    """For `Pipeline.apply`. Raises ExplorerError if a model would train wrongly on this sample."""
    if not sample.value_range and _has_unit_range(sample.image):
        raise ExplorerError(UNIT_RANGE_PROBLEM)
    keypoints = 0 if sample.keypoints is None else sample.keypoints.shape[1]
    _raise_first(_precision_loss(pipeline, sample.value_range))
    _raise_first(_remapped_already(pipeline, sample.provenance.mask_classes))
    _raise_first(_unpaired_mirror(pipeline, keypoints, sample.flip_pairs))
    _raise_first(_missing_object_masks(pipeline, sample.object_masks is not None))


def _raise_first(concerns: Iterable[Concern]) -> None:
    for concern in concerns:
        raise ExplorerError(concern.message)


def _has_unit_range(image: np.ndarray) -> bool:
    is_dark = image.dtype.kind == "f" and image.max() <= UNIT_RANGE_TOP
    return bool(is_dark and (image != np.round(image)).any())


def _training_faults(pipeline: PipelineSpec, data: Dataset | None) -> Iterator[Concern]:
    yield from _precision_loss(pipeline, None if data is None else data.value_range)
    if data is not None:
        yield from _remapped_already(pipeline, data.mask_classes)
        yield from _unpaired_mirror(pipeline, len(data.keypoint_names), data.flip_pairs)
        yield from _missing_object_masks(pipeline, data.has_object_masks)


def batch_targets(pipeline: PipelineSpec, data: Dataset) -> list[str]:
    """Returns the keys of a batch that the tuple layout can take as its target."""
    names = target_names(data.schema)
    if data.has_label and pipeline.softens_labels:
        names.insert(1, "soft_label")
    if any(step.is_last for step in pipeline.active_steps):
        names.append("views")
    return names


def _loader_refusals(pipeline: PipelineSpec, data: Dataset | None) -> Iterator[Concern]:
    options = resolve_options(pipeline.to_dict())
    setting = "layout"
    try:
        check_layout(options)
        if data is None:
            return
        setting = "target"
        if options.layout == "tuple":
            choose_target(batch_targets(pipeline, data), options.target)
        # An export of data that has no split to train on serves for evaluation, which is no fault.
        if data.source_hint is not None or not (positions := training_positions(data)):
            return
        setting = "remainder"
        if not any(isinstance(step, Tiles) and step.runs(True) for step in pipeline.steps):
            check_a_batch_is_left(len(positions), options)
    except ValueError as error:
        yield Concern(setting, None, str(error), is_fatal=True)
        return
    must_agree = options.batch_size > 1 and options.pad_batch is None
    if must_agree and (message := find_unequal_sizes(pipeline, data, positions)):
        yield Concern("batch_size", None, message, is_fatal=True)


def check_channels(pipeline: PipelineSpec, bands: int) -> None:
    _raise_first(_channel_refusals(pipeline, bands))


def _channel_refusals(pipeline: PipelineSpec, bands: int) -> Iterator[Concern]:
    has = f"the images have {counted(bands, 'band')}"
    for step in pipeline.running_steps():
        try:
            step.check_output(1 if pipeline.channels == 1 else bands)
            if bands != 3 and step.needs_rgb():
                raise step.error(f"it needs RGB, and {has}. Remove it, or load three bands.")
        except ExplorerError as error:
            yield Concern(None, step.key, str(error), is_fatal=True)
    if bands != 3 and isinstance(pipeline.fill, tuple):
        yield Concern("fill", None, f"fill has three values, and {has}. Give one.", is_fatal=True)
    if bands not in (1, 3) and pipeline.channels == 1:
        message = f"channels=1 is the luminance of RGB, and {has}. Set channels to 3 to keep all."
        yield Concern("channels", None, message, is_fatal=True)


def _unpaired_mirror(pipeline: PipelineSpec, keypoints: int, flip_pairs: Any) -> Iterator[Concern]:
    if keypoints < 2 or flip_pairs is not None:
        return
    for step in pipeline.running_steps():
        flips = isinstance(step, Flip) and (step.horizontal or step.vertical)
        # Nothing tells whether the user's own warp will mirror.
        if flips or (step.own is not None and step.effect == "warp"):
            yield Concern(None, step.key, NO_FLIP_PAIRS, is_fatal=True)
            return


def _missing_object_masks(pipeline: PipelineSpec, has_masks: bool) -> Iterator[Concern]:
    for step in pipeline.running_steps():
        if isinstance(step, CopyPaste) and step.needs_masks and not has_masks:
            yield Concern("needs_masks", step.key, NO_OBJECT_MASKS, is_fatal=True)


def _idle_steps(pipeline: PipelineSpec, data: Dataset) -> Iterator[Concern]:
    """Finds steps that do nothing with this data, which does no harm."""
    for step in pipeline.running_steps():
        name = type(step).__name__
        if isinstance(step, OneOf) and not any(inner.enabled for inner in step.steps):
            yield Concern("steps", step.key, "OneOf has nothing to choose from. Add a step to it.")
        if isinstance(step, IoUCrop | CopyPaste) and not data.has_boxes:
            yield Concern(None, step.key, f"{name} does nothing, since the data has no objects.")


def _precision_loss(
    pipeline: PipelineSpec, value_range: tuple[float, float] | None
) -> Iterator[Concern]:
    """Finds finished values that overflow in 16 bits, or that round to a few levels."""
    normalisers = [step for step in pipeline.active_steps if step.stage == "output"]
    if not normalisers:
        if value_range and (message := describe_raw_loss(*value_range, pipeline.precision)):
            yield Concern("precision", None, message, is_fatal=True)
        return
    ends = np.array([[0.0], [255.0]])
    for step in normalisers:
        if not isinstance(step, Normalize):
            return  # the values then depend on each image
        ends = (ends / 255 - step.mean) / step.std
    if message := describe_normalize_loss(ends[0], ends[1], pipeline.precision):
        yield Concern("std", normalisers[-1].key, message, is_fatal=True)


def _remapped_already(pipeline: PipelineSpec, classes: Mapping[int, str]) -> Iterator[Concern]:
    """Finds masks whose ids are the outputs of the first RemapLabels, and not its inputs."""
    step = next((step for step in pipeline.active_steps if isinstance(step, RemapLabels)), None)
    if step is None:
        return
    ids, takes, gives = set(classes) - {255, -1}, set(step.mapping), set(step.mapping.values())
    if ids <= gives and len(ids - takes) > 1 and len(takes - gives) > 1:
        lost = ", ".join(repr(classes[id_]) for id_ in sorted(ids - takes)[:3])
        message = (
            "RemapLabels: the masks hold only ids that its table gives, so they seem to be "
            f"remapped already. Classes such as {lost} would be lost, and others change their "
            "meaning. Switch the step off, or open the masks with the original ids. If you "
            "mean to drop those classes, list their ids in the table."
        )
        yield Concern("mapping", step.key, message, is_fatal=True)
