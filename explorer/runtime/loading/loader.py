"""The loader: epochs of shuffled, augmented, batched and prefetched samples."""

from __future__ import annotations

import functools
import inspect
import math
import os
import warnings
from collections.abc import Callable, Collection
from types import CodeType
from typing import Any, NamedTuple

import tensorflow as tf

from ..core.scene import Pool, SampleDict
from .balancing import Sampler, read_class_sets, refuse_sampling, seed_of_repeat
from .epochs import EpochCounter, FixedEpochs
from .failures import (
    MapRows,
    Work,
    batch_naming_failures,
    map_naming_failures,
    name_unreadable_partner,
)
from .header import choose_splits, read_header
from .index_source import index_source
from .layouts import (
    Packed,
    check_layout,
    check_repeats_are_marked,
    find_columns,
    lay_out,
    pack_sample,
    read_outputs,
)
from .options import Options, check_a_batch_is_left, count_batches, overrides_of, shard_sizes
from .pairing import (
    HALVES,
    Halves,
    NeverHalfwayError,
    exchange_halves,
    list_neighbours,
    without_halves,
)
from .photo_source import find_photos, photo_source
from .photos import DataFacts
from .recycling import may_be_large, widen_in_place
from .shard_source import MANIFEST, shards_folder, shards_source
from .sizes import Augment, check_sizes_agree
from .source import Row, Source, parallel_calls
from .stream_source import stream_source
from .tile_source import (
    CountTiles,
    count_all_tiles,
    count_open_images,
    make_tile_counter,
    tile_source,
)
from .window import with_window

# The keys that the loader adds to a batch, or uses while it makes one.
LOADER_KEYS = (
    "index",
    "epoch",
    "tile",
    "valid",
    "sizes",
    "padding_mask",
    "kept",
    "views",
    "geometry",
)


class Recipe(NamedTuple):
    augment: Augment
    calls: Collection[str]  # the names in its code, which include those of its steps
    facts: DataFacts

    @property
    def mixes(self) -> bool:
        return "with_partners" in self.calls or "pair_up" in self.calls

    def may_cut_tiles(self, training: bool) -> bool:
        crops = [] if training else ["crop", "box_crop", "class_crop"]
        return any(name in self.calls for name in ["cut_tiles", *crops])


def read_recipe(augment: Augment, facts: DataFacts) -> Recipe:
    """Finds out which steps `augment` calls, from its code, since the user may have edited it."""

    def names_in(code: CodeType) -> set[str]:
        inner = [constant for constant in code.co_consts if isinstance(constant, CodeType)]
        return set(code.co_names).union(*map(names_in, inner))

    functions = filter(inspect.isfunction, inspect.unwrap(augment).__globals__.values())
    codes = (getattr(inspect.unwrap(function), "__code__", None) for function in functions)
    return Recipe(augment, set().union(*map(names_in, filter(None, codes))), facts)


def open_source(source: Any, options: Options, facts: DataFacts) -> Source:
    if isinstance(source, tf.data.Dataset):
        return stream_source(source, options, facts)
    if (photos := find_photos(source)) is not None:
        return photo_source(photos, options, facts)
    folder = shards_folder(source)
    if folder is not None:
        return shards_source(folder, options)
    return index_source(os.path.expanduser(source), options)


def find_tile_counter(recipe: Recipe, source: Source, options: Options) -> CountTiles | None:
    if not recipe.may_cut_tiles(options.training):
        return None
    with tf.init_scope():
        return make_tile_counter(recipe.augment, source, options)


def open_whole_source(samples: Any, options: Options, facts: DataFacts, buffer: int) -> Source:
    """Opens the source again to cut tiles from: unsharded, and with a small shuffle buffer."""
    whole = options._replace(num_shards=1, shard_index=0, fast_jpeg=False)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the first opening gave the same warnings
        return open_source(
            samples, whole._replace(shuffle_buffer=options.shuffle_buffer or buffer), facts
        )


