"""The VGG Image Annotator, versions 1 and 2: projects, and exports as JSON or CSV."""

from __future__ import annotations

import json
import math
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from explorer.base.problems import FileError
from explorer.base.progress import progress
from explorer.base.wording import brief
from explorer.data.names import split_along, suffix_of
from explorer.readers.files.documents import as_dict, read_json
from explorer.readers.files.tables import heading
from explorer.readers.files.text import as_name, number
from explorer.readers.formats import via_attributes
from explorer.readers.formats.image_rows import rows_in
from explorer.readers.formats.json_formats import files_of
from explorer.readers.raw import shapes
from explorer.readers.raw.class_lists import declared_classes
from explorer.readers.raw.loose_points import Click, Clicked, join_points
from explorer.readers.raw.raw_samples import Annotation, Found, RawSample, Search

_TABLES = ("csv", "tsv")
_SHAPE_COLUMN = "regionshapeattributes"
_SHAPE_HEADING = re.compile(r"region.?shape.?attributes", re.IGNORECASE)
_CLOSING_GAP = 0.05  # of its size: a polyline that ends this near its start is an outline

Entry = dict[str, Any]


class _Image(NamedTuple):
    sample: RawSample
    attributes: Entry
    regions: list[tuple[int, Entry, Entry]]  # each one's row, shape and attributes


def candidates(search: Search) -> list[str]:
    tables = [
        file
        for file in search.documents(*_TABLES)
        if suffix_of(file) in _TABLES and _SHAPE_HEADING.search(search.texts.peek(file))
    ]
    # A project comes first: it has all that its exports have, and the list of classes.
    files = sorted(files_of(search, "via"), key=lambda file: "_via_" not in search.texts.peek(file))
    return list(dict.fromkeys(files + tables))


def _table_entries(search: Search, file: str) -> list[tuple[int, Any]]:
    """Reads the CSV export, which has a row for each region, with JSON in its cells."""
    entries: dict[str, tuple[int, Entry]] = {}
    header: list[str] = []
    for line, cells in rows_in(search.texts.read(file), file, search.log):
        if not header or list(map(heading, cells[:1])) == header[:1]:
            header = list(map(heading, cells)) if _SHAPE_COLUMN in map(heading, cells) else header
            continue
        row = dict(zip(header, cells, strict=False))
        try:
            name = row["filename"]
            of_file, shape, of_region = (
                json.loads(as_name(row.get(key) or "{}"))
                for key in ("fileattributes", _SHAPE_COLUMN, "regionattributes")
            )
        except (KeyError, ValueError):
            what = f"{brief(cells)} is not a file name and attributes in JSON"
            search.log.add("bad_row", file, what, "left out", line)
            continue
        entry = {"filename": name, "file_attributes": of_file, "regions": []}
        regions = entries.setdefault(name, (line, entry))[1]["regions"]
        if shape:
            regions.append({"shape_attributes": shape, "region_attributes": of_region, "row": line})
    return list(entries.values())


def _images(search: Search, file: str) -> tuple[list[_Image], Entry]:
    """The file's images, and the attributes that a project declares."""
    document: Any = {}
    if suffix_of(file) in _TABLES:
        entries = _table_entries(search, file)
    else:
        document = read_json(search.texts, file)
        listed = as_dict(document).get("_via_img_metadata", document)
        if not isinstance(listed, dict | list):
            raise FileError(file, "lists no images, as a VIA file does", "Export it again.")
        entries = list(enumerate(listed.values() if isinstance(listed, dict) else listed, 1))
    images = []
    for row, entry in progress(entries, "Reading annotations"):
        written, regions = as_dict(entry).get("filename"), as_dict(entry).get("regions")
        if not isinstance(written, str):
            search.log.add("bad_row", file, "an entry names no image", "left out", row)
        elif path := search.finder.find(written, file, search.log, row):
            sample = RawSample(path, file, row=row, split=split_along(file))
            images.append(_Image(sample, as_dict(entry.get("file_attributes")), []))
            # Version 1 numbers the regions in a dict.
            regions = regions if isinstance(regions, list) else as_dict(regions).values()
            for region in map(as_dict, filter(None, regions)):
                shape, attributes = region.get("shape_attributes"), region.get("region_attributes")
                own_row = region["row"] if suffix_of(file) in _TABLES else row
                images[-1].regions.append((own_row, as_dict(shape), as_dict(attributes)))
    return images, as_dict(as_dict(document).get("_via_attributes"))


