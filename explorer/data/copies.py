"""Identifies images by their content, and finds files that are copies of each other."""

from __future__ import annotations

import hashlib
import os
import zlib
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from pathlib import Path

from explorer.data.records import Record
from explorer.runtime.loading.digests import digest_local_file, join_path


def image_file(record: Record, root: Path | None) -> str | None:
    """The file that a sample's image is read or converted from, relative to the root."""
    if record.image.path is not None:
        return record.image.path
    file = record.name if record.converted_from is None else record.converted_from
    return file if root and file and os.path.isfile(os.path.join(root, file)) else None


def digest_bytes(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def digest_image(record: Record, root: Path | None) -> str | None:
    """A digest of a sample's image. None if its file is gone."""
    if (file := image_file(record, root)) is None:
        return record.image.make and digest_bytes(record.image.make())
    try:
        return digest_local_file(os.path.join(root or "", file))
    except OSError:
        return None


def find_copies(
    records: Sequence[Record], root: Path | None, matters: Callable[[list[int]], bool] = bool
) -> list[list[int]]:
    """The positions of samples whose image files have the same bytes, in groups of two or more.

    Files that are alike are only compared further if their positions pass `matters`.
    """
    files = (image_file(record, root) for record in records)
    folder = os.fspath(root or ".")
    paths = {at: join_path(folder, file) for at, file in enumerate(files) if file}
    # The cheapest test comes first. Each runs only on the files that are still alike.
    tests: list[Callable[[int], Hashable]] = [
        lambda at: (records[at].height, records[at].width),
        lambda at: os.stat(paths[at]).st_size,
        lambda at: _checksum_of_start(paths[at]),
        lambda at: digest_local_file(paths[at], whole=False),
        lambda at: digest_local_file(paths[at], whole=True),
    ]
    groups = [list(paths)]
    for test in tests:
        groups = [alike for group in groups for alike in _alike(group, test) if matters(alike)]
    return groups


def _checksum_of_start(path: str) -> int:
    file = os.open(path, os.O_RDONLY | getattr(os, "O_BINARY", 0))  # much quicker than open()
    try:
        return zlib.crc32(os.read(file, 2048))
    finally:
        os.close(file)


def _alike(positions: Iterable[int], test: Callable[[int], Hashable]) -> list[list[int]]:
    found: dict[Hashable, list[int]] = defaultdict(list)
    for at in positions:
        try:
            found[test(at)].append(at)
        except OSError:  # an export refuses a file that is gone
            continue
    return [group for group in found.values() if len(group) > 1]
