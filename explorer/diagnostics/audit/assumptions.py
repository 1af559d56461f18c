"""Checks whether a fault comes from something that the audit assumed, before it is reported."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from explorer.data.box_formats import BOX_FORMATS
from explorer.diagnostics.audit.box_checks import box_rows, check_boxes, rounded_forms
from explorer.diagnostics.audit.calling import other_shapes
from explorer.diagnostics.audit.faults import HEADINGS, changes_text
from explorer.diagnostics.audit.inputs import Ids, InputFormat, array_for
from explorer.diagnostics.audit.judging import Verdict, expected_in, is_rotated, judge
from explorer.diagnostics.audit.locating import project
from explorer.diagnostics.audit.runner import ProbeRunner
from explorer.diagnostics.audit.running import Run

BOX_KINDS = ("box_drift", "box_kept", "box_lost")
DRIFTS = {"boxes": "box_drift", "mask": "mask_misaligned", "keypoints": "keypoint_drift"}


class OpenQuestion(NamedTuple):
    """Something that only the user can settle. It is reported as `unchecked`."""

    message: str
    remedy: str
    tried: bool = False


class AssumptionCheck:
    """Reads the output by other ids and formats wherever the first ones show a fault.

    `verdicts` ends up with those of the reading that suits the function best, and `questions` with
    what the user has to confirm. Faults of the kinds in `doubted` are asked about, not reported.
    """

    def __init__(self, runner: ProbeRunner, first: Run) -> None:
        self.runner, self.settings = runner, runner.settings
        can_run = first.count or first.is_traced or first.inputs.eager
        self.verdicts = runner.judge_sizes(first.inputs, first) if can_run else [judge(first)]
        self.notes: list[str] = []
        self.questions: list[OpenQuestion] = []
        self.doubted: set[str] = set()
        if any(verdict.run.draws for verdict in self.verdicts):
            self._tables()
            if "like" not in self.settings.passed:
                self._retry(other_shapes(self.inputs, runner.subject), *DRIFTS.values())
                self._made_up_data()
            self._box_formats()
            self._keypoint_format()
            self._unknown_tensors()

    @property
    def inputs(self) -> InputFormat:
        return self.verdicts[0].run.inputs

    def _retry(self, candidates: Iterable[InputFormat], *kinds: str) -> bool:
        found = retry_with_other_inputs(self.runner, self.verdicts, candidates, *kinds)
        self.verdicts = found or self.verdicts
        return bool(found)

    def _changes(self, kind: str) -> dict[float, float]:
        faults = (f for verdict in self.verdicts for f in verdict.faults if f.kind == kind)
        return {old: new for fault in faults for old, new in fault.changes.items()}

    def _tables(self) -> None:
        """Accepts a fixed mapping of ids, such as `mask - 1`, as meant, unless it is rounding."""
        for name, kind in (("mask_ids", "mask_changed"), ("labels", "label_changed")):
            changes, given = self._changes(kind), getattr(self.inputs, name).given
            if not changes or name in self.settings.passed:
                continue
            # An id that no fault names has stayed as it was, or was out of sight.
            for unseen in {0.0, next(new - old for old, new in changes.items())}:
                new = np.array([changes.get(old, old + unseen) for old in given])
                rounded = (rounded_forms(given) == new[:, None]).any(axis=1).all()
                shuffled = name == "labels" and (np.diff(new) < 0).any()
                if (
                    rounded
                    or shuffled
                    or (new % 1).any()
                    or len(set(new)) < min(2, len(set(given)))
                ):
                    continue
                inputs = replace(self.inputs, **{name: Ids(given, new.astype(int))})  # type: ignore[arg-type]
                verdicts = [judge(verdict.run.read_as(inputs)) for verdict in self.verdicts]
                if not any(kind in verdict.kinds for verdict in verdicts):
                    self.verdicts = verdicts
                    self.notes.append(
                        f"In every draw, {name.replace('_', ' ')[:-1]} {changes_text(changes)}. "
                        f"That is taken as meant; if it is not, pass your ids as {name}=."
                    )
                    break

    def _doubt(self, prefix: str, reason: str, call: str) -> None:
        """Turns the faults whose kinds begin with `prefix` into one question."""
        faults = (f for v in self.verdicts for f in v.faults if f.kind not in self.doubted)
        if fault := next((f for f in faults if f.kind.startswith(prefix)), None):
            self.doubted |= {kind for kind in HEADINGS if kind.startswith(prefix)}
            self.questions.append(OpenQuestion(f"{fault.message} {reason}", f"Pass {call}."))

    def _made_up_data(self) -> None:
        """Doubts the faults that may come from the data that the audit made up, without `like`."""
        passed, inputs = set(self.settings.passed), self.inputs
        for target, argument in (("boxes", "box_format"), ("mask", "mask_ids")):
            is_ours = isinstance(inputs.slots, dict) and not {"roles", "targets", argument} & passed
            rest = tuple(other for other in inputs.targets if other != target)
            if is_ours and rest and all(_is_untouched(v.run, target) for v in self.verdicts):
                reason = f"It leaves the {target} untouched, which your data may not have."
                self._doubt(DRIFTS[target].split("_")[0], reason, f"like=, or targets={rest!r}")
        changes = self._changes("mask_changed")
        in_half = rounded_forms(np.array(list(changes)))[:, 1:3]
        if "mask_ids" not in passed and not np.isin(list(changes.values()), in_half).all():
            self._doubt("mask", "It may be written for other ids.", "like= or mask_ids=")
        if "pixels" not in passed:
            self._doubt("nan", "It may be written for other pixels.", "like= or pixels=")
        if not self.runner.subject.eager:
            self._doubt("keypoint_drift", "It may expect them in another shape.", "like=")

    def _box_formats(self) -> None:
        if "box_drift" in self.doubted:
            return
        first, formats = self.inputs, self.settings.box_formats
        faults = (f for verdict in self.verdicts for f in verdict.faults if f.kind in BOX_KINDS)
        why = next((f" As {first.box_format} they are not. {f.message}" for f in faults), "")
        outputs = [first.output_box_format] if first.output_box_format else [None, *BOX_FORMATS]
        if found := retry_with_other_box_formats(self.runner, self.verdicts, formats, outputs):
            self.verdicts, name, out = (
                found,
                found[0].run.inputs.box_format,
                found[0].run.inputs.output_box_format,
            )
            message = f"Its boxes are right if they go in as {name} and come back as {out or name}."
            call = f"box_format={name!r}"
            if out:
                call += f", output_box_format={out!r}"
            self.questions.append(
                OpenQuestion(message + why, f"If that is meant, pass {call}.", tried=True)
            )

    def _keypoint_format(self) -> None:
        """`like` shows whether keypoints are relative, but not whether x or y comes first."""
        if "keypoint_format" in self.settings.passed or "keypoint_drift" in self.doubted:
            return
        old = self.inputs.keypoint_format
        new = old.replace("xy", "yx")
        if self._retry([replace(self.inputs, keypoint_format=new)], "keypoint_drift"):
            message = f"Its keypoints follow the image as {new}, and not as {old}."
            remedy = f"If that is meant, pass keypoint_format={new!r}."
            self.questions.append(OpenQuestion(message, remedy, tried=True))

    def _unknown_tensors(self) -> None:
        """Asks about a tensor that may be a target, and that came back without being compared."""
        runs = [verdict.run for verdict in self.verdicts if verdict.run.draws]
        if all(run.found and not moves_image(run) for run in runs):
            return
        for path, shape in self.settings.unknown.items():
            if runs[0].draws[0].output.spare_rank >= min(len(shape), 2):
                message = (
                    f"It moves the image, and the tensor {path!r} of shape {list(shape)} was not "
                    "compared with it. It may hold pixels or coordinates."
                )
                remedy = (
                    "Say what each tensor is with roles=, and None for one that needs no check."
                )
                self.questions.append(OpenQuestion(message, remedy))


def _is_untouched(run: Run, target: str) -> bool:
    slot = run.inputs.slot(target)
    given = np.ravel(array_for(slot, run.probe, run.inputs) if slot else [])
    outputs = (getattr(d.output, "raw_boxes" if target == "boxes" else target) for d in run.draws)
    return all(one is not None and np.array_equal(one.ravel(), given) for one in outputs)


def retry_with_other_inputs(
    runner: ProbeRunner, verdicts: list[Verdict], candidates: Iterable[InputFormat], *kinds: str
) -> list[Verdict]:
    """Runs the failing probe again in each other input format.

    Returns the verdicts of the first in which the faults of these `kinds` vanish, or [].
    """
    faulty = next((verdict for verdict in verdicts if verdict.kinds & set(kinds)), None)
    if faulty is None:
        return []
    for inputs in candidates:
        first = judge(runner.run(inputs, faulty.run.probe, count=faulty.draws_to_clear(*kinds)))
        # A format in which nothing moves, or nothing is compared, would clear every fault.
        as_telling = moves_image(first.run) >= moves_image(faulty.run) and all(
            first.compared[target] for target in inputs.targets if faulty.compared[target]
        )
        if first.clears(*kinds) and as_telling:
            found = runner.judge_sizes(inputs, first.run) if len(verdicts) > 1 else [first]
            pairs = zip(verdicts, found, strict=True)
            if all(new.clears(*kinds) or not old.checked for old, new in pairs):
                return found
    return []


def moves_image(run: Run) -> bool:
    matches = (match for draw in run.draws for match in draw.matches)
    return any(
        np.abs(project(v.matrix, run.probe.dots) - run.probe.dots).max() > 1 for v in matches
    )


def retry_with_other_box_formats(
    runner: ProbeRunner,
    verdicts: list[Verdict],
    input_formats: Iterable[str],
    outputs: Iterable[str | None],
) -> list[Verdict]:
    """Returns the verdicts under the first pair of box formats that is right, or [].

    An output format of None stands for the same as the input's.
    """

    def promising(old: Run) -> Iterator[InputFormat]:
        runs = {old.inputs.box_format: old}
        for output in outputs:
            for name in input_formats:
                inputs = replace(old.inputs, box_format=name, output_box_format=output)
                runs[name] = runs.get(name) or runner.run(inputs, old.probe)
                run, rotated = runs[name], is_rotated(runs[name])
                draws = [
                    d.read_as(inputs) for d in run.draws if d.matches and d.output.boxes is not None
                ]
                faults = (
                    f for draw in draws for f in check_boxes(draw, expected_in(draw), rotated)
                )
                if (
                    not run.error
                    and not any(f.kind in BOX_KINDS for f in faults)
                    and any(map(box_rows, draws))
                ):
                    yield inputs

    # A box that is kept too long, or is a pixel off, is in the right format.
    kinds = ("box_drift", "box_lost")
    faults = ((f, v.run) for v in verdicts for f in v.faults if f.kind in kinds)
    gross = (
        run
        for f, run in faults
        if f.pixels is None or f.pixels > 3 * max(1, f.draw.matches[0].zoom)
    )
    faulty = next(gross, None)
    return retry_with_other_inputs(runner, verdicts, promising(faulty), *kinds) if faulty else []
