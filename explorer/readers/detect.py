"""Works out where a dataset's files are, and which reader understands them."""

from __future__ import annotations

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from explorer.dataset import Dataset
from explorer.errors import ExplorerError
from explorer.readers import folders
from explorer.readers.assemble import assemble
from explorer.readers.class_lists import given_legend, is_class_list
from explorer.readers.drafts import Found, Search
from explorer.readers.names import fold, is_role, split_in, suffix_of, words
from explorer.readers.options import Options, PathLike
from explorer.readers.pairing import Pairing, pair
from explorer.readers.problems import FileError, Log, some
from explorer.readers.tree import Tree, locate
from explorer.readers.yolo_config import data_folder

# In order of preference. Each module has `candidates(search)` and `read(search, files)`.
_READERS = {
    "coco": "coco",
    "voc": "voc",
    "yolo": "yolo",
    "labelme": "labelme",
    "csv": "csv_boxes",
    "tfrecord": "tfrecord",
}
_READER_FOR = {"oxford_pets": "voc"}
_DATA_SUFFIXES = ("json", "xml", "csv", "tsv", "jsonl")


def _read_annotations(search: Search) -> Found | None:
    """The first format that covers most of the images; failing that, the one that covers most."""
    asked = search.options.format
    wanted = _READER_FOR.get(asked or "", asked)
    attempts: list[tuple[Found, Log]] = []
    others = []
    for format, module in _READERS.items():
        if wanted not in (None, format):
            continue
        reader = import_module(f"explorer.readers.{module}")
        attempt = replace(search, log=Log())
        if not (files := reader.candidates(attempt)):
            continue
        others.append(format)
        if not any(2 * len(found.drafts) > len(search.photos) for found, _ in attempts):
            attempts.append((reader.read(attempt, files), attempt.log))
    if not attempts:
        return None
    found, log = max(attempts, key=lambda attempt: len(attempt[0].drafts))
    if not found.drafts and not found.files and not any(log.failures for _, log in attempts):
        search.log.extend(log)
        return None
    for _, other in attempts:
        search.log.extend(
            other
            if other is log
            else Log(other.problems if other.failures else [], [], other.failures)
        )
    if others := [format for format in others if format != found.format]:
        search.log.note(f"Read as {found.format}; format= opens the {some(others)} files instead.")
    return found


def _dialect(found: Found, pairing: Pairing) -> str:
    """Well-known datasets are pairs or VOC files, with names of their own for the ids."""
    mask = fold(next(iter(pairing.masks.values()), ""))
    if found.format == "image_mask_pairs" and ("gtfine" in mask or "gtcoarse" in mask):
        return "cityscapes"
    if found.format in ("voc", "image_mask_pairs") and "annotations/trimaps/" in mask:
        return "oxford_pets"
    if found.format == "image_mask_pairs" and "segmentationclass" in mask:
        return "voc"
    return found.format


def _report_unread(search: Search) -> None:
    files = search.tree.with_suffix(*_DATA_SUFFIXES)
    known = {problem.file for problem in search.log.problems}
    if files := [file for file in files if not is_class_list(file) and file not in known]:
        search.log.note(f"Not annotations in a known format, and not read: {some(files)}.")


def _find(search: Search, pairing: Pairing) -> Found | None:
    asked = search.options.format
    if found := _read_annotations(search):
        return found
    if search.named is not None or (asked in _READERS and not (asked == "voc" and pairing.masks)):
        return None
    _report_unread(search)
    if pairing.masks:
        return folders.read_pairs(search, pairing)
    return folders.read_folders(search) if asked in (None, "images", "class_folders") else None


def _search(
    root: Path, source: Path, pattern: Sequence[str], options: Options
) -> tuple[Search, Pairing]:
    log = Log()
    tree = Tree(root, log)
    matched = tree.include(source, pattern)
    pictures = set(tree.images)
    named = None
    if source.is_file() or pattern:
        named = [file for file in matched if file not in pictures]
        if pictures:
            named = None
        elif named:
            tree.include(root)
    images = list(tree.images)
    if options.images is not None:
        images = _images_in(tree, options.images, "images")
    if options.format in ("images", "class_folders") and not options.masks:
        pairing = Pairing(images)
    else:
        masks = (
            None
            if isinstance(options.masks, bool | None)
            else _images_in(tree, options.masks, "masks")
        )
        if masks and set(masks).issuperset(images) and not pattern:
            masks = None  # one folder holds both, so their names must tell them apart
        pairing = pair(tree, images, masks, options.mask_kind)
        if masks and not pairing.masks and images:
            raise ExplorerError(
                f"No mask in {options.masks} matches an image: {some(masks, 1)} against "
                f"{some(pairing.photos, 1)}. Name each mask after its image."
            )
    return Search(tree, pairing.photos, options, log, named), pairing


