"""Optical flow: its check, Middlebury's .flo files, and its picture."""

from __future__ import annotations

import os
from typing import Any

import numpy as np

from explorer.base.errors import ExplorerError
from explorer.data.fields import Canvas, numbers

_FLO_START = b"PIEH"
_FLO_HEADER = 12  # bytes: that start, the width and the height
_UNKNOWN = 1e9  # a .flo file marks a pixel that has no flow with more than this


def check(what: str, values: Any, canvas: Canvas) -> np.ndarray:
    vectors = numbers(what, values).astype(np.float32, copy=False)
    if vectors.shape != (*canvas.size, 2):
        raise ExplorerError(
            f"{what} has shape {vectors.shape} but the image is {canvas.size}. "
            "Give height x width x 2, as (dx, dy) in pixels."
        )
    return vectors


def read_flo(path: str) -> np.ndarray:
    with open(path, "rb") as file:
        header = file.read(_FLO_HEADER)
    if len(header) < _FLO_HEADER or not header.startswith(_FLO_START):
        raise ValueError("a .flo file starts with PIEH")
    width, height = np.frombuffer(header, "<i4", offset=4).tolist()
    if min(width, height) < 1 or os.path.getsize(path) != _FLO_HEADER + 8 * width * height:
        raise ValueError(f"its length does not fit the {width}x{height} pixels that it declares")
    return np.memmap(path, "<f4", "r", _FLO_HEADER, (height, width, 2))


def draw(vectors: np.ndarray, like: np.ndarray) -> np.ndarray:
    """The usual colour wheel: the hue is the direction, and white is no motion.

    The longest vectors of `like` get full colour. Unknown flow is black.
    """
    lengths, usual = (np.hypot(*np.moveaxis(each, 2, 0)) for each in (vectors, like[::4, ::4]))
    usual = usual[usual < _UNKNOWN]
    longest = (np.quantile(usual, 0.99) if usual.size else 0) or 1
    is_known = (lengths < _UNKNOWN)[..., None]
    strength = np.minimum(lengths / longest, 1)[..., None]
    sixths = np.arctan2(vectors[..., 1], vectors[..., 0])[..., None] * (3 / np.pi)
    hue = np.clip(np.abs((sixths + np.array([0, 4, 2], np.float32)) % 6 - 3) - 1, 0, 1)
    return np.where(is_known, 255 * (1 - strength * (1 - hue)) + 0.5, 0).astype(np.uint8)
