"""LabelMe: one JSON file per image, with shapes that are drawn as LabelMe itself draws them."""

from __future__ import annotations

import base64
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from PIL import Image, ImageDraw

from explorer.base.problems import FileError, Log
from explorer.base.progress import progress
from explorer.base.wording import brief
from explorer.data.headers import opened, read_header
from explorer.data.names import folder_of, join, name_of, stem_of
from explorer.readers.files.documents import read_json
from explorer.readers.files.images import ImageFile
from explorer.readers.files.text import (
    TextFiles,
    as_name,
    declared_size,
    filled_keys,
    is_true,
    number,
)
from explorer.readers.formats.json_formats import folders_of
from explorer.readers.raw.class_lists import given_classes, is_class_list
from explorer.readers.raw.loose_points import Click, Clicked, join_points
from explorer.readers.raw.raw_samples import Annotation, Found, RawPoints, RawSample, Search
from explorer.readers.raw.shapes import ShapeError, mask_bounds

_POINTS_NEEDED = {"rectangle": 2, "circle": 2, "mask": 2, "polygon": 3, "point": 1}
_ORIENTED = ("oriented_rectangle", "rotation")
_FLAGS = ("difficult",)
_SHAPE_KEYS = {
    "label",
    "points",
    "group_id",
    "shape_type",
    "mask",
    "line_color",
    "fill_color",
    *_FLAGS,
}
_IGNORE, _BACKGROUND = "__ignore__", "_background_"


class _Shape(NamedTuple):
    kind: str
    points: np.ndarray
    row: int
    patch: bytes = b""  # the PNG of a "mask" shape
    erases: bool = False
    is_oriented: bool = False


def candidates(search: Search) -> list[str]:
    files = folders_of(search, "labelme")
    return [file for file in files if search.finder.beside(file) or not is_class_list(file)]


def _decoded(text: object) -> bytes:
    try:
        return base64.b64decode(str(text).rpartition(",")[2])
    except ValueError:
        return b""


def _patch(shape: _Shape) -> np.ndarray:
    try:
        with opened(shape.patch, "") as image:
            return np.asarray(image.convert("L")) > 0
    except FileError:
        raise ShapeError("its mask is not a readable image") from None


def _shape(entry: dict[str, Any], row: int) -> _Shape:
    kind = as_name(entry.get("shape_type") or "polygon").lower()
    is_oriented = kind in _ORIENTED
    kind = "polygon" if is_oriented else kind
    if kind not in _POINTS_NEEDED:
        raise ShapeError(f"a {brief(kind)} shape has no area")
    listed = entry.get("points")
    if not isinstance(listed, list) or not all(isinstance(p, list) and len(p) == 2 for p in listed):
        raise ShapeError("its points are not pairs of numbers")
    points = np.array([[number(x), number(y)] for x, y in listed]).reshape(-1, 2)
    if len(points) < _POINTS_NEEDED[kind]:
        raise ShapeError(f"its {kind} has too few points")
    if not (np.abs(points) < 1e6).all():
        raise ShapeError("a point is not a finite number of pixels")
    patch = _decoded(entry.get("mask")) if kind == "mask" else b""
    return _Shape(kind, points, row, patch, is_oriented=is_oriented and len(points) == 4)


def _bounds(shape: _Shape) -> np.ndarray:
    points = shape.points
    if shape.kind == "circle":
        radius = math.dist(points[0], points[1])
        return np.concatenate([points[0] - radius, points[0] + radius])
    corners = np.concatenate([points.min(axis=0), points.max(axis=0)])
    # A mask's points name its first and its last pixel, not the edges around them.
    return np.trunc(corners) + np.array([0, 0, 1, 1]) if shape.kind == "mask" else corners


