"""Keeping decoded pixels, which comes before every random step."""

from __future__ import annotations

from collections.abc import Callable

import tensorflow as tf

from explorer.runtime.core.scene import Layer
from explorer.runtime.loading.decode import cut
from explorer.runtime.loading.file_rows import open_row
from explorer.runtime.loading.index import Header
from explorer.runtime.loading.options import Options
from explorer.runtime.loading.source import (
    DECODED_SHUFFLE_BUFFER,
    Row,
    Source,
    buffer_shuffled,
    cached,
    map_naming_failures,
)


def cached_source(
    source: Source, contents: Callable[[Row], Row], header: Header, options: Options
) -> Source:
    """Decodes the source once, in its first epoch's order, and shuffles through a buffer."""

    def decode(row: Row) -> Row:
        full = contents(row)
        pixels = open_row(full, header, options)["pixels"]
        decoded = {**row, "line": full["line"], "pixels": pixels.image(None)}
        decoded["image"] = full["image"] if options["fast_jpeg"] else ""
        if pixels.mask is not None:
            decoded["mask"] = ""
            decoded["mask_pixels"] = pixels.mask(None)
        return decoded

    assert source.files is not None
    rows = map_naming_failures(source.rows(tf.constant(0, tf.int64)), decode, source.files, options)
    rows = cached(rows, [header["written_ns"], options["split"], options["ignore_id"]], options)
    return source._replace(
        rows=lambda epoch: buffer_shuffled(rows, DECODED_SHUFFLE_BUFFER, epoch, options),
        files=None,
        stretch=None,
    )


def pixel_table() -> tf.Tensor:
    """Holds tensors inside optionals, which a look-up shares where it would copy a string."""
    return tf.raw_ops.AnonymousMutableHashTable(key_dtype=tf.int64, value_dtype=tf.variant)


def remembered(
    table: tf.Tensor, key: tf.Tensor, dtype: tf.DType, depth: int, decode: Callable[[], tf.Tensor]
) -> Layer:
    """Pixels that are decoded at their first use, and from then on come from a table in memory."""

    def decode_and_keep() -> tf.Tensor:
        pixels = decode()
        entry = tf.raw_ops.OptionalFromValue(components=[pixels])
        keep = tf.raw_ops.LookupTableInsertV2(table_handle=table, keys=key, values=entry)
        with tf.control_dependencies([keep]):
            return tf.identity(pixels)

    def read(window: tf.Tensor) -> tf.Tensor:
        nothing = tf.raw_ops.OptionalNone()
        entry = tf.raw_ops.LookupTableFindV2(table_handle=table, keys=key, default_value=nothing)
        spec = {"output_types": [dtype], "output_shapes": [[None, None, depth]]}
        pixels = tf.cond(
            tf.raw_ops.OptionalHasValue(optional=entry),
            lambda: tf.raw_ops.OptionalGetValue(optional=entry, **spec)[0],
            decode_and_keep,
        )
        return cut(pixels, window)

    return read
