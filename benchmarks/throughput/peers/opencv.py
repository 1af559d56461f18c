"""The mosaics directly in OpenCV, in Ultralytics' way: resize, canvas, one warp, HSV by table."""

from __future__ import annotations

import random

import cv2
import numpy as np

from benchmarks.throughput.peers.common import Work, corners_of, padded_boxes
from benchmarks.throughput.workloads import SHRUNK_SIDE, Job, Sample

cv2.setNumThreads(0)
SIDE, GRAY = 640, 114
REDUCED = {1: 0, 2: cv2.IMREAD_REDUCED_GRAYSCALE_2, 4: cv2.IMREAD_REDUCED_GRAYSCALE_4}


def fitted(image: np.ndarray, long_side: float) -> tuple[np.ndarray, float]:
    scale = long_side / max(image.shape)
    return cv2.resize(image, [round(side * scale) for side in image.shape[1::-1]]), scale


def read(job: Job, item: Sample) -> Sample:
    image = cv2.imread(item["image"], cv2.IMREAD_COLOR_RGB | REDUCED[job.reduction])
    scale = 1.0
    if job.cache and job.workload == "large":
        image, scale = fitted(image, SHRUNK_SIDE)
    sample = {"image": image}
    if "boxes" in item:
        sample["bboxes"] = np.array(item["boxes"], np.float32) * (scale / job.reduction)
        sample["labels"] = np.array(item["labels"])
    if "mask" in item:
        sample["mask"] = cv2.imread(item["mask"], cv2.IMREAD_GRAYSCALE)
    return sample


def mosaic(samples: list[Sample], workload: str) -> tuple[np.ndarray, np.ndarray]:
    """The canvas, and the boxes on it as xyxy."""
    side, spread, least = (SIDE, 0.2, 0.6) if workload == "yolo" else (2 * SIDE, 0.25, 1)
    x, y = (round(side * random.uniform(0.5 - spread, 0.5 + spread)) for _ in "xy")
    canvas, boxes = np.full((side, side, 3), GRAY, np.uint8), []
    for number, sample in enumerate(samples):
        tile, scale = fitted(sample["image"], SIDE * random.uniform(least, 1))
        height, width = tile.shape[:2]
        left, top = x if number % 2 else x - width, y if number // 2 else y - height
        seen = tile[max(-top, 0) : side - top, max(-left, 0) : side - left]
        canvas[max(top, 0) : top + height, max(left, 0) : left + width] = seen
        boxes.append(corners_of(sample["bboxes"]) * scale + (left, top, left, top))
    return canvas, np.vstack(boxes)


def jitter_hsv(image: np.ndarray) -> np.ndarray:
    levels = np.arange(256)
    hue = (levels + 180 * random.uniform(-0.015, 0.015)).round() % 180
    saturation, value = (levels * random.uniform(1 - most, 1 + most) for most in (0.7, 0.4))
    table = np.dstack([hue, saturation, value]).clip(0, 255).astype(np.uint8)
    return cv2.cvtColor(cv2.LUT(cv2.cvtColor(image, cv2.COLOR_RGB2HSV), table), cv2.COLOR_HSV2RGB)


def make_work(job: Job, fetch: Work) -> Work:
    items = job.items()

    def work(item: Sample) -> Sample:
        samples = [fetch(one) for one in (item, *random.choices(items, k=3))]
        canvas, whole = mosaic(samples, job.workload)
        zoom = random.uniform(0.5, 1.5)
        x, y = (SIDE * random.uniform(0.4, 0.6) - zoom * len(canvas) / 2 for _ in "xy")
        matrix = np.array([[zoom, 0, x], [0, zoom, y]])
        image = jitter_hsv(cv2.warpAffine(canvas, matrix, (SIDE, SIDE), borderValue=(GRAY,) * 3))
        boxes = (whole.clip(0, len(canvas)) * zoom + (x, y, x, y)).clip(0, SIDE)
        sides, areas = boxes[:, 2:] - boxes[:, :2], (whole[:, 2:] - whole[:, :2]).prod(1)
        is_kept = (sides.min(1) >= 2) & (sides.prod(1) >= 0.1 * areas * zoom**2)
        boxes = np.hstack([boxes[:, :2] + sides / 2, sides])[is_kept] / SIDE
        if random.random() < 0.5:
            image, boxes[:, 0] = cv2.flip(image, 1), 1 - boxes[:, 0]
        labels = np.concatenate([sample["labels"] for sample in samples])[is_kept]
        image = np.multiply(image, np.float32(1 / 255), dtype=np.float32)
        return {"image": image, **padded_boxes(job, boxes, labels)}

    return work
