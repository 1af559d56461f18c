"""Masks that are drawn on demand from a format's polygons and RLE."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from explorer.base.problems import Log, Problem
from explorer.base.wording import counted
from explorer.data.box_formats import to_xyxy
from explorer.data.box_table import BoxFrame
from explorer.data.pixels import encode_mask, encoding_for, turn_upright
from explorer.data.records import Encoded, MaskEncoding
from explorer.readers.files.text import declared_size
from explorer.readers.masks.scheme import MaskScheme
from explorer.readers.raw.options import LoadOptions
from explorer.readers.raw.raw_samples import Columns, Found, Painter


def _report_other_sizes(objects: Columns, frames: Sequence[BoxFrame], log: Log) -> None:
    """Reports each RLE whose size is not its image's."""
    for at in [at for at, shape in enumerate(objects.shapes) if type(shape) is dict]:
        frame = frames[int(np.searchsorted(objects.starts, at, side="right")) - 1]
        sides = objects.shapes[at].get("size")
        size = declared_size(*sides) if isinstance(sides, list) and len(sides) == 2 else None
        if size and size != (frame.height, frame.width):
            what = (
                f"an RLE is {size[1]}x{size[0]} but {frame.image} is {frame.width}x{frame.height}"
            )
            action = "resized to the image, while its box is as written"
            log.add("mask_size", frame.file, what, action, objects.rows[at], frame.image)


@dataclass
class DrawnMasks:
    scheme: MaskScheme
    encoding: MaskEncoding
    paint: Painter
    shapes: Sequence[Any]  # these four have an item for each object
    ids: np.ndarray
    rows: np.ndarray
    boxed: np.ndarray
    starts: np.ndarray
    frames: Sequence[BoxFrame]
    problems: list[Problem]
    # By image: the id and the box, as xyxy, of each object that lacks the outline of its class.
    unoutlined: Mapping[int, list[tuple[int, np.ndarray]]]

    @classmethod
    def of(
        cls,
        found: Found,
        objects: Columns,
        labels: np.ndarray,
        frames: Sequence[BoxFrame],
        options: LoadOptions,
        log: Log,
        gives_mask: bool,
    ) -> DrawnMasks | None:
        """Returns None if no object has a shape. The label -1 marks an area to ignore."""
        bare = np.flatnonzero([shape is None for shape in objects.shapes])
        if len(bare) == len(labels) or found.paint is None:
            return None
        kind, box_format = options.mask_kind, options.box_format or found.box_format or "xyxy"
        ids, names, each = labels + 1, found.classes, "label + 1"
        if kind == "instance":
            so_far = np.append(0, np.cumsum(objects.boxed))
            ids = so_far[1:] - np.repeat(so_far[objects.starts[:-1]], np.diff(objects.starts))
            ids = np.where(objects.boxed, ids, 0)
            names = [f"instance {id}" for id in range(1, ids.max() + 1)]
            each = "each image's objects count from 1"
        ignore_id = 255 if len(names) < 255 else -1
        why = f"Masks are drawn from the outlines: {each}, and 0 for background"
        if gives_mask:
            log.decide("masks", True, f"{why}; {ignore_id} means ignore.")
            log.decide("mask_kind", kind or "class", f"In the masks, {each}.", noted=False)
        _report_other_sizes(objects, frames, log)
        owners = np.searchsorted(objects.starts, bare, side="right") - 1
        for owner, first, count in zip(
            *np.unique(owners, return_index=True, return_counts=True), strict=True
        ):
            frame, row = frames[owner], objects.rows[bare[first]]
            what = f"{counted(count, 'object')} on {frame.image} with a box but no outline"
            log.add("missing_mask", frame.file, what, "left out of the mask", row, frame.image)
        ids = np.where(labels < 0, ignore_id, ids)
        unoutlined = defaultdict(list)
        has_outlines = np.isin(labels[bare], np.delete(labels, bare))
        for at, owner in zip(
            bare[has_outlines].tolist(), owners[has_outlines].tolist(), strict=True
        ):
            box = to_xyxy(
                objects.boxes[at], objects.fixed_formats[at] or box_format, *frames[owner][:2]
            )
            unoutlined[owner].append((int(ids[at]), box[0]))
        scheme = MaskScheme(dict(enumerate(["background", *names])), ignore_id)
        encoding, rows = encoding_for(min(0, ignore_id), ids.max()), np.array(objects.rows)
        parts = (objects.shapes, ids, rows, objects.boxed, objects.starts, frames, log.problems)
        return cls(scheme, encoding, found.paint, *parts, unoutlined)

    def encoded(self, position: int) -> Encoded:
        make = partial(self._draw, position)
        return Encoded(self.encoding, None, make, self.frames[position].orientation)

    def inspections(self, position: int) -> tuple[partial, ...]:
        return ()

    def object_masks(
        self, position: int, kept: np.ndarray, boxes: np.ndarray
    ) -> Iterator[np.ndarray]:
        span = np.arange(self.starts[position], self.starts[position + 1])
        for at in span[self.boxed[span]][kept]:
            inside = self._painted(position, [at]) != 0
            yield turn_upright(inside, self.frames[position].orientation)

    def _draw(self, position: int) -> bytes:
        span = range(self.starts[position], self.starts[position + 1])
        ids = self._painted(position, span)
        for id, box in self.unoutlined.get(position, ()):
            x0, y0, x1, y1 = np.nan_to_num(box).clip(0, max(ids.shape)).round().astype(int)
            # The object is somewhere in its box, unless the box only repeats an outline.
            if not (ids[y0:y1, x0:x1] == id).any():
                ids = ids.copy()
                window = ids[y0:y1, x0:x1]
                window[window == 0] = self.scheme.ignore_id
        return encode_mask(ids, self.encoding)

    def _painted(self, position: int, span: Sequence[int]) -> np.ndarray:
        frame = self.frames[position]

        def report(row: int, what: str) -> None:
            problem = Problem(
                "bad_shape", frame.file, row, what, "left out of the mask", frame.image
            )
            if problem not in self.problems:
                self.problems.append(problem)

        shapes = [
            (int(self.ids[i]), self.shapes[i], int(self.rows[i])) for i in span if self.shapes[i]
        ]
        return self.paint(shapes, frame.height, frame.width, report)
