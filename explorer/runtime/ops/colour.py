"""Colour steps: each draws its numbers, and hands a kernel to `adjust_images`."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import tensorflow as tf

from ..core.draws import Draws
from ..core.numbers import Number, Pair, between, float64, round_nearest
from ..core.render import render
from ..core.scene import Scene
from ..core.values import adjust_images, image_coverage
from .kernels import (
    adjust_brightness,
    adjust_channels,
    adjust_contrast,
    adjust_gain,
    adjust_gamma,
    adjust_hsv,
    adjust_hue,
    adjust_jpeg_quality,
    adjust_saturation,
    channel_means,
    mean_brightness,
)
from .noise import adjust_noise


def integer_between(low: Number, high: Number, share: tf.Tensor) -> tf.Tensor:
    """A whole number from `low` to `high`, each as likely as the others."""
    return tf.minimum(tf.floor(between(low, float64(high) + 1, share)), float64(high))


def adjust_with_coverage(
    scene: Scene,
    change: Callable[[tf.Tensor, tf.Tensor | None], tf.Tensor],
    happens: bool | tf.Tensor,
    **drawn: Any,
) -> Scene:
    """Like `adjust_images`, but `change` also gets the coverage, to leave padding uncounted."""
    scene = render(scene)
    return adjust_images(
        scene, lambda image: change(image, image_coverage(scene, image)), happens, **drawn
    )


def gamma(scene: Scene, draws: Draws, low: Number, high: Number, probability: Number = 1) -> Scene:
    """255 * (x / 255) ** g, with g between `low` and `high`."""
    exponent = between(low, high, draws.uniform())
    return adjust_images(
        scene, lambda x: adjust_gamma(x, exponent), draws.happens(probability), gamma=exponent
    )


def balanced_gamma(scene: Scene, draws: Draws, spread: Number, probability: Number = 1) -> Scene:
    """A gamma that brightens as much as it darkens (Pohlen et al., CVPR 2017)."""
    z = between(-spread, spread, draws.uniform()) / math.sqrt(2)
    exponent = tf.math.log(0.5 + z) / tf.math.log(0.5 - z)
    return adjust_images(
        scene, lambda x: adjust_gamma(x, exponent), draws.happens(probability), gamma=exponent
    )


def draw_jitter_order(draws: Draws, order: str) -> tf.Tensor:
    if order == "random":
        return tf.argsort(draws.uniform(4), stable=True)
    return tf.where(draws.uniform() <= 0.5, [0, 1, 2, 3], [0, 2, 3, 1])


def color_jitter(
    scene: Scene,
    draws: Draws,
    brightness: Number,
    contrast: Number,
    saturation: Number,
    hue: Number,
    probability: Number = 1,
    order: str = "fixed",
    each: Number = 1,
) -> Scene:
    """Scales brightness, contrast and saturation by 1 ± their amounts, and turns the hue."""
    amounts = float64([brightness, contrast, saturation, hue]) * (2 * draws.uniform(4) - 1)
    amounts = tf.where(draws.of("each").chance([each] * 4), amounts, 0)
    brightness_change, contrast_change, saturation_change, hue_shift = tf.unstack(amounts)

    def jitter(image: tf.Tensor, covered: tf.Tensor | None) -> tf.Tensor:
        is_rgb = image.shape[2] == 3
        changes = [
            lambda x: adjust_brightness(x, 1 + brightness_change),
            lambda x: adjust_contrast(x, 1 + contrast_change, mean_brightness(x, covered)),
            lambda x: adjust_saturation(x, 1 + saturation_change) if is_rgb else x,
            lambda x: adjust_hue(x, hue_shift) if is_rgb else x,
        ]
        if order == "fixed":
            for amount, change in zip(
                (brightness_change, contrast_change, saturation_change, hue_shift),
                changes,
                strict=True,
            ):
                unchanged = partial(tf.identity, image)
                image = tf.cond(amount != 0, partial(change, image), unchanged)
            return image
        turns = draw_jitter_order(draws.of("order"), order)
        turns = tf.boolean_mask(turns, tf.gather(amounts, turns) != 0)
        shape = tf.TensorShape([None, None, image.shape[2]])

        def change_next(done: tf.Tensor, x: tf.Tensor) -> list[tf.Tensor]:
            changed = tf.switch_case(turns[done], [partial(change, x) for change in changes])
            return [done + 1, tf.ensure_shape(changed, shape)]

        return tf.while_loop(
            lambda done, _: done < tf.size(turns),
            change_next,
            [tf.constant(0), image],
            [tf.TensorShape([]), shape],
        )[1]

    return adjust_with_coverage(
        scene,
        jitter,
        draws.happens(probability),
        brightness=brightness_change,
        contrast=contrast_change,
        saturation=saturation_change,
        hue=hue_shift,
    )


def brightness_contrast(
    scene: Scene,
    draws: Draws,
    brightness: Pair,
    contrast: Pair,
    relative_to: str = "white",
    per_channel: bool = False,
    probability: Number = 1,
    pivot: str = "black",
) -> Scene:
    """x * (1 + contrast) + brightness * 255, or times the image's mean in place of 255."""

    scene = render(scene)

    def draw_amounts(image: tf.Tensor) -> list[tf.Tensor]:
        shares = draws.uniform(2, image.shape[2]) if per_channel else draws.uniform(2)
        return [
            between(brightness[0], brightness[1], shares[0]),
            between(contrast[0], contrast[1], shares[1]),
        ]

    def change(image: tf.Tensor, covered: tf.Tensor | None) -> tf.Tensor:
        added, stretch = draw_amounts(image)
        unit = 255
        if relative_to == "mean":
            unit = tf.reduce_mean(channel_means(image, covered))
        shift, gain = unit * added, 1 + stretch
        if pivot == "mean":
            shift += (1 - gain) * channel_means(image, covered)
        return adjust_gain(image, gain, shift)

    return adjust_with_coverage(
        scene,
        change,
        draws.happens(probability),
        brightness=lambda: draw_amounts(scene.planes["image"].pixels)[0],
        contrast=lambda: draw_amounts(scene.planes["image"].pixels)[1],
    )


