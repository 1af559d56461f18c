"""Sets with a mask for each object, with depth, and with pairs of two resolutions."""

from __future__ import annotations

from pathlib import Path
from random import Random

import numpy as np
import skimage.data
from PIL import Image, ImageOps

from sample_data.rebuild import objects, scenes
from sample_data.rebuild.canvas import Canvas
from sample_data.rebuild.default_set import Outlined, geometry, write_coco
from sample_data.rebuild.objects import PAINTS


def write_objects(folder: Path) -> None:
    """Crowded lakes, where objects of one class touch and cover each other."""
    pictures = []
    for number in range(8):
        random, canvas = Random(f"regatta {number}"), Canvas(384, 512)
        scenes.lake(canvas, scenes.LIGHTS[number % 3], random)
        kinds = ["balloon"] * random.randint(3, 4) + ["boat"] * random.randint(2, 4)
        places = {kind: random.sample(range(70, 460, 62), 4) for kind in ("balloon", "boat")}
        for id, kind in enumerate(kinds, start=1):
            nearness = (kinds[:id].count(kind) - random.random()) / 4
            y = random.uniform(70, 130) if kind == "balloon" else 285 + 90 * nearness
            pen = canvas.pen(id, places[kind].pop(), y, 70 + 80 * nearness)
            getattr(objects, kind)(pen, PAINTS[(id + number) % len(PAINTS)])
        ids = canvas.ids()
        things = [
            {"category_id": 1 + (kind == "boat"), **geometry(Outlined(kind, ids == id))}
            for id, kind in enumerate(kinds, start=1)
        ]
        pictures.append((f"regatta_{number}", canvas.picture(), things))
    categories = [{"id": 1, "name": "balloon"}, {"id": 2, "name": "boat"}]
    write_coco(folder, categories, pictures, quality=88)


def write_depth(folder: Path) -> None:
    """Millimetres, as from a camera 1.5 m above flat ground. The sky has no measurement: 0."""
    for part in ("images", "depth"):
        (folder / part).mkdir(parents=True)
    horizon = round(0.66 * 384)
    rows = np.arange(384)
    ground = np.where(rows < horizon, 0, 1500 * 400 / (rows - horizon + 24).clip(1))
    for number in range(6):
        random, canvas = Random(f"park {number}"), Canvas(384, 512)
        scenes.lake(canvas, scenes.LIGHTS[number % 3], random, meadow=True)
        feet = sorted(random.sample(range(horizon + 6, 376, 8), 7))
        places = random.sample(range(40, 500, 66), 7)
        for id, (x, y) in enumerate(zip(places, feet, strict=True), start=1):
            draw, millimetres = (objects.tree, 3600) if id < 5 else (objects.person, 1600)
            draw, millimetres = (objects.car, 3000) if id == 3 else (draw, millimetres)
            paint = random.choice(("#3d7a55", "#7a9e3f") if draw is objects.tree else PAINTS)
            draw(canvas.pen(id, x, y, 400 * millimetres / ground[y]), paint)
        ids = canvas.ids()
        depth = np.where(ids, ground[[0, *feet]][ids], ground[:, None]).round().astype(np.uint16)
        canvas.picture().save(folder / f"images/park_{number}.jpg", quality=88, optimize=True)
        Image.fromarray(depth).save(folder / f"depth/park_{number}.png", optimize=True)


def write_pairs(folder: Path) -> None:
    for part in ("HR", "LR"):
        (folder / part).mkdir(parents=True)
    for name in ("astronaut", "chelsea", "coffee", "rocket"):
        photograph = Image.fromarray(getattr(skimage.data, name)())
        size = (min(photograph.width, 512) // 32 * 32, min(photograph.height, 384) // 32 * 32)
        ImageOps.fit(photograph, size, centering=(0.5, 0.1)).save(
            folder / f"HR/{name}.jpg", quality=86, optimize=True
        )
        with Image.open(folder / f"HR/{name}.jpg") as large:
            small = large.resize((size[0] // 4, size[1] // 4), Image.Resampling.BICUBIC)
        small.save(folder / f"LR/{name}.png", optimize=True)
