"""Makes each workload's files from real photographs, and exports our modules for them."""

from __future__ import annotations

import json
import os
import shutil
from collections.abc import Callable
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

import explorer as ex
from benchmarks.throughput.workloads import MAX_BOXES, PINNED_GAMMA, PINNED_HIFIC_SIZE, WORKLOADS

DISTINCT_IMAGES = 16


def photos_in(folder: Path) -> list[Path]:
    photos = sorted(p for p in folder.rglob("*") if p.suffix.lower() in (".jpg", ".jpeg"))
    if not photos:
        raise SystemExit(f"{folder} holds no JPEG. Name a folder of photographs.")
    return photos


def collage(photos: list[Path], width: int, height: int, rng: np.random.Generator) -> Image.Image:
    """Photographs side by side at their own resolution: enlarged ones would decode too easily."""
    canvas, top = Image.new("RGB", (width, height)), 0
    while top < height:
        left, lowest = 0, height
        while left < width:
            photo = Image.open(photos[rng.integers(len(photos))]).convert("RGB")
            canvas.paste(photo, (left, top))
            left, lowest = left + photo.width, min(lowest, photo.height)
        top += lowest
    return canvas


def regions(image: Image.Image, levels: int) -> Image.Image:
    """Ids that follow the picture's large shapes, as a label map does."""
    coarse = image.convert("L").reduce(128).resize(image.size, Image.Resampling.BICUBIC)
    return coarse.point(lambda value: value * levels // 256)


def silhouette(image: Image.Image) -> Image.Image:
    mask = Image.new("L", image.size)
    ImageDraw.Draw(mask).ellipse((400, 350, 1500, 950), 255)
    return mask.convert("1")


def write_images(
    folder: Path,
    photos: list[Path],
    size: tuple[int, int],
    count: int,
    suffix: str,
    mask: tuple[str, Callable[[Image.Image], Image.Image]] | None = None,
) -> None:
    rng = np.random.default_rng(0)
    kinds = {"images": suffix} | ({"masks": mask[0]} if mask else {})
    for kind in kinds:
        (folder / kind).mkdir(parents=True)
    for number in range(count):
        paths = {kind: folder / kind / f"{number:03}.{ending}" for kind, ending in kinds.items()}
        if number >= DISTINCT_IMAGES:
            for path in paths.values():
                os.link(path.with_stem(f"{number % DISTINCT_IMAGES:03}"), path)
            continue
        image = collage(photos, *size, rng)
        image.save(paths["images"], quality=90)
        if mask:
            mask[1](image).save(paths["masks"])


def write_boxes(folder: Path, size: tuple[int, int]) -> None:
    rng = np.random.default_rng(0)
    images, annotations = [], []  # type: list[Any], list[Any]
    for number, path in enumerate(sorted((folder / "images").iterdir())):
        images.append({"id": number, "file_name": f"images/{path.name}"})
        for _ in range(rng.integers(1, MAX_BOXES + 1)):
            corner, sides = rng.uniform(0, 0.6, 2) * size, rng.uniform(0.05, 0.39, 2) * size
            box = {"bbox": [*corner.round(1), *sides.round(1)], "category_id": int(rng.integers(5))}
            annotations.append({"id": len(annotations), "image_id": number, **box})
    categories = [{"id": number, "name": f"class {number}"} for number in range(5)]
    coco = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "annotations.json").write_text(json.dumps(coco))


def write_data(name: str, folder: Path, photos: list[Path]) -> None:
    if name == "imagenet":
        for number, photo in enumerate(islice(cycle(photos), 512)):
            (folder / f"class{number % 4}").mkdir(parents=True, exist_ok=True)
            shutil.copyfile(photo, folder / f"class{number % 4}" / f"{number:04}.jpg")
    elif name in ("detection", "yolo"):
        size = (1280, 960) if name == "detection" else (640, 480)
        write_images(folder, photos, size, 128, "jpg")
        write_boxes(folder, size)
    elif name == "cityscapes":
        write_images(folder, photos, (2048, 1024), 64, "png", ("png", lambda i: regions(i, 34)))
    elif name == "carvana":
        write_images(folder, photos, (1918, 1280), 64, "jpg", ("gif", silhouette))
    else:
        write_images(folder, photos, (1918, 1280), 128, "jpg")


def pinned(pipeline: Any) -> Any:
    """The pipeline with each draw fixed as the other contenders fix theirs."""
    fixed = {
        "Flip": lambda step: ex.Flip(1),
        "Crop": lambda step: replace(step, position="center"),
        "BalancedGamma": lambda step: ex.Gamma(PINNED_GAMMA, PINNED_GAMMA),
        "RandomScale": lambda step: ex.Resize(*PINNED_HIFIC_SIZE),
        "RandomResizedCrop": lambda step: replace(step, scale=(1, 1), ratio=(0.01, 100)),
    }
    steps = [fixed.get(type(step).__name__, lambda step: step)(step) for step in pipeline.steps]
    return replace(pipeline, steps=steps, shuffle=False)


def prepare(name: str, folder: Path, photos: list[Path]) -> None:
    """Writes the data, a list of it for the others, and our modules."""
    write_data(name, folder / "data", photos)
    data = ex.load(folder / "data")
    items = []
    for record in data.records:
        item: dict[str, Any] = {"image": str(data.root / record.image.path)}
        if data.has_masks:
            item["mask"] = str(data.root / record.mask.path)
        if name == "carvana":
            Image.open(item["mask"]).convert("1").save(folder / f"{Path(item['mask']).stem}.png")
        if data.has_label:
            item["label"] = record.label
        if data.has_boxes:
            low, high = np.split(record.boxes, 2, axis=1)
            item |= {
                "boxes": np.hstack([low, high - low]).tolist(),
                "labels": record.labels.tolist(),
            }
        items.append(item)
    (folder / "items.json").write_text(json.dumps(items))
    max_boxes = MAX_BOXES * (4 if name == "yolo" else 1)
    preset = replace(ex.preset(name), batch_size=WORKLOADS[name].batch_size, max_boxes=max_boxes)
    for reduced in (False, True):
        pipeline, stem = replace(preset, fast_jpeg=reduced), "ours" + "_reduced" * reduced
        ex.export(pipeline, folder / f"{stem}.py", data, overwrite=True)
        ex.export(pinned(pipeline), folder / f"{stem}_pinned.py", data, overwrite=True)
