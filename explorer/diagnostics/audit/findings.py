"""Turns the verdicts on all policies into findings: the worst case of each kind, explained."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

from explorer.diagnostics.audit.crashes import cause_of, gist
from explorer.diagnostics.audit.examiner import ENOUGH, Examiner
from explorer.diagnostics.audit.faults import HEADINGS, Fault
from explorer.diagnostics.audit.feeds import UnreadableOutputError
from explorer.diagnostics.audit.judging import Verdict
from explorer.diagnostics.audit.pictures import scene_of_draw, scene_of_fault, scene_of_probe
from explorer.diagnostics.audit.remedies import Diagnostician
from explorer.diagnostics.audit.repeats import find_repetition
from explorer.diagnostics.audit.report import Finding

ID_KINDS = ("label_changed", "mask_changed")


class Findings:
    """Takes one policy after another, the first being the baseline for the rest."""

    def __init__(self, examiner: Examiner) -> None:
        self.examiner = examiner
        self._diagnostician = Diagnostician(examiner)
        self._found: list[Finding] = []
        self._baseline: list[Verdict] = []

    def ordered(self) -> list[Finding]:
        return sorted(self._found, key=lambda finding: list(HEADINGS).index(finding.kind))

    def add_policy(self, policy: str, verdicts: list[Verdict]) -> None:
        for kind in HEADINGS:
            if any(kind in verdict.kinds for verdict in verdicts) and kind != "crash":
                self._add_faults(kind, policy, verdicts)
        self._add_crash(policy, verdicts)
        gap = next(_gaps(policy, verdicts), None)
        if gap and not self._extends("unchecked", policy):
            self._found.append(gap)
        self._baseline = self._baseline or verdicts

    def add_repetition(self) -> None:
        runs = [verdict.run for verdict in self._baseline if not verdict.run.error]
        if not runs:
            return
        subject = self.examiner.subject
        try:
            found = find_repetition(subject, self.examiner.settings, runs)
        except Exception as error:  # a rare draw on which the user's code fails
            cause = "It works on most draws and fails on a few."
            remedy = "Look at the extremes of its random ranges, such as an empty crop."
            details = (gist(error), cause, remedy, False, scene_of_probe(runs[0].probe))
            self._found.append(Finding("crash", (runs[0].policy,), *details, error=error))
            return
        if found:
            scene = scene_of_draw(runs[0].draws[0])
            details = (found.message, "", found.remedy, found.tried, scene)
            self._found.append(Finding("same_draws", subject.policies, *details))

    def _extends(self, kind: str, policy: str, fault: Fault | None = None) -> bool:
        """Adds the policy to the baseline's findings, if this is the same fault again."""
        first = self.examiner.subject.policies[0]
        olds = [old for old in self._found if old.kind == kind and old.policies[0] == first]
        if not olds:
            return False
        if fault and kind in ID_KINDS and fault.message not in [old.message for old in olds]:
            return False
        worst = [
            f.pixels or 0 for verdict in self._baseline for f in verdict.faults if f.kind == kind
        ]
        if fault and (fault.pixels or 0) > 1.5 * max(worst, default=0) + 0.5:
            return False
        self._found = [
            replace(old, policies=(*old.policies, policy)) if old in olds else old
            for old in self._found
        ]
        return True

    def _add_faults(self, kind: str, policy: str, verdicts: list[Verdict]) -> None:
        """One finding for the worst case, and one for each other cause on another probe."""
        cases = [
            (max(faults, key=_severity), verdict)
            for verdict in verdicts
            if (faults := [fault for fault in verdict.faults if fault.kind == kind])
        ]
        cases.sort(key=lambda case: _severity(case[0]), reverse=True)
        if self._extends(kind, policy, cases[0][0]):
            return
        self.examiner.step(f"{policy}, trying remedies")
        inherent = any(kind in old.kinds for old in self._baseline)
        # What only a mixed policy brings about has one cause, whatever the size.
        several = kind == "box_drift" and policy == "float32"
        causes: list[str] = []
        for fault, verdict in cases if several else cases[:1]:
            found = self._diagnostician.diagnose(kind, verdict, fault, verdicts, inherent)
            is_new = found.tried and found.cause not in ["", *causes] and not found.fitted
            if not causes or (is_new and fault.weight):
                causes.append(found.cause)
                scene = scene_of_fault(fault, self.examiner.settings)
                details = (fault.message, found.cause, found.remedy, found.tried, scene)
                self._found.append(Finding(kind, (policy,), *details, pixels=fault.pixels))

    def _add_crash(self, policy: str, verdicts: list[Verdict]) -> None:
        crashed = [position for position, verdict in enumerate(verdicts) if _crashed(verdict)]
        new = [at for at in crashed if not (self._baseline and _crashed(self._baseline[at]))]
        if len(new) < len(crashed):
            self._extends("crash", policy)
        if not new:
            return
        self.examiner.step(f"{policy}, trying remedies")
        verdict = verdicts[new[0]]
        run = verdict.run
        assert run.error is not None
        sizes = [
            v.run.probe.size_hw for v in verdicts if not v.run.error and v.run.feed == run.feed
        ]
        found = self._diagnostician.diagnose("crash", verdict, None, verdicts, inherent=False)
        self._found.append(
            Finding(
                "crash",
                (policy,),
                gist(run.error),
                cause_of(run, works_in_float32=bool(self._baseline), works_at=sizes),
                found.remedy,
                found.tried,
                scene_of_probe(run.probe),
                not_enough=found.not_enough,
                error=run.error,
            )
        )


def _severity(fault: Fault) -> tuple[float, float]:
    return fault.weight, fault.pixels or 0


def _crashed(verdict: Verdict) -> bool:
    error = verdict.run.error
    return error is not None and not isinstance(error, UnreadableOutputError)


def _gaps(policy: str, verdicts: list[Verdict]) -> Iterator[Finding]:
    """What stands between these verdicts and a clean bill."""

    def gap(verdict: Verdict, message: str, remedy: str) -> Finding:
        run = verdict.run
        draws = [draw for draw in run.draws if not draw.views] or run.draws
        scene = scene_of_draw(draws[0]) if draws else scene_of_probe(run.probe)
        return Finding("unchecked", (policy,), message, "", remedy, False, scene)

    ran = [verdict for verdict in verdicts if not _crashed(verdict)]
    for verdict in ran:
        run = verdict.run
        if run.error:
            remedy = "Return a sample in the layout that came in, or audit the steps before that."
            yield gap(verdict, f"The output could not be read: {run.error}.", remedy)
        elif run.found_share < ENOUGH:
            height, width = run.probe.size_hw
            message = (
                f"The {height}x{width} probe could not be found again in "
                f"{run.count - run.found} of {run.count} draws."
            )
            remedy = (
                "Leave out steps that erase or bend the image, or pass sizes= like your data's."
            )
            yield gap(verdict, message, remedy)
    targets = {target for verdict in ran for target in verdict.edges}
    if ran and not targets:
        remedy = "Return the boxes or the mask together with the image."
        yield gap(ran[0], "Neither boxes nor a mask came back.", remedy)
    for target in sorted(targets):
        if not any(verdict.edges.get(target) for verdict in ran):
            message = f"No draw showed an object's edge to compare the {target} with."
            yield gap(ran[0], message, "Pass more draws=, or sizes= nearer to the output's.")
