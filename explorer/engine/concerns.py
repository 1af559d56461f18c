"""What is wrong with a pipeline for some data, before any training finds out."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from explorer.base.errors import ExplorerError
from explorer.base.wording import counted
from explorer.data.dataset import Dataset
from explorer.data.sample import Sample
from explorer.engine.output_sizes import find_unequal_sizes
from explorer.runtime.loading.header import choose_splits
from explorer.runtime.loading.layouts import check_layout, choose_target
from explorer.runtime.loading.options import check_a_batch_is_left, resolve_options
from explorer.runtime.targets.image import UNIT_RANGE_DOUBT
from explorer.runtime.targets.keypoints import MIRROR_DOUBT
from explorer.steps.choosing import OneOf
from explorer.steps.geometry import Flip, IoUCrop
from explorer.steps.labels import RemapLabels
from explorer.steps.mixing import CopyPaste
from explorer.steps.output import Normalize
from explorer.steps.spec import PipelineSpec


class Concern(NamedTuple):
    setting: str | None  # the pipeline's, or that of the step with `step_key`
    step_key: str | None
    message: str
    is_fatal: bool = False  # the export would give no batch


def find_concerns(pipeline: PipelineSpec, data: Dataset | None) -> list[Concern]:
    """By the loader's own rules, for `make_dataset()` with no arguments."""
    concerns = [*_overflow(pipeline), *_refusals(pipeline, data)]
    if data is not None:
        concerns += _of_targets(pipeline, data, data.mask_classes, bool(data.keypoint_names))
        concerns += _channel_refusals(pipeline, data.plane_forms["image"].channels)
        concerns += _idle_steps(pipeline, data)
    return concerns


def find_sample_concerns(pipeline: PipelineSpec, sample: Sample) -> list[Concern]:
    classes, has_keypoints = sample.provenance.mask_classes, sample.keypoints is not None
    concerns = [*_overflow(pipeline), *_of_targets(pipeline, sample, classes, has_keypoints)]
    if not sample.value_range and sample.image.dtype.kind == "f" and 0 < sample.image.max() <= 1:
        concerns.append(Concern(None, None, UNIT_RANGE_DOUBT))
    return concerns


def batch_targets(pipeline: PipelineSpec, data: Dataset) -> list[str]:
    """The keys of a batch that the tuple layout can take as its target."""
    has = {
        "label": data.has_label,
        "soft_label": data.has_label and pipeline.softens_labels,
        "mask": data.has_masks,
        "boxes": data.has_boxes,
        "keypoints": bool(data.keypoint_names),
        "corners": data.has_corners,
        "object_masks": data.has_object_masks,
        **{name.partition("/")[2]: True for name in data.plane_forms if "/" in name},
        "views": any(step.is_last for step in pipeline.active_steps),
    }
    return [name for name in has if has[name]]


def _refusals(pipeline: PipelineSpec, data: Dataset | None) -> Iterator[Concern]:
    options = resolve_options(pipeline.to_dict())
    setting: str | None = "layout"
    try:
        check_layout(options)
        if data is None:
            return
        setting = "target"
        if options.layout == "tuple":
            choose_target(batch_targets(pipeline, data), options.target)
        if data.source_hint is not None:
            return
        setting = None
        names = [*data.splits, *[None] * bool(data.split_range(None))]
        (split,) = choose_splits({"splits": [{"name": name} for name in names]}, options)
        positions, setting = data.split_range(split["name"]), "remainder"
        check_a_batch_is_left(len(positions), options)
    except ValueError as error:
        yield Concern(setting, None, str(error), is_fatal=True)
        return
    must_agree = options.batch_size > 1 and options.pad_batch is None
    if must_agree and (message := find_unequal_sizes(pipeline, data, positions)):
        yield Concern("batch_size", None, message, is_fatal=True)


def check_channels(pipeline: PipelineSpec, bands: int) -> None:
    for concern in _channel_refusals(pipeline, bands):
        raise ExplorerError(concern.message)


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


def _of_targets(
    pipeline: PipelineSpec, owner: Sample | Dataset, classes: Mapping[int, str], has_keypoints: bool
) -> Iterator[Concern]:
    yield from _remapped_already(pipeline, classes)
    steps = pipeline.running_steps()
    mirrors = (
        step
        for step in steps
        if (isinstance(step, Flip) and (step.horizontal or step.vertical))
        or (step.own is not None and step.effect == "warp")
    )
    if has_keypoints and owner.flip_pairs is None and (step := next(mirrors, None)):
        yield Concern(None, step.key, MIRROR_DOUBT)
    is_raw = owner.value_range and not any(step.stage == "output" for step in steps)
    if is_raw and pipeline.precision.startswith("mixed"):
        assert owner.value_range is not None
        largest = max(map(abs, owner.value_range))
        if largest > (2048 if pipeline.precision == "mixed_float16" else 256):
            message = (
                f"{pipeline.precision} cannot tell all values up to {largest:,g} apart, and "
                "float16 ends at 65,504. Add Normalize, or use precision float32."
            )
            yield Concern("precision", None, message)


def _idle_steps(pipeline: PipelineSpec, data: Dataset) -> Iterator[Concern]:
    for step in pipeline.running_steps():
        name = type(step).__name__
        if isinstance(step, OneOf) and not any(inner.enabled for inner in step.steps):
            yield Concern("steps", step.key, "OneOf has nothing to choose from. Add a step to it.")
        if isinstance(step, IoUCrop | CopyPaste) and not data.has_boxes:
            yield Concern(None, step.key, f"{name} does nothing, since the data has no objects.")


def _overflow(pipeline: PipelineSpec) -> Iterator[Concern]:
    ends = np.array([[0.0], [255.0]])
    for step in pipeline.active_steps if pipeline.precision == "mixed_float16" else []:
        if isinstance(step, Normalize):
            ends = (ends / 255 - step.mean) / step.std
            if (largest := np.abs(ends).max()) > np.finfo(np.float16).max:
                message = (
                    f"Normalize gives values up to {largest:,.0f}, which are inf in float16. "
                    "Its mean and std are on the 0-1 scale: check them, or use another precision."
                )
                yield Concern("std", step.key, message)
                return


def _remapped_already(pipeline: PipelineSpec, classes: Mapping[int, str]) -> Iterator[Concern]:
    """Whether the data's mask ids are what the first table gives, rather than what it takes."""
    step = next((step for step in pipeline.active_steps if isinstance(step, RemapLabels)), None)
    if step is None:
        return
    ids, takes, gives = set(classes) - {255, -1}, set(step.mapping), set(step.mapping.values())
    if ids <= gives and len(ids - takes) > 1 and len(takes - gives) > 1:
        lost = ", ".join(repr(classes[id_]) for id_ in sorted(ids - takes)[:3])
        message = (
            "RemapLabels: the masks hold only ids that its table gives, so they seem to be "
            f"remapped already. Classes such as {lost} would be lost, and others change their "
            "meaning. Switch the step off, or open the masks with the original ids."
        )
        yield Concern("mapping", step.key, message)
