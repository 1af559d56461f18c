"""Lists a dataset's files once, without clutter and without following a link in circles."""

from __future__ import annotations

import os
import re
from collections import defaultdict, deque
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from explorer.base.errors import ExplorerError
from explorer.base.files import PathLike
from explorer.base.limits import MAX_FOLDER_DEPTH
from explorer.base.problems import Log
from explorer.base.progress import ticker
from explorer.data.headers import has_image_signature
from explorer.data.names import fold, join, suffix_of
from explorer.readers.files.text import TextFiles

IMAGE_SUFFIXES = frozenset(
    ["jpg", "jpeg", "jpe", "jfif", "mpo", "png", "gif", "bmp", "webp", "tif", "tiff"]
) | {"ppm", "pgm", "pbm", "jp2", "avif", "heic", "heif"}
_NEVER_IMAGES = frozenset(
    ["txt", "json", "xml", "csv", "tsv", "yaml", "yml", "md", "py", "ipynb", "npy", "mat", "zip"]
)
_CLUTTER = frozenset(["__macosx", "__pycache__", "thumbs.db", "desktop.ini", "@eadir"])


def relative_path(path: PathLike, root: Path) -> str:
    """With forward slashes. One on another Windows drive has no relative form, and stays whole."""
    try:
        relative = os.path.relpath(path, root)
    except ValueError:
        relative = os.path.abspath(path)
    return "" if relative == "." else relative.replace(os.sep, "/")


class Tree:
    """Files as paths relative to `root`, with forward slashes."""

    def __init__(self, root: Path, log: Log, encoding: str | None = None) -> None:
        self.root = root
        self.texts = TextFiles(root, encoding)
        self.log = log
        self.files: set[str] = set()
        self.images: list[str] = []
        self._by_suffix: dict[str, list[str]] = defaultdict(list)

    def relative(self, path: PathLike) -> str:
        return relative_path(path, self.root)

    def with_suffix(self, *suffixes: str) -> list[str]:
        return sorted(file for suffix in suffixes for file in self._by_suffix.get(suffix, ()))

    def add(self, files: Iterable[str]) -> None:
        for file in files:
            if file not in self.files:
                self.files.add(file)
                suffix = suffix_of(file)
                if suffix in IMAGE_SUFFIXES or (
                    suffix not in _NEVER_IMAGES and has_image_signature(self.root / file)
                ):
                    self.images.append(file)
                else:
                    self._by_suffix[suffix].append(file)
        self.images.sort()

    def include(self, base: Path, pattern: Sequence[str] = ()) -> list[str]:
        """Adds a file, or the files below a folder that match a glob's parts, and lists them."""
        start = self.relative(base)
        if base.is_file():
            files = [start]
        else:
            files = [join(start, file) for file in _walk(base, pattern, start, self.log)]
        self.add(files)
        return files


def locate(source: PathLike, argument: str) -> tuple[Path, tuple[str, ...]]:
    """An existing path, and the parts of a glob below it. A literal name wins over a pattern."""
    text = os.fspath(source)
    if not text or "\0" in text:
        raise ExplorerError(f"{argument} is {text!r}. Give a folder, a file or a glob.")
    path = Path(os.path.abspath(os.path.expanduser(text)))
    base = next(place for place in [path, *path.parents] if os.path.exists(place))
    pattern = path.relative_to(base).parts
    if pattern and not (base.is_dir() and re.search(r"[*?[]", pattern[0])):
        raise ExplorerError(f"{path} does not exist. Check the path given as {argument}.")
    return base, pattern


def matches_images(base: Path, pattern: Sequence[str]) -> bool:
    return any(suffix_of(file) in IMAGE_SUFFIXES for file in _walk(base, pattern, "", Log()))


def _matches(parts: Sequence[str], pattern: Sequence[str], *, partly: bool) -> bool:
    """Whether a path, or a folder above it, matches; with `partly`, whether one below it can."""
    if not pattern:
        return True
    if not parts:
        return partly
    if pattern[0] == "**":
        return _matches(parts, pattern[1:], partly=partly) or _matches(
            parts[1:], pattern, partly=partly
        )
    same = fold(parts[0]) == fold(pattern[0]) or fnmatchcase(fold(parts[0]), fold(pattern[0]))
    return same and _matches(parts[1:], pattern[1:], partly=partly)


def _walk(base: Path, pattern: Sequence[str], start: str, log: Log) -> list[str]:
    files: list[str] = []
    real_base, tick = base.resolve(), ticker("Listing files")
    seen = set(real_base.parents)
    # Real folders go first, so that a folder that is also linked keeps its own name.
    waiting = deque([("", real_base)])
    links: deque[tuple[str, Path]] = deque()
    while waiting or links:
        folder, real = (waiting or links).popleft()
        shown = join(start, folder) or "."
        if real in seen:
            log.note(f"{shown} links to a folder that is read already, and is not followed.")
            continue
        seen.add(real)
        if folder.count("/") >= MAX_FOLDER_DEPTH:
            log.add("limit", shown, f"lies more than {MAX_FOLDER_DEPTH} folders deep", "left out")
            continue
        try:
            with os.scandir(real) as listing:
                entries = sorted(listing, key=lambda entry: entry.name)
        except OSError as error:
            log.add("unreadable_file", shown, f"cannot be listed ({error.strerror})", "left out")
            continue
        for entry in entries:
            tick()
            if entry.name.startswith((".", "~$")) or entry.name.lower() in _CLUTTER:
                continue
            path, kind = join(folder, entry.name), _kind(entry)
            if pattern and not _matches(path.split("/"), pattern, partly=kind == "folder"):
                continue
            if kind == "file":
                files.append(path)
            elif kind == "folder" and entry.is_symlink():
                links.append((path, Path(os.path.realpath(entry.path))))
            elif kind == "folder":
                waiting.append((path, real / entry.name))
            elif entry.is_symlink():
                log.add("unreadable_file", join(start, path), "is a broken link", "left out")
    return files


def _kind(entry: os.DirEntry[str]) -> str | None:
    try:
        return "file" if entry.is_file() else "folder" if entry.is_dir() else None
    except OSError:
        return None
