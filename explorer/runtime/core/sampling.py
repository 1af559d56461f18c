"""Samples pixels at given coordinates: HxWx1 planes of y and x, with whole numbers on centres."""

from __future__ import annotations

import functools

import tensorflow as tf

from .compiling import (
    USES_XLA,
    as_run,
    call_compiled,
    from_run,
    larger,
    pointwise,
    run_length,
    smaller,
    traced_once,
)
from .pixels import round_to_int32

BORDERS = ("fill", "reflect", "symmetric", "repeat")
# Sources are padded to these lengths. That costs only a copy, so there are few, and XLA seldom
# compiles anew. Each is a power of two and one more pixel, for `within`.
SOURCE_LENGTHS = tuple(2**power + 1 for power in (16, *range(18, 31)))


def as_source(pixels: tf.Tensor) -> tf.Tensor:
    # Bilinear sampling reads the next row and column even of an image that has only one.
    height, width, _ = tf.unstack(tf.shape(pixels))
    return as_run(pixels, run_length((height + 1) * width + 1, SOURCE_LENGTHS))


def within(indices: tf.Tensor, source: tf.Tensor) -> tf.Tensor:
    """Shows XLA that Nx1 indices lie in the source. Its own check would double a gather's time."""
    if not USES_XLA.get():
        return indices[..., 0]
    return tf.bitwise.bitwise_and(indices[..., 0], tf.shape(source)[1] - 2)


def apply_border(coordinates: tf.Tensor, last: tf.Tensor, border: str) -> tf.Tensor:
    """Maps coordinates into 0 to `last`, by reflecting or repeating as `border` says."""
    if border == "reflect":
        coordinates = last - tf.abs(last - coordinates % tf.maximum(2 * last, 1.0))
    elif border == "symmetric":
        coordinates = last + 0.5 - tf.abs(last + 0.5 - coordinates % (2 * last + 2))
    return smaller(larger(coordinates, 0.0), last)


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
    return round_to_int32(row) * tf.cast(size[1], tf.int32) + round_to_int32(column)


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
    return tf.where(indices < 0, fill, tf.gather(source[0], within(tf.maximum(indices, 0), source)))


@traced_once
def sample_nearest(
    pixels: tf.Tensor, y: tf.Tensor, x: tf.Tensor, border: str, fill: tf.Tensor
) -> tf.Tensor:
    # Two kernels, since XLA does not vectorise the arithmetic on indices within a gather.
    size = tf.cast(tf.shape(pixels)[:2], tf.float32)
    indices = call_compiled(locate_nearest, as_run(y), as_run(x), size, border)
    return from_run(call_compiled(pick_pixels, as_source(pixels), indices, fill), y)


def split_coordinates(
    coordinates: tf.Tensor, length: tf.Tensor, border: str
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the pixel before each coordinate, and the weight of the one after it."""
    coordinates = apply_border(coordinates, length - 1, border)
    before = smaller(tf.floor(coordinates), tf.maximum(length - 2, 0.0))
    return before, coordinates - before


def locate_corners(y: tf.Tensor, x: tf.Tensor, size: tf.Tensor, border: str) -> list[tf.Tensor]:
    """Returns the top left of the four pixels around each (y, x), and the shares of the others."""
    row, down = split_coordinates(y, size[0], border)
    column, across = split_coordinates(x, size[1], border)
    return [flat_indices(row, column, size), down, across]


def mix_pixels(
    source: tf.Tensor, width: tf.Tensor, indices: tf.Tensor, down: tf.Tensor, across: tf.Tensor
) -> tf.Tensor:
    """Interpolates between the four pixels whose top left has the flat index in `indices`."""
    # Each pixel is used just once. Otherwise XLA would write every gather out to memory.
    rows = []
    for row in (within(indices, source), within(indices + width, source)):
        left, right = (tf.cast(tf.gather(source[0], at), tf.float32) for at in (row, row + 1))
        rows.append(left * (1 - across) + right * across)
    mixed = rows[0] * (1 - down) + rows[1] * down
    return tf.cast(round_to_int32(mixed), tf.uint8) if source.dtype == tf.uint8 else mixed


@traced_once
def sample_bilinear(pixels: tf.Tensor, y: tf.Tensor, x: tf.Tensor, border: str) -> tf.Tensor:
    """Keeps bytes as bytes. The border "fill" repeats the edge, so that no fill is blended in."""
    size = tf.shape(pixels)[:2]
    border = "repeat" if border == "fill" else border
    found = call_compiled(locate_corners, as_run(y), as_run(x), tf.cast(size, tf.float32), border)
    return from_run(call_compiled(mix_pixels, as_source(pixels), size[1], *found), y)
