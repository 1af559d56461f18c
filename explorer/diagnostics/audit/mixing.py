"""Checks a function that mixes the samples of a batch, such as CutMix.

While a batch holds copies of one probe, a patch or a target from the next sample changes nothing.
So one more run mirrors each sample in its own way. A patch then shows as a second match.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from explorer.diagnostics.audit.box_checks import NEVER_TOO_SMALL, box_rows
from explorer.diagnostics.audit.expected_boxes import expect
from explorer.diagnostics.audit.faults import Fault, row_text
from explorer.diagnostics.audit.judging import Verdict
from explorer.diagnostics.audit.keypoint_checks import check_keypoints
from explorer.diagnostics.audit.locating import ProbeMatch
from explorer.diagnostics.audit.mask_checks import wrong_share
from explorer.diagnostics.audit.runner import ProbeRunner
from explorer.diagnostics.audit.running import DrawResult
from explorer.diagnostics.precision.replay import iou

MIXING_REMEDY = "Take the mask, the boxes and the keypoints from the same samples as the pixels."


def find_mixing_faults(runner: ProbeRunner, verdict: Verdict) -> list[Fault]:
    """`verdict` is that of a batch of copies. Returns the first fault of each kind."""
    run = verdict.run
    if run.inputs.batch < 2 or not run.inputs.targets or not verdict.checked:
        return []
    # Mirrored padding need not have targets, and what copies show was judged with them.
    if any(_has_reflection(draw) or next(_check(draw), None) for draw in run.draws):
        return []
    mixed = runner.run(replace(run.inputs, samples_differ=True), run.probe)
    faults = [fault for draw in mixed.draws for fault in _check(draw)]
    if "boxes" in run.inputs.targets and mixed.found < mixed.count:
        # In an even blend, neither sample can be found. Blended with a blank one, the probe can.
        for draw in runner.run(replace(mixed.inputs, blank_others=True), run.probe).draws:
            faults += [fault for match in draw.matches for fault in _check_boxes(draw, match)]
    return list({fault.kind: fault for fault in reversed(faults)}.values())


def _has_reflection(draw: DrawResult) -> bool:
    return len({np.linalg.det(match.linear) < 0 for match in draw.matches}) > 1


def _check(draw: DrawResult) -> Iterator[Fault]:
    """Finds gross faults alone, since a faint or small part of another sample cannot be seen."""
    for match in draw.matches:
        yield from _check_mask(draw, match)
        yield from _check_boxes(draw, match)
    points = draw.output.keypoints
    if points is not None and len(draw.matches) == 1 and len(points) <= len(draw.inputs.objects):
        for fault in check_keypoints(draw)[0]:
            if fault.kind == "keypoint_drift":
                yield replace(fault, message=f"It mixes the samples of a batch. {fault.message}")


def _is_blended(match: ProbeMatch, draw: DrawResult) -> bool:
    """Whether another sample's dots lie among this match's, as after MixUp."""
    others = np.vstack([other.centres for other in draw.matches if other is not match])
    distances = np.linalg.norm(match.centres[:, None] - others, axis=2).min(axis=1)
    return bool(np.median(distances) < draw.probe.pitch * match.zoom)


def _check_mask(draw: DrawResult, match: ProbeMatch) -> Iterator[Fault]:
    is_patch = len(draw.matches) > 1
    if draw.output.mask is None or (is_patch and _is_blended(match, draw)):
        return
    # A sample that seems to be alone may be blended with a faint one, and have a soft mask.
    if (share := wrong_share(draw, match, soft_is_wrong=is_patch)) > 0.25:
        message = (
            "It mixes the samples of a batch. Where one of them shows, the mask is wrong on "
            f"{share:.0%} of the objects' pixels."
        )
        yield Fault("mask_misaligned", message, replace(draw, matches=[match]))


def _check_boxes(draw: DrawResult, match: ProbeMatch) -> Iterator[Fault]:
    if draw.output.boxes is None:
        return
    boxes, dots = draw.output.boxes[box_rows(draw)], draw.probe.dots
    kept_sides = boxes[:, 2:] - boxes[:, :2]  # a filter for small boxes has let these pass
    for expected in expect(draw.probe, match, draw.output.size_hw):
        source, sides = draw.probe.boxes[expected.position], expected.full[2:] - expected.full[:2]
        own_dots = np.flatnonzero(((dots > source[:2]) & (dots < source[2:])).all(axis=1))
        is_uncovered = expected.whole and np.isin(own_dots, match.found).sum() > 0.7 * len(own_dots)
        is_large = any((sides >= least - 1).all() for least in (NEVER_TOO_SMALL, *kept_sides))
        has_box = (iou(boxes, expected.full) > 0.3).any()  # it may have been trimmed
        if expected.position in draw.inputs.objects and is_uncovered and is_large and not has_box:
            message = (
                "It mixes the samples of a batch. The object at xyxy "
                f"{row_text(expected.full.round())} is in full view, and has no box."
            )
            yield Fault("box_lost", message, draw, truth=expected.full[None])
