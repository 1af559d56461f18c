"""TFRecord shards as a source, read in sequence."""

from __future__ import annotations

import functools
import math
import os
from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from ..core.scene import SampleDict
from .balancing import refuse_sampling
from .freshness import stamp_file
from .header import Header, check_max_boxes, choose_splits, read_header, read_schema
from .lines import ParsedLine, parse_line
from .options import Options, evens_out_shards, shard_sizes, warn_unused
from .records import SampleOpener, list_size_counts, list_sizes
from .source import SHUFFLE_BUFFER, Row, Source, shuffle_in_buffer, shuffle_places

MANIFEST = "shards.json"
# Shards that were written in the order of their data are shuffled in memory, up to this size.
MOST_BYTES_SHUFFLED = 2**30
Place = str | os.PathLike[str]


def read_shard(path: tf.Tensor, promised: tf.Tensor, options: Options) -> tf.data.Dataset:
    """Reads (number, record) pairs, and names the file if it has fewer records than promised."""
    numbers = tf.data.Dataset.range(promised)
    # The zip limits the attempts, so a file that keeps failing cannot loop for ever.
    pairs = tf.data.Dataset.zip((numbers, tf.data.TFRecordDataset(path))).ignore_errors()
    ended = pairs.concatenate(tf.data.Dataset.from_tensors((tf.constant(-1, tf.int64), "")))

    def is_record(count: tf.Tensor, pair: tuple[tf.Tensor, tf.Tensor]) -> tf.Tensor:
        is_fine = (pair[0] >= 0) | tf.equal(count, promised)
        report = [path, "is missing, cut short or damaged. Records found and packed:", count]
        if options.skip_errors:
            check = tf.cond(is_fine, tf.no_op, lambda: tf.print("Skipped:", *report, promised))
        else:
            remedy = "Copy or pack it again, or pass skip_errors=True."
            check = tf.raw_ops.Assert(condition=is_fine, data=[*report, promised, remedy])
        with tf.control_dependencies([check]):
            return pair[0] >= 0

    return ended.enumerate().filter(is_record).map(lambda _, pair: pair)


