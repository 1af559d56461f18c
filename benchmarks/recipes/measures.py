"""What both sides measure of a result, and how they shrink a recipe."""

from __future__ import annotations

from typing import Any

import numpy as np

SHRINK = 4  # photographs and every size in a recipe are divided by this
MEASURES = ("objects", "size", "padding", "brightness", "detail")
_PIXEL_ARGUMENTS = ("height", "width", "hole_height_range", "hole_width_range", "size")


def measure(image: Any, boxes_xyxy: Any = None, is_padding: Any = None) -> dict[str, list[float]]:
    """`image` is HxWxC, as the model gets it. A size is the root of a box's share of the area."""
    image = np.asarray(image, np.float32)
    found = {
        "brightness": [float(image.mean())],
        "detail": [float(np.abs(np.diff(image, axis=1)).mean())],
    }
    if boxes_xyxy is not None:
        boxes = np.asarray(boxes_xyxy, float).reshape(-1, 4)
        shares = (boxes[:, 2:] - boxes[:, :2]).prod(1) / np.prod(image.shape[:2])
        found |= {"objects": [len(boxes)], "size": np.sqrt(shares).tolist()}
    if is_padding is not None:
        found["padding"] = [float(np.mean(np.asarray(is_padding)))]
    return found


def gathered(results: Any) -> dict[str, list[float]]:
    results = list(results)
    return {name: [value for result in results for value in result[name]] for name in results[0]}


def shrunk_albumentations(saved: Any, name: str = "") -> Any:
    if isinstance(saved, dict):
        return {key: shrunk_albumentations(value, key) for key, value in saved.items()}
    if isinstance(saved, list):
        return [shrunk_albumentations(value, name) for value in saved]
    if name == "min_area":
        return saved / SHRINK**2
    return max(int(saved) // SHRINK, 2) if name in _PIXEL_ARGUMENTS and saved > 1 else saved
