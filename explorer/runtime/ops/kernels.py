"""Plain functions of an HxWxC float32 image from 0 to 255. None of them draws anything."""

from __future__ import annotations

import math

import tensorflow as tf

from ..core.compiling import pointwise, traced_once
from ..core.numbers import Number, Numbers, Pair, clamp, float32, float64, round_up
from ..core.pixels import LUMA, along_each_axis, choose_pixels, clip_levels, to_luminance, to_uint8
from ..core.rectangles import paint_rectangle


@traced_once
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


@pointwise
def adjust_saturation(image: tf.Tensor, factor: Number) -> tf.Tensor:
    """Scales each pixel's distance from its own luminance."""
    red, green, blue = map(tf.multiply, tf.split(image, 3, 2), LUMA)
    return clip_levels(image * float32(factor) + (red + green + blue) * float32(1 - factor))


def rotate_hue(image: tf.Tensor, turns: Number) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Returns value, chroma, and a depth for each channel: it is value - chroma * depth."""
    red, green, blue = tf.split(image, 3, 2)
    value = tf.maximum(tf.maximum(red, green), blue)
    chroma = value - tf.minimum(tf.minimum(red, green), blue)
    beyond_red = tf.where(tf.equal(value, green), 2 * chroma + blue - red, 4 * chroma + red - green)
    hue = tf.where(tf.equal(value, red), green - blue, beyond_red) / tf.maximum(chroma, 1e-9)
    sixths = hue + float32(6 * turns + float64([5, 3, 1]))
    sixths -= 6 * tf.floor(sixths * (1 / 6))
    return value, chroma, clamp(tf.minimum(sixths, 4 - sixths), 0.0, 1.0)


@pointwise
def adjust_hue(image: tf.Tensor, turns: Number) -> tf.Tensor:
    value, chroma, depths = rotate_hue(image, turns)
    return clip_levels(value - chroma * depths)


@pointwise
def adjust_gain(image: tf.Tensor, gain: Numbers, shift: Numbers) -> tf.Tensor:
    """x * gain + shift, with one number or one for each channel."""
    return clip_levels(image * float32(gain) + float32(shift))


@pointwise
def adjust_hsv(image: tf.Tensor, turns: Number, gains: Pair, shifts: Pair) -> tf.Tensor:
    """Turns the hue. Saturation and value, from 0 to 255, each get a gain and a shift."""
    value, chroma, depths = rotate_hue(clip_levels(image), turns)
    gain, shift = float32(gains), float32(shifts)
    saturation = clip_levels(255 * chroma / tf.maximum(value, 1e-9) * gain[0] + shift[0])
    new_value = clip_levels(value * gain[1] + shift[1])
    # Gray has no hue to saturate.
    new_chroma = tf.where(chroma < 0.5, 0.0, new_value * saturation * (1 / 255))
    return clip_levels(new_value - new_chroma * depths)


@pointwise
def adjust_channels(image: tf.Tensor, order: Numbers) -> tf.Tensor:
    return tf.gather(image, tf.cast(order, tf.int32), axis=2)


def reflected_indices(length: tf.Tensor, before: Number, after: Number) -> tf.Tensor:
    """Returns the indices of an axis that is padded by reflection, without repeating the edge."""
    # tf.pad cannot mirror further than the image is wide.
    last = length - 1
    places = tf.range(-tf.cast(before, tf.int32), length + tf.cast(after, tf.int32))
    return last - tf.abs(last - places % tf.maximum(2 * last, 1))


def convolve_rows(rows: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """Filters a matrix downwards with an odd number of weights, mirroring at the edges."""
    (height, length), margin = tf.unstack(tf.shape(rows)), tf.size(weights) // 2
    longer = tf.gather(rows, reflected_indices(height, margin, margin))
    # The op is quick only across many channels, so each column becomes one.
    kernel = tf.tile(tf.reshape(float32(weights), [-1, 1, 1, 1]), [1, 1, length, 1])
    done = tf.nn.depthwise_conv2d(tf.reshape(longer, [1, -1, 1, length]), kernel, [1] * 4, "VALID")
    return tf.reshape(done, [height, length])


@traced_once
def convolve(image: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    """Filters each channel with a matrix of odd sides, mirroring at the edges."""
    (height, width, depth), count = tf.unstack(tf.shape(image)), tf.shape(weights)[1]
    left, _, right = tf.split(
        reflected_indices(width, count // 2, count // 2), [count // 2, -1, count // 2]
    )
    wider = tf.concat([tf.gather(image, left, axis=1), image, tf.gather(image, right, axis=1)], 1)
    rows = tf.reshape(wider, [height, -1])

    def add_column(at: tf.Tensor, total: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        shifted = tf.slice(rows, [0, at * depth], [height, width * depth])
        return at + 1, total + convolve_rows(shifted, weights[:, at])

    start = (0, tf.zeros([height, width * depth]))
    total = tf.while_loop(lambda at, _: at < count, add_column, start, parallel_iterations=1)[1]
    return tf.reshape(total, [height, width, image.shape[2]])


@traced_once
def convolve_both_ways(image: tf.Tensor, weights: tf.Tensor) -> tf.Tensor:
    return along_each_axis(image, lambda rows, _: convolve_rows(rows, weights))


def adjust_blur(image: tf.Tensor, sigma: Number, size: Number | None = None) -> tf.Tensor:
    """A Gaussian blur out to three sigmas, or within an odd `size`, mirroring at the edges."""
    sigma = tf.maximum(float64(sigma), 1e-3)
    radius = round_up(3 * sigma) if size is None else float64(size) // 2
    weights = tf.exp(-0.5 * tf.square(tf.range(-radius, radius + 1) / sigma))
    weights /= tf.reduce_sum(weights)
    return tf.minimum(convolve_both_ways(image, weights), 255.0)


def adjust_sharpness(image: tf.Tensor, factor: Number, lightness: Number = 1) -> tf.Tensor:
    """Pillow's: 0 smooths, 1 changes nothing, 2 sharpens. The outermost pixels stay as they are.

    A `lightness` below 1 darkens as it sharpens, like Albumentations'.
    """
    amount = (float64(factor) - 1) / 13
    centre = float64([[0, 0, 0], [0, 1, 0], [0, 0, 0]])
    weights = float32(centre * (1 + amount * (8 + float64(lightness))) - amount)
    size = float64(tf.shape(image)[:2])
    inner = paint_rectangle(tf.stack([float64([1, 1]), size - 1]), size)
    return choose_pixels(inner, clip_levels(convolve(image, weights)), image)


def adjust_invert(image: tf.Tensor) -> tf.Tensor:
    return 255.0 - image


@pointwise
def adjust_solarize(image: tf.Tensor, threshold: Number) -> tf.Tensor:
    """Inverts the values whose nearest level is `threshold` or more."""
    return tf.where(image >= float32(round_up(float64(threshold)) - 0.5), 255.0 - image, image)


@pointwise
def adjust_shadows(image: tf.Tensor, shift: Number) -> tf.Tensor:
    """Adds `shift` to the values below 128, as timm's SolarizeAdd does."""
    return tf.where(image < 127.5, clip_levels(image + float32(shift)), image)


