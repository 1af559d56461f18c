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

from benchmarks.throughput.workloads import Job

QUIET = {
    "ALBUMENTATIONS_OFFLINE": "1",
    "ALBUMENTATIONS_NO_TELEMETRY": "1",
    "NO_ALBUMENTATIONS_UPDATE": "1",
    "HF_HUB_OFFLINE": "1",
    "TF_CPP_MIN_LOG_LEVEL": "3",
}
# Short, so that a machine whose speed drifts treats all alike.
TURN_SECONDS = 0.4
FEWEST_FRUITFUL_TURNS = 3


def megabytes(process: psutil.Process) -> float:
    """Resident memory. Pages that forked workers share with their parent count once."""
    workers = sum(child.memory_full_info().uss for child in process.children(recursive=True))
    return (process.memory_info().rss + workers) / 2**20


class Contender:
    """A `worker` process, which counts its finished images in a file."""

    def __init__(self, python: str, name: str, job: Job) -> None:
        self.counter = np.memmap(job.folder / f"{uuid4()}.count", np.int64, "w+", shape=1)
        settings = json.dumps(job._asdict(), default=str)
        command = [python, "-m", "benchmarks.throughput.worker", name, settings]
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

    def get_ready(self, evidence: Path | None = None) -> dict[str, Any]:
        """Starts an endless stream, has it save what `agreement` needs, and freezes it."""
        answer = self.ask("stream", str(self.counter.filename), evidence and str(evidence))
        for process in self.family():
            process.suspend()
        return answer

    def totals(self) -> Counter[str]:
        cpu = sum(sum(process.cpu_times()[:2]) for process in self.family())
        return Counter(images=int(self.counter[0]), cpu=cpu)

    def take_turn(self, length: float) -> Counter[str]:
        family, before, start = self.family(), self.totals(), time.perf_counter()
        for process in family:
            process.resume()
        time.sleep(length)
        for process in family:
            process.suspend()
        seconds = time.perf_counter() - start
        if self.process.poll() is not None:
            raise SystemExit(f"{self.process.args!r} stopped; its error is above.")
        return self.totals() - before + Counter(seconds=seconds)


def rates(turns: list[Counter[str]]) -> dict[str, float]:
    """Slopes of the running totals. Images come by the batch, so two ends alone would be coarse."""
    images, seconds, cpu = (
        np.cumsum([0] + [turn[key] for turn in turns]) for key in ("images", "seconds", "cpu")
    )
    return {
        "images_per_second": np.polyfit(seconds, images, 1)[0],
        "cpu_ms": 1000 / np.polyfit(cpu, images, 1)[0],
    }


def race(contenders: Mapping[str, Contender], seconds: float) -> dict[str, dict[str, float]]:
    """Gives each contender that many seconds of the whole machine, and a slow one more."""
    turns: dict[str, list[Counter[str]]] = {label: [] for label in contenders}
    peaks = dict.fromkeys(contenders, 0.0)

    def needs_more(label: str) -> bool:
        fruitful = sum(turn["images"] > 0 for turn in turns[label])
        return len(turns[label]) < round(seconds / TURN_SECONDS) or fruitful < FEWEST_FRUITFUL_TURNS

    for contender in contenders.values():
        contender.take_turn(TURN_SECONDS / 4)  # to hand over what it has prefetched
    while labels := list(filter(needs_more, contenders)):
        for label in labels:
            turns[label].append(contenders[label].take_turn(TURN_SECONDS))
            peaks[label] = max(peaks[label], megabytes(contenders[label].process))
    return {label: rates(turns[label]) | {"peak_mb": peaks[label]} for label in contenders}
