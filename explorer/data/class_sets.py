"""Finds the classes that each sample has, which `sampling` and the statistics go by."""

from __future__ import annotations

from typing import Literal

from explorer.base.errors import ExplorerError
from explorer.base.progress import progress
from explorer.data.catalogue import Catalogue
from explorer.data.mask_pixels import mask_ids
from explorer.data.pixels import count_values
from explorer.data.records import Store
from explorer.runtime.core.schema import Schema

ClassSet = tuple[int, ...]
ClassSource = Literal["label", "boxes", "mask"]


def class_source(schema: Schema) -> ClassSource | None:
    """Which target gives a sample's classes: its label, or else its boxes, or else its mask."""
    if schema.label is not None and (schema.label.dtype == "int32" or schema.label.shape):
        return "label"
    if schema.columns:
        return "boxes"
    return "mask" if schema.of_kind("mask") and not schema.fact("has_instance_ids") else None


def check_sampling(sampling: str | None, data: Store) -> None:
    if sampling and class_source(data.schema) is None:
        raise ExplorerError(
            f"sampling={sampling!r} goes by the classes of images, boxes or masks, and this data "
            "has none. Leave sampling unset."
        )


def find_class_sets(data: Store) -> list[ClassSet]:
    """Returns each sample's labels or mask ids, sorted. If masks give them, it reads every mask."""
    records, source = Catalogue.of(data.records), class_source(data.schema)

    def classes_of(position: int) -> set[int]:
        if source == "label":
            return set(records.entry(position).classes)
        if source == "boxes":
            return set(records.box_labels(position).tolist())
        ids = mask_ids(data, position) if source else None
        return set() if ids is None else count_values(ids).keys() - {data.ignore_id}

    return [
        tuple(sorted(classes_of(at))) for at in progress(range(len(records)), "Finding classes")
    ]
