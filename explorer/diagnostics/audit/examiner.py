"""Runs probes and collects the verdicts, tracing and searching nothing twice."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import lru_cache
from typing import Any

from explorer.diagnostics.audit.feeds import Feed, known_shape
from explorer.diagnostics.audit.judging import Verdict, judge
from explorer.diagnostics.audit.outputs import ProbeOutput, roles_by_path
from explorer.diagnostics.audit.probes import Probe, default_pitch, make_probe
from explorer.diagnostics.audit.running import ENOUGH, DrawResult, Run, Stream, tensors_for
from explorer.diagnostics.audit.settings import AuditSettings
from explorer.diagnostics.audit.subject import Subject, environment
from explorer.diagnostics.audit.views import Sighting, locate

# Builds the function, possibly in a mended form, and keeps it so while it is traced.
Builder = Callable[[Subject], AbstractContextManager[Any]]
# After this many outputs in which the probe was not found, and none in which it was, a run ends.
PATIENCE = 4
MOST_DOTS = 25_000


def as_written(subject: Subject) -> AbstractContextManager[Any]:
    return nullcontext(subject.make())


def usual_probe(size_hw: tuple[int, int]) -> Probe:
    return make_probe(size_hw, default_pitch(size_hw))


class Examiner:
    def __init__(self, subject: Subject, settings: AuditSettings) -> None:
        self.subject, self.settings = subject, settings
        self._streams: dict[Any, Stream] = {}
        self._views: dict[Any, list[Sighting]] = {}
        self._tensors = lru_cache(maxsize=4)(tensors_for)

    def run(
        self,
        feed: Feed,
        probe: Probe,
        policy: str = "",
        builder: Builder = as_written,
        count: int | None = None,
    ) -> Run:
        """The draws, and any error that ended them. The policy is the subject's first."""
        run = Run(policy or self.subject.policies[0], feed, probe)
        if count is None:
            count = self.settings.draws_at(probe.size_hw)
            if probe.pitch < default_pitch(probe.size_hw) / 2:
                count = max(count, self.settings.draws // 2)  # a small crop seldom shows an edge
        draws: dict[tuple[int, ...], DrawResult] = {}
        with environment(run.policy, seed=0):
            for output in self._outputs(run, builder, count):
                digest = output.digest()
                if (probe, digest[0]) not in self._views:
                    self._views[probe, digest[0]] = locate(probe, output.image)
                draw = DrawResult(probe, feed, output, self._views[probe, digest[0]])
                run.times[draws.setdefault(digest, draw)] += 1
                if len(draws) >= PATIENCE and not run.found:
                    break
        return run

    def _outputs(self, run: Run, builder: Builder, count: int) -> Iterator[ProbeOutput]:
        """Catches what the user's code raises, but not a fault in the code that takes outputs."""
        feed, tensors = run.feed, self._tensors(run.probe, run.feed)
        specs = [(s.dtype, s.ragged_rank, known_shape(s, feed, a.shape)) for s, a in tensors]
        key = run.policy, builder, feed.eager, str(roles_by_path(feed.slots)), str(specs)
        try:
            run.stream = None if feed.eager else self._streams.get(key)
            if run.stream is None:
                with builder(self.subject) as function:
                    run.stream = Stream(function, feed, tensors)
                    if not feed.eager:
                        run.stream.trace()
                self._streams[key] = run.stream
            if count:
                yield from run.stream.outputs(tensors, feed, count if run.stream.may_vary else 1)
        except Exception as error:
            run.error = error

    def examine(self, feed: Feed, known: Run | None = None) -> list[Verdict]:
        """A verdict for each size, under the first policy. `known` is not run again."""
        probes = map(usual_probe, self.settings.sizes)
        runs = (known if known and known.probe is p else self.run(feed, p) for p in probes)
        return [judge(self._clearest(run)) for run in runs]

    def examine_under(self, policy: str, baseline: list[Verdict]) -> list[Verdict]:
        """The baseline's runs again, unless the policy leaves no mark on the graph."""
        working = [verdict for verdict in baseline if not verdict.run.error]
        runs = [verdict.run for verdict in working]
        if not runs:
            return []
        traced = self.run(runs[0].feed, runs[0].probe, policy, count=0)
        if traced.error or traced.stream is None:
            return [judge(traced)]
        if traced.stream.ignores_policy:
            return [
                replace(verdict, run=replace(verdict.run, policy=policy)) for verdict in working
            ]
        if policy == "mixed_bfloat16" and not self.settings.knows("sizes"):
            runs = runs[:2]  # it loses whole pixels from 256 on; the largest probe is for float16
        return [judge(self.run(run.feed, run.probe, policy), run) for run in runs]

    def _clearest(self, best: Run) -> Run:
        """Where the dots are too few or too small to be found, tries other dots."""
        if best.error or best.found_share >= ENOUGH or not best.feed.targets:
            return best
        for pitch in _other_pitches(best):
            run = self.run(best.feed, make_probe(best.probe.size_hw, pitch))
            if run.error is None and run.found_share > best.found_share:
                best = run
            if best.found_share >= ENOUGH:
                break
        return best


def _other_pitches(run: Run) -> Iterator[float]:
    usual = run.probe.pitch
    least = max(7, math.sqrt(math.prod(run.probe.size_hw) / MOST_DOTS))
    for_crop = max(least, min(run.draws[0].output.size_hw) / 9)
    finer, coarser = [usual / 1.6], [usual * 1.5, usual * 2.2]
    finest = [for_crop, math.sqrt(usual * for_crop)] if for_crop < usual / 2 else []
    order = finer + finest + coarser if run.found else finest[:1] + coarser + finer + finest[1:]
    return (pitch for pitch in order if pitch >= least)
