"""Cuts the canvas into a grid of tiles, of which each run of the recipe makes one."""

from __future__ import annotations

import tensorflow as tf

from .draws import Draws
from .numbers import Number, float64, round_down, round_up
from .scene import Scene, require
from .view import crop_view
from .viewing import change_view

MOST_TILES = 10_000  # of one image
TOO_MANY_TILES = (
    f"has over {MOST_TILES:,} tiles. Use larger tiles, less overlap or a smaller image."
)


def measure_grid(
    canvas: tf.Tensor, size: tf.Tensor, overlap: Number
) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns the distance from one tile to the next, and the numbers of rows and columns."""
    stride = tf.maximum(size - round_down(size * float64(overlap)), 1)
    return stride, round_up(tf.maximum(canvas - size, 0) / stride) + 1


def tile_start(canvas: tf.Tensor, size: tf.Tensor, overlap: Number, number: tf.Tensor) -> tf.Tensor:
    """The top left corner of one tile or of many. They run row by row.

    The last of a row or column moves back to end at the edge. A smaller canvas is centred.
    """
    stride, shape = measure_grid(canvas, size, overlap)
    place = tf.stack([float64(number) // shape[1], float64(number) % shape[1]], -1)
    slack = canvas - size
    return tf.where(slack >= 0, tf.minimum(place * stride, slack), tf.math.ceil(slack / 2))


def choose_tile(scene: Scene, size: tf.Tensor, overlap: Number = 0) -> Scene:
    """Crops the tile that the sample asks for. A later call cuts that tile up in turn."""
    facts, canvas = scene.facts, scene.view.size
    before = tf.constant(1, tf.int64) if facts.tile_count is None else facts.tile_count
    own = tf.cast(tf.reduce_prod(measure_grid(canvas, size, overlap)[1]), tf.int64)
    if facts.tile is None:
        problem = (
            "has several tiles, and augment() makes one at a time. Use make_dataset() or "
            'preprocess(), or give the sample a "tile" from 0 up to'
        )
        with require(tf.equal(own, 1), scene, problem, own - 1):
            number = tf.identity(own) - 1
    else:
        with require(before * own <= MOST_TILES, scene, TOO_MANY_TILES, before * own):
            number = tf.identity(facts.tile) // before % own
        scene = scene._replace(facts=facts._replace(tile_count=before * own, is_tiled=True))
    start = tile_start(canvas, size, overlap, number)
    return change_view(scene, crop_view(scene.view, start, size))


def shows_everything(scene: Scene, draws: Draws) -> bool:
    """Whether a random window has to give way: in evaluation, where labels have a place."""
    return not draws.training and scene.facts.has_located_labels


def tile_draws(draws: Draws, scene: Scene) -> Draws:
    """The draws for the steps after `cut_tiles`, which differ from one tile to the next."""
    facts = scene.facts
    if facts.tile is None or facts.tile_count is None:
        return draws
    return draws.of_tile(facts.tile % facts.tile_count)
