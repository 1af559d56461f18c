"""Albumentations with OpenCV, and torchvision v2, each with its own decoder."""

from __future__ import annotations

import math
import random
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from PIL import Image

from benchmarks.throughput.workloads import (
    MAX_BOXES,
    MEAN,
    PINNED_GAMMA,
    PINNED_HIFIC_SIZE,
    STD,
    TRAIN_IDS,
    Job,
)

Sample = dict[str, Any]
Work = Callable[[Sample], Sample]


def draw_gamma(job: Job) -> float:
    z = random.uniform(-0.1, 0.1) / math.sqrt(2)
    return PINNED_GAMMA if job.pinned else math.log(0.5 + z) / math.log(0.5 - z)


def padded_boxes(boxes: Any, labels: Any, count: int = MAX_BOXES) -> Sample:
    result = {"boxes": np.full((count, 4), -1, np.float32), "labels": np.full(count, -1, np.int32)}
    result["boxes"][: len(boxes)], result["labels"][: len(boxes)] = (
        np.reshape(boxes, (-1, 4)),
        labels,
    )
    return result


def read_binary_mask(path: str) -> np.ndarray:
    """Pillow reads a GIF faster than OpenCV does."""
    return (np.asarray(Image.open(path).convert("L")) > 127).view(np.uint8)


def albumentations(job: Job) -> Work:
    import albumentations as A
    import cv2

    cv2.setNumThreads(0)
    flip = A.HorizontalFlip(p=1 if job.pinned else 0.5)
    crop = A.CenterCrop if job.pinned else A.RandomCrop
    window = {"scale": (1, 1), "ratio": (0.01, 100)} if job.pinned else {}
    scale = A.Resize(*PINNED_HIFIC_SIZE) if job.pinned else A.RandomScale((-0.25, -0.05), p=1)
    steps = {
        "imagenet": [A.RandomResizedCrop((224, 224), **window), flip, A.Normalize(MEAN, STD)],
        "detection": [
            A.LongestMaxSize(max_size_hw=(480, 640)),
            A.PadIfNeeded(480, 640, position="top_left"),
            flip,
        ],
        "cityscapes": [crop(512, 512), flip],
        "carvana": [A.PadIfNeeded(1280, 1920), A.ToFloat()],
        "hific": [scale, crop(256, 256)],
        "yolo": [
            A.Mosaic(target_size=(640, 640), cell_shape=(512, 512), fill=114, p=1),
            A.Affine(
                scale=(0.5, 1.5), translate_percent=(-0.1, 0.1), keep_ratio=True, fill=114, p=1
            ),
            flip,
            A.ColorJitter(0.4, 0, 0.7, 0.015, p=1),
            A.ToFloat(),
        ],
    }[job.workload]
    has_boxes = job.workload in ("detection", "yolo")
    boxes = A.BboxParams("coco", ["labels"], clip=True) if has_boxes else None
    transform, items = A.Compose(steps, bbox_params=boxes), job.items()
    table = np.array(TRAIN_IDS, np.uint8)
    mode = cv2.IMREAD_COLOR_RGB | (cv2.IMREAD_REDUCED_GRAYSCALE_2 if job.reduced else 0)

    def read(item: Sample) -> Sample:
        sample = {"image": cv2.imread(item["image"], mode)}
        if has_boxes:
            sample["bboxes"] = np.array(item["boxes"], np.float32) / (2 if job.reduced else 1)
            sample["labels"] = item["labels"]
        elif job.workload == "cityscapes":
            sample["mask"] = cv2.imread(item["mask"], cv2.IMREAD_GRAYSCALE)
        elif job.workload == "carvana":
            sample["mask"] = read_binary_mask(item["mask"])
        return sample

    def work(item: Sample) -> Sample:
        if job.workload == "yolo":
            out = transform(
                **read(item), mosaic_metadata=[read(i) for i in random.sample(items, 3)]
            )
            return {
                "image": out["image"],
                **padded_boxes(out["bboxes"], out["labels"], 4 * MAX_BOXES),
            }
        out = transform(**read(item))
        image = out["image"]
        if job.workload == "imagenet":
            return {"image": image.transpose(2, 0, 1), "label": np.int32(item["label"])}
        if job.workload == "detection":
            # PyTorch converts to float16 several times faster than NumPy.
            half = torch.from_numpy(np.ascontiguousarray(image)).to(torch.float16).numpy()
            return {"image": half, **padded_boxes(out["bboxes"], out["labels"])}
        if job.workload == "cityscapes":
            curve = (255 * (np.arange(256) / 255) ** draw_gamma(job)).astype(np.float32)
            return {
                "image": cv2.LUT(image, curve),
                "mask": cv2.LUT(out["mask"], table).astype(np.int32),
            }
        if job.workload == "carvana":
            return {"image": image, "mask": out["mask"].astype(np.int32)}
        return {"image": image.astype(np.float32)}

    return work


