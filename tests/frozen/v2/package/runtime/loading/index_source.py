"""The index as a source: a header line, then a line for each sample, to be read in any order."""

from __future__ import annotations

import json
import os

import tensorflow as tf

from ..core.scene import Pool, SampleDict
from .freshness import stamp_file, warn_if_stale
from .header import (
    Header,
    choose_splits,
    find_root,
    join_paths,
    read_header,
    warn_of_training_images,
    warn_of_truncation,
)
from .lines import ParsedLine, parse_line
from .options import Options
from .records import SampleOpener, list_sizes
from .source import Row, Source, rows_in_any_order


class LineTable:
    """A file's lines by number. A serialised graph holds only the path."""

    def __init__(self, path: str, header: Header) -> None:
        # TensorFlow shares tables by name, and never frees one. Its own name for this would be
        # the path alone, which gives a new file the lines of the old one.
        edition = json.dumps([path, header["written_ns"], stamp_file(path)])
        with tf.init_scope():
            self.handle = tf.raw_ops.HashTableV2(
                key_dtype=tf.int64, value_dtype=tf.string, shared_name=f"lines {edition}"
            )
            if not self.count():
                columns = tf.lookup.TextFileIndex
                tf.raw_ops.InitializeTableFromTextFileV2(
                    table_handle=self.handle,
                    filename=path,
                    key_index=columns.LINE_NUMBER,
                    value_index=columns.WHOLE_LINE,
                )

    def count(self) -> int:
        return int(tf.raw_ops.LookupTableSizeV2(table_handle=self.handle))

    def lookup(self, number: tf.Tensor) -> tf.Tensor:
        line = tf.raw_ops.LookupTableFindV2(table_handle=self.handle, keys=number, default_value="")
        return tf.reshape(line, [])


class IndexFiles:
    """Random access to the samples of an index. Its lines stay out of the graph, in a table."""

    def __init__(self, path: str, header: Header, options: Options) -> None:
        self.header, self.opener = header, SampleOpener(header, options)
        self.folder = os.path.dirname(path)
        self.root = find_root(header, self.folder, options.root)
        warn_if_stale(header, path, self.root)
        self.lines = LineTable(path, header)
        promised = sum(split["count"] for split in header["splits"])
        with tf.init_scope():
            first = json.loads(self.lines.lookup(tf.constant(0, tf.int64)).numpy())
            if first != header or self.lines.count() != promised + 1:
                raise ValueError(
                    f"{path} should list {promised} samples, and does not. It was cut short or "
                    "edited, or is being replaced. Export again."
                )

    def parse(self, row: Row) -> ParsedLine:
        return parse_line(self.lines.lookup(row["position"] + 1), self.header)

    def read_source_ids(self) -> tf.Tensor:
        """Of all samples. They are cut from the header's line, so as to stay out of the graph."""
        text = self.header["source_ids"].encode()
        with tf.init_scope():
            start = self.lines.lookup(tf.constant(0, tf.int64)).numpy().rindex(text)
        packed = tf.strings.substr(self.lines.lookup(tf.constant(0, tf.int64)), start, len(text))
        stored = tf.io.decode_compressed(tf.io.decode_base64(packed), "ZLIB")
        return tf.ensure_shape(tf.io.parse_tensor(stored, self.header["source_id_dtype"]), [None])

    def name_files(self, row: Row) -> tf.Tensor:
        line = self.parse(row)
        name = join_paths(os.fsencode(self.root), line["name"], self.header)
        return tf.where(
            line["mask_inline"] > 0, name, tf.strings.join([name, line["mask"]], " or its mask ")
        )

    def read_content(self, line: ParsedLine, name: str) -> tf.Tensor:
        """Converted images lie beside the index, and converted masks in it."""
        root = os.fsencode(self.root)
        if name != "mask":
            base = tf.gather([root, os.fsencode(self.folder)], line[f"{name}_copied"])
            return tf.io.read_file(join_paths(base, line[name], self.header))
        return tf.cond(
            line["mask_inline"] > 0,
            lambda: tf.io.decode_base64(line["mask"]),
            lambda: tf.io.read_file(join_paths(root, line["mask"], self.header)),
        )

    def open(self, row: Row) -> SampleDict:
        line, position = self.parse(row), row["position"]
        sample = self.opener.open(line, lambda name: self.read_content(line, name))
        # Partners come from the sample's own split, whichever splits are being read.
        splits = [[split["start"], split["count"]] for split in self.header["splits"]]
        starts, counts = tf.unstack(tf.constant(splits, tf.int64), axis=1)
        own = tf.reduce_sum(tf.cast(starts <= position, tf.int32)) - 1
        start = starts[own]
        pool = Pool(position - start, counts[own], lambda at: self.open({"position": start + at}))
        carried = {"source_id": row["source_id"]} if "source_id" in row else {}
        return {**sample, "pool": pool, "carried": carried}


def index_source(path: str, options: Options) -> Source:
    path = path if "://" in path else os.path.abspath(path)
    header = read_header(path)
    splits = choose_splits(header, options)
    warn_of_truncation(splits, options)
    warn_of_training_images(header, options)
    files = IndexFiles(path, header, options)

    def rows_at(places: tf.Tensor) -> Row:
        rows = {"position": splits[0]["start"] + places}
        if options.ids and "source_ids" in header:
            rows["source_id"] = tf.gather(files.read_source_ids(), rows["position"])
        return rows

    total = sum(split["count"] for split in splits)
    count, rows, stretch = rows_in_any_order(total, options, rows_at)
    return Source(
        length=count,
        rows=rows,
        open=files.open,
        blank=files.opener.blank,
        examples=list_sizes(splits),
        files=files.name_files,
        stretch=stretch,
    )
