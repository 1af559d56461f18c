"""`sensitivity`: a trained model's score as each setting sweeps its range."""

from __future__ import annotations

import threading
import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import Image

from explorer.base.errors import ExplorerError, ExplorerWarning
from explorer.diagnostics.model.intervals import ALPHA, wilson_interval
from explorer.diagnostics.model.scoring import Metric, Model, Result, Scorer
from explorer.diagnostics.model.sensitivity_report import (
    Curve,
    Key,
    Point,
    SensitivityReport,
    name_of,
)
from explorer.diagnostics.model.showing import Samples, Variant, choose_samples
from explorer.diagnostics.model.variants import Sweep, around, held_call, is_random, sweeps_of
from explorer.diagnostics.model.watching import Watch
from explorer.pipeline import Pipeline
from explorer.readers.loading import as_dataset
from explorer.steps.settings import Scalar, clean_value

# A fragile point has lost at least this share of the baseline.
LEAST_DROP = 0.05
PICTURES, PICTURE_SIDE = 8, 192


class _Sweeper:
    def __init__(self, samples: Samples, scorer: Scorer) -> None:
        self.samples, self.scorer, self.pipeline = samples, scorer, samples.pipeline
        by_step = {s.key: list(sweeps_of(s)) for s in self.pipeline.steps if is_random(s)}
        self.sweeps = {(str(k), one.setting): one for k, own in by_step.items() for one in own}
        self.skipped = [str(key) for key, own in by_step.items() if not own]
        self.baseline: Result | None = None
        self.curves: dict[Key, Curve] = {}
        self.failures: dict[str, str] = {}
        self.pictures: dict[Key, dict[int, np.ndarray]] = {}
        self.total = 1 + sum(len(sweep.values) for sweep in self.sweeps.values())
        self.finished, self.started = 0, time.monotonic()

    def run(self, watch: Watch[SensitivityReport]) -> None:
        plain = Variant.evaluating(self.pipeline)
        self.baseline = self.scorer.score(self.samples.show(plain), watch.tick)
        self.finished += 1
        for key, sweep in self.sweeps.items():
            watch.tick(at_once=True)
            points = []
            for value in sweep.values:
                try:
                    points.append(self._point(sweep, value, watch.tick))
                except ExplorerError as error:
                    # Such as a model that takes one size alone. Other values may still work.
                    self.failures.setdefault(name_of(key), f"At {value:g}: {error}")
                self.finished += 1
            curve = Curve(points, sweep.present, sweep.unit)
            if any(map(curve.is_present, points)):
                self.curves[key] = curve
                if (weak := curve.weak_point) and weak.flipped:
                    with suppress(ExplorerError):
                        self.pictures[key] = self._take_pictures(sweep, weak)

    def _variant(self, sweep: Sweep, value: float) -> Variant:
        before, after = around(self.pipeline, sweep.step)
        return Variant(before, held_call(sweep, value), after)

    def _point(self, sweep: Sweep, value: float, tick: Callable[[], object]) -> Point:
        assert self.baseline is not None
        base = self.baseline
        score, _, rightness = self.scorer.score(
            self.samples.show(self._variant(sweep, value)), tick
        )
        low, high = score.value - score.margin(), score.value + score.margin()
        if self.scorer.is_accuracy:
            low, high = wilson_interval(score.value, len(rightness))
        drop = base.score.minus(score)
        # Each of a curve's points is a chance of a false alarm, so they share the 5%.
        least = max(drop.margin(ALPHA / len(sweep.values)), LEAST_DROP * abs(base.score.value))
        flipped = [at for at, now in rightness.items() if now < 0.5 <= base.rightness[at]]
        flipped.sort(key=lambda at: rightness[at] - base.rightness[at])
        is_fragile = bool(drop.value > least) and not base.is_at_chance
        return Point(value, score.value, float(low), float(high), is_fragile, flipped)

    def _take_pictures(self, sweep: Sweep, point: Point) -> dict[int, np.ndarray]:
        positions = point.flipped[:PICTURES]
        held, plain = (
            [self._visible(one.tiles[0]["image"]) for one in self.samples.show(variant, positions)]
            for variant in (self._variant(sweep, point.value), Variant.evaluating(self.pipeline))
        )
        # One scale with the plain images, so that a darkened image looks dark.
        low = min(image.min() for image in held + plain)
        span = max(*(image.max() - low for image in held + plain), 1e-9)
        pictures = {}
        for position, image in zip(positions, held, strict=True):
            picture = Image.fromarray(((image - low) * (255 / span)).round().astype(np.uint8))
            picture.thumbnail((PICTURE_SIDE, PICTURE_SIDE))
            pictures[position] = np.array(picture.convert("RGB"))
        return pictures

    def _visible(self, finished: np.ndarray) -> np.ndarray:
        image = finished.transpose(1, 2, 0) if self.pipeline.channels_first else finished
        return (image[..., :3] if image.shape[2] >= 3 else image[..., 0]).astype(np.float32)

    def _likely_cause(self) -> str:
        pipeline, task = self.pipeline, self.scorer.task
        order = "channels first" if pipeline.channels_first else "channels last"
        cause = (
            f"The model got {self.scorer.input}, {order}. Check that it was trained with this "
            "normalisation, this channel order (RGB, not BGR) and this order of classes"
        )
        if task is not None and task.target == "boxes":
            return f"{cause}, and that its box format is {pipeline.box_format}."
        return f"{cause}."

    def report(self) -> SensitivityReport:
        base, seconds = self.baseline, time.monotonic() - self.started
        left = self.total - self.finished
        return SensitivityReport(
            pipeline=self.pipeline,
            data=self.samples.data,
            metric=self.scorer.metric_name,
            samples=len(base.rightness if base else self.samples.positions),
            at_chance=base is not None and base.is_at_chance,
            failures=dict(self.failures),
            progress=self.finished / self.total,
            seconds_left=seconds * left / self.finished if self.finished else None,
            baseline=base.score.value if base else np.nan,
            details=dict(self.curves),
            skipped=self.skipped,
            likely_cause=self._likely_cause() if base and base.is_at_chance else "",
            flipped_pictures=dict(self.pictures),
        )


