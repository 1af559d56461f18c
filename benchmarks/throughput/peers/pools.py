"""Batches from a peer that works sample by sample, through threads or a DataLoader."""

from __future__ import annotations

import random
import threading
import time
import warnings
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import count
from types import ModuleType

import numpy as np
import torch

from benchmarks.throughput.peers.common import reader
from benchmarks.throughput.workloads import Job, Sample, core_count

TRIAL_SECONDS = 0.8
# One more than the cores, so that a core has work while a worker waits to hand over its batch.
WORKERS = core_count() + 1


class Loader:
    """`library` has `read` and `make_work`, and may have `make_mixer` for whole batches."""

    def __init__(self, library: ModuleType, job: Job) -> None:
        torch.set_num_threads(1)
        warnings.filterwarnings("ignore", "This DataLoader will create")
        self.library, self.job, self.items, self.pool = library, job, job.items(), "threads"
        self.fetch, self.local = reader(job, library.read), threading.local()
        self.mix = (
            library.make_mixer(job) if hasattr(library, "make_mixer") else lambda batch: batch
        )

    def __getitem__(self, position: int) -> Sample:
        if not hasattr(self.local, "work"):  # transforms keep state, so threads share none
            self.local.work = self.library.make_work(self.job, self.fetch)
        return self.local.work(self.items[position])

    def positions(self) -> Iterator[list[int]]:
        order, size = list(range(len(self.items))), self.job.spec.batch_size
        while True:
            if not self.job.pinned:
                random.shuffle(order)
            yield from (order[start : start + size] for start in range(0, len(order), size))

    def stack(self, positions: list[int]) -> Sample:
        rows = [self[position] for position in positions]
        return self.mix({key: np.stack([np.asarray(row[key]) for row in rows]) for key in rows[0]})

    def threads(self) -> Generator[Sample]:
        """Spares the DataLoader's shared memory, and has the interpreter's lock."""
        pending: deque[Future[Sample]] = deque()
        pool = ThreadPoolExecutor(1 if self.job.pinned else WORKERS)
        try:
            for positions in self.positions():
                pending.append(pool.submit(self.stack, positions))
                if len(pending) >= (1 if self.job.pinned else 2 * WORKERS):
                    yield pending.popleft().result()
        finally:
            pool.shutdown(cancel_futures=True)

    def processes(self) -> Generator[Sample]:
        yield from torch.utils.data.DataLoader(
            self,
            batch_sampler=self.positions(),
            num_workers=WORKERS,
            collate_fn=lambda rows: self.mix(torch.utils.data.default_collate(rows)),
            multiprocessing_context="fork",
        )

    def __iter__(self) -> Iterator[Sample]:
        return self.threads() if self.pool == "threads" else self.processes()

    def choose_pool(self) -> str:
        # Threads go first and last, since the first trial is also the one that warms up.
        first, processes, last = map(pace, (self.threads(), self.processes(), self.threads()))
        seconds = {"threads": min(first, last), "processes": processes}
        self.pool = min(seconds, key=seconds.__getitem__)
        return f"{WORKERS} {self.pool}"


def pace(batches: Generator[Sample]) -> float:
    """Seconds for a batch from each worker, since they finish together, after the first round."""
    ends = []
    for rounds in count():
        for _ in range(WORKERS):
            next(batches)
        ends.append(time.perf_counter())
        if ends[-1] - ends[0] > TRIAL_SECONDS:
            batches.close()  # a process that is forked beside working threads can hang
            return (ends[-1] - ends[0]) / rounds
