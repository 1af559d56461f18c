"""The default set: outlined photographs and generated lakes, as COCO JSON."""

from __future__ import annotations

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random
from typing import Any, NamedTuple

import numpy as np
import skimage.data
from PIL import Image
from pycocotools import mask as coco_mask

from sample_data.rebuild import objects, scenes
from sample_data.rebuild.canvas import Canvas

# Each object is its class, its x and y, and its size, in pixels; from back to front.
_LAKES = {
    "scene_1918x1280": (
        (1280, 1918, scenes.DAWN),
        [
            ("balloon", 1010, 250, 170),
            ("balloon", 1520, 400, 300),
            ("balloon", 470, 350, 520),
            ("boat", 820, 960, 170),
            ("boat", 1330, 1170, 380),
        ],
    ),
    "scene_4000x3000": (
        (3000, 4000, scenes.DAY),
        [
            ("balloon", 2950, 800, 620),
            ("balloon", 1050, 850, 1050),
            ("boat", 1900, 2600, 700),
            ("boat", 3167, 2419, 217),
            ("boat", 3611, 2791, 61),
            ("boat", 3803, 2887, 29),
            ("boat", 3929, 2951, 13),
        ],
    ),
    "scene_empty": ((480, 640, scenes.DUSK), []),
    "scene_small": ((100, 200, scenes.DAY), [("balloon", 140, 32, 56), ("boat", 52, 90, 42)]),
}


class Outlined(NamedTuple):
    name: str
    visible: np.ndarray  # HxW booleans
    polygon: list[int] | None = None  # where one polygon describes all that is visible


def _photographs() -> Iterator[tuple[str, Image.Image, list[Outlined]]]:
    outlines = json.loads(Path(__file__).with_name("outlines.json").read_text())
    for name, shapes in outlines.items():
        picture = Image.fromarray(getattr(skimage.data, name)())
        covered = np.zeros((picture.height, picture.width), bool)
        found = []
        for shape in reversed(shapes):  # listed from back to front
            runs = coco_mask.frPyObjects([shape["polygon"]], *covered.shape)
            whole = coco_mask.decode(runs)[..., 0].astype(bool)
            polygon = None if (whole & covered).any() else shape["polygon"]
            found.append(Outlined(shape["class"], whole & ~covered, polygon))
            covered |= whole
        yield name, picture, found[::-1]


def _lakes() -> Iterator[tuple[str, Image.Image, list[Outlined]]]:
    for name, ((height, width, light), things) in _LAKES.items():
        canvas = Canvas(height, width, fineness=1 if width > 2000 else 3)
        scenes.lake(canvas, light, Random(name))
        for number, (kind, *place) in enumerate(things, start=1):
            paint = objects.PAINTS[-number % len(objects.PAINTS)]
            getattr(objects, kind)(canvas.pen(number, *place), paint)
        ids = canvas.ids()
        found = [Outlined(kind, ids == number) for number, (kind, *_) in enumerate(things, 1)]
        yield name, canvas.picture(), found


def geometry(thing: Outlined) -> dict[str, Any]:
    runs = coco_mask.encode(np.asfortranarray(thing.visible, np.uint8))
    rle = {"size": runs["size"], "counts": runs["counts"].decode()}
    return {
        "bbox": coco_mask.toBbox(runs).tolist(),
        "area": int(coco_mask.area(runs)),
        "iscrowd": 0,
        "segmentation": rle if thing.polygon is None else [thing.polygon],
    }


def write_coco(
    folder: Path,
    categories: list[dict[str, Any]],
    pictures: Sequence[tuple[str, Image.Image, list[dict[str, Any]]]],
    quality: int,
) -> None:
    (folder / "images").mkdir(parents=True)
    images: list[dict[str, Any]] = []
    annotations: list[dict[str, Any]] = []
    for image_id, (name, picture, things) in enumerate(pictures, start=1):
        picture.save(folder / "images" / f"{name}.jpg", quality=quality, optimize=True)
        size = {"height": picture.height, "width": picture.width}
        images.append({"id": image_id, "file_name": f"{name}.jpg", **size})
        for thing in things:
            annotations.append({"id": len(annotations) + 1, "image_id": image_id} | thing)
    # One entry to a line keeps diffs readable.
    sections = {"categories": categories, "images": images, "annotations": annotations}
    text = ",\n".join(
        f'"{key}": [\n' + ",\n".join(map(json.dumps, rows)) + "\n]"
        for key, rows in sections.items()
    )
    (folder / "annotations.json").write_text("{\n" + text + "\n}\n")


def write_default(folder: Path) -> None:
    pictures = [*_photographs(), *_lakes()]
    names = sorted({thing.name for *_, things in pictures for thing in things})
    ids = {name: number for number, name in enumerate(names, start=1)}
    annotated = [
        (name, picture, [{"category_id": ids[thing.name]} | geometry(thing) for thing in things])
        for name, picture, things in pictures
    ]
    write_coco(folder, [{"id": id, "name": name} for name, id in ids.items()], annotated, 92)
