"""The loader: epochs of shuffled, augmented, batched and prefetched samples."""

from __future__ import annotations

import os
import warnings
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ..core.scene import LoaderRequest, SampleDict
from ..ops.mixing import NoPartnersError
from .header import choose_splits, read_header
from .index_source import index_source
from .layouts import Packed, check_layout, find_columns, lay_out, pack_sample
from .options import Options, check_a_batch_is_left, count_batches, overrides_of, shard_sizes
from .photo_source import find_photos, photo_source
from .photos import DataFacts
from .shard_source import MANIFEST, shards_folder, shards_source
from .sizes import Augment, check_sizes_agree
from .source import Row, Source, batch_watching_for_gaps, map_naming_failures, parallel_calls
from .stream_source import stream_source
from .window import with_window

# What the loader itself adds to a batch, or uses on the way to one.
LOADER_KEYS = ("index", "epoch", "valid", "sizes", "padding_mask", "kept", "views", "geometry")
UNMIXED_LABELS = (
    "The images are mixed and their labels are not, since the number of classes is unknown. Pass "
    "class_count= to get soft_label."
)


def open_source(source: Any, options: Options, facts: DataFacts) -> Source:
    if isinstance(source, tf.data.Dataset):
        return stream_source(source, options, facts)
    if (photos := find_photos(source)) is not None:
        return photo_source(photos, options, facts)
    folder = shards_folder(source)
    if folder is not None:
        return shards_source(folder, options)
    return index_source(os.path.expanduser(source), options)


def count_steps(source: Any, options: Options) -> int:
    """Batches in one epoch of the first shard, which no other shard exceeds."""
    if isinstance(source, tf.data.Dataset):
        total = int(source.cardinality())
        if total < 0:
            raise ValueError(
                "The source does not know its length. Give it one: assert_cardinality."
            )
    elif (photos := find_photos(source)) is not None:
        total = len(photos.names)
    else:
        folder = shards_folder(source)
        path = os.path.expanduser(source) if folder is None else tf.io.gfile.join(folder, MANIFEST)
        total = sum(split["count"] for split in choose_splits(read_header(path), options))
    return count_batches(shard_sizes(total, options)[1], options)


class BatchMaker:
    """Augments and stacks rows. Tracing that tells it how to complete a batch."""

    def __init__(self, augment: Augment, source: Source, options: Options) -> None:
        self.augment, self.source, self.options = augment, source, options
        self.widenings: dict[str, Callable[..., tf.Tensor]] = {}
        self.packed: dict[str, Any] = {}

    def carry(self, sample: SampleDict, result: dict[str, Any]) -> dict[str, Any]:
        """What goes past the steps into the batch."""
        carried = dict(sample.get("carried", {}))
        if self.options.ids:
            carried["name"] = sample.get("name", tf.strings.as_string(sample["index"]))
        for name in [*carried, *result.get("kept", {})]:
            if name in result or name in LOADER_KEYS:
                raise ValueError(f"keep names {name!r}, which a batch has already. Rename it.")
        for name, part in carried.items():
            if part.shape.rank and not part.shape.is_fully_defined():
                self.packed[name] = Packed(tf.TensorSpec.from_tensor(part), 0, True, None, False)
        return carried

    def work(self, row: Row, epoch: tf.Tensor) -> dict[str, Any]:
        options = self.options
        request = LoaderRequest(overrides_of(options), {})
        sample = {**self.source.open(row), "request": request, "training": options.training}
        index = tf.cast(sample["index"], tf.int64)
        result = self.augment(
            sample, seed=options.seed, epoch=epoch, index=index, training=options.training
        )
        if not options.flags:
            result.pop("flags", None)
        self.packed, sizes = find_columns(result), {}
        result |= self.carry(sample, result)
        if "window" in row and "label" in result and "soft_label" not in result:
            warnings.warn(UNMIXED_LABELS, stacklevel=2)
        for name, (finished, output) in request.outputs.items():
            is_narrow = output.parts[0].dtype == tf.uint8 != finished.dtype
            has_one_size = options.batch_size > 1 or finished.shape.is_fully_defined()
            if options.pad_batch is not None and name in result:
                spec, axis = tf.TensorSpec.from_tensor(result[name]), output.row_axis
                self.packed[name] = Packed(spec, output.padding, False, axis)
                sizes[name] = tf.shape(result[name])[axis : axis + 2]
            # Bytes stack faster than floats. A recipe that changed the result is never bypassed.
            elif is_narrow and has_one_size and result.get(name) is finished:
                self.widenings[name], result[name] = output.widen, output.parts
        about = {"index": index, "epoch": epoch, "valid": row["valid"]}
        return {**pack_sample(result, self.packed), **about, **({"sizes": sizes} if sizes else {})}

    def complete(self, batch: dict[str, Any]) -> Any:
        widened = {name: widen(*batch[name]) for name, widen in self.widenings.items()}
        return lay_out({**batch, **widened}, self.packed, self.options, self.source.guessed)

    def stack(self, rows: tf.data.Dataset, epoch: tf.Tensor) -> tf.data.Dataset:
        source, options = self.source, self.options

        def work(row: Row) -> dict[str, Any]:
            return self.work(row, epoch)

        if source.files and source.stretch and not options.skip_errors:
            return batch_watching_for_gaps(rows, work, source.files, options)
        if source.files is None:
            samples = rows.map(work, parallel_calls(options))
        else:
            samples = map_naming_failures(rows, work, source.files, options)
        return samples.batch(options.batch_size, options.remainder == "drop")


