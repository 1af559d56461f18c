"""Tables that give each image a class, several classes or a number; Hugging Face's metadata too."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Sequence
from typing import Any

from explorer.base.load_arguments import LOAD_ARGUMENTS
from explorer.base.problems import FileError
from explorer.base.progress import progress
from explorer.base.wording import brief, some
from explorer.data.names import split_along, split_rank
from explorer.readers.files.tables import Row, decimal_mark, delimiter_of, heading, without_grouping
from explorer.readers.files.text import as_name, filled_keys, is_true, number, whole_number
from explorer.readers.formats import label_columns as columns
from explorer.readers.formats.image_rows import (
    ImageIds,
    ImageTable,
    find_table,
    first_rows,
    table_files,
)
from explorer.readers.raw.class_lists import declared_classes, is_class_list
from explorer.readers.raw.raw_samples import Annotation, Found, RawSample, Search

_HIGHEST_OWN_LABEL = 10_000
_CLASS_KEYS = ("category", "categories", "label", "labels", "category_id")


def _objects_column(table: ImageTable) -> int | None:
    at = table.spare.get("objects")
    return at if at is not None and any('"bbox"' in row[at] for row in table.start) else None


def _is_wanted(search: Search, table: ImageTable) -> bool:
    if search.named or search.options.format == "table":
        return True
    if (given := search.options.label) and given is not True:
        asked = [given, *given.split(",")] if isinstance(given, str) else map(str, given)
        return not {*map(heading, table.spare)}.isdisjoint(map(heading, asked))
    has_labels = columns.likely_columns(table.spare, table.start)[0]
    return (bool(has_labels) and given is not False) or _objects_column(table) is not None


def _lists_classes(table: ImageTable) -> bool:
    """Whether this is a numbered class list, whose ids only happen to match 0.png and 1.png."""
    is_numbered = all(row[table.images].isdecimal() for row in table.start)
    is_unique = all(
        len({row[at] for row in table.start}) == len(table.start) for at in table.spare.values()
    )
    return is_class_list(table.file) and is_numbered and is_unique


def candidates(search: Search) -> list[str]:
    ids = ImageIds(search)
    tables = filter(None, (find_table(f, first_rows(search, f), ids) for f in table_files(search)))
    usable = [table for table in tables if search.named or not _lists_classes(table)]
    wanted = [table.file for table in usable if _is_wanted(search, table)]
    if not wanted:  # a heading that no table has is refused by name
        for table in usable if search.options.label is None else ():
            if len(names := columns.possible_columns(table.spare, table.start)) > 1:
                why = f"No labels are taken from {table.file}, since they could be in several"
                search.log.decide("label", None, f"{why} columns: {some(list(names), 6)}.", names)
        return [table.file for table in usable] if search.options.label else []
    wanted.sort(key=lambda file: split_rank(split_along(file)))
    others = (table.file for table in usable if table.file not in wanted)
    return wanted + [file for file in others if split_along(file) == "test"]


def _objects(cell: str, file: str, line: int, search: Search) -> list[Annotation] | None:
    """Hugging Face's {"bbox": [[x, y, w, h], ...], "category": [...]}."""
    try:
        entry = {**json.loads(cell or "{}")}
        boxes = [[number(value) for value in box] for box in entry.get("bbox") or []]
        names = next((entry[key] for key in _CLASS_KEYS if key in entry), ["object"] * len(boxes))
        objects = [Annotation(b, as_name(n), line) for b, n in zip(boxes, names or [], strict=True)]
        if any(len(box) != 4 for box in boxes):
            raise ValueError
    except (ValueError, TypeError):
        what = "its objects are not boxes of four numbers with a category for each"
        search.log.add("bad_row", file, what, "kept as unlabelled", line)
        return None
    others = filled_keys(entry, ("bbox", "id", "area", *_CLASS_KEYS))
    search.log.pass_over(file, (f"objects.{key}" for key in others))
    return objects


