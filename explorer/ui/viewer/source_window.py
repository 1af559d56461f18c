"""The part of the source image that reaches the result."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from explorer.engine.preview import Stage

Point = tuple[float, float]


def _cut(polygon: list[Point], line: Sequence[float]) -> list[Point]:
    """The part of a convex polygon where `a * x + b * y + c` is not negative."""
    a, b, c = line
    kept = []
    for (x0, y0), (x1, y1) in zip(polygon, polygon[1:] + polygon[:1], strict=True):
        here, there = a * x0 + b * y0 + c, a * x1 + b * y1 + c
        if here >= 0:
            kept.append((x0, y0))
        if here * there < 0:
            share = here / (here - there)
            kept.append((x0 + share * (x1 - x0), y0 + share * (y1 - y0)))
    return kept


def _area(polygon: list[Point]) -> float:
    sides = zip(polygon, polygon[1:] + polygon[:1], strict=True)
    return abs(sum(x0 * y1 - x1 * y0 for (x0, y0), (x1, y1) in sides)) / 2


def source_window(stages: Sequence[Stage]) -> np.ndarray | None:
    """Corners (x, y) of what every stage keeps, or None where that is the whole image."""
    height, width = stages[0].size
    polygon: list[Point] = [(0, 0), (width, 0), (width, height), (0, height)]
    for stage in stages[1:]:
        to_x, to_y, one = stage.matrix
        x0, y0, x1, y1 = stage.place
        for line in (to_x - x0 * one, x1 * one - to_x, to_y - y0 * one, y1 * one - to_y):
            polygon = _cut(polygon, line.tolist())
    is_whole = _area(polygon) > height * width - 0.5
    return None if is_whole else np.array(polygon, float).reshape(-1, 2)
