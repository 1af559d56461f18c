"""Three decorators that let a kernel take bytes, although it is written for float32 alone.

Each gives an image in the dtype that it got. Bytes are rounded once, at the kernel's end, so they
are within half a level of the float result.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from .compiling import pointwise
from .numbers import float64
from .pixels import cast_levels, look_up_levels, to_uint8

Kernel = Callable[..., tf.Tensor]


def in_floats(kernel: Kernel) -> Kernel:
    """For any kernel. The whole image is widened first."""

    @functools.wraps(kernel)
    def run(image: tf.Tensor, *arguments: Any) -> tf.Tensor:
        return cast_levels(kernel(tf.cast(image, tf.float32), *arguments), image.dtype)

    return run


def by_pixel(kernel: Kernel) -> Kernel:
    """For a kernel that looks at no neighbour. It widens and rounds within one compiled pass."""
    return pointwise(in_floats(kernel))


def by_level(kernel: Kernel) -> Kernel:
    """For a kernel that maps each value by itself. It is run on the 256 levels, to make a table."""
    on_floats = pointwise(kernel)

    @functools.wraps(kernel)
    def run(image: tf.Tensor, *numbers: Any) -> tf.Tensor:
        if image.dtype != tf.uint8:
            return on_floats(image, *numbers)
        levels = tf.constant([[level] * image.shape[2] for level in range(256)], tf.float32)
        return look_up_levels(image, to_uint8(kernel(levels, *map(float64, numbers))))

    return run
