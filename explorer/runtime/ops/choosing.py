"""Steps that hold other steps.

Each renders its result. It also renders the scene first, once for all its branches. With
`keeps_view` it does not, so that a geometric step within it can share a resampling with the steps
before.

All branches must give one dtype, so an 8-bit image comes out as bytes. With `in_floats` it is
widened first, for an own step whose fractions are to be kept.
"""

from __future__ import annotations

import functools
from collections.abc import Sequence

import tensorflow as tf

from ..core.branching import Change, choose_branch
from ..core.draws import Draws
from ..core.noting import note_draws
from ..core.numbers import Number, float64
from ..core.render import decode_once, render
from ..core.scene import Scene
from ..core.values import widen_images


def prepare_choice(scene: Scene, keeps_view: bool, in_floats: bool) -> Scene:
    scene = scene if keeps_view else render(scene)
    return widen_images(scene) if in_floats else scene


def run_chosen(
    scene: Scene, choice: tf.Tensor, steps: Sequence[Change], happens: bool | tf.Tensor
) -> Scene:
    if happens is True:
        return render(steps[0](scene)) if len(steps) == 1 else choose_branch(scene, choice, steps)
    return choose_branch(scene, tf.where(happens, choice, len(steps)), [*steps, lambda same: same])


def one_of(
    scene: Scene,
    draws: Draws,
    steps: Sequence[Change],
    probability: Number = 1,
    weights: Sequence[Number] | None = None,
    keeps_view: bool = False,
    in_floats: bool = False,
) -> Scene:
    """Applies one of the steps, each as likely as its weight says."""
    scene = prepare_choice(scene, keeps_view, in_floats)
    if not steps:
        return note_draws(scene, happened=False)
    ends = tf.cumsum(float64([1] * len(steps) if weights is None else weights))
    choice = tf.math.count_nonzero(ends[:-1] <= draws.uniform() * ends[-1], dtype=tf.int32)
    happens = draws.happens(probability)
    return run_chosen(note_draws(scene, happened=happens, choice=choice), choice, steps, happens)


def sequence(
    scene: Scene,
    draws: Draws,
    steps: Sequence[Change],
    probability: Number = 1,
    keeps_view: bool = False,
    in_floats: bool = False,
) -> Scene:
    """Applies all of the steps, or none."""

    def run_all(scene: Scene) -> Scene:
        return functools.reduce(lambda so_far, step: step(so_far), steps, scene)

    scene = prepare_choice(scene, keeps_view, in_floats)
    happens = draws.happens(probability)
    return run_chosen(note_draws(scene, happened=happens), tf.constant(0), [run_all], happens)


def views(scene: Scene, draws: Draws, steps: Sequence[Change], names: Sequence[str]) -> Scene:
    """Runs each step on the same decoded sample. The first result is also the sample's own."""
    scene = decode_once(scene, scene.planes)
    made = {name: render(step(scene)) for name, step in zip(names, steps, strict=True)}
    return made[names[0]]._replace(views=made)
