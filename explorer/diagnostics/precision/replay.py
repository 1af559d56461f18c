"""Follows boxes through a pipeline in narrow dtypes. It knows matrices, and no step by name."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from explorer.diagnostics.precision import arithmetic
from explorer.diagnostics.precision.arithmetic import Dtypes

UNBOUNDED = (-np.inf, -np.inf, np.inf, np.inf)


class Tracks(NamedTuple):
    """Where N boxes truly are at the source and after each step: S positions in all."""

    boxes: np.ndarray  # SxNx4 xyxy; a partner's box waits where it will first appear
    matrices: np.ndarray  # SxNx3x3, from the position before
    bounds: np.ndarray  # SxNx4, what a box is clipped to
    sizes: np.ndarray  # Nx2, height and width of the output


class Ghosts(NamedTuple):
    """The same boxes, computed in D dtypes. A conversion from xyxy counts as one more step."""

    truth: np.ndarray  # SxNx4
    boxes: np.ndarray  # DxSxNx4
    overflowed: np.ndarray  # DxSxN, at this step or before


def step_matrices(from_source: np.ndarray) -> np.ndarray:
    """Turns Sx...x3x3 matrices that start at the source into a matrix for each step alone."""
    steps = from_source.copy()
    steps[1:] = from_source[1:] @ np.linalg.inv(from_source[:-1])
    # The inverse leaves rounding errors where a flip has exactly -1, or an upright step 0.
    return steps.round(10)


@np.errstate(invalid="ignore")
def replay(tracks: Tracks, box_format: str, dtypes: Dtypes) -> Ghosts:
    truth = list(tracks.boxes)
    boxes = np.stack([truth[0]] * len(dtypes))
    found: list[list[np.ndarray]] = []
    for step, (after, matrices, bounds) in enumerate(zip(*tracks[:3], strict=True)):
        before = truth[max(step - 1, 0)]
        if step and np.array_equal(before, after) and (matrices == np.eye(3)).all():
            found.append(found[-1])
        else:
            found.append(arithmetic.moved(dtypes, boxes, matrices, bounds, before, after))
        boxes = found[-1][0]
    if box_format not in ("xyxy", "yxyx"):
        truth.append(truth[-1])
        found.append(arithmetic.converted(dtypes, boxes, box_format, tracks.sizes))
    ghosts, overflowed = (np.stack(column, 1) for column in zip(*found, strict=True))
    return Ghosts(np.stack(truth), ghosts, np.logical_or.accumulate(overflowed, 1))


def area(boxes: np.ndarray) -> np.ndarray:
    return np.maximum(boxes[..., 2:] - boxes[..., :2], 0).prod(-1)


def distance(ghosts: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """How far the worst edge of each box is off, in pixels; inf for NaN."""
    off = np.abs(ghosts - truth).max(-1)
    return np.where(np.isnan(off), np.inf, off)


@np.errstate(invalid="ignore", divide="ignore")
def iou(ghosts: np.ndarray, truth: np.ndarray) -> np.ndarray:
    low = np.maximum(ghosts[..., :2], truth[..., :2])
    high = np.minimum(ghosts[..., 2:], truth[..., 2:])
    shared = np.maximum(high - low, 0).prod(-1)
    return np.nan_to_num(shared / (area(ghosts) + area(truth) - shared))


def collapsed(ghosts: np.ndarray) -> np.ndarray:
    """Which boxes have no width or height left, or are inside out."""
    return (ghosts[..., 2] <= ghosts[..., 0]) | (ghosts[..., 3] <= ghosts[..., 1])


@np.errstate(invalid="ignore")
def area_overflowed(ghosts: np.ndarray, dtypes: Dtypes) -> np.ndarray:
    """Which of Dx...x4 boxes have an area that their dtype cannot hold."""
    found = arithmetic.areas(dtypes, ghosts.reshape(len(dtypes), -1, 4)).reshape(ghosts.shape[:-1])
    wrapped = np.stack([np.full(found.shape[1:], "int" in dtype) for dtype in dtypes])
    wrapped &= found != area(np.trunc(ghosts))
    return (np.isinf(found) | wrapped) & ~collapsed(ghosts)