def _images_in(tree: Tree, place: PathLike, argument: str) -> list[str]:
    base, pattern = locate(place, argument)
    # Through a link inside the dataset, the files keep the path that the user gave.
    files = set(tree.include(base if base.is_relative_to(tree.root) else _real(base), pattern))
    if not (images := [path for path in tree.images if path in files]):
        raise ExplorerError(f"{argument}={str(place)!r} holds no images. Check the path.")
    return images


def _real(path: Path) -> Path:
    return path.parent.resolve() / path.name if path.is_file() else path.resolve()


def _roots(source: Path, options: Options) -> Iterator[Path]:
    """The source's folder; then those above it, while its name says that it is only a part."""
    folder = source.parent if source.is_file() else source
    if source.suffix.lower() in (".yaml", ".yml") and (elsewhere := data_folder(source)):
        yield elsewhere
    yield folder
    for _ in range(2 if options.images is None else 0):
        part_words = {"xml", "xmls", "json", "csv", "coco", "yolo", "cfg", "config", "configs"}
        is_part = (
            is_role(folder.name) or split_in(folder.name) or part_words & set(words(folder.name))
        )
        if not is_part or folder.parent == folder.parent.parent:
            return
        folder = folder.parent
        yield folder


def _beside(source: Path, place: PathLike | bool | None, argument: str) -> PathLike | bool | None:
    """A relative path is looked for from the working folder first, then from the source."""
    if not isinstance(place, str | os.PathLike):
        return place
    folder = source.parent if source.is_file() else source
    for candidate in (place, folder / place, folder.parent / place):
        try:
            base, pattern = locate(candidate, argument)
        except ExplorerError:
            continue
        return base.joinpath(*pattern)
    return locate(place, argument)[0]


def read_files(source: PathLike, options: Options) -> Dataset:
    base, pattern = locate(source, "source")
    base = _real(base)
    settings = ("images", "masks", "classes", "mask_classes")
    options = replace(
        options, **{name: _beside(base, getattr(options, name), name) for name in settings}
    )  # type: ignore[arg-type]
    given_legend(options, "classes"), given_legend(options, "mask_classes")
    first = None
    for root in _roots(base, options):
        search, pairing = _search(root, base, pattern, options)
        if first and search.named is None:  # a folder of annotations, with its images beside it
            search, pairing = _search(root, base, ("*",), options)
        found = _find(search, pairing)
        first = first or (search, found)
        if found and found.drafts:
            found.format = (
                _dialect(found, pairing)
                if options.format not in ("cityscapes", "oxford_pets")
                else options.format
            )
            data = assemble(search, found, pairing)
            if len(data):
                return data
            raise _nothing_usable(source, search, found)
        if search.log.failures or (search.photos and search.named is None):
            break
    assert first is not None
    raise _nothing_usable(source, *first)


def _nothing_usable(source: PathLike, search: Search, found: Found | None) -> ExplorerError:
    log, format = search.log, search.options.format
    if log.failures:
        error = log.failures[0]
        return FileError(str(search.root / error.file), error.what, error.remedy, error.row)
    if found and any(problem.kind.endswith("_image") for problem in log.problems):
        problem = next(problem for problem in log.problems if problem.kind.endswith("_image"))
        return ExplorerError(
            f"None of the images that {source} describes was found. {problem} "
            "Say where they are with images=."
        )
    if log.problems:
        return ExplorerError(f"Nothing in {source} can be used. {log.problems[0]}")
    if search.named or format:
        kind = f"{format} data" if format else "annotations in a known format"
        archive = search.named and suffix_of(search.named[0]) in ("zip", "tar", "tgz", "7z", "rar")
        remedy = "Unpack it first." if archive else "Give the dataset's folder, or another format=."
        return ExplorerError(f"{source} holds no {kind}. {remedy}")
    return ExplorerError(f"{source} holds no images. Give a dataset's folder, a file or a glob.")
