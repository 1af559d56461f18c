"""Reads a record's mask with Pillow, so that the caller need not import TensorFlow."""

from __future__ import annotations

import os
from collections.abc import Sequence

import numpy as np

from explorer.base.problems import FileError
from explorer.base.progress import progress
from explorer.data.headers import opened
from explorer.data.pixels import look_up, pack_colours, turn_upright
from explorer.data.records import Store


def mask_ids(data: Store, position: int) -> np.ndarray | None:
    """The upright ids, or None where the mask is missing or damaged."""
    record = data.records[position]
    if (mask := record.mask) is None:
        return None
    try:
        source = mask.make() if mask.make else os.path.join(data.root or "", mask.path or "")
        with opened(source, mask.path or record.name) as image:
            by_colour = mask.encoding in ("binary", "colour")
            ids = np.asarray(image.convert("RGB") if by_colour else image)
    except FileError:
        return None
    table = dict(mask.recoding)
    if mask.encoding == "colour":
        ids = look_up(pack_colours(ids), table or data.mask_colours, data.ignore_id)
    elif mask.encoding == "int32":
        ids = np.ascontiguousarray(ids).view("<i4")
    ids = ids[..., 0] if ids.ndim == 3 else ids
    ids = ids >= 128 if mask.encoding == "binary" else ids
    ids = ids.astype(np.int32)
    if table and mask.encoding != "colour":
        ids += look_up(ids, {stored: id_ - stored for stored, id_ in table.items()}, 0)
    return turn_upright(ids, mask.orientation)


def mask_holds(data: Store, positions: Sequence[int], wanted: Sequence[int]) -> set[int]:
    """The positions whose mask holds one of the wanted ids."""
    masks = ((i, mask_ids(data, i)) for i in progress(positions if wanted else [], "Reading masks"))
    return {i for i, ids in masks if ids is not None and np.isin(ids, wanted).any()}
