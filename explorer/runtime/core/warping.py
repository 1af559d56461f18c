"""Reading pixels along a slanted grid."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from explorer.runtime.core.draws import Number, float64
from explorer.runtime.core.output import compiled
from explorer.runtime.core.scene import Layer
from explorer.runtime.core.view import clamp, static_size
from explorer.runtime.loading.decode import cut


def sampled(
    pixels: tf.Tensor,
    size: tf.Tensor,
    terms: list[tf.Tensor],
    fill: tf.Tensor | None,
    nearest: bool,
) -> tf.Tensor:
    """Reads the top left `size` of `pixels` at the (y, x) that `terms` add up to."""
    y, x = (functools.reduce(tf.add, [term[axis] for term in terms]) for axis in (0, 1))
    last_y, last_x = tf.unstack(size - 1)
    flat, width = tf.reshape(pixels, [-1, pixels.shape[2]]), tf.shape(pixels)[1]

    def at(row: tf.Tensor, column: tf.Tensor) -> tf.Tensor:
        row, column = clamp(row, 0.0, last_y), clamp(column, 0.0, last_x)
        return tf.gather(flat, tf.cast(row, tf.int32) * width + tf.cast(column, tf.int32))

    if nearest:
        y, x = tf.floor(y + 0.5), tf.floor(x + 0.5)
        inside = (y >= 0) & (y <= last_y) & (x >= 0) & (x <= last_x)
        return at(y, x) if fill is None else tf.where(inside[..., None], at(y, x), fill)
    top, left = tf.floor(y), tf.floor(x)
    rows = []
    for row in (top, top + 1):
        first, second = (tf.cast(at(row, column), tf.float32) for column in (left, left + 1))
        rows.append(first + (second - first) * (x - left)[..., None])
    return rows[0] + (rows[1] - rows[0]) * (y - top)[..., None]


def warped_layer(
    pixels: tf.Tensor,
    canvas: tf.Tensor,
    back: tf.Tensor,
    origin: tf.Tensor,
    interpolation: str = "nearest",
    fill: Number = None,
) -> Layer:
    """Shows `pixels` at `back @ (y, x) + origin`. Without `fill` their edge is repeated."""
    nearest, size = interpolation == "nearest", tf.shape(pixels)[:2]
    fill = None if fill is None else tf.cast(fill, pixels.dtype)
    steps = tf.cast(back, tf.float32)

    def read(window: tf.Tensor) -> tf.Tensor:
        start, end = tf.split(window, 2)
        # From here on, pixel centres are on whole numbers.
        first = tf.cast(tf.linalg.matvec(back, float64(start) + 0.5) + origin - 0.5, tf.float32)

        def sample(function: Callable[..., tf.Tensor], source: tf.Tensor, shape: Any) -> tf.Tensor:
            # Multiplied out here, since XLA would round a product and a sum differently.
            down, across = (
                steps[:, axis, None] * tf.cast(tf.range(shape[axis]), tf.float32) for axis in (0, 1)
            )
            terms = [across[:, None, :], down[:, :, None], first[:, None, None]]
            if nearest:
                # Of two terms there is only one sum, however a graph is optimised.
                terms = [terms[0], terms[1] + terms[2]]
            return function(source, tf.cast(size, tf.float32), terms, fill, nearest)

        def window_alone() -> tf.Tensor:
            if nearest:
                return sample(sampled, pixels, end - start)
            x_first = tf.reverse(tf.concat([first[:, None], steps], 1), [0, 1])
            return tf.raw_ops.ImageProjectiveTransformV3(
                images=tf.cast(pixels, tf.float32)[None],
                transforms=tf.pad(tf.reshape(x_first, [1, 6]), [[0, 0], [0, 2]]),
                output_shape=end - start,
                interpolation="BILINEAR",
                fill_mode="NEAREST",
                fill_value=0.0,
            )[0]

        def whole_canvas() -> tf.Tensor:
            source = tf.image.pad_to_bounding_box(pixels, 0, 0, *fixed)
            return cut(sample(compiled(sampled), source, fixed), window - tf.tile(start, [2]))

        fixed = static_size(canvas)
        if None in fixed:
            warped = window_alone()
        else:
            # Compiled, it is over twice as fast, but needs a fixed shape.
            is_large = 2 * tf.reduce_prod(end - start) > math.prod(filter(None, fixed))
            warped = tf.cond(is_large, whole_canvas, window_alone)
        return tf.ensure_shape(warped, [None, None, pixels.shape[2]])

    return read
