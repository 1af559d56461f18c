"""Decides which probes to run, in which layout, and collects the verdicts."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence

from explorer.base.errors import ExplorerError
from explorer.diagnostics.audit.crashes import gist, is_missing_key
from explorer.diagnostics.audit.feeds import (
    Feed,
    UnreadableOutputError,
    argument_roles,
    likely_layouts,
    variants,
)
from explorer.diagnostics.audit.judging import Verdict, judge
from explorer.diagnostics.audit.probes import Probe, default_pitch, make_probe
from explorer.diagnostics.audit.running import TRACED, DrawResult, Run, run_probe
from explorer.diagnostics.audit.settings import Settings
from explorer.diagnostics.audit.spots import candidate_spots
from explorer.diagnostics.audit.subject import Subject

Size = tuple[int, int]
# The share of a run's draws in which the probe must be found for the run to count as checked.
ENOUGH = 0.9
MOST_DOTS = 25_000


class Examiner:
    def __init__(self, subject: Subject, settings: Settings, step: Callable[[str], None]) -> None:
        self.subject, self.settings, self.step = subject, settings, step
        self.notes: list[str] = []
        self._first_runs: dict[tuple[Feed, Size], Run] = {}

    def run(self, policy: str, feed: Feed, probe: Probe, known: Sequence[DrawResult] = ()) -> Run:
        run = Run(policy, feed, probe)
        return run_probe(self.subject, self.settings, run, known=known)

    def choose_feeds(self) -> list[Feed]:
        """One feed for all targets or, where the layer fails on that, one for each."""
        self.step("finding the layout")
        targets = self.settings.targets
        layouts = (
            [self.settings.layout] if self.settings.layout else likely_layouts(self.subject.example)
        )
        if layouts == ["arguments"]:
            roles = argument_roles(self.subject.example)
            targets = tuple(target for target in targets if target in roles)
            if not targets:
                raise ExplorerError(
                    f"{self.subject.name} takes no {' or '.join(self.settings.targets)}. Name its "
                    "parameters image, boxes, labels and mask, or let it take one dict."
                )
        together = self._search(layouts, targets)
        if together.error is None or len(targets) == 1:
            return [together.feed]
        apart = [self._search([together.feed.layout], (target,)) for target in targets]
        if all(run.error or not _returns_target(run) for run in apart):
            return [together.feed]
        feeds = []
        for run in apart:
            if isinstance(run.error, NotImplementedError) and run.feed.targets == ("mask",):
                self.notes.append("The layer says that it does not take masks; none was checked.")
            else:
                feeds.append(run.feed)
        if not any(run.error for run in apart):
            self.notes.append("It fails on boxes and a mask together, so each was checked alone.")
        return feeds

    def _search(self, layouts: list[str], targets: tuple[str, ...]) -> Run:
        """The first run that works and shows dots, or else the one that got furthest."""
        failures: list[Run] = []
        for layout in layouts:
            for size in self.settings.sizes:
                working: list[Run] = []
                for feed in variants(layout, targets):
                    if working and feed._replace(pixels=working[0].feed.pixels) != working[0].feed:
                        continue
                    run = self._first_run(feed, size)
                    if run.error is None and _shows_dots(run):
                        return run
                    (failures if run.error else working).append(run)
                    if run.error and is_missing_key(run.error):
                        break
                if working:
                    return working[0]
                if any(isinstance(run.error, UnreadableOutputError) for run in failures):
                    return _most_telling(failures)
                if failures[-1].error and is_missing_key(failures[-1].error):
                    break
        return _most_telling(failures)

    def _first_run(self, feed: Feed, size: Size) -> Run:
        if (feed, size) not in self._first_runs:
            probe = make_probe(size, default_pitch(size))
            self._first_runs[feed, size] = self.run(self.subject.policies[0], feed, probe)
        return self._first_runs[feed, size]

    def examine(self, policy: str, feeds: list[Feed], baseline: list[Verdict]) -> list[Verdict]:
        """A verdict for each feed and size. `baseline` holds those of the first policy."""
        verdicts = []
        for position, (feed, size) in enumerate((f, s) for f in feeds for s in self.settings.sizes):
            self.step(f"{policy}, {size[0]}x{size[1]}")
            if baseline:
                twin = baseline[position]
                run = self.run(policy, feed, twin.run.probe, known=twin.run.draws)
                verdicts.append(judge(run, self.settings, twin))
            else:
                verdicts.append(judge(self._clearest_run(feed, size), self.settings))
        self._first_runs.clear()
        return verdicts

    def _clearest_run(self, feed: Feed, size: Size) -> Run:
        """Where the dots are too few or too small to be found, tries other dots."""
        best = self._first_run(feed, size)
        if best.error or best.found_share >= ENOUGH:
            return best
        for pitch in _other_pitches(best):
            run = self.run(best.policy, feed, make_probe(size, pitch))
            if run.error is None and run.found_share > best.found_share:
                best = run
            if best.found_share >= ENOUGH:
                break
        return best


def _returns_target(run: Run) -> bool:
    return getattr(run.draws[0].output, run.feed.targets[0]) is not None


def _shows_dots(run: Run) -> bool:
    """False for a layer that clips 0-255 pixels to 0-1, for instance."""
    return bool(run.found) or any(any(candidate_spots(d.output.image)) for d in run.draws)


def _most_telling(failures: list[Run]) -> Run:
    """The error that the user would meet, not one that an unsuitable feed provoked."""
    errors = {run: run.error for run in failures if run.error}
    understood = [
        run
        for run, error in errors.items()
        if not is_missing_key(error) and (run.feed.layout != "dict_batch" or run.progress >= TRACED)
    ] or failures
    traced = [run for run in understood if run.progress >= TRACED]
    likeliest = traced or [
        run for run in understood if run.feed.layout == understood[0].feed.layout
    ]
    furthest = gist(errors[max(likeliest, key=lambda run: run.progress)])
    return next(run for run in likeliest if gist(errors[run]) == furthest)


def _other_pitches(run: Run) -> Iterator[float]:
    usual = run.probe.pitch
    least = max(7, math.sqrt(math.prod(run.probe.size_hw) / MOST_DOTS))
    for_crop = max(least, min(run.draws[0].output.size_hw) / 9)
    finer, coarser = [usual / 1.6], [usual * 1.5, usual * 2.2]
    finest = [for_crop, math.sqrt(usual * for_crop)] if for_crop < usual / 2 else []
    order = finer + finest + coarser if run.found else finest[:1] + coarser + finer + finest[1:]
    return (pitch for pitch in order if pitch >= least)
