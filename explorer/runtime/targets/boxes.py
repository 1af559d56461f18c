"""Boxes. Arithmetic is float64; the result is float32."""

from __future__ import annotations

import tensorflow as tf

from ..core.motion import Motion
from ..core.numbers import between, clamp, float64
from ..core.rectangles import (
    area,
    as_rectangles,
    as_xyxy,
    bounds_of,
    corners_of,
    extent,
    paint_rectangles,
    share_inside,
)
from ..core.scene import Column, ColumnKind, Extents, Region, SampleDict, Scene
from ..core.settings import Settings
from .box_formats import from_xyxy

THINNEST = 1e-4  # in pixels; less is what rounding leaves of a box that was cut away


def as_dense(values: tf.Tensor | tf.RaggedTensor) -> tf.Tensor:
    is_ragged = isinstance(values, tf.RaggedTensor)
    return values.to_tensor() if is_ragged else tf.convert_to_tensor(values)


class Boxes(ColumnKind):
    padding = -1

    @classmethod
    def open(cls, sample: SampleDict, settings: Settings) -> Column | None:
        boxes = as_rectangles(as_dense(sample["boxes"]))
        # Padding rows and inverted boxes start with nothing visible, and so are dropped.
        return Column(cls(), Extents(boxes, float64(tf.reduce_all(extent(boxes) > 0, 1))))

    def move(self, values: Extents, motion: Motion) -> Extents:
        if motion.bend is not None:
            corners = corners_of(values.boxes)[:, :, None]
            along = between(corners, tf.roll(corners, 1, 1), float64(tf.range(8)[:, None]) / 8)
            return values._replace(boxes=bounds_of(motion.apply(tf.reshape(along, [-1, 32, 2]))))
        if motion.box_rule == "corners":
            return values._replace(boxes=bounds_of(motion.apply(corners_of(values.boxes))))
        middles = motion.apply(tf.reduce_mean(values.boxes, 1))
        halves = tf.norm(extent(values.boxes)[:, None, :] / 2 * motion.matrix[:2, :2], axis=2)
        return values._replace(boxes=tf.stack([middles - halves, middles + halves], 1))

    def clip(self, values: Extents, bounds: tf.Tensor) -> Extents:
        inside = clamp(values.boxes, *tf.unstack(bounds))
        share = tf.math.divide_no_nan(area(inside), area(values.boxes))
        return Extents(inside, values.visibility * share)

    def hide(self, values: Extents, region: Region) -> Extents:
        """Lowers the visibility. A rectangle that covers a whole side of a box also trims it."""
        boxes, patch = values.boxes, region.rectangle
        if patch is None:
            return Extents(boxes, values.visibility * (1 - share_inside(boxes, region.inside)))
        hidden = clamp(boxes, *tf.unstack(patch))
        left = 1 - tf.math.divide_no_nan(area(hidden), area(boxes))
        cuts = tf.reverse(extent(hidden) >= extent(boxes), [1]) & (extent(hidden) > 0)
        (low, high), (start, end) = tf.unstack(boxes, axis=1), tf.unstack(hidden, axis=1)
        new_low = tf.where(cuts & (start <= low), end, low)
        new_high = tf.maximum(tf.where(cuts & (end >= high), start, high), new_low)
        return Extents(tf.stack([new_low, new_high], 1), values.visibility * left)

    def paint(self, values: Extents, scene: Scene, rows: tf.Tensor) -> tf.Tensor:
        return paint_rectangles(tf.gather(values.boxes, rows), scene.view.size)

    def has_pixels(self, values: Extents, scene: Scene) -> tf.Tensor:
        return area(tf.math.ceil(values.boxes - 0.5)) > 0

    def measure(self, values: Extents, scene: Scene, so_far: Extents | None) -> Extents:
        has_area = tf.reduce_min(extent(values.boxes), -1) > THINNEST
        return values._replace(visibility=values.visibility * float64(has_area))

    def finish(self, values: Extents, scene: Scene, extents: Extents) -> tf.Tensor:
        return from_xyxy(as_xyxy(extents.boxes), scene.facts.settings.box_format, scene.view.size)
