"""Turns the verdicts on all policies into findings: the worst case of each kind, explained."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from explorer.diagnostics.audit.crashes import cause_of, gist
from explorer.diagnostics.audit.doubts import DRIFTS, Doubt, OtherReading
from explorer.diagnostics.audit.examiner import Examiner
from explorer.diagnostics.audit.faults import HEADINGS, Fault
from explorer.diagnostics.audit.judging import Verdict
from explorer.diagnostics.audit.likeness import SAMPLES
from explorer.diagnostics.audit.outputs import UnreadableOutputError
from explorer.diagnostics.audit.pictures import scene_of_draw, scene_of_fault, scene_of_probe
from explorer.diagnostics.audit.remedies import Diagnostician
from explorer.diagnostics.audit.repeats import find_repetition
from explorer.diagnostics.audit.report import Finding
from explorer.diagnostics.audit.running import Run
from explorer.diagnostics.audit.stages import Stages
from explorer.diagnostics.audit.subject import environment
from explorer.diagnostics.audit.views import in_words

ID_KINDS = ("label_changed", "mask_changed")
SAY_HOW = (
    "Pass like= with the dataset that it is mapped over, or say what it takes, as in "
    "ex.audit(function, roles=('image', 'boxes', 'labels'), pixels='unit', box_format='rel_yxyx')."
)


class Findings:
    """Starts from the verdicts of the first policy, which are the baseline for the rest."""

    def __init__(self, examiner: Examiner, reading: OtherReading) -> None:
        self.examiner, self.baseline = examiner, reading.verdicts
        self.policies = examiner.subject.policies
        self._diagnostician, self._stages = Diagnostician(examiner), Stages(examiner)
        self.found: list[Finding] = []
        self.add_policy(self.policies[0], self.baseline)
        self.found += [
            _unchecked(self.baseline[0].run, doubt, self.policies) for doubt in reading.doubts
        ]

    def add_policy(self, policy: str, verdicts: list[Verdict]) -> None:
        for kind in HEADINGS:
            cases = [
                (f, v.run) for v in verdicts for f in v.faults if f.kind == kind != "unchecked"
            ]
            if cases:
                self._add_fault(
                    *max(cases, key=lambda c: (c[0].weight, c[0].pixels or 0)), verdicts
                )
        crashed = next((verdict.run for verdict in verdicts if _crashed(verdict.run)), None)
        if verdicts is self.baseline and self._own_error:
            own = replace(crashed or verdicts[0].run, error=self._own_error)
            self.found.append(self._failure(own, [Verdict(own)]))
        elif crashed:
            self.found.append(self._failure(crashed, verdicts))
        gap = next(_gaps(verdicts), None)
        if gap and not self._extends("unchecked", policy):
            self.found.append(_unchecked(*gap, (policy,)))

    def add_repetition(self) -> None:
        runs = [verdict.run for verdict in self.baseline if not verdict.run.error]
        found = find_repetition(self.examiner, runs) if runs else None
        if found:
            scene, stage = (
                scene_of_draw(runs[0].draws[0]),
                self._stages.first_wrong("same_draws", runs[0]),
            )
            details = (found.message, "", found.remedy, found.tried, scene)
            self.found.append(Finding("same_draws", self.policies, *details, stage=stage))

    def _extends(self, kind: str, policy: str, fault: Fault | None = None) -> bool:
        """Adds the policy to the baseline's finding, if this is the same fault again."""
        olds = (old for old in self.found if old.kind == kind and old.policies[0] != policy)
        old = next((old for old in olds if old.policies[0] == self.policies[0]), None)
        worst = max(
            (f.pixels or 0 for v in self.baseline for f in v.faults if f.kind == kind), default=0
        )
        if old is None or (fault and kind in ID_KINDS and fault.message != old.message):
            return False
        if fault and (fault.pixels or 0) > 1.5 * worst + 0.5:
            return False
        self.found[self.found.index(old)] = replace(
            old, policies=tuple(dict.fromkeys((*old.policies, policy)))
        )
        return True

    def _add_fault(self, fault: Fault, run: Run, verdicts: list[Verdict]) -> None:
        kind, message, draw = fault.kind, fault.message, fault.draw
        if self._extends(kind, run.policy, fault):
            return
        by_policy = not any(kind in verdict.kinds for verdict in self.baseline)
        found = self._diagnostician.diagnose(kind, verdicts, by_policy=by_policy)
        if kind in (*DRIFTS.values(), "box_kept", "box_lost", "keypoints_not_swapped"):
            faulty = {f.draw for v in verdicts for f in v.faults if f.kind == kind}
            moved = in_words(fault.view or draw.views[0], draw.probe, draw.output.size_hw)
            message += " In that draw the {}x{} image was {}.".format(*run.probe.size_hw, moved)
            if run.count > 1:
                message += f" {sum(run.times[one] for one in faulty)} of {run.count} draws show it."
        details = (message, found.cause, found.remedy, found.tried, scene_of_fault(fault))
        stage = self._stages.first_wrong(kind, run)
        self.found.append(Finding(kind, (run.policy,), *details, pixels=fault.pixels, stage=stage))

    def _failure(self, run: Run, verdicts: list[Verdict]) -> Finding:
        """A crash where the user's data would meet it, and otherwise the call that would work."""
        said, by_policy = self.examiner.settings.said, run.policy != self.policies[0]
        assert run.error is not None
        sizes = [verdict.run.probe.size_hw for verdict in verdicts if not verdict.run.error]
        mend = self._diagnostician.diagnose("crash", verdicts, by_policy=by_policy)
        cause, call = cause_of(run, works_in_float32=by_policy, works_at=sizes), ""
        if by_policy or (mend.tried and mend.cause):
            pass  # half precision is to blame, whatever the data
        elif "like" in said:
            if not (self._own_error or run.feed.eager):
                cause = "It runs on your own samples, and fails on a probe."
                call = "Pass only the steps that augment, and as like= the dataset before them."
        elif sizes:
            call = (
                ""
                if "sizes" in said
                else f"If your images are never that size, pass sizes={sizes}."
            )
        elif mend.tried:
            has_boxes = "targets" in said or "box_format" in said
            call = "" if has_boxes else f"{mend.remedy} If you have no boxes, pass targets='mask'."
        elif not (run.count or ("pixels" in said and ("roles" in said or "layout" in said))):
            cause, call = f"No way to call it was found. It got furthest in {run.feed}.", SAY_HOW
        return Finding(
            "unchecked" if call else "crash",
            (run.policy,) if by_policy else self.policies,
            *(gist(run.error), cause, call or mend.remedy),
            mend.tried or bool(call and sizes and "like" not in said),
            scene_of_probe(run.probe),
            not_enough=mend.not_enough,
            error=run.error,
            stage=None
            if run.count and run.error is self._own_error
            else self._stages.first_wrong("crash", run),
        )

    @cached_property
    def _own_error(self) -> Exception | None:
        """What it raises on the samples of `like`, which may hold what no probe does."""
        run, settings = self.baseline[0].run, self.examiner.settings
        if run.stream is None or run.feed.eager or "like" not in settings.said:
            return None
        try:
            with environment(run.policy, seed=0):
                count = max(SAMPLES, settings.draws) // max(1, run.feed.batch)
                run.stream.try_on(settings.said["like"], count + 1)
        except Exception as error:
            return error
        return None


