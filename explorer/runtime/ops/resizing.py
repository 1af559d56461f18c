"""Steps that scale, pad or mirror the canvas."""

from __future__ import annotations

import tensorflow as tf

from explorer.runtime.core.draws import Draws, Number, between, float64
from explorer.runtime.core.scene import Scene
from explorer.runtime.core.view import (
    View,
    cropped,
    flipped,
    padded,
    resampled,
    round_nearest,
    round_up,
)


def scaled(view: View, factor: tf.Tensor, interpolation: str, antialias: bool) -> View:
    size = tf.maximum(round_nearest(view.size * factor), 1)
    return resampled(view, size, interpolation, antialias)


def margin_before(spare: tf.Tensor, align: str) -> tf.Tensor:
    """An odd pixel goes to the bottom or the right."""
    return tf.floor(spare / 2) if align == "center" else float64([0, 0])


def resize(
    scene: Scene,
    height: Number,
    width: Number,
    fit: str = "stretch",
    align: str = "center",
    interpolation: str = "bilinear",
    antialias: bool = False,
) -> Scene:
    """Stretches to the size, or keeps the aspect ratio and then pads or crops to it."""
    view, size = scene.view, float64([height, width])
    if fit == "stretch":
        view = resampled(view, size, interpolation, antialias)
    elif fit == "pad":
        view = scaled(view, tf.reduce_min(size / view.size), interpolation, antialias)
        view = padded(view, size, margin_before(size - view.size, align))
    else:
        view = scaled(view, tf.reduce_max(size / view.size), interpolation, antialias)
        view = cropped(view, margin_before(view.size - size, align), size)
    return scene._replace(view=view)


def resize_shorter(
    scene: Scene,
    size: Number,
    max_longer: Number = None,
    interpolation: str = "bilinear",
    antialias: bool = False,
) -> Scene:
    """Brings the shorter side to `size`, unless the longer one would pass `max_longer`."""
    factor = float64(size) / tf.reduce_min(scene.view.size)
    if max_longer is not None:
        factor = tf.minimum(factor, float64(max_longer) / tf.reduce_max(scene.view.size))
    return scene._replace(view=scaled(scene.view, factor, interpolation, antialias))


def random_scale(
    scene: Scene,
    draws: Draws,
    low: Number,
    high: Number,
    min_side: Number = None,
    interpolation: str = "bilinear",
    antialias: bool = False,
    probability: Number = 1,
) -> Scene:
    """Scales both sides by one factor, which is raised if a side would end below `min_side`."""
    factor = tf.where(draws.chance(probability), between(low, high, draws.uniform()), 1)
    if min_side is not None:
        factor = tf.maximum(factor, float64(min_side) / tf.reduce_min(scene.view.size))
    size = tf.maximum(round_up(scene.view.size * factor), 1)
    return scene._replace(view=resampled(scene.view, size, interpolation, antialias))


def pad(scene: Scene, height: Number, width: Number, align: str = "center") -> Scene:
    """Pads each side that is shorter than asked."""
    view = scene.view
    size = tf.maximum(view.size, float64([height, width]))
    return scene._replace(view=padded(view, size, margin_before(size - view.size, align)))


def pad_to_multiple(scene: Scene, n: Number, align: str = "center") -> Scene:
    height, width = tf.unstack(round_up(scene.view.size / float64(n)) * float64(n))
    return pad(scene, height, width, align)


def flip(scene: Scene, draws: Draws, horizontal: Number, vertical: Number = 0) -> Scene:
    """Mirrors each axis with its own probability."""
    return scene._replace(view=flipped(scene.view, draws.chance([vertical, horizontal])))
