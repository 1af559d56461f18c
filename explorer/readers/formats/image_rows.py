"""Tables whose rows each name an image: their header, their column of files, and their rows."""

from __future__ import annotations

import json
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, islice
from typing import Any

from explorer.base.problems import Log
from explorer.base.wording import brief
from explorer.data.names import fold, name_of, split_along, split_name, stem_of, suffix_of
from explorer.readers.files.tables import Row, heading, row_fault, rows_of
from explorer.readers.files.text import lines_of
from explorer.readers.files.tree import IMAGE_SUFFIXES
from explorer.readers.raw.raw_samples import RawSample, Search

FIRST_ROWS = 200
_SPLIT_HEADINGS = ("split", "set", "subset", "dataset", "partition")
_NUMBERING = ("", "index", "unnamed0", "idx", "no")


def table_files(search: Search) -> list[str]:
    files = search.documents("csv", "tsv", "jsonl")
    # Excel saves "Unicode text" as .txt, and lists of paths and classes are called so too.
    files += [file for file in search.named or () if suffix_of(file) == "txt"][:20]
    return [file for file in dict.fromkeys(files) if search.named or "submission" not in fold(file)]


def _cell(value: Any) -> str:
    if isinstance(value, str) or value is None:
        return (value or "").strip()
    return json.dumps(value, ensure_ascii=False)


def _json_rows(text: str, file: str, log: Log) -> list[Row]:
    """JSON lines as a table, with their keys for a header on line 0."""
    entries = []
    for line, content in lines_of(text):
        try:
            entries.append((line, {**json.loads(content, strict=False)}))
        except (ValueError, TypeError, RecursionError):
            log.add("bad_row", file, f"{brief(content)} is not a JSON object", "left out", line)
    keys = list(dict.fromkeys(key for _, entry in entries for key in entry))
    return [
        (0, keys),
        *((line, [_cell(entry.get(key)) for key in keys]) for line, entry in entries),
    ]


def rows_in(text: str, file: str, log: Log | None = None) -> Iterator[Row]:
    """Parses a table or JSON lines. Pass no log for a file's start: faults are then ignored."""
    if suffix_of(file) == "jsonl":
        return iter(_json_rows(text, file, log or Log()))
    if log is None:
        return rows_of(text)
    what = "opens a quote and does not close it"
    return rows_of(text, file, lambda line: log.add("bad_row", file, what, "left out", line))


class ImageIds:
    """Finds images by a path, a name or a stem; or by a folder's name and the start of a stem."""

    def __init__(self, search: Search) -> None:
        self._search = search
        self._starts: dict[str, list[str]] | None = None

    def _by_start(self, written: str) -> list[str]:
        if self._starts is None:
            self._starts = defaultdict(list)
            for path in self._search.photos:
                parts = fold(stem_of(path)).split("_")[:4]
                for start in accumulate(parts, lambda left, right: f"{left}_{right}"):
                    for folder in set(fold(path).split("/")[-4:-1]):
                        self._starts[f"{folder}_{start}"].append(path)
        return self._starts.get(fold(written), [])

    def matches(self, written: str, file: str) -> list[str]:
        found = self._search.finder.matches(written, file) if written else []
        is_id = "_" in written and suffix_of(written) not in IMAGE_SUFFIXES
        return found or (self._by_start(written) if is_id else [])

    def find(self, written: str, file: str, line: int) -> str | None:
        found = self.matches(written, file)
        return (
            found[0]
            if len(found) == 1
            else self._search.finder.find(written, file, self._search.log, line)
        )


@dataclass(frozen=True)
class ImageTable:
    file: str
    header: list[str]  # "1", "2" and so on, if the file has none
    first_line: int
    images: int  # the column that names the images
    start: list[list[str]]  # the first rows that name an image
    has_header: bool

    @property
    def split_column(self) -> int | None:
        for at, name in enumerate(self.header):
            splits = {split_name(row[at]) for row in self.start}
            if heading(name) in _SPLIT_HEADINGS and splits & {"train", "val", "test"}:
                return at
        return None

    @property
    def spare(self) -> dict[str, int]:
        """The columns that give neither the image nor its split, by heading."""
        taken = (self.images, self.split_column)
        return {
            name: at
            for at, name in enumerate(self.header)
            if at not in taken and heading(name) not in _NUMBERING
        }

    def rows(self, search: Search) -> list[Row]:
        rows, width = [], len(self.header)
        for line, cells in rows_in(search.texts.read(self.file), self.file, search.log):
            if line < self.first_line or cells == self.header or cells[0].startswith("# "):
                continue
            cells += [""] * (width - len(cells))
            if what := row_fault(cells, width, self.images):
                search.log.add("bad_row", self.file, what, "left out", line)
            else:
                rows.append((line, cells))
        return rows

    def samples(
        self, ids: ImageIds, rows: Sequence[Row]
    ) -> Iterator[tuple[RawSample, int, list[str]]]:
        """Yields the sample, the line number and the cells of each row whose image exists."""
        by_spelling: dict[str, RawSample | None] = {}
        by_path: dict[str, RawSample] = {}
        column, usual_split = self.split_column, split_along(self.file)
        is_id = "id" in heading(self.header[self.images])
        for line, cells in rows:
            if (written := cells[self.images]) not in by_spelling:
                by_spelling[written] = None
                if path := ids.find(written, self.file, line):
                    split = None if column is None else split_name(cells[column])
                    sample = RawSample(path, self.file, row=line, split=split or usual_split)
                    sample.source_id = written if is_id or written != name_of(path) else None
                    by_spelling[written] = by_path.setdefault(path, sample)
            if known := by_spelling[written]:
                yield known, line, cells


def find_table(file: str, rows: Sequence[Row], ids: ImageIds) -> ImageTable | None:
    """Finds the header and the column of images in a file's first rows, skipping any title."""
    width = max((len(cells) for _, cells in rows), default=0)
    rows = [(line, cells + [""] * (width - len(cells))) for line, cells in rows]

    def names_image(cell: str) -> bool:
        return suffix_of(cell) in IMAGE_SUFFIXES or bool(
            len(cell) < 500 and ids.matches(cell, file)
        )

    def score_column(at: int) -> tuple[bool, int]:
        """Counts distinct image names, since the classes 0 and 1 also match 0.png and 1.png."""
        cells = {cells[at] for _, cells in rows[1:] or rows if names_image(cells[at])}
        return any(suffix_of(cell) in IMAGE_SUFFIXES for cell in cells), len(cells)

    columns = [at for at in range(min(width, 50)) if rows[0][1][at] or not rows[0][1][-1]]
    column = max(columns, key=score_column, default=None)
    if column is None or not score_column(column)[1]:
        return None
    first = next(at for at, (_, cells) in enumerate(rows) if names_image(cells[column]))
    # The header is the first full row: those below it may name images that are missing.
    fullest = max(sum(map(bool, cells)) for _, cells in rows[:first]) if first else 0
    above = [at for at in range(first) if sum(map(bool, rows[at][1])) == fullest > 1]
    header = rows[above[0]][1] if above else [str(at + 1) for at in range(width)]
    body = rows[above[0] + 1 if above else first :]
    start = [cells for _, cells in body if names_image(cells[column])]
    return ImageTable(file, header, body[0][0], column, start, bool(above))


def first_rows(search: Search, file: str) -> list[Row]:
    for size in (1 << 18, 1 << 24):  # a row of run lengths can be very long
        rows = list(islice(rows_in(search.texts.peek(file, size), file), FIRST_ROWS))
        if len(rows) > 10:
            break
    return rows
