"""The end of a sample: each target as the tensor that training gets."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from .motion import swap_axes
from .objects import FATES, decide_fates, measure_objects
from .render import render
from .scene import Scene


def log_surplus(scene: Scene, fate: tf.Tensor) -> tf.Tensor:
    surplus = tf.math.count_nonzero(tf.equal(fate, FATES.index("max_boxes")))

    def log() -> tf.Tensor:
        tf.print("max_boxes left out", surplus, "boxes of", scene.facts.name)
        return fate

    return tf.cond(surplus > 0, log, lambda: fate)


def finish_objects(scene: Scene) -> dict[str, Any]:
    extents, settings = measure_objects(scene), scene.facts.settings
    fate = decide_fates(scene, extents)
    if settings.max_boxes is not None and settings.logs:
        fate = log_surplus(scene, fate)
    rows = tf.reshape(tf.where(tf.equal(fate, 0)), [-1])

    def keep(nest: Any) -> Any:
        return tf.nest.map_structure(lambda column: tf.gather(column, rows), nest)

    kept = keep(extents)
    return {
        name: kind.finish(keep(all_), scene, kept) for name, (kind, all_) in scene.columns.items()
    }


def describe_geometry(scene: Scene) -> dict[str, tf.Tensor]:
    """`matrix` takes (x, y, 1) in the source to the output. Sizes are height, width."""
    return {
        "matrix": swap_axes(scene.facts.matrix),
        "size": tf.cast(scene.view.size, tf.int32),
        "source_size": tf.cast(scene.facts.source_size, tf.int32),
    }


def finish(scene: Scene) -> dict[str, Any]:
    """The sample as tensors. Only images take the precision; ids are int32, boxes float32."""
    scene = render(scene)
    facts = scene.facts
    result: dict[str, Any] = {}
    for name, plane in scene.planes.items():
        if (output := plane.kind.finish(scene, name)) is not None:
            result[name] = output.widen(*output.parts)
            facts.request.outputs[name] = (result[name], output)
    if scene.columns:
        result.update(finish_objects(scene))
    if facts.label is not None:
        result["label"] = facts.label
    if facts.soft_label is not None:
        result["soft_label"] = facts.soft_label
    if facts.settings.geometry:
        result["geometry"] = describe_geometry(scene)
    return result
