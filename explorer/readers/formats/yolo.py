"""YOLO: one text file per image, of boxes or polygons, with or without a YAML."""

from __future__ import annotations

import re
from array import array
from collections import Counter
from collections.abc import Sequence
from functools import partial

from explorer.base.limits import MAX_CLASSES
from explorer.base.problems import FileError
from explorer.base.progress import progress
from explorer.base.wording import brief, counted
from explorer.data.names import fold, folder_of, split_folders, stem_of
from explorer.readers.draft import shapes
from explorer.readers.draft.class_lists import find_legends, given_classes, is_class_list
from explorer.readers.draft.drafts import Annotation, Draft, Found, Search
from explorer.readers.draft.splits import is_split_list
from explorer.readers.files.text import lines_of, number, read_text, whole_number
from explorer.readers.formats.yolo_config import Config, find_config, is_config

_NOT_LABELS = ("readme", "license", "licence", "notes", "requirements")


def _fields(line: str) -> list[str]:
    fields = [field.strip(",\"'") for field in re.split(r"[\s;]+", line) if field]
    # With spaces between the numbers a comma is a decimal mark; without, it is the separator.
    return fields if len(fields) >= 5 else [f.strip("\"' ") for f in line.strip(",").split(",")]


def _is_label_text(text: str) -> bool:
    for _, line in lines_of(text)[:5]:
        fields = _fields(line)
        if len(fields) >= 5 and whole_number(fields[0]) is not None:
            return len(fields) == 5 or all(abs(number(field)) <= 2 for field in fields[1:5])
    return False


def candidates(search: Search) -> list[str]:
    configs = [
        file
        for file in search.documents("yaml", "yml")
        if search.named or is_config(search.root, file)
    ]
    everywhere = search.unnamed() if configs else search
    files = everywhere.like(["txt"], _is_label_text)
    # Folders of empty or damaged labels show no sign, but their names match the images.
    if files or configs or search.options.format == "yolo":
        known = set(files)
        rest = (file for file in everywhere.documents("txt") if file not in known)
        asked = search.options.format == "yolo"
        files += [f for f in rest if (asked or "label" in fold(f)) and search.finder.beside(f)]
    labels = [file for file in files if not _is_something_else(search, file)]
    return labels + configs if labels or (search.named and configs) else []


def _is_something_else(search: Search, file: str) -> bool:
    named_so = (
        is_class_list(file) or is_split_list(file) or fold(stem_of(file)).startswith(_NOT_LABELS)
    )
    return named_so and not search.finder.beside(file)


class _Rows:
    """Reads label rows, and counts the kinds that are worth a note."""

    def __init__(self, search: Search, config: Config) -> None:
        self._log, self._keypoints = search.log, config.has_keypoints
        self.kinds: Counter[str] = Counter()

    def read(self, file: str, text: str) -> list[Annotation]:
        objects = []
        for row, line in lines_of(text):
            if line.startswith("#"):
                continue
            first, *rest = _fields(line)
            label = whole_number(first)
            if len(rest) < 4 or label is None or not 0 <= label < MAX_CLASSES:
                what = f"{brief(line)} is not a class number and at least four coordinates"
                self._log.add("bad_row", file, what, "left out", row)
                continue
            try:
                objects.append(self._object(array("d", map(number, rest)), label, row))
            except shapes.ShapeError as error:
                self._log.add("bad_shape", file, str(error), "left out", row)
        return objects

    def _object(self, values: array, label: int, row: int) -> Annotation:
        count = len(values)
        visibility = set(values[6::3]) if count > 6 and count % 3 == 1 else set()
        has_keypoints = self._keypoints or (2 in visibility and visibility <= {0, 1, 2})
        is_tracked = (
            count == 6 and values[5] >= 2 and values[5].is_integer() and max(values[:5]) < 2
        )
        if count < 6 or has_keypoints or is_tracked:
            if count > 4:
                self.kinds["keypoints" if has_keypoints else "a confidence or a track id"] += 1
            return Annotation(values[:4], label, row)
        if count % 2:
            self.kinds["a confidence or a track id"] += 1
        polygon = [values[: count - count % 2]]
        return Annotation(shapes.bounds(polygon), label, row, (), polygon, "rel_xyxy")


def _classes(search: Search, config: Config, found: Found) -> list[str]:
    names = given_classes(search.options) or config.names
    if not names and (legends := find_legends(search.tree)):
        names = legends[0].by_position()
        found.files.append(legends[0].file)
        search.log.note(f"Class names come from {legends[0].file}.")
    count = len(names) or config.count
    first_rows: dict[int, tuple[str, int | None]] = {}
    for draft in found.drafts:
        for each in draft.objects:
            first_rows.setdefault(int(each.label or 0), (draft.source, each.row))
    for label, (file, row) in first_rows.items():
        if count and label >= count:
            what = f"class {label} is beyond the {count} that are declared"
            search.log.add("unknown_class", file, what, f"kept as a class named '{label}'", row)
    if not names:
        search.log.note("No file names the classes, so they go by number. classes= names them.")
    total = max(count, max(first_rows, default=-1) + 1)
    return names + [str(label) for label in range(len(names), total)]


def _unlabelled(search: Search, config: Config, drafts: Sequence[Draft]) -> list[str]:
    if search.named is not None and set(search.named).isdisjoint(config.files):
        return []
    taken = {draft.name for draft in drafts}
    folders = set(map(folder_of, taken))
    splits = split_folders(set(map(folder_of, search.photos)))
    labelled = {splits[folder][0] for folder in folders if folder in splits}
    folders |= {folder for folder in splits if labelled and splits[folder][0] not in labelled}
    return [
        path
        for path in search.photos
        if path not in taken and (path in config.splits or folder_of(path) in folders)
    ]


def read(search: Search, files: Sequence[str]) -> Found:
    config = find_config(search)
    rows, drafts, usable = _Rows(search, config), [], []
    for file in progress([f for f in files if f.lower().endswith(".txt")], "Reading labels"):
        if path := search.finder.only(search.finder.beside(file), stem_of(file), file, search.log):
            drafts.append(draft := Draft(path, file))
            try:
                draft.objects = rows.read(file, read_text(search.root, file))
                usable.append(file)
            except FileError as error:
                search.log.fail("unreadable_file", error, "its image is kept with no boxes")
    empty = sum(not draft.objects for draft in drafts)
    unlabelled = _unlabelled(search, config, drafts)
    if empty or unlabelled:
        search.log.note(
            f"Taken as background: {counted(empty, 'image')} with an empty label file, and "
            f"{len(unlabelled):,} with none."
        )
    drafts = sorted([*drafts, *map(Draft, unlabelled)], key=lambda draft: draft.name)
    if search.named is not None and config.splits:
        drafts = [draft for draft in drafts if draft.name in config.splits]
    for draft in drafts:
        draft.split = config.splits.get(draft.name)
    for kind, count in rows.kinds.items():
        search.log.note(f"Not read: {kind} at the end of {counted(count, 'row')}.")
    paint = partial(shapes.paint_shapes, relative=True)
    found = Found("yolo", drafts, [], "rel_center_xywh", (), usable + config.files, paint)
    found.classes = _classes(search, config, found)
    return found
