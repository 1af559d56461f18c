"""Steps that scale, pad or mirror the canvas."""

from __future__ import annotations

import tensorflow as tf

from ..core.draws import Draws
from ..core.motion import shift_motion
from ..core.noting import note_draws
from ..core.numbers import Number, Pair, between, float64, is_fixed, round_down, round_up
from ..core.objects import check_mirror
from ..core.scene import Scene
from ..core.view import crop_view, flip_view, pad_view, scale_view, stretch_view
from ..core.viewing import change_view, downscale_sources, take_window
from ..core.warping import warp


def margin_before(spare: tf.Tensor, align: str) -> tf.Tensor:
    """Returns the padding at the top and the left. An odd pixel goes to the other side."""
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
    """Stretches to the size, or keeps the aspect ratio and then pads, crops or stays inside it."""
    view, size = scene.view, float64([height, width])
    if fit == "stretch":
        view = stretch_view(view, size, interpolation, antialias)
    elif fit in ("pad", "inside"):
        view = scale_view(view, tf.reduce_min(size / view.size), interpolation, antialias)
        view = (
            pad_view(view, size, margin_before(size - view.size, align)) if fit == "pad" else view
        )
    else:
        view = scale_view(view, tf.reduce_max(size / view.size), interpolation, antialias)
        view = crop_view(view, margin_before(view.size - size, align), size)
    return change_view(scene, view)


def shrink(scene: Scene, max_side: Number) -> Scene:
    """Brings the longer side down to `max_side`, in bytes. A cache holds the result."""
    if scene.view is not scene.facts.first_view:
        raise ValueError("shrink works on the image as it is stored. Make it the first step.")
    factor = tf.minimum(float64(max_side) / tf.reduce_max(scene.view.size), 1)
    name = None if tf.is_tensor(max_side) else f"shrunk to {max_side}"
    return downscale_sources(scene, scale_view(scene.view, factor, "bilinear", True), name)


def resize_shorter(
    scene: Scene,
    draws: Draws,
    size: Number,
    max_longer: Number | None = None,
    interpolation: str = "bilinear",
    antialias: bool = False,
    largest: Number | None = None,
    multiple: Number = 1,
) -> Scene:
    """Brings the shorter side to `size`, unless the longer one would pass `max_longer`.

    With `largest`, the length is one of `size`, `size + multiple` and so on up to it.
    """
    if largest is not None:
        count = round_down((float64(largest) - float64(size)) / float64(multiple)) + 1
        size = float64(size) + tf.floor(draws.uniform() * count) * float64(multiple)
        scene = note_draws(scene, size=size)
    factor = float64(size) / tf.reduce_min(scene.view.size)
    if max_longer is not None:
        factor = tf.minimum(factor, float64(max_longer) / tf.reduce_max(scene.view.size))
    return change_view(scene, scale_view(scene.view, factor, interpolation, antialias))


def zoom_out(
    scene: Scene, draws: Draws, low: Number, high: Number, probability: Number = 1
) -> Scene:
    """Puts the canvas somewhere on one that is `low` to `high` times as large."""
    happens = draws.chance(probability)
    factor = tf.where(happens, between(low, high, draws.uniform()), 1)
    size = round_down(scene.view.size * factor)
    before = round_down((size - scene.view.size) * draws.of("position").uniform(2))
    return take_window(scene, pad_view(scene.view, size, before), happened=happens, factor=factor)


def random_scale(
    scene: Scene,
    draws: Draws,
    low: Number,
    high: Number,
    min_side: Number | None = None,
    interpolation: str = "bilinear",
    antialias: bool = False,
    probability: Number = 1,
    scale_y: Pair | None = None,
) -> Scene:
    """Scales both sides by one factor, or the height by its own from `scale_y`.

    The ranges are raised as far as `min_side` needs.
    """
    sides, share = tf.reduce_min(scene.view.size), draws.uniform()
    if scale_y is not None:
        sides, share = scene.view.size, tf.stack([draws.of("vertical").uniform(), share])
        low, high = float64([scale_y[0], low]), float64([scale_y[1], high])
    least = float64(0 if min_side is None else min_side) / sides
    low, high = tf.maximum(float64(low), least), tf.maximum(float64(high), least)
    happens = draws.chance(probability)
    factor = tf.maximum(tf.where(happens, between(low, high, share), 1), least)
    drawn = {"scale": factor} if scale_y is None else {"scale": factor[1], "scale_y": factor[0]}
    scene = note_draws(scene, happened=happens, **drawn)
    size = tf.maximum(round_up(scene.view.size * factor), 1)
    return change_view(scene, stretch_view(scene.view, size, interpolation, antialias))


def pad(
    scene: Scene, height: Number, width: Number, align: str = "center", border: str = "fill"
) -> Scene:
    """Pads each side that is shorter than asked."""
    view = scene.view
    size = tf.maximum(view.size, float64([height, width]))
    before = margin_before(size - view.size, align)
    if border == "fill":
        return change_view(scene, pad_view(view, size, before))
    return warp(scene, shift_motion(before), "nearest", border, size)


def pad_to_multiple(scene: Scene, n: Number, align: str = "center", border: str = "fill") -> Scene:
    height, width = tf.unstack(round_up(scene.view.size / float64(n)) * float64(n))
    return pad(scene, height, width, align, border)


def flip(scene: Scene, draws: Draws, horizontal: Number, vertical: Number = 0) -> Scene:
    """Mirrors each axis with its own probability."""
    if not (is_fixed(horizontal, 0) and is_fixed(vertical, 0)):
        check_mirror(scene)
    axes = draws.chance([vertical, horizontal])
    scene = note_draws(scene, horizontal=lambda: axes[1], vertical=lambda: axes[0])
    return change_view(scene, flip_view(scene.view, axes))
