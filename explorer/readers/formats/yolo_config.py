"""A YOLO dataset's YAML: class names, and splits whose paths may be another computer's."""

from __future__ import annotations

import math
import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from explorer.base.limits import MAX_CLASSES, MAX_KEYPOINTS
from explorer.base.problems import FileError, Log
from explorer.base.wording import brief, some
from explorer.data.names import fold, folder_of, join, split_name, split_rank, stem_of
from explorer.readers.files.documents import as_dict, read_yaml
from explorer.readers.files.text import TextFiles, as_name, filled_keys, number, whole_number
from explorer.readers.raw.class_lists import legend_of
from explorer.readers.raw.raw_samples import Search
from explorer.readers.raw.splits import listed_images

_SIGN = re.compile(r"""(^|[{,\r])\s*["']?(names|nc|train)["']?\s*:""", re.MULTILINE | re.IGNORECASE)
_DENSE_SIGN = re.compile(
    r"""\b(masks_dir|depth_scale)["']?\s*:|\bnames["']?\s*:[\s\[{"'0:-]*depth["']?\s*([]}#\r\n]|$)"""
)
_IGNORED_ID, _MILLIMETRES = 255, 1000
_NULLS = ("", "null", "~")
_KNOWN_KEYS = {
    "path",
    "names",
    "nc",
    "kpt_shape",
    "kpt_names",
    "flip_idx",
    "download",
    "roboflow",
    "channels",
    "masks_dir",
    "depth_scale",
}


@dataclass
class Config:
    files: list[str] = field(default_factory=list)
    names: list[str] = field(default_factory=list)
    count: int = 0
    has_keypoints: bool = False
    keypoint_shape: tuple[int, int] | None = None
    keypoint_names: list[str] = field(default_factory=list)
    flip_pairs: list[tuple[int, int]] | None = None
    splits: dict[str, str] = field(default_factory=dict)  # by image
    masks_dir: str = ""  # for semantic masks: the folder that takes the place of "images"
    label_mapping: dict[int, int] = field(default_factory=dict)
    depth_scale: float | None = None  # set for a dataset of depth maps
    within: str = ""  # where `path` names one folder among others: that, with its slash


def is_config(texts: TextFiles, file: str) -> bool:
    return bool(_SIGN.search(texts.peek(file, 65536)))


def has_dense_labels(texts: TextFiles, file: str) -> bool:
    """Whether it describes semantic masks or depth maps, which need no text files."""
    return bool(_DENSE_SIGN.search(texts.peek(file, 65536)))


def _settings(texts: TextFiles, file: str) -> dict[str, Any]:
    document = read_yaml(texts, file)
    return {fold(k): v for k, v in document.items()} if isinstance(document, dict) else {}


def _split_entries(settings: dict[str, Any]) -> list[tuple[str, str]]:
    entries = [
        (split_name(key), entry.replace("\\", "/"))
        for key, value in settings.items()
        if split_name(key) in ("train", "val", "test")
        for entry in (value if isinstance(value, list) else [value])
        if isinstance(entry, str) and entry not in _NULLS
    ]
    return sorted(entries, key=lambda entry: split_rank(entry[0]))


def _place(base: str, entry: str) -> str | None:
    """Resolves a split's path. Like Ultralytics, it forgives the ../ that Roboflow puts first."""
    places = (os.path.join(base, each) for each in (entry, entry.removeprefix("../")))
    return next((os.path.normpath(place) for place in places if os.path.exists(place)), None)


def _written_base(settings: dict[str, Any]) -> str:
    written = settings.get("path")
    return written.replace("\\", "/") if isinstance(written, str) and written not in _NULLS else ""


