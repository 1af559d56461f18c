"""A loaded dataset: records, class names and problems. Images are decoded on demand."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from explorer.records import Record
from explorer.sample import Sample


@dataclass(eq=False, repr=False)
class Dataset:
    """What `load` returns. `data[i]` decodes a `Sample`."""

    # In index order, with each split's records next to each other.
    records: Sequence[Record]
    root: Path | None = None
    format: str = "samples"
    classes: list[str] = field(default_factory=list)
    mask_classes: dict[int, str] = field(default_factory=dict)
    splits: list[str] = field(default_factory=list)
    problems: list[Any] = field(default_factory=list)
    has_boxes: bool = False
    has_masks: bool = False
    has_label: bool = False
    flag_names: tuple[str, ...] = ()
    ignore_id: int = 255
    # 0xRRGGBB to id, for masks with the encoding "colour". Other colours become ignore_id.
    mask_colours: Mapping[int, int] = field(default_factory=dict)
    # Relative to the root. An exported module warns when one is newer than its index.
    annotation_files: Sequence[str] = ()
    # Set when the records are only a bounded look: Python lines that pass the whole as `source`.
    source_hint: str | None = None

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, position: int) -> Sample:
        from explorer.decoding import decode_record

        return decode_record(self.records[position], self)

    def __iter__(self) -> Iterator[Sample]:
        return (self[position] for position in range(len(self)))

    def split_range(self, split: str | None) -> range:
        """The positions of one split's records."""
        positions = [i for i, record in enumerate(self.records) if record.split == split]
        return range(positions[0], positions[-1] + 1) if positions else range(0)
