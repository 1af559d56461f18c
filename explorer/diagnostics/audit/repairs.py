"""Known mistakes, each with the correction that undoes it.

A correction is tried on the outputs that were at fault. If the checks then pass on all of them,
the mistake has been identified and its remedy shown to work.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from explorer.data.box_formats import BOX_FORMATS, to_xyxy
from explorer.diagnostics.audit.box_checks import live_rows, pair_rows
from explorer.diagnostics.audit.faults import Fault, number
from explorer.diagnostics.audit.feeds import PADDING_ROWS, Output, given_boxes
from explorer.diagnostics.audit.judging import expected_in
from explorer.diagnostics.audit.mask_checks import boxes_of_mask
from explorer.diagnostics.audit.probes import OBJECTS
from explorer.diagnostics.audit.running import DrawResult
from explorer.diagnostics.audit.settings import Settings
from explorer.diagnostics.audit.views import project


class Repair(NamedTuple):
    cause: str
    remedy: str
    apply: Callable[[DrawResult], Output]
    before_clipping: bool = False  # the mistake is usually followed by a clip
    fitted: bool = False  # it describes the error on one probe, rather than naming a mistake


def repairs_for(fault: Fault, settings: Settings) -> Iterator[Repair]:
    """The likelier and more specific come first."""
    if fault.kind == "box_drift":
        yield from _box_repairs(fault, settings)
    if fault.kind == "box_kept":
        yield Repair(
            "",
            "Clip the boxes to the image, then drop those with no area, with their labels.",
            _without_empty_boxes,
        )
    if fault.kind in ("label_changed", "padding_rows") and _in_place(fault.draw.output):
        yield Repair(
            "",
            "Keep the labels out of the augmentation and pass them on as integers, -1 included.",
            partial(_with_given_labels, settings=settings),
        )
    if fault.kind == "padding_rows":
        yield Repair("", "Give every row without an area the label -1.", _without_empty_boxes)
    if fault.kind == "mask_misaligned":
        yield from _mask_repairs(fault)
    if fault.kind == "mask_invented":
        yield Repair(
            "",
            f"Pad the mask with {settings.ignore_id}, not with the image's fill value.",
            partial(_with_ignored_padding, settings=settings),
        )
    if fault.kind.startswith(("box_", "label_")) and fault.draw.output.mask is not None:
        yield Repair(
            "",
            "Pass a mask of instance ids through the same steps and take the boxes and labels "
            "from it.",
            partial(_with_boxes_of_mask, settings=settings),
        )


def _in_place(output: Output) -> bool:
    return output.boxes is not None and len(output.boxes) in (OBJECTS, OBJECTS + PADDING_ROWS)


def _canvas(draw: DrawResult) -> np.ndarray:
    return np.tile(draw.output.size_hw[::-1], 2)


def _mirrored(boxes: np.ndarray, draw: DrawResult, axes: np.ndarray) -> np.ndarray:
    return np.where(np.tile(axes, 2), _canvas(draw) - boxes[:, [2, 3, 0, 1]], boxes)


def _flips(draw: DrawResult) -> np.ndarray:
    """Whether the output's x and y run against the probe's."""
    return draw.views[0].linear.sum(axis=1) < 0


def _scales(draw: DrawResult) -> np.ndarray:
    return np.tile(np.linalg.norm(draw.views[0].linear, axis=1), 2)


def _box_repairs(fault: Fault, settings: Settings) -> Iterator[Repair]:
    def repair(
        cause: str, remedy: str, move: Callable[[np.ndarray, DrawResult], np.ndarray]
    ) -> Repair:
        def apply(draw: DrawResult) -> Output:
            assert draw.output.boxes is not None
            return replace(draw.output, boxes=move(draw.output.boxes, draw))

        return Repair(cause, remedy, apply)

    yield repair(
        "Their corners are the wrong way round.",
        "After mirroring, exchange the two edges: x0, x1 = width - x1, width - x0.",
        lambda b, _: np.hstack([np.minimum(b[:, :2], b[:, 2:]), np.maximum(b[:, :2], b[:, 2:])]),
    )
    yield repair(
        "The image is flipped but the boxes are not.",
        "Mirror the boxes whenever the image is flipped, using the same draw.",
        lambda boxes, draw: _mirrored(boxes, draw, _flips(draw)),
    )
    yield repair(
        "Mirrored boxes are off by one.",
        "Mirror with width - x, not width - 1 - x: box edges lie between pixels.",
        lambda boxes, draw: boxes + np.tile(_flips(draw), 2) * _scales(draw),
    )
    yield repair(
        "The boxes are mirrored about the wrong side: height and width are swapped.",
        "Mirror x about the width, shape[1], and y about the height, shape[0].",
        lambda b, draw: b + np.tile(_flips(draw), 2) * (_canvas(draw) - _canvas(draw)[::-1]),
    )
    for axes, name in (([1, 0], "left to right"), ([0, 1], "top to bottom"), ([1, 1], "both ways")):
        yield repair(
            f"Against the image, the boxes are mirrored {name}.",
            "Flip image and boxes on the same axis, with one draw for both.",
            partial(_mirrored, axes=np.array(axes, bool)),
        )
    yield repair(
        "The x and y axes are swapped.",
        f"Keep the columns in the order of {settings.output_box_format}.",
        lambda boxes, _: boxes[:, [1, 0, 3, 2]],
    )
    yield repair(
        "The image is resized but the boxes are not.",
        "Multiply x by the horizontal scale and y by the vertical one.",
        lambda boxes, draw: boxes * _scales(draw),
    )
    yield repair(
        "The scales of the x and y axes are swapped.",
        "Scale x by new width / old width, and y by new height / old height.",
        lambda boxes, draw: boxes * _scales(draw) / _scales(draw)[::-1],
    )
    for factor, mistake in ((1, "ignore the offset"), (2, "move the wrong way by the offset")):
        yield repair(
            f"The boxes {mistake} of a crop, a padding or a shift.",
            "Add the padding's left and top to the boxes, and subtract the crop's.",
            lambda boxes, draw, factor=factor: boxes + factor * _origin(draw),  # type: ignore[misc]
        )._replace(before_clipping=True)
    yield repair(
        "The x and y offsets of a crop or a padding are swapped.",
        "Move x by the left offset and y by the top offset.",
        lambda boxes, draw: boxes + _origin(draw) - _origin(draw)[::-1],
    )._replace(before_clipping=True)
    for other in BOX_FORMATS:
        yield Repair(
            f"The boxes come back as {other}, not {settings.output_box_format}.",
            f"Convert them back or, if that is meant, pass output_box_format={other!r}.",
            partial(_read_as, box_format=other),
        )
    got, wanted = _got_and_wanted(fault, settings)
    if not len(got):
        return
    if (got == got.round()).all() and (np.abs(wanted - got - 0.5) < 0.7).all():
        yield repair(
            "The coordinates are truncated to integers.",
            "Keep the boxes in float32. Where integers are needed, round: add 0.5 before the cast.",
            lambda boxes, _: boxes + 0.5,
        )
    shift = np.median(wanted - got, axis=0).round(1) + 0.0
    by_one = "off by one" if np.isin(np.abs(shift), [0, 0.1, 0.9, 1, 1.1]).all() else "shifted"
    yield repair(
        f"All boxes are {by_one}.",
        f"At this size, add {', '.join(number(value) for value in shift)} to x0, y0, x1, y1.",
        lambda boxes, _: boxes + shift,
    )._replace(fitted=True)


def _origin(draw: DrawResult) -> np.ndarray:
    """Where the probe's top left corner, after any flip, lies in the output."""
    ends = project(draw.views[0].matrix, np.array([[0, 0], draw.probe.size_hw[::-1]]))
    return np.tile(ends.min(axis=0), 2)


