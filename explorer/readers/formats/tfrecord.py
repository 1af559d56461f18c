"""TFRecord files as TensorFlow Object Detection and DeepLab write them."""

from __future__ import annotations

import math
import os
import re
import tempfile
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from pycocotools import mask as coco_mask

from explorer.base.problems import FileError
from explorer.base.progress import progress
from explorer.base.wording import brief, some
from explorer.data.headers import opened, read_header
from explorer.data.names import name_of, split_along
from explorer.readers.files.images import ImageFile
from explorer.readers.files.text import as_name, declared_size
from explorer.readers.raw.class_lists import declared_classes
from explorer.readers.raw.raw_samples import Annotation, Found, RawSample, Search
from explorer.readers.raw.shapes import paint_shapes

_NAME = re.compile(r"\.(tfrec|tfrecords?|records?)(?![a-z])|-\d+-of-\d+(\.gz)?$", re.IGNORECASE)
_FLAGS = {
    "is_crowd": "crowd",
    "group_of": "crowd",
    "difficult": "difficult",
    "truncated": "truncated",
    "occluded": "occluded",
}
_IMAGE, _CLASS_MASK = "image/encoded", "image/segmentation/class/encoded"
_KNOWN_KEYS = re.compile(
    r"image/(encoded|filename|source_id|height|width|channels|colorspace|format|key/sha256"
    r"|class/(label|text)|segmentation/class/(encoded|format)|object/(mask|area|class/(label|text)"
    rf"|bbox/([xy]m(in|ax)|label|label_text)|{'|'.join(_FLAGS)}))"
)
_BEFORE, _AFTER = 12, 4  # the bytes that frame a record
_MOST_IDS = 100_000
_REMEDY = "Write the file again."

Features = dict[str, Sequence[Any]]


def candidates(search: Search) -> list[str]:
    if search.named is not None and search.options.format == "tfrecord":
        return search.named
    files = search.tree.files if search.named is None else search.named
    images = set(search.tree.images)
    return sorted(file for file in files if file not in images and _NAME.search(name_of(file)))


def _features(record: bytes, file: str, row: int) -> Features:
    from google.protobuf.message import DecodeError

    from explorer.base.quiet import tf

    try:
        features = tf.train.Example.FromString(record).features.feature
    except DecodeError:
        raise FileError(file, "is not a tf.train.Example", _REMEDY, row) from None
    kinds = {key: feature.WhichOneof("kind") for key, feature in features.items()}
    return {key: getattr(features[key], kind).value for key, kind in kinds.items() if kind}


class _Spool:
    """Keeps the records of compressed files in a temporary file, for random access."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115 (it lives as long as the dataset)
        self._lock = threading.Lock()
        weakref.finalize(self, self._file.close)

    def keep(self, record: bytes) -> Callable[[], bytes]:
        start = self._file.seek(0, 2)
        self._file.write(record)
        return partial(self._read, start, len(record))

    def _read(self, start: int, length: int) -> bytes:
        with self._lock:
            self._file.seek(start)
            return self._file.read(length)


def _read_at(path: Path, start: int, length: int) -> bytes:
    try:
        with path.open("rb") as stream:
            stream.seek(start)
            return stream.read(length)
    except OSError as error:
        raise FileError(str(path), f"cannot be read ({error.strerror})", "Restore it.") from error


def _records(root: Path, file: str, spool: _Spool) -> Iterator[tuple[bytes, Callable[[], bytes]]]:
    """Each record, and a way to read it again without keeping it in memory."""
    from explorer.base.quiet import tf

    path, row = root / file, 0
    # A plain file may begin with the bytes of a compressed one, so the checksum decides.
    for compression in ("", "GZIP", "ZLIB"):
        start = 0
        try:
            for record in tf.data.TFRecordDataset(
                os.fsencode(path), compression
            ).as_numpy_iterator():
                row += 1
                again = partial(_read_at, path, start + _BEFORE, len(record))
                yield record, spool.keep(record) if compression else again
                start += _BEFORE + len(record) + _AFTER
            if row or not path.stat().st_size:
                return
        except tf.errors.OpError:
            if row:
                break
    raise FileError(file, "is damaged or cut short", _REMEDY, row + 1)


def _content(again: Callable[[], bytes], key: str, file: str, row: int) -> bytes:
    values = _features(again(), file, row).get(key)
    if not values:
        raise FileError(file, "has changed since loading", "Load the data again.", row)
    return values[0]


def _outlines(features: Features, count: int, picture: ImageFile | None, file: str) -> list[Any]:
    """Each object's mask as RLE. They come as one PNG each, or as one long list of floats."""
    values = features.get("image/object/mask", ())
    masks: list[dict[str, Any] | None] = []
    if len(values) == count and all(isinstance(value, bytes) for value in values):
        for value in values:
            if value:
                with opened(value, file) as image:
                    masks.append(
                        _rle(np.asarray(image if image.mode == "P" else image.convert("L")))
                    )
            else:
                masks.append(None)
    elif picture and len(values) == count * picture.header.height * picture.header.width > 0:
        masks = list(map(_rle, np.reshape(values, (count, picture.header.height, -1)) >= 0.5))
    return masks or [None] * count


