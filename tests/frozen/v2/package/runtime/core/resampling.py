"""Decodes the window that a view needs and resamples it once, on pixel centres."""

from __future__ import annotations

import tensorflow as tf

from .numbers import NUDGE, clamp, float64, round_down, round_nearest, round_up
from .pixels import LazyPixels, ReadWindow, mirror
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
    """The whole pixels that hold a span, within bounds; always at least one."""
    low, high = tf.unstack(clamp(span, *tf.unstack(bounds)))
    end = tf.maximum(round_up(high), 1)
    return tf.minimum(round_down(low), end - 1), end


def take_nearest(read: ReadWindow, view: View, target: tf.Tensor) -> tf.Tensor:
    """The source pixel under the centre of each canvas pixel in `target`."""
    start, end = pixels_around(to_source(view, target), view.readable)
    pixels = read(as_window([start, end]))
    if view.interpolation is None:
        return mirror(pixels, view.scale < 0)
    step = 1 / view.scale
    first = (target[0] + 0.5 - view.offset) * step + view.ties - start
    axes = zip(*map(tf.unstack, (first, step, extent(target), end - start)), strict=True)
    for axis, (origin, stride, count, available) in enumerate(axes):
        places = clamp(tf.floor(origin + tf.range(count) * stride), 0, available - 1)
        pixels = tf.gather(pixels, tf.cast(places, tf.int32), axis=axis)
    return pixels


def interpolate(read: ReadWindow, view: View, target: tf.Tensor, clips: bool) -> tf.Tensor:
    """The float32 image in `target`."""
    assert view.interpolation is not None
    kernel, radius = KERNELS[view.interpolation]
    antialias = view.antialias or view.interpolation == "area"
    span, size, scale = to_source(view, target), extent(target), tf.abs(view.scale)
    # The plain resize is six times faster, so it wins even if most of its result is cut away.
    around = (view.readable - tf.reduce_min(span, 0)) * scale
    grid = round_nearest(around)
    plain = tf.reduce_all(
        (tf.abs(around - grid) < 10 * NUDGE)
        & tf.equal(view.readable, tf.floor(view.readable))
        & (extent(grid) <= 2.5 * size)
        & (extent(grid) >= size)
    )
    reach = radius * tf.maximum(1 / scale, 1) if antialias else radius
    needed = tf.where(plain, view.readable, span + reach * float64([[-1], [1]]))
    start, end = pixels_around(needed, view.readable)
    pixels = read(as_window([start, end]))[None]

    def resize_plainly() -> tf.Tensor:
        whole = tf.image.resize(
            pixels, tf.cast(extent(grid), tf.int32), view.interpolation, antialias=antialias
        )
        corner = tf.cast(-tf.reduce_min(grid, 0), tf.int32)
        return tf.strided_slice(tf.squeeze(whole, 0), corner, corner + tf.cast(size, tf.int32))

    def resample_exactly() -> tf.Tensor:
        return tf.raw_ops.ScaleAndTranslate(
            images=pixels,
            size=tf.cast(size, tf.int32),
            scale=tf.cast(scale, tf.float32),
            translation=tf.cast((start - span[0]) * scale, tf.float32),
            kernel_type=kernel,
            antialias=antialias,
        )[0]

    image = tf.cond(plain, resize_plainly, resample_exactly)
    image.set_shape([None, None, pixels.shape[3]])
    if clips and (antialias or radius > 1):
        image = tf.clip_by_value(image, 0.0, 255.0)
    return mirror(image, view.scale < 0)


def resample_image(source: LazyPixels, view: View, target: tf.Tensor, clips: bool) -> tf.Tensor:
    """`clips` keeps a kernel's overshoot within 0 to 255."""
    if view.interpolation in (None, "nearest"):
        return take_nearest(source.read, view, target)
    read_reduced = source.read_reduced
    if read_reduced is None:
        return interpolate(source.read, view, target, clips)
    # Reduce as far as possible without having to enlarge again.
    choices = float64([1, 2, 4, 8])
    most = tf.minimum(1 / tf.reduce_max(tf.abs(view.scale)) + NUDGE, float64(source.most_reduction))
    reduction = tf.reduce_max(tf.where(choices <= most, choices, 1))
    view = view._replace(scale=view.scale * reduction, readable=view.readable / reduction)
    return interpolate(lambda window: read_reduced(window, reduction), view, target, clips)