def shard_rows(
    folder: str, split: Header, header: Header, epoch: tf.Tensor, worker: Any, options: Options
) -> tf.data.Dataset:
    """Reads a worker's records of a split. Files that hold none of them are not opened.

    Record n of file f is the split's sample n * files + f, and workers take samples in turn.
    """
    names, workers = split["files"], options.num_shards
    residue = tf.cast(worker % workers, tf.int64)
    common = math.gcd(len(names), workers)
    file_count = len(names) // common
    paths = tf.constant([tf.io.gfile.join(folder, name) for name in names])
    keys = ["line", *(field.name for field in read_schema(header).planes)]
    features = dict.fromkeys(keys, tf.io.FixedLenFeature([], tf.string))
    if options.ids and "source_id_dtype" in header:
        features["source_id"] = tf.io.FixedLenFeature([], tf.string, "-1")

    def read(number: tf.Tensor) -> tf.data.Dataset:
        promised = -((number - split["count"]) // len(names))
        records = read_shard(paths[number], promised, options)
        records = records.filter(lambda n, _: (n * len(names) + number) % workers == residue)
        return records.map(lambda _, record: tf.io.parse_single_example(record, features))

    order = shuffle_places(tf.range(file_count, dtype=tf.int64), file_count, epoch, options)
    files = tf.data.Dataset.from_tensor_slices(order * common + residue % common)
    return files.interleave(read, cycle_length=min(file_count, 8 if options.shuffle else 2**31))


def choose_buffer_size(folder: str, splits: Sequence[Header], has_label: bool) -> int:
    """Returns the size of the shuffle buffer.

    Shards that were not written shuffled often come class after class, and need room for all.
    """
    total = sum(split["count"] for split in splits)
    if total <= SHUFFLE_BUFFER or all(split.get("shuffled") for split in splits):
        return SHUFFLE_BUFFER
    paths = [tf.io.gfile.join(folder, name) for split in splits for name in split["files"]]
    size = sum(stamp[0] for stamp in map(stamp_file, paths) if stamp)
    if size > MOST_BYTES_SHUFFLED and has_label:
        raise ValueError(
            f"The shards in {folder} were not written shuffled, and are too large to shuffle in "
            "memory, so they might train one class after another. Pack the data again with these "
            "samples in the train split, or pass shuffle=False to read them as they are."
        )
    return max(min(total, total * MOST_BYTES_SHUFFLED // max(size, 1)), SHUFFLE_BUFFER)


def shards_source(folder: str, options: Options) -> Source:
    refuse_sampling(options, "shards")
    header = read_header(tf.io.gfile.join(folder, MANIFEST))
    splits = choose_splits(header, options)
    check_max_boxes(splits, options)
    warn_unused(options, "shards hold the images themselves", "root", "snapshot")
    opener = SampleOpener(header, options)
    total, workers = sum(split["count"] for split in splits), options.num_shards
    count = shard_sizes(total, options)[1]
    buffer_size = choose_buffer_size(folder, splits, header["has_label"]) if options.shuffle else 0

    def rows(epoch: tf.Tensor) -> tf.data.Dataset:
        worker = tf.constant(options.shard_index, tf.int64)
        if options.training and options.shuffle:
            worker = (worker + epoch) % workers  # so each worker sees all data over the epochs
        parts, before = [], 0
        for split in splits:
            parts.append(shard_rows(folder, split, header, epoch, worker - before, options))
            before += split["count"]
        records = functools.reduce(tf.data.Dataset.concatenate, parts)
        records = shuffle_in_buffer(records, buffer_size, epoch, options)
        records = records.map(lambda row: {**row, "valid": True})
        if not evens_out_shards(options):
            return records
        first = shard_rows(folder, splits[0], header, epoch, 0, options._replace(num_shards=1))
        own = -((worker - total) // workers)
        return records.concatenate(first.take(count - own).map(lambda r: {**r, "valid": False}))

    def parse(row: Row) -> ParsedLine:
        return parse_line(row["line"], header, opener.schema)

    def open_row(row: Row) -> SampleDict:
        sample = opener.open(parse(row), row.__getitem__)
        if (source_id := row.get("source_id")) is None:
            return sample
        if header["source_id_dtype"] == "int64":
            source_id = tf.strings.to_number(source_id, tf.int64)
        return {**sample, "carried": {"source_id": source_id}}

    return Source(
        length=count,
        rows=rows,
        open=open_row,
        blank=opener.blank,
        examples=list_sizes(splits),
        name_files=lambda row: tf.strings.join([parse(row)["name"], folder], " in "),
        size_of=lambda row: parse(row)["size"],
        size_counts=list_size_counts(splits),
    )


def names_shards(path: str) -> bool:
    base = os.path.basename(path)
    return not base.endswith(".jsonl") and (base == MANIFEST or ".tfrecord" in base or "*" in base)


def shards_folder(source: Place | Sequence[Place]) -> str | None:
    """Returns the folder of TFRecord shards that a source names, or None if it is an index."""
    given = [source] if isinstance(source, str | os.PathLike) else source
    names = [os.path.expanduser(os.fspath(name)) for name in given]
    if len(names) == 1 and tf.io.gfile.isdir(names[0]):
        return names[0]
    folder, base = os.path.split(names[0])
    if not names_shards(base):
        return None
    if base != MANIFEST:
        # The manifest fixes the counts and the order, so part of a pack cannot be read.
        present = {os.path.basename(name) for name in names + tf.io.gfile.glob(names)}
        splits = read_header(tf.io.gfile.join(folder, MANIFEST))["splits"]
        if any(name not in present for split in splits for name in split["files"]):
            raise ValueError(
                f"source names only some shards of {folder}. Pass that folder, and choose with "
                "split= or with num_shards= and shard_index=."
            )
    return folder
