"""The plots of the statistics, and of the class balance."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import TypeVar

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from explorer.diagnostics.scan.figure import (
    PANEL_HEIGHT,
    PANEL_WIDTH,
    add_legend,
    class_bars,
    log_axis,
)
from explorer.diagnostics.scan.tally import SIZE_EDGES
from explorer.diagnostics.statistics.balance import Balance, commonest_first
from explorer.drawing.figures import AFTER, BEFORE, new_figure, tidy
from explorer.drawing.fonts import shortened

Item = TypeVar("Item")


def _both_ends(ranked: list[Item], most: int) -> tuple[list[Item], str]:
    """Returns the commonest and the rarest, and words for a title if that leaves some out."""
    if len(ranked) <= most:
        return ranked, ""
    ends = ranked[: most // 2] + ranked[-(most // 2) :]
    return ends, f", commonest and rarest of {len(ranked):,}"


def _channels(mean: Sequence[float], std: Sequence[float], axes: Axes) -> None:
    axes.errorbar(range(len(mean)), mean, std, fmt="o", color=AFTER, capsize=4)
    low, high = axes.get_ylim()
    axes.set(xlim=(-0.5, len(mean) - 0.5), ylim=(min(low, 0), max(high, 1)))
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    tidy(axes, "Mean ± std", "channel", "on the scale of 0 to 1")


def _classes(unit: str, counts: Mapping[str, int], axes: Axes) -> None:
    ranked = sorted(filter(counts.__getitem__, counts), key=lambda name: -counts[name])
    (names, part), total = _both_ends(ranked, 14), sum(counts.values())
    bars = {("", AFTER): [counts[name] / total for name in names]}
    class_bars(axes, [shortened(name, 16) for name in names], bars)
    tidy(axes, "Masks" if unit == "pixels" else "Classes", f"share of the {unit}{part}")


def _image_sizes(sizes: Mapping[tuple[int, int], int], axes: Axes) -> None:
    (heights, widths), counts = np.array(list(sizes)).T, np.array(list(sizes.values()))
    areas = 10 + 190 * counts / counts.max()
    axes.scatter(widths, heights, areas, color=AFTER, alpha=0.6, linewidths=0)
    axes.set(xlim=(0, widths.max() * 1.15), ylim=(0, heights.max() * 1.15))
    tidy(axes, "Image sizes", "width, px", "height, px")


def _object_sizes(counts: np.ndarray, axes: Axes) -> None:
    axes.stairs(counts, SIZE_EDGES, fill=True, color=AFTER)
    log_axis(axes, SIZE_EDGES, counts)
    tidy(axes, "Box sizes", "√area, px", "boxes")


def statistics_figure(
    mean: Sequence[float],
    std: Sequence[float],
    counts_by_unit: Mapping[str, Mapping[str, int]],
    image_sizes: Mapping[tuple[int, int], int],
    object_sizes: np.ndarray,
) -> Figure:
    panels: list[Callable[[Axes], None]] = [partial(_channels, mean, std)]
    panels += [partial(_classes, unit, counts) for unit, counts in counts_by_unit.items()]
    panels.append(partial(_image_sizes, image_sizes))
    if object_sizes.any():
        panels.append(partial(_object_sizes, object_sizes))
    columns = 2 if len(panels) in (2, 4) else 3
    rows = -(-len(panels) // columns)
    figure = new_figure(PANEL_WIDTH * columns, PANEL_HEIGHT * rows)
    for place, panel in enumerate(panels, 1):
        panel(figure.add_subplot(rows, columns, place))
    return figure


def balance_figure(before: Balance, after: Balance | None) -> Figure:
    labels, part = _both_ends(commonest_first(before), 24)
    bars = {("as it is", BEFORE): [before.classes[label].share for label in labels]}
    if after is not None:
        bars["with sampling", AFTER] = [after.classes[label].share for label in labels]
    figure = new_figure(4.6, max(3.2, 1.2 + 0.19 * len(labels)))
    axes = figure.add_subplot()
    class_bars(axes, [shortened(before.classes[label].name, 18) for label in labels], bars)
    tidy(axes, f"Classes{part}", f"share of an epoch's {before.unit}")
    add_legend(axes)
    return figure
