"""The statistics of a dataset, as numbers, text, HTML, JSON and a picture."""

from __future__ import annotations

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from explorer.base.wording import counted
from explorer.diagnostics.plotted import PlottedReport
from explorer.diagnostics.scan.tally import SIZE_EDGES
from explorer.drawing import markup

if TYPE_CHECKING:
    from matplotlib.figure import Figure

SCHEMA_VERSION = 1
ROWS_SHOWN = 30


class ClassTable(dict[Any, Any]):
    """A dict in which a class can be looked up both by its name and by its label."""

    def __init__(self, values: Mapping[Any, Any], other_keys: Mapping[Any, Any]) -> None:
        super().__init__(values)
        self._other_keys = other_keys

    def __missing__(self, key: Any) -> Any:
        return self[self._other_keys[key]]


def _rows(counts: ClassTable, weights: ClassTable) -> list[tuple[int, str, int, float]]:
    return [(n, name, counts[name], weights[n]) for n, name in zip(weights, counts, strict=True)]


@dataclass(frozen=True, eq=False, repr=False)
class Statistics(PlottedReport):
    _figure_description = "Plots of the statistics"

    split: str | None
    images: int
    decoded: int  # the images that `mean`, `std` and the counts of pixels come from
    mean: tuple[float, ...]  # by channel, on the scale of 0 to 1 that Normalize takes
    std: tuple[float, ...]
    unit: str  # what `class_counts` counts: "images", "boxes" or "pixels"
    class_counts: ClassTable  # by name
    class_weights: ClassTable  # by label, as Keras's class_weight= takes them
    mask_counts: ClassTable  # pixels by name
    mask_weights: ClassTable  # by mask id
    image_sizes: dict[tuple[int, int], int]  # images by (height, width), the commonest first
    object_sizes: np.ndarray  # boxes by √area, between SIZE_EDGES

    def _class_tables(self) -> dict[str, list[tuple[int, str, int, float]]]:
        tables = {
            self.unit: _rows(self.class_counts, self.class_weights),
            "pixels": _rows(self.mask_counts, self.mask_weights),
        }
        return {unit: rows for unit, rows in tables.items() if any(row[2] for row in rows)}

    def summary(self) -> list[str]:
        def numbers(values: tuple[float, ...]) -> str:
            return f"[{', '.join(f'{value:.4g}' for value in values)}]"

        heading = f"Statistics of {counted(self.images, 'image')}"
        heading += f" in {self.split}" if self.split else ""
        if self.decoded < self.images:
            heading += f", with the pixels of {self.decoded:,}"
        (height, width), count = next(iter(self.image_sizes.items()))
        sizes = f"All images are {width}x{height}."
        if count < self.images:
            sizes = (
                f"The images have {len(self.image_sizes):,} sizes. The commonest is "
                f"{width}x{height} ({markup.percent(count / self.images)})."
            )
        lines = [heading, f"mean={numbers(self.mean)}, std={numbers(self.std)}.", sizes]
        if absent := sum(not count for count in self.class_counts.values()):
            lines.append(f"Without {self.unit}: {counted(absent, 'class', 'classes')}.")
        return lines

    def tables(self) -> list[markup.Rows]:
        tables: list[markup.Rows] = []
        for unit, rows in self._class_tables().items():
            rows = sorted((row for row in rows if row[2]), key=lambda row: -row[2])
            total = sum(row[2] for row in rows)
            cells = [
                [name, f"{count:,}", markup.percent(count / total), f"{weight:.3g}"]
                for _, name, count, weight in rows
            ]
            if (hidden := len(cells) - ROWS_SHOWN) > 1:
                cells[ROWS_SHOWN // 2 : -ROWS_SHOWN // 2] = [[f"({hidden:,} more)", "", "", ""]]
            tables.append([["Class", unit.capitalize(), "Share", "Weight"], *cells])
        return tables

    def to_json(self) -> str:
        def listed(counts: ClassTable, weights: ClassTable) -> list[dict[str, Any]]:
            keys = ("label", "name", "count", "weight")
            return [dict(zip(keys, row, strict=True)) for row in _rows(counts, weights)]

        report = {
            "schema_version": SCHEMA_VERSION,
            **{name: getattr(self, name) for name in ("split", "images", "decoded", "mean", "std")},
            "unit": self.unit,
            "classes": listed(self.class_counts, self.class_weights),
            "mask_classes": listed(self.mask_counts, self.mask_weights),
            "image_sizes": [
                {"height": height, "width": width, "count": count}
                for (height, width), count in self.image_sizes.items()
            ],
            "object_sizes": [
                {"from": round(low, 2), "to": round(high, 2), "count": int(count)}
                for low, high, count in zip(
                    SIZE_EDGES, SIZE_EDGES[1:], self.object_sizes, strict=False
                )
                if count
            ],
        }
        return json.dumps(report, indent=2)

    def figure(self) -> Figure:
        """Plots the channels, the classes, and the sizes of images and boxes."""
        from explorer.diagnostics.statistics.figure import statistics_figure

        counts = {u: {row[1]: row[2] for row in rows} for u, rows in self._class_tables().items()}
        return statistics_figure(self.mean, self.std, counts, self.image_sizes, self.object_sizes)
