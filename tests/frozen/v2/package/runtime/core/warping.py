"""The second operation: a warp by any 3x3 matrix, which reads pixels along a slanted grid."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

from .motion import Bend, Motion, shift_motion
from .numbers import Number, clamp, float64
from .objects import move_objects
from .pixels import LazyPixels, compile_kernel, cut
from .rectangles import area
from .render import add_coverage, render
from .scene import Plane, Scene
from .view import start_view, static_size

BORDERS = ("fill", "reflect", "symmetric", "repeat")


def away_from_zero(values: tf.Tensor) -> tf.Tensor:
    return tf.where(tf.abs(values) < 1e-8, tf.constant(1e-8, values.dtype), values)


def fold_into(places: tf.Tensor, last: tf.Tensor, border: str) -> tf.Tensor:
    """The pixel from 0 to `last` that each place beyond them shows."""
    if border == "reflect":
        places = last - tf.abs(last - places % tf.maximum(2 * last, 1.0))
    elif border == "symmetric":
        places = last + 0.5 - tf.abs(last + 0.5 - places % (2 * last + 2))
    return clamp(places, 0.0, last)


def sample_grid(
    pixels: tf.Tensor,
    size: tf.Tensor,
    terms: list[tf.Tensor],
    fill: tf.Tensor | None,
    nearest: bool,
    border: str,
) -> tf.Tensor:
    """Reads the top left `size` of `pixels` at the (y, x) or (y, x, w) that `terms` add up to."""
    axes = range(terms[0].shape[0])
    y, x, *depth = (functools.reduce(tf.add, [term[axis] for term in terms]) for axis in axes)
    if depth:
        y, x = y / away_from_zero(depth[0]), x / away_from_zero(depth[0])
    last_y, last_x = tf.unstack(size - 1)
    flat, width = tf.reshape(pixels, [-1, pixels.shape[2]]), tf.shape(pixels)[1]

    def at(row: tf.Tensor, column: tf.Tensor) -> tf.Tensor:
        row, column = fold_into(row, last_y, border), fold_into(column, last_x, border)
        return tf.gather(flat, tf.cast(row, tf.int32) * width + tf.cast(column, tf.int32))

    if nearest:
        y, x = tf.floor(y + 0.5), tf.floor(x + 0.5)
        inside = (y >= 0) & (y <= last_y) & (x >= 0) & (x <= last_x)
        return at(y, x) if fill is None else tf.where(inside[..., None], at(y, x), fill)
    top, left = tf.floor(y), tf.floor(x)
    rows = []
    for row in (top, top + 1):
        first, second = (tf.cast(at(row, column), tf.float32) for column in (left, left + 1))
        rows.append(first + (second - first) * (x - left)[..., None])
    return rows[0] + (rows[1] - rows[0]) * (y - top)[..., None]


class Grid(NamedTuple):
    """A warp reads at `back @ (y, x, 1)`, with the source's pixel centres on whole numbers."""

    back: tf.Tensor  # 2x3, or 3x3 in perspective
    bend: Bend | None
    border: str
    # The canvases before and after, where both are fixed.
    fixed_sizes: tuple[list[int], list[int]] | None


