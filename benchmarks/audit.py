"""What an audit costs, against one plain trace-and-run of the same layer. Needs Keras 3.

python benchmarks/audit.py
"""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import explorer as ex
from explorer.base.quiet import tf
from explorer.diagnostics.audit.settings import SIZES

LAYERS = {
    "RandomFlip": partial(tf.keras.layers.RandomFlip, bounding_box_format="xyxy"),
    "Resizing": partial(tf.keras.layers.Resizing, 480, 640, bounding_box_format="xyxy"),
    "RandomFlip, float32": partial(
        tf.keras.layers.RandomFlip, bounding_box_format="xyxy", dtype="float32"
    ),
}


def trace_and_run(make_layer: Callable[[], Any], size_hw: tuple[int, int]) -> None:
    """Builds the layer, maps it over one image with boxes and a mask, and takes the result."""
    layer = make_layer()
    element = {
        "images": np.ones((1, *size_hw, 3), np.float32),
        "bounding_boxes": {"boxes": np.ones((1, 8, 4), np.float32), "labels": np.ones((1, 8), "i")},
        "segmentation_masks": np.ones((1, *size_hw, 1), np.int32),
    }
    next(iter(tf.data.Dataset.from_tensors(element).map(lambda x: layer(x, training=True))))


def cpu_seconds(work: Callable[[], Any], repeats: int) -> float:
    """The median of CPU time, which other work on the machine disturbs less than the clock."""
    times = []
    for _ in range(repeats):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return statistics.median(times)


def main() -> None:
    print("| Layer | Audit | Against a plain run at 480x640 | At {}x{} |".format(*SIZES[-1]))
    print("|---|---|---|---|")
    for name, make_layer in LAYERS.items():
        trace_and_run(make_layer, (64, 64))  # the first trace in a process also loads AutoGraph
        usual, large = (
            cpu_seconds(partial(trace_and_run, make_layer, size), 5)
            for size in ((480, 640), SIZES[-1])
        )
        audit = cpu_seconds(partial(ex.audit, make_layer, progress=False), 1)
        print(f"| `{name}` | {audit:.1f} s | {audit / usual:.0f}x | {audit / large:.0f}x |")


if __name__ == "__main__":
    main()
