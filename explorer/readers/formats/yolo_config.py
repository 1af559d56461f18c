"""A YOLO dataset's YAML: class names, and splits whose paths may be another computer's."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from explorer.base.limits import MAX_CLASSES
from explorer.base.problems import FileError
from explorer.base.wording import brief
from explorer.data.names import fold, folder_of, join, split_name, stem_of
from explorer.readers.draft.class_lists import legend_of
from explorer.readers.draft.drafts import Search
from explorer.readers.draft.splits import listed_images, rank
from explorer.readers.files.documents import read_yaml
from explorer.readers.files.text import peek, whole_number

_SIGN = re.compile(r"""(^|[{,])\s*["']?(names|nc|train)["']?\s*:""", re.MULTILINE | re.IGNORECASE)


@dataclass
class Config:
    files: list[str] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    count: int = 0
    has_keypoints: bool = False
    splits: dict[str, str] = field(default_factory=dict)  # by image


def is_config(root: Path, file: str) -> bool:
    return bool(_SIGN.search(peek(root, file, 65536)))


def _settings(root: Path, file: str) -> dict[str, Any]:
    document = read_yaml(root, file)
    return {fold(k): v for k, v in document.items()} if isinstance(document, dict) else {}


def _split_entries(settings: dict[str, Any]) -> list[tuple[str, str]]:
    entries = [
        (split_name(key), entry.replace("\\", "/"))
        for key, value in settings.items()
        if split_name(key) in ("train", "val", "test")
        for entry in (value if isinstance(value, list) else [value])
        if isinstance(entry, str) and entry not in ("", "null", "~")
    ]
    return sorted(entries, key=lambda entry: rank(entry[0]))


def data_folder(config: Path) -> Path | None:
    """Where a YAML that is kept apart from its data says that the data is."""
    try:
        settings = _settings(config.parent, config.name)
    except FileError:
        return None  # the reader reports it
    base = settings.get("path")
    base = os.path.join(config.parent, base if isinstance(base, str) else "")
    places = [os.path.join(base, entry) for _, entry in _split_entries(settings)]
    places = [os.path.realpath(place) for place in places if os.path.exists(place)]
    if not places:
        return config.parent.parent if config.parent.name in ("train", "val", "valid") else None
    # Labels lie beside the last 'images' folder.
    tops = [re.sub(r"^(.*)[/\\]images([/\\].*)?$", r"\1", place) for place in places]
    top = Path(os.path.commonpath([os.path.dirname(t) if os.path.isfile(t) else t for t in tops]))
    return None if top.is_relative_to(config.parent) or len(top.parts) < 3 else top


def _locate(written: str, near: str, places: Iterable[str]) -> str | None:
    """The place that the longest possible end of a written path names."""
    by_fold = {fold(place): place for place in places}
    parts = [part for part in fold(written).split("/") if part not in ("", ".", "..")]
    for start in range(len(parts)):
        tail = "/".join(parts[start:])
        if exact := by_fold.get(join(fold(near), tail)) or by_fold.get(tail):
            return exact
        # A lone 'images' at the end of a longer path would match every split.
        if len(ends := [p for p in by_fold if p.endswith(f"/{tail}")]) == 1 and not start:
            return by_fold[ends[0]]
    return None


def _read_splits(search: Search, file: str, settings: dict[str, Any], config: Config) -> None:
    folders = set(map(folder_of, search.photos))
    for folder in list(folders):
        while folder := folder_of(folder):
            folders.add(folder)
    places = [*folders, *search.tree.with_suffix("txt")]
    for split, entry in _split_entries(settings):
        place = _locate(entry, folder_of(file), places)
        if place is None:
            search.log.note(f"{file} names {brief(entry)} for {split}, which is not here.")
            continue
        if place in folders:
            images = [path for path in search.photos if path.startswith(f"{place}/")]
        else:
            images = listed_images(search, place)
            config.files.append(place)
        if shared := [path for path in images if config.splits.setdefault(path, split) != split]:
            kept = config.splits[shared[0]]
            search.log.note(
                f"{file} repeats {len(shared):,} {kept} images in {split}; they stay {kept}."
            )


def find_config(search: Search) -> Config:
    """The YAML that the user named, or else the outermost that has names."""
    named = [file for file in search.named or () if file.lower().endswith((".yaml", ".yml"))]
    files = named or search.tree.with_suffix("yaml", "yml")
    files.sort(key=lambda file: (file.count("/"), fold(stem_of(file)) not in ("data", "dataset")))
    readable = {}
    for file in files:
        try:
            if named or is_config(search.root, file):
                readable[file] = _settings(search.root, file)
        except FileError as error:
            if named:
                raise
            search.log.fail("unreadable_file", error, "not read")
    if not readable:
        return Config()
    file = next((file for file in readable if "names" in readable[file]), next(iter(readable)))
    settings, legend = readable[file], legend_of(readable[file].get("names"), file)
    count = whole_number(settings.get("nc")) or 0
    config = Config([file], has_keypoints="kpt_shape" in settings)
    config.names = legend.by_position() if legend else []
    config.count = count if 0 < count < MAX_CLASSES else 0
    for other, differing in readable.items():
        rival = legend_of(differing.get("names"), other)
        if legend and rival and rival.names != legend.names:
            search.log.note(f"Class names come from {file}; {other} has others.")
    if named or not file.startswith("../"):
        _read_splits(search, file, settings, config)
    return config
