"""Puts a module, its index and any converted images on disk: all of them, or none."""

from __future__ import annotations

from contextlib import ExitStack
from pathlib import Path, PurePosixPath
from typing import Any

from explorer.base.errors import ExplorerError
from explorer.base.files import PathLike, atomic_folder, atomic_path
from explorer.data.dataset import Dataset
from explorer.exporting.index import write_index
from explorer.exporting.module import module_source
from explorer.readers.loading import as_dataset
from explorer.steps.spec import PipelineSpec


def index_path(module: Path) -> Path:
    return module.with_name(f"{module.stem}.index.jsonl")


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
    if data.root is None:
        return
    place = target.resolve()
    for way in sorted(_data_folders(data)):
        folder = data.root.joinpath(*way).resolve()
        if place.is_relative_to(folder):
            raise ExplorerError(
                f"{target} is inside the dataset, in {folder}. Choose a place outside it."
            )


def export(
    pipeline: PipelineSpec,
    path: PathLike = "pipeline.py",
    data: Any = None,
    overwrite: bool = False,
) -> Path:
    """Writes a tf.data module that needs only TensorFlow, and `data`'s index beside it."""
    path = Path(path).expanduser()
    if not isinstance(pipeline, PipelineSpec):
        raise ExplorerError(f"export got {pipeline!r:.60} for a pipeline. Give an ex.Pipeline.")
    if path.suffix != ".py":
        raise ExplorerError(f"{path} is not a Python module. Give a name such as pipeline.py.")
    data = None if data is None else as_dataset(data)
    index = index_path(path)
    code = module_source(pipeline, data, index.name)
    # The innermost file lands first, so a module never stands without its index.
    with ExitStack() as stack:
        if data is not None:
            refuse_inside_data(path, data)
        module_draft = stack.enter_context(atomic_path(path, overwrite=overwrite))
        module_draft.write_text(code, encoding="utf-8")
        if data is not None and data.source_hint is None:
            index_draft = stack.enter_context(atomic_path(index, overwrite=overwrite))
            copies = path.with_name(f"{path.stem}.files")
            draft = stack.enter_context(atomic_folder(copies, overwrite=overwrite))
            write_index(data, index_draft, draft, copies.name)
    return path
