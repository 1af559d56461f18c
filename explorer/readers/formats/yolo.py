"""YOLO: one text file per image, of boxes or polygons, with or without a YAML."""

from __future__ import annotations

from array import array
from collections.abc import Sequence
from functools import partial
from typing import Any

from explorer.base.limits import MAX_CLASSES
from explorer.base.problems import FileError, Log
from explorer.base.progress import progress
from explorer.base.wording import brief, counted
from explorer.data.names import fold, folder_of, is_prose, join, split_folders, stem_of, suffix_of
from explorer.readers.files.text import fields_of, lines_of, number, whole_number
from explorer.readers.formats.object_lines import DOTA, KITTI
from explorer.readers.formats.yolo_config import Config, find_config, has_dense_labels, is_config
from explorer.readers.formats.yolo_rows import LONG, guess_keypoints, guess_rows, read_row
from explorer.readers.raw import shapes
from explorer.readers.raw.class_lists import (
    find_legends,
    given_classes,
    is_class_list,
    note_legend,
)
from explorer.readers.raw.raw_samples import Annotation, DeclaredMasks, Found, RawSample, Search
from explorer.readers.raw.splits import is_split_list


def _is_label_text(text: str, may_be_pixels: bool) -> bool:
    """Whether a line has a class number and then fractions of the image."""
    for _, line in lines_of(text)[:5]:
        first, *rest = fields_of(line)
        if len(rest) >= 4 and whole_number(first) is not None:
            box = list(map(number, rest[:4]))
            are_fractions = all(abs(n) <= 2 for n in box) and any(number(n) % 1 > 0 for n in rest)
            if are_fractions or (may_be_pixels and len(rest) == 4):
                return True
    return False


def candidates(search: Search) -> list[str]:
    configs = [
        file
        for file in search.documents("yaml", "yml")
        if search.named or is_config(search.texts, file)
    ]
    everywhere = search.unnamed() if configs else search
    may_be_pixels = bool(configs or search.options.box_format)
    files = everywhere.like(["txt"], partial(_is_label_text, may_be_pixels=may_be_pixels))
    # Folders of empty or damaged labels show no sign, but their names match the images.
    if files or configs or search.options.format == "yolo":
        known = set(files)
        rest = (file for file in everywhere.documents("txt") if file not in known)
        asked = search.options.format == "yolo"
        more = [f for f in rest if (asked or "label" in fold(f)) and search.finder.beside(f)]
        if more and not asked:
            theirs = {*DOTA.candidates(everywhere), *KITTI.candidates(everywhere)}
            more = [file for file in more if file not in theirs]
        files += more
    labels = [file for file in files if not _is_something_else(search, file)]
    is_dense = any(has_dense_labels(search.texts, file) for file in configs)
    return labels + configs if labels or is_dense or (search.named and configs) else []


def _is_something_else(search: Search, file: str) -> bool:
    named_so = (
        is_class_list(file)
        or is_split_list(file)
        or is_prose(file)
        or fold(stem_of(file)).startswith("notes")
    )
    return named_so and not search.finder.beside(file)


def _rows(file: str, text: str, log: Log) -> list[Annotation]:
    """A file's objects. `box` holds all of a row's numbers until `_interpret` reads them."""
    objects = []
    for row, line in lines_of(text):
        if line.startswith("#"):
            continue
        first, *rest = fields_of(line)
        label = whole_number(first)
        if len(rest) < 4 or label is None or label < 0:
            what = f"{brief(line)} is not a class number and at least four coordinates"
            log.add("bad_row", file, what, "left out", row)
        elif label >= MAX_CLASSES:
            what = (
                f"class {brief(first)} is above {MAX_CLASSES - 1:,}, the limit for a class number"
            )
            log.add("bad_row", file, what, "left out", row)
        else:
            objects.append(Annotation(array("d", map(number, rest)), label, row))
    return objects


def _row_kind(search: Search, config: Config, rows: Sequence[Sequence[float]]) -> str:
    if not rows:
        return "boxes"
    if kind := search.options.yolo_rows:
        reason = "that was asked for"
    elif search.options.keypoints:
        kind, reason = "keypoints", "keypoints= gives their shape"
    elif config.has_keypoints:
        kind, reason = "keypoints", f"{config.files[0]} has a kpt_shape"
    else:
        kind, reason = guess_rows(rows)
    read_as = {"keypoints": "boxes with keypoints", "oriented": "oriented boxes"}.get(kind, kind)
    why = (
        f"Rows of more than five coordinates ({len(rows):,}) are read as {read_as}, since {reason}."
    )
    search.log.decide("yolo_rows", kind, why)
    return kind


