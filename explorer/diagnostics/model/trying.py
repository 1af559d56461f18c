"""`trials`: short training runs with all steps, with none, and with each left out."""

from __future__ import annotations

import gc
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from explorer.base.errors import ExplorerError
from explorer.base.quiet import tf
from explorer.data.dataset import Dataset
from explorer.diagnostics.model.network import small_network
from explorer.diagnostics.model.scoring import Metric, Scorer
from explorer.diagnostics.model.showing import Samples, Variant, choose_samples
from explorer.diagnostics.model.sweeping import check_pipeline, warn_of_failures
from explorer.diagnostics.model.tasks import Boxes, Number, Task, tasks_of
from explorer.diagnostics.model.training import Trainer, train
from explorer.diagnostics.model.trials_report import Run, TrialsReport
from explorer.diagnostics.model.variants import is_random, left_out
from explorer.diagnostics.model.watching import Watch
from explorer.pipeline import Pipeline
from explorer.readers.loading import as_dataset
from explorer.steps.settings import Scalar, clean_value

EXAMPLES = 32  # the training images by which the built-in network standardises its input
STEPS_BEFORE_ESTIMATE, STEPS_TIMED = 5, 1000
# Kept, since the loader writes an index for each Dataset that it meets.
_training_splits: WeakKeyDictionary[Dataset, Dataset] = WeakKeyDictionary()


def _training_split(data: Dataset) -> Dataset:
    """Its index has no other split, so no file of the test split is even looked at."""
    if data not in _training_splits:
        if not data.split_range("train"):
            raise ExplorerError(
                f"The data has no train split: it has {', '.join(data.splits)}. Choose the samples "
                "to learn from with data.filter(split=...).with_splits(val=0.2)."
            )
        _training_splits[data] = data.filter(split="train")
    return _training_splits[data]


