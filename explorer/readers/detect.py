"""Works out which reader understands a dataset's files."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from typing import Any

from explorer.base.files import PathLike
from explorer.base.problems import FileError, LoadError, Log, Problem
from explorer.base.wording import some
from explorer.data.dataset import Dataset
from explorer.data.names import fold, split_along, suffix_of
from explorer.readers.assemble import assemble
from explorer.readers.formats import (
    coco,
    createml,
    csv_boxes,
    cvat,
    folders,
    label_studio,
    label_table,
    labelme,
    object_lines,
    run_lengths,
    supervisely,
    tfrecord,
    via,
    voc,
    yolo,
)
from explorer.readers.masks.pairing import Pairing
from explorer.readers.memory import npz
from explorer.readers.raw.options import LoadOptions
from explorer.readers.raw.raw_samples import Found, Search
from explorer.readers.sources import searches
from explorer.readers.unread import mention_unread

# In order of preference. Each has `candidates(search)` and `read(search, files)`.
_READERS: dict[str, Any] = {
    "coco": coco,
    "voc": voc,
    "yolo": yolo,
    "labelme": labelme,
    "csv": csv_boxes,
    "tfrecord": tfrecord,
    "cvat": cvat,
    "label_studio": label_studio,
    "createml": createml,
    "via": via,
    "supervisely": supervisely,
    "dota": object_lines.DOTA,
    "kitti": object_lines.KITTI,
}
# If no file of these formats can be used, the images open alone, and the fault is a problem.
_FALL_BACK_TO_IMAGES = ("cvat", "label_studio", "createml", "via", "supervisely", "dota", "kitti")
# A table may only repeat, or add to, what mask files or class folders say.
_TABLE_READERS: dict[str, Any] = {"run_lengths": run_lengths, "table": label_table}
_PET_TRIMAP = re.compile(r"annotations/trimaps/|trimaps/[a-z_]+_\d+\.png")
_ARCHIVES = ("zip", "tar", "gz", "tgz", "7z", "rar")


def _read_annotations(search: Search, readers: dict[str, Any]) -> Found | None:
    """Reads the first format that covers most of the images, or else the one that covers most."""
    asked = search.options.format
    attempts: list[tuple[Found, Log]] = []
    unread = []
    for format, reader in readers.items():
        attempt = replace(search, log=Log())
        if asked not in (None, format) and (asked, format) != ("oxford_pets", "voc"):
            continue
        if not (files := reader.candidates(attempt)):
            search.log.extend(attempt.log)
            continue
        if any(2 * len(found.samples) > len(search.photos) for found, _ in attempts):
            unread.append(format)
        else:
            attempts.append((reader.read(attempt, files), attempt.log))
    if not attempts:
        return None
    best, _ = max(attempts, key=lambda each: (len(each[0].samples), len(each[0].files)))
    for found, log in attempts:
        if found is best or log.failures:
            search.log.extend(log)
        elif found.samples:
            unread.append(found.format)
    if unread:
        why = f"Read as {best.format}, though there are {some(unread)} files too."
        search.log.decide("format", best.format, why, unread)
    return best if best.samples or best.files or search.log.failures else None


def _repeats_folders(table: Found, classes: Found) -> bool:
    own = {sample.name: sample.label for sample in classes.samples}
    pairs = {(sample.label, own[sample.name]) for sample in table.samples if own.get(sample.name)}
    return 1 < len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs})


def _read_either_table(search: Search) -> Found | None:
    """Tries run lengths first, since such a table would also pass for one of labels."""
    readings = (_read_annotations(search, {name: each}) for name, each in _TABLE_READERS.items())
    return next(filter(None, readings), None)


def _read_tables(search: Search, pairing: Pairing) -> Found | None:
    """Reads a table of labels or runs, if it was asked for or adds to what the folders say."""
    options = search.options
    if search.named or options.label or options.format in _TABLE_READERS:
        return _read_either_table(search)
    if pairing.masks or options.format or not search.documents("csv", "tsv", "jsonl"):
        return None
    attempt = replace(search, log=Log())
    found = _read_either_table(attempt)
    if not found or not found.samples:
        for error in attempt.log.failures:
            search.log.fail("unreadable_file", error, "not read")
        for decision in attempt.log.decisions if not attempt.log.failures else ():
            search.log.enter(decision)
        return None
    plain = folders.read_folders(replace(search, log=Log()))
    splits = {split_along(sample.name) for sample in found.samples}
    is_slight = 2 * len(found.samples) < sum(split_along(p) in splits for p in search.photos)
    is_guess = any(each.argument == "label" and each.noted for each in attempt.log.decisions)
    has_classes = plain.format == "class_folders"
    if is_slight or (has_classes and (is_guess or _repeats_folders(found, plain))):
        reason = "few of the images are in it" if is_slight else "the folders give the classes"
        why = f"No labels are taken from {some(found.files)}, since {reason}."
        search.log.decide("format", plain.format, why, [found.format])
        return None
    search.log.extend(attempt.log)
    return found


def _find(search: Search, pairing: Pairing) -> Found | None:
    asked = search.options.format
    found = _read_annotations(search, _READERS) or _read_tables(search, pairing)
    if (found and found.samples) or search.named is not None:
        return found
    if pairing.masks and (asked not in {*_READERS, *_TABLE_READERS} or asked == "voc"):
        return folders.read_pairs(search, pairing)
    if found and asked is None and found.format in _FALL_BACK_TO_IMAGES:
        found = None
    if found or asked not in (None, "images", "class_folders"):
        return found
    return folders.read_folders(search)


def _dialect(found: Found, pairing: Pairing, asked: str | None) -> str:
    """The format's name: that of a well-known dataset, where the mask paths show one."""
    mask = fold(next(iter(pairing.masks.values()), ""))
    if asked in ("cityscapes", "oxford_pets"):
        return asked
    if found.format == "image_mask_pairs" and ("gtfine" in mask or "gtcoarse" in mask):
        return "cityscapes"
    if found.format in ("voc", "image_mask_pairs") and _PET_TRIMAP.search(mask):
        return "oxford_pets"
    if found.format == "image_mask_pairs" and "segmentationclass" in mask:
        return "voc"
    return found.format


