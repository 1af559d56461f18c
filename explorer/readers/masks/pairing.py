"""Gives each photograph its mask."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from explorer.base.problems import Log
from explorer.base.wording import counted, some
from explorer.data.names import (
    COLOUR_WORDS,
    PREVIEW_WORDS,
    ROLE_WORDS,
    fold,
    folder_of,
    is_role,
    name_of,
    stem_of,
    words,
)
from explorer.readers.files.finder import context, splits_differ
from explorer.readers.files.tree import Tree
from explorer.readers.masks.layers import class_layers
from explorer.readers.masks.series import Series, find_masks, glob_for, marked_masks, series_of
from explorer.readers.raw.options import LoadOptions

_NOT_IDENTITY = ROLE_WORDS | {"training", "test"}
_STRICT_KEYS = 3

Pairs = dict[Series, dict[str, str]]  # in each series, from photograph to mask


@dataclass
class Pairing:
    photos: list[str]
    masks: dict[str, str] = field(default_factory=dict)  # photograph to mask
    # With instance masks, the class masks that name their objects.
    class_masks: dict[str, str] = field(default_factory=dict)
    instances: bool = False
    # Where each object has a file of its own: all of them, by the first one's path.
    stacks: dict[str, list[str]] = field(default_factory=dict)
    # If those files are one for each class, and not for each object: each file's class.
    layers: dict[str, str] = field(default_factory=dict)

    def files(self) -> set[str]:
        stacked = (file for stack in self.stacks.values() for file in stack)
        return {*self.masks.values(), *self.class_masks.values(), *stacked}


def _keys(path: str, series: Series | None = None) -> Iterator[str]:
    """Yields keys that may identify a file's scene, from the strictest to the loosest."""
    stem = stem_of(path)
    yield fold(stem)
    named = list(words(stem))
    if series and series.marks_end:
        named = named[: -len(series.marks)]
    yield "/" + "_".join(named)
    named = [word.lstrip("0") or "0" for word in named if word not in _NOT_IDENTITY]
    yield "//" + "_".join(named)
    if series and series.in_mask_folder:  # 21_manual1, Image_01L_1stHO, um_road_000000
        for kept in (named[:-1], named[:-2], named[:-3], named[:1] + named[2:]):
            yield "//" + "_".join(kept or ["/"])
    # Both may end in their kind: Spain_7370579_S1Hand and Spain_7370579_LabelHand.
    scene, _, kind = stem.rpartition("_")
    if kind[:1].isalpha() and scene[-1:].isdecimal() and (not series or series.in_mask_folder):
        yield "///" + fold(scene)


class _Matcher:
    def __init__(self, photos: Sequence[str]) -> None:
        self._anywhere: dict[str, list[str]] = defaultdict(list)
        self._in_place: dict[tuple[tuple[str, ...], str], list[str]] = defaultdict(list)
        for photo in photos:
            for key in _keys(photo):
                self._anywhere[key].append(photo)
                self._in_place[context(folder_of(photo)), key].append(photo)

    def _elsewhere(self, key: str, series: Series) -> list[str]:
        place = set(context(series.folder))
        found = self._anywhere.get(key, [])[:100]
        found = [path for path in found if not splits_differ(folder_of(path), series.folder)]
        shared = [len(place.intersection(context(folder_of(path)))) for path in found]
        return (
            [found[shared.index(max(shared))]] if found and shared.count(max(shared)) == 1 else []
        )

    def _photos_for(self, mask: str, series: Series) -> tuple[tuple[bool, bool, int], list[str]]:
        """Returns how loose the match is, and the photographs that the mask belongs to."""
        keys = list(enumerate(_keys(mask, series)))
        for part in (keys[:_STRICT_KEYS], keys[_STRICT_KEYS:]):
            for level, key in part:
                if found := self._in_place.get((context(series.folder), key)):
                    return (level >= _STRICT_KEYS, False, level), found
            for level, key in part:
                if found := self._elsewhere(key, series):
                    return (level >= _STRICT_KEYS, True, level), found
        return (True, True, 0), []

    def match(self, series: dict[Series, list[str]]) -> Pairs:
        """Pairs masks with photographs. Drops a match that is looser than most of its kind."""
        matches = {s: [(*self._photos_for(m, s), m) for m in files] for s, files in series.items()}
        usual: dict[frozenset[str], Counter] = defaultdict(Counter)
        for each, found in matches.items():
            usual[each.role].update(looseness for looseness, photos, _ in found if photos)
        pairs: Pairs = {each: {} for each in series}
        for each, found in matches.items():
            counts = usual[each.role]
            common = max(sorted(counts), key=counts.__getitem__, default=(False, False, 0))
            for looseness, photos, mask in sorted(found):
                if looseness <= max(common, (*common[:2], 1)):
                    for photo in photos:
                        pairs[each].setdefault(photo, mask)
        return pairs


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


def _choose(pairs: Pairs, wants_instances: bool) -> tuple[dict[str, str], list[Series]]:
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


