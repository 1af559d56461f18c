"""Convolutions of an HxWxC image, uint8 or float32, which mirror it at its edges."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from ..core.compiling import call_compiled, from_run, run_length, traced_once
from ..core.numbers import Number, float32, float64, round_up
from ..core.pixels import cast_levels, choose_pixels, cut
from ..core.rectangles import paint_rectangle

TAPS_AT_ONCE = 9


def reflected_indices(length: tf.Tensor, before: Number, after: Number) -> tf.Tensor:
    """Returns the indices of an axis that is padded by reflection, without repeating the edge."""
    # tf.pad cannot mirror further than the image is wide.
    last = length - 1
    places = tf.range(-tf.cast(before, tf.int32), length + tf.cast(after, tf.int32))
    return last - tf.abs(last - places % tf.maximum(2 * last, 1))


@traced_once
def add_reflections(image: tf.Tensor, margins: tf.Tensor) -> tf.Tensor:
    (height, width, _), (down, across) = tf.unstack(tf.shape(image)), tf.unstack(margins)
    left, _, right = tf.split(reflected_indices(width, across, across), [across, -1, across])
    parts = tf.gather(image, left, axis=1), image, tf.gather(image, right, axis=1)
    return tf.gather(tf.concat(parts, 1), reflected_indices(height, down, down))


def add_products(total: tf.Tensor, weights: tf.Tensor, *parts: tf.Tensor) -> tf.Tensor:
    for weight, part in zip(tf.unstack(weights), parts, strict=True):
        total += weight * tf.cast(part, tf.float32)
    return total


def add_last_products(total: tf.Tensor, weights: tf.Tensor, *parts: tf.Tensor) -> tf.Tensor:
    return cast_levels(add_products(total, weights, *parts), parts[0].dtype)


@traced_once
def sum_neighbours(image: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """Returns at each pixel the weighted sum of those below it and to its right.

    The last rows and columns, which lack some of those, mean nothing.
    """
    # In the flattened image each neighbour is a fixed distance away, so a weight needs one slice.
    (_, width, depth), taps = tf.unstack(tf.shape(image)), tf.where(tf.not_equal(weights, 0))
    last = tf.maximum(tf.shape(taps)[0] - 1, 0) // TAPS_AT_ONCE

    def in_groups(values: tf.Tensor) -> tf.Tensor:
        spare = (last + 1) * TAPS_AT_ONCE - tf.size(values)
        return tf.reshape(tf.pad(values, [[0, spare]]), [-1, TAPS_AT_ONCE])

    factors = in_groups(float32(tf.gather_nd(weights, taps)))
    starts = in_groups(tf.reduce_sum(tf.cast(taps, tf.int32) * [width * depth, depth], 1))
    length = run_length(tf.size(image) // depth) * depth
    values = tf.pad(tf.reshape(image, [-1]), [[0, length + tf.reduce_max(starts) - tf.size(image)]])

    def add_group(kernel: Any, group: tf.Tensor, total: tf.Tensor) -> tf.Tensor:
        firsts = tf.split(tf.gather(starts, group), TAPS_AT_ONCE)
        parts = [tf.slice(values, first, size) for first in firsts]
        return call_compiled(kernel, total, tf.gather(factors, group), *parts)

    size = length[None]
    _, total = tf.while_loop(
        lambda group, _: group < last,
        lambda group, total: (group + 1, add_group(add_products, group, total)),
        (0, tf.zeros([1])),
        (tf.TensorShape([]), tf.TensorShape([None])),
        parallel_iterations=1,
    )
    sums = add_group(add_last_products, last, total)
    return from_run(tf.reshape(sums, [1, -1, image.shape[2]]), image)


def convolve(image: tf.Tensor, *matrices: tf.Tensor) -> tf.Tensor:
    """Filters each channel with each matrix in turn, and clips to 0-255. Their sides are odd."""
    sums = add_reflections(image, sum(tf.shape(matrix) // 2 for matrix in matrices))
    for matrix in matrices:
        sums = sum_neighbours(sums, matrix)
    return cast_levels(cut(sums, tf.pad(tf.shape(image)[:2], [[2, 0]])), image.dtype, clips=True)


def adjust_blur(image: tf.Tensor, sigma: Number, size: Number | None = None) -> tf.Tensor:
    """A Gaussian blur out to three sigmas, or within an odd `size`."""
    sigma = tf.maximum(float64(sigma), 1e-3)
    radius = round_up(3 * sigma) if size is None else float64(size) // 2
    weights = tf.exp(-0.5 * tf.square(tf.range(-radius, radius + 1) / sigma))
    weights /= tf.reduce_sum(weights)
    return convolve(image, weights[:, None], weights[None])


def adjust_sharpness(image: tf.Tensor, factor: Number, lightness: Number = 1) -> tf.Tensor:
    """Pillow's: 0 smooths, 1 changes nothing, 2 sharpens. The outermost pixels stay as they are.

    A `lightness` below 1 darkens as it sharpens, like Albumentations'.
    """
    amount = (float64(factor) - 1) / 13
    centre = float64([[0, 0, 0], [0, 1, 0], [0, 0, 0]])
    weights = centre * (1 + amount * (8 + float64(lightness))) - amount
    size = float64(tf.shape(image)[:2])
    inner = paint_rectangle(tf.stack([float64([1, 1]), size - 1]), size)
    return choose_pixels(inner, convolve(image, weights), image)
