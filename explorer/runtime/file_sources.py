"""Sources that export and pack wrote: the index, and TFRecord shards."""

from __future__ import annotations

import functools
import math
import os
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import tensorflow as tf

from explorer.runtime.decode import cut
from explorer.runtime.index import (
    Header,
    choose_splits,
    encoded_pixels,
    find_root,
    parse_line,
    read_header,
    read_image,
    read_mask,
    record_sample,
    warn_if_stale,
    with_fast_jpeg,
)
from explorer.runtime.options import Options, shard_sizes
from explorer.runtime.scene import Layer, Pixels, held
from explorer.runtime.source import (
    DECODED_SHUFFLE_BUFFER,
    SHUFFLE_BUFFER,
    Row,
    Source,
    buffer_shuffled,
    cached,
    map_naming_failures,
    shuffled_places,
)

MANIFEST = "shards.json"


def open_row(row: Row, header: Header, options: Options) -> dict[str, Any]:
    """The sample of an index line with its files' contents, or with their decoded pixels."""
    record = row["record"] if "record" in row else parse_line(row["line"], header)
    if "pixels" in row:
        pixels = Pixels(held(row["pixels"]), held(row.get("mask_pixels")))
    else:
        ignore_id = header["ignore_id"] if options["ignore_id"] is None else options["ignore_id"]
        pixels = encoded_pixels(record, header, row["image"], row.get("mask"), ignore_id)
    if options["fast_jpeg"]:
        pixels = with_fast_jpeg(pixels, record, header, row["image"])
    return record_sample(record, header, pixels)


def narrowest_mask_dtype(header: Header) -> tf.DType:
    fits_a_byte = set(header["mask_encodings"]) <= {"gray", "palette", "binary", "bits"}
    return tf.uint8 if fits_a_byte else tf.int32


def cached_source(
    source: Source, contents: Callable[[Row], Row], header: Header, options: Options
) -> Source:
    """Decodes the source once, in its first epoch's order, and shuffles through a buffer."""

    def decode(row: Row) -> Row:
        full = contents(row)
        pixels = open_row(full, header, options)["pixels"]
        decoded = {**row, "line": full["line"], "pixels": pixels.image(None)}
        decoded["image"] = full["image"] if options["fast_jpeg"] else ""
        if pixels.mask is not None:
            decoded["mask"] = ""
            decoded["mask_pixels"] = tf.cast(pixels.mask(None), narrowest_mask_dtype(header))
        return decoded

    assert source.files is not None
    rows = map_naming_failures(source.rows(tf.constant(0, tf.int64)), decode, source.files, options)
    rows = cached(rows, [header["written_ns"], options["split"], options["ignore_id"]], options)
    return source._replace(
        rows=lambda epoch: buffer_shuffled(rows, DECODED_SHUFFLE_BUFFER, epoch, options),
        files=None,
        stretch=None,
    )


def remembered(
    table: Any, key: tf.Tensor, size: tf.Tensor, dtype: tf.DType, depth: int, decode: Any
) -> Layer:
    """Pixels that are decoded at their first use, and from then on come from a table in memory."""

    def decode_and_keep(window: tf.Tensor) -> tf.Tensor:
        pixels = tf.cast(decode(), dtype)
        # The pixels are the tail of the serialised tensor.
        length = tf.size(pixels, tf.int64) * dtype.size
        raw = tf.strings.substr(tf.io.serialize_tensor(pixels), -length, length)
        with tf.control_dependencies([table.insert(key, raw)]):
            return cut(tf.identity(pixels), window)

    def recall(raw: tf.Tensor, window: tf.Tensor) -> tf.Tensor:
        top, left, bottom, right = tf.unstack(tf.cast(window, tf.int64))
        pixel_bytes = depth * dtype.size
        row_bytes = tf.cast(size[1], tf.int64) * pixel_bytes
        starts = tf.range(top, bottom) * row_bytes + left * pixel_bytes
        rows = tf.strings.substr(
            raw, starts, tf.fill(tf.shape(starts), (right - left) * pixel_bytes)
        )
        return tf.reshape(tf.io.decode_raw(rows, dtype), [bottom - top, right - left, depth])

    def read(window: tf.Tensor) -> tf.Tensor:
        raw = table.lookup(key)
        is_known = tf.strings.length(raw) > 0
        return tf.cond(is_known, lambda: recall(raw, window), lambda: decode_and_keep(window))

    return read


def warn_of_truncation(splits: Sequence[Header], options: Options) -> None:
    most = max(split["most_boxes"] for split in splits)
    if options["max_boxes"] is not None and most > options["max_boxes"]:
        warnings.warn(
            f"An image has {most} boxes and max_boxes is {options['max_boxes']}. The boxes beyond "
            "it are left out, and each such image is logged.",
            stacklevel=2,
        )


def sizes_of(splits: Sequence[Header]) -> Callable[[], list[Any]]:
    return lambda: [size for split in splits for size in split["sizes"]]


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
        self.memory = None
        if options["cache"] == "memory":
            self.memory = tf.lookup.experimental.MutableHashTable(
                tf.int64, tf.string, "", experimental_is_anonymous=True
            )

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

            return remembered(self.memory, key, record["size"], dtype, depth, decode)

        pixels = Pixels(layer("image", 2 * position, tf.uint8, 3))
        if header["mask_encodings"]:
            mask = layer("mask", 2 * position + 1, narrowest_mask_dtype(header), 1)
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
