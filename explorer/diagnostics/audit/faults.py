"""What a check found in one draw."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from explorer.diagnostics.audit.locating import ProbeMatch
from explorer.diagnostics.audit.running import DrawResult

# Each kind with its heading in the report, in the report's order.
HEADINGS = {
    "crash": "It crashes",
    "nan": "NaN or infinity",
    "box_drift": "Boxes have left their objects",
    "box_kept": "Boxes are kept for objects that were cropped away",
    "box_lost": "Visible objects have lost their boxes",
    "padding_rows": "Padding rows have become boxes",
    "label_changed": "Labels have changed",
    "mask_misaligned": "The mask is out of step with its image",
    "mask_blended": "Mask ids are blended",
    "mask_changed": "Mask ids have changed",
    "mask_invented": "Mask ids are invented",
    "keypoint_drift": "Keypoints have left their places",
    "keypoints_not_swapped": "Left and right keypoints are confused",
    "same_draws": "The same draws every epoch",
    "unchecked": "Could not check",
}


@dataclass(frozen=True, eq=False)
class Fault:
    kind: str
    message: str
    draw: DrawResult
    pixels: float | None = None
    # Of many faults, the one with the highest weight is shown, and then the most distant.
    weight: float = 0
    rows: list[int] = field(default_factory=list)  # the output rows that are wrong
    truth: np.ndarray | None = (
        None  # N x 4: where boxes belong; or a keypoint's place, and where it is
    )
    focus: np.ndarray | None = None  # the x, y to magnify
    match: ProbeMatch | None = None  # of several, the one that it was judged against
    changes: dict[float, float] = field(default_factory=dict)  # ids, from old to new


def number(value: float) -> str:
    """An id or a coordinate, without a needless fraction."""
    return f"{value:.2f}".rstrip("0").rstrip(".") if np.isfinite(value) else str(value)


def row_text(values: np.ndarray) -> str:
    return f"[{', '.join(number(float(value)) for value in values)}]"


def changes_text(changes: dict[float, float]) -> str:
    return ", ".join(f"{number(old)} became {number(new)}" for old, new in sorted(changes.items()))
