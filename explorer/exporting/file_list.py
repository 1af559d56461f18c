"""Lists the files that some data was read from, so that an export can tell when they change."""

from __future__ import annotations

import os
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import PurePosixPath

from tqdm.auto import tqdm

from explorer.base.errors import ExplorerError
from explorer.base.wording import printable
from explorer.data.catalogue import Catalogue
from explorer.data.copies import image_file
from explorer.data.dataset import Dataset
from explorer.data.joining.merging import path_prefix, with_prefix
from explorer.runtime.loading.digests import digest_local_file, join_path, stamp_local_file
from explorer.runtime.loading.freshness import (
    ANNOTATION,
    CONVERTED,
    FileChange,
    FileList,
    describe_changes,
    find_unlisted,
)

# In these formats an annotation file lists the images, so a new image file changes nothing.
_LISTING_FORMATS = (
    *("coco", "csv", "table", "run_lengths", "cvat", "label_studio"),
    *("tfrecord", "createml", "via", "npz"),
)


class StaleDataError(ExplorerError):
    """Files have changed since the data was loaded; the app loads it again."""


def _owned_files(data: Dataset) -> Iterator[tuple[str, int]]:
    records = Catalogue.of(data.records)
    for position in range(len(records)):
        entry = records.entry(position)
        if file := image_file(entry, data.root):
            yield file, position if entry.image.path else CONVERTED
        for plane in [entry.mask, *entry.planes.values()]:
            if plane is not None and plane.path is not None:
                yield plane.path, CONVERTED if plane.is_slow_mask else position
    yield from ((file, ANNOTATION) for file in data.annotation_files)


def _watched_folders(data: Dataset, files: list[tuple[str, int]]) -> dict[str, list[str]]:
    watched: dict[str, set[str]] = defaultdict(set)
    for part in data.parts:
        prefix = path_prefix(part, data.root)
        own = _watched_folders(part, list(_owned_files(part))) if part.root else {}
        for folder, kinds in own.items():
            watched[with_prefix(prefix, folder).removesuffix("/")].update(kinds)
    if data.parts or data.format in _LISTING_FORMATS:
        files = []
    for folder, is_label in {(f.rpartition("/")[0], owner == ANNOTATION) for f, owner in files}:
        watched[folder].add("labels" if is_label else "images")
        if is_label or folder.startswith(("../", "/")):
            continue
        # The root is often a project's folder too, where runs and plots come and go.
        above = [str(parent) for parent in PurePosixPath(folder).parents][:-1]
        for parent in [folder, *above, *([""] if data.format == "class_folders" else [])]:
            watched[parent].add("folders")
    return {folder: sorted(watched[folder]) for folder in sorted(watched)}


def list_files(data: Dataset, *, digests: bool = True) -> tuple[FileList, list[FileChange]]:
    """Returns the list of the data's files, and the changes to them since it was loaded."""
    if data.root is None:
        return FileList([], [], [], [], [], {}, []), []
    root, now = os.fspath(data.root), time.time_ns()
    owned = list(dict.fromkeys(_owned_files(data)))
    # The planes' files that are not listed yet are those that get converted. They include the
    # files of samples that were filtered out, which does no harm.
    listed = {path for path, _ in owned}
    owned += [(path, CONVERTED) for path in data.plane_files if path not in listed]
    files, changes = FileList([], [], [], [], [], _watched_folders(data, owned), []), []

    # Joined data counts as loaded when its last part was, so the earlier ones are asked too.
    changed_before = {
        with_prefix(path_prefix(part, data.root), change.path)
        for part in data.parts
        if part.loaded_ns < data.loaded_ns
        for change in list_files(part, digests=False)[1]
    }

    def is_recent(path: str, stamp: tuple[int, int] | None) -> bool:
        return path in changed_before or (stamp is not None and data.loaded_ns < stamp[1] <= now)

    for path, owner in tqdm(owned, "Listing files", delay=1, leave=False, unit=" files"):
        stamp, digest = stamp_local_file(place := join_path(root, path)), None
        if stamp is None or is_recent(path, stamp):
            changes.append(FileChange(path, "is gone" if stamp is None else "has changed"))
            stamp = (-1, 0)
        elif digests:
            with suppress(OSError):  # training names a file that it cannot read
                digest = digest_local_file(place)
        for column, value in zip(files, [path, owner, *stamp, digest], strict=False):
            column.append(value)  # type: ignore[attr-defined]
    for path in list(find_unlisted(files, root)):
        if is_recent(path, stamp_local_file(os.path.join(root, path))):
            changes.append(FileChange(path, "is new"))
        else:
            files.passed_over.append(path)
    return files, changes


def refuse_stale_data(data: Dataset, changes: list[FileChange]) -> None:
    if changes:
        message = f"Since this data was loaded, {describe_changes(changes)}."
        raise StaleDataError(printable(f"{message} Load it again: {data.origin}"))
