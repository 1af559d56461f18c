"""Datasets without annotation files: plain images, class folders, images with masks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection

from explorer.base.wording import counted
from explorer.data.names import (
    IMAGE_WORDS,
    folder_of,
    readable,
    shared_length,
    split_folders,
    words,
)
from explorer.readers.files.finder import context
from explorer.readers.masks.pairing import Pairing
from explorer.readers.raw.class_lists import declared_classes
from explorer.readers.raw.raw_samples import Found, RawSample, Search

_ASIDES = ("docs", "doc", "assets", "figures", "examples", "samples", "screenshots", "results")


def _without_splits(folders: Collection[str]) -> dict[str, list[str]]:
    """Each folder's path without its split: both train/cat and cat/train give cat."""
    splits = split_folders(folders)
    above, below = {}, {}
    for folder, (_, depth) in splits.items():
        parts = folder.split("/")
        above[folder], below[folder] = parts[:depth], parts[depth + 1 :]
        # An archive unpacked into a folder of its own name gives train/train/cat.
        if below[folder][:1] == [parts[depth]]:
            is_alone = list(splits.values()).count(splits[folder]) == 1
            below[folder] = below[folder][is_alone or len(below[folder]) > 1 :]
    has_classes = any(not _only_says_images(part) for parts in below.values() for part in parts)
    paths = below if has_classes else above
    return {
        folder: [
            p
            for p in paths.get(folder, [] if has_classes else folder.split("/"))
            if p and not _only_says_images(p)
        ]
        for folder in folders
    }


def _class_folders(sizes: Counter[str]) -> dict[str, str]:
    """Each folder's class: the first name in its path that tells it from the others."""
    paths = {folder: parts for folder, parts in _without_splits(sizes).items() if parts}
    tops: Counter[str] = Counter()
    for folder, parts in paths.items():
        tops[parts[0]] += 0 if parts[0].lower() in _ASIDES else sizes[folder]
    # A few pictures beside the folder that holds the classes are not a class themselves.
    for top, count in tops.most_common(1):
        inside = {folder: parts for folder, parts in paths.items() if parts[0] == top}
        if count > 0.95 * tops.total() and len(inside) > 1:
            paths = inside
    shared = shared_length(*paths.values())
    return {
        folder: readable(parts[shared]) for folder, parts in paths.items() if len(parts) > shared
    }


def _only_says_images(name: str) -> bool:
    return IMAGE_WORDS.issuperset(words(name)) and any(
        part in name.lower() for part in ("image", "img", "data")
    )


def read_folders(search: Search) -> Found:
    sizes = Counter(map(folder_of, search.photos))
    classes = {} if search.options.format == "images" else _class_folders(sizes)
    if len(set(classes.values())) < 2:
        if search.options.format != "class_folders":
            return Found("images", [RawSample(path) for path in search.photos])
        classes = {folder: folder.rpartition("/")[2] or search.root.name for folder in sizes}
    for folder, count in sizes.items():
        if folder not in classes:
            what = f"has {counted(count, 'image')} outside the class folders"
            search.log.add("missing_label", folder or ".", what, "kept without a label")
    samples = [RawSample(path, label=classes.get(folder_of(path))) for path in search.photos]
    found = Found("class_folders", samples)
    if search.options.classes is not None:
        declared_classes(search, found)
    return found


def read_pairs(search: Search, pairing: Pairing) -> Found:
    """Takes the images in folders that have masks, and those of splits that have none."""
    folders = set(map(folder_of, search.photos))
    with_masks = set(map(folder_of, pairing.masks))
    splits = split_folders(folders)
    masked_splits = {splits[folder][0] for folder in with_masks if folder in splits}
    places = set(map(context, with_masks))
    parents = {folder_of(folder) for folder in with_masks} - {""}

    def belongs(folder: str) -> bool:
        if folder in with_masks or (folder in splits and splits[folder][0] not in masked_splits):
            return True
        return folder_of(folder) in parents and context(folder) not in places

    kept = set(filter(belongs, folders))
    return Found("image_mask_pairs", [RawSample(p) for p in search.photos if folder_of(p) in kept])
