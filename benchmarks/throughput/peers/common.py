"""What the peers share: holding decoded images, and the form of their targets."""

from __future__ import annotations

import math
import random
from collections.abc import Callable
from typing import Any

import numpy as np

from benchmarks.throughput.workloads import PINNED_GAMMA, Job, Sample

Work = Callable[[Sample], Sample]  # takes an item


def reader(job: Job, read: Callable[[Job, Sample], Sample]) -> Work:
    """Decodes an item's files, or with `job.cache` looks up what was decoded here and now."""
    if not job.cache or job.pinned:  # a pinned job reads one batch, once
        return lambda item: read(job, item)
    held = {item["image"]: read(job, item) for item in job.items()}
    return lambda item: held[item["image"]]


def draw_gamma(job: Job) -> float:
    z = random.uniform(-0.1, 0.1) / math.sqrt(2)
    return PINNED_GAMMA if job.pinned else math.log(0.5 + z) / math.log(0.5 - z)


def padded_boxes(job: Job, boxes: Any, labels: Any) -> Sample:
    count, most = len(boxes), job.spec.max_boxes
    result = {"boxes": np.full((most, 4), -1, np.float32), "labels": np.full(most, -1, np.int32)}
    result["boxes"][:count], result["labels"][:count] = np.reshape(boxes, (-1, 4)), labels
    return result


def corners_of(boxes_xywh: np.ndarray) -> np.ndarray:
    return np.hstack([boxes_xywh[:, :2], boxes_xywh[:, :2] + boxes_xywh[:, 2:]])
