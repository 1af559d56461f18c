"""Datasets without annotation files: plain images, class folders, images with masks."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection

from explorer.readers.drafts import Draft, Found, Search
from explorer.readers.finder import context
from explorer.readers.names import (
    IMAGE_WORDS,
    folder_of,
    shared_length,
    split_folders,
    split_in,
    words,
)
from explorer.readers.pairing import Pairing
from explorer.readers.problems import counted


def _class_folders(folders: Collection[str]) -> dict[str, str]:
    """Each folder's class: the first name that tells it from the others, splits aside."""
    splits = split_folders(folders)
    paths = {}
    for folder in folders:
        parts = folder.split("/") if folder else []
        if folder in splits:
            depth = splits[folder][1]
            # An archive unpacked into a folder of its own name gives train/train/cat.
            twice = parts[depth + 1 : depth + 2] == [parts[depth]] and (
                len(parts) > depth + 2
                or all(other == folder or splits.get(other) != splits[folder] for other in folders)
            )
            parts = parts[depth + 1 + twice :] or (
                [] if split_in(parts[-1]) and depth == 0 else parts[:depth]
            )
        paths[folder] = [part for part in parts if not _only_says_images(part)]
    shared = shared_length(*filter(None, paths.values()))
    return {folder: parts[shared] for folder, parts in paths.items() if len(parts) > shared}


def _only_says_images(name: str) -> bool:
    return IMAGE_WORDS.issuperset(words(name)) and any(
        part in name.lower() for part in ("image", "img", "data")
    )


def read_folders(search: Search) -> Found:
    sizes = Counter(map(folder_of, search.photos))
    classes = {} if search.options.format == "images" else _class_folders(sizes)
    if len(set(classes.values())) < 2:
        if search.options.format != "class_folders":
            return Found("images", [Draft(path) for path in search.photos])
        classes = {folder: folder.rpartition("/")[2] or search.root.name for folder in sizes}
    for folder, count in sizes.items():
        if folder not in classes:
            what = f"has {counted(count, 'image')} outside the class folders"
            search.log.add("missing_label", folder or ".", what, "kept without a label")
    drafts = [Draft(path, label=classes.get(folder_of(path))) for path in search.photos]
    return Found("class_folders", drafts)


def read_pairs(search: Search, pairing: Pairing) -> Found:
    """Images in folders that have masks, and in other splits of the same kind."""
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
    return Found("image_mask_pairs", [Draft(p) for p in search.photos if folder_of(p) in kept])
