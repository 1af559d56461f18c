"""Turns the paths that the user gave into the files in which the readers look."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from explorer.base.errors import ExplorerError
from explorer.base.files import PathLike
from explorer.base.problems import Log
from explorer.base.wording import some
from explorer.data.names import is_role, split_in, suffix_of, words
from explorer.readers.files.tree import IMAGE_SUFFIXES, Tree, locate, matches_images
from explorer.readers.formats.supervisely import renderings
from explorer.readers.formats.yolo_config import data_folder
from explorer.readers.masks.pairing import Pairing, pair
from explorer.readers.planes.matching import find_planes
from explorer.readers.planes.values import ARRAY_READERS
from explorer.readers.raw.class_lists import given_legend, is_class_list
from explorer.readers.raw.earlier_export import with_export
from explorer.readers.raw.options import LoadOptions
from explorer.readers.raw.raw_samples import Search
from explorer.runtime.core.schema import nest_fields

_PART_WORDS = {"xml", "xmls", "json", "jsons", "csv", "coco", "yolo", "cfg", "config", "configs"}


def _real(path: Path) -> Path:
    return path.parent.resolve() / path.name if path.is_file() else path.resolve()


def _beside(folder: Path, place: Any, argument: str) -> Any:
    """Resolves a relative path: from the working folder first, and then from the source's."""
    if not isinstance(place, str | os.PathLike):
        return place
    found = []
    for candidate in (place, folder / place, folder.parent / place):
        try:
            base, pattern = locate(candidate, argument)
        except ExplorerError:
            continue
        found.append(base.joinpath(*pattern))
        if not pattern or matches_images(base, pattern):
            return found[-1]
    return found[0] if found else locate(place, argument)


def _is_part(folder: Path) -> bool:
    """Whether a folder's name says that it is only a part of a dataset."""
    name = folder.name
    named_so = is_role(name) or split_in(name) or _PART_WORDS.issuperset(words(name))
    named_so = named_so or words(name)[:1] == ("label",)  # labelTxt, label_2
    return (
        bool(named_so) and not Path.home().is_relative_to(folder.parent) and len(folder.parts) > 3
    )


def _add_class_lists_above(tree: Tree) -> None:
    """If the source is one split's folder, adds the class lists that lie in its parent."""
    if not _is_part(tree.root) or not split_in(tree.root.name):
        return
    try:
        names = [entry.name for entry in os.scandir(tree.root.parent) if entry.is_file()]
    except OSError:
        return
    lists = (n for n in names if suffix_of(n) in ("yaml", "yml") or is_class_list(n))
    tree.add(
        f"../{name}" for name in lists if suffix_of(name) not in IMAGE_SUFFIXES and name[0] != "."
    )


def _images_in(tree: Tree, place: PathLike, argument: str, *suffixes: str) -> list[str]:
    base, pattern = locate(place, argument)
    # Through a link inside the dataset, the files keep the path that the user gave.
    files = set(tree.include(base if base.is_relative_to(tree.root) else _real(base), pattern))
    if not (images := [p for p in (*tree.images, *tree.with_suffix(*suffixes)) if p in files]):
        raise ExplorerError(f"{argument}={str(place)!r} holds no images. Check the path.")
    return images


def _pair(tree: Tree, images: list[str], masks: list[str], options: LoadOptions) -> Pairing:
    if not masks:
        if options.format in ("images", "class_folders"):
            return Pairing(images)
        return pair(tree, images, None, options)
    # Where one folder holds both, their names must tell them apart.
    given = None if images and set(masks).issuperset(images) else masks
    pairing = pair(tree, images, given, options)
    if pairing.photos and not pairing.masks:
        raise ExplorerError(
            f"No mask in {options.masks} matches an image: {some(masks, 1)} against "
            f"{some(pairing.photos, 1)}. Name each mask after its image."
        )
    return pairing


def _search(
    root: Path, source: Path, pattern: Sequence[str], options: LoadOptions
) -> tuple[Search, Pairing]:
    tree = Tree(root, Log(), options.encoding)
    matched = tree.include(source, pattern)
    named = None
    if matched and not tree.images and (pattern or source != root):
        named = matched
        tree.include(root)
    _add_class_lists_above(tree)
    is_place = isinstance(options.masks, str | os.PathLike)
    if not is_place and (drawn := renderings(tree)):
        tree.images[:] = [path for path in tree.images if path not in drawn]
    images = list(tree.images)
    if options.images is not None:
        images = _images_in(tree, options.images, "images")
    masks = _images_in(tree, options.masks, "masks") if is_place else []  # type: ignore[arg-type]
    given = {
        key: _images_in(tree, place, key.partition("/")[0], *ARRAY_READERS)
        for key, place in options.plane_places().items()
    }
    planes = find_planes(tree, images, given, masks, options)
    if planes.files:
        tree.images[:] = [path for path in tree.images if path not in planes.files]
        images = [path for path in images if path not in planes.files]
    pairing = _pair(tree, images, masks, options)
    search = Search(tree, pairing.photos, options, tree.log, named, planes.matches, planes.files)
    return search, pairing


def searches(source: PathLike, options: LoadOptions) -> Iterator[tuple[Search, Pairing]]:
    """Yields the places to look in: the source's folder, then its parents if it has no images."""
    base, pattern = locate(source, "source")
    base = _real(base)
    folder = base.parent if base.is_file() else base
    options = with_export(options, [folder, folder.parent])
    paths = ("images", "masks", "classes", "mask_classes")
    options = replace(
        options, **{key: _beside(folder, getattr(options, key), key) for key in paths}
    )
    places = options.plane_places().items()
    found = nest_fields({key: _beside(folder, at, key.partition("/")[0]) for key, at in places})
    options = replace(options, planes={**options.planes, **found})
    for argument in ("classes", "mask_classes"):
        given_legend(options, argument, Log())  # a bad one is refused before the long work
    if base.suffix.lower() in (".yaml", ".yml") and (
        elsewhere := data_folder(base, options.encoding)
    ):
        yield _search(elsewhere, base, pattern, options)
    for level in range(3):
        search, pairing = _search(folder, base, pattern, options)
        if level:
            search.log.decide("images", None, f"The images are looked for in {folder}.")
        yield search, pairing
        is_annotations = search.named is not None or (search.tree.files and not search.photos)
        if options.images is not None or not is_annotations or not _is_part(folder):
            return
        folder = folder.parent
