"""Writes an index: a header, a line for each sample, and copies of what had to be converted."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
from pathlib import Path
from typing import Any

from tqdm.auto import tqdm

from explorer.data.dataset import Dataset
from explorer.data.decoding import read_content
from explorer.exporting.lines import LineWriter
from explorer.runtime.loading.freshness import digest_file, stamp_file

ANNOTATION_FILES_LISTED = 1000
_SUFFIXES = {"jpeg": "jpg", "array": "zlib"}


def _whereabouts(data: Dataset, folder: Path, files: list[str]) -> dict[str, Any]:
    root = folder if data.root is None else data.root.resolve()
    try:
        relative = Path(os.path.relpath(root, folder)).as_posix()
    except ValueError:  # on another drive
        relative = root.as_posix()
    listed = files[:: -(-len(files) // ANNOTATION_FILES_LISTED) or 1]
    stamps = {name: stamp_file(str(root / name)) for name in listed}
    return {
        "root": relative,
        "absolute_root": root.as_posix(),
        "annotation_files": listed,
        "annotation_digests": {
            name: [*stamp, digest_file(str(root / name))] for name, stamp in stamps.items() if stamp
        },
    }


def write_index(data: Dataset, path: Path, copies: Path, copies_name: str) -> None:
    """Images that TensorFlow cannot read go into `copies`, which will be named `copies_name`."""
    writer, annotation_files = LineWriter(data), list(data.annotation_files)
    # The header comes first but is known last.
    with tempfile.TemporaryFile(dir=path.parent) as lines:
        for position in tqdm(range(len(data)), "Indexing", delay=1, leave=False, unit=" images"):
            record, files, _ = prepared = writer.prepare(data.records[position])
            made, inline_mask = {}, b""
            for number, (name, file) in enumerate(files.items()):
                if file.path is None and name == "mask":
                    inline_mask = read_content(file, data.root)
                elif file.path is None:
                    stem = f"{record.index}-{number}" if number else record.index
                    copy = copies / f"{stem}.{_SUFFIXES.get(file.encoding, 'png')}"
                    copies.mkdir(exist_ok=True)
                    copy.write_bytes(read_content(file, data.root))
                    made[name] = f"{copies_name}/{copy.name}"
            # What was converted goes stale like an annotation.
            if inline_mask and record.mask is not None and record.mask.path is not None:
                annotation_files.append(record.mask.path)
            if "image" in made and data.root and os.path.isfile(data.root / record.name):
                annotation_files.append(record.name)
            lines.write(writer.line(prepared, made, inline_mask).encode() + b"\n")
        whereabouts = _whereabouts(data, path.parent.resolve(), annotation_files)
        header = writer.header(**whereabouts, example_files=writer.example_files)
        header |= writer.packed_source_ids()
        lines.seek(0)
        with path.open("wb") as index:
            index.write(json.dumps(header).encode() + b"\n")
            shutil.copyfileobj(lines, index)
