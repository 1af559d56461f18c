"""What lies under the pointer, from the real arrays and not from the picture on screen."""

from __future__ import annotations

import numpy as np

from explorer.ui.frames import PicturePane
from explorer.ui.tiles import is_ignored

BOXES_LISTED = 3


def _exact(value: np.generic) -> str:
    """The shortest digits that tell this value from every other of its dtype."""
    if value.dtype.kind in "iu":
        return str(value)
    number = value if value.dtype.name in ("float16", "float32") else np.float32(value)
    return np.format_float_positional(number, trim="-")  # type: ignore[arg-type]


def read_out(pane: PicturePane, x: float, y: float) -> list[str]:
    picture, lines = pane.picture, []
    height, width = picture.values.shape[:2]
    if 0 <= x < width and 0 <= y < height:
        column, row = int(x), int(y)
        values = ", ".join(_exact(value) for value in picture.values[row, column])
        is_padding = picture.padding is not None and picture.padding[row, column]
        lines.append(f"x {column}, y {row}: {values}" + (" (padding)" if is_padding else ""))
        if picture.mask is not None:
            mask_id = int(picture.mask[row, column])
            name = "ignored" if is_ignored(picture, mask_id) else picture.palette.mask_name(mask_id)
            lines.append(f"mask {mask_id}" + ("" if name == str(mask_id) else f": {name}"))
    x0, y0, x1, y1 = pane.boxes.xyxy.T
    under = np.flatnonzero((x0 <= x) & (x <= x1) & (y0 <= y) & (y <= y1))
    smallest_first = under[np.argsort((x1[under] - x0[under]) * (y1[under] - y0[under]))]
    for position in smallest_first[:BOXES_LISTED]:
        style = pane.boxes.styles[position]
        # Adding 0 turns -0.0 into 0.0.
        corners = ", ".join(f"{round(edge, 2) + 0:.2f}" for edge in pane.boxes.xyxy[position])
        lines.append(f"{style.name} [{corners}] {style.note}".strip())
    if len(under) > BOXES_LISTED:
        lines.append(f"and {len(under) - BOXES_LISTED} more boxes")
    return lines
