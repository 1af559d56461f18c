"""Finds the probe's dots in an output image, whatever has been done to its colours."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import ndimage

FEWEST_DOTS = 10
WORKING_SIDE = 560


class Spots(NamedTuple):
    """Blobs that may be dots, in pixels of the output image."""

    centres: np.ndarray  # N x 2: x, y
    areas: np.ndarray
    spreads: np.ndarray  # N x 2 x 2 covariances
    edge_width: float  # how far a dot's rim is smeared

    def subset(self, chosen: np.ndarray) -> Spots:
        return Spots(
            self.centres[chosen], self.areas[chosen], self.spreads[chosen], self.edge_width
        )

    def typical(self) -> np.ndarray:
        """Returns the positions of the blobs of the commonest size, weighted by their area."""
        if len(self.areas) < FEWEST_DOTS:
            return np.zeros(0, int)
        sizes = np.sort(self.areas)
        alike = np.searchsorted(sizes, sizes * 1.4, "right") - np.searchsorted(sizes, sizes / 1.4)
        size = sizes[np.argmax(np.where(alike >= FEWEST_DOTS - 2, alike * sizes, 0))]
        size = np.median(sizes[(sizes >= size / 1.4) & (sizes <= size * 1.4)])
        return np.flatnonzero((self.areas > 0.45 * size) & (self.areas < 1.7 * size))


def is_blank(image: np.ndarray) -> bool:
    """True where nothing is left to see, as after a change of brightness that saturates."""
    return bool((image == image[:1, :1]).all())


def candidate_spots(image: np.ndarray) -> Iterator[Spots]:
    """Yields the blobs that each of several thresholds finds, the likeliest threshold first."""
    stride = -(-max(image.shape[:2]) // WORKING_SIDE)
    attempts = [(stride, 0.0), (stride, 1.2), (stride, 2.5)]
    if stride > 1:
        # The probe may be a small part of a large canvas.
        attempts.insert(1, (max(1, stride // 3), 0.0))
    for step, smoothing in attempts:
        pixels = np.nan_to_num(image[::step, ::step].astype(np.float32), posinf=0, neginf=0)
        gray = pixels @ np.full(pixels.shape[2], 1 / pixels.shape[2], np.float32)
        if smoothing:
            gray = ndimage.gaussian_filter(gray, smoothing)
        for level in _levels(gray):
            for inside in (gray < level, gray > level):
                spots = _measure(gray, inside, step)
                if spots is not None:
                    yield spots


def _levels(gray: np.ndarray) -> Iterator[float]:
    low, high = float(gray.min()), float(gray.max())
    steps = np.square(np.diff(gray, axis=1) / (high - low or 1))
    if steps.any():
        # The mean level at edges lies between dot and background, however much padding there is.
        yield float((steps * (gray[:, 1:] + gray[:, :-1])).sum() / (2 * steps.sum()))
        yield from (low + (high - low) * share for share in (0.5, 0.25, 0.75, 0.1, 0.9))


def _measure(gray: np.ndarray, inside: np.ndarray, step: int) -> Spots | None:
    blobs, count = ndimage.label(inside)
    if count < FEWEST_DOTS:
        return None
    rows, columns = np.nonzero(inside)
    owner = blobs[rows, columns]
    areas = np.bincount(owner, minlength=count + 1)
    whole = areas >= 2
    whole[np.concatenate([blobs[0], blobs[-1], blobs[:, 0], blobs[:, -1]])] = False
    if whole.sum() < FEWEST_DOTS:
        return None

    def mean(values: np.ndarray) -> np.ndarray:
        return np.bincount(owner, values, count + 1)[whole] / areas[whole]

    x, y = mean(columns), mean(rows)
    xx, yy = mean(columns**2) - x * x + 1 / 12, mean(rows**2) - y * y + 1 / 12
    xy = mean(columns * rows) - x * y
    return Spots(
        centres=np.stack([x, y], axis=1) * step + 0.5,
        areas=areas[whole] * step**2,
        spreads=np.stack([xx, xy, xy, yy], axis=1).reshape(-1, 2, 2) * step**2,
        edge_width=_edge_width(gray, inside, whole[blobs]) * step,
    )


def _edge_width(gray: np.ndarray, inside: np.ndarray, in_dot: np.ndarray) -> float:
    """The contrast over the slope at the dots' rims; 0 for rims too sharp to measure."""
    contrast = abs(np.median(gray[in_dot][::3]) - np.median(gray[~inside][::7]))
    slopes = np.abs(np.diff(gray, axis=1)[in_dot[:, 1:] != in_dot[:, :-1]])
    width = float(contrast / max(np.percentile(slopes, 70), 1e-12))
    return width if width > 1.3 else 0.0
