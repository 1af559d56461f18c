"""Keypoints, skeletons and oriented boxes as plain shapes, for the viewer and Pillow alike."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from explorer.drawing.palette import Colour, Palette

if TYPE_CHECKING:
    from explorer.data.sample import Sample

HIDDEN = 1  # the visibility of a point that is labelled, but covered
_COCO_PAIRS = [(left, left + 1) for left in range(1, 17, 2)]
_COCO_BONES = [(0, 1), (0, 2), (1, 3), (2, 4), (5, 6), (5, 11), (6, 12), (11, 12)] + [
    (joint, joint + 2) for joint in (5, 6, 7, 8, 11, 12, 13, 14)
]


class Pen(NamedTuple):
    name: str  # for the legend
    colour: Colour
    is_broken: bool = False  # a hollow dot, or a dashed line


class Shape(NamedTuple):
    """One point is a dot, two are a line, and more are a closed outline."""

    points: np.ndarray  # Nx2: x, y
    pen: Pen
    about: str = ""  # for the read-out, which leaves out shapes that have none
    shift: float = 0.0  # from the points as the sample has them to where they are drawn


LEFT, RIGHT = Pen("left", (0, 200, 255)), Pen("right", (255, 60, 110))
UNPAIRED = Pen("", (240, 228, 66))


def _is_coco_person(sample: Sample, count: int) -> bool:
    return count == 17 and sorted(sample.flip_pairs or ()) == _COCO_PAIRS


def _pens(sample: Sample, names: Sequence[str]) -> list[Pen]:
    """Returns a pen for each keypoint: left or right where its name or COCO's order tells.

    Any other flip pair gets the same two colours, without being called left and right.
    """
    pens = [UNPAIRED] * len(names)
    first, second = LEFT._replace(name="first of a pair"), RIGHT._replace(name="its mirror")
    for one, other in sample.flip_pairs or ():
        is_known = _is_coco_person(sample, len(names))
        pens[one], pens[other] = (LEFT, RIGHT) if is_known else (first, second)
    for slot, name in enumerate(names):
        words = {word.lower() for word in re.findall("[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}
        for pen in (LEFT, RIGHT):
            if words & {pen.name, pen.name[0]}:
                pens[slot] = pen
    return pens


def _skeletons(sample: Sample, palette: Palette, shift: float) -> Iterator[Shape]:
    assert sample.keypoints is not None
    count = sample.keypoints.shape[1]
    names = palette.keypoint_names or [f"point {slot}" for slot in range(count)]
    pens = _pens(sample, names)
    bones = palette.skeleton or (_COCO_BONES if _is_coco_person(sample, count) else [])
    for points in sample.keypoints:
        marks = np.where(np.isfinite(points).all(1), points[:, 2], 0).tolist()
        for a, b in bones:
            if marks[a] > 0 and marks[b] > 0:
                sides = {pens[a], pens[b]} - {UNPAIRED}
                pen = sides.pop() if len(sides) == 1 else UNPAIRED
                yield Shape(points[[a, b], :2], pen, shift=shift)
        for slot, mark in enumerate(marks):
            if mark > 0:
                pen = pens[slot]._replace(is_broken=mark == HIDDEN)
                about = f"{names[slot]}, visibility {mark:g}"
                yield Shape(points[slot : slot + 1, :2], pen, about, shift)


def shapes_of(
    sample: Sample, palette: Palette, shift: float = 0.0, fates: Sequence[str] | None = None
) -> list[Shape]:
    """Returns the sample's oriented boxes, keypoints and skeletons as shapes to draw.

    `shift` is 0.5 where keypoints are pixel centres. Outlines that `fates` drops are dashed.
    """
    shapes = []
    for row, corners in enumerate(() if sample.corners is None else sample.corners):
        if np.isfinite(corners).all():
            is_dropped = fates is not None and fates[row] != "kept"
            pen = Pen("", palette.box_colour(int(sample.labels[row])), is_dropped)
            # The dot tells which corner is the first, and so which way the object faces.
            shapes += [Shape(corners, pen, "corners"), Shape(corners[:1], Pen("", pen.colour))]
    if sample.keypoints is not None:
        shapes += _skeletons(sample, palette, shift)
    return shapes


def count_points(sample: Sample) -> int:
    return 0 if sample.keypoints is None else int((sample.keypoints[..., 2] > 0).sum())
