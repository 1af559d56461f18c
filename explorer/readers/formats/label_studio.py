"""Label Studio's JSON and JSON-MIN. Coordinates are percentages of the image."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np

from explorer.base.limits import MAX_IMAGE_PIXELS
from explorer.base.problems import FileError
from explorer.base.progress import progress
from explorer.base.wording import brief, some
from explorer.data.bounds import corners_of
from explorer.data.names import split_along
from explorer.data.pixels import resize_nearest
from explorer.readers.files.text import as_name, declared_size, number
from explorer.readers.formats.json_formats import files_of
from explorer.readers.formats.label_studio_tasks import SHAPE_KINDS, Task, read_tasks
from explorer.readers.raw import shapes
from explorer.readers.raw.class_lists import declared_classes
from explorer.readers.raw.loose_points import Click, Clicked, join_points
from explorer.readers.raw.raw_samples import Annotation, Found, RawPoints, RawSample, Search

_TAGS = ("choices", "taxonomy")
Entry = dict[str, Any]


def candidates(search: Search) -> list[str]:
    return files_of(search, "label_studio")


def _brush_runs(rle: Any, count: int) -> tuple[np.ndarray, np.ndarray]:
    """Whether each run of a packed RGBA picture is set, and its length.

    The bits hold: the count of values, a value's width, four widths for lengths, and then runs
    that either repeat one value or list several.
    """
    try:
        bits, at = format(int.from_bytes(bytes(list(rle)), "big"), f"0{8 * len(rle)}b"), 0
    except (TypeError, ValueError):
        raise shapes.ShapeError("its brush strokes are not bytes") from None

    def take(width: int) -> int:
        nonlocal at
        if (at := at + width) > len(bits):
            raise shapes.ShapeError("its brush strokes are cut short")
        return int(bits[at - width : at], 2)

    if take(32) != count:
        raise shapes.ShapeError("its brush strokes do not have the image's size")
    value_width, length_widths = take(5) + 1, [take(4) + 1 for _ in range(4)]
    values, lengths, filled = [], [], 0
    while filled < count:
        repeats, length = take(1), min(take(length_widths[take(2)]) + 1, count - filled)
        values += [take(value_width) >= 128 for _ in range(1 if repeats else length)]
        lengths += [length] if repeats else [1] * length
        filled += length
    return np.array(values), np.array(lengths, np.int32)


def _brushed(
    runs: tuple[np.ndarray, np.ndarray], size: tuple[int, int], *wanted: int
) -> np.ndarray:
    return resize_nearest(np.repeat(*runs).reshape(*size, 4)[..., 3], *wanted)


def _fractions(value: Entry, *keys: str) -> np.ndarray:
    values = np.array([number(value.get(key)) for key in keys]) / 100
    if not (np.abs(values) < 1e6).all():
        raise shapes.ShapeError(f"its {', '.join(keys)} are not all finite numbers")
    return values


def _object(kind: str, value: Entry, size: tuple[int, int] | None, plain: Annotation) -> Annotation:
    degrees = _fractions(value, "rotation")[0] * 100 % 360 if value.get("rotation") else 0
    if kind == "rectangle" and not degrees:
        box = _fractions(value, "x", "y", "width", "height").tolist()
        return plain._replace(box=box, fixed_format=None)
    if kind == "polygon":
        listed = value["points"] if isinstance(value.get("points"), list) else []
        if len(listed) < 3 or not all(isinstance(p, list) and len(p) == 2 for p in listed):
            raise shapes.ShapeError("its polygon is not three or more pairs of numbers")
        outline = np.array([[number(x), number(y)] for x, y in listed]) / 100
        return plain._replace(box=shapes.bounds([outline]), shape=[outline.ravel()])
    if size is None or min(size) < 1 or size[0] * size[1] > MAX_IMAGE_PIXELS:
        raise shapes.ShapeError("it has no usable original_width and original_height")
    scale = np.array(size[::-1])  # angles are true only in pixels
    if kind == "brush":
        shape = partial(_brushed, _brush_runs(value.get("rle"), 4 * size[0] * size[1]), size)
        box = (shapes.mask_bounds(shape(*size)) / np.tile(scale, 2)).tolist()
        return plain._replace(box=box, shape=shape)
    if kind == "ellipse":
        centre, radii = _fractions(value, "x", "y", "radiusX", "radiusY").reshape(2, 2) * scale
        outline = shapes.ellipse(centre, radii, degrees) / scale
        return plain._replace(box=shapes.bounds([outline]), shape=[outline.ravel()])
    start, sides = _fractions(value, "x", "y", "width", "height").reshape(2, 2) * scale
    corners = (
        shapes.turned(corners_of(np.r_[start, start + sides][None])[0], degrees, start) / scale
    )
    return plain._replace(box=shapes.bounds([corners]), points=RawPoints(corners=[*corners.flat]))


def _names(value: Entry, *keys: str) -> list[str]:
    listed: list[Any] = next((value[key] for key in keys if isinstance(value.get(key), list)), [])
    return [as_name(each[-1] if isinstance(each, list) and each else each) for each in listed]


def _class_names(tasks: Sequence[Task]) -> dict[tuple[str, str], str]:
    """Returns "control: name" for each class name that several controls share."""
    controls = defaultdict(set)
    for result in (result for task in tasks for result in task.results or ()):
        kind = as_name(result.get("type"))
        for name in _names(result["value"], kind) if kind in _TAGS else ():
            controls[name].add(as_name(result.get("from_name")))
    return {
        (control, name): f"{control}: {name}"
        for name, owners in controls.items()
        for control in owners
        if len(owners) > 1
    }


def _choose_control(search: Search, tasks: Sequence[Task]) -> str | None:
    """Returns the control that label= names, or None if all controls give labels."""
    results = (result for task in tasks for result in task.results or ())
    controls = sorted({as_name(r.get("from_name")) for r in results if r.get("type") in _TAGS})
    given = search.options.label
    if isinstance(given, str) and given in controls:
        search.log.decide(
            "label", given, f"The labels are those of {given}.", controls, noted=False
        )
        return given
    if len(controls) > 1:
        why = f"The labels are the choices of {some(controls)} together."
        search.log.decide("label", None, why, controls)
    return None


class _TaskReader:
    def __init__(self, search: Search, tasks: Sequence[Task]) -> None:
        self.search, self.log = search, search.log
        self.control = _choose_control(search, tasks)
        self.class_names = {} if self.control else _class_names(tasks)

    def _image(self, task: Task) -> str | None:
        written = task.image
        if not self.search.finder.matches(written, task.file):
            # An uploaded file's name gains a random beginning.
            written = re.sub(r"(?<=/)[0-9a-f]{8}-(?=[^/]*$)", "", written)
        return self.search.finder.find(written, task.file, self.log, task.row)

    def read(self, task: Task) -> Clicked | None:
        if not (path := self._image(task)):
            return None
        file, row = task.file, task.row
        sample = RawSample(path, file, [], None, row, split_along(file), source_id=task.id)
        if task.results is None:
            what, action = f"{path} was skipped or is not yet labelled", "kept as unlabelled"
            self.log.add("missing_annotation", file, what, action, row, path)
            sample.is_annotated = False
            return Clicked(sample, [], {})
        # A region is one result, or several with one id: its shape, its labels, its attributes.
        regions: dict[Hashable, list[Entry]] = {}
        for at, result in enumerate(task.results):
            regions.setdefault(as_name(result.get("id") or at), []).append(result)
        clicks: list[Click] = []
        groups: dict[Hashable, int] = {}
        sample.label = ()
        for id, parts in regions.items():
            try:
                count = len(sample.objects)
                self._region(sample, parts, clicks)
                groups.update({id: count} if len(sample.objects) > count else {})
            except shapes.ShapeError as error:
                self.log.add("bad_shape", file, f"on {path}, {error}", "left out", row, path)
        return Clicked(sample, clicks, groups)

    def _region(self, sample: RawSample, parts: list[Entry], clicks: list[Click]) -> None:
        kinds = {as_name(part.get("type")).lower().removesuffix("labels"): part for part in parts}
        kind = next((each for each in kinds if each in SHAPE_KINDS), None)
        if kind is None and (tags := sorted(kinds.keys() & _TAGS)):
            for tag in tags:
                control = as_name(kinds[tag].get("from_name"))
                if self.control in (None, control):
                    names = _names(kinds[tag]["value"], tag)
                    names = [self.class_names.get((control, name), name) for name in names]
                    sample.label = tuple(dict.fromkeys([*sample.classes, *names]))
            return
        others = kinds.keys() - ({kind, ""} if kind else set())
        self.log.pass_over(
            sample.source, (f"results of type {brief(each)}" for each in sorted(others))
        )
        if kind is None:
            return
        result, row = kinds[kind], sample.row or 0
        names = [n for part in parts for n in _names(part["value"], f"{kind}labels", "labels")]
        if len(set(names)) > 1:
            self.log.pass_over(sample.source, ["a region's further labels"])
        size = declared_size(result.get("original_height"), result.get("original_width"))
        sample.declared = sample.declared or size
        if kind == "keypoint":
            x, y = _fractions(result["value"], "x", "y").tolist()
            parent = as_name(result["parentID"]) if result.get("parentID") else None
            clicks.append(Click(next(iter(names), "point"), x, y, row, parent))
        else:
            plain = Annotation(None, next(iter(names), "object"), row, (), None, "rel_xyxy")
            sample.objects.append(_object(kind, result["value"], size, plain))


def read(search: Search, files: Sequence[str]) -> Found:
    paint = partial(shapes.paint_shapes, relative=True)
    found = Found("label_studio", [], box_format="rel_xywh", paint=paint, relative_points=True)
    tasks: list[Task] = []
    for file in files:
        try:
            tasks += read_tasks(search, file)
            found.files.append(file)
        except FileError as error:
            search.log.fail("unreadable_file", error)
    reader = _TaskReader(search, tasks)
    images = list(filter(None, map(reader.read, progress(tasks, "Reading tasks"))))
    found.samples = [image.sample for image in images]
    join_points(found, images, search.log, keeps_strays=True)
    found.settle_tags()
    declared_classes(search, found)
    return found
