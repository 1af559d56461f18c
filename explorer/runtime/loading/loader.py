"""The loader: epochs of shuffled, augmented, batched and prefetched samples."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from explorer.runtime.core.draws import float64, start_draws
from explorer.runtime.loading.index import choose_splits, read_header
from explorer.runtime.loading.index_source import index_source
from explorer.runtime.loading.layouts import lay_out, pack_boxes
from explorer.runtime.loading.options import Options, count_batches, shard_sizes
from explorer.runtime.loading.shard_source import MANIFEST, shards_folder, shards_source
from explorer.runtime.loading.source import (
    Row,
    Source,
    batch_watching_for_gaps,
    map_naming_failures,
    parallel_calls,
)
from explorer.runtime.loading.stream_source import stream_source

Augment = Callable[..., dict[str, Any]]
# Settings of the finished sample that an argument of make_dataset may override.
OUTPUT_SETTINGS = ("box_format", "max_boxes", "channels", "channels_first", "geometry")


def open_source(source: Any, options: Options) -> Source:
    if isinstance(source, tf.data.Dataset):
        return stream_source(source, options)
    folder = shards_folder(source)
    if folder is not None:
        return shards_source(folder, options)
    return index_source(os.fspath(source), options)


def count_steps(source: Any, options: Options) -> int:
    """Batches in one epoch of the first shard, which no other shard exceeds."""
    if isinstance(source, tf.data.Dataset):
        total = int(source.cardinality())
        if total < 0:
            raise ValueError(
                "The source does not know its length. Give it one: assert_cardinality."
            )
    else:
        folder = shards_folder(source)
        path = os.fspath(source) if folder is None else tf.io.gfile.join(folder, MANIFEST)
        total = sum(split["count"] for split in choose_splits(read_header(path), options))
    return count_batches(shard_sizes(total, options)[1], options)


def check_sizes_agree(augment: Augment, source: Source, options: Options) -> None:
    """Runs the geometry alone, on extreme draws, so that unequal sizes fail before training."""

    @tf.function(input_signature=[tf.TensorSpec([4], tf.float64)], autograph=False)
    def output_size(numbers: tf.Tensor) -> tf.Tensor:
        sample = {"size": numbers[:2], "index": 0, "overrides": {"geometry": True}}
        sample["pool"] = (0, 1, lambda _: sample)
        draws = start_draws(0, 0, 0, options["training"])
        draws = draws._replace(forced=numbers[2], forced_chance=numbers[3])
        result = augment(sample, seed=draws, epoch=0, index=0, training=options["training"])
        return result["geometry"]["size"]

    seen: dict[tuple[int, ...], str] = {}
    for height, width, name in source.examples():
        for draw in [(0, 0), (0.3, 0), (0.6, 0), (0.999, 0), (0.5, 0.999)]:
            seen.setdefault(tuple(output_size(float64([height, width, *draw])).numpy()), name)
    if len(seen) > 1:
        first, second = [f"{size[0]}x{size[1]} ({name})" for size, name in seen.items()][:2]
        raise ValueError(
            f"Images come out in unequal sizes, such as {first} and {second}, and cannot share a "
            "batch. Add a Resize or Crop step as the last geometry step, or use batch_size=1."
        )


def batches_of(
    rows: tf.data.Dataset, epoch: tf.Tensor, augment: Augment, source: Source, options: Options
) -> tf.data.Dataset:
    overrides = {name: options[name] for name in OUTPUT_SETTINGS}
    widenings = {}

    def work(row: Row) -> dict[str, Any]:
        sample = {**source.open(row), "overrides": overrides}
        index = tf.cast(sample["index"], tf.int64)
        result = augment(
            sample, seed=options["seed"], epoch=epoch, index=index, training=options["training"]
        )
        if not options["flags"]:
            result.pop("flags", None)
        for key, value in result.items():
            if hasattr(value, "widening"):
                widenings[key], result[key] = value.widening
        return pack_boxes({**result, "index": index, "epoch": epoch, "valid": row["valid"]})

    def widen(batch: dict[str, Any]) -> dict[str, Any]:
        return {**batch, **{key: function(*batch[key]) for key, function in widenings.items()}}

    if source.files and source.stretch and not options["skip_errors"]:
        batches = batch_watching_for_gaps(rows, work, source.files, options)
    else:
        if source.files is None:
            samples = rows.map(work, parallel_calls(options))
        else:
            samples = map_naming_failures(rows, work, source.files, options)
        batches = samples.batch(options["batch_size"], options["remainder"] == "drop")
    image = tf.nest.flatten(batches.element_spec["image"])[0]
    if options["batch_size"] > 1 and not image.shape[1:].is_fully_defined():
        with tf.init_scope():
            check_sizes_agree(augment, source, options)
    return batches.map(widen, parallel_calls(options)) if widenings else batches


def counted_epochs(first_epoch: int, per_pass: int) -> tf.data.Dataset:
    """The next `per_pass` epoch numbers, each time that it is iterated."""
    # A table, since a distribution strategy would mirror a tf.Variable.
    counter = tf.lookup.experimental.MutableHashTable(
        tf.int64, tf.int64, first_epoch, experimental_is_anonymous=True
    )

    def advance(key: tf.Tensor) -> tf.data.Dataset:
        epoch = counter.lookup(key)
        with tf.control_dependencies([counter.insert(key, epoch + per_pass)]):
            return tf.data.Dataset.range(epoch, epoch + per_pass)

    return tf.data.Dataset.range(1).flat_map(advance)


def fixed_epochs(
    batches: Callable[[tf.data.Dataset, tf.Tensor], tf.data.Dataset],
    source: Source,
    options: Options,
) -> tf.data.Dataset:
    """Exactly the epochs asked for, in parts that the tf.data service can hand to its workers."""
    first, last = options["first_epoch"], options["first_epoch"] + options["epochs"]
    stretch, count, batch_size = source.stretch, source.length, options["batch_size"]
    if stretch is None or count is None or options["skip_errors"]:
        return tf.data.Dataset.range(first, last).flat_map(lambda e: batches(source.rows(e), e))
    part_size = batch_size * max(min(count // 8, 1024) // batch_size, 1)
    parts = max(-(-count // part_size), 1)

    def part(number: tf.Tensor) -> tf.data.Dataset:
        epoch, start = number // parts, number % parts * part_size
        return batches(stretch(epoch, start, tf.minimum(start + part_size, count)), epoch)

    return tf.data.Dataset.range(first * parts, last * parts).flat_map(part)


def tuned(dataset: tf.data.Dataset, options: Mapping[str, Any]) -> tf.data.Dataset:
    tuning = tf.data.Options()
    # Samples run side by side; threads within one op would only get in each other's way.
    tuning.threading.max_intra_op_parallelism = 1
    # An iterator that is made but never read must not use up an epoch.
    tuning.experimental_warm_start = False
    policies = tf.data.experimental.AutoShardPolicy
    is_sharded = options["num_shards"] > 1
    tuning.experimental_distribute.auto_shard_policy = policies.OFF if is_sharded else policies.DATA
    if options["prefetch"] == 0:
        tuning.experimental_optimization.inject_prefetch = False
    else:
        dataset = dataset.prefetch(options["prefetch"] or tf.data.AUTOTUNE)
    return dataset.with_options(tuning)


@tf.autograph.experimental.do_not_convert
def build_dataset(augment: Augment, samples: Any, options: Options) -> tf.data.Dataset:
    source = open_source(samples, options)
    steps = None if source.length is None else count_batches(source.length, options)
    if steps == 0 and source.length:
        raise ValueError(
            f"remainder='drop' leaves no batch of {options['batch_size']} from {source.length} "
            "samples. Lower batch_size, or use remainder='keep' or 'fill'."
        )

    def batches(rows: tf.data.Dataset, epoch: tf.Tensor) -> tf.data.Dataset:
        return batches_of(rows, epoch, augment, source, options)

    if options["epochs"] is not None:
        dataset = fixed_epochs(batches, source, options)
    else:
        per_pass = options["repeats"] if options["training"] else 1
        epochs = counted_epochs(options["first_epoch"], per_pass)
        dataset = epochs.flat_map(lambda epoch: batches(source.rows(epoch), epoch))
        if steps is not None and not options["skip_errors"]:
            dataset = dataset.apply(tf.data.experimental.assert_cardinality(steps * per_pass))
    return tuned(dataset.map(lambda batch: lay_out(batch, options)), options)
