"""Arithmetic on settings and coordinates, all of it in float64."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TypeAlias

import tensorflow as tf

# A step's number: a Python value in an export, a float64 tensor in the preview.
Number: TypeAlias = "float | tf.Tensor"
Numbers: TypeAlias = "Number | Sequence[Numbers]"
Pair: TypeAlias = "Sequence[Number]"
# Added before rounding, so that an exact tie falls the same way however a graph is optimised.
NUDGE = 1e-7


def float64(value: Numbers) -> tf.Tensor:
    # tf.cast would take a Python float through float32.
    if tf.is_tensor(value):
        return tf.cast(value, tf.float64)
    return tf.convert_to_tensor(value, tf.float64)


def float32(value: Numbers) -> tf.Tensor:
    return tf.cast(float64(value), tf.float32)


def is_fixed(value: Number, constant: float) -> bool:
    """Whether a setting is known, while the graph is built, to have this value."""
    return not tf.is_tensor(value) and value == constant


def between(low: Numbers, high: Numbers, share: tf.Tensor) -> tf.Tensor:
    """Interpolates linearly: `low` at a share of 0, and `high` at 1."""
    return float64(low) + (float64(high) - float64(low)) * share


def round_down(values: tf.Tensor) -> tf.Tensor:
    return tf.floor(values + NUDGE)


def round_up(values: tf.Tensor) -> tf.Tensor:
    return tf.math.ceil(values - NUDGE)


def round_nearest(values: tf.Tensor) -> tf.Tensor:
    return tf.floor(values + (0.5 + NUDGE))


def clamp(values: tf.Tensor, low: Number, high: Number) -> tf.Tensor:
    return tf.minimum(tf.maximum(values, low), high)


def as_ids(values: Numbers) -> tf.Tensor:
    """Converts whole numbers of any dtype to int32."""
    tensor = tf.convert_to_tensor(values)
    return tf.cast(tf.round(float64(tensor)) if tensor.dtype.is_floating else tensor, tf.int32)
