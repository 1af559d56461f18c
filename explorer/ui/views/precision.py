"""Where the boxes would be if their arithmetic ran in a narrower dtype."""

from __future__ import annotations

from dataclasses import replace

import ipywidgets as w
import numpy as np

from explorer.diagnostics.precision import DTYPES, precision_report
from explorer.diagnostics.precision.figure import GHOST_COLOURS, inset_window
from explorer.diagnostics.precision.findings import PointReplay
from explorer.drawing.shapes import Pen, Shape
from explorer.ui.viewer.frames import BoxStyle, DrawnBoxes, Frame, Row, TextTable
from explorer.ui.viewer.panes import FARTHEST_EDGE, result_pane, uniform_boxes, without_masks
from explorer.ui.views.base import BaseView
from explorer.ui.views.pictures import with_tile
from explorer.ui.widgets import parts

TRUE_BOX = BoxStyle("float32, as exported", "#f4f4f4", named=False)
AUTOMATIC = "auto"


def _pen(style: BoxStyle) -> Pen:
    red, green, blue = bytes.fromhex(style.colour[1:])
    return Pen("", (red, green, blue))


def _point_shapes(kind: str, replay: PointReplay, ghost: BoxStyle, shift: float) -> list[Shape]:
    count, shift = (4, 0) if kind == "corners" else (1, shift)
    return [
        Shape(one.clip(-FARTHEST_EDGE, FARTHEST_EDGE), _pen(style), style.name, shift)
        for style, points in ((TRUE_BOX, replay.true), (ghost, replay.points))
        for one in points.astype(np.float32).reshape(-1, count, 2)
        if not np.isnan(one).any()
    ]


class PrecisionView(BaseView):
    title = "Precision"
    help = "What float16, bfloat16, int32 and uint8 would do to boxes, points and ids"

    def build(self) -> None:
        self._dtype = parts.make(
            w.ToggleButtons,
            "ax-switch ax-dtype",
            options=[AUTOMATIC, *DTYPES],
            tooltips=["The dtype of the pipeline's precision, or else the worse half", *DTYPES],
        )
        self._dtype.observe(lambda _: self.session.changed(), "value")
        hint = "What would go wrong in other code. Your export always keeps boxes in float32."
        self.controls = parts.row(self._dtype, parts.text(hint, "ax-faint ax-grow ax-aside"))

    def frame(self) -> Frame:
        session = self.session
        stages = session.stages()
        report = precision_report(session.pipeline, session.sample(), stages=stages)
        dtype = report.dtype if self._dtype.value == AUTOMATIC else self._dtype.value
        replay = report.replays[dtype]
        ghost = BoxStyle(dtype, GHOST_COLOURS[dtype], dashed=True, named=False)

        def boxes(rows: slice) -> DrawnBoxes:
            true = uniform_boxes(report.boxes[rows], TRUE_BOX)
            return true + uniform_boxes(replay.boxes[rows], ghost)

        title = with_tile(f"Boxes in {dtype}", session.draw, stages)
        whole = result_pane(stages, session.look, title, caption="")
        picture = without_masks(whole.picture)
        shapes = [
            shape
            for kind, points in replay.points.items()
            for shape in _point_shapes(kind, points, ghost, session.look.shift)
        ]
        panes = [replace(whole, picture=picture, boxes=boxes(np.s_[:]), shapes=shapes)]
        if (worst := replay.worst) is not None:
            name = picture.palette.box_name(int(report.labels[worst]))
            figures = f"{replay.errors[worst]:.2f} px off, IoU {replay.ious[worst]:.3f}"
            inset = replace(
                panes[0],
                title=f"Worst box: {name}, {figures}",
                boxes=boxes(np.s_[worst : worst + 1]),
                shapes=(),
                focus=inset_window(report.boxes[worst], replay.boxes[worst]).tolist(),
            )
            panes.append(inset)
        for kind, points in replay.points.items():
            at = points.errors.argmax()
            window = inset_window(np.tile(points.true[at], 2), np.tile(points.points[at], 2))
            title = f"Worst of the {kind}: {points.errors[at]:.2f} px off"
            focus = (window + np.array([-2, -2, 2, 2])).tolist()
            panes.append(replace(panes[0], title=title, boxes=DrawnBoxes(), focus=focus))
        (header, *lines), marked = report.table()
        rows = [
            Row(cells, [column for row, column in marked if row == number])
            for number, cells in enumerate(lines, 1)
        ]
        return Frame(panes, replay.advice, [TextTable(header, rows)])
