"""The objects of all samples as one table of boxes."""

from __future__ import annotations

from itertools import chain

import numpy as np

from explorer.data.box_formats import BOX_FORMATS
from explorer.data.box_table import AS_WRITTEN, BoxFrame, BoxTable
from explorer.readers.raw.options import LoadOptions
from explorer.readers.raw.raw_samples import Columns, Found

_OFFSETS = {"minima": (-1, -1, 0, 0), "all": (-1, -1, -1, -1)}


def box_table(
    objects: Columns, labels: np.ndarray, frames: list[BoxFrame], found: Found, options: LoadOptions
) -> BoxTable:
    boxed = objects.boxed
    codes: dict[str | None, int] = {name: code for code, name in enumerate(BOX_FORMATS)}
    codes[None] = AS_WRITTEN
    numbers = chain.from_iterable(filter(None, objects.boxes))
    flag_sets = set(objects.flags)

    def flagged(name: str) -> np.ndarray:
        having = {flags for flags in flag_sets if name in flags}
        return np.fromiter(map(having.__contains__, objects.flags), bool)[boxed]

    return BoxTable(
        raw=np.fromiter(numbers, np.float64, 4 * boxed.sum()).reshape(-1, 4),
        formats=np.fromiter(map(codes.get, objects.fixed_formats), np.int8)[boxed],
        labels=labels[boxed],
        rows=np.array(objects.rows, np.int64)[boxed],
        flags={name: flagged(name) for name in found.flag_names},
        starts=np.append(0, np.cumsum(boxed))[objects.starts],
        frames=frames,
        offset=_OFFSETS.get(options.voc_offset or "", (0, 0, 0, 0)),
    )