def _bases(config: Path, settings: dict[str, Any]) -> list[str]:
    """The folders that `path` can mean and that hold a split, the likeliest first.

    Ultralytics looks in the working folder, then in a `datasets` folder. People also write it
    relative to the YAML, which is what a lone dot always means here.
    """
    written, here = os.path.expanduser(_written_base(settings)), config.parent
    starts = [here]
    if os.path.normpath(written) != ".":
        stores = [folder / "datasets" for folder in (Path.cwd(), here, here.parent)]
        starts = [Path.cwd(), here, *stores]
    bases = dict.fromkeys(os.path.normpath(start / written) for start in starts)
    return [b for b in bases if any(_place(b, entry) for _, entry in _split_entries(settings))]


def data_folder(config: Path, encoding: str | None) -> Path | None:
    """Returns the data's folder, for a YAML that is kept apart from its data."""
    try:
        settings = _settings(TextFiles(config.parent, encoding), config.name)
    except FileError:
        return None  # the reader reports it
    entries = [entry for _, entry in _split_entries(settings)]
    found = (_place(base, entry) for base in _bases(config, settings)[:1] for entry in entries)
    places = [os.path.realpath(place) for place in found if place]
    if not places:
        return config.parent.parent if config.parent.name in ("train", "val", "valid") else None
    # Labels lie beside the last 'images' folder.
    tops = [re.sub(r"^(.*)[/\\]images([/\\].*)?$", r"\1", place) for place in places]
    tops = [top for top in tops if Path(top).drive == Path(tops[0]).drive]
    top = Path(os.path.commonpath([os.path.dirname(t) if os.path.isfile(t) else t for t in tops]))
    return None if top.is_relative_to(config.parent) or len(top.parts) < 3 else top


def _parts(path: str) -> list[str]:
    return [part for part in fold(path).split("/") if part not in ("", ".", "..")]


def _locate(base: str, entry: str, near: str, places: Iterable[str]) -> str | None:
    """Finds the place that matches the longest end of a path from another computer."""
    by_fold = {fold(place): place for place in places}
    parts, own_start = _parts(base) + _parts(entry), len(_parts(base))
    for start in range(len(parts)):
        tail = "/".join(parts[start:])
        if exact := by_fold.get(join(fold(near), tail)) or by_fold.get(tail):
            return exact
        # A lone 'images' at the end of a longer path would match every split.
        if len(ends := [p for p in by_fold if p.endswith(f"/{tail}")]) == 1 and start <= own_start:
            return by_fold[ends[0]]
    return None


def _as_ultralytics(search: Search, bases: list[str], entry: str, places: set[str]) -> str | None:
    found = filter(None, (_place(base, entry) for base in bases))
    paths = (path for place in found for path in (place, os.path.realpath(place)))
    return next(filter(places.__contains__, map(search.tree.relative, paths)), None)


def _own_folder(written: str, located: list[str]) -> str:
    """The folder that `path` names, if all splits lie in it. Its siblings are other data."""
    last = _parts(written)[-1:]
    parts = located[0].split("/")[:-1] if located else []
    depth = max((at + 1 for at, part in enumerate(parts) if [fold(part)] == last), default=0)
    folder = "".join(f"{part}/" for part in parts[:depth])
    is_whole = last != ["images"] and all(place.startswith(folder) for place in located)
    return folder if is_whole else ""


def _read_splits(search: Search, file: str, settings: dict[str, Any], config: Config) -> None:
    folders = set(map(folder_of, search.photos))
    for folder in list(folders):
        while folder := folder_of(folder):
            folders.add(folder)
    places = {*folders, *search.tree.with_suffix("txt")}
    written, located = _written_base(settings), []
    bases = _bases(Path(os.path.normpath(search.root / file)), settings)
    if len(bases) > 1:
        search.log.note(f"The path in {file} fits {some(bases)}; the first within reach is read.")
    for split, entry in _split_entries(settings):
        place = _as_ultralytics(search, bases, entry, places)
        place = place or _locate(written, entry, folder_of(file), sorted(places))
        if place is None:
            search.log.note(f"{file} names {brief(entry)} for {split}, which is not here.")
            continue
        located.append(place)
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
    folder = _own_folder(written, located)
    config.within = folder if all(path.startswith(folder) for path in config.splits) else ""