class _TableReader:
    """Reads tables. The first one decides the columns and the form of the labels for all."""

    def __init__(self, search: Search, found: Found) -> None:
        self.search, self.log, self.found = search, search.log, found
        self.form = search.options.label_form
        self.ids = ImageIds(search)
        self.headings: list[str] = []

    def _columns(self, table: ImageTable) -> list[int]:
        given = self.search.options.label
        likely, is_sure = columns.likely_columns(table.spare, table.start)
        chosen = likely
        if self.headings:  # a test set's table may lack them, and its other columns are no labels
            known = {heading(name): at for name, at in table.spare.items()}
            chosen = [known[name] for name in self.headings if name in known]
            if not chosen and is_sure and not given:
                chosen = likely
        elif given is not None and given is not True:
            chosen = columns.named_columns(given, table.spare, table.file) if given else []
        names = [table.header[at] for at in chosen]
        why = f"The labels are taken from the column {some([*map(brief, names)], 6)}."
        why = why if names else f"No column of {table.file} is taken for labels."
        value = False if not names else names[0] if len(names) == 1 else names
        is_guess = (
            given is None and not is_sure and table.has_header and _objects_column(table) is None
        )
        if not self.headings:
            self.log.decide("label", value, why, [*table.spare, False], noted=is_guess)
            self.headings = [heading(name) for name in names]
        taken = (*chosen, _objects_column(table))
        others = (n for n, at in table.spare.items() if at not in taken and heading(n) != "id")
        self.log.pass_over(table.file, (f"column {brief(name)}" for name in others))
        return chosen

    def _decide_form(self, form: str, reason: str, others: Sequence[str]) -> str:
        earlier = self.form
        form = self.form = earlier if earlier and earlier in others else form
        if (earlier, form) == ("class", "classes"):  # a later table has shown it
            for sample in self.found.samples:
                sample.label = sample.classes or sample.label
        what = {"class": "one class", "classes": "several classes", "number": "a number"}[form]
        reason = "" if self.search.options.label_form else reason
        why = f"Each image has {what}, since {reason}." if reason else f"Each image has {what}."
        self.log.decide("label_form", form, why, others, noted=bool(reason))
        return form

    def _number_reader(self, table: ImageTable, rows: Sequence[Row], at: int) -> Callable[..., Any]:
        delimiter = delimiter_of(self.search.texts.peek(table.file, 65536))
        cells = ((line, cells[at]) for line, cells in rows)
        mark = self.search.options.decimal or decimal_mark(cells, delimiter, table.file)
        self.log.decide("decimal", mark, f"The decimal mark is {mark!r}.", noted=False)

        def read(cells: Sequence[str]) -> float | None:
            value = number(without_grouping(cells[at], mark))
            return value if math.isfinite(value) else None

        return read

    def _meaning_of_minus_one(self, values: set[str]) -> str:
        """Returns what -1 means. In CheXpert it is "uncertain", and in CelebA it is "no"."""
        given, numbers = self.search.options.uncertain, set(map(number, values))
        if -1 in numbers:
            meaning = LOAD_ARGUMENTS["uncertain"].values[given or "negative"]
            is_ambiguous = given is None and (0 in numbers or "" in values)
            why = f"The labels have -1, and loading {meaning}."
            self.log.decide("uncertain", given or "negative", why, noted=is_ambiguous)
        return given or "negative"

    def _multi_hot_reader(
        self, table: ImageTable, rows: Sequence[Row], chosen: list[int]
    ) -> Callable[..., Any]:
        """Returns a function that reads a row's classes from a column of 0 and 1 for each."""
        if odd := [
            table.header[at] for at in chosen if not columns.is_boolean_column(table.start, at)
        ]:
            what = f"has other values than 0 and 1 in the column {brief(odd[0])}"
            raise FileError(table.file, what, "For a number, give label= one column.")
        names = {at: as_name(table.header[at]) for at in chosen}
        self.found.classes = list(dict.fromkeys([*self.found.classes, *names.values()]))
        values = {cells[at] for _, cells in rows for at in chosen}
        uncertain = self._meaning_of_minus_one(values)
        minus_ones = {value for value in values if number(value) == -1}
        unusable = {value for value in values if not columns.is_boolean(value)}
        ticks = set(filter(is_true, values))
        if uncertain != "negative":
            (ticks if uncertain == "positive" else unusable).update(minus_ones)
        # An empty cell is a 0 if any boolean column of the row is filled, even an unused one.
        boolean_columns = [
            at for at in table.spare.values() if columns.is_boolean_column(table.start, at)
        ]

        def ticked(cells: Sequence[str]) -> tuple[str, ...] | None:
            is_empty = all(columns.is_missing(cells[at]) for at in boolean_columns)
            if is_empty or any(cells[at] in unusable for at in chosen):
                return None
            return tuple(name for at, name in names.items() if cells[at] in ticks)

        labels = (ticked(cells) for _, cells in rows)
        forms = ["classes"]
        if all(len(label) == 1 for label in labels if label is not None):
            forms = ["classes", "class"] if minus_ones else ["class", "classes"]
        self._decide_form(forms[0], "", forms)
        return ticked

    def _label_reader(
        self, table: ImageTable, rows: Sequence[Row], chosen: list[int]
    ) -> Callable[..., Any]:
        if len(chosen) > 1:
            return self._multi_hot_reader(table, rows, chosen)
        at, name = chosen[0], table.header[chosen[0]]
        filled = [cells[at] for _, cells in rows if not columns.is_missing(cells[at])]
        form, reason = columns.likely_form(name, filled)
        pairs = {(cells[table.images], cells[at]) for _, cells in rows}
        if form == "class" and len(pairs) > 1.05 * len({image for image, _ in pairs}) + 1:
            form, reason = "classes", "has several rows for an image"
        is_numeric = any(math.isfinite(number(cell)) for cell in filled[:100])
        form = self._decide_form(
            form,
            reason and f"{brief(name)} {reason}",
            ["class", "classes", "number"] if is_numeric else ["class", "classes"],
        )
        if form == "number":
            return self._number_reader(table, rows, at)
        is_asked = self.search.options.label_form == "classes"
        if form == "classes":
            part = columns.splitter(name, filled, is_asked) or (lambda cell: (as_name(cell),))
            return lambda cells: None if columns.is_missing(cells[at]) else part(cells[at])
        return lambda cells: (
            None if columns.is_missing(cells[at]) else (columns.class_name(cells[at]),)
        )

    def _set(self, sample: RawSample, label: Any, line: int, cell: str) -> None:
        if label is None:
            what = f"{sample.name} has {f'the label {brief(cell)}' if cell else 'no label'}"
            self.log.add(
                "missing_label", sample.source, what, "kept without one", line, sample.name
            )
        elif self.form == "classes":
            sample.label = tuple(dict.fromkeys([*sample.classes, *label]))
        elif sample.label is None:
            sample.label = label[0] if isinstance(label, tuple) else label
        else:
            what, action = f"lists {sample.name} a second time", "its first label is kept"
            self.log.add("duplicate_image", sample.source, what, action, line, sample.name)

    def read(self, table: ImageTable) -> None:
        rows, chosen, objects = (
            table.rows(self.search),
            self._columns(table),
            _objects_column(table),
        )
        described = list(progress(table.samples(self.ids, rows), "Reading rows", len(rows)))
        rows = [(line, cells) for _, line, cells in described]
        label_of = self._label_reader(table, rows, chosen) if chosen and rows else None
        for sample, line, cells in described:
            if sample.row == line:
                self.found.samples.append(sample)
            if label_of:
                self._set(sample, label_of(cells), line, ", ".join(cells[at] for at in chosen))
            if objects is not None:
                self.found.box_format = "xywh"
                listed = _objects(cells[objects], table.file, line, self.search)
                sample.objects += listed or []
                sample.is_annotated &= listed is not None


