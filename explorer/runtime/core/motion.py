"""How points get from one canvas to the next."""

from __future__ import annotations

from typing import NamedTuple

import tensorflow as tf

from .numbers import float64


class Motion(NamedTuple):
    matrix: tf.Tensor  # float64 3x3, on (y, x, 1)
    is_affine: bool = True  # known to keep parallel lines parallel
    box_rule: str = "corners"  # or "ellipse": what the new box of a turned one goes around

    def apply(self, points: tf.Tensor) -> tf.Tensor:
        """Moves [..., 2] points."""
        y, x = tf.split(points, 2, -1)
        from_y, from_x, offset = tf.unstack(self.matrix, 3, axis=1)
        moved, depth = tf.split(y * from_y + x * from_x + offset, [2, 1], -1)
        return moved if self.is_affine else moved / depth


def affine_motion(linear: tf.Tensor, offset: tf.Tensor) -> Motion:
    """`linear @ (y, x) + offset`"""
    return Motion(tf.concat([tf.concat([linear, offset[:, None]], 1), float64([[0, 0, 1]])], 0))


def shift_motion(offset: tf.Tensor) -> Motion:
    return affine_motion(float64([[1, 0], [0, 1]]), offset)


def swap_axes(matrix: tf.Tensor) -> tf.Tensor:
    """A matrix on (x, y, 1) as one on (y, x, 1), and back."""
    return tf.gather(tf.gather(matrix, [1, 0, 2]), [1, 0, 2], axis=1)
