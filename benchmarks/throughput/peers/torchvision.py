"""torchvision's v2 transforms on uint8 tensors, with its own decoder."""

from __future__ import annotations

import random
from typing import Any

import numpy as np
import torch
from torchvision import io, tv_tensors
from torchvision.transforms import v2

from benchmarks.throughput.peers.common import Work, corners_of, draw_gamma, padded_boxes
from benchmarks.throughput.workloads import (
    MEAN,
    PINNED_HIFIC_SIZE,
    SSD_FILL,
    STD,
    TRAIN_IDS,
    Job,
    Sample,
)

F = v2.functional


def read(job: Job, item: Sample) -> Sample:
    image = io.decode_image(item["image"], io.ImageReadMode.RGB)
    sample = {"image": tv_tensors.Image(image)}
    if "boxes" in item:
        boxes = corners_of(np.array(item["boxes"], np.float32))
        sample["boxes"] = tv_tensors.BoundingBoxes(
            boxes, format="XYXY", canvas_size=image.shape[1:]
        )
        sample["labels"] = torch.tensor(item["labels"])
    if "mask" in item:
        sample["mask"] = tv_tensors.Mask(io.decode_image(item["mask"], io.ImageReadMode.GRAY)[0])
    return sample


def each(kernel: Any, sample: Sample, *arguments: Any, **options: Any) -> Sample:
    return {
        key: value if key == "labels" else kernel(value, *arguments, **options)
        for key, value in sample.items()
    }


def scaled(sample: Sample, scale: float) -> Sample:
    size = [round(side * scale) for side in sample["image"].shape[1:]]
    return each(F.resize, sample, size, antialias=False)


def letterbox(sample: Sample) -> Sample:
    sample = scaled(sample, min(np.divide((480, 640), sample["image"].shape[1:])))
    height, width = sample["image"].shape[1:]
    return each(F.pad, sample, [0, 0, 640 - width, 480 - height])


def compose(job: Job) -> Any:
    flip = v2.RandomHorizontalFlip(1 if job.pinned else 0.5)
    crop = v2.CenterCrop if job.pinned else v2.RandomCrop
    window = {"scale": (1, 1), "ratio": (0.01, 100)} if job.pinned else {}
    to_unit = v2.ToDtype({tv_tensors.Image: torch.float32, "others": None}, scale=True)
    steps = {
        "imagenet": [
            v2.RandomResizedCrop(224, antialias=False, **window),
            flip,
            to_unit,
            v2.Normalize(MEAN, STD, inplace=True),
        ],
        "detection": [letterbox, flip],
        "cityscapes": [crop(512), flip],
        "carvana": [v2.CenterCrop((1280, 1920)), to_unit],  # it pads what is smaller
        "hific": [
            v2.Resize(PINNED_HIFIC_SIZE, antialias=False)
            if job.pinned
            else lambda sample: scaled(sample, random.uniform(0.75, 0.95)),
            crop(256),
        ],
        "ssd": [
            v2.RandomPhotometricDistort(),
            v2.RandomZoomOut(SSD_FILL),
            v2.RandomIoUCrop(),
            flip,
            v2.Resize((300, 300), antialias=False),
            v2.SanitizeBoundingBoxes(),
        ],
    }
    return v2.Compose(steps[job.workload])


def make_work(job: Job, fetch: Work) -> Work:
    transform, table = compose(job), torch.tensor(TRAIN_IDS, dtype=torch.int32)
    fill = torch.tensor(SSD_FILL, dtype=torch.float32)

    def work(item: Sample) -> Sample:
        out = {
            key: value.as_subclass(torch.Tensor) for key, value in transform(fetch(item)).items()
        }
        if job.workload == "imagenet":
            return {"image": out["image"], "label": np.int32(item["label"])}
        image = out["image"].permute(1, 2, 0)
        if job.spec.target == "boxes":
            boxes, labels = out["boxes"].numpy(), out["labels"].numpy()
            if job.workload == "ssd":
                return {"image": image - fill, **padded_boxes(job, boxes, labels)}
            boxes = np.hstack([boxes[:, :2], boxes[:, 2:] - boxes[:, :2]])
            return {"image": image.half(), **padded_boxes(job, boxes, labels)}
        if job.workload == "cityscapes":
            image = 255 * F.adjust_gamma(image / 255, draw_gamma(job))
            return {"image": image, "mask": table[out["mask"].int()]}
        if job.workload == "carvana":
            return {"image": image, "mask": (out["mask"] > 127).int()}
        return {"image": image.float()}

    return work
