"""Combines samples: by pasting pieces or regions of others, or by blending them in."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import tensorflow as tf

from .motion import shift_motion
from .numbers import float64
from .objects import clip_objects, hide_objects, keep_objects, move_objects
from .pixels import LazyPixels, cast_levels, choose_pixels, cut
from .rectangles import area, extent, paint_rectangles
from .render import (
    COVERAGE,
    Coverage,
    add_coverage,
    magnify_pixels,
    pad_plane,
    render,
    render_objects,
    set_pixels,
)
from .scene import Column, Plane, PlaneKind, Region, Scene
from .view import pad_view, start_view

Merge = Callable[[PlaneKind, list[tf.Tensor]], tf.Tensor]


def join_objects(scenes: Sequence[Scene], size: tf.Tensor, shares: Sequence[tf.Tensor]) -> Scene:
    """Returns the first scene on a canvas of `size`, with the objects of all the scenes.

    Its soft label becomes the mean of theirs, weighted by `shares`.
    """
    first, facts = scenes[0], scenes[0].facts
    columns = {
        name: Column(kind, kind.join([scene.columns[name].values for scene in scenes]))
        for name, (kind, _) in first.columns.items()
    }
    if facts.soft_label is not None:
        labels = tf.stack([scene.facts.soft_label for scene in scenes])
        weights = tf.cast(float64(shares) / tf.reduce_sum(shares), tf.float32)
        facts = facts._replace(soft_label=tf.tensordot(weights, labels, 1))
    return first._replace(view=start_view(size), columns=columns, facts=facts)


def merge_planes(scenes: Sequence[Scene], name: str, merge: Merge) -> tf.Tensor:
    """Pads the named plane of each rendered scene, and merges them into one."""
    scenes = [add_coverage(scene) if name == COVERAGE else scene for scene in scenes]
    kind = scenes[0].planes[name].kind
    parts = [pad_plane(scene, name) for scene in scenes]
    if kind.is_image:
        parts = [cast_levels(part, kind.dtype) for part in parts]
    return merge(kind, kind.renumber_ids(parts, scenes))


def combine(scenes: Sequence[Scene], shares: Sequence[tf.Tensor], merge: Merge) -> Scene:
    """Merges the planes and joins the objects of rendered scenes of one size."""
    first = add_coverage(scenes[0])
    pixels = {name: merge_planes(scenes, name, merge) for name in first.planes}
    scene = set_pixels(join_objects([first, *scenes[1:]], first.view.size, shares), pixels)
    for kind, _, _ in first.planes.values():
        scene = kind.after_combining(scene)
    return scene


def paste_pieces(pieces: Sequence[Scene], size: tf.Tensor) -> Scene:
    """Lays four scenes out in two rows that add up to `size`. No pixel moves until a render."""
    corners = [pieces[0].view.size * float64(at) for at in [(0, 0), (0, 1), (1, 0), (1, 1)]]

    def render_piece(piece: Scene, name: str) -> Scene:
        planes = {n: plane for n, plane in piece.planes.items() if n in (name, COVERAGE)}
        return render(piece._replace(planes=planes, columns={}))._replace(columns=piece.columns)

    def assemble(_: PlaneKind, parts: list[tf.Tensor]) -> tf.Tensor:
        return tf.concat([tf.concat(parts[:2], 1), tf.concat(parts[2:], 1)], 0)

    def offer_plane(name: str) -> LazyPixels:
        def read(window: tf.Tensor) -> tf.Tensor:
            return cut(
                merge_planes([render_piece(t, name) for t in pieces], name, assemble), window
            )

        return LazyPixels(read)

    kinds = {name: plane.kind for name, plane in pieces[0].planes.items()}
    kinds.setdefault(COVERAGE, Coverage())
    placed = list(map(move_objects, map(render_objects, pieces), map(shift_motion, corners)))
    return join_objects(placed, size, [area(piece.place) for piece in placed])._replace(
        planes={name: Plane(kind, offer_plane(name)) for name, kind in kinds.items()},
        is_rendered=False,
        pieces=[
            piece._replace(view=pad_view(piece.view, size, corner))
            for piece, corner in zip(pieces, corners, strict=True)
        ],
    )


def paste_region(ours: Scene, theirs: Scene, region: Region) -> Scene:
    """Pastes a region of their canvas onto ours, which has the same size.

    If the region is a rectangle, their objects are clipped to it. Otherwise the caller must already
    have dropped their objects that lie outside it.
    """

    def choose(kind: PlaneKind, parts: list[tf.Tensor]) -> tf.Tensor:
        dtype = max((part.dtype for part in parts), key=lambda dtype: dtype.size)
        inside = magnify_pixels(region.inside, kind.zoom)
        return choose_pixels(inside, tf.cast(parts[1], dtype), tf.cast(parts[0], dtype))

    size, theirs = ours.view.size, render(theirs)
    if region.rectangle is None:
        pasted = tf.math.count_nonzero(region.inside, dtype=tf.float64)
    else:
        pasted, theirs = area(region.rectangle), clip_objects(theirs, region.rectangle)
    scenes = [hide_objects(render(ours), region), theirs]
    return combine(scenes, [tf.reduce_prod(size) - pasted, pasted], choose)


def cover_objects(scene: Scene, rectangles: tf.Tensor) -> Scene:
    """Takes what lies under N rectangles off the objects of a rendered scene, and their masks."""
    inside = paint_rectangles(rectangles, scene.view.size)
    size = tf.maximum(extent(scene.place), 1)
    masks = {
        name: choose_pixels(paint_rectangles(rectangles - scene.place[0], size), 0, pixels)
        for name, (kind, _, pixels) in scene.planes.items()
        if kind.holds_objects
    }
    return hide_objects(set_pixels(scene, masks), Region(inside))


def blend(ours: Scene, theirs: Scene, share: tf.Tensor) -> Scene:
    """Blends their canvas into ours with the weight `share`. At 0 their objects are left out."""
    theirs = keep_objects(render(theirs), share > 0)
    shares = [1 - share, share]
    scenes = [render(ours), theirs]
    return combine(scenes, shares, lambda kind, two: kind.blend(two[0], two[1], share))
