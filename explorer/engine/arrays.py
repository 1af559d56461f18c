"""Samples and records as the named arrays of a schema, for graphs and for the index."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from explorer.data.dataset import Dataset
from explorer.data.records import Record
from explorer.data.sample import Sample
from explorer.runtime.core.schema import Field, Schema

Arrays = dict[str, np.ndarray]
MASK = Field("mask", "int32", (1,))
# Object masks, as `runtime/targets/object_masks.py` takes them.
REGIONS = Field("object_masks/regions", "int32", (1,))
MEMBERS = (Field("object_masks/members", "bool", (None,)), Field("object_masks/areas", "int64"))

_regions: WeakKeyDictionary[Sample, tuple[np.ndarray, Arrays]] = WeakKeyDictionary()


def _columns(
    flags: Iterable[str], keypoints: int | None, corners: bool, masks: bool
) -> list[Field]:
    columns = [Field("boxes", "float32", (4,)), Field("labels", "int32")]
    columns += [Field(f"flags/{name}", "bool") for name in flags]
    columns += [Field("keypoints", "float32", (keypoints, 3))] * (keypoints is not None)
    return [*columns, *[Field("corners", "float32", (4, 2))] * corners, *MEMBERS * masks]


def facts_of(owner: Sample | Dataset, has_keypoints: bool) -> dict[str, Any]:
    """What `open_scene` has to be told beside the arrays."""
    pairs = None if owner.flip_pairs is None or not has_keypoints else tuple(owner.flip_pairs)
    facts = {"flip_pairs": pairs, "value_range": owner.value_range}
    facts["has_instance_ids"] = getattr(owner, "has_instance_ids", None) or None
    return {name: value for name, value in facts.items() if value is not None}


def data_schema(data: Dataset) -> Schema:
    planes = [
        Field(name, form.dtype, (form.channels,) * bool(form.channels), form.zoom)
        for name, form in data.plane_forms.items()
    ]
    planes += [MASK] * data.has_masks + [REGIONS] * data.has_object_masks
    keypoints = len(data.keypoint_names) or None
    columns = _columns(data.flag_names, keypoints, data.has_corners, data.has_object_masks)
    labels = {
        "class": Field("label", "int32"),
        "number": Field("label", "float32"),
        "classes": Field("label", "float32", (len(data.classes),)),
    }
    label = labels[data.label_form] if data.has_label else None
    return Schema(
        tuple(planes), tuple(columns), label, tuple(facts_of(data, bool(keypoints)).items())
    )


def sample_schema(sample: Sample, mixed_with: Dataset | None) -> Schema:
    """`mixed_with` is where partners come from, which may have what this sample lacks."""
    planes = []
    for name, pixels in _images(sample).items():
        dtype = "uint8" if pixels.dtype == np.uint8 else "float32"
        planes.append(Field(name, dtype, pixels.shape[2:], len(pixels) // len(sample.image)))
    planes += [Field(f"maps/{name}", "float32", m.shape[2:]) for name, m in sample.maps.items()]
    has_mask = sample.mask is not None or (mixed_with is not None and mixed_with.has_masks)
    has_objects = sample.object_masks is not None
    planes += [MASK] * has_mask + [REGIONS] * has_objects
    keypoints = None if sample.keypoints is None else sample.keypoints.shape[1]
    columns = _columns(sample.flags, keypoints, sample.corners is not None, has_objects)
    label = None
    if sample.label is not None:
        dtype = "int32" if isinstance(sample.label, int | np.integer) else "float32"
        label = Field("label", dtype, np.shape(sample.label))
    facts = facts_of(sample, bool(keypoints))
    if mixed_with is not None and mixed_with.has_instance_ids:
        facts["has_instance_ids"] = True
    return Schema(tuple(planes), tuple(columns), label, tuple(facts.items()))


def _images(sample: Sample) -> Arrays:
    images = {"image": sample.image} | {f"paired/{n}": image for n, image in sample.paired.items()}
    if sample.value_range is not None:
        return images
    return {
        n: image if image.shape[2] == 3 else np.repeat(image, 3, 2) for n, image in images.items()
    }


def region_arrays(masks: Iterable[np.ndarray], size: tuple[int, ...]) -> Arrays:
    """Takes one mask at a time, so that memory does not grow with objects times pixels."""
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
    """Read-only masks are gone through once, not at every move of a slider."""
    if masks.flags.writeable or _regions.get(sample, (None,))[0] is not masks:
        _regions[sample] = masks, region_arrays(masks, masks.shape[1:])
    return _regions[sample][1]


def _fitted(held: Mapping[str, Any], fields: Iterable[Field], count: int) -> Arrays:
    """A column that is not held is zeros."""
    return {
        name: np.asarray(held[name], dtype) if name in held else np.zeros((count, *shape), dtype)
        for name, dtype, shape, _ in fields
    }


def _plain_columns(owner: Sample | Record) -> Arrays:
    flags = {f"flags/{name}": values for name, values in owner.flags.items()}
    return {"boxes": owner.boxes, "labels": owner.labels, **flags}


def sample_arrays(sample: Sample, schema: Schema, ignore_id: int) -> Arrays:
    held = _plain_columns(sample) | _images(sample)
    held |= {f"maps/{name}": values for name, values in sample.maps.items()}
    optional = {name: getattr(sample, name) for name in ("mask", "keypoints", "corners", "label")}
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
    """All but those of object masks, which have to be drawn: see `record_regions`."""
    fields = [field for field in schema.columns if field not in MEMBERS]
    return _fitted(_plain_columns(record) | dict(record.columns), fields, len(record.boxes))


def record_regions(record: Record) -> Arrays:
    size = (record.height, record.width)
    nothing = [np.zeros(size, bool)] * len(record.boxes)
    return region_arrays(nothing if record.object_masks is None else record.object_masks(), size)
