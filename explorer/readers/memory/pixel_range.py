"""Guesses how images were scaled, so that normalised ones can be shown."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406])
IMAGENET_STD = np.array([0.229, 0.224, 0.225])


class PixelRange(NamedTuple):
    """`pixels * scale + offset` lies in 0-255; each is one number, or one per channel."""

    scale: float | list[float]
    offset: float | list[float]
    reading: str

    def restore(self, image: np.ndarray) -> np.ndarray:
        if image.dtype == np.uint8 and self.scale == 1:
            return image
        scale, offset = np.array([self.scale, self.offset], np.float32)
        values = image.astype(np.float32) * scale + offset
        return np.rint(np.nan_to_num(values).clip(0, 255)).astype(np.uint8)


def guess_range(images: Sequence[np.ndarray]) -> tuple[PixelRange, str | None]:
    """One range for all the images (HxWx3), and a note on it unless they are plain uint8."""
    if all(image.dtype == np.uint8 for image in images):
        return PixelRange(1, 0, "0-255"), None
    lows, highs, broken = np.full(3, np.inf), np.full(3, -np.inf), 0
    for image in images:
        values = image.astype(np.float32)
        finite = np.isfinite(values)
        broken += not finite.all()
        lows = np.minimum(lows, np.where(finite, values, np.inf).min(axis=0).min(axis=0))
        highs = np.maximum(highs, np.where(finite, values, -np.inf).max(axis=0).max(axis=0))
    if np.isinf(lows).any():
        lows, highs = np.zeros(3), np.zeros(3)
    found = _range_for(lows, highs, integers=images[0].dtype.kind in "iu")
    note = f"Pixels run from {lows.min():.4g} to {highs.max():.4g}: taken to be {found.reading}."
    ends = np.array([lows, highs]) * found.scale + found.offset
    if ends.min() < -2 or ends.max() > 257:
        note += " Values beyond that are clipped."
    if broken:
        note += f" {broken} of the images hold NaN or infinity, shown as black or white."
    return found, note


def _range_for(lows: np.ndarray, highs: np.ndarray, integers: bool) -> PixelRange:
    low, high = float(lows.min()), float(highs.max())
    # The margins allow for overshoot from bicubic resizing or an unclipped change of brightness.
    if low >= -40 and high <= 320 and (integers or high > 16) and -low < high / 3:
        return PixelRange(1, 0, "0-255")
    if not integers and low >= -0.3 and high <= 1.4:
        return PixelRange(255, 0, "0-1")
    if not integers and low >= -1.2 and high <= 1.2:
        return PixelRange(127.5, 127.5, "-1 to 1")
    restored = np.array([lows, highs]) * IMAGENET_STD + IMAGENET_MEAN
    if not integers and restored.min() > -0.02 and restored.max() < 1.02:
        scale, offset = ((255 * v).round(4).tolist() for v in (IMAGENET_STD, IMAGENET_MEAN))
        return PixelRange(scale, offset, "normalised with ImageNet's mean and std (a guess)")
    factor = 255 / (high - low or 1)
    return PixelRange(factor, -low * factor, "of unknown scale, and stretched to 0-255")
