"""Tells masks from photographs: by the words in their paths, and then by their pixels."""

from __future__ import annotations

import os
import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from explorer.base.problems import FileError
from explorer.data.headers import read_header
from explorer.data.names import (
    IMAGE_WORDS,
    INSTANCE_WORDS,
    MASK_COMPANIONS,
    MASK_WORDS,
    ROLE_WORDS,
    folder_of,
    name_of,
    shared_length,
    split_in,
    stem_of,
    suffix_of,
    words,
)
from explorer.data.pixels import count_values
from explorer.readers.files.images import ImageFile, spread
from explorer.readers.files.tree import Tree
from explorer.readers.masks.survey import read_stored

_ENDINGS = MASK_WORDS | MASK_COMPANIONS | {"l", "p", "m", "train", "bin", "binary"}
_MAY_BE_MARKED = re.compile("|".join(sorted(MASK_WORDS)) + r"|colou?r|class|[_-](l|p|m|ids?)\.")
_LOSSLESS = ("png", "gif", "bmp", "tif", "tiff")


class Series(NamedTuple):
    """Files in one folder that are named alike."""

    folder: str
    own_path: str  # the end of the folder's path, without what all images share
    marks: tuple[str, ...]  # the mask words in the stem
    marks_end: bool  # they end the stem

    @property
    def role(self) -> frozenset[str]:
        return frozenset(self.marks) | ROLE_WORDS.intersection(words(self.own_path))

    @property
    def in_mask_folder(self) -> bool:
        return _is_mask_folder(self.own_path)

    @property
    def is_explicit(self) -> bool:
        """Whether the name clearly says mask, as 'masks' does and 'with_mask' does not."""
        if self.marks:
            return (self.marks_end and not MASK_WORDS.isdisjoint(self.marks)) or self.in_mask_folder
        return any(map(_only_says_masks, self.own_path.split("/"))) and self.in_mask_folder

    @property
    def holds_instances(self) -> bool:
        # The innermost word decides: 'instance_task/SegmentationClass' holds classes.
        for word in reversed((*words(self.own_path), *self.marks)):
            if word in INSTANCE_WORDS or word in ("class", "semantic", "label"):
                return word in INSTANCE_WORDS
        return False


def _only_says_masks(name: str) -> bool:
    named = {word for word in words(name) if word.isalpha() and not split_in(word)}
    return named <= ROLE_WORDS and bool(named & MASK_WORDS - {"alpha", "object", "target"})


@lru_cache(maxsize=4096)
def _is_mask_folder(folder: str) -> bool:
    """Whether the innermost folder with a role says masks. 'segmentation/images' does not."""
    for name in reversed(folder.split("/")):
        named = set(words(name))
        if named & MASK_WORDS and "dataset" not in named:
            return True
        if named & IMAGE_WORDS - {"rgb", "png", "data", "dir"}:
            return False
    return False


def _marks(name: str) -> tuple[tuple[str, ...], bool]:
    """The words that mark a name as a mask's ('gt fine label ids', 'p'), and if they end it."""
    if not _MAY_BE_MARKED.search(name.lower()):
        return (), False
    named = words(stem_of(name))
    end = len(named)
    while end and named[end - 1] in _ENDINGS:
        end -= 1
    if set(named[end:]) - {"train", "rgb"}:
        return named[end:], True
    return tuple(word for word in named if word in MASK_WORDS), False


def _same_share(pixels: np.ndarray) -> float:
    return float(np.mean(pixels[:, 1:] == pixels[:, :-1])) if pixels.shape[1] > 1 else 1.0


