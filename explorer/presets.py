"""Well-known recipes, to use as they are or to start from."""

from __future__ import annotations

from explorer.base.errors import ExplorerError
from explorer.pipeline import Pipeline
from explorer.steps.colour import BalancedGamma, ColorJitter
from explorer.steps.geometry import (
    Affine,
    ClassCrop,
    Crop,
    Flip,
    Pad,
    RandomResizedCrop,
    RandomScale,
    Resize,
)
from explorer.steps.labels import RemapLabels
from explorer.steps.mixing import Mosaic
from explorer.steps.output import Normalize

# The Cityscapes label ids that are evaluated, in the order of their train ids.
_CITYSCAPES_IDS = (7, 8, 11, 12, 13, 17, *range(19, 29), 31, 32, 33)

_PRESETS = {
    "detection": Pipeline(
        [Resize(480, 640, fit="pad", align="top_left"), Flip()],
        precision="mixed_float16",
        box_format="xywh",
    ),
    "cityscapes": Pipeline(
        [
            RemapLabels({label_id: train_id for train_id, label_id in enumerate(_CITYSCAPES_IDS)}),
            Flip(),
            Crop(512, 512),
            BalancedGamma(0.1),
        ],
        ignore_id=255,
    ),
    "imagenet": Pipeline(
        [
            RandomResizedCrop(224, 224, when="train"),
            Flip(),
            Resize(256, 256, when="eval"),
            Crop(224, 224, position=(0.5, 0.5), when="eval"),
            Normalize(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225)),
        ],
        channels_first=True,
        batch_size=32,
    ),
    "carvana": Pipeline([Pad(1280, 1920), Normalize()], batch_size=2),
    "hific": Pipeline(
        [RandomScale(0.75, 0.95, min_side=256, min_side_raises="range"), Crop(256, 256)],
        remainder="drop",
    ),
    "yolo": Pipeline(
        [
            Mosaic(640, 640),
            Affine(scale=(0.5, 1.5), translation=(-0.1, 0.1)),
            Flip(),
            Resize(640, 640, fit="pad", when="eval"),
            ColorJitter(brightness=0.4, contrast=0, saturation=0.7, hue=0.015),
            Normalize(),
        ],
        fill=114,
        min_visibility=0.1,
        min_size=2,
        box_format="rel_center_xywh",
    ),
    "segmentation": Pipeline(
        [
            RandomScale(0.5, 2.0, when="train"),
            ClassCrop(512, 512, when="train"),
            Flip(),
            Resize(512, 512, fit="pad", when="eval"),
            ColorJitter(),
            Normalize(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225)),
        ],
    ),
}
NAMES = tuple(_PRESETS)
PURPOSES = {
    "detection": "Object detection at 480x640: letterbox and flip, in float16",
    "cityscapes": "Street-scene segmentation on Cityscapes label ids: random crops, flip and gamma",
    "imagenet": "Classification at 224x224: crops of random area, flip, ImageNet's mean and std",
    "carvana": "Binary segmentation of whole photographs, padded to 1280x1920",
    "hific": "Image compression: random downscaling and 256x256 crops, with no labels",
    "yolo": "Object detection at 640x640 with mosaics, zoom and colour jitter",
    "segmentation": "Semantic segmentation at 512x512: random scale and class-balanced crops",
}


def preset(name: str) -> Pipeline:
    """A ready pipeline: detection, cityscapes, imagenet, carvana, hific, yolo or segmentation."""
    if name not in NAMES:
        raise ExplorerError(f"There is no preset {name!r}. Choose one of {', '.join(NAMES)}.")
    return _PRESETS[name]
