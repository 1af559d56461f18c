"""Makes each workload's files from real photographs."""

from __future__ import annotations

import argparse
import json
import os
import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from benchmarks.throughput.workloads import CLASSES, MAX_BOXES, WORKLOADS, Sample, Workload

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


def is_lucky(size: tuple[int, int], spec: Workload) -> bool:
    """Whether a side is a multiple of one of the output's, or half of it, and so has shortcuts."""
    return any(2 * side % output == 0 for side in size for output in spec.output)


def mixed_sizes(spec: Workload) -> list[tuple[int, int]]:
    """Widths and heights."""
    sizes = []
    long_sides = np.random.default_rng(0).permutation(
        np.linspace(*spec.long_sides, DISTINCT_IMAGES)
    )
    for long_side, aspect in zip(long_sides, cycle(spec.aspects)):
        size = round(long_side * min(aspect, 1)), round(long_side / max(aspect, 1))
        while is_lucky(size, spec):
            size = size[0] - 1, size[1] - 1
        sizes.append(size)
    return sizes


def write_originals(name: str, folder: Path, photos: list[Path]) -> list[dict[str, Path]]:
    """The distinct images, and their masks."""
    spec, rng, originals = WORKLOADS[name], np.random.default_rng(0), []
    folder.mkdir(parents=True)
    if spec.long_sides is None:
        usable = [photo for photo in photos if not is_lucky(Image.open(photo).size, spec)]
        return [
            {"image": shutil.copyfile(photo, folder / f"{number}.jpg")}
            for number, photo in enumerate(usable[: spec.files])
        ]
    for number, size in enumerate(mixed_sizes(spec)):
        image = collage(photos, *size, rng)
        paths = {"image": folder / f"{number}.{'png' if name == 'cityscapes' else 'jpg'}"}
        image.save(paths["image"], quality=90)
        if spec.target == "mask":
            mask = regions(image, 34) if name == "cityscapes" else silhouette(image)
            paths["mask"] = folder / f"{number}_mask.png"
            mask.save(paths["mask"])
        if name == "carvana":  # The others get the PNG, since our export converts a GIF once too.
            mask.save(paths["mask"].with_suffix(".gif"))
        originals.append(paths)
    return originals


def draw_boxes(size: tuple[int, int], rng: np.random.Generator) -> Sample:
    count = rng.integers(1, MAX_BOXES + 1)
    shares = np.hstack([rng.uniform(0, 0.6, (count, 2)), rng.uniform(0.05, 0.39, (count, 2))])
    boxes = (shares * (size * 2)).round(1)
    return {"boxes": boxes.tolist(), "labels": rng.integers(CLASSES, size=count).tolist()}


def as_coco(items: list[Sample]) -> Sample:
    objects = [
        {"image_id": number, "bbox": box, "category_id": label}
        for number, item in enumerate(items)
        for box, label in zip(item["boxes"], item["labels"], strict=True)
    ]
    names = [f"images/{Path(item['image']).name}" for item in items]
    return {
        "images": [{"id": number, "file_name": name} for number, name in enumerate(names)],
        "annotations": [{"id": number, **entry} for number, entry in enumerate(objects)],
        "categories": [{"id": number, "name": f"class {number}"} for number in range(CLASSES)],
    }


def write_inputs(name: str, folder: Path, photos: list[Path]) -> None:
    """Writes `data` for `ex.load`, and last of all `items.json`, which lists it for the others."""
    spec, rng, items = WORKLOADS[name], np.random.default_rng(0), []
    originals = write_originals(name, folder / "originals", photos)

    def link(original: Path, kind: str, number: int) -> str:
        path = folder / "data" / kind / f"{number:04}{original.suffix}"
        path.parent.mkdir(parents=True, exist_ok=True)
        os.link(original, path)
        return str(path)

    for number, paths in enumerate(islice(cycle(originals), spec.files)):
        label = number * CLASSES // spec.files
        kind = f"class{label}" if spec.target == "label" else "images"
        item: Sample = {"image": link(paths["image"], kind, number)}
        if spec.target == "label":
            item["label"] = label
        elif spec.target == "boxes":
            item |= draw_boxes(Image.open(paths["image"]).size, rng)
        elif spec.target == "mask":
            link(
                paths["mask"].with_suffix(".gif" if name == "carvana" else ".png"), "masks", number
            )
            item["mask"] = str(paths["mask"])
        items.append(item)
    if spec.target == "boxes":
        (folder / "data" / "annotations.json").write_text(json.dumps(as_coco(items)))
    (folder / "items.json").write_text(json.dumps(items))


def add_input_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("photos", type=Path, help="a folder of JPEG photographs")
    parser.add_argument("--workloads", nargs="+", choices=WORKLOADS, default=list(WORKLOADS))
    parser.add_argument("--keep", type=Path, help="a folder that keeps the inputs between runs")


@contextmanager
def inputs(name: str, options: argparse.Namespace) -> Iterator[Path]:
    """A folder for one run, with the workload's `data` and `items.json` in it."""
    with tempfile.TemporaryDirectory() as temporary:
        kept = (options.keep or Path(temporary)).resolve() / name
        if not (kept / "items.json").exists():
            if kept.exists():
                raise SystemExit(f"{kept} holds no finished inputs. Remove it, or --keep another.")
            write_inputs(name, kept, photos_in(options.photos))
        for entry in ("data", "items.json"):
            Path(temporary, entry).symlink_to(kept / entry)
        yield Path(temporary)
