"""The table, the ratios and the chart of one run."""

from __future__ import annotations

from pathlib import Path
from statistics import geometric_mean, median
from typing import Any

from matplotlib.figure import Figure

Results = dict[str, dict[str, dict[str, Any]]]  # workload, contender, figure
PEER_NAMES = ("Albumentations", "Albumentations, masks as PNG", "torchvision", "Keras layers")
COLOURS = {
    "ours": "#0072b2",
    "ours, cached": "#56b4e9",
    "plain tf.data": "#999999",
    "Keras layers": "#cc79a7",
    "Albumentations": "#e69f00",
    "torchvision": "#009e73",
}


def table(results: Results) -> str:
    lines = [
        "| Workload | Contender | Images/s | CPU ms/image | First batch, s | Peak MB |",
        "|---|---|--:|--:|--:|--:|",
    ]
    for workload, contenders in results.items():
        for place, (name, found) in enumerate(contenders.items()):
            label = name + (f" ({found['loading']})" if "loading" in found else "")
            lines.append(
                f"| {'' if place else workload} | {label} | {found['images_per_second']:.0f} "
                f"| {found['cpu_ms']:.2f} | {found['first_batch_s']:.2f} "
                f"| {found['peak_mb']:.0f} |"
            )
    return "\n".join(lines)


def ratios(results: Results) -> str:
    rows, growth = {}, {}
    for workload, contenders in results.items():
        speed = {name: found["images_per_second"] for name, found in contenders.items()}
        if "plain tf.data" in speed and "ours, cached" in speed:
            peer = max(speed.get(name, 0) for name in PEER_NAMES)
            ours = speed["ours"]
            rows[workload] = [
                ours / speed["plain tf.data"],
                ours / peer,
                speed["ours, cached"] / peer,
            ]
            epochs = contenders["ours"]["epoch_mb"]
            growth[workload] = f"{median(epochs[-5:]) / median(epochs[1:6]):.2f}"
    if not rows:
        return ""
    rows["geometric mean"] = [geometric_mean(column) for column in zip(*rows.values(), strict=True)]
    lines = [
        "| Images/s | Ours / plain tf.data | Ours / fastest peer | Ours cached / fastest peer "
        "| Memory, epochs 16-20 / 2-6 |",
        "|---|--:|--:|--:|--:|",
    ]
    for name, row in rows.items():
        lines.append(f"| {name} | {' | '.join(f'{x:.2f}' for x in row)} | {growth.get(name, '')} |")
    return "\n".join(lines)


def draw_chart(results: Results, path: Path) -> None:
    figure = Figure(figsize=(12, 2.6), layout="constrained")
    panels = figure.subplots(1, len(results), sharey=True, squeeze=False)[0]
    for axes, (workload, contenders) in zip(panels, results.items(), strict=True):
        speeds = [contenders.get(name, {}).get("images_per_second", 0) for name in COLOURS]
        bars = axes.barh(list(COLOURS), speeds, color=list(COLOURS.values()))
        axes.bar_label(bars, [f"{speed:.0f}" if speed else "" for speed in speeds], padding=2)
        axes.set(title=workload, xticks=[], xlim=(0, 1.35 * max(speeds)))
        axes.spines[["top", "right", "bottom"]].set_visible(False)
    panels[0].invert_yaxis()
    figure.supxlabel("images per second", fontsize="medium")
    figure.savefig(path, dpi=100)
