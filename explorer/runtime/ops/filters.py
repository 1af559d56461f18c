"""Steps that work out each pixel from its neighbours, and their kernels."""

from __future__ import annotations

import math

import tensorflow as tf

from ..core.draws import Draws
from ..core.numbers import Number, Pair, between, float64, round_up
from ..core.scene import Scene
from ..core.values import adjust_images
from .colour import integer_between
from .convolving import adjust_blur, adjust_sharpness, convolve


def adjust_median(image: tf.Tensor, size: Number) -> tf.Tensor:
    """Each channel's median in a square of odd `size`, repeating the pixels at the edges."""
    size, channels = tf.cast(size, tf.int32), image.shape[2]

    def neighbours(length: tf.Tensor) -> tf.Tensor:
        places = tf.range(length)[:, None] + tf.range(size) - size // 2
        return tf.clip_by_value(places, 0, length - 1)

    columns = neighbours(tf.shape(image)[1])

    # Row by row, since all the windows at once would take size² times the image's memory.
    def filter_row(rows: tf.Tensor) -> tf.Tensor:
        strip = tf.transpose(tf.gather(image, rows), [2, 1, 0])
        windows = tf.reshape(tf.gather(strip, columns, axis=1), [channels, -1, size * size])
        return tf.raw_ops.NthElement(input=windows, n=size * size // 2)

    rows = tf.map_fn(filter_row, neighbours(tf.shape(image)[0]), fn_output_signature=image.dtype)
    return tf.transpose(rows, [0, 2, 1])


def adjust_motion_blur(
    image: tf.Tensor, length: Number, degrees: Number, direction: Number = 0
) -> tf.Tensor:
    """The mean along a line of odd `length`. A `direction` towards ±1 shortens one half."""
    radius, angle = float64(length) // 2, float64(degrees) * (math.pi / 180)
    first = -radius * (1 - tf.maximum(float64(direction), 0))
    last = radius * (1 + tf.minimum(float64(direction), 0))
    along = between(first, last, tf.range(2 * radius + 1) / tf.maximum(2 * radius, 1))
    points = tf.round(radius + along[:, None] * tf.stack([tf.sin(angle), tf.cos(angle)]))
    side = tf.cast(2 * radius + 1, tf.int32)
    hits = tf.scatter_nd(tf.cast(points, tf.int32), tf.ones_like(along), [side, side])
    line = tf.minimum(hits, 1)
    return convolve(image, line / tf.reduce_sum(line))


def adjust_emboss(image: tf.Tensor, alpha: Number, strength: Number) -> tf.Tensor:
    """Adds `alpha` times the slope towards the bottom right."""
    diagonal = float64([[-1, 0, 0], [0, 0, 0], [0, 0, 1]])
    wide = float64([[-1, -1, 0], [-1, 0, 1], [0, 1, 1]])
    slope = float64(alpha) * (diagonal + float64(strength) * wide)
    return convolve(image, slope + float64([[0, 0, 0], [0, 1, 0], [0, 0, 0]]))


def odd_between(low: Number, high: Number, share: tf.Tensor) -> tf.Tensor:
    """An odd number from `low` to `high`; the next one if there is none."""
    least = float64(low) // 2
    return 2 * integer_between(least, tf.maximum((float64(high) - 1) // 2, least), share) + 1


def gaussian_blur(
    scene: Scene,
    draws: Draws,
    low: Number,
    high: Number,
    probability: Number = 1,
    size: Pair | None = None,
    flat: bool = False,
) -> Scene:
    """Blurs with a sigma between `low` and `high`."""
    sigma, side = between(low, high, draws.uniform()), None
    if size is not None:
        side = odd_between(size[0], size[1], draws.of("size").uniform())
        sigma = tf.where(sigma > 0, sigma, 0.15 * side + 0.35)  # OpenCV's rule
    if flat:
        sigma, side = math.inf, 2 * round_up(3 * sigma) + 1 if side is None else side
    return adjust_images(
        scene,
        lambda x: adjust_blur(x, sigma, side),
        draws.happens(probability),
        sigma=None if flat else sigma,
        size=side,
    )


def median_blur(
    scene: Scene, draws: Draws, low: Number, high: Number, probability: Number = 1
) -> Scene:
    """Takes the median in a square with an odd side between `low` and `high`."""
    size = odd_between(low, high, draws.uniform())
    return adjust_images(
        scene, lambda x: adjust_median(x, size), draws.happens(probability), size=size
    )


def motion_blur(
    scene: Scene,
    draws: Draws,
    low: Number,
    high: Number,
    angle: Pair,
    direction: Pair,
    probability: Number = 1,
) -> Scene:
    """Smears along a line with an odd length between `low` and `high`."""
    shares = tf.unstack(draws.uniform(3))
    length = odd_between(low, high, shares[0])
    degrees = between(angle[0], angle[1], shares[1])
    bias = between(direction[0], direction[1], shares[2])
    happens = draws.happens(probability)
    return adjust_images(
        scene,
        lambda x: adjust_motion_blur(x, length, degrees, bias),
        happens,
        length=length,
        angle=degrees,
        direction=bias,
    )


def sharpen(
    scene: Scene, draws: Draws, low: Number, high: Number, lightness: Pair, probability: Number = 1
) -> Scene:
    """Sharpens by a factor between `low` and `high`, where 1 changes nothing."""
    factor, light = tf.unstack(between([low, lightness[0]], [high, lightness[1]], draws.uniform(2)))
    return adjust_images(
        scene,
        lambda x: adjust_sharpness(x, factor, light),
        draws.happens(probability),
        factor=factor,
        lightness=light,
    )


def emboss(
    scene: Scene, draws: Draws, low: Number, high: Number, strength: Pair, probability: Number = 1
) -> Scene:
    """Adds a relief, with a weight between `low` and `high`."""
    alpha, depth = tf.unstack(between([low, strength[0]], [high, strength[1]], draws.uniform(2)))
    return adjust_images(
        scene,
        lambda x: adjust_emboss(x, alpha, depth),
        draws.happens(probability),
        weight=alpha,
        strength=depth,
    )
