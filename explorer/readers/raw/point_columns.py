"""Every object's keypoints and corners as arrays, in upright pixels."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from explorer.base.limits import MAX_KEYPOINT_SLOTS
from explorer.base.problems import LoadError, Log
from explorer.base.wording import counted
from explorer.data.box_table import BoxFrame
from explorer.readers.raw.raw_samples import Columns, Found

_FARTHEST = 1e9  # keeps a damaged number finite in float32


class PointColumns(NamedTuple):
    columns: dict[str, np.ndarray]  # a row for each object
    keypoint_names: list[str]


def _upright(points: np.ndarray, frames: np.ndarray, relative: bool) -> np.ndarray:
    """Turns NxKx2 points upright.

    `frames` has the height, width and EXIF orientation of each row.
    """
    sizes, turn = frames[:, None, 1::-1].astype(np.float32), frames[:, 2]
    points = points * sizes if relative else points.copy()
    swap = turn > 4
    points[swap], sizes[swap] = points[swap][..., ::-1], sizes[swap][..., ::-1]
    for axis, turns in enumerate([(2, 3, 6, 7), (3, 4, 7, 8)]):
        mirror = np.isin(turn, turns)
        points[mirror, :, axis] = sizes[mirror, :, axis] - points[mirror, :, axis]
    return points


def _names(found: Found, kinds: Counter[tuple[tuple[str, ...], int]]) -> tuple[list[str], int]:
    """All names, and how many points an object has where the file does not name them."""
    names = [*found.keypoint_names, *(name for named, _ in kinds for name in named)]
    names = list(dict.fromkeys(names))
    unnamed = [length // 3 for (named, length), _ in kinds.most_common() if not named]
    count = found.keypoint_count or next(iter(unnamed), 0)
    return names + [str(at) for at in range(len(names), count)], count


def _keypoints(
    found: Found, objects: Columns, frames: Sequence[BoxFrame], owners: np.ndarray, log: Log
) -> tuple[np.ndarray, list[str]]:
    alike = defaultdict(list)
    for at, points in enumerate(objects.points):
        if points and points.keypoints:
            alike[points.names, len(points.keypoints)].append(at)
    names, count = _names(found, Counter({kind: len(rows) for kind, rows in alike.items()}))
    if len(names) * len(owners) > MAX_KEYPOINT_SLOTS:
        raise LoadError(
            f"{len(owners):,} objects of {len(names):,} keypoints are above the limit of "
            f"{MAX_KEYPOINT_SLOTS:,} keypoints. Load a part, or pass keypoints=False."
        )
    table = np.zeros((len(owners), len(names), 3), np.float32)
    slots = {name: slot for slot, name in enumerate(names)}
    for (named, length), rows in alike.items():
        own = [slots[name] for name in named] or list(range(count))
        if length == 3 * len(own):
            with np.errstate(over="ignore"):
                values = np.array([objects.points[at].keypoints for at in rows], np.float32)
            table[np.ix_(rows, own)] = values.reshape(len(rows), -1, 3)
            continue
        for at in rows:
            frame, action = frames[owners[at]], "kept without keypoints"
            has = f"{length} numbers" if length % 3 else counted(length // 3, "keypoint")
            what = f"an object on {frame.image} has {has}, not {counted(len(own), 'keypoint')}"
            log.add("keypoint_count", frame.file, what, action, objects.rows[at], frame.image)
    broken = ~np.isfinite(table).all(axis=2)
    for at in np.flatnonzero((broken & (table[..., 2] != 0)).any(axis=1)).tolist():
        frame, what = frames[owners[at]], "a keypoint is not a finite number"
        log.add("bad_shape", frame.file, what, "taken as unlabelled", objects.rows[at], frame.image)
    table[broken] = 0
    return table, names


def point_columns(
    found: Found, objects: Columns, frames: Sequence[BoxFrame], with_keypoints: bool, log: Log
) -> PointColumns:
    if not any(objects.points):
        return PointColumns({}, [])
    owners = np.repeat(np.arange(len(frames)), np.diff(objects.starts))
    own_frames = np.array([frame[:3] for frame in frames])[owners]
    columns: dict[str, np.ndarray] = {}
    names: list[str] = []
    if any(points and points.keypoints for points in objects.points):
        if with_keypoints:
            table, names = _keypoints(found, objects, frames, owners, log)
            table[..., :2] = _upright(table[..., :2], own_frames, found.relative_points)
            table[table[..., 2] <= 0] = 0
            columns = {"keypoints": table} if names else {}
            why = f"Each object has {counted(len(names), 'keypoint')}."
            log.decide("keypoints", None, why, noted=False)
        else:
            log.decide("keypoints", False, "The keypoints are left out.", noted=False)
    if rows := [at for at, points in enumerate(objects.points) if points and points.corners]:
        table = np.full((len(owners), 4, 2), np.nan, np.float32)
        written = np.reshape([objects.points[at].corners for at in rows], (-1, 4, 2))
        table[rows] = written.clip(-_FARTHEST, _FARTHEST)
        columns["corners"] = _upright(table, own_frames, found.relative_points)
    return PointColumns(columns, names)
