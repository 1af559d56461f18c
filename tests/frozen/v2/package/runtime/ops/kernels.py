"""Plain functions of an HxWxC float32 image from 0 to 255. None of them draws anything."""

from __future__ import annotations

import math

import tensorflow as tf

from ..core.numbers import Number, Numbers, Pair, between, float32, float64, round_up
from ..core.pixels import LUMA, mix_channels, to_luminance, to_uint8
from ..core.rectangles import paint_rectangle


def clip_levels(image: tf.Tensor) -> tf.Tensor:
    return tf.clip_by_value(image, 0.0, 255.0)


def mean_brightness(image: tf.Tensor, weights: tf.Tensor | None = None) -> tf.Tensor:
    """The mean luminance, or mean of the bands, over the pixels whose HxWx1 weight is not 0."""
    is_rgb = image.shape[2] == 3
    # In float32 the sums would depend on the number of threads.
    luminance = float64(to_luminance(image) if is_rgb else tf.reduce_mean(image, 2, keepdims=True))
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


def adjust_gain(image: tf.Tensor, gain: Numbers, shift: Numbers) -> tf.Tensor:
    """x * gain + shift, with one number or one for each channel."""
    return clip_levels(image * float32(gain) + float32(shift))


def adjust_hsv(image: tf.Tensor, turns: Number, gains: Pair, shifts: Pair) -> tf.Tensor:
    """Turns the hue. Saturation and value, from 0 to 255, each get a gain and a shift."""
    red, green, blue = tf.unstack(adjust_hue(image, turns), 3, axis=2)
    value = tf.maximum(tf.maximum(red, green), blue)
    chroma = value - tf.minimum(tf.minimum(red, green), blue)
    saturation = adjust_gain(255 * tf.math.divide_no_nan(chroma, value), gains[0], shifts[0])
    new_value = adjust_gain(value, gains[1], shifts[1])
    # The hue stays while the channels' distances from the largest keep their ratio. Gray has none.
    stretch = tf.where(chroma < 0.5, 0.0, new_value * saturation / (255 * tf.maximum(chroma, 0.5)))
    return clip_levels(tf.stack([new_value - (value - c) * stretch for c in (red, green, blue)], 2))


def mirrored_places(length: tf.Tensor, before: Number, after: Number) -> tf.Tensor:
    """The indices of an axis that goes on beyond its ends, without repeating the last pixel."""
    # tf.pad cannot mirror further than the image is wide.
    last = length - 1
    places = tf.range(-tf.cast(before, tf.int32), length + tf.cast(after, tf.int32))
    return last - tf.abs(last - places % tf.maximum(2 * last, 1))


def convolve(image: tf.Tensor, weights: tf.Tensor, axes: tuple[int, ...] = (0, 1)) -> tf.Tensor:
    """Filters each channel with a matrix of odd sides, mirroring at the edges of `axes`."""
    for axis in axes:
        margin = tf.shape(weights)[axis] // 2
        image = tf.gather(image, mirrored_places(tf.shape(image)[axis], margin, margin), axis=axis)
    kernel = tf.tile(float32(weights)[:, :, None, None], [1, 1, image.shape[2], 1])
    return tf.nn.depthwise_conv2d(image[None], kernel, [1, 1, 1, 1], "VALID")[0]


def adjust_blur(image: tf.Tensor, sigma: Number, size: Number | None = None) -> tf.Tensor:
    """A Gaussian blur out to three sigmas, or within an odd `size`, mirroring at the edges."""
    sigma = tf.maximum(float64(sigma), 1e-3)
    radius = round_up(3 * sigma) if size is None else float64(size) // 2
    weights = tf.exp(-0.5 * tf.square(tf.range(-radius, radius + 1) / sigma))
    weights /= tf.reduce_sum(weights)
    image = convolve(convolve(image, weights[:, None], (0,)), weights[None, :], (1,))
    return tf.minimum(image, 255.0)


