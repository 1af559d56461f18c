"""Counts a mask's ids, and names them after a pipeline has changed them."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from explorer.drawing.palette import Palette

if TYPE_CHECKING:
    from explorer.data.dataset import Dataset
    from explorer.steps.spec import PipelineSpec


def count_ids(mask: np.ndarray) -> dict[int, int]:
    """The number of pixels of each id. Counting runs is many times faster than np.unique."""
    flat = mask.reshape(-1)
    if not flat.size:
        return {}
    starts = np.append(0, np.flatnonzero(flat[1:] != flat[:-1]) + 1)
    ids, places = np.unique(flat[starts], return_inverse=True)
    counts = np.bincount(places, np.diff(starts, append=flat.size)).astype(int)
    return dict(zip(ids.tolist(), counts.tolist(), strict=True))


def output_palette(pipeline: PipelineSpec, data: Dataset, training: bool = True) -> Palette:
    """The data's palette, with each mask class under the id that it has in the output."""
    # Imported on use: drawing a sample needs no TensorFlow.
    from explorer.engine.relabelling import relabel

    ids = list(data.mask_classes)
    relabelled = relabel(pipeline, np.array([ids]), data.ignore_id, training) if ids else None
    if relabelled is None:
        return Palette.of(data)
    new_ids = relabelled[0].tolist()
    ignore_id = data.ignore_id if pipeline.ignore_id is None else pipeline.ignore_id
    pairs = zip(ids, new_ids, strict=True)
    return Palette.of(data).remapped(
        {old: new for old, new in pairs if new != ignore_id or not new}
    )
