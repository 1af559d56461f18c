"""What a precision report holds."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from explorer.diagnostics.precision.findings import Replay


@dataclass(frozen=True, eq=False, repr=False)
class PrecisionMeasures:
    """The true boxes of one output, and a `Replay` for each narrow dtype."""

    name: str
    image: np.ndarray  # uint8, before any normaliser
    boxes: np.ndarray  # xyxy
    labels: np.ndarray
    replays: dict[str, Replay]
    dtype: str  # the one that the pipeline's precision would bring, or else the worse half

    @property
    def advice(self) -> str:
        return self.replays[self.dtype].advice

    def table(self) -> tuple[list[list[str]], set[tuple[int, int]]]:
        """A heading and a row per step, and the cells where a dtype first goes wrong."""
        replays = list(self.replays.values())
        rows = [["Step", *self.replays]]
        for steps in zip(*(one.steps for one in replays), strict=True):
            rows.append([steps[0].step, *(str(s) if len(self.boxes) else "no box" for s in steps)])
        for earlier, row in reversed(list(pairwise(rows[1:] if len(self.boxes) else []))):
            row[1:] = [
                "as above" if a == b else b for a, b in zip(earlier[1:], row[1:], strict=True)
            ]
        marked = set()
        for kind in replays[0].points:
            found = [one.points[kind] for one in replays]
            marked |= {(len(rows), at) for at, one in enumerate(found, 1) if one.wrong_from}
            rows.append([kind, *map(str, found)])
        rows.append(["ids", *("; ".join(one.changes) or "unchanged" for one in replays)])
        for column, one in enumerate(replays, 1):
            if one.first_wrong is not None:
                marked.add((one.first_wrong + 1, column))
            if one.changes:
                marked.add((len(rows) - 1, column))
        return rows, marked