def _rle(mask: np.ndarray) -> dict[str, Any]:
    return coco_mask.encode((mask > 0).astype(np.uint8, order="F"))


class _RecordReader:
    def __init__(self, search: Search) -> None:
        self.search = search
        self.flags: set[str] = set()
        self.ids: dict[str, float] = {}
        self.clashes: set[str] = set()
        self.has_boxes = False

    def _text(self, value: Any, file: str) -> str:
        return as_name(self.search.texts.decode(value, file) if isinstance(value, bytes) else value)

    def _names(
        self, ids: Sequence[Any], texts: Sequence[Any], count: int, sample: RawSample
    ) -> list[str]:
        """Returns class names. A text wins over an id, as in TensorFlow Object Detection."""
        names = []
        for at in range(count):
            id = ids[at] if at < len(ids) else "object"
            name = self._text(texts[at] if at < len(texts) and texts[at] else id, sample.source)
            names.append(name)
            number = id if isinstance(id, int) else math.inf
            first = self.ids.setdefault(name, number)
            if first != number and math.inf not in (first, number) and name not in self.clashes:
                self.clashes.add(name)
                what = f"class {brief(name)} has the id {id} here, and {first} before"
                action = "read as one class"
                self.search.log.add(
                    "class_ids", sample.source, what, action, sample.row, sample.name
                )
        return names

    def _objects(self, features: Features, sample: RawSample, row: int) -> list[Annotation]:
        sides = [
            features.get(f"image/object/bbox/{s}", ()) for s in ("ymin", "xmin", "ymax", "xmax")
        ]
        self.has_boxes |= "image/object/bbox/xmin" in features
        count = len(sides[0])
        if any(len(side) != count or (side and isinstance(side[0], bytes)) for side in sides):
            what = "its four lists of coordinates are not numbers of one length"
            self.search.log.add(
                "bad_row", sample.source, what, "kept as unlabelled", row, sample.name
            )
            sample.is_annotated = False
            return []
        lists = [(flag, features.get(f"image/object/{key}", ())) for key, flag in _FLAGS.items()]
        self.flags.update(flag for flag, values in lists if values)
        ids, texts = (
            features.get(f"image/object/class/{key}")
            or features.get(f"image/object/bbox/{other}", ())
            for key, other in (("label", "label"), ("text", "label_text"))
        )
        names = self._names(ids, texts, count, sample)
        try:
            outlines = _outlines(features, count, sample.embedded, sample.source)
        except FileError as error:
            self.search.log.add(
                "bad_shape", sample.source, f"a mask {error.what}", "left out", row, sample.name
            )
            outlines = [None] * count
        return [
            Annotation(
                box,
                names[at],
                row,
                tuple(f for f, v in lists if at < len(v) and v[at] == 1),
                outlines[at],
            )
            for at, box in enumerate(zip(*sides, strict=True))
        ]

    def sample(
        self, file: str, row: int, record: bytes, again: Callable[[], bytes]
    ) -> RawSample | None:
        features = _features(record, file, row)

        def first(key: str) -> Any:
            return next(iter(features.get(key, ())), None)

        def picture(key: str) -> ImageFile | None:
            if not first(key) or not isinstance(first(key), bytes):
                return None
            header = read_header(first(key), f"{file}#{row}")
            return ImageFile(f"{file}#{row}", header, partial(_content, again, key, file, row))

        written = self._text(first("image/filename") or first("image/source_id") or "", file)
        declared = declared_size(first("image/height"), first("image/width"))
        sample = RawSample(written or f"{file}#{row}", file, [], declared, row, split_along(file))
        sample.embedded, sample.embedded_mask = picture(_IMAGE), picture(_CLASS_MASK)
        if sample.embedded is None:
            if not written:
                keys = ", ".join(sorted(features)[:6])
                what = f"has no {_IMAGE} feature, only: {keys}"
                raise FileError(file, what, "Parse it with tf.data and load that dataset.", row)
            if not (path := self.search.finder.find(written, file, self.search.log, row)):
                return None
            sample.name = path
        sample.objects = self._objects(features, sample, row)
        ids, texts = (features.get(f"image/class/{key}", ()) for key in ("label", "text"))
        if ids or texts:
            sample.label = self._names(ids, texts, 1, sample)[0]
        unread = sorted(
            k for k, values in features.items() if values and not _KNOWN_KEYS.fullmatch(k)
        )
        if max(len(ids), len(texts)) > 1:
            unread.append("every image/class/label after the first")
        self.search.log.pass_over(file, unread)
        return sample


