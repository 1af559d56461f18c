"""Times an export, or takes its first batch. It runs as a script, without this package."""

from __future__ import annotations

import json
import os
import runpy
import sys
import threading
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any


def end_with_parent() -> None:
    """The parent holds this pipe open for as long as it lives."""
    os.read(0, 1)
    os._exit(1)


def timed(seconds: float, options: dict[str, Any]) -> dict[str, float]:
    import tensorflow as tf

    make_dataset = runpy.run_path("measured.py")["make_dataset"]
    started = time.perf_counter()
    dataset = make_dataset(**options)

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
    # tf.data tunes its parallelism as it goes.
    while time.perf_counter() < warm + seconds / 4:
        next(stream)
    images, weights, start = 0, [weight(first)], time.perf_counter()
    while not images or time.perf_counter() < start + seconds:
        batch = next(stream)
        images += size(batch)
        if size(batch) == size(first):
            weights.append(weight(batch))
    elapsed = time.perf_counter() - start
    return {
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
            ragged = "ragged " * isinstance(part, tf.RaggedTensor)
            yield place, f"{ragged}{part.dtype.name} {part.shape.as_list()}"

    sys.path[0] = os.getcwd()  # as in a notebook
    names: dict[str, Any] = {}
    exec(usage, names)
    # One batch must not leave a part of a cache behind.
    for batch in names["make_dataset"](cache=False):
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
