"""Keypoints and corners in narrow dtypes. Each point is replayed as a box without a size."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from explorer.diagnostics.precision.arithmetic import DTYPES
from explorer.diagnostics.precision.findings import PointReplay
from explorer.diagnostics.precision.replay import (
    UNBOUNDED,
    Tracks,
    distance,
    replay,
    step_matrices,
)
from explorer.engine.preview import Stage


def _tracks(stages: Sequence[Stage], kind: str, kept: np.ndarray) -> tuple[Tracks, np.ndarray]:
    """Traces the output's P points back through the S steps.

    Also returns SxP booleans: whether each point exists yet, since a partner's come in late.
    """
    result, last = stages[-1].sample, stages[-1].columns[kind][kept]
    assert result is not None
    is_keypoints = kind == "keypoints"
    owners, slots = np.nonzero(last[..., 2] > 0 if is_keypoints else np.ones(last.shape[:2]))
    rows, mirrored = kept[owners], np.arange(last.shape[1])
    for one, other in result.flip_pairs or () if is_keypoints else ():
        mirrored[[one, other]] = other, one

    matrices = step_matrices(np.stack([stage.matrix for stage in stages]))
    present = rows < np.array([len(stage.boxes) for stage in stages])[:, None]
    points = np.zeros((*present.shape, 2))
    for place in reversed(range(len(stages))):
        here = present[place]
        points[place] = points[min(place + 1, len(stages) - 1)]
        points[place, here] = stages[place].columns[kind][rows[here], slots[here], :2]
        if np.linalg.det(matrices[place]) < 0:
            slots = mirrored[slots]
    moves = np.concatenate([np.zeros_like(present[:1]), present[:-1]])
    tracks = Tracks(
        np.tile(points, 2),
        np.where(moves[..., None, None], matrices[:, None], np.eye(3)),
        np.broadcast_to(UNBOUNDED, (*present.shape, 4)),
        np.tile(stages[-1].size, (len(rows), 1)),
    )
    return tracks, present


def point_replays(
    stages: Sequence[Stage], kept: np.ndarray, names: Sequence[str]
) -> dict[str, dict[str, PointReplay]]:
    """Returns the replays by dtype, and then by "keypoints" or "corners". `names` are of steps."""
    found: dict[str, dict[str, PointReplay]] = {dtype: {} for dtype in DTYPES}
    for kind in sorted(stages[-1].columns):
        tracks, present = _tracks(stages, kind, kept)
        if not present.size:
            continue
        truth, ghosts, overflowed = replay(tracks, "xyxy", DTYPES)
        errors = np.where(present, distance(ghosts, truth), 0)
        for d, dtype in enumerate(DTYPES):
            found[dtype][kind] = PointReplay(
                true=truth[-1, :, :2],
                points=ghosts[d, -1, :, :2],
                errors=errors[d, -1],
                overflowed=overflowed[d, -1],
                steps=list(zip(names, errors[d].max(1).tolist(), strict=True)),
            )
    return found
