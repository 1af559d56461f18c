"""Keeps what is written out of the user's dataset, and out of the way of other modules."""

from __future__ import annotations

import sys
from pathlib import Path, PurePosixPath

from explorer.base.errors import ExplorerError
from explorer.data.dataset import Dataset


def _data_folder(file: str) -> tuple[str, ...]:
    """The way from the root to the folder that a file makes the dataset's own."""
    folders = PurePosixPath(file).parts[:-1]
    # Outside the root, the way to a file can lead through folders that hold much else.
    return folders if file.startswith(("../", "/")) else folders[:1]


def _data_folders(data: Dataset) -> set[tuple[str, ...]]:
    """The root counts only if it holds pictures itself, as it is often a project's folder."""
    folders = {_data_folder(file) for file in data.annotation_files if not file.startswith("../")}
    folders.discard(())
    if data.format == "class_folders":
        folders.add(())
    for position in range(0, len(data), max(len(data) // 1000, 1)):
        record = data.records[position]
        folders.add(_data_folder(record.name))
        if record.mask is not None and record.mask.path is not None:
            folders.add(_data_folder(record.mask.path))
    return folders


def refuse_inside_data(target: Path, data: Dataset) -> None:
    for part in data.parts:
        refuse_inside_data(target, part)
    if data.root is None or data.parts:
        return
    place = target.resolve()
    for way in sorted(_data_folders(data)):
        folder = data.root.joinpath(*way).resolve()
        if place.is_relative_to(folder):
            raise ExplorerError(
                f"{target} is inside the dataset, in {folder}. Choose a place outside it."
            )


def refuse_module_name(path: Path) -> None:
    """Python looks in the working folder first, so an export there hides a module of its name."""
    name = path.stem
    if name in sys.stdlib_module_names:
        hidden = f"Python's own module {name}"
    elif name.isidentifier() and (module := sys.modules.get(name)) is not None:
        known = vars(module)
        places = [known.get("__file__"), *known.get("__path__", ())]
        is_replaced = any(place and Path(place).resolve() == path.resolve() for place in places)
        if is_replaced or {"CONFIG", "make_dataset"} <= known.keys():  # an earlier export
            return
        hidden = f"the module {name}, which is imported"
    else:
        return
    raise ExplorerError(
        f"{path} would hide {hidden}. Choose another name, such as my_{name}{path.suffix}."
    )
