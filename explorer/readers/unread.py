"""Mentions what no reader took: whatever is not known to be something else may hold labels."""

from __future__ import annotations

from collections import defaultdict
from pathlib import Path

from explorer.base.wording import counted
from explorer.data.names import fold, folder_of, is_prose, join, name_of, suffix_of
from explorer.readers.draft.drafts import Found, Search

_NEVER_LABELS = frozenset(
    "md rst html htm pdf doc docx tex bib log url lnk py pyc ipynb sh bat m js css c cpp h toml "  # noqa: SIM905
    "ini cfg config lock cache pt pth onnx ckpt weights keras tflite safetensors mp4 avi mov mkv "
    "zip tar tgz 7z rar md5 sha256 svg ico ttf".split()
)


def _may_hold_labels(file: str) -> bool:
    is_archive = fold(name_of(file)).endswith((".tar.gz", ".tar.bz2", ".tar.xz"))
    return not (suffix_of(file) in _NEVER_LABELS or is_archive or is_prose(file))


def mention_unread(search: Search, found: Found) -> None:
    """Every file of the source is an image, was read, has a problem, or is named here."""
    source = search.tree.files if search.named is None else search.named
    taken = {*found.files, *search.tree.images, *(each.file for each in search.log.problems)}
    for given in (search.options.classes, search.options.mask_classes):
        taken |= {search.tree.relative(given)} if isinstance(given, Path) else set()
    alike = defaultdict(list)
    for file in sorted(set(source) - taken):
        if _may_hold_labels(file) and (search.named is not None or not file.startswith("../")):
            alike[folder_of(file), suffix_of(file)].append(file)
    for (folder, suffix), files in alike.items():
        pattern = join(folder, f"*.{suffix}" if suffix else "*")
        many = [f"{pattern} ({counted(len(files), 'file')})"]
        search.log.unread_files += many if len(files) > 2 else files
