"""Who runs which workload."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

# By the name of its function in `on_tensorflow`, or of its module in `peers`.
TITLES = {
    "ours": "ours",
    "plain": "plain tf.data",
    "albumentations": "AlbumentationsX",
    "opencv": "OpenCV",
    "torchvision": "torchvision",
    "timm": "timm",
    "dali": "DALI",
}
_LIGHT = ("plain", "albumentations", "torchvision", "dali")
_OTHERS = {
    **dict.fromkeys(["imagenet", "detection", "cityscapes", "carvana", "hific"], _LIGHT),
    "yolo": ("albumentations", "opencv"),
    "yolov8": ("albumentations", "opencv"),
    "deit": ("timm",),
    "ssd": ("albumentations", "torchvision", "dali"),
    "imported": ("albumentations",),
    "large": ("opencv",),
}
_ENDINGS = {"uncached": "", "cached": ", cached", "reduced": ", reduced JPEG"}
VARIANTS = tuple(_ENDINGS)


class Entry(NamedTuple):
    library: str
    variant: str

    @property
    def is_peer(self) -> bool:
        return self.library not in ("ours", "plain")

    @property
    def label(self) -> str:
        return TITLES[self.library] + _ENDINGS[self.variant]


def entries(workload: str, libraries: Collection[str], variants: Collection[str]) -> list[Entry]:
    def exists(library: str, variant: str) -> bool:
        if variant == "reduced":  # of the peers' decoders, OpenCV's can reduce
            can_reduce = library in ("ours", "albumentations", "opencv")
            return can_reduce and workload in ("detection", "large")
        return variant == "uncached" or library != "plain"

    return [
        Entry(library, variant)
        for variant in VARIANTS
        for library in ("ours", *_OTHERS[workload])
        if library in libraries and variant in variants and exists(library, variant)
    ]
