"""The eight ways to write a box as four numbers, in NumPy."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from explorer.base.load_arguments import BOX_FORMATS

__all__ = ["BOX_FORMATS", "from_xyxy", "to_xyxy"]


def _scale(box_format: str, height: ArrayLike, width: ArrayLike) -> np.ndarray:
    if not box_format.startswith("rel_"):
        return np.ones(4)
    return np.stack(np.broadcast_arrays(width, height, width, height), axis=-1)


def to_xyxy(raw: ArrayLike, box_format: str, height: ArrayLike, width: ArrayLike) -> np.ndarray:
    """Nx4 numbers as float64 corners in pixels. The size is one for all, or one per box."""
    a, b, c, d = np.asarray(raw, np.float64).reshape(-1, 4).T
    layout = box_format.removeprefix("rel_")
    with np.errstate(invalid="ignore", over="ignore"):
        if layout == "xywh":
            c, d = a + c, b + d
        elif layout == "center_xywh":
            a, b, c, d = a - c / 2, b - d / 2, a + c / 2, b + d / 2
        elif layout == "yxyx":
            a, b, c, d = b, a, d, c
        return np.stack([a, b, c, d], axis=-1) * _scale(box_format, height, width)


def from_xyxy(boxes: ArrayLike, box_format: str, height: ArrayLike, width: ArrayLike) -> np.ndarray:
    """The inverse of `to_xyxy`."""
    corners = np.asarray(boxes, np.float64).reshape(-1, 4) / _scale(box_format, height, width)
    x0, y0, x1, y1 = corners.T
    columns = {
        "xyxy": [x0, y0, x1, y1],
        "xywh": [x0, y0, x1 - x0, y1 - y0],
        "yxyx": [y0, x0, y1, x1],
        "center_xywh": [(x0 + x1) / 2, (y0 + y1) / 2, x1 - x0, y1 - y0],
    }
    return np.stack(columns[box_format.removeprefix("rel_")], axis=-1)
