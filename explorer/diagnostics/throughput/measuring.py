"""Exports to a temporary folder, runs the stopwatch there, and cleans up whatever happens."""

from __future__ import annotations

import tempfile
import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from explorer.base.errors import ExplorerError
from explorer.base.wording import counted
from explorer.data.dataset import Dataset
from explorer.data.records import Encoded
from explorer.diagnostics.throughput.child import CancelledError, run_child, watchdog
from explorer.engine.concerns import find_concerns
from explorer.exporting.writing import export
from explorer.pipeline import Pipeline
from explorer.readers.loading import as_dataset
from explorer.steps.settings import Scalar, clean_value

MOST_SAMPLES = 1024
SECONDS = Scalar("", 0.01, 3600)


@dataclass(frozen=True)
class Throughput:
    """With no model running, and files that the system has probably cached."""

    images_per_second: float
    bytes_per_batch: int  # all the tensors of a full batch
    batch_size: int  # less than the pipeline's where the data is smaller
    first_batch_seconds: float  # from make_dataset(); not part of the rate
    images: int
    seconds: float
    samples: int  # how many of the data's samples were exported for this

    def __str__(self) -> str:
        size = self.bytes_per_batch
        weight = f"{size / 1e6:,.1f} MB" if size >= 1e6 else f"{size / 1e3:,.1f} kB"
        return (
            f"{self.images_per_second:,.{int(self.images_per_second < 10)}f} images/s, {weight} "
            f"per batch of {self.batch_size} (over {self.seconds:.1f} s, on "
            f"{counted(self.samples, 'sample')}; "
            f"first batch after {self.first_batch_seconds:.1f} s)"
        )


def _subset(data: Dataset, most: int, check: Callable[[], None]) -> Dataset:
    """Random records whose slow parts, such as drawing a mask, can be interrupted."""

    def guarded(encoded: Encoded) -> Encoded:
        if (make := encoded.make) is None:
            return encoded

        def check_and_make() -> bytes:
            check()
            return make()

        return replace(encoded, make=check_and_make)

    positions = np.sort(np.random.default_rng(0).permutation(len(data))[:most]).tolist()
    records = [
        replace(record, image=guarded(record.image), mask=record.mask and guarded(record.mask))
        for record in map(data.records.__getitem__, positions)
    ]
    splits = [split for split in data.splits if any(r.split == split for r in records)]
    return replace(data, records=records, splits=splits, source_hint=None)


def measure(
    pipeline: Pipeline,
    data: Any,
    *,
    training: bool = True,
    seconds: float = 3,
    timeout: float = 90,
    cancel: threading.Event | None = None,
) -> Throughput | None:
    """Times the exported module for `seconds`, on up to 1,024 random samples of every split.

    Gives None once `cancel` is set. `timeout` bounds everything, the start of TensorFlow included.
    """
    if not isinstance(pipeline, Pipeline):
        raise ExplorerError(f"measure got {pipeline!r:.60} for a pipeline. Give an ex.Pipeline.")
    seconds = clean_value("measure", "seconds", SECONDS, seconds)
    check = watchdog("Measuring", clean_value("measure", "timeout", SECONDS, timeout), cancel)
    data = as_dataset(data)
    # The subset takes every split, and so could give batches where the real export gives none.
    for concern in find_concerns(pipeline, data) if training else []:
        if concern.is_fatal:
            raise ExplorerError(f"The export would give no batch. {concern.message}")
    subset = _subset(data, max(MOST_SAMPLES, 2 * pipeline.batch_size), check)
    with tempfile.TemporaryDirectory(prefix="explorer-throughput-") as name:
        folder = Path(name)
        options: dict[str, Any] = {"split": "all", "training": bool(training)}
        if pipeline.cache not in (None, "memory"):
            options["cache"] = str(folder / "cache")
        try:
            export(pipeline, folder / "measured.py", subset)
            result = run_child(
                folder, {"task": "timed", "seconds": seconds, "options": options}, check
            )
        except CancelledError:
            return None
    return Throughput(**result, samples=len(subset))
