"""DeiT's recipe in timm, on Pillow."""

from __future__ import annotations

import numpy as np
import torch
from PIL import Image
from timm.data import Mixup, create_transform

from benchmarks.throughput.peers.common import Work
from benchmarks.throughput.workloads import CLASSES, Job, Sample


def read(job: Job, item: Sample) -> Sample:
    return {"image": Image.open(item["image"]).convert("RGB")}


def make_work(job: Job, fetch: Work) -> Work:
    transform = create_transform(
        224,
        is_training=True,
        auto_augment="rand-m9-mstd0.5-inc1",
        interpolation="bicubic",
        re_prob=0.25,
        re_mode="pixel",
    )
    return lambda item: {"image": transform(fetch(item)["image"]), "label": np.int32(item["label"])}


def make_mixer(job: Job) -> Work:
    mix = Mixup(0.8, 1.0, label_smoothing=0.1, num_classes=CLASSES)

    def mix_batch(batch: Sample) -> Sample:
        image, soft = mix(torch.as_tensor(batch["image"]), torch.as_tensor(batch["label"]))
        return {**batch, "image": image.permute(0, 2, 3, 1), "soft_label": soft}

    return mix_batch
