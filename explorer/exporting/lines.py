"""Turns records into lines, in the form that `runtime/loading/lines.py` parses."""

from __future__ import annotations

import base64
import re
import time
import zlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from explorer.base.quiet import tf
from explorer.data.dataset import Dataset
from explorer.data.decoding import decode_record_mask
from explorer.data.pixels import encode_mask, encoding_for
from explorer.data.records import RGB, Encoded, Record
from explorer.engine.arrays import REGIONS, Arrays, data_schema, record_columns, record_regions
from explorer.engine.output_sizes import telling_sizes
from explorer.runtime.loading.decode import mask_dtype
from explorer.runtime.loading.header import ABSOLUTE_PATH, INDEX_FORMAT, is_of_version_1
from explorer.runtime.loading.lines import LINE_NUMBERS

# Quotes, backslashes, control characters, and the bytes of names that are not UTF-8.
_NEEDS_ESCAPE = re.compile('["\\\\\x00-\x1f\udc80-\udcff]')


class Prepared(NamedTuple):
    """A record with everything that is stored of it."""

    record: Record
    files: dict[str, Encoded]  # by the names of their planes; a missing mask is absent
    arrays: Arrays  # the columns and the label that a line of version 1 has no place for


def example_bytes(features: Mapping[str, bytes]) -> bytes:
    feature = {
        name: tf.train.Feature(bytes_list=tf.train.BytesList(value=[value]))
        for name, value in features.items()
    }
    example = tf.train.Example(features=tf.train.Features(feature=feature))
    return example.SerializeToString(deterministic=True)


def source_id_bytes(source_id: int | str | None) -> bytes:
    return str(-1 if source_id is None else source_id).encode(errors="backslashreplace")


def _quick_mask(record: Record, data: Dataset) -> Encoded | None:
    """TensorFlow takes longer over a GIF mask than over its JPEG, so convert binary ones once."""
    mask = record.mask
    if mask is None or mask.encoding != "binary" or not str(mask.path).lower().endswith(".gif"):
        return mask

    def as_bits() -> bytes:
        return zlib.compress(np.packbits(decode_record_mask(record, data) > 0, axis=1).tobytes())

    return Encoded("bits", make=as_bits)


