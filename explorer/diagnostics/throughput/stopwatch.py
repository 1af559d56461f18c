"""Times an export, or takes its first batch. It runs as a script, without this package."""

from __future__ import annotations

import importlib
import json
import os
import sys
import threading
import time
import timeit
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# The profiler notes every op of every sample, so it is given no more than it needs.
PROFILED_IMAGES = 256


def end_with_parent() -> None:
    """Exits when standard input closes, which it does when the parent process ends."""
    os.read(0, 1)
    os._exit(1)


def copying_seconds(size: int) -> float:
    import numpy as np

    return min(timeit.repeat(np.ones(size, np.uint8).copy, number=1, repeat=3))


def timed(
    seconds: float, options: dict[str, Any], functions: list[str], fill: tuple[int, float]
) -> dict[str, Any]:
    """Times the export in the current folder, and then profiles it.

    `fill` is the number of images that fill the cache, and the most seconds to wait for them.
    """
    import tensorflow as tf

    sys.path.insert(0, os.getcwd())
    package = importlib.import_module("measured")
    accounts = importlib.import_module("op_times").Accounts(package, functions)
    started = time.perf_counter()
    dataset = package.make_dataset(**options)

    def batches() -> Iterator[Any]:
        while True:
            yield from dataset

    def weight(batch: Any) -> int:
        parts = tf.nest.flatten(batch, expand_composites=True)
        return sum(part.shape.num_elements() * part.dtype.size for part in parts)

    def size(batch: Any) -> int:
        key = 0 if isinstance(batch, tuple) else "image" if "image" in batch else "images"
        return batch[key].shape[0]

    stream = batches()
    first = next(stream)
    warm = time.perf_counter()

    def take(images: float, least_seconds: float, most_seconds: float) -> int:
        start, count = time.perf_counter(), 0
        while time.perf_counter() < start + (most_seconds if images > 0 else least_seconds):
            images, count = images - size(next(stream)), count + 1
        return count

    take(fill[0] - size(first), 0, fill[1])
    take(0, seconds / 4, 0)  # tf.data tunes its parallelism as it goes
    images, weights, start = 0, [weight(first)], time.perf_counter()
    while not images or time.perf_counter() < start + seconds:
        batch = next(stream)
        images += size(batch)
        if size(batch) == size(first):
            weights.append(weight(batch))
    elapsed = time.perf_counter() - start

    taken: list[int] = []

    def profiled() -> None:
        # At least two batches, since one may have been made ahead.
        next(stream), next(stream)
        taken.append(2 + take(0, min(PROFILED_IMAGES * elapsed / images, seconds / 2), 0))

    try:
        profile = accounts.profile(profiled)
        # Stacking is no op, and the profiler cannot tell it from waiting. It is one copy.
        profile["batching"] += taken[0] * copying_seconds(weight(first))
    except Exception as error:  # the rate is worth having without it
        profile = {"failure": f"{type(error).__name__}: {error}"}
    return {
        "profile": profile,
        "images_per_second": images / elapsed,
        "bytes_per_batch": round(sum(weights) / len(weights)),
        "batch_size": size(first),
        "first_batch_seconds": warm - started,
        "images": images,
        "seconds": elapsed,
    }


def first_batch(usage: str) -> dict[str, Any]:
    import tensorflow as tf

    def tensors(part: Any, place: str) -> Iterator[tuple[str, str]]:
        if isinstance(part, dict | tuple):
            for key, inner in part.items() if isinstance(part, dict) else enumerate(part):
                is_name = not place and isinstance(key, str)
                yield from tensors(inner, str(key) if is_name else f"{place}[{key!r}]")
        else:
            ragged = "ragged " if isinstance(part, tf.RaggedTensor) else ""
            yield place, f"{ragged}{part.dtype.name} {part.shape.as_list()}"

    sys.path[0] = os.getcwd()  # as in a notebook
    names: dict[str, Any] = {}
    exec(usage, names)
    options = {} if "train" in names else {"training": False, "split": "all"}
    # One batch must not leave a part of a cache behind.
    for batch in names["make_dataset"](cache=False, **options):
        return {"tensors": list(tensors(batch, ""))}
    return {"error": "Its dataset is empty."}


def main() -> None:
    threading.Thread(target=end_with_parent, daemon=True).start()
    result: dict[str, Any]
    try:
        request = json.loads(sys.argv[1])
        task: Any = {"timed": timed, "first_batch": first_batch}[request.pop("task")]
        result = task(**request)
    except Exception as error:
        result = {"error": str(getattr(error, "message", error))}
    Path(sys.argv[2]).write_text(json.dumps(result), encoding="utf-8")
    # A normal exit would wait for the batches that are being prefetched.
    os._exit(0)


if __name__ == "__main__":
    main()
