"""Writes index lines and their header, in the form that `runtime/loading/lines.py` parses."""

from __future__ import annotations

import base64
import json
import os
import re
import shutil
import tempfile
import time
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from tqdm.auto import tqdm

from explorer.data.dataset import Dataset
from explorer.data.decoding import decode_record_mask, read_content
from explorer.data.records import Encoded, Record
from explorer.engine.output_sizes import telling_sizes
from explorer.runtime.loading.freshness import digest_file, stamp_file
from explorer.runtime.loading.header import INDEX_FORMAT, INDEX_VERSION
from explorer.runtime.loading.lines import LINE_NUMBERS

ANNOTATION_FILES_LISTED = 1000
# Quotes, backslashes, control characters, and the bytes of names that are not UTF-8.
_NEEDS_ESCAPE = re.compile('["\\\\\x00-\x1f\udc80-\udcff]')


def with_quick_mask(record: Record, data: Dataset) -> Record:
    """TensorFlow takes longer over a GIF mask than over its JPEG, so convert binary ones once."""
    mask = record.mask
    if mask is None or mask.encoding != "binary" or not str(mask.path).lower().endswith(".gif"):
        return record

    def as_bits() -> bytes:
        return zlib.compress(np.packbits(decode_record_mask(record, data) > 0, axis=1).tobytes())

    return replace(record, mask=Encoded("bits", make=as_bits))


def records_with_progress(data: Dataset, task: str) -> Iterator[Record]:
    records = (data.records[position] for position in range(len(data)))
    yield from tqdm(records, task, len(data), delay=1, leave=False, unit=" images")


class LineWriter:
    """Turns records into lines, and gathers what the header says of them."""

    def __init__(self, data: Dataset) -> None:
        self.data = data
        self.image_encodings: list[str] = []
        self.mask_encodings: list[str] = []
        self.splits: list[dict[str, Any]] = []
        self.example_files: list[str] = []
        self.turned = self.escaped = False

    def line(
        self, record: Record, copy: str | None = None, inline_mask: bytes | None = None
    ) -> str:
        """`copy` is where the image is beside the index, if not under the root."""
        self._count(record)
        image, mask = record.image, record.mask
        self.turned |= image.orientation > 1 or (mask is not None and mask.orientation > 1)
        mask_path = None if mask is None else mask.path
        texts = {
            "name": record.name,
            "image": copy or image.path or "",
            "mask": mask_path or base64.urlsafe_b64encode(inline_mask or b"").decode(),
        }
        mask_encoding = "missing" if mask is None else mask.encoding
        numbers = {
            "index": record.index,
            "height": record.height,
            "width": record.width,
            "label": -1 if record.label is None else record.label,
            "image_encoding": _number(self.image_encodings, image.encoding),
            "image_orientation": image.orientation,
            "image_white": image.white,
            "image_copied": copy is not None,
            "mask_encoding": self.data.has_masks and _number(self.mask_encodings, mask_encoding),
            "mask_orientation": 1 if mask is None else mask.orientation,
            "mask_inline": mask_path is None,
        }
        bits = np.zeros(len(record.boxes), np.int64)
        for place, name in enumerate(self.data.flag_names):
            if name in record.flags:
                bits |= np.asarray(record.flags[name], np.int64) << place
        boxes = np.asarray(record.boxes, np.float32).astype(str).tolist()
        fields = [f'"{key}":"{self._escape(text)}"' for key, text in texts.items()]
        fields += [f'"{key}":{int(numbers[key])}' for key in LINE_NUMBERS]  # type: ignore[arg-type]
        fields.append(f'"boxes":{_list(map(_list, boxes))}')
        fields.append(f'"labels":{_list(record.labels.tolist())},"flags":{_list(bits.tolist())}')
        return "{" + ",".join(fields) + "}"

    def _escape(self, text: str) -> str:
        text, count = _NEEDS_ESCAPE.subn(lambda match: f"\\u{ord(match[0]):04x}", text)
        self.escaped |= count > 0
        return text

    def _count(self, record: Record) -> None:
        if not self.splits or self.splits[-1]["name"] != record.split:
            start = sum(split["count"] for split in self.splits)
            self.splits.append(
                {"name": record.split, "start": start, "count": 0, "most_boxes": 0, "sizes": {}}
            )
        split = self.splits[-1]
        split["count"] += 1
        split["most_boxes"] = max(split["most_boxes"], len(record.boxes))
        split["sizes"].setdefault((int(record.height), int(record.width)), record.name)
        path = record.image.path or (record.mask and record.mask.path)
        if path and len(self.example_files) < 8:
            self.example_files.append(path)

    def header(self, **more: Any) -> dict[str, Any]:
        data = self.data
        return {
            "format": INDEX_FORMAT,
            "version": INDEX_VERSION,
            **more,
            "written_ns": time.time_ns(),
            "splits": [{**split, "sizes": telling_sizes(split["sizes"])} for split in self.splits],
            "classes": list(data.classes),
            "mask_classes": [[int(id_), name] for id_, name in data.mask_classes.items()],
            "has_boxes": bool(data.has_boxes),
            "has_label": bool(data.has_label),
            "flags": list(data.flag_names),
            "ignore_id": int(data.ignore_id),
            "mask_colours": [[int(rgb), int(id_)] for rgb, id_ in data.mask_colours.items()],
            "image_encodings": self.image_encodings,
            "mask_encodings": self.mask_encodings,
            "turned": self.turned,
            "escaped": self.escaped,
        }


