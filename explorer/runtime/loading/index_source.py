"""The index as a source: a header line, then a line for each sample, to be read in any order."""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Sequence
from itertools import accumulate

import tensorflow as tf

from ..core.scene import SampleDict
from .balancing import Sampler, read_class_sets
from .freshness import locate_data, stamp_file
from .header import Header, check_max_boxes, choose_splits, join_paths, read_header
from .lines import ParsedLine, parse_line
from .options import Options
from .records import SampleOpener, list_size_counts, list_sizes
from .source import Row, RowPool, Source, rows_in_any_order


class LineTable:
    """Looks up a file's lines by number. A serialised graph holds only the file's path."""

    def __init__(self, path: str, header: Header) -> None:
        # TensorFlow shares tables by name, and never frees one. Its default name is the path
        # alone, so a file that was written again would get the lines of the old one.
        identity = json.dumps([path, header.get("digest"), stamp_file(path)])
        with tf.init_scope():
            self.handle = tf.raw_ops.HashTableV2(
                key_dtype=tf.int64, value_dtype=tf.string, shared_name=f"lines {identity}"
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


class Selection:
    """Numbers the samples of the chosen splits from 0, skipping the positions in `lost`."""

    def __init__(self, splits: Sequence[Header], lost: Collection[int]) -> None:
        runs: list[range] = []  # of positions in the index
        self.counts = []  # by split
        for split in splits:
            start, stop = split["start"], split["start"] + split["count"]
            gaps = sorted(position for position in lost if start <= position < stop)
            runs += map(range, [start, *(gap + 1 for gap in gaps)], [*gaps, stop])
            self.counts.append(split["count"] - len(gaps))
        self.runs = runs
        self.run_ends = list(accumulate(map(len, runs)))
        self.shifts = [run.stop - end for run, end in zip(runs, self.run_ends, strict=True)]

    def position(self, numbers: tf.Tensor) -> tf.Tensor:
        """Returns the positions in the index of the samples with these numbers."""
        if len(self.shifts) == 1:
            return numbers + self.shifts[0]
        ends, flat = tf.constant(self.run_ends, tf.int64), tf.reshape(numbers, [-1])
        shifts = tf.gather(tf.constant(self.shifts, tf.int64), tf.searchsorted(ends, flat, "right"))
        return numbers + tf.reshape(shifts, tf.shape(numbers))

    def pool(self, row: Row) -> RowPool:
        """Returns the rows to mix with: those of the row's own split."""
        counts = tf.constant(self.counts, tf.int64)
        own = tf.reduce_sum(tf.cast(tf.cumsum(counts) <= row["number"], tf.int32))
        start = tf.gather(tf.cumsum(counts, exclusive=True), own)
        size = tf.gather(counts, own)
        return RowPool(row["number"] - start, size, lambda at: {"number": start + at}, start)


class IndexFiles:
    """Random access to the samples of an index. Its lines stay out of the graph, in a table."""

    def __init__(self, path: str, header: Header, splits: list[Header], options: Options) -> None:
        self.header, self.opener = header, SampleOpener(header, options)
        self.folder = os.path.dirname(path)
        self.root, lost = locate_data(header, self.folder, splits, options)
        self.selection = Selection(splits, lost)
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
        line = self.lines.lookup(self.selection.position(row["number"]) + 1)
        return parse_line(line, self.header, self.opener.schema)

    def read_source_ids(self) -> tf.Tensor:
        """Returns all source ids. They are cut from the header's line, to keep the graph small."""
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
        """Returns a plane's bytes. A converted image is beside the index, and a mask within it."""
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
        line = self.parse(row)
        sample = self.opener.open(line, lambda name: self.read_content(line, name))
        carried = {"source_id": row["source_id"]} if "source_id" in row else {}
        repeat = {"repeat": row["repeat"]} if "repeat" in row else {}
        return {**sample, **repeat, "carried": carried}


def index_source(path: str, options: Options) -> Source:
    path = path if "://" in path else os.path.abspath(path)
    header = read_header(path)
    splits = choose_splits(header, options)
    check_max_boxes(splits, options)
    files = IndexFiles(path, header, splits, options)
    selection, sampler = files.selection, None
    if options.sampling:
        sampler = Sampler(read_class_sets(header, selection.runs), options)

    def rows_at(places: tf.Tensor, epoch: tf.Tensor) -> Row:
        rows = {"number": places}
        if sampler is not None:
            rows["number"], rows["repeat"] = sampler.locate(places, epoch)
        if options.ids and "source_ids" in header:
            positions = selection.position(rows["number"])
            rows["source_id"] = tf.gather(files.read_source_ids(), positions)
        return rows

    total = sum(selection.counts) if sampler is None else sampler.length
    count, rows, slice_rows = rows_in_any_order(total, options, rows_at)
    return Source(
        length=count,
        rows=rows,
        open=files.open,
        blank=files.opener.blank,
        examples=list_sizes(splits),
        name_files=files.name_files,
        slice_rows=slice_rows,
        pool=selection.pool,
        pool_sizes=selection.counts,
        size_of=lambda row: files.parse(row)["size"],
        size_counts=list_size_counts(splits) if len(selection.shifts) == len(splits) else None,
    )
