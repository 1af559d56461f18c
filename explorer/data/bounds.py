"""The boxes of objects that were given without one, as Nx4 xyxy."""

from __future__ import annotations

import numpy as np


def of_keypoints(keypoints: np.ndarray) -> np.ndarray:
    """Over the labelled points. An object with none gets zeros."""
    labelled = keypoints[..., 2:] > 0
    low = keypoints[..., :2].min(axis=1, where=labelled, initial=np.inf)
    high = keypoints[..., :2].max(axis=1, where=labelled, initial=-np.inf)
    return np.where(labelled.any(axis=1), np.hstack([low, high]), 0)


def of_corners(corners: np.ndarray) -> np.ndarray:
    return np.hstack([corners.min(axis=1), corners.max(axis=1)])


def of_masks(masks: np.ndarray) -> np.ndarray:
    """An empty mask gets zeros."""
    columns, rows = masks.max(axis=1), masks.max(axis=2)
    low = [filled.argmax(axis=1) for filled in (columns, rows)]
    high = [filled.shape[1] - filled[:, ::-1].argmax(axis=1) for filled in (columns, rows)]
    return np.stack([*low, *high], axis=1) * rows.any(axis=1, keepdims=True)


def corners_of(boxes: np.ndarray) -> np.ndarray:
    """The boxes' own corners, clockwise from the top left."""
    return boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)
