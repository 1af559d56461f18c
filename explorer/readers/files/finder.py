"""Finds the image that an annotation means, however its path was written."""

from __future__ import annotations

import os
import posixpath
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from urllib.parse import unquote

from explorer.base.problems import Log
from explorer.base.wording import brief, some
from explorer.data.names import (
    ROLE_WORDS,
    fold,
    folder_of,
    join,
    name_of,
    shared_length,
    split_along,
    split_name,
    stem_of,
    suffix_of,
    words,
)
from explorer.readers.files.tree import IMAGE_SUFFIXES, relative_path

_MOST_WITH_ONE_NAME = 100  # comparing with each of them would take quadratic time
_LABEL_FOLDER_WORDS = ROLE_WORDS | {"xml", "xmls", "json", "jsons", "txt", "yolo", "voc"}


@lru_cache(maxsize=65536)
def context(folder: str) -> tuple[str, ...]:
    """Returns a folder's words without those that tell images from labels.

    So 'valid/labels' and 'images/val' give the same result.
    """
    kept = [word for word in words(folder) if word not in _LABEL_FOLDER_WORDS]
    return tuple(map(split_name, kept))


@lru_cache(maxsize=65536)
def _closeness(folder: str, written_folder: str, near: str) -> tuple[int, ...]:
    parts = fold(folder).split("/")
    split = split_along(near)
    return (
        shared_length(parts[::-1], written_folder.split("/")[::-1]) if written_folder else 0,
        split is not None and split == split_along(folder),
        shared_length(parts, fold(folder_of(near)).split("/")),
        len(set(context(folder)) & set(context(near))),
        -len(set(context(folder)) - set(context(near))),
        folder == folder_of(near),
    )


def splits_differ(first: str, second: str) -> bool:
    """Whether two folders name a split each, and not the same one."""
    splits = {split_along(first), split_along(second)}
    return len(splits) == 2 and not splits & {None, "trainval"}


class Finder:
    def __init__(self, root: Path, images: Sequence[str]) -> None:
        self._root = root
        self._images = images
        self._paths = set(images)

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for path in self._images:
            index[name := fold(name_of(path))].append(path)
            if name != name.strip():  # tables lose the spaces around a cell
                index[name.strip()].append(path)
        return index

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        index = defaultdict(list)
        for path in self._images:
            index[fold(stem_of(path))].append(path)
        return index

    @cached_property
    def _by_context(self) -> dict[tuple[tuple[str, ...], str], list[str]]:
        index = defaultdict(list)
        for path in self._images:
            index[context(folder_of(path)), fold(stem_of(path))].append(path)
        return index

    @cached_property
    def _folder_names(self) -> set[str]:
        return {fold(name_of(folder)) for folder in set(map(folder_of, self._images))}

    def beside(self, annotation: str) -> list[str]:
        """The images that share a stem with a file that describes one image."""
        stem = fold(stem_of(annotation))
        same_place = self._by_context.get((context(folder_of(annotation)), stem))
        if same_place:
            return self._closest(same_place, "", annotation)
        return self.matches(stem_of(annotation), annotation)

    def matches(self, written: str, near: str) -> list[str]:
        """Returns the best matches for a path in the file `near`: several if it is ambiguous."""
        literal, written = written, written.strip().replace("\\", "/")
        if literal != written:  # a file's own name may hold a backslash, or begin with a space
            own, folder = name_of(literal), fold(folder_of(literal))
            if same := [p for p in self._by_name.get(fold(own), ()) if name_of(p) == own]:
                return self._closest(same, folder, near)
        if "/" in written:
            for path in (join(folder_of(near), written), written):
                if (path := posixpath.normpath(path)) in self._paths:
                    return [path]
        name, written_folder = fold(name_of(written)), fold(folder_of(written))
        found = self._by_name.get(name) or self._by_stem.get(name)
        if found and len(found) > _MOST_WITH_ONE_NAME:
            parts = written.split("/")
            for start in range(1, len(parts) - 1):
                if (path := "/".join(parts[start:])) in self._paths:
                    return [path]
        if not found and suffix_of(name) in IMAGE_SUFFIXES:
            found = self._by_stem.get(stem_of(name))
        if not found and unquote(written) != written:
            return self.matches(unquote(written), near)
        possible = [
            path for path in found or () if self._may_be(folder_of(path), written_folder, near)
        ]
        return self._closest(possible, written_folder, near)

    def _may_be(self, folder: str, written_folder: str, near: str) -> bool:
        """Whether an image in `folder` can be the one meant.

        A missing val/1.jpg is not train/1.jpg.
        """
        last = name_of(written_folder)
        if last and last in self._folder_names and last != fold(name_of(folder)):
            return False
        return not splits_differ(folder, written_folder or folder_of(near))

    def _closest(self, paths: list[str], written_folder: str, near: str) -> list[str]:
        if len(paths) < 2:
            return paths
        scores = [_closeness(folder_of(path), written_folder, near) for path in paths]
        best = max(scores)
        return [path for path, score in zip(paths, scores, strict=True) if score == best]

    def find(self, written: str, near: str, log: Log, row: int | None = None) -> str | None:
        """Returns the one image that is meant. Otherwise it logs a problem and returns None."""
        found = self.matches(written, near) or self._outside(written, near)
        if len(found) == 1:
            return found[0]
        exact = [path for path in found if written.endswith(name_of(path))]
        return self.only(exact or found, written, near, log, row)

    def _outside(self, written: str, near: str) -> list[str]:
        """A path that leads out of the dataset's folder, to a file that is really there."""
        if not (os.path.isabs(written) or written.startswith("..")):
            return []
        path = os.path.join(self._root, folder_of(near), written)
        if not os.path.isfile(path):
            return []
        return [relative_path(os.path.realpath(path), self._root)]

    def only(
        self, found: list[str], written: str, near: str, log: Log, row: int | None = None
    ) -> str | None:
        if len(found) == 1:
            return found[0]
        if found:
            what = f"{brief(written)} could be any of {some(found)}"
            log.add("ambiguous_image", near, what, "left out", row)
            folders = (os.path.join(self._root, folder_of(path)) for path in found)
            log.decide("images", None, "Some names fit several images.", folders)
        else:
            log.add("missing_image", near, f"image {brief(written)} is missing", "left out", row)
        return None
