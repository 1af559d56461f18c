"""Packs a dataset into TFRecord shards, with a manifest that is the index's header."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from explorer.base.errors import ExplorerError
from explorer.base.files import PathLike, atomic_folder
from explorer.base.quiet import tf
from explorer.data.dataset import Dataset
from explorer.data.decoding import read_content
from explorer.exporting.guarding import refuse_inside_data, warn_if_loaded_before_edits
from explorer.exporting.lines import LineWriter, Prepared, example_bytes, source_id_bytes
from explorer.readers.loading import as_dataset
from explorer.runtime.loading.shard_source import MANIFEST
from explorer.steps.settings import Scalar, clean_value

SHARD_BYTES = 128 * 2**20
SHARD_COUNT = Scalar("", 1, 99_999, whole=True, optional=True)


def _contents(prepared: Prepared, data: Dataset) -> dict[str, bytes]:
    return {"mask": b""} | {n: read_content(file, data.root) for n, file in prepared.files.items()}


@contextmanager
def _shard_writer(path: Path) -> Iterator[tf.io.TFRecordWriter]:
    """Its failures, such as a full disk, come as the system's own."""
    try:
        with tf.io.TFRecordWriter(str(path)) as writer:
            yield writer
    except tf.errors.OpError as error:
        raise OSError(error.message.rpartition("; ")[2]) from error


def _file_count(writer: LineWriter, positions: Sequence[int]) -> int:
    """A power of two, so that the usual numbers of workers each read whole files."""
    some = positions[:: max(len(positions) // 16, 1)]
    contents = (_contents(writer.prepare(writer.data.records[at]), writer.data) for at in some)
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


def pack(data: Any, folder: PathLike, overwrite: bool = False, shards: int | None = None) -> Path:
    """Writes `data` as TFRecord shards, which any export takes as its `source`.

    `shards` is the number of files per split; by default each holds about 128 MB.
    """
    folder = Path(folder).expanduser()
    shards = clean_value("pack", "shards", SHARD_COUNT, shards)
    data = as_dataset(data)
    if data.source_hint is not None:
        raise ExplorerError(
            "This data is only a look at the start of a larger dataset, so it cannot be packed. "
            "Pass the whole to the exported module as source=."
        )
    refuse_inside_data(folder, data)
    warn_if_loaded_before_edits(data)
    _refuse_to_replace_other_files(folder)
    writer = LineWriter(data)
    files: list[list[str]] = []
    progress = tqdm(desc="Packing", total=len(data), unit=" images")
    with atomic_folder(folder, overwrite=overwrite) as draft, progress:
        start = 0
        while start < len(data):
            split = data.records[start].split
            positions = data.split_range(split)
            count = min(shards or _file_count(writer, positions), len(positions))
            stem = f"{len(files)}-" + re.sub(r"[^A-Za-z0-9_]", "_", split or "all")
            files.append([f"{stem}-{n:05}-of-{count:05}.tfrecord" for n in range(count)])
            # Dealt out in turn, so that each file spans all classes of a sorted dataset.
            for number, name in enumerate(files[-1]):
                with _shard_writer(draft / name) as shard:
                    for position in positions[number::count]:
                        prepared = writer.prepare(data.records[position])
                        parts = {"line": writer.line(prepared, {}).encode()}
                        if prepared.record.source_id is not None:
                            parts["source_id"] = source_id_bytes(prepared.record.source_id)
                        shard.write(example_bytes(parts | _contents(prepared, data)))
                        progress.update()
            start = positions.stop
        header = writer.header()
        for listed, names in zip(header["splits"], files, strict=True):
            listed["files"] = names
        (draft / MANIFEST).write_text(json.dumps(header) + "\n", encoding="utf-8")
    return folder
