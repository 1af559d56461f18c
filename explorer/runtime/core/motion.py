"""Transforms of points from one canvas to the next."""

from __future__ import annotations

from typing import NamedTuple

import tensorflow as tf

from .numbers import clamp, float64


class Bend(NamedTuple):
    """A smooth displacement field. Each point of the result shows the source at point + offset."""

    offsets: tf.Tensor  # float64 RxCx2 in pixels, on a grid from corner to corner of the canvas
    size: tf.Tensor

    def weights(self, places: tf.Tensor, axis: int) -> tf.Tensor:
        """Returns, for each place on one axis, its linear interpolation weights over the grid."""
        last = float64(tf.shape(self.offsets)[axis] - 1)
        at = clamp(places / self.size[axis] * last, 0, last)
        return tf.maximum(1 - tf.abs(at[:, None] - tf.range(last + 1)), 0)

    def on_grid(self, rows: tf.Tensor, columns: tf.Tensor) -> tf.Tensor:
        """Returns the offsets, interpolated at these rows and columns, as 2xHxW."""
        down = tf.matmul(self.weights(rows, 0), tf.transpose(self.offsets, [2, 0, 1]))
        return tf.matmul(down, self.weights(columns, 1), transpose_b=True)

    def apply(self, points: tf.Tensor) -> tf.Tensor:
        """Returns where source points end up. The field is inverted by fixed-point iteration."""
        flat = tf.reshape(points, [-1, 2])

        def refine(guess: tf.Tensor) -> list[tf.Tensor]:
            down, across = self.weights(guess[:, 0], 0), self.weights(guess[:, 1], 1)
            offsets = tf.reduce_sum(tf.tensordot(down, self.offsets, 1) * across[..., None], 1)
            return [tf.reshape(guess + 0.7 * (flat - offsets - guess), tf.shape(guess))]

        (found,) = tf.while_loop(
            lambda _: True, refine, [flat], [tf.TensorShape([None, 2])], maximum_iterations=30
        )
        return tf.ensure_shape(tf.reshape(found, tf.shape(points)), points.shape)


class Motion(NamedTuple):
    """A transform of points: a homography, or a displacement field."""

    matrix: tf.Tensor  # float64 3x3, on (y, x, 1)
    is_affine: bool = True  # known to keep parallel lines parallel
    box_rule: str = "corners"  # or "ellipse": the shape that a rotated box is fitted around
    bend: Bend | None = None  # in place of the matrix, which is then the identity

    def apply(self, points: tf.Tensor) -> tf.Tensor:
        """Moves [..., 2] points."""
        if self.bend is not None:
            return self.bend.apply(points)
        y, x = tf.split(points, 2, -1)
        from_y, from_x, offset = tf.unstack(self.matrix, 3, axis=1)
        moved, depth = tf.split(y * from_y + x * from_x + offset, [2, 1], -1)
        return moved if self.is_affine else moved / depth


def affine_motion(linear: tf.Tensor, offset: tf.Tensor) -> Motion:
    """Returns the motion `linear @ (y, x) + offset`."""
    return Motion(tf.concat([tf.concat([linear, offset[:, None]], 1), float64([[0, 0, 1]])], 0))


def shift_motion(offset: tf.Tensor) -> Motion:
    return affine_motion(float64([[1, 0], [0, 1]]), offset)


def swap_axes(matrix: tf.Tensor) -> tf.Tensor:
    """Converts a matrix on (x, y, 1) to one on (y, x, 1), or back."""
    return tf.gather(tf.gather(matrix, [1, 0, 2]), [1, 0, 2], axis=1)
