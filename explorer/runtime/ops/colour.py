"""Colour steps: each draws its numbers, and hands a kernel to `recolour`."""

from __future__ import annotations

import math
from collections.abc import Callable

import tensorflow as tf

from ..core.draws import Draws
from ..core.numbers import Number, Numbers, Pair, between, float64, round_nearest
from ..core.render import COVERAGE, render
from ..core.scene import Scene
from ..core.values import recolour
from .cropping import draw_patch
from .kernels import (
    adjust_blur,
    adjust_brightness,
    adjust_contrast,
    adjust_gamma,
    adjust_hue,
    adjust_jpeg_quality,
    adjust_noise,
    adjust_saturation,
    mean_brightness,
    paint_over,
)


def gamma(scene: Scene, draws: Draws, low: Number, high: Number, probability: Number = 1) -> Scene:
    """255 * (x / 255) ** g, with g between `low` and `high`."""
    exponent = between(low, high, draws.uniform())
    return recolour(scene, lambda x: adjust_gamma(x, exponent), draws.happens(probability))


def balanced_gamma(scene: Scene, draws: Draws, spread: Number, probability: Number = 1) -> Scene:
    """A gamma that brightens as much as it darkens (Pohlen et al., CVPR 2017)."""
    z = between(-spread, spread, draws.uniform()) / math.sqrt(2)
    exponent = tf.math.log(0.5 + z) / tf.math.log(0.5 - z)
    return recolour(scene, lambda x: adjust_gamma(x, exponent), draws.happens(probability))


def color_jitter(
    scene: Scene,
    draws: Draws,
    brightness: Number,
    contrast: Number,
    saturation: Number,
    hue: Number,
    probability: Number = 1,
) -> Scene:
    """Scales brightness, contrast and saturation by 1 ± their amounts, then turns the hue."""
    amounts = float64([brightness, contrast, saturation, hue]) * (2 * draws.uniform(4) - 1)
    brighter, harder, richer, turn = tf.unstack(amounts)
    scene = render(scene)
    covered = scene.planes[COVERAGE].pixels if COVERAGE in scene.planes else None

    def unless_zero(
        amount: tf.Tensor, image: tf.Tensor, change: Callable[[tf.Tensor], tf.Tensor]
    ) -> tf.Tensor:
        return tf.cond(amount != 0, lambda: change(image), lambda: image)

    def jitter(image: tf.Tensor) -> tf.Tensor:
        image = unless_zero(brighter, image, lambda x: adjust_brightness(x, 1 + brighter))
        image = unless_zero(
            harder, image, lambda x: adjust_contrast(x, 1 + harder, mean_brightness(x, covered))
        )
        image = unless_zero(richer, image, lambda x: adjust_saturation(x, 1 + richer))
        return unless_zero(turn, image, lambda x: adjust_hue(x, turn))

    return recolour(scene, jitter, draws.happens(probability))


def grayscale(scene: Scene, draws: Draws, probability: Number = 1) -> Scene:
    """Puts the luminance in all three channels."""
    return recolour(scene, lambda x: adjust_saturation(x, 0), draws.happens(probability))


def gaussian_blur(
    scene: Scene, draws: Draws, low: Number, high: Number, probability: Number = 1
) -> Scene:
    """Blurs with a sigma between `low` and `high`."""
    sigma = between(low, high, draws.uniform())
    return recolour(scene, lambda x: adjust_blur(x, sigma), draws.happens(probability))


def gaussian_noise(
    scene: Scene, draws: Draws, low: Number, high: Number, probability: Number = 1
) -> Scene:
    """Adds noise with a standard deviation between `low` and `high` levels, in training."""
    if not draws.training:
        return render(scene)
    deviation, seed = between(low, high, draws.uniform()), draws.of("noise").seed()
    return recolour(scene, lambda x: adjust_noise(x, deviation, seed), draws.happens(probability))


def jpeg_quality(
    scene: Scene, draws: Draws, low: Number, high: Number, probability: Number = 1
) -> Scene:
    """Adds the artefacts of a JPEG with a quality between `low` and `high`."""
    quality = round_nearest(between(low, high, draws.uniform()))
    return recolour(scene, lambda x: adjust_jpeg_quality(x, quality), draws.happens(probability))


def erase(
    scene: Scene,
    draws: Draws,
    scale: Pair,
    ratio: Pair,
    value: Numbers = 0,
    probability: Number = 1,
) -> Scene:
    """Paints over a rectangle of random area and aspect ratio. Only the image changes."""
    area_share, ratio_share = tf.unstack(draws.uniform(2))
    narrowest, widest = tf.unstack(tf.math.log(float64(ratio)))
    shape = tf.exp(between(narrowest, widest, ratio_share) * float64([-1, 1]))

    def erase_patch(image: tf.Tensor) -> tf.Tensor:
        size = float64(tf.shape(image)[:2])
        patch_area = tf.reduce_prod(size) * between(scale[0], scale[1], area_share)
        return paint_over(image, draw_patch(draws, size, tf.sqrt(patch_area * shape)), value)

    return recolour(scene, erase_patch, draws.happens(probability))
