"""Kaggle's tables of masks: each row has an image, perhaps a class, and starts and lengths."""

from __future__ import annotations

import csv
import math
import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from itertools import islice
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageOps

from explorer.base.decisions import Decision
from explorer.base.limits import MAX_IMAGE_PIXELS
from explorer.base.problems import FileError, LoadError
from explorer.base.progress import progress
from explorer.base.wording import brief
from explorer.data.headers import read_header
from explorer.data.pixels import resize_nearest
from explorer.readers.files.images import spread
from explorer.readers.files.tables import Row, find_columns, heading
from explorer.readers.files.text import declared_size
from explorer.readers.formats.image_rows import (
    ImageIds,
    ImageTable,
    find_table,
    first_rows,
    table_files,
)
from explorer.readers.formats.label_columns import class_name, named_columns
from explorer.readers.raw import shapes
from explorer.readers.raw.class_lists import declared_classes
from explorer.readers.raw.raw_samples import Annotation, Found, RawSample, Search

_COLUMNS = {
    "runs": "encodedpixels rlemask rle maskrle segmentation annotation encoding mask",
    "class": "class classid classname label category celltype organ type",
    "height": "height imgheight imageheight",
    "width": "width imgwidth imagewidth",
}
_JOINED = ("imageidclassid", "imagelabel")  # headings of cells such as 0002cc93b.jpg_1
_RUNS = re.compile(r"\d+ +\d+( +\d+)*")
_NO_RUNS = ("", "-1", "nan", "na", "none")
_ROWS_JUDGED = 200
_IMAGES_JUDGED = 48
_JUDGED_SIDE = 256
_MOST_JUDGED_PIXELS = 10_000_000


class _Runs(NamedTuple):
    sample: RawSample
    image_size: tuple[int, int]
    size: tuple[int, int]  # that of the mask, which the table may give
    starts: np.ndarray  # as written
    lengths: np.ndarray
    label: str
    line: int


@contextmanager
def _long_cells() -> Iterator[None]:
    usual = csv.field_size_limit(2**31 - 1)
    try:
        yield
    finally:
        csv.field_size_limit(usual)


def _parted(rows: Sequence[Row]) -> list[Row]:
    """The rows with their first cell, IMAGE_CLASS, split into two."""
    return [(line, [*cells[0].rpartition("_")[::2], *cells[1:]]) for line, cells in rows]


def _table(search: Search, file: str, ids: ImageIds) -> tuple[ImageTable, bool] | None:
    """The table, and whether its first column joins image and class."""
    with _long_cells():
        rows = first_rows(search, file)
    head = next(
        (at for at, (_, cells) in enumerate(rows[:20]) if "runs" in find_columns(cells, _COLUMNS)),
        None,
    )
    if head is None:
        return None
    (line, header), body = rows[head], rows[head + 1 :]
    at = find_columns(header, _COLUMNS)["runs"]
    cells = [row[at] for _, row in body if at < len(row) and row[at].lower() not in _NO_RUNS]
    heading_says_rle = "rle" in heading(header[at]) or "pixels" in heading(header[at])
    if 2 * sum(bool(_RUNS.match(cell)) for cell in cells) <= len(cells) and (
        cells or not heading_says_rle
    ):
        return None
    if is_joined := heading(header[0]) in _JOINED:
        header, body = ["image id", "class", *header[1:]], _parted(body)
    table = find_table(file, [(line, header), *body], ids)
    return (table, is_joined) if table else None


def candidates(search: Search) -> list[str]:
    ids = ImageIds(search)
    return [file for file in table_files(search) if _table(search, file, ids)]


def _numbers(cell: str) -> np.ndarray:
    try:
        numbers = np.array(cell.split(), np.int64)
    except (ValueError, OverflowError):
        raise shapes.ShapeError("its runs are not whole numbers") from None
    if len(numbers) % 2 or numbers.min() < 0 or numbers.max() >= 2**31:
        raise shapes.ShapeError("its runs are not pairs of a start and a length")
    return numbers.astype(np.int32)


