"""Pipelines in files: JSON, and the CONFIG of an exported module."""

from __future__ import annotations

import ast
import json
import os
import warnings
from pathlib import Path
from typing import Any

from explorer.base.errors import ExplorerError, ExplorerWarning
from explorer.base.files import atomic_path
from explorer.exporting.printing import augment_source
from explorer.steps.spec import PipelineSpec, Spec


def save_pipeline(pipeline: PipelineSpec, path: str | os.PathLike[str], overwrite: bool) -> None:
    with atomic_path(path, overwrite=overwrite) as draft:
        draft.write_text(json.dumps(pipeline.to_dict(), indent=2) + "\n", encoding="utf-8")


def load_pipeline(cls: type[Spec], path: str | os.PathLike[str]) -> Spec:
    file = Path(path).expanduser()
    try:
        content = file.read_bytes()
    except OSError as error:
        raise ExplorerError(
            f"Cannot read {file}: {error.strerror}. Name a saved pipeline or an exported module."
        ) from None
    try:
        if file.suffix.lower() == ".py":
            return _from_module(cls, ast.parse(content), file)
        # Given bytes, json finds the encoding, and skips a byte-order mark.
        return cls.from_dict(json.loads(content))
    except ExplorerError as error:
        raise ExplorerError(f"{file}: {error}") from None
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError) as error:
        raise ExplorerError(
            f"{file} cannot be read as a pipeline: {error}. Correct it, or save the pipeline again."
        ) from None


def _from_module(cls: type[Spec], module: ast.Module, file: Path) -> Spec:
    pipeline = cls.from_dict(_config(module))
    if _step_calls(module) != _step_calls(ast.parse(augment_source(pipeline))):
        warnings.warn(
            f"The steps in augment() of {file} differ from those in its CONFIG. CONFIG was loaded; "
            "make your edits there too.",
            ExplorerWarning,
            stacklevel=4,
        )
    return pipeline


def _config(module: ast.Module) -> Any:
    for node in module.body:
        if isinstance(node, ast.Assign | ast.AnnAssign) and node.value is not None:
            target = node.targets[0] if isinstance(node, ast.Assign) else node.target
            if isinstance(target, ast.Name) and target.id == "CONFIG":
                try:
                    return ast.literal_eval(node.value)
                except ValueError:
                    raise ExplorerError(
                        "CONFIG holds code, and the file is never run. Write plain values there."
                    ) from None
    raise ExplorerError("It has no CONFIG. Name a module that export wrote.")


def _step_calls(module: ast.Module) -> list[str]:
    """What augment() assigns, but for the opening line, which depends on the data."""
    functions = [node for node in module.body if isinstance(node, ast.FunctionDef)]
    augment = [
        node for function in functions if function.name == "augment" for node in ast.walk(function)
    ]
    lines = [ast.unparse(node) for node in augment if isinstance(node, ast.Assign)]
    return [line for line in lines if "open_scene(" not in line]
