"""How much the cache would hold, from the sizes that loading noted. Nothing is decoded."""

from __future__ import annotations

import math
from collections import Counter
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from explorer.data.catalogue import Catalogue
from explorer.data.dataset import Dataset
from explorer.data.kinds import is_image
from explorer.data.schema import REGIONS
from explorer.engine.training_split import training_positions
from explorer.runtime.loading.decode import mask_dtype
from explorer.steps.base import Step, walk
from explorer.steps.geometry import Resize, ResizeShorter, Shrink
from explorer.steps.spec import PipelineSpec

# Shrink is suggested with room to zoom in by this much, and where it leaves at most this share.
ZOOM_ROOM, WORTHWHILE_SHARE = 1.5, 0.5


class CacheContents(NamedTuple):
    """The sizes of the training split's images, which a cache would hold."""

    split: str | None
    sizes_hw: np.ndarray  # each size once
    counts: np.ndarray  # how many images have it
    pixel_bytes: int  # of all planes, for each pixel of the image
    shrunk_pixel_bytes: int

    @property
    def images(self) -> int:
        return int(self.counts.sum())

    def cache_bytes(self, max_side: int | None = None) -> int:
        """Returns the size of the cache; with `max_side`, its size after `Shrink(max_side)`."""
        if max_side is None:
            return int(self.sizes_hw.prod(1) @ self.counts) * self.pixel_bytes
        factors = np.minimum(max_side / self.sizes_hw.max(1, keepdims=True), 1)
        sizes = np.maximum(np.floor(self.sizes_hw * factors + 0.5), 1).astype(np.int64)
        return int(sizes.prod(1) @ self.counts) * self.shrunk_pixel_bytes


_contents: WeakKeyDictionary[Dataset, CacheContents | None] = WeakKeyDictionary()


def holdings_of(data: Dataset) -> CacheContents | None:
    """Returns None if there is no training split, or only a tf.data source's first samples."""
    if data not in _contents:
        _contents[data] = None if data.source_hint else _count(data)
    return _contents[data]


def _count(data: Dataset) -> CacheContents | None:
    if not (positions := training_positions(data)):
        return None
    entry = Catalogue.of(data.records).entry
    sizes = Counter((e.height, e.width) for e in map(entry, positions))
    return CacheContents(
        entry(positions[0]).split,
        np.array(list(sizes), np.int64).reshape(-1, 2),
        np.array(list(sizes.values()), np.int64),
        *pixel_bytes(data),
    )


def pixel_bytes(data: Dataset) -> tuple[int, int]:
    """Returns the bytes that all planes take for each image pixel: decoded, and after Shrink."""
    decoded = shrunk = 0
    for plane in data.schema.planes:
        width = np.dtype(plane.dtype).itemsize
        if plane.name == "mask":  # one dtype serves the files of all splits
            masks = (e.mask for e in map(Catalogue.of(data.records).entry, range(len(data))))
            width = mask_dtype(
                [*{mask.full_encoding if mask else "missing" for mask in masks}]
            ).size
        elif plane == REGIONS:  # object masks: one id for each pixel
            width = 1
        values = plane.channels * plane.zoom**2
        decoded += values * width
        shrunk += values * (width if not is_image(plane.name) else 4 if data.value_range else 1)
    return decoded, shrunk


def shrink_side(pipeline: PipelineSpec, training: bool = True) -> int | None:
    shrinks = (s for s in pipeline.steps if isinstance(s, Shrink) and s.runs(training))
    return next((step.max_side for step in shrinks), None)


def _needed_side(step: Step, aspect: float) -> float | None:
    """Returns how long an image's longer side must be for the step not to enlarge it."""
    if isinstance(step, ResizeShorter):
        return (step.largest or step.size) * aspect
    sides = [getattr(step, name, None) or 0 for name in ("height", "width")]
    if step.effect not in ("scale", "piece") or not max(sides):
        return None
    fits_inside = isinstance(step, Resize) and step.fit in ("pad", "inside")
    return max(sides) * (1 if fits_inside else aspect)


def suggest_shrink(pipeline: PipelineSpec, data: Dataset) -> int | None:
    """Returns a side for Shrink, if the recipe first scales much larger images to a fixed size.

    A recipe that cuts pixels out first would show other things after Shrink, and gets None.
    """
    contents = holdings_of(data)
    if contents is None or not contents.images or shrink_side(pipeline):
        return None
    running = walk(step for step in pipeline.steps if step.runs(True))
    steps = (step for step in running if step.enabled and step.stage == "geometry")
    sizing = (s for s in steps if s.effect in ("scale", "piece") or getattr(s, "height", None))
    first = next(sizing, None)
    aspects = contents.sizes_hw.max(1) / contents.sizes_hw.min(1)
    usual_aspect = float(np.exp(np.average(np.log(aspects), weights=contents.counts)))
    if first is None or (needed := _needed_side(first, usual_aspect)) is None:
        return None
    side = math.ceil(needed * ZOOM_ROOM / 100) * 100
    is_worthwhile = contents.cache_bytes(side) <= contents.cache_bytes() * WORTHWHILE_SHARE
    return side if is_worthwhile else None
