"""The third and fourth operations: pasting regions of other samples, and blending them in."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import tensorflow as tf

from .motion import shift_motion
from .numbers import float64
from .objects import clip_objects, hide_objects, keep_objects, move_objects
from .rectangles import area
from .render import add_coverage, magnify_pixels, pad_plane, render, set_pixels
from .scene import Column, PlaneKind, Region, Scene
from .view import start_view


def combine(
    scenes: Sequence[Scene],
    size: tf.Tensor,
    shares: Sequence[tf.Tensor],
    merge: Callable[[PlaneKind, list[tf.Tensor]], tf.Tensor],
) -> Scene:
    """The first scene with merged planes, the objects of all, and `shares` of their classes."""
    scenes = [add_coverage(scene) for scene in scenes]
    first = scenes[0]
    pixels = {
        name: merge(kind, kind.set_apart([pad_plane(scene, name) for scene in scenes], scenes))
        for name, (kind, _, _) in first.planes.items()
    }
    columns = {
        name: Column(kind, kind.join([scene.columns[name].values for scene in scenes]))
        for name, (kind, _) in first.columns.items()
    }
    facts = first.facts
    if facts.soft_label is not None:
        labels = tf.stack([scene.facts.soft_label for scene in scenes])
        weights = tf.cast(float64(shares) / tf.reduce_sum(shares), tf.float32)
        facts = facts._replace(soft_label=tf.tensordot(weights, labels, 1))
    scene = set_pixels(first._replace(view=start_view(size), columns=columns, facts=facts), pixels)
    for kind, _, _ in first.planes.values():
        scene = kind.settle(scene)
    return scene


def paste_tiles(tiles: Sequence[Scene], size: tf.Tensor) -> Scene:
    """Two rows of two scenes, whose canvases add up to `size`."""
    placed = []
    for tile, corner in zip(map(render, tiles), [(0, 0), (0, 1), (1, 0), (1, 1)], strict=True):
        tile = set_pixels(tile, {n: p.kind.shrink(p.pixels) for n, p in tile.planes.items()})
        placed.append(move_objects(tile, shift_motion(tiles[0].view.size * float64(corner))))

    def assemble(_: PlaneKind, parts: list[tf.Tensor]) -> tf.Tensor:
        return tf.concat([tf.concat(parts[:2], 1), tf.concat(parts[2:], 1)], 0)

    return combine(placed, size, [area(tile.place) for tile in placed], assemble)


def paste_region(ours: Scene, theirs: Scene, region: Region) -> Scene:
    """Puts a part of their canvas on ours, which has the same size.

    A rectangle cuts their objects. Any other region is taken to be made of them.
    """

    def choose(kind: PlaneKind, parts: list[tf.Tensor]) -> tf.Tensor:
        dtype = max((part.dtype for part in parts), key=lambda dtype: dtype.size)
        inside = magnify_pixels(region.inside, kind.zoom)
        return tf.where(inside, tf.cast(parts[1], dtype), tf.cast(parts[0], dtype))

    size, theirs = ours.view.size, render(theirs)
    if region.rectangle is None:
        pasted = tf.math.count_nonzero(region.inside, dtype=tf.float64)
    else:
        pasted, theirs = area(region.rectangle), clip_objects(theirs, region.rectangle)
    scenes = [hide_objects(render(ours), region), theirs]
    return combine(scenes, size, [tf.reduce_prod(size) - pasted, pasted], choose)


def blend(ours: Scene, theirs: Scene, share: tf.Tensor) -> Scene:
    """Shows a share of their canvas through ours. With none, their objects are left out."""
    size = ours.view.size
    theirs = keep_objects(render(theirs), share > 0)
    shares = [1 - share, share]
    scenes = [render(ours), theirs]
    return combine(scenes, size, shares, lambda kind, two: kind.blend(two[0], two[1], share))
