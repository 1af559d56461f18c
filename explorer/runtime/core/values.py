"""Changes the values of pixels without moving them. A level is a value on the scale of 0-255."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from .noting import note_draws
from .numbers import Numbers, float32, float64
from .pixels import LazyPixels, read_as_float
from .render import COVERAGE, render, rendered_plane, set_pixels
from .scene import Plane, PlaneKind, Scene


def to_levels(pixels: tf.Tensor, kind: PlaneKind) -> tf.Tensor:
    """Returns an image as float32 on the scale of 0 to 255."""
    pixels = tf.cast(pixels, tf.float32)
    if kind.levels is None:
        return pixels
    low, high = map(float32, kind.levels)
    return (pixels - low) * (255 / (high - low))


def from_levels(levels: Numbers, kind: PlaneKind) -> Numbers:
    """Converts from the scale of 0 to 255 back to the image's value range."""
    if kind.levels is None:
        return levels
    low, high = map(float32, kind.levels)
    return tf.cast(levels, tf.float32) * ((high - low) / 255) + low


def image_pixels(scene: Scene) -> dict[str, tf.Tensor]:
    """The images of a rendered scene as float32, without their frame of padding."""
    images = {name: plane for name, plane in scene.planes.items() if plane.kind.is_image}
    return {name: tf.cast(plane.pixels, tf.float32) for name, plane in images.items()}


def adjust_images(
    scene: Scene,
    change: Callable[[tf.Tensor], tf.Tensor],
    happens: bool | tf.Tensor | None = None,
    **drawn: Any,
) -> Scene:
    """Applies `change` to the image: HxWxC from 0 to 255, as uint8 or float32, which it keeps.

    `happens` is the step's chance, if it has one. It is noted, with the `drawn` values.
    """
    scene = render(scene if happens is None else note_draws(scene, happened=happens, **drawn))

    def apply(kind: PlaneKind, pixels: tf.Tensor) -> tf.Tensor:
        def change_levels() -> tf.Tensor:
            if kind.levels is None:
                return change(pixels)
            return from_levels(change(to_levels(pixels, kind)), kind)

        if happens is None or happens is True:
            changed = change_levels()
        else:
            changed = tf.cond(happens, change_levels, lambda: pixels)
        return tf.ensure_shape(changed, [None, None, pixels.shape[2]])

    planes = scene.planes.items()
    return set_pixels(
        scene, {n: apply(k, pixels) for n, (k, _, pixels) in planes if k.takes_colour}
    )


def recolour(
    scene: Scene,
    change: Callable[[tf.Tensor], tf.Tensor],
    happens: bool | tf.Tensor | None = None,
    **drawn: Any,
) -> Scene:
    """Applies `change` to the image: HxWxC float32 from 0 to 255, in and out.

    Its result is not rounded, so the image is float32 from here on.
    """
    return adjust_images(widen_images(render(scene)), change, happens, **drawn)


def widen_images(scene: Scene) -> Scene:
    """Makes the images that take colour float32, so that later steps round nothing."""
    planes = dict(scene.planes)
    for name, (kind, source, pixels) in scene.planes.items():
        if kind.takes_colour:
            floats = None if pixels is None else tf.cast(pixels, tf.float32)
            planes[name] = Plane(kind.with_dtype(tf.float32), read_as_float(source), floats)
    return scene._replace(planes=planes)


def image_coverage(scene: Scene, image: tf.Tensor) -> tf.Tensor | None:
    """Returns HxWx1 at the size of `image`: 0 where a warp or a mix left padding.

    It is None for a scene that cannot have such padding. Call it within `adjust_images`.
    """
    if COVERAGE not in scene.planes:
        return None
    covered = scene.planes[COVERAGE].pixels
    if all(plane.kind.zoom == 1 for plane in scene.planes.values()):
        return covered
    return tf.image.resize(covered, tf.shape(image)[:2], "nearest")


def change_classes(scene: Scene, change: Callable[[tf.Tensor, Numbers], tf.Tensor]) -> Scene:
    """Applies `change(ids, padding)` to each plane of class ids. Padding stays padding."""

    def change_plane(plane: Plane) -> Plane:
        def read(window: tf.Tensor) -> tf.Tensor:
            return keep_padding(plane.source.read(window), lambda c: c.source.read(window))

        def keep_padding(ids: tf.Tensor, pick: Callable[[Plane], tf.Tensor]) -> tf.Tensor:
            ids = change(ids, plane.kind.padding)
            if COVERAGE not in scene.planes:
                return ids
            padding = tf.cast(float64(plane.kind.padding), ids.dtype)
            return tf.where(pick(scene.planes[COVERAGE]) > 0, ids, padding)

        if not scene.is_rendered:
            return Plane(plane.kind, LazyPixels(read))
        return rendered_plane(
            plane.kind, keep_padding(plane.pixels, lambda c: c.pixels), scene.place
        )

    planes = {n: change_plane(p) if p.kind.holds_classes else p for n, p in scene.planes.items()}
    return scene._replace(planes=planes)


def add_normaliser(scene: Scene, shift: tf.Tensor, gain: tf.Tensor) -> Scene:
    """Appends (x - shift) * gain to the scene's normaliser, which `finish` applies."""
    if scene.normaliser is None:
        return scene._replace(normaliser=(shift, gain))
    first_shift, first_gain = scene.normaliser
    return scene._replace(normaliser=(first_shift + shift / first_gain, first_gain * gain))
