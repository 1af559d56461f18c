"""Partners for mixing from a source that can only be read in sequence."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from ..core.scene import Pool, SampleDict
from .source import Row, Source

# A sample's window is its own block of rows and the block before it.
WINDOW_BLOCK = 32


def with_soft_label(sample: SampleDict) -> SampleDict:
    """A number or a vector can be mixed and smoothed without knowing how many classes there are."""
    label = sample.get("label")
    if label is None or not (label.dtype.is_floating or label.shape.rank):
        return sample
    return {"soft_classes": 1, **sample}


def with_window(source: Source) -> Source:
    """The same rows in the same order, each with its neighbours as its pool."""
    specs: list[Any] = []  # of the source's rows, once they are traced

    def unpack(window: tf.Tensor, place: tf.Tensor) -> Row:
        flat = tf.nest.flatten(specs[-1])
        parts = zip(tf.unstack(tf.gather(window, place), len(flat)), flat, strict=True)
        tensors = [tf.ensure_shape(tf.io.parse_tensor(p, s.dtype), s.shape) for p, s in parts]
        return tf.nest.pack_sequence_as(specs[-1], tensors)

    def pack(row: Row) -> tf.Tensor:
        # As strings, rows of unequal sizes can be stacked.
        return tf.stack([tf.io.serialize_tensor(part) for part in tf.nest.flatten(row)])

    def join(before: tf.Tensor, block: tf.Tensor) -> tuple[tf.Tensor, Any]:
        return block, (tf.concat([block, before], 0), tf.shape(block, tf.int64)[0])

    def spread(window: tf.Tensor, count: tf.Tensor) -> tf.data.Dataset:
        places = tf.data.Dataset.range(count)
        return places.map(lambda at: {**unpack(window, at), "window": window, "place": at})

    def rows(epoch: tf.Tensor) -> tf.data.Dataset:
        plain = source.rows(epoch)
        specs.append(plain.element_spec)
        nothing = tf.zeros([0, len(tf.nest.flatten(plain.element_spec))], tf.string)
        return plain.map(pack).batch(WINDOW_BLOCK).scan(nothing, join).flat_map(spread)

    def open_at(window: tf.Tensor, place: tf.Tensor, row: Row) -> SampleDict:
        size = tf.shape(window, tf.int64)[0]
        pool = Pool(place, size, lambda at: open_at(window, at, unpack(window, at)))
        return {**with_soft_label(source.open(row)), "pool": pool}

    return source._replace(rows=rows, open=lambda row: open_at(row["window"], row["place"], row))
