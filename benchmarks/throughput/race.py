"""Runs contenders in turns. All but one are frozen, so that none works off the clock."""

from __future__ import annotations

import json
import os
import subprocess
import time
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import numpy as np
import psutil

QUIET = {"NO_ALBUMENTATIONS_UPDATE": "1", "TF_CPP_MIN_LOG_LEVEL": "3"}
# Short, so that a machine whose speed drifts treats all alike.
TURN_SECONDS = 0.4


def megabytes(process: psutil.Process) -> float:
    """Resident memory. Pages that forked workers share with their parent count once."""
    workers = sum(child.memory_full_info().uss for child in process.children(recursive=True))
    return (process.memory_info().rss + workers) / 2**20


class Contender:
    """A `worker` process, which counts its finished images in a file."""

    def __init__(self, python: str, name: str, job: Mapping[str, Any]) -> None:
        self.counter = np.memmap(Path(job["folder"], f"{uuid4()}.count"), np.int64, "w+", shape=1)
        command = [python, "-m", "benchmarks.throughput.worker", name, json.dumps(job)]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        self.process = psutil.Popen(command, env=os.environ | QUIET, **pipes)

    def __enter__(self) -> Contender:
        return self

    def __exit__(self, *_: object) -> None:
        with suppress(psutil.NoSuchProcess):
            for process in self.family():
                with suppress(psutil.NoSuchProcess):  # or the rest would stay frozen for good
                    process.kill()
        self.process.wait()

    def family(self) -> list[psutil.Process]:
        return [self.process, *self.process.children(recursive=True)]

    def ask(self, *order: Any) -> dict[str, Any]:
        print(json.dumps(order), file=self.process.stdin, flush=True)
        answer = self.process.stdout.readline()
        if not answer:
            raise SystemExit(f"{self.process.args!r} failed; its error is above.")
        return json.loads(answer)

    def get_ready(self) -> dict[str, Any]:
        """Starts an endless stream, warms it up and freezes it."""
        answer = self.ask("stream", str(self.counter.filename))
        for process in self.family():
            process.suspend()
        return answer

    def totals(self) -> Counter[str]:
        cpu = sum(sum(process.cpu_times()[:2]) for process in self.family())
        return Counter(images=int(self.counter[0]), cpu=cpu)

    def take_turn(self) -> Counter[str]:
        family, before, start = self.family(), self.totals(), time.perf_counter()
        for process in family:
            process.resume()
        time.sleep(TURN_SECONDS)
        for process in family:
            process.suspend()
        seconds = time.perf_counter() - start
        if self.process.poll() is not None:
            raise SystemExit(f"{self.process.args!r} stopped; its error is above.")
        return self.totals() - before + Counter(seconds=seconds)


def race(contenders: Mapping[Any, Contender], seconds: float) -> dict[Any, dict[str, float]]:
    """Gives each contender that many seconds of the whole machine."""
    sums: dict[Any, Counter[str]] = {label: Counter() for label in contenders}
    peaks = dict.fromkeys(contenders, 0.0)
    for _ in range(max(round(seconds / TURN_SECONDS), 1)):
        for label, contender in contenders.items():
            sums[label] += contender.take_turn()
            peaks[label] = max(peaks[label], megabytes(contender.process))
    return {
        label: {
            "images_per_second": total["images"] / total["seconds"],
            "cpu_ms": 1000 * total["cpu"] / max(total["images"], 1),
            "peak_mb": peaks[label],
        }
        for label, total in sums.items()
    }
