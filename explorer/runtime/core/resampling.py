"""Decodes the window that a view needs and resamples it once, on pixel centres."""

from __future__ import annotations

import tensorflow as tf

from .compiling import USES_XLA, traced_once
from .filtering import filter_image, kernel_reach, make_band
from .numbers import NUDGE, Number, clamp, float32, float64, round_down, round_up
from .pixels import LazyPixels, ReadWindow, along_each_axis, mirror
from .rectangles import as_window, extent
from .sampling import sample_bilinear
from .view import View, to_source


def pixels_around(span: tf.Tensor, bounds: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the start and end of the whole pixels that hold `span`: at least one, in bounds."""
    low, high = tf.unstack(clamp(span, *tf.unstack(bounds)))
    end = tf.maximum(round_up(high), 1)
    return tf.minimum(round_down(low), end - 1), end


@traced_once
def find_window(view: View, target: tf.Tensor) -> tf.Tensor:
    return as_window(pixels_around(to_source(view, target), view.readable))


@traced_once
def pick_nearest(pixels: tf.Tensor, window: tf.Tensor, view: View, target: tf.Tensor) -> tf.Tensor:
    step, count = 1 / view.scale, extent(target)
    first = (target[0] + 0.5 - view.offset) * step + view.ties - float64(window[:2])

    def pick(rows: tf.Tensor, axis: int) -> tf.Tensor:
        places = tf.floor(first[axis] + tf.range(count[axis]) * step[axis])
        return tf.gather(rows, clamp(tf.cast(places, tf.int32), 0, tf.shape(rows)[0] - 1))

    return along_each_axis(pixels, pick)


def take_nearest(read: ReadWindow, view: View, target: tf.Tensor) -> tf.Tensor:
    """Returns the source pixel under the centre of each canvas pixel in `target`."""
    pixels = read(window := find_window(view, target))
    if view.interpolation is None:
        return mirror(pixels, view.scale < 0) if view.may_flip else pixels
    return pick_nearest(pixels, window, view, target)


@traced_once
def find_wider_window(view: View, target: tf.Tensor) -> tf.Tensor:
    """Returns the window with every source pixel that interpolating `target` draws on."""
    reach = kernel_reach(1 / tf.abs(view.scale), str(view.interpolation), view.antialias)
    needed = to_source(view, target) + reach * float64([[-1], [1]])
    return as_window(pixels_around(needed, view.readable))


@traced_once
def interpolate_window(
    pixels: tf.Tensor, window: tf.Tensor, view: View, target: tf.Tensor, clips: bool
) -> tf.Tensor:
    """A mirror costs nothing here: it only reverses the places that are read."""
    step, size, lengths = 1 / view.scale, extent(target), tf.shape(pixels)
    first = (target[0] + 0.5 - view.offset) * step - 0.5 - float64(window[:2])
    y, x = (first[axis] + tf.range(size[axis]) * step[axis] for axis in (0, 1))
    size = tf.cast(size, tf.int32)
    if view.interpolation == "bilinear" and not view.antialias and USES_XLA.get():
        y, x = (tf.broadcast_to(float32(places), size)[..., None] for places in (y[:, None], x))
        return sample_bilinear(pixels, y, x, "repeat")
    down, across = (
        make_band(places, tf.abs(step[n]), lengths[n], str(view.interpolation), view.antialias)
        for n, places in enumerate((y, x))
    )
    return filter_image(pixels, down, across, size, clips)


def choose_reduction(source: LazyPixels, view: View, zoom: Number = 1) -> tuple[ReadWindow, View]:
    """With fast_jpeg, lets the decoder downscale as far as it can without enlarging later.

    Returns the function that reads windows, and the view of those smaller pixels.
    """
    if (read_reduced := source.read_reduced) is None:
        return source.read, view
    choices, scale = float64([1, 2, 4, 8]), tf.reduce_max(tf.abs(view.scale)) * zoom
    most = tf.minimum(1 / scale + NUDGE, float64(source.most_reduction))
    reduction = tf.reduce_max(tf.where(choices <= most, choices, 1))
    view = view._replace(scale=view.scale * reduction, readable=view.readable / reduction)
    return lambda window: read_reduced(window, reduction), view


def resample_image(source: LazyPixels, view: View, target: tf.Tensor, clips: bool) -> tf.Tensor:
    """Returns the canvas rectangle `target`. `clips` cuts a kernel's overshoot to 0-255."""
    if view.interpolation in (None, "nearest"):
        return take_nearest(source.read, view, target)
    read, view = choose_reduction(source, view)
    window = find_wider_window(view, target)
    return interpolate_window(read(window), window, view, target, clips)
