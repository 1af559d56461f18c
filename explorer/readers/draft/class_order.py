"""Gives each class name its label, and says where sorting them may not be what was meant."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Sequence

from explorer.base.problems import Log
from explorer.base.wording import brief, some
from explorer.readers.draft.drafts import Columns, Found, Search
from explorer.readers.files.text import as_name, number

_UNNAMED = "unnamed"


def _plain(name: str) -> str:
    """'Cat' and 'cat' have one plain form, and so have '1' and '1.0'."""
    is_number = re.fullmatch(r"[\d.,]+", name) and math.isfinite(number(name))
    return as_name(number(name)) if is_number else name.casefold()


def as_counted(name: str) -> list[str]:
    return [part.zfill(30) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def _note_sorted(names: Sequence[str], log: Log) -> None:
    alike = defaultdict(list)
    for name in names:
        alike[_plain(name)].append(name)
    joined = [min(group, key=len) for group in alike.values()]
    counted = sorted(joined, key=as_counted)
    doubts = []
    if twins := [" and ".join(map(brief, group)) for group in alike.values() if len(group) > 1]:
        doubts.append(f"{some(twins)} are kept apart")
    if counted != sorted(joined):
        doubts.append(f"numbers sort as text: {some(names, 6)}")
    why = "; ".join(["The classes are the names that occur, sorted", *doubts]) + "."
    log.decide("classes", list(names), why, [counted] if doubts else [], noted=bool(doubts))


def class_positions(search: Search, found: Found, objects: Columns) -> dict[int | str | None, int]:
    """Adds the names that occur to the declared classes, and gives every label's position."""
    log, used = (
        search.log,
        {*objects.labels, *(c for d in found.drafts if d.label is not None for c in d.classes)},
    )
    new = sorted(label for label in used - set(found.classes) if isinstance(label, str))
    given = {_plain(name): name for name in found.classes} if search.options.classes else {}
    respelled = {name: given[_plain(name)] for name in new if _plain(name) in given}
    if respelled:
        pairs = [f"{brief(name)} as {brief(meant)}" for name, meant in respelled.items()]
        log.note(f"Classes are read as the given names spell them: {some(pairs)}.")
        new = [name for name in new if name not in respelled]
    unreported = set(new) if found.classes else {""}.intersection(new)
    for draft in found.drafts if unreported else ():
        for label, row in [
            *((c, draft.row) for c in draft.classes),
            *(o[1:3] for o in draft.objects),
        ]:
            if label in unreported:
                unreported.remove(str(label))
                what = f"class {brief(label)} is not in the class list" if label else "has no class"
                action = f"kept as a class named {brief(label or _UNNAMED)}"
                log.add("unknown_class", draft.source or draft.name, what, action, row, draft.name)
    if new and not found.classes:
        _note_sorted(new, log)
    elif found.classes and not any(each.argument == "classes" for each in log.decisions):
        log.decide("classes", None, "The annotations list the classes.", noted=False)
    names = found.classes + new
    found.classes = [name or _UNNAMED for name in names]
    positions: dict[int | str | None, int] = {i: i for i in range(len(names))}
    positions.update({name: i for i, name in reversed(list(enumerate(names)))})
    positions.update({name: positions[meant] for name, meant in respelled.items()})
    return positions
