"""Decides what a YOLO dataset's long rows are: once for all, since a single row is ambiguous."""

from __future__ import annotations

from array import array
from collections import Counter
from collections.abc import Sequence
from itertools import islice

import numpy as np

from explorer.readers.files.images import spread
from explorer.readers.raw import shapes
from explorer.readers.raw.raw_samples import Annotation, RawPoints

LONG = 6  # from this many numbers after the class, a row may be a polygon
_ROWS_JUDGED = 500
_NEARLY_ALL = 0.9
_KEYPOINT_FORMS = ((3, 0), (2, 0), (3, 1), (3, 2))  # numbers for each, and more at the end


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


def _are_oriented(rows: np.ndarray) -> bool:
    """Whether the rows are turned rectangles, which as fractions are rough parallelograms."""
    a, b, c, d = np.moveaxis(rows[:, :8].reshape(-1, 4, 2), 1, 0)
    askew, diagonal = np.linalg.norm([a + c - b - d, a - c], axis=2)
    is_turned = (np.abs(b - a) > 1e-4).all(axis=1)
    return bool(np.mean(askew <= 0.2 * diagonal) >= _NEARLY_ALL and is_turned.any())


def _usual_rows(long_rows: Sequence[Sequence[float]]) -> tuple[np.ndarray, float]:
    """Some rows of the commonest length, and the share that such rows have."""
    count, times = Counter(map(len, long_rows)).most_common(1)[0]
    alike = [row for row in long_rows if len(row) == count]
    rows = np.nan_to_num(np.array(list(islice(spread(alike), _ROWS_JUDGED)))).clip(-1e9, 1e9)
    return rows, times / len(long_rows)


def _has_visibility(rows: np.ndarray) -> bool:
    return rows.shape[1] % 3 == 1 and bool(np.isin(rows[:, 6::3], (0, 1, 2)).all())


def guess_rows(long_rows: Sequence[Sequence[float]]) -> tuple[str, str]:
    """A value of `yolo_rows`, and the reason for it."""
    rows, share = _usual_rows(long_rows)
    count = rows.shape[1]
    # Few polygons have such numbers, so they outweigh rows that were cut short.
    if _has_visibility(rows) and (share >= _NEARLY_ALL or (rows[:, 6::3] == 2).any()):
        return "keypoints", "every third number after the box is 0, 1 or 2"
    if share < _NEARLY_ALL:
        return "polygons", "their lengths differ"
    if count == 6 and (rows[:, 5] % 1 == 0).all():
        return "boxes", "each ends in a whole number"
    if count in (8, 9) and _are_oriented(rows):
        return "oriented", "each has the four corners of a rectangle"
    if any(_points_fill_boxes(rows, *form) for form in _KEYPOINT_FORMS):
        return "keypoints", "their points lie in the box that the first four numbers give"
    return "polygons", "they do not begin with a box around their points"


def guess_keypoints(long_rows: Sequence[Sequence[float]]) -> tuple[int, int]:
    """Returns the number of keypoints in a row, and how many numbers each has."""
    rows, _ = _usual_rows(long_rows)
    length = rows.shape[1] - 4
    fitting = (form for form in _KEYPOINT_FORMS if _points_fill_boxes(rows, *form))
    usual = (3, 0) if not length % 3 else (2, length % 2)
    step, extra = (3, 0) if _has_visibility(rows) else next(fitting, usual)
    return (length - extra) // step, step


def _keypoints(values: array, count: int, step: int) -> tuple[Sequence[float], bool]:
    """Returns x, y, visibility triples, and whether the row had numbers left over."""
    is_longer = len(values) - count * step in (1, step - 1)
    values = values[: count * step] if is_longer else values
    if step == 3:
        return values, is_longer
    pairs = zip(values[::2], values[1::2], strict=False)
    # Without a visibility, a point that is not labelled is negative, or 0 0.
    return [
        n for x, y in pairs for n in (x, y, 0 if min(x, y) < 0 or x == y == 0 else 2)
    ], is_longer


def read_row(
    values: array, kind: str, keypoint_shape: tuple[int, int], label: int, row: int
) -> tuple[Annotation, str | None]:
    """The object of a row of that kind, and what was left over. Raises `ShapeError`."""
    count, rest = len(values), "a confidence or a track id"
    if count < LONG or kind == "boxes":
        return Annotation(values[:4], label, row), rest if count > 4 else None
    if kind == "keypoints":
        keypoints, is_longer = _keypoints(values[4:], *keypoint_shape)
        posed = Annotation(values[:4], label, row, points=RawPoints(keypoints))
        return posed, rest if is_longer else None
    polygon = values[: count - count % 2]
    points = RawPoints(corners=polygon) if kind == "oriented" and len(polygon) == 8 else None
    outlined = Annotation(shapes.bounds([polygon]), label, row, (), [polygon], "rel_xyxy", points)
    return outlined, rest if count % 2 else None
