"""Compares the boxes and labels of one draw with where its objects really are."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from explorer.base.quiet import tf
from explorer.diagnostics.audit.expected_boxes import Expected
from explorer.diagnostics.audit.faults import Fault, changes_text, number, row_text
from explorer.diagnostics.audit.locating import project
from explorer.diagnostics.audit.running import DrawResult

# No filter for small boxes would drop one with sides this long, in pixels.
NEVER_TOO_SMALL = 48


class BoxPairing(NamedTuple):
    """An output row, and the object that it stands for. A padding row has none."""

    row: int
    expected: Expected | None
    fits: bool


def rounded_forms(ids: np.ndarray) -> np.ndarray:
    """Returns N x 4: each id as it is, and after a cast to float16, bfloat16 and uint8."""
    dtypes = (np.float64, np.float16, tf.bfloat16.as_numpy_dtype, np.uint8)
    with np.errstate(over="ignore"):
        return np.stack([ids.astype(dtype).astype(np.float64) for dtype in dtypes], axis=1)


def box_rows(draw: DrawResult) -> list[int]:
    """Returns the output's rows that training would take for boxes, and not for padding."""
    boxes, labels = draw.output.boxes, draw.output.labels
    assert boxes is not None
    finite = np.isfinite(boxes).all(axis=1)
    live = finite & (boxes[:, 2:] != boxes[:, :2]).all(axis=1)
    if labels is not None and len(labels) == len(boxes):
        # Where the data pads with a label of 0, only the lack of an area marks padding.
        live = (labels >= 0) & (finite if draw.inputs.padding[1] < 0 else live)
        live &= (labels != 0) | boxes.any(axis=1)  # as tf.pad and padded_batch leave it
    elif len(boxes) == len(draw.inputs.objects):
        live &= np.array(draw.inputs.objects) >= 0  # without labels, nothing marks it but its place
    return np.flatnonzero(live).tolist()


def pair_rows(
    draw: DrawResult, matches: list[list[Expected]], rotated: bool
) -> tuple[list[BoxPairing], list[Expected]]:
    """Pairs rows with objects. Also returns the objects of the match that the boxes follow."""
    boxes = draw.output.boxes
    assert boxes is not None
    rows = box_rows(draw)
    fits = {
        row: [e for match in matches for e in match if e.accepts(boxes[row], rotated)]
        for row in rows
    }

    def following(match: list[Expected]) -> tuple[int, float]:
        exact = sum(any(f.match is match[0].match and f.exact_edges for f in fits[r]) for r in rows)
        misses = np.abs(boxes[rows, None] - [e.clipped for e in match]).max(axis=2)
        return exact + int((misses.min(axis=1) < 3).sum()), len(match[0].match.found)

    main = max(matches, key=following) if len(matches) > 1 else matches[0]
    return [_pair(row, draw, fits[row], [main, *matches]) for row in rows], main


def _pair(
    row: int,
    draw: DrawResult,
    fits: list[Expected],
    matches: list[list[Expected]],
) -> BoxPairing:
    main = matches[0]
    boxes, labels = draw.output.boxes, draw.output.labels
    assert boxes is not None
    box, named = boxes[row], []
    if labels is not None and len(labels) == len(boxes):
        forms = rounded_forms(draw.inputs.labels.expected) == labels[row]
        named = np.flatnonzero(forms[:, 0] if forms[:, 0].any() else forms.any(axis=1)).tolist()
    for fit in fits:
        if fit.position in named:
            return BoxPairing(row, fit, True)
    # A wrong box can lie within the wide range of a barely visible object by chance.
    convincing = [
        fit
        for fit in fits
        if not named or (fit.exact_edges >= 3 and fit.accepts(box, rotated=False))
    ]
    if convincing:
        return BoxPairing(row, max(convincing, key=lambda fit: fit.exact_edges), True)
    # In a mosaic, a box that is slightly off belongs to the copy beside it.
    for copy in (match[position] for match in matches for position in named or range(len(main))):
        if (copy.inner is not None if named else copy.exact_edges > 1) and (
            copy.misses(box) < 3 * copy.tolerance
        ).all():
            return BoxPairing(row, copy, False)
    objects = draw.inputs.objects
    in_place = len(boxes) in (len(objects), len(objects) - objects.count(-1))
    own = main[objects[row]] if in_place and objects[row] >= 0 else None
    empty = (np.abs(box[2:] - box[:2]) < 1e-6).any() or (box[2:] <= 0).all()
    is_padding = in_place and own is None and (empty or not named or draw.inputs.padding[1] >= 0)
    if is_padding or (empty and not named):
        return BoxPairing(row, own, False)
    if own is not None and (own.position in named or not named):
        return BoxPairing(row, own, False)
    choices = [main[position] for position in named] or main
    return BoxPairing(row, min(choices, key=lambda e: np.abs(e.clipped - box).max()), False)


