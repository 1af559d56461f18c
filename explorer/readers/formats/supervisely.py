"""Supervisely: meta.json lists the classes, and each dataset has img/NAME and ann/NAME.json."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterable, Sequence
from typing import Any

from explorer.base.problems import FileError
from explorer.base.progress import progress
from explorer.base.wording import brief
from explorer.data.names import fold, folder_of, join, name_of, split_name, stem_of
from explorer.readers.files.documents import as_dict, dicts_in, read_json
from explorer.readers.files.text import as_name, declared_size, is_true
from explorer.readers.files.tree import Tree
from explorer.readers.formats import supervisely_shapes as geometry
from explorer.readers.formats.csv_layout import flag_named
from explorer.readers.formats.json_formats import folders_of
from explorer.readers.raw import shapes
from explorer.readers.raw.class_lists import declared_classes
from explorer.readers.raw.loose_points import Click, Clicked, join_points, point_object
from explorer.readers.raw.raw_samples import Annotation, Found, RawSample, Search

_META = "meta.json"
_RENDERINGS = ("masks_machine", "masks_human", "masks_instances")
_SPLITS = ("train", "val", "test")

Entry = dict[str, Any]


def candidates(search: Search) -> list[str]:
    is_whole = any(name_of(file) == _META for file in search.named or ())
    files = folders_of(search.unnamed() if is_whole else search, "supervisely")
    return [file for file in files if name_of(file) not in (_META, "key_id_map.json")]


def renderings(tree: Tree) -> set[str]:
    """The masks that an export draws from the annotations. Their ids are not meta.json's."""
    suspects = [path for path in tree.images if "masks_" in path]
    annotated = {folder_of(file) for file in tree.with_suffix("json")} if suspects else set()
    return {
        path
        for path in suspects
        for name in _RENDERINGS
        if f"/{name}/" in f"/{path}" and path[: path.rindex(f"{name}/")] + "ann" in annotated
    }


def _meta_files(search: Search, files: Iterable[str]) -> list[str]:
    """The nearest meta.json above each folder of annotations. Datasets may be nested."""
    found: dict[str, None] = {}
    for folder in sorted(set(map(folder_of, files))):
        places = (posixpath.normpath(join(folder, "../" * up + _META)) for up in range(7))
        places = (place for place in places if place.count("../") <= 1)
        if meta := next((p for p in places if os.path.isfile(search.root / p)), None):
            found[meta] = None
    return list(found)


def _tags(entry: Entry) -> list[tuple[str, Any]]:
    """Each tag's name and value. Early versions list only the names."""
    listed = entry["tags"] if isinstance(entry.get("tags"), list) else []
    tags = (tag if isinstance(tag, dict) else {"name": tag} for tag in listed)
    return [(as_name(tag.get("name")), tag.get("value")) for tag in tags]


