"""Steps that hold other steps."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import tensorflow as tf

from ..core.draws import Draws
from ..core.numbers import Number
from ..core.render import render, set_pixels
from ..core.scene import Scene
from ..core.values import image_pixels


def one_of(
    scene: Scene, draws: Draws, steps: Sequence[Callable[[Scene], Scene]], probability: Number = 1
) -> Scene:
    """Applies one of the colour steps, each as likely as the others."""
    scene = render(scene)
    if not steps or not image_pixels(scene):
        return scene
    choice = tf.cast(draws.uniform() * len(steps), tf.int32)
    choice = tf.where(draws.chance(probability), choice, len(steps))
    branches = [lambda step=step: image_pixels(step(scene)) for step in steps]
    return set_pixels(scene, tf.switch_case(choice, [*branches, lambda: image_pixels(scene)]))
