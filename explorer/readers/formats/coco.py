"""COCO JSON: boxes and keypoints, with polygons, RLE and panoptic segments as masks."""

from __future__ import annotations

import math
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

from explorer.base.problems import FileError, Log
from explorer.base.progress import progress
from explorer.base.wording import brief, counted, some
from explorer.data.names import fold, name_of, split_along, words
from explorer.readers.files.documents import dicts_in, read_json
from explorer.readers.files.text import as_name, declared_size, is_true
from explorer.readers.formats.coco_entries import CROWD, pack
from explorer.readers.formats.coco_keypoints import Skeletons, bounds_of
from explorer.readers.formats.json_formats import format_of
from explorer.readers.formats.panoptic import SegmentFiles
from explorer.readers.raw import shapes
from explorer.readers.raw.class_lists import declared_classes
from explorer.readers.raw.raw_samples import Annotation, Found, RawSample, Search

_SIGNS = re.compile(r'"(images|annotations|file_name|category_id)"\s*:')
_NAME_WORDS = {"annotations", "annotation", "instances", "coco", "train", "val", "valid", "test"}
_SIDE_TASKS = ("captions", "person_keypoints", "stuff_", "panoptic", "image_info")
# Shapes beyond this many in a file are tested when they are first drawn.
_SHAPES_TESTED_AT_ONCE = 20_000
_NOT_A_BOX = (math.nan,) * 4


class _Category(NamedTuple):
    id: str
    name: str
    parent: str


def _may_be_coco(search: Search, file: str) -> bool:
    """Whether to parse a file. A usual name is enough, so that a damaged file is reported."""
    text = search.texts.peek(file, and_end=True)
    if format_of(text) and search.options.format != "coco":
        return False
    named_so = search.named is not None or not _NAME_WORDS.isdisjoint(words(name_of(file)))
    return named_so or bool(_SIGNS.search(text))


def candidates(search: Search) -> list[str]:
    files = [file for file in search.documents("json") if _may_be_coco(search, file)]
    main = [file for file in files if not fold(name_of(file)).startswith(_SIDE_TASKS)]
    return main if main and search.named is None else files


def _entries(document: dict[str, Any], key: str) -> list[Any]:
    entries = document.get(key)
    if isinstance(entries, dict):
        return list(entries.values())
    return entries if isinstance(entries, list) else []


def _is_coco(document: Any) -> bool:
    if not isinstance(document, dict) or not isinstance(document.get("images"), list | dict):
        return False
    images = _entries(document, "images")
    return not images or any("id" in each for each in dicts_in(images))


def _key(value: Any) -> int | str:
    """An id as a dict key, the same for 7 and "7"."""
    if type(value) is int:
        return value
    text = as_name(value)
    return int(text) if re.fullmatch(r"0|-?[1-9]\d{0,17}", text) else text


def _source_id(value: Any) -> int | str:
    return value if type(value) is int else as_name(value)


