"""Refuses an export that would renumber the classes of an earlier one, or score what it trained."""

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


def _share_a_class(old: Mapping[int, str], new: Mapping[int, str]) -> bool:
    return bool(set(old.values()) & set(new.values()) - {"background"})


def _moved_labels(old: Mapping[int, str], new: Mapping[int, str]) -> list[str]:
    """Describes each class whose label changes.

    Data with no class in common counts as unrelated.
    """
    if not _share_a_class(old, new):
        return []
    labels = {name: label for label, name in new.items()}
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


def _left_behind(old: Sequence[Member], new: Sequence[Member]) -> list[Member]:
    """Returns the old members that are gone, and those that trained and no longer do."""
    present, training = set(), set()
    for member in new:
        keys = [(member.name, member.digest), (member.name, None)]  # old indexes have no digests
        present.update(keys)
        if member.trains:
            training.update(keys)
    return [m for m in old if (m.name, m.digest) not in (training if m.trains else present)]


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
            remedy = f"data.with_classes(keep={self.name!r})"
            if data.origin.has_own_classes:
                remedy = (
                    f"{data.origin.load_call(classes=self.name)} (--classes on the command line)"
                )
            message = (
                f"A model that was trained on {self.name} would name the wrong classes: "
                f"{some(moved)}. To keep their labels, use {remedy}. "
            )
            raise HistoryError(printable(message + _AFRESH))

    def record(self, members: Sequence[Member]) -> dict[str, Any]:
        """Checks the new samples, and returns what the new header has to remember."""
        remembered: dict[str, Any] = {}
        if (earlier := self.earlier) is not None:
            self._refuse_leaks(earlier, members)
            # A sample or a class that is gone may come back, perhaps under another name.
            members = [*members, *_left_behind(earlier.members, members)]
            if earlier.classes[: len(self.data.classes)] == self.data.classes:
                remembered["former_classes"] = earlier.classes[len(self.data.classes) :]
            names = self.data.mask_classes
            if _share_a_class(earlier.mask_classes, names):
                gone = [item for item in earlier.mask_classes.items() if item[0] not in names]
                remembered["former_mask_classes"] = gone
        columns = [[member[at] for member in members] for at in range(len(Member._fields))]
        return {"former_classes": [], **remembered, "members": pack_json(columns)}

    def _refuse_leaks(self, earlier: Export, members: Sequence[Member]) -> None:
        scored = [member for member in members if member.split in SCORED_SPLITS]
        leaks = [m for m in scored if (was := earlier.find(m.name, m.digest)) and was.trains]
        if not leaks:
            return
        origin = self.data.origin
        is_fold = origin.last_call("folds") is not None
        call = None if is_fold else origin.last_call("with_splits")
        call = call or MethodCall("with_splits", {"val": 0})
        mended = call._replace(arguments={**call.arguments, "keep": self.name})
        message = (
            f"{counted(len(leaks), 'sample')} that {self.name} trains on would now be scored, such "
            f"as {leaks[0].name!r} in {leaks[0].split}. To keep their splits, use data.{mended} "
            "(--keep on the command line). "
        )
        if is_fold:
            message += "If this is another fold, export it under a name of its own. "
        raise HistoryError(printable(message + _AFRESH))
