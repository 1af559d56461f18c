"""Runs the function on probes. It keeps each trace, and where each output shows its probe."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from functools import lru_cache
from typing import Any

from explorer.base.quiet import tf
from explorer.diagnostics.audit.inputs import InputFormat, known_shape
from explorer.diagnostics.audit.judging import Verdict, judge
from explorer.diagnostics.audit.locating import ProbeMatch, locate
from explorer.diagnostics.audit.outputs import ProbeOutput, roles_by_path
from explorer.diagnostics.audit.probes import Probe, default_pitch, make_probe
from explorer.diagnostics.audit.running import (
    MIN_FOUND_SHARE,
    DrawResult,
    MappedFunction,
    Run,
    tensors_for,
)
from explorer.diagnostics.audit.settings import AuditSettings
from explorer.diagnostics.audit.subject import USER_ERRORS, Subject, environment, global_seed

# Builds the function, possibly in a mended form, and keeps it so while it is traced.
Builder = Callable[[Subject], AbstractContextManager[Any]]
# After this many outputs in which the probe was not found, and none in which it was, a run ends.
MOST_MISSES = 4
MOST_DOTS = 25_000


def build_unchanged(subject: Subject) -> AbstractContextManager[Any]:
    return nullcontext(subject.make())


def usual_probe(size_hw: tuple[int, int]) -> Probe:
    return make_probe(size_hw, default_pitch(size_hw))


class ProbeRunner:
    def __init__(self, subject: Subject, settings: AuditSettings) -> None:
        self.subject, self.settings = subject, settings
        self._traces: dict[Any, MappedFunction] = {}
        self._matches: dict[Any, list[ProbeMatch]] = {}
        self._tensors = lru_cache(maxsize=4)(tensors_for)
        self.own_seed, self._may_keep_seed = global_seed(), True

    def run(
        self,
        inputs: InputFormat,
        probe: Probe,
        policy: str = "",
        builder: Builder = build_unchanged,
        count: int | None = None,
    ) -> Run:
        """Returns the draws, and any error that ended them. The policy defaults to the first."""
        run = Run(policy or self.subject.policies[0], inputs, probe)
        if count is None:
            count = self.settings.draws_at(probe.size_hw)
            if probe.pitch < default_pitch(probe.size_hw) / 2:
                count = max(count, self.settings.draws // 2)  # a small crop seldom shows an edge
        draws: dict[tuple[int, ...], DrawResult] = {}
        with environment(run.policy, seed=0):
            for output in self._outputs(run, builder, count):
                digest = output.digest()
                if (probe, digest[0]) not in self._matches:
                    self._matches[probe, digest[0]] = locate(probe, output.image)
                draw = DrawResult(probe, inputs, output, self._matches[probe, digest[0]])
                run.times[draws.setdefault(digest, draw)] += 1
                if len(draws) >= MOST_MISSES and not run.found:
                    break
        return run

    def _outputs(self, run: Run, builder: Builder, count: int) -> Iterator[ProbeOutput]:
        """Yields the outputs. An error of the user's code ends them, and goes into `run`."""
        inputs, tensors = run.inputs, self._tensors(run.probe, run.inputs)
        specs = [(s.dtype, s.ragged_rank, known_shape(s, inputs, a.shape)) for s, a in tensors]
        key = run.policy, builder, inputs.eager, str(roles_by_path(inputs.slots)), str(specs)
        try:
            run.mapped = None if inputs.eager else self._traces.get(key)
            if run.mapped is None:
                with builder(self.subject) as function:
                    run.mapped = MappedFunction(function, inputs, tensors)
                    if not inputs.eager:
                        self._trace(run.mapped, run.policy)
                self._traces[key] = run.mapped
            if count and not run.mapped.may_vary:
                count = 2 if inputs.samples_differ else 1
            if count:
                yield from run.mapped.outputs(tensors, inputs, count)
        except USER_ERRORS as error:
            run.error = error

    def _trace(self, mapped: MappedFunction, policy: str) -> None:
        """Traces under the audit's seed, without leaving that seed in a `tf.function`.

        A `tf.function` keeps the seed of its first trace, and would repeat its draws in every epoch
        of the user's training. So it is first traced under the user's own seed, if there is one.
        """
        if self._may_keep_seed:
            with environment(policy, seed=0):
                tf.random.set_seed(self.own_seed)
                mapped.trace()
            self._may_keep_seed = mapped.calls_tf_function
            if not any("seed2" in node.attr for node in mapped.nodes):
                return
        mapped.trace()

    def judge_sizes(self, inputs: InputFormat, known: Run | None = None) -> list[Verdict]:
        """Runs and judges a probe of each size, under the first policy. `known` is reused."""
        probes = map(usual_probe, self.settings.sizes)
        runs = (known if known and known.probe is p else self.run(inputs, p) for p in probes)
        return [judge(self._with_best_dots(run)) for run in runs]

    def judge_under(self, policy: str, baseline: list[Verdict]) -> list[Verdict]:
        """Repeats the baseline's runs under another policy, if that changes the graph."""
        working = [verdict for verdict in baseline if not verdict.run.error]
        runs = [verdict.run for verdict in working]
        if not runs:
            return []
        traced = self.run(runs[0].inputs, runs[0].probe, policy, count=0)
        if traced.error or traced.mapped is None:
            return [judge(traced)]
        if traced.mapped.ignores_policy:
            return [
                replace(verdict, run=replace(verdict.run, policy=policy)) for verdict in working
            ]
        if policy == "mixed_bfloat16" and not self.settings.is_known("sizes"):
            runs = runs[:2]  # it loses whole pixels from 256 on; the largest probe is for float16
        return [judge(self.run(run.inputs, run.probe, policy), run) for run in runs]

    def _with_best_dots(self, best: Run) -> Run:
        """Where the probe was seldom found, tries finer and coarser dots and returns the best."""
        if best.error or best.found_share >= MIN_FOUND_SHARE or not best.inputs.targets:
            return best
        for pitch in _other_pitches(best):
            run = self.run(best.inputs, make_probe(best.probe.size_hw, pitch))
            if run.error is None and run.found_share > best.found_share:
                best = run
            if best.found_share >= MIN_FOUND_SHARE:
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
