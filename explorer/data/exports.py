"""What an earlier export or pack has fixed: each class's label, and each sample's split."""

from __future__ import annotations

import json
import os
import re
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from explorer.base.errors import ExplorerError
from explorer.data.names import UNLABELLED
from explorer.runtime.loading.digests import unpack_json

INDEX_FORMAT = "augmentation-explorer-index"
PACKAGE_INDEX, MANIFEST = "index.jsonl", "shards.json"
SCORED_SPLITS = ("val", "test")
_ROBOFLOW_VARIANT = re.compile(r"([^/]+)\.rf\.[0-9a-zA-Z]+\.\w+$")
_JOINED_NUMBER = re.compile(r"( \(dataset \d+\))+$")


class HistoryError(ExplorerError):
    """The data cannot follow on from an earlier export. The app then offers to start afresh."""


class Member(NamedTuple):
    """One sample as an export remembers it."""

    name: str
    digest: str | None  # of its image; an index before version 3 has none
    split: str | None

    @property
    def trains(self) -> bool:
        return self.split not in (*SCORED_SPLITS, UNLABELLED)


def original_name(name: str) -> str:
    """A sample's name, or NAME for each of Roboflow's variants NAME.rf.HASH.jpg of one image."""
    variant = _ROBOFLOW_VARIANT.search(without_number(name)) if ".rf." in name else None
    return variant[1] if variant else name


def numbered_name(name: str, number: int) -> str:
    """The name of a joined sample whose own name an earlier dataset has too."""
    return f"{name} (dataset {number})"


def without_number(name: str) -> str:
    return _JOINED_NUMBER.sub("", name) if name.endswith(")") else name


@dataclass(frozen=True, eq=False)
class Export:
    index: Path  # or the manifest of shards
    header: dict[str, Any]

    @property
    def classes(self) -> list[str]:
        """The class names by label, followed by those that only earlier exports here had."""
        return [*self.header["classes"], *self.header.get("former_classes", [])]

    @property
    def mask_classes(self) -> dict[int, str]:
        """The names by mask id, with those that only earlier exports here had."""
        return dict([*self.header.get("former_mask_classes", []), *self.header["mask_classes"]])

    @cached_property
    def members(self) -> list[Member]:
        """The export's samples, and those that only earlier exports to this place had."""
        try:
            if "members" in self.header:
                return list(map(Member, *unpack_json(self.header["members"])))
            return [] if self.index.name == MANIFEST else list(self._members_of_lines())
        except (OSError, ValueError, KeyError, TypeError, zlib.error):
            raise _damaged(self.index) from None

    def _members_of_lines(self) -> Iterator[Member]:
        with self.index.open("rb") as lines:
            lines.readline()
            for split in self.header["splits"]:
                for _ in range(split["count"]):
                    yield Member(json.loads(lines.readline())["name"], None, split["name"])

    @cached_property
    def _by_key(self) -> dict[Any, Member]:
        """Members by name, by digest and by both. Of two with one key, the one that trains wins."""
        found: dict[Any, Member] = {}
        for member in sorted(self.members, key=lambda member: member.trains):
            found[member.name, member.digest] = found[None, member.digest] = member
            # Samples in memory are numbered unless they are named, and a number identifies none.
            is_numbered = re.fullmatch(r"sample \d+", without_number(member.name))
            if member.digest is None or not is_numbered:
                found[original_name(member.name)] = member
        found.pop((None, None), None)
        return found

    def find(self, name: str, digest: str | None) -> Member | None:
        """Returns the member for a sample, even if it has been renamed, moved or edited since."""
        known = self._by_key
        exact = known.get((name, digest)) or known.get((None, digest)) or known.get((name, None))
        return exact or known.get(original_name(name))


def _damaged(index: Path) -> ExplorerError:
    return HistoryError(
        f"{index} is damaged, so that export's classes and splits are unknown. Restore the file, "
        "or start anew with afresh=True (--afresh on the command line)."
    )


def index_path(export: Path) -> Path:
    """Where the index of a package or of a single file is."""
    if export.suffix == ".py":
        return export.with_name(f"{export.stem}.index.jsonl")
    return export / PACKAGE_INDEX


def find_export(path: str | os.PathLike[str]) -> Export | None:
    """Reads a package, a single file or a folder of shards. None if there is no such index."""
    place = Path(path).expanduser()
    index = next(filter(os.path.isfile, [index_path(place), place / MANIFEST]), None)
    if index is None:
        return None
    try:
        with index.open("rb") as lines:
            header = json.loads(lines.readline())
    except (OSError, ValueError, RecursionError):
        raise _damaged(index) from None
    if not isinstance(header, dict) or header.get("format") != INDEX_FORMAT:
        return None
    if not {"classes", "mask_classes", "splits"} <= header.keys():
        raise _damaged(index)
    return Export(index, header)


def named_export(path: str | os.PathLike[str]) -> Export:
    """Returns the export that `keep=` names, or raises if there is none."""
    if not isinstance(path, str | os.PathLike) or (export := find_export(path)) is None:
        raise ExplorerError(
            f"keep is {path!r}, which is no export with an index. Name the package, file or "
            "folder of shards that was written, or leave keep out the first time."
        )
    return export


def export_to_keep(path: str | os.PathLike[str]) -> Export:
    """Like `named_export`, for an export that has to list its samples."""
    if not (export := named_export(path)).members:
        raise ExplorerError(
            f"keep is {path!r}, whose shards are too old to list their samples. Name the export "
            "that was made from the same data."
        )
    return export
