"""Turns a source of images into one of their tiles. Each image is decoded once for all of them."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ..core.grid import MOST_TILES, TOO_MANY_TILES
from ..core.numbers import as_ids
from ..core.pixels import LazyPixels, offer_pixels
from ..core.scene import SampleDict
from ..targets.object_masks import split_into_regions
from ..targets.opening import sample_size
from .failures import map_naming_failures
from .options import Options, shard_sizes
from .sizes import Augment, trace_geometry
from .source import Row, Source, order_seed

# Training takes tiles in turn from as many decoded images as fit in this, within these limits.
BYTES_OF_OPEN_IMAGES = 400_000_000
OPEN_IMAGES = (2, 32)
COUNT_TRIALS = 16

CountTiles = Callable[[tf.Tensor], tf.Tensor]  # from an image's size to its number of tiles


def make_tile_counter(augment: Augment, source: Source, options: Options) -> CountTiles | None:
    """Returns a function that counts an image's tiles, or None if the recipe cuts none."""
    traced = trace_geometry(augment, source, options)
    if "tile_count" not in traced.structured_outputs:
        return None
    count = traced.prune(traced.inputs[:2], traced.structured_outputs["tile_count"])
    examples = source.examples()
    for *size, name in examples:
        trials = (tf.constant(trial, tf.int64) for trial in range(COUNT_TRIALS))
        counts = {int(count(tf.constant(size, tf.int32), trial)) for trial in trials}
        if len(counts) > 1:
            raise ValueError(
                f"{name} has from {min(counts)} to {max(counts)} tiles, depending on a draw, so "
                "an epoch has no fixed length. Move the step that changes the size at random "
                "behind the tiles."
            )
        if max(counts) > MOST_TILES:
            raise ValueError(f"{name} {TOO_MANY_TILES}")
    return lambda size: tf.cast(count(size, tf.constant(0, tf.int64)), tf.int64)


