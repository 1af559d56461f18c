"""Names the file behind a failure, which TensorFlow's decoders never do."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from ..core.pixels import LazyPixels
from .options import Options
from .source import Row, Source, parallel_calls

Work = Callable[[Row], Mapping[str, Any]]
NameFiles = Callable[[Row], tf.Tensor]
MapRows = Callable[[tf.data.Dataset, Work], tf.data.Dataset]


def decodes(source: Source, row: Row) -> tf.Tensor:
    """Whether all of a row's files can be decoded."""

    def decode(row: Row) -> list[tf.Tensor]:
        sample, results = source.open(row), []
        for part in [sample["image"], *sample.values()]:
            for plane in part.values() if isinstance(part, dict) else [part]:
                if isinstance(plane, LazyPixels):
                    results.append(plane.read(tf.pad(sample["size"] * plane.zoom, [[2, 0]])))
        return results or [sample["image"]]

    done = tf.data.Dataset.from_tensors(row).map(decode).ignore_errors()
    return done.reduce(False, lambda *_: True)


def name_unreadable_partner(source: Source, options: Options) -> NameFiles:
    """For a recipe that mixes samples, returns a function that names the files behind a failure.

    These are the row's own files if they cannot be decoded, and otherwise those of a partner.
    """
    name_files, find_pool = source.name_files, source.pool
    assert name_files is not None and find_pool is not None

    def name(row: Row) -> tf.Tensor:
        pool = find_pool(row)

        def neighbour(distance: tf.Tensor) -> Row:
            return pool.row_at((pool.place + distance) % pool.size)

        # With skip_errors there is no search: the partner is named when its own row fails.
        reach = tf.constant(1, tf.int64) if options.skip_errors else pool.size
        (distance,) = tf.while_loop(
            lambda at: tf.cond(at < reach, lambda: decodes(source, neighbour(at)), lambda: False),
            lambda at: [at + 1],
            [tf.constant(0, tf.int64)],
        )
        if not options.skip_errors:
            return name_files(neighbour(distance))
        return tf.where(distance > 0, "a sample whose partner cannot be read", name_files(row))

    return name


def fail_on(files: tf.Tensor) -> tf.Operation:
    message = (
        "is missing, damaged or changed, or a step does not fit it; TensorFlow has logged the "
        "cause. Mend it and export again, or pass skip_errors=True. A new photo has to be a "
        "JPEG or PNG, or of another kind that TensorFlow decodes."
    )
    return tf.raw_ops.Assert(condition=False, data=[files, message])


def map_naming_failures(
    rows: tf.data.Dataset, work: Work, name_files: NameFiles, options: Options
) -> tf.data.Dataset:
    """Like `rows.map(work)`, but a failure names its file, or is skipped with that name."""

    def report(row: Row) -> tf.Tensor:
        name = name_files(row)
        skip = options.skip_errors
        with tf.control_dependencies([tf.print("Skipped", name) if skip else fail_on(name)]):
            return tf.identity(name)

    def attempt(row: Row) -> tf.data.Dataset:
        one = tf.data.Dataset.from_tensors(row)
        done = one.map(work).ignore_errors(log_warning=True)
        nothing = one.map(report).flat_map(lambda _: dataset_of_zeros(done.element_spec).take(0))
        return done.concatenate(nothing).take(1)

    return rows.interleave(attempt, num_parallel_calls=parallel_calls(options), deterministic=True)


def dataset_of_zeros(spec: Any) -> tf.data.Dataset:
    """A dataset with one element of zeros."""

    def zeros(part: tf.TensorSpec) -> tf.Tensor:
        value = tf.zeros([size or 0 for size in part.shape], part.dtype)
        return tf.raw_ops.PlaceholderWithDefault(input=value, shape=part.shape)

    return tf.data.Dataset.range(1).map(lambda _: tf.nest.map_structure(zeros, spec))


def batch_naming_failures(
    rows: tf.data.Dataset,
    prepare: Callable[[tf.data.Dataset, MapRows], tf.data.Dataset],
    work: Work,
    name_files: NameFiles,
    options: Options,
) -> tf.data.Dataset:
    """Like `map_naming_failures` and then `batch`, for rows that are cheap to list twice.

    It finds a failure by comparing each batch with the rows that were asked for, which is faster.
    `prepare` may add to the rows first, with the mapping function that it is given.
    """

    def map_quietly(rows: tf.data.Dataset, work: Callable[[Row], Any]) -> tf.data.Dataset:
        return rows.map(work, parallel_calls(options)).ignore_errors(log_warning=True)

    numbered, size = rows.enumerate(1), options.batch_size
    ready = prepare(numbered.map(lambda serial, row: {**row, "serial": serial}), map_quietly)
    done = map_quietly(ready, lambda row: (row["serial"], work(row))).batch(size)
    done = done.concatenate(dataset_of_zeros(done.element_spec))

    def check(expected: tuple[tf.Tensor, Row], found: tuple[tf.Tensor, Any]) -> Any:
        (numbers, asked), (arrived, batch) = expected, found
        lost = ~tf.reduce_any(tf.equal(numbers[:, None], arrived), 1)

        def fail() -> tf.Operation:
            first = tf.nest.map_structure(lambda column: column[tf.argmax(lost)], asked)
            return fail_on(name_files(first))

        with tf.control_dependencies([tf.cond(tf.reduce_any(lost), fail, tf.no_op)]):
            return tf.nest.map_structure(
                lambda part: tf.ensure_shape(part, [numbers.shape[0], *part.shape[1:]]), batch
            )

    wanted = numbered.batch(size, drop_remainder=options.remainder == "drop")
    return tf.data.Dataset.zip((wanted, done)).map(check)
