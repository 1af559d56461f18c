"""Probe images: tinted objects under a field of dots that says where every pixel came from.

The dots lie at random, so any dozen of them identify their place. Their centres survive blur and
every change of colour, which an object's colour or outline would not.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np
from scipy.spatial import cKDTree

# Neither 255 minus the other, which solarising would merge, nor near 0 or 255, which padding takes.
BACKGROUND, DOT = 170, 25
# Each tint has the background's brightness, so a gray copy of the probe shows only the dots.
TINTS = np.array(
    [
        (230, 140, 140),
        (140, 230, 140),
        (140, 140, 230),
        (200, 200, 110),
        (200, 110, 200),
        (110, 200, 200),
    ],
    np.uint8,
)
OBJECTS = len(TINTS)
# In units of the pitch, the mean distance between neighbouring dots.
DOT_RADIUS, DOT_SPACING = 0.21, 0.72


@dataclass(frozen=True, eq=False)
class Probe:
    """An image whose content is known. Boxes are xyxy and dots are x, y, both on pixel edges."""

    image: np.ndarray
    boxes: np.ndarray
    dots: np.ndarray
    pitch: float
    mirrors: tuple[bool, bool] = (False, False)  # in x and in y

    @property
    def size_hw(self) -> tuple[int, int]:
        return self.image.shape[0], self.image.shape[1]

    @cached_property
    def dot_tree(self) -> cKDTree:
        return cKDTree(self.dots)

    @cached_property
    def object_map(self) -> np.ndarray:
        """Per pixel, the object's position plus one, or 0 for the background."""
        return _object_map(self.size_hw, self.boxes)

    def mirrored(self, in_x: bool, in_y: bool) -> Probe:
        corner, mirrors = np.array(self.size_hw[::-1]), (in_x, in_y)
        boxes = np.where(mirrors * 2, np.tile(corner, 2) - self.boxes[:, [2, 3, 0, 1]], self.boxes)
        image = self.image[:: -1 if in_y else 1, :: -1 if in_x else 1]
        dots = np.where(mirrors, corner - self.dots, self.dots)
        return Probe(image, boxes, dots, self.pitch, mirrors)

    def keypoints(self, count: int) -> np.ndarray:
        """Objects x count x 2, along a spiral within each box, which keeps them apart."""
        turns = np.arange(count)
        spiral = np.sqrt((turns + 1) / count) * np.exp(2.4j * turns + 0.5j)
        offsets = 0.45 * np.stack([spiral.real, spiral.imag], axis=1)
        shares = 0.5 + np.where(self.mirrors, -offsets, offsets)
        return self.boxes[:, None, :2] + shares * (self.boxes[:, 2:] - self.boxes[:, :2])[:, None]


def default_pitch(size_hw: tuple[int, int]) -> float:
    return math.sqrt(size_hw[0] * size_hw[1]) / 14


@lru_cache(maxsize=8)
def make_probe(size_hw: tuple[int, int], pitch: float) -> Probe:
    boxes = _place_objects(size_hw)
    dots = _scatter_dots(size_hw, pitch)
    palette = np.vstack([np.full((1, 3), BACKGROUND, np.uint8), TINTS])
    image = palette.take(_object_map(size_hw, boxes), axis=0)
    _paint_dots(image, dots, DOT_RADIUS * pitch)
    return Probe(image, boxes, dots, pitch)


def _place_objects(size_hw: tuple[int, int]) -> np.ndarray:
    """Six boxes that no flip, turn or exchange of axes maps onto each other."""
    height, width = size_hw
    along_across = np.array(
        [
            (0.08, 0.09, 0.27, 0.36),
            (0.34, 0.15, 0.53, 0.52),
            (0.62, 0.11, 0.90, 0.32),
            (0.12, 0.55, 0.30, 0.88),
            (0.38, 0.66, 0.65, 0.85),
            (0.71, 0.43, 0.92, 0.79),
        ]
    )
    fractions = along_across if width >= height else along_across[:, [1, 0, 3, 2]]
    edges = (fractions * [width, height, width, height]).astype(int) | 1
    # Odd numbers are the first that half precision loses. A sixteenth less is invisible, and
    # turns truncation to an integer into an error of almost a pixel.
    return edges - 1 / 16


def _object_map(size_hw: tuple[int, int], boxes: np.ndarray) -> np.ndarray:
    objects = np.zeros(size_hw, np.uint8)
    for position, (x0, y0, x1, y1) in enumerate(np.rint(boxes).astype(int)):
        objects[y0:y1, x0:x1] = position + 1
    return objects


def _scatter_dots(size_hw: tuple[int, int], pitch: float) -> np.ndarray:
    """Shakes a grid until nothing regular is left, refusing moves that would crowd two dots."""
    random = np.random.default_rng(size_hw)
    low = DOT_RADIUS * pitch + 2
    high = np.array(size_hw[::-1]) - low
    axes = [np.linspace(low, end, int((end - low) / pitch) + 1) for end in high]
    dots = np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, 2)
    for _ in range(24):
        moving = np.flatnonzero(random.random(len(dots)) < 0.4)
        wanted = np.clip(
            dots[moving] + random.uniform(-0.3, 0.3, (len(moving), 2)) * pitch, low, high
        )
        owners = np.concatenate([np.arange(len(dots)), moving])
        tree = cKDTree(np.vstack([dots, wanted]), balanced_tree=False)
        pairs = tree.query_pairs(DOT_SPACING * pitch, output_type="ndarray")
        crowded = np.zeros(len(owners), bool)
        crowded[pairs[owners[pairs[:, 0]] != owners[pairs[:, 1]]]] = True
        free = ~crowded[len(dots) :]
        dots[moving[free]] = wanted[free]
    return dots


def _paint_dots(image: np.ndarray, dots: np.ndarray, radius: float) -> None:
    """Paints with soft rims, which keeps each centre exact to a small fraction of a pixel."""
    for x, y in dots:
        rows = np.arange(int(y - radius - 1), int(y + radius + 2))
        columns = np.arange(int(x - radius - 1), int(x + radius + 2))
        patch = image[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        distance = np.hypot(columns + 0.5 - x, rows[:, None] + 0.5 - y)
        cover = np.clip(radius + 0.5 - distance, 0, 1)[: patch.shape[0], : patch.shape[1], None]
        patch[...] = np.rint(patch * (1 - cover) + DOT * cover)