def adjust_posterize(image: tf.Tensor, bits: Number) -> tf.Tensor:
    """Keeps the highest `bits` bits of each level, from 0 to 8."""
    dropped = 8 - tf.cast(bits, tf.int32)
    width = tf.cast(tf.bitwise.left_shift(1, dropped), tf.float32)
    return tf.floor((image + 0.5) / width) * width


def replace_unweighted(pixels: tf.Tensor, weights: tf.Tensor, value: Number) -> tf.Tensor:
    """Puts `value` in the pixels whose HxWx1 weight is 0."""
    return choose_pixels(tf.logical_not(tf.cast(weights, tf.bool)), value, pixels)


@pointwise
def stretch_levels(image: tf.Tensor, low: Numbers, gain: Numbers) -> tf.Tensor:
    return clip_levels((image - float32(low)) * float32(gain))


def adjust_auto_contrast(image: tf.Tensor, weights: tf.Tensor | None = None) -> tf.Tensor:
    """Stretches each channel to 0-255, going by the pixels whose HxWx1 weight is not 0."""
    low, high = (
        end(end(image if weights is None else replace_unweighted(image, weights, other), 0), 0)
        for end, other in [(tf.reduce_min, 256), (tf.reduce_max, -1)]
    )
    is_flat = high - low < 0.5  # or rounding errors would be stretched
    gain = tf.where(is_flat, 1.0, 255 / tf.maximum(high - low, 0.5))
    return stretch_levels(image, tf.where(is_flat, 0.0, low), gain)


@pointwise
def histogram_bins(image: tf.Tensor) -> tf.Tensor:
    """Returns each value's bin in one histogram of all channels: level + 256 * channel."""
    return tf.cast(to_uint8(image), tf.int32) + 256 * tf.range(image.shape[2])


@pointwise
def look_up_levels(bins: tf.Tensor, table: Numbers) -> tf.Tensor:
    return tf.gather(clip_levels(float32(table)), bins)


def adjust_equalize(
    image: tf.Tensor, weights: tf.Tensor | None = None, method: str = "pillow"
) -> tf.Tensor:
    """Flattens each channel's histogram, of the pixels whose HxWx1 weight is not 0."""
    channels = image.shape[2]
    bins = histogram_bins(image)
    counted = bins if weights is None else replace_unweighted(bins, weights, -1)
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
    return look_up_levels(bins, tf.reshape(table, [256 * channels]))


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