def _numbers(values: Any) -> list[float]:
    numbers = list(map(number, values)) if isinstance(values, list) else [math.nan]
    if not all(abs(each) < 1e9 for each in numbers):
        raise shapes.ShapeError("a region's coordinates are not all finite numbers")
    return numbers


def _outline(kind: str, shape: Entry) -> np.ndarray:
    if kind in ("circle", "ellipse"):
        keys = ("cx", "cy", "r", "r") if kind == "circle" else ("cx", "cy", "rx", "ry")
        x, y, *radii, radians = _numbers([*map(shape.get, keys), shape.get("theta") or 0])
        return shapes.ellipse([x, y], radii, math.degrees(radians))
    if kind not in ("polygon", "polyline"):
        raise shapes.ShapeError(f"a region has the unknown shape {brief(kind)}")
    xs, ys = _numbers(shape.get("all_points_x")), _numbers(shape.get("all_points_y"))
    if len(xs) != len(ys) or len(xs) < 3:
        raise shapes.ShapeError(f"a {kind} is not three or more pairs of numbers")
    points = np.column_stack([xs, ys])
    if (
        kind == "polyline"
        and math.dist(points[0], points[-1]) > _CLOSING_GAP * np.ptp(points, 0).max()
    ):
        raise shapes.ShapeError("an open polyline has no area")
    return points


def _annotate(search: Search, image: _Image, classes: via_attributes.ClassAttribute) -> Clicked:
    sample, clicks = image.sample, []
    for row, shape, attributes in image.regions:
        kind, label = as_name(shape.get("name")), next(iter(classes.names(attributes)), "")
        flags = tuple(f for f, is_set in via_attributes.flag_states(attributes).items() if is_set)
        search.log.pass_over(sample.source, classes.unread(attributes, most=1))
        try:
            if kind == "rect":
                box = [number(shape.get(key)) for key in ("x", "y", "width", "height")]
                sample.objects.append(Annotation(box, label, row, flags))
            elif kind == "point":
                x, y = _numbers([shape.get("cx"), shape.get("cy")])
                clicks.append(Click(label, x, y, row))
            else:
                outline = [_outline(kind, shape).ravel()]
                box = shapes.bounds(outline)
                sample.objects.append(Annotation(box, label, row, flags, outline, "xyxy"))
        except shapes.ShapeError as error:
            what = f"on {sample.name}, {error}"
            search.log.add("bad_shape", sample.source, what, "left out", row, sample.name)
    return Clicked(sample, clicks, {})


def read(search: Search, files: Sequence[str]) -> Found:
    found = Found("via", [], box_format="xywh", paint=shapes.paint_shapes)
    images: list[_Image] = []
    declared: Entry = {}
    for file in files:
        try:
            more, attributes = _images(search, file)
        except FileError as error:
            search.log.fail("unreadable_file", error, "not read")
            continue
        images += more
        declared = declared or attributes
        found.files.append(file)
    found.samples = [image.sample for image in images]
    if not images:
        return found
    if of_regions := [attributes for image in images for *_, attributes in image.regions]:
        classes = via_attributes.choose(search, files[0], of_regions, declared.get("region"))
        clicked = [_annotate(search, image, classes) for image in images]
        join_points(found, clicked, search.log, keeps_strays=True)
        named = {flag for each in of_regions for flag in via_attributes.flag_states(each)}
        found.flag_names = tuple(sorted(named))
        for image in images:
            others = via_attributes.ClassAttribute().unread(image.attributes)
            search.log.pass_over(image.sample.source, (f"file {each}" for each in others))
    else:
        of_files = [image.attributes for image in images]
        classes = via_attributes.choose(search, files[0], of_files, declared.get("file"))
        for image in images:
            image.sample.label = classes.names(image.attributes) if classes.keys else ()
            search.log.pass_over(image.sample.source, classes.unread(image.attributes))
        found.box_format = None
        found.settle_tags()
    found.classes = list(dict.fromkeys(classes.options.values()))
    if search.options.classes is not None or not found.classes:
        declared_classes(search, found)
    return found
