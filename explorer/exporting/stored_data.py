"""What an index says of its data, for an export that is written again without that data."""

from __future__ import annotations

from explorer.base.decisions import Decision
from explorer.data.dataset import Dataset
from explorer.data.exports import Export
from explorer.runtime.loading.header import read_schema


def describe_stored_data(export: Export) -> Dataset:
    """A dataset with the export's targets and classes, and no samples."""
    header = export.header
    return Dataset(
        [],
        read_schema(header),
        classes=header["classes"],
        mask_classes=dict(export.header["mask_classes"]),
        ignore_id=header["ignore_id"],
        decisions=[Decision("white_level", header.get("white_level"), "", noted=False)],
    )
