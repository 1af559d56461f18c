"""What is measured, and the numbers that every contender shares."""

from __future__ import annotations

import json
from pathlib import Path
from typing import Any, NamedTuple

MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
CITYSCAPES_IDS = (7, 8, 11, 12, 13, 17, *range(19, 29), 31, 32, 33)
TRAIN_IDS = [CITYSCAPES_IDS.index(n) if n in CITYSCAPES_IDS else 255 for n in range(256)]
MAX_BOXES = 8
# With the draws pinned, to compare outputs:
PINNED_GAMMA = 1.2
PINNED_HIFIC_SIZE = (1088, 1630)


class Workload(NamedTuple):
    batch_size: int
    tolerance: float  # the mean difference allowed between contenders, in output units


WORKLOADS = {
    "imagenet": Workload(32, 0.02),
    "detection": Workload(8, 1),
    "cityscapes": Workload(8, 1),
    "carvana": Workload(2, 0.004),
    "hific": Workload(8, 1),
    "yolo": Workload(8, 0),
}


class Job(NamedTuple):
    workload: str
    folder: Path
    repeats: int = 1
    pinned: bool = False  # flips always, crops in the centre, and does not shuffle
    reduced: bool = False  # reduced-scale JPEG decoding
    cache: bool = False
    png_masks: bool = False  # GIF masks converted beforehand, as our export does
    pool: str = "threads"  # of a peer; or "processes"
    workers: int = 0

    @property
    def batch_size(self) -> int:
        return WORKLOADS[self.workload].batch_size

    def items(self) -> list[dict[str, Any]]:
        """Each with the path `image`, and some of `mask`, `label`, `boxes` (xywh) and `labels`."""
        items = json.loads((self.folder / "items.json").read_text())
        for item in items if self.png_masks else []:
            item["mask"] = str(self.folder / f"{Path(item['mask']).stem}.png")
        return items
