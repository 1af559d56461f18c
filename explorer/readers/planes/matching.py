"""Finds each photograph's map or paired image, by the names of the files."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

from explorer.base.errors import ExplorerError
from explorer.base.problems import FileError
from explorer.base.wording import counted, some
from explorer.data.fields import zoom_of
from explorer.data.names import (
    PREVIEW_WORDS,
    ROLE_WORDS,
    fold,
    folder_of,
    stem_of,
    suffix_of,
    words,
)
from explorer.readers.files.finder import context, splits_differ
from explorer.readers.files.images import same_shape, spread
from explorer.readers.files.tree import Tree
from explorer.readers.masks.series import glob_for, look_like_masks, series_of
from explorer.readers.planes.values import open_plane, value_form
from explorer.readers.raw.options import LoadOptions

_DEPTH = frozenset(["depth", "depths", "depthmap", "depthmaps"])
# The words that mark an image, and those that mark its pair.
_PAIRS = (({"lr"}, {"hr"}), ({"input", "inputs"}, {"target", "targets"}), ({"low"}, {"high"}))
_PLANE_WORDS = _DEPTH.union(*(side for pair in _PAIRS for side in pair))
_LOW_WORDS = frozenset(["low", "res", "resolution", "light", "train", "val", "test"])
_MOST = 2 / 3  # of the images must have one, for a guess


@dataclass
class PlaneFiles:
    # By "maps/NAME" or "paired/NAME": from photograph to file.
    matches: dict[str, dict[str, str]] = field(default_factory=dict)
    files: set[str] = field(default_factory=set)  # which are neither photographs nor masks


def _plain_words(path: str) -> tuple[str, ...]:
    stem = re.sub(r"(?<=[\d_-])[xX]\d$", "", stem_of(path))  # DIV2K's 0001x4
    named = (word for word in words(stem) if word not in ROLE_WORDS and word not in _PLANE_WORDS)
    return tuple(word.lstrip("0") or "0" for word in named)


_KEYS: tuple[Callable[[str], object], ...] = (
    lambda path: fold(stem_of(path)),
    _plain_words,
    lambda path: tuple(filter(str.isdecimal, _plain_words(path))),
)


def _place(path: str) -> tuple[str, ...]:
    return tuple(word for word in context(folder_of(path)) if word not in _PLANE_WORDS)


def _match_by(key: Callable[[str], object], photos: Sequence[str], files: Sequence[str]) -> dict:
    anywhere, in_place = defaultdict(list), defaultdict(list)
    for file in files:
        anywhere[own := key(file)].append(file)
        in_place[_place(file), own].append(file)
    places, matches = {place for place, _ in in_place}, {}
    for photo in photos:
        own, place = key(photo), _place(photo)
        found = in_place.get((place, own), [])
        # Where its own place has such files, one from another scene's folder is not its own.
        if not found and place not in places:
            found = anywhere.get(own, [])[:100]
            found = [f for f in found if not splits_differ(folder_of(f), folder_of(photo))]
            shared = [len(set(place).intersection(_place(file))) for file in found]
            found = [f for f, count in zip(found, shared, strict=True) if count == max(shared)]
        if own and len(found) == 1:
            matches[photo] = found[0]
    return matches


def _match(photos: Sequence[str], files: Sequence[str]) -> dict[str, str]:
    """Pairs files by the rule for names that matches most, and the strictest among equals."""
    best: dict[str, str] = {}
    for key in _KEYS:
        matches = _match_by(key, photos, files)
        best = matches if len(set(matches.values())) > len(set(best.values())) else best
        if len(best) == len(photos):
            break
    return best


def _marked(paths: Sequence[str], marks: frozenset[str] | set[str]) -> list[str]:
    part = min(marks, key=len)
    suspects = (path for path in paths if part in path.lower())
    return [p for p in suspects if not marks.isdisjoint(words(folder_of(p)) + words(stem_of(p)))]


def _low_and_high(photos: Sequence[str], files: Sequence[str]) -> list[str]:
    """The photographs in a folder 'low' that have a pair. low_risk is a class, and is not."""
    stems = set(map(stem_of, files))

    def says_no_more(folder: str) -> bool:
        named = [set(words(part)) for part in folder.split("/")]
        return any("low" in each and each <= ROLE_WORDS | _LOW_WORDS for each in named)

    return [p for p in photos if stem_of(p) in stems and says_no_more(folder_of(p))]


def _fits(tree: Tree, photo: str, file: str, is_map: bool) -> bool:
    try:
        image, plane = (open_plane(tree.root, each) for each in (photo, file))
    except FileError:
        return False
    if is_map:
        is_flat = value_form(plane).channels == 1
        return is_flat and same_shape(image.header.upright, plane.header.upright)
    return zoom_of(image.header.upright, plane.header.upright) is not None


class _Finder:
    def __init__(self, tree: Tree, images: Sequence[str], taken: set[str]) -> None:
        self.tree, self.images, self.taken = tree, images, taken
        self.found = PlaneFiles()

    def photos(self, among: Sequence[str] | None = None) -> list[str]:
        paths = self.images if among is None else among
        return [path for path in paths if path not in self.found.files and path not in self.taken]

    def take(self, key: str, files: Sequence[str], matches: dict[str, str]) -> None:
        self.found.matches[key] = matches
        self.found.files.update(files)
        for file in sorted(set(files).difference(matches.values())):
            self.tree.log.add("unused_plane", file, "has no image of its name", "left out")

    def guess(self, key: str, photos: Sequence[str], files: Sequence[str], wanted: bool) -> bool:
        argument, _, name = key.partition("/")
        matches = _match(photos, files)
        tested = islice(spread(list(matches.items())), 5)
        if not any(_fits(self.tree, *each, argument == "maps") for each in tested):
            return False
        offer = {name: glob_for(self.tree.root, files)}
        everything = sorted(set(self.photos()).difference(files))
        masks = {path for each in series_of(everything).values() for path in each}
        if len(matches) < _MOST * (count := len(everything) - len(masks)):
            why = f"Only {counted(len(matches), 'image')} of {count:,} would have a {name}."
            self.tree.log.decide(argument, None if wanted else False, why, [offer])
            return False
        photo, file = min(matches.items(), key=lambda match: match[0] in masks)
        if wanted:
            self.take(key, files, matches)
            why = f"Each image has a {name}, by their names: {file} for {photo}."
            self.tree.log.decide(argument, None, why, [False])
        else:
            self.found.files.update(files)
            self.tree.log.decide(argument, False, f"Files like {file} are left out.", [offer])
        return True

    def guess_depth(self, wanted: bool) -> None:
        files = _marked(self.photos([*self.tree.images, *self.tree.with_suffix("npy")]), _DEPTH)
        # A rendering often lies beside the measured values.
        shown = {f for f in files if suffix_of(f) in ("jpg", "jpeg") or PREVIEW_WORDS & {*words(f)}}
        if len(shown) < len(files):
            photos = sorted(set(self.photos()).difference(files))
            if self.guess("maps/depth", photos, [f for f in files if f not in shown], wanted):
                self.found.files.update(shown)

    def guess_pairs(self, wanted: bool) -> None:
        everything = "\n".join(self.tree.images).lower()
        for first, second in _PAIRS:
            if not all(min(marks, key=len) in everything for marks in (first, second)):
                continue
            photos, files = _marked(self.photos(), first), _marked(self.tree.images, second)
            both = set(photos) & set(files)
            photos, files = (
                [p for p in self.photos(each) if p not in both] for each in (photos, files)
            )
            if "low" in first:
                photos = _low_and_high(photos, files)
            may_be_masks = "target" in second
            if not photos or not files or (may_be_masks and look_like_masks(self.tree, files)):
                continue
            if self.guess("paired/target", photos, files, wanted):
                return


def find_planes(
    tree: Tree,
    images: Sequence[str],
    given: Mapping[str, Sequence[str]],
    masks: Sequence[str],
    options: LoadOptions,
) -> PlaneFiles:
    """Finds the maps and paired images. `given` and `masks` have the files that the user named."""
    finder = _Finder(tree, images, set() if set(masks).issuperset(images) else set(masks))
    finder.found.files.update(*given.values())
    for key, files in given.items():
        argument, photos = key.partition("/")[0], finder.photos()
        if not (matches := _match(photos, files)) and photos:
            raise ExplorerError(
                f"No file of {argument}= matches an image: {some(files, 1)} against "
                f"{some(photos, 1)}. Name each after its image."
            )
        finder.take(key, files, matches)
        tree.log.decide(argument, options.planes[argument], "They were named.", noted=False)
    if options.format not in ("images", "class_folders"):
        for kind, guess in {"maps": finder.guess_depth, "paired": finder.guess_pairs}.items():
            if not options.planes.get(kind):
                guess(kind not in options.planes)
    return finder.found
