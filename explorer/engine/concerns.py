"""What is wrong with a pipeline for some data, before any training finds out."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import numpy as np

from explorer.data.dataset import Dataset
from explorer.data.sample import Sample
from explorer.engine.output_sizes import find_unequal_sizes
from explorer.runtime.loading.header import choose_splits
from explorer.runtime.loading.layouts import check_layout, choose_target
from explorer.runtime.loading.options import check_a_batch_is_left, resolve_options
from explorer.runtime.targets.image import UNIT_RANGE_DOUBT
from explorer.steps.labels import RemapLabels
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
        concerns += _remapped_already(pipeline, data.mask_classes)
    return concerns


def find_sample_concerns(pipeline: PipelineSpec, sample: Sample) -> list[Concern]:
    concerns = [*_overflow(pipeline), *_remapped_already(pipeline, sample.provenance.mask_classes)]
    if sample.image.dtype.kind == "f" and 0 < sample.image.max() <= 1:
        concerns.append(Concern(None, None, UNIT_RANGE_DOUBT))
    return concerns


def batch_targets(pipeline: PipelineSpec, data: Dataset) -> list[str]:
    """The keys of a batch that the tuple layout can take as its target."""
    has = {
        "label": data.has_label,
        "soft_label": data.has_label and pipeline.mixes_samples,
        "mask": data.has_masks,
        "boxes": data.has_boxes,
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
    if options.batch_size > 1 and (message := find_unequal_sizes(pipeline, data, positions)):
        yield Concern("batch_size", None, message, is_fatal=True)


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
