"""Oriented boxes, as four corners. They are never clipped, so that their angle survives."""

from __future__ import annotations

import math
from typing import NamedTuple

import tensorflow as tf

from ..core.motion import Motion
from ..core.numbers import float64
from ..core.rectangles import as_xyxy, bounds_of, share_inside
from ..core.scene import Column, ColumnKind, Extents, Region, SampleDict, Scene
from ..core.settings import Settings
from .boxes import as_dense

# Enough for a quadrilateral that was cut by three rectangles at different angles.
POLYGON_POINTS = 16


class Quads(NamedTuple):
    corners: tf.Tensor  # Nx4x2, (y, x)
    shown: tf.Tensor  # polygons: what no crop has removed. The last point repeats to fill them
    visibility: tf.Tensor


def polygon_area(polygons: tf.Tensor) -> tf.Tensor:
    y, x = tf.unstack(polygons - polygons[:, :1], 2, axis=-1)
    return tf.abs(tf.reduce_sum(x * tf.roll(y, 1, 1) - y * tf.roll(x, 1, 1), 1)) / 2


def cut_polygons(polygons: tf.Tensor, axis: int, edge: tf.Tensor, side: int) -> tf.Tensor:
    """Clips polygons at a line (Sutherland and Hodgman).

    A `side` of 1 keeps the coordinates above `edge` on that axis, and -1 those below.
    """
    following, depth = tf.roll(polygons, -1, 1), side * (polygons[..., axis] - edge)
    next_depth = tf.roll(depth, -1, 1)
    along = tf.math.divide_no_nan(depth, depth - next_depth)[..., None]
    candidates = tf.stack([polygons, polygons + (following - polygons) * along], 2)
    is_new = tf.reduce_any(tf.not_equal(polygons, following), -1)
    is_kept = tf.stack([(depth >= 0) & is_new, depth * next_depth < 0], 2)
    # The nth kept candidate is the first whose running count reaches n.
    counts = tf.cumsum(tf.cast(tf.reshape(is_kept, [-1, 2 * POLYGON_POINTS]), tf.int32), 1)
    wanted = tf.minimum(tf.range(1, POLYGON_POINTS + 1), counts[:, -1:])
    places = tf.reduce_sum(tf.cast(counts[:, None] < wanted[..., None], tf.int32), 2)
    return tf.gather(tf.reshape(candidates, [-1, 2 * POLYGON_POINTS, 2]), places, batch_dims=1)


def clip_polygons(polygons: tf.Tensor, bounds: tf.Tensor) -> tf.Tensor:
    """Clips polygons to one rectangle, or each to its own."""
    for axis in (0, 1):
        for end, side in enumerate([1, -1]):
            polygons = cut_polygons(polygons, axis, bounds[..., end, axis, None], side)
    return polygons


def fit_rotated(corners_xy: tf.Tensor) -> tf.Tensor:
    """Fits each quadrilateral with the smallest rectangle that lies along one of its edges.

    The first edge wins a tie. Returns centre x and y, width, height and angle. The angle is that of
    the width, in radians from -π/2 up to π/2, and turns from the x axis towards the y axis.
    """
    run, rise = tf.unstack(tf.roll(corners_xy, -1, 1) - corners_xy, 2, axis=-1)
    angles = (tf.atan2(rise, run) + math.pi / 2 + 1e-9) % math.pi - math.pi / 2 - 1e-9
    cos, sin = tf.cos(angles), tf.sin(angles)
    axes = tf.stack([tf.stack([cos, sin], -1), tf.stack([-sin, cos], -1)], -2)
    low, high = tf.unstack(
        bounds_of(tf.matmul(corners_xy[:, None], axes, transpose_b=True)), axis=2
    )
    centres = tf.linalg.matvec(axes, (low + high) / 2, transpose_a=True)
    areas = tf.reduce_prod(high - low, -1) * float64([1 - 1e-4, 1, 1, 1])
    fits = tf.concat([centres, high - low, angles[..., None]], -1)
    return tf.gather(fits, tf.argmin(areas, 1), batch_dims=1)


def with_long_side_first(rotated: tf.Tensor) -> tf.Tensor:
    """Converts to Ultralytics' form: the longer side as the width, and an angle of -π/4 to 3π/4."""
    x, y, width, height, angle = tf.unstack(rotated, 5, axis=-1)
    angle += float64(width + 1e-9 < height) * (math.pi / 2)
    angle = (angle + math.pi / 4 + 1e-9) % math.pi - math.pi / 4 - 1e-9
    return tf.stack([x, y, tf.maximum(width, height), tf.minimum(width, height), angle], -1)


def read_corners(sample: SampleDict) -> tf.Tensor:
    return tf.reverse(tf.reshape(float64(as_dense(sample["corners"])), [-1, 4, 2]), [-1])


class Corners(ColumnKind):
    padding = -1

    @classmethod
    def outline(cls, sample: SampleDict) -> tf.Tensor | None:
        return None if sample.get("corners") is None else as_xyxy(bounds_of(read_corners(sample)))

    @classmethod
    def open(cls, sample: SampleDict, settings: Settings) -> Column | None:
        if sample.get("corners") is None:
            return None
        corners = read_corners(sample)
        shown = tf.gather(corners, [min(n, 3) for n in range(POLYGON_POINTS)], axis=1)
        return Column(cls(), Quads(corners, shown, float64(polygon_area(shown) > 0)))

    def move(self, values: Quads, motion: Motion) -> Quads:
        return Quads(motion.apply(values.corners), motion.apply(values.shown), values.visibility)

    def clip(self, values: Quads, bounds: tf.Tensor) -> Quads:
        shown = clip_polygons(values.shown, bounds)
        share = tf.math.divide_no_nan(polygon_area(shown), polygon_area(values.shown))
        return Quads(values.corners, shown, values.visibility * share)

    def hide(self, values: Quads, region: Region) -> Quads:
        shown, patch = values.shown, region.rectangle
        if patch is None:
            left = 1 - share_inside(bounds_of(shown), region.inside)
            return values._replace(visibility=values.visibility * left)
        hidden = tf.math.divide_no_nan(
            polygon_area(clip_polygons(shown, patch)), polygon_area(shown)
        )
        # What is left lies beyond one of the patch's four edges.
        lows, highs = [], []
        for axis in (0, 1):
            for end, side in enumerate([-1, 1]):
                part = cut_polygons(shown, axis, patch[end, axis], side)
                exists = polygon_area(part)[:, None] > 1e-9
                lows.append(tf.where(exists, tf.reduce_min(part, 1), 1e9))
                highs.append(tf.where(exists, tf.reduce_max(part, 1), -1e9))
        rest = tf.stack([tf.reduce_min(lows, 0), tf.reduce_max(highs, 0)], 1)
        return Quads(values.corners, clip_polygons(shown, rest), values.visibility * (1 - hidden))

    def measure(self, values: Quads, scene: Scene, so_far: Extents | None) -> Extents:
        has_area = polygon_area(values.shown) > 1e-6
        return Extents(bounds_of(values.shown), values.visibility * float64(has_area))

    def finish(self, values: Quads, scene: Scene, extents: Extents) -> tf.Tensor:
        rows, form = tf.reverse(values.corners, [-1]), scene.facts.settings.corners_format
        if form != "xy":
            rows = fit_rotated(rows)
        if form == "xywhr":
            rows = with_long_side_first(rows)
        return tf.cast(rows, tf.float32)
