"""Puts an export on disk: all of its files, or none."""

from __future__ import annotations

import importlib.util
import keyword
import secrets
import shutil
import sys
import warnings
from contextlib import ExitStack, suppress
from itertools import count
from pathlib import Path
from types import ModuleType
from typing import Any

from explorer.base.errors import ExplorerError, ExplorerWarning
from explorer.base.files import PathLike, atomic_folder, atomic_path, local_path
from explorer.base.wording import printable
from explorer.data.class_sets import check_sampling
from explorer.data.dataset import Dataset
from explorer.data.exports import SCORED_SPLITS, find_export, index_path
from explorer.engine.concerns import find_concerns, refuse_concerns
from explorer.engine.own_steps import examine_own_steps
from explorer.engine.plan import make_plan
from explorer.engine.training_split import training_positions
from explorer.exporting import package
from explorer.exporting.front import FIT_LINE, has_index, training_lines
from explorer.exporting.guarding import refuse_inside_data, refuse_module_name
from explorer.exporting.history import History
from explorer.exporting.index import is_our_copy, write_index
from explorer.exporting.literals import literal
from explorer.exporting.module import module_source
from explorer.exporting.saving import is_edited_module
from explorer.exporting.stored_data import describe_stored_data
from explorer.readers.loading import as_dataset
from explorer.runtime.loading.balancing import repeat_factors
from explorer.runtime.loading.header import INDEX_VERSION
from explorer.steps.base import OWN_STEP_TYPES
from explorer.steps.spec import PipelineSpec


def export(
    pipeline: PipelineSpec,
    path: PathLike = "pipeline.py",
    data: Any = None,
    overwrite: bool = False,
    *,
    afresh: bool = False,
) -> Path:
    """Writes tf.data code that needs only TensorFlow, with an index of `data`.

    A path without a suffix gives a package, with a short recipe.py; one in .py gives one file.
    An earlier export is not replaced by one that renumbers its classes or scores what it trains
    on, unless `afresh`. Without `data`, its index stays.
    """
    path = local_path(path)
    if not isinstance(pipeline, PipelineSpec):
        raise ExplorerError(f"export got {pipeline!r:.60} for a pipeline. Give an ex.Pipeline.")
    if path.suffix not in ("", ".py") or path.name in ("", ".."):
        raise ExplorerError(
            f"{path} is not a Python module. Give a name such as my_pipeline for a package, or "
            "pipeline.py for one file."
        )
    refuse_module_name(path)
    data = None if data is None else as_dataset(data)
    if data is not None:
        refuse_inside_data(path, data)
        check_sampling(pipeline.sampling, data)
    refuse_concerns(pipeline, data)
    write = _write_module if path.suffix else _write_package
    remarks = write(pipeline, path, data, overwrite, afresh)
    importlib.invalidate_caches()
    if data is not None and _repeats_nothing(pipeline, data):
        remarks.append(
            f"sampling repeats nothing: no class is in fewer than {pipeline.repeat_threshold:g} of "
            "the images. Raise repeat_threshold."
        )
    folder, file = path.with_suffix(""), path.with_suffix(".py")
    if (folder / "__init__.py").exists() and file.exists():
        remarks.append(f"Python imports the package {folder}, and never {file}. Remove one.")
    for remark in [*remarks, *(concern.message for concern in find_concerns(pipeline, data))]:
        warnings.warn(printable(remark), ExplorerWarning, stacklevel=2)
    return path


def _repeats_nothing(pipeline: PipelineSpec, data: Dataset) -> bool:
    if pipeline.sampling != "repeat_factor" or not (positions := training_positions(data)):
        return False
    class_sets = data.class_sets[positions.start : positions.stop]
    return max(repeat_factors(class_sets, pipeline.sampling, pipeline.repeat_threshold)) == 1


def _name_for_copy(path: Path, *folders: Path) -> str:
    names = (f"{path.stem}.edited-{number}{path.suffix}" for number in count(1))
    return next(name for name in names if not any((place / name).exists() for place in folders))


def _index_version(path: Path) -> int:
    with suppress(ExplorerError):  # with afresh, it may be damaged
        if earlier := find_export(path):
            return int(earlier.header["version"])
    return INDEX_VERSION


def _carry_over(entry: Path, place: Path) -> None:
    """Copies a file or folder of the earlier export into the new one."""
    place.parent.mkdir(exist_ok=True)
    if entry.is_dir() and not entry.is_symlink():
        shutil.copytree(entry, place, symlinks=True, dirs_exist_ok=True)
    else:
        shutil.copy2(entry, place, follow_symlinks=False)


def _keep_users_files(copies: Path, draft: Path, export: Path) -> None:
    version = _index_version(export)
    for entry in copies.iterdir() if copies.is_dir() else []:
        if not is_our_copy(entry.name, version):
            _carry_over(entry, draft / entry.name)


def _described_data(
    pipeline: PipelineSpec, path: Path, data: Dataset | None, afresh: bool
) -> Dataset | None:
    """What the code is written for: `data`, or else the data whose index stays."""
    if data is not None or afresh or (earlier := find_export(path)) is None:
        return data
    if pipeline.sampling and "class_sets" not in earlier.header:
        raise ExplorerError(
            f"sampling needs each sample's classes, which {earlier.index} does not list. Pass the "
            "data to export."
        )
    return describe_stored_data(earlier)


