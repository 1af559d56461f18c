"""Makes the schema that a dataset owns, and that everything else reads."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import Literal

import numpy as np

from explorer.data.kinds import PLANE_KINDS
from explorer.runtime.core.schema import Field, Schema

# A `Record.label` is a class number, a float, or a tuple of class numbers.
LabelForm = Literal["class", "number", "classes"]

RGB = Field("image", "uint8", (3,))
MASK = Field("mask", "int32", (1,))
BOXES = (Field("boxes", "float32", (4,)), Field("labels", "int32"))
# Object masks, as `runtime/targets/object_masks.py` takes them.
REGIONS = Field("object_masks/regions", "int32", (1,))
MEMBERS = (Field("object_masks/members", "bool", (None,)), Field("object_masks/areas", "int64"))


def label_field(form: LabelForm, class_count: int) -> Field:
    shape = (class_count,) if form == "classes" else ()
    return Field("label", "int32" if form == "class" else "float32", shape)


def make_schema(
    planes: Iterable[Field],
    *,
    has_mask: bool,
    has_boxes: bool,
    flags: Iterable[str],
    columns: Mapping[str, np.ndarray],
    has_object_masks: bool,
    label: Field | None,
    flip_pairs: Sequence[Sequence[int]] | None,
    value_range: tuple[float, float] | None,
    has_instance_ids: bool = False,
) -> Schema:
    """`planes` are the image and those of `PLANE_KINDS`, and `columns` hold any number of rows."""
    all_planes, all_columns = list(planes), []
    if has_mask:
        all_planes.append(MASK)
    if has_boxes or columns or has_object_masks:
        all_columns += [*BOXES, *(Field(f"flags/{name}", "bool") for name in flags)]
        all_columns += [Field(name, "float32", rows.shape[1:]) for name, rows in columns.items()]
    if has_object_masks:
        all_planes.append(REGIONS)
        all_columns += MEMBERS
    facts: dict[str, object] = {}
    if flip_pairs is not None and "keypoints" in columns:
        facts["flip_pairs"] = tuple(map(tuple, flip_pairs))
    if value_range is not None:
        facts["value_range"] = value_range
    if has_instance_ids:
        facts["has_instance_ids"] = True
    return Schema(tuple(all_planes), tuple(all_columns), label, tuple(facts.items()))


def further_planes(schema: Schema) -> list[Field]:
    """The planes besides the image and the masks."""
    return [field for field in schema.planes if field.kind in PLANE_KINDS]


def target_names(schema: Schema) -> list[str]:
    """The keys of a batch that hold the data's targets, from the most common kind to the rarest."""
    names = [field.name for field in (schema.label, *schema.of_kind("mask")) if field]
    names += [field.kind for field in schema.columns if field.kind not in ("labels", "flags")]
    return [*dict.fromkeys(names), *(field.own_name for field in further_planes(schema))]


def has_located_labels(schema: Schema) -> bool:
    """Whether the data has targets that lie somewhere in the image, and that a crop can lose."""
    return bool(schema.columns) or len(schema.planes) > 1
