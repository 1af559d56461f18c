"""Lists the files that no reader took and that may hold labels."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path

from explorer.base.wording import counted, some
from explorer.data.names import fold, folder_of, is_prose, join, name_of, suffix_of
from explorer.readers.masks.pairing import Pairing, is_preview
from explorer.readers.raw.class_lists import is_class_list
from explorer.readers.raw.raw_samples import Found, Search

_LIST_SUFFIXES = ("txt", "names", "labels", "pbtxt")
_NEVER_LABELS = frozenset(
    "md rst html htm pdf doc docx tex bib log url lnk py pyc ipynb sh bat m js css c cpp h toml "  # noqa: SIM905
    "ini cfg config lock cache pt pth onnx ckpt weights keras tflite safetensors mp4 avi mov mkv "
    "zip tar tgz 7z rar md5 sha256 svg ico ttf data".split()
)


def _may_hold_labels(file: str) -> bool:
    is_archive = fold(name_of(file)).endswith((".tar.gz", ".tar.bz2", ".tar.xz"))
    return not (suffix_of(file) in _NEVER_LABELS or is_archive or is_prose(file))


def _other_masks(search: Search, pairing: Pairing) -> set[str]:
    """Returns the mask files that detection did not choose, unless the user named the folders."""
    if search.options.images is not None or search.options.masks is not None:
        return set()
    used = {*search.photos, *pairing.masks.values(), *pairing.class_masks.values()}
    rest = set(search.tree.images).difference(used, *pairing.stacks.values())
    return {path for path in rest if not is_preview(path)}


def _unread(search: Search, found: Found, pairing: Pairing) -> list[str]:
    tree, named = search.tree, search.named or ()
    # A YAML stands for its whole dataset; any other file that the user names, for itself.
    is_whole = not named or any(suffix_of(file) in ("yaml", "yml") for file in named)
    files = {file for file in tree.files if not file.startswith("../")} if is_whole else set(named)
    files = files.difference(tree.images) | (_other_masks(search, pairing) if is_whole else set())
    given = (search.options.classes, search.options.mask_classes)
    files -= {tree.relative(path) for path in given if isinstance(path, Path)}
    files -= search.plane_files | found.pictures
    files.difference_update(found.files, (problem.file for problem in search.log.problems))
    return sorted(filter(_may_hold_labels, files))


def mention_unread(search: Search, found: Found, pairing: Pairing) -> None:
    """Logs each file that is no photograph, was not read, and has no problem."""
    unread, alike = _unread(search, found, pairing), defaultdict(list)
    for file in unread:
        alike[folder_of(file), suffix_of(file)].append(file)
    lists = [f for f in unread[:100] if suffix_of(f) in _LIST_SUFFIXES and is_class_list(f)]
    if lists and found.classes:
        paths = (str(search.root / file) for file in lists)
        search.log.decide("classes", None, f"The classes are not those of {some(lists)}.", paths)
    for (folder, suffix), files in alike.items():
        pattern = join(folder, f"*.{suffix}" if suffix else "*")
        many = [f"{pattern} ({counted(len(files), 'file')})"]
        search.log.unread_files += many if len(files) > 2 else files