def _crashed(run: Run) -> bool:
    return run.error is not None and not isinstance(run.error, UnreadableOutputError)


def _unchecked(run: Run, doubt: Doubt, policies: tuple[str, ...]) -> Finding:
    draws = [draw for draw in run.draws if not draw.views] or run.draws
    scene = scene_of_draw(draws[0]) if draws else scene_of_probe(run.probe)
    return Finding("unchecked", policies, doubt.message, "", doubt.remedy, doubt.tried, scene)


def _gaps(verdicts: list[Verdict]) -> Iterator[tuple[Run, Doubt]]:
    """What stands between these verdicts and a clean bill."""
    ran = [verdict for verdict in verdicts if not _crashed(verdict.run)]
    for verdict in ran:
        run = verdict.run
        if run.error:
            remedy = "Pass like=, or audit the steps before the one that changes this."
            yield run, Doubt(f"The output could not be read: {run.error}.", remedy)
        elif not verdict.checked:
            size, missed = "{}x{}".format(*run.probe.size_hw), run.count - run.found
            message = f"The {size} probe could not be found again in {missed} of {run.count} draws."
            yield (
                run,
                Doubt(message, "Leave out steps that erase or bend the image, or pass like=."),
            )
        for fault in verdict.faults:
            if fault.kind == "unchecked":
                yield (
                    run,
                    Doubt(fault.message, "Pass flip_pairs=[(left, right), ...], or [] for none."),
                )
    targets = {target for verdict in ran for target in verdict.compared}
    if ran and not targets and ran[0].run.feed.targets:
        remedy = "Return the boxes, mask or keypoints together with the image."
        yield ran[0].run, Doubt("Neither boxes nor a mask came back.", remedy)
    for target in sorted(targets):
        if not any(verdict.compared[target] for verdict in ran):
            message = f"No draw showed enough of an object to compare the {target} with."
            yield ran[0].run, Doubt(message, "Pass more draws=, or sizes= nearer to the output's.")
