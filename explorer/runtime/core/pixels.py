"""Plain functions of HxWxC tensors. A window is an int32 tensor [top, left, bottom, right]."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

import tensorflow as tf

from .compiling import USES_XLA, pointwise, traced_once
from .numbers import Number

LUMA = (0.299, 0.587, 0.114)

ReadWindow = Callable[[tf.Tensor], tf.Tensor]


class LazyPixels(NamedTuple):
    """Pixels that are decoded or computed only when a window of them is asked for."""

    read: ReadWindow
    shape: tuple[int, ...] = (3,)  # of one pixel; with (), it is read as one channel
    zoom: int = 1  # how many times larger than the sample's size
    # With fast_jpeg: the largest factor by which the decoder can downscale, and a function
    # that reads (window, factor).
    most_reduction: tf.Tensor | None = None
    read_reduced: Callable[[tf.Tensor, tf.Tensor], tf.Tensor] | None = None
    # With a cache: `keep(name, make)` returns `make(these pixels)`, and caches that result.
    keep: Callable[[str, Callable[[LazyPixels], tf.Tensor]], tf.Tensor] | None = None
    dtype: tf.DType = tf.uint8  # of a sample's image, as it is opened


@traced_once
def cut(pixels: tf.Tensor, window: tf.Tensor) -> tf.Tensor:
    """Returns a window of the pixels."""
    height, width, depth = tf.unstack(tf.shape(pixels), 3)
    depth = pixels.shape[2] or depth
    # As a matrix it is copied row by row, not byte by byte.
    rows = tf.reshape(pixels, [height, width * depth])
    stretch = tf.convert_to_tensor([1, depth, 1, depth], tf.int32)
    part = tf.strided_slice(rows, *tf.split(window * stretch, 2))
    height, length = tf.unstack(tf.shape(part), 2)
    return tf.reshape(part, [height, length // depth, depth])


def offer_pixels(pixels: tf.Tensor) -> LazyPixels:
    """Wraps decoded pixels as `LazyPixels`."""
    return LazyPixels(lambda window: cut(pixels, window), (pixels.shape[2],), dtype=pixels.dtype)


def offer_blank(channels: int, dtype: tf.DType) -> LazyPixels:
    """Returns `LazyPixels` that are all 1, for runs in which only the geometry matters."""
    return LazyPixels(
        lambda at: tf.ones([at[2] - at[0], at[3] - at[1], channels], dtype),
        (channels,),
        dtype=tf.as_dtype(dtype),
    )


def read_as_float(source: LazyPixels) -> LazyPixels:
    """Wraps `LazyPixels` so that they are read as float32."""
    floats = source._replace(read=lambda at: tf.cast(source.read(at), tf.float32), dtype=tf.float32)
    if (keep := source.keep) is None:
        return floats
    return floats._replace(keep=lambda name, make: keep(name, lambda raw: make(read_as_float(raw))))


@traced_once
def mirror(pixels: tf.Tensor, axes: tf.Tensor) -> tf.Tensor:
    """Reverses the rows and the columns, each where `axes` is true."""
    rows, columns = tf.unstack(axes, 2)
    # One channel is reversed four times as fast in a matrix.
    values = tf.squeeze(pixels, 2) if pixels.shape[2] == 1 else pixels
    turned = tf.cond(rows, lambda: tf.reverse(values, [0]), lambda: values)
    both = tf.cond(columns, lambda: tf.reverse(turned, [1]), lambda: turned)
    return tf.expand_dims(both, 2) if pixels.shape[2] == 1 else both


def transpose_if(swap: tf.Tensor, pixels: tf.Tensor) -> tf.Tensor:
    return tf.cond(swap, lambda: tf.transpose(pixels, [1, 0, 2]), lambda: pixels)


def along_each_axis(pixels: tf.Tensor, change: Callable[[tf.Tensor, int], tf.Tensor]) -> tf.Tensor:
    """Applies a separable filter: `change(matrix, axis)` works along the first axis of a matrix.

    It gets the image with a matrix row for each image row, and then with one for each image column.
    TensorFlow works on whole rows many times faster than on pixels, which repays the transposing.
    """
    depth, width = pixels.shape[2], tf.shape(pixels)[1]
    rows = change(tf.reshape(pixels, [-1, width * depth]), 0)
    height = tf.shape(rows)[0]
    columns = change(tf.reshape(tf.transpose(rows), [width, -1]), 1)
    return tf.reshape(tf.transpose(tf.reshape(columns, [-1, height])), [height, -1, depth])


def clip_levels(image: tf.Tensor) -> tf.Tensor:
    # tf.clip_by_value takes two passes.
    return tf.raw_ops.ClipByValue(t=image, clip_value_min=0.0, clip_value_max=255.0)


def round_to_int32(values: tf.Tensor) -> tf.Tensor:
    """Rounds float32 from 0 to 2**23, with ties to even, which leaves the mean unbiased."""
    if not USES_XLA.get():  # a graph's optimiser would merge the sum below with an earlier one
        return tf.cast(tf.round(values), tf.int32)
    # From 2**23 on a float32 is a whole number, which its low bits hold. A cast is slower.
    return tf.bitcast(values + 2.0**23, tf.int32) - 0x4B000000


def cast_levels(image: tf.Tensor, dtype: tf.DType, clips: bool = False) -> tf.Tensor:
    """Converts between float32 and bytes. Bytes are always clipped, and floats with `clips`."""
    if dtype == tf.uint8:
        return to_uint8(image)
    image = tf.cast(image, dtype)
    return clip_levels(image) if clips else image


def to_uint8(image: tf.Tensor) -> tf.Tensor:
    if image.dtype == tf.uint8:
        return image
    # A plain cast truncates, and wraps values that are out of range.
    return tf.cast(round_to_int32(clip_levels(image)), tf.uint8)


@pointwise
def mix_channels(image: tf.Tensor, matrix: tf.Tensor) -> tf.Tensor:
    """Multiplies each pixel by a 3xC matrix."""
    channels = tf.split(tf.cast(image, tf.float32), 3, -1)
    red, green, blue = map(tf.multiply, channels, tf.unstack(tf.cast(matrix, tf.float32)))
    return red + green + blue


@pointwise
def choose_pixels(is_first: tf.Tensor, first: tf.Tensor, second: tf.Tensor) -> tf.Tensor:
    """Takes `first` where HxWx1 booleans are true, else `second`. `first` may be a colour."""
    first = tf.cast(first, second.dtype)
    if second.dtype != tf.uint8 or not USES_XLA.get():
        return tf.where(is_first, first, second)
    return second + (first - second) * tf.cast(is_first, tf.uint8)  # faster, and exact as it wraps


def to_luminance(image: tf.Tensor) -> tf.Tensor:
    return mix_channels(image, [[weight] for weight in LUMA])


@pointwise
def look_up_levels(pixels: tf.Tensor, table: tf.Tensor) -> tf.Tensor:
    """Maps HxWxC bytes through a 256xC table."""
    by_channel = tf.reshape(tf.transpose(table), [-1])
    return tf.gather(by_channel, tf.cast(pixels, tf.int32) + 256 * tf.range(pixels.shape[2]))


def look_up(ids: tf.Tensor, table: Mapping[int, int], default: Number) -> tf.Tensor:
    """Maps ids through a table, to int32; those that it does not list become `default`."""
    if ids.dtype == tf.uint8 and ids.shape.rank == 3:
        return look_up_levels(ids, look_up(tf.range(256)[:, None], table, default))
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
