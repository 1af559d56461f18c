"""Plain functions of HxWxC tensors. A window is an int32 tensor [top, left, bottom, right]."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import NamedTuple

import tensorflow as tf

from .numbers import Number, Numbers

LUMA = (0.299, 0.587, 0.114)

ReadWindow = Callable[[tf.Tensor], tf.Tensor]


class LazyPixels(NamedTuple):
    """Pixels that are decoded or computed only when a window of them is asked for."""

    read: ReadWindow
    shape: tuple[int, ...] = (3,)  # of one pixel; with (), it is read as one channel
    zoom: int = 1  # how many times larger than the sample's size
    # With fast_jpeg: the largest reduction on offer, and a reader of (window, reduction).
    most_reduction: tf.Tensor | None = None
    read_reduced: Callable[[tf.Tensor, tf.Tensor], tf.Tensor] | None = None
    # With a cache: `keep(name, make)` is `make(these pixels)`, which it holds in their place.
    keep: Callable[[str, Callable[[LazyPixels], tf.Tensor]], tf.Tensor] | None = None


def cut(pixels: tf.Tensor, window: tf.Tensor) -> tf.Tensor:
    height, width, depth = tf.unstack(tf.shape(pixels), 3)
    depth = pixels.shape[2] or depth
    # As a matrix it is copied row by row, not byte by byte.
    rows = tf.reshape(pixels, [height, width * depth])
    stretch = tf.convert_to_tensor([1, depth, 1, depth], tf.int32)
    part = tf.strided_slice(rows, *tf.split(window * stretch, 2))
    height, length = tf.unstack(tf.shape(part), 2)
    return tf.reshape(part, [height, length // depth, depth])


def offer_pixels(pixels: tf.Tensor) -> LazyPixels:
    """Pixels that are at hand, for those who ask by the window."""
    return LazyPixels(lambda window: cut(pixels, window), (pixels.shape[2],))


def offer_blank(channels: int, dtype: tf.DType) -> LazyPixels:
    """Ones, in place of pixels whose values do not matter."""
    return LazyPixels(
        lambda at: tf.ones([at[2] - at[0], at[3] - at[1], channels], dtype), (channels,)
    )


def read_as_float(source: LazyPixels) -> LazyPixels:
    floats = source._replace(read=lambda window: tf.cast(source.read(window), tf.float32))
    if (keep := source.keep) is None:
        return floats
    return floats._replace(keep=lambda name, make: keep(name, lambda raw: make(read_as_float(raw))))


def mirror(pixels: tf.Tensor, axes: tf.Tensor) -> tf.Tensor:
    """Reverses the rows and the columns, each where `axes` is true."""
    rows, columns = tf.unstack(axes, 2)
    turned = tf.cond(rows, lambda: tf.reverse(pixels, [0]), lambda: pixels)
    return tf.cond(columns, lambda: tf.reverse(turned, [1]), lambda: turned)


def transpose_if(swap: tf.Tensor, pixels: tf.Tensor) -> tf.Tensor:
    return tf.cond(swap, lambda: tf.transpose(pixels, [1, 0, 2]), lambda: pixels)


def to_uint8(image: tf.Tensor) -> tf.Tensor:
    if image.dtype == tf.uint8:
        return image
    # A plain cast truncates, and wraps values that are out of range.
    return tf.cast(tf.clip_by_value(image + 0.5, 0.0, 255.0), tf.uint8)


def mix_channels(image: tf.Tensor, matrix: Numbers) -> tf.Tensor:
    """Multiplies each pixel by a 3xC matrix, which is much faster than broadcasting."""
    weights = tf.cast(matrix, tf.float32)
    mixed = tf.matmul(tf.reshape(tf.cast(image, tf.float32), [-1, 3]), weights)
    return tf.reshape(mixed, [tf.shape(image)[0], tf.shape(image)[1], weights.shape[1]])


def to_luminance(image: tf.Tensor) -> tf.Tensor:
    return mix_channels(image, [[weight] for weight in LUMA])


def look_up(ids: tf.Tensor, table: Mapping[int, int], default: Number) -> tf.Tensor:
    """Maps ids through a table, to int32; those that it does not list become `default`."""
    ids, default = tf.cast(ids, tf.int32), tf.cast(default, tf.int32)
    if not table:
        return tf.fill(tf.shape(ids), default)
    keys = sorted(table)
    values = tf.constant([table[key] for key in keys], tf.int32)
    if keys[0] >= -1 and keys[-1] < 2**16:
        # One spare entry at each end takes every id outside the table.
        spare = tf.fill([keys[-1] + 4], default)
        dense = tf.tensor_scatter_nd_update(spare, [[key + 2] for key in keys], values)
        return tf.gather(dense, tf.clip_by_value(ids, -2, keys[-1] + 1) + 2)
    places = tf.reshape(tf.searchsorted(keys, tf.reshape(ids, [-1])), tf.shape(ids))
    places = tf.minimum(places, len(keys) - 1)
    mapped = tf.where(tf.equal(tf.gather(keys, places), ids), tf.gather(values, places), default)
    mapped.set_shape(ids.shape)
    return mapped


@functools.cache
def compile_kernel(function: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
    """One pass over the pixels in place of several. XLA compiles anew for each shape."""
    return tf.function(function, jit_compile=tf.test.is_built_with_xla(), autograph=False)