def _whole_numbers(value: Any) -> list[int]:
    numbers = [whole_number(each) for each in value] if isinstance(value, list) else []
    return [-1 if each is None else each for each in numbers]


def _read_keypoints(file: str, settings: dict[str, Any], config: Config, log: Log) -> None:
    count, step, *_ = [*_whole_numbers(settings["kpt_shape"]), 0, 0]
    if count < 1 or step not in (2, 3):
        log.add("bad_row", file, "kpt_shape is not [count, 2] or [count, 3]", "not used")
        return
    if count > MAX_KEYPOINTS:
        what = f"kpt_shape has {count:,} keypoints, above the limit of {MAX_KEYPOINTS:,}"
        log.add("limit", file, what, "not used")
        return
    config.keypoint_shape = (count, step)
    names = settings.get("kpt_names")
    lists = list(names.values()) if isinstance(names, dict) else [names]  # by class
    if lists and isinstance(lists[0], list) and all(each == lists[0] for each in lists):
        distinct = list(dict.fromkeys(map(as_name, lists[0])))
        config.keypoint_names = distinct if len(distinct) == count else []
    if names and not config.keypoint_names:
        log.pass_over(file, ["kpt_names"])
    if not settings.get("flip_idx"):
        return
    mirrored = _whole_numbers(settings["flip_idx"])
    is_whole = len(mirrored) == count and sorted(mirrored) == list(range(count))
    if is_whole and all(mirrored[other] == at for at, other in enumerate(mirrored)):
        config.flip_pairs = [(at, other) for at, other in enumerate(mirrored) if at < other]
    else:
        what = f"flip_idx does not exchange pairs among {count} keypoints"
        log.add("bad_row", file, what, "not used")


def _read_dense_labels(file: str, settings: dict[str, Any], config: Config) -> None:
    if isinstance(folder := settings.get("masks_dir"), str) and folder not in _NULLS:
        config.masks_dir = folder.replace("\\", "/").strip("/").removeprefix("./")
    for stored, id in as_dict(config.masks_dir and settings.get("label_mapping")).items():
        value, new = whole_number(stored), _IGNORED_ID if id == "ignore_label" else whole_number(id)
        if value is None or new is None or not 0 <= new < 65536:
            what = f"label_mapping has {brief(stored)}: {brief(id)}"
            raise FileError(file, what, "Map each number to a class id, or to ignore_label.")
        config.label_mapping[value] = new
    if "depth_scale" in settings or config.names == ["depth"]:
        config.depth_scale = number(settings.get("depth_scale", _MILLIMETRES))
        if not 0 < config.depth_scale < math.inf:
            what = f"depth_scale is {brief(settings['depth_scale'])}"
            raise FileError(file, what, "Give the stored value of one metre, such as 1000.")


def find_config(search: Search) -> Config:
    """The YAML that the user named, or else the outermost that has names."""
    named = [file for file in search.named or () if file.lower().endswith((".yaml", ".yml"))]
    files = named or search.tree.with_suffix("yaml", "yml")
    files.sort(key=lambda file: (file.count("/"), fold(stem_of(file)) not in ("data", "dataset")))
    readable = {}
    for file in files:
        try:
            if named or is_config(search.texts, file):
                readable[file] = _settings(search.texts, file)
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
    _read_dense_labels(file, settings, config)
    if config.has_keypoints:
        _read_keypoints(file, settings, config, search.log)
    for other, differing in readable.items():
        rival = legend_of(differing.get("names"), other)
        if legend and rival and rival.names != legend.names:
            search.log.note(f"Class names come from {file}; {other} has others.")
        elif other != file and rival and legend:
            config.files.append(other)
    splits = {key for key in settings if split_name(key) in ("train", "val", "test")}
    others = {key: bool(value) for key, value in settings.items()}
    if config.masks_dir:
        others.pop("label_mapping", None)
    search.log.pass_over(file, filled_keys(others, _KNOWN_KEYS | splits))
    if named or not file.startswith("../"):
        _read_splits(search, file, settings, config)
    return config
