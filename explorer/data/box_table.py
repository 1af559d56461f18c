"""All of a dataset's boxes in one table: the numbers as written, and the boxes after cleaning."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from explorer.base.problems import Problem
from explorer.data.box_formats import BOX_FORMATS, to_xyxy

# An overshoot below this many pixels is rounding in the file, not a fault.
ROUNDING = 0.1
BOX_PROBLEMS = {
    "box_nan": ("is not four finite numbers", "left out"),
    "box_empty": ("has no area", "left out"),
    "box_outside": ("lies outside the image", "left out"),
    "box_inverted": ("has its corners the wrong way round", "swapped them"),
    "box_clipped": ("reaches outside the image", "clipped"),
    "box_duplicate": ("repeats an earlier box of the same class", "left out"),
}
AS_WRITTEN = -1


class BoxFrame(NamedTuple):
    """The picture that one sample's coordinates refer to."""

    height: int
    width: int
    orientation: int  # the EXIF turn that is still to be applied to them
    file: str
    image: str


@dataclass(frozen=True)
class BoxTable:
    raw: np.ndarray  # Nx4 float64
    formats: np.ndarray  # AS_WRITTEN, or the position in BOX_FORMATS of a shape's bounds
    labels: np.ndarray
    rows: np.ndarray
    flags: Mapping[str, np.ndarray]
    starts: np.ndarray  # sample i has the boxes from starts[i] to starts[i + 1]
    frames: Sequence[BoxFrame]
    offset: tuple[int, int, int, int] = (0, 0, 0, 0)  # added to corners that count from 1
    # Upright "keypoints" (zeros where unlabelled) and "corners" (NaN where there are none).
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)
    # Objects with masks of their own may share a box and still differ.
    may_repeat: bool = False

    def written(self, sample: int) -> np.ndarray:
        span = slice(self.starts[sample], self.starts[sample + 1])
        return self.raw[span][self.formats[span] == AS_WRITTEN]

    def of_samples(self, samples: Sequence[int]) -> BoxTable:
        """The written boxes of some samples."""
        spans = [np.arange(self.starts[i], self.starts[i + 1]) for i in samples]
        spans = [span[self.formats[span] == AS_WRITTEN] for span in spans]
        at = np.concatenate([np.zeros(0, int), *spans])
        return replace(
            self,
            raw=self.raw[at],
            formats=self.formats[at],
            labels=self.labels[at],
            rows=self.rows[at],
            flags={name: values[at] for name, values in self.flags.items()},
            columns={name: values[at] for name, values in self.columns.items()},
            starts=np.cumsum([0, *map(len, spans)]),
            frames=[self.frames[i] for i in samples],
        )

    def corners(self, box_format: str, span: slice = slice(None)) -> tuple[np.ndarray, np.ndarray]:
        """Upright, unclipped corners for a run of samples, and each one's image (width, height)."""
        first, last, _ = span.indices(len(self.frames))
        part = slice(self.starts[first], self.starts[last])
        frames = np.array([frame[:3] for frame in self.frames[span]], np.int32).reshape(-1, 3)
        height, width, turn = np.repeat(frames, np.diff(self.starts[first : last + 1]), axis=0).T
        raw, formats = self.raw[part], self.formats[part]
        boxes = to_xyxy(raw, box_format, height, width) + self.offset
        for code in np.unique(formats[formats != AS_WRITTEN]):
            own = formats == code
            boxes[own] = to_xyxy(raw[own], BOX_FORMATS[code], height[own], width[own])
        sizes = np.stack([width, height], axis=1)
        swap = turn > 4
        boxes[swap], sizes[swap] = boxes[swap][:, [1, 0, 3, 2]], sizes[swap][:, ::-1]
        for axis, turns in enumerate([(2, 3, 6, 7), (3, 4, 7, 8)]):
            mirror = np.isin(turn, turns)
            boxes[mirror, axis::2] = sizes[mirror, axis, None] - boxes[mirror, axis::2][:, ::-1]
        return boxes, sizes


class Cleaned(NamedTuple):
    boxes: np.ndarray  # Nx4 float32, a row for each row of the table
    kept: np.ndarray
    problems: list[Problem]


def _repeats(boxes: np.ndarray, owners: np.ndarray, table: BoxTable) -> np.ndarray:
    columns = [owners, table.labels, *table.flags.values(), *(boxes + 0).view(np.int32).T]
    for values in table.columns.values():
        columns += list(values.reshape(len(boxes), -1).view(np.int32).T)
    # A hash picks the few candidates, so that the exact comparison need not sort the whole table.
    hashes = np.zeros(len(boxes), np.int64)
    for column in columns:
        hashes = hashes * 1_000_003 + column
    ordered = np.sort(hashes)
    suspects = np.flatnonzero(np.isin(hashes, ordered[1:][ordered[1:] == ordered[:-1]]))
    rows = np.stack([column[suspects] for column in columns], axis=1)
    repeats = np.zeros(len(boxes), bool)
    repeats[suspects] = True
    repeats[suspects[np.unique(rows, axis=0, return_index=True)[1]]] = False
    return repeats


def clean(table: BoxTable, box_format: str) -> Cleaned:
    corners, sizes = table.corners(box_format)
    if not len(corners):
        return Cleaned(np.zeros((0, 4), np.float32), np.zeros(0, bool), [])
    finite = np.isfinite(corners).all(axis=1)
    corners[~finite] = 0
    inverted = (corners[:, 2:] < corners[:, :2]).any(axis=1)
    low = np.minimum(corners[:, :2], corners[:, 2:])
    high = np.maximum(corners[:, :2], corners[:, 2:])
    empty = (low == high).any(axis=1)
    overshoots = ((low < -ROUNDING) | (high > sizes + ROUNDING)).any(axis=1)
    boxes = np.concatenate([low.clip(0, sizes), high.clip(0, sizes)], axis=1, dtype=np.float32)
    visible = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
    if (points := table.columns.get("keypoints")) is not None:
        inside = ((points[..., :2] >= 0) & (points[..., :2] <= sizes[:, None])).all(axis=2)
        visible |= finite & (inside & (points[..., 2] > 0)).any(axis=1)
    owners = np.repeat(np.arange(len(table.frames)), np.diff(table.starts))
    repeats = visible & (not table.may_repeat and _repeats(boxes, owners, table))
    kept = np.asarray(visible & ~repeats)
    if (oriented := table.columns.get("corners")) is not None:
        overshoots &= ~kept | np.isnan(oriented[:, 0, 0])  # corners are never clipped
    faults = {
        "box_nan": ~finite,
        "box_empty": finite & ~visible & (empty | ~overshoots),
        "box_outside": ~visible & ~empty & overshoots,
        "box_inverted": kept & inverted,
        "box_clipped": kept & overshoots,
        "box_duplicate": repeats,
    }
    found = sorted((int(at), kind) for kind, hit in faults.items() for at in np.flatnonzero(hit))
    problems = [_problem(table, at, table.frames[owners[at]], kind) for at, kind in found]
    return Cleaned(boxes, kept, problems)


def _problem(table: BoxTable, at: int, frame: BoxFrame, kind: str) -> Problem:
    fault, action = BOX_PROBLEMS[kind]
    numbers = ", ".join(f"{value:g}" for value in table.raw[at].tolist())
    what = f"box [{numbers}] on {frame.image} ({frame.width}x{frame.height}) {fault}"
    row = int(table.rows[at]) or None
    return Problem(kind, frame.file or frame.image, row, what, action, frame.image)
