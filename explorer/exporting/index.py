"""Writes an index: a header, a line for each sample, and copies of what had to be converted."""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import tempfile
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from explorer.base.collector import collector_paused
from explorer.data.class_sets import class_source
from explorer.data.copies import digest_bytes, image_file
from explorer.data.dataset import Dataset
from explorer.data.decoding import read_content
from explorer.data.exports import Member
from explorer.exporting.file_list import list_files, refuse_stale_data
from explorer.exporting.front import data_facts
from explorer.exporting.history import History
from explorer.exporting.lines import LineWriter
from explorer.runtime.loading.digests import pack_json
from explorer.runtime.loading.freshness import pick_evenly

_SUFFIXES = {"jpeg": "jpg", "array": "zlib"}


def is_our_copy(name: str, index_version: int) -> bool:
    """Whether an export wrote this file of `files/`. Before version 3 they were numbered."""
    stem = "[0-9a-f]{16}" if index_version >= 3 else r"\d+(-\d+)?"
    return bool(re.fullmatch(rf"{stem}\.(jpg|png|zlib)", name))


def _root_entries(data: Dataset, folder: Path) -> dict[str, Any]:
    """Returns the header's paths to the data: one relative to the index, and an absolute one.

    The second serves an index that is moved alone. Neither names the user's home folder, since
    exports are shared.
    """
    if data.root is None:
        return {"root": ".", "absolute_root": "."}
    root, home = data.root.resolve(), Path.home().resolve()
    try:
        relative: str | None = Path(os.path.relpath(root, folder)).as_posix()
    except ValueError:  # on another drive
        relative = None
    if home == home.parent or not root.is_relative_to(home):
        return {"root": relative, "absolute_root": root.as_posix()}
    return {
        "root": relative if folder.is_relative_to(home) else None,
        "absolute_root": ("~" / root.relative_to(home)).as_posix(),
    }


def lists_classes(data: Dataset, sampling: object) -> bool:
    """Whether an index has each sample's classes. Masks are read for that only if it is needed."""
    source = class_source(data.schema)
    return bool(sampling) if source == "mask" else source is not None


def _pack_class_sets(data: Dataset) -> str:
    numbers = {classes: number for number, classes in enumerate(dict.fromkeys(data.class_sets))}
    return pack_json([list(numbers), [numbers[classes] for classes in data.class_sets]])


@collector_paused()
def write_index(
    data: Dataset,
    path: Path,
    copies: Path,
    copies_name: str,
    history: History | None,
    sampling: str | None,
) -> None:
    """Writes the index of `data` to `path`.

    Images that TensorFlow cannot read are converted into `copies`, which will be named
    `copies_name`. Without a history the index is a temporary one. It then has no digests, and the
    loader reports what has changed since the data was loaded.
    """
    files, changes = list_files(data, digests=history is not None)
    if history is not None:
        refuse_stale_data(data, changes)
    digests = dict(zip(files.paths, files.digests, strict=True))
    writer, members, lines_hash = LineWriter(data), [], hashlib.sha256()

    # The header comes first but is known last.
    with tempfile.TemporaryFile(dir=path.parent) as lines:
        for position in tqdm(range(len(data)), "Indexing", delay=1, leave=False, unit=" images"):
            record = writer.as_stored(data.records[position])
            made, inline_mask = {}, b""
            for name, file in record.files.items():
                if file.path is None and name == "mask":
                    inline_mask = read_content(file, data.root)
                elif file.path is None:
                    # Named by content, so that no later export puts other pixels in its place.
                    content = read_content(file, data.root)
                    copy = f"{digest_bytes(content)}.{_SUFFIXES.get(file.encoding, 'png')}"
                    copies.mkdir(exist_ok=True)
                    (copies / copy).write_bytes(content)
                    made[name] = f"{copies_name}/{copy}"
            source = image_file(record, data.root)
            digest = digests[source] if source else Path(made["image"]).stem
            members.append(Member(record.name, digest, record.split))
            lines.write(line := writer.line(record, made, inline_mask).encode() + b"\n")
            lines_hash.update(line)
        read = [file for file, owner in zip(files.paths, files.owners, strict=True) if owner >= 0]
        header = writer.header(
            **_root_entries(data, path.parent.resolve()),
            example_files=pick_evenly(read, 8),
            white_level=data_facts(data).white_level,
            digest=lines_hash.hexdigest()[:16],
        )
        header |= writer.packed_source_ids() | {"files": pack_json(files)}
        if lists_classes(data, sampling):
            header["class_sets"] = _pack_class_sets(data)
        header |= history.record(members) if history else {}
        lines.seek(0)
        with path.open("wb") as index:
            index.write(json.dumps(header).encode() + b"\n")
            shutil.copyfileobj(lines, index)
