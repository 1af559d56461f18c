"""Resizes with any separable kernel, by products of matrices.

The matrix of an axis is almost empty, so it is cut into blocks of output pixels, each of which is
multiplied by only the rows that it needs. Matrix products are many times faster than TensorFlow's
own antialiased resize.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from .numbers import clamp, float32, float64
from .pixels import along_each_axis, cast_levels

BLOCK = 16
# An image is filtered in strips of about this many values, which stay in the processor's cache.
STRIP_VALUES = 2**20


def triangle_weights(distance: tf.Tensor) -> tf.Tensor:
    return tf.maximum(1 - distance, 0)


def cubic_weights(distance: tf.Tensor) -> tf.Tensor:
    """Keys' kernel with a = -0.5, as in Pillow and TensorFlow."""
    near, far = tf.minimum(distance, 1), clamp(distance, 1, 2)
    return (1.5 * near - 2.5) * near * near + 1 + ((2.5 - 0.5 * far) * far - 4) * far + 2


def lanczos_weights(distance: tf.Tensor) -> tf.Tensor:
    angle = math.pi * tf.maximum(distance, 1e-4)
    return tf.where(distance < 3, 3 * tf.sin(angle) * tf.sin(angle / 3) / (angle * angle), 0)


# Each interpolation's weights by distance, and the distance at which they end. "area" has no fixed
# shape: a source pixel weighs as much as the output pixel covers of it.
KERNELS: dict[str, tuple[Callable[[tf.Tensor], tf.Tensor] | None, float]] = {
    "bilinear": (triangle_weights, 1),
    "bicubic": (cubic_weights, 2),
    "lanczos3": (lanczos_weights, 3),
    "area": (None, 0.5),
}


class Band(NamedTuple):
    """The matrix of one axis, as B blocks of output pixels that each read R source pixels."""

    taps: tf.Tensor  # BxR positions in the source
    weights: tf.Tensor  # BxBLOCKxR


def kernel_reach(step: tf.Tensor, interpolation: str, antialias: bool) -> tf.Tensor:
    """How far from its centre an output pixel reads. `step` is its size in source pixels."""
    if interpolation == "area":
        return (step + 1) / 2
    return KERNELS[interpolation][1] * (tf.maximum(step, 1) if antialias else tf.ones_like(step))


def make_band(
    centres: tf.Tensor, step: tf.Tensor, length: tf.Tensor, interpolation: str, antialias: bool
) -> Band:
    """`centres` are the output pixels' places in a source of `length`, `step` apart."""
    count = tf.size(centres)
    block, reach = tf.minimum(count, BLOCK), kernel_reach(step, interpolation, antialias)
    centres = tf.concat([centres, tf.fill([-count % block], centres[-1])], 0)
    centres = tf.reshape(centres, [-1, block, 1])
    # Without antialiasing, output pixels can lie so far apart that rows between them are skipped.
    width = tf.math.ceil(2 * reach) + 1
    places = tf.range(tf.math.ceil(float64(block - 1) * tf.minimum(step, width)) + width)
    offsets = tf.floor(places // width * tf.maximum(step, width)) + places % width
    taps = tf.floor(tf.reduce_min(centres, 1, keepdims=True) - reach) + 1 + offsets
    distance, (weigh, radius) = tf.abs(float32(taps - centres)), KERNELS[interpolation]
    if weigh is None:
        weights = clamp(float32(reach) - distance, 0, float32(tf.minimum(step, 1)))
    else:
        weights = weigh(distance * float32(radius / reach))
    weights *= float32((taps >= 0) & (taps < float64(length)))
    weights = tf.math.divide_no_nan(weights, tf.reduce_sum(weights, 2, keepdims=True))
    return Band(clamp(tf.cast(tf.squeeze(taps, 1), tf.int32), 0, length - 1), weights)


def apply_band(rows: tf.Tensor, band: Band) -> tf.Tensor:
    """Filters a matrix downwards. The last block may give more rows than were asked for."""
    blocks = tf.matmul(band.weights, tf.cast(tf.gather(rows, band.taps), tf.float32))
    return tf.reshape(blocks, [-1, tf.shape(rows)[1]])


def filter_image(
    pixels: tf.Tensor, down: Band, across: Band, size: tf.Tensor, clips: bool
) -> tf.Tensor:
    """Returns `size` pixels of the same dtype. `clips` cuts a kernel's overshoot to 0-255."""
    blocks, taps = tf.unstack(tf.shape(down.taps))
    per_strip = tf.maximum(STRIP_VALUES // (taps * tf.size(pixels[0])), 1)
    strips = (blocks + per_strip - 1) // per_strip

    def add_strip(number: tf.Tensor, done: tf.TensorArray) -> tuple[tf.Tensor, tf.TensorArray]:
        part = Band(*(whole[number * per_strip : (number + 1) * per_strip] for whole in down))

        def apply(rows: tf.Tensor, axis: int) -> tf.Tensor:
            return apply_band(rows, across)[: size[1]] if axis else apply_band(rows, part)

        strip = cast_levels(along_each_axis(pixels, apply), pixels.dtype, clips)
        return number + 1, done.write(number, strip)

    shape = [None, None, pixels.shape[2]]
    start = 0, tf.TensorArray(pixels.dtype, strips, infer_shape=False, element_shape=shape)
    done = tf.while_loop(lambda n, _: n < strips, add_strip, start, parallel_iterations=1)[1]
    return tf.ensure_shape(done.concat()[: size[0]], shape)
