"""Tune image augmentation live in JupyterLab and export it as a standalone tf.data module."""

from importlib import import_module
from typing import Any

__version__ = "0.1.0"

# Imported on first use, so that `--help` does not wait for TensorFlow.
_HOMES = {
    "Dataset": "dataset",
    "Explorer": "ui.app",
    "ExplorerError": "errors",
    "ExplorerWarning": "errors",
    "Pipeline": "pipeline",
    "Sample": "sample",
    "audit": "diagnostics.audit",
    "load": "readers",
    "preset": "presets",
    "scan": "diagnostics.scan",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f"explorer.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'explorer' has no attribute {name!r}")
