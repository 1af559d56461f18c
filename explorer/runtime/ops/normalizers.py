"""Normalisers. They only note a shift and a gain, which `finish` applies in one pass."""

from __future__ import annotations

import tensorflow as tf

from explorer.runtime.core.draws import Number, float64
from explorer.runtime.core.output import output_channels
from explorer.runtime.core.scene import Picture


def rescaled(picture: Picture, shift: tf.Tensor, gain: tf.Tensor) -> Picture:
    """Follows what is noted so far with (x - shift) * gain."""
    if picture.gain is None:
        return picture._replace(shift=shift, gain=gain)
    return picture._replace(shift=picture.shift + shift / picture.gain, gain=picture.gain * gain)


def normalize(picture: Picture, mean: Number = 0, std: Number = 1) -> Picture:
    """(x / 255 - mean) / std"""
    return rescaled(picture, 255 * float64(mean), 1 / (255 * float64(std)))


def group_normalize(
    picture: Picture,
    groups: Number = None,
    channels_per_group: Number = None,
    epsilon: Number = 1e-5,
) -> Picture:
    """Zero mean and unit variance over each group of channels of this one image."""
    if picture.image is None:
        return picture
    channels = picture.about.config["channels"]
    if groups is None:
        groups = channels // tf.cast(channels_per_group, tf.int32)
    groups = tf.cast(groups, tf.int32)

    def group_mean(per_channel: tf.Tensor) -> tf.Tensor:
        means = tf.reduce_mean(tf.reshape(per_channel, [groups, -1]), 1)
        return tf.reshape(tf.repeat(means, channels // groups), [channels])

    # In float32 the sums would depend on the number of threads.
    pixels = float64(tf.reshape(output_channels(picture), [-1, channels]))
    mean = tf.reduce_mean(pixels, 0)
    variance = tf.maximum(tf.reduce_mean(tf.square(pixels), 0) - tf.square(mean), 0)
    if picture.gain is not None:
        mean, variance = (mean - picture.shift) * picture.gain, variance * picture.gain**2
    centre = group_mean(mean)
    variance = group_mean(variance + tf.square(mean - centre))
    return rescaled(picture, centre, tf.math.rsqrt(variance + float64(epsilon)))