def _stacks(series: dict[Series, list[str]], photos: list[str]) -> Pairing | None:
    """Pairs data in which each image has its own folder, with a mask file for each object."""
    places = {context(folder_of(photo)): photo for photo in photos}
    pairing = Pairing(photos, instances=True)
    for each, files in series.items():
        place = context(each.folder)
        if len(places) == len(photos) and each.is_explicit and place and place in places:
            pairing.stacks.setdefault(pairing.masks.setdefault(places[place], files[0]), []).extend(
                files
            )
    return pairing if pairing.masks else None


def _layered(layers: dict[str, dict[str, str]], photos: list[str]) -> Pairing:
    pairing = Pairing(photos)
    for name, masks in layers.items():
        for photo, mask in masks.items():
            pairing.stacks.setdefault(pairing.masks.setdefault(photo, mask), []).append(mask)
            pairing.layers[mask] = name
    return pairing


def is_preview(path: str) -> bool:
    ending = stem_of(path).rpartition("_")[2].lower()
    return not PREVIEW_WORDS.isdisjoint((*words(name_of(folder_of(path))), ending))


def _offer_others(
    tree: Tree, series: dict[Series, list[str]], pairs: Pairs, used: Sequence[Series]
) -> None:
    kinds: dict[frozenset[str], list[str]] = defaultdict(list)
    for each, files in series.items():
        if each not in used and pairs.get(each):
            kinds[each.role] += files
    if kinds:
        like = f"files like {series[used[0]][0]}, and not" if used else "not files"
        why = f"The masks are {like} like {some(sorted(map(min, kinds.values())), 2)}."
        tree.log.decide("masks", None, why, [glob_for(tree.root, each) for each in kinds.values()])


def _report(
    series: dict[Series, list[str]], pairs: Pairs, used: Sequence[Series], taken: set[str], log: Log
) -> None:
    for each, files in series.items():
        if not pairs[each]:
            what = f"has {counted(len(files), 'mask')} that no image's name matches"
            log.add("unused_mask", each.folder or ".", what, "left out")
        for mask in files if each in used else ():
            if mask not in taken:
                log.add("unused_mask", mask, "has no image, or is its second mask", "left out")


def _other_masks(tree: Tree, images: Sequence[str], given: set[str]) -> dict[Series, list[str]]:
    """The masks that the user did not name, so that they are not taken for photographs."""
    marked = {s: f for s, f in marked_masks(tree).items() if s.is_explicit and given.isdisjoint(f)}
    masks = given.union(*marked.values())
    pairs = _Matcher([path for path in images if path not in masks]).match(marked) if marked else {}
    return {each: files for each, files in marked.items() if pairs[each]}


def pair(
    tree: Tree, images: Sequence[str], given: Sequence[str] | None, options: LoadOptions
) -> Pairing:
    """Pairs images with masks. `given` has the mask files, if the user named them."""
    series = find_masks(tree, images) if given is None else series_of(given, all_masks=True)
    if not series:
        return Pairing(list(images))
    if given is not None and (unnamed := _other_masks(tree, images, set(given))):
        kinds = {each.role for each in unnamed}
        alike = ([p for s in unnamed if s.role == kind for p in unnamed[s]] for kind in kinds)
        globs = sorted(glob_for(tree.root, files) for files in alike)
        tree.log.decide("masks", None, "There are other masks too.", globs, noted=False)
        other_masks = set().union(*unnamed.values())
        images = [path for path in images if path not in other_masks]
    suspects = {path for files in series.values() for path in files}
    others = [path for path in images if path not in suspects and not is_preview(path)]
    pairs = _Matcher(others).match(series)
    if not any(pairs.values()) and (stacked := _stacks(series, others)):
        return stacked
    if given is None:
        # Flat pictures that match no photograph may be photographs themselves, of a class 'mask'.
        paired = {each.role for each in series if pairs[each]}
        has_images = any(is_role(name_of(folder)) for folder in set(map(folder_of, others)))
        series = {
            each: files
            for each, files in series.items()
            if each.role in paired or (each.is_explicit and not each.marks and has_images)
        }
    masks = {path for files in series.values() for path in files}
    # Panoptic PNGs hold segment numbers, which mean nothing without their JSON.
    usable = {each: pairs[each] for each in series if given or "panoptic" not in fold(each.folder)}
    kind = options.mask_kind
    if options.object_masks and any(each.holds_instances and usable[each] for each in usable):
        kind = kind or "instance"
    chosen, used = _choose(usable, kind == "instance")
    photos = [path for path in images if path not in masks and not (chosen and is_preview(path))]
    if kind != "instance" and (layers := class_layers(tree.root, list(usable.values()))):
        pairing = _layered(layers, photos)
        globs = [glob_for(tree.root, list(each.values())) for each in layers.values()]
        why = f"The binary masks of {some(sorted(layers), 6)} are merged, with small areas on top."
        tree.log.decide("masks", None, why, globs)
        _report(series, pairs, list(usable), set(pairing.layers), tree.log)
        return pairing
    pairing = Pairing(photos, chosen)
    if used and (kind == "instance" or (kind is None and used[0].holds_instances)):
        rest = {s: p for s, p in usable.items() if s not in used and not s.holds_instances}
        pairing.instances, pairing.class_masks = True, _choose(rest, False)[0]
    _offer_others(tree, series, usable, used)
    _report(series, pairs, used, set(chosen.values()), tree.log)
    return pairing
