"""Masks that are drawn on demand from a format's polygons and RLE."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from explorer.base.problems import Log, Problem
from explorer.base.wording import counted
from explorer.data.box_table import BoxFrame
from explorer.data.pixels import encode_mask, encoding_for
from explorer.data.records import Encoded, MaskEncoding
from explorer.readers.draft.drafts import Columns, Found, Painter
from explorer.readers.masks.scheme import MaskScheme


@dataclass
class DrawnMasks:
    scheme: MaskScheme
    encoding: MaskEncoding
    paint: Painter
    shapes: Sequence[Any]  # these three have an item for each object
    ids: np.ndarray
    rows: np.ndarray
    starts: np.ndarray
    frames: Sequence[BoxFrame]
    problems: list[Problem]

    @classmethod
    def of(
        cls,
        found: Found,
        objects: Columns,
        labels: np.ndarray,
        frames: Sequence[BoxFrame],
        log: Log,
    ) -> DrawnMasks | None:
        """None where no object has a shape. The label -1 marks an area to ignore."""
        bare = np.flatnonzero([shape is None for shape in objects.shapes])
        if len(bare) == len(labels) or found.paint is None:
            return None
        ignore_id = 255 if len(found.classes) < 255 else -1
        log.note(
            "Masks are drawn from the outlines: label + 1, and 0 for background; "
            f"{ignore_id} means ignore. masks=False leaves them out."
        )
        owners = np.searchsorted(objects.starts, bare, side="right") - 1
        for owner, first, count in zip(
            *np.unique(owners, return_index=True, return_counts=True), strict=True
        ):
            frame, row = frames[owner], objects.rows[bare[first]]
            what = f"{counted(count, 'object')} on {frame.image} with a box but no outline"
            log.add("missing_mask", frame.file, what, "left out of the mask", row)
        ids = np.where(labels < 0, ignore_id, labels + 1)
        scheme = MaskScheme(dict(enumerate(["background", *found.classes])), ignore_id)
        encoding, rows = encoding_for(ids.min(), ids.max()), np.array(objects.rows)
        parts = (objects.shapes, ids, rows, objects.starts, frames, log.problems)
        return cls(scheme, encoding, found.paint, *parts)

    def encoded(self, position: int) -> Encoded:
        make = partial(self._draw, position)
        return Encoded(self.encoding, None, make, self.frames[position].orientation)

    def inspections(self, position: int) -> tuple[partial, ...]:
        return ()

    def _draw(self, position: int) -> bytes:
        frame = self.frames[position]

        def report(row: int, what: str) -> None:
            problem = Problem("bad_shape", frame.file, row, what, "left out of the mask")
            if problem not in self.problems:
                self.problems.append(problem)

        span = range(self.starts[position], self.starts[position + 1])
        shapes = [
            (int(self.ids[i]), self.shapes[i], int(self.rows[i])) for i in span if self.shapes[i]
        ]
        return encode_mask(self.paint(shapes, frame.height, frame.width, report), self.encoding)
