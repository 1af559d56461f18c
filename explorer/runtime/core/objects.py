"""Applies an operation to every column of objects, and decides which objects are kept."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from .motion import Motion
from .numbers import NUDGE, float64
from .rectangles import extent
from .scene import Column, ColumnKind, Extents, Region, Scene

# "kept", then the reasons for dropping an object. The first reason that applies is reported.
FATES = ("kept", "no area left", "drop_flags", "min_visibility", "min_size", "max_boxes")
PRESENCE = "presence"


class Presence(ColumnKind):
    """A column that is false for objects that a step has dropped, and for padding rows."""

    def measure(self, values: tf.Tensor, scene: Scene, so_far: Extents | None) -> Extents | None:
        assert so_far is not None
        return so_far._replace(visibility=so_far.visibility * float64(values))

    def finish(self, values: tf.Tensor, scene: Scene, extents: Extents) -> None:
        return None


def change_columns(scene: Scene, change: Callable[[ColumnKind, Any], Any]) -> Scene:
    columns = scene.columns.items()
    return scene._replace(columns={n: Column(k, change(k, values)) for n, (k, values) in columns})


def move_objects(scene: Scene, motion: Motion) -> Scene:
    """Moves all objects, and adds the motion to the matrix that maps predictions back."""
    facts = scene.facts._replace(matrix=tf.matmul(motion.matrix, scene.facts.matrix))
    return change_columns(scene._replace(facts=facts), lambda kind, rows: kind.move(rows, motion))


def clip_objects(scene: Scene, bounds: tf.Tensor) -> Scene:
    return change_columns(scene, lambda kind, rows: kind.clip(rows, bounds))


def hide_objects(scene: Scene, region: Region) -> Scene:
    return change_columns(scene, lambda kind, rows: kind.hide(rows, region))


def keep_objects(scene: Scene, is_kept: tf.Tensor) -> Scene:
    """Marks the other objects as dropped. Their rows stay until `finish`."""
    return change_columns(
        scene, lambda k, rows: rows & is_kept if isinstance(k, Presence) else rows
    )


def paint_objects(scene: Scene, rows: tf.Tensor) -> Region:
    """Returns the region that the objects in `rows` cover: by their masks, or else their boxes."""
    painted = (
        kind.paint(values, scene, rows) for kind, values in reversed([*scene.columns.values()])
    )
    return Region(next(inside for inside in painted if inside is not None))


def find_paintable(scene: Scene) -> tf.Tensor:
    """For each object, whether `paint_objects` gives it any pixel. A point has none."""
    columns = reversed([*scene.columns.values()])
    answers = (kind.has_pixels(values, scene) for kind, values in columns)
    return next(answer for answer in answers if answer is not None)


def check_mirror(scene: Scene) -> None:
    """A step that may mirror calls this, to refuse targets that it would make wrong."""
    if scene.facts.settings.logs:
        for kind, values in scene.columns.values():
            kind.check_mirror(values)


def measure_objects(scene: Scene) -> Extents:
    """Returns each object's visible box and the share of it that is left.

    The scene must be rendered, and must have columns.
    """
    extents = None
    for kind, values in scene.columns.values():
        extents = kind.measure(values, scene, extents)
    assert extents is not None
    return extents


def find_flagged(scene: Scene) -> tf.Tensor:
    """Returns whether each object has one of the flags in `drop_flags`."""
    flags = scene.columns["flags"].values if "flags" in scene.columns else {}
    found = [flags[name] for name in scene.facts.settings.drop_flags if name in flags]
    return tf.reduce_any(found, 0) if found else tf.constant(False)


def decide_fates(scene: Scene, extents: Extents) -> tf.Tensor:
    """Returns, for each object, the position in FATES of why it is dropped; 0 if it is kept."""
    settings = scene.facts.settings
    shorter_side = tf.reduce_min(extent(extents.boxes), -1)
    fate = tf.zeros_like(shorter_side, tf.int32)
    # In evaluation a seam may leave only small pieces of an object, and none of them may be lost.
    if scene.facts.training or (settings.filter_boxes == "always" and not scene.facts.is_tiled):
        # An object that is visible without any area is a point, and has no size to judge.
        is_small = (shorter_side + NUDGE < float64(settings.min_size)) & (shorter_side > 0)
        fate = tf.where(is_small, 4, fate)
        fate = tf.where(extents.visibility + NUDGE < float64(settings.min_visibility), 3, fate)
    if settings.drop_flags:
        fate = tf.where(find_flagged(scene), 2, fate)
    fate = tf.where(extents.visibility > 1e-12, fate, 1)
    if settings.max_boxes is None:
        return fate
    kept = tf.equal(fate, 0)
    surplus = tf.cumsum(tf.cast(kept, tf.int32)) > tf.cast(settings.max_boxes, tf.int32)
    return tf.where(kept & surplus, 5, fate)
