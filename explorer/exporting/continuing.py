"""Makes data agree with the export that it is about to replace."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from explorer.data.dataset import Dataset
from explorer.data.exports import find_export
from explorer.data.origin import Joined, Origin
from explorer.exporting.history import moved_classes
from explorer.readers.loading import remake


def _keeping_splits(origin: Origin, export: str) -> Origin:
    calls = tuple(
        call._replace(arguments={"keep": export, **call.arguments})
        if call.method == "with_splits"
        else call
        for call in origin.calls
    )
    parts = tuple(_keeping_splits(part, export) for part in origin.parts)
    return replace(origin, source=Joined(parts) if parts else origin.source, calls=calls)


def continue_export(data: Dataset, path: Path) -> Dataset | None:
    """The data as it is on disk now, with the classes and splits of the export at `path`.

    None if there is no such export, or the data cannot be loaded again.
    """
    origin, name = data.origin, os.path.abspath(path)
    if not origin.can_be_remade or data.source_hint or (earlier := find_export(path)) is None:
        return None
    origin = _keeping_splits(origin, name)
    data = remake(origin)
    if not moved_classes(earlier, data):
        return data
    if not origin.has_own_classes:
        return data.with_classes(keep=name)
    if "classes" in origin.arguments:
        return data
    return remake(replace(origin, arguments={**origin.arguments, "classes": name}))
