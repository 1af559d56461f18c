"""The second operation: a warp by any 3x3 matrix, which reads pixels along a slanted grid."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence

import tensorflow as tf

from .motion import Motion, shift_motion
from .numbers import Number, clamp, float64
from .objects import move_objects
from .pixels import LazyPixels, compile_kernel, cut
from .rectangles import area
from .render import add_coverage, render
from .scene import Plane, Scene
from .view import start_view, static_size


def away_from_zero(values: tf.Tensor) -> tf.Tensor:
    return tf.where(tf.abs(values) < 1e-8, tf.constant(1e-8, values.dtype), values)


def sample_grid(
    pixels: tf.Tensor,
    size: tf.Tensor,
    terms: list[tf.Tensor],
    fill: tf.Tensor | None,
    nearest: bool,
) -> tf.Tensor:
    """Reads the top left `size` of `pixels` at the (y, x) or (y, x, w) that `terms` add up to."""
    axes = range(terms[0].shape[0])
    y, x, *depth = (functools.reduce(tf.add, [term[axis] for term in terms]) for axis in axes)
    if depth:
        y, x = y / away_from_zero(depth[0]), x / away_from_zero(depth[0])
    last_y, last_x = tf.unstack(size - 1)
    flat, width = tf.reshape(pixels, [-1, pixels.shape[2]]), tf.shape(pixels)[1]

    def at(row: tf.Tensor, column: tf.Tensor) -> tf.Tensor:
        row, column = clamp(row, 0.0, last_y), clamp(column, 0.0, last_x)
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


def warp_pixels(
    pixels: tf.Tensor,
    canvas: tf.Tensor,
    back: tf.Tensor,
    interpolation: str = "nearest",
    fill: tf.Tensor | None = None,
) -> LazyPixels:
    """Shows `pixels` at `back @ (y, x, 1)`, with their centres on whole numbers.

    `back` has a third row only in perspective. Without `fill` the edge is repeated.
    """
    nearest, size = interpolation == "nearest", tf.shape(pixels)[:2]
    steps = tf.cast(back[:, :2], tf.float32)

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
            if nearest:
                # Of two terms there is only one sum, however a graph is optimised.
                terms = [terms[0], terms[1] + terms[2]]
            return kernel(source, tf.cast(size, tf.float32), terms, fill, nearest)

        def window_alone() -> tf.Tensor:
            if nearest or back.shape[0] == 3:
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

        def whole_canvas() -> tf.Tensor:
            source = tf.image.pad_to_bounding_box(pixels, 0, 0, *fixed)
            whole = sample(compile_kernel(sample_grid), source, fixed)
            return cut(whole, window - tf.tile(start, [2]))

        fixed = static_size(canvas)
        if None in fixed:
            warped = window_alone()
        else:
            # Compiled, it is over twice as fast, but needs a fixed shape.
            is_large = 2 * tf.reduce_prod(end - start) > math.prod(filter(None, fixed))
            warped = tf.cond(is_large, whole_canvas, window_alone)
        return tf.ensure_shape(warped, [None, None, pixels.shape[2]])

    return LazyPixels(read)


def warp(scene: Scene, motion: Motion, interpolation: str = "bilinear") -> Scene:
    """Moves everything on the canvas, which keeps its size."""
    scene = add_coverage(render(scene))
    size, is_shown = scene.view.size, area(scene.place) > 0
    back = tf.matmul(shift_motion(-scene.place[0] - 0.5).matrix, tf.linalg.inv(motion.matrix))
    back = back[:2] if motion.is_affine else back
    planes = {}
    for name, (kind, _, pixels) in scene.planes.items():
        if kind.is_image:
            # It repeats its edge, so that no fill is blended in. COVERAGE marks the padding.
            planes[name] = Plane(kind, warp_pixels(pixels, size, back, interpolation))
        else:
            pixels = kind.make_room(pixels)
            fill = tf.cast(float64(kind.padding), pixels.dtype)
            source = warp_pixels(tf.where(is_shown, pixels, fill), size, back, fill=fill)
            planes[name] = Plane(kind, source)
    scene = move_objects(scene, motion)
    return scene._replace(view=start_view(size), planes=planes, is_rendered=False)