def check_boxes(draw: DrawResult, matches: list[list[Expected]], rotated: bool) -> Iterator[Fault]:
    boxes, labels = draw.output.boxes, draw.output.labels
    assert boxes is not None
    pairings, main = pair_rows(draw, matches, rotated)
    truth = np.array([e.clipped for e in main if not e.gone]).reshape(-1, 4)
    drifted: dict[int, Expected] = {}
    kept, padding = [], []
    for row, expected, fits in pairings:
        if expected is None:
            padding.append(row)
        elif not fits:
            if _is_left_over(boxes[row], expected, draw):
                kept.append(row)
            else:
                drifted[row] = expected
    if _mixes_samples(draw, pairings) and 3 * sum(p.fits for p in pairings) > len(pairings):
        # A sliver of a mosaic holds too few dots to be found, so its boxes cannot be judged.
        drifted = {row: e for row, e in drifted.items() if _in_a_match(boxes[row], draw)}
    if drifted:
        yield _drift(draw, drifted, truth)
    if kept:
        message = f"{_row(draw, kept[0])} remains, though its object is no longer in the image."
        yield Fault("box_kept", message, draw, weight=len(kept), rows=kept, truth=truth)
    if padding:
        message = f"{_row(draw, padding[0])} stands for no object; padding needs the label -1."
        yield Fault("padding_rows", message, draw, rows=padding, truth=truth)
    if labels is not None:
        yield from _check_labels(draw, pairings, truth)
    if not drifted and np.isfinite(boxes).all():
        yield from _check_lost(draw, pairings, main)


def _is_left_over(box: np.ndarray, expected: Expected, draw: DrawResult) -> bool:
    """Whether the box is what is left of an object that is out of sight."""
    if expected.inner is not None:
        return False
    follows = any(
        (np.abs(box - place) <= expected.tolerance).all()
        for place in (expected.full, expected.clipped)
    )
    return _off_canvas(box, draw) or (expected.gone and follows)


def _mixes_samples(draw: DrawResult, pairings: list[BoxPairing]) -> bool:
    positions = [pairing.expected.position for pairing in pairings if pairing.expected]
    given = draw.inputs.objects
    return len(draw.matches) > 1 or any(positions.count(at) > given.count(at) for at in positions)


def _in_a_match(box: np.ndarray, draw: DrawResult) -> bool:
    return any(match.beyond_hull((box[:2] + box[2:]) / 2) < 0 for match in draw.matches)


def _off_canvas(box: np.ndarray, draw: DrawResult) -> bool:
    """Whether nothing is left of the box once it is clipped, corners that have crossed included."""
    clipped = np.clip(box, 0, np.tile(draw.output.size_hw[::-1], 2))
    return bool((clipped[2:] == clipped[:2]).any())


def _row(draw: DrawResult, row: int) -> str:
    raw, labels = draw.output.raw_boxes, draw.output.labels
    assert raw is not None
    labelled = labels is not None and len(labels) == len(raw)
    label = f" with label {number(labels[row])}" if labels is not None and labelled else ""
    return f"The box {row_text(raw[row])}{label}"


def _drift(draw: DrawResult, drifted: dict[int, Expected], truth: np.ndarray) -> Fault:
    boxes = draw.output.boxes
    assert boxes is not None
    misses = {row: expected.misses(boxes[row]) for row, expected in drifted.items()}
    # A box that can be seen beside its object makes the better example.
    hidden = {row: e.inner is None or _off_canvas(boxes[row], draw) for row, e in drifted.items()}
    rows = sorted(drifted, key=lambda row: (hidden[row], -misses[row].max()))
    worst, expected = rows[0], drifted[rows[0]]
    place = expected.full if expected.gone else expected.clipped
    edge = int(misses[worst].argmax())
    along = np.linspace(place[:2], place[2:], 12)[2:-2]
    along[:, edge % 2] = place[edge]
    clearance = draw.probe.dot_tree.query(project(expected.match.inverse, along))[0]
    focus = along[clearance.argmax()]
    pixels = float(misses[worst].max())
    message = (
        f"A box is {pixels:.1f} px off: it is at xyxy {row_text(boxes[worst].round(1))} and its "
        f"object is at {row_text(place.round(1))}."
    )
    details = (not hidden[worst], rows, truth, focus)
    return Fault("box_drift", message, draw, pixels, *details, match=expected.match)


def _check_labels(
    draw: DrawResult, pairings: list[BoxPairing], truth: np.ndarray
) -> Iterator[Fault]:
    boxes, labels = draw.output.boxes, draw.output.labels
    assert boxes is not None and labels is not None
    if len(labels) != len(boxes):
        message = (
            f"There are {len(labels)} labels for {len(boxes)} boxes, so labels no longer line up "
            "with their boxes."
        )
        yield Fault("label_changed", message, draw, truth=truth)
        return
    changes, rows = {}, []
    for row, expected, _ in pairings:
        if expected is not None and labels[row] != draw.inputs.labels.expected[expected.position]:
            changes[float(draw.inputs.labels.given[expected.position])] = float(labels[row])
            rows.append(row)
    if changes:
        message = f"Label {changes_text(changes)}."
        yield Fault(
            "label_changed", message, draw, None, len(changes), rows, truth, changes=changes
        )


def _check_lost(
    draw: DrawResult, pairings: list[BoxPairing], main: list[Expected]
) -> Iterator[Fault]:
    boxed = [pairing.expected for pairing in pairings if pairing.expected is not None]
    kept_sides = [e.full[2:] - e.full[:2] for e in boxed if e.whole]
    lost = [
        e
        for e in main
        if e.whole
        and e.position in draw.inputs.objects
        and e.position not in {other.position for other in boxed}
        and any(
            (e.full[2:] - e.full[:2] >= sides).all() for sides in [NEVER_TOO_SMALL, *kept_sides]
        )
    ]
    if lost:
        message = f"The object at xyxy {row_text(lost[0].full.round())} is in full view, unboxed."
        truth = np.array([e.full for e in lost])
        yield Fault("box_lost", message, draw, weight=len(lost), truth=truth)
