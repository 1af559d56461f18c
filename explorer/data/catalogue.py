"""The records of a loaded dataset, put together on demand from the table of boxes."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
from typing import Any, overload

import numpy as np

from explorer.data.bounds import corners_of
from explorer.data.box_table import AS_WRITTEN, BoxFrame, BoxTable, Cleaned, clean
from explorer.data.records import Record

# Yields the masks of one entry's objects, given its position, which of them are kept, and the
# boxes of those.
ObjectMasks = Callable[[int, np.ndarray, np.ndarray], Iterable[np.ndarray]]
_DROPPED = np.iinfo(np.int32).min  # the label of a box whose class was dropped


def _kept_masks(
    records: Sequence[Record], at: int, kept: np.ndarray, boxes: np.ndarray
) -> Iterable[np.ndarray]:
    masks = records[at].object_masks
    return () if masks is None else compress(masks(), kept)


@dataclass(frozen=True, eq=False, repr=False)
class Catalogue(Sequence[Record]):
    entries: Sequence[Record]  # without their objects
    table: BoxTable
    cleaned: Cleaned
    chosen: Sequence[int]  # positions in `entries`
    object_masks: ObjectMasks | None

    @classmethod
    def build(
        cls,
        entries: Sequence[Record],
        table: BoxTable,
        box_format: str,
        object_masks: ObjectMasks | None,
    ) -> Catalogue:
        return cls(entries, table, clean(table, box_format), range(len(entries)), object_masks)

    @classmethod
    def of(cls, records: Sequence[Record]) -> Catalogue:
        """Makes a catalogue of complete records.

        Their boxes count as the numbers that were written.
        """
        if isinstance(records, Catalogue):
            return records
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
        masks = partial(_kept_masks, records) if table.may_repeat else None
        return cls(records, table, as_given, range(len(records)), masks)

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
        record = entry.copy()
        record.boxes, record.labels, record.columns = boxes, table.labels[span][kept], columns
        record.flags = {name: values[span][kept] for name, values in table.flags.items()}
        record.object_masks = self.object_masks and partial(self.object_masks, at, kept, boxes)
        return record

    def entry(self, position: int) -> Record:
        """A record without its objects, which is much quicker to get."""
        return self.entries[self.chosen[position]]

    def box_labels(self, position: int) -> np.ndarray:
        at = self.chosen[position]
        span = slice(self.table.starts[at], self.table.starts[at + 1])
        return self.table.labels[span][self.cleaned.kept[span]]

    def kept_rows(self) -> tuple[np.ndarray, np.ndarray]:
        """The table's rows of all records' boxes, in their order, and how many each record has."""
        rows, chosen = np.flatnonzero(self.cleaned.kept), np.asarray(self.chosen, int)
        starts = np.searchsorted(rows, self.table.starts)
        counts = np.diff(starts)[chosen]
        shifts = np.repeat(starts[chosen] - (np.cumsum(counts) - counts), counts)
        return rows[np.arange(counts.sum()) + shifts], counts

    def select(self, positions: Iterable[int]) -> Catalogue:
        return replace(self, chosen=[self.chosen[position] for position in positions])

    def with_splits(self, splits: Mapping[int, str]) -> Catalogue:
        """Returns a catalogue in which the records at these positions have other splits."""
        entries = list(self.entries)
        for position, split in splits.items():
            entry = entries[self.chosen[position]] = self.entry(position).copy()
            entry.split = split
        return replace(self, entries=entries)

    def with_labels(self, labels: Sequence[int | None]) -> Catalogue:
        """Gives the boxes new labels, by their old ones. None leaves those boxes out."""
        new = np.array([_DROPPED if label is None else label for label in labels], np.int32)
        old = self.table.labels
        table = replace(self.table, labels=np.where(old < 0, old, new[old.clip(0)]))
        return replace(self, table=table)._cleaned_as(self.cleaned)

    def read_as(self, box_format: str) -> Catalogue:
        return self._cleaned_as(clean(self.table, box_format))

    def _cleaned_as(self, cleaned: Cleaned) -> Catalogue:
        kept = cleaned.kept & (self.table.labels != _DROPPED)
        return replace(self, cleaned=cleaned._replace(kept=kept))

    def holding(self, labels: Sequence[int]) -> np.ndarray:
        """For each record, whether a box or the whole image has one of these labels."""
        hits = np.cumsum(np.append(0, np.isin(self.table.labels, labels) & self.cleaned.kept))
        in_boxes = np.diff(hits[self.table.starts]) > 0
        wanted = set(labels)
        return np.array(
            [in_boxes[at] or not wanted.isdisjoint(self.entries[at].classes) for at in self.chosen]
        )