class LineWriter:
    """Also gathers what the header says of the lines."""

    def __init__(self, data: Dataset) -> None:
        self.data, self.schema = data, data_schema(data)
        fields = [*self.schema.planes, *self.schema.columns]
        self.further = [field for field in fields if not is_of_version_1(field)]
        is_plain = not self.further and data.label_form == "class" and data.value_range is None
        self.version = 1 if is_plain and data.plane_forms["image"] == RGB else 2
        self.encodings: dict[str, list[str]] = defaultdict(list, image=[], mask=[])
        self.splits: list[dict[str, Any]] = []
        self.example_files: list[str] = []
        self.turned = self.escaped = self.has_absolute_paths = False
        self.source_ids: list[int | str | None] = []  # in the order of the lines

    def prepare(self, record: Record) -> Prepared:
        files = {"image": record.image, **record.planes}
        if (mask := _quick_mask(record, self.data)) is not None:
            files["mask"] = mask
        if self.version == 1:
            return Prepared(record, files, {})
        arrays = record_columns(record, self.schema)
        if self.data.has_object_masks:
            arrays |= record_regions(record)
            regions = arrays.pop(REGIONS.name)
            encoding = encoding_for(0, int(regions.max()))
            files[REGIONS.name] = Encoded(encoding, make=lambda: encode_mask(regions, encoding))
        arrays = {field.name: arrays[field.name] for field in self.further if field.name in arrays}
        if isinstance(record.label, tuple):
            arrays["label"] = np.isin(range(len(self.data.classes)), record.label).astype("float32")
        elif self.data.label_form == "number":
            arrays["label"] = np.array(record.label, np.float32)
        return Prepared(replace(record, label=None) if "label" in arrays else record, files, arrays)

    def line(self, prepared: Prepared, copies: Mapping[str, str], inline_mask: bytes = b"") -> str:
        """`copies` says where planes are beside the index, if not under the root."""
        record, files, _ = prepared
        self._count(record)
        self.source_ids.append(record.source_id)
        image, mask = record.image, files.get("mask")
        self.turned |= any(file.orientation > 1 for file in files.values())
        self.has_absolute_paths |= any(
            re.match(ABSOLUTE_PATH, f.path or "") for f in files.values()
        )
        mask_path = None if mask is None else mask.path
        texts = {
            "name": record.name,
            "image": copies.get("image") or image.path or "",
            "mask": mask_path or base64.urlsafe_b64encode(inline_mask).decode(),
        }
        mask_encoding = "missing" if mask is None else mask.encoding
        numbers: dict[str, Any] = {
            "index": record.index,
            "height": record.height,
            "width": record.width,
            "label": -1 if record.label is None else record.label,
            "image_encoding": self._number("image", image.encoding),
            "image_orientation": image.orientation,
            "image_white": image.white,
            "image_copied": "image" in copies,
            "mask_encoding": self.data.has_masks and self._number("mask", mask_encoding),
            "mask_orientation": 1 if mask is None else mask.orientation,
            "mask_inline": mask_path is None,
        }
        bits = np.zeros(len(record.boxes), np.int64)
        for place, name in enumerate(self.data.flag_names):
            if name in record.flags:
                bits |= np.asarray(record.flags[name], np.int64) << place
        boxes = np.asarray(record.boxes, np.float32).astype(str).tolist()
        fields = [f'"{key}":"{self._escape(text)}"' for key, text in texts.items()]
        fields += [f'"{key}":{int(numbers[key])}' for key in LINE_NUMBERS]
        fields.append(f'"boxes":{_list(map(_list, boxes))}')
        fields.append(f'"labels":{_list(record.labels.tolist())},"flags":{_list(bits.tolist())}')
        if self.version > 1:
            fields.append(f'"more":"{self._more(prepared, copies)}"')
        return "{" + ",".join(fields) + "}"

    def _more(self, prepared: Prepared, copies: Mapping[str, str]) -> str:
        arrays, features = dict(prepared.arrays), {}
        for name, file in prepared.files.items():
            if name not in ("image", "mask"):
                path = copies.get(name) or file.path or ""
                features[f"{name} path"] = path.encode(errors="surrogateescape")
                numbers = [self._number(name, file.encoding), file.orientation, file.white]
                arrays[name] = np.array([*numbers, name in copies], np.int32)
        features |= {n: tf.make_tensor_proto(a).SerializeToString() for n, a in arrays.items()}
        return base64.urlsafe_b64encode(example_bytes(features)).decode()

    def _number(self, plane: str, encoding: str) -> int:
        if encoding not in self.encodings[plane]:
            self.encodings[plane].append(encoding)
        return self.encodings[plane].index(encoding)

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

    def source_id_dtype(self) -> str | None:
        known = [each for each in self.source_ids if each is not None]
        are_numbers = all(isinstance(each, int) and abs(each) < 2**63 for each in known)
        return None if not known else "int64" if are_numbers else "string"

    def packed_source_ids(self) -> dict[str, str]:
        """For an index's header, since a line of version 1 has no place for them."""
        if (dtype := self.source_id_dtype()) is None:
            return {}
        if dtype == "int64":
            ids = np.array([-1 if each is None else each for each in self.source_ids], np.int64)
        else:
            ids = np.array([source_id_bytes(each) for each in self.source_ids], object)
        packed = zlib.compress(tf.make_tensor_proto(ids).SerializeToString())
        return {"source_ids": base64.urlsafe_b64encode(packed).decode()}

    def header(self, **more: Any) -> dict[str, Any]:
        data = self.data
        return {
            "format": INDEX_FORMAT,
            "version": self.version,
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
            **{f"{plane}_encodings": known for plane, known in self.encodings.items()},
            "facts": dict(self.schema.facts),
            **({} if self.version == 1 else {"schema": self._stored_schema()}),
            **({"source_id_dtype": dtype} if (dtype := self.source_id_dtype()) else {}),
            "turned": self.turned,
            "escaped": self.escaped,
            "has_absolute_paths": self.has_absolute_paths,
        }

    def _stored_schema(self) -> dict[str, Any]:
        """Planes of ids stay in one byte where all their files do."""
        planes = [
            field._replace(dtype=mask_dtype(self.encodings[field.name]).name)
            if field.dtype == "int32"
            else field
            for field in self.schema.planes
        ]
        columns = self.schema.columns if self.data.has_boxes else ()
        return {"planes": planes, "columns": columns, "label": self.schema.label}


def _list(items: Any) -> str:
    return f"[{','.join(map(str, items))}]"
