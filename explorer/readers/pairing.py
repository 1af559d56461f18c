"""Tells masks from photographs, and gives each photograph its mask."""

from __future__ import annotations

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from explorer.readers.finder import context, splits_differ
from explorer.readers.mask_survey import looks_like_masks
from explorer.readers.names import (
    COLOUR_WORDS,
    IMAGE_WORDS,
    INSTANCE_WORDS,
    MASK_COMPANIONS,
    MASK_WORDS,
    PREVIEW_WORDS,
    ROLE_WORDS,
    fold,
    folder_of,
    stem_of,
    suffix_of,
    words,
)
from explorer.readers.problems import some
from explorer.readers.tree import Tree

_ENDINGS = MASK_WORDS | MASK_COMPANIONS | {"l", "p", "m", "train", "bin", "binary"}
_MARKED = re.compile("|".join(sorted(MASK_WORDS)) + r"|colou?r|class|[_-][lpm]\.|_ids?\.")
_NOT_IDENTITY = ROLE_WORDS | {"training", "test"}


class Series(NamedTuple):
    """Files in one folder that are named alike."""

    folder: str
    marks: tuple[str, ...]  # the mask words around the stem
    suffix: str = ""  # set where only the extension tells masks from photographs

    @property
    def role(self) -> frozenset[str]:
        return frozenset(self.marks) | ROLE_WORDS.intersection(words(self.folder))

    @property
    def holds_instances(self) -> bool:
        # The innermost word decides: 'instance_task/SegmentationClass' holds classes.
        for word in reversed((*words(self.folder), *self.marks)):
            if word in INSTANCE_WORDS or word in ("class", "semantic", "label"):
                return word in INSTANCE_WORDS
        return False


@dataclass
class Pairing:
    photos: list[str]
    masks: dict[str, str] = field(default_factory=dict)  # photograph to mask
    # With instance masks, the class masks that name their objects.
    class_masks: dict[str, str] = field(default_factory=dict)
    instances: bool = False


def _marks(stem: str) -> tuple[str, ...]:
    """The words that mark a name as a mask's: 'gt fine label ids', 'mask', 'p'."""
    named = words(stem)
    end = len(named)
    while end and named[end - 1] in _ENDINGS:
        end -= 1
    ending = named[end:]
    if set(ending) - {"train", "rgb"}:
        return ending
    return tuple(word for word in named if word in MASK_WORDS)


def _keys(stem: str, marks: Sequence[str] = (), *, loosely: bool = False) -> Iterator[str]:
    """What may identify the scene, from the strictest reading to the loosest."""
    yield fold(stem)
    named = list(words(stem))
    if marks and tuple(named[-len(marks) :]) == marks:
        named = named[: -len(marks)]
    yield "/" + "_".join(named)
    named = [word for word in named if word not in _NOT_IDENTITY]
    yield "//" + "_".join(named)
    if loosely:  # 21_manual1, Image_01L_1stHO, um_road_000000
        for kept in (named[:-1], named[:-2], named[:-3], named[:1] + named[2:]):
            yield "//" + "_".join(kept or ["/"])


@lru_cache(maxsize=4096)
def _is_mask_folder(folder: str) -> bool:
    """The innermost name that says either decides, so 'segmentation/images' holds photographs."""
    for name in reversed(folder.split("/")):
        named = set(words(name))
        if named & (MASK_WORDS | {"gtfine"}) and not ("data" in named or "dataset" in named):
            return True
        if named & IMAGE_WORDS - {"rgb", "png", "data", "dir"}:
            return False
    return False


class _Matcher:
    def __init__(self, photos: Sequence[str]) -> None:
        self._anywhere: dict[str, list[str]] = defaultdict(list)
        self._in_place: dict[tuple[tuple[str, ...], str], list[str]] = defaultdict(list)
        for photo in photos:
            for key in _keys(stem_of(photo)):
                self._anywhere[key].append(photo)
                self._in_place[context(folder_of(photo)), key].append(photo)

    def photos_for(self, mask: str, series: Series) -> list[str]:
        """Usually one; several where one scene is there as RGB and as depth, say."""
        loosely = _is_mask_folder(series.folder)
        keys = list(_keys(stem_of(mask), series.marks, loosely=loosely))
        place = context(series.folder)
        for key in keys:
            if found := self._in_place.get((place, key)):
                return found
        for key in keys:
            found = self._anywhere.get(key, [])[:100]
            found = [path for path in found if not splits_differ(folder_of(path), series.folder)]
            shared = [len(set(context(folder_of(path))) & set(place)) for path in found]
            if found and shared.count(max(shared)) == 1:
                return [found[shared.index(max(shared))]]
        return []


def _series(paths: Sequence[str], *, all_masks: bool = False) -> dict[Series, list[str]]:
    """The files whose names or folders say that they may be masks."""
    found = defaultdict(list)
    for path in paths:
        folder, _, name = path.rpartition("/")
        marks = _marks(stem_of(name)) if _MARKED.search(name.lower()) else ()
        if marks or all_masks or _is_mask_folder(folder):
            found[Series(folder, marks)].append(path)
    return found


