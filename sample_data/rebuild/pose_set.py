"""Dancers on a meadow, with COCO's 17 keypoints."""

from __future__ import annotations

from pathlib import Path
from random import Random
from typing import Any

import numpy as np

from sample_data.rebuild import objects, scenes
from sample_data.rebuild.canvas import Canvas, Pen, mix
from sample_data.rebuild.default_set import Outlined, geometry, write_coco
from sample_data.rebuild.objects import CREAM, INK, PAINTS

_PARTS = ("eye", "ear", "shoulder", "elbow", "wrist", "hip", "knee", "ankle")
NAMES = ["nose", *(f"{side}_{part}" for part in _PARTS for side in ("left", "right"))]
_CHAINS = ((1, 2, 4), (1, 3, 5), (10, 8, 6, 7, 9, 11), (16, 14, 12, 13, 15, 17), (6, 12), (7, 13))
_SKINS = ("#f0c9a5", "#d9a47c", "#a9714b", "#7a4d32")
_BUSH = 9


def _joints(random: Random) -> dict[str, np.ndarray]:
    """A figure that faces us, so its left is on the right. It is about one unit tall."""
    lean = random.uniform(-0.04, 0.04)
    joints = {"nose": np.array([1.5 * lean, -0.885])}
    for side, sign in (("left", 1), ("right", -1)):

        def reach(start: np.ndarray, angle: float, length: float, sign: int = sign) -> np.ndarray:
            return start + length * np.array([sign * np.sin(angle), np.cos(angle)])

        arm, leg = random.uniform(0.4, 2.3), random.uniform(0.05, 0.7)
        shoulder, hip = np.array([lean + sign * 0.1, -0.75]), np.array([sign * 0.055, -0.47])
        elbow, knee = reach(shoulder, arm, 0.17), reach(hip, leg, 0.23)
        own = (
            joints["nose"] + (sign * 0.032, -0.025),
            joints["nose"] + (sign * 0.082, -0.01),
            shoulder,
            elbow,
            reach(elbow, min(arm + random.uniform(-0.3, 1.2), 3), 0.16),
            hip,
            knee,
            reach(knee, leg - random.uniform(0, 0.8), 0.22),
        )
        joints |= {f"{side}_{part}": at for part, at in zip(_PARTS, own, strict=True)}
    return joints


def _limb(pen: Pen, colour: str, start: np.ndarray, end: np.ndarray, radius: float) -> None:
    across = (end - start)[::-1] * (1, -1) * radius / np.linalg.norm(end - start)
    pen.polygon(colour, [start + across, end + across, end - across, start - across])
    for x, y in (start, end):
        pen.ellipse(colour, x, y, radius)


def _dancer(pen: Pen, joints: dict[str, np.ndarray], paint: str, skin: str) -> None:
    for side in ("left", "right"):
        _, ear, shoulder, elbow, wrist, hip, knee, ankle = (joints[f"{side}_{p}"] for p in _PARTS)
        _limb(pen, "#39415e", hip, knee, 0.045)
        _limb(pen, "#39415e", knee, ankle, 0.036)
        pen.ellipse(CREAM, ankle[0], ankle[1] + 0.025, 0.055, 0.03)
        _limb(pen, skin, elbow, wrist, 0.026)
        _limb(pen, paint, shoulder, elbow, 0.036)
        _limb(pen, paint, shoulder, hip, 0.036)
        pen.ellipse(skin, wrist[0], wrist[1], 0.034)
        pen.ellipse(skin, ear[0], ear[1], 0.018)
    trunk = ("left_shoulder", "right_shoulder", "right_hip", "left_hip")
    pen.polygon(paint, [joints[name].tolist() for name in trunk])
    _limb(pen, paint, joints["left_shoulder"], joints["right_shoulder"], 0.036)
    x, y = joints["nose"]
    _limb(pen, skin, joints["nose"], np.array([x * 0.7, -0.78]), 0.028)
    pen.ellipse("#4a3328", x, y - 0.035, 0.085)
    pen.ellipse(skin, x, y - 0.005, 0.076)
    pen.ellipse(mix(skin, INK, 0.25), x, y, 0.009)
    pen.ellipse("#8f1d2c", x, y + 0.035, 0.022, 0.01)
    for name in ("left_eye", "right_eye"):
        pen.ellipse(INK, joints[name][0], joints[name][1], 0.01)


def _scene(number: int) -> tuple[Canvas, list[dict[str, Any]]]:
    random, canvas = Random(f"dance {number}"), Canvas(384, 512)
    scenes.lake(canvas, scenes.LIGHTS[number % 3], random, meadow=True)
    count, placed = (2, 1, 3)[number % 3], []
    for at, paint in enumerate(random.sample(PAINTS, count)):
        size = random.uniform(0.85, 1) * (320, 270, 200)[count - 1]
        x = 492 if (number, at) == (3, 1) else (at + random.uniform(0.4, 0.6)) * 512 / count
        joints, y = _joints(random), random.uniform(335, 365)
        _dancer(canvas.pen(at + 1, x, y, size), joints, paint, random.choice(_SKINS))
        placed.append(np.array([joints[name] for name in NAMES]) * size + (x, y))
    if not number % 2:
        objects.cloud(canvas.pen(_BUSH, placed[0][-1, 0], 366, 190), "#2f6b4b")
    ids, people = canvas.ids(), []
    for id, points in enumerate(placed, start=1):
        keypoints: list[float] = []
        for x, y in points.round(1).tolist():
            is_inside = 0 <= x < 512 and 0 <= y < 384
            keypoints += [x, y, 2 if ids[int(y), int(x)] == id else 1] if is_inside else [0, 0, 0]
        shape = geometry(Outlined("person", ids == id))
        del shape["segmentation"]
        labelled = sum(map(bool, keypoints[2::3]))
        people.append(
            {"category_id": 1, **shape, "num_keypoints": labelled, "keypoints": keypoints}
        )
    return canvas, people


def write_keypoints(folder: Path) -> None:
    skeleton = [chain[at : at + 2] for chain in _CHAINS for at in range(len(chain) - 1)]
    person = {"id": 1, "name": "person", "keypoints": NAMES, "skeleton": skeleton}
    drawn = {f"dance_{number}": _scene(number) for number in range(8)}
    pictures = [(name, canvas.picture(), people) for name, (canvas, people) in drawn.items()]
    write_coco(folder, [person], pictures, quality=88)