def _classes_by_id(search: Search, ids: dict[str, float]) -> list[str]:
    """Returns a class for each id, also for unused ones, so that all files agree on labels."""
    by_id = {int(id): name for name, id in ids.items() if 0 <= id < _MOST_IDS}
    every_id = range(min(1, *by_id), max(by_id) + 1) if by_id else range(0)
    names = [by_id.get(id, str(id)) for id in every_id]
    names += sorted(ids.keys() - set(names))
    why = "No label map names the classes, so they are in the order of their ids."
    if gaps := [id for id in every_id if id not in by_id]:
        why += f" No record has the id {some(gaps)}."
        ids.update({str(id): id for id in gaps if str(id) not in ids})
    if names:
        search.log.decide(
            "classes", names, why, [[by_id[id] for id in sorted(by_id)]] if gaps else []
        )
    return names


def read(search: Search, files: Sequence[str]) -> Found:
    import_module("explorer.base.quiet")  # before the progress bar's clock starts
    reader, spool, samples = _RecordReader(search), _Spool(), []
    for file in progress(files, "Reading record files"):
        try:
            for row, (record, again) in enumerate(
                progress(_records(search.root, file, spool), "Reading records"), 1
            ):
                try:
                    samples.append(reader.sample(file, row, record, again))
                except FileError as error:
                    search.log.fail("bad_row", FileError(file, error.what, error.remedy, row))
        except FileError as error:
            search.log.fail("unreadable_file", error, "left out from there on")
    found = Found("tfrecord", list(filter(None, samples)), files=list(files), paint=paint_shapes)
    found.box_format = "rel_yxyx" if reader.has_boxes else None
    found.flag_names = tuple(sorted(reader.flags))
    declared_classes(search, found)
    found.classes = found.classes or _classes_by_id(search, reader.ids)
    ids = {name: int(id) for name, id in reader.ids.items() if 0 <= id < _MOST_IDS}
    found.class_ids |= {at: ids[name] for at, name in enumerate(found.classes) if name in ids}
    return found
