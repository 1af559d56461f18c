"""Polygons and run-length masks, drawn exactly as pycocotools draws them.

A shape is a list of polygons, each x0, y0, x1, y1, ...; one polygon packed as float64 bytes; an
RLE dict with `size` and `counts`; or a function from a height and a width to a bool mask.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from pycocotools import mask as coco_mask

from explorer.base.limits import MAX_IMAGE_PIXELS
from explorer.data.pixels import resize_nearest
from explorer.readers.files.text import whole_number

Raster = Callable[[int, int], np.ndarray]


class Layer(NamedTuple):
    """A shape in a format that says which lies on top. A hole shows the background."""

    shape: Any
    z_order: float = 0
    is_hole: bool = False


class Layers(list[Layer]):
    """The parts of one object, in place of its shape."""


class ShapeError(ValueError):
    """Says what is wrong with a shape."""


def _unpack_counts(text: bytes) -> np.ndarray:
    """COCO's compressed counts. pycocotools' decoder trusts them, and can overrun its buffer."""
    codes = np.frombuffer(text, np.uint8).astype(np.int64) - 48
    if not len(codes) or codes.min() < 0 or codes.max() > 63 or codes[-1] & 32:
        raise ShapeError("its RLE counts are damaged")
    ends = np.flatnonzero(codes & 32 == 0)
    starts = np.concatenate([[0], ends[:-1] + 1])
    lengths = ends - starts + 1
    places = np.arange(len(codes)) - np.repeat(starts, lengths)
    counts = np.add.reduceat((codes & 31) << 5 * places, starts)
    counts -= (codes[ends] >> 4 & 1) << 5 * lengths
    # From the fourth on, each is stored as its difference from the one two before it.
    counts[1::2], counts[2::2] = np.cumsum(counts[1::2]), np.cumsum(counts[2::2])
    return counts


def runs_of(rle: dict[str, Any]) -> tuple[np.ndarray, int, int]:
    """Column-major run lengths, background first, with the height and width that they fill."""
    counts, size = rle.get("counts"), rle.get("size")
    sides = [whole_number(side) or 0 for side in size] if isinstance(size, list) else []
    if len(sides) != 2 or min(sides) < 1 or sides[0] * sides[1] > MAX_IMAGE_PIXELS:
        raise ShapeError("its RLE has no usable size")
    if isinstance(counts, str):
        counts = counts.encode("utf-8", "replace")
    if isinstance(counts, bytes):
        runs = _unpack_counts(counts)
    else:
        try:
            runs = np.array(counts, np.float64).reshape(-1)
        except (TypeError, ValueError, OverflowError):
            raise ShapeError("its RLE counts are not numbers") from None
    area = sides[0] * sides[1]
    if not ((runs >= 0) & (runs <= area)).all() or runs.astype(np.int64).sum() != area:
        raise ShapeError("its RLE counts do not add up to its size")
    return runs.astype(np.int64), sides[0], sides[1]


def _polygons(shape: Any) -> list[np.ndarray]:
    flat = [np.frombuffer(shape)] if isinstance(shape, bytes) else shape
    polygons = [np.asarray(each, np.float64).reshape(-1, 2) for each in flat]
    if not all(np.isfinite(points).all() for points in polygons):
        raise ShapeError("its polygon holds a value that is not a finite number")
    return polygons


def _fill(runs: np.ndarray) -> np.ndarray:
    return np.repeat(np.arange(len(runs)) % 2 == 1, runs)


def bounds(shape: Any) -> list[float]:
    """A shape's box, xyxy. Raises `ShapeError` for one that cannot be drawn."""
    if isinstance(shape, dict):
        runs, height, width = runs_of(shape)
        return mask_bounds(_fill(runs).reshape(width, height).T)
    points = np.concatenate(_polygons(shape))
    return [*points.min(axis=0).tolist(), *points.max(axis=0).tolist()]


def turned(points: ArrayLike, degrees: float, about: ArrayLike) -> np.ndarray:
    """Nx2 points, turned clockwise as they are seen."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return np.subtract(points, about) @ np.array([[cos, sin], [-sin, cos]]) + about


def ellipse(centre: ArrayLike, radii: ArrayLike, degrees: float) -> np.ndarray:
    angles = np.linspace(0, 2 * np.pi, 72, endpoint=False)
    return turned(np.stack([np.cos(angles), np.sin(angles)], 1) * radii + centre, degrees, centre)


def mask_bounds(inside: np.ndarray) -> list[float]:
    rows, columns = np.flatnonzero(inside.any(axis=1)), np.flatnonzero(inside.any(axis=0))
    if not len(rows):
        return [0.0] * 4
    return [float(columns[0]), float(rows[0]), float(columns[-1] + 1), float(rows[-1] + 1)]


def pasted(patch: np.ndarray, left: int, top: int, height: int, width: int) -> np.ndarray:
    """A mask of the whole image that has this patch at that place."""
    inside = np.zeros((height, width), bool)
    bottom, right = top + patch.shape[0], left + patch.shape[1]
    window = inside[max(top, 0) : max(bottom, 0), max(left, 0) : max(right, 0)]
    window[:] = patch[max(-top, 0) :, max(-left, 0) :][: window.shape[0], : window.shape[1]]
    return inside


def validate(shape: Any) -> None:
    if isinstance(shape, dict):
        runs_of(shape)
    elif not callable(shape):
        _polygons(shape)


def _runs_at(shape: Any, height: int, width: int, scale: tuple[int, int]) -> np.ndarray:
    if callable(shape):
        rle = coco_mask.encode(shape(height, width).astype(np.uint8, order="F"))
    elif isinstance(shape, dict):
        runs, own_height, own_width = runs_of(shape)
        if (own_height, own_width) == (height, width):
            return runs
        inside = resize_nearest(_fill(runs).reshape(own_width, own_height), width, height)
        rle = coco_mask.encode(inside.T.astype(np.uint8, order="F"))
    else:
        # pycocotools allocates memory along each edge, however far it reaches.
        far = 4 * max(height, width)
        polygons = [np.clip(each * scale, -far, far).ravel().tolist() for each in _polygons(shape)]
        rle = coco_mask.merge(coco_mask.frPyObjects(polygons, height, width))
    return _unpack_counts(rle["counts"])


def paint_shapes(
    shapes: Sequence[tuple[int, Any, int]],
    height: int,
    width: int,
    report: Callable[[int, str], None],
    *,
    relative: bool = False,
) -> np.ndarray:
    """Within one z order large shapes go first, so that a cup stays visible on its table."""
    layers = []
    for value, shape, row in shapes:
        for part in shape if isinstance(shape, Layers) else [Layer(shape)]:
            try:
                runs = _runs_at(part.shape, height, width, (width, height) if relative else (1, 1))
                layers.append(
                    ((part.z_order, -runs[1::2].sum()), 0 if part.is_hole else value, runs)
                )
            except ShapeError as error:
                report(row, str(error))
    flat = np.zeros(height * width, np.int32)
    for _, value, runs in sorted(layers, key=lambda layer: layer[0]):
        inner = runs[1 : len(runs) - len(runs) % 2]
        inside = np.repeat(np.arange(len(inner)) % 2 == 0, inner)
        flat[runs[0] : runs[0] + len(inside)][inside] = value
    return flat.reshape(width, height).T