def _list(items: Any) -> str:
    return f"[{','.join(map(str, items))}]"


def _number(known: list[str], encoding: str) -> int:
    if encoding not in known:
        known.append(encoding)
    return known.index(encoding)


def _whereabouts(data: Dataset, folder: Path, files: list[str]) -> dict[str, Any]:
    root = folder if data.root is None else data.root.resolve()
    try:
        relative = Path(os.path.relpath(root, folder)).as_posix()
    except ValueError:  # on another drive
        relative = root.as_posix()
    listed = files[:: -(-len(files) // ANNOTATION_FILES_LISTED) or 1]
    stamps = {name: stamp_file(f"{root}/{name}") for name in listed}
    return {
        "root": relative,
        "absolute_root": root.as_posix(),
        "annotation_files": listed,
        "annotation_digests": {
            name: [*stamp, digest_file(f"{root}/{name}")] for name, stamp in stamps.items() if stamp
        },
    }


def write_index(data: Dataset, path: Path, copies: Path, copies_name: str) -> None:
    """Images that TensorFlow cannot read go into `copies`, which will be named `copies_name`."""
    writer, annotation_files = LineWriter(data), list(data.annotation_files)
    # The header comes first but is known last.
    with tempfile.TemporaryFile(dir=path.parent) as lines:
        for original in records_with_progress(data, "Indexing"):
            record = with_quick_mask(original, data)
            if record is not original and original.mask is not None:
                annotation_files.append(str(original.mask.path))
            copy = inline_mask = None
            if record.image.path is None:
                if data.root is not None and os.path.isfile(data.root / record.name):
                    annotation_files.append(record.name)  # its copy could go stale
                name = f"{record.index}.{'jpg' if record.image.encoding == 'jpeg' else 'png'}"
                copies.mkdir(exist_ok=True)
                (copies / name).write_bytes(read_content(record.image, data.root))
                copy = f"{copies_name}/{name}"
            if record.mask is not None and record.mask.path is None:
                inline_mask = read_content(record.mask, data.root)
            lines.write(writer.line(record, copy, inline_mask).encode() + b"\n")
        whereabouts = _whereabouts(data, path.parent.resolve(), annotation_files)
        header = writer.header(**whereabouts, example_files=writer.example_files)
        lines.seek(0)
        with path.open("wb") as index:
            index.write(json.dumps(header).encode() + b"\n")
            shutil.copyfileobj(lines, index)