def warp_pixels(
    pixels: tf.Tensor, grid: Grid, nearest: bool, fill: tf.Tensor | None = None
) -> LazyPixels:
    """Without `fill`, what lies outside is as the border says, or else the edge repeated."""
    size, back = tf.shape(pixels)[:2], grid.back
    steps = tf.cast(back[:, :2], tf.float32)
    is_plain = back.shape[0] == 2 and grid.bend is None and grid.border in ("fill", "repeat")

    def read(window: tf.Tensor) -> tf.Tensor:
        start, end = tf.split(window, 2)
        first = tf.linalg.matvec(back[:, :2], float64(start) + 0.5) + back[:, 2]
        first = tf.cast(first, tf.float32)

        def sample(
            kernel: Callable[..., tf.Tensor], source: tf.Tensor, shape: Sequence[Number]
        ) -> tf.Tensor:
            # Multiplied out here, since XLA would round a product and a sum differently.
            down, across = (
                steps[:, axis, None] * tf.cast(tf.range(shape[axis]), tf.float32) for axis in (0, 1)
            )
            terms = [across[:, None, :], down[:, :, None], first[:, None, None]]
            if grid.bend is not None:
                centres = (float64(tf.range(shape[axis]) + start[axis]) + 0.5 for axis in (0, 1))
                whole = terms[0] + terms[1] + terms[2]  # exact: all are whole numbers
                terms = [whole, tf.cast(grid.bend.on_grid(*centres), tf.float32)]
            elif nearest:
                # Of two terms there is only one sum, however a graph is optimised.
                terms = [terms[0], terms[1] + terms[2]]
            return kernel(source, tf.cast(size, tf.float32), terms, fill, nearest, grid.border)

        def window_alone() -> tf.Tensor:
            if nearest or not is_plain:
                return sample(sample_grid, pixels, end - start)
            x_first = tf.reverse(tf.concat([first[:, None], steps], 1), [0, 1])
            return tf.raw_ops.ImageProjectiveTransformV3(
                images=tf.cast(pixels, tf.float32)[None],
                transforms=tf.pad(tf.reshape(x_first, [1, 6]), [[0, 0], [0, 2]]),
                output_shape=end - start,
                interpolation="BILINEAR",
                fill_mode="NEAREST",
                fill_value=0.0,
            )[0]

        if grid.fixed_sizes is None:
            return tf.ensure_shape(window_alone(), [None, None, pixels.shape[2]])
        before, after = grid.fixed_sizes

        def whole_canvas() -> tf.Tensor:
            source = tf.image.pad_to_bounding_box(pixels, 0, 0, *before)
            whole = sample(compile_kernel(sample_grid), source, after)
            return cut(whole, window - tf.tile(start, [2]))

        # Compiled, it is over twice as fast, but needs a fixed shape.
        is_large = 2 * tf.reduce_prod(end - start) > math.prod(after)
        warped = tf.cond(is_large, whole_canvas, window_alone)
        return tf.ensure_shape(warped, [None, None, pixels.shape[2]])

    return LazyPixels(read)


def lay_grid(scene: Scene, motion: Motion, size: tf.Tensor, border: str, zoom: int) -> Grid:
    back = tf.linalg.inv(motion.matrix) * float64(
        [[1, 1, zoom], [1, 1, zoom], [1 / zoom, 1 / zoom, 1]]
    )
    back = tf.matmul(shift_motion(-scene.place[0] * zoom - 0.5).matrix, back)
    bend = motion.bend and Bend(motion.bend.offsets * zoom, motion.bend.size * zoom)
    sides = [*static_size(scene.view.size), *static_size(size)]
    fixed = [side * zoom for side in sides if side is not None]
    sizes = (fixed[:2], fixed[2:]) if len(fixed) == 4 else None
    return Grid(back[:2] if motion.is_affine else back, bend, border, sizes)


def warp(
    scene: Scene,
    motion: Motion,
    interpolation: str = "bilinear",
    border: str = "fill",
    size: tf.Tensor | None = None,
) -> Scene:
    """Moves everything to a canvas of `size`, by default the same. A border gets no objects."""
    scene = add_coverage(render(scene))
    size, is_shown = scene.view.size if size is None else size, area(scene.place) > 0
    zooms = {plane.kind.zoom for plane in scene.planes.values()}
    grids = {zoom: lay_grid(scene, motion, size, border, zoom) for zoom in zooms}
    planes = {}
    for name, (kind, _, pixels) in scene.planes.items():
        if kind.is_image:
            # It repeats its edge, so that no fill is blended in. COVERAGE marks the padding.
            source = warp_pixels(pixels, grids[kind.zoom], interpolation == "nearest")
        else:
            pixels = kind.make_room(pixels)
            padding = tf.cast(float64(kind.padding), pixels.dtype)
            fill = None if border != "fill" and kind.shows_in_border else padding
            source = warp_pixels(tf.where(is_shown, pixels, padding), grids[kind.zoom], True, fill)
        planes[name] = Plane(kind, source)
    scene = move_objects(scene, motion)
    return scene._replace(view=start_view(size), planes=planes, is_rendered=False)