def _write_module(
    pipeline: PipelineSpec, path: Path, data: Dataset | None, overwrite: bool, afresh: bool
) -> list[str]:
    index, remarks = index_path(path), []
    code = module_source(pipeline, _described_data(pipeline, path, data, afresh), index.name)
    examine_own_steps(make_plan(pipeline.steps))
    # The innermost file lands first, so a module never stands without its index.
    with ExitStack() as stack:
        module_draft = stack.enter_context(atomic_path(path, overwrite=overwrite))
        module_draft.write_text(code, encoding="utf-8")
        if data is not None and has_index(data):
            index_draft = stack.enter_context(atomic_path(index, overwrite=overwrite))
            copies = path.with_name(f"{path.stem}.files")
            draft = stack.enter_context(atomic_folder(copies, overwrite=overwrite))
            history = History(path, data, afresh)
            write_index(data, index_draft, draft, copies.name, history, pipeline.sampling)
            _keep_users_files(copies, draft, path)
        if path.exists() and is_edited_module(path, OWN_STEP_TYPES.values()):
            copy = shutil.copy2(path, path.with_name(_name_for_copy(path, path.parent)))
            remarks.append(f"{path} had been edited. Your version is kept as {copy}.")
        # Python would trust its compiled copy of a file of the same size and second.
        Path(importlib.util.cache_from_source(str(path))).unlink(missing_ok=True)
    return remarks


def _write_package(
    pipeline: PipelineSpec, path: Path, data: Dataset | None, overwrite: bool, afresh: bool
) -> list[str]:
    sources = package.package_sources(pipeline, _described_data(pipeline, path, data, afresh))
    remarks = []
    examine_own_steps(make_plan(pipeline.steps))
    entries = sorted(path.iterdir()) if path.is_dir() else []
    mark = package.read_mark(path) if entries else None
    if entries and mark is None:
        raise ExplorerError(
            f"{path} is a folder that export did not write, so it is never replaced. "
            "Choose another name."
        )
    with atomic_folder(path, overwrite=overwrite) as draft:
        package.write_code(sources, draft)
        ours = [*package.CODE, "__pycache__"]
        if data is not None and has_index(data):
            copies, history = draft / package.COPIES, History(path, data, afresh)
            write_index(
                data, draft / package.INDEX, copies, package.COPIES, history, pipeline.sampling
            )
            _keep_users_files(path / package.COPIES, copies, path)
            ours += [package.INDEX, package.COPIES]
        kept = {entry: entry.name for entry in entries if entry.name not in ours}
        for entry in package.edited_entries(path, mark) if mark else []:
            kept[entry] = _name_for_copy(entry, path)
            remarks.append(
                f"{entry} had been edited. Your version is kept as {path / kept[entry]}."
            )
        for entry, name in kept.items():
            _carry_over(entry, draft / name)
    return remarks


def import_export(path: Path) -> ModuleType:
    """Runs an export that was just written, under a name that no other module has."""
    name = f"explorer_export_{secrets.token_hex(4)}"
    spec = importlib.util.spec_from_file_location(
        name, path if path.suffix else path / "__init__.py"
    )
    assert spec is not None and spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    finally:
        for loaded in [loaded for loaded in list(sys.modules) if loaded.startswith(name)]:
            del sys.modules[loaded]
    return module


def _making_lines(pipeline: PipelineSpec, data: Dataset) -> list[str]:
    """The lines that run leave every setting as it is. How to train follows, as comments."""
    if not training_positions(data):
        scored = [split for split in data.splits if split in SCORED_SPLITS]
        return [f'{split} = make_dataset(split="{split}", training=False)' for split in scored]
    lines, fit = ["train = make_dataset()"], FIT_LINE
    for_fit = training_lines(pipeline, data)
    if "val" in data.splits:
        lines.append("val = make_dataset(training=False)")
        if pipeline.remainder == "drop":
            lines[-1] += "  # keeps a last, partial batch"
        fit = fit.replace("(train, ", "(train, validation_data=val, ", 1)
    if not for_fit:
        return lines
    *hint, call = for_fit
    if pipeline.layout != "dict":
        if hint:
            lines += [f"# The boxes are {pipeline.box_format}.", *hint]
        return [*lines, f"# {fit}"]
    lines += ["# model.fit takes the tuple layout:", *hint, f"# {call}"]
    if "val" in data.splits:
        lines.append(f"# val{call.removeprefix('train').removesuffix(')')}, training=False)")
    return [*lines, f"# {fit}"]


def usage_lines(path: Path, pipeline: PipelineSpec, data: Dataset | None) -> str:
    """Python that imports an export from the working folder, and makes its datasets."""
    folder, name = path.parent, path.stem
    making = _making_lines(pipeline, data) if data is not None and has_index(data) else []
    names = ["make_dataset", "sync_epochs"] if training_lines(pipeline, data) else ["make_dataset"]
    if "." in name:
        lines = ["import runpy", f"exported = runpy.run_path({literal(str(path))})"]
        lines += [f'{each} = exported["{each}"]' for each in names]
    else:
        lines = ["import sys", f"sys.path.insert(0, {literal(str(folder))})"]
        lines = [] if folder.resolve() == Path.cwd().resolve() else lines
        if name.isidentifier() and not keyword.iskeyword(name):
            lines.append(f"from {name} import {', '.join(names)}")
        else:
            lines += ["import importlib", f"exported = importlib.import_module({literal(name)})"]
            lines += [f"{each} = exported.{each}" for each in names]
    return "\n".join([*lines, *making])
