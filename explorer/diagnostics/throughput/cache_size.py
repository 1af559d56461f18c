"""How much the cache would hold, from the sizes that loading noted. Nothing is decoded."""

from __future__ import annotations

import math
from collections import Counter
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from explorer.data.catalogue import Catalogue
from explorer.data.dataset import Dataset
from explorer.engine.arrays import data_schema
from explorer.runtime.loading.decode import mask_dtype
from explorer.runtime.loading.header import choose_splits
from explorer.runtime.loading.options import resolve_options
from explorer.steps.base import Step, walk
from explorer.steps.geometry import Resize, ResizeShorter, Shrink
from explorer.steps.spec import PipelineSpec

# Shrink is suggested with room to zoom in by this much, and where it leaves at most this share.
ZOOM_ROOM, WORTHWHILE_SHARE = 1.5, 0.5


class Holdings(NamedTuple):
    """The images of the split that trains."""

    split: str | None
    sizes_hw: np.ndarray  # each size once
    counts: np.ndarray  # how many images have it
    pixel_bytes: int  # of all planes, for each pixel of the image
    shrunk_pixel_bytes: int

    @property
    def images(self) -> int:
        return int(self.counts.sum())

    def cache_bytes(self, max_side: int | None = None) -> int:
        """With `max_side`, after such a Shrink."""
        if max_side is None:
            return int(self.sizes_hw.prod(1) @ self.counts) * self.pixel_bytes
        factors = np.minimum(max_side / self.sizes_hw.max(1, keepdims=True), 1)
        sizes = np.maximum(np.floor(self.sizes_hw * factors + 0.5), 1).astype(np.int64)
        return int(sizes.prod(1) @ self.counts) * self.shrunk_pixel_bytes


_holdings: WeakKeyDictionary[Dataset, Holdings | None] = WeakKeyDictionary()


def holdings_of(data: Dataset) -> Holdings | None:
    """None where no split trains, or where only the start of a stream is known."""
    if data not in _holdings:
        _holdings[data] = None if data.source_hint else _count(data)
    return _holdings[data]


def _count(data: Dataset) -> Holdings | None:
    names = [*data.splits, *[None] * bool(data.split_range(None))]
    options = resolve_options(PipelineSpec().to_dict())
    try:
        (split,) = choose_splits({"splits": [{"name": name} for name in names]}, options)
    except ValueError:
        return None
    entry = Catalogue.of(data.records).entry
    sizes = Counter((e.height, e.width) for e in map(entry, data.split_range(split["name"])))
    return Holdings(
        split["name"],
        np.array(list(sizes), np.int64).reshape(-1, 2),
        np.array(list(sizes.values()), np.int64),
        *pixel_bytes(data),
    )


def pixel_bytes(data: Dataset) -> tuple[int, int]:
    """Of all planes, for each pixel of the image: as decoded, and after Shrink."""
    decoded = shrunk = 0
    for plane in data_schema(data).planes:
        width = np.dtype(plane.dtype).itemsize
        if plane.name == "mask":  # one dtype serves the files of all splits
            masks = (e.mask for e in map(Catalogue.of(data.records).entry, range(len(data))))
            width = mask_dtype([mask.encoding if mask else "missing" for mask in masks]).size
        elif plane.name not in data.plane_forms:  # object masks: one id for each pixel
            width = 1
        is_image = plane.name == "image" or plane.name.startswith("paired/")
        values = plane.channels * plane.zoom**2
        decoded += values * width
        shrunk += values * (width if not is_image else 4 if data.value_range else 1)
    return decoded, shrunk


def shrink_side(pipeline: PipelineSpec, training: bool = True) -> int | None:
    shrinks = (s for s in pipeline.steps if isinstance(s, Shrink) and s.runs(training))
    return next((step.max_side for step in shrinks), None)


def _needed_side(step: Step, aspect: float) -> float | None:
    """The longer side from which the step would not have to enlarge a whole image."""
    if isinstance(step, ResizeShorter):
        return (step.largest or step.size) * aspect
    sides = [getattr(step, name, None) or 0 for name in ("height", "width")]
    if step.effect not in ("scale", "tile") or not max(sides):
        return None
    fits_inside = isinstance(step, Resize) and step.fit in ("pad", "inside")
    return max(sides) * (1 if fits_inside else aspect)


def suggest_shrink(pipeline: PipelineSpec, data: Dataset) -> int | None:
    """A side for Shrink, if the recipe begins by scaling much larger images to a fixed size.

    A recipe that cuts pixels out first would show other things after Shrink, and gets None.
    """
    holdings = holdings_of(data)
    if holdings is None or not holdings.images or shrink_side(pipeline):
        return None
    running = walk(step for step in pipeline.steps if step.runs(True))
    steps = (step for step in running if step.enabled and step.stage == "geometry")
    sizing = (s for s in steps if s.effect in ("scale", "tile") or getattr(s, "height", None))
    first = next(sizing, None)
    aspects = holdings.sizes_hw.max(1) / holdings.sizes_hw.min(1)
    usual_aspect = float(np.exp(np.average(np.log(aspects), weights=holdings.counts)))
    if first is None or (needed := _needed_side(first, usual_aspect)) is None:
        return None
    side = math.ceil(needed * ZOOM_ROOM / 100) * 100
    is_worthwhile = holdings.cache_bytes(side) <= holdings.cache_bytes() * WORTHWHILE_SHARE
    return side if is_worthwhile else None
