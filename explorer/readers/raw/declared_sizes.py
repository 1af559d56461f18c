"""Annotations that declare another size than their image has.

Either the image was resized after it was annotated, or the declared size is wrong. The boxes tell
which, where they reach beyond only one of the two sizes.
"""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from explorer.base.decisions import Decision
from explorer.base.limits import MAX_IMAGE_PIXELS
from explorer.base.problems import LoadError
from explorer.base.wording import counted
from explorer.data.box_formats import to_xyxy
from explorer.data.headers import ImageHeader
from explorer.data.pixels import resize_nearest
from explorer.readers.files.images import same_shape
from explorer.readers.raw.raw_samples import (
    Annotation,
    Found,
    Painter,
    RawPoints,
    RawSample,
    Search,
)

Size = tuple[int, int]  # height and width

_MOST_SET_ASIDE = 0.1  # the share of annotated images above which the user is asked
_ACTIONS = {
    "rescale": "scaled its annotations to the image",
    "ignore": "used the image's size",
    None: "kept as unlabelled, since its annotations may refer to either size",
}


class _Mismatch(NamedTuple):
    sample: RawSample
    declared: Size
    actual: Size
    reach: np.ndarray  # the largest y and x of each box that is written in pixels

    def __str__(self) -> str:
        said, size = ("{1}x{0}".format(*sides) for sides in (self.declared, self.actual))
        return f"declares {said} for {self.sample.name}, which is {size}"

    def count_beyond(self, size: Size) -> int:
        return int((self.reach > np.multiply(size, 1.02) + 1).any(axis=1).sum())


class _AtSize(NamedTuple):
    """A shape, and the size of the picture that it was drawn on."""

    shape: Any
    size: Size


def _paint_at_size(
    paint: Painter,
    shapes: Sequence[tuple[int, Any, int]],
    height: int,
    width: int,
    report: Callable[[int, str], None],
) -> np.ndarray:
    if not shapes or not isinstance(first := shapes[0][1], _AtSize):
        return paint(shapes, height, width, report)
    plain = [(id, shape.shape, row) for id, shape, row in shapes]
    return resize_nearest(paint(plain, *first.size, report), height, width)


def _in_pixels(each: Annotation, box_format: str) -> bool:
    return not (each.fixed_format or box_format).startswith("rel_")


def _rescaled(each: Annotation, mismatch: _Mismatch, box_format: str, found: Found) -> Annotation:
    down, across = np.divide(mismatch.actual, mismatch.declared)
    if each.box and _in_pixels(each, box_format):
        is_y_first = (each.fixed_format or box_format) == "yxyx"
        gains = [down, across] if is_y_first else [across, down]
        each = each._replace(box=np.multiply(each.box, gains * 2).tolist())
    if each.points and not found.relative_points:
        keypoints, names, corners = each.points
        keypoints, corners = (
            values and np.multiply(values, np.resize(gains, len(values))).tolist()
            for values, gains in ((keypoints, [across, down, 1]), (corners, [across, down]))
        )
        each = each._replace(points=RawPoints(keypoints, names, corners))
    return each._replace(shape=_AtSize(each.shape, mismatch.declared)) if each.shape else each


def _mismatch(sample: RawSample, header: ImageHeader, box_format: str) -> _Mismatch | None:
    """Returns None if the declared size is the image's, upright or as it is stored."""
    if sample.declared is None or sample.declared in (
        header.upright,
        (header.height, header.width),
    ):
        return None
    corners = [
        to_xyxy(each.box, each.fixed_format or box_format, 1, 1)[0]
        for each in sample.objects
        if each.box and _in_pixels(each, box_format)
    ]
    return _Mismatch(
        sample, sample.declared, header.upright, np.reshape(corners, (-1, 4))[:, :1:-1]
    )


def _is_harmless(mismatch: _Mismatch, box_format: str) -> bool:
    """Whether nothing depends on the declared size, or no image could have had it."""
    return (
        not any(_in_pixels(each, box_format) for each in mismatch.sample.objects)
        or np.allclose(mismatch.declared, mismatch.actual, rtol=0.005, atol=1)
        or min(mismatch.declared) <= 1
        or math.prod(mismatch.declared) > MAX_IMAGE_PIXELS
    )


def _judge(alike: Sequence[_Mismatch]) -> str | None:
    beyond_image = sum(each.count_beyond(each.actual) for each in alike)
    beyond_declared = sum(each.count_beyond(each.declared) for each in alike)
    # A few faulty boxes do not outvote many.
    if beyond_declared > 10 * beyond_image:
        return "ignore"
    # With another aspect ratio the image may have been cropped or turned, and not stretched.
    if beyond_image > 10 * beyond_declared and same_shape(alike[0].declared, alike[0].actual):
        return "rescale"
    return None


def settle_declared_sizes(search: Search, found: Found, headers: Sequence[ImageHeader]) -> None:
    """Rescales, keeps or sets aside the annotations that declare another size than their image."""
    log, asked = search.log, search.options.declared_size
    box_format = search.options.box_format or found.box_format or "xyxy"
    # Images with the same kind of mismatch are judged together. The harmless ones have the key ().
    groups: dict[tuple[bool, ...], list[_Mismatch]] = defaultdict(list)
    for sample, header in zip(found.samples, headers, strict=True):
        if mismatch := _mismatch(sample, header, box_format):
            kind: tuple[bool, ...]
            kind = (
                same_shape(mismatch.declared, mismatch.actual),
                mismatch.declared < mismatch.actual,
            )
            groups[() if _is_harmless(mismatch, box_format) else kind].append(mismatch)
    readings = {
        kind: (asked or _judge(alike)) if kind else "ignore" for kind, alike in groups.items()
    }
    unsettled = [each for kind, alike in groups.items() if not readings[kind] for each in alike]
    if unsettled and len(unsettled) > _MOST_SET_ASIDE * sum(bool(s.objects) for s in found.samples):
        why = (
            f"{unsettled[0].sample.source} {unsettled[0]}. For {counted(len(unsettled), 'image')} "
            "the annotations may refer to either size."
        )
        remedy = (
            'If the images were resized after they were annotated, pass declared_size="rescale". '
            'If only the declared sizes are wrong, pass declared_size="ignore".'
        )
        raise LoadError(f"{why} {remedy}", [Decision.among("declared_size", None, why)])
    for kind, alike in groups.items():
        for mismatch in alike:
            sample, reading = mismatch.sample, readings[kind]
            action = _ACTIONS[reading]
            log.add("declared_size", sample.source, str(mismatch), action, sample.row, sample.name)
            sample.declared = None
            if reading == "rescale":
                sample.objects = [_rescaled(o, mismatch, box_format, found) for o in sample.objects]
            elif reading is None:
                sample.objects, sample.is_annotated = [], False
    if found.paint and "rescale" in readings.values():
        found.paint = partial(_paint_at_size, found.paint)
    if groups:
        made = {reading for kind, reading in readings.items() if kind}
        chosen = asked or (next(iter(made)) if len(made) == 1 else None)
        count = counted(sum(map(len, groups.values())), "image")
        why = f"Annotations declare another size for {count}; data.problems says what was done."
        log.decide("declared_size", chosen, why, noted=bool(made))
