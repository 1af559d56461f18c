"""The result of `sensitivity`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from explorer.base.wording import counted, some
from explorer.diagnostics.model.report import ModelReport
from explorer.drawing.figures import AFTER, BEFORE, FAINT, WARNING, new_figure, tidy, write
from explorer.drawing.fonts import shortened
from explorer.drawing.markup import Rows

PANEL_WIDTH, PANEL_HEIGHT, COLUMNS, PICTURES_HEIGHT = 2.9, 2.2, 4, 1.7
Key = tuple[str, str]  # a step's key, and one of its settings


def name_of(key: Key) -> str:
    return " ".join(dict.fromkeys(key))


class Point(NamedTuple):
    value: float
    score: float
    low: float  # the score's 95% interval
    high: float
    is_fragile: bool  # clearly worse than the baseline
    flipped: list[int]  # the positions in the data of the samples that went from right to wrong


class Curve(NamedTuple):
    points: list[Point]
    present: tuple[float, float]  # the range that the pipeline draws from
    unit: str

    def is_present(self, point: Point) -> bool:
        return self.present[0] - 1e-9 <= point.value <= self.present[1] + 1e-9

    @property
    def weak_point(self) -> Point | None:
        """The worst fragile point in the pipeline's range, or else the nearest beyond it."""
        fragile, (low, high) = [point for point in self.points if point.is_fragile], self.present

        def distance(point: Point) -> float:
            return 0 if self.is_present(point) else max(low - point.value, point.value - high)

        return min(fragile, key=lambda point: (distance(point), point.score), default=None)

    def at(self, point: Point) -> str:
        return f"{point.value:.3g}{' ' if len(self.unit) > 1 else ''}{self.unit}"


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class SensitivityReport(ModelReport):
    baseline: float  # NaN until it is known
    details: dict[Key, Curve]
    skipped: list[str]  # the keys of random steps that have no setting to hold
    likely_cause: str  # of a baseline at chance level
    # For each fragile setting, and by position: samples that flip, as they are at its weak point.
    flipped_pictures: dict[Key, dict[int, np.ndarray]]

    @property
    def pictures(self) -> dict[int, np.ndarray]:
        """Those of the most fragile setting."""
        return self.flipped_pictures.get(self.ranked[0], {}) if self.details else {}

    @property
    def ranked(self) -> list[Key]:
        """All settings, the fragile ones first."""
        return list({**self.fragile, **self.details})

    @property
    def curves(self) -> dict[Key, tuple[np.ndarray, np.ndarray]]:
        """The values and the scores, by step key and setting."""
        columns = {key: np.array([p[:2] for p in c.points]).T for key, c in self.details.items()}
        return {key: (values, scores) for key, (values, scores) in columns.items()}

    @property
    def fragile(self) -> dict[Key, Point]:
        """Each fragile setting's weak point. Those in the pipeline's range come first, by score."""

        def rank(key: Key) -> tuple[bool, float]:
            curve = self.details[key]
            if curve.is_present(weak[key]):
                return False, weak[key].score
            return True, float(np.mean([point.score for point in curve.points]))

        weak = {key: point for key, curve in self.details.items() if (point := curve.weak_point)}
        return {key: weak[key] for key in sorted(weak, key=rank)}

    @property
    def sentence(self) -> str:
        if np.isnan(self.baseline):
            return "The baseline has not been scored yet."
        if self.at_chance:
            return (
                f"The baseline, {self.baseline:.3f}, is at chance level, so there is no verdict. "
                f"{self.likely_cause}"
            )
        if not self.details:
            return "No setting was swept. Add random steps, such as ex.Affine(), to probe with."
        if not (fragile := self.fragile):
            return f"No setting clearly lowers the {self.metric} on these samples."
        (key, point), *others = fragile.items()
        curve = self.details[key]
        where = "within" if curve.is_present(point) else "beyond"
        also = some([name_of(other) for other, _ in others], 4)
        return (
            f"The model is most fragile to {name_of(key)}: at {curve.at(point)}, {where} the "
            f"pipeline's range, {self.metric} falls from {self.baseline:.3f} to {point.score:.3f}."
        ) + (f" It is also fragile to {also}." if others else "")

    def summary(self) -> list[str]:
        samples = counted(self.samples, "validation sample")
        lines = [f"Sensitivity on {samples}: baseline {self.metric} {self.baseline:.3f}"]
        lines.append(self.sentence)
        if self.skipped:
            names = ", ".join(self.skipped)
            lines.append(f"Not swept, since they mix samples or only draw a window: {names}.")
        return lines + self._notes()

    def tables(self) -> list[Rows]:
        rows = [["Setting", "Worst in range", "Fragile at", "Score there", "Right to wrong"]]
        for key in self.ranked:
            curve = self.details[key]
            worst = min(point.score for point in curve.points if curve.is_present(point))
            weak = ["", "", ""]
            if point := curve.weak_point:
                names = some([self.data.records[at].name for at in point.flipped], 2)
                weak = [curve.at(point), f"{point.score:.3f}", names]
            rows.append([name_of(key), f"{worst:.3f}", *weak])
        return [rows] if self.details else []

    def figure(self) -> Figure:
        """Plots each setting, and shows samples that flip where the model is most fragile."""
        return _draw(self, self.ranked, COLUMNS, self.pictures)

    def _entries(self) -> dict[str, Any]:
        positions = {at for c in self.details.values() for p in c.points for at in p.flipped}
        names = {at: self.data.records[at].name for at in positions}
        curves = [
            {"step": step, "setting": setting, "unit": curve.unit, "present": curve.present}
            | {
                "points": [
                    point._asdict() | {"flipped": [names[at] for at in point.flipped]}
                    for point in curve.points
                ]
            }
            for (step, setting), curve in self.details.items()
        ]
        own = {"sentence": self.sentence, "baseline": self.baseline, "skipped": self.skipped}
        return {"report": "sensitivity", **own, "curves": curves}


