"""Steps that map levels to other levels, by a rule or by the image's histogram."""

from __future__ import annotations

import tensorflow as tf

from ..core.byte_kernels import in_floats
from ..core.draws import Draws
from ..core.numbers import Number, between, float32
from ..core.pixels import clip_levels, mix_channels, to_uint8
from ..core.scene import Scene
from ..core.values import adjust_images
from .colour import adjust_with_coverage, integer_between
from .convolving import reflected_indices
from .kernels import (
    adjust_auto_contrast,
    adjust_equalize,
    adjust_invert,
    adjust_posterize,
    adjust_solarize,
)

# Linear sRGB to XYZ as shares of D65's white, and back.
RGB_TO_XYZ = (
    (0.433953, 0.212671, 0.017758),
    (0.376219, 0.71516, 0.109477),
    (0.189828, 0.072169, 0.872766),
)
XYZ_TO_RGB = (
    (3.079933, -0.921235, 0.052891),
    (-1.53715, 1.875991, -0.204043),
    (-0.542782, 0.045244, 1.151152),
)


def fast_power(values: tf.Tensor, exponent: float) -> tf.Tensor:
    return tf.exp(tf.math.log(tf.maximum(values, 1e-9)) * exponent)


def to_lab_roots(image: tf.Tensor) -> tf.Tensor:
    """Returns CIE's f(X), f(Y) and f(Z). Lightness is 116 f(Y) - 16; a and b are differences."""
    curved = fast_power((image / 255 + 0.055) / 1.055, 2.4)
    xyz = mix_channels(tf.where(image > 10.31, curved, image / (255 * 12.92)), RGB_TO_XYZ)
    return tf.where(xyz > 0.008856, fast_power(xyz, 1 / 3), 7.787 * xyz + 16 / 116)


def from_lab_roots(roots: tf.Tensor) -> tf.Tensor:
    xyz = tf.where(roots > 6 / 29, roots * roots * roots, (roots - 16 / 116) / 7.787)
    linear = mix_channels(xyz, XYZ_TO_RGB)
    curved = 1.055 * fast_power(linear, 1 / 2.4) - 0.055
    return clip_levels(255 * tf.where(linear > 0.0031308, curved, 12.92 * linear))


def limit_histograms(counts: tf.Tensor, most: tf.Tensor) -> tf.Tensor:
    """Clips Nx256 counts at `most`, and spreads the excess evenly over the bins."""
    excess = tf.reduce_sum(tf.maximum(counts - most, 0), 1, keepdims=True)
    rest, levels = excess % 256, tf.range(256)
    stride = 256 // tf.maximum(rest, 1)
    gets_one_more = tf.equal(levels % stride, 0) & (levels // stride < rest)
    return tf.minimum(counts, most) + excess // 256 + tf.cast(gets_one_more, tf.int32)


def equalize_tiles(image: tf.Tensor, limit: Number, grid: tf.Tensor) -> tf.Tensor:
    """OpenCV's CLAHE, on each channel. `grid` is the number of tiles down and across."""
    size, channels = tf.shape(image)[:2], image.shape[2]
    bins = tf.cast(to_uint8(image), tf.int32) + 256 * tf.range(channels)
    # Unless the grid divides both sides, OpenCV extends both.
    tile = size // grid + tf.cast(tf.reduce_any(size % grid > 0), tf.int32)
    strides = tf.stack([grid[1], 1]) * (256 * channels)

    def along(axis: int, values: tf.Tensor) -> tf.Tensor:
        return values[:, None, None] if axis == 0 else values[None, :, None]

    counted, nearest, shares = bins, [], []
    for axis in (0, 1):
        places = reflected_indices(size[axis], 0, (tile * grid - size)[axis])
        starts = tf.range(tf.size(places)) // tile[axis] * strides[axis]
        counted = tf.gather(counted, places, axis=axis) + along(axis, starts)
        place = float32(tf.range(size[axis]) / tile[axis] - 0.5)
        before = tf.cast(tf.floor(place), tf.int32)
        tiles = tf.maximum(before, 0), tf.minimum(before + 1, grid[axis] - 1)
        nearest.append([along(axis, index * strides[axis]) for index in tiles])
        shares.append(along(axis, place - tf.floor(place)))

    counts = tf.math.unsorted_segment_sum(tf.ones_like(counted), counted, grid[0] * strides[0])
    tile_area = float32(tf.reduce_prod(tile))
    most = tf.maximum(tf.cast(float32(limit) * tile_area / 256, tf.int32), 1)
    up_to = tf.cumsum(limit_histograms(tf.reshape(counts, [-1, 256]), most), 1)
    tables = tf.reshape(tf.round(float32(up_to) * (255 / tile_area)), [-1])

    def across(row: tf.Tensor) -> tf.Tensor:
        left, right = (tf.gather(tables, bins + (row + column)) for column in nearest[1])
        return left + (right - left) * shares[1]

    above, below = map(across, nearest[0])
    return clip_levels(above + (below - above) * shares[0])


@in_floats
def adjust_clahe(image: tf.Tensor, limit: Number, rows: Number, columns: Number) -> tf.Tensor:
    """Equalises tile by tile: the Lab lightness of three channels, and otherwise each channel."""
    grid = tf.stack([tf.cast(rows, tf.int32), tf.cast(columns, tf.int32)])
    if image.shape[2] != 3:
        return equalize_tiles(image, limit, grid)
    roots = to_lab_roots(image)
    lightness = 2.55 * (116 * roots[:, :, 1:2] - 16)
    change = equalize_tiles(lightness, limit, grid) - lightness
    return from_lab_roots(roots + change / (2.55 * 116))


def clahe(
    scene: Scene,
    draws: Draws,
    low: Number,
    high: Number,
    rows: Number,
    columns: Number,
    probability: Number = 1,
) -> Scene:
    """Equalises tile by tile, with a limit on contrast between `low` and `high`."""
    limit, happens = between(low, high, draws.uniform()), draws.happens(probability)
    return adjust_images(
        scene, lambda x: adjust_clahe(x, limit, rows, columns), happens, limit=limit
    )


def equalize(scene: Scene, draws: Draws, method: str = "pillow", probability: Number = 1) -> Scene:
    """Flattens each channel's histogram."""
    happens = draws.happens(probability)
    return adjust_with_coverage(scene, lambda x, seen: adjust_equalize(x, seen, method), happens)


def auto_contrast(scene: Scene, draws: Draws, probability: Number = 1) -> Scene:
    """Stretches each channel to the whole range."""
    return adjust_with_coverage(scene, adjust_auto_contrast, draws.happens(probability))


def invert(scene: Scene, draws: Draws, probability: Number = 1) -> Scene:
    """255 - x"""
    return adjust_images(scene, adjust_invert, draws.happens(probability))


def solarize(
    scene: Scene, draws: Draws, low: Number, high: Number, probability: Number = 1
) -> Scene:
    """Inverts the values from a threshold between `low` and `high` upwards."""
    threshold = between(low, high, draws.uniform())
    return adjust_images(
        scene,
        lambda x: adjust_solarize(x, threshold),
        draws.happens(probability),
        threshold=threshold,
    )


def posterize(
    scene: Scene, draws: Draws, low: Number, high: Number, probability: Number = 1
) -> Scene:
    """Keeps between `low` and `high` bits of each level."""
    bits = integer_between(low, high, draws.uniform())
    return adjust_images(
        scene, lambda x: adjust_posterize(x, bits), draws.happens(probability), bits=bits
    )