def adjust_sharpness(image: tf.Tensor, factor: Number, lightness: Number = 1) -> tf.Tensor:
    """Pillow's: 0 smooths, 1 changes nothing, 2 sharpens. The outermost pixels stay as they are.

    A `lightness` below 1 darkens as it sharpens, like Albumentations'.
    """
    amount = (float64(factor) - 1) / 13
    centre = float64([[0, 0, 0], [0, 1, 0], [0, 0, 0]])
    weights = float32(centre * (1 + amount * (8 + float64(lightness))) - amount)
    kernel = tf.tile(weights[:, :, None, None], [1, 1, image.shape[2], 1])
    sharp = tf.nn.depthwise_conv2d(image[None], kernel, [1, 1, 1, 1], "SAME")[0]
    size = float64(tf.shape(image)[:2])
    inner = paint_rectangle(tf.stack([float64([1, 1]), size - 1]), size)
    return tf.where(inner, clip_levels(sharp), image)


def adjust_invert(image: tf.Tensor) -> tf.Tensor:
    return 255.0 - image


def adjust_solarize(image: tf.Tensor, threshold: Number) -> tf.Tensor:
    """Inverts the values whose nearest level is `threshold` or more."""
    return tf.where(image >= float32(round_up(float64(threshold)) - 0.5), 255.0 - image, image)


def adjust_posterize(image: tf.Tensor, bits: Number) -> tf.Tensor:
    """Keeps the highest `bits` bits of each level, from 0 to 8."""
    dropped = 8 - tf.cast(bits, tf.int32)
    width = tf.cast(tf.bitwise.left_shift(1, dropped), tf.float32)
    return tf.floor((image + 0.5) / width) * width


def adjust_auto_contrast(image: tf.Tensor, weights: tf.Tensor | None = None) -> tf.Tensor:
    """Stretches each channel to 0-255, going by the pixels whose HxWx1 weight is not 0."""
    hidden = 0.0 if weights is None else tf.where(float64(weights) > 0, 0.0, 256.0)
    low, high = tf.reduce_min(image + hidden, [0, 1]), tf.reduce_max(image - hidden, [0, 1])
    is_flat = high - low < 0.5  # or rounding errors would be stretched
    gain = tf.where(is_flat, 1.0, 255 / tf.maximum(high - low, 0.5))
    return clip_levels((image - tf.where(is_flat, 0.0, low)) * gain)


def adjust_equalize(
    image: tf.Tensor, weights: tf.Tensor | None = None, method: str = "pillow"
) -> tf.Tensor:
    """Flattens each channel's histogram, of the pixels whose HxWx1 weight is not 0."""
    channels = image.shape[2]
    bins = tf.cast(to_uint8(image), tf.int32) + 256 * tf.range(channels)
    counted = bins if weights is None else tf.where(float64(weights) > 0, bins, -1)
    counts = tf.math.unsorted_segment_sum(tf.ones_like(bins), counted, 256 * channels)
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
    return tf.gather(tf.reshape(clip_levels(float32(table)), [-1]), bins)


def adjust_noise(
    image: tf.Tensor, deviation: Number, seed: tf.Tensor, per_channel: bool = True
) -> tf.Tensor:
    noise = tf.random.stateless_normal(tf.shape(image if per_channel else image[:, :, :1]), seed)
    return clip_levels(image + noise * float32(deviation))


def adjust_jpeg_quality(image: tf.Tensor, quality: Number) -> tf.Tensor:
    """Compresses as a JPEG, and decodes again."""
    quality = tf.cast(quality, tf.int32)
    jpeg = tf.raw_ops.EncodeJpegVariableQuality(images=to_uint8(image), quality=quality)
    pixels = tf.io.decode_jpeg(jpeg, channels=3, dct_method="INTEGER_ACCURATE")
    return tf.cast(pixels, tf.float32)


def paint_over(image: tf.Tensor, rectangles: tf.Tensor, value: Numbers) -> tf.Tensor:
    """Paints Nx2x2 rectangles with a level, a colour or another image."""

    def spanned(axis: int) -> tf.Tensor:
        places = float64(tf.range(tf.shape(image)[axis]))
        is_within = (places >= rectangles[:, :1, axis]) & (places < rectangles[:, 1:, axis])
        return tf.cast(is_within, tf.float32)

    inside = tf.matmul(spanned(0), spanned(1), transpose_a=True) > 0
    return tf.where(inside[:, :, None], float32(value), image)
