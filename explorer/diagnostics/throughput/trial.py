"""The first batch that a written export gives in a fresh process."""

from __future__ import annotations

import threading
from pathlib import Path

from explorer.diagnostics.throughput.child import CancelledError, run_child, watchdog

TIMEOUT = 180


def first_batch(usage: str, cancel: threading.Event | None = None) -> dict[str, str] | None:
    """Runs an export's `usage_lines`, and gives the dtype and shape of each tensor of a batch.

    Returns None once `cancel` is set.
    """
    request = {"task": "first_batch", "usage": usage}
    try:
        found = run_child(Path.cwd(), request, watchdog("The first batch", TIMEOUT, cancel))
    except CancelledError:
        return None
    return dict(found["tensors"])
