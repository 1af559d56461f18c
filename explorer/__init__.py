"""Tune image augmentation live in JupyterLab and export it as a standalone tf.data module."""

from importlib import import_module
from typing import Any

# Imported now, so that the function takes the name from the folder of the same name.
from explorer.export import export, pack  # noqa: F401

__version__ = "0.1.0"

# Imported on first use, like the steps, so that `--help` does not wait for TensorFlow.
_HOMES = {
    "Dataset": "dataset",
    "Explorer": "ui.app",
    "ExplorerError": "errors",
    "ExplorerWarning": "errors",
    "Pipeline": "pipeline",
    "Sample": "sample",
    "audit": "diagnostics.audit",
    "load": "readers",
    "precision_report": "diagnostics.precision",
    "preset": "presets",
    "scan": "diagnostics.scan",
}


def _steps() -> dict[str, Any]:
    return import_module("explorer.steps").STEP_TYPES


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_steps(), "export", "pack"])


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"explorer.{_HOMES[name]}"), name)
    if name == "__all__":
        return __dir__()
    if name[0].isupper() and name in _steps():
        return _steps()[name]
    raise AttributeError(f"module 'explorer' has no attribute {name!r}")
