"""What an index says of its data, for an export that is written again without that data."""

from __future__ import annotations

from explorer.base.decisions import Decision
from explorer.data.dataset import Dataset
from explorer.data.exports import Export
from explorer.data.records import LabelForm, PlaneForm
from explorer.runtime.loading.header import read_schema


def describe_stored_data(export: Export) -> Dataset:
    """A dataset with the export's targets and classes, and no samples."""
    header, schema = export.header, read_schema(export.header)
    facts = dict(schema.facts)
    fields = {field.name: field for field in (*schema.planes, *schema.columns)}
    label_form: LabelForm = "class"
    if schema.label is not None and schema.label.dtype != "int32":
        label_form = "classes" if schema.label.shape else "number"
    points = fields["keypoints"].shape[0] if "keypoints" in fields else 0
    return Dataset(
        [],
        classes=header["classes"],
        mask_classes=export.mask_classes,
        ignore_id=header["ignore_id"],
        decisions=[Decision("white_level", header.get("white_level"), "", noted=False)],
        has_boxes="boxes" in fields,
        has_masks="mask" in fields,
        has_label=schema.label is not None,
        label_form=label_form,
        has_corners="corners" in fields,
        has_object_masks="object_masks/regions" in fields,
        has_instance_ids=facts.get("has_instance_ids", False),
        keypoint_names=[str(number) for number in range(points)],
        flip_pairs=facts.get("flip_pairs"),
        value_range=facts.get("value_range"),
        plane_forms={
            field.name: PlaneForm(field.dtype, field.shape[0] if field.shape else 0, field.zoom)
            for field in schema.planes
            if field.name not in ("mask", "object_masks/regions")
        },
    )
