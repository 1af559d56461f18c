"""Packs a dataset into TFRecord shards, with a manifest that is the index's header."""

from __future__ import annotations

import json
import random
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from explorer.base.errors import ExplorerError
from explorer.base.files import PathLike, atomic_folder, local_path, refuse_existing
from explorer.base.quiet import tf
from explorer.data.copies import digest_bytes, image_file
from explorer.data.dataset import Dataset
from explorer.data.decoding import read_content
from explorer.data.exports import SCORED_SPLITS, Member
from explorer.data.names import UNLABELLED
from explorer.data.records import Record
from explorer.exporting.file_list import list_files, refuse_stale_data
from explorer.exporting.guarding import refuse_inside_data
from explorer.exporting.history import History
from explorer.exporting.lines import LineWriter, example_bytes, source_id_bytes
from explorer.readers.loading import as_dataset
from explorer.runtime.loading.shard_source import MANIFEST
from explorer.steps.settings import Scalar, clean_value

SHARD_BYTES = 128 * 2**20
SHARD_COUNT = Scalar("", 1, 99_999, whole=True, optional=True)


def _contents(record: Record, data: Dataset) -> dict[str, bytes]:
    return {"mask": b""} | {n: read_content(file, data.root) for n, file in record.files.items()}


@contextmanager
def _shard_writer(path: Path) -> Iterator[tf.io.TFRecordWriter]:
    """Opens a TFRecord file. Failures, such as a full disk, are raised as OSError."""
    try:
        with tf.io.TFRecordWriter(str(path)) as writer:
            yield writer
    except tf.errors.OpError as error:
        raise OSError(error.message.rpartition("; ")[2]) from error


def _file_count(writer: LineWriter, positions: Sequence[int]) -> int:
    """Returns the number of shard files: a power of two, so that most workers read whole files."""
    some = positions[:: max(len(positions) // 16, 1)]
    contents = (_contents(writer.as_stored(writer.data.records[at]), writer.data) for at in some)
    size = sum(len(part) for parts in contents for part in parts.values())
    needed = -(-size * len(positions) // (len(some) * SHARD_BYTES))
    return 1 << (needed - 1).bit_length()


def _refuse_to_replace_other_files(folder: Path) -> None:
    names = [path.name for path in folder.iterdir()] if folder.is_dir() else []
    others = [name for name in names if name != MANIFEST and not name.endswith(".tfrecord")]
    if others or (names and MANIFEST not in names):
        raise ExplorerError(
            f"{folder} holds {(others or names)[0]}, which pack did not write. Name a new folder."
        )


def pack(
    data: Any,
    folder: PathLike,
    overwrite: bool = False,
    shards: int | None = None,
    *,
    afresh: bool = False,
) -> Path:
    """Writes `data` as TFRecord shards, which any export takes as its `source`.

    `shards` is the number of files per split; by default each holds about 128 MB. Earlier shards
    are not replaced by ones that renumber classes or score what has trained, unless `afresh`.
    """
    folder = local_path(folder)
    shards = clean_value("pack", "shards", SHARD_COUNT, shards)
    data = as_dataset(data)
    if data.source_hint is not None:
        raise ExplorerError(
            "This data is only a look at the start of a larger dataset, so it cannot be packed. "
            "Pass the whole to the exported module as source=."
        )
    refuse_inside_data(folder, data)
    _refuse_to_replace_other_files(folder)
    refuse_existing(folder / MANIFEST, overwrite)
    history = History(folder, data, afresh)
    files, changes = list_files(data)
    refuse_stale_data(data, changes)
    digests = dict(zip(files.paths, files.digests, strict=True))
    writer, members = LineWriter(data), []
    about_splits: list[dict[str, Any]] = []
    progress = tqdm(desc="Packing", total=len(data), unit=" images")

    def example(position: int) -> bytes:
        record = writer.as_stored(data.records[position])
        parts = {"line": writer.line(record, {}).encode(), **_contents(record, data)}
        if record.source_id is not None:
            parts["source_id"] = source_id_bytes(record.source_id)
        source = image_file(record, data.root)
        digest = digests[source] if source else digest_bytes(parts["image"])
        members.append(Member(record.name, digest, record.split))
        progress.update()
        return example_bytes(parts)

    with atomic_folder(folder, overwrite=overwrite) as temporary, progress:
        while len(members) < len(data):
            split = data.records[len(members)].split
            positions = list(data.split_range(split))
            # Shards are read in sequence, and data often comes class after class. What is only
            # evaluated keeps its order, so that predictions line up with the data.
            if is_shuffled := split not in (*SCORED_SPLITS, UNLABELLED):
                random.Random(0).shuffle(positions)
            count = min(shards or _file_count(writer, positions), len(positions))
            stem = f"{len(about_splits)}-" + re.sub(r"[^A-Za-z0-9_]", "_", split or "all")
            names = [f"{stem}-{n:05}-of-{count:05}.tfrecord" for n in range(count)]
            about_splits.append({"files": names, "shuffled": is_shuffled})
            for number, name in enumerate(names):
                with _shard_writer(temporary / name) as shard:
                    for position in positions[number::count]:
                        shard.write(example(position))
        header = writer.header() | history.record(members)
        for listed, about in zip(header["splits"], about_splits, strict=True):
            listed |= about
        (temporary / MANIFEST).write_text(json.dumps(header) + "\n", encoding="utf-8")
    return folder
