"""Mean IoU and average precision, from tallies of single samples, so any subset can be scored."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

# As COCO evaluates.
LEAST_IOU, MOST_DETECTIONS, RECALLS = 0.5, 100, np.linspace(0, 1, 101)


class Objects(NamedTuple):
    """The true objects of one image. A detection within a crowd is neither right nor wrong."""

    boxes: np.ndarray  # Nx4 xyxy, in pixels
    labels: np.ndarray
    crowd: np.ndarray


class Detections(NamedTuple):
    boxes: np.ndarray  # Nx4 xyxy, in pixels
    scores: np.ndarray
    labels: np.ndarray


class Matches(NamedTuple):
    """One image's detections that count, and the labels of the objects that were to be found."""

    scores: np.ndarray
    labels: np.ndarray
    hits: np.ndarray
    wanted: np.ndarray


def count_pixels(truth: np.ndarray, predicted: np.ndarray, classes: int) -> np.ndarray:
    """Returns 3xC: each class's right, true and predicted pixels. A truth below 0 is ignored."""
    counts = truth >= 0
    truth, predicted = truth[counts], predicted[counts]
    parts = (truth[truth == predicted], truth, predicted)
    return np.stack([np.bincount(ids, minlength=classes)[:classes] for ids in parts])


def mean_iou(right: np.ndarray, true: np.ndarray, predicted: np.ndarray) -> float:
    """Averages over the classes that are in the truth or in the prediction."""
    union = true + predicted - right
    return float(np.mean(right[union > 0] / union[union > 0])) if union.any() else np.nan


def _overlaps(boxes: np.ndarray, objects: Objects) -> np.ndarray:
    """IoU by detection and object. With a crowd, it is the share of the detection within it."""
    ours, theirs = boxes.astype(float)[:, None], objects.boxes.astype(float)[None]
    sides = np.minimum(ours[..., 2:], theirs[..., 2:]) - np.maximum(ours[..., :2], theirs[..., :2])
    shared = sides.clip(0).prod(-1)
    own, other = ((xyxy[..., 2:] - xyxy[..., :2]).prod(-1) for xyxy in (ours, theirs))
    return shared / np.maximum(np.where(objects.crowd, own, own + other - shared), 1e-12)


def match_boxes(objects: Objects, found: Detections) -> Matches:
    """Gives each object to the most confident detection of its class that overlaps it enough."""
    order = np.argsort(-found.scores, kind="stable")
    boxes, scores, labels = (part[order] for part in found)
    ious = _overlaps(boxes, objects) * (labels[:, None] == objects.labels)
    counts, hits, is_free = np.ones(len(order), bool), np.zeros(len(order), bool), ~objects.crowd
    if len(order) > MOST_DETECTIONS:
        for label in np.unique(labels):
            counts[np.flatnonzero(labels == label)[MOST_DETECTIONS:]] = False
    for row in np.flatnonzero(counts & (ious >= LEAST_IOU).any(1)):
        open_ious = ious[row] * is_free
        if open_ious.max() >= LEAST_IOU:
            hits[row], is_free[open_ious.argmax()] = True, False
        elif (ious[row, objects.crowd] >= LEAST_IOU).any():
            counts[row] = False
    return Matches(scores[counts], labels[counts], hits[counts], objects.labels[~objects.crowd])


def box_precision(matches: Sequence[Matches]) -> float:
    """COCO's AP: the best precision from each of 101 recalls on, over the classes with objects."""
    scores, labels, hits, wanted = map(np.concatenate, zip(*matches, strict=True))
    order = np.argsort(-scores, kind="stable")
    labels, hits, means = labels[order], hits[order], []
    for label, count in zip(*np.unique(wanted, return_counts=True), strict=True):
        right = np.cumsum(hits[labels == label])
        best = np.maximum.accumulate((right / np.arange(1, len(right) + 1))[::-1])[::-1]
        means.append(np.append(best, 0)[np.searchsorted(right / count, RECALLS)].mean())
    return float(np.mean(means)) if means else np.nan


def label_precision(truth: np.ndarray, scores: np.ndarray) -> float:
    """Average precision of NxC scores, over the classes that some sample has."""
    means = []
    for has, own in zip(truth.T > 0.5, scores.T, strict=True):
        if has.any():
            # Each positive gets the precision of all that score at least as high, ties included.
            right, taken = (len(s) - np.searchsorted(np.sort(s), own[has]) for s in (own[has], own))
            means.append(np.mean(right / taken))
    return float(np.mean(means)) if means else np.nan
