"""Turns the verdicts on all policies into findings: the worst case of each kind, explained."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property

from explorer.diagnostics.audit.assumptions import DRIFTS, AssumptionCheck, OpenQuestion
from explorer.diagnostics.audit.crashes import cause_of, error_summary
from explorer.diagnostics.audit.faults import HEADINGS, Fault
from explorer.diagnostics.audit.judging import Verdict
from explorer.diagnostics.audit.label_shares import check_label_shares
from explorer.diagnostics.audit.like_dataset import SAMPLES
from explorer.diagnostics.audit.locating import describe_geometry
from explorer.diagnostics.audit.mixing import MIXING_REMEDY, find_mixing_faults
from explorer.diagnostics.audit.outputs import UnreadableOutputError
from explorer.diagnostics.audit.pictures import illustrate_draw, illustrate_fault, illustrate_probe
from explorer.diagnostics.audit.randomness import find_repetition, has_duplicate_seeds
from explorer.diagnostics.audit.remedies import CauseFinder
from explorer.diagnostics.audit.report import Finding
from explorer.diagnostics.audit.runner import ProbeRunner
from explorer.diagnostics.audit.running import Run
from explorer.diagnostics.audit.stages import Stages
from explorer.diagnostics.audit.subject import USER_ERRORS, environment

ID_KINDS = ("label_changed", "mask_changed")


class Findings:
    """Collects the findings. Those of the first policy are the baseline for the others."""

    def __init__(self, runner: ProbeRunner, assumptions: AssumptionCheck) -> None:
        self.runner, self.baseline = runner, assumptions.verdicts
        self.policies, self._doubted = runner.subject.policies, assumptions.doubted
        self._causes, self._stages = CauseFinder(runner), Stages(runner)
        self.found: list[Finding] = []
        self.add_policy(self.policies[0], self.baseline)
        self.found += [
            _unchecked(self.baseline[0].run, question, self.policies)
            for question in assumptions.questions
        ]

    def add_policy(self, policy: str, verdicts: list[Verdict]) -> None:
        for kind in HEADINGS:
            cases = [
                (f, v.run) for v in verdicts for f in v.faults if f.kind == kind != "unchecked"
            ]
            if cases and kind not in self._doubted:
                self._add_fault(
                    *max(cases, key=lambda c: (c[0].weight, c[0].pixels or 0)), verdicts
                )
        crashed = next((verdict.run for verdict in verdicts if _crashed(verdict.run)), None)
        if verdicts is self.baseline and self._own_error:
            own = replace(crashed or verdicts[0].run, error=self._own_error)
            self.found.append(self._failure(own, [Verdict(own)]))
        elif crashed:
            self.found.append(self._failure(crashed, verdicts))
        gap = next(_unchecked_parts(verdicts), None)
        if gap and not self._merge_with_baseline("unchecked", policy):
            self.found.append(_unchecked(*gap, (policy,)))

    def add_mixing(self) -> None:
        for fault in find_mixing_faults(self.runner, self.baseline[0]) if self._is_aligned else ():
            details = (fault.message, "", MIXING_REMEDY, False, illustrate_fault(fault))
            self.found.append(Finding(fault.kind, self.policies, *details))

    def add_label_shares(self) -> None:
        run = self.baseline[0].run
        if not run.error and (fault := check_label_shares(run, self.runner.settings.draws)):
            remedy = (
                "Audit the mixing step alone, or give the labels None in roles= to leave them out."
                if fault.kind == "unchecked"
                else "Weigh each label by its share of the pixels, after clipping any patch."
            )
            details = (fault.message, "", remedy, False, illustrate_draw(fault.draw))
            self.found.append(Finding(fault.kind, self.policies, *details))

    def add_duplicate_seeds(self) -> None:
        run = self.baseline[0].run
        if run.error or run.inputs.eager or not run.inputs.targets or not self._is_aligned:
            return
        if run.mapped and has_duplicate_seeds(run.mapped):
            target = "mask" if "mask" in run.inputs.targets else run.inputs.targets[0]
            message = (
                f"The image and the {target} each have a random op of their own, with one seed. "
                "They agree sample by sample, but not in a map with num_parallel_calls."
            )
            remedy = "Draw once and apply that to both, or give stateless ops the same seed."
            details = (message, "", remedy, False, illustrate_draw(run.draws[0]))
            self.found.append(Finding(DRIFTS[target], self.policies, *details))

    @property
    def _is_aligned(self) -> bool:
        """Whether every target has followed the image under the first policy."""
        faulty = {*DRIFTS.values(), "box_lost"}
        return not any(verdict.kinds & faulty for verdict in self.baseline)

    def add_repetition(self) -> None:
        runs = [verdict.run for verdict in self.baseline if not verdict.run.error]
        found = find_repetition(self.runner, runs) if runs else None
        if found:
            illustration, stage = (
                illustrate_draw(runs[0].draws[0]),
                self._stages.first_wrong("same_draws", runs[0]),
            )
            details = (found.message, "", found.remedy, found.tried, illustration)
            self.found.append(Finding("same_draws", self.policies, *details, stage=stage))

    def _merge_with_baseline(self, kind: str, policy: str, fault: Fault | None = None) -> bool:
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
        if self._merge_with_baseline(kind, run.policy, fault):
            return
        by_policy = not any(kind in verdict.kinds for verdict in self.baseline)
        found = self._causes.diagnose(kind, verdicts, by_policy=by_policy)
        if kind in (*DRIFTS.values(), "box_kept", "box_lost", "keypoints_not_swapped"):
            faulty = {f.draw for v in verdicts for f in v.faults if f.kind == kind}
            moved = describe_geometry(
                fault.match or draw.matches[0], draw.probe, draw.output.size_hw
            )
            message += " In that draw the {}x{} image was {}.".format(*run.probe.size_hw, moved)
            if run.count > 1:
                message += f" {sum(run.times[one] for one in faulty)} of {run.count} draws show it."
        details = (message, found.cause, found.remedy, found.tried, illustrate_fault(fault))
        stage = self._stages.first_wrong(kind, run)
        self.found.append(Finding(kind, (run.policy,), *details, pixels=fault.pixels, stage=stage))

    def _failure(self, run: Run, verdicts: list[Verdict]) -> Finding:
        """Reports an error: as a crash if the user's data would meet it, else as `unchecked`."""
        passed, by_policy = self.runner.settings.passed, run.policy != self.policies[0]
        assert run.error is not None
        sizes = [verdict.run.probe.size_hw for verdict in verdicts if not verdict.run.error]
        mend = self._causes.diagnose("crash", verdicts, by_policy=by_policy)
        cause, call = cause_of(run, works_in_float32=by_policy, works_at=sizes), ""
        if by_policy or (mend.tried and mend.cause):
            pass  # half precision is to blame, whatever the data
        elif "like" in passed:
            if not (self._own_error or run.inputs.eager):
                cause = "It runs on your own samples, and fails on a probe."
                call = "Pass only the steps that augment, and as like= the dataset before them."
        elif sizes:
            call = (
                ""
                if "sizes" in passed
                else f"If your images are never that size, pass sizes={sizes}."
            )
        elif mend.tried:
            has_boxes = "targets" in passed or "box_format" in passed
            call = "" if has_boxes else f"{mend.remedy} If you have no boxes, pass targets='mask'."
        else:
            cause += f" It was given {run.inputs}."
            call = "Pass like= with the dataset that it is mapped over."
        return Finding(
            "unchecked" if call else "crash",
            (run.policy,) if by_policy else self.policies,
            *(error_summary(run.error), cause, call or mend.remedy),
            mend.tried or bool(call and sizes and "like" not in passed),
            illustrate_probe(run.probe),
            not_enough=mend.not_enough,
            error=run.error,
            stage=None
            if run.count and run.error is self._own_error
            else self._stages.first_wrong("crash", run),
        )

    @cached_property
    def _own_error(self) -> BaseException | None:
        """The error that the function raises on the samples of `like`, if any."""
        run, settings = self.baseline[0].run, self.runner.settings
        if run.mapped is None or run.inputs.eager or "like" not in settings.passed:
            return None
        try:
            with environment(run.policy, seed=0):
                count = max(SAMPLES, settings.draws) // max(1, run.inputs.batch)
                run.mapped.try_on(settings.passed["like"], count + 1)
        except USER_ERRORS as error:
            return error
        return None