def count_steps(recipe: Recipe, source: Any, options: Options) -> int:
    """Returns the number of batches in one epoch of the first shard, which is the longest."""
    if recipe.may_cut_tiles(options.training):
        images = open_source(source, options._replace(num_shards=1, shuffle=False), recipe.facts)
        if (count := find_tile_counter(recipe, images, options)) is not None:
            return count_batches(
                shard_sizes(count_all_tiles(images, count, options), options)[1], options
            )
    if isinstance(source, tf.data.Dataset):
        refuse_sampling(options, "a tf.data.Dataset of your own")
        total = int(source.cardinality())
        if total < 0:
            raise ValueError(
                "The source does not know its length. Give it one: assert_cardinality."
            )
    elif (photos := find_photos(source)) is not None:
        refuse_sampling(options, "photos without labels")
        total = len(photos.names)
    elif options.snapshot or (options.sampling and shards_folder(source)):
        return count_batches(open_source(source, options, DataFacts()).length or 0, options)
    else:
        folder = shards_folder(source)
        path = os.path.expanduser(source) if folder is None else tf.io.gfile.join(folder, MANIFEST)
        header = read_header(path)
        runs = [range(s["start"], s["start"] + s["count"]) for s in choose_splits(header, options)]
        total = sum(map(len, runs))
        if options.sampling:
            total = Sampler(read_class_sets(header, runs), options).length
    return count_batches(shard_sizes(total, options)[1], options)