class _ProjectReader:
    def __init__(self, search: Search) -> None:
        self.search, self.log = search, search.log
        self.found = Found("supervisely", [], box_format="xyxy", paint=shapes.paint_shapes)
        self.classes: dict[str, Entry] = {}
        self.tag_order: list[str] = []
        self.images: list[tuple[Clicked, list[tuple[str, Any]]]] = []  # each with its tags
        self._photos = set(search.photos)

    def read_meta(self, file: str) -> None:
        meta = as_dict(read_json(self.search.texts, file))
        self.search.tree.add([file])
        self.found.files.append(file)
        self.tag_order += [name for name, _ in _tags(meta)]
        for entry in dicts_in(meta.get("classes")):
            if entry.get("title") is None:
                continue
            self.classes.setdefault(as_name(entry.get("title")), entry)
            names = geometry.node_names(entry)
            self.found.keypoint_names += [
                name for name in names.values() if name not in self.found.keypoint_names
            ]
            for edge in dicts_in(as_dict(entry.get("geometry_config")).get("edges")):
                ends = [names.get(as_name(edge.get(end)), "") for end in ("src", "dst")]
                self.found.skeleton.append((ends[0], ends[1]))

    def read_image(self, file: str) -> None:
        path: str | None = join(folder_of(folder_of(file)), f"img/{stem_of(file)}")
        if path not in self._photos:
            path = self.search.image_for(file, stem_of(file))
        if path is None:
            return
        self.found.samples.append(sample := RawSample(path, file))
        try:
            document = as_dict(read_json(self.search.texts, file))
            document = as_dict(document.get("annotation")) or document  # as the API gives it
            if not isinstance(document.get("objects"), list):
                what = 'has no "objects" list, as a Supervisely file must'
                raise FileError(file, what, "Export it again.")
        except FileError as error:
            self.log.fail("unreadable_file", error, "its image is kept as unlabelled")
            sample.is_annotated = False
            return
        size = as_dict(document.get("size"))
        sample.declared = declared_size(size.get("height"), size.get("width"))
        clicks: list[Click] = []
        for row, entry in enumerate(document["objects"], 1):
            try:
                self._add_object(sample, as_dict(entry), row, clicks)
            except shapes.ShapeError as error:
                self.log.add("bad_shape", file, str(error), "left out", row)
        self.found.files.append(file)
        self.images.append((Clicked(sample, clicks, {}), _tags(document)))

    def _add_object(self, sample: RawSample, entry: Entry, row: int, clicks: list[Click]) -> None:
        label = "" if entry.get("classTitle") is None else as_name(entry["classTitle"])
        declared = self.classes.get(label, {})
        kind = as_name(entry.get("geometryType") or entry.get("shape") or declared.get("shape", ""))
        kind = kind if kind not in ("", "any") else geometry.kind_of(entry)
        flags = []
        for name, value in _tags(entry):
            if not (flag := flag_named(name)):
                self.log.pass_over(sample.source, [f"object tag {brief(name)}"])
            elif value is None or is_true(value):
                flags.append(flag)
        if kind == "point":
            x, y = geometry.exterior(entry, 1)[0].tolist()
            clicks.append(Click(label, x, y, row))
        elif kind == "graph":
            nodes = geometry.nodes(entry, geometry.node_names(declared), row)
            sample.objects.append(point_object(nodes, label, "xyxy", row)._replace(flags=(*flags,)))
        else:
            box, raster = geometry.area(kind, entry)
            shape = raster and shapes.Layers([shapes.Layer(raster, row)])
            sample.objects.append(Annotation(box, label, row, (*flags,), shape, "xyxy"))

    def _label_images(self) -> None:
        """Reads splits and classes from tags.

        In data with objects, a tag with a value is skipped.
        """
        has_objects = any(sample.objects for sample in self.found.samples)
        names = {name for _, tags in self.images for name, _ in tags}
        is_one_tag = len({name for name in names if split_name(name) not in _SPLITS}) == 1
        # Among other classes, "train" alone is more likely the vehicle.
        has_splits = has_objects or len({*map(split_name, names)} & {*_SPLITS}) > 1
        for (sample, *_), tags in self.images:
            classes = []
            for name, value in tags:
                split = split_name(as_name(value) if fold(name) == "split" else name)
                if split in _SPLITS and (has_splits or value is not None):
                    sample.split = split
                elif value is None:
                    classes.append(name)
                elif has_objects:
                    self.log.pass_over(sample.source, [f"tag {brief(name)}"])
                else:
                    classes.append(as_name(value) if is_one_tag else f"{name}: {as_name(value)}")
            sample.label = tuple(dict.fromkeys(classes))

    def finish(self) -> Found:
        found = self.found
        join_points(found, [image for image, _ in self.images], self.log, keeps_strays=True)
        self._label_images()
        found.settle_tags()
        if self.classes or self.tag_order:
            tags = {name for sample in found.samples for name in sample.classes}
            listed = [*filter(tags.__contains__, self.tag_order), *sorted(tags)]
            found.classes = list(
                dict.fromkeys([*(self.classes if found.box_format else ()), *listed])
            )
        flags = {flag for sample in found.samples for each in sample.objects for flag in each.flags}
        found.flag_names = tuple(sorted(flags))
        return found


def read(search: Search, files: Sequence[str]) -> Found:
    reader = _ProjectReader(search)
    for file in _meta_files(search, files):
        try:
            reader.read_meta(file)
        except FileError as error:
            search.log.fail("unreadable_file", error, "not read")
    for file in progress(files, "Reading annotations"):
        reader.read_image(file)
    if not reader.images:
        return Found("supervisely", [])
    found = reader.finish()
    found.samples += search.unannotated(found.samples)
    if search.options.classes is not None:
        declared_classes(search, found)
    return found
