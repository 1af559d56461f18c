"""Samples pixels at given coordinates: HxWx1 planes of y and x, with whole numbers on centres."""

from __future__ import annotations

import functools

import tensorflow as tf

from .compiling import as_run, call_compiled, from_run, pointwise, traced_once
from .numbers import clamp

BORDERS = ("fill", "reflect", "symmetric", "repeat")
# Sources are padded to these lengths. That costs only a copy, so there are few, and XLA seldom
# compiles anew.
SOURCE_LENGTHS = (2**14, *(2**power for power in range(16, 31)))


def apply_border(coordinates: tf.Tensor, last: tf.Tensor, border: str) -> tf.Tensor:
    """Maps coordinates into 0 to `last`, by reflecting or repeating as `border` says."""
    if border == "reflect":
        coordinates = last - tf.abs(last - coordinates % tf.maximum(2 * last, 1.0))
    elif border == "symmetric":
        coordinates = last + 0.5 - tf.abs(last + 0.5 - coordinates % (2 * last + 2))
    return clamp(coordinates, 0.0, last)


def find_inside(y: tf.Tensor, x: tf.Tensor, rectangle: tf.Tensor) -> tf.Tensor:
    """Whether the pixel nearest to each (y, x) lies in the rectangle."""
    (top, left), (bottom, right) = map(tf.unstack, tf.unstack(tf.cast(rectangle, tf.float32)))
    y, x = y + 0.5, x + 0.5
    return (y >= top) & (y < bottom) & (x >= left) & (x < right)


@pointwise
def mark_inside(y: tf.Tensor, x: tf.Tensor, rectangles: tf.Tensor) -> tf.Tensor:
    """Returns uint8: 1 where (y, x) lies in any of the rectangles."""
    inside = (find_inside(y, x, rectangle) for rectangle in tf.unstack(rectangles))
    return tf.cast(functools.reduce(tf.logical_or, inside), tf.uint8)


def flat_indices(row: tf.Tensor, column: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    return tf.cast(row, tf.int32) * tf.cast(size[1], tf.int32) + tf.cast(column, tf.int32)


def locate_nearest(y: tf.Tensor, x: tf.Tensor, size: tf.Tensor, border: str) -> tf.Tensor:
    """Returns the flat index of each nearest pixel; -1 outside, if the border is filled."""
    row, column = (
        apply_border(tf.floor(p + 0.5), size[n] - 1, border) for n, p in enumerate((y, x))
    )
    indices = flat_indices(row, column, size)
    if border != "fill":
        return indices
    return tf.where(find_inside(y, x, tf.stack([0 * size, size])), indices, -1)


def pick_pixels(source: tf.Tensor, indices: tf.Tensor, fill: tf.Tensor) -> tf.Tensor:
    return tf.where(indices < 0, fill, tf.gather(source[0], tf.maximum(indices[..., 0], 0)))


@traced_once
def sample_nearest(
    pixels: tf.Tensor, y: tf.Tensor, x: tf.Tensor, border: str, fill: tf.Tensor
) -> tf.Tensor:
    # Two kernels, since XLA does not vectorise the arithmetic on indices within a gather.
    size = tf.cast(tf.shape(pixels)[:2], tf.float32)
    indices = call_compiled(locate_nearest, as_run(y), as_run(x), size, border)
    return from_run(call_compiled(pick_pixels, as_run(pixels, SOURCE_LENGTHS), indices, fill), y)


def split_coordinates(
    coordinates: tf.Tensor, length: tf.Tensor, border: str
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the pixel before each coordinate, and the weight of the one after it."""
    coordinates = apply_border(coordinates, length - 1, border)
    before = clamp(tf.floor(coordinates), 0.0, tf.maximum(length - 2, 0.0))
    return before, coordinates - before


def locate_corners(y: tf.Tensor, x: tf.Tensor, size: tf.Tensor, border: str) -> tf.Tensor:
    """Returns the flat index of the top left of the four pixels around each (y, x)."""
    row, column = split_coordinates(y, size[0], border)[0], split_coordinates(x, size[1], border)[0]
    return flat_indices(row, column, size)


def mix_pixels(
    source: tf.Tensor, indices: tf.Tensor, y: tf.Tensor, x: tf.Tensor, size: tf.Tensor, border: str
) -> tf.Tensor:
    """Interpolates between the four pixels whose top left has the flat index in `indices`."""
    down, across = (
        split_coordinates(y, size[0], border)[1],
        split_coordinates(x, size[1], border)[1],
    )
    zero, rows = 0 * size[0], []

    def weigh(first: tf.Tensor, second: tf.Tensor, share: tf.Tensor) -> tf.Tensor:
        # Adding zero rounds each product alike, with or without a fused multiply-add.
        return (first * (1 - share) + zero) + (second * share + zero)

    for row in (indices[..., 0], indices[..., 0] + tf.cast(size[1], tf.int32)):
        first, second = (tf.cast(tf.gather(source[0], at), tf.float32) for at in (row, row + 1))
        rows.append(weigh(first, second, across))
    return weigh(rows[0], rows[1], down)


@traced_once
def sample_bilinear(pixels: tf.Tensor, y: tf.Tensor, x: tf.Tensor, border: str) -> tf.Tensor:
    """Returns float32. The border "fill" repeats the edge here, so that no fill is blended in."""
    size = tf.cast(tf.shape(pixels)[:2], tf.float32)
    coordinates = (as_run(y), as_run(x), size, border)
    indices = call_compiled(locate_corners, *coordinates)
    return from_run(
        call_compiled(mix_pixels, as_run(pixels, SOURCE_LENGTHS), indices, *coordinates), y
    )
