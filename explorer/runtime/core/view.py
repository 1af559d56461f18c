"""The view: where the source lies on the canvas. Changing it moves no pixels."""

from __future__ import annotations

from typing import NamedTuple

import tensorflow as tf

from .compiling import traced_once
from .numbers import NUDGE, Number, clamp, float64, round_down, round_nearest, round_up
from .rectangles import bounds_of, extent, from_origin


class View(NamedTuple):
    """canvas = source * scale + offset. A negative scale is a flip."""

    size: tf.Tensor  # of the canvas
    scale: tf.Tensor
    offset: tf.Tensor
    visible: tf.Tensor  # the rectangle of the source that no crop has removed
    readable: tf.Tensor  # the whole source pixels that resampling may draw on
    interpolation: str | None = None  # None while nothing has been resampled
    antialias: bool = False
    may_flip: bool = False  # whether a scale can be negative
    ties: Number = NUDGE  # its sign picks the nearest pixel when two are equally near


def start_view(size: tf.Tensor, visible: tf.Tensor | None = None) -> View:
    """Returns the view that shows a source unchanged."""
    visible = from_origin(size) if visible is None else visible
    return View(size, float64([1, 1]), float64([0, 0]), visible, visible)


def to_canvas(view: View, rectangles: tf.Tensor) -> tf.Tensor:
    return bounds_of(rectangles * view.scale + view.offset)


def to_source(view: View, rectangles: tf.Tensor) -> tf.Tensor:
    return bounds_of((rectangles - view.offset) / view.scale)


def stretch_view(view: View, size: tf.Tensor, interpolation: str, antialias: bool) -> View:
    """Resizes the canvas to `size`."""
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


def scale_view(view: View, factor: tf.Tensor, interpolation: str, antialias: bool) -> View:
    size = tf.maximum(round_nearest(view.size * factor), 1)
    return stretch_view(view, size, interpolation, antialias)


def pad_view(view: View, size: tf.Tensor, before: Number) -> View:
    """Enlarges the canvas to `size`, with `before` pixels added at the top and the left."""
    return view._replace(size=size, offset=view.offset + before)


def crop_view(view: View, start: tf.Tensor, size: tf.Tensor) -> View:
    """Keeps `size` pixels from `start` on. Where that is outside the canvas, it pads."""
    window = to_source(view, tf.stack([start, start + size]))
    visible = clamp(window, *tf.unstack(view.visible))
    return view._replace(size=size, offset=view.offset - start, visible=visible)


def snap_view(view: View) -> View:
    """Moves a randomly drawn window to whole source pixels, which resample much faster."""
    if view.interpolation is None:
        return view
    source = round_nearest(view.visible)
    canvas = round_nearest(to_canvas(view, view.visible))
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


def flip_view(view: View, axes: tf.Tensor) -> View:
    return view._replace(
        scale=tf.where(axes, -view.scale, view.scale),
        offset=tf.where(axes, view.size - view.offset, view.offset),
        may_flip=True,
    )


def magnify_view(view: View, zoom: int) -> View:
    """Returns the same view for a plane that is `zoom` times as large as the image."""
    if zoom == 1:
        return view
    lengths = ("size", "offset", "visible", "readable")
    return view._replace(**{name: getattr(view, name) * zoom for name in lengths})


def choose_view(condition: tf.Tensor, first: View, second: View) -> View:
    """Returns `first` if the condition holds, else `second`. They must interpolate alike."""
    return tf.nest.map_structure(
        lambda one, other: tf.where(condition, one, other) if tf.is_tensor(one) else one,
        first,
        second,
    )


def place_view(view: View, outer: View) -> View:
    """Composes two views. The canvas of `view` is the source of `outer`."""
    visible = clamp(to_source(view, outer.visible), *tf.unstack(view.visible))
    scale, offset = view.scale * outer.scale, view.offset * outer.scale + outer.offset
    return view._replace(size=outer.size, scale=scale, offset=offset, visible=visible)


@traced_once
def covered_pixels(view: View) -> tf.Tensor:
    """Returns the rectangle of canvas pixels whose centres the source covers."""
    low, high = tf.unstack(to_canvas(view, view.visible))
    # A centre right on the edge counts as outside, where a resampler would give black.
    start = clamp(tf.math.ceil(low - 0.49), 0, view.size)
    return tf.stack([start, clamp(tf.floor(high + 0.49), start, view.size)])


def static_size(size: tf.Tensor) -> list[int | None]:
    """Returns height and width if they are known while the graph is built; else None for each."""
    if tf.executing_eagerly():
        return [None, None]
    # Shape inference folds constants further than tf.get_static_value does.
    return tf.broadcast_to(False, tf.cast(size, tf.int32)).shape.with_rank(2).as_list()
