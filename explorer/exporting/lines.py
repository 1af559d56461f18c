"""Turns records into lines, in the form that `runtime/loading/lines.py` parses."""

from __future__ import annotations

import base64
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from explorer.base.quiet import tf
from explorer.data.arrays import record_columns, record_regions
from explorer.data.dataset import Dataset
from explorer.data.decoding import decode_record_mask, multi_hot
from explorer.data.names import UNLABELLED
from explorer.data.pixels import encode_mask, encoding_for
from explorer.data.records import Encoded, Record
from explorer.data.schema import REGIONS
from explorer.engine.output_sizes import pick_example_sizes
from explorer.runtime.loading.decode import Encoding, mask_dtype
from explorer.runtime.loading.digests import pack_json
from explorer.runtime.loading.header import ABSOLUTE_PATH, INDEX_FORMAT, INDEX_VERSION, has_own_key
from explorer.runtime.loading.lines import LINE_NUMBERS

# Quotes, backslashes, control characters, and the bytes of names that are not UTF-8.
_NEEDS_ESCAPE = re.compile('["\\\\\x00-\x1f\udc80-\udcff]')


def example_bytes(features: Mapping[str, bytes]) -> bytes:
    feature = {
        name: tf.train.Feature(bytes_list=tf.train.BytesList(value=[value]))
        for name, value in features.items()
    }
    example = tf.train.Example(features=tf.train.Features(feature=feature))
    return example.SerializeToString(deterministic=True)


def source_id_bytes(source_id: int | str | None) -> bytes:
    return str(-1 if source_id is None else source_id).encode(errors="backslashreplace")


def _as_bits(record: Record, data: Dataset) -> bytes:
    stored = replace(record, mask=record.mask and record.mask._replace(recoding=()))
    return zlib.compress(np.packbits(decode_record_mask(stored, data) > 0, axis=1).tobytes())


