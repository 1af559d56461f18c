"""CVAT for images: boxes, rotated boxes, polygons, ellipses, masks, points, skeletons and tags."""

from __future__ import annotations

import re
from collections.abc import Sequence
from functools import partial
from xml.etree.ElementTree import Element

import numpy as np

from explorer.base.limits import MAX_IMAGE_PIXELS
from explorer.base.problems import FileError
from explorer.base.progress import progress
from explorer.base.wording import brief
from explorer.data.bounds import corners_of
from explorer.data.names import split_along, split_name
from explorer.readers.files.documents import read_xml
from explorer.readers.files.text import (
    as_name,
    declared_size,
    is_filled,
    is_true,
    number,
    whole_number,
)
from explorer.readers.raw import shapes
from explorer.readers.raw.class_lists import declared_classes
from explorer.readers.raw.loose_points import Click, point_object
from explorer.readers.raw.raw_samples import Annotation, Found, RawPoints, RawSample, Search

_SIGN = re.compile(
    r"<(\w+:)?annotations[\s>].*<(\w+:)?(meta|image|track)\b", re.DOTALL | re.IGNORECASE
)
_HOLE = "background"  # the label with which CVAT's manual draws holes

Grouped = tuple[str | None, Annotation]  # with its group_id


def candidates(search: Search) -> list[str]:
    files = search.like(["xml"], _SIGN.search, tries=10)
    return [file for file in files if _SIGN.search(search.texts.peek(file))]


def _numbers(element: Element, *keys: str) -> np.ndarray:
    values = np.array([number(element.get(key)) for key in keys])
    if not (np.abs(values) < 1e9).all():
        raise shapes.ShapeError(f"its {', '.join(keys)} are not all finite numbers")
    return values


def _points(element: Element) -> np.ndarray:
    pairs = [pair.split(",") for pair in element.get("points", "").strip("; ").split(";")]
    points = np.array([[number(value) for value in pair] for pair in pairs if len(pair) == 2])
    if len(points) < len(pairs) or not (np.abs(points) < 1e9).all():
        raise shapes.ShapeError("its points are not pairs of numbers")
    return points


def _rotation(element: Element) -> float:
    return float(_numbers(element, "rotation")[0]) if element.get("rotation") else 0


def _paste(runs: np.ndarray, box: Sequence[int], height: int, width: int) -> np.ndarray:
    """Draws a mask from runs that go along the rows of its own box, starting with background."""
    left, top, right, bottom = box
    patch = np.repeat(np.arange(len(runs)) % 2 == 1, runs).reshape(bottom - top, right - left)
    return shapes.pasted(patch, left, top, height, width)


def _mask(element: Element, plain: Annotation) -> Annotation:
    left, top, width, height = map(int, _numbers(element, "left", "top", "width", "height"))
    runs = np.array([number(run) for run in element.get("rle", "").split(",")])
    is_whole = (runs >= 0).all() and (np.floor(runs) == runs).all() and min(width, height) > 0
    if not is_whole or runs.sum() != width * height or width * height > MAX_IMAGE_PIXELS:
        raise shapes.ShapeError("its RLE counts do not add up to its size")
    box = [left, top, left + width, top + height]
    return plain._replace(box=box, shape=partial(_paste, runs.astype(np.int32), box))


def _outlined(outline: np.ndarray, plain: Annotation) -> Annotation:
    if len(outline) < 3:
        raise shapes.ShapeError("a polygon has fewer than three points")
    return plain._replace(box=shapes.bounds([outline]), shape=[outline.ravel()])


def _box(element: Element, plain: Annotation) -> Annotation:
    if not (degrees := _rotation(element)) % 360:
        box = [number(element.get(key)) for key in ("xtl", "ytl", "xbr", "ybr")]
        return plain._replace(box=box, fixed_format=None)
    upright = corners_of(_numbers(element, "xtl", "ytl", "xbr", "ybr")[None])[0]
    corners = shapes.turned(upright, degrees, upright.mean(axis=0))
    return plain._replace(box=shapes.bounds([corners]), points=RawPoints(corners=[*corners.flat]))


def _visibility(element: Element) -> int:
    return 0 if is_true(element.get("outside")) else 1 if is_true(element.get("occluded")) else 2


def _dotted(element: Element, plain: Annotation) -> Annotation:
    clicks = [
        Click(as_name(part.get("label", "")), x, y, 0, None, _visibility(part))
        for part in ([element] if element.tag == "points" else element.findall("points"))
        for x, y in _points(part).tolist()
    ]
    if not clicks:
        raise shapes.ShapeError("a skeleton has no points")
    own = point_object(clicks, str(plain.label), "xyxy", plain.row)._replace(flags=plain.flags)
    assert own.points is not None
    return own._replace(points=own.points._replace(names=())) if element.tag == "points" else own


def _object(element: Element, row: int) -> Annotation:
    flags = ("occluded",) if is_true(element.get("occluded")) else ()
    plain = Annotation(None, as_name(element.get("label", "")), row, flags, None, "xyxy")
    match element.tag:
        case "box":
            return _box(element, plain)
        case "polygon":
            return _outlined(_points(element), plain)
        case "ellipse":
            centre, radii = _numbers(element, "cx", "cy", "rx", "ry").reshape(2, 2)
            return _outlined(shapes.ellipse(centre, radii, _rotation(element)), plain)
        case "mask":
            return _mask(element, plain)
        case "points" | "skeleton":
            return _dotted(element, plain)
    raise shapes.ShapeError(f"a {brief(element.tag)} shape has no area in the image")


