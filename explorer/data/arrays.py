"""Gives the arrays of a sample or a record by the names of their fields."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from explorer.data.kinds import COLUMN_KINDS, PLANE_KINDS, held_by, is_image
from explorer.data.records import Record
from explorer.data.sample import Sample
from explorer.data.schema import MASK, MEMBERS, REGIONS, make_schema
from explorer.runtime.core.schema import Field, Schema

Arrays = dict[str, np.ndarray]

_regions: WeakKeyDictionary[Sample, tuple[np.ndarray, Arrays]] = WeakKeyDictionary()


def sample_planes(sample: Sample) -> Arrays:
    """The image and the planes of `PLANE_KINDS`, by the names of their fields."""
    return {"image": sample.image, **held_by(sample, PLANE_KINDS)}


def sample_schema(sample: Sample, partners: Schema | None) -> Schema:
    """Describes a sample by itself, since it may be in no dataset or have been changed since.

    `partners` is the schema of the data that is mixed into it, which may have masks where it has
    none.
    """
    planes = []
    for name, pixels in _planes_for_steps(sample).items():
        dtype = "uint8" if pixels.dtype == np.uint8 else "float32"
        planes.append(Field(name, dtype, pixels.shape[2:], len(pixels) // len(sample.image)))
    label = None
    if sample.label is not None:
        dtype = "int32" if isinstance(sample.label, int | np.integer) else "float32"
        label = Field("label", dtype, np.shape(sample.label))
    return make_schema(
        planes,
        has_mask=sample.mask is not None or bool(partners and partners.of_kind("mask")),
        has_boxes=True,
        flags=sample.flags,
        columns=held_by(sample, COLUMN_KINDS),
        has_object_masks=sample.object_masks is not None,
        label=label,
        flip_pairs=sample.flip_pairs,
        value_range=sample.value_range,
        has_instance_ids=bool(partners and partners.fact("has_instance_ids")),
    )


def _planes_for_steps(sample: Sample) -> Arrays:
    """The planes as the steps take them: a gray image becomes RGB, unless it keeps its values."""
    planes = sample_planes(sample)
    for name, pixels in planes.items():
        if is_image(name) and pixels.shape[2] != 3 and sample.value_range is None:
            planes[name] = np.repeat(pixels, 3, 2)
    return planes


def region_arrays(masks: Iterable[np.ndarray], size: tuple[int, ...]) -> Arrays:
    """Returns object masks as regions and members.

    It takes one mask at a time, so that memory does not grow with objects times pixels.
    """
    regions, areas = np.zeros(size, np.int32), []
    owners: list[tuple[int, ...]] = [()]
    for row, mask in enumerate(masks):
        before, places = np.unique(regions[mask], return_inverse=True)
        regions[mask] = len(owners) + places
        owners += [(*owners[region], row) for region in before]
        areas.append(len(places))
    members = np.zeros((len(areas), len(owners) - 1), bool)
    for column, rows in enumerate(owners[1:]):
        members[rows, column] = True
    return {
        REGIONS.name: regions,
        MEMBERS[0].name: members,
        MEMBERS[1].name: np.array(areas, np.int64),
    }


def _sample_regions(sample: Sample, masks: np.ndarray) -> Arrays:
    """Returns `region_arrays` of a sample's masks, cached if the masks are read-only."""
    if masks.flags.writeable or _regions.get(sample, (None,))[0] is not masks:
        _regions[sample] = masks, region_arrays(masks, masks.shape[1:])
    return _regions[sample][1]


def _fitted(held: Mapping[str, Any], fields: Iterable[Field], count: int) -> Arrays:
    """Returns each field in its dtype. One that is not held is zeros."""
    return {
        name: np.asarray(held[name], dtype) if name in held else np.zeros((count, *shape), dtype)
        for name, dtype, shape, _ in fields
    }


def _plain_columns(owner: Sample | Record) -> Arrays:
    flags = {f"flags/{name}": values for name, values in owner.flags.items()}
    return {"boxes": owner.boxes, "labels": owner.labels, **flags}


def sample_arrays(sample: Sample, schema: Schema, ignore_id: int) -> Arrays:
    held = _plain_columns(sample) | _planes_for_steps(sample) | held_by(sample, COLUMN_KINDS)
    optional = {"mask": sample.mask, "label": sample.label}
    held |= {name: values for name, values in optional.items() if values is not None}
    if sample.mask is None and MASK in schema.planes:
        held["mask"] = np.full(sample.image.shape[:2], ignore_id, np.int32)
    if sample.object_masks is not None:
        held |= _sample_regions(sample, sample.object_masks)
    arrays = _fitted(held, [*schema.planes, *schema.columns], len(sample.boxes))
    if schema.label is not None:
        arrays["label"] = np.asarray(held.get("label", -1), schema.label.dtype)
    return arrays


def record_columns(record: Record, schema: Schema) -> Arrays:
    """A record's columns, without those of object masks, which `record_regions` has to draw."""
    fields = [field for field in schema.columns if field not in MEMBERS]
    return _fitted(_plain_columns(record) | dict(record.columns), fields, len(record.boxes))


def record_regions(record: Record) -> Arrays:
    size = (record.height, record.width)
    nothing = [np.zeros(size, bool)] * len(record.boxes)
    return region_arrays(nothing if record.object_masks is None else record.object_masks(), size)
