"""The plots of a scan."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

from explorer.diagnostics.scan.measures import ROWS_SHOWN, ScanMeasures
from explorer.diagnostics.scan.tally import ERROR_EDGES, PADDING_EDGES, SIZE_EDGES
from explorer.drawing.figures import AFTER, BEFORE, FAINT, WARNING, new_figure, tidy, write
from explorer.drawing.fonts import shortened
from explorer.drawing.markup import percent

PANEL_WIDTH, PANEL_HEIGHT, COLUMNS = 3.8, 3.1, 3
Plot = Callable[[ScanMeasures, Axes], None]


def add_legend(axes: Axes) -> None:
    place: dict[str, Any] = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0}
    axes.legend(ncols=3, fontsize=8, frameon=False, columnspacing=1, handlelength=1.2, **place)
    axes.set_title(axes.get_title("left"), size=10, loc="left", pad=18)


def class_bars(
    axes: Axes, names: Sequence[str], bars: Mapping[tuple[str, str], Sequence[float]]
) -> None:
    """Draws a group of bars for each name. `bars` has their lengths, by (label, colour)."""
    rows, thickness = np.arange(len(names)), 0.8 / len(bars)
    for place, ((label, colour), shares) in enumerate(bars.items()):
        axes.barh(
            rows - 0.4 + (place + 0.5) * thickness, shares, thickness, color=colour, label=label
        )
    for row, name in enumerate(names):
        write(
            axes,
            -0.02,
            row,
            name,
            transform=axes.get_yaxis_transform(),
            size=8,
            ha="right",
            va="center",
        )
    largest = max(max(shares) for shares in bars.values())
    axes.set(
        yticks=[], ylim=(max(len(names), 4) - 0.4, -0.6), xlim=(0, min(max(largest, 0.05) * 1.1, 1))
    )
    axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.xaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    if not largest:
        write(axes, 0.5, 0.5, "none", transform=axes.transAxes, color=FAINT, ha="center")


def _worst_of(title: str, count: int) -> str:
    return f"{title}, worst {ROWS_SHOWN} of {count:,}" if count > ROWS_SHOWN else title


def _losses(report: ScanMeasures, axes: Axes) -> None:
    classes = report.hardest_hit()[0][:ROWS_SHOWN]
    bars = {
        ("dropped", WARNING): [c.dropped / c.boxes for c in classes],
        ("truncated", "#56b4e9"): [c.truncated / c.boxes for c in classes],
        ("small", "#222222"): [c.small / c.boxes for c in classes],
    }
    class_bars(axes, [f"{shortened(c.name, 16)} ({c.boxes:,})" for c in classes], bars)
    tidy(axes, _worst_of("Boxes by class", len(report.classes)), "share of the class's boxes")
    add_legend(axes)


def _vanishing(report: ScanMeasures, axes: Axes) -> None:
    every = report.hardest_hit()[1]
    classes = every[:ROWS_SHOWN]
    names = [f"{shortened(c.name, 16)} ({c.samples:,})" for c in classes]
    class_bars(axes, names, {("", WARNING): [c.vanished / c.samples for c in classes]})
    tidy(
        axes,
        _worst_of("Lost from masks", len(every)),
        f"share of the {report.output}s with the class",
    )


def log_axis(axes: Axes, edges: np.ndarray, counts: np.ndarray) -> None:
    used = np.flatnonzero(counts)
    axes.set_xscale("log", base=2)
    axes.set_xlim(edges[used[0]] / 2, edges[used[-1] + 1] * 2)
    axes.xaxis.set_major_formatter(
        FuncFormatter(lambda value, _: f"{value:g}" if value >= 1 else f"1/{1 / value:g}")
    )
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))


def _sizes(report: ScanMeasures, axes: Axes) -> None:
    axes.stairs(report.sizes_before, SIZE_EDGES, fill=True, color=BEFORE, alpha=0.6, label="before")
    axes.stairs(report.sizes_after, SIZE_EDGES, color=AFTER, linewidth=1.8, label="after")
    log_axis(axes, SIZE_EDGES, report.sizes_before + report.sizes_after)
    tidy(axes, "Box sizes", "√area, px", "boxes")
    add_legend(axes)


def _halves(report: ScanMeasures, axes: Axes) -> None:
    for (dtype, half), colour in zip(report.halves.items(), (AFTER, "#e69f00"), strict=True):
        axes.stairs(half.errors, ERROR_EDGES, color=colour, linewidth=1.8, label=dtype)
    log_axis(axes, ERROR_EDGES, np.sum([half.errors for half in report.halves.values()], 0))
    tidy(axes, "If boxes were in half precision", "error of the worst edge, px", "boxes")
    add_legend(axes)


def _padding(report: ScanMeasures, axes: Axes) -> None:
    axes.stairs(report.paddings, PADDING_EDGES, fill=True, color=AFTER)
    axes.set(xlim=(0, 1), ylim=(0, max(report.paddings.max(), 1) * 1.05))
    axes.xaxis.set_major_formatter(PercentFormatter(1, 0))
    axes.yaxis.set_major_locator(MaxNLocator(5, integer=True))
    mean = "not measured" if report.padding is None else f"{percent(report.padding)} on average"
    tidy(axes, f"Padding: {mean}", "share of the output", f"{report.output}s")


def _plots(report: ScanMeasures, group: str | None) -> list[Plot]:
    """Those that the report has figures for."""
    wanted: dict[Plot, object] = {
        _losses: bool(report.classes),
        _sizes: bool(report.classes),
        _halves: report.sizes_after.any(),
        _vanishing: any(counts.samples for counts in report.mask_classes.values()),
        _padding: True,
    }
    return [plot for plot in (PLOT_GROUPS[group] if group else wanted) if wanted[plot]]


PLOT_GROUPS: dict[str, list[Plot]] = {
    "Boxes": [_losses, _sizes],
    "Masks": [_vanishing],
    "Padding": [_padding],
    "Precision": [_halves],
}


def plot_groups(report: ScanMeasures) -> list[str]:
    return [group for group in PLOT_GROUPS if _plots(report, group)]


def scan_figure(report: ScanMeasures, group: str | None = None) -> Figure:
    panels = _plots(report, group)
    columns = 2 if len(panels) == 4 else min(len(panels), COLUMNS)
    rows = -(-len(panels) // columns)
    figure = new_figure(PANEL_WIDTH * max(columns, 1.4), PANEL_HEIGHT * rows + 0.3)
    figure.suptitle(report.summary()[0], size=11, x=0.01, ha="left", weight="bold")
    for place, panel in enumerate(panels, 1):
        panel(report, figure.add_subplot(rows, columns, place))
    return figure
