"""Reads pixels at any places: HxWx1 planes of y and x, with pixel centres on whole numbers."""

from __future__ import annotations

import functools

import tensorflow as tf

from .compiling import as_run, call_compiled, from_run, pointwise, traced_once
from .numbers import clamp

BORDERS = ("fill", "reflect", "symmetric", "repeat")
# A source is only copied, so it can take more padding, which spares compilations.
SOURCE_LENGTHS = (2**14, *(2**power for power in range(16, 31)))


def fold_into(places: tf.Tensor, last: tf.Tensor, border: str) -> tf.Tensor:
    """The place from 0 to `last` that each place beyond them shows."""
    if border == "reflect":
        places = last - tf.abs(last - places % tf.maximum(2 * last, 1.0))
    elif border == "symmetric":
        places = last + 0.5 - tf.abs(last + 0.5 - places % (2 * last + 2))
    return clamp(places, 0.0, last)


def find_inside(y: tf.Tensor, x: tf.Tensor, rectangle: tf.Tensor) -> tf.Tensor:
    """Whether the nearest pixel is one of a rectangle's."""
    (top, left), (bottom, right) = map(tf.unstack, tf.unstack(tf.cast(rectangle, tf.float32)))
    y, x = y + 0.5, x + 0.5
    return (y >= top) & (y < bottom) & (x >= left) & (x < right)


@pointwise
def mark_inside(y: tf.Tensor, x: tf.Tensor, rectangles: tf.Tensor) -> tf.Tensor:
    """uint8: 1 in any of the rectangles."""
    inside = (find_inside(y, x, rectangle) for rectangle in tf.unstack(rectangles))
    return tf.cast(functools.reduce(tf.logical_or, inside), tf.uint8)


def number_pixels(row: tf.Tensor, column: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    return tf.cast(row, tf.int32) * tf.cast(size[1], tf.int32) + tf.cast(column, tf.int32)


def locate_nearest(y: tf.Tensor, x: tf.Tensor, size: tf.Tensor, border: str) -> tf.Tensor:
    """The pixels' numbers; -1 outside, if the border is to be filled."""
    row, column = (fold_into(tf.floor(p + 0.5), size[n] - 1, border) for n, p in enumerate((y, x)))
    numbers = number_pixels(row, column, size)
    if border != "fill":
        return numbers
    return tf.where(find_inside(y, x, tf.stack([0 * size, size])), numbers, -1)


def pick_pixels(source: tf.Tensor, numbers: tf.Tensor, fill: tf.Tensor) -> tf.Tensor:
    return tf.where(numbers < 0, fill, tf.gather(source[0], tf.maximum(numbers[..., 0], 0)))


@traced_once
def sample_nearest(
    pixels: tf.Tensor, y: tf.Tensor, x: tf.Tensor, border: str, fill: tf.Tensor
) -> tf.Tensor:
    # In one kernel, XLA would work the numbers out one by one.
    size = tf.cast(tf.shape(pixels)[:2], tf.float32)
    numbers = call_compiled(locate_nearest, as_run(y), as_run(x), size, border)
    return from_run(call_compiled(pick_pixels, as_run(pixels, SOURCE_LENGTHS), numbers, fill), y)


def split_place(places: tf.Tensor, length: tf.Tensor, border: str) -> tuple[tf.Tensor, tf.Tensor]:
    """The pixel before each place, and the share of the next one."""
    places = fold_into(places, length - 1, border)
    before = clamp(tf.floor(places), 0.0, tf.maximum(length - 2, 0.0))
    return before, places - before


def locate_corners(y: tf.Tensor, x: tf.Tensor, size: tf.Tensor, border: str) -> tf.Tensor:
    row, column = split_place(y, size[0], border)[0], split_place(x, size[1], border)[0]
    return number_pixels(row, column, size)


def mix_pixels(
    source: tf.Tensor, numbers: tf.Tensor, y: tf.Tensor, x: tf.Tensor, size: tf.Tensor, border: str
) -> tf.Tensor:
    down, across = split_place(y, size[0], border)[1], split_place(x, size[1], border)[1]
    zero, rows = 0 * size[0], []

    def weigh(first: tf.Tensor, second: tf.Tensor, share: tf.Tensor) -> tf.Tensor:
        # Each product is rounded by itself on any processor: a threshold can show the last bit.
        return (first * (1 - share) + zero) + (second * share + zero)

    for row in (numbers[..., 0], numbers[..., 0] + tf.cast(size[1], tf.int32)):
        first, second = (tf.cast(tf.gather(source[0], at), tf.float32) for at in (row, row + 1))
        rows.append(weigh(first, second, across))
    return weigh(rows[0], rows[1], down)


@traced_once
def sample_bilinear(pixels: tf.Tensor, y: tf.Tensor, x: tf.Tensor, border: str) -> tf.Tensor:
    """float32. A border that is to be filled repeats the edge, so that no fill is blended in."""
    size = tf.cast(tf.shape(pixels)[:2], tf.float32)
    places = (as_run(y), as_run(x), size, border)
    numbers = call_compiled(locate_corners, *places)
    return from_run(call_compiled(mix_pixels, as_run(pixels, SOURCE_LENGTHS), numbers, *places), y)
