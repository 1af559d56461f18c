"""Small sets in the layouts of the datasets that the presets are named after."""

from __future__ import annotations

from pathlib import Path
from random import Random
from typing import Any

import skimage.data
from PIL import Image

from sample_data.rebuild import scenes
from sample_data.rebuild.objects import PAINTS

_PHOTOGRAPHS = "astronaut brick camera chelsea coffee gravel hubble_deep_field rocket"


def _save(picture: Image.Image, path: Path, **options: Any) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    picture.save(path, optimize=True, **options)


def write_cityscapes(folder: Path) -> None:
    for split, city, count in (("train", "lakeside", 6), ("val", "hilltown", 2)):
        for number in range(count):
            stem = f"{split}/{city}/{city}_{number:06}_000019"
            canvas = scenes.street(Random(stem), scenes.LIGHTS[number % 2])
            _save(canvas.picture(), folder / f"leftImg8bit/{stem}_leftImg8bit.png")
            _save(Image.fromarray(canvas.ids()), folder / f"gtFine/{stem}_gtFine_labelIds.png")


def write_imagenet(folder: Path) -> None:
    for split, count in (("train", 24), ("val", 8)):
        for name in ("balloon", "boat", "car"):
            for number in range(count):
                path = f"{split}/{name}/{name}_{number:02}.jpg"
                _save(scenes.portrait(Random(path), name).picture(), folder / path, quality=88)


def write_carvana(folder: Path) -> None:
    for number, paint in enumerate(PAINTS[:4], start=1):
        stem = f"car{number}_01"
        canvas = scenes.studio(Random(stem), paint)
        _save(canvas.picture(), folder / f"train/{stem}.jpg", quality=90)
        _save(Image.fromarray(canvas.ids() * 255), folder / f"train_masks/{stem}_mask.gif")


def write_hific(folder: Path) -> None:
    for name in _PHOTOGRAPHS.split():
        _save(Image.fromarray(getattr(skimage.data, name)()), folder / f"{name}.jpg", quality=88)
