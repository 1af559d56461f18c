"""The lines that use an export, and the first batch that they give in a fresh process."""

from __future__ import annotations

import keyword
import os
import threading
from pathlib import Path

from explorer.diagnostics.throughput.child import CancelledError, run_child, watchdog

TIMEOUT = 180


def import_lines(path: Path) -> str:
    """Python that gets `make_dataset` from an export, when run in the current folder."""
    name, lines = path.name.removesuffix(".py"), []
    if path.suffix == ".py" and "." in name:  # no import can name it
        return f'import runpy\nmake_dataset = runpy.run_path({str(path)!r})["make_dataset"]'
    if os.path.abspath(path.parent) != os.getcwd():
        lines += ["import sys", f"sys.path.insert(0, {str(path.parent)!r})"]
    if name.isidentifier() and not keyword.iskeyword(name):
        return "\n".join([*lines, f"from {name} import make_dataset"])
    lines += ["import importlib", f"make_dataset = importlib.import_module({name!r}).make_dataset"]
    return "\n".join(lines)


def first_batch(path: Path, cancel: threading.Event | None = None) -> dict[str, str] | None:
    """Each tensor's dtype and shape, by its place in the batch. None once `cancel` is set."""
    request = {"task": "first_batch", "imports": import_lines(path)}
    try:
        found = run_child(Path.cwd(), request, watchdog("The first batch", TIMEOUT, cancel))
    except CancelledError:
        return None
    return dict(found["tensors"])
