"""Plain functions of an HxWxC image from 0 to 255. None of them draws anything.

Each takes uint8 or float32, and gives the same. Most are written for float32, and get the other
from a decorator.
"""

from __future__ import annotations

import math

import tensorflow as tf

from ..core.byte_kernels import by_level, by_pixel
from ..core.compiling import larger, pointwise, smaller, traced_once
from ..core.numbers import Number, Numbers, Pair, float32, float64, round_up
from ..core.pixels import LUMA, choose_pixels, clip_levels, look_up_levels, to_uint8


def replace_unweighted(pixels: tf.Tensor, weights: tf.Tensor | None, value: Number) -> tf.Tensor:
    """Puts `value` in the pixels whose HxWx1 weight is 0."""
    return pixels if weights is None else choose_pixels(tf.equal(weights, 0), value, pixels)


@traced_once
def channel_means(image: tf.Tensor, weights: tf.Tensor | None = None) -> tf.Tensor:
    """The float64 mean of each channel, over the pixels whose HxWx1 weight is not 0."""
    rows = tf.reshape(replace_unweighted(image, weights, 0), [tf.shape(image)[0], -1])
    # In float32 the sums would depend on the number of threads.
    columns = tf.reduce_sum(tf.cast(rows, tf.int32 if rows.dtype == tf.uint8 else tf.float64), 0)
    sums = tf.reduce_sum(tf.reshape(float64(columns), [-1, image.shape[2]]), 0)
    count = tf.size(image) // image.shape[2]
    if weights is not None:
        count = tf.reduce_sum(tf.cast(weights, tf.int32))
    return tf.math.divide_no_nan(sums, float64(count))


def mean_brightness(image: tf.Tensor, weights: tf.Tensor | None = None) -> tf.Tensor:
    """The mean luminance, or mean of the bands, over the pixels whose HxWx1 weight is not 0."""
    means = channel_means(image, weights)
    return tf.reduce_sum(means * float64(LUMA)) if image.shape[2] == 3 else tf.reduce_mean(means)


@by_level
def adjust_gamma(image: tf.Tensor, gamma: Number) -> tf.Tensor:
    """255 * (x / 255) ** gamma"""
    # exp(log(x) * g) is several times faster than pow.
    logarithm = tf.math.log(tf.maximum(image, 0.0)) * float32(gamma)
    back_to_range = float32((1 - float64(gamma)) * math.log(255))
    return tf.minimum(tf.exp(logarithm + back_to_range), 255.0)


@by_level
def adjust_gain(image: tf.Tensor, gain: Numbers, shift: Numbers) -> tf.Tensor:
    """x * gain + shift, with one number or one for each channel."""
    return clip_levels(image * float32(gain) + float32(shift))


def adjust_brightness(image: tf.Tensor, factor: Number) -> tf.Tensor:
    return adjust_gain(image, factor, 0)


def adjust_contrast(image: tf.Tensor, factor: Number, pivot: Number) -> tf.Tensor:
    """Scales each value's distance from the level `pivot`."""
    return adjust_gain(image, factor, (1 - float64(factor)) * float64(pivot))


def adjust_invert(image: tf.Tensor) -> tf.Tensor:
    return 255 - image


@by_pixel
def adjust_saturation(image: tf.Tensor, factor: Number) -> tf.Tensor:
    """Scales each pixel's distance from its own luminance."""
    red, green, blue = map(tf.multiply, tf.split(image, 3, 2), LUMA)
    return clip_levels(image * float32(factor) + (red + green + blue) * float32(1 - factor))


