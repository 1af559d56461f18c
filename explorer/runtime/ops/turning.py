"""Rotations. A quarter turn only changes the view; any other angle needs a warp."""

from __future__ import annotations

import math
from typing import Any

import tensorflow as tf

from ..core.draws import Draws
from ..core.motion import affine_motion
from ..core.noting import note_draws
from ..core.numbers import Number, Pair, between, float64
from ..core.scene import Scene
from ..core.view import flip_view
from ..core.viewing import change_view, transpose_view
from ..core.warping import warp


def rotate90(scene: Scene, draws: Draws, turns: Pair, probability: Number = 1) -> Scene:
    """Turns counter-clockwise by a number of quarter turns from a range."""
    count = tf.floor(between(turns[0], turns[1] + 1, draws.uniform()))
    if not draws.is_random:
        count = tf.floor(between(turns[0], turns[1], float64(0.5)))
    happens = draws.chance(probability)
    count = tf.where(happens, tf.cast(count, tf.int32) % 4, 0)
    scene = note_draws(scene, happened=happens, turns=count)
    scene = transpose_view(scene, tf.equal(count % 2, 1))
    axes = tf.gather([[False, False], [True, False], [True, True], [False, True]], count)
    return change_view(scene, flip_view(scene.view, axes))


def linear_part(
    rotation: tf.Tensor,
    scale: tf.Tensor,
    scale_y: tf.Tensor | None,
    shear: tf.Tensor,
    shear_y: tf.Tensor,
    shear_last: bool,
) -> tf.Tensor:
    """Returns the shear, rotation and zoom as a 2x2 matrix on (y, x). Angles are in degrees."""
    angle = rotation * (math.pi / 180)
    slant, rise = tf.tan(shear * (math.pi / 180)), tf.tan(shear_y * (math.pi / 180))
    cos, sin = tf.cos(angle), tf.sin(angle)
    if shear_last:
        down = float64([cos - rise * sin, sin - cos * slant])
        across = float64([-sin - rise * cos, cos + sin * slant])
    else:
        down = float64([cos + sin * slant, sin - cos * slant])
        across = float64([-sin, cos]) - rise * down
    return tf.stack([down * (scale if scale_y is None else scale_y), across * scale], 1)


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
    scale_y: Pair | None = None,
    shear_y: Pair = (0, 0),
    translation_y: Pair | None = None,
    keep_whole: bool = False,
    shear_last: bool = False,
) -> Scene:
    """Shears, rotates and scales about the centre and then shifts, all in one warp."""
    shares, own = tf.unstack(draws.uniform(3)), tf.unstack(draws.of("vertical").uniform(2))
    drawn: dict[str, Any] = {
        "rotation": between(rotation[0], rotation[1], shares[0]),
        "scale": between(scale[0], scale[1], shares[2]),
        "scale_y": None if scale_y is None else between(scale_y[0], scale_y[1], own[1]),
        "shear": between(shear[0], shear[1], shares[1]),
        "shear_y": between(shear_y[0], shear_y[1], own[0]),
    }
    linear = linear_part(**drawn, shear_last=shear_last)
    lows, highs = zip(translation_y or translation, translation, strict=True)
    shift = between(lows, highs, draws.of("shift").uniform(2))
    before, happens = scene.view.size, draws.chance(probability)
    scene = note_draws(
        scene,
        happened=happens,
        **drawn,
        translation=lambda: shift[1],
        translation_y=lambda: shift[0],
    )
    size = before if height is None or width is None else float64([height, width])
    if keep_whole:
        linear *= (size / tf.linalg.matvec(tf.abs(linear), before))[:, None]
    linear = tf.where(happens, linear, float64([[1, 0], [0, 1]]))
    offset = size / 2 + tf.where(happens, shift, 0) * size - tf.linalg.matvec(linear, before / 2)
    motion = affine_motion(linear, offset)._replace(box_rule=box_rule)
    return warp(scene, motion, interpolation, border, size)
