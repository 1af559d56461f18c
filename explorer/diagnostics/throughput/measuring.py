"""Exports to a temporary folder, runs the stopwatch there, and cleans up whatever happens."""

from __future__ import annotations

import tempfile
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from explorer.base.errors import ExplorerError
from explorer.base.wording import counted, printable
from explorer.data.dataset import Dataset
from explorer.data.records import Encoded
from explorer.diagnostics.throughput.breakdown import find_parts, give_verdict, watched_functions
from explorer.diagnostics.throughput.cache_size import suggest_shrink
from explorer.diagnostics.throughput.child import CancelledError, run_child, watchdog
from explorer.engine.concerns import find_concerns
from explorer.exporting.writing import export
from explorer.pipeline import Pipeline
from explorer.readers.loading import as_dataset
from explorer.steps.settings import Scalar, clean_value

MOST_SAMPLES = 1024
# A cache is filled before the timing starts, which these keep to seconds and about a gigabyte.
MOST_CACHED_SAMPLES, MOST_CACHED_PIXELS = 256, 300_000_000
SECONDS = Scalar("", 0.01, 3600)


def format_bytes(size: float) -> str:
    units = (("TB", 1e12), ("GB", 1e9), ("MB", 1e6))
    unit, worth = next((one for one in units if size >= one[1]), ("kB", 1e3))
    return f"{size / worth:,.1f} {unit}"


@dataclass(frozen=True)
class Throughput:
    """The speed of an export, with no model running and its files probably in the OS cache."""

    images_per_second: float
    bytes_per_batch: int  # all the tensors of a full batch
    batch_size: int  # less than the pipeline's where the data is smaller
    first_batch_seconds: float  # from make_dataset(); not part of the rate
    images: int
    seconds: float
    samples: int  # how many of the data's samples were exported for this
    # Of the time in ops, in the recipe's order. Steps that work in one pass share an entry.
    shares: Mapping[str, float] = field(default_factory=dict, hash=False)
    verdict: str = ""  # what takes the most, and the remedy; or why there are no shares

    def __str__(self) -> str:
        shares = [f"{share:5.0%}  {name}" for name, share in self.shares.items()]
        return "\n".join(filter(None, [self._describe_rate(), self.verdict, *shares]))

    def _describe_rate(self) -> str:
        weight = format_bytes(self.bytes_per_batch)
        return (
            f"{self.images_per_second:,.{int(self.images_per_second < 10)}f} images/s, {weight} "
            f"per batch of {self.batch_size} (over {self.seconds:.1f} s, on "
            f"{counted(self.samples, 'sample')}; "
            f"first batch after {self.first_batch_seconds:.1f} s)"
        )


def _choose(data: Dataset, pipeline: Pipeline) -> list[int]:
    """Picks the positions of the samples to export at random, enough for two batches at least."""
    order = np.random.default_rng(0).permutation(len(data)).tolist()
    most = MOST_SAMPLES
    if pipeline.cache:
        records = map(data.records.__getitem__, order[:MOST_CACHED_SAMPLES])
        pixels = np.cumsum([record.height * record.width for record in records])
        most = int(np.sum(pixels <= MOST_CACHED_PIXELS))
    return sorted(order[: max(most, 2 * pipeline.batch_size)])


def _subset(data: Dataset, positions: list[int], check: Callable[[], None]) -> Dataset:
    """Returns those samples. `check` runs before each slow part, such as drawing a mask."""

    def guarded(encoded: Encoded) -> Encoded:
        if (make := encoded.make) is None:
            return encoded

        def check_and_make() -> bytes:
            check()
            return make()

        return encoded._replace(make=check_and_make)

    records = [
        replace(record, image=guarded(record.image), mask=record.mask and guarded(record.mask))
        for record in map(data.records.__getitem__, positions)
    ]
    splits = [split for split in data.splits if any(r.split == split for r in records)]
    return replace(data, records=records, splits=splits, source_hint=None)


def _explain(profile: Mapping[str, Any], pipeline: Pipeline, data: Dataset) -> dict[str, Any]:
    if "failure" in profile or not (parts := find_parts(profile, pipeline)):
        cause = printable(profile.get("failure", "it saw no ops")[:200])
        return {"verdict": f"TensorFlow's profiler could not tell where the time goes ({cause})."}
    return {
        "shares": {part.name: part.share for part in parts},
        "verdict": give_verdict(parts, pipeline, suggest_shrink(pipeline, data)),
    }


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

    Then profiles it, for half as long at most. A cache is filled first, from fewer samples.
    Gives None once `cancel` is set. `timeout` bounds everything, the start of TensorFlow included.
    """
    if not isinstance(pipeline, Pipeline):
        raise ExplorerError(f"measure got {pipeline!r:.60} for a pipeline. Give an ex.Pipeline.")
    seconds = clean_value("measure", "seconds", SECONDS, seconds)
    timeout = clean_value("measure", "timeout", SECONDS, timeout)
    check = watchdog("Measuring", timeout, cancel)
    data = as_dataset(data)
    # The subset takes every split, and so could give batches where the real export gives none.
    for concern in find_concerns(pipeline, data) if training else []:
        if concern.is_fatal:
            raise ExplorerError(f"The export would give no batch. {concern.message}")
    subset = _subset(data, _choose(data, pipeline), check)
    with tempfile.TemporaryDirectory(prefix="explorer-throughput-") as name:
        folder = Path(name)
        options: dict[str, Any] = {"split": "all", "training": bool(training)}
        if pipeline.cache not in (None, "memory"):
            options["cache"] = str(folder / "cache")
        request = {
            "task": "timed",
            "seconds": seconds,
            "options": options,
            "functions": watched_functions(pipeline),
            "fill": (len(subset) if pipeline.cache else 0, timeout / 4),
        }
        try:
            export(pipeline, folder / "measured", subset)
            result = run_child(folder, request, check)
        except CancelledError:
            return None
    explained = _explain(result.pop("profile"), pipeline, data)
    return Throughput(**result, **explained, samples=len(subset))
