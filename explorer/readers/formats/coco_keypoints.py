"""The keypoints that COCO's categories declare. Categories that name a point alike share it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from explorer.data import bounds
from explorer.readers.files.text import as_name, whole_number
from explorer.readers.raw.raw_samples import Found, RawPoints


class Skeletons:
    def __init__(self) -> None:
        self._names: dict[int, tuple[str, ...]] = {}  # by label
        self._lines: dict[tuple[str, str], None] = {}

    def add(self, label: int, category: dict[str, Any]) -> None:
        listed, skeleton = category.get("keypoints"), category.get("skeleton")
        names = list(map(as_name, listed)) if isinstance(listed, list) else []
        if not names:
            return
        if len(set(names)) < len(names):
            names = [f"{name} {at}" for at, name in enumerate(names)]
        self._names[label] = tuple(names)
        pairs = [p for p in skeleton if isinstance(p, list)] if isinstance(skeleton, list) else []
        lines = [list(map(whole_number, pair)) for pair in pairs if len(pair) == 2]
        # COCO counts these from 1, and some tools from 0.
        named: dict[Any, str] = dict(enumerate(names, 0 if any(0 in line for line in lines) else 1))
        self._lines.update({(named[a], named[b]): None for a, b in lines if {a, b} <= named.keys()})

    def points(self, label: int, values: Sequence[float]) -> RawPoints:
        names = self._names.get(label, ())
        # Twice as many numbers as names are x and y, unless every third looks like a visibility.
        if len(values) == 2 * len(names) and (len(values) % 3 or not {*values[2::3]} <= {0, 1, 2}):
            pairs = zip(values[::2], values[1::2], strict=True)
            values = [number for x, y in pairs for number in (x, y, 2 * (x > 0 or y > 0))]
        return RawPoints(values, names)

    def declare(self, found: Found) -> None:
        found.keypoint_names = list(dict.fromkeys(n for each in self._names.values() for n in each))
        found.skeleton = list(self._lines)


def bounds_of(points: RawPoints) -> list[float]:
    values = np.array(points.keypoints)
    return bounds.of_keypoints(values[: len(values) // 3 * 3].reshape(1, -1, 3))[0].tolist()
