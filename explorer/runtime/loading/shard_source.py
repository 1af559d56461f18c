"""TFRecord shards as a source, read in sequence."""

from __future__ import annotations

import math
import os
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from explorer.runtime.loading.caching import cached_source
from explorer.runtime.loading.file_rows import open_row, sizes_of, warn_of_truncation
from explorer.runtime.loading.index import (
    Header,
    choose_splits,
    parse_line,
    read_header,
)
from explorer.runtime.loading.options import Options, shard_sizes
from explorer.runtime.loading.source import (
    SHUFFLE_BUFFER,
    Source,
    buffer_shuffled,
    shuffled_places,
)

MANIFEST = "shards.json"


def shard_rows(
    folder: str, split: Header, header: Header, epoch: tf.Tensor, options: Options
) -> tf.data.Dataset:
    """Record n of file f is sample n * files + f. Files that hold none of ours stay unread."""
    names, workers = split["files"], options["num_shards"]
    residue = (options["shard_index"] - split["offset"]) % workers
    common = math.gcd(len(names), workers)
    ours = [number for number in range(len(names)) if number % common == residue % common]
    paths = tf.constant([tf.io.gfile.join(folder, name) for name in names])
    features = {"line": tf.io.FixedLenFeature([], tf.string)}
    features["image"] = features["line"]
    if header["mask_encodings"]:
        features["mask"] = features["line"]

    def read(number: tf.Tensor) -> tf.data.Dataset:
        records = tf.data.TFRecordDataset(paths[number]).enumerate()
        records = records.filter(lambda n, _: (n * len(names) + number) % workers == residue)
        return records.map(lambda _, record: tf.io.parse_single_example(record, features))

    order = shuffled_places(tf.range(len(ours), dtype=tf.int64), len(ours), epoch, options)
    files = tf.data.Dataset.from_tensor_slices(tf.gather(tf.constant(ours, tf.int64), order))
    return files.interleave(read, cycle_length=min(len(ours), 8 if options["shuffle"] else 2**31))


def shards_source(folder: str, options: Options) -> Source:
    header = read_header(tf.io.gfile.join(folder, MANIFEST))
    splits = choose_splits(header, options)
    warn_of_truncation(splits, options)
    own, count = shard_sizes(sum(split["count"] for split in splits), options)

    def rows(epoch: tf.Tensor) -> tf.data.Dataset:
        def of_split(split: Header, reading: Mapping[str, Any]) -> tf.data.Dataset:
            placed = {**split, "offset": split["start"] - splits[0]["start"]}
            return shard_rows(folder, placed, header, epoch, reading)

        records = of_split(splits[0], options)
        for split in splits[1:]:
            records = records.concatenate(of_split(split, options))
        records = buffer_shuffled(records, SHUFFLE_BUFFER, epoch, options)
        records = records.map(lambda row: {**row, "valid": True})
        repeat = of_split(splits[0], {**options, "num_shards": 1}).take(count - own)
        return records.concatenate(repeat.map(lambda row: {**row, "valid": False}))

    source = Source(
        count,
        rows,
        lambda row: open_row(row, header, options),
        sizes_of(splits),
        lambda row: parse_line(row["line"], header)["name"] + f" in {folder}",
    )
    if options["cache"] is None:
        return source
    return cached_source(source, lambda row: row, header, options)


def shards_folder(source: Any) -> str | None:
    """The folder of TFRecord shards that a source names, or None if it is an index."""
    names = [os.fspath(name) for name in (source if isinstance(source, list | tuple) else [source])]
    if len(names) == 1 and tf.io.gfile.isdir(names[0]):
        return names[0]
    folder, base = os.path.split(names[0])
    if base != MANIFEST and ".tfrecord" not in base and "*" not in base:
        return None
    if base != MANIFEST:
        # The manifest fixes the counts and the order, so part of a pack cannot be read.
        given = {os.path.basename(name) for name in names + tf.io.gfile.glob(names)}
        splits = read_header(tf.io.gfile.join(folder, MANIFEST))["splits"]
        if any(name not in given for split in splits for name in split["files"]):
            raise ValueError(
                f"source names only some shards of {folder}. Pass that folder, and choose with "
                "split= or with num_shards= and shard_index=."
            )
    return folder