def count_epochs(first_epoch: int, per_pass: int) -> tf.data.Dataset:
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
    assert options.epochs is not None
    first, last = options.first_epoch, options.first_epoch + options.epochs
    stretch, count, batch_size = source.stretch, source.length, options.batch_size
    if stretch is None or count is None or options.skip_errors:
        return tf.data.Dataset.range(first, last).flat_map(lambda e: batches(source.rows(e), e))
    part_size = batch_size * max(min(count // 8, 1024) // batch_size, 1)
    parts = max(-(-count // part_size), 1)

    def part(number: tf.Tensor) -> tf.data.Dataset:
        epoch, start = number // parts, number % parts * part_size
        return batches(stretch(epoch, start, tf.minimum(start + part_size, count)), epoch)

    return tf.data.Dataset.range(first * parts, last * parts).flat_map(part)


def tune_dataset(dataset: tf.data.Dataset, options: Options) -> tf.data.Dataset:
    tuning = tf.data.Options()
    # Samples run side by side; threads within one op would only get in each other's way.
    tuning.threading.max_intra_op_parallelism = 1
    # An iterator that is made but never read must not use up an epoch.
    tuning.experimental_warm_start = False
    policies = tf.data.experimental.AutoShardPolicy
    is_sharded = options.num_shards > 1
    tuning.experimental_distribute.auto_shard_policy = policies.OFF if is_sharded else policies.DATA
    if options.prefetch == 0:
        tuning.experimental_optimization.inject_prefetch = False
    else:
        dataset = dataset.prefetch(options.prefetch or tf.data.AUTOTUNE)
    return dataset.with_options(tuning)


def stack_epochs(maker: BatchMaker) -> tf.data.Dataset:
    source, options = maker.source, maker.options
    if options.epochs is not None:
        return fixed_epochs(maker.stack, source, options)
    per_pass = options.repeats if options.training else 1
    epochs = count_epochs(options.first_epoch, per_pass)
    dataset = epochs.flat_map(lambda epoch: maker.stack(source.rows(epoch), epoch))
    if source.length is None or options.skip_errors:
        return dataset
    steps = count_batches(source.length, options)
    return dataset.apply(tf.data.experimental.assert_cardinality(steps * per_pass))


@tf.autograph.experimental.do_not_convert
def build_dataset(
    augment: Augment, samples: Any, options: Options, facts: DataFacts | None = None
) -> tf.data.Dataset:
    source = open_source(samples, options, facts or DataFacts())
    check_layout(options)
    check_a_batch_is_left(source.length, options)
    try:
        dataset = stack_epochs(maker := BatchMaker(augment, source, options))
    except NoPartnersError:
        # The recipe is the user's to edit, so only tracing it tells whether it mixes.
        dataset = stack_epochs(maker := BatchMaker(augment, with_window(source), options))
    image = tf.nest.flatten(dataset.element_spec["image"])[0]
    if (
        options.batch_size > 1
        and image.dtype != tf.string
        and not image.shape[1:].is_fully_defined()
    ):
        with tf.init_scope():
            check_sizes_agree(augment, source, options)
    return tune_dataset(dataset.map(maker.complete), options)
