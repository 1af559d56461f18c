"""Works out where each object's box may lie, from the geometry that the pixels went through."""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from explorer.diagnostics.audit.locating import ProbeMatch, project
from explorer.diagnostics.audit.probes import Probe

# In pixels. Resampling conventions and rounding differ by half a pixel, and a bug by a whole one.
TOLERANCE = 0.7
# Multiplying xyxy by this makes "greater" mean "further out" for all four edges.
OUTWARD = np.array([-1, -1, 1, 1])


@dataclass(frozen=True, eq=False)
class Expected:
    """Where one object is in the output. Clipping is optional, so each edge has a range."""

    position: int
    match: ProbeMatch
    full: np.ndarray  # around the whole object, visible or not
    inner: np.ndarray | None  # around the part that is certainly visible
    rounded: np.ndarray | None  # the same for an ellipse within the object
    clipped: np.ndarray  # `full` on the canvas
    gone: bool
    tolerance: np.ndarray

    @property
    def whole(self) -> bool:
        return self.inner is not None and bool(np.abs(self.inner - self.full).max() < 0.01)

    @property
    def exact_edges(self) -> int:
        return 0 if self.inner is None else int((np.abs(self.inner - self.full) < 0.5).sum())

    def misses(self, box: np.ndarray) -> np.ndarray:
        """How far each edge is out of its range."""
        return _outside(box, self.inner, self.full)

    def accepts(self, box: np.ndarray, rotated: bool) -> bool:
        """Whether the box is right. If any draw is `rotated`, looser and tighter ones are too."""
        if self.gone or (box[2:] <= box[:2]).any():
            return False
        if (self.misses(box) <= self.tolerance).all():
            return True
        if not rotated:
            return False
        # Each turn in a chain loosens a box, and the ellipse method tightens it, both evenly.
        loosest = self.full + OUTWARD * np.tile(self.full[2:] - self.full[:2], 2).max() / 2
        if (_outside(box, self.rounded, loosest) > self.tolerance).any():
            return False
        off_centre = np.abs(box[:2] + box[2:] - self.full[:2] - self.full[2:]) / 2
        maybe_clipped = not self.whole or self.match.beyond_hull(corners(box)).max() > 0
        return bool(maybe_clipped or (off_centre <= self.tolerance[:2]).all())


def corners(box: np.ndarray) -> np.ndarray:
    return box[[[0, 1], [2, 1], [2, 3], [0, 3]]]


@lru_cache(maxsize=64)
def expect(probe: Probe, match: ProbeMatch, size_hw: tuple[int, int]) -> list[Expected]:
    angles = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    circle = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    # An error of half a source pixel grows with the image.
    spans = np.maximum(1, np.linalg.norm(match.linear, axis=1))
    expected = []
    for position, box in enumerate(probe.boxes):
        outline = project(match.matrix, corners(box))
        full = np.concatenate([outline.min(axis=0), outline.max(axis=0)])
        clipped = np.clip(full, 0, np.tile(size_hw[::-1], 2))
        ellipse = project(match.matrix, (box[:2] + box[2:] + circle * (box[2:] - box[:2])) / 2)
        tolerance = np.tile(TOLERANCE * spans, 2) + match.uncertainty * _leverage(match, full)
        off_canvas = (full[2:] < -tolerance[:2]) | (full[:2] > size_hw[::-1] + tolerance[:2])
        in_padding = _seen(match, corners(full), margin=2 * probe.pitch * match.zoom) is None
        inner, rounded = _seen(match, outline), _seen(match, ellipse)
        gone = bool(off_canvas.any() or in_padding)
        expected.append(Expected(position, match, full, inner, rounded, clipped, gone, tolerance))
    return expected


def _leverage(match: ProbeMatch, box: np.ndarray) -> np.ndarray:
    """Returns a factor for each edge: a fit's error grows with the distance from its dots."""
    middle, extent = match.centres.mean(axis=0), np.ptp(match.centres, axis=0)
    reach = 2 * np.abs(box - np.tile(middle, 2)) / np.tile(extent, 2)
    return np.maximum(1, reach) ** (2 if match.matrix[2, :2].any() else 1)


def _outside(box: np.ndarray, inner: np.ndarray | None, outer: np.ndarray) -> np.ndarray:
    least = outer[[2, 3, 0, 1]] if inner is None else inner
    return np.maximum(0, np.maximum((box - outer) * OUTWARD, (least - box) * OUTWARD))


def _seen(match: ProbeMatch, polygon: np.ndarray, margin: float = 0) -> np.ndarray | None:
    """The box around the part of a convex polygon within the match's hull."""
    sides = match.hull.equations
    for side in sides[(polygon @ sides[:, :2].T + sides[:, 2]).max(axis=0) > margin]:
        beyond = polygon @ side[:2] + side[2] - margin
        if (beyond > 0).all():
            return None
        following, next_beyond = np.roll(polygon, -1, axis=0), np.roll(beyond, -1)
        crosses = (beyond > 0) != (next_beyond > 0)
        share = beyond / np.where(crosses, beyond - next_beyond, 1)
        points = np.stack([polygon, polygon + share[:, None] * (following - polygon)], axis=1)
        polygon = points[np.stack([beyond <= 0, crosses], axis=1)]
    return np.concatenate([polygon.min(axis=0), polygon.max(axis=0)])
