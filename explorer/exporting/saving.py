"""Pipelines in files: JSON, and the CONFIG of an export."""

from __future__ import annotations

import ast
import json
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from explorer.base.errors import ExplorerError, ExplorerWarning
from explorer.base.files import PathLike, atomic_path
from explorer.base.python_source import assigned_value
from explorer.exporting.comparing import differs_from_config
from explorer.exporting.package import read_mark
from explorer.steps.base import Step
from explorer.steps.migrations import read_version
from explorer.steps.spec import PipelineSpec, Spec


def save_pipeline(pipeline: PipelineSpec, path: PathLike, overwrite: bool) -> None:
    file = Path(path).expanduser()
    if file.is_file() and _holds_other_work(file):
        raise ExplorerError(
            f"{file} is not a saved pipeline, and may hold annotations, so it is never replaced. "
            "Choose another name."
        )
    with atomic_path(file, overwrite=overwrite) as temporary:
        temporary.write_text(json.dumps(pipeline.to_dict(), indent=2) + "\n", encoding="utf-8")


def _holds_other_work(file: Path) -> bool:
    """Whether a file is anything but a pipeline, an empty file or a short, damaged .json."""
    with file.open("rb") as stream:
        content = stream.read(2**22)
    try:
        saved = json.loads(content)
    except (ValueError, RecursionError):
        return bool(content.strip()) and (file.suffix.lower() != ".json" or len(content) > 2**16)
    return bool(saved) and not (isinstance(saved, dict) and "steps" in saved)


class _Stored(NamedTuple):
    file: Path  # holds the pipeline: JSON, or a module with CONFIG
    code: Path | None  # holds augment(), in an export


def _locate(path: PathLike) -> _Stored:
    file = Path(path).expanduser()
    if file.name in ("recipe.py", "__init__.py") and read_mark(file.parent):
        file = file.parent
    if not file.is_dir():
        return _Stored(file, file if file.suffix.lower() == ".py" else None)
    if not read_mark(file):
        raise ExplorerError(
            f"{file} is a folder that export did not write. Name an export or a saved pipeline."
        )
    return _Stored(file / "pipeline.json", file / "recipe.py")


def _read(cls: type[Spec], stored: _Stored, steps: Iterable[type[Step]]) -> tuple[Spec, bool]:
    """Returns the pipeline, and whether the steps in the export's augment() differ from it."""
    file, code = stored
    try:
        content = file.read_bytes()
        # Given bytes, json finds the encoding, and skips a byte-order mark.
        saved = _config(ast.parse(content)) if file == code else json.loads(content)
        pipeline = cls.from_dict(saved, steps)
    except OSError as error:
        raise ExplorerError(
            f"Cannot read {file}: {error.strerror}. Name a saved pipeline or an export."
        ) from None
    except ExplorerError as error:
        raise ExplorerError(f"{file}: {error}") from None
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError) as error:
        raise ExplorerError(
            f"{file} cannot be read as a pipeline: {error}. Correct it, or save the pipeline again."
        ) from None
    if code is None:
        return pipeline, False
    try:
        module = ast.parse(code.read_bytes())
        return pipeline, differs_from_config(module, pipeline, read_version(saved))
    except (OSError, SyntaxError, ValueError, RecursionError):
        return pipeline, True


def load_pipeline(cls: type[Spec], path: PathLike, steps: Iterable[type[Step]]) -> Spec:
    stored = _locate(path)
    pipeline, is_edited = _read(cls, stored, steps)
    if is_edited:
        warnings.warn(
            f"The steps in augment() of {stored.code} differ from those in its CONFIG. CONFIG was "
            "loaded, so edits made by hand are not in this pipeline.",
            ExplorerWarning,
            stacklevel=3,
        )
    return pipeline


def refuse_edited_recipe(path: PathLike) -> None:
    """Raises for an export whose augment() was edited, since its CONFIG is not what it runs."""
    stored = _locate(path)
    if stored.code is not None and _read(PipelineSpec, stored, ())[1]:
        raise ExplorerError(
            f"The steps in augment() of {stored.code} differ from those in its CONFIG, so the "
            "result would not be what it trains on. Make the same edits in the app and export "
            "again. To use CONFIG without the edits, save it with "
            "ex.Pipeline.load(path).save('pipeline.json'), and name that file."
        )


def is_edited_module(file: Path, steps: Iterable[type[Step]]) -> bool:
    """Whether a file holds anything that exporting its CONFIG again would lose."""
    try:
        return _read(PipelineSpec, _Stored(file, file), steps)[1]
    except ExplorerError:
        return True


def _config(module: ast.Module) -> Any:
    value = assigned_value(module, "CONFIG")
    if value is None:
        raise ExplorerError("It has no CONFIG. Name a module that export wrote.")
    try:
        return ast.literal_eval(value)
    except ValueError:
        raise ExplorerError(
            "CONFIG holds code, and the file is never run. Write plain values there."
        ) from None
