"""Keypoints: x, y and visibility. One that is lost keeps its slot, as 0, 0, 0."""

from __future__ import annotations

from typing import NamedTuple

import tensorflow as tf

from ..core.motion import Motion
from ..core.numbers import NUDGE, Numbers, clamp, float64
from ..core.rectangles import area, as_rectangles, as_xyxy
from ..core.scene import Column, ColumnKind, Extents, Region, SampleDict, Scene
from ..core.settings import Settings
from .boxes import as_dense

NO_FLIP_PAIRS = (
    "The pipeline can mirror, and the keypoints have no flip_pairs, so left and right would not "
    "change places. Pass flip_pairs=[(1, 2), ...] with the data, or flip_pairs=[] if no keypoint "
    "has a left or right twin."
)


class Points(NamedTuple):
    positions: tf.Tensor  # NxKx2, (y, x) on pixel edges
    visibility: tf.Tensor  # NxK: as given, or 0 for a point that is lost
    # N: for an object whose box has no area, how many points it began with; else 0.
    initial_count: tf.Tensor


def read_points(sample: SampleDict) -> tuple[tf.Tensor, tf.Tensor]:
    """Returns NxKx2 (y, x), and NxK visibility, which is 0 for a point without a label."""
    given = float64(as_dense(sample["keypoints"]))
    visibility = given[..., 2] if given.shape[-1] != 2 else 2 * tf.ones_like(given[..., 0])
    is_labelled = (visibility > 0) & tf.reduce_all(tf.math.is_finite(given), -1)
    positions = tf.where(is_labelled[..., None], tf.reverse(given[..., :2], [-1]), 0)
    return positions, tf.where(is_labelled, visibility, 0)


def bound_points(positions: tf.Tensor, visibility: tf.Tensor) -> tf.Tensor:
    """Returns N rectangles around the labelled points; zeros for an object with none."""
    is_labelled = visibility[..., None] > 0
    low = tf.reduce_min(tf.where(is_labelled, positions, 1e30), 1)
    high = tf.reduce_max(tf.where(is_labelled, positions, -1e30), 1)
    return tf.where(tf.reduce_any(is_labelled, 1)[:, None], tf.stack([low, high], 1), 0)


class Keypoints(ColumnKind):
    def __init__(self, flip_pairs: Numbers | None, offset: float) -> None:
        self.flip_pairs, self.offset = flip_pairs, offset

    @classmethod
    def outline(cls, sample: SampleDict) -> tf.Tensor | None:
        if sample.get("keypoints") is None:
            return None
        return as_xyxy(bound_points(*read_points(sample)))

    @classmethod
    def open(cls, sample: SampleDict, settings: Settings) -> Column | None:
        if sample.get("keypoints") is None:
            return None
        offset = 0.5 if settings.keypoints_at == "centers" else 0.0
        kind = cls(sample.get("flip_pairs"), offset)
        positions, visibility = read_points(sample)
        is_flat = tf.equal(area(as_rectangles(as_dense(sample["boxes"]))), 0)
        initial_count = tf.math.count_nonzero(visibility, 1, dtype=tf.float64) * float64(is_flat)
        return Column(kind, Points(positions + kind.offset, visibility, initial_count))

    def check_mirror(self, values: Points) -> None:
        if self.flip_pairs is None and values.visibility.shape[1] not in (0, 1):
            raise ValueError(NO_FLIP_PAIRS)

    def move(self, values: Points, motion: Motion) -> Points:
        values = values._replace(positions=motion.apply(values.positions))
        if self.flip_pairs is None:
            return values
        pairs = tf.reshape(tf.cast(self.flip_pairs, tf.int32), [-1, 2])
        order = tf.range(values.visibility.shape[1] or tf.shape(values.visibility)[1])
        partners = tf.tensor_scatter_nd_update(
            order, tf.reshape(pairs, [-1, 1]), tf.reshape(tf.reverse(pairs, [1]), [-1])
        )
        order = tf.where(tf.linalg.det(motion.matrix) < 0, partners, order)
        positions, visibility = (tf.gather(part, order, axis=1) for part in values[:2])
        return values._replace(positions=positions, visibility=visibility)

    def clip(self, values: Points, bounds: tf.Tensor) -> Points:
        low, high = tf.unstack(bounds)
        inside = (
            (values.positions >= low - NUDGE) & (values.positions <= high + NUDGE) & (high > low)
        )
        return values._replace(visibility=values.visibility * float64(tf.reduce_all(inside, -1)))

    def hide(self, values: Points, region: Region) -> Points:
        last = float64(tf.shape(region.inside)[:2] - 1)
        pixels = tf.cast(clamp(tf.floor(values.positions + NUDGE), 0, last), tf.int32)
        is_hidden = tf.gather_nd(region.inside[..., 0], pixels)
        return values._replace(visibility=values.visibility * float64(~is_hidden))

    def measure(self, values: Points, scene: Scene, so_far: Extents | None) -> Extents:
        """An object whose box has no area is visible by the share of its points that are left."""
        assert so_far is not None
        is_flat, left = (
            values.initial_count > 0,
            tf.math.count_nonzero(values.visibility, 1, dtype=tf.float64),
        )
        return Extents(
            tf.where(is_flat[:, None, None], bound_points(*values[:2]), so_far.boxes),
            tf.where(is_flat, tf.math.divide_no_nan(left, values.initial_count), so_far.visibility),
        )

    def finish(self, values: Points, scene: Scene, extents: Extents) -> tf.Tensor:
        visibility = values.visibility[..., None]
        points = tf.concat([tf.reverse(values.positions - self.offset, [-1]), visibility], -1)
        return tf.cast(tf.where(visibility > 0, points, 0), tf.float32)
