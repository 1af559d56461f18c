"""Operations on all columns at once, and which objects are kept."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from .motion import Motion
from .numbers import NUDGE, float64
from .rectangles import extent
from .scene import Column, ColumnKind, Extents, Scene

# What becomes of an object: the first of these that applies.
FATES = ("kept", "no area left", "drop_flags", "min_visibility", "min_size", "max_boxes")


def change_columns(scene: Scene, change: Callable[[ColumnKind, Any], Any]) -> Scene:
    columns = scene.columns.items()
    return scene._replace(columns={n: Column(k, change(k, values)) for n, (k, values) in columns})


def move_objects(scene: Scene, motion: Motion) -> Scene:
    """Also notes the motion, by which predictions find their way back to the source."""
    facts = scene.facts._replace(matrix=tf.matmul(motion.matrix, scene.facts.matrix))
    return change_columns(scene._replace(facts=facts), lambda kind, rows: kind.move(rows, motion))


def clip_objects(scene: Scene, bounds: tf.Tensor) -> Scene:
    return change_columns(scene, lambda kind, rows: kind.clip(rows, bounds))


def hide_objects(scene: Scene, patch: tf.Tensor) -> Scene:
    return change_columns(scene, lambda kind, rows: kind.hide(rows, patch))


def measure_objects(scene: Scene) -> Extents:
    """For a rendered scene that has columns."""
    extents = None
    for kind, values in scene.columns.values():
        extents = kind.measure(values, scene, extents)
    assert extents is not None
    return extents


def find_flagged(scene: Scene) -> tf.Tensor:
    """Whether each object has one of the flags that drop it."""
    flags = scene.columns["flags"].values if "flags" in scene.columns else {}
    found = [flags[name] for name in scene.facts.settings.drop_flags if name in flags]
    return tf.reduce_any(found, 0) if found else tf.constant(False)


def decide_fates(scene: Scene, extents: Extents) -> tf.Tensor:
    """Each object's position in FATES."""
    settings = scene.facts.settings
    shorter_side = tf.reduce_min(extent(extents.boxes), -1)
    fate = tf.where(shorter_side + NUDGE < float64(settings.min_size), 4, 0)
    fate = tf.where(extents.visibility + NUDGE < float64(settings.min_visibility), 3, fate)
    if settings.drop_flags:
        fate = tf.where(find_flagged(scene), 2, fate)
    fate = tf.where(extents.visibility > 1e-12, fate, 1)
    if settings.max_boxes is None:
        return fate
    kept = tf.equal(fate, 0)
    surplus = tf.cumsum(tf.cast(kept, tf.int32)) > tf.cast(settings.max_boxes, tf.int32)
    return tf.where(kept & surplus, 5, fate)
