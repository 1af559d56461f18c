"""Delimited text, whatever its separator, with numbers in the file's own convention."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice

from explorer.base.problems import FileError
from explorer.base.wording import brief
from explorer.data.names import fold

Row = tuple[int, list[str]]

_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def _rows(text: str, delimiter: str, file: str = "") -> Iterator[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells]
            if any(cells):
                yield reader.line_num, cells
    except csv.Error as error:
        if file:
            what = f"is not a readable table ({error})"
            raise FileError(file, what, "Look for a quote left open.", reader.line_num) from None


def delimiter_of(text: str) -> str:
    if declared := re.match(r'"?sep=([^\r\n"])', text):
        return declared[1]
    # The comma comes late because it also stands in decimal numbers.
    for delimiter in "\t;|, ":
        widths = Counter(len(cells) for _, cells in islice(_rows(text[:20000], delimiter), 50))
        if 2 * widths[1] < widths.total() or (widths[1] < widths.total() and delimiter == ","):
            return delimiter
    return ","


def rows_of(text: str, file: str = "") -> Iterator[Row]:
    """The rows that hold something, with their line numbers. Faults raise if `file` is given."""
    text = text.replace("\0", "").replace("\r\r\n", "\n").rstrip("\x1a")
    rows = _rows(text, delimiter_of(text), file)
    return islice(rows, 1, None) if re.match(r'"?sep=', text) else rows


def heading(cell: str) -> str:
    """'X Min', 'x_min' and 'xmin (px)' are one heading."""
    return re.sub(r"\(.*\)|[\W_]", "", fold(cell))


def find_columns(cells: Sequence[str], synonyms: Mapping[str, str]) -> dict[str, int]:
    """Where each meaning stands. Of several headings for one meaning, the first listed wins."""
    headings = [heading(cell) for cell in cells]
    columns = {}
    for meaning, names in synonyms.items():
        if (name := next((n for n in names.split() if n in headings), None)) is not None:
            columns[meaning] = headings.index(name)
    return columns


def decimal_mark(cells: Iterable[tuple[int, str]], delimiter: str, file: str) -> str:
    """The mark that the numbers use. 1,234 alone does not show it."""
    doubtful = None
    for row, cell in cells:
        if _GROUPED.fullmatch(cell):
            if (delimiter, cell[-4]) in ((",", ","), (";", "."), ("\t", ",")):
                doubtful = doubtful or (row, cell)
        elif mark := re.fullmatch(r"[-+]?[\d.,' ]*([.,])\d+([eE][-+]?\d+)?", cell):
            return mark[1] if cell.count(mark[1]) == 1 else ".,"[mark[1] == "."]
    if doubtful:
        what = f"{brief(doubtful[1])} may hold a decimal mark or a thousands separator"
        raise FileError(file, what, 'Pass decimal="," or decimal=".".', doubtful[0])
    return "," if delimiter == ";" else "."


def without_grouping(cell: str, decimal: str) -> str:
    grouping = "," if decimal == "." else "."
    if grouping in cell and re.fullmatch(
        rf"[-+]?[1-9]\d{{0,2}}([{grouping}]\d{{3}})+(\D\d+)?", cell
    ):
        return cell.replace(grouping, "")
    return cell
