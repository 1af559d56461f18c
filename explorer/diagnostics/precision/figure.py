"""The picture of a precision report."""

from __future__ import annotations

import re
import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patheffects import withStroke

from explorer.diagnostics.precision.findings import Replay
from explorer.drawing.figures import FAINT, new_figure, write
from explorer.drawing.fonts import shortened
from explorer.drawing.markup import ALERT

if TYPE_CHECKING:
    from explorer.diagnostics.precision.measures import PrecisionMeasures

GHOST_COLOURS = {
    "float16": "#56b4e9",
    "bfloat16": "#e69f00",
    "int32": "#f0e442",
    "uint8": "#cc79a7",
}
WIDTH, PICTURE_HEIGHT, LINE_HEIGHT = 11.0, 5.0, 0.18
SHOWN_SIDE = 1200


def _outline(axes: Axes, boxes: np.ndarray, colour: str, width: float, is_ghost: bool) -> None:
    boxes = boxes[np.isfinite(boxes).all(1)]
    corners = boxes[:, [0, 1, 2, 1, 2, 3, 0, 3]].reshape(-1, 4, 2)
    style: dict[str, Any] = {"linestyle": (0, (3, 1.5)) if is_ghost else "-", "linewidth": width}
    edge = withStroke(linewidth=width + 1.2, foreground="#000000a0")
    axes.add_collection(
        PolyCollection(list(corners), facecolor="none", edgecolor=colour, **style)
    ).set_path_effects([edge])
    points = boxes[(boxes[:, :2] == boxes[:, 2:]).all(1)]
    axes.plot(points[:, 0], points[:, 1], "x", color=colour, markersize=9, markeredgewidth=2)


def _dots(axes: Axes, points: np.ndarray, colour: str) -> None:
    style: dict[str, Any] = {"markeredgecolor": "black", "markeredgewidth": 0.4, "markersize": 3.5}
    axes.plot(*points.T, "o", color=colour, scalex=False, scaley=False, **style)


