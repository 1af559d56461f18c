"""TFRecord shards as a source, read in sequence."""

from __future__ import annotations

import math
import os
from collections.abc import Sequence

import tensorflow as tf

from ..core.scene import SampleDict
from .header import (
    Header,
    choose_splits,
    read_header,
    read_schema,
    warn_of_training_images,
    warn_of_truncation,
)
from .lines import parse_line
from .options import Options, shard_sizes, warn_unused
from .records import SampleOpener, list_sizes
from .source import SHUFFLE_BUFFER, Row, Source, shuffle_in_buffer, shuffle_places

MANIFEST = "shards.json"
Place = str | os.PathLike[str]


def read_shard(path: tf.Tensor, promised: tf.Tensor, options: Options) -> tf.data.Dataset:
    """(number, record) pairs. TensorFlow takes an empty file in silence, and names no cut one."""
    numbers = tf.data.Dataset.range(promised)
    # Zipped first, so that a file which fails again and again is given up.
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
    folder: str, split: Header, header: Header, epoch: tf.Tensor, options: Options
) -> tf.data.Dataset:
    """Record n of file f is sample n * files + f. Files that hold none of ours stay unread."""
    names, workers = split["files"], options.num_shards
    residue = (options.shard_index - split["offset"]) % workers
    common = math.gcd(len(names), workers)
    ours = [number for number in range(len(names)) if number % common == residue % common]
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

    order = shuffle_places(tf.range(len(ours), dtype=tf.int64), len(ours), epoch, options)
    files = tf.data.Dataset.from_tensor_slices(tf.gather(tf.constant(ours, tf.int64), order))
    return files.interleave(read, cycle_length=min(len(ours), 8 if options.shuffle else 2**31))


def shards_source(folder: str, options: Options) -> Source:
    header = read_header(tf.io.gfile.join(folder, MANIFEST))
    splits = choose_splits(header, options)
    warn_of_truncation(splits, options)
    warn_of_training_images(header, options)
    warn_unused(options, "shards hold the images themselves", "root")
    opener = SampleOpener(header, options)
    own, count = shard_sizes(sum(split["count"] for split in splits), options)

    def rows(epoch: tf.Tensor) -> tf.data.Dataset:
        def of_split(split: Header, reading: Options) -> tf.data.Dataset:
            placed = {**split, "offset": split["start"] - splits[0]["start"]}
            return shard_rows(folder, placed, header, epoch, reading)

        records = of_split(splits[0], options)
        for split in splits[1:]:
            records = records.concatenate(of_split(split, options))
        records = shuffle_in_buffer(records, SHUFFLE_BUFFER, epoch, options)
        records = records.map(lambda row: {**row, "valid": True})
        repeat = of_split(splits[0], options._replace(num_shards=1)).take(count - own)
        return records.concatenate(repeat.map(lambda row: {**row, "valid": False}))

    def open_row(row: Row) -> SampleDict:
        sample = opener.open(parse_line(row["line"], header), row.__getitem__)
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
        files=lambda row: tf.strings.join(
            [parse_line(row["line"], header)["name"], folder], " in "
        ),
    )


def names_shards(path: str) -> bool:
    base = os.path.basename(path)
    return not base.endswith(".jsonl") and (base == MANIFEST or ".tfrecord" in base or "*" in base)


def shards_folder(source: Place | Sequence[Place]) -> str | None:
    """The folder of TFRecord shards that a source names, or None if it is an index."""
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
