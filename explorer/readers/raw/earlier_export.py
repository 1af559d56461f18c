"""`classes=EXPORT`: the classes of an earlier export keep their labels, and new ones come last."""

from __future__ import annotations

import os
from collections import defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from explorer.base.errors import ExplorerError
from explorer.base.problems import Log
from explorer.base.wording import counted, some
from explorer.data.exports import Export, find_export
from explorer.readers.files.text import plain_name
from explorer.readers.raw.options import EarlierExport, LoadOptions

_UNNAMED_IDS = ("background", "foreground")


def with_export(options: LoadOptions, folders: Iterable[Path] = ()) -> LoadOptions:
    """Moves `classes` to `earlier` if it names an export, in the working folder or in `folders`."""
    if not isinstance(options.classes, str | os.PathLike):
        return options
    given = os.path.expanduser(options.classes)
    places = [os.path.abspath(os.path.join(folder, given)) for folder in (Path(), *folders)]
    for place in places:
        if os.path.isfile(place) and not place.endswith(".py"):
            return options  # a list of classes
        if export := find_export(place):
            return replace(options, classes=None, earlier=EarlierExport(place, export))
    fault = "is no export with data" if os.path.exists(places[0]) else "does not exist"
    raise ExplorerError(
        f"{places[0]} {fault}. Give classes= a list, a file of names, or an earlier export. "
        "For the first export, leave it out."
    )


def match_classes(
    names: Sequence[str], export: Export, counts_from_zero: bool = True
) -> tuple[list[str], list[int]]:
    """Returns the export's classes followed by the new ones, and the label of each of `names`."""
    classes = export.classes
    are_numbers = all(map(str.isdecimal, names)) and not set(names).issubset(classes)
    if are_numbers and not all(map(str.isdecimal, classes)):
        # The data has only numbers, which were named when the export was made.
        if not counts_from_zero or list(names) != list(map(str, range(len(names)))):
            raise ExplorerError(
                f"The data's classes are the numbers {some(names)}, and the export's are "
                f"{some(classes)}. Give classes= the names that were given for that export."
            )
        return [*classes, *names[len(classes) :]], list(range(len(names)))
    # A name may stand for several classes, as "crane" does in ImageNet. They pair up in order.
    free: dict[str, deque[int]] = defaultdict(deque)
    for label, name in enumerate(classes):
        free[name].append(label)
    respelled = {plain_name(name): label for label, name in enumerate(classes)}
    labels = []
    for name in names:
        if free.get(name):
            labels.append(free[name].popleft())
        elif name not in free and plain_name(name) in respelled:
            labels.append(respelled[plain_name(name)])
        else:
            labels.append(len(classes))
            classes.append(name)
    return classes, labels


def match_mask_ids(
    names: Mapping[int, str], export: Export, known: Mapping[int, int] = {}
) -> tuple[dict[int, str], dict[int, int]]:
    """Renumbers masks whose ids loading assigns, so that they agree with the export.

    Returns all names by id, and the new id for each id of `names`. `known` has the new ids that are
    settled already. 255 is left free for ignored pixels.
    """
    classes, new_ids = export.mask_classes, {}
    by_name = {name: id for id, name in classes.items()}
    for id, name in sorted(names.items()):
        if (new := known.get(id, by_name.get(name))) is None:
            new = max(classes.keys() - {255}, default=-1) + 1
            new = 255 if id == 255 and 255 not in classes else new + (new == 255)
        new_ids[id] = new
        classes.setdefault(new, name)
    return classes, new_ids


def name_own_ids(names: Mapping[int, str], export: Export) -> dict[int, str]:
    """Returns `names`, with the export's name for each mask id that the data leaves unnamed."""
    kept = {
        id: name
        for id, name in export.mask_classes.items()
        if name not in names.values() and names.get(id, str(id)) in (str(id), *_UNNAMED_IDS)
    }
    return {**names, **kept}


def note_export(
    earlier: EarlierExport, classes: Sequence[str], mask_classes: Mapping[int, str], log: Log
) -> None:
    export = earlier.export
    known = {*export.classes, *export.mask_classes.values()}
    new = [name for name in classes or mask_classes.values() if name not in known]
    why = f"The classes keep the labels that they have in {os.path.basename(earlier.path)}"
    if new:
        why += f", which lacks {counted(len(new), 'class', 'classes')}: {some(new)}"
    log.withdraw("classes")
    log.decide("classes", earlier.path, f"{why}.")