def check_pipeline(owner: str, pipeline: Any) -> None:
    if not isinstance(pipeline, Pipeline):
        raise ExplorerError(f"{owner} got {pipeline!r:.60} for a pipeline. Give an ex.Pipeline.")


def warn_of_failures(failures: dict[str, str]) -> None:
    for name, why in failures.items():
        warnings.warn(f"{name} failed. {why}", ExplorerWarning, stacklevel=3)


def sensitivity(
    pipeline: Pipeline,
    data: Any,
    model: Model,
    metric: Metric | None = None,
    samples: int = 256,
    *,
    on_progress: Callable[[SensitivityReport], object] | None = None,
    cancel: threading.Event | None = None,
) -> SensitivityReport:
    """A trained model's validation score, with each random setting held at a row of values.

    model: a Keras model, or a function of a NumPy batch of finished images. It gives scores for
    each class, for each pixel, or (boxes, scores, labels) in the pipeline's box format.
    metric: a function of the targets and the predictions, for which higher is better.
    on_progress gets the report so far. Setting `cancel`, or an interrupt, returns that report.
    """
    check_pipeline("sensitivity", pipeline)
    samples = clean_value("sensitivity", "samples", Scalar("", 1, whole=True), samples)
    data = as_dataset(data)
    chosen = Samples(pipeline, data, choose_samples(data, samples, pipeline.seed))
    sweeper = _Sweeper(chosen, Scorer(pipeline, data, model, metric))
    watch = Watch(sweeper.report, on_progress, cancel)
    with watch.running("Sweeping"):
        sweeper.run(watch)
    if on_progress is None:
        warn_of_failures(sweeper.failures)
    return sweeper.report()
