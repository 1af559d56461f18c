"""The records of a loaded dataset, put together on demand from the table of boxes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any, NamedTuple, overload

import numpy as np

from explorer.base.problems import Problem
from explorer.data.bounds import corners_of
from explorer.data.box_table import AS_WRITTEN, BoxFrame, BoxTable, Cleaned, clean
from explorer.data.records import Encoded, Label, Record

# Yields the masks of one sample's objects, given which of them are kept, and the boxes of those.
ObjectMasks = Callable[[np.ndarray, np.ndarray], Iterable[np.ndarray]]


class Entry(NamedTuple):
    """A record without its boxes."""

    name: str
    number: int  # Record.index
    height: int
    width: int
    image: Encoded
    mask: Encoded | None = None
    label: Label | None = None
    split: str | None = None
    # Compares the files with the decisions that loading took from a part of the dataset.
    inspections: tuple[Callable[[], Iterable[Problem]], ...] = ()
    planes: Mapping[str, Encoded] = {}
    object_masks: ObjectMasks | None = None
    source_id: int | str | None = None

    @classmethod
    def of(cls, r: Record) -> Entry:
        masks = r.object_masks and partial(_chosen_masks, r.object_masks)
        known = (r.name, r.index, r.height, r.width, r.image, r.mask, r.label, r.split)
        return cls(*known, planes=r.planes, object_masks=masks, source_id=r.source_id)

    @property
    def classes(self) -> tuple[int, ...]:
        """Those of the whole image."""
        if isinstance(self.label, int):
            return (self.label,)
        return self.label if isinstance(self.label, tuple) else ()


def _chosen_masks(
    masks: Callable[[], Iterable[np.ndarray]], kept: np.ndarray, boxes: np.ndarray
) -> Iterable[np.ndarray]:
    return compress(masks(), kept)


@dataclass(frozen=True, eq=False, repr=False)
class Catalogue(Sequence[Record]):
    entries: Sequence[Entry]
    table: BoxTable
    cleaned: Cleaned
    chosen: Sequence[int]  # positions in `entries`

    @classmethod
    def build(cls, entries: Sequence[Entry], table: BoxTable, box_format: str) -> Catalogue:
        return cls(entries, table, clean(table, box_format), range(len(entries)))

    @classmethod
    def of(cls, records: Sequence[Record]) -> Catalogue:
        """Finished records, whose boxes then count as the numbers that were written."""
        if isinstance(records, Catalogue):
            return records
        entries = [Entry.of(record) for record in records]
        boxes = np.concatenate([np.zeros((0, 4), np.float32), *(r.boxes for r in records)])
        flags = {
            name: np.concatenate([r.flags.get(name, np.zeros(len(r.boxes), bool)) for r in records])
            for name in {name for record in records for name in record.flags}
        }
        table = BoxTable(
            raw=boxes.astype(np.float64),
            formats=np.full(len(boxes), AS_WRITTEN),
            labels=np.concatenate([np.zeros(0, np.int32), *(r.labels for r in records)]),
            rows=np.zeros(len(boxes), int),
            flags=flags,
            starts=np.cumsum([0, *(len(record.boxes) for record in records)]),
            frames=[BoxFrame(r.height, r.width, 1, "", r.name) for r in records],
            columns={
                name: np.concatenate([record.columns[name] for record in records])
                for name in (records[0].columns if records else ())
            },
            may_repeat=any(record.object_masks for record in records),
        )
        as_given = Cleaned(boxes, np.ones(len(boxes), bool), [])
        return cls(entries, table, as_given, range(len(entries)))

    def __len__(self) -> int:
        return len(self.chosen)

    @overload
    def __getitem__(self, position: int) -> Record: ...
    @overload
    def __getitem__(self, position: slice) -> Catalogue: ...
    def __getitem__(self, position: Any) -> Record | Catalogue:
        if isinstance(position, slice):
            return replace(self, chosen=self.chosen[position])
        at = self.chosen[position]
        entry, table = self.entries[at], self.table
        span = slice(table.starts[at], table.starts[at + 1])
        kept = self.cleaned.kept[span]
        boxes = self.cleaned.boxes[span][kept]
        columns = {name: values[span][kept] for name, values in table.columns.items()}
        if (corners := columns.get("corners")) is not None:
            columns["corners"] = np.where(np.isnan(corners), corners_of(boxes), corners)
        return Record(
            entry.name,
            entry.number,
            entry.height,
            entry.width,
            entry.image,
            boxes=boxes,
            labels=table.labels[span][kept],
            flags={name: values[span][kept] for name, values in table.flags.items()},
            mask=entry.mask,
            label=entry.label,
            split=entry.split,
            columns=columns,
            planes=entry.planes,
            object_masks=entry.object_masks and partial(entry.object_masks, kept, boxes),
            source_id=entry.source_id,
        )

    def entry(self, position: int) -> Entry:
        return self.entries[self.chosen[position]]

    def box_labels(self, position: int) -> np.ndarray:
        at = self.chosen[position]
        span = slice(self.table.starts[at], self.table.starts[at + 1])
        return self.table.labels[span][self.cleaned.kept[span]]

    def select(self, positions: Iterable[int]) -> Catalogue:
        return replace(self, chosen=[self.chosen[position] for position in positions])

    def with_splits(self, splits: Mapping[int, str]) -> Catalogue:
        """With the records at these positions in other splits."""
        entries = list(self.entries)
        for position, split in splits.items():
            entries[self.chosen[position]] = self.entry(position)._replace(split=split)
        return replace(self, entries=entries)

    def read_as(self, box_format: str) -> Catalogue:
        return replace(self, cleaned=clean(self.table, box_format))

    def holding(self, labels: Sequence[int]) -> np.ndarray:
        """For each record, whether a box or the whole image has one of these labels."""
        hits = np.cumsum(np.append(0, np.isin(self.table.labels, labels) & self.cleaned.kept))
        in_boxes = np.diff(hits[self.table.starts]) > 0
        wanted = set(labels)
        return np.array(
            [in_boxes[at] or not wanted.isdisjoint(self.entries[at].classes) for at in self.chosen]
        )
