"""Boxes with their labels, and the eight box formats. Arithmetic is float64; output is float32."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from explorer.runtime.core.draws import float64
from explorer.runtime.core.view import NUDGE, clamp, extent

BOX_FORMATS = (
    "xyxy",
    "xywh",
    "yxyx",
    "center_xywh",
    "rel_xyxy",
    "rel_xywh",
    "rel_yxyx",
    "rel_center_xywh",
)
# What becomes of a box: the first of these that applies.
FATES = ("kept", "no area left", "drop_flags", "min_visibility", "min_size", "max_boxes")


class Objects(NamedTuple):
    """Every box keeps its row until the end, so that labels cannot get out of step."""

    boxes: tf.Tensor  # N rectangles
    labels: tf.Tensor
    flags: dict[str, tf.Tensor]
    visibility: tf.Tensor  # the share of each box that is left


def as_rectangles(boxes_xyxy: tf.Tensor) -> tf.Tensor:
    return tf.reverse(tf.reshape(float64(boxes_xyxy), [-1, 2, 2]), [2])


def as_xyxy(rectangles: tf.Tensor) -> tf.Tensor:
    return tf.reshape(tf.reverse(rectangles, [-1]), [-1, 4])


def area(rectangles: tf.Tensor) -> tf.Tensor:
    return tf.reduce_prod(extent(rectangles), -1)


def clipped(objects: Objects, boxes: tf.Tensor, bounds: tf.Tensor) -> Objects:
    """The objects at `boxes`, cut to `bounds`."""
    inside = clamp(boxes, *tf.unstack(bounds))
    share = tf.math.divide_no_nan(area(inside), area(boxes))
    return objects._replace(boxes=inside, visibility=objects.visibility * share)


def joined(groups: Sequence[Objects | None]) -> Objects | None:
    if any(group is None for group in groups):
        return None
    return tf.nest.map_structure(lambda *columns: tf.concat(columns, 0), *groups)


def fates(objects: Objects, config: Mapping[str, Any]) -> tf.Tensor:
    """Each box's position in FATES."""
    shorter_side = tf.reduce_min(extent(objects.boxes), -1)
    fate = tf.where(shorter_side + NUDGE < float64(config["min_size"]), 4, 0)
    fate = tf.where(objects.visibility + NUDGE < float64(config["min_visibility"]), 3, fate)
    for name in config["drop_flags"]:
        if name in objects.flags:
            fate = tf.where(objects.flags[name], 2, fate)
    fate = tf.where((shorter_side > 1e-4) & (objects.visibility > 1e-12), fate, 1)
    if config["max_boxes"] is None:
        return fate
    kept = tf.equal(fate, 0)
    surplus = tf.cumsum(tf.cast(kept, tf.int32)) > tf.cast(config["max_boxes"], tf.int32)
    return tf.where(kept & surplus, 5, fate)


def relative_units(box_format: str, size_hw: tf.Tensor) -> tf.Tensor:
    size = float64(size_hw)
    pair = size if box_format == "rel_yxyx" else tf.reverse(size, [-1])
    return tf.concat([pair, pair], -1)[..., None, :]


def from_xyxy(boxes: tf.Tensor, box_format: str, size_hw: tf.Tensor) -> tf.Tensor:
    """Converts [..., N, 4] pixel corners to a format, as float32."""
    boxes = float64(boxes)
    low, high = tf.split(boxes, 2, -1)
    if box_format.endswith("center_xywh"):
        boxes = tf.concat([(low + high) / 2, high - low], -1)
    elif box_format.endswith("xywh"):
        boxes = tf.concat([low, high - low], -1)
    elif box_format.endswith("yxyx"):
        boxes = tf.gather(boxes, [1, 0, 3, 2], axis=-1)
    if box_format.startswith("rel_"):
        boxes /= relative_units(box_format, size_hw)
    return tf.cast(boxes, tf.float32)


def to_xyxy(boxes: tf.Tensor, box_format: str, size_hw: tf.Tensor) -> tf.Tensor:
    """Converts [..., N, 4] boxes of any dtype from a format to float32 pixel corners."""
    boxes = float64(boxes)
    if box_format.startswith("rel_"):
        boxes *= relative_units(box_format, size_hw)
    first, second = tf.split(boxes, 2, -1)
    if box_format.endswith("center_xywh"):
        boxes = tf.concat([first - second / 2, first + second / 2], -1)
    elif box_format.endswith("xywh"):
        boxes = tf.concat([first, first + second], -1)
    elif box_format.endswith("yxyx"):
        boxes = tf.gather(boxes, [1, 0, 3, 2], axis=-1)
    return tf.cast(boxes, tf.float32)


def box_corners(rectangles: tf.Tensor) -> tf.Tensor:
    """[..., 2, 2] rectangles as their [..., 4, 2] corners."""
    low, high = tf.unstack(rectangles, axis=-2)
    takes_high = [[False, False], [False, True], [True, False], [True, True]]
    return tf.where(takes_high, high[..., None, :], low[..., None, :])


def map_boxes_back(
    boxes: tf.Tensor, geometry: Mapping[str, tf.Tensor], box_format: str
) -> tf.Tensor:
    """Takes [..., N, 4] output boxes to xyxy in source pixels, clipped to the source image."""
    corners = float64(to_xyxy(boxes, box_format, geometry["size"]))
    corners = box_corners(tf.stack(tf.split(corners, 2, -1), -2))
    back = tf.linalg.inv(float64(geometry["matrix"]))[..., None, :2, :]
    moved = tf.matmul(corners, back[..., :2], transpose_b=True) + back[..., None, :, 2]
    limit = tf.reverse(float64(geometry["source_size"]), [-1])[..., None, None, :]
    moved = clamp(moved, 0, limit)
    return tf.cast(tf.concat([tf.reduce_min(moved, -2), tf.reduce_max(moved, -2)], -1), tf.float32)
