"""Delimited text, whatever its separator, with numbers in the file's own convention."""

from __future__ import annotations

import csv
import io
import re
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice

from explorer.base.decisions import Decision
from explorer.base.problems import FileError
from explorer.base.wording import brief
from explorer.data.names import fold

Row = tuple[int, list[str]]

_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")


def _leaves_quote_open(lines: Sequence[str], delimiter: str, width: int) -> bool:
    """Whether lines that were read as one row are several, and not a cell with line breaks."""
    try:
        list(csv.reader(lines, delimiter=delimiter, skipinitialspace=True, strict=True))
    except csv.Error:
        return True
    return width > 2 and all(line.count(delimiter) >= width - 1 for line in (lines[0], lines[-1]))


def _rows(
    text: str, delimiter: str, file: str = "", open_quote: Callable[[int], None] | None = None
) -> Iterator[Row]:
    rest = chain(io.StringIO(text, newline=""), ["\n"])  # so that a last open quote spans lines too
    taken: list[str] = []  # the lines of the row being read
    again: deque[str] = deque()  # those that an open quote had swallowed

    def lines() -> Iterator[str]:
        while line := (again.popleft() if again else next(rest, "")):
            taken.append(line)
            yield line

    done = width = 0
    while True:
        try:
            for cells in csv.reader(lines(), delimiter=delimiter, skipinitialspace=True):
                if len(taken) > 1 and _leaves_quote_open(taken, delimiter, width):
                    break
                done, cells = done + len(taken), [cell.strip() for cell in cells]
                taken.clear()
                if any(cells):
                    width = len(cells)
                    yield done, cells
            else:
                return
        except csv.Error as error:
            if len(taken) == 1 and not file:
                return
            if len(taken) == 1:
                what = f"is not a readable table ({error})"
                raise FileError(file, what, "Remove its longest column.", done + 1) from None
        done, faulty = done + 1, taken[0]
        again.extendleft(reversed(taken[1:]))
        taken.clear()
        if open_quote:
            open_quote(done)
        else:
            yield done, [cell.strip() for cell in faulty.split(delimiter)]


def delimiter_of(text: str) -> str:
    if declared := re.match(r'"?sep=([^\r\n"])', text):
        return declared[1]
    # The comma comes late because it also stands in decimal numbers.
    for delimiter in "\t;|, ":
        widths = Counter(len(cells) for _, cells in islice(_rows(text[:20000], delimiter), 50))
        if 2 * widths[1] < widths.total() or (widths[1] < widths.total() and delimiter == ","):
            return delimiter
    return ","


def rows_of(
    text: str, file: str = "", open_quote: Callable[[int], None] | None = None
) -> Iterator[Row]:
    """The rows that hold something, with their line numbers. Faults raise if `file` is given.

    A line that leaves a quote open goes to `open_quote`; without that, its quote is plain text.
    """
    text = text.replace("\r\r\n", "\n").rstrip("\x1a")
    rows = _rows(text, delimiter_of(text), file, open_quote)
    return islice(rows, 1, None) if re.match(r'"?sep=', text) else rows


def row_fault(cells: Sequence[str], width: int, image_column: int) -> str | None:
    """Says why a row of a table with `width` columns cannot be used; None if it can."""
    if any(cells[width:]):
        return f"{brief(cells)} has more cells than there are columns"
    return None if cells[image_column] else f"{brief(cells)} names no image"


def heading(cell: str) -> str:
    """Normalises a heading, so that 'X Min', 'x_min' and 'xmin (px)' are equal."""
    return re.sub(r"\(.*\)|[\W_]", "", fold(cell))


def find_columns(cells: Sequence[str], synonyms: Mapping[str, str]) -> dict[str, int]:
    """Returns the column of each key of `synonyms`. The synonym that is listed first wins."""
    headings = [heading(cell) for cell in cells]
    columns = {}
    for meaning, names in synonyms.items():
        if (name := next((n for n in names.split() if n in headings), None)) is not None:
            columns[meaning] = headings.index(name)
    return columns


def decimal_mark(cells: Iterable[tuple[int, str]], delimiter: str, file: str) -> str:
    """Returns the decimal mark that the numbers use. A number such as 1,234 does not tell."""
    ambiguous = None
    for row, cell in cells:
        if _GROUPED.fullmatch(cell):
            if (delimiter, cell[-4]) in ((",", ","), (";", "."), ("\t", ",")):
                ambiguous = ambiguous or (row, cell)
        elif mark := re.fullmatch(r"[-+]?[\d.,' ]*([.,])\d+([eE][-+]?\d+)?", cell):
            return mark[1] if cell.count(mark[1]) == 1 else ".,"[mark[1] == "."]
    if ambiguous:
        what = f"{brief(ambiguous[1])} may hold a decimal mark or a thousands separator"
        choice = Decision.among("decimal", None, f"In {file}, {what}.")
        raise FileError(file, what, 'Pass decimal="," or decimal=".".', ambiguous[0], [choice])
    return "," if delimiter == ";" else "."


def without_grouping(cell: str, decimal: str) -> str:
    grouping = "," if decimal == "." else "."
    if grouping in cell and re.fullmatch(
        rf"[-+]?[1-9]\d{{0,2}}([{grouping}]\d{{3}})+(\D\d+)?", cell
    ):
        return cell.replace(grouping, "")
    return cell
