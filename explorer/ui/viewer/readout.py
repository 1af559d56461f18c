"""What lies under the pointer, from the real arrays and not from the picture on screen."""

from __future__ import annotations

import numpy as np

from explorer.base.wording import printable
from explorer.drawing.shapes import Shape
from explorer.ui.viewer.frames import PicturePane
from explorer.ui.viewer.tiles import is_ignored

BOXES_LISTED = 3


def _exact(value: np.generic) -> str:
    """The shortest digits that tell this value from every other of its dtype."""
    if value.dtype.kind in "iu":
        return str(value)
    number = value if value.dtype.name in ("float16", "float32") else np.float32(value)
    return np.format_float_positional(number, trim="-")  # type: ignore[arg-type]


def _distance(shape: Shape, x: float, y: float) -> float:
    """To the nearest of its points, or 0 within a convex outline."""
    across, down = (shape.points.astype(float) + shape.shift - (x, y)).T
    if len(across) > 2:
        turns = across * np.roll(down, 1) - down * np.roll(across, 1)
        if (turns > 0).all() or (turns < 0).all():
            return 0
    return float(np.hypot(across, down).min())


def _shape_lines(pane: PicturePane, x: float, y: float, reach: float) -> list[str]:
    found = [(_distance(shape, x, y), shape) for shape in pane.shapes if shape.about]
    near = sorted((pair for pair in found if pair[0] <= reach), key=lambda pair: pair[0])
    return [
        f"{printable(shape.about)}: "
        + " ".join(f"({_exact(x)}, {_exact(y)})" for x, y in shape.points)
        for _, shape in near[:BOXES_LISTED]
    ]


def read_out(pane: PicturePane, x: float, y: float, reach: float = 0) -> list[str]:
    """`reach` is how far away a point may be, in the picture's pixels."""
    picture, lines = pane.picture, []
    height, width = picture.values.shape[:2]
    if 0 <= x < width and 0 <= y < height:
        column, row = int(x), int(y)
        values = ", ".join(_exact(value) for value in np.atleast_1d(picture.values[row, column]))
        is_padding = picture.padding is not None and picture.padding[row, column]
        lines.append(f"x {column}, y {row}: {values}" + (" (padding)" if is_padding else ""))
        if picture.mask is not None:
            mask_id = int(picture.mask[row, column])
            name = "ignored" if is_ignored(picture, mask_id) else picture.palette.mask_name(mask_id)
            lines.append(f"mask {mask_id}" + ("" if name == str(mask_id) else f": {name}"))
        if picture.object_masks is not None:
            for owner in np.flatnonzero(picture.object_masks[:, row, column]).tolist():
                number = owner if picture.object_rows is None else picture.object_rows[owner]
                lines.append(f"object {number}: {pane.boxes.styles[owner].name}")
    lines += _shape_lines(pane, x, y, reach)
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
