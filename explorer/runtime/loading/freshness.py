"""Finds an index's data, and checks that its files are still those that were exported."""

from __future__ import annotations

import functools
import os
import warnings
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple, TypeVar

import tensorflow as tf

from .digests import (
    digest_local_file,
    digest_stream,
    join_path,
    needs_whole_digest,
    stamp_local_file,
    unpack_json,
)
from .header import Header
from .options import Options

# This includes formats that TensorFlow cannot decode, so that such a file gives an error.
PHOTO_SUFFIXES = (
    *(".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".gif", ".bmp", ".webp"),
    *(".tif", ".tiff", ".heic", ".heif", ".avif", ".jp2", ".ppm", ".pgm"),
)
# Values of `FileList.owners` for files that training does not read: the export has their content.
ANNOTATION = -1
CONVERTED = -2
# This many files are hashed even if they look unchanged. On a remote store no more are checked.
SPOT_CHECKS = 32
# In a copy of the data, every file has a new time. Then about this many images are hashed.
COPY_CHECKS = 1000

Item = TypeVar("Item")


class FileList(NamedTuple):
    """The files that an index was made from, as parallel lists. Paths start at the data's root."""

    paths: list[str]
    owners: list[int]  # the position of the sample that reads it; else ANNOTATION or CONVERTED
    sizes: list[int]
    times: list[int]
    digests: list[str | None]
    # The watched folders, each with the kinds of new entry that would change the data: "images",
    # "labels" of an image, or "folders" of images.
    folders: dict[str, list[str]]
    passed_over: list[str]  # files that were in those folders at export, but not in the data


class FileChange(NamedTuple):
    path: str
    what: str
    owner: int = ANNOTATION


def pick_evenly(items: Sequence[Item], count: int) -> Sequence[Item]:
    """Returns up to `count` items, evenly spaced."""
    return items[:: max(-(-len(items) // count), 1)]


def read_file_list(header: Header) -> FileList:
    if "files" in header:
        return FileList(*unpack_json(header["files"]))
    # Before version 3, an index knew only some of its annotation files.
    files = FileList([], [], [], [], [], {}, [])
    for path, facts in header.get("annotation_digests", {}).items():
        if needs_whole_digest(path):
            for column, value in zip(files, [path, ANNOTATION, *facts], strict=False):
                column.append(value)  # type: ignore[attr-defined]
    return files


def stamp_file(path: str) -> tuple[int, int] | None:
    """Returns a file's size and the time of its last change, or None if there is no such file."""
    if "://" not in path:
        return stamp_local_file(path)
    if not tf.io.gfile.exists(path):
        return None
    status = tf.io.gfile.stat(path)
    return status.length, status.mtime_nsec


@functools.lru_cache(maxsize=2**18)
def digest_file(path: str, size: int, time: int) -> str:
    """Returns a file's digest. `time` only keeps the cache from answering for older content."""
    if "://" not in path:
        return digest_local_file(path)
    with tf.io.gfile.GFile(path, "rb") as file:
        return digest_stream(file, size, needs_whole_digest(path))


def list_entries(folder: str) -> list[str]:
    """The names in a folder, without hidden ones. A folder that is gone has none."""
    try:
        names = tf.io.gfile.listdir(folder) if "://" in folder else os.listdir(folder)
    except (OSError, tf.errors.OpError):
        return []
    return [name.rstrip("/") for name in names if not name.startswith(".")]


def holds_photos(folder: str, depth: int = 4) -> bool:
    names = list_entries(folder) if depth else []
    if any(name.lower().endswith(PHOTO_SUFFIXES) for name in names):
        return True
    return any(holds_photos(f"{folder}/{name}", depth - 1) for name in names)


def stem_and_suffix(path: str) -> tuple[str, str]:
    stem, _, suffix = path.rpartition("/")[2].lower().rpartition(".")
    return stem, suffix


def find_unlisted(files: FileList, root: str) -> Iterator[str]:
    """Yields the new images, labels and folders of images in the watched folders."""
    known = {*files.paths, *files.passed_over, *files.folders}

    @functools.cache
    def stems_and_label_suffixes() -> tuple[set[str], set[str]]:
        pairs = list(zip(map(stem_and_suffix, files.paths), files.owners, strict=True))
        stems = {stem for (stem, _), owner in pairs if owner != ANNOTATION}
        return stems, {suffix for (_, suffix), owner in pairs if owner == ANNOTATION}

    def matters(path: str, watched: Sequence[str]) -> bool:
        if path.lower().endswith(PHOTO_SUFFIXES):
            return "images" in watched
        if "labels" in watched:
            (stem, suffix), (stems, suffixes) = stem_and_suffix(path), stems_and_label_suffixes()
            if stem in stems and suffix in suffixes:
                return True
        return "folders" in watched and holds_photos(join_path(root, path))

    folders = list(files.folders)
    for folder in pick_evenly(folders, SPOT_CHECKS) if "://" in root else folders:
        prefix = f"{folder}/" if folder else ""
        paths = {prefix + name for name in list_entries(join_path(root, folder))}
        yield from (path for path in sorted(paths - known) if matters(path, files.folders[folder]))


def find_changes(files: FileList, root: str, wanted: Sequence[int]) -> list[FileChange]:
    """Returns what has changed in the watched folders, and in the `wanted` rows of the list."""
    paths, owners, sizes, times, digests = files[:5]
    wanted = pick_evenly(wanted, SPOT_CHECKS) if "://" in root else wanted
    stamp_of = stamp_file if "://" in root else stamp_local_file
    stamps = {at: stamp for at in wanted if (stamp := stamp_of(join_path(root, paths[at])))}

    def differs(at: int) -> bool:
        try:
            return digests[at] != digest_file(join_path(root, paths[at]), *stamps[at])
        except OSError:
            return True

    changed = {at for at, stamp in stamps.items() if stamp[0] != sizes[at]}
    touched = [at for at, stamp in stamps.items() if stamp[1] != times[at] and at not in changed]
    newest = sorted(touched, key=lambda at: stamps[at][1])[-COPY_CHECKS:]
    first = {
        *(at for at in touched if owners[at] == ANNOTATION),
        *pick_evenly(touched, COPY_CHECKS),
        *newest,
        *(at for at in pick_evenly(list(stamps), SPOT_CHECKS) if digests[at] and owners[at] >= 0),
    }
    if found := set(filter(differs, first)):
        changed |= found | set(filter(differs, touched))

    # A machine that only trains needs no annotations and no originals of what was converted.
    present = {owners[at] for at in stamps}
    gone = [at for at in wanted if at not in stamps and (owners[at] >= 0 or owners[at] in present)]
    return [
        *(FileChange(paths[at], "has changed", owners[at]) for at in sorted(changed)),
        *(FileChange(paths[at], "is gone", owners[at]) for at in gone),
        *(FileChange(path, "is new") for path in find_unlisted(files, root)),
    ]


def describe_changes(changes: Sequence[FileChange]) -> str:
    named = ", ".join(f"{ascii(change.path)[1:-1]} {change.what}" for change in changes[:3])
    return named if len(changes) <= 3 else f"{named}, and {len(changes) - 3:,} more"


def possible_roots(header: Header, folder: str, options: Options) -> list[str]:
    """Returns the folders that may hold the images.

    That is `root=` if it is given. Otherwise it is the path relative to the index, and then the
    absolute path at the time of export.
    """
    if options.root is not None:
        places = [os.path.expanduser(os.fspath(options.root))]
    else:
        places = [os.path.expanduser(header["absolute_root"])]
        if header["root"] is not None:
            places.insert(0, tf.io.gfile.join(folder, header["root"]))
    places = [place.removeprefix("file://") for place in places]
    examples, roots = header["example_files"], []
    for place in places:
        if not examples or any(stamp_file(join_path(place, name)) for name in examples):
            roots.append(place if "://" in place else os.path.realpath(place))
    if not roots:
        raise ValueError(
            f"{examples[0]} is not in {places[-1]}. Pass the folder that holds it now as root=."
        )
    return list(dict.fromkeys(roots))


def locate_data(
    header: Header, folder: str, splits: Sequence[Mapping[str, int]], options: Options
) -> tuple[str, set[int]]:
    """Returns the data's root, and the positions of samples whose own files are not as exported.

    Any change is an error, unless the options say to go on without those samples.
    """
    files, wanted = read_file_list(header), []
    for split in [{"start": CONVERTED, "count": 2}, *splits]:
        owners = range(split["start"], split["start"] + split["count"])
        wanted += [at for at, owner in enumerate(files.owners) if owner in owners]
    total = sum(split["count"] for split in splits)
    for root in possible_roots(header, folder, options):
        changes = find_changes(files, root, wanted)
        lost = [change for change in changes if change.owner >= 0]
        positions = {change.owner for change in lost}
        if 2 * len(positions) <= total:  # else it may be other data, with the same file names
            break
    if len(positions) == total:
        raise ValueError(
            f"None of the images in {root} is the one that was exported: {describe_changes(lost)}. "
            "If the data has moved, pass its folder as root=. Otherwise export again."
        )
    if options.skip_errors:
        for change in lost:
            tf.print("Skipped", describe_changes([change]))
        changes = [change for change in changes if change.owner < 0]
    elif lost and options.snapshot:
        message = f"Skipped {len(positions):,} of the samples: {describe_changes(lost)}."
        warnings.warn(message, stacklevel=2)
    if changes and not options.snapshot:
        raise ValueError(
            f"The data in {root} has changed since it was exported: {describe_changes(changes)}. "
            "Load and export it again, or pass snapshot=True to go on with the data as it was "
            "exported. If it has moved, pass its folder as root=."
        )
    return root, positions
