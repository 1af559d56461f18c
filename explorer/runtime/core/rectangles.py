"""Rectangles: float64 [[top, left], [bottom, right]], on pixel edges. Vectors are (y, x)."""

from __future__ import annotations

import tensorflow as tf

from .numbers import Numbers, clamp, float64, round_nearest


def from_origin(size: tf.Tensor) -> tf.Tensor:
    """Returns the rectangle from (0, 0) to `size`."""
    return tf.stack([float64([0, 0]), size])


def bounds_of(points: tf.Tensor) -> tf.Tensor:
    """The rectangles around [..., P, 2] points."""
    return tf.stack([tf.reduce_min(points, -2), tf.reduce_max(points, -2)], -2)


def corners_of(rectangles: tf.Tensor) -> tf.Tensor:
    """[..., 2, 2] rectangles as their [..., 4, 2] corners."""
    low, high = tf.unstack(rectangles, 2, axis=-2)
    takes_high = [[False, False], [False, True], [True, True], [True, False]]
    return tf.where(takes_high, high[..., None, :], low[..., None, :])


def extent(rectangles: tf.Tensor) -> tf.Tensor:
    """Returns the height and width of rectangles."""
    low, high = tf.unstack(rectangles, 2, axis=-2)
    return high - low


def area(rectangles: tf.Tensor) -> tf.Tensor:
    return tf.reduce_prod(extent(rectangles), -1)


def as_rectangles(boxes_xyxy: Numbers) -> tf.Tensor:
    return tf.reverse(tf.reshape(float64(boxes_xyxy), [-1, 2, 2]), [2])


def as_xyxy(rectangles: tf.Tensor) -> tf.Tensor:
    return tf.reshape(tf.reverse(rectangles, [-1]), [-1, 4])


def as_window(rectangle: tf.Tensor) -> tf.Tensor:
    """A rectangle of whole pixels as int32 [top, left, bottom, right]."""
    return tf.cast(tf.reshape(rectangle, [4]), tf.int32)


def paint_rectangles(rectangles: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """HxWx1 booleans, true where a pixel's centre is in one of N rectangles."""
    spans = []
    for axis, length in enumerate(tf.unstack(size, 2)):
        centres, (low, high) = tf.range(length) + 0.5, tf.split(rectangles[..., axis], 2, 1)
        spans.append(tf.cast((centres >= low) & (centres < high), tf.float32))
    return tf.matmul(spans[0], spans[1], transpose_a=True)[..., None] > 0


def share_inside(rectangles: tf.Tensor, inside: tf.Tensor) -> tf.Tensor:
    """Returns the share of each of N rectangles that HxWx1 booleans cover, in whole pixels."""
    sums = tf.cumsum(tf.cumsum(tf.pad(tf.cast(inside[..., 0], tf.int32), [[1, 0], [1, 0]]), 0), 1)
    size = float64(tf.shape(inside)[:2])
    start, end = tf.unstack(round_nearest(rectangles), 2, axis=-2)
    # A rectangle that is thinner than a pixel is judged by the pixel at its centre.
    centre = tf.floor(tf.reduce_mean(rectangles, -2))
    start, end = tf.where(end > start, start, centre), tf.where(end > start, end, centre + 1)
    whole = clamp(tf.stack([start, end], -2), 0, size)
    at_corners = float64(tf.gather_nd(sums, tf.cast(corners_of(whole), tf.int32)))
    return tf.math.divide_no_nan(tf.linalg.matvec(at_corners, float64([1, -1, 1, -1])), area(whole))


def paint_rectangle(rectangle: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """HxWx1 booleans, true inside."""
    rows, columns = (
        (places >= rectangle[0, axis]) & (places < rectangle[1, axis])
        for axis, places in enumerate(map(tf.range, tf.unstack(size, 2)))
    )
    return rows[:, None, None] & columns[None, :, None]
