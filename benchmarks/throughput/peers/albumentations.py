"""AlbumentationsX, with OpenCV's decoder."""

from __future__ import annotations

import random
from typing import Any

import albumentations as A
import cv2
import numpy as np
import torch

from benchmarks.throughput.peers.common import Work, corners_of, draw_gamma, padded_boxes
from benchmarks.throughput.peers.opencv import GRAY, SIDE, read
from benchmarks.throughput.workloads import (
    IMPORTED,
    MEAN,
    PINNED_HIFIC_SIZE,
    SSD_FILL,
    STD,
    TRAIN_IDS,
    Job,
    Sample,
)

__all__ = ["make_work", "read"]


def compose(job: Job) -> Any:
    if job.workload == "imported":
        return A.load(IMPORTED)
    flip = A.HorizontalFlip(p=1 if job.pinned else 0.5)
    crop = A.CenterCrop if job.pinned else A.RandomCrop
    # Even at scale 1, RandomResizedCrop often draws a window that is not quite the whole image.
    window = A.Resize(224, 224) if job.pinned else A.RandomResizedCrop((224, 224))
    scale = A.Resize(*PINNED_HIFIC_SIZE) if job.pinned else A.RandomScale((-0.25, -0.05), p=1)
    tiles = {"fit_mode": "contain", "fill": GRAY, "p": 1}
    jitter = A.ColorJitter((0.6, 1.4), (1, 1), (0.3, 1.7), (-0.015, 0.015), p=1)
    steps = {
        "imagenet": [window, flip, A.Normalize(MEAN, STD)],
        "detection": [
            A.LongestMaxSize(max_size_hw=(480, 640)),
            A.PadIfNeeded(480, 640, position="top_left"),
            flip,
        ],
        "cityscapes": [crop(512, 512), flip],
        "carvana": [A.PadIfNeeded(1280, 1920), A.ToFloat()],
        "hific": [scale, crop(256, 256)],
        "yolo": [
            A.Mosaic(target_size=(SIDE, SIDE), cell_shape=(512, 512), **tiles),
            A.Affine((0.5, 1.5), (-0.1, 0.1), fill=GRAY, p=1),
            flip,
            jitter,
            A.ToFloat(),
        ],
        "yolov8": [
            A.Mosaic(target_size=(2 * SIDE, 2 * SIDE), cell_shape=(SIDE, SIDE), **tiles),
            A.Affine((0.5, 1.5), (-0.05, 0.05), fill=GRAY, p=1),
            A.CenterCrop(SIDE, SIDE),
            jitter,
            flip,
            A.ToFloat(),
        ],
        "ssd": [flip, A.Resize(300, 300), A.Normalize(SSD_FILL, (1, 1, 1), 1)],
    }[job.workload]
    limits = {"min_visibility": 0.1, "min_width": 2, "min_height": 2} if is_mosaic(job) else {}
    boxes = A.BboxParams("coco", ["labels"], clip_bboxes_on_input=True, **limits)
    return A.Compose(steps, boxes if job.spec.target == "boxes" else None, telemetry=False)


def is_mosaic(job: Job) -> bool:
    return job.workload.startswith("yolo")


def iou_window(size: np.ndarray, boxes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """SSD's window as xyxy, and which boxes it keeps. Forty trials are drawn at once."""
    centres = (boxes[:, :2] + boxes[:, 2:]) / 2
    while (least := random.choice((0, 0.1, 0.3, 0.5, 0.7, 0.9, 1))) < 1:
        sides = (size * np.random.uniform(0.3, 1, (40, 1, 2))).astype(int)
        low = ((size - sides) * np.random.random((40, 1, 2))).astype(int)
        high, ratio = low + sides, sides[:, 0, 0] / sides[:, 0, 1]
        is_inside = ((low < centres) & (centres < high)).all(2)
        shared = (np.minimum(high, boxes[:, 2:]) - np.maximum(low, boxes[:, :2])).clip(0).prod(2)
        iou = shared / (sides.prod(2) + (boxes[:, 2:] - boxes[:, :2]).prod(1) - shared)
        fits = (is_inside & (iou >= least)).any(1) & (ratio >= 0.5) & (ratio <= 2)
        if fits.any():
            return np.hstack([low, high])[fits.argmax()].ravel(), is_inside[fits.argmax()]
    return np.array([0, 0, *size]), np.ones(len(boxes), bool)


def zoom_out_and_crop(image: np.ndarray, bboxes: np.ndarray, labels: np.ndarray) -> Sample:
    """The two steps of SSD for which there is no transform."""
    size, boxes = np.array(image.shape[1::-1]), corners_of(bboxes)
    if random.random() < 0.5:
        spare = (size * random.uniform(0, 3)).astype(int)
        left, top = before = (spare * np.random.random(2)).astype(int)
        margins = top, spare[1] - top, left, spare[0] - left
        image = cv2.copyMakeBorder(image, *margins, cv2.BORDER_CONSTANT, value=SSD_FILL)
        size, boxes = size + spare, boxes + np.tile(before, 2)
    (left, top, right, bottom), is_kept = iou_window(size, boxes)
    boxes = boxes[is_kept] - (left, top, left, top)
    boxes[:, 2:] -= boxes[:, :2]
    return {"image": image[top:bottom, left:right], "bboxes": boxes, "labels": labels[is_kept]}


def make_work(job: Job, fetch: Work) -> Work:
    transform, items, table = compose(job), job.items(), np.array(TRAIN_IDS, np.uint8)
    distort = A.Compose([A.PhotoMetricDistort(p=1)], telemetry=False)

    def work(item: Sample) -> Sample:
        sample = fetch(item)
        if is_mosaic(job):
            partners = [fetch(other) for other in random.choices(items, k=3)]
            sample = {**sample, "mosaic_metadata": partners}
        elif job.workload == "ssd":
            sample = zoom_out_and_crop(**sample | distort(image=sample["image"]))
        out = transform(**sample)
        image = out["image"]
        if job.spec.target == "label":
            image = image.transpose(2, 0, 1) if job.workload == "imagenet" else image
            return {"image": image, "label": np.int32(item["label"])}
        if job.spec.target == "boxes":
            boxes = np.reshape(out["bboxes"], (-1, 4))
            if job.workload == "detection":
                # PyTorch converts to float16 several times faster than NumPy.
                image = torch.from_numpy(np.ascontiguousarray(image)).half().numpy()
            elif is_mosaic(job):
                boxes = np.hstack([boxes[:, :2] + boxes[:, 2:] / 2, boxes[:, 2:]]) / SIDE
            else:
                boxes = corners_of(boxes)
            return {"image": image, **padded_boxes(job, boxes, out["labels"])}
        if job.workload == "cityscapes":
            curve = (255 * (np.arange(256) / 255) ** draw_gamma(job)).astype(np.float32)
            mask = cv2.LUT(out["mask"], table).astype(np.int32)
            return {"image": cv2.LUT(image, curve), "mask": mask}
        if job.workload == "carvana":
            return {"image": image, "mask": (out["mask"] > 127).astype(np.int32)}
        return {"image": image.astype(np.float32)}

    return work
