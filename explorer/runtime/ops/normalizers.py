"""Normalisers. They only record a shift and a gain, which `finish` applies in one pass."""

from __future__ import annotations

import tensorflow as tf

from ..core.numbers import Number, Numbers, float64
from ..core.render import render
from ..core.scene import Scene
from ..core.values import add_normaliser, image_pixels, to_levels
from ..targets.image import output_channels
from ..targets.image_checks import refuse_normalize_loss


def normalize(scene: Scene, mean: Numbers = 0, std: Numbers = 1) -> Scene:
    """(x / 255 - mean) / std"""
    if scene.normaliser is None:
        refuse_normalize_loss(mean, std, scene.facts.settings)
    return add_normaliser(scene, 255 * float64(mean), 1 / (255 * float64(std)))


def group_normalize(
    scene: Scene,
    groups: Number | None = None,
    channels_per_group: Number | None = None,
    epsilon: Number = 1e-5,
) -> Scene:
    """Zero mean and unit variance over each group of channels of this one image."""
    scene = render(scene)
    if not image_pixels(scene):
        return scene
    image = to_levels(output_channels(scene), scene.planes["image"].kind)
    channels = image.shape[2]
    count = channels // tf.cast(channels_per_group, tf.int32) if groups is None else groups
    count = tf.cast(count, tf.int32)

    def group_mean(per_channel: tf.Tensor) -> tf.Tensor:
        means = tf.reduce_mean(tf.reshape(per_channel, [count, -1]), 1)
        return tf.reshape(tf.repeat(means, channels // count), [channels])

    # In float32 the sums would depend on the number of threads.
    pixels = float64(tf.reshape(image, [-1, channels]))
    mean = tf.reduce_mean(pixels, 0)
    variance = tf.maximum(tf.reduce_mean(tf.square(pixels), 0) - tf.square(mean), 0)
    if scene.normaliser is not None:
        shift, gain = scene.normaliser
        mean, variance = (mean - shift) * gain, variance * gain**2
    centre = group_mean(mean)
    variance = group_mean(variance + tf.square(mean - centre))
    return add_normaliser(scene, centre, tf.math.rsqrt(variance + float64(epsilon)))
