"""Notices when an export has been written again since Python imported it."""

from __future__ import annotations

import os
import warnings
from collections.abc import Sequence

from .digests import digest_local_file, stamp_local_file


class ImportedFiles:
    """Remembers an export's files as they were at import. `check` compares them with the disk."""

    def __init__(self, name: str, code: Sequence[str], index: str) -> None:
        self.name, self.index = name, index
        self.digests = {path: digest_local_file(path) for path in code if os.path.isfile(path)}
        self.index_stamp = stamp_local_file(index)

    def check(self) -> None:
        for path, digest in self.digests.items():
            if os.path.isfile(path) and digest_local_file(path) != digest:
                raise ValueError(
                    f"The files of {self.name} have changed since it was imported ({path}), and "
                    f"Python still has the old ones. Run importlib.reload({self.name}), or "
                    "restart the kernel."
                )
        if (stamp := stamp_local_file(self.index)) != self.index_stamp:
            self.index_stamp = stamp
            warnings.warn(
                f"The files of {self.name} have changed since it was imported. The recipe is the "
                "same, and the new index is read; datasets made earlier keep the old one.",
                stacklevel=3,
            )


def watch_package(name: str, file: str) -> ImportedFiles:
    folder = os.path.dirname(os.path.abspath(file))
    code = [os.path.join(folder, part) for part in ("recipe.py", "pipeline.json", "__init__.py")]
    return ImportedFiles(name, code, os.path.join(folder, "index.jsonl"))


def watch_module(name: str, file: str, index_name: str) -> ImportedFiles:
    index = os.path.join(os.path.dirname(os.path.abspath(file)), index_name)
    return ImportedFiles(name, [file], index)
