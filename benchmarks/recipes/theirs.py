"""The recipes in the libraries that they come from. Needs no TensorFlow.

python -m benchmarks.recipes.theirs FOLDER DRAWS NAME...   with a folder that __main__ prepared
"""

from __future__ import annotations

import json
import os
import random
import sys
from collections.abc import Callable, Iterator
from itertools import cycle, islice
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

import numpy as np
from PIL import Image, ImageFilter, ImageOps

from benchmarks.recipes.measures import SHRINK, gathered, measure

MEAN, STD = np.array([0.485, 0.456, 0.406]), np.array([0.229, 0.224, 0.225])
Results = Iterator[dict[str, list[float]]]


def samples(folder: Path) -> Iterator[tuple[Image.Image, np.ndarray]]:
    listed = json.loads((folder / "samples.json").read_text())
    return cycle(
        (Image.open(folder / name).convert("RGB"), np.reshape(boxes, (-1, 4)))
        for name, boxes in listed.items()
    )


def normalised(image: Any) -> np.ndarray:
    return (np.asarray(image) / 255 - MEAN) / STD


def albumentations(folder: Path, file: str) -> Results:
    import albumentations as A

    saved = json.loads((folder / file).read_text())
    kept = saved["transform"]["bbox_params"] or {}
    saved["transform"]["keypoint_params"] = None
    saved["transform"]["bbox_params"] = {**kept, "format": "pascal_voc", "label_fields": None}
    transform = A.from_dict(saved)
    transform.set_random_seed(0)
    for image, boxes in samples(folder):
        ones = np.ones(image.size[::-1], np.uint8)
        out = transform(image=np.asarray(image), mask=ones, bboxes=boxes)
        yield measure(out["image"], out["bboxes"], out["mask"] != 1)


def deit(folder: Path) -> Results:
    import torch
    from timm.data import Mixup, create_transform

    transform = create_transform(
        224 // SHRINK,
        is_training=True,
        color_jitter=0.3,
        auto_augment="rand-m9-mstd0.5-inc1",
        interpolation="bicubic",
        re_prob=0.25,
        re_mode="pixel",
    )
    mix, images = Mixup(0.8, 1.0, label_smoothing=0.1, num_classes=2), samples(folder)
    others = [image for image, _ in islice(samples(folder), 500)]
    for image, _ in images:
        pair = torch.stack([transform(image), transform(random.choice(others))])
        yield measure(mix(pair, torch.arange(2))[0][0].permute(1, 2, 0))


def with_torchvision(folder: Path, transform: Callable[..., Any]) -> Iterator[Any]:
    import torch
    from torchvision import tv_tensors

    for image, boxes in samples(folder):
        size = image.size[::-1]
        sample = {
            "image": image,
            "boxes": tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=size),
            "labels": torch.zeros(len(boxes)),
            "mask": tv_tensors.Mask(torch.ones(size, dtype=torch.uint8)),
        }
        out = transform(sample)
        has_area = (out["boxes"][:, 2:] > out["boxes"][:, :2]).all(1)
        yield out["image"], out["boxes"][has_area], out["mask"] != 1


