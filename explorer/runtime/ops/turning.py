"""Rotations. A quarter turn only changes the view; any other angle needs a warp."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from explorer.runtime.core.draws import Draws, Number, between, float64
from explorer.runtime.core.render import render
from explorer.runtime.core.scene import Pixels, Scene, moved
from explorer.runtime.core.view import extent, flipped, static_size, whole_view
from explorer.runtime.core.warping import warped_layer
from explorer.runtime.loading.decode import transpose_if
from explorer.runtime.targets.boxes import area


def transposed(scene: Scene, swap: tf.Tensor) -> Scene:
    """Swaps rows and columns where `swap` is true."""

    def swapped(values: tf.Tensor) -> tf.Tensor:
        return tf.where(swap, tf.reverse(values, [-1]), values)

    def swapped_layer(read: Callable[..., tf.Tensor] | None) -> Callable[..., tf.Tensor] | None:
        if read is None:
            return None

        def read_swapped(window: tf.Tensor, *reduction: Any) -> tf.Tensor:
            window = tf.reshape(swapped(tf.reshape(window, [2, 2])), [4])
            return transpose_if(swap, read(window, *reduction))

        return read_swapped

    view, pixels, objects, about = scene
    height, width = static_size(view.size)
    view = view._replace(
        size=view.size if height is not None and height == width else swapped(view.size),
        scale=swapped(view.scale),
        offset=swapped(view.offset),
        visible=swapped(view.visible),
        readable=swapped(view.readable),
        ties=swapped(view.ties * float64([1, 1])),
    )
    pixels = pixels._replace(
        image=swapped_layer(pixels.image),
        mask=swapped_layer(pixels.mask),
        real=swapped_layer(pixels.real),
        reduced_image=swapped_layer(pixels.reduced_image),
    )
    if objects is not None:
        objects = objects._replace(boxes=swapped(objects.boxes))
    about = moved(about, swapped(float64([[1, 0], [0, 1]])), float64([0, 0]))
    return Scene(view, pixels, objects, about)


def rotate90(scene: Scene, draws: Draws, turns: Number, probability: Number = 1) -> Scene:
    """Turns counter-clockwise by a number of quarter turns from a range."""
    count = tf.floor(between(turns[0], turns[1] + 1, draws.uniform()))
    if not draws.training:
        count = tf.floor(between(turns[0], turns[1], float64(0.5)))
    count = tf.where(draws.chance(probability), tf.cast(count, tf.int32) % 4, 0)
    scene = transposed(scene, tf.equal(count % 2, 1))
    axes = tf.gather([[False, False], [True, False], [True, True], [False, True]], count)
    return scene._replace(view=flipped(scene.view, axes))


def draw_affine(
    draws: Draws, rotation: Number, scale: Number, shear: Number, translation: Number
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
    rotation: Number,
    scale: Number,
    shear: Number,
    translation: Number,
    box_rule: str = "corners",
    interpolation: str = "bilinear",
    probability: Number = 1,
) -> Scene:
    """Shears, rotates and scales about the centre and then shifts, all in one warp."""
    picture = render(scene)
    linear, shift = draw_affine(draws, rotation, scale, shear, translation)
    happens = draws.chance(probability)
    linear = tf.where(happens, linear, float64([[1, 0], [0, 1]]))
    centre = picture.size / 2
    offset = centre + tf.where(happens, shift, 0) * picture.size - tf.linalg.matvec(linear, centre)

    back = tf.linalg.inv(linear)
    origin = -tf.linalg.matvec(back, offset) - picture.place[0]
    shown = tf.cast(area(picture.place) > 0, tf.uint8)
    warp = functools.partial(warped_layer, canvas=picture.size, back=back, origin=origin)
    pixels = Pixels()
    if picture.image is not None:
        # The image repeats its edge, so that no fill is blended in; `real` marks what is padding.
        real = (
            tf.ones_like(picture.image[..., :1], tf.uint8) if picture.real is None else picture.real
        )
        pixels = Pixels(
            image=warp(picture.image, interpolation=interpolation),
            real=warp(real * shown, fill=0),
        )
    if picture.mask is not None:
        ignore_id = picture.about.ignore_id
        mask = tf.where(shown > 0, tf.cast(picture.mask, tf.int32), ignore_id)
        pixels = pixels._replace(mask=warp(mask, fill=ignore_id))

    objects = picture.objects
    if objects is not None:
        middles = tf.matmul(tf.reduce_mean(objects.boxes, 1), linear, transpose_b=True) + offset
        reaches = extent(objects.boxes)[:, None, :] / 2 * tf.abs(linear)
        halves = tf.norm(reaches, axis=2) if box_rule == "ellipse" else tf.reduce_sum(reaches, 2)
        objects = objects._replace(boxes=tf.stack([middles - halves, middles + halves], 1))
    return Scene(whole_view(picture.size), pixels, objects, moved(picture.about, linear, offset))