class _CocoReader:
    def __init__(self, search: Search) -> None:
        self.search = search
        self.log: Log = search.log
        self.categories: list[_Category] = []
        self.stuff: set[int] = set()  # panoptic classes such as sky, which have no objects
        self.ids_by_file: dict[str, dict[str, int | str]] = {}
        self.skeletons = Skeletons()
        self.segments = SegmentFiles(search)

    def read(self, file: str) -> list[RawSample] | None:
        unread: dict[str, None] = {}
        document = read_json(self.search.texts, file, partial(pack, unread))
        if not _is_coco(document):
            what = "is JSON in no known format"
            if self.search.options.format == "coco":
                what = 'has no "images" list with file names, as a COCO file must'
            self.log.add("unknown_file", file, what, "not read")
            return None
        samples = self._images(file, _entries(document, "images"))
        labels = self._labels(_entries(document, "categories"))
        self.ids_by_file[file] = {self.categories[at].name: id for id, at in labels.items()}
        entries = _entries(document, "annotations")
        self._annotate(
            file, self._packed(file, entries, unread, samples), len(entries), samples, labels
        )
        self.log.pass_over(file, unread)
        return [sample for sample in samples.values() if sample]

    def _images(self, file: str, entries: list[Any]) -> dict[int | str, RawSample | None]:
        samples: dict[int | str, RawSample | None] = {}
        split = split_along(file)
        for row, entry in enumerate(progress(entries, "Finding images"), 1):
            entry = entry if isinstance(entry, dict) else {}
            keys = ("file_name", "filename", "path", "coco_url")
            written = next(filter(None, map(entry.get, keys)), None)
            if written is None or "id" not in entry:
                self.log.add("bad_row", file, "an image has no id or file_name", "left out", row)
            elif (key := _key(entry["id"])) in samples:
                what = f"image {brief(written)} has the id {brief(key)} of an earlier one"
                self.log.add("duplicate_image", file, what, "left out", row)
            elif path := self.search.finder.find(str(written), file, self.log, row):
                declared = declared_size(entry.get("height"), entry.get("width"))
                samples[key] = RawSample(
                    path, file, [], declared, row, split, source_id=_source_id(entry["id"])
                )
            else:
                samples[key] = None
        return samples

    def _labels(self, entries: list[Any]) -> dict[int | str, int]:
        """Returns the label of each category id. It goes by name, since files may differ in ids."""
        known = defaultdict(list)
        for position, category in enumerate(self.categories):
            known[category.name].append(position)
        labels = {}
        for entry in entries:
            if isinstance(entry, dict) and "id" in entry:
                id = as_name(entry["id"])
                name = id if entry.get("name") is None else as_name(entry["name"])
                same = known[name]
                same.sort(key=lambda position: self.categories[position].id != id)
                labels[_key(id)] = same.pop(0) if same else len(self.categories)
                if labels[_key(id)] == len(self.categories):
                    self.categories.append(_Category(id, name, str(entry.get("supercategory"))))
                if entry.get("isthing") is not None and not is_true(entry["isthing"]):
                    self.stuff.add(labels[_key(id)])
                self.skeletons.add(labels[_key(id)], entry)
        return labels

    def _unknown_label(self, file: str, row: int, id: int | str, sample: str) -> int:
        name = str(id)
        what = f"category {brief(id)} is not among the file's categories"
        self.log.add(
            "unknown_class", file, what, f"kept as a class named {brief(name)}", row, sample
        )
        category = _Category(name, name, "")
        if category not in self.categories:
            self.categories.append(category)
        return self.categories.index(category)

    def _annotate(
        self,
        file: str,
        entries: Iterator[tuple[int, Any]],
        count: int,
        samples: dict[int | str, RawSample | None],
        labels: dict[int | str, int],
    ) -> None:
        for row, entry in progress(entries, "Reading objects", count):
            image_id, id, box, flags, shape, fault, keypoints = entry
            if type(image_id) is not int or type(id) is not int:
                image_id, id = _key(image_id), _key(id)
            sample = samples.get(image_id)
            if sample is None:
                if image_id not in samples:
                    what = f"an annotation is for image id {brief(image_id)}, which is not listed"
                    self.log.add("missing_image", file, what, "left out", row)
                continue
            if (label := labels.get(id)) is None:
                label = labels[id] = self._unknown_label(file, row, id, sample.name)
            fixed_format = None
            points = self.skeletons.points(label, keypoints) if keypoints else None
            try:
                if shape and box is None and not callable(shape):
                    box, fixed_format = shapes.bounds(shape), "xyxy"
                elif shape and row <= _SHAPES_TESTED_AT_ONCE:
                    shapes.validate(shape)
            except shapes.ShapeError as error:
                shape, fault = None, str(error)
            if fault:
                self.log.add("bad_shape", file, fault, "left out of the mask", row, sample.name)
            if box is None and points:
                box, fixed_format = bounds_of(points), "xyxy"
            if box is None or len(box) != 4:
                box = _NOT_A_BOX
            if label in self.stuff:
                if not shape:
                    continue
                box = None
            sample.objects.append(Annotation(box, label, row, flags, shape, fixed_format, points))

    def _packed(
        self,
        file: str,
        entries: list[Any],
        unread: dict[str, None],
        samples: dict[Any, RawSample | None],
    ) -> Iterator[tuple[int, Any]]:
        for row, entry in enumerate(entries, 1):
            if type(entry) is tuple:
                yield row, entry
            elif isinstance(entry, dict) and "segments_info" in entry:  # panoptic
                parts = [part for part in _entries(entry, "segments_info") if type(part) is dict]
                sample = samples.get(_key(entry.get("image_id")))
                rasters = self.segments.shapes(entry.get("file_name"), parts, file, row, sample)
                for part, raster in zip(parts, rasters, strict=True):
                    packed = pack(unread, {**part, "image_id": entry.get("image_id")})
                    if isinstance(packed, tuple):
                        yield row, (*packed[:4], raster or packed[4], *packed[5:])
            elif isinstance(entry, dict) and ("category_id" in entry or "bbox" in entry):
                entry.pop("file_name", None)  # this key made `pack` take it for an image
                yield row, pack(unread, {"image_id": None, **entry})
            elif isinstance(entry, dict) and "caption" in entry:
                unread["caption"] = None
            else:
                self.log.add("bad_row", file, "an annotation has no category_id", "left out", row)

    def classes(self, samples: Sequence[RawSample]) -> list[str]:
        """Returns the class names, without the unused parent that Roboflow puts first."""
        names = [category.name for category in self.categories]
        first, others = self.categories[:1], self.categories[1:]
        if not first or first[0].id != "0":
            return names
        if not any(other.parent == names[0] for other in others):
            return names
        if any(each.label == 0 for sample in samples for each in sample.objects):
            return names
        self.log.note(f"Category 0, {brief(names[0])}, is only the others' parent and is left out.")
        for sample in samples:
            sample.objects = [
                each._replace(label=int(each.label or 0) - 1) for each in sample.objects
            ]
        return names[1:]


def read(search: Search, files: Sequence[str]) -> Found:
    reader = _CocoReader(search)
    samples: list[RawSample] = []
    used = []
    for file in files:
        try:
            if (more := reader.read(file)) is not None:
                samples += more
                used.append(file)
        except FileError as error:
            search.log.fail("unreadable_file", error)
    if len(used) > 1:
        search.log.note(f"Read {counted(len(used), 'COCO file')}: {some(used)}.")
    classes = reader.classes(samples)
    found = Found("coco", samples, classes, "xywh", CROWD, used, shapes.paint_shapes)
    if search.options.classes is not None:
        for sample in samples:
            sample.objects = [o._replace(label=classes[int(o.label or 0)]) for o in sample.objects]
        declared_classes(search, found)
    kept = reader.categories[len(reader.categories) - len(classes) :]
    found.class_ids = {at: _key(category.id) for at, category in enumerate(kept)}
    if found.classes != classes:
        ids = {category.name: _key(category.id) for category in kept}
        found.class_ids = {at: ids[name] for at, name in enumerate(found.classes) if name in ids}
    pairs = {pair for ids in reader.ids_by_file.values() for pair in ids.items()}
    if len(pairs) > len(dict(pairs)):
        found.ids_by_file = reader.ids_by_file
    reader.skeletons.declare(found)
    reader.segments.finish(found)
    return found
