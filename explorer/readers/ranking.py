"""Which reading of a dataset's raw box numbers is the likeliest."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING

import numpy as np

from explorer.base.problems import LoadError, Log, Problem
from explorer.data.box_formats import BOX_FORMATS
from explorer.data.box_table import AS_WRITTEN
from explorer.data.catalogue import Catalogue
from explorer.data.mask_pixels import mask_ids
from explorer.data.pixels import count_values
from explorer.readers.files.images import spread
from explorer.readers.raw.shapes import mask_bounds

if TYPE_CHECKING:
    from explorer.data.dataset import Dataset

_TIE = 0.03
_CLEARLY_BETTER = 0.25


@dataclass(frozen=True)
class Reading:
    """How well one format fits. Shares run from 0 to 1."""

    box_format: str
    score: float
    inside: float  # the share of boxes within their image
    positive: float  # the share with a positive size, and more than a speck in the corner
    mask_agreement: float | None  # mean IoU with the object under the box; None without masks
    boxes: int  # how many were judged
    same_as: tuple[str, ...] = ()  # plausible readings that the data cannot tell from this one

    def __str__(self) -> str:
        text = f"{self.box_format}: {self.inside:.0%} inside, {self.positive:.0%} of positive size"
        if self.mask_agreement is not None:
            text += f", {self.mask_agreement:.0%} agreement with the masks"
        return text + (f"; cannot be told from {', '.join(self.same_as)}" if self.same_as else "")


def _tightness(box: np.ndarray, ids: np.ndarray, not_objects: Sequence[int]) -> float:
    """IoU of a box with the bounds, in its surroundings, of the commonest id under it."""
    size = np.array(ids.shape[::-1])
    low, high = np.floor(box[:2]).clip(0, size), np.ceil(box[2:]).clip(0, size)
    if (high <= low).any():
        return 0.0
    (x0, y0), (x1, y1) = low.astype(int), high.astype(int)
    step = max(1, min(x1 - x0, y1 - y0) // 48)
    counts = count_values(ids[y0:y1:step, x0:x1:step])
    objects = [id for id in counts if id not in not_objects]
    if not objects:
        return 0.0
    left, top = max(0, x0 - (x1 - x0 + 1) // 2), max(0, y0 - (y1 - y0 + 1) // 2)
    around = ids[top : y1 + (y1 - y0 + 1) // 2 : step, left : x1 + (x1 - x0 + 1) // 2 : step]
    found = np.array(mask_bounds(around == max(objects, key=counts.__getitem__)))
    found = found * step + [left, top, left, top]
    both = (np.minimum(found[2:], box[2:]) - np.maximum(found[:2], box[:2])).clip(0).prod()
    return float(both / ((found[2:] - found[:2]).prod() + (box[2:] - box[:2]).prod() - both))


class _Evidence:
    """The raw boxes of samples from all over a dataset."""

    def __init__(self, data: Dataset, samples: int, masks: int) -> None:
        self._data, self._masks_wanted = data, masks
        self._records = records = Catalogue.of(data.records)
        table = records.table
        written = np.cumsum(np.append(0, table.formats == AS_WRITTEN))
        counts = np.diff(written[table.starts])[np.asarray(records.chosen, int)]
        self.positions = list(islice(spread(np.flatnonzero(counts).tolist()), samples))
        self._table = table.of_samples([records.chosen[i] for i in self.positions])
        self._masks: list[tuple[int, np.ndarray]] | None = None

    def geometry(self, box_format: str) -> tuple[np.ndarray, np.ndarray]:
        """For each finite box: whether it is inside, and whether it has a size."""
        boxes, sizes = self._table.corners(box_format)
        finite = np.isfinite(self._table.raw).all(axis=1)
        boxes, sizes = boxes[finite], np.tile(sizes[finite], 2)
        slack = np.maximum(1, 0.01 * sizes)
        inside = ((boxes >= -slack) & (boxes <= sizes + slack)).all(axis=1)
        speck = (boxes[:, 2:] <= 2).all(axis=1) & (sizes > 4).all(axis=1)
        has_size = (boxes[:, 2:] > boxes[:, :2]).all(axis=1) & ~speck
        if (points := self._table.columns.get("keypoints")) is not None:
            # The box of a single point has no size, and is right if it lies on its point.
            places, is_labelled = points[finite, :, :2], points[finite, :, 2] > 0
            within = (places >= boxes[:, None, :2] - 1) & (places <= boxes[:, None, 2:] + 1)
            has_size |= is_labelled.any(axis=1) & (within.all(axis=2) | ~is_labelled).all(axis=1)
        return inside, has_size

    def agreement(self, box_format: str) -> float | None:
        if self._masks is None:
            masked = (i for i, p in enumerate(self.positions) if self._records.entry(p).mask)
            read = (
                (i, mask_ids(self._data, self.positions[i]))
                for i in islice(masked, self._masks_wanted)
            )
            self._masks = [(i, ids) for i, ids in read if ids is not None]
        scores = [
            _tightness(box, ids, (0, self._data.ignore_id))
            for i, ids in self._masks
            for box in self._table.corners(box_format, slice(i, i + 1))[0][:8]
            if np.abs(box).max() < 1e9
        ]
        return float(np.mean(scores)) if scores else None


def rank_box_formats(data: Dataset, samples: int = 500, masks: int = 12) -> list[Reading]:
    """All eight readings, the likeliest first. Empty where no box was written as four numbers."""
    evidence = _Evidence(data, samples, masks)
    figures = {}
    for box_format in BOX_FORMATS:
        inside, positive = evidence.geometry(box_format)
        if not len(inside):
            return []
        sound = float(np.mean(inside & positive))
        agreement = evidence.agreement(box_format)
        score = sound if agreement is None else sound * (0.4 + 0.6 * agreement)
        figures[box_format] = (
            score,
            float(inside.mean()),
            float(positive.mean()),
            agreement,
            len(inside),
        )
    order = sorted(figures, key=lambda name: (-round(figures[name][0], 6), name != data.box_format))
    best = [name for name in order if figures[name][0] >= figures[order[0]][0] - _TIE]
    tied = best if figures[order[0]][0] > 0 else []
    return [
        Reading(name, *figures[name], tuple(n for n in tied if n != name) if name in tied else ())
        for name in order
    ]


def check_box_format(data: Dataset, log: Log, is_asked: bool) -> None:
    """Refuses boxes that are implausible in a format that was only assumed."""
    ranking = rank_box_formats(data, masks=4) if data.has_boxes else []
    if not ranking:
        return
    best, chosen = ranking[0], next(r for r in ranking if r.box_format == data.box_format)
    sound = min(best.inside, best.positive)
    by_geometry = sound - min(chosen.inside, chosen.positive) >= _CLEARLY_BETTER
    fit = best.mask_agreement or 0
    by_masks = fit > 0.7 and fit - (chosen.mask_agreement or 0) >= _CLEARLY_BETTER
    if sound >= 0.9 and (by_geometry or by_masks):
        message = (
            f"The boxes are implausible as {chosen}. Likelier is {best}. "
            f'Pass box_format="{best.box_format}" to read them that way.'
        )
        why = f"The boxes are implausible as {chosen.box_format}; {best.box_format} is likelier."
        log.decide("box_format", chosen.box_format, why)
        if not is_asked and not data.source_hint:
            remedy = f'If they are right, pass box_format="{chosen.box_format}".'
            log.withdraw("box_format")
            log.decide("box_format", None, why, [each.box_format for each in ranking])
            raise LoadError(f"{message} {remedy}", log.decisions)
        file = next(iter(data.annotation_files), data.records[0].name)
        what = f"the boxes are implausible as {chosen.box_format}; {best.box_format} is likelier"
        data.problems.insert(0, Problem("box_format", file, None, what, "read as they were asked"))
        log.warnings.append(message)
