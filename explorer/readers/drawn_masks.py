"""Masks that are drawn on demand from a format's polygons and RLE."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from explorer.readers.boxes import Frame
from explorer.readers.drafts import Found, Painter
from explorer.readers.mask_scheme import MaskScheme
from explorer.readers.pixels import encode_mask, encoding_for
from explorer.readers.problems import Log, Problem, counted
from explorer.records import Encoded, MaskEncoding


@dataclass
class DrawnMasks:
    scheme: MaskScheme
    encoding: MaskEncoding
    paint: Painter
    shapes: Sequence[Sequence[tuple[int, Any, int]]]
    frames: Sequence[Frame]
    problems: list[Problem]

    @classmethod
    def of(
        cls,
        found: Found,
        frames: Sequence[Frame],
        positions: Mapping[int | str | None, int],
        log: Log,
    ) -> DrawnMasks | None:
        """None where no object has a shape."""
        ignore_id = 255 if len(found.classes) < 255 else -1
        ids = {None: ignore_id, **{label: position + 1 for label, position in positions.items()}}
        shapes = [
            [(ids[each.label], each.shape, each.row) for each in draft.objects if each.shape]
            for draft in found.drafts
        ]
        if not any(shapes) or found.paint is None:
            return None
        log.note(
            "Masks are drawn from the outlines: label + 1, and 0 for background; "
            f"{ignore_id} means ignore. masks=False leaves them out."
        )
        for draft, drawn in zip(found.drafts, shapes, strict=True):
            if bare := len(draft.objects) - len(drawn):
                row = next(each.row for each in draft.objects if not each.shape)
                what = f"{counted(bare, 'object')} on {draft.name} with a box but no outline"
                log.add("missing_mask", draft.source, what, "left out of the mask", row)
        ignores = any(value == -1 for drawn in shapes for value, _, _ in drawn)
        encoding = encoding_for(-1 if ignores else 0, len(found.classes))
        scheme = MaskScheme(dict(enumerate(["background", *found.classes])), ignore_id)
        return cls(scheme, encoding, found.paint, shapes, frames, log.problems)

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

        ids = self.paint(self.shapes[position], frame.height, frame.width, report)
        return encode_mask(ids, self.encoding)
