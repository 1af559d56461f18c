"""Plain functions of an HxWxC float32 image from 0 to 255. None of them draws anything."""

from __future__ import annotations

import math

import tensorflow as tf

from ..core.numbers import Number, Numbers, between, float32, float64, round_up
from ..core.pixels import LUMA, mix_channels, to_luminance, to_uint8
from ..core.rectangles import paint_rectangle


def clip_levels(image: tf.Tensor) -> tf.Tensor:
    return tf.clip_by_value(image, 0.0, 255.0)


def mean_brightness(image: tf.Tensor, weights: tf.Tensor | None = None) -> tf.Tensor:
    """The mean luminance, over the pixels whose HxWx1 weight is not 0."""
    # In float32 the sums would depend on the number of threads.
    luminance = float64(to_luminance(image))
    if weights is None:
        return tf.reduce_mean(luminance)
    total = tf.reduce_sum(luminance * float64(weights))
    return tf.math.divide_no_nan(total, tf.reduce_sum(float64(weights)))


def adjust_gamma(image: tf.Tensor, gamma: Number) -> tf.Tensor:
    """255 * (x / 255) ** gamma"""
    # exp(log(x) * g) is several times faster than pow.
    logarithm = tf.math.log(tf.maximum(image, 0.0)) * float32(gamma)
    back_to_range = float32((1 - float64(gamma)) * math.log(255))
    return tf.minimum(tf.exp(logarithm + back_to_range), 255.0)


def adjust_brightness(image: tf.Tensor, factor: Number) -> tf.Tensor:
    return clip_levels(image * float32(factor))


def adjust_contrast(image: tf.Tensor, factor: Number, pivot: Number) -> tf.Tensor:
    """Scales each value's distance from the level `pivot`."""
    return clip_levels(image * float32(factor) + float32((1 - float64(factor)) * float64(pivot)))


def adjust_saturation(image: tf.Tensor, factor: Number) -> tf.Tensor:
    """Scales each pixel's distance from its own luminance."""
    to_gray = [[weight] * 3 for weight in LUMA]
    matrix = between(to_gray, tf.eye(3, dtype=tf.float64), float64(factor))
    return clip_levels(mix_channels(image, matrix))


def adjust_hue(image: tf.Tensor, turns: Number) -> tf.Tensor:
    return clip_levels(tf.raw_ops.AdjustHue(images=image, delta=float32(turns)))


def adjust_blur(image: tf.Tensor, sigma: Number) -> tf.Tensor:
    """A Gaussian blur out to three sigmas, mirroring at the edges."""
    sigma = tf.maximum(float64(sigma), 1e-3)
    radius = round_up(3 * sigma)
    weights = tf.exp(-0.5 * tf.square(tf.range(-radius, radius + 1) / sigma))
    taps = tf.tile(float32(weights / tf.reduce_sum(weights))[:, None, None], [1, image.shape[2], 1])
    margin = tf.cast(radius, tf.int32)
    for axis in (0, 1):
        last = tf.shape(image)[axis] - 1
        # tf.pad cannot mirror further than the image is wide.
        places = tf.range(-margin, last + margin + 1) % tf.maximum(2 * last, 1)
        image = tf.gather(image, last - tf.abs(last - places), axis=axis)
        kernel = tf.expand_dims(taps, 1 - axis)
        image = tf.nn.depthwise_conv2d(image[None], kernel, [1, 1, 1, 1], "VALID")[0]
    return tf.minimum(image, 255.0)


def adjust_noise(image: tf.Tensor, deviation: Number, seed: tf.Tensor) -> tf.Tensor:
    noise = tf.random.stateless_normal(tf.shape(image), seed)
    return clip_levels(image + noise * float32(deviation))


def adjust_jpeg_quality(image: tf.Tensor, quality: Number) -> tf.Tensor:
    """Compresses as a JPEG, and decodes again."""
    quality = tf.cast(quality, tf.int32)
    jpeg = tf.raw_ops.EncodeJpegVariableQuality(images=to_uint8(image), quality=quality)
    pixels = tf.io.decode_jpeg(jpeg, channels=3, dct_method="INTEGER_ACCURATE")
    return tf.cast(pixels, tf.float32)


def paint_over(image: tf.Tensor, rectangle: tf.Tensor, value: Numbers) -> tf.Tensor:
    inside = paint_rectangle(rectangle, float64(tf.shape(image)[:2]))
    return tf.where(inside, float32(value), image)
