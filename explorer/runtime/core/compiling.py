"""Functions that are traced once for all callers, and kernels that XLA compiles to one pass.

An eager run traces nothing but those kernels. It uses them so that its pixels equal a graph's.
"""

from __future__ import annotations

import contextlib
import contextvars
import functools
from collections.abc import Callable, Iterator
from typing import Any

import tensorflow as tf

from .numbers import float64

# XLA compiles anew for each shape, so pixels go in as a run of one of these lengths. They fit the
# usual squares, such as 224, 384, 512 and 640, which then need no copy.
RUN_LENGTHS = (64**2, 128**2, 224**2, *(n << k for k in range(11, 25) for n in (32, 36, 42, 50)))
TRACED_GRAPHS: dict[tuple[Callable[..., Any], str, bool], Any] = {}
HAS_XLA = tf.test.is_built_with_xla()
USES_XLA = contextvars.ContextVar("uses_xla", default=HAS_XLA)


@contextlib.contextmanager
def without_xla() -> Iterator[None]:
    """For a graph that may be saved: TensorFlow Serving and TFLite refuse compiled functions."""
    token = USES_XLA.set(False)
    try:
        yield
    finally:
        USES_XLA.reset(token)


@functools.cache
def xla_function(function: Callable[..., Any]) -> Any:
    return tf.function(function, jit_compile=True, autograph=False)


def compile_kernel(function: Callable[..., Any]) -> Any:
    """Compiles for each new shape, so it suits only a graph whose shapes never vary."""
    return xla_function(function) if USES_XLA.get() and not tf.executing_eagerly() else function


def is_plane(value: Any) -> bool:
    """Whether it is HxWxC pixels. Coordinates and settings are float64, which pixels never are."""
    return tf.is_tensor(value) and value.shape.rank == 3 and value.dtype != tf.float64


def call_graph(function: Callable[..., Any], *arguments: Any, compiled: bool = False) -> Any:
    """Calls the function's graph, which is kept for planes of any height and width."""
    compiled = compiled and USES_XLA.get()
    if tf.executing_eagerly() and not compiled:
        return function(*arguments)

    def describe(part: Any) -> Any:
        if not tf.is_tensor(part):
            return part
        shape = [None, None, part.shape[2]] if is_plane(part) else part.shape
        return tf.TensorSpec(shape, part.dtype)

    # tf.function's own cache would answer with a graph that knows less of the shapes.
    specs = tf.nest.map_structure(describe, arguments)
    if (key := (function, repr(specs), USES_XLA.get())) not in TRACED_GRAPHS:
        graph = tf.function(function, jit_compile=compiled or None, autograph=False)
        TRACED_GRAPHS[key] = graph.get_concrete_function(*specs)
    return TRACED_GRAPHS[key](*arguments)


def call_compiled(kernel: Callable[..., Any], *arguments: Any) -> Any:
    return call_graph(kernel, *arguments, compiled=True)


def traced_once(function: Callable[..., Any]) -> Callable[..., Any]:
    """Decorates a function of tensors that a graph calls many times, to shorten tracing."""
    return functools.wraps(function)(lambda *arguments: call_graph(function, *arguments))


def run_length(count: tf.Tensor, lengths: tuple[int, ...] = RUN_LENGTHS) -> tf.Tensor:
    """Returns the length of the run that holds `count` pixels."""
    if not USES_XLA.get():
        return count
    choices = tf.constant(lengths)
    return tf.reduce_min(tf.where(choices < count, lengths[-1], choices))


@traced_once
def as_run(pixels: tf.Tensor, length: tf.Tensor | None = None) -> tf.Tensor:
    """Flattens HxWxC pixels to 1xNxC, with zeros up to `length`, or to the next usual one."""
    depth, values = pixels.shape[2], tf.reshape(pixels, [-1])
    count = tf.size(values) // depth
    spare = (run_length(count) if length is None else length) - count
    return tf.reshape(tf.pad(values, spare * [[0, depth]]), [1, -1, depth])


@traced_once
def from_run(run: tf.Tensor, like: tf.Tensor) -> tf.Tensor:
    """Undoes `as_run`, for pixels with the height and width of `like`."""
    (height, width, _), depth = tf.unstack(tf.shape(like)), run.shape[2]
    shape = tf.stack([height, width, depth])
    values = tf.slice(tf.reshape(run, [-1]), [0], tf.reduce_prod(shape, keepdims=True))
    return tf.reshape(values, shape)


def larger(first: Any, second: Any) -> tf.Tensor:
    """`tf.maximum` for a compiled kernel. XLA's own takes four instructions to mind NaN."""
    return tf.where(first < second, second, first)


def smaller(first: Any, second: Any) -> tf.Tensor:
    return tf.where(first > second, second, first)


def as_argument(value: Any) -> tf.Tensor:
    is_table = tf.is_tensor(value) and value.dtype.is_integer and value.shape[:1] == [256]
    return value if is_table or is_plane(value) else float64(value)


def pointwise(kernel: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
    """Compiles a function of HxWxC planes that looks at no neighbour.

    It pays where TensorFlow would broadcast over the channels, or choose by `tf.where`. Its other
    arguments arrive as float64, unless they are tables of 256 whole numbers.
    """

    def run_kernel(*arguments: tf.Tensor) -> tf.Tensor:
        if not USES_XLA.get():
            return kernel(*arguments)
        runs = [as_run(part) if is_plane(part) else part for part in arguments]
        return from_run(call_compiled(kernel, *runs), arguments[0])

    @functools.wraps(kernel)
    def call_kernel(*arguments: Any) -> tf.Tensor:
        return call_graph(run_kernel, *map(as_argument, arguments))

    return call_kernel
