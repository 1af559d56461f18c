"""Gives each class name its label, and says where sorting them may not be what was meant."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Mapping, Sequence

from explorer.base.problems import Log
from explorer.base.wording import brief, some
from explorer.readers.files.text import plain_name
from explorer.readers.raw.earlier_export import match_classes
from explorer.readers.raw.raw_samples import Columns, Found, Search

_UNNAMED = "unnamed"


def natural_key(name: str) -> list[str]:
    """A sort key that puts "class2" before "class10"."""
    return [part.zfill(30) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]


def _note_sorted(names: Sequence[str], log: Log) -> None:
    alike = defaultdict(list)
    for name in names:
        alike[plain_name(name)].append(name)
    joined = [min(group, key=len) for group in alike.values()]
    counted = sorted(joined, key=natural_key)
    caveats = []
    if variants := [" and ".join(map(brief, group)) for group in alike.values() if len(group) > 1]:
        caveats.append(f"{some(variants)} are kept apart")
    if counted != sorted(joined):
        caveats.append(f"numbers sort as text: {some(names, 6)}")
    why = "; ".join(["The classes are the names that occur, sorted", *caveats]) + "."
    log.decide("classes", list(names), why, [counted] if caveats else [], noted=bool(caveats))


def class_positions(search: Search, found: Found, objects: Columns) -> dict[int | str | None, int]:
    """Adds the names that occur to the declared classes, and gives every label's position."""
    log, used = (
        search.log,
        {*objects.labels, *(c for d in found.samples if d.label is not None for c in d.classes)},
    )
    new = sorted(label for label in used - set(found.classes) if isinstance(label, str))
    given = {plain_name(name): name for name in found.classes} if search.options.classes else {}
    respelled = {name: given[plain_name(name)] for name in new if plain_name(name) in given}
    if respelled:
        pairs = [f"{brief(name)} as {brief(meant)}" for name, meant in respelled.items()]
        log.note(f"Classes are read as the given names spell them: {some(pairs)}.")
        new = [name for name in new if name not in respelled]
    unreported = set(new) if found.classes else {""}.intersection(new)
    for sample in found.samples if unreported else ():
        for label, row in [
            *((c, sample.row) for c in sample.classes),
            *(o[1:3] for o in sample.objects),
        ]:
            if label in unreported:
                unreported.remove(str(label))
                what = f"class {brief(label)} is not in the class list" if label else "has no class"
                action = f"kept as a class named {brief(label or _UNNAMED)}"
                log.add(
                    "unknown_class", sample.source or sample.name, what, action, row, sample.name
                )
    if new and not found.classes:
        _note_sorted(new, log)
    elif found.classes and not any(each.argument == "classes" for each in log.decisions):
        log.decide("classes", None, "The annotations list the classes.", noted=False)
    names = found.classes + new
    found.classes = [name or _UNNAMED for name in names]
    positions: dict[int | str | None, int] = {i: i for i in range(len(names))}
    positions.update({name: i for i, name in reversed(list(enumerate(names)))})
    positions.update({name: positions[meant] for name, meant in respelled.items()})
    if earlier := search.options.earlier:
        counts_from_zero = "0" in used or not any(isinstance(label, str) for label in used)
        found.classes, labels = match_classes(found.classes, earlier.export, counts_from_zero)
        found.class_ids = {labels[at]: id for at, id in found.class_ids.items()}
        positions = {name: labels[at] for name, at in positions.items()}
    return positions


def file_ids(classes: Sequence[str], known: Mapping[int, int | str]) -> list[int | str]:
    """Returns each label's id in the files.

    The default is the label, or the name if that is taken.
    """
    taken = set(known.values())
    return [known.get(at, name if at in taken else at) for at, name in enumerate(classes)]
