"""Tables with one box a row: TensorFlow Object Detection, Open Images, RetinaNet and the like."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice

from explorer.base.decisions import Decision
from explorer.base.problems import FileError
from explorer.base.progress import progress
from explorer.base.wording import brief, some
from explorer.data.names import fold, split_along, split_name
from explorer.readers.files.tables import (
    Row,
    decimal_mark,
    delimiter_of,
    heading,
    row_fault,
    rows_of,
    without_grouping,
)
from explorer.readers.files.text import as_name, declared_size, is_true, number
from explorer.readers.formats.csv_layout import (
    FLAGS,
    Layout,
    find_layout,
    likely_class_column,
    spare_columns,
)
from explorer.readers.raw.class_lists import declared_classes, is_class_list
from explorer.readers.raw.raw_samples import Annotation, Found, RawSample, Search

_FIRST_ROWS = 200
_IDS = ("id", "index", "imageid", "annotationid", "unnamed0", "area")


def _is_asked(search: Search) -> bool:
    return search.options.format == "csv" or search.options.box_format is not None


def candidates(search: Search) -> list[str]:
    files = search.documents("csv", "tsv")
    # Excel saves "Unicode text" as .txt; a folder full of them is one file per image instead.
    texts = search.documents("txt")
    files += [file for file in texts if file not in files] if len(texts) < 20 else []
    tables, others = [], []
    for file in files:
        rows = list(islice(rows_of(search.texts.peek(file, 65536)), _FIRST_ROWS))
        layout = find_layout(rows, _is_asked(search))
        if layout and (rows[-1][0] >= layout.first_row or len(rows) == _FIRST_ROWS):
            tables.append(file)
        elif layout or (not rows and file not in texts):
            what = "has a header and no rows" if layout else "holds no rows"
            search.tree.log.add("empty_file", file, what, "nothing is read from it")
        elif file not in texts and not is_class_list(file):
            others.append(file)
    for file in others if tables else ():
        search.log.add("unknown_file", file, "has no columns of boxes", "not read")
    return tables


class _Table:
    def __init__(self, search: Search, file: str) -> None:
        self.search, self.file = search, file
        self.text = search.texts.read(file)
        layout = find_layout(list(islice(rows_of(self.text), _FIRST_ROWS)), _is_asked(search))
        if layout is None:
            raise FileError(file, "has no columns of boxes", "Name them xmin, ymin, xmax, ymax.")
        self.layout = layout
        numbers = (
            (line, cells[column])
            for line, cells in islice(self.rows(), 10_000)
            for column in (*layout.box, *layout.size)
            if column < len(cells)
        )
        self.decimal = search.options.decimal or decimal_mark(
            numbers, delimiter_of(self.text), file
        )
        self.flags = [flag for flag in FLAGS if flag in layout.columns]
        why = f"The decimal mark is {self.decimal!r}."
        search.log.decide("decimal", self.decimal, why, noted=False)
        self.class_column = self._class_column()
        spare = spare_columns(layout).items()
        unread = (
            name for name, at in spare if at != self.class_column and heading(name) not in _IDS
        )
        search.log.pass_over(file, (f"column {brief(name)}" for name in unread))

    def _class_column(self) -> int | None:
        layout, given = self.layout, self.search.options.label
        spare, column, why = spare_columns(layout), layout.columns.get("class"), ""
        if isinstance(given, str) and layout.header:
            column = next(
                (at for name, at in spare.items() if heading(name) == heading(given)), None
            )
            if column is None:
                what = f"has no column {brief(given)} to take the classes from"
                choice = Decision.among("label", given, f"{self.file} {what}.", [*spare, False])
                remedy = f"Give label= one of: {some([*map(brief, spare), False], 12)}."
                raise FileError(self.file, what, remedy, None, [choice])
        elif given is False:
            column = None
        elif column is None:
            column = likely_class_column(layout, list(islice(self.rows(), _FIRST_ROWS)))
            why = "No heading says which column holds the classes, so "
        if column is not None and not layout.header:
            self.search.log.decide("label", None, "The table has no header.", noted=False)
            return column
        chosen = False if column is None else layout.header[column]
        done = f"they are taken from {brief(chosen)}." if chosen else "every box is an 'object'."
        noted, why = bool(why), (why or "For the classes, ") + done
        self.search.log.decide("label", chosen, why, [*spare, False], noted=noted)
        return column

    def _open_quote(self, line: int) -> None:
        what = "opens a quote and does not close it"
        self.search.log.add("bad_row", self.file, what, "left out", line)

    def rows(self, open_quote: Callable[[int], None] | None = None) -> Iterator[Row]:
        """Yields the rows of data. It skips the header, which concatenated files repeat."""
        for line, cells in rows_of(self.text, self.file, open_quote):
            if line >= self.layout.first_row and cells != self.layout.header:
                yield line, cells

    def _numbers(self, cells: Sequence[str], columns: Sequence[int]) -> list[float]:
        if len(columns) == 1:
            numbers = list(map(number, re.split(r"[\s,;]+", cells[columns[0]].strip("[]() "))))
            return numbers if len(numbers) == 4 else [math.nan] * 4
        return [number(without_grouping(cells[column], self.decimal)) for column in columns]

    def _sample(self, line: int, cells: Sequence[str]) -> RawSample | None:
        columns = self.layout.columns
        path = self.search.finder.find(cells[columns["file"]], self.file, self.search.log, line)
        if path is None:
            return None
        size = declared_size(*self._numbers(cells, self.layout.size)) if self.layout.size else None
        split = split_name(cells[columns["split"]]) if "split" in columns else None
        return RawSample(path, self.file, [], size, line, split or split_along(self.file))

    def read(self) -> list[RawSample]:
        layout, columns = self.layout, self.layout.columns
        width = max(len(layout.header), max(columns.values()) + 1)
        by_spelling: dict[str, RawSample | None] = {}
        by_path: dict[str, RawSample] = {}
        for line, cells in progress(self.rows(self._open_quote), "Reading rows"):
            if cells[0].startswith("# "):
                continue
            cells += [""] * (width - len(cells))
            if what := row_fault(cells, width, columns["file"]):
                self.search.log.add("bad_row", self.file, what, "left out", line)
                continue
            if (written := cells[columns["file"]]) not in by_spelling:
                sample = self._sample(line, cells)
                by_spelling[written] = sample and by_path.setdefault(sample.name, sample)
            # A row with no box marks an image without objects.
            if (sample := by_spelling[written]) and any(cells[column] for column in layout.box):
                name = "object" if self.class_column is None else cells[self.class_column]
                flags = tuple(flag for flag in self.flags if is_true(cells[columns[flag]]))
                sample.objects.append(
                    Annotation(self._numbers(cells, layout.box), as_name(name), line, flags)
                )
        return list(by_path.values())


def _box_format(layout: Layout, samples: Sequence[RawSample]) -> str:
    """Returns the box format. It is relative if nearly all boxes would else fit in one pixel."""
    small = [max(each.box or ()) <= 1.5 for sample in samples for each in sample.objects]
    return f"rel_{layout.box_format}" if sum(small) > 0.9 * len(small) else layout.box_format


def _name_open_images_codes(search: Search, found: Found) -> None:
    codes = {each.label for sample in found.samples for each in sample.objects}
    if not any(re.match(r"/[mg]/", str(code)) for code in codes):
        return
    names = {}
    for file in search.tree.with_suffix("csv"):
        if file not in found.files and (is_class_list(file) or "description" in fold(file)):
            try:
                rows = rows_of(search.texts.read(file))
                names.update(
                    {row[0]: row[1] for _, row in rows if len(row) == 2 and row[0] in codes}
                )
                found.files.append(file)
            except FileError as error:
                search.log.fail("unreadable_file", error, "not read")
    for sample in found.samples:
        sample.objects = [
            each._replace(label=names.get(str(each.label), each.label)) for each in sample.objects
        ]


def read(search: Search, files: Sequence[str]) -> Found:
    found = Found("csv", [])
    by_format: dict[str, list[str]] = {}
    for file in files:
        try:
            table = _Table(search, file)
            samples = table.read()
        except FileError as error:
            search.log.fail("unreadable_file", error)
            continue
        own = _box_format(table.layout, samples)
        if any(sample.objects for sample in samples):
            by_format.setdefault(own, []).append(file)
            found.box_format = found.box_format or own
        for sample in samples if own != found.box_format else ():
            sample.objects = [each._replace(fixed_format=own) for each in sample.objects]
        found.samples += samples
        found.files.append(file)
        found.flag_names = tuple(dict.fromkeys([*found.flag_names, *table.flags]))
    found.box_format = found.box_format or "xyxy"
    for own, alike in by_format.items():
        is_main = own == found.box_format
        if not (is_main and search.options.box_format):
            why = f"The boxes in {some(alike)} are written as {own}."
            search.log.decide("box_format", own if is_main else None, why)
    _name_open_images_codes(search, found)
    declared_classes(search, found)
    return found