def _layered(each: Annotation, element: Element) -> Annotation:
    if each.shape is None:
        return each
    z_order = whole_number(element.get("z_order")) or 0
    layer = shapes.Layer(each.shape, z_order, str(each.label).lower() == _HOLE)
    return each._replace(shape=shapes.Layers([layer]))


def _join_parts(grouped: Sequence[Grouped]) -> list[Grouped]:
    """Joins shapes with one group and label into one object, and cuts the holes out."""
    holes = [each.shape[0] for _, each in grouped if each.shape and each.shape[0].is_hole]
    objects: dict[object, Grouped] = {}
    for at, (group, each) in enumerate(grouped):
        if each.shape and each.shape[0].is_hole:
            continue
        key = at if group in (None, "0") or each.points else (group, each.label)
        if key in objects:
            first = objects[key][1]
            corners = np.array([first.box, each.box])
            box = [*corners[:, :2].min(axis=0).tolist(), *corners[:, 2:].max(axis=0).tolist()]
            parts = shapes.Layers([*(first.shape or ()), *(each.shape or ())])
            flags = first.flags or each.flags
            each = first._replace(box=box, flags=flags, shape=parts or None, fixed_format="xyxy")
        objects[key] = (group, each)
    for _, each in objects.values():
        if each.shape:
            each.shape.extend(holes)
    return list(objects.values())


def _join_groups(grouped: Sequence[Grouped]) -> list[Annotation]:
    """Gives keypoints to the object that they are grouped with."""
    objects = dict(enumerate(each for _, each in grouped))
    hosts = {group: at for at, (group, each) in enumerate(grouped) if not each.points}
    for at, (group, each) in enumerate(grouped):
        if (
            group in (None, "0")
            or group not in hosts
            or not (each.points and each.points.keypoints)
        ):
            continue
        host, values, names = objects[hosts[group]], each.points.keypoints, each.points.names
        names = names or ((str(each.label),) if len(values) == 3 else ())
        if earlier := host.points:
            if not (names and earlier.names) or set(names) & set(earlier.names):
                continue
            values, names = [*(earlier.keypoints or ()), *values], earlier.names + names
        objects[hosts[group]] = host._replace(points=RawPoints(values, names))
        del objects[at]
    return list(objects.values())


def _sample(search: Search, file: str, image: Element, row: int) -> RawSample | None:
    if not (path := search.finder.find(image.get("name", ""), file, search.log, row)):
        return None
    subset = image.get("subset", "default")
    split = split_along(file) if subset in ("default", "") else split_name(subset)
    declared = declared_size(image.get("height"), image.get("width"))
    sample = RawSample(path, file, [], declared, row, split, source_id=_image_id(image))
    sample.label = tuple(as_name(tag.get("label", "")) for tag in image.findall("tag"))
    grouped = []
    for element in image:
        filled = (each for each in element.iter("attribute") if is_filled(each.text))
        search.log.pass_over(file, (f"attribute {each.get('name')}" for each in filled))
        try:
            if element.tag != "tag":
                grouped.append((element.get("group_id"), _layered(_object(element, row), element)))
        except shapes.ShapeError as error:
            search.log.add("bad_shape", file, f"on {path}, {error}", "left out", row, path)
    sample.objects = _join_groups(_join_parts(grouped))
    return sample


def _image_id(image: Element) -> int | None:
    written = image.get("id", "")
    return int(written) if re.fullmatch(r"\d{1,18}", written) else None


def _read_labels(root: Element, found: Found) -> None:
    """Reads classes and skeletons. Keypoints are labels with a parent; lines are in an SVG."""
    for label in root.iterfind("meta//labels/label"):
        listed = found.keypoint_names if label.findtext("parent") else found.classes
        if (name := as_name(label.findtext("name") or "")) not in listed:
            listed.append(name)
        parts = re.findall(r"<(?:line|circle)\b([^<>]*)>", label.findtext("svg") or "")
        drawn = [dict(re.findall(r'data-([\w-]+)="([^"]*)"', part)) for part in parts]
        nodes = {each.get("node-id"): as_name(each.get("label-name")) for each in drawn}
        ends = ((each.get("node-from", ""), each.get("node-to", "")) for each in drawn)
        found.skeleton += [(nodes[a], nodes[b]) for a, b in ends if a in nodes and b in nodes]


def read(search: Search, files: Sequence[str]) -> Found:
    found = Found("cvat", [], [], "xyxy", ("occluded",), paint=shapes.paint_shapes)
    for file in files:
        try:
            root = read_xml(search.texts, file)
            if root.find("track") is not None and root.find("image") is None:
                what = 'is in the format "CVAT for video"'
                raise FileError(file, what, 'Export it as "CVAT for images".')
        except FileError as error:
            search.log.fail("unreadable_file", error)
            continue
        _read_labels(root, found)
        for row, image in enumerate(progress(root.findall("image"), "Reading annotations"), 1):
            found.samples += filter(None, [_sample(search, file, image, row)])
        found.files.append(file)
    found.settle_tags()
    used = {each.label for sample in found.samples for each in sample.objects}
    used.update(name for sample in found.samples for name in sample.classes)
    found.classes = [name for name in found.classes if name.lower() != _HOLE or name in used]
    found.skeleton = list(dict.fromkeys(found.skeleton))
    if search.options.classes is not None:
        declared_classes(search, found)
    return found