def _show(axes: Axes, image: np.ndarray, window: np.ndarray) -> None:
    """Draws the part of the image in an xyxy window, which may reach beyond it."""
    size = image.shape[1::-1]
    (x0, y0), (x1, y1) = np.clip([np.floor(window[:2]), np.ceil(window[2:])], 0, size).astype(int)
    stride = max(max(x1 - x0, y1 - y0) // SHOWN_SIDE, 1)
    part = image[y0:y1:stride, x0:x1:stride]
    if part.size:
        axes.imshow(np.broadcast_to(part, (*part.shape[:2], 3)), extent=(x0, x1, y1, y0))
    axes.set(xlim=window[[0, 2]], ylim=window[[3, 1]], aspect="equal", facecolor="#30343a")


def inset_window(true: np.ndarray, ghost: np.ndarray) -> np.ndarray:
    """A square, xyxy, in which the difference between two boxes can be seen."""
    ghost = ghost if np.isfinite(ghost).all() else true
    off = np.abs(ghost - true).reshape(2, 2)
    points = np.concatenate([true, ghost]).reshape(4, 2)
    side = 1.5 * np.ptp(points, axis=0).max() + 2
    if side > max(40 * off.max(), 12):
        # The whole box would hide the error, so take the corner where it is largest.
        corner = (off.argmax(0), [0, 1])
        points = np.stack([true.reshape(2, 2)[corner], ghost.reshape(2, 2)[corner]])
        side = max(6 * off.max(), 6)
    centre = (points.min(0) + points.max(0)) / 2
    return np.concatenate([centre - side / 2, centre + side / 2])


def _inset(axes: Axes, report: PrecisionMeasures, replay: Replay) -> None:
    row = replay.worst
    assert row is not None
    _show(axes, report.image, inset_window(report.boxes[row], replay.boxes[row]))
    _outline(axes, report.boxes[[row]], "white", 1.6, False)
    _outline(axes, replay.boxes[[row]], GHOST_COLOURS[replay.dtype], 2, True)
    for one in replay.points.values():
        _dots(axes, one.true, "white")
        _dots(axes, one.points, GHOST_COLOURS[replay.dtype])
    harm = f"{replay.errors[row]:.2f} px, IoU {replay.ious[row]:.2f}"
    for flag in ("collapsed", "overflowed", "nan"):
        harm = flag.replace("nan", "NaN") if getattr(replay, flag)[row] else harm
    axes.set_title(f"{replay.dtype}: {harm}", size=9)
    axes.locator_params(nbins=4, integer=True)
    axes.ticklabel_format(useOffset=False)
    axes.tick_params(labelsize=7, length=2, colors=FAINT)


def _table_lines(report: PrecisionMeasures) -> list[tuple[float, int, str, dict[str, Any]]]:
    """The table and the advice as (x, line number, text, style)."""
    rows, marked = report.table()
    lines, top = [], 0
    for r, row in enumerate(rows):
        # With its spaces made unbreakable, a cell wraps only after a comma.
        kept_whole = [re.sub(r"(?<![,;]) (?!\()", "\N{NO-BREAK SPACE}", cell) for cell in row]
        cells = [[" ".join(line.split()) for line in textwrap.wrap(c, 32)] for c in kept_whole]
        for c, cell in enumerate(cells):
            colour = ALERT if (r, c) in marked else "black" if r and c else FAINT
            x = 0.15 + 0.215 * (c - 1) if c else 0
            lines += [(x, top + n, text, {"color": colour}) for n, text in enumerate(cell)]
        top += max(map(len, cells))
    advice = textwrap.wrap(report.advice, 150)
    return lines + [(0, top + 1 + n, text, {"size": 9.5}) for n, text in enumerate(advice)]


def precision_figure(report: PrecisionMeasures, table: bool) -> Figure:
    lines = _table_lines(report) if table else []
    line_count = lines[-1][1] + 1 if lines else 0
    figure = new_figure(WIDTH, PICTURE_HEIGHT + LINE_HEIGHT * line_count)
    heights = [PICTURE_HEIGHT / 2] * 2
    if table:
        heights.append(LINE_HEIGHT * line_count)
    grid = figure.add_gridspec(len(heights), 3, width_ratios=[2.7, 1, 1], height_ratios=heights)

    whole = figure.add_subplot(grid[:2, 0] if len(report.boxes) else grid[:2, :])
    _show(whole, report.image, np.array([0, 0, *report.image.shape[1::-1]]))
    whole.set(xticks=[], yticks=[])
    write(whole, 0, 1.015, shortened(report.name, 70), transform=whole.transAxes, size=9)
    _outline(whole, report.boxes, "white", 1.2, False)
    handles = [Line2D([], [], color="white", label="true")]
    for place, replay in enumerate(report.replays.values() if len(report.boxes) else []):
        colour = GHOST_COLOURS[replay.dtype]
        _outline(whole, replay.boxes, colour, 1.2, True)
        for one in replay.points.values():
            _dots(whole, one.points, colour)
            _dots(whole, one.true, "white")
        _inset(figure.add_subplot(grid[place // 2, 1 + place % 2]), report, replay)
        handles.append(Line2D([], [], color=colour, linestyle="--", label=replay.dtype))
    if len(report.boxes):
        style: dict[str, Any] = {"facecolor": "#30343a", "labelcolor": "white", "framealpha": 1}
        whole.legend(
            handles=handles,
            loc="upper center",
            bbox_to_anchor=(0.5, 0),
            ncols=5,
            fontsize=8,
            **style,
        )
    if lines:
        words = figure.add_subplot(grid[2, :], ylim=(line_count, 0))
        words.set_axis_off()
        for x, line, text, look in lines:
            write(words, x, line + 0.8, text, in_layout=False, **{"size": 8.5, **look})
    return figure
