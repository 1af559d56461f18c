"""Which columns of a table hold an image's label, and whether it is classes or a number."""

from __future__ import annotations

import math
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence

from explorer.base.decisions import Decision
from explorer.base.problems import FileError
from explorer.base.wording import brief, some
from explorer.data.names import suffix_of, words
from explorer.readers.files.tables import heading
from explorer.readers.files.text import as_name, number
from explorer.readers.files.tree import IMAGE_SUFFIXES
from explorer.readers.formats.csv_layout import NOT_CLASSES

# The headings of labels; of several, the first listed is taken.
LABEL_HEADINGS = tuple(
    "label labels class classes classname labelname category categories tags tag target "  # noqa: SIM905
    "targets diagnosis dx breed species classid labelid categoryid attributeids y score".split()
)
_PLURAL = ("labels", "classes", "categories", "tags", "targets", "attributeids")
_NO_LABELS = NOT_CLASSES | {"text", "caption", "prompt", "path", "width", "height", "objects"}
_MISSING = ("", "nan", "na", "n/a", "null", "#n/a")
_YES_OR_NO = (*_MISSING, "true", "false", "yes", "no")
_MOST_UNNAMED_CLASSES = 20


def is_missing(cell: str) -> bool:
    return cell.lower() in _MISSING


def class_name(cell: str) -> str:
    """A cell as a class name. 3.0 becomes 3, since pandas writes it so in a column with gaps."""
    return as_name(re.sub(r"^(-?\d+)[.,]0+$", r"\1", cell))


def is_boolean(cell: str) -> bool:
    return cell.lower() in _YES_OR_NO or number(cell) in (0, 1, -1)


def is_boolean_column(rows: Sequence[Sequence[str]], at: int) -> bool:
    return 3 * sum(is_boolean(row[at]) for row in rows) >= 2 * len(rows)


def named_columns(given: str | Sequence[str], spare: Mapping[str, int], file: str) -> list[int]:
    known = {heading(name): at for name, at in spare.items()}
    names = [given] if isinstance(given, str) else list(map(str, given))
    if len(names) == 1 and heading(names[0]) not in known:
        names = names[0].split(",")
    for name in names or [""]:
        if heading(name) not in known:
            what = f"has no column {brief(name)} to take the labels from"
            choice = Decision.among("label", given, f"{file} {what}.", spare)
            remedy = f"Give label= one of: {some([*map(brief, spare)], 12)}."
            raise FileError(file, what, remedy, None, [choice])
    return [known[heading(name)] for name in names]


def possible_columns(spare: Mapping[str, int], rows: Sequence[Sequence[str]]) -> dict[str, int]:
    """Returns the columns that hold neither prose, paths nor bookkeeping, by heading."""
    possible = {}
    for name, at in spare.items():
        cells = [row[at] for row in rows if not is_missing(row[at])]
        is_prose = 2 * sum(cell.count(" ") > 8 for cell in cells) > len(cells)
        is_other = any(suffix_of(cell) in IMAGE_SUFFIXES or cell[0] == "{" for cell in cells)
        may_be_label = not is_prose and _NO_LABELS.isdisjoint(words(name))
        if cells and not is_other and (heading(name) in LABEL_HEADINGS or may_be_label):
            possible[name] = at
    return possible


def likely_columns(
    spare: Mapping[str, int], rows: Sequence[Sequence[str]]
) -> tuple[list[int], bool]:
    """Returns the columns that probably hold the labels, and whether a heading says so.

    That is either one column, or a column of 0 and 1 for each class.
    """
    headings = {heading(name): at for name, at in spare.items()}
    possible = list(possible_columns(spare, rows).values())
    for name in LABEL_HEADINGS:
        if headings.get(name) in possible:
            return [headings[name]], True
    ticked = [at for at in possible if is_boolean_column(rows, at)]
    if len(ticked) == len(possible) > 1:  # then "text" and "video" are classes like the others
        others = (at for name, at in spare.items() if heading(name) not in ("id", "fold"))
        ticked = sorted({*ticked, *(at for at in others if all(r[at] in ("0", "1") for r in rows))})
    if len(ticked) > 1 and 2 * len(ticked) > len(possible):
        return ticked, False
    return possible if len(possible) == 1 else [], False


def _parts(cell: str, separator: str) -> tuple[str, ...]:
    parts = (
        as_name(part.strip().strip("\"'")) for part in as_name(cell).strip("[]").split(separator)
    )
    return tuple(dict.fromkeys(filter(None, parts)))


def splitter(
    name: str, cells: Sequence[str], asked: bool
) -> Callable[[str], tuple[str, ...]] | None:
    """A function that splits a cell into classes. None if each is one, as 'tench, Tinca' is."""
    distinct = set(map(as_name, cells))
    is_list = all(cell.startswith("[") and cell.endswith("]") for cell in distinct)
    for separator in "|;, ":
        if not any(separator in cell for cell in distinct):
            continue
        parts = Counter(part for cell in distinct for part in _parts(cell, separator))
        recur = any(
            count > 1 and (part in distinct or separator != " ") for part, count in parts.items()
        )
        are_ids = separator == " " and all(map(str.isdecimal, parts))
        is_likely = recur and (separator != " " or heading(name) in _PLURAL)
        if asked or is_list or separator == "|" or are_ids or is_likely or heading(name) == "tags":
            return lambda cell: _parts(cell, separator)
    return (lambda cell: _parts(cell, "|")) if asked or is_list else None


def likely_form(name: str, cells: Sequence[str]) -> tuple[str, str]:
    """A value of `label_form` for a column's filled cells, and the reason for it."""
    distinct = set(cells)
    is_listed = any(re.search(r"\d \d|,.*,", cell) for cell in distinct)
    values = [] if is_listed else [*filter(math.isfinite, map(number, cells))]
    if 2 * len(values) > len(cells) and not all(value.is_integer() for value in values):
        return "number", "has fractions"
    if 10 * len(values) >= 9 * len(cells) > 0:
        says_class = heading(name) in LABEL_HEADINGS and heading(name) not in (
            "target",
            "y",
            "score",
        )
        says_number = {"age", "count", "score", "price", "weight", "angle"} & set(words(name))
        if says_number or (not says_class and len(distinct) > _MOST_UNNAMED_CLASSES):
            return "number", "has amounts"
        return "class", "has whole numbers"
    if splitter(name, cells, asked=False):
        return "classes", "lists several"
    return "class", ""
