"""What the loader needs from a source, and ways to order its rows."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from ..core.scene import SampleDict
from .options import Options, shard_sizes

SHUFFLE_BUFFER = 1024
# Decoded images are large, so fewer of them wait.
DECODED_SHUFFLE_BUFFER = 256

Row = dict[str, Any]  # one element of a source; "valid" is false for a repeat


class RowPool(NamedTuple):
    """The rows that a row's partners are drawn from."""

    place: tf.Tensor  # the row's own position among them, int64
    size: tf.Tensor
    row_at: Callable[[tf.Tensor], Row]
    start: Any = 0  # how many rows the pools before this one have


class Source(NamedTuple):
    length: int | None  # this shard's rows in one epoch, if known
    rows: Callable[[tf.Tensor], tf.data.Dataset]  # gives the rows of an epoch
    open: Callable[[Row], SampleDict]
    # Makes a sample like the source's own, of any size, with pixels made only if read.
    blank: Callable[[tf.Tensor], SampleDict]
    examples: Callable[[], Sequence[Sequence[Any]]]  # some (height, width, name) of its images
    name_files: Callable[[Row], tf.Tensor] | None = None  # for messages, if `open` decodes files
    # For a source that can be read in any order: an epoch's rows from one place to another.
    slice_rows: Callable[[tf.Tensor, tf.Tensor, tf.Tensor], tf.data.Dataset] | None = None
    pool: Callable[[Row], RowPool] | None = None
    pool_sizes: Sequence[int] = ()  # by split, if the pools are fixed
    guessed: Sequence[str] = ()  # the targets that were found under another name
    size_of: Callable[[Row], tf.Tensor] | None = None  # if the size is known without decoding
    size_counts: Callable[[], Sequence[Sequence[int]]] | None = None  # all (height, width, count)


def parallel_calls(options: Options) -> int:
    return options.parallelism or tf.data.AUTOTUNE


def order_seed(epoch: Any, options: Options) -> tf.Tensor:
    return tf.stack([tf.constant(options.seed, tf.int64), tf.cast(epoch, tf.int64)])


def shuffle_places(places: tf.Tensor, count: int, epoch: Any, options: Options) -> tf.Tensor:
    """Returns where each place goes in this epoch's permutation of 0..count-1."""
    if not options.shuffle or count < 2:
        return places
    seed = order_seed(epoch, options)
    if count <= 4096:
        return tf.gather(
            tf.random.experimental.stateless_shuffle(tf.range(count, dtype=tf.int64), seed), places
        )

    def permute(values: tf.Tensor, last: int) -> tf.Tensor:
        return tf.random.experimental.index_shuffle(values, seed, tf.constant(last, tf.int64))

    if (count - 1) & (count - 2):
        return permute(places, count - 1)
    # index_shuffle repeats a value if its last index is a power of two: add one and step over it.
    others = permute(places, count)
    return tf.where(others < count, others, permute(tf.constant(count, tf.int64), count))


def rows_in_any_order(
    total: int, options: Options, rows_at: Callable[[tf.Tensor, tf.Tensor], Row]
) -> tuple[int, Callable[..., tf.data.Dataset], Callable[..., tf.data.Dataset]]:
    """Returns the `length`, `rows` and `slice_rows` of a source that has random access.

    `rows_at` takes a vector of places, each below `total`, and the epoch.
    """
    own, count = shard_sizes(total, options)

    def slice_rows(epoch: tf.Tensor, start: Any, stop: Any) -> tf.data.Dataset:
        slots = tf.range(start, stop, dtype=tf.int64)
        places = shuffle_places(slots % max(own, 1), own, epoch, options)
        places = (options.shard_index + places * options.num_shards) % total
        return tf.data.Dataset.from_tensor_slices({**rows_at(places, epoch), "valid": slots < own})

    def rows(epoch: tf.Tensor) -> tf.data.Dataset:
        # Inside a function, so that the positions never become a constant of the graph.
        return tf.data.Dataset.from_tensors(epoch).flat_map(lambda e: slice_rows(e, 0, count))

    return count, rows, slice_rows


def shuffle_in_buffer(
    rows: tf.data.Dataset, size: int, epoch: Any, options: Options
) -> tf.data.Dataset:
    if not options.shuffle:
        return rows
    # Dataset.shuffle would mix in the global seed.
    seed, second_seed = tf.unstack(order_seed(epoch, options) + 1)
    specs, size = tf.nest.flatten(rows.element_spec), min(size, options.shuffle_buffer or size)
    shuffled = tf.raw_ops.ShuffleDataset(
        input_dataset=tf.data.experimental.to_variant(rows),
        buffer_size=size,
        seed=seed,
        seed2=second_seed,
        reshuffle_each_iteration=False,
        output_types=[spec.dtype for spec in specs],
        output_shapes=[spec.shape for spec in specs],
    )
    return tf.data.experimental.from_variant(shuffled, rows.element_spec)
