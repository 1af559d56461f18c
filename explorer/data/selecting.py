"""Turns the argument of `Dataset.select` into positions."""

from __future__ import annotations

import difflib
from collections.abc import Callable, Iterable, Mapping, Sequence
from numbers import Integral
from typing import Any

import numpy as np

from explorer.base.errors import ExplorerError
from explorer.base.wording import brief
from explorer.data.catalogue import Catalogue
from explorer.data.names import name_of, stem_of
from explorer.data.records import Record

_FORMS = "Give names, positions, or a function that takes a record and returns True to keep it."


def _passing(records: Catalogue, keeps: Callable[[Record], Any]) -> list[int]:
    positions = []
    for position in range(len(records)):
        record = records[position]
        try:
            if keeps(record):
                positions.append(position)
        except Exception as error:
            raise ExplorerError(
                f"The function failed on {record.name!r} ({error!r}). It gets a record, which has "
                "name, split, height, width, label, boxes and labels, and returns True or False."
            ) from error
    return positions


def _unknown_name(name: str, names: Sequence[str]) -> ExplorerError:
    close = [one for one in names if name in (name_of(one), stem_of(one))]
    close = close or difflib.get_close_matches(name, names[:5000], 1)
    hint = f"Did you mean {close[0]!r}?" if close else f"Names look like {names[0]!r}."
    return ExplorerError(f"The data has no sample {brief(name)}. {hint}")


def find_selected(records: Catalogue, by_name: Mapping[str, list[int]], which: Any) -> list[int]:
    """Returns the positions in ascending order, each once."""
    count = len(records)
    if callable(which):
        return _passing(records, which)
    if isinstance(which, slice):
        return sorted(range(count)[which])
    items = list(which) if isinstance(which, Iterable) and not isinstance(which, str) else [which]
    if items and all(isinstance(item, bool | np.bool_) for item in items):
        if len(items) != count:
            raise ExplorerError(
                f"select got {len(items):,} booleans for {count:,} samples. Give one for each."
            )
        return np.flatnonzero(items).tolist()
    positions: set[int] = set()
    for item in items if count else ():
        if isinstance(item, str):
            if item not in by_name:
                raise _unknown_name(item, list(by_name))
            positions.update(by_name[item])
        elif not isinstance(item, Integral):
            raise ExplorerError(f"select got {brief(item)}. {_FORMS}")
        elif not -count <= int(item) < count:
            raise ExplorerError(f"There is no sample {item}. Give positions below {count:,}.")
        else:
            positions.add(int(item) % count)
    return sorted(positions)
