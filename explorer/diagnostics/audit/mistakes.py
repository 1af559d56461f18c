"""Well-known mistakes. One is named only if it predicts the output of every faulty draw."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from explorer.base.quiet import tf
from explorer.diagnostics.audit.box_checks import box_rows, pair_rows
from explorer.diagnostics.audit.judging import expected_in
from explorer.diagnostics.audit.locating import project
from explorer.diagnostics.audit.mask_checks import check_mask
from explorer.diagnostics.audit.running import DrawResult

ONE_DRAW = "Flip the image and its targets on the same axis, with one draw for all."
SCALES = "Scale x by new width / old width, and y by new height / old height."
OFFSETS = "Add the padding's left to x and its top to y, and subtract the crop's."
REMEDIES = {
    "Their corners are the wrong way round.": "Mirror as x0, x1 = width - x1, width - x0.",
    "The image is flipped but the boxes are not.": ONE_DRAW,
    "Mirrored boxes are off by one.": "Mirror edges with width - x, not width - 1 - x.",
    "The boxes are mirrored about the wrong side: height and width are swapped.": (
        "Mirror x about the width, shape[1], and y about the height, shape[0]."
    ),
    "Against the image, the boxes are mirrored left to right.": ONE_DRAW,
    "Against the image, the boxes are mirrored top to bottom.": ONE_DRAW,
    "The x and y axes are swapped.": "Keep the columns in the order of their format.",
    "The image is resized but the boxes are not.": SCALES,
    "The scales of the x and y axes are swapped.": SCALES,
    "The boxes ignore the offset of a crop, a padding or a shift.": OFFSETS,
    "The boxes move the wrong way by the offset of a crop, a padding or a shift.": OFFSETS,
    "The x and y offsets of a crop or a padding are swapped.": OFFSETS,
    "The coordinates are truncated to integers.": "Keep the boxes in float32, or round them.",
}
KEEP_FLOAT32 = "Keep the boxes in float32 throughout."


def named_mistake(kind: str, draws: list[DrawResult]) -> tuple[str, str] | None:
    """Returns the cause and the remedy, if one known mistake explains all these draws."""
    explain = {"box_drift": _box_mistakes, "mask_misaligned": _mask_mistakes}.get(kind)
    found = [list(explain(draw)) for draw in draws[:12]] if explain else [[]]
    cause = next((one for one in found[0] if all(one in others for others in found)), None)
    usual = KEEP_FLOAT32 if kind == "box_drift" else ONE_DRAW
    return (cause, REMEDIES.get(cause, usual)) if cause else None


def _box_mistakes(draw: DrawResult) -> Iterator[str]:
    raw = draw.output.raw_boxes
    assert draw.output.boxes is not None and raw is not None
    objects = pair_rows(draw, expected_in(draw), rotated=False)[1]
    match = objects[0].match
    true, boxes = np.array([e.full for e in objects]), draw.output.boxes[box_rows(draw)]
    canvas, flips = np.tile(draw.output.size_hw[::-1], 2), np.tile(match.linear.sum(axis=1) < 0, 2)
    scales, crossed = np.tile(np.linalg.norm(match.linear, axis=1), 2), true[:, [2, 3, 0, 1]]
    ends = project(match.matrix, np.array([[0, 0], draw.probe.size_hw[::-1]]))
    origin = np.tile(ends.min(axis=0), 2)
    predictions = [  # in the order of REMEDIES
        np.where(flips, crossed, true),
        np.where(flips, canvas - crossed, true),
        true - flips * scales,
        true + flips * (canvas[::-1] - canvas),
        np.where([1, 0, 1, 0], canvas - crossed, true),
        np.where([0, 1, 0, 1], canvas - crossed, true),
        true[:, [1, 0, 3, 2]],
        true / scales,
        true / scales * scales[::-1],
        true - origin,
        true - 2 * origin,
        true - origin + origin[::-1],
        true - 0.5 if not (boxes % 1).any() else true,
    ]
    tolerances = np.array([e.tolerance for e in objects])
    for cause, wrong in zip(REMEDIES, predictions, strict=True):
        misses = np.minimum(
            *(np.abs(boxes[:, None] - one) for one in (wrong, wrong.clip(0, canvas)))
        )
        if np.abs(wrong - true).max() > 0.3 and (misses <= tolerances).all(2).any(1).all():
            yield cause
    # Rounding is in proportion to the numbers that an edge was computed from.
    magnitudes = np.where(flips, canvas, np.abs(true - origin) + np.abs(origin))
    misses = np.minimum(*(np.abs(boxes[:, None] - one) for one in (true, true.clip(0, canvas))))
    for dtype, digits in ((tf.bfloat16, 8), (tf.float16, 11)):
        is_near = (misses <= tolerances + magnitudes / 2 ** (digits - 1)).all(2).any(1).all()
        if is_near and (raw.astype(dtype.as_numpy_dtype) == raw).all():
            yield f"Coordinates pass through {dtype.name}, which rounds them."


def _mask_mistakes(draw: DrawResult) -> Iterator[str]:
    assert draw.output.mask is not None
    flipped = tuple(np.flatnonzero(draw.matches[0].linear.sum(axis=1)[::-1] < 0).tolist())
    for cause, axes in (
        ("The image is flipped but the mask is not.", flipped),
        ("Against the image, the mask is mirrored left to right.", (1,)),
        ("Against the image, the mask is mirrored top to bottom.", (0,)),
    ):
        output = replace(draw.output, mask=np.flip(draw.output.mask, axes))
        if axes and not check_mask(replace(draw, output=output))[0]:
            yield cause
