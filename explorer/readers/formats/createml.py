"""Apple's Create ML: a JSON list of images. A box is its centre and its size, in pixels."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from explorer.base.problems import FileError
from explorer.base.progress import progress
from explorer.data.names import split_along
from explorer.readers.files.documents import read_json
from explorer.readers.files.text import as_name, filled_keys, number
from explorer.readers.formats.json_formats import files_of
from explorer.readers.raw.class_lists import declared_classes
from explorer.readers.raw.raw_samples import Annotation, Found, RawSample, Search

_SIDES = ("x", "y", "width", "height")


def candidates(search: Search) -> list[str]:
    return files_of(search, "createml")


def _annotate(search: Search, sample: RawSample, listed: Any, row: int) -> None:
    """Adds a sample's annotations: boxes, or for a classifier the names of classes."""
    if isinstance(listed, dict) and "coordinates" in listed:
        listed = [listed]  # Turi Create, whose form this is, allows one without a list
    if not isinstance(listed, list):
        what = f"{sample.name} has no list of annotations"
        search.log.add("bad_row", sample.source, what, "kept as unlabelled", row, sample.name)
        sample.is_annotated = False
        return
    sample.label = tuple(as_name(each) for each in listed if isinstance(each, str))
    for each in listed:
        if isinstance(each, dict) and isinstance(each.get("coordinates"), dict):
            box = [number(each["coordinates"].get(side)) for side in _SIDES]
            label = "" if each.get("label") is None else as_name(each["label"])
            sample.objects.append(Annotation(box, label, row))
            search.log.pass_over(sample.source, filled_keys(each, ("label", "coordinates", "type")))
        elif not isinstance(each, str):
            what = f"an annotation on {sample.name} has no coordinates"
            search.log.add("bad_row", sample.source, what, "left out", row, sample.name)


def _samples(search: Search, file: str) -> list[RawSample]:
    entries = read_json(search.texts, file)
    if not isinstance(entries, list):
        raise FileError(file, "is not a list of images, as a Create ML file is", "Export it again.")
    own_image = search.finder.beside(file) if len(entries) == 1 else []  # as LabelImg saves it
    samples = []
    for row, entry in enumerate(progress(entries, "Reading annotations"), 1):
        entry = {k.lower(): v for k, v in entry.items()} if isinstance(entry, dict) else {}
        written = entry.get("image") or entry.get("imagefilename")
        if len(own_image) == 1:
            sample = RawSample(own_image[0], file)
        elif not isinstance(written, str):
            search.log.add("bad_row", file, "an entry names no image", "left out", row)
            continue
        elif path := search.finder.find(written, file, search.log, row):
            sample = RawSample(path, file, row=row, split=split_along(file))
        else:
            continue
        _annotate(search, sample, entry.get("annotations", entry.get("annotation")), row)
        samples.append(sample)
    return samples


def read(search: Search, files: Sequence[str]) -> Found:
    found = Found("createml", [], box_format="center_xywh")
    for file in progress(files, "Reading annotation files"):
        try:
            found.samples += _samples(search, file)
            found.files.append(file)
        except FileError as error:
            search.log.fail("unreadable_file", error, "not read")
    if all(sample.row is None for sample in found.samples):
        found.samples += search.unannotated(found.samples)
    found.settle_tags()
    declared_classes(search, found)
    return found
