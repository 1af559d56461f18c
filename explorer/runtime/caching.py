"""Keeping decoded pixels, which comes before every random step."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from explorer.runtime.decode import cut
from explorer.runtime.file_rows import narrowest_mask_dtype, open_row
from explorer.runtime.index import (
    Header,
)
from explorer.runtime.options import Options
from explorer.runtime.scene import Layer
from explorer.runtime.source import (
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
            decoded["mask_pixels"] = tf.cast(pixels.mask(None), narrowest_mask_dtype(header))
        return decoded

    assert source.files is not None
    rows = map_naming_failures(source.rows(tf.constant(0, tf.int64)), decode, source.files, options)
    rows = cached(rows, [header["written_ns"], options["split"], options["ignore_id"]], options)
    return source._replace(
        rows=lambda epoch: buffer_shuffled(rows, DECODED_SHUFFLE_BUFFER, epoch, options),
        files=None,
        stretch=None,
    )


def remembered(
    table: Any, key: tf.Tensor, size: tf.Tensor, dtype: tf.DType, depth: int, decode: Any
) -> Layer:
    """Pixels that are decoded at their first use, and from then on come from a table in memory."""

    def decode_and_keep(window: tf.Tensor) -> tf.Tensor:
        pixels = tf.cast(decode(), dtype)
        # The pixels are the tail of the serialised tensor.
        length = tf.size(pixels, tf.int64) * dtype.size
        raw = tf.strings.substr(tf.io.serialize_tensor(pixels), -length, length)
        with tf.control_dependencies([table.insert(key, raw)]):
            return cut(tf.identity(pixels), window)

    def recall(raw: tf.Tensor, window: tf.Tensor) -> tf.Tensor:
        top, left, bottom, right = tf.unstack(tf.cast(window, tf.int64))
        pixel_bytes = depth * dtype.size
        row_bytes = tf.cast(size[1], tf.int64) * pixel_bytes
        starts = tf.range(top, bottom) * row_bytes + left * pixel_bytes
        rows = tf.strings.substr(
            raw, starts, tf.fill(tf.shape(starts), (right - left) * pixel_bytes)
        )
        return tf.reshape(tf.io.decode_raw(rows, dtype), [bottom - top, right - left, depth])

    def read(window: tf.Tensor) -> tf.Tensor:
        raw = table.lookup(key)
        is_known = tf.strings.length(raw) > 0
        return tf.cond(is_known, lambda: recall(raw, window), lambda: decode_and_keep(window))

    return read
