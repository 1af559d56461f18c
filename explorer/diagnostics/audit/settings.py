"""The arguments of `audit`, checked."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any

import numpy as np

from explorer.base.errors import ExplorerError
from explorer.data.box_formats import BOX_FORMATS
from explorer.diagnostics.audit.probes import OBJECTS

LAYOUTS = ("dict", "dict_batch", "arguments", "keras", "keras_cv")
TARGETS = ("boxes", "mask")
# Smaller than common crops; upright and odd; wide enough for a left edge beyond 2048, where
# float16 loses whole pixels.
SIZES = ((192, 192), (701, 467), (1050, 2963))
# bfloat16 loses 257 and float16 loses 2049. 26001 is a Cityscapes instance.
LABELS = (3, 12, 90, 257, 1203, 2049)
MASK_IDS = (7, 26, 150, 257, 2049, 26001)

IdTable = Iterable[int] | Mapping[int, int]


@dataclass(frozen=True, eq=False)
class Ids:
    """The id of each probe object, going in and as it should come out."""

    given: np.ndarray
    expected: np.ndarray


@dataclass(frozen=True, eq=False)
class Settings:
    box_format: str
    output_box_format: str
    layout: str | None
    targets: tuple[str, ...]
    sizes: tuple[tuple[int, int], ...]
    labels: Ids
    mask_ids: Ids  # the ground comes first
    ignore_id: int
    draws: int

    def draws_at(self, size_hw: tuple[int, int]) -> int:
        """Rare branches are caught on small probes, where a draw costs least."""
        pixels = size_hw[0] * size_hw[1]
        return max(2, self.draws // (1 if pixels < 100_000 else 4 if pixels < 1_000_000 else 8))


def check_settings(
    *,
    box_format: str,
    output_box_format: str | None,
    layout: str | None,
    targets: Iterable[str] | str,
    sizes: Iterable[tuple[int, int]],
    labels: IdTable,
    mask_ids: IdTable,
    ignore_id: int,
    draws: int,
) -> Settings:
    targets = (targets,) if isinstance(targets, str) else _listed("targets", targets)
    for target in targets:
        _one_of("targets", target, TARGETS)
    _one_of("box_format", box_format, BOX_FORMATS)
    _one_of("output_box_format", output_box_format or box_format, BOX_FORMATS)
    if layout is not None:
        _one_of("layout", layout, LAYOUTS)
    if not _is_whole(draws) or draws < 2:
        raise ExplorerError(f"draws is {draws!r}. Give a whole number, 2 or more.")
    if not _is_whole(ignore_id):
        raise ExplorerError(f"ignore_id is {ignore_id!r}. Give a whole number, such as 255.")
    mask_table = _table("mask_ids", mask_ids)
    ground = mask_table.pop(0, 0)
    return Settings(
        box_format=box_format,
        output_box_format=output_box_format or box_format,
        layout=layout,
        targets=tuple(target for target in TARGETS if target in targets),
        sizes=tuple(sorted({_size(size) for size in _listed("sizes", sizes)}, key=np.prod)),
        labels=_spread("labels", _table("labels", labels), []),
        mask_ids=_spread("mask_ids", mask_table, [(0, ground)]),
        ignore_id=ignore_id,
        draws=draws,
    )


def with_ids_below(settings: Settings, limit: int) -> Settings:
    ids = np.linspace(1, limit - 1, OBJECTS).astype(int)
    with_ground = np.append(0, ids)
    return replace(settings, labels=Ids(ids, ids), mask_ids=Ids(with_ground, with_ground))


def _is_whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _one_of(name: str, value: Any, allowed: Iterable[str]) -> None:
    if not isinstance(value, str) or value not in allowed:
        raise ExplorerError(f"{name} is {value!r}. Give one of: {', '.join(allowed)}.")


def _listed(name: str, values: Any) -> tuple[Any, ...]:
    listed = tuple(values) if isinstance(values, Iterable) else ()
    if not listed:
        raise ExplorerError(f"{name} is {values!r}. Give a list with at least one entry.")
    return listed


def _size(size: Any) -> tuple[int, int]:
    sides = tuple(size) if isinstance(size, Iterable) else ()
    if len(sides) != 2 or not all(_is_whole(side) and 64 <= side <= 8192 for side in sides):
        raise ExplorerError(
            f"sizes holds {size!r}. Give (height, width) pairs with sides from 64 to 8192, "
            "such as sizes=[(480, 640)]."
        )
    if max(sides) > 16 * min(sides):
        raise ExplorerError(f"sizes holds {size!r}. Keep one side within 16 times the other.")
    return int(sides[0]), int(sides[1])


def _table(name: str, ids: IdTable) -> dict[int, int]:
    listed = _listed(name, ids)
    pairs = list(ids.items()) if isinstance(ids, Mapping) else [(id_, id_) for id_ in listed]
    for given, expected in pairs:
        if not (_is_whole(given) and _is_whole(expected) and 0 <= given < 2**31):
            raise ExplorerError(
                f"{name} holds {given!r}. Give whole numbers from 0, as a list, or as a dict "
                "from each id to the id that it should become."
            )
    return dict(pairs)


def _spread(name: str, table: dict[int, int], first: list[tuple[int, int]]) -> Ids:
    """One id per object, from the whole range: the highest are the first to be rounded."""
    if not table:
        raise ExplorerError(f"{name} holds only 0, the background. Add the id of an object.")
    pairs = sorted(table.items())
    picks = np.rint(np.linspace(0, len(pairs) - 1, OBJECTS)).astype(int)
    return Ids(*np.array(first + [pairs[pick] for pick in picks]).T)
