"""Running totals of a scan. They do not grow with the number of samples."""

from __future__ import annotations

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from explorer.diagnostics.precision import replay as boxes_in
from explorer.diagnostics.precision.arithmetic import changed_ids
from explorer.diagnostics.precision.findings import WRONG_IOU, WRONG_PIXELS
from explorer.diagnostics.scan.geometry import BoxOutcomes, RenderedMasks
from explorer.drawing.masks import count_ids
from explorer.drawing.palette import Palette
from explorer.runtime.core.objects import FATES

HALVES = ("float16", "bfloat16")
WORST_KEPT = 12
# A box at the edge can lose a fraction of a pixel to rounding alone.
WHOLE = 0.99
# The first and the last bin also take what lies beyond them.
SIZE_EDGES = 2 ** np.arange(-1, 14.01, 1 / 3)
ERROR_EDGES = 2 ** np.arange(-6, 7.01, 1 / 2)
PADDING_EDGES = np.linspace(0, 1, 21)


@dataclass(frozen=True)
class BoxCounts:
    """One class's boxes. `truncated` and `small` count only those that are not dropped."""

    name: str
    boxes: int
    dropped: int
    truncated: int
    small: int


@dataclass(frozen=True)
class PointCounts:
    """The labelled keypoints, and how many of them are lost."""

    points: int
    lost: int
    with_object: int  # lost because their object was dropped
    bare_objects: int  # objects that are kept, but have lost every point


@dataclass(frozen=True)
class MaskCounts:
    """One mask class, before and after the pipeline."""

    name: str
    samples: int  # whose mask has the class
    vanished: int  # of those, the samples whose output does not
    share_before: float  # of all pixels
    share_after: float


@dataclass(frozen=True, eq=False)
class HalfPrecision:
    """What one dtype would do to the boxes that are kept."""

    errors: np.ndarray  # counts between ERROR_EDGES
    changed_labels: dict[int, float]
    wrong: int = 0
    collapsed: int = 0
    area_overflowed: int = 0
    largest_error: float = 0.0
    lowest_iou: float = 1.0


def histogram(values: np.ndarray, edges: np.ndarray) -> np.ndarray:
    bins = np.searchsorted(edges[1:-1], values, side="right")
    return np.bincount(bins, minlength=len(edges) - 1)