def _read_table(
    search: Search, table: ImageTable, is_joined: bool, ids: ImageIds, found: Found
) -> Iterator[_Runs]:
    with _long_cells():
        as_written = replace(table, images=0) if is_joined else table
        rows = _parted(as_written.rows(search)) if is_joined else table.rows(search)
    columns, given = find_columns(table.header, _COLUMNS), search.options.label
    spare = {name: at for name, at in table.spare.items() if at != columns["runs"]}
    column = None if given is False else columns.get("class")
    if given and given is not True:
        column = named_columns(given, spare, table.file)[0]
    chosen = False if column is None else table.header[column]
    why = f"The classes are taken from {brief(chosen)}." if chosen else "Every mask is an 'object'."
    search.log.decide("label", chosen, why, [*spare, False], noted=False)
    sides = [columns[side] for side in ("height", "width") if side in columns]
    others = (name for name, at in spare.items() if at != column and at not in sides)
    search.log.pass_over(table.file, (f"column {brief(name)}" for name in others))
    sizes: dict[str, tuple[int, int] | None] = {}
    for sample, line, cells in progress(table.samples(ids, rows), "Reading rows", len(rows)):
        if sample.name not in sizes:
            found.samples.append(sample)
            sizes[sample.name] = None
        if cells[columns["runs"]].lower() in _NO_RUNS:
            continue
        try:
            path = os.path.join(search.root, sample.name)
            size = sizes[sample.name] = sizes[sample.name] or read_header(path, sample.name).upright
            numbers = _numbers(cells[columns["runs"]])
        except FileError:
            continue  # it is reported when the images are opened
        except shapes.ShapeError as error:
            search.log.add("bad_shape", table.file, str(error), "left out", line, sample.name)
            continue
        label = "object" if column is None else class_name(cells[column])
        own = declared_size(*(cells[at] for at in sides)) if len(sides) == 2 else None
        # Tables often have the two columns the wrong way round.
        if own is None or own == size[::-1] or min(own) < 1 or math.prod(own) > MAX_IMAGE_PIXELS:
            own = size
        yield _Runs(sample, size, own, numbers[::2], numbers[1::2], label, line)


def _are_relative(masks: Sequence[_Runs]) -> bool:
    """Whether each start counts from the end of the run before, as in SIIM's tables."""
    several = [runs.starts for runs in masks if len(runs.starts) > 1]
    return 2 * sum(bool((np.diff(starts) <= 0).any()) for starts in several) > len(several)


def _made_absolute(runs: _Runs) -> _Runs:
    ends = np.cumsum(runs.starts.astype(np.int64) + runs.lengths)
    return runs._replace(starts=ends - runs.lengths)


def _continued(runs: _Runs, stride: int) -> float:
    """The share of runs that have another one beside their middle, on the next line."""
    beside = runs.starts + runs.lengths // 2 + stride
    at = np.searchsorted(runs.starts, beside, side="right") - 1
    return float(np.mean(beside < (runs.starts + runs.lengths)[at]))


def _order_by_shapes(masks: Sequence[_Runs]) -> str | None:
    """Tells the order from the masks: the wrong one breaks an oblong mask into stripes."""
    oblong = [each for each in masks if each.size[0] != each.size[1] and len(each.starts) > 2]
    judged = list(islice(spread(oblong), _ROWS_JUDGED))
    lead = sum(_continued(r, r.size[1]) - _continued(r, r.size[0]) for r in judged)
    return None if abs(lead) <= 0.1 * len(judged) else "rows" if lead > 0 else "columns"


def _both_ways(runs: _Runs, first: int) -> Iterator[np.ndarray]:
    """The mask along the rows, then down the columns; small enough to be judged quickly."""
    starts = (runs.starts.astype(np.int64) - first).clip(0, math.prod(runs.size))
    ends = np.minimum(starts + runs.lengths, math.prod(runs.size))
    shown = [min(side, _JUDGED_SIDE) for side in runs.size]
    return (_filled(starts, ends, by_rows, runs.size, *shown) for by_rows in (True, False))


def _outline_contrast(image: np.ndarray, inside: np.ndarray) -> float:
    """The mean difference between neighbouring pixels of which only one is inside."""
    steps = [np.abs(np.diff(image, axis=at))[np.diff(inside, axis=at)] for at in (0, 1)]
    return float(np.concatenate([[0], *steps]).mean())


