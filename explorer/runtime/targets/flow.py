"""Optical flow: a vector (dx, dy) in pixels at each place. It turns and scales with the image."""

from __future__ import annotations

import tensorflow as tf

from ..core.motion import Motion
from ..core.numbers import Numbers, float64
from ..core.pixels import LazyPixels, read_as_float
from ..core.scene import Plane, SampleDict
from ..core.settings import Settings
from .maps import Map
from .mask import offer_aligned


class Flow(Map):
    holds_vectors = True

    @classmethod
    def open(cls, sample: SampleDict, settings: Settings, size: tf.Tensor) -> dict[str, Plane]:
        if (source := sample.get("flow")) is None:
            return {}
        if not isinstance(source, LazyPixels):
            source = offer_aligned(tf.convert_to_tensor(source), size, "flow", 2)
        return {"flow": Plane(cls(has_channels=True), read_as_float(source))}

    def move_values(self, pixels: tf.Tensor, motion: Motion, corner: Numbers = 0) -> tf.Tensor:
        if motion.is_affine and motion.bend is None:
            # The matrix works on (y, x), and the vectors are (dx, dy).
            linear = tf.cast(tf.reverse(motion.matrix[:2, :2], [0, 1]), tf.float32)
            return pixels[..., :1] * linear[:, 0] + pixels[..., 1:] * linear[:, 1]
        # This motion differs from place to place, so both ends of each vector are moved.
        rows, columns = (float64(tf.range(length)) for length in tf.unstack(tf.shape(pixels)[:2]))
        starts = tf.stack(tf.meshgrid(rows, columns, indexing="ij"), -1) + 0.5 + float64(corner)
        ends = starts + tf.reverse(float64(pixels), [-1])
        return tf.cast(tf.reverse(motion.apply(ends) - motion.apply(starts), [-1]), tf.float32)
