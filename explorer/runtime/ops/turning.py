"""Rotations. A quarter turn only changes the view; any other angle needs a warp."""

from __future__ import annotations

import math

import tensorflow as tf

from ..core.draws import Draws
from ..core.motion import affine_motion
from ..core.numbers import Number, Pair, between, float64
from ..core.scene import Scene
from ..core.view import flip_view
from ..core.viewing import change_view, transpose_view
from ..core.warping import warp


def rotate90(scene: Scene, draws: Draws, turns: Pair, probability: Number = 1) -> Scene:
    """Turns counter-clockwise by a number of quarter turns from a range."""
    count = tf.floor(between(turns[0], turns[1] + 1, draws.uniform()))
    if not draws.training:
        count = tf.floor(between(turns[0], turns[1], float64(0.5)))
    count = tf.where(draws.chance(probability), tf.cast(count, tf.int32) % 4, 0)
    scene = transpose_view(scene, tf.equal(count % 2, 1))
    axes = tf.gather([[False, False], [True, False], [True, True], [False, True]], count)
    return change_view(scene, flip_view(scene.view, axes))


def draw_affine(
    draws: Draws, rotation: Pair, scale: Pair, shear: Pair, translation: Pair
) -> tuple[tf.Tensor, tf.Tensor]:
    """A 2x2 matrix on (y, x), and a shift in shares of the canvas."""
    shares = tf.unstack(draws.uniform(3))
    angle = between(rotation[0], rotation[1], shares[0]) * (math.pi / 180)
    slant = tf.tan(between(shear[0], shear[1], shares[1]) * (math.pi / 180))
    cos, sin = tf.cos(angle), tf.sin(angle)
    linear = float64([[cos + sin * slant, -sin], [sin - cos * slant, cos]])
    shift = between(translation[0], translation[1], draws.of("shift").uniform(2))
    return linear * between(scale[0], scale[1], shares[2]), shift


def affine(
    scene: Scene,
    draws: Draws,
    rotation: Pair,
    scale: Pair,
    shear: Pair,
    translation: Pair,
    box_rule: str = "corners",
    interpolation: str = "bilinear",
    probability: Number = 1,
    border: str = "fill",
    height: Number | None = None,
    width: Number | None = None,
    aspect: Pair = (1, 1),
) -> Scene:
    """Shears, rotates and scales about the centre and then shifts, all in one warp."""
    linear, shift = draw_affine(draws, rotation, scale, shear, translation)
    stretch = tf.sqrt(between(aspect[0], aspect[1], draws.of("aspect").uniform()))
    happens = draws.chance(probability)
    linear = tf.where(happens, linear * float64([1 / stretch, stretch]), float64([[1, 0], [0, 1]]))
    before = scene.view.size
    size = before if height is None or width is None else float64([height, width])
    offset = size / 2 + tf.where(happens, shift, 0) * size - tf.linalg.matvec(linear, before / 2)
    motion = affine_motion(linear, offset)._replace(box_rule=box_rule)
    return warp(scene, motion, interpolation, border, size)
