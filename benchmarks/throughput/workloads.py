"""What is measured, and the numbers that every contender shares."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any, NamedTuple

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
SSD_FILL = (123, 117, 104)
CITYSCAPES_IDS = (7, 8, 11, 12, 13, 17, *range(19, 29), 31, 32, 33)
TRAIN_IDS = [CITYSCAPES_IDS.index(n) if n in CITYSCAPES_IDS else 255 for n in range(256)]
IMPORTED = Path(__file__).with_name("imported.json")  # as AlbumentationsX saves a pipeline
MAX_BOXES = 8  # in a file
CLASSES = 4
EPOCHS = 100_000  # more than any run gets through
SHRUNK_SIDE = 1000  # what the caches of `large` hold
# With the draws pinned, to compare outputs:
PINNED_GAMMA = 1.2
PINNED_HIFIC_SIZE = (1088, 1630)

Sample = dict[str, Any]


class Workload(NamedTuple):
    batch_size: int
    files: int
    target: str | None  # "label", "boxes" or "mask"
    output: tuple[int, int]  # height and width
    long_sides: tuple[int, int] | None = None  # of the inputs; None: the photographs as they are
    aspects: tuple[float, ...] = (4 / 3, 3 / 2, 4 / 3, 3 / 4)  # width / height, taken in turn
    # The mean difference allowed with the draws pinned, in output units. None: they cannot be.
    tolerance: float | None = None
    max_boxes: int = MAX_BOXES
    reduction: int = 1  # by which a JPEG decoder can reduce every input without enlarging it later


WORKLOADS = {
    "imagenet": Workload(32, 256, "label", (224, 224), tolerance=0.02),
    "detection": Workload(8, 64, "boxes", (480, 640), (1290, 1520), tolerance=1, reduction=2),
    "cityscapes": Workload(8, 32, "mask", (512, 512), (1900, 2200), (2, 16 / 9), tolerance=1),
    "carvana": Workload(2, 32, "mask", (1280, 1920), (1760, 1918), (3 / 2, 1.6), tolerance=0.004),
    "hific": Workload(8, 64, None, (256, 256), (1700, 2100), (3 / 2, 3 / 2, 2 / 3), tolerance=1),
    "yolo": Workload(8, 64, "boxes", (640, 640), (500, 780), max_boxes=4 * MAX_BOXES),
    "yolov8": Workload(8, 64, "boxes", (640, 640), (500, 780), max_boxes=4 * MAX_BOXES),
    "deit": Workload(32, 256, "label", (224, 224)),
    "ssd": Workload(8, 64, "boxes", (300, 300), (440, 660)),
    "imported": Workload(16, 64, "label", (384, 384), (700, 1000)),
    "large": Workload(
        2, 16, "boxes", (640, 640), (3800, 4200), (4 / 3, 4 / 3, 3 / 4), None, 4 * MAX_BOXES, 4
    ),
}


class Job(NamedTuple):
    workload: str
    folder: Path
    pinned: bool = False  # flips always, crops in the centre, and does not shuffle
    reduced: bool = False  # reduced-scale JPEG decoding
    cache: bool = False

    @property
    def spec(self) -> Workload:
        return WORKLOADS[self.workload]

    @property
    def reduction(self) -> int:
        return self.spec.reduction if self.reduced else 1

    @property
    def module(self) -> Path:
        return self.folder / f"ours{'_reduced' * self.reduced}{'_pinned' * self.pinned}.py"

    def items(self) -> list[Sample]:
        """Each with the path `image`, and some of `mask`, `label`, `boxes` (xywh) and `labels`."""
        return json.loads((self.folder / "items.json").read_text())


def core_count() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
