"""Compares the keypoints of one draw with where the pixels under them went."""

from __future__ import annotations

import numpy as np

from explorer.diagnostics.audit.faults import Fault, row_text
from explorer.diagnostics.audit.locating import ProbeMatch, project
from explorer.diagnostics.audit.running import DrawResult

# Whole numbers may be pixel edges or centres, so width - x and width - 1 - x are both right.
TOLERANCE = 1.5


def check_keypoints(draw: DrawResult) -> tuple[list[Fault], int]:
    """Returns the keypoints' faults, and how many points there were to compare."""
    assert draw.output.keypoints is not None
    faults, count = [], 0
    given = draw.probe.keypoints(draw.inputs.keypoints[0])
    objects = sorted(set(draw.inputs.objects) - {-1})
    rows = draw.output.keypoints
    if len(rows) == len(draw.inputs.objects):
        rows = rows[np.array(draw.inputs.objects) >= 0]
    for points in rows:
        place = points[:, :2]
        shown = ((place >= 0) & (place <= draw.output.size_hw[::-1])).all(axis=1)
        # Without a visibility, a hidden point is often put on the border.
        inner = ((place > 0) & (place < np.subtract(draw.output.size_hw[::-1], 1))).all(axis=1)
        shown &= points[:, 2] > 0 if points.shape[1] == 3 else inner
        if shown.any():
            count += int(shown.sum())
            readings = [
                _compare(draw, match, given[at], place, shown)
                for match in draw.matches
                for at in objects
            ]
            if all(readings):
                faults.append(min(filter(None, readings), key=lambda fault: -fault.weight))
    if not count and len(rows):
        return _find_lost(draw, given[objects], rows[0, :, :2])
    return faults, count


def _find_lost(draw: DrawResult, given: np.ndarray, first: np.ndarray) -> tuple[list[Fault], int]:
    """For a draw with no keypoint left in the picture: a fault if an object is still in view."""
    match = draw.matches[0]
    for points in project(match.matrix, given):
        if match.shows(draw.probe, points).all():
            message = (
                "Every keypoint is hidden or outside the image, though objects are in full view. "
                f"One belongs at {row_text(points[0].round(1))}, and the first that came back is "
                f"at {row_text(first[0].round(1))}."
            )
            truth = np.stack([points[0], first[0]])
            return [Fault("keypoint_drift", message, draw, truth=truth)], len(points)
    return [], 0


def _compare(
    draw: DrawResult, match: ProbeMatch, given: np.ndarray, place: np.ndarray, shown: np.ndarray
) -> Fault | None:
    """Returns the fault, if these are the points of the object whose points were `given`.

    Its weight is higher the better they fit.
    """
    moved, pairs = project(match.matrix, given), draw.inputs.flip_pairs
    distances = np.linalg.norm(place[:, None] - moved, axis=2)
    close = distances <= TOLERANCE * max(1, match.zoom) + 3 * match.uncertainty
    mirrored = np.linalg.det(match.linear) < 0
    same = np.arange(len(given))
    swapped = same.copy()
    for left, right in pairs or ():
        swapped[[left, right]] = right, left
    wanted = swapped if mirrored else same
    if mirrored and pairs is None:
        if close[same, same][shown].all():
            message = "It mirrors the image, and no keypoints change places."
            return Fault("unchecked", message, draw, weight=1)
        wanted = distances.argmin(axis=1)
    misses = np.where(shown, distances[same, wanted], 0)
    if close[same, wanted][shown].all():
        return None
    worst = int(misses.argmax())
    truth = np.stack([moved[wanted[worst]], place[worst]])
    if (close[same, same] | close[same, swapped])[shown].all():
        did = "were not exchanged in a mirror" if mirrored else "were exchanged without a mirror"
        message = f"Keypoints {min(worst, swapped[worst])} and {max(worst, swapped[worst])} {did}."
        return Fault("keypoints_not_swapped", message, draw, weight=1, truth=truth)
    message = (
        f"Keypoint {worst} is {misses[worst]:.1f} px off: it is at {row_text(truth[1].round(1))} "
        f"and belongs at {row_text(truth[0].round(1))}."
    )
    # One object's points spread as far as another's, so the nearest object is the likeliest.
    return Fault("keypoint_drift", message, draw, float(misses[worst]), -misses.sum(), truth=truth)