def _keypoint_shape(
    search: Search, config: Config, rows: Sequence[Sequence[float]]
) -> tuple[int, int]:
    given = search.options.keypoints
    count, step = given or config.keypoint_shape or guess_keypoints(rows)
    if given is not False:
        numbers = "x, y and visibility" if step == 3 else "x and y"
        others = [[count * step // n, n] for n in (2, 3) if not count * step % n]
        why = f"A row has {counted(count, 'keypoint')}, as {numbers}."
        is_guess = not (given or config.keypoint_shape)
        search.log.decide("keypoints", [count, step], why, [*others, False], noted=is_guess)
    return count, step


def _interpret(sample: RawSample, kind: str, shape: tuple[int, int], log: Log) -> None:
    rows: list[Any] = sample.objects
    if all(len(each.box) == 4 for each in rows):
        return
    sample.objects = []
    for each in rows:
        try:
            annotation, rest = read_row(each.box, kind, shape, each.label, each.row)
        except shapes.ShapeError as error:
            log.add("bad_shape", sample.source, str(error), "left out", each.row)
            continue
        sample.objects.append(annotation)
        log.pass_over(sample.source, [rest] if rest else [])


def _classes(search: Search, config: Config, found: Found) -> list[str]:
    names = given_classes(search.options, search.log) or config.names
    if not names and (legends := find_legends(search.tree)):
        names = legends[0].by_position()
        found.files.append(legends[0].file)
        note_legend(search, "classes", legends[0], f"Class names come from {legends[0].file}.")
    count = len(names) or config.count
    first_rows: dict[int, tuple[str, int | None]] = {}
    for sample in found.samples:
        for each in sample.objects:
            first_rows.setdefault(int(each.label or 0), (sample.source, each.row))
    for label, (file, row) in first_rows.items():
        if count and label >= count:
            what = f"class {label} is beyond the {count} that are declared"
            search.log.add("unknown_class", file, what, f"kept as a class named '{label}'", row)
    if not names:
        search.log.decide("classes", None, "No file names the classes, so they go by number.")
    total = max(count, max(first_rows, default=-1) + 1)
    return names + [str(label) for label in range(len(names), total)]


def _unlabelled(search: Search, config: Config, samples: Sequence[RawSample]) -> list[str]:
    if search.named is not None and set(search.named).isdisjoint(config.files):
        return []
    taken = {sample.name for sample in samples}
    folders = set(map(folder_of, taken))
    splits = split_folders(set(map(folder_of, search.photos)))
    labelled = {splits[folder][0] for folder in folders if folder in splits}
    folders |= {folder for folder in splits if labelled and splits[folder][0] not in labelled}
    return [
        path
        for path in search.photos
        if path not in taken
        and path.startswith(config.within)
        and (path in config.splits or folder_of(path) in folders)
    ]


def _mask_paths(search: Search, config: Config, photos: Sequence[str]) -> dict[str, str]:
    """Finds each image's mask: its path, with masks_dir for the last folder called images."""
    by_stem: dict[str, str] = {}
    for path in sorted(search.tree.images, key=lambda path: suffix_of(path) != "png"):
        by_stem.setdefault(join(folder_of(path), stem_of(path)), path)
    paths = {}
    for photo in photos:
        above, found, below = f"/{folder_of(photo)}/".rpartition("/images/")
        mask = by_stem.get(f"{above}/{config.masks_dir}/{below}{stem_of(photo)}"[1:])
        if found and mask:
            paths[photo] = mask
    return paths


def _read_dense(search: Search, config: Config) -> Found:
    """Semantic masks or depth maps, without boxes."""
    samples = [RawSample(path, split=split) for path, split in sorted(config.splits.items())]
    found = Found("yolo", samples, files=config.files, listed_splits=set(config.splits.values()))
    found.depth_scale = config.depth_scale or 1
    if config.masks_dir:
        paths, names = (
            _mask_paths(search, config, list(config.splits)),
            dict(enumerate(config.names)),
        )
        if samples and not paths and search.options.masks is None:
            what = f"has masks_dir {brief(config.masks_dir)}, where no image has a mask"
            raise FileError(config.files[0], what, "Mend it, or say where they are with masks=.")
        found.masks = DeclaredMasks(config.files[0], paths, names, config.label_mapping)
    return found


def read(search: Search, files: Sequence[str]) -> Found:
    config = find_config(search)
    if config.masks_dir or (config.depth_scale and "maps/depth" in search.planes):
        return _read_dense(search, config)
    samples, usable = [], []
    labels = [f for f in files if f.lower().endswith(".txt") and f.startswith(config.within)]
    for file in progress(labels, "Reading labels"):
        if path := search.finder.only(search.finder.beside(file), stem_of(file), file, search.log):
            samples.append(sample := RawSample(path, file))
            try:
                sample.objects = _rows(file, search.texts.read(file), search.log)
                usable.append(file)
            except FileError as error:
                search.log.fail("unreadable_file", error, "its image is kept as unlabelled")
                sample.is_annotated = False
    empty = sum(sample.is_annotated and not sample.objects for sample in samples)
    unlabelled = _unlabelled(search, config, samples)
    if empty or unlabelled:
        search.log.note(
            f"Taken as background: {counted(empty, 'image')} with an empty label file, and "
            f"{len(unlabelled):,} with none."
        )
    samples = sorted([*samples, *map(RawSample, unlabelled)], key=lambda sample: sample.name)
    if search.named is not None and config.splits:
        samples = [sample for sample in samples if sample.name in config.splits]
        usable = sorted({sample.source for sample in samples}.intersection(usable))
    rows = [o.box for sample in samples for o in sample.objects if o.box and len(o.box) >= LONG]
    kind = _row_kind(search, config, rows)
    shape = _keypoint_shape(search, config, rows) if kind == "keypoints" else (0, 3)
    for sample in samples:
        sample.split = config.splits.get(sample.name)
        _interpret(sample, kind, shape, search.log)
    paint = partial(shapes.paint_shapes, relative=True)
    found = Found("yolo", samples, [], "rel_center_xywh", (), usable + config.files, paint)
    found.listed_splits = set(config.splits.values())
    found.relative_points, found.keypoint_count = True, shape[0]
    if shape == config.keypoint_shape:
        found.keypoint_names, found.flip_pairs = config.keypoint_names, config.flip_pairs
    found.classes = _classes(search, config, found)
    found.class_ids = {id: id for id in range(len(found.classes))}
    return found