def _unmarked_series(tree: Tree, paths: Sequence[str]) -> dict[Series, list[str]]:
    """Masks that only share their stems with photographs: 1.jpg and 1.png, or a/1 and b/1."""
    stems = Counter(map(stem_of, paths))
    groups = defaultdict(list)
    if 3 * len(stems) <= 2 * len(paths):
        for path in paths:
            groups[Series(folder_of(path), (), suffix_of(path))].append(path)
    if not 2 <= len(groups) <= 12:
        return {}
    masks = {
        series: files
        for series, files in groups.items()
        if series.suffix in ("png", "gif", "bmp", "tif", "tiff") and looks_like_masks(tree, files)
    }
    return masks if 0.35 <= sum(map(len, masks.values())) / len(paths) <= 0.7 else {}


def _rank(series: Series, wants_instances: bool) -> tuple[bool, ...]:
    """Lowest is best: ids as labelled, rather than a conversion or a rendering of them."""
    role = series.role
    return (
        series.holds_instances != wants_instances,
        bool(role & COLOUR_WORDS),
        "train" in series.marks or "labeltrainids" in role,
        "coarse" in role,
        not role & {"manual", "gt", "truth", "class", "label", "labels"},
    )


def _choose(
    pairs: dict[Series, dict[str, str]], wants_instances: bool
) -> tuple[dict[str, str], list[Series]]:
    """One kind of mask for each folder of photographs."""
    chosen: dict[str, str] = {}
    used: list[Series] = []
    kinds: dict[str, tuple[bool, ...]] = {}
    for series in sorted(pairs, key=lambda s: (_rank(s, wants_instances), -len(pairs[s]), s)):
        kind, before = _rank(series, wants_instances)[:3], len(chosen)
        for photo, mask in pairs[series].items():
            if kinds.setdefault(folder_of(photo), kind) == kind:
                chosen.setdefault(photo, mask)
        if len(chosen) > before:
            used.append(series)
    return chosen, used


def _confirmed(
    tree: Tree, series: dict[Series, list[str]], pairs: dict[Series, dict[str, str]]
) -> set[Series]:
    """Names are not enough: 'with_mask' is a class, and 'annotations' may hold photographs."""
    kinds = defaultdict(list)
    for each in series:
        kinds[each.role, each.suffix].append(each)
    confirmed = set()
    for alike in kinds.values():
        paired = [mask for each in alike for mask in pairs[each].values()]
        if paired and looks_like_masks(tree, paired):
            confirmed.update(alike)
    return confirmed


def pair(
    tree: Tree, images: Sequence[str], given: Sequence[str] | None, kind: str | None
) -> Pairing:
    """`given` holds the masks where the user named them; `kind` is `mask_kind`."""
    series = _series(tree.images if given is None else given, all_masks=given is not None)
    if given is None:
        _drop_photographs(tree, series)
        series = series or _unmarked_series(tree, images)
    if not series:
        return Pairing(list(images))
    suspects = {path for files in series.values() for path in files}
    matcher = _Matcher([path for path in images if path not in suspects and not _is_preview(path)])
    pairs = {
        each: {photo: mask for mask in files for photo in matcher.photos_for(mask, each)}
        for each, files in series.items()
    }
    real = set(series) if given is not None else _confirmed(tree, series, pairs)
    pairs = {each: found for each, found in pairs.items() if each in real}
    masks = {path for each in real for path in series[each]}
    # Panoptic PNGs hold segment numbers, which mean nothing without their JSON.
    usable = {s: p for s, p in pairs.items() if given or "panoptic" not in words(s.folder)}
    chosen, used = _choose(usable, kind == "instance")
    photos = [path for path in images if path not in masks and not (real and _is_preview(path))]
    pairing = Pairing(photos, chosen)
    if used:
        pairing.instances = kind == "instance" or (kind is None and used[0].holds_instances)
        if pairing.instances:
            others = {s: p for s, p in pairs.items() if s not in used and not s.holds_instances}
            pairing.class_masks = _choose(others, False)[0]
    _report(tree, {each: series[each] for each in sorted(real)}, used, set(chosen.values()), pairs)
    return pairing


def _drop_photographs(tree: Tree, series: dict[Series, list[str]]) -> None:
    """Photographs may have mask words in their path too, as in 'seg_train' or 'mask_0001.jpg'."""
    kinds = defaultdict(list)
    for each, files in series.items():
        for path in files:
            kinds[each.role, suffix_of(path)].append((each, path))
    for members in kinds.values():
        if not looks_like_masks(tree, [path for _, path in members]):
            dropped = {path for _, path in members}
            for each in {each for each, _ in members}:
                series[each] = [path for path in series[each] if path not in dropped]
                if not series[each]:
                    del series[each]


def _is_preview(path: str) -> bool:
    return bool(PREVIEW_WORDS.intersection(words(folder_of(path))))


def _report(
    tree: Tree,
    series: dict[Series, list[str]],
    used: Sequence[Series],
    taken: set[str],
    pairs: dict[Series, dict[str, str]],
) -> None:
    if unused := [each for each in series if each not in used and used]:
        tree.log.note(
            f"The masks are files like {series[used[0]][0]}, and not like "
            f"{some([series[each][0] for each in unused], 2)}. "
            'masks= chooses others, and mask_kind="instance" prefers instance masks.'
        )
    for each in used:
        matched = set(pairs[each].values())
        for mask in series[each]:
            if mask not in taken:
                what = "is a second mask for its image" if mask in matched else "has no image"
                tree.log.add("unused_mask", mask, what, "left out")
