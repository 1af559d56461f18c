"""Notices when files are no longer those that an index or an imported export was made from."""

from __future__ import annotations

import hashlib
import os
import warnings
from collections.abc import Sequence

import tensorflow as tf

from .header import Header, join_path


def digest_file(path: str) -> str:
    digest = hashlib.sha256()
    with tf.io.gfile.GFile(os.fsencode(path), "rb") as file:
        while block := file.read(2**22):
            digest.update(block)
    return digest.hexdigest()[:16]


def stamp_file(path: str) -> list[int] | None:
    """Size and time of change; None if there is no such file."""
    if not tf.io.gfile.exists(os.fsencode(path)):
        return None
    if "://" in path:
        remote = tf.io.gfile.stat(path)
        return [remote.length, remote.mtime_nsec]
    local = os.stat(path)  # gfile would give whole seconds
    return [local.st_size, local.st_mtime_ns]


def warn_if_stale(header: Header, path: str, root: str) -> None:
    """A file is read again only if its size is the same and its time is not."""
    written = min(header["written_ns"], tf.io.gfile.stat(path).mtime_nsec + 10**9)
    known = header.get("annotation_digests", {})
    for name in header["annotation_files"]:
        file = join_path(root, name)
        if (stamp := stamp_file(file)) is None:
            continue
        if name in known:
            size, time, digest = known[name]
            has_changed = stamp[0] != size or (stamp[1] != time and digest_file(file) != digest)
        else:
            has_changed = stamp[1] > written
        if has_changed:
            message = f"{path} is older than {file}. Export again to take in what has changed."
            warnings.warn(message, stacklevel=2)
            return


class ImportedFiles:
    """An export's files as they were when Python read them."""

    def __init__(self, name: str, code: Sequence[str], index: str, refuses: bool) -> None:
        self.name, self.index, self.refuses = name, index, refuses
        self.digests = {path: digest_file(path) for path in code if os.path.isfile(path)}
        self.index_stamp = stamp_file(index)

    def check(self) -> None:
        for path, digest in self.digests.items():
            if os.path.isfile(path) and digest_file(path) != digest:
                message = (
                    f"The files of {self.name} have changed since it was imported ({path}), and "
                    f"Python still has the old recipe. Run importlib.reload({self.name}), or "
                    "restart the kernel."
                )
                if self.refuses:
                    raise ValueError(message)
                warnings.warn(message, stacklevel=3)
                return
        if (stamp := stamp_file(self.index)) != self.index_stamp:
            self.index_stamp = stamp
            warnings.warn(
                f"The files of {self.name} have changed since it was imported. The recipe is the "
                "same, and the new index is read; datasets made earlier keep the old one.",
                stacklevel=3,
            )


def watch_package(name: str, file: str) -> ImportedFiles:
    folder = os.path.dirname(os.path.abspath(file))
    code = [os.path.join(folder, part) for part in ("recipe.py", "pipeline.json")]
    return ImportedFiles(name, code, os.path.join(folder, "index.jsonl"), refuses=True)


def watch_module(name: str, file: str, index_name: str) -> ImportedFiles:
    """It only warns, since programs may have relied on going on with the old recipe."""
    index = os.path.join(os.path.dirname(os.path.abspath(file)), index_name)
    return ImportedFiles(name, [file], index, refuses=False)