def hsv_jitter(
    scene: Scene,
    draws: Draws,
    hue: Pair,
    saturation: Pair,
    value: Pair,
    mode: str = "scale",
    probability: Number = 1,
) -> Scene:
    """Turns the hue. Saturation and value are scaled by 1 + their amounts, or shifted by them."""
    lows, highs = zip(hue, saturation, value, strict=True)
    hue_shift, saturation_change, brightness_change = tf.unstack(
        between(lows, highs, draws.uniform(3))
    )
    gains, shifts = (1 + saturation_change, 1 + brightness_change), (0, 0)
    if mode == "shift":
        gains, shifts = (1, 1), (255 * saturation_change, 255 * brightness_change)
    return adjust_images(
        scene,
        lambda x: adjust_hsv(x, hue_shift, gains, shifts),
        draws.happens(probability),
        hue=hue_shift,
        saturation=saturation_change,
        value=brightness_change,
    )


def channel_shuffle(scene: Scene, draws: Draws, probability: Number = 1) -> Scene:
    """Puts the channels in a random order."""

    scene = render(scene)

    def draw_order(image: tf.Tensor) -> tf.Tensor:
        return tf.argsort(draws.uniform(image.shape[2]), stable=True)

    return adjust_images(
        scene,
        lambda x: adjust_channels(x, draw_order(x)),
        draws.happens(probability),
        order=lambda: draw_order(scene.planes["image"].pixels),
    )


def grayscale(
    scene: Scene, draws: Draws, probability: Number = 1, strength: Pair = (1, 1)
) -> Scene:
    """Moves all three channels towards the luminance. A `strength` of 1 goes all the way."""
    share, happens = between(strength[0], strength[1], draws.uniform()), draws.happens(probability)
    return adjust_images(scene, lambda x: adjust_saturation(x, 1 - share), happens, strength=share)


def gaussian_noise(
    scene: Scene,
    draws: Draws,
    low: Number,
    high: Number,
    probability: Number = 1,
    per_channel: bool = True,
) -> Scene:
    """Adds noise with a standard deviation between `low` and `high` levels."""
    deviation, seed = between(low, high, draws.uniform()), draws.repeatable().of("noise").seed()
    happens = draws.happens(probability)
    return adjust_images(
        scene, lambda x: adjust_noise(x, deviation, seed, per_channel), happens, deviation=deviation
    )


def jpeg_quality(
    scene: Scene, draws: Draws, low: Number, high: Number, probability: Number = 1
) -> Scene:
    """Adds the artefacts of a JPEG with a quality between `low` and `high`."""
    quality = round_nearest(between(low, high, draws.uniform()))
    return adjust_images(
        scene,
        lambda x: adjust_jpeg_quality(x, quality),
        draws.happens(probability),
        quality=quality,
    )