def _got_and_wanted(fault: Fault, settings: Settings) -> tuple[np.ndarray, np.ndarray]:
    boxes = fault.draw.output.boxes
    assert boxes is not None
    pairings, _ = pair_rows(fault.draw, expected_in(fault.draw), settings, turned=False)
    whole = {row: e.full for row, e, _ in pairings if e is not None and e.whole}
    return boxes[list(whole)], np.array(list(whole.values()))


def _read_as(draw: DrawResult, box_format: str) -> Output:
    assert draw.output.raw_boxes is not None
    boxes = to_xyxy(draw.output.raw_boxes, box_format, *draw.output.size_hw)
    return replace(draw.output, boxes=boxes)


def _without_empty_boxes(draw: DrawResult) -> Output:
    output = draw.output
    assert output.boxes is not None and output.raw_boxes is not None
    boxes = np.clip(output.boxes, 0, _canvas(draw))
    keep = (boxes[:, 2:] > boxes[:, :2]).all(axis=1)
    labels = output.labels
    if labels is not None and len(labels) == len(keep):
        labels = labels[keep]
    return replace(output, boxes=boxes[keep], raw_boxes=output.raw_boxes[keep], labels=labels)


def _with_given_labels(draw: DrawResult, settings: Settings) -> Output:
    if draw.output.boxes is None or not _in_place(draw.output):
        return draw.output
    labels = np.pad(settings.labels.expected, (0, PADDING_ROWS), constant_values=-1)
    return replace(draw.output, labels=labels[: len(draw.output.boxes)].astype(np.float64))


