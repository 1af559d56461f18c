"""Which of a dataset's splits an export trains on by default."""

from __future__ import annotations

from explorer.data.dataset import Dataset
from explorer.data.names import UNLABELLED
from explorer.runtime.loading.header import choose_splits
from explorer.runtime.loading.options import resolve_options


def training_positions(data: Dataset) -> range:
    """Empty if there is no such split, as in data that has only val and test."""
    names = [*data.splits, *([None] if data.split_range(None) else [])]
    splits = [{"name": name, "labelled": name != UNLABELLED} for name in names]
    try:
        (split,) = choose_splits({"splits": splits}, resolve_options({}))
    except ValueError:
        return range(0)
    return data.split_range(split["name"])