def _annotate(sample: RawSample, entries: Sequence[Any], log: Log) -> Clicked:
    """Adds a sample's objects. Shapes with the same label and group are one object."""
    file, clicks = sample.source, []
    groups: dict[object, Annotation] = {}
    for row, entry in enumerate(entries, 1):
        entry = entry if isinstance(entry, dict) else {}
        try:
            shape = _shape(entry, row)
            if shape.kind == "mask" and not any(mask_bounds(_patch(shape))):
                raise ShapeError("its mask is empty")
        except ShapeError as error:
            log.add("bad_shape", file, str(error), "left out", row)
            continue
        log.pass_over(file, (f"shapes.{key}" for key in filled_keys(entry, _SHAPE_KEYS)))
        written, group = entry.get("label"), entry.get("group_id")
        label = "" if written is None else as_name(written)
        if shape.kind == "point":
            x, y = shape.points[0].tolist()
            clicks.append(Click(label, x, y, row, None if group is None else as_name(group)))
            continue
        if label in (_IGNORE, _BACKGROUND):
            log.note(f"Shapes labelled {label} are only drawn in the mask, and have no box.")
            groups[row] = Annotation(None, None, row, (), [shape._replace(erases=label != _IGNORE)])
            continue
        key = row if group is None else (label, as_name(group))
        parts = [*(groups[key].shape if key in groups else []), shape]
        corners = np.array([_bounds(part) for part in parts])
        box = [*corners[:, :2].min(axis=0).tolist(), *corners[:, 2:].max(axis=0).tolist()]
        if len(parts) > 1:
            log.note("Shapes with the same label and group_id are one object, with one box.")
        ticked = entry["flags"] if isinstance(entry.get("flags"), dict) else {}
        flags = tuple(flag for flag in _FLAGS if is_true(entry.get(flag) or ticked.get(flag)))
        is_written = len(parts) == 1 and shape.kind == "rectangle"
        points = (
            RawPoints(corners=[*shape.points.flat])
            if shape.is_oriented and len(parts) == 1
            else None
        )
        fixed_format = None if is_written else "xyxy"
        groups[key] = Annotation(box, label, parts[0].row, flags, parts, fixed_format, points)
    sample.objects = list(groups.values())
    return Clicked(
        sample, clicks, {k[1]: at for at, k in enumerate(groups) if isinstance(k, tuple)}
    )


def _paint(
    objects: Sequence[tuple[int, Any, int]], height: int, width: int, _: Callable[[int, str], None]
) -> np.ndarray:
    """Draws the mask. Later shapes cover earlier ones, and an outline belongs to its shape."""
    canvas = Image.new("I", (width, height))
    draw = ImageDraw.Draw(canvas)
    layers = [(value, shape) for value, shapes, _row in objects for shape in shapes]
    for value, shape in sorted(layers, key=lambda layer: layer[1].row):
        value, box = 0 if shape.erases else value, _bounds(shape).tolist()
        if shape.kind == "polygon":
            draw.polygon(shape.points.ravel().tolist(), fill=value)
        elif shape.kind == "mask":
            draw.bitmap((int(box[0]), int(box[1])), Image.fromarray(_patch(shape)), fill=value)
        else:
            (draw.ellipse if shape.kind == "circle" else draw.rectangle)(box, fill=value)
    return np.asarray(canvas)


def _embedded_bytes(texts: TextFiles, file: str) -> bytes:
    document = read_json(texts, file)
    return _decoded(document.get("imageData") if isinstance(document, dict) else "")


def _sample(search: Search, file: str) -> Clicked | None:
    document = read_json(search.texts, file)
    if not isinstance(document, dict) or not isinstance(document.get("shapes"), list):
        raise FileError(file, 'has no "shapes" list, as a LabelMe file must', "Export it again.")
    search.log.pass_over(file, filled_keys({"flags": document.get("flags")}, ()))
    written = as_name(document.get("imagePath") or stem_of(file))
    declared = declared_size(document.get("imageHeight"), document.get("imageWidth"))
    sample = RawSample("", file, [], declared)
    clicked = _annotate(sample, document["shapes"], search.log)
    on_disk = search.finder.beside(file) or search.finder.matches(written, file)
    if document.get("imageData") and not on_disk:
        sample.name = join(folder_of(file), name_of(written.replace("\\", "/")))
        header = read_header(_decoded(document["imageData"]), file)
        sample.embedded = ImageFile(file, header, partial(_embedded_bytes, search.texts, file))
    else:
        sample.name = search.image_for(file, written) or ""
    return clicked if sample.name else None


def read(search: Search, files: Sequence[str]) -> Found:
    samples: list[RawSample] = []
    clicked: list[Clicked] = []
    usable = []
    for file in progress(files, "Reading annotations"):
        try:
            clicked += filter(None, [_sample(search, file)])
            usable.append(file)
        except FileError as error:
            images = search.finder.beside(file)[:1]
            action = "its image is kept as unlabelled" if images else "not read"
            search.log.fail("unreadable_file", error, action)
            samples += [RawSample(image, file, is_annotated=False) for image in images]
    if not usable:
        return Found("labelme", [])
    samples += [each.sample for each in clicked]
    samples = sorted(samples + search.unannotated(samples), key=lambda sample: sample.name)
    kinds = {shape.kind for sample in samples for each in sample.objects for shape in each.shape}
    classes = given_classes(search.options, search.log) or []
    classes = [name for name in classes if name not in (_IGNORE, _BACKGROUND)]
    flags = _FLAGS if any(each.flags for sample in samples for each in sample.objects) else ()
    paint = _paint if kinds - {"rectangle"} else None
    found = Found("labelme", samples, classes, "xyxy", flags, usable, paint)
    # Beside shapes, a lone point is more often a slip of the mouse than an object.
    join_points(found, clicked, search.log, keeps_strays=not kinds)
    return found