def ssd(folder: Path) -> Results:
    from torchvision import tv_tensors
    from torchvision.transforms import v2

    steps = [
        v2.RandomPhotometricDistort(),
        v2.RandomZoomOut(fill={"others": (123, 117, 104), tv_tensors.Mask: 0}),
        v2.RandomIoUCrop(),
        v2.RandomHorizontalFlip(),
        v2.ToImage(),
        v2.Resize((300 // SHRINK, 300 // SHRINK), antialias=False),
    ]
    for image, boxes, padding in with_torchvision(folder, v2.Compose(steps)):
        yield measure(image.permute(1, 2, 0).numpy() - [123.0, 117, 104], boxes, padding)


def detr(folder: Path) -> Results:
    """DETR is no package, so its recipe is put together from torchvision."""
    from torchvision.transforms import v2

    def crop(sample: Any) -> Any:
        sides = sample["image"].size[::-1]
        size = [random.randint(384 // SHRINK, min(side, 600 // SHRINK)) for side in sides]
        return v2.RandomCrop(size)(sample)

    sizes = v2.RandomShortestSize([n // SHRINK for n in range(480, 801, 32)], 1333 // SHRINK)
    first = v2.RandomShortestSize([n // SHRINK for n in (400, 500, 600)])
    choice = v2.RandomChoice([sizes, v2.Compose([first, crop, sizes])])
    for image, boxes, padding in with_torchvision(
        folder, v2.Compose([v2.RandomHorizontalFlip(), choice])
    ):
        yield measure(normalised(image), boxes, padding)


def dino(folder: Path) -> Results:
    """The second global view, which has every step. DINO is no package either."""
    from torchvision import transforms

    view = transforms.Compose(
        [
            transforms.RandomResizedCrop(224 // SHRINK, (0.4, 1), interpolation=Image.BICUBIC),
            transforms.RandomHorizontalFlip(),
            transforms.RandomApply([transforms.ColorJitter(0.4, 0.4, 0.2, 0.1)], 0.8),
            transforms.RandomGrayscale(0.2),
            transforms.RandomApply(
                [lambda x: x.filter(ImageFilter.GaussianBlur(random.uniform(0.1, 2)))], 0.1
            ),
            transforms.RandomApply([ImageOps.solarize], 0.2),
        ]
    )
    return (measure(normalised(view(image))) for image, _ in samples(folder))


def segformer(folder: Path) -> Results:
    # mmcv-lite lacks the compiled ops, which these transforms import and never call.
    sys.modules["mmcv.ops"] = MagicMock()
    from mmcv.transforms import RandomResize
    from mmseg.datasets import transforms

    side = 512 // SHRINK
    steps = [
        RandomResize((4 * side, side), (0.5, 2.0), keep_ratio=True),
        transforms.RandomCrop((side, side), cat_max_ratio=0.75),
        transforms.RandomFlip(0.5),
        transforms.PhotoMetricDistortion(),
    ]
    for image, _ in samples(folder):
        ones = np.ones(image.size[::-1], np.uint8)
        out = {
            "img": np.asarray(image)[..., ::-1],
            "gt_seg_map": ones,
            "seg_fields": ["gt_seg_map"],
        }
        for step in steps:
            out = step(out)
        margins = [(0, side - length) for length in out["img"].shape[:2]]
        padded = np.pad(normalised(out["img"][..., ::-1]), [*margins, (0, 0)])
        yield measure(padded, None, np.pad(out["gt_seg_map"], margins) != 1)


def satellite(folder: Path) -> Results:
    """TorchGeo's data modules sample a patch and hand it to Kornia."""
    import kornia.augmentation as K
    from torchvision.transforms import v2

    side = 64 // SHRINK
    patch = v2.Compose([v2.RandomCrop(side), v2.PILToTensor()])
    steps = K.AugmentationSequential(
        K.RandomResizedCrop((side, side), scale=(0.6, 1.0)),
        K.RandomVerticalFlip(p=0.5),
        K.RandomHorizontalFlip(p=0.5),
    )
    return (
        measure(steps(patch(image)[None] / 255)[0].permute(1, 2, 0)) for image, _ in samples(folder)
    )


def yolov8(folder: Path, closed: bool = False) -> Results:
    from ultralytics.cfg import get_cfg
    from ultralytics.data import YOLODataset

    side, settings = 640 // SHRINK, get_cfg(overrides={"mosaic": 0.0 if closed else 1.0})
    settings.augmentations = []  # those that it adds only where Albumentations is installed
    data = YOLODataset(
        str(folder / "images"),
        imgsz=side,
        hyp=settings,
        data={"names": {0: "a"}, "channels": 3},
        cache="ram",
    )
    geometry, *others = data.transforms.transforms[:-1]
    for index in cycle(range(len(data))):
        out = geometry(data.get_image_and_label(index))
        is_padding = (out["img"] == 114).all(2)
        boxes = out["instances"].bboxes.copy()
        for step in others:
            out = step(out)
        yield measure(out["img"] / 255, boxes, is_padding)


RECIPES: dict[str, Callable[[Path], Results]] = {
    "deit": deit,
    "ssd": ssd,
    "detr": detr,
    "segformer": segformer,
    "yolov8": yolov8,
    "yolov8 from epoch 90": lambda folder: yolov8(folder, closed=True),
    "dino": dino,
    "satellite": satellite,
}


def main(folder: Path, draws: int, names: list[str]) -> None:
    # None of the libraries is to look for updates or to report on its use.
    os.environ.update(NO_ALBUMENTATIONS_UPDATE="1", YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false")
    os.environ.update(YOLO_CONFIG_DIR=str(folder), OMP_NUM_THREADS="1")
    import torch

    for name in names:
        random.seed(0), np.random.seed(0), torch.manual_seed(0)
        results = RECIPES[name](folder) if name in RECIPES else albumentations(folder, name)
        (folder / f"{name}.theirs").write_text(json.dumps(gathered(islice(results, draws))))


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]), sys.argv[3:])
