"""What shaping a large dataset costs, each as a ratio within one run.

    python -m benchmarks.shaping [--images 100000] [--only calls|statistics|sampling]

It writes two COCO sets with half of the images each. They have the same file names, 60 of 80
classes in common, and one size of image. No two files are equal, though all show one picture.
Times are CPU seconds. Linux only.
"""

from __future__ import annotations

import argparse
import io
import json
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import psutil
from PIL import Image

import explorer as ex
from explorer.data.dataset import Dataset
from explorer.diagnostics.statistics.gathering import gathering

HEIGHT, WIDTH, BOXES_PER_IMAGE = 240, 320, 7


def write_coco(folder: Path, images: int, first_class: int) -> None:
    random, picture = np.random.default_rng(first_class), io.BytesIO()
    coarse = Image.fromarray(random.integers(0, 256, (6, 8, 3), np.uint8))
    coarse.resize((WIDTH, HEIGHT), Image.BICUBIC).save(picture, "JPEG", quality=30)
    (folder / "images").mkdir(parents=True)
    start, rest = picture.getvalue()[:2], picture.getvalue()[2:]
    for id_ in range(images):
        comment = f"{first_class:4}{id_:8}".encode()
        (folder / f"images/{id_}.jpg").write_bytes(start + b"\xff\xfe\x00\x0e" + comment + rest)
    count = images * BOXES_PER_IMAGE
    classes = (random.zipf(1.5, count) % 80).tolist()  # a long tail
    boxes = random.integers(8, HEIGHT // 2, (count, 4)).tolist()
    content = {
        "images": [
            {"id": id_, "file_name": f"images/{id_}.jpg", "height": HEIGHT, "width": WIDTH}
            for id_ in range(images)
        ],
        "categories": [{"id": id_, "name": f"class {first_class + id_}"} for id_ in range(80)],
        "annotations": [
            {"id": n, "image_id": n % images, "category_id": classes[n], "bbox": boxes[n]}
            for n in range(count)
        ],
    }
    (folder / "annotations.json").write_text(json.dumps(content))


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    start = time.process_time()
    return work(), time.process_time() - start


def time_calls(parts: list[Dataset], loading: float) -> None:
    data, joining = timed(lambda: ex.join(parts))
    names = [record.name for record in data.records[::2]]
    calls = {
        "`select`, by name": lambda: data.select(names),
        "`select`, by a function": lambda: data.select(lambda record: 1 in record.labels),
        "`with_classes`": lambda: data.with_classes({"class 1": "class 2", "class 3": None}),
        "`folds(5)`": lambda: data.folds(5),
        "`folds(5, stratify=True)`": lambda: data.folds(5, stratify=True),
    }
    print(f"Loading {len(data):,} samples took {loading:.1f} s.\n")
    print("| Call | Seconds | Of loading |\n|---|---|---|")
    for name, seconds in {"`join`": joining, **{n: timed(c)[1] for n, c in calls.items()}}.items():
        print(f"| {name} | {seconds:.2f} | {seconds / loading:.2f} |")


def watch_statistics(data: Dataset, samples: int) -> None:
    ex.statistics(data, samples=8)  # starts TensorFlow
    samples, process = min(samples, len(data)), psutil.Process()
    memory, start = [], time.process_time()
    for done, _ in enumerate(gathering(data, samples), 1):
        if done in (samples // 10, samples):
            memory.append(process.memory_info().rss)
    each = (time.process_time() - start) / samples
    print(
        f"\nstatistics: {each * 1000:.2f} ms an image. Memory after {samples:,} images is "
        f"{memory[1] / memory[0]:.3f} times that after {samples // 10:,}."
    )


def compare_sampling(data: Dataset, rounds: int) -> None:
    """The runs take turns, so that a change in the machine's load meets all of them."""
    pipeline = ex.Pipeline([ex.Resize(224, 224), ex.Flip()], batch_size=32)
    runs = {}
    for sampling in (False, "balanced", "repeat_factor"):
        # Without prefetching, a run does next to nothing while it is not its turn.
        runs[sampling] = iter(pipeline.dataset(data, sampling=sampling, prefetch=0).repeat())
        next(runs[sampling])
    costs: dict[Any, list[float]] = {sampling: [] for sampling in runs}
    for _ in range(rounds):
        for sampling, run in runs.items():
            costs[sampling].append(timed(lambda run=run: all(next(run) for _ in range(12)))[1])
    print("\n| `sampling` | Throughput, against none |\n|---|---|")
    for sampling in list(runs)[1:]:
        ratio = statistics.median(np.divide(costs[False], costs[sampling]))
        print(f"| `{sampling}` | {ratio:.2f} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--images", type=int, default=100_000)
    parser.add_argument("--decoded", type=int, default=20_000, help="images for the statistics")
    parser.add_argument("--rounds", type=int, default=25, help="of each kind of sampling")
    parser.add_argument("--only", choices=["calls", "statistics", "sampling"])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", ex.ExplorerWarning)
    load = ex.load  # imported before the clock starts
    with tempfile.TemporaryDirectory() as scratch:
        folders = [Path(scratch, "old"), Path(scratch, "new")]
        for folder, first_class in zip(folders, (0, 20), strict=True):
            write_coco(folder, arguments.images // 2, first_class)
        parts, loading = timed(lambda: list(map(load, folders)))
        if arguments.only in (None, "calls"):
            time_calls(parts, loading)
        if arguments.only in (None, "statistics"):
            watch_statistics(ex.join(parts), arguments.decoded)
        if arguments.only in (None, "sampling"):
            compare_sampling(ex.join(parts), arguments.rounds)


if __name__ == "__main__":
    main()
