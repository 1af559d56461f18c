"""The result of `trials`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure

from explorer.base.wording import counted
from explorer.diagnostics.model.intervals import ALPHA, Score, paired_difference
from explorer.diagnostics.model.report import ModelReport
from explorer.drawing.figures import FAINT, WARNING, new_figure, tidy, write
from explorer.drawing.fonts import shortened
from explorer.drawing.markup import Rows

VERDICT_COLOURS = {"helps": "#009e73", "hurts": WARNING, "unclear": FAINT}
CAVEAT = (
    "Short runs on a small model are evidence, not proof: strong augmentation often pays only in "
    "long ones."
)


class Run(NamedTuple):
    score: Score
    is_at_chance: bool


class Effect(NamedTuple):
    """The score with a step, less the score without it."""

    mean: float
    low: float  # its 95% interval
    high: float
    verdict: str
    differences: list[float]  # by seed


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class TrialsReport(ModelReport):
    epochs: int
    seeds: list[int]
    runs: dict[str, dict[int, Run]]  # the finished ones, under the keys of `scores`, by seed

    @property
    def scores(self) -> dict[str, list[float]]:
        """By seed: for "all" steps, for "none", and under a step's key with that step left out."""
        return {name: [r.score.value for r in own.values()] for name, own in self.runs.items()}

    @property
    def effects(self) -> dict[str, Effect]:
        """By step key. Under "none" is the effect of all the steps together."""
        return {name: self._effect(name, ALPHA) for name in self.runs if name != "all"}

    @property
    def verdicts(self) -> dict[str, str]:
        return {key: effect.verdict for key, effect in self.effects.items() if key != "none"}

    def _effect(self, name: str, alpha: float) -> Effect:
        seeds = [seed for seed in self.runs["all"] if seed in self.runs[name]]
        if not seeds:
            return Effect(np.nan, -np.inf, np.inf, "unclear", [])
        ours, theirs = ([self.runs[one][seed] for seed in seeds] for one in ("all", name))
        mean, margin = paired_difference([r.score for r in ours], [r.score for r in theirs], alpha)
        # Of two models that have learnt nothing, neither is the better.
        is_clear = abs(mean) > margin and not all(run.is_at_chance for run in (*ours, *theirs))
        verdict = ("helps" if mean > 0 else "hurts") if is_clear else "unclear"
        differences = [a.score.value - b.score.value for a, b in zip(ours, theirs, strict=True)]
        return Effect(mean, mean - margin, mean + margin, verdict, differences)

    @property
    def sentence(self) -> str:
        if self.at_chance:
            return (
                "Every run ended at chance level, so there is no verdict. Train for more epochs, "
                "and check the normalisation, the channel order and the loss."
            )
        effects = self.effects
        clear = [
            f"{key} {effects[key].verdict} ({effects[key].mean:+.3f})"
            for key, verdict in self.verdicts.items()
            if verdict != "unclear"
        ]
        if not clear:
            return f"No step clearly changes the {self.metric}. More seeds narrow the intervals."
        rest = len(self.verdicts) - len(clear)
        unclear = f"; {counted(rest, 'step is', 'steps are')} unclear" if rest else ""
        return f"In {self.metric}, {', '.join(clear)}{unclear}."

    def summary(self) -> list[str]:
        sizes = counted(self.epochs, "epoch"), counted(len(self.seeds), "seed")
        samples = counted(self.samples, "validation sample")
        lines = [f"Trials of {' and '.join(sizes)}, on {samples}", self.sentence]
        verdicts = self.verdicts
        doubtful = [
            key
            for key, verdict in verdicts.items()
            if verdict != self._effect(key, ALPHA / len(verdicts)).verdict
        ]
        if doubtful:
            lines.append(
                f"Of {len(verdicts)} steps, one can get a verdict by luck. Allowing for that, "
                f"{' and '.join(doubtful)} would be unclear: confirm with more seeds."
            )
        if any(e.differences and np.isinf(e.low) for e in self.effects.values()):
            lines.append("A verdict needs at least 2 finished seeds and 6 validation samples.")
        return [*lines, *self._notes(), CAVEAT]

    def tables(self) -> list[Rows]:
        def mean(name: str) -> str:
            return f"{np.mean(self.scores[name]):.3f}" if self.runs[name] else ""

        rows = [["Left out", self.metric, "Effect of having it", "95% interval", "Verdict"]]
        rows.append(["nothing", mean("all"), "", "", ""])
        for name, effect in self.effects.items():
            size = f"{effect.mean:+.3f}" if effect.differences else ""
            ends = f"{effect.low:+.3f} to {effect.high:+.3f}" if np.isfinite(effect.low) else ""
            label = "all random steps" if name == "none" else name
            rows.append([label, mean(name), size, ends, effect.verdict])
        return [rows]

    def figure(self) -> Figure:
        """Plots each step's effect, with its interval and the differences of single seeds."""
        return _draw(self)

    def _entries(self) -> dict[str, Any]:
        scores = {
            name: [own[seed].score.value if seed in own else None for seed in self.seeds]
            for name, own in self.runs.items()
        }
        effects = {name: effect._asdict() for name, effect in self.effects.items()}
        own = {"sentence": self.sentence, "epochs": self.epochs, "seeds": self.seeds}
        return {"report": "trials", **own, "scores": scores, "effects": effects}


def _draw(report: TrialsReport) -> Figure:
    effects = report.effects
    figure = new_figure(7, 1.2 + 0.45 * len(effects))
    axes = figure.add_subplot()
    axes.axvline(0, color=FAINT, linewidth=1)
    beside = axes.get_yaxis_transform()
    for row, (name, effect) in enumerate(effects.items()):
        colour = VERDICT_COLOURS[effect.verdict]
        if np.isfinite(effect.low):
            axes.hlines(row, effect.low, effect.high, color=colour, linewidth=2)
        axes.plot(effect.differences, [row + 0.22] * len(effect.differences), "|", color=colour)
        axes.plot(effect.mean, row, "o", color=colour)
        label = "all together" if name == "none" else shortened(name, 28)
        write(axes, -0.02, row, label, transform=beside, size=9, ha="right", va="center")
        write(axes, 1.02, row, effect.verdict, transform=beside, size=9, color=colour, va="center")
    axes.set(yticks=[], ylim=(len(effects) - 0.4, -0.6))
    title = "Effect, 95% interval, and a tick for each seed"
    tidy(axes, title, f"{report.metric} with the step, less without it")
    return figure