class LineWriter:
    """Writes each record's line, and gathers what the header says about all of them."""

    def __init__(self, data: Dataset) -> None:
        self.data, self.schema = data, data.schema
        self.packed_columns = [field for field in self.schema.columns if not has_own_key(field)]
        self.encodings: dict[str, list[Encoding]] = defaultdict(list, image=[], mask=[])
        self.splits: list[dict[str, Any]] = []
        self.turned = self.escaped = self.has_absolute_paths = False
        self.source_ids: list[int | str | None] = []  # in the order of the lines

    def as_stored(self, record: Record) -> Record:
        """The record with a slow mask converted, and its object masks as a plane and columns."""
        if record.mask is not None and record.mask.is_slow_mask:
            make = partial(_as_bits, record, self.data)
            record = replace(record, mask=Encoded("bits", make=make, recoding=record.mask.recoding))
        if not self.data.has_object_masks:
            return record
        columns = record_regions(record)
        regions = columns.pop(REGIONS.name)
        encoding = encoding_for(0, int(regions.max()))
        plane = Encoded(encoding, make=partial(encode_mask, regions, encoding))
        planes = {**record.planes, REGIONS.name: plane}
        return replace(record, planes=planes, columns={**record.columns, **columns})

    def line(self, record: Record, copies: Mapping[str, str], inline_mask: bytes = b"") -> str:
        """Takes a record `as_stored`. `copies` has the planes that lie beside the index."""
        files = record.files
        self._count(record)
        self.source_ids.append(record.source_id)
        image, mask = record.image, record.mask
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
        mask_encoding = "missing" if mask is None else mask.full_encoding
        numbers: dict[str, Any] = {
            "index": record.index,
            "height": record.height,
            "width": record.width,
            "label": record.label if isinstance(record.label, int) else -1,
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
        fields.append(f'"more":"{self._more(record, copies)}"')
        return "{" + ",".join(fields) + "}"

    def _more(self, record: Record, copies: Mapping[str, str]) -> str:
        """The fields that have no key of their own in a line, as a base64 `Example`."""
        columns = record_columns(record, self.schema) if self.packed_columns else {}
        held = {**columns, **record.columns}
        arrays = {
            field.name: np.asarray(held[field.name], field.dtype) for field in self.packed_columns
        }
        if self.schema.label is not None and self.schema.label.dtype != "int32":
            arrays["label"] = self._label_values(record)
        features = {}
        for name, file in record.planes.items():
            path = copies.get(name) or file.path or ""
            features[f"{name} path"] = path.encode(errors="surrogateescape")
            numbers = [self._number(name, file.encoding), file.orientation, file.white]
            arrays[name] = np.array([*numbers, name in copies], np.int32)
        if not arrays:
            return ""
        features |= {n: tf.make_tensor_proto(a).SerializeToString() for n, a in arrays.items()}
        return base64.urlsafe_b64encode(example_bytes(features)).decode()

    def _label_values(self, record: Record) -> np.ndarray:
        if self.data.label_form == "number":
            return np.array(np.nan if record.label is None else record.label, np.float32)
        return multi_hot(record.label if isinstance(record.label, tuple) else (), self.schema)

    def _number(self, plane: str, encoding: Encoding) -> int:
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
        size = (int(record.height), int(record.width))
        split["sizes"].setdefault(size, record.name)
        split.setdefault("size_counts", Counter())[size] += 1
        split["labelled"] = split.get("labelled") or self._is_labelled(record)

    def _is_labelled(self, record: Record) -> bool:
        """Whether the record has what training or a score needs of it."""
        data = self.data
        if record.split == UNLABELLED or data.has_label:
            return record.split != UNLABELLED and record.label is not None
        # An image without boxes is background, but a test split of only such has hidden labels.
        has_boxes = data.has_boxes and (len(record.boxes) > 0 or record.split != "test")
        return has_boxes or record.mask is not None or not (data.has_boxes or data.has_masks)

    def source_id_dtype(self) -> str | None:
        known = [each for each in self.source_ids if each is not None]
        are_numbers = all(isinstance(each, int) and abs(each) < 2**63 for each in known)
        return None if not known else "int64" if are_numbers else "string"

    def packed_source_ids(self) -> dict[str, str]:
        """The entry of an index's header that holds all samples' source ids."""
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
            "version": INDEX_VERSION,
            **more,
            "splits": list(map(_stored_split, self.splits)),
            "classes": list(data.classes),
            "mask_classes": [[int(id_), name] for id_, name in data.mask_classes.items()],
            "has_boxes": bool(data.has_boxes),
            "has_label": bool(data.has_label),
            "flags": list(data.flag_names),
            "ignore_id": int(data.ignore_id),
            "mask_colours": [[int(rgb), int(id_)] for rgb, id_ in data.mask_colours.items()],
            **{f"{plane}_encodings": known for plane, known in self.encodings.items()},
            "facts": dict(self.schema.facts),
            "schema": self._stored_schema(),
            **({"source_id_dtype": dtype} if (dtype := self.source_id_dtype()) else {}),
            "turned": self.turned,
            "escaped": self.escaped,
            "has_absolute_paths": self.has_absolute_paths,
        }

    def _stored_schema(self) -> dict[str, Any]:
        """Returns the schema for the header. A plane of ids is uint8 if all its files are."""
        planes = [
            field._replace(dtype=mask_dtype(self.encodings[field.name]).name)
            if field.dtype == "int32"
            else field
            for field in self.schema.planes
        ]
        return {"planes": planes, "columns": self.schema.columns, "label": self.schema.label}


def _stored_split(split: Mapping[str, Any]) -> dict[str, Any]:
    counts = [[*size, count] for size, count in split["size_counts"].items()]
    return {**split, "sizes": pick_example_sizes(split["sizes"]), "size_counts": pack_json(counts)}


def _list(items: Any) -> str:
    return f"[{','.join(map(str, items))}]"
