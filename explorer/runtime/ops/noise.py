"""Gaussian noise, from a hash of each value's position. TensorFlow's own takes 15 times as long."""

from __future__ import annotations

import tensorflow as tf

from ..core.byte_kernels import by_pixel
from ..core.numbers import Numbers, float32, float64
from ..core.pixels import clip_levels
from .kernels import adjust_gain

# A value is one of this many equally likely ones, which reach 3.8 deviations.
QUANTILE_BITS = 13


def scramble(values: tf.Tensor) -> tf.Tensor:
    """MurmurHash3's finaliser on uint32, but for its last shift, which leaves the top bits."""
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        values = tf.bitwise.bitwise_xor(values, tf.bitwise.right_shift(values, shift)) * factor
    return values


@by_pixel
def add_hashed_noise(
    image: tf.Tensor, keys: tf.Tensor, quantiles: tf.Tensor, deviation: Numbers, offsets: Numbers
) -> tf.Tensor:
    """Channels with equal `offsets` get the same noise."""
    height, width, depth = tf.unstack(tf.shape(image))
    pixels = tf.reshape(tf.range(height * width), [height, width, 1])
    places = tf.cast(pixels * depth + tf.cast(offsets, tf.int32), tf.uint32)
    first, second = tf.unstack(tf.cast(tf.cast(keys, tf.int64), tf.uint32))
    hashes = scramble(tf.bitwise.bitwise_xor(scramble(places + first), second))
    chosen = tf.cast(tf.bitwise.right_shift(hashes, 32 - QUANTILE_BITS), tf.int32)
    return clip_levels(image + tf.gather(float32(quantiles), chosen) * float32(deviation))


def adjust_noise(
    image: tf.Tensor, deviation: Numbers, seed: tf.Tensor, per_channel: bool = True
) -> tf.Tensor:
    keys = tf.random.stateless_uniform([2], seed, 0, 2**32, tf.int64)
    count = 2**QUANTILE_BITS
    quantiles = tf.math.ndtri((tf.range(float64(count)) + 0.5) / count)
    offsets = list(range(image.shape[2])) if per_channel else [0]
    return add_hashed_noise(image, keys, quantiles, deviation, offsets)


def noise_like(image: tf.Tensor, seed: tf.Tensor) -> tf.Tensor:
    """Returns clipped noise that ImageNet's mean and std turn into a standard normal."""
    of_rgb = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
    mean, std = of_rgb if image.shape[2] == 3 else ((114.5,), (57.6,))
    return adjust_noise(adjust_gain(image, 0, mean), std, seed)
