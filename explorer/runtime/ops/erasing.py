"""Painting over parts of the image."""

from __future__ import annotations

import tensorflow as tf

from ..core.combining import cover_objects
from ..core.draws import Draws
from ..core.numbers import Number, Numbers, Pair, between, clamp, float64, round_nearest
from ..core.pixels import choose_pixels
from ..core.rectangles import as_xyxy, extent, paint_rectangles
from ..core.render import render
from ..core.scene import Scene
from ..core.values import adjust_images
from .colour import integer_between
from .cropping import window_start
from .noise import noise_like

MOST_HOLES = 1000


def draw_hole_side(span: Pair, length: tf.Tensor, shares: tf.Tensor) -> tf.Tensor:
    """`span` is in pixels if it goes above 1, and otherwise in shares of `length`."""
    pixels = integer_between(span[0], span[1], shares)
    return tf.where(float64(span[1]) > 1, pixels, length * between(span[0], span[1], shares))


def erase(
    scene: Scene,
    draws: Draws,
    scale: Pair,
    ratio: Pair,
    value: Numbers | str = 0,
    probability: Number = 1,
    holes: Pair = (1, 1),
    height: Pair | None = None,
    width: Pair | None = None,
    keep_objects: bool = False,
) -> Scene:
    """Paints over rectangles of random area and aspect ratio. Objects lose what is covered."""
    count = tf.cast(integer_between(holes[0], holes[1], draws.of("holes").uniform()), tf.int32)
    shares = draws.uniform(MOST_HOLES, 2)[:count]
    places = draws.of("position").uniform(MOST_HOLES, 2)[:count]
    narrowest, widest = tf.unstack(tf.math.log(float64(ratio)))
    shapes = tf.exp(between(narrowest, widest, shares[:, 1:]) * float64([-1, 1]))

    def draw_holes(size: tf.Tensor) -> tf.Tensor:
        areas = tf.reduce_prod(size) * between(scale[0], scale[1], shares[:, :1])
        sides = tf.unstack(tf.sqrt(areas * shapes), 2, axis=1)
        for axis, span in enumerate((height, width)):
            if span is not None:
                sides[axis] = draw_hole_side(span, size[axis], shares[:, axis])
        sizes = clamp(round_nearest(tf.stack(sides, 1)), 0, size)
        starts = window_start(size - sizes, places, draws.is_random)
        return tf.stack([starts, starts + sizes], 1)

    def erase_holes(image: tf.Tensor) -> tf.Tensor:
        size = float64(tf.shape(image)[:2])
        paint = noise_like(image, draws.of("noise").seed()) if isinstance(value, str) else value
        return choose_pixels(paint_rectangles(draw_holes(size), size), paint, image)

    def on_canvas() -> tf.Tensor:
        return draw_holes(extent(scene.place)) + scene.place[0]

    scene, happens = render(scene), draws.happens(probability)
    if scene.columns and not keep_objects:
        scene = cover_objects(scene, on_canvas() * float64(tf.convert_to_tensor(happens)))
    return adjust_images(scene, erase_holes, happens, holes=lambda: as_xyxy(on_canvas()))