class Tally:
    def __init__(self, palette: Palette, box_format: str, small: float, ignore_id: int) -> None:
        self.palette, self.box_format = palette, box_format
        self.small, self.ignore_id = small, ignore_id
        self.per_class: defaultdict[int, np.ndarray] = defaultdict(lambda: np.zeros(4, int))
        # Samples with the id, those that lose it, and its pixels before and after.
        self.per_mask_id: defaultdict[int, np.ndarray] = defaultdict(lambda: np.zeros(4, int))
        self.points = np.zeros(4, int)  # the fields of PointCounts
        self.reasons: Counter[str] = Counter()
        self.output_sizes: Counter[tuple[int, int]] = Counter()
        self.sizes_before = self.sizes_after = histogram(np.zeros(0), SIZE_EDGES)
        self.paddings, self.padding_sum = histogram(np.zeros(0), PADDING_EDGES), 0.0
        self.with_boxes = self.emptied = self.masks = 0
        none = HalfPrecision(histogram(np.zeros(0), ERROR_EDGES), {})
        self.halves = dict.fromkeys(HALVES, none)
        self._worst: dict[str, list[tuple[float, int]]] = {}

    def add_boxes(self, outcome: BoxOutcomes) -> None:
        before, after = outcome.tracks.boxes[0], outcome.tracks.boxes[-1]
        kept = outcome.fates == 0
        harms = {
            "dropped": ~kept,
            "truncated": kept & (outcome.visibility < WHOLE),
            "small": kept & ((after[:, 2:] - after[:, :2]).min(1) < self.small - 1e-7),
        }
        labels, rows = np.unique(outcome.labels, return_inverse=True)
        counts = [np.bincount(rows[which], minlength=len(labels)) for which in harms.values()]
        for label, row in zip(labels, np.stack([np.bincount(rows), *counts], 1), strict=True):
            self.per_class[int(label)] += row
        self.reasons.update(FATES[fate] for fate in outcome.fates[~kept].tolist())
        self.output_sizes.update(map(tuple, outcome.sizes.tolist()))
        self.sizes_before = self.sizes_before + histogram(boxes_in.area(before) ** 0.5, SIZE_EDGES)
        sizes_after = boxes_in.area(after[kept]) ** 0.5
        self.sizes_after = self.sizes_after + histogram(sizes_after, SIZE_EDGES)

        positions = outcome.positions
        had = np.bincount(outcome.owners, minlength=len(positions))
        emptied = (had > 0) & (outcome.boxes_out == 0)
        self.with_boxes += int((had > 0).sum())
        self.emptied += int(emptied.sum())
        self._rank("emptied", positions, had * emptied)
        for kind, which in harms.items():
            self._rank(kind, positions, np.bincount(outcome.owners, which, len(positions)))
        self._add_points(outcome, kept)
        if kept.any():
            self._add_halves(outcome, kept)

    def _add_points(self, outcome: BoxOutcomes, kept: np.ndarray) -> None:
        before, after = outcome.points.T
        lost, is_bare = before - after, kept & (before > 0) & (after == 0)
        self.points += [before.sum(), lost.sum(), before[~kept].sum(), is_bare.sum()]
        positions = outcome.positions
        self._rank("points", positions, np.bincount(outcome.owners, lost, len(positions)))

    def _add_halves(self, outcome: BoxOutcomes, kept: np.ndarray) -> None:
        *staged, sizes = outcome.tracks
        tracks = boxes_in.Tracks._make([*(part[:, kept] for part in staged), sizes[kept]])
        truth, ghosts, _ = boxes_in.replay(tracks, self.box_format, HALVES)
        truth, ghosts = truth[-1], ghosts[:, -1]
        errors, ious = boxes_in.distance(ghosts, truth), boxes_in.iou(ghosts, truth)
        too_large = boxes_in.area_overflowed(ghosts, HALVES)
        changed = changed_ids(HALVES, outcome.labels[kept])
        for d, (dtype, old) in enumerate(self.halves.items()):
            wrong = (errors[d] >= WRONG_PIXELS) | (ious[d] < WRONG_IOU)
            self.halves[dtype] = replace(
                old,
                errors=old.errors + histogram(errors[d], ERROR_EDGES),
                changed_labels=old.changed_labels | changed[d],
                wrong=old.wrong + int(wrong.sum()),
                collapsed=old.collapsed + int(boxes_in.collapsed(ghosts[d]).sum()),
                area_overflowed=old.area_overflowed + int(too_large[d].sum()),
                largest_error=max(old.largest_error, float(errors[d].max())),
                lowest_iou=min(old.lowest_iou, float(ious[d].min())),
            )
            loss = np.zeros(len(outcome.positions))
            np.maximum.at(loss, outcome.owners[kept][wrong], 1 - ious[d][wrong])
            self._rank(dtype, outcome.positions, loss)

    def add_padding(self, positions: Iterable[int], shares: np.ndarray) -> None:
        self.paddings = self.paddings + histogram(shares, PADDING_EDGES)
        self.padding_sum += float(shares.sum())
        self._rank("padding", positions, shares)

    def add_masks(self, position: int, rendered: RenderedMasks) -> None:
        assert rendered.mask_before is not None and rendered.mask_after is not None
        before, after = (
            count_ids(rendered.mask_before),
            count_ids(rendered.mask_after[rendered.real]),
        )
        # In a binary mask the ignore id, 0, is the background class too.
        ids = {*before, *after} - ({self.ignore_id} if self.ignore_id else set())
        for id_ in ids:
            pixels = [before.get(id_, 0), after.get(id_, 0)]
            self.per_mask_id[id_] += [id_ in before, id_ not in after, *pixels]
        self.masks += 1
        self._rank("vanished", [position], np.array([len(ids - set(after))]))

    def _rank(self, kind: str, positions: Iterable[int], scores: np.ndarray) -> None:
        new = [(-s, int(at)) for s, at in zip(scores.tolist(), positions, strict=True) if s > 0]
        if new:
            # A sample comes once for each of its views, and is ranked by the worst.
            ranked = sorted(self._worst.get(kind, []) + new, reverse=True)
            scores_at = {at: (score, at) for score, at in ranked}
            self._worst[kind] = heapq.nsmallest(WORST_KEPT, scores_at.values())

    def worst(self) -> dict[str, list[int]]:
        kinds = ("dropped", "truncated", "small", "emptied", "points", "padding", "vanished")
        found = [kind for kind in (*kinds, *HALVES) if kind in self._worst]
        return {kind: [position for _, position in self._worst[kind]] for kind in found}

    def classes(self) -> dict[int, BoxCounts]:
        return {
            label: BoxCounts(self.palette.box_name(label), *counts.tolist())
            for label, counts in sorted(self.per_class.items())
        }

    def mask_classes(self) -> dict[int, MaskCounts]:
        totals = np.maximum(sum(self.per_mask_id.values(), np.zeros(4, int))[2:], 1)
        return {
            id_: MaskCounts(
                self.palette.mask_name(id_), *row[:2].tolist(), *(row[2:] / totals).tolist()
            )
            for id_, row in sorted(self.per_mask_id.items())
        }
