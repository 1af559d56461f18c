"""Runs a task of stopwatch.py in a process of its own, which never outlives the call."""

from __future__ import annotations

import json
import os
import re
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from explorer.base.errors import ExplorerError
from explorer.base.wording import printable


class CancelledError(Exception):
    pass


def watchdog(task: str, timeout: float, cancel: threading.Event | None) -> Callable[[], None]:
    """Returns a function that raises once `cancel` is set or the time is up."""
    deadline = time.monotonic() + timeout

    def check() -> None:
        if cancel is not None and cancel.is_set():
            raise CancelledError
        if time.monotonic() > deadline:
            raise ExplorerError(
                f"{task} did not finish in {timeout:g} s. "
                "Lower batch_size, or make the images smaller."
            )

    return check


def run_child(folder: Path, request: dict[str, Any], check: Callable[[], None]) -> Any:
    script = Path(__file__).with_name("stopwatch.py")
    with tempfile.TemporaryDirectory(prefix="explorer-child-") as scratch:
        answer = Path(scratch, "result.json")
        with subprocess.Popen(
            [sys.executable, "-B", str(script), json.dumps(request), str(answer)],
            cwd=folder,
            # A second process on the GPU could take the memory of a training run.
            env={**os.environ, "TF_CPP_MIN_LOG_LEVEL": "3", "CUDA_VISIBLE_DEVICES": "-1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        ) as process:
            try:
                while process.poll() is None:
                    check()
                    time.sleep(0.05)
            finally:
                process.kill()
                process.wait()
        if not answer.exists():
            raise ExplorerError(
                f"The export's process ended with status {process.returncode}, perhaps for lack "
                "of memory. Lower batch_size or prefetch, and try again."
            )
        result = json.loads(answer.read_text(encoding="utf-8"))
    if "error" in result:
        refusal = re.search(r"assertion failed: \[(.*?)\] \[(.*?)\]", result["error"])
        cause = " ".join(refusal.groups()) if refusal else " ".join(result["error"].split())
        raise ExplorerError(printable(f"The export failed: {cause[:600]}"))
    return result
