"""Warps that do not keep parallel lines parallel."""

from __future__ import annotations

import math

import tensorflow as tf

from ..core.draws import Draws
from ..core.motion import Bend, Motion
from ..core.noting import note_draws
from ..core.numbers import Number, Pair, between, float64, round_up
from ..core.rectangles import corners_of, from_origin
from ..core.scene import Scene
from ..core.warping import warp

LENS_POINTS = 33
MOST_CELLS = 64


def fit_homography(sources: tf.Tensor, targets: tf.Tensor) -> tf.Tensor:
    """The 3x3 matrix that takes four points to four others."""

    def from_basis(points: tf.Tensor) -> tf.Tensor:
        first, last = tf.split(
            tf.transpose(tf.pad(points, [[0, 0], [0, 1]], "CONSTANT", 1)), [3, 1], 1
        )
        return first * tf.transpose(tf.linalg.solve(first, last))

    matrix = tf.matmul(from_basis(targets), tf.linalg.inv(from_basis(sources)))
    return matrix / tf.reduce_mean(tf.linalg.matvec(sources, matrix[2, :2]) + matrix[2, 2])


def perspective(
    scene: Scene,
    draws: Draws,
    scale: Pair,
    fit: str = "stretch",
    interpolation: str = "bilinear",
    border: str = "fill",
    probability: Number = 1,
) -> Scene:
    """Moves each corner inwards, then stretches that shape to the canvas or shrinks into it."""
    size, deviation = scene.view.size, between(scale[0], scale[1], draws.uniform())
    normal = tf.math.ndtri(0.5 + draws.of("corners").uniform(4, 2) * (0.5 - 1e-9))
    # Up to a quarter of each side, the shape is sure to stay convex.
    happens = draws.chance(probability)
    shares = tf.minimum(normal * deviation, 0.24) * float64(happens)
    scene = note_draws(scene, happened=happens, scale=deviation)
    outer = corners_of(from_origin(size))
    inner = outer + (size - 2 * outer) * shares
    matrix = fit_homography(inner, outer) if fit == "stretch" else fit_homography(outer, inner)
    # Only what is within the shape stays in view. The rest may lie beyond the horizon.
    return warp(scene, Motion(matrix, is_affine=False), interpolation, border)


def draw_smooth_offsets(draws: Draws, size: tf.Tensor, alpha: Number, sigma: Number) -> tf.Tensor:
    """Returns alpha times blurred uniform noise (Simard et al., 2003), on a coarse grid."""
    cells = round_up(size / tf.maximum(float64(sigma) / 2, 1))
    counts, spacing = tf.cast(cells + 1, tf.int32), size / cells
    noise = tf.random.stateless_uniform([2, counts[0], counts[1]], draws.seed(), -1, 1, tf.float64)
    blurs = []
    for axis in (0, 1):
        places = tf.range(cells[axis] + 1) * spacing[axis]
        weights = tf.exp(-0.5 * tf.square((places[:, None] - places) / float64(sigma)))
        blurs.append(weights / tf.norm(weights, axis=1, keepdims=True))
    # These blurs keep the noise's deviation. One at full resolution would divide it like this.
    gain = float64(alpha) / (2 * math.sqrt(math.pi) * float64(sigma))
    smooth = tf.matmul(tf.matmul(blurs[0], noise), blurs[1], transpose_b=True)
    return tf.transpose(smooth, [1, 2, 0]) * gain * float(draws.is_random)


def draw_grid_offsets(draws: Draws, size: tf.Tensor, cells: Number, distortion: Pair) -> tf.Tensor:
    """Each row and column of cells is stretched by its own factor, and all fill the canvas."""
    count = tf.cast(cells, tf.int32)
    widths = 1 + between(distortion[0], distortion[1], draws.uniform(2, MOST_CELLS))[:, :count]
    edges = tf.cumsum(tf.pad(widths, [[0, 0], [1, 0]]), 1)
    even = float64(tf.range(count + 1)) / float64(count)
    down, across = tf.unstack((edges / edges[:, -1:] - even) * size[:, None], 2)
    return tf.stack(tf.meshgrid(down, across, indexing="ij"), -1)


def lens_offsets(size: tf.Tensor, k: tf.Tensor) -> tf.Tensor:
    """Radial distortion by 1 + k r², with r in units of each side."""
    line = float64([n / (LENS_POINTS - 1) - 0.5 for n in range(LENS_POINTS)])
    places = tf.stack(tf.meshgrid(line, line, indexing="ij"), -1)
    return places * size * k * tf.reduce_sum(tf.square(places), -1, keepdims=True)


def elastic(
    scene: Scene,
    draws: Draws,
    mode: str,
    alpha: Number,
    sigma: Number,
    cells: Number,
    distortion: Pair,
    interpolation: str = "bilinear",
    border: str = "fill",
    probability: Number = 1,
) -> Scene:
    """Bends the canvas: by smooth noise, by a grid of stretched cells, or like a lens."""
    size, happens, k = scene.view.size, draws.chance(probability), None
    if mode == "smooth":
        offsets = draw_smooth_offsets(draws, size, alpha, sigma)
    elif mode == "grid":
        offsets = draw_grid_offsets(draws, size, cells, distortion)
    else:
        k = between(distortion[0], distortion[1], draws.uniform())
        offsets = lens_offsets(size, k)
    bend = Bend(offsets * float64(happens), size)
    scene = note_draws(scene, happened=happens, distortion=k)
    if scene.facts.settings.geometry and scene.facts.settings.logs:
        # No matrix describes a bend, and a wrong one would misplace predictions unnoticed.
        is_bent = tf.reduce_any(tf.abs(bend.offsets) > 1e-6)
        matrix = tf.where(is_bent, float64(math.nan), scene.facts.matrix)
        scene = scene._replace(facts=scene.facts._replace(matrix=matrix))
    return warp(scene, Motion(tf.eye(3, dtype=tf.float64), bend=bend), interpolation, border)
