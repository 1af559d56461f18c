"""One contender in a process of its own. It takes orders as lines, and answers in JSON."""

from __future__ import annotations

import json
import sys
import time
import warnings
from collections.abc import Callable, Iterable
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import psutil

from benchmarks.throughput.race import megabytes
from benchmarks.throughput.workloads import Job

PEERS = ("albumentations", "torchvision")
ENDLESS = 1000  # repeats

Make = Callable[[Job], Iterable[Any]]


def answer(**facts: Any) -> None:
    print(json.dumps(facts), flush=True)


def save(make: Make, job: Job, path: str) -> None:
    """The first batch with every draw pinned."""
    batch = next(iter(make(job._replace(pinned=True, pool="processes", workers=0))))
    np.savez(path, **{key: np.asarray(value) for key, value in batch.items()})
    answer()


def epochs(make: Make, job: Job, count: int) -> None:
    """The peak memory in each epoch, with a new iterator for each as in `model.fit`."""
    batches, process = make(job), psutil.Process()
    answer(epoch_mb=[max(megabytes(process) for _ in batches) for _ in range(count)])


def stream(make: Make, job: Job, counter_path: str) -> None:
    counter = np.memmap(counter_path, np.int64, "r+", shape=1)
    start = time.perf_counter()
    batches = iter(make(job._replace(repeats=ENDLESS)))
    next(batches)
    first_batch = time.perf_counter() - start
    warm_up = len(job.items()) // job.batch_size if job.cache else 4
    for _ in islice(batches, warm_up):
        pass
    answer(first_batch_s=first_batch)
    for batch in batches:
        counter[0] += len(batch["image"])


def maker(name: str) -> Make:
    if name not in PEERS:
        from benchmarks.throughput import on_tensorflow

        return getattr(on_tensorflow, name)
    from benchmarks.throughput import peers

    warnings.filterwarnings("ignore", "This DataLoader will create")
    return lambda job: peers.loader(job, getattr(peers, name))


def main(name: str, settings: dict[str, Any]) -> None:
    make, job = maker(name), Job(**{**settings, "folder": Path(settings["folder"])})
    orders: dict[str, Callable[..., None]] = {"save": save, "epochs": epochs, "stream": stream}
    for line in sys.stdin:
        order, *arguments = json.loads(line)
        orders[order](make, job, *arguments)


if __name__ == "__main__":
    main(sys.argv[1], json.loads(sys.argv[2]))
