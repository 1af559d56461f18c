"""What an audit costs, and how often it is right, with its default settings. Needs Keras 3.

python benchmarks/audit.py          against one plain trace-and-run of the same layer
python -m benchmarks.audit zoo      the functions in tests/audit/zoo.py
python -m benchmarks.audit keras    Keras's own layers
python -m benchmarks.audit garden   Model Garden's ops; needs tf-models-official
"""

from __future__ import annotations

import statistics
import sys
import time
from collections import Counter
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


def cost() -> None:
    print("| Layer | Audit | Against a plain run at 480x640 | At {}x{} |".format(*SIZES[-1]))
    print("|---|---|---|---|")
    for name, make_layer in LAYERS.items():
        trace_and_run(make_layer, (64, 64))  # the first trace in a process also loads AutoGraph
        usual, large = (
            cpu_seconds(partial(trace_and_run, make_layer, size), 5)
            for size in ((480, 640), SIZES[-1])
        )
        audit = cpu_seconds(partial(ex.audit, make_layer, progress=False), 3)
        print(f"| `{name}` | {audit:.1f} s | {audit / usual:.0f}x | {audit / large:.0f}x |")


def show(name: str, function: Any, **arguments: Any) -> set[str]:
    """Prints a row of the table, and returns the kinds of finding."""
    start = time.process_time()
    findings = ex.audit(function, **arguments, progress=False).findings
    kinds = dict.fromkeys(finding.kind for finding in findings)
    first = f"{findings[0].message} {findings[0].cause}" if findings else ""
    print(
        f"| {name} | {time.process_time() - start:.1f} s | {', '.join(kinds) or 'ok'} | {first} |"
    )
    return set(kinds)


def zoo() -> None:
    from tests.audit.zoo import ZOO

    counts = Counter({"functions": 0, "false alarms": 0, "misses": 0, "unchecked": 0})
    for name, case in ZOO.items():
        for fault in (False, True):
            function, arguments = case.audited(fault)
            kinds = show(f"{name}, {'faulty' if fault else 'right'}", function, **arguments)
            planted = {case.kind} if fault else set()
            also = case.on_large_images if fault else ()
            counts["functions"] += 1
            counts["false alarms"] += bool(kinds - planted - {"unchecked", *also})
            counts["misses"] += bool(planted - kinds)
            counts["unchecked"] += "unchecked" in kinds
    print(", ".join(f"{count} {name}" for name, count in counts.items()))


def keras() -> None:
    layers, options = tf.keras.layers, {"bounding_box_format": "xyxy", "dtype": "float32"}
    for layer in (
        layers.RandomFlip(**options),
        layers.RandomRotation(0.1, **options),
        layers.RandomZoom(0.3, **options),
        layers.RandomTranslation(0.2, 0.2, **options),
        layers.RandomShear(0.2, 0.2, **options),
        layers.RandomCrop(150, 150, **options),
        layers.CenterCrop(150, 150, **options),
        layers.Resizing(480, 640, pad_to_aspect_ratio=True, **options),
    ):
        show(type(layer).__name__, layer, sizes=[(480, 640)])


def garden() -> None:
    from official.vision.ops import augment, preprocess_ops

    for name, function in {
        "random_horizontal_flip": preprocess_ops.random_horizontal_flip,
        "random_horizontal_flip, seed=None": partial(
            preprocess_ops.random_horizontal_flip, seed=None
        ),
        "random_crop": preprocess_ops.random_crop,
        "SSDRandomCrop": augment.SSDRandomCrop().distort_with_boxes,
        "RandAugment": augment.RandAugment.build_for_detection().distort_with_boxes,
    }.items():
        show(name, function, box_format="rel_yxyx")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (cost, zoo, keras, garden)}
    if not set(sys.argv[1:]) <= set(parts):
        sys.exit(__doc__)
    for part in sys.argv[1:] or ["cost"]:
        parts[part]()
