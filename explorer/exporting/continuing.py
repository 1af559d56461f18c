"""Makes data agree with the export that it is about to replace."""

from __future__ import annotations

import os
from dataclasses import replace
from pathlib import Path

from explorer.data.dataset import Dataset
from explorer.data.exports import find_export
from explorer.exporting.history import moved_classes
from explorer.readers.loading import remake


def continue_export(data: Dataset, path: Path) -> Dataset | None:
    """The data as it is on disk now, with the classes and splits of the export at `path`.

    None if there is no such export, or the data cannot be loaded again.
    """
    origin, name = data.origin, os.path.abspath(path)
    if origin.source is None or data.source_hint or (earlier := find_export(path)) is None:
        return None
    calls = tuple(
        call._replace(arguments={"keep": name, **call.arguments})
        if call.method == "with_splits"
        else call
        for call in origin.calls
    )
    origin = replace(origin, calls=calls)
    data = remake(origin)
    if moved_classes(earlier, data) and "classes" not in origin.arguments:
        data = remake(replace(origin, arguments={**origin.arguments, "classes": name}))
    return data
