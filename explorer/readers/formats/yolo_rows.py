"""What a YOLO dataset's long rows are. It is decided once, since one row can be read any way."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Sequence
from itertools import islice

import numpy as np

from explorer.readers.draft import shapes
from explorer.readers.draft.drafts import Annotation
from explorer.readers.files.images import spread

LONG = 6  # from this many numbers after the class, a row may be a polygon
_ROWS_JUDGED = 500
_NEARLY_ALL = 0.9


def _points_fill_boxes(rows: np.ndarray, step: int, extra: int) -> bool:
    """Whether each row is a box with points in it, of `step` numbers each, then `extra` more."""
    length = rows.shape[1] - 4 - extra
    if length < step or length % step:
        return False
    centres, sizes = rows[:, None, :2], rows[:, None, 2:4]
    points = rows[:, 4 : 4 + length].reshape(len(rows), -1, step)[..., :2]
    points = np.where((points == 0).all(axis=2, keepdims=True), centres, points)  # not labelled
    in_box = (np.abs(points - centres) <= 0.6 * sizes + 0.01).all(axis=2)
    in_image = (np.abs(centres - 0.5) + sizes / 2 <= 0.55).all(axis=(1, 2))
    if min(in_box.mean(), in_image.mean()) < _NEARLY_ALL:
        return False
    # A small polygon passes that test too. But its second corner lies by the others, where a
    # width and a height lie anywhere; and many outlines seldom have one number of corners.
    others = np.concatenate([centres, points], axis=1)
    gaps = np.linalg.norm(others - sizes, axis=2).min(axis=1)
    stray = gaps > np.linalg.norm(np.ptp(others, axis=1), axis=1)
    return bool(stray.mean() >= 0.25 or (rows.shape[1] > 9 and (len(rows) >= 10 or step == 3)))


def guess_rows(long_rows: Sequence[Sequence[float]]) -> tuple[str, str]:
    """A value of `yolo_rows`, and the reason for it."""
    count, times = Counter(map(len, long_rows)).most_common(1)[0]
    if times < _NEARLY_ALL * len(long_rows):
        return "polygons", "their lengths differ"
    alike = [row for row in long_rows if len(row) == count]
    rows = np.nan_to_num(np.array(list(islice(spread(alike), _ROWS_JUDGED)))).clip(-1e9, 1e9)
    if count == 6 and (rows[:, 5] % 1 == 0).all():
        return "boxes", "each ends in a whole number"
    if count % 3 == 1 and np.isin(rows[:, 6::3], (0, 1, 2)).all():
        return "keypoints", "every third number after the box is 0, 1 or 2"
    if any(_points_fill_boxes(rows, *form) for form in ((3, 0), (2, 0), (3, 1), (3, 2))):
        return "keypoints", "their points lie in the box that the first four numbers give"
    return "polygons", "they do not begin with a box around their points"


def read_row(values: array, kind: str, label: int, row: int) -> tuple[Annotation, str | None]:
    """The object of a row of that kind, and what was left over. Raises `ShapeError`."""
    count, rest = len(values), "a confidence or a track id"
    if count < LONG or kind != "polygons":
        rest = "keypoints" if kind == "keypoints" and count >= LONG else rest
        return Annotation(values[:4], label, row), rest if count > 4 else None
    polygon = [values[: count - count % 2]]
    outlined = Annotation(shapes.bounds(polygon), label, row, (), polygon, "rel_xyxy")
    return outlined, rest if count % 2 else None
