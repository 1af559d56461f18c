"""DOTA and KITTI: one text file per image, with a line for each object and its class by name."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from explorer.base.problems import FileError
from explorer.base.progress import progress
from explorer.base.wording import brief
from explorer.data.names import folder_of, is_prose, stem_of
from explorer.readers.files.text import as_name, fields_of, lines_of, number
from explorer.readers.raw.class_lists import declared_classes, is_class_list
from explorer.readers.raw.raw_samples import Annotation, Found, RawPoints, RawSample, Search
from explorer.readers.raw.splits import is_split_list

# A line's object, and what else it holds; or None if it is not such a line.
Parsed = tuple[Annotation, str | None] | None
_NO_OBJECT = re.compile(r"#|(imagesource|gsd|acquisition dates)\s*:", re.IGNORECASE)
_KITTI_NUMBERS = 14


def _dota(fields: Sequence[str], row: int) -> Parsed:
    """Parses "x1 y1 ... x4 y4 class difficult". A 2 marks an object that DOTA's tools have cut."""
    corners, rest = [number(field) for field in fields[:8]], list(fields[8:])
    if not rest or not all(map(math.isfinite, corners)) or not math.isnan(number(rest[0])):
        return None
    is_difficult = len(rest) > 1 and number(rest[-1]) in (0, 1, 2) and number(rest.pop()) > 0
    box = [min(corners[::2]), min(corners[1::2]), max(corners[::2]), max(corners[1::2])]
    flags, points = ("difficult",) if is_difficult else (), RawPoints(corners=corners)
    return Annotation(box, as_name(" ".join(rest)), row, flags, None, "xyxy", points), None


def _kitti(fields: Sequence[str], row: int) -> Parsed:
    """Parses "class truncated occluded alpha", the box, seven 3D numbers and an optional score."""
    values = [number(field) for field in fields]
    start = max((at + 1 for at, value in enumerate(values) if math.isnan(value)), default=0)
    if not start or len(values) - start not in (_KITTI_NUMBERS, _KITTI_NUMBERS + 1):
        return None
    name, (truncated, occluded, _, *box) = " ".join(fields[:start]), values[start : start + 7]
    is_set = {
        "truncated": truncated > 0,
        "occluded": occluded in (1, 2),
        "crowd": name == "DontCare",
    }
    flags = tuple(flag for flag, value in is_set.items() if value)
    rest = "3D boxes" if any(value > 0 for value in values[start + 7 : start + 10]) else None
    rest = rest or ("scores" if len(values) - start > _KITTI_NUMBERS else None)
    return Annotation(box, as_name(name), row, flags), rest


def _is_turned(each: Annotation) -> bool:
    corners = (each.points and each.points.corners) or ()
    return len(set(corners[::2])) > 2 or len(set(corners[1::2])) > 2


def _prefer_oriented(found: Found) -> None:
    """Drops DOTA's second folder of labels, which has only the bounds of the oriented boxes."""
    folders = {folder_of(d.source) for d in found.samples if any(map(_is_turned, d.objects))}
    described = {sample.name for sample in found.samples if folder_of(sample.source) in folders}
    upright = {
        sample.source
        for sample in found.samples
        if sample.name in described and folder_of(sample.source) not in folders
    }
    found.samples = [sample for sample in found.samples if sample.source not in upright]
    found.files = [file for file in found.files if file not in upright]


@dataclass(frozen=True)
class LineFormat:
    name: str
    parse: Callable[[Sequence[str], int], Parsed]
    line: str  # continues "... is not "
    flags: tuple[str, ...]

    def _has_sign(self, text: str) -> bool:
        return any(self.parse(fields_of(line), 0) for _, line in lines_of(text[:2000])[:5])

    def candidates(self, search: Search) -> list[str]:
        return [
            file
            for file in search.like(["txt"], self._has_sign, tries=5)
            if search.finder.beside(file)
            or not (is_class_list(file) or is_split_list(file) or is_prose(file))
        ]

    def _objects(self, search: Search, file: str) -> list[Annotation]:
        objects = []
        for row, line in lines_of(search.texts.read(file)):
            if parsed := not line.startswith("#") and self.parse(fields_of(line), row):
                objects.append(parsed[0])
                search.log.pass_over(file, filter(None, parsed[1:]))
            elif not _NO_OBJECT.match(line):
                what = f"{brief(line)} is not {self.line}"
                search.log.add("bad_row", file, what, "left out", row)
        return objects

    def read(self, search: Search, files: Sequence[str]) -> Found:
        found = Found(self.name, [], [], "xyxy", self.flags)
        for file in progress(files, "Reading labels"):
            images = search.finder.beside(file)
            if path := search.finder.only(images, stem_of(file), file, search.log):
                found.samples.append(sample := RawSample(path, file))
                try:
                    sample.objects = self._objects(search, file)
                    found.files.append(file)
                except FileError as error:
                    search.log.fail("unreadable_file", error, "its image is kept as unlabelled")
                    sample.is_annotated = False
        _prefer_oriented(found)
        found.samples += search.unannotated(found.samples)
        found.samples.sort(key=lambda sample: sample.name)
        if any("crowd" in each.flags for sample in found.samples for each in sample.objects):
            search.log.note("DontCare regions are boxes of that class, with the flag crowd.")
        declared_classes(search, found)
        return found


DOTA = LineFormat("dota", _dota, "eight coordinates and a class", ("difficult",))
KITTI = LineFormat("kitti", _kitti, "a class and 14 numbers", ("truncated", "occluded", "crowd"))
