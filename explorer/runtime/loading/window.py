"""Finds partners for mixing steps in a source that can only be read in sequence."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from .source import Row, RowPool, Source

# A sample's window is its own block of rows and the block before it.
WINDOW_BLOCK = 32


def with_window(source: Source) -> Source:
    """Returns the same rows in the same order, each with its neighbours as its partners."""

    def pack(row: Row) -> tf.Tensor:
        # As strings, rows of unequal sizes can be stacked.
        return tf.stack([tf.io.serialize_tensor(part) for part in tf.nest.flatten(row)])

    def unpack(window: tf.Tensor, place: tf.Tensor, like: Row) -> Row:
        """Parses one row of the window. `like` is a row, or its specs."""
        flat = tf.nest.flatten(like)
        parts = zip(tf.unstack(tf.gather(window, place), len(flat)), flat, strict=True)
        tensors = [tf.ensure_shape(tf.io.parse_tensor(p, s.dtype), s.shape) for p, s in parts]
        return {**tf.nest.pack_sequence_as(like, tensors), "window": window, "place": place}

    def join(before: tf.Tensor, block: tf.Tensor) -> tuple[tf.Tensor, Any]:
        return block, (tf.concat([block, before], 0), tf.shape(block, tf.int64)[0])

    def rows(epoch: tf.Tensor) -> tf.data.Dataset:
        plain = source.rows(epoch)
        spec = plain.element_spec

        def spread(window: tf.Tensor, count: tf.Tensor) -> tf.data.Dataset:
            return tf.data.Dataset.range(count).map(lambda at: unpack(window, at, spec))

        nothing = tf.zeros([0, len(tf.nest.flatten(spec))], tf.string)
        return plain.map(pack).batch(WINDOW_BLOCK).scan(nothing, join).flat_map(spread)

    def pool(row: Row) -> RowPool:
        window = row["window"]
        like = {key: part for key, part in row.items() if key not in ("window", "place")}
        size = tf.shape(window, tf.int64)[0]
        return RowPool(row["place"], size, lambda at: unpack(window, at, like))

    return source._replace(rows=rows, pool=pool)
