"""Applies every check to the draws of a run."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np

from explorer.diagnostics.audit.box_checks import check_boxes, live_rows
from explorer.diagnostics.audit.expected_boxes import Expected, expect
from explorer.diagnostics.audit.faults import Fault, row_text
from explorer.diagnostics.audit.mask_checks import check_mask
from explorer.diagnostics.audit.running import DrawResult, Run
from explorer.diagnostics.audit.settings import Settings


@dataclass(eq=False)
class Verdict:
    run: Run
    turned: bool  # whether any draw is rotated or sheared
    faults: list[Fault] = field(default_factory=list)
    edges_by_draw: dict[DrawResult, dict[str, int]] = field(default_factory=dict)

    @property
    def edges(self) -> dict[str, int]:
        """By target: how many object edges there were to compare."""
        counts = self.edges_by_draw.values()
        return {
            target: sum(c.get(target, 0) for c in counts) for count in counts for target in count
        }

    @property
    def kinds(self) -> set[str]:
        return {fault.kind for fault in self.faults} | ({"crash"} if self.run.error else set())


def judge(run: Run, settings: Settings, baseline: Verdict | None = None) -> Verdict:
    """`baseline` is the same probe in float32, against which the smallest drift shows."""
    verdict = Verdict(run, any(not view.upright for draw in run.draws for view in draw.views))
    judged = baseline.run.draws if baseline and baseline.turned == verdict.turned else []
    for draw in run.draws:
        if baseline and draw in judged:
            verdict.faults += [fault for fault in baseline.faults if fault.draw is draw]
            verdict.edges_by_draw[draw] = baseline.edges_by_draw[draw]
            continue
        faults, verdict.edges_by_draw[draw] = judge_draw(draw, settings, verdict.turned)
        if draw.views and not any(fault.kind == "box_drift" for fault in faults):
            faults += _rounding(draw, settings, baseline.run if baseline else None)
        verdict.faults += faults
    return verdict


def expected_in(draw: DrawResult) -> list[list[Expected]]:
    return [expect(draw.probe, view, draw.output.size_hw) for view in draw.views]


def judge_draw(
    draw: DrawResult, settings: Settings, turned: bool
) -> tuple[list[Fault], dict[str, int]]:
    faults, edges = list(_not_finite(draw)), {}
    if draw.views and draw.output.boxes is not None:
        views = expected_in(draw)
        faults += check_boxes(draw, views, settings, turned)
        edges["boxes"] = sum(expected.exact_edges for expected in views[0])
    if draw.views and draw.output.mask is not None:
        found, edges["mask"] = check_mask(draw, settings)
        faults += found
    return faults, edges


def _not_finite(draw: DrawResult) -> Iterator[Fault]:
    output = draw.output
    parts = {"image": output.image, "boxes": output.raw_boxes}
    for name, values in {**parts, "labels": output.labels, "mask": output.mask}.items():
        if values is None or values.dtype.kind in "biu":
            continue
        broken = values.size - np.count_nonzero(np.isfinite(values))
        if broken:
            message = f"{broken:,} of the {values.size:,} values in the {name} are not finite."
            yield Fault("nan", message, draw, weight=broken / values.size)


def _rounding(draw: DrawResult, settings: Settings, baseline: Run | None) -> Iterator[Fault]:
    """Drift below the tolerance, which a resize has shrunk but which half precision caused."""
    raw, boxes = draw.output.raw_boxes, draw.output.boxes
    rows = [] if boxes is None else live_rows(draw, settings)
    if raw is None or boxes is None or not rows:
        return
    for twin in baseline.draws if baseline else []:
        exact = twin.output.boxes
        if exact is None or exact.shape != boxes.shape or not _same_view(draw, twin):
            continue
        misses = np.abs(boxes - exact)[rows]
        if misses.max() > 0.1:
            row = rows[int(misses.max(axis=1).argmax())]
            message = (
                f"A box is {misses.max():.1f} px off: it is at xyxy {row_text(boxes[row])}, and "
                f"at {row_text(exact[row])} in float32."
            )
            pixels, focus = float(misses.max()), exact[row].reshape(2, 2)[misses.argmax() % 4 // 2]
            yield Fault(
                "box_drift",
                message,
                draw,
                pixels,
                rows=[row],
                truth=exact[rows],
                focus=focus,
                slight=True,
            )
            return
    if raw.dtype.name in ("float16", "bfloat16"):
        message = f"The boxes come back as {raw.dtype.name}, such as {row_text(raw[rows[-1]])}."
        yield Fault("box_drift", message, draw, rows=rows[-1:], slight=True)


def _same_view(draw: DrawResult, twin: DrawResult) -> bool:
    if not twin.views or twin.output.size_hw != draw.output.size_hw:
        return False
    first, second = draw.views[0], twin.views[0]
    _, here, there = np.intersect1d(first.found, second.found, return_indices=True)
    if len(here) < 0.7 * len(first.found):
        return False
    moved = first.centres[here] - second.centres[there]
    # Half-precision pixels can tip a few across the threshold; another draw moves every dot.
    return bool(np.median(np.abs(moved).max(axis=1)) < 0.02)
