"""Well-known recipes, to use as they are or to start from."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from explorer.base.errors import ExplorerError
from explorer.pipeline import Pipeline
from explorer.steps.base import Step, Steps
from explorer.steps.choosing import OneOf, RandAugment, Sequence, Views
from explorer.steps.colour import (
    BalancedGamma,
    BrightnessContrast,
    ChannelShuffle,
    ColorJitter,
    Erase,
    GaussianBlur,
    Grayscale,
    HsvJitter,
)
from explorer.steps.geometry import (
    Affine,
    ClassCrop,
    Crop,
    Flip,
    IoUCrop,
    Pad,
    RandomResizedCrop,
    RandomScale,
    Resize,
    ResizeShorter,
    Rotate90,
    ScaleJitter,
    ZoomOut,
)
from explorer.steps.labels import RemapLabels
from explorer.steps.mixing import CopyPaste, CutMix, MixUp, Mosaic
from explorer.steps.output import Normalize
from explorer.steps.settings import Scalar, clean_value, settings_of, side
from explorer.steps.tones import Solarize

# The Cityscapes label ids that are evaluated, in the order of their train ids.
_CITYSCAPES_IDS = (7, 8, 11, 12, 13, 17, *range(19, 29), 31, 32, 33)
_IMAGENET = Normalize(mean=(0.485, 0.456, 0.406), std=(0.229, 0.224, 0.225))
_PILLOWS_BICUBIC: dict[str, Any] = {"interpolation": "bicubic", "antialias": True}

_DETR_SIZES = ResizeShorter(480, 1333, largest=800, multiple=32, antialias=True)
_DETR_CROP = Sequence(
    (
        ResizeShorter(400, largest=600, multiple=100, antialias=True),
        Crop(384, 384, up_to=600),
        _DETR_SIZES,
    )
)

_MMSEG_CONTRAST = BrightnessContrast((0, 0), (-0.5, 0.5), probability=0.5)
_MMSEG_COLOUR = (
    HsvJitter((0, 0), (-0.5, 0.5), (0, 0), probability=0.5),
    HsvJitter((-0.1, 0.1), (0, 0), (0, 0), probability=0.5),
)

_YOLOV8 = Pipeline(
    [
        Resize(640, 640, fit="inside"),
        Mosaic(1280, 1280, scale=(0.5, 0.5), center=(0.25, 0.75), alone="keep", until_epoch=90),
        Affine(scale=(0.5, 1.5), translation=(-0.1, 0.1), height=640, width=640),
        HsvJitter(),
        Flip(),
        Pad(640, 640, when="eval"),
        Normalize(),
    ],
    resample_once=True,
    fill=114,
    min_visibility=0.1,
    min_size=2,
    filter_boxes="train",
    drop_flags=("crowd",),
    box_format="rel_center_xywh",
    batch_size=16,
)


def _dino_view(side: int, scale: tuple[float, float], *last: Step) -> list[Step]:
    return [
        RandomResizedCrop(side, side, scale, **_PILLOWS_BICUBIC),
        Flip(),
        ColorJitter(0.4, 0.4, 0.2, 0.1, probability=0.8, order="random"),
        Grayscale(0.2),
        *last,
    ]


_DINO_VIEWS: Any = {
    "global_1": _dino_view(224, (0.4, 1), GaussianBlur()),
    "global_2": _dino_view(224, (0.4, 1), GaussianBlur(probability=0.1), Solarize(probability=0.2)),
    **{
        f"local_{n}": _dino_view(96, (0.05, 0.4), GaussianBlur(probability=0.5))
        for n in range(1, 9)
    },
}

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
            _IMAGENET,
        ],
        channels_first=True,
        batch_size=32,
    ),
    "carvana": Pipeline([Pad(1280, 1920), Normalize()], batch_size=2),
    "hific": Pipeline(
        [RandomScale(0.75, 0.95, min_side=256), Crop(256, 256)],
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
        resample_once=True,
        fill=114,
        min_visibility=0.1,
        min_size=2,
        filter_boxes="train",
        box_format="rel_center_xywh",
    ),
    "segmentation": Pipeline(
        [
            RandomScale(0.5, 2.0, when="train"),
            ClassCrop(512, 512, when="train"),
            Flip(),
            Resize(512, 512, fit="pad", when="eval"),
            ColorJitter(),
            _IMAGENET,
        ],
    ),
    "deit": Pipeline(
        [
            RandomResizedCrop(224, 224, **_PILLOWS_BICUBIC, when="train"),
            Flip(),
            RandAugment(2, 9, spread=0.5, ops_probability=0.5, ops="timm"),
            Erase((0.02, 1 / 3), (0.3, 1 / 0.3), "noise", probability=0.25),
            OneOf((MixUp(0.8), CutMix(1.0, overhang=True))),
            ResizeShorter(256, **_PILLOWS_BICUBIC, when="eval"),
            Crop(224, 224, "center", when="eval"),
            _IMAGENET,
        ],
        fill=(124, 116, 104),
        label_smoothing=0.1,
        batch_size=64,
    ),
    "retinanet": Pipeline(
        [Flip(), ScaleJitter(640, 640, 0.8, 1.2), _IMAGENET],
        zero_padding=True,
        drop_flags=("crowd",),
        box_format="yxyx",
    ),
    "ssd": Pipeline(
        [
            ColorJitter(0.125, 0.5, 0.5, 0.05, order="ssd", each=0.5),
            ChannelShuffle(0.5),
            ZoomOut(probability=0.5),
            IoUCrop(),
            Flip(),
            Resize(300, 300),
            Normalize((0.48235, 0.45882, 0.40784), 1 / 255),
        ],
        fill=(123, 117, 104),
        drop_flags=("crowd",),
    ),
    "detr": Pipeline(
        [
            Flip(),
            OneOf((_DETR_SIZES, _DETR_CROP)),
            ResizeShorter(800, 1333, antialias=True, when="eval"),
            _IMAGENET,
        ],
        zero_padding=True,
        pad_batch=32,
        drop_flags=("crowd",),
        box_format="rel_center_xywh",
        batch_size=2,
    ),
    "segformer": Pipeline(
        [
            ResizeShorter(512, 2048),
            RandomScale(0.5, 2.0, when="train"),
            ClassCrop(512, 512, when="train"),
            Flip(),
            BrightnessContrast((-32 / 255, 32 / 255), (0, 0), probability=0.5),
            OneOf(
                (
                    Sequence((_MMSEG_CONTRAST, *_MMSEG_COLOUR)),
                    Sequence((*_MMSEG_COLOUR, _MMSEG_CONTRAST)),
                )
            ),
            _IMAGENET,
        ],
        zero_padding=True,
        pad_batch=32,
        batch_size=4,
    ),
    "yolov8": _YOLOV8,
    # A flip swaps keypoints by itself. The key only tells this preset from the one above.
    "yolov8_pose": replace(
        _YOLOV8, steps=[Flip(key="swap") if step == Flip() else step for step in _YOLOV8.steps]
    ),
    "yolov8_obb": replace(_YOLOV8, min_visibility=0.01, corners_format="xywhr"),
    "mask_rcnn": Pipeline(
        [
            Flip(),
            ScaleJitter(1024, 1024, 0.1, 2.0, when="train"),
            CopyPaste(None, needs_masks=True, min_pixels=300),
            Resize(1024, 1024, fit="pad", align="top_left", when="eval"),
            _IMAGENET,
        ],
        zero_padding=True,
        drop_flags=("crowd",),
        batch_size=2,
    ),
    "dino": Pipeline([Views(_DINO_VIEWS), _IMAGENET], batch_size=64),
    "super_resolution": Pipeline(
        [Crop(48, 48, when="train"), Flip(), Rotate90()], pad_batch=1, batch_size=16
    ),
    "satellite": Pipeline(
        [
            Crop(64, 64),
            RandomResizedCrop(64, 64, (0.6, 1.0), when="train"),
            Flip(0.5, 0.5),
            Normalize(),
        ],
        batch_size=64,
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
    "deit": "Vision transformers at 224x224: RandAugment, erasing, MixUp or CutMix, soft labels",
    "retinanet": "Model Garden's detection at 640x640: flip, mild scale jitter, padding of 0",
    "ssd": "SSD at 300x300, as in torchvision: colour, zooming out and crops by overlap",
    "detr": "DETR: many sizes and crops, each batch padded to its largest image, with a mask",
    "segformer": "MMSegmentation's ADE20K recipe at 512x512: scale, balanced crops and colour",
    "yolov8": "Ultralytics' detection at 640x640: mosaics until epoch 90, zoom and HSV jitter",
    "yolov8_pose": "Ultralytics' recipe for keypoints, which swap left and right in a flip",
    "yolov8_obb": "Ultralytics' recipe for oriented boxes",
    "mask_rcnn": "Instance segmentation at 1024x1024: large-scale jitter and Copy-Paste",
    "dino": "Self-supervised learning: two global and eight local views of each image",
    "super_resolution": "EDSR: aligned 48x48 patches of an image pair, flipped and turned",
    "satellite": "Segmentation of any number of bands, as in TorchGeo: 64x64 patches and flips",
}


# The length that `size` replaces: the longer side of the result, or else the shorter side's target.
_SIZES = {
    **dict.fromkeys(("imagenet", "deit", "dino"), 224),
    **dict.fromkeys(("cityscapes", "segmentation", "segformer"), 512),
    **dict.fromkeys(("detection", "retinanet", "yolo", "yolov8", "yolov8_pose", "yolov8_obb"), 640),
    "detr": 800,
    "hific": 256,
    "mask_rcnn": 1024,
    "satellite": 64,
    "ssd": 300,
    "super_resolution": 48,
}
_EPOCHS = 100  # the length of the run that each until_epoch above is for


def _rescaled(step: Step, zoom: float, duration: float) -> Step:
    """Returns a step with its lengths in pixels times `zoom`, and until_epoch times `duration`."""
    changes: dict[str, Any] = {}
    for name, kind in settings_of(step).items():
        if (value := getattr(step, name)) is None:
            continue
        if isinstance(kind, Steps):
            changes[name] = [_rescaled(inner, zoom, duration) for inner in value]
        elif name == "until_epoch":
            changes[name] = round(value * duration)
        elif step.stage == "geometry" and (kind.unit == "px" or (name == "multiple" and value > 1)):
            changes[name] = max(round(value * zoom), 1)
    return replace(step, **changes)


def preset(name: str, size: int | None = None, epochs: int | None = None) -> Pipeline:
    """A ready pipeline, by a name such as detection, imagenet, deit or yolov8.

    `size` is the side of the result, and the preset's other lengths follow in proportion. `epochs`
    is the length of your run, and each `until_epoch` keeps its share of that.
    """
    if name not in NAMES:
        raise ExplorerError(f"There is no preset {name!r}. Choose one of {', '.join(NAMES)}.")
    size = clean_value("preset", "size", side("", optional=True), size)
    epochs = clean_value("preset", "epochs", Scalar("", 1, whole=True, optional=True), epochs)
    pipeline = _PRESETS[name]
    if size is None and epochs is None:
        return pipeline
    if size is not None and name not in _SIZES:
        raise ExplorerError(
            f"The preset {name!r} pads images and never scales them, so it takes no size. "
            "Change its Pad step, or choose 'segmentation'."
        )
    zoom, duration = size / _SIZES[name] if size else 1, (epochs or _EPOCHS) / _EPOCHS
    return replace(pipeline, steps=[_rescaled(step, zoom, duration) for step in pipeline.steps])
