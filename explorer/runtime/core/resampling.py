"""Decodes the window that a view needs and resamples it once, on pixel centres."""

from __future__ import annotations

import tensorflow as tf

from .compiling import traced_once
from .numbers import NUDGE, Number, clamp, float64, round_down, round_nearest, round_up
from .pixels import LazyPixels, ReadWindow, along_each_axis, clip_levels, mirror
from .rectangles import as_window, extent
from .view import View, to_source

# Each interpolation's kernel in ScaleAndTranslate, and that kernel's radius.
KERNELS = {
    "bilinear": ("triangle", 1),
    "bicubic": ("keyscubic", 2),
    "lanczos3": ("lanczos3", 3),
    "area": ("box", 1),
}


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


def has_fast_resize(view: View) -> bool:
    """Whether `tf.image.resize` has a fast op for the view's interpolation. It cannot shift."""
    return view.interpolation == "area" or not (view.antialias or view.interpolation == "lanczos3")


@traced_once
def plan_interpolation(view: View, target: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Returns the window to read, whether a plain resize of it is exact, and where that lands.

    The last is a rectangle, counted from the top left corner of `target`.
    """
    span, size, scale = to_source(view, target), extent(target), tf.abs(view.scale)
    # The plain resize is four times faster, so it wins even if most of its result is cut away.
    around = (view.readable - tf.reduce_min(span, 0)) * scale
    grid = round_nearest(around)
    plain = tf.reduce_all(
        (tf.abs(around - grid) < 10 * NUDGE)
        & tf.equal(view.readable, tf.floor(view.readable))
        & (extent(grid) <= 2.5 * size)
        & (extent(grid) >= size)
        & has_fast_resize(view)
    )
    reach = KERNELS[str(view.interpolation)][1]
    reach *= tf.maximum(1 / scale, 1) if view.antialias or view.interpolation == "area" else 1
    needed = tf.where(plain, view.readable, span + reach * float64([[-1], [1]]))
    return as_window(pixels_around(needed, view.readable)), plain, tf.cast(grid, tf.int32)


@traced_once
def interpolate_window(
    pixels: tf.Tensor, plan: tuple[tf.Tensor, ...], view: View, target: tf.Tensor
) -> tf.Tensor:
    (window, plain, grid), size = plan, tf.cast(extent(target), tf.int32)

    def quickly() -> tf.Tensor:
        whole = tf.image.resize(tf.expand_dims(pixels, 0), extent(grid), view.interpolation)
        return tf.strided_slice(tf.squeeze(whole, 0), -grid[0], size - grid[0])

    def scale_rows(rows: tf.Tensor, axis: int) -> tf.Tensor:
        scaled = tf.raw_ops.ScaleAndTranslate(
            images=tf.reshape(rows, [1, tf.shape(rows)[0], 1, -1]),
            size=[size[axis], 1],
            scale=[scale[axis], 1],
            translation=[shift[axis], 0],
            kernel_type=KERNELS[str(view.interpolation)][0],
            antialias=view.antialias or view.interpolation == "area",
        )
        return tf.reshape(scaled, [size[axis], -1])

    shift = (float64(window[:2]) - to_source(view, target)[0]) * tf.abs(view.scale)
    scale, shift = tf.cast(tf.abs(view.scale), tf.float32), tf.cast(shift, tf.float32)
    if not has_fast_resize(view):
        return along_each_axis(pixels, scale_rows)
    image = tf.cond(plain, quickly, lambda: along_each_axis(pixels, scale_rows))
    return tf.ensure_shape(image, [None, None, pixels.shape[2]])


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
    plan = plan_interpolation(view, target)
    image = interpolate_window(read(plan[0]), plan, view, target)
    if clips and (view.antialias or view.interpolation != "bilinear"):
        image = clip_levels(image)
    return mirror(image, view.scale < 0) if view.may_flip else image