class _Trials:
    def __init__(
        self,
        samples: Samples,
        pipeline: Pipeline,
        make_model: Callable[[], Any] | None,
        metric: Metric | None,
        epochs: int,
        seeds: int,
    ) -> None:
        self.samples, self.pipeline, self.data = samples, pipeline, samples.data
        self.make_model, self.metric, self.epochs = make_model, metric, epochs
        self.seeds = [pipeline.seed + number for number in range(seeds)]
        self.training_data = _training_split(self.data)
        keys = [str(step.key) for step in pipeline.steps if is_random(step)]
        if not keys:
            raise ExplorerError("The pipeline has no random step to judge. Add one, such as Flip.")
        if {"all", "none"} & set(keys):
            raise ExplorerError("A step has the key 'all' or 'none'. Give it another key.")
        variants = {"all": pipeline, "none": left_out(pipeline, keys)}
        variants |= {key: left_out(pipeline, [key]) for key in keys}
        self.runs: dict[str, dict[int, Run]] = {name: {} for name in variants}
        # Without its only step, a pipeline is the one with none, so they share their runs.
        self.names: dict[Pipeline, list[str]] = {}
        for name, variant in variants.items():
            self.names.setdefault(variant, []).append(name)
        self.failures: dict[str, str] = {}
        self.metric_name, self.total = "score", len(self.names) * seeds
        self.seconds: list[float] = []  # of each run that has ended
        self.share_of_run, self.expected_seconds = 0.0, np.nan

    def run(self, watch: Watch[TrialsReport]) -> None:
        trainer, target = self._prepare()
        # Seed by seed, so that an interrupt leaves whole pairs.
        for seed in self.seeds:
            for variant, names in self.names.items():
                watch.tick(at_once=True)
                started = time.monotonic()
                try:
                    run = self._run(trainer, variant, target, seed, watch)
                except ExplorerError as error:
                    if not any(self.runs.values()):
                        raise
                    self.failures[f"The run {names[-1]!r} with seed {seed}"] = str(error)
                else:
                    for name in names:
                        self.runs[name][seed] = run
                gc.collect()  # a dataset's graphs and its cache are freed by nothing else
                self.share_of_run = 0.0
                self.seconds.append(time.monotonic() - started)

    @cached_property
    def _examples(self) -> list[np.ndarray]:
        positions = self.data.split_range("train")
        spread = positions[:: max(len(positions) // EXAMPLES, 1)][:EXAMPLES]
        shown = self.samples.show(Variant.evaluating(self.pipeline), spread)
        return [sample.tiles[0]["image"] for sample in shown]

    def _prepare(self) -> tuple[Trainer, str]:
        """Makes the model, and checks its outputs before anything is trained."""
        make_model, policy = self.make_model, tf.keras.mixed_precision.global_policy()
        if make_model is None:
            task = self._built_in_task()
            batches = self._batches(self.pipeline, task.target, self.seeds[0])
            shape, steps = batches.element_spec[0].shape, self._count_steps(batches)
            make_model = partial(small_network, task, shape, self._examples, steps)
            policy = tf.keras.mixed_precision.Policy("float32")
        trainer = Trainer(make_model, policy, self._examples[0][None], self.seeds[0])
        scorer = Scorer(self.pipeline, self.data, trainer.model, self.metric)
        scorer.predict(self._examples[:1])
        assert scorer.task is not None
        self.metric_name = scorer.metric_name
        return trainer, scorer.task.target

    def _built_in_task(self) -> Task:
        tasks = tasks_of(self.data)
        kind = tasks.get(str(self.pipeline.target), next(iter(tasks.values())))
        if kind in (Boxes, Number):
            raise ExplorerError(
                "The built-in network learns class labels and masks. For boxes or numbers, pass "
                "make_model, a function that returns a compiled Keras model."
            )
        return kind(self.pipeline, self.data)

    def _batches(self, variant: Pipeline, target: str, seed: int) -> tf.data.Dataset:
        """All epochs of one run in one pass, since each new iterator takes long to start."""
        target = "soft_label" if target == "label" and variant.softens_labels else target
        laid_out = replace(variant, layout="tuple", target=target, geometry=False, flags=False)
        batches = replace(laid_out, seed=seed, repeats=self.epochs).dataset(self.training_data)
        options = tf.data.Options()
        # An iterator waits for its autotuner when it closes, which can take as long as a short run.
        options.autotune.enabled = False
        return batches.with_options(options)

    def _count_steps(self, batches: tf.data.Dataset) -> int:
        """An estimate, where the loader does not know its length."""
        by_samples = -(-len(self.training_data) // self.pipeline.batch_size) * self.epochs
        return count if (count := int(batches.cardinality())) > 0 else by_samples

    def _run(
        self, trainer: Trainer, variant: Pipeline, target: str, seed: int, watch: Watch[Any]
    ) -> Run:
        started = time.monotonic()
        batches = self._batches(variant, target, seed)
        steps, setting_up = self._count_steps(batches), time.monotonic() - started
        times: list[float] = []

        def on_step(made: int) -> None:
            self.share_of_run = min(made / steps, 0.99)
            if len(times) < STEPS_TIMED:
                times.append(time.monotonic())
                # Counted from the end of the first step, which traces the model.
                if made >= min(STEPS_BEFORE_ESTIMATE, steps) > 1:
                    pace = (times[-1] - times[0]) / (made - 1)
                    self.expected_seconds = setting_up + pace * steps
            watch.tick()

        with trainer.starting_from(seed) as model:
            train(model, batches, on_step)
            scorer = Scorer(self.pipeline, self.data, model, self.metric)
            result = scorer.score(self.samples.show(Variant.evaluating(variant)), watch.tick)
        return Run(result.score, result.is_at_chance)

    def report(self) -> TrialsReport:
        # The first run also traces the model, so its own time would mislead.
        typical = self.seconds[1:] or [self.expected_seconds]
        made = len(self.seconds) + self.share_of_run
        left = float(np.mean(typical)) * (self.total - made)
        finished = [run for own in self.runs.values() for run in own.values()]
        return TrialsReport(
            pipeline=self.pipeline,
            data=self.data,
            metric=self.metric_name,
            samples=len(self.samples.positions),
            at_chance=bool(finished) and all(run.is_at_chance for run in finished),
            failures=dict(self.failures),
            progress=made / self.total,
            seconds_left=None if np.isnan(left) else left,
            epochs=self.epochs,
            seeds=self.seeds,
            runs={name: dict(own) for name, own in self.runs.items()},
        )


def check_make_model(make_model: Any) -> None:
    if not callable(make_model) or hasattr(make_model, "fit"):
        raise ExplorerError(
            f"make_model is {make_model!r:.60}. Give a function that builds and compiles a new "
            "Keras model. A trained model goes to ex.sensitivity."
        )


def trials(
    pipeline: Pipeline,
    data: Any,
    make_model: Callable[[], Any] | None = None,
    epochs: int = 5,
    seeds: int = 3,
    metric: Metric | None = None,
    *,
    samples: int = 2048,
    on_progress: Callable[[TrialsReport], object] | None = None,
    cancel: threading.Event | None = None,
) -> TrialsReport:
    """Trains with all random steps, with none, and with each left out, and judges each step.

    make_model: returns a new, compiled Keras model. Without it a small network serves.
    metric: as for `sensitivity`. samples: the most validation samples to score on.
    on_progress gets the report so far. Setting `cancel`, or an interrupt, returns that report.
    """
    check_pipeline("trials", pipeline)
    epochs, seeds, samples = (
        clean_value("trials", name, Scalar("", 1, 1_000_000, whole=True), value)
        for name, value in {"epochs": epochs, "seeds": seeds, "samples": samples}.items()
    )
    if make_model is not None:
        check_make_model(make_model)
    data = as_dataset(data)
    chosen = Samples(pipeline, data, choose_samples(data, samples, pipeline.seed))
    work = _Trials(chosen, pipeline, make_model, metric, epochs, seeds)
    watch = Watch(work.report, on_progress, cancel)
    with watch.running(f"Training {work.total} times"):
        work.run(watch)
    if on_progress is None:
        warn_of_failures(work.failures)
    return work.report()