def _order_by_images(search: Search, masks: Sequence[_Runs], first: int) -> str | None:
    """Tells the order from the images: in the right one, outlines lie on their edges."""
    leads = []
    small = [
        each for each in masks if math.prod(max(each.size, each.image_size)) <= _MOST_JUDGED_PIXELS
    ]
    is_symmetric = len(small) == len(masks) <= _IMAGES_JUDGED
    for runs in islice(spread(small), _IMAGES_JUDGED):
        by_rows, by_columns = _both_ways(runs, first)
        if np.array_equal(by_rows, by_columns):
            continue
        is_symmetric = False
        with suppress(OSError, ValueError), Image.open(search.root / runs.sample.name) as picture:
            gray = ImageOps.exif_transpose(picture).convert("F")
            image = np.asarray(gray.resize(by_rows.shape[::-1], Image.Resampling.BOX))
            floor = 0.01 * np.ptp(image) + 1e-9
            rows, columns = (_outline_contrast(image, m) + floor for m in (by_rows, by_columns))
            leads.append(math.log(rows / columns))
    if is_symmetric:
        return "columns"  # both orders give the same masks
    # Three standard errors. A few images say little about the deviation, so it has a floor.
    if not leads or not abs(sum(leads)) > 3 * max(float(np.std(leads)), 0.5) * len(leads) ** 0.5:
        return None
    return "rows" if sum(leads) > 0 else "columns"


def _order(search: Search, masks: Sequence[_Runs], first: int, are_relative: bool) -> str:
    """Chooses rows or columns, and refuses to guess."""
    if order := search.options.run_order:
        reason = "as was asked"
    elif order := _order_by_shapes(masks):
        reason = "since that gives whole shapes"
    elif order := _order_by_images(search, masks, first):
        reason = "since the outlines then fit the images"
    elif are_relative:
        order, reason = "columns", "as in SIIM's tables"
    else:
        why = "Neither the shapes nor the images show which way the run lengths count."
        raise LoadError(
            f'{masks[0].sample.source}: {why} Pass run_order="columns", as most tables have it, or '
            'run_order="rows". Then look at a mask: the wrong order mirrors it along the diagonal.',
            [Decision.among("run_order", None, why)],
        )
    way = "along the rows" if order == "rows" else "down the columns"
    search.log.decide("run_order", order, f"Run lengths count {way}, {reason}.")
    return order


def _filled(
    starts: np.ndarray, ends: np.ndarray, by_rows: bool, size: tuple[int, int], *wanted: int
) -> np.ndarray:
    height, width = size
    steps = np.zeros(height * width + 1, np.int32)
    np.add.at(steps, starts, 1)
    np.add.at(steps, ends, -1)
    flat = np.cumsum(steps[:-1], dtype=np.int32) > 0
    inside = flat.reshape(height, width) if by_rows else flat.reshape(width, height).T
    return resize_nearest(inside, *wanted)


def _object(runs: _Runs, first: int, by_rows: bool) -> Annotation:
    starts = runs.starts[runs.lengths > 0] - first
    ends = starts + runs.lengths[runs.lengths > 0].astype(np.int64)
    height, width = runs.size
    if not len(starts) or ends.max() > height * width:
        raise shapes.ShapeError(f"its runs are empty, or do not fit an image of {width}x{height}")
    stride = width if by_rows else height
    (line, along), (last_line, last_along) = np.divmod(starts, stride), np.divmod(ends - 1, stride)
    wraps = (line != last_line).any()
    low, high = (0, stride) if wraps else (along.min(), last_along.max() + 1)
    box = [low, line.min(), high, last_line.max() + 1]
    box = box if by_rows else [box[1], box[0], box[3], box[2]]
    scale = [runs.image_size[1] / width, runs.image_size[0] / height] * 2
    shape = partial(_filled, starts, ends.astype(np.int32), by_rows, runs.size)
    return Annotation(np.multiply(box, scale).tolist(), runs.label, runs.line, (), shape, "xyxy")


def read(search: Search, files: Sequence[str]) -> Found:
    found, ids = (
        Found("run_lengths", [], box_format="xyxy", paint=shapes.paint_shapes),
        ImageIds(search),
    )
    masks: list[_Runs] = []
    for file in files:
        try:
            if table := _table(search, file, ids):
                masks += _read_table(search, *table, ids, found)
                found.files.append(file)
        except FileError as error:
            search.log.fail("unreadable_file", error)
    first = 1
    if are_relative := _are_relative(masks):
        search.log.note("Starts go backwards, so each counts from the end of the run before it.")
        masks, first = list(map(_made_absolute, masks)), 0
    elif not all(runs.starts.min() for runs in masks):
        search.log.note("A run starts at 0, so pixels are counted from 0 and not from 1.")
        first = 0
    by_rows = _order(search, masks, first, are_relative) == "rows"
    for runs in masks:
        try:
            runs.sample.objects.append(_object(runs, first, by_rows))
        except shapes.ShapeError as error:
            sample = runs.sample
            search.log.add(
                "bad_shape", sample.source, str(error), "left out", runs.line, sample.name
            )
    declared_classes(search, found)
    return found
