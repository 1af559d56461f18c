"""Moves the samples that have no label into a split of their own, which no model trains on."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import replace

from explorer.base.problems import Log
from explorer.base.wording import counted, some
from explorer.data.catalogue import Catalogue
from explorer.data.dataset import Dataset
from explorer.data.names import UNLABELLED, split_rank
from explorer.data.records import Record


def set_aside_unlabelled(data: Dataset, log: Log) -> Dataset:
    """Also puts the splits in order. A named split with no label at all keeps its name."""
    records = Catalogue.of(data.records)
    entries = [records.entry(at) for at in range(len(records))]
    lacking = {at for at, entry in enumerate(entries) if _lacks_label(entry, data, log.unannotated)}
    labelled = {entry.split for at, entry in enumerate(entries) if at not in lacking}
    divided = {*labelled, None} if labelled else set()
    moved = [at for at in sorted(lacking) if entries[at].split in divided]
    if not moved and not data.splits:
        return data
    if moved:
        names = some([entries[at].name for at in moved])
        log.note(
            f"{counted(len(moved), 'image')} without a label: {names}. "
            f'They are in the split "{UNLABELLED}", which is neither trained on nor scored.'
        )
        records = records.with_splits(dict.fromkeys(moved, UNLABELLED))
    splits = [records.entry(at).split for at in range(len(records))]
    ranks = {split: split_rank(split) for split in set(splits)}
    return replace(
        data,
        records=records.select(sorted(range(len(splits)), key=lambda at: ranks[splits[at]])),
        splits=sorted(filter(None, ranks), key=split_rank),
    )


def _lacks_label(entry: Record, data: Dataset, unannotated: Container[int]) -> bool:
    # A missing mask is filled with ignore_id, which in binary masks is the background.
    lacks_mask = data.has_masks and data.ignore_id == 0 and entry.mask is None
    return lacks_mask or (data.has_label and entry.label is None) or entry.index in unannotated
