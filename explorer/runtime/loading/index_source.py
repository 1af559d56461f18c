"""The index as a source: any sample can be read at any time."""

from __future__ import annotations

import functools
import os
from typing import Any

import tensorflow as tf

from explorer.runtime.core.scene import Layer, Pixels
from explorer.runtime.loading.caching import cached_source, pixel_table, remembered
from explorer.runtime.loading.decode import mask_dtype
from explorer.runtime.loading.file_rows import open_row, sizes_of, warn_of_truncation
from explorer.runtime.loading.index import (
    Header,
    choose_splits,
    find_root,
    parse_line,
    read_header,
    read_image,
    read_mask,
    record_sample,
    warn_if_stale,
    with_fast_jpeg,
)
from explorer.runtime.loading.options import Options, shard_sizes
from explorer.runtime.loading.source import Row, Source, shuffled_places


@functools.cache
def line_table(path: str, edition: Any) -> tf.lookup.StaticHashTable:
    """A file's lines by number. A serialised graph holds only the path.

    TensorFlow never frees such a table, so each edition of a file is read just once.
    """
    columns = tf.lookup.TextFileIndex
    reader = tf.lookup.TextFileInitializer(
        path, tf.int64, columns.LINE_NUMBER, tf.string, columns.WHOLE_LINE
    )
    with tf.init_scope():
        return tf.lookup.StaticHashTable(reader, "")


class IndexFiles:
    """Random access to the samples of an index. Its lines stay out of the graph, in a table."""

    def __init__(self, path: str, header: Header, options: Options) -> None:
        self.header, self.options = header, options
        self.folder = os.path.dirname(path)
        self.root = find_root(header, self.folder, options["root"])
        warn_if_stale(header, path, self.root)
        self.lines = line_table(path, (header["written_ns"], tf.io.gfile.stat(path).length))
        promised = sum(split["count"] for split in header["splits"])
        if tf.executing_eagerly() and int(self.lines.size()) != promised + 1:
            raise ValueError(f"{path} should list {promised} samples, and does not. Export again.")
        self.memory = pixel_table() if options["cache"] == "memory" else None

    def line(self, position: tf.Tensor) -> tf.Tensor:
        return self.lines.lookup(position + 1)

    def names(self, row: Row) -> tf.Tensor:
        record = parse_line(self.line(row["position"]), self.header)
        name = tf.strings.join([os.fsencode(self.root), record["name"]], "/")
        return tf.where(record["mask_inline"] > 0, name, name + " or its mask " + record["mask"])

    def contents(self, row: Row) -> Row:
        line = self.line(row["position"])
        record = parse_line(line, self.header)
        contents = {"line": line, "record": record}
        contents["image"] = read_image(record, self.root, self.folder)
        if self.header["mask_encodings"]:
            contents["mask"] = read_mask(record, self.root)
        return contents

    def open_from_memory(self, row: Row) -> dict[str, Any]:
        header, position = self.header, row["position"]
        record = parse_line(self.line(position), header)

        def layer(name: str, key: tf.Tensor, dtype: tf.DType, depth: int) -> Layer:
            def decode() -> tf.Tensor:
                pixels = open_row(self.contents(row), header, self.options)["pixels"]
                return getattr(pixels, name)(None)

            return remembered(self.memory, key, dtype, depth, decode)

        pixels = Pixels(layer("image", 2 * position, tf.uint8, 3))
        if header["mask_encodings"]:
            mask = layer("mask", 2 * position + 1, mask_dtype(header["mask_encodings"]), 1)
            pixels = pixels._replace(mask=mask)
        if self.options["fast_jpeg"]:
            content = read_image(record, self.root, self.folder)
            pixels = with_fast_jpeg(pixels, record, header, content)
        return record_sample(record, header, pixels)

    def open(self, row: Row) -> dict[str, Any]:
        if self.memory is not None:
            sample = self.open_from_memory(row)
        else:
            full = row if "pixels" in row else self.contents(row)
            sample = open_row(full, self.header, self.options)
        # Partners come from the sample's own split, whichever splits are being read.
        splits = [[split["start"], split["count"]] for split in self.header["splits"]]
        start, count = tf.unstack(tf.constant(splits, tf.int64), axis=1)
        own = tf.reduce_sum(tf.cast(start <= row["position"], tf.int32)) - 1
        start, count = start[own], count[own]
        pool = (
            row["position"] - start,
            count,
            lambda place: self.open({"position": start + place}),
        )
        return {**sample, "pool": pool}


def index_source(path: str, options: Options) -> Source:
    path = path if "://" in path else os.path.abspath(path)
    header = read_header(path)
    splits = choose_splits(header, options)
    warn_of_truncation(splits, options)
    files = IndexFiles(path, header, options)
    total = sum(split["count"] for split in splits)
    own, count = shard_sizes(total, options)

    def stretch(epoch: tf.Tensor, start: Any, stop: Any) -> tf.data.Dataset:
        slots = tf.range(start, stop, dtype=tf.int64)
        places = shuffled_places(slots % max(own, 1), own, epoch, options)
        places = (options["shard_index"] + places * options["num_shards"]) % total
        rows = {"position": splits[0]["start"] + places, "valid": slots < own}
        return tf.data.Dataset.from_tensor_slices(rows)

    def rows(epoch: tf.Tensor) -> tf.data.Dataset:
        # Inside a function, so that the positions never become a constant of the graph.
        return tf.data.Dataset.from_tensors(epoch).flat_map(lambda e: stretch(e, 0, count))

    source = Source(count, rows, files.open, sizes_of(splits), files.names, stretch)
    if options["cache"] in (None, "memory"):
        return source
    return cached_source(source, files.contents, header, options)