def _is_mask(picture: ImageFile, explicit: bool) -> bool:
    """Whether a picture looks like a mask: flat areas of a few values."""
    is_jpeg = picture.header.format == "JPEG"
    if explicit and not is_jpeg and picture.header.mode not in ("RGB", "RGBA"):
        return True
    stored = read_stored(picture)
    pixels = stored.colours() if is_jpeg or stored.values is None else stored.values
    rows = pixels[:: max(1, len(pixels) // 128)]
    if is_jpeg:
        counts = sorted(count_values(rows & 0xE0E0E0).values())
        two, eight = (sum(counts[-n:]) / rows.size for n in (2, 8))
        return (explicit and two > 0.8) or (eight > 0.9 and _same_share(rows) > 0.6)
    return len(count_values(rows)) <= min(32, max(8, rows.size // 8)) or _same_share(rows) > 0.7


def look_like_masks(tree: Tree, files: Sequence[str], explicit: bool = False) -> bool:
    verdicts = []
    for file in islice(spread(files), 5):
        try:
            path = os.path.join(tree.root, file)
            verdicts.append(_is_mask(ImageFile(file, read_header(path, file), path), explicit))
        except FileError:
            continue  # it is reported when its sample is read
    return 2 * sum(verdicts) >= len(verdicts) if verdicts else explicit


def series_of(paths: Sequence[str], *, all_masks: bool = False) -> dict[Series, list[str]]:
    """The files whose names or folders say that they may be masks."""
    folders = {folder: folder.split("/") for folder in set(map(folder_of, paths))}
    shared = 0 if all_masks else shared_length(*folders.values())
    own_path = {folder: "/".join(parts[shared:]) for folder, parts in folders.items()}
    found = defaultdict(list)
    for path in paths:
        folder, _, name = path.rpartition("/")
        marks, marks_end = _marks(name)
        if not marks_end and own_path[folder].lower().endswith("images"):
            marks = ()  # images/target_1.png is a photograph, however flat
        if marks or all_masks or _is_mask_folder(own_path[folder]):
            found[Series(folder, own_path[folder], marks, marks_end)].append(path)
    return found


def marked_masks(tree: Tree) -> dict[Series, list[str]]:
    """The files whose paths and pixels both say mask. 'seg_train' may hold photographs."""
    kinds = defaultdict(list)
    for series, files in series_of(tree.images).items():
        for path in files:
            kind = (series.is_explicit, series.role, series.marks_end, suffix_of(path))
            kinds[kind].append((series, path))
    found = defaultdict(list)
    for kind, members in kinds.items():
        if look_like_masks(tree, [path for _, path in members], explicit=kind[0]):
            for series, path in members:
                found[series].append(path)
    return found


def _unmarked(tree: Tree, paths: Sequence[str]) -> dict[Series, list[str]]:
    """Masks that only share their stems with photographs: 1.jpg and 1.png, or a/1 and b/1."""
    if 3 * len(set(map(stem_of, paths))) > 2 * len(paths):
        return {}
    groups = defaultdict(list)
    for path in paths:
        groups[folder_of(path), suffix_of(path)].append(path)
    if not 2 <= len(groups) <= 12:
        return {}
    flat = {key for key, files in groups.items() if look_like_masks(tree, files)}
    per_folder = Counter(folder for folder, _ in groups)
    masks = {
        Series(folder, "", (), False): groups[folder, suffix]
        for folder, suffix in flat
        if suffix in _LOSSLESS and (len(flat) < len(groups) or per_folder[folder] > 1)
    }
    return masks if 0.35 <= sum(map(len, masks.values())) / len(paths) <= 0.7 else {}


def glob_for(root: Path, files: Sequence[str]) -> str:
    """Returns a glob for files that are named alike, with a star for each part that differs."""
    folders = [folder.split("/") for folder in set(map(folder_of, files))]
    parts = [column[0] if len(set(column)) == 1 else "*" for column in zip(*folders, strict=False)]
    if len(set(map(len, folders))) > 1:
        parts.append("**")
    backwards = [name_of(file)[::-1] for file in files]
    ending = backwards[0][: shared_length(*backwards)][::-1]
    return os.path.join(root, *parts, "*" + re.sub(r"^.*\d(?=[^\d]*\.)|^.*[][]", "", ending))


def find_masks(tree: Tree, images: Sequence[str]) -> dict[Series, list[str]]:
    return marked_masks(tree) or _unmarked(tree, images)