def _empty_source(search: Search) -> Problem | None:
    """The problem of an empty file, if that is the one file that the user named."""
    empty = (each for each in search.log.problems if each.kind == "empty_file")
    return next((each for each in empty if search.named == [each.file]), None)


def _nothing_usable(source: PathLike, search: Search) -> LoadError:
    log = search.log
    log.decide("format", search.options.format, "Nothing could be read.")
    log.decide("images", None, "No image with usable annotations was found.")
    search.texts.report(log)
    if not log.failures:
        return LoadError(_why_nothing(source, search), log.decisions)
    error = log.failures[0]
    remedy = error.remedy
    if search.photos and error.file not in search.photos:
        remedy += ' format="images" or "class_folders" opens the images without it.'
    return FileError(str(search.root / error.file), error.what, remedy, error.row, log.decisions)


def _why_nothing(source: PathLike, search: Search) -> str:
    log, format = search.log, search.options.format
    if problem := _empty_source(search):
        return f"{source} {problem.what}. Export it again, or give the folder of images."
    if problem := next((each for each in log.problems if each.kind.endswith("_image")), None):
        return (
            f"None of the images that {source} describes was found. {problem} "
            "Say where they are with images=."
        )
    if any(suffix_of(file) in _ARCHIVES for file in search.named or ()):
        return f"{source} is an archive. Unpack it, and give the folder."
    detail = f" {log.problems[0]}" if log.problems else ""
    if search.named or format:
        kind = f"{format} data" if format else "annotations in a known format"
        if suffix_of(str(source)) in ("csv", "tsv"):
            detail += " A table needs a column of images, and labels or xmin, ymin, xmax, ymax."
        return f"{source} holds no {kind}.{detail} Give the dataset's folder, or another format=."
    return f"{source} holds no images.{detail} Give a dataset's folder, a file or a glob."


def read_files(source: PathLike, options: LoadOptions) -> tuple[Dataset, Log]:
    for search, pairing in searches(source, options):
        if npz.has_images(search):
            if (data := npz.read_npz(search)) is None:
                break
            mention_unread(search, Found("npz", [], files=list(data.annotation_files)), pairing)
            return data, search.log
        found = _find(search, pairing)
        if found and found.samples:
            if found.masks and not isinstance(options.masks, str | os.PathLike):
                pairing = Pairing(search.photos, found.masks.paths)
            found.format = _dialect(found, pairing, options.format)
            if len(data := assemble(search, found, pairing)):
                mention_unread(search, found, pairing)
                return data, search.log
        is_unknown = any(
            each.kind == "unknown_file" and search.named == [each.file]
            for each in search.log.problems
        )
        if search.log.failures or is_unknown or _empty_source(search):
            break
    raise _nothing_usable(source, search)
