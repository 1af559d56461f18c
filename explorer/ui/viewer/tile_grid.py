"""Where the tiles of a pipeline lie on the source image."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from explorer.engine.preview import Stage
from explorer.runtime.core.grid import tile_start
from explorer.runtime.core.numbers import float64


def tile_outlines(stages: Sequence[Stage]) -> np.ndarray | None:
    """Tx4x2: the corners (x, y) of each tile that the first step with several cuts."""
    before, cut = next(((a, b) for a, b in pairwise(stages) if b.tile_count > 1), (None, None))
    if before is None or cut is None or cut.step is None or cut.step.stage == "choice":
        return None
    overlap, numbers = getattr(cut.step, "overlap", 0), np.arange(cut.tile_count)
    starts = tile_start(float64(before.size), float64(cut.size), overlap, numbers).numpy()
    corners = starts[:, None, ::-1] + np.array([[0, 0], [1, 0], [1, 1], [0, 1]]) * cut.size[::-1]
    to_source = np.linalg.inv(before.matrix)
    points = corners @ to_source[:, :2].T + to_source[:, 2]
    return points[..., :2] / points[..., 2:] if np.isfinite(points).all() else None


def tile_at(outlines: np.ndarray, x: float, y: float) -> int:
    """The tile that holds a point. Where several do, that with the nearest centre."""
    sides, offsets = np.roll(outlines, -1, 1) - outlines, (x, y) - outlines
    turns = sides[..., 0] * offsets[..., 1] - sides[..., 1] * offsets[..., 0]
    is_outside = (turns < 0).any(1) & (turns > 0).any(1)
    return int(np.lexsort([np.linalg.norm(offsets.mean(1), axis=1), is_outside])[0])