def rotate_hue(image: tf.Tensor, turns: Number) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Returns value, chroma, and a depth for each channel: it is value - chroma * depth."""
    red, green, blue = tf.split(image, 3, 2)
    value = larger(larger(red, green), blue)
    chroma = value - smaller(smaller(red, green), blue)
    beyond_red = tf.where(tf.equal(value, green), 2 * chroma + blue - red, 4 * chroma + red - green)
    hue = tf.where(tf.equal(value, red), green - blue, beyond_red) / larger(chroma, 1e-9)
    sixths = hue + float32(6 * turns + float64([5, 3, 1]))
    sixths -= 6 * tf.floor(sixths * (1 / 6))
    return value, chroma, smaller(larger(smaller(sixths, 4 - sixths), 0.0), 1.0)


@by_pixel
def adjust_hue(image: tf.Tensor, turns: Number) -> tf.Tensor:
    value, chroma, depths = rotate_hue(image, turns)
    return clip_levels(value - chroma * depths)


@by_pixel
def adjust_hsv(image: tf.Tensor, turns: Number, gains: Pair, shifts: Pair) -> tf.Tensor:
    """Turns the hue. Saturation and value, from 0 to 255, each get a gain and a shift."""
    value, chroma, depths = rotate_hue(clip_levels(image), turns)
    gain, shift = float32(gains), float32(shifts)
    saturation = clip_levels(255 * chroma / larger(value, 1e-9) * gain[0] + shift[0])
    new_value = clip_levels(value * gain[1] + shift[1])
    # Gray has no hue to saturate.
    new_chroma = tf.where(chroma < 0.5, 0.0, new_value * saturation * (1 / 255))
    return clip_levels(new_value - new_chroma * depths)


@pointwise
def adjust_channels(image: tf.Tensor, order: Numbers) -> tf.Tensor:
    # A choice among the channels is vectorised, and a gather is not.
    first, *others = tf.split(image, image.shape[2], 2)
    result = tf.broadcast_to(first, tf.shape(image))
    for number, channel in enumerate(others, 1):
        result = tf.where(tf.equal(order, number), channel, result)
    return result


@by_level
def adjust_solarize(image: tf.Tensor, threshold: Number) -> tf.Tensor:
    """Inverts the values whose nearest level is `threshold` or more."""
    return tf.where(image >= float32(round_up(float64(threshold)) - 0.5), 255.0 - image, image)


@by_level
def adjust_shadows(image: tf.Tensor, shift: Number) -> tf.Tensor:
    """Adds `shift` to the values below 128, as timm's SolarizeAdd does."""
    return tf.where(image < 127.5, clip_levels(image + float32(shift)), image)


@by_level
def adjust_posterize(image: tf.Tensor, bits: Number) -> tf.Tensor:
    """Keeps the highest `bits` bits of each level, from 0 to 8."""
    dropped = 8 - tf.cast(bits, tf.int32)
    width = tf.cast(tf.bitwise.left_shift(1, dropped), tf.float32)
    return tf.floor((image + 0.5) / width) * width


def adjust_auto_contrast(image: tf.Tensor, weights: tf.Tensor | None = None) -> tf.Tensor:
    """Stretches each channel to 0-255, going by the pixels whose HxWx1 weight is not 0."""
    low, high = (
        float64(end(end(replace_unweighted(image, weights, other), 0), 0))
        for end, other in [(tf.reduce_min, 255), (tf.reduce_max, 0)]
    )
    is_flat = high - low < 0.5  # or rounding errors would be stretched
    gain = tf.where(is_flat, float64(1), 255 / tf.maximum(high - low, 0.5))
    return adjust_gain(image, gain, tf.where(is_flat, float64(0), -low * gain))


@pointwise
def histogram_bins(image: tf.Tensor) -> tf.Tensor:
    """Returns each byte's bin in one histogram of all channels: level + 256 * channel."""
    return tf.cast(image, tf.int32) + 256 * tf.range(image.shape[2])


def adjust_equalize(
    image: tf.Tensor, weights: tf.Tensor | None = None, method: str = "pillow"
) -> tf.Tensor:
    """Flattens each channel's histogram, of the pixels whose HxWx1 weight is not 0."""
    channels, levels = image.shape[2], to_uint8(image)
    bins = replace_unweighted(histogram_bins(levels), weights, 256 * channels)
    counts = tf.raw_ops.Bincount(arr=bins, size=256 * channels, weights=tf.zeros([0], tf.int32))
    counts = float64(tf.reshape(counts, [channels, 256]))
    up_to, total = tf.cumsum(counts, 1), tf.reduce_sum(counts, 1, keepdims=True)
    if method == "pillow":
        below_last = tf.reduce_max(tf.where(up_to < total, up_to, 0), 1, keepdims=True)
        divisor = below_last // 255
        table = (up_to - counts + divisor // 2) // tf.maximum(divisor, 1)
    else:
        first = tf.reduce_min(tf.where(up_to > 0, up_to, total), 1, keepdims=True)
        divisor = total - first
        table = tf.round((up_to - first) * 255 / tf.maximum(divisor, 1))
    table = tf.where(divisor > 0, table, float64(tf.range(256)))
    table = to_uint8(float32(tf.transpose(table)))
    return tf.cast(look_up_levels(levels, table), image.dtype)


def adjust_jpeg_quality(image: tf.Tensor, quality: Number) -> tf.Tensor:
    """Compresses as a JPEG, and decodes again."""
    quality = tf.cast(quality, tf.int32)
    jpeg = tf.raw_ops.EncodeJpegVariableQuality(images=to_uint8(image), quality=quality)
    pixels = tf.io.decode_jpeg(jpeg, channels=3, dct_method="INTEGER_ACCURATE")
    return tf.cast(pixels, image.dtype)