class BatchMaker:
    """Augments samples and stacks them into batches.

    While it is traced it records each output's padding and dtype, which `complete` then needs.
    """

    def __init__(self, recipe: Recipe, source: Source, partners: Source, options: Options) -> None:
        """Mixing steps read from `partners`, which has whole images if `source` has tiles."""
        self.recipe, self.source, self.partners, self.options = recipe, source, partners, options
        self.softens_labels = recipe.mixes or bool(options.settings.label_smoothing)
        self.conversions: dict[str, Callable[..., tf.Tensor]] = {}
        self.packed: dict[str, Any] = {}
        self.pairs = options.training and "pair_up" in recipe.calls
        # Otherwise the rows next to each other are no fit partners, and each fetches its own.
        is_one_pool = source is partners and len(source.pool_sizes) < 2
        self.halves = Halves() if self.pairs and options.shuffle and is_one_pool else None

    def open(self, source: Source, row: Row, neighbours: tf.Tensor | None = None) -> SampleDict:
        """Returns a row's sample, with the pool that its partners are drawn from."""
        sample = dict(source.open(row))
        if self.softens_labels and (label := sample.get("label")) is not None:
            # A number or a vector can be mixed and smoothed without knowing the classes.
            is_class = label.dtype.is_integer and not label.shape.rank
            sample.setdefault("soft_classes", sample.get("class_count", 0) if is_class else 1)
        if source.pool is not None:
            place, size, row_at, start = source.pool(row)
            neighbour = None if neighbours is None else tf.gather(neighbours, start + place)
            sample["pool"] = Pool(
                place,
                size,
                lambda at: self.open(self.partners, row_at(at)),
                neighbour,
                self.options.seed,
            )
        return sample

    def carry(self, sample: SampleDict, result: dict[str, Any]) -> dict[str, Any]:
        """Returns the entries of a sample that go into the batch without passing the steps."""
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

    def open_for_recipe(self, row: Row, neighbours: tf.Tensor | None = None) -> SampleDict:
        sample = self.open(self.source, without_halves(row), neighbours)
        sample = {**sample, "overrides": overrides_of(self.options)}
        return {**sample, "training": self.options.training}

    def augment(self, sample: SampleDict, epoch: tf.Tensor) -> dict[str, Any]:
        sample, training = dict(sample), self.options.training
        seed = seed_of_repeat(self.options.seed, sample.pop("repeat", None))
        index = tf.cast(sample["index"], tf.int64)
        return self.recipe.augment(sample, seed=seed, epoch=epoch, index=index, training=training)

    def augment_row(self, row: Row, epoch: tf.Tensor, neighbours: Any) -> dict[str, Any]:
        options, sample = self.options, self.open_for_recipe(row, neighbours)
        if self.halves is not None:
            sample = self.halves.resume(sample, row)
        result, index = self.augment(sample, epoch), tf.cast(sample["index"], tf.int64)
        outputs, result = read_outputs(result, options), dict(result)
        if not options.flags:
            result.pop("flags", None)
        self.packed, sizes = find_columns(result), {}
        result |= self.carry(sample, result)
        is_label_hard = "label" in result and "soft_label" not in result
        if self.softens_labels and options.training and is_label_hard:
            raise ValueError(
                "The pipeline mixes or smooths labels, and the number of classes is unknown. Pass "
                "class_count= to get soft_label, or keys={'label': None} if you need no label."
            )
        for name, (finished, output) in outputs.items():
            is_narrow = output.parts[0].dtype == tf.uint8 != finished.dtype
            has_one_size = options.batch_size > 1 or finished.shape.is_fully_defined()
            if options.pad_batch is not None and name in result:
                spec, axis = tf.TensorSpec.from_tensor(result[name]), output.row_axis
                self.packed[name] = Packed(spec, output.padding, False, axis)
                sizes[name] = tf.shape(result[name])[axis : axis + 2]
            # Bytes stack faster, so convert after stacking, unless the recipe edited the result.
            elif is_narrow and has_one_size and result.get(name) is finished:
                self.conversions[name], result[name] = output.widen, output.parts
                if may_be_large(finished, options.batch_size):
                    self.conversions[name] = functools.partial(widen_in_place, output.widen)
        about = {"index": index, "epoch": epoch, "valid": row["valid"]}
        about |= {"tile": row["tile"]} if "tile" in row else {}
        return {**pack_sample(result, self.packed), **about, **({"sizes": sizes} if sizes else {})}

    def complete(self, batch: dict[str, Any]) -> Any:
        converted = {name: widen(*batch[name]) for name, widen in self.conversions.items()}
        return lay_out({**batch, **converted}, self.packed, self.options, self.source.guessed)

    def add_halves(self, rows: tf.data.Dataset, map_rows: MapRows, epoch: Any) -> tf.data.Dataset:
        """Runs the recipe up to `pair_up`. Each row gets its own result and its neighbour's."""
        if (halves := self.halves) is None:
            return rows

        def add_half(row: Row) -> Row:
            half = halves.run_first(lambda s: self.augment(s, epoch), self.open_for_recipe(row))
            return {**row, HALVES[0]: half}

        try:
            return exchange_halves(map_rows(rows, add_half))
        except NeverHalfwayError:
            self.halves = None
            return rows

    def stack(self, rows: tf.data.Dataset, epoch: tf.Tensor) -> tf.data.Dataset:
        source, options, neighbours = self.source, self.options, None
        if self.pairs and self.halves is None and source.pool_sizes:
            neighbours = list_neighbours(source.pool_sizes, epoch, options)

        def prepare(rows: tf.data.Dataset, map_rows: MapRows) -> tf.data.Dataset:
            return self.add_halves(rows, map_rows, epoch)

        def work(row: Row) -> dict[str, Any]:
            return self.augment_row(row, epoch, neighbours)

        def name_files(row: Row) -> tf.Tensor:
            mixes, own = self.recipe.mixes, source.name_files
            name = name_unreadable_partner(source, options) if mixes else own
            assert name is not None
            return name(without_halves(row))

        def map_rows(rows: tf.data.Dataset, work: Work) -> tf.data.Dataset:
            if source.name_files is None:
                return rows.map(work, parallel_calls(options))
            return map_naming_failures(rows, work, name_files, options)

        if source.name_files and source.slice_rows and not options.skip_errors:
            return batch_naming_failures(rows, prepare, work, name_files, options)
        samples = map_rows(prepare(rows, map_rows), work)
        return samples.batch(options.batch_size, options.remainder == "drop")


