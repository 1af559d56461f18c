"""Converts between the eight box formats, and maps boxes and points back to the source."""

from __future__ import annotations

from collections.abc import Mapping

import tensorflow as tf

from ..core.numbers import clamp, float64
from ..core.rectangles import bounds_of, corners_of
from ..core.settings import SETTING_CHOICES

BOX_FORMATS = SETTING_CHOICES["box_format"]


def relative_units(box_format: str, size_hw: tf.Tensor) -> tf.Tensor:
    """Returns the four lengths in pixels by which a relative format divides its numbers."""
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


def read_matrix(geometry: Mapping[str, tf.Tensor]) -> tf.Tensor:
    """Returns a batch's matrices as float64. It fails if `elastic` has set one to NaN."""
    matrix = float64(geometry["matrix"])
    is_known = tf.reduce_all(tf.equal(matrix, matrix))
    problem = "Elastic has bent this image, so no matrix leads back. Use a batch without Elastic."
    with tf.control_dependencies([tf.Assert(is_known, [problem])]):
        return tf.identity(matrix)


def map_points_back(points: tf.Tensor, geometry: Mapping[str, tf.Tensor]) -> tf.Tensor:
    """Takes [..., N, P, 2] (x, y) in the output to float64 source pixels."""
    back = tf.linalg.inv(read_matrix(geometry))[..., None, :, :]
    moved = tf.matmul(float64(points), back[..., :2], transpose_b=True) + back[..., None, :, 2]
    return moved[..., :2] / moved[..., 2:]


def map_boxes_back(boxes_xyxy: tf.Tensor, geometry: Mapping[str, tf.Tensor]) -> tf.Tensor:
    """Takes [..., N, 4] output boxes to source pixels, clipped to the source image."""
    xyxy = float64(boxes_xyxy)
    corners = map_points_back(corners_of(tf.stack(tf.split(xyxy, 2, -1), -2)), geometry)
    limit = tf.reverse(float64(geometry["source_size"]), [-1])[..., None, None, :]
    low, high = tf.unstack(bounds_of(clamp(corners, 0, limit)), 2, axis=-2)
    return tf.cast(tf.concat([low, high], -1), tf.float32)
