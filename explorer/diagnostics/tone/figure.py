"""The picture of a tone report."""

from __future__ import annotations

import textwrap

import numpy as np
from matplotlib.figure import Figure

from explorer.diagnostics.tone.curves import LEVELS
from explorer.diagnostics.tone.measures import ToneMeasures
from explorer.drawing.figures import AFTER, BEFORE, FAINT, new_figure, tidy
from explorer.drawing.markup import percent

CHANNEL_COLOURS = {3: ("#d55e00", "#009e73", "#0072b2"), 1: ("#222222",)}
TICKS = [0, 64, 128, 192, 255]


def tone_figure(report: ToneMeasures) -> Figure:
    figure = new_figure(9, 3.5)
    grid = figure.add_gridspec(2, 2, width_ratios=[1, 1.8])
    axes, curves = figure.add_subplot(grid[:, 0]), report.curves
    axes.fill_between(LEVELS, curves.low, curves.high, color=AFTER, alpha=0.18, linewidth=0)
    axes.plot(LEVELS, curves.examples.T, color=AFTER, linewidth=1)
    axes.plot([0, 255], [0, 255], ":", color=BEFORE)
    axes.set(xlim=(0, 255), ylim=(0, 257), xticks=TICKS, yticks=TICKS)
    tidy(axes, "Curves that the ranges allow", "gray level in", "out")
    if curves.left_out:
        note = textwrap.fill(f"Without {', '.join(curves.left_out)}", 24)
        axes.text(250, 6, note, size=8, color=FAINT, ha="right", va="bottom")

    histograms = {"Before": report.before, "After": report.after}
    # Clipped pixels pile up at the ends, and would flatten everything between.
    top = max(np.percentile(one.counts[:, 1:-1], 99.5) for one in histograms.values())
    top = top or max(one.counts.max() for one in histograms.values()) or 1
    for row, (name, one) in enumerate(histograms.items()):
        axes = figure.add_subplot(grid[row, 1])
        for counts, colour in zip(one.counts, CHANNEL_COLOURS[len(one.counts)], strict=True):
            axes.stairs(counts, np.arange(257) - 0.5, fill=True, color=colour, alpha=0.2)
            axes.stairs(counts, np.arange(257) - 0.5, color=colour, linewidth=0.8)
        axes.set(xlim=(-3, 258), ylim=(0, top * 1.15), xticks=TICKS, yticks=[])
        clipped = f"{percent(one.black)} clipped at 0, {percent(one.white)} at 255"
        tidy(axes, f"{name}: {clipped}", "level" if row else "", "pixels")
    return figure