def fixed_epochs(
    batches: Callable[[tf.data.Dataset, tf.Tensor], tf.data.Dataset],
    source: Source,
    options: Options,
) -> tf.data.Dataset:
    """Returns exactly the `epochs=`, in parts that the tf.data service can hand to its workers."""
    assert options.epochs is not None
    first, last = options.first_epoch, options.first_epoch + options.epochs
    slice_rows, count, batch_size = source.slice_rows, source.length, options.batch_size
    if slice_rows is None or count is None or options.skip_errors:
        return tf.data.Dataset.range(first, last).flat_map(lambda e: batches(source.rows(e), e))
    # A part splits no batch and no pair of neighbours, and an odd last row is never alone.
    # Threads stand idle at the end of each part, so parts are not small.
    unit = math.lcm(batch_size, 2)
    part_size = unit * max(min(max(count // 8, 256), 1024) // unit, 1)
    parts = max(-(-(count - 1) // part_size), 1)

    def part(number: tf.Tensor) -> tf.data.Dataset:
        epoch, start = number // parts, number % parts * part_size
        stop = tf.where(start + part_size + 1 < count, start + part_size, tf.cast(count, tf.int64))
        return batches(slice_rows(epoch, start, stop), epoch)

    return tf.data.Dataset.range(first * parts, last * parts).flat_map(part)


def tune_dataset(dataset: tf.data.Dataset, options: Options) -> tf.data.Dataset:
    tuning = tf.data.Options()
    # Samples run side by side; threads within one op would only get in each other's way.
    tuning.threading.max_intra_op_parallelism = 1
    # An iterator that is made but never read must not use up an epoch.
    tuning.experimental_warm_start = False
    tuning.experimental_optimization.inject_prefetch = False
    # A checkpoint of an iterator needs neither the caches nor the counter of epochs.
    tuning.experimental_external_state_policy = tf.data.experimental.ExternalStatePolicy.IGNORE
    policies = tf.data.experimental.AutoShardPolicy
    is_sharded = options.num_shards > 1
    tuning.experimental_distribute.auto_shard_policy = policies.OFF if is_sharded else policies.DATA
    return dataset.with_options(tuning)


@tf.autograph.experimental.do_not_convert
def build_dataset(recipe: Recipe, samples: Any, options: Options) -> tf.data.Dataset:
    source = open_source(samples, options, recipe.facts)
    if (count := find_tile_counter(recipe, source, options)) is not None:
        source = open_whole_source(
            samples, options, recipe.facts, count_open_images(source, options)
        )
    if recipe.mixes and source.pool is None:
        source = with_window(source)
    partners = source
    if count is not None:
        with tf.init_scope():
            source = tile_source(source, count, options)
    check_layout(options)
    check_repeats_are_marked(source.length, options)
    check_a_batch_is_left(source.length, options)
    maker = BatchMaker(recipe, source, partners, options)

    def complete(stacked: tf.data.Dataset) -> tf.data.Dataset:
        image = tf.nest.flatten(stacked.element_spec["image"])[0]
        may_differ = image.dtype != tf.string and not image.shape[1:].is_fully_defined()
        if options.batch_size > 1 and may_differ:
            with tf.init_scope():
                check_sizes_agree(recipe.augment, source, options)
        batches = stacked.map(maker.complete)
        if options.prefetch == 0:
            return batches
        return batches.prefetch(options.prefetch or tf.data.AUTOTUNE)

    def read_epochs(epochs: tf.data.Dataset) -> tf.data.Dataset:
        return complete(epochs.flat_map(lambda epoch: maker.stack(source.rows(epoch), epoch)))

    counter: EpochCounter | FixedEpochs
    if options.epochs is not None:
        counter = FixedEpochs(options.first_epoch)
        dataset = complete(fixed_epochs(maker.stack, source, options))
    else:
        counter = EpochCounter(options.first_epoch, options.repeats if options.training else 1)
        dataset = counter.passes(read_epochs)
        if source.length is not None and not options.skip_errors:
            steps = count_batches(source.length, options) * counter.per_pass
            dataset = dataset.apply(tf.data.experimental.assert_cardinality(steps))
    dataset = tune_dataset(dataset, options)
    if count is not None and recipe.mixes:
        # Two maps then read one index. TensorFlow orders them with a control input, which this
        # fusion takes for an argument, and so it misreads the batch size.
        unfused = tf.data.Options()
        unfused.experimental_optimization.map_and_batch_fusion = False
        dataset = dataset.with_options(unfused)
    dataset.epoch_counter = counter  # where sync_epochs looks for it
    return dataset
