"""Runs the layer on one probe inside tf.data, as training would."""

from __future__ import annotations

import random
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from explorer.base.quiet import tf
from explorer.diagnostics.audit.feeds import (
    Feed,
    Output,
    UnreadableOutputError,
    argument_roles,
    decode,
    encode,
)
from explorer.diagnostics.audit.probes import Probe, default_pitch
from explorer.diagnostics.audit.settings import Settings
from explorer.diagnostics.audit.spots import is_blank
from explorer.diagnostics.audit.subject import Subject, environment, is_layer, parameters_of
from explorer.diagnostics.audit.views import Sighting, locate

# Builds the layer, possibly in a mended form, and keeps it so while it is traced.
Builder = Callable[[Subject], AbstractContextManager[Any]]
# After this many outputs in which the probe was not found, and none in which it was, a run ends.
PATIENCE = 4
# The progress of a run that failed after tracing; before that, it is the number of ops traced.
TRACED = 1e9


@contextmanager
def as_written(subject: Subject) -> Iterator[Any]:
    yield subject.make()


@dataclass(eq=False)
class DrawResult:
    """One distinct output, with where the probe was found in it."""

    probe: Probe
    output: Output
    views: list[Sighting]
    digest: tuple[int, ...]


@dataclass(eq=False)
class Run:
    """All draws for one policy, feed and probe."""

    policy: str
    feed: Feed
    probe: Probe
    draws: list[DrawResult] = field(default_factory=list)
    times: Counter[DrawResult] = field(default_factory=Counter)
    error: Exception | None = None
    # How far it got: a feed that suits the layer fails later than one that does not.
    progress: float = 0
    graph: Any = None
    drew_in_numpy: bool = False
    drew_in_python: bool = False

    @property
    def count(self) -> int:
        return self.times.total()

    @property
    def found(self) -> int:
        return sum(self.times[draw] for draw in self.draws if draw.views)

    @property
    def found_share(self) -> float:
        """Blank outputs have nothing to be out of step with, so up to half are excused."""
        blank = sum(self.times[d] for d in self.draws if not d.views and is_blank(d.output.image))
        return self.found / max(1, self.count - (blank if 2 * blank <= self.count else 0))


class Stream:
    """The user's function mapped over an endless repetition of one probe."""

    def __init__(self, function: Any, run: Run, settings: Settings) -> None:
        self.settings = settings
        self.roles = argument_roles(function) if run.feed.layout == "arguments" else []
        self.epoch = tf.Variable(0, dtype=tf.int64, trainable=False)
        batch_size = 2 if run.probe.image.size < 3_000_000 else 1
        element = encode(run.probe, run.feed, settings, batch_size)

        def apply(index: tf.Tensor, sample: dict[str, Any]) -> Any:
            run.graph = tf.compat.v1.get_default_graph()
            arguments, keywords = self._arguments(function, sample, index)
            return function(*arguments, **keywords)

        before = random.getstate(), np.random.get_state()
        self.dataset = tf.data.Dataset.from_tensors(element).repeat().enumerate().map(apply)
        run.drew_in_python = random.getstate() != before[0]
        run.drew_in_numpy = not all(map(np.array_equal, np.random.get_state(), before[1]))

    @tf.autograph.experimental.do_not_convert
    def _arguments(
        self, function: Any, sample: dict[str, Any], index: tf.Tensor
    ) -> tuple[list[Any], dict[str, Any]]:
        arguments = [sample.get(role) for role in self.roles] or [sample]
        if is_layer(function):
            return arguments, {"training": True}
        wanted = dict(list(parameters_of(function).items())[len(arguments) :])
        epoch = self.epoch.read_value() if {"epoch", "seed"} & set(wanted) else None
        offered = {"epoch": epoch, "index": index, "training": True}
        if "seed" in wanted and wanted["seed"].default is wanted["seed"].empty:
            # Beside an epoch or an index it is the run's seed, alone a stateless op's.
            offered["seed"] = 0 if {"epoch", "index"} & set(wanted) else tf.stack([epoch, index])
        for name, parameter in wanted.items():
            if name == "training" and parameter.kind is parameter.KEYWORD_ONLY:
                # Such as partial(augment, training=False), which means what it says.
                offered[name] = parameter.default is not False
        return arguments, {name: value for name, value in offered.items() if name in wanted}

    def outputs(self, count: int, epoch: int = 0) -> Iterator[Output]:
        """A new pass over the dataset."""
        self.epoch.assign(epoch)
        for element in self.dataset.take(count):
            samples = decode(element, self.settings, self.roles)[:count]
            yield from samples
            count -= len(samples)
            if not count:
                return


def run_probe(
    subject: Subject,
    settings: Settings,
    run: Run,
    builder: Builder = as_written,
    known: Sequence[DrawResult] = (),
) -> Run:
    """Fills `run` with draws, or with the error that ended it.

    An output that equals one of the `known` draws of this probe is not searched again.
    """
    count = settings.draws_at(run.probe.size_hw)
    if run.probe.pitch < default_pitch(run.probe.size_hw) / 2:
        count = max(count, settings.draws // 2)  # a small crop seldom shows an edge
    draws = {draw.digest: draw for draw in known}
    with environment(run.policy, seed=sum(run.probe.size_hw)):
        for output in _guarded(subject, settings, run, count, builder):
            digest = output.digest()
            if digest not in draws:
                draws[digest] = DrawResult(
                    run.probe, output, locate(run.probe, output.image), digest
                )
            if draws[digest] not in run.times:
                run.draws.append(draws[digest])
            run.times[draws[digest]] += 1
            if len(run.draws) >= PATIENCE and not run.found:
                break
    return run


def _guarded(
    subject: Subject, settings: Settings, run: Run, count: int, builder: Builder
) -> Iterator[Output]:
    """Catches what the user's code raises, but not a fault in the code that takes the outputs."""
    stream = None
    try:
        with builder(subject) as function:
            stream = Stream(function, run, settings)
        yield from stream.outputs(count)
    except Exception as error:
        run.error = error
        if isinstance(error, UnreadableOutputError):
            run.progress = np.inf
        elif run.graph is not None:
            run.progress = TRACED if stream else len(run.graph.get_operations())
