"""Pascal VOC: one XML file per image, or the text files of its first version."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import chain
from xml.etree.ElementTree import Element

from explorer.base.problems import FileError
from explorer.base.progress import progress
from explorer.data.names import stem_of, suffix_of
from explorer.readers.files.documents import read_xml
from explorer.readers.files.text import as_name, declared_size, is_filled, is_true, lines_of, number
from explorer.readers.raw.class_lists import declared_classes
from explorer.readers.raw.raw_samples import Annotation, Found, RawSample, Search

_FLAGS = ("difficult", "truncated", "occluded")
_READ = frozenset(["name", "bndbox", "pose", *_FLAGS])
_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_XML_SIGN = re.compile(r"<(\w+:)?annotation[\s>]|<bndbox|<!ENTITY", re.IGNORECASE)
_TEXT_BOX = re.compile(r'Bounding box for object \d+ "(.*)".*: *\((.+),(.+)\) *- *\((.+),(.+)\)')
_TEXT_SIZE = re.compile(r"Image size.*: *(\d+) x (\d+)")


def candidates(search: Search) -> list[str]:
    return search.like(["xml"], _XML_SIGN.search) or search.like(
        ["txt"], lambda text: "PASCAL Annotation Version" in text
    )


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()


def _object(element: Element, row: int) -> Annotation:
    # Only direct children count: a <part> has a name and a box of its own.
    corners = {each.tag: each.text for box in element.findall("bndbox")[:1] for each in box}
    box = [number(corners.get(corner)) for corner in _CORNERS]
    flags = tuple(flag for flag in _FLAGS if is_true(_text(element, flag)))
    return Annotation(box, as_name(_text(element, "name")), row, flags)


def _unread(element: Element) -> Iterator[str]:
    for child in chain(element, *element.findall("bndbox")):
        if child.tag == "attributes":  # CVAT's, such as rotation
            filled = (each for each in child if is_filled(_text(each, "value")))
            yield from (f"attribute {_text(each, 'name')}" for each in filled)
        elif (
            child.tag not in _READ
            and child.tag not in _CORNERS
            and (len(child) or is_filled(child.text))
        ):
            yield f"<{child.tag}>"


def _from_xml(search: Search, file: str) -> RawSample:
    root = read_xml(search.texts, file)
    if root.tag != "annotation" and root.find("object") is None:
        raise FileError(file, f"starts with <{root.tag}>, not <annotation>", "Give VOC files.")
    elements = root.findall("object") + root.findall("objects/object")
    objects = [_object(element, row) for row, element in enumerate(elements, 1)]
    search.log.pass_over(file, (part for element in elements for part in _unread(element)))
    declared = declared_size(_text(root, "size/height"), _text(root, "size/width"))
    return RawSample(_text(root, "filename") or _text(root, "path"), file, objects, declared)


def _from_text(search: Search, file: str) -> RawSample:
    sample = RawSample("", file)
    for row, line in lines_of(search.texts.read(file)):
        if size := _TEXT_SIZE.match(line[:500]):
            sample.declared = (int(size[2]), int(size[1]))
        elif box := _TEXT_BOX.match(line[:500]):
            sample.objects.append(
                Annotation(list(map(number, box.groups()[1:])), as_name(box[1]), row)
            )
        elif line.startswith("Bounding box"):
            search.log.add("bad_row", file, "a box is not (x, y) - (x, y)", "left out", row)
    return sample


def read(search: Search, files: Sequence[str]) -> Found:
    samples, usable = [], []
    for file in progress(files, "Reading annotations"):
        try:
            sample = (_from_text if suffix_of(file) == "txt" else _from_xml)(search, file)
            usable.append(file)
        except FileError as error:
            search.log.fail("unreadable_file", error, "its image is kept as unlabelled")
            if not search.finder.beside(file):
                continue
            sample = RawSample("", file, is_annotated=False)
        # The name inside is often that of another computer, or of before a renaming.
        if path := search.image_for(file, sample.name or stem_of(file)):
            sample.name = path
            samples.append(sample)
    if not usable:
        return Found("voc", [])
    # Oxford Pets has head boxes for only half of its images.
    is_pets = any("annotations/xmls/" in file for file in files[:1])
    samples += search.unannotated(samples, expected=is_pets)
    samples.sort(key=lambda sample: sample.name)
    if search.options.voc_offset is None:
        search.log.decide("voc_offset", "none", "Coordinates are taken as written, from 0.")
    found = Found("voc", samples, [], "xyxy", _FLAGS, usable)
    declared_classes(search, found)
    return found