def torchvision(job: Job) -> Work:
    from torchvision import io, tv_tensors
    from torchvision.transforms import v2

    flip = v2.RandomHorizontalFlip(1 if job.pinned else 0.5)
    crop = v2.CenterCrop if job.pinned else v2.RandomCrop
    window = {"scale": (1, 1), "ratio": (0.01, 100)} if job.pinned else {}
    to_unit = v2.ToDtype({tv_tensors.Image: torch.float32, "others": None}, scale=True)
    scale = v2.RandomResize(960, 1216, antialias=False)
    steps = {
        "imagenet": [v2.RandomResizedCrop(224, antialias=False, **window), flip, to_unit],
        "detection": [v2.Resize(None, max_size=640, antialias=False), flip],
        "cityscapes": [crop(512), flip],
        "carvana": [v2.Pad([1, 0]), to_unit],
        "hific": [
            v2.Resize(PINNED_HIFIC_SIZE, antialias=False) if job.pinned else scale,
            crop(256),
        ],
    }[job.workload]
    transform, table = v2.Compose(steps), torch.tensor(TRAIN_IDS, dtype=torch.int32)
    normalize = v2.Normalize(MEAN, STD, inplace=True)

    def read(item: Sample) -> Sample:
        if job.reduced:  # its own decoder cannot reduce
            photo = Image.open(item["image"])
            photo.draft("RGB", (640, 480))
            image = v2.functional.pil_to_tensor(photo)
        else:
            image = io.decode_image(item["image"], io.ImageReadMode.RGB)
        sample = {"image": tv_tensors.Image(image)}
        if job.workload == "detection":
            boxes = torch.tensor(item["boxes"]) / (2 if job.reduced else 1)
            size = image.shape[1:]
            sample["boxes"] = tv_tensors.BoundingBoxes(boxes, format="XYWH", canvas_size=size)
        elif job.workload == "cityscapes":
            sample["mask"] = tv_tensors.Mask(io.decode_image(item["mask"])[0])
        elif job.workload == "carvana":
            sample["mask"] = tv_tensors.Mask(read_binary_mask(item["mask"]))
        return sample

    def work(item: Sample) -> Sample:
        out = {key: value.as_subclass(torch.Tensor) for key, value in transform(read(item)).items()}
        if job.workload == "imagenet":
            return {"image": normalize(out["image"]), "label": np.int32(item["label"])}
        image = out["image"].permute(1, 2, 0)
        if job.workload == "detection":
            return {"image": image.half(), **padded_boxes(out["boxes"].numpy(), item["labels"])}
        if job.workload == "cityscapes":
            image = 255 * v2.functional.adjust_gamma(image / 255, draw_gamma(job))
            return {"image": image, "mask": table[out["mask"].int()]}
        if job.workload == "carvana":
            return {"image": image, "mask": out["mask"].int()}
        return {"image": image.float()}

    return work


class Samples(torch.utils.data.Dataset):
    def __init__(self, job: Job, work: Work) -> None:
        self.items, self.work = job.items() * job.repeats, work

    def __len__(self) -> int:
        return len(self.items)

    def __getitem__(self, position: int) -> Sample:
        return self.work(self.items[position])


class Threads:
    """Whole batches from a thread pool, which spares the DataLoader's shared memory."""

    def __init__(self, samples: Samples, batch_size: int, threads: int) -> None:
        self.samples, self.batch_size, self.threads = samples, batch_size, threads

    def batch(self, positions: list[int]) -> Sample:
        rows = [self.samples[position] for position in positions]
        return {key: np.stack([np.asarray(row[key]) for row in rows]) for key in rows[0]}

    def __iter__(self) -> Iterator[Sample]:
        order = random.sample(range(len(self.samples)), len(self.samples))
        pending: deque[Future[Sample]] = deque()
        with ThreadPoolExecutor(self.threads) as pool:
            for start in range(0, len(order), self.batch_size):
                pending.append(pool.submit(self.batch, order[start : start + self.batch_size]))
                if len(pending) > 2 * self.threads:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()


def loader(job: Job, make_work: Callable[[Job], Work]) -> Iterable[Sample]:
    torch.set_num_threads(1)
    samples = Samples(job, make_work(job))
    if job.pool == "threads":
        return Threads(samples, job.batch_size, job.workers)
    return torch.utils.data.DataLoader(
        samples, job.batch_size, not job.pinned, num_workers=job.workers
    )