def _crashed(run: Run) -> bool:
    return run.error is not None and not isinstance(run.error, UnreadableOutputError)


def _unchecked(run: Run, question: OpenQuestion, policies: tuple[str, ...]) -> Finding:
    draws = [draw for draw in run.draws if not draw.matches] or run.draws
    illustration = illustrate_draw(draws[0]) if draws else illustrate_probe(run.probe)
    return Finding(
        "unchecked", policies, question.message, "", question.remedy, question.tried, illustration
    )


def _unchecked_parts(verdicts: list[Verdict]) -> Iterator[tuple[Run, OpenQuestion]]:
    """Yields each reason why these verdicts fall short of a full check."""
    ran = [verdict for verdict in verdicts if not _crashed(verdict.run)]
    for verdict in ran:
        run = verdict.run
        if run.error:
            remedy = "Pass like=, or audit the steps before the one that changes this."
            yield run, OpenQuestion(f"The output could not be read: {run.error}.", remedy)
        elif not verdict.checked:
            size, missed = "{}x{}".format(*run.probe.size_hw), run.count - run.found
            message = f"The {size} probe could not be found again in {missed} of {run.count} draws."
            yield (
                run,
                OpenQuestion(
                    message, "Pass like=, and leave out steps that erase or bend the image."
                ),
            )
        for fault in verdict.faults:
            if fault.kind == "unchecked":
                yield (
                    run,
                    OpenQuestion(
                        fault.message, "Pass flip_pairs=[(left, right), ...], or [] for none."
                    ),
                )
    targets = {target for verdict in ran for target in verdict.compared}
    if ran and not targets and ran[0].run.inputs.targets:
        remedy = "Return the boxes, mask or keypoints together with the image."
        yield ran[0].run, OpenQuestion("Neither boxes nor a mask came back.", remedy)
    for target in sorted(targets):
        if not any(verdict.compared[target] for verdict in ran):
            message = f"No draw showed enough of an object to compare the {target} with."
            yield (
                ran[0].run,
                OpenQuestion(message, "Pass more draws=, or sizes= nearer to the output's."),
            )
