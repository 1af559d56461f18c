"""Box arithmetic as a hand-written pipeline does it, in TensorFlow, in each narrow dtype.

Floats do every operation in their own dtype. Integers compute in float32 and are cast back after
each step, which truncates. Values travel between the graphs as float64, which holds them exactly.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np

from explorer.base.quiet import on_cpu, tf

DTYPES = ("float16", "bfloat16", "int32", "uint8")
Dtypes = tuple[str, ...]


def _working(dtype: tf.DType) -> tf.DType:
    return dtype if dtype.is_floating else tf.float32


def _stored(values: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
    # Straight from a float, uint8 wraps or saturates depending on the size of the tensor.
    return tf.cast(values if dtype.is_floating else tf.cast(values, tf.int32), dtype)


def _outcome(corners: tf.Tensor, unchecked: tf.Tensor, dtype: tf.DType) -> list[tf.Tensor]:
    """Returns the Nx4 boxes as the dtype stores them, and for each whether a value did not fit."""
    stored = tf.cast(_stored(corners, dtype), tf.float64)
    if dtype.is_floating:
        return [stored, tf.reduce_any(tf.math.is_inf(unchecked), 1)]
    return [stored, tf.reduce_any(tf.abs(stored - tf.cast(corners, tf.float64)) >= 1, 1)]


def _move(dtype: tf.DType, *inputs: tf.Tensor) -> list[tf.Tensor]:
    boxes, sources, factors, offset, low, high, rest = (
        tensor if tensor.dtype.is_integer else tf.cast(tensor, _working(dtype)) for tensor in inputs
    )
    products = tf.gather(boxes, sources, batch_dims=1) * factors
    # Code for an upright step never multiplies by zero, so inf must not become NaN here.
    of_x, of_y = tf.split(tf.where(tf.equal(factors, 0), factors, products), 2, 1)
    moved = of_x + of_y + offset
    clipped = tf.where(moved < low, low, tf.where(moved > high, high, moved))
    return _outcome(clipped + rest, moved, dtype)


def _convert(dtype: tf.DType, *inputs: tf.Tensor) -> list[tf.Tensor]:
    boxes, units, switches = (tf.cast(tensor, _working(dtype)) for tensor in inputs)
    centred, sized = tf.unstack(switches > 0, 2)
    low, high = tf.split(boxes, 2, 1)
    first, second = tf.where(centred, (low + high) / 2, low), tf.where(sized, high - low, high)
    written = tf.concat([first, second], 1) / units
    return _outcome(written, written, dtype)


def _area(dtype: tf.DType, boxes: tf.Tensor) -> list[tf.Tensor]:
    low, high = tf.split(_stored(boxes, dtype), 2, 1)
    width, height = tf.unstack(high - low, 2, axis=1)
    return [tf.cast(width * height, tf.float64)]


def _round_trip(dtype: tf.DType, ids: tf.Tensor) -> list[tf.Tensor]:
    return [tf.cast(tf.cast(tf.cast(ids, tf.int32), dtype), tf.float64)]


@cache
def _graph(work: Callable[..., Any], dtypes: Dtypes, signature: tuple[tuple[int, str], ...]) -> Any:
    def in_each_dtype(values: tf.Tensor, *others: tf.Tensor) -> list[tf.Tensor]:
        each = zip(map(tf.as_dtype, dtypes), tf.unstack(values, len(dtypes)), strict=True)
        results = [work(dtype, own, *others) for dtype, own in each]
        return [tf.stack(column) for column in zip(*results, strict=True)]

    specs = [tf.TensorSpec([None] * rank, dtype) for rank, dtype in signature]
    return tf.function(in_each_dtype, autograph=False).get_concrete_function(*specs)


@on_cpu
def _run(work: Callable[..., Any], dtypes: Dtypes, *arrays: np.ndarray) -> list[np.ndarray]:
    """Runs `work` in each dtype. The first array and every result have an entry for each dtype."""
    graph = _graph(work, dtypes, tuple((array.ndim, array.dtype.name) for array in arrays))
    return [result.numpy() for result in graph(*map(tf.convert_to_tensor, arrays))]


def terms(matrices: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Splits Nx3x3 matrices into the products and sums that move an xyxy box.

    Each new edge is `x * factor + y * factor + offset`. Returns which of the box's coordinates
    each of the eight products takes, their factors, and the four offsets.
    """
    of_x, of_y, offset = (np.tile(matrices[:, :2, column], 2) for column in range(3))
    factors = np.concatenate([of_x, of_y], 1)
    is_far_edge = np.array([False, False, True, True] * 2)
    sources = np.repeat([0, 1], 4) + 2 * ((factors < 0) != is_far_edge)
    return sources.astype(np.int32), factors, offset


def moved(
    dtypes: Dtypes,
    boxes: np.ndarray,
    matrices: np.ndarray,
    bounds: np.ndarray,
    before: np.ndarray,
    after: np.ndarray,
) -> list[np.ndarray]:
    """Moves and clips DxNx4 boxes, each row by its own matrix. Also returns which overflowed.

    `before` and `after` are the true boxes. What a step does beyond its matrix, such as trimming
    a covered box, shows as a difference between them, and is added as one more operation.
    """
    sources, factors, offset = terms(matrices)
    low, high = np.tile(bounds[:, :2], 2), np.tile(bounds[:, 2:], 2)
    products = np.take_along_axis(before, sources, 1) * factors
    rest = after - np.clip(products[:, :4] + products[:, 4:] + offset, low, high)
    rest[np.abs(rest) < 1e-4] = 0
    return _run(_move, dtypes, boxes, sources, factors, offset, low, high, rest)


def converted(
    dtypes: Dtypes, boxes: np.ndarray, box_format: str, sizes_hw: np.ndarray
) -> list[np.ndarray]:
    """Writes DxNx4 boxes in a format, and reads them back as xyxy. Also says which overflowed."""
    units = np.tile(sizes_hw[:, ::-1], 2).astype(float)
    if not box_format.startswith("rel_"):
        units[:] = 1
    centred, sized = "center" in box_format, box_format.endswith("wh")
    written, overflowed = _run(_convert, dtypes, boxes, units, np.array([centred, sized], float))
    first, second = np.split(written * units, 2, -1)
    low = first - second / 2 if centred else first
    return [np.concatenate([low, low + second if sized else second], -1), overflowed]


def areas(dtypes: Dtypes, boxes: np.ndarray) -> np.ndarray:
    """Width times height of DxNx4 boxes, each in its dtype."""
    return _run(_area, dtypes, boxes)[0]


def changed_ids(dtypes: Dtypes, ids: np.ndarray) -> list[dict[int, float]]:
    """For each dtype, the ids that do not survive a cast to it, and what they become."""
    if not len(ids):
        return [{} for _ in dtypes]
    ids = np.unique(ids)
    (results,) = _run(_round_trip, dtypes, np.tile(ids.astype(float), (len(dtypes), 1)))
    return [dict(zip(ids[r != ids].tolist(), r[r != ids].tolist(), strict=True)) for r in results]
