"""Colour steps. They work on float32 0-255, before the padding is there."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import tensorflow as tf

from explorer.runtime.core.draws import Draws, Number, between, float64, is_fixed
from explorer.runtime.core.output import LUMA, mix_channels, to_uint8
from explorer.runtime.core.scene import Picture
from explorer.runtime.core.view import clamp, round_down, round_nearest, round_up


def recolour(
    picture: Picture, draws: Draws, probability: Number, change: Callable[[tf.Tensor], tf.Tensor]
) -> Picture:
    """Applies `change` to the float32 image, with a probability."""
    if picture.image is None:
        return picture
    image = tf.cast(picture.image, tf.float32)
    if is_fixed(probability, 1):
        changed = change(image)
    else:
        changed = tf.cond(draws.chance(probability), lambda: change(image), lambda: image)
    changed.set_shape([None, None, 3])
    return picture._replace(image=changed)


def apply_gamma(image: tf.Tensor, exponent: tf.Tensor) -> tf.Tensor:
    # exp(log(x) * g) is several times faster than pow.
    logarithm = tf.math.log(tf.maximum(image, 0.0)) * tf.cast(exponent, tf.float32)
    back_to_range = tf.cast((1 - exponent) * math.log(255), tf.float32)
    return tf.minimum(tf.exp(logarithm + back_to_range), 255.0)


def gamma(
    picture: Picture, draws: Draws, low: Number, high: Number, probability: Number = 1
) -> Picture:
    """255 * (x / 255) ** g, with g between `low` and `high`."""
    exponent = between(low, high, draws.uniform())
    return recolour(picture, draws, probability, lambda image: apply_gamma(image, exponent))


def balanced_gamma(
    picture: Picture, draws: Draws, spread: Number, probability: Number = 1
) -> Picture:
    """A gamma that brightens as much as it darkens (Pohlen et al., CVPR 2017)."""
    z = between(-spread, spread, draws.uniform()) / math.sqrt(2)
    exponent = tf.math.log(0.5 + z) / tf.math.log(0.5 - z)
    return recolour(picture, draws, probability, lambda image: apply_gamma(image, exponent))


def mean_brightness(image: tf.Tensor, real: tf.Tensor | None) -> tf.Tensor:
    """The mean luminance, padding aside."""
    luminance = mix_channels(image, [[weight] for weight in LUMA])
    # In float32 the sums would depend on the number of threads.
    if real is None:
        return tf.reduce_mean(float64(luminance))
    weights = float64(real)
    total = tf.reduce_sum(float64(luminance) * weights)
    return tf.math.divide_no_nan(total, tf.reduce_sum(weights))


def saturated(image: tf.Tensor, factor: Number) -> tf.Tensor:
    to_gray = float64([[weight] * 3 for weight in LUMA])
    return mix_channels(image, between(to_gray, tf.eye(3, dtype=tf.float64), float64(factor)))


def color_jitter(
    picture: Picture,
    draws: Draws,
    brightness: Number,
    contrast: Number,
    saturation: Number,
    hue: Number,
    probability: Number = 1,
) -> Picture:
    """Scales brightness, contrast and saturation by 1 ± their amounts, then turns the hue."""
    amounts = float64([brightness, contrast, saturation, hue]) * (2 * draws.uniform(4) - 1)
    brighter, harder, richer, turn = tf.unstack(amounts)

    def unless_zero(
        amount: tf.Tensor, image: tf.Tensor, change: Callable[[], tf.Tensor]
    ) -> tf.Tensor:
        return tf.cond(amount != 0, lambda: tf.clip_by_value(change(), 0.0, 255.0), lambda: image)

    def with_contrast(image: tf.Tensor) -> tf.Tensor:
        level = tf.cast(-harder * mean_brightness(image, picture.real), tf.float32)
        return image * tf.cast(1 + harder, tf.float32) + level

    def jitter(image: tf.Tensor) -> tf.Tensor:
        lit = unless_zero(brighter, image, lambda: image * tf.cast(1 + brighter, tf.float32))
        hard = unless_zero(harder, lit, lambda: with_contrast(lit))
        rich = unless_zero(richer, hard, lambda: saturated(hard, 1 + richer))
        delta = tf.cast(turn, tf.float32)
        return unless_zero(turn, rich, lambda: tf.raw_ops.AdjustHue(images=rich, delta=delta))

    return recolour(picture, draws, probability, jitter)


def grayscale(picture: Picture, draws: Draws, probability: Number = 1) -> Picture:
    """Puts the luminance in all three channels."""
    return recolour(picture, draws, probability, lambda image: saturated(image, 0))


def gaussian_blur(
    picture: Picture, draws: Draws, low: Number, high: Number, probability: Number = 1
) -> Picture:
    """Blurs with a sigma between `low` and `high`, out to three sigmas, mirroring at the edges."""
    sigma = tf.maximum(between(low, high, draws.uniform()), 1e-3)
    radius = round_up(3 * sigma)
    weights = tf.exp(-0.5 * tf.square(tf.range(-radius, radius + 1) / sigma))
    taps = tf.tile(tf.cast(weights / tf.reduce_sum(weights), tf.float32)[:, None, None], [1, 3, 1])
    margin = tf.cast(radius, tf.int32)

    def blur(image: tf.Tensor) -> tf.Tensor:
        for axis in (0, 1):
            last = tf.shape(image)[axis] - 1
            # tf.pad cannot mirror further than the image is wide.
            places = tf.range(-margin, last + margin + 1) % tf.maximum(2 * last, 1)
            image = tf.gather(image, last - tf.abs(last - places), axis=axis)
            kernel = tf.expand_dims(taps, 1 - axis)
            image = tf.nn.depthwise_conv2d(image[None], kernel, [1, 1, 1, 1], "VALID")[0]
        return tf.minimum(image, 255.0)

    return recolour(picture, draws, probability, blur)


def gaussian_noise(
    picture: Picture, draws: Draws, low: Number, high: Number, probability: Number = 1
) -> Picture:
    """Adds noise with a standard deviation between `low` and `high` levels, in training."""
    deviation = tf.cast(between(low, high, draws.uniform()), tf.float32)

    def add_noise(image: tf.Tensor) -> tf.Tensor:
        noise = tf.random.stateless_normal(tf.shape(image), draws.of("noise").seed())
        return tf.clip_by_value(image + noise * deviation, 0.0, 255.0)

    return recolour(picture, draws, probability, add_noise) if draws.training else picture


def jpeg_quality(
    picture: Picture, draws: Draws, low: Number, high: Number, probability: Number = 1
) -> Picture:
    """Compresses as a JPEG with a quality between `low` and `high`, and decodes again."""
    quality = tf.cast(round_nearest(between(low, high, draws.uniform())), tf.int32)

    def compress(image: tf.Tensor) -> tf.Tensor:
        jpeg = tf.raw_ops.EncodeJpegVariableQuality(images=to_uint8(image), quality=quality)
        pixels = tf.io.decode_jpeg(jpeg, channels=3, dct_method="INTEGER_ACCURATE")
        return tf.cast(pixels, tf.float32)

    return recolour(picture, draws, probability, compress)


def draw_patch(draws: Draws, size: tf.Tensor, patch_size: tf.Tensor) -> tf.Tensor:
    """A rectangle of whole pixels that lies within `size`."""
    patch_size = clamp(round_nearest(patch_size), 0, size)
    slack = size - patch_size
    share = draws.of("position").uniform(2)
    start = tf.minimum(round_down((slack + int(draws.training)) * share), slack)
    return tf.stack([start, start + patch_size])


def within_patch(patch: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """HxWx1 booleans."""
    rows, columns = (
        (tf.range(size[axis]) >= patch[0, axis]) & (tf.range(size[axis]) < patch[1, axis])
        for axis in (0, 1)
    )
    return rows[:, None, None] & columns[None, :, None]


def erase(
    picture: Picture,
    draws: Draws,
    scale: Number,
    ratio: Number,
    value: Number = 0,
    probability: Number = 1,
) -> Picture:
    """Paints over a rectangle of random area and aspect ratio. Boxes and mask stay."""
    area_share, ratio_share = tf.unstack(draws.uniform(2))
    narrowest, widest = tf.unstack(tf.math.log(float64(ratio)))
    shape = tf.exp(between(narrowest, widest, ratio_share) * float64([-1, 1]))

    def paint_over(image: tf.Tensor) -> tf.Tensor:
        size = float64(tf.shape(image)[:2])
        patch_area = tf.reduce_prod(size) * between(scale[0], scale[1], area_share)
        patch = draw_patch(draws, size, tf.sqrt(patch_area * shape))
        return tf.where(within_patch(patch, size), tf.cast(float64(value), tf.float32), image)

    return recolour(picture, draws, probability, paint_over)


def one_of(
    picture: Picture,
    draws: Draws,
    steps: Sequence[Callable[[Picture], Picture]],
    probability: Number = 1,
) -> Picture:
    """Applies one of the steps, each as likely as the others."""
    if not steps:
        return picture
    choice = tf.cast(draws.uniform() * len(steps), tf.int32)

    def apply_choice(image: tf.Tensor) -> tf.Tensor:
        start = picture._replace(image=image)
        return tf.switch_case(choice, [lambda step=step: step(start).image for step in steps])

    return recolour(picture, draws, probability, apply_choice)
