"""Keeps an export that replaces another from renumbering classes or scoring what has trained."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from explorer.base.wording import counted, printable, some
from explorer.data.dataset import Dataset
from explorer.data.exports import SCORED_SPLITS, Export, HistoryError, Member, find_export
from explorer.data.origin import MethodCall
from explorer.runtime.loading.digests import pack_json

_AFRESH = "If you mean to start anew, with no model from before, pass afresh=True (--afresh)."


def _moved_labels(old: Mapping[int, str], new: Mapping[int, str]) -> list[str]:
    """With no name in common it is another dataset, of which no old model has an opinion."""
    labels = {name: label for label, name in new.items()}
    if labels.keys().isdisjoint(set(old.values()) - {"background"}):
        return []
    moved = []
    for label, name in old.items():
        if name in labels and new.get(label) != name:
            moved.append(f"{name!r} would go from {label} to {labels[name]}")
        elif new.get(label, name) != name:
            moved.append(f"{label} would mean {new[label]!r} in place of {name!r}")
    return moved


def moved_classes(earlier: Export, data: Dataset) -> list[str]:
    """Says for each class whose label is not that of the earlier export what would change."""
    moved = _moved_labels(dict(enumerate(earlier.classes)), dict(enumerate(data.classes)))
    if moved or data.has_instance_ids:
        return moved
    return _moved_labels(earlier.mask_classes, data.mask_classes)


class History:
    """The export at `path`, if any, which `data` is about to replace."""

    def __init__(self, path: Path, data: Dataset, afresh: bool) -> None:
        self.name, self.data = os.fspath(path), data
        self.earlier: Export | None = None if afresh else find_export(path)
        if self.earlier is not None:
            self._refuse_moved_classes(self.earlier)

    def _refuse_moved_classes(self, earlier: Export) -> None:
        data = self.data
        if moved := moved_classes(earlier, data):
            message = (
                f"A model that was trained on {self.name} would name the wrong classes: "
                f"{some(moved)}. To keep their labels, use "
                f"{data.origin.load_call(classes=self.name)} (--classes on the command line). "
            )
            raise HistoryError(printable(message + _AFRESH))

    def record(self, members: Sequence[Member]) -> dict[str, Any]:
        """Checks the new samples, and returns what the new header has to remember."""
        remembered: dict[str, Any] = {}
        if (earlier := self.earlier) is not None:
            self._refuse_leaks(earlier, members)
            # A sample or a class that is gone may come back, perhaps under another name.
            present = {member[:2] for member in members} | {(m.name, None) for m in members}
            gone = [member for member in earlier.members if member[:2] not in present]
            trained = {member[:2] for member in members if member.trains}
            members = [*members, *(member for member in gone if member[:2] not in trained)]
            if earlier.classes[: len(self.data.classes)] == self.data.classes:
                remembered["former_classes"] = earlier.classes[len(self.data.classes) :]
        columns = [[member[at] for member in members] for at in range(len(Member._fields))]
        return {"former_classes": [], **remembered, "members": pack_json(columns)}

    def _refuse_leaks(self, earlier: Export, members: Sequence[Member]) -> None:
        scored = [member for member in members if member.split in SCORED_SPLITS]
        leaks = [m for m in scored if (was := earlier.find(m.name, m.digest)) and was.trains]
        if not leaks:
            return
        call = self.data.origin.last_call("with_splits") or MethodCall("with_splits", {"val": 0})
        mended = call._replace(arguments={**call.arguments, "keep": self.name})
        message = (
            f"{counted(len(leaks), 'sample')} that {self.name} trains on would now be scored, such "
            f"as {leaks[0].name!r} in {leaks[0].split}. To keep their splits, use data.{mended} "
            "(--keep on the command line). "
        )
        raise HistoryError(printable(message + _AFRESH))
