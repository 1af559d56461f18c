"""The tables and the chart of one run."""

from __future__ import annotations

from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

from matplotlib.figure import Figure

from benchmarks.throughput.contenders import TITLES, Entry

Figures = dict[str, dict[str, Any]]  # contender, figure
Results = dict[str, Figures]  # by workload
Cell = tuple[float, str] | None  # a ratio, and against whom


def markdown(heads: list[str], rows: list[list[str]], text_columns: int = 1) -> str:
    rule = "|" + "---|" * text_columns + "--:|" * (len(heads) - text_columns)
    head, *body = (f"| {' | '.join(row)} |" for row in [heads, *rows])
    return "\n".join([head, rule, *body])


def table(results: Results) -> str:
    rows = [
        [
            "" if place else workload,
            label
            + (f" ({found['pool']})" if "pool" in found else "")
            + (" **disagrees**" if found["disagrees"] else ""),
            f"{found['images_per_second']:.{int(found['images_per_second'] < 100)}f}",
            f"{found['cpu_ms']:.2f}",
            f"{found['first_batch_s']:.2f}",
            f"{found['peak_mb']:.0f}",
        ]
        for workload, contenders in results.items()
        for place, (label, found) in enumerate(contenders.items())
    ]
    heads = ["Workload", "Contender", "Images/s", "CPU ms/image", "First batch, s", "Peak MB"]
    return markdown(heads, rows, 2)


def lead(contenders: Figures, ours: str, theirs: str, by_cpu: bool = False) -> Cell:
    """How many times as fast one variant of ours is as the fastest peer in a variant."""
    speeds = {
        Entry(found["library"], found["variant"]): (
            1 / found["cpu_ms"] if by_cpu else found["images_per_second"]
        )
        for found in contenders.values()
    }
    peers = [entry for entry in speeds if entry.is_peer and entry.variant == theirs]
    if not peers or Entry("ours", ours) not in speeds:
        return None
    best = max(peers, key=speeds.__getitem__)
    return speeds[Entry("ours", ours)] / speeds[best], TITLES[best.library]


def quotient(above: dict[str, Any] | None, below: dict[str, Any] | None, key: str) -> Cell:
    return (above[key] / below[key], "") if above and below else None


def text(cell: Cell) -> str:
    return "" if cell is None else f"{cell[0]:.2f}" + (f" ({cell[1]})" if cell[1] else "")


def ratios(results: Results) -> str:
    """Without `large`, which measures a step that the peers do not have."""
    first = results.get("imagenet", {}).get("ours")
    rows = {
        workload: [
            lead(contenders, "uncached", "uncached"),
            lead(contenders, "uncached", "uncached", by_cpu=True),
            lead(contenders, "cached", "cached"),
            quotient(contenders.get("ours"), contenders.get("plain tf.data"), "images_per_second"),
            quotient(contenders.get("ours"), first, "first_batch_s"),
        ]
        for workload, contenders in results.items()
        if workload != "large"
    }
    if not any(map(any, rows.values())):
        return ""
    columns = [[cell[0] for cell in column if cell] for column in zip(*rows.values(), strict=True)]
    rows["geometric mean"] = [
        (geometric_mean(column), "") if column else None for column in columns
    ]
    heads = ["Ours / fastest peer", "By CPU time", "Both cached"]
    heads = ["Workload", *heads, "Ours / plain tf.data", "First batch / imagenet's"]
    return markdown(heads, [[name, *map(text, row)] for name, row in rows.items()])


def other_ratios(results: Results) -> str:
    pairs = [("uncached", "uncached"), ("uncached", "reduced"), ("reduced", "reduced")]
    pairs += [("cached", "uncached"), ("cached", "reduced"), ("cached", "cached")]
    rows = []
    for workload, pair in [("detection", ("reduced", "reduced")), *(("large", p) for p in pairs)]:
        cells = [lead(results.get(workload, {}), *pair, by_cpu) for by_cpu in (False, True)]
        if any(cells):
            rows.append([workload, *pair, *map(text, cells)])
    heads = ["Workload", "Ours", "Peer", "Ours / fastest peer", "By CPU time"]
    return markdown(heads, rows, 3) if rows else ""


def summary(results: Results) -> str:
    parts = [ratios(results), other_ratios(results)]
    if sizes := results.get("large", {}).get("ours, cached", {}).get("cache_mb"):
        parts.append(
            f"An image of `large` takes {sizes['with']:.2f} MB of the cache with `Shrink`, and "
            f"{sizes['without']:.1f} MB without: {sizes['without'] / sizes['with']:.1f} times that."
        )
    growth = [
        [workload, f"{median(epochs[-5:]) / median(epochs[1:6]):.2f}"]
        for workload, contenders in results.items()
        if (epochs := contenders.get("ours", {}).get("epoch_mb"))
    ]
    if growth:
        parts.append(markdown(["Workload", "Memory, epochs 16-20 / 2-6"], growth))
    return "\n\n".join(filter(None, parts))


def draw_chart(results: Results, path: Path) -> None:
    """A panel for each workload, with its own scale. Ours is blue, and cached runs are pale."""
    columns = min(len(results), 3)
    names = list(results)
    lines = [names[start : start + columns] for start in range(0, len(names), columns)]
    heights = [max(len(results[name]) for name in line) + 1 for line in lines]
    figure = Figure(figsize=(4 * columns, 0.24 * sum(heights) + 0.8), layout="constrained")
    panels = list(figure.subplots(len(lines), columns, squeeze=False, height_ratios=heights).flat)
    for number, (workload, contenders) in enumerate(results.items()):
        axes, speeds = panels[number], [one["images_per_second"] for one in contenders.values()]
        colours = [
            (
                "#0072b2" if one["library"] == "ours" else "#777777",
                0.45 if one["variant"] == "cached" else 1,
            )
            for one in contenders.values()
        ]
        bars = axes.barh(list(contenders), speeds, color=colours)
        axes.bar_label(bars, [f"{speed:.0f}" for speed in speeds], padding=2, fontsize=9)
        bottom = heights[number // columns] - 1.5
        axes.set(xticks=[], xlim=(0, 1.25 * max(speeds)), ylim=(bottom, -0.5))
        axes.set_title(workload, loc="left", fontweight="bold", fontsize=11)
        axes.tick_params(length=0, labelsize=9)
        axes.spines[:].set_visible(False)
    for axes in panels[len(results) :]:
        axes.remove()
    figure.supxlabel("images per second", fontsize="medium")
    figure.savefig(path, dpi=100)