def _number_the_classes(search: Search, found: Found) -> None:
    """Makes class names that are small whole numbers their own labels."""
    names = {name for sample in found.samples for name in sample.classes}
    names |= {str(each.label) for sample in found.samples for each in sample.objects}
    ids = {whole_number(name) for name in names}
    if not names or {str(id) for id in ids} != names or None in ids:
        return
    listed = sorted(id for id in ids if id is not None)
    if listed[0] >= 0 and listed[-1] < _HIGHEST_OWN_LABEL:
        listed = list(range(listed[-1] + 1))
    else:
        search.log.decide("classes", None, "Labels count the ids that occur; see class_ids.")
    found.classes, found.class_ids = list(map(str, listed)), dict(enumerate(listed))


def read(search: Search, files: Sequence[str]) -> Found:
    found = Found("table", [])
    reader = _TableReader(search, found)
    for file in files:
        try:
            if table := find_table(file, first_rows(search, file), reader.ids):
                reader.read(table)
                found.files.append(file)
        except FileError as error:
            search.log.fail("unreadable_file", error)
            if not found.files:
                break  # the others would be read by another rule
    if search.options.classes is not None or (reader.form != "number" and not found.classes):
        declared_classes(search, found)
    if not found.classes:
        _number_the_classes(search, found)
    if any(sample.label is not None for sample in found.samples):
        found.unlisted = search.neighbours(found.samples)
    return found
