"""Tune image augmentation live in JupyterLab and export it as a standalone tf.data module."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Imported on first use, like the steps, so that `--help` does not wait for TensorFlow.
_HOMES = {
    "Dataset": "data.dataset",
    "Explorer": "ui.app",
    "ExplorerError": "base.errors",
    "ExplorerWarning": "base.errors",
    "Pipeline": "pipeline",
    "Sample": "data.sample",
    "audit": "diagnostics.audit",
    "export": "exporting.writing",
    "from_albumentations": "pipeline",
    "from_keras": "pipeline",
    "from_ultralytics": "pipeline",
    "image_step": "steps.own",
    "join": "readers.loading",
    "load": "readers.loading",
    "pack": "exporting.shards",
    "precision_report": "diagnostics.precision",
    "preset": "presets",
    "scan": "diagnostics.scan",
    "sensitivity": "diagnostics.model",
    "statistics": "diagnostics.statistics",
    "sync_epochs": "pipeline",
    "trials": "diagnostics.model",
    "warp_step": "steps.own",
}


def _steps() -> dict[str, Any]:
    return import_module("explorer.steps").STEP_TYPES


def __dir__() -> list[str]:
    return sorted([*_HOMES, *_steps()])


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"explorer.{_HOMES[name]}"), name)
    if name == "__all__":
        return __dir__()
    if name[0].isupper() and name in _steps():
        return _steps()[name]
    raise AttributeError(f"module 'explorer' has no attribute {name!r}")