def _with_ignored_padding(draw: DrawResult, settings: Settings) -> Output:
    mask = draw.output.mask
    assert mask is not None
    rim = np.concatenate([mask[0], mask[-1], mask[:, 0], mask[:, -1]])
    fills = np.setdiff1d(rim, settings.mask_ids.expected)
    return replace(draw.output, mask=np.where(np.isin(mask, fills), settings.ignore_id, mask))


def _with_boxes_of_mask(draw: DrawResult, settings: Settings) -> Output:
    if draw.output.mask is None:
        return draw.output
    boxes = boxes_of_mask(draw.output.mask, settings.mask_ids.expected[1:])
    seen = np.isfinite(boxes).all(axis=1)
    labels = settings.labels.expected[seen].astype(np.float64)
    return replace(draw.output, boxes=boxes[seen], raw_boxes=boxes[seen], labels=labels)


def _mask_repairs(fault: Fault) -> Iterator[Repair]:
    def repair(
        cause: str, remedy: str, move: Callable[[np.ndarray, DrawResult], np.ndarray]
    ) -> Repair:
        def apply(draw: DrawResult) -> Output:
            assert draw.output.mask is not None
            return replace(draw.output, mask=move(draw.output.mask, draw))

        return Repair(cause, remedy, apply)

    def stretched(mask: np.ndarray, draw: DrawResult) -> np.ndarray:
        sides = zip(mask.shape, draw.output.size_hw, strict=True)
        return mask[
            np.ix_(*(((np.arange(new) + 0.5) * old / new).astype(int) for old, new in sides))
        ]

    same_draw = "Flip image and mask on the same axis, with one draw for both."
    yield repair(
        "The image is flipped but the mask is not.",
        same_draw,
        lambda mask, draw: np.flip(mask, tuple(np.flatnonzero(_flips(draw)[::-1]))),
    )
    for axis, name in ((1, "left to right"), (0, "top to bottom"), ((0, 1), "both ways")):
        yield repair(
            f"Against the image, the mask is mirrored {name}.",
            same_draw,
            lambda mask, _, axis=axis: np.flip(mask, axis),  # type: ignore[misc]
        )
    yield repair("The mask's axes are swapped.", "Transpose the mask.", lambda mask, _: mask.T)
    yield repair(
        "The mask is not resized with the image.",
        'Resize the mask to the image\'s size with method="nearest".',
        stretched,
    )
    for dy, dx in [(0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, -1), (1, -1), (-1, 1)]:
        yield repair(
            "The mask is off by one.",
            f"Move the mask by {dx:+d} px in x and {dy:+d} px in y.",
            lambda mask, _, by=(dy, dx): np.roll(mask, by, (0, 1)),  # type: ignore[misc]
        )


def mends_unclipped_edges(repair: Repair, fault: Fault, settings: Settings) -> bool:
    """For boxes that were clipped after the mistake, which no later correction can undo."""
    draw, boxes, mended = fault.draw, fault.draw.output.boxes, repair.apply(fault.draw).boxes
    assert boxes is not None and mended is not None
    if mended.shape != boxes.shape:
        return False
    pairings, _ = pair_rows(draw, expected_in(draw), settings, turned=False)
    right = [
        (np.abs(mended[row] - e.full) <= e.tolerance)[
            (boxes[row] != 0) & (boxes[row] != _canvas(draw))
        ]
        for row, e, _ in pairings
        if e is not None
    ]
    return bool(right) and bool(np.concatenate(right).all())


def passed_through(fault: Fault, settings: Settings) -> str | None:
    """The target that came back exactly as it went in, although the image moved."""
    probe, output = fault.draw.probe, fault.draw.output
    if fault.kind == "box_drift" and output.raw_boxes is not None:
        rows = output.raw_boxes[live_rows(fault.draw, settings)]
        return "boxes" if np.array_equal(rows, given_boxes(probe, settings)) else None
    if fault.kind == "mask_misaligned" and output.mask is not None:
        given = settings.mask_ids.given.take(probe.object_map)
        return "mask" if np.array_equal(output.mask, given) else None
    return None
