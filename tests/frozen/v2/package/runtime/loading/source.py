"""What the loader needs from a source, and ways to order and guard its rows."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from ..core.scene import SampleDict
from .options import Options, shard_sizes

SHUFFLE_BUFFER = 1024
# Decoded images are large, so fewer of them wait.
DECODED_SHUFFLE_BUFFER = 256

Row = dict[str, Any]  # one element of a source; "valid" is false for a repeat


class Source(NamedTuple):
    length: int | None  # this shard's rows in one epoch, if known
    rows: Callable[[tf.Tensor], tf.data.Dataset]  # of an epoch
    open: Callable[[Row], SampleDict]
    blank: Callable[
        [tf.Tensor], SampleDict
    ]  # a sample like its own, of any size, that costs nothing
    examples: Callable[[], Sequence[Sequence[Any]]]  # some (height, width, name) of its images
    files: Callable[[Row], tf.Tensor] | None = None  # names a row's files, if `open` decodes
    # Rows from one place to another in an epoch, where that is cheap.
    stretch: Callable[[tf.Tensor, tf.Tensor, tf.Tensor], tf.data.Dataset] | None = None
    guessed: Sequence[str] = ()  # the targets that were found under another name


def parallel_calls(options: Options) -> int:
    return options.parallelism or tf.data.AUTOTUNE


def order_seed(epoch: Any, options: Options) -> tf.Tensor:
    return tf.stack([tf.constant(options.seed, tf.int64), tf.cast(epoch, tf.int64)])


def shuffle_places(places: tf.Tensor, count: int, epoch: Any, options: Options) -> tf.Tensor:
    """Where each place goes in the epoch's permutation of 0..count-1, without listing all."""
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
    total: int, options: Options, rows_at: Callable[[tf.Tensor], Row]
) -> tuple[int, Callable[..., tf.data.Dataset], Callable[..., tf.data.Dataset]]:
    """`length`, `rows` and `stretch` of a source that can give the rows at any of its places."""
    own, count = shard_sizes(total, options)

    def stretch(epoch: tf.Tensor, start: Any, stop: Any) -> tf.data.Dataset:
        slots = tf.range(start, stop, dtype=tf.int64)
        places = shuffle_places(slots % max(own, 1), own, epoch, options)
        places = (options.shard_index + places * options.num_shards) % total
        return tf.data.Dataset.from_tensor_slices({**rows_at(places), "valid": slots < own})

    def rows(epoch: tf.Tensor) -> tf.data.Dataset:
        # Inside a function, so that the positions never become a constant of the graph.
        return tf.data.Dataset.from_tensors(epoch).flat_map(lambda e: stretch(e, 0, count))

    return count, rows, stretch


def shuffle_in_buffer(
    rows: tf.data.Dataset, size: int, epoch: Any, options: Options
) -> tf.data.Dataset:
    if not options.shuffle:
        return rows
    # Dataset.shuffle would mix in the global seed.
    seed, second_seed = tf.unstack(order_seed(epoch, options) + 1)
    specs = tf.nest.flatten(rows.element_spec)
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


def match_file(path: tf.Tensor) -> tf.Tensor:
    """A list of the path if there is such a file, or else an empty one."""
    return tf.io.matching_files(tf.strings.regex_replace(path, r"([*?\[])", r"[\1]"))


def fail_on(files: tf.Tensor, fine: Any = False) -> tf.Operation:
    message = (
        "is missing, damaged or changed, or a step does not fit it; TensorFlow has logged the "
        "cause. Mend it and export again, or pass skip_errors=True. A new photo has to be a "
        "JPEG or PNG, or of another kind that TensorFlow decodes."
    )
    return tf.raw_ops.Assert(condition=fine, data=[files, message])


def map_naming_failures(
    rows: tf.data.Dataset,
    work: Callable[[Row], Mapping[str, Any]],
    files: Callable[[Row], tf.Tensor],
    options: Options,
) -> tf.data.Dataset:
    """`rows.map(work)`, but a failure names its file, which TensorFlow's decoders never do."""

    def report(row: Row) -> tf.Tensor:
        name = files(row)
        skip = options.skip_errors
        with tf.control_dependencies([tf.print("Skipped", name) if skip else fail_on(name)]):
            return tf.identity(name)

    def attempt(row: Row) -> tf.data.Dataset:
        one = tf.data.Dataset.from_tensors(row)
        done = one.map(work).ignore_errors(log_warning=True)
        nothing = one.map(report).flat_map(lambda _: stand_in(done.element_spec).take(0))
        return done.concatenate(nothing).take(1)

    return rows.interleave(attempt, num_parallel_calls=parallel_calls(options), deterministic=True)


def stand_in(spec: Any) -> tf.data.Dataset:
    """One element of zeros."""

    def zeros(part: tf.TensorSpec) -> tf.Tensor:
        value = tf.zeros([size or 0 for size in part.shape], part.dtype)
        return tf.raw_ops.PlaceholderWithDefault(input=value, shape=part.shape)

    return tf.data.Dataset.range(1).map(lambda _: tf.nest.map_structure(zeros, spec))


def batch_watching_for_gaps(
    rows: tf.data.Dataset,
    work: Callable[[Row], Mapping[str, Any]],
    files: Callable[[Row], tf.Tensor],
    options: Options,
) -> tf.data.Dataset:
    """Batches of the same, for rows that can be listed twice. One check a batch costs far less."""
    numbered, size = rows.enumerate(1), options.batch_size
    done = numbered.map(lambda number, row: (number, work(row)), parallel_calls(options))
    done = done.ignore_errors(log_warning=True).batch(size)
    done = done.concatenate(stand_in(done.element_spec))

    def check(expected: tuple[tf.Tensor, Row], found: tuple[tf.Tensor, Any]) -> Any:
        (numbers, asked), (arrived, batch) = expected, found
        lost = ~tf.reduce_any(tf.equal(numbers[:, None], arrived), 1)
        first = tf.nest.map_structure(lambda column: column[tf.argmax(lost)], asked)
        fine = ~tf.reduce_any(lost)
        with tf.control_dependencies([fail_on(files(first), fine)]):
            return tf.nest.map_structure(
                lambda part: tf.ensure_shape(part, [numbers.shape[0], *part.shape[1:]]), batch
            )

    wanted = numbered.batch(size, drop_remainder=options.remainder == "drop")
    return tf.data.Dataset.zip((wanted, done)).map(check)
