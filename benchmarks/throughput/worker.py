"""One contender in a process of its own. It takes orders as lines, and answers in JSON."""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Callable, Iterable
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks.throughput.workloads import Job

PEERS = ("albumentations", "torchvision")


def family() -> list[psutil.Process]:
    return [psutil.Process(), *psutil.Process().children(recursive=True)]


def cpu_seconds() -> float:
    return sum(sum(process.cpu_times()[:2]) for process in family())


def megabytes() -> float:
    """Proportional set size, so that pages which workers share count once."""
    infos = (process.memory_full_info() for process in family())
    return sum(getattr(info, "pss", info.uss) for info in infos) / 2**20


def timed_pass(batches: Iterable[Any], limit: int | None = None) -> dict[str, float]:
    """A whole pass, from making the iterator on, so that no work is done off the clock."""
    cpu, start = cpu_seconds(), time.perf_counter()
    images = sum(len(batch["image"]) for batch in islice(batches, limit))
    seconds = time.perf_counter() - start
    return {"images_per_second": images / seconds, "cpu_ms": (cpu_seconds() - cpu) / images * 1000}


def peak_megabytes(batches: Iterable[Any]) -> float:
    peak, due = 0.0, 0.0
    for _ in batches:
        if time.perf_counter() > due:
            peak, due = max(peak, megabytes()), time.perf_counter() + 0.2
    return peak


def fastest_loading(job: Job, make: Callable[..., Iterable[Any]]) -> tuple[str, int]:
    cores = len(psutil.Process().cpu_affinity()) if sys.platform == "linux" else os.cpu_count() or 1

    def speed(loading: tuple[str, int]) -> float:
        batches = make(job._replace(repeats=max(job.repeats // 6, 1)), *loading)
        timed_pass(batches, 1)
        return timed_pass(batches)["images_per_second"]

    counts = (cores, cores + 1)
    return max(((kind, count) for kind in ("processes", "threads") for count in counts), key=speed)


def main(name: str, settings: dict[str, Any]) -> None:
    job, notes = Job(**{**settings, "folder": Path(settings["folder"])}), {}
    if name in PEERS:
        from benchmarks.throughput import peers

        def make_with(job: Job, kind: str, count: int) -> Iterable[Any]:
            return peers.loader(job, getattr(peers, name), kind, count)

        kind, count = fastest_loading(job, make_with)
        notes["loading"] = f"{count} {kind}"
        make = partial(make_with, kind=kind, count=count)
        make_pinned = partial(make_with, kind="processes", count=0)
    else:
        from benchmarks.throughput import on_tensorflow

        make = make_pinned = getattr(on_tensorflow, name)
    start = time.perf_counter()
    batches = make(job)
    next(iter(batches))
    print(json.dumps({"first_batch_s": time.perf_counter() - start, **notes}), flush=True)
    for line in sys.stdin:
        order, *arguments = json.loads(line)
        answer: dict[str, Any] = {}
        if order == "save":
            batch = next(iter(make_pinned(job._replace(pinned=True, repeats=1))))
            np.savez(arguments[0], **{key: np.asarray(value) for key, value in batch.items()})
        elif order == "memory":
            answer = {"peak_mb": peak_megabytes(batches)}
        elif order == "epochs":
            one_epoch = make(job._replace(repeats=1))
            answer = {"epoch_mb": [peak_megabytes(one_epoch) for _ in range(arguments[0])]}
        else:
            answer = timed_pass(batches)
        print(json.dumps(answer), flush=True)


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))
