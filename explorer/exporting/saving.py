"""Pipelines in files: JSON, and the CONFIG of an export."""

from __future__ import annotations

import ast
import json
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from explorer.base.errors import ExplorerError, ExplorerWarning
from explorer.base.files import PathLike, atomic_path
from explorer.base.python_source import assigned_value
from explorer.exporting.comparing import differs_from_config
from explorer.exporting.package import read_mark
from explorer.steps.base import Step
from explorer.steps.spec import PipelineSpec, Spec


def save_pipeline(pipeline: PipelineSpec, path: PathLike, overwrite: bool) -> None:
    file = Path(path).expanduser()
    if file.is_file() and _holds_other_work(file):
        raise ExplorerError(
            f"{file} is not a saved pipeline, and may hold annotations, so it is never replaced. "
            "Choose another name."
        )
    with atomic_path(file, overwrite=overwrite) as draft:
        draft.write_text(json.dumps(pipeline.to_dict(), indent=2) + "\n", encoding="utf-8")


def _holds_other_work(file: Path) -> bool:
    """Anything but a pipeline, an empty file, or a short .json that is damaged."""
    with file.open("rb") as stream:
        content = stream.read(2**22)
    try:
        saved = json.loads(content)
    except (ValueError, RecursionError):
        return bool(content.strip()) and (file.suffix.lower() != ".json" or len(content) > 2**16)
    return bool(saved) and not (isinstance(saved, dict) and "steps" in saved)


def load_pipeline(cls: type[Spec], path: PathLike, steps: Iterable[type[Step]]) -> Spec:
    file = code = Path(path).expanduser()
    if file.name in ("recipe.py", "__init__.py") and read_mark(file.parent):
        file = file.parent
    if file.is_dir():
        if not read_mark(file):
            raise ExplorerError(
                f"{file} is a folder that export did not write. Name an export or a saved pipeline."
            )
        file, code = file / "pipeline.json", file / "recipe.py"
    is_module = file.suffix.lower() == ".py"
    try:
        content = file.read_bytes()
        # Given bytes, json finds the encoding, and skips a byte-order mark.
        saved = _config(ast.parse(content)) if is_module else json.loads(content)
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
    if code.suffix.lower() == ".py" and _differs(code, pipeline):
        warnings.warn(
            f"The steps in augment() of {code} differ from those in its CONFIG. CONFIG was loaded, "
            "so edits made by hand are not in this pipeline.",
            ExplorerWarning,
            stacklevel=3,
        )
    return pipeline


def is_edited_module(file: Path, steps: Iterable[type[Step]]) -> bool:
    """Whether a file holds anything that exporting its CONFIG again would lose."""
    try:
        pipeline = PipelineSpec.from_dict(_config(ast.parse(file.read_bytes())), steps)
    except (ValueError, SyntaxError, TypeError, RecursionError):
        return True
    return _differs(file, pipeline)


def _differs(code: Path, pipeline: PipelineSpec) -> bool:
    try:
        return differs_from_config(ast.parse(code.read_bytes()), pipeline)
    except (OSError, SyntaxError, ValueError, RecursionError):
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
