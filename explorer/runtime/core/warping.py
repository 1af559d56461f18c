"""Warps a scene by any 3x3 matrix, or by a displacement field."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

from .atlas import find_pieces, read_piece_atlas
from .compiling import traced_once
from .motion import Bend, Motion, shift_motion
from .numbers import float64
from .objects import move_objects
from .pixels import LazyPixels
from .rectangles import area
from .render import COVERAGE, Coverage, add_coverage, render
from .sampling import mark_inside, sample_bilinear, sample_nearest
from .scene import Plane, PlaneKind, Scene
from .view import covered_pixels, magnify_view, start_view


class Grid(NamedTuple):
    """The inverse of a warp: the output pixel (y, x) reads the source at `back @ (y, x, 1)`.

    Whole numbers in the source are pixel centres.
    """

    back: tf.Tensor  # 2x3, or 3x3 in perspective
    bend: Bend | None


def make_warp_grid(motion: Motion, origin: tf.Tensor, zoom: int) -> Grid:
    """Inverts a motion. `origin` is the source's top left corner on the canvas."""
    back = tf.linalg.inv(motion.matrix)
    if zoom > 1:
        back *= float64([[1, 1, zoom], [1, 1, zoom], [1 / zoom, 1 / zoom, 1]])
    back = tf.matmul(shift_motion(-origin * zoom - 0.5).matrix, back)
    bend = motion.bend and Bend(motion.bend.offsets * zoom, motion.bend.size * zoom)
    return Grid(back[:2] if motion.is_affine else back, bend)


@traced_once
def source_coordinates(grid: Grid, window: tf.Tensor) -> list[tf.Tensor]:
    """Returns the source's y and x for each pixel of an output window."""
    (start, end), (steps, offset) = tf.split(window, 2), tf.split(grid.back, [2, 1], 1)
    first = tf.cast(tf.matmul(steps, float64(start)[:, None] + 0.5) + offset, tf.float32)
    rows, columns = map(tf.range, tf.unstack(end - start))
    # Not compiled: XLA's fused multiply-add rounds by the processor, and would move mask pixels.
    per_row, per_column = tf.split(tf.cast(steps, tf.float32), 2, 1)
    down, across = per_row * tf.cast(rows, tf.float32), per_column * tf.cast(columns, tf.float32)
    pairs = zip(tf.unstack(down + first), tf.unstack(across), strict=True)
    y, x, *depth = (tf.expand_dims(tf.expand_dims(row, 1) + column, 2) for row, column in pairs)
    if grid.bend is not None:
        centres = (float64(places + start[n]) + 0.5 for n, places in enumerate((rows, columns)))
        offsets = tf.cast(grid.bend.on_grid(*centres), tf.float32)[..., None]
        y, x = y + offsets[0], x + offsets[1]
    if depth:
        divisor = tf.where(tf.abs(depth[0]) < 1e-8, tf.constant(1e-8), depth[0])
        y, x = y / divisor, x / divisor
    return [y, x]


def offer_warped(grid: Grid, sample: Callable[..., tf.Tensor]) -> LazyPixels:
    return LazyPixels(lambda window: sample(*source_coordinates(grid, window)))


def warp_image(pixels: tf.Tensor, grid: Grid, window: tf.Tensor, border: str) -> tf.Tensor:
    y, x = source_coordinates(grid, window)
    if grid.bend is not None:
        return sample_bilinear(pixels, y, x, border)
    # A step whose chance has failed moves nothing, and needs no sampling.
    unmoved = float64([[1, 0, -0.5], [0, 1, -0.5], [0, 0, 1]][: grid.back.shape[0]])
    is_copy = tf.reduce_all(tf.equal(grid.back, unmoved)) & tf.reduce_all(
        tf.equal(window, tf.pad(tf.shape(pixels)[:2], [[2, 0]]))
    )
    return tf.cond(is_copy, lambda: pixels, lambda: sample_bilinear(pixels, y, x, border))


def warp_plane(
    scene: Scene, name: str, motion: Motion, grid: Grid, nearest: bool, border: str
) -> LazyPixels:
    """Warps one plane of a rendered scene."""
    kind, _, pixels = scene.planes[name]
    assert pixels is not None
    if kind.is_image and not nearest:
        return LazyPixels(lambda window: warp_image(pixels, grid, window, border))
    pixels = kind.widen_for_padding(kind.move_values(pixels, motion, scene.place[0]))
    if kind.is_image:
        # An image repeats its edge, and the COVERAGE plane marks where padding will go.
        fill, border = tf.zeros([], pixels.dtype), "repeat" if border == "fill" else border
    else:
        fill = tf.cast(float64(kind.padding), pixels.dtype)
        pixels = tf.cond(
            area(scene.place) > 0, lambda: pixels, lambda: tf.fill([1, 1, pixels.shape[2]], fill)
        )
        border = "fill" if kind.holds_objects or kind.holds_vectors else border
    return offer_warped(grid, lambda y, x: sample_nearest(pixels, y, x, border, fill))


def warp_pieces(pieces: Sequence[Scene], name: str, grid: Grid, corner: tf.Tensor) -> LazyPixels:
    """Warps an image straight from its pieces. The grid's origin is at `corner` of the canvas."""
    zoom, sources = pieces[0].planes[name].kind.zoom, []
    for piece in pieces:
        view = piece.view._replace(offset=piece.view.offset - corner)
        sources.append((piece.planes[name].source, magnify_view(view, zoom)))
    stride = tf.sqrt(tf.abs(tf.linalg.det(grid.back[:2, :2])))
    return offer_warped(
        grid, lambda y, x: sample_bilinear(*read_piece_atlas(sources, y, x, 1 / stride), "repeat")
    )


def warp(
    scene: Scene,
    motion: Motion,
    interpolation: str = "bilinear",
    border: str = "fill",
    size: tf.Tensor | None = None,
) -> Scene:
    """Warps every target onto a canvas of `size`, by default the present one.

    A reflected or repeated border shows pixels again, but objects are not repeated there.
    """
    nearest, kinds = interpolation == "nearest", {n: p.kind for n, p in scene.planes.items()}
    pieces = find_pieces(scene) if border == "fill" and not nearest else []
    rest = [n for n, kind in kinds.items() if not (pieces and (kind.is_image or n == COVERAGE))]
    scene = render(scene._replace(planes={name: scene.planes[name] for name in rest}))
    scene = scene if border == "fill" else add_coverage(scene)
    corner = scene.place[0]
    kinds.setdefault(COVERAGE, Coverage())
    grids = {
        zoom: make_warp_grid(motion, corner, zoom) for zoom in {k.zoom for k in kinds.values()}
    }

    def warp_source(name: str, kind: PlaneKind) -> LazyPixels:
        if name in scene.planes:
            return warp_plane(scene, name, motion, grids[kind.zoom], nearest, border)
        if kind.is_image:
            return warp_pieces(pieces, name, grids[kind.zoom], corner)
        # Coverage is computed from rectangles, which is faster than warping a plane of ones.
        places = (
            tf.stack([covered_pixels(piece.view) for piece in pieces] or [scene.place]) - corner
        )
        return offer_warped(grids[1], lambda y, x: mark_inside(y, x, places))

    planes = {name: Plane(kind, warp_source(name, kind)) for name, kind in kinds.items()}
    view = start_view(scene.view.size if size is None else size)
    return move_objects(scene, motion)._replace(view=view, planes=planes, is_rendered=False)
