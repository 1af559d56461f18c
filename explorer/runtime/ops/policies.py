"""RandAugment and TrivialAugment: a few ops, drawn from a list, at some strength."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import tensorflow as tf

from ..core.branching import choose_branch, repeat_change
from ..core.draws import Draws
from ..core.motion import Motion, affine_motion
from ..core.noting import note_draws
from ..core.numbers import Number, clamp, float64, round_down, round_nearest
from ..core.scene import Scene
from ..core.values import adjust_images, image_coverage
from ..core.warping import warp
from .convolving import adjust_sharpness
from .kernels import (
    adjust_auto_contrast,
    adjust_brightness,
    adjust_contrast,
    adjust_equalize,
    adjust_invert,
    adjust_posterize,
    adjust_saturation,
    adjust_shadows,
    adjust_solarize,
    mean_brightness,
)

GEOMETRIC_OPS = ("shear x", "shear y", "translate x", "translate y", "rotate")
COLOUR_OPS = ("brightness", "color", "contrast", "sharpness", "posterize", "solarize")
SHARED_OPS = (*GEOMETRIC_OPS, *COLOUR_OPS, "auto contrast", "equalize")
MOST_OPS = 8


class Policy(NamedTuple):
    """What each op does at full strength."""

    ops: tuple[str, ...]
    top_magnitude: int
    shear: float
    shift_share: float  # of the side
    shift_pixels: int
    degrees: int
    enhancement: float  # factors are 1 ± this
    bits: tuple[int, int]  # at no strength, and at full


POLICIES = {
    "torchvision": Policy((*SHARED_OPS, "identity"), 30, 0.3, 150 / 331, 0, 30, 0.9, (8, 4)),
    "timm": Policy((*SHARED_OPS, "invert", "solarize add"), 10, 0.3, 0.45, 0, 30, 0.9, (4, 0)),
    "trivial": Policy((*SHARED_OPS, "identity"), 30, 0.99, 0, 32, 135, 0.99, (8, 2)),
}


def policy_motion(policy: Policy, op: tf.Tensor, signed: tf.Tensor, size: tf.Tensor) -> Motion:
    """Returns a geometric op's motion. Shears fix the top left corner, rotations the centre."""
    shear_x, shear_y, along_x, along_y, turn = tf.unstack(signed * float64(tf.one_hot(op, 5)))
    angle = turn * policy.degrees * (math.pi / 180)
    rotation = float64([[tf.cos(angle), -tf.sin(angle)], [tf.sin(angle), tf.cos(angle)]])
    shift = float64([along_y, along_x]) * (size * policy.shift_share + policy.shift_pixels)
    offset = (
        size / 2 - tf.linalg.matvec(rotation, size / 2) + tf.sign(shift) * round_down(abs(shift))
    )
    return affine_motion(rotation + float64([[0, shear_y], [shear_x, 0]]) * policy.shear, offset)


def policy_colour_kernels(
    policy: Policy, scene: Scene, signed: tf.Tensor
) -> list[Callable[..., tf.Tensor]]:
    """The kernels of the ops that move nothing, in the policy's order."""
    strength, factor, (most, least) = abs(signed), 1 + signed * policy.enhancement, policy.bits
    lost_bits = (round_nearest if least else round_down)(strength * (most - least))

    kernels: dict[str, Callable[..., tf.Tensor]] = {
        "brightness": lambda x: adjust_brightness(x, factor),
        "color": lambda x: adjust_saturation(x, factor),
        "contrast": lambda x: adjust_contrast(
            x, factor, mean_brightness(x, image_coverage(scene, x))
        ),
        "sharpness": lambda x: adjust_sharpness(x, factor),
        "posterize": lambda x: adjust_posterize(x, most - lost_bits),
        "solarize": lambda x: adjust_solarize(x, (255 if least else 256) * (1 - strength)),
        "auto contrast": lambda x: adjust_auto_contrast(x, image_coverage(scene, x)),
        "equalize": lambda x: adjust_equalize(x, image_coverage(scene, x)),
        "identity": lambda x: x,
        "invert": adjust_invert,
        "solarize add": lambda x: adjust_shadows(x, round_down(110 * strength)),
    }
    return [kernels[name] for name in policy.ops[len(GEOMETRIC_OPS) :]]


def apply_policy(
    scene: Scene,
    draws: Draws,
    policy: Policy,
    count: tf.Tensor,
    strengths: tf.Tensor,
    happen: tf.Tensor,
    interpolation: str,
) -> Scene:
    """Applies `count` drawn ops. `strengths`, from 0 to 1, and `happen` have MOST_OPS entries."""
    applied = tf.reshape(tf.where(happen[:count]), [-1])
    ops = tf.gather(tf.cast(draws.of("op").uniform(MOST_OPS) * len(policy.ops), tf.int32), applied)
    signs = tf.where(draws.of("sign").uniform(MOST_OPS) < 0.5, float64(-1), 1)
    signed = tf.gather(signs * strengths, applied)

    def apply_op(scene: Scene, turn: tf.Tensor) -> Scene:
        op, amount = ops[turn], signed[turn]

        def move(scene: Scene) -> Scene:
            return warp(scene, policy_motion(policy, op, amount, scene.view.size), interpolation)

        def tone(image: tf.Tensor) -> tf.Tensor:
            branches = [
                lambda k=kernel: k(image) for kernel in policy_colour_kernels(policy, scene, amount)
            ]
            return tf.switch_case(op - len(GEOMETRIC_OPS), branches)

        moves = op < len(GEOMETRIC_OPS)
        branches = [lambda same: adjust_images(same, tone), move]
        return choose_branch(scene, tf.cast(moves, tf.int32), branches)

    scene = note_draws(
        scene,
        happened=lambda: count > 0,
        ops=lambda: tf.gather(policy.ops, ops),
        magnitude=lambda: signed * policy.top_magnitude,
    )
    return repeat_change(scene, tf.size(ops), apply_op)


def rand_augment(
    scene: Scene,
    draws: Draws,
    count: Number,
    magnitude: Number,
    spread: Number = 0,
    ops_probability: Number = 1,
    ops: str = "torchvision",
    interpolation: str = "bilinear",
    probability: Number = 1,
) -> Scene:
    """`count` random ops at one magnitude (Cubuk et al., 2020), varied by `spread`."""
    policy = POLICIES[ops]
    shares = clamp(draws.of("spread").uniform(MOST_OPS), 1e-9, 1)
    magnitudes = float64(magnitude) + float64(spread) * tf.math.ndtri(shares)
    strengths = clamp(magnitudes / policy.top_magnitude, 0, 1)
    happen = draws.of("ops").chance([ops_probability] * MOST_OPS)
    turns = tf.where(draws.chance(probability), tf.cast(count, tf.int32), 0)
    return apply_policy(scene, draws, policy, turns, strengths, happen, interpolation)


def trivial_augment(
    scene: Scene, draws: Draws, interpolation: str = "bilinear", probability: Number = 1
) -> Scene:
    """One random op at one of 31 random strengths (Müller and Hutter, 2021)."""
    strengths, turns = (
        tf.floor(draws.uniform(MOST_OPS) * 31) / 30,
        tf.cast(draws.chance(probability), tf.int32),
    )
    happen = tf.ones([MOST_OPS], tf.bool)
    return apply_policy(scene, draws, POLICIES["trivial"], turns, strengths, happen, interpolation)
