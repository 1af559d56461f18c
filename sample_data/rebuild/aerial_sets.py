"""Seen from above: a harbour with oriented boxes, and farmland in six bands."""

from __future__ import annotations

from pathlib import Path
from random import Random

import numpy as np
import tifffile
from numpy.typing import ArrayLike
from PIL import Image

from sample_data.rebuild.canvas import Canvas, mix
from sample_data.rebuild.objects import CREAM, INK, PAINTS

_SQUARE = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])
_HULL = np.array(
    [(-0.5, -0.4), (-0.1, -0.5), (0.25, -0.4), (0.5, 0), (0.25, 0.4), (-0.1, 0.5), (-0.5, 0.4)]
)
# Reflectance times 10,000, brightened: red, green, blue, near infrared and two of short-wave.
_COVERS = {
    "meadow": (4200, 6200, 2900, 8600, 4800, 2600),
    "water": (1200, 4000, 6000, 500, 200, 100),
    "forest": (1600, 3900, 2300, 7400, 2900, 1400),
    "crop": (8000, 7000, 3400, 6600, 7000, 5200),
    "building": (7800, 3800, 3000, 4400, 6200, 6000),
}


def _placed(shape: ArrayLike, size: ArrayLike, angle: float, centre: ArrayLike) -> np.ndarray:
    cos, sin = np.cos(angle), np.sin(angle)
    return np.multiply(shape, size) @ np.array([[cos, sin], [-sin, cos]]) + centre


def _harbour(random: Random) -> tuple[Canvas, list[str]]:
    canvas, rows = Canvas(512, 512), []
    canvas.gradient(0, 512, ("#2f86ad", "#1f6f9c"))
    pen, heading = canvas.pen(), random.uniform(0, 2 * np.pi)
    for _ in range(70):
        pen.ellipse(
            "#3f93b8", random.uniform(0, 512), random.uniform(0, 512), random.uniform(5, 16), 1
        )

    def on_map(x: float, y: float) -> np.ndarray:
        return _placed((x, y), 1, heading, (256, 256))

    for colour, y, depth in (("#7fa863", 300, 400), ("#ddd6ca", 160, 130), ("#6b7080", 165, 104)):
        pen.polygon(colour, _placed(_SQUARE, (800, depth), heading, on_map(0, y)))
    for x in range(-330, 330, 30):
        pen.polygon(CREAM, _placed(_SQUARE, (1.5, 44), heading, on_map(x + 15, 140)))
    things = [
        ("car", (40.0, 19.0), heading + np.pi / 2, on_map(x, 140)) for x in range(-210, 240, 30)
    ]
    things = random.sample(things, 7)
    for x, y in random.sample([(x, y) for x in (-170, -55, 60, 175) for y in (-170, -65, 40)], 7):
        length = random.uniform(60, 100)
        things.append(("boat", (length, length / 3), random.uniform(0, 2 * np.pi), on_map(x, y)))
    for name, size, angle, centre in things:
        corners, paint = _placed(_SQUARE, size, angle, centre), random.choice(PAINTS)
        if corners.min() < 0 or corners.max() > 512:
            continue
        layers = [
            (CREAM, _HULL),
            ("#c99a62", _HULL * (0.88, 0.72)),
            (paint, _SQUARE * (0.36, 0.5) - (0.1, 0)),
        ]
        if name == "car":
            layers = [
                (paint, _SQUARE),
                (INK, _SQUARE * (0.6, 0.78)),
                (mix(paint, CREAM, 0.25), _SQUARE * (0.32, 0.78) - (0.04, 0)),
            ]
        for colour, shape in layers:
            pen.polygon(colour, _placed(shape, size, angle, centre))
        rows.append(" ".join(f"{value:.1f}" for value in corners.flat) + f" {name} 0\n")
    return canvas, rows


def write_oriented(folder: Path) -> None:
    for part in ("images", "labelTxt"):
        (folder / part).mkdir(parents=True)
    for number in range(6):
        canvas, rows = _harbour(Random(f"harbour {number}"))
        canvas.picture().save(folder / f"images/harbour_{number}.jpg", quality=88, optimize=True)
        (folder / f"labelTxt/harbour_{number}.txt").write_text("".join(rows), newline="\n")


def _farmland(random: Random) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's cover, and how bright it is. The canvas's gray is that brightness."""
    canvas, angle = Canvas(256, 256, fineness=1), random.uniform(0, np.pi)
    ids = {name: id for id, name in enumerate(_COVERS)}

    def shade() -> str:
        return mix("#b8b8b8", "#ffffff", random.randrange(6) / 5)

    canvas.pen().rectangle("#e0e0e0", 0, 0, 256, 256)
    for x, y in np.ndindex(8, 11):
        centre = _placed((x * 50 - 175, y * 36 - 180), 1, angle, (128, 128))
        cover = random.choice(("meadow", "crop"))
        canvas.pen(ids[cover]).polygon(shade(), _placed(_SQUARE, (47, 33), angle, centre))
    for cover, count, spread in (("forest", 110, 20), ("forest", 50, 13), ("building", 22, 18)):
        middle = np.array([random.uniform(40, 216), random.uniform(40, 216)])
        for _ in range(count):
            across, down = middle + np.array([random.gauss(0, spread), random.gauss(0, spread)])
            if cover == "forest":
                canvas.pen(ids[cover]).ellipse(shade(), across, down, random.uniform(4, 7))
            else:
                canvas.pen(ids[cover]).polygon(
                    shade(), _placed(_SQUARE, (9, 6), angle, (across, down))
                )
    along = np.linspace(-200, 200, 80)
    river = np.c_[along, 24 * np.sin(along / 36 + random.uniform(0, 6)) + random.uniform(-50, 50)]
    banks = np.r_[river, river[::-1] + np.array([0, 18])]
    canvas.pen(ids["water"]).polygon("#ffffff", _placed(banks, 1, random.uniform(0, 6), (128, 128)))
    return canvas.ids(), np.asarray(canvas.picture())[..., :1] / 255


def write_bands(folder: Path) -> None:
    for part in ("images", "masks"):
        (folder / part).mkdir(parents=True)
    for number in range(6):
        ids, brightness = _farmland(Random(f"farmland {number}"))
        bands = np.rint(np.array(list(_COVERS.values()))[ids] * brightness).astype(np.uint16)
        layout = {"photometric": "minisblack", "planarconfig": "contig", "compression": "zlib"}
        tifffile.imwrite(folder / f"images/farmland_{number}.tif", bands, **layout)  # type: ignore[arg-type]
        Image.fromarray(ids).save(folder / f"masks/farmland_{number}.png", optimize=True)
    (folder / "classes.txt").write_text("\n".join(_COVERS) + "\n", newline="\n")
