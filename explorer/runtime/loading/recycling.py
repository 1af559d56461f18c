"""Writes a large batch into the memory of an earlier one that nobody holds any more.

malloc gives a large block back to the system as soon as it is freed, and fresh pages take ten
times as long to fill. XLA writes a variable in place if nothing else refers to its memory, and
otherwise allocates anew. So a batch that is still in use is never overwritten.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable

import tensorflow as tf

from ..core.compiling import USES_XLA

LARGE_BYTES = 2**24  # malloc keeps smaller blocks
# With this name, each run of the op makes a new variable, which is freed with its handle.
ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"

Widen = Callable[..., tf.Tensor]


def may_be_large(sample: tf.Tensor, batch_size: int) -> bool:
    if not sample.shape.is_fully_defined():
        return USES_XLA.get()
    return USES_XLA.get() and batch_size * math.prod(sample.shape) * sample.dtype.size > LARGE_BYTES


def widen_in_place(widen: Widen, *parts: tf.Tensor) -> tf.Tensor:
    """Returns `widen(*parts)`, in the memory of the batch before the last if that fits."""
    # A table without a name belongs to its op. So each iterator has its own, and frees it.
    table = tf.raw_ops.MutableHashTableV2(key_dtype=tf.int64, value_dtype=tf.variant)
    older, newer = ({"table_handle": table, "keys": tf.constant(n, tf.int64)} for n in (0, 1))
    find = functools.partial(tf.raw_ops.LookupTableFindV2, default_value=tf.raw_ops.OptionalNone())
    kept = find(**older)
    tf.raw_ops.LookupTableInsertV2(**older, values=find(**newer))
    plain = tf.function(widen, autograph=False).get_concrete_function(*parts)
    like, shape = plain.structured_outputs, tf.shape(parts[0])

    @tf.function(jit_compile=True, autograph=False)
    def write(variable: tf.Tensor, *parts: tf.Tensor) -> None:
        tf.raw_ops.AssignVariableOp(resource=variable, value=widen(*parts))

    def overwrite(old: tf.Tensor) -> tf.Tensor:
        variable = tf.raw_ops.VarHandleOp(dtype=like.dtype, shape=None, shared_name=ANONYMOUS)
        tf.raw_ops.AssignVariableOp(resource=variable, value=old)
        write(variable, *parts)
        return tf.raw_ops.ReadVariableOp(resource=variable, dtype=like.dtype)

    def try_kept() -> tf.Tensor:
        old, old_shape = tf.raw_ops.OptionalGetValue(
            optional=kept, output_types=[like.dtype, tf.int32], output_shapes=[None, shape.shape]
        )
        fits = tf.reduce_all(tf.equal(old_shape, shape))
        return tf.cond(fits, lambda: overwrite(old), lambda: plain(*parts))

    batch = tf.cond(tf.raw_ops.OptionalHasValue(optional=kept), try_kept, lambda: plain(*parts))
    held = tf.cond(
        tf.size(batch, tf.int64) * like.dtype.size > LARGE_BYTES,
        lambda: tf.raw_ops.OptionalFromValue(components=[batch, shape]),
        tf.raw_ops.OptionalNone,
    )
    with tf.control_dependencies([tf.raw_ops.LookupTableInsertV2(**newer, values=held)]):
        return tf.ensure_shape(batch, like.shape)
