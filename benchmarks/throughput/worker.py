"""One contender in a process of its own. It takes orders as lines, and answers in JSON."""

from __future__ import annotations

import json
import sys
import time
from collections import deque
from collections.abc import Callable, Iterable
from functools import partial
from importlib import import_module
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks.throughput.agreement import evidence
from benchmarks.throughput.race import megabytes
from benchmarks.throughput.workloads import Job, Sample

Make = Callable[..., Iterable[Sample]]  # takes a job, and gives batches without end


def answer(**facts: Any) -> None:
    print(json.dumps(facts), flush=True)


def stream(make: Make, job: Job, counter_path: str, evidence_path: str | None) -> None:
    start = time.perf_counter()
    loader = make(job)
    batches = iter(loader)
    next(batches)
    facts: dict[str, Any] = {"first_batch_s": time.perf_counter() - start}
    if hasattr(loader, "choose_pool"):
        del batches  # which ends its threads
        facts["pool"] = loader.choose_pool()
        batches = iter(loader)
    elif job.cache:  # ours fills its cache during the first epoch
        deque(islice(batches, job.spec.files // job.spec.batch_size), 0)
    if evidence_path and job.spec.tolerance is None:
        np.savez(evidence_path, **evidence(job, batches))
    elif evidence_path:
        pinned = job._replace(pinned=True)
        np.savez(evidence_path, **evidence(pinned, iter(make(pinned))))
    next(batches)
    answer(**facts)
    counter = np.memmap(counter_path, np.int64, "r+", shape=1)
    for _ in batches:
        counter[0] += job.spec.batch_size


def epochs(make: Make, job: Job, count: int) -> None:
    """The peak memory in each epoch, with a new iterator for each as in `model.fit`."""
    batches, process = make(job, epochs=None), psutil.Process()
    answer(epoch_mb=[max(megabytes(process) for _ in batches) for _ in range(count)])


def maker(name: str) -> Make:
    if name in ("ours", "plain"):
        return getattr(import_module("benchmarks.throughput.on_tensorflow"), name)
    library = import_module(f"benchmarks.throughput.peers.{name}")
    if hasattr(library, "batches"):
        return library.batches
    return partial(import_module("benchmarks.throughput.peers.pools").Loader, library)


def main(name: str, settings: dict[str, Any]) -> None:
    make, job = maker(name), Job(**{**settings, "folder": Path(settings["folder"])})
    orders: dict[str, Callable[..., None]] = {
        "wait": lambda *_: answer(),
        "epochs": epochs,
        "stream": stream,
    }
    for line in sys.stdin:
        order, *arguments = json.loads(line)
        orders[order](make, job, *arguments)


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))