def count_open_images(source: Source, options: Options) -> int:
    if not options.shuffle:
        return 1
    largest = max((4 * height * width for height, width, _ in source.examples()), default=1)
    return min(max(BYTES_OF_OPEN_IMAGES // largest, OPEN_IMAGES[0]), OPEN_IMAGES[1])


def read_size(source: Source, row: Row) -> tf.Tensor:
    return source.size_of(row) if source.size_of else sample_size(source.open(row))


def count_all_tiles(source: Source, count: CountTiles, options: Options) -> int:
    """Counts the tiles of one epoch. That reads the source once, unless it lists its sizes."""
    if source.size_counts is not None:
        table = tf.reshape(tf.constant(source.size_counts(), tf.int64), [-1, 3])
        rows = tf.data.Dataset.from_tensor_slices(table)
        counts = rows.map(lambda row: (count(tf.cast(row[:2], tf.int32)), row[2]))
    else:
        counts = source.rows(tf.constant(0, tf.int64)).map(
            lambda row: (count(read_size(source, row)), tf.constant(1, tf.int64))
        )
    if not options.sampling:
        return int(counts.reduce(tf.constant(0, tf.int64), lambda n, pair: n + pair[0] * pair[1]))
    least, *others = sorted(map(int, counts.map(lambda tiles, _: tiles).unique()))
    if others:
        raise ValueError(
            f"The images have from {least} to {others[-1]} tiles, so with sampling an epoch has no "
            "fixed length. Train on a random Crop in place of Tiles, or pass sampling=False."
        )
    return least * (source.length or 0)


def take_own_tiles(
    rows: tf.data.Dataset, source: Source, count: CountTiles, total: int, options: Options
) -> tf.data.Dataset:
    """Shares the tiles out evenly, and keeps the images of which this worker gets some.

    Each image goes to the worker that has the fewest tiles so far. Only the tiles that exceed that
    worker's share go to the next one, so few images are decoded twice.
    """
    workers = [options._replace(shard_index=at) for at in range(options.num_shards)]
    quotas = tf.constant([shard_sizes(total, worker)[0] for worker in workers], tf.int64)

    def share_out(room: tf.Tensor, row: Row) -> tuple[tf.Tensor, Row]:
        order = tf.argsort(room, direction="DESCENDING", stable=True)
        ends = tf.minimum(tf.cumsum(tf.gather(room, order)), count(read_size(source, row["row"])))
        starts = tf.concat([[0], ends[:-1]], 0)
        starts, ends = tf.unstack(tf.gather([starts, ends], tf.argsort(order), axis=1))
        own = {"start": starts[options.shard_index], "stop": ends[options.shard_index]}
        return tf.ensure_shape(room - (ends - starts), room.shape), {**row, **own}

    own, evened = shard_sizes(total, options)
    repeat = {"stop": tf.constant(1, tf.int64), "valid": False}
    repeats = rows.take(evened - own).map(lambda row: {**row, **repeat})
    return (
        rows.scan(quotas, share_out).filter(lambda r: r["stop"] > r["start"]).concatenate(repeats)
    )


def is_fixed_entry(value: Any) -> bool:
    """Whether an entry of a sample is a plain Python value, and so the same in all samples."""
    if isinstance(value, dict):
        return all(map(is_fixed_entry, value.values()))
    return not (tf.is_tensor(value) or isinstance(value, LazyPixels))


def decode_sample(sample: SampleDict) -> dict[str, Any]:
    """Returns a sample's tensors, with its planes decoded and its object masks as regions."""
    size = sample_size(sample)

    def decode(part: Any) -> Any:
        if isinstance(part, LazyPixels):
            return {"decoded": part.read(tf.pad(size * part.zoom, [[2, 0]]))}
        return {key: decode(p) for key, p in part.items()} if isinstance(part, dict) else part

    sample = dict(split_into_regions(sample))
    if tf.is_tensor(sample.get("mask")):
        sample["mask"] = as_ids(sample["mask"])
    entries = {key: decode(part) for key, part in sample.items() if not is_fixed_entry(part)}
    return {**entries, "size": size}


def restore_sample(decoded: dict[str, Any], blank: SampleDict) -> SampleDict:
    """Undoes `decode_sample`. The plain Python values, shapes and zooms come from `blank`."""

    def restore(part: Any, like: Any) -> Any:
        if not isinstance(part, dict) or tf.is_tensor(like):
            return part
        if isinstance(like, LazyPixels):
            return offer_pixels(part["decoded"])._replace(shape=like.shape, zoom=like.zoom)
        return {key: restore(inner, (like or {}).get(key)) for key, inner in part.items()}

    fixed = {key: part for key, part in blank.items() if is_fixed_entry(part)}
    return {**fixed, **restore(decoded, blank)}


def tile_source(source: Source, count: CountTiles, options: Options) -> Source:
    """Returns this worker's tiles as a source. `source` must have all images, not one shard."""
    is_listed = source.size_counts is not None or options.num_shards > 1 or options.sampling
    total = count_all_tiles(source, count, options) if is_listed else None
    open_images = count_open_images(source, options)

    def every_tile(row: Row) -> Row:
        start, stop = tf.constant(0, tf.int64), tf.constant(MOST_TILES + 1, tf.int64)
        return {"row": row, "start": start, "stop": stop, "valid": row["valid"]}

    def decode(image: Row) -> Row:
        return {**image, "sample": decode_sample(source.open(image["row"]))}

    def rows(epoch: tf.Tensor) -> tf.data.Dataset:
        def spread(image: Row) -> tf.data.Dataset:
            numbers = tf.range(count(image["sample"]["size"]))
            if options.shuffle:
                index = tf.cast(image["sample"]["index"], tf.int64)
                seed = tf.random.experimental.stateless_fold_in(order_seed(epoch, options), index)
                numbers = tf.random.experimental.stateless_shuffle(numbers, seed)
            own = tf.data.Dataset.from_tensor_slices(numbers[image["start"] : image["stop"]])
            return own.map(lambda tile: {**image, "tile": tile})

        images = source.rows(epoch).map(every_tile)
        if options.num_shards > 1:
            images = take_own_tiles(images, source, count, total or 0, options)
        # Two at a time, since each may be hundreds of megabytes.
        decoding = options._replace(parallelism=min(options.parallelism or 2, 2))
        if (name_files := source.name_files) is None:
            images = images.map(decode, decoding.parallelism)
        else:
            images = map_naming_failures(images, decode, lambda i: name_files(i["row"]), decoding)
        return images.interleave(spread, cycle_length=open_images)

    def open_tile(row: Row) -> SampleDict:
        sample = restore_sample(row["sample"], source.blank(row["sample"]["size"]))
        return {**sample, "tile": row["tile"]}

    pool = source.pool
    return source._replace(
        pool=pool and (lambda row: pool(row["row"])),
        length=None if total is None else shard_sizes(total, options)[1],
        rows=rows,
        open=open_tile,
        name_files=None,
        slice_rows=None,
    )
