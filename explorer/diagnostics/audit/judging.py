"""Applies every check to the draws of a run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from explorer.diagnostics.audit.box_checks import box_rows, check_boxes
from explorer.diagnostics.audit.expected_boxes import Expected, expect
from explorer.diagnostics.audit.faults import Fault, row_text
from explorer.diagnostics.audit.keypoint_checks import check_keypoints
from explorer.diagnostics.audit.mask_checks import check_mask
from explorer.diagnostics.audit.running import MIN_FOUND_SHARE, DrawResult, Run


@dataclass(eq=False)
class Verdict:
    """The faults of one run."""

    run: Run
    faults: list[Fault] = field(default_factory=list)
    compared: Counter[str] = field(default_factory=Counter)  # edges or points, by target

    @property
    def kinds(self) -> set[str]:
        return {fault.kind for fault in self.faults}

    @property
    def checked(self) -> bool:
        return not self.run.error and (
            self.run.found_share >= MIN_FOUND_SHARE or not self.run.inputs.targets
        )

    def draws_to_clear(self, *kinds: str) -> int:
        """Returns how many draws without the fault show that it is gone, and not just rare."""
        faulty = {fault.draw for fault in self.faults if fault.kind in kinds}
        share = sum(self.run.times[draw] for draw in faulty) / max(1, self.run.count)
        return max(1, self.run.count, min(96, round(8 / share)) if 0 < share < 1 else 0)

    def clears(self, *kinds: str) -> bool:
        return self.checked and self.kinds.isdisjoint(kinds)


def is_rotated(run: Run) -> bool:
    """Whether any draw is rotated or sheared."""
    return any(not match.upright for draw in run.draws for match in draw.matches)


def expected_in(draw: DrawResult) -> list[list[Expected]]:
    return [expect(draw.probe, match, draw.output.size_hw) for match in draw.matches]


def judge(run: Run, baseline: Run | None = None) -> Verdict:
    """Checks every draw. `baseline` is the same run in float32, which shows tiny drifts too."""
    verdict, rotated = Verdict(run), is_rotated(run)
    for draw in run.draws:
        verdict.faults += _not_finite(draw)
        if draw.matches and draw.output.boxes is not None:
            matches = expected_in(draw)
            faults = list(check_boxes(draw, matches, rotated))
            if not any(fault.kind == "box_drift" for fault in faults):
                faults += _rounding(draw, baseline)
            verdict.faults += faults
            verdict.compared["boxes"] += sum(expected.exact_edges for expected in matches[0])
        for target, check in (("mask", check_mask), ("keypoints", check_keypoints)):
            if draw.matches and getattr(draw.output, target) is not None:
                faults, count = check(draw)
                verdict.faults += faults
                verdict.compared[target] += count
    return verdict


def _not_finite(draw: DrawResult) -> Iterator[Fault]:
    output = draw.output
    for name in ("image", "boxes", "labels", "mask", "keypoints"):
        values = getattr(output, name)
        if values is None or values.dtype.kind in "biu":
            continue
        values = values[:: values.size // 1_000_000 + 1]
        broken = values.size - np.count_nonzero(np.isfinite(values))
        if broken:
            message = (
                f"{100 * broken / values.size:.3g}% of the values in the {name} are not finite."
            )
            yield Fault("nan", message, draw, weight=broken / values.size)


def _rounding(draw: DrawResult, baseline: Run | None) -> Iterator[Fault]:
    """Finds drift from half precision that is below the tolerance, as after a downscale."""
    raw, boxes = draw.output.raw_boxes, draw.output.boxes
    rows = [] if boxes is None else box_rows(draw)
    if raw is None or boxes is None or not rows:
        return
    for in_float32 in baseline.draws if baseline else []:
        exact = in_float32.output.boxes
        if exact is None or exact.shape != boxes.shape or not _same_geometry(draw, in_float32):
            continue
        misses = np.abs(boxes - exact)[rows]
        if misses.max() > 0.1:
            row = rows[int(misses.max(axis=1).argmax())]
            message = (
                f"A box is {misses.max():.1f} px off: it is at xyxy {row_text(boxes[row])}, and "
                f"at {row_text(exact[row])} in float32."
            )
            pixels, focus = float(misses.max()), exact[row].reshape(2, 2)[misses.argmax() % 4 // 2]
            yield Fault("box_drift", message, draw, pixels, 0, [row], exact[rows], focus)
            return
    if raw.dtype.name in ("float16", "bfloat16"):
        message = f"The boxes come back as {raw.dtype.name}, such as {row_text(raw[rows[-1]])}."
        yield Fault("box_drift", message, draw, rows=rows[-1:])


def _same_geometry(draw: DrawResult, in_float32: DrawResult) -> bool:
    if not in_float32.matches or in_float32.output.size_hw != draw.output.size_hw:
        return False
    first, second = draw.matches[0], in_float32.matches[0]
    _, here, there = np.intersect1d(first.found, second.found, return_indices=True)
    if len(here) < 0.7 * len(first.found):
        return False
    moved = first.centres[here] - second.centres[there]
    # Half-precision pixels can tip a few across the threshold; another draw moves every dot.
    return bool(np.median(np.abs(moved).max(axis=1)) < 0.02)