def _plot_curve(axes: Axes, curve: Curve, baseline: float) -> None:
    values, scores, low, high, fragile = np.array([point[:5] for point in curve.points]).T
    axes.axvspan(*curve.present, color=BEFORE, alpha=0.3, linewidth=2)
    axes.axhline(baseline, color=FAINT, linestyle=":", linewidth=1)
    if len(values) > 2:
        axes.fill_between(values, low, high, color=AFTER, alpha=0.2, linewidth=0)
        axes.plot(values, scores, color=AFTER)
    else:
        axes.vlines(values, low, high, color=AFTER, alpha=0.4, linewidth=4)
        axes.set(xticks=[0, 1], xlim=(-0.5, 1.5))
    axes.scatter(values, scores, 14, np.where(fragile > 0, WARNING, AFTER), zorder=3)


def curves_figure(report: SensitivityReport, keys: list[Key]) -> Figure:
    """A narrow figure of some settings, without pictures."""
    return _draw(report, keys, 2, {}, panel_height=1.5 if len(keys) > 4 else PANEL_HEIGHT)


def _draw(
    report: SensitivityReport,
    keys: list[Key],
    most_columns: int,
    pictures: dict[int, np.ndarray],
    panel_height: float = PANEL_HEIGHT,
) -> Figure:
    columns = min(max(len(keys), 2), most_columns)
    heights = [panel_height * max(-(-len(keys) // columns), 0.2) + 0.3]
    heights += [PICTURES_HEIGHT] if pictures else []
    figure = new_figure(PANEL_WIDTH * columns, sum(heights))
    parts = figure.subfigures(len(heights), 1, height_ratios=heights, squeeze=False)[:, 0]
    legend = "Gray: the pipeline's range. Dotted: the baseline. Blue: 95% interval. Red: fragile."
    parts[0].suptitle(legend if keys else "No curves", size=9, x=0.01, ha="left", color=FAINT)
    scores = [report.baseline, *(p.score for c in report.details.values() for p in c.points)]
    first, across = None, min(columns, len(keys))
    for place, key in enumerate(keys):
        axes = parts[0].add_subplot(-(-len(keys) // columns), across, place + 1, sharey=first)
        first, curve = first or axes, report.details[key]
        _plot_curve(axes, curve, report.baseline)
        tidy(axes, " ", curve.unit, "" if place % columns else report.metric)
        write(axes, 0, 1.04, shortened(name_of(key), 34), transform=axes.transAxes, size=10)
        if min(scores) >= 0 and max(scores) <= 1:
            axes.set_ylim(-0.02, 1.02)
    for place, (position, picture) in enumerate(pictures.items()):
        axes = parts[1].add_subplot(1, max(len(pictures), 2 * columns), place + 1)
        axes.imshow(picture, interpolation="nearest")
        axes.set_axis_off()
        name = shortened(report.data.records[position].name, 16)
        write(axes, 0.5, -0.04, name, transform=axes.transAxes, size=7, ha="center", va="top")
    if pictures:
        title = "Right at the baseline, wrong at the weak point of the first plot"
        parts[1].suptitle(title, size=9, x=0.01, ha="left", color=FAINT)
    return figure
