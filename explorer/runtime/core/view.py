"""The view: where the source image lies on the canvas. Geometry changes it and moves no pixels.

Vectors are float64 (y, x). A rectangle is [[top, left], [bottom, right]], on pixel edges.
"""

from __future__ import annotations

from typing import NamedTuple

import tensorflow as tf

from explorer.runtime.core.draws import Number, float64

# Added before rounding, so that an exact tie falls the same way however a graph is optimised.
NUDGE = 1e-7


class View(NamedTuple):
    """canvas = source * scale + offset. A negative scale is a flip."""

    size: tf.Tensor  # of the canvas
    scale: tf.Tensor
    offset: tf.Tensor
    visible: tf.Tensor  # the part of the source that no crop has removed
    readable: tf.Tensor  # the whole source pixels that resampling may draw on
    interpolation: str | None = None  # None while nothing has been resampled
    antialias: bool = False
    ties: Number = NUDGE  # the way in which a mask pixel halfway between two goes


def round_down(values: tf.Tensor) -> tf.Tensor:
    return tf.floor(values + NUDGE)


def round_up(values: tf.Tensor) -> tf.Tensor:
    return tf.math.ceil(values - NUDGE)


def round_nearest(values: tf.Tensor) -> tf.Tensor:
    return tf.floor(values + (0.5 + NUDGE))


def clamp(values: tf.Tensor, low: Number, high: Number) -> tf.Tensor:
    return tf.minimum(tf.maximum(values, low), high)


def ordered(rectangles: tf.Tensor) -> tf.Tensor:
    """Puts the lower corner first again, after a flip."""
    return tf.stack([tf.reduce_min(rectangles, -2), tf.reduce_max(rectangles, -2)], -2)


def extent(rectangles: tf.Tensor) -> tf.Tensor:
    low, high = tf.unstack(rectangles, axis=-2)
    return high - low


def on_canvas(view: View, rectangles: tf.Tensor) -> tf.Tensor:
    return ordered(rectangles * view.scale + view.offset)


def in_source(view: View, rectangles: tf.Tensor) -> tf.Tensor:
    return ordered((rectangles - view.offset) / view.scale)


def from_origin(size: tf.Tensor) -> tf.Tensor:
    return tf.stack([float64([0, 0]), size])


def whole_view(size: tf.Tensor) -> View:
    everything = from_origin(size)
    return View(size, float64([1, 1]), float64([0, 0]), everything, everything)


def resampled(view: View, size: tf.Tensor, interpolation: str, antialias: bool) -> View:
    """Stretches the canvas to `size`."""
    factor = size / view.size
    readable = view.visible
    if view.interpolation is not None:
        low, high = tf.unstack(view.visible)
        readable = tf.stack([round_down(low), round_up(high)])
    return view._replace(
        size=size,
        scale=view.scale * factor,
        offset=view.offset * factor,
        readable=readable,
        interpolation=interpolation,
        antialias=antialias,
        ties=tf.sign(view.scale) * NUDGE,
    )


def padded(view: View, size: tf.Tensor, before: Number) -> View:
    return view._replace(size=size, offset=view.offset + before)


def cropped(view: View, start: tf.Tensor, size: tf.Tensor) -> View:
    """Keeps `size` pixels from `start` on. Where that is outside the canvas, it pads."""
    window = in_source(view, tf.stack([start, start + size]))
    visible = clamp(window, *tf.unstack(view.visible))
    return view._replace(size=size, offset=view.offset - start, visible=visible)


def snapped(view: View) -> View:
    """Moves a randomly drawn window to whole source pixels, which resample much faster."""
    if view.interpolation is None:
        return view
    source = round_nearest(view.visible)
    canvas = round_nearest(on_canvas(view, view.visible))
    source_size, canvas_size = extent(source), extent(canvas)
    scale = tf.sign(view.scale) * canvas_size / tf.maximum(source_size, 1)
    offset = tf.reduce_mean(canvas - source * scale, 0)
    # In a small window, half a pixel would be a visible change of scale.
    snap = tf.reduce_all(tf.minimum(source_size, canvas_size) >= 32)
    return view._replace(
        scale=tf.where(snap, scale, view.scale),
        offset=tf.where(snap, offset, view.offset),
        visible=tf.where(snap, source, view.visible),
        readable=tf.where(snap, source, view.readable),
    )


def flipped(view: View, axes: tf.Tensor) -> View:
    return view._replace(
        scale=tf.where(axes, -view.scale, view.scale),
        offset=tf.where(axes, view.size - view.offset, view.offset),
    )


def covered_pixels(view: View) -> tf.Tensor:
    """The canvas pixels whose centres the image covers; the rest is padding."""
    low, high = tf.unstack(on_canvas(view, view.visible))
    # A centre right on the edge counts as outside, where a resampler would give black.
    start = clamp(tf.math.ceil(low - 0.49), 0, view.size)
    return tf.stack([start, clamp(tf.floor(high + 0.49), start, view.size)])


def static_size(size: tf.Tensor) -> list[int | None]:
    """Height and width, where they follow from a graph's constants alone."""
    if tf.executing_eagerly():
        return [None, None]
    # Shape inference folds constants further than tf.get_static_value does.
    return tf.broadcast_to(False, tf.cast(size, tf.int32)).shape.with_rank(2).as_list()
