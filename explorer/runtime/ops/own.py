"""Runs the user's own functions as steps, and checks what they return."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable

import tensorflow as tf

from ..core.draws import Draws
from ..core.motion import Motion, swap_axes
from ..core.noting import note_draws
from ..core.numbers import Number, Numbers, float32, float64
from ..core.objects import check_mirror
from ..core.rectangles import corners_of, from_origin
from ..core.scene import Scene, require
from ..core.values import recolour
from ..core.warping import warp


def call_own(
    function: Callable[..., Numbers], first: tf.Tensor, draws: Draws, values: dict[str, Number]
) -> Numbers:
    """Values arrive as float32 tensors, and Python's `if` works on them, as in `Dataset.map`."""
    # AutoGraph needs the source. A function without one still runs, unless it branches.
    with contextlib.suppress(OSError):
        if not tf.executing_eagerly() and inspect.getsource(function).lstrip().startswith(
            ("def", "@")
        ):
            function = tf.autograph.to_graph(function)
    return function(first, draws.seed(), **{name: float32(v) for name, v in values.items()})


def describe_result(result: object) -> str:
    if not tf.is_tensor(result):
        return "None" if result is None else f"a {type(result).__name__}"
    return f"{result.dtype.name} of shape {result.shape}"  # type: ignore[attr-defined]


def image_step(
    scene: Scene,
    draws: Draws,
    function: Callable[..., tf.Tensor],
    /,
    probability: Number = 1,
    **values: Number,
) -> Scene:
    """`function(image, seed, **values)` takes and gives HxWxC float32, from 0 to 255."""
    remedy = "To move pixels, write a warp_step. Return the shape that it was given:"

    def change(image: tf.Tensor) -> tf.Tensor:
        result = call_own(function, image, draws, values)
        if not isinstance(result, tf.Tensor) or result.dtype != tf.float32:
            raise ValueError(
                f"{function.__name__} returned {describe_result(result)}. Return the image as a "
                "float32 tensor; tf.cast(image, tf.float32) makes one."
            )
        if not result.shape.is_compatible_with(image.shape):
            raise ValueError(
                f"{function.__name__} returned {describe_result(result)}. {remedy} {image.shape}."
            )
        found, wanted = tf.shape(result), tf.shape(image)
        is_same = tf.reduce_all(tf.equal(tf.pad(found, [[0, 3]])[:4], tf.pad(wanted, [[0, 1]])))
        with require(is_same, scene, f"{function.__name__} changed the shape. {remedy}", wanted):
            return tf.identity(result)

    return recolour(scene, change, draws.happens(probability))


def warp_step(
    scene: Scene,
    draws: Draws,
    function: Callable[..., Numbers],
    /,
    probability: Number = 1,
    **values: Number,
) -> Scene:
    """`function(size, seed, **values)` gives a 3x3 matrix from (x, y, 1) to the result."""
    size = scene.view.size
    check_mirror(scene)
    result = call_own(function, float32(size), draws, values)
    with contextlib.suppress(TypeError, ValueError):
        result = float64(tf.nest.map_structure(float64, result))
    if not isinstance(result, tf.Tensor) or not result.shape.is_compatible_with([3, 3]):
        raise ValueError(
            f"{function.__name__} returned {describe_result(result)}. Return a 3x3 matrix that "
            "takes (x, y, 1) to the result, such as [[1, 0, dx], [0, 1, dy], [0, 0, 1]]."
        )
    happens = draws.chance(probability)
    scene = note_draws(scene, happened=happens, matrix=result)
    matrix = tf.where(happens, result, tf.eye(3, dtype=tf.float64))
    matrix = swap_axes(tf.ensure_shape(matrix, [3, 3]))
    matrix *= tf.sign(matrix[2, 2])
    depths = tf.linalg.matvec(corners_of(from_origin(size)), matrix[2, :2]) + matrix[2, 2]
    checks = [tf.math.is_finite(matrix), depths > 0, tf.abs(tf.linalg.det(matrix)) > 1e-12]
    is_sound = functools.reduce(tf.logical_and, map(tf.reduce_all, checks))
    problem = (
        f"{function.__name__} returned a matrix that is not finite, has no inverse, or sends part "
        "of the image beyond the horizon. Narrow its ranges. Row by row, it was"
    )
    with require(is_sound, scene, problem, tf.reshape(result, [9])):
        return warp(scene, Motion(tf.identity(matrix), is_affine=False))
