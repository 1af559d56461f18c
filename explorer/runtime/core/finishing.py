"""The last stage of a sample: turns each target into the tensor that a model gets."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from .motion import swap_axes
from .numbers import as_ids, float32, is_fixed
from .objects import FATES, decide_fates, measure_objects
from .render import render
from .scene import Facts, Finished, Scene, require
from .settings import SETTING_CHOICES, Settings


def report_surplus(scene: Scene, fate: tf.Tensor) -> tf.Tensor:
    """Logs the boxes beyond `max_boxes` in training. Evaluation must not lose any, so it fails."""
    surplus = tf.math.count_nonzero(tf.equal(fate, FATES.index("max_boxes")))
    if not scene.facts.training:
        problem = "Evaluation needs every box, and max_boxes is too low. Raise it by"
        with require(tf.equal(surplus, 0), scene, problem, surplus):
            return tf.identity(fate)

    def log() -> tf.Tensor:
        tf.print("max_boxes left out", surplus, "boxes of", scene.facts.name)
        return fate

    return tf.cond(surplus > 0, log, lambda: fate)


def finish_objects(scene: Scene) -> dict[str, Any]:
    """Drops the objects that are lost or filtered out, and returns each column's tensor."""
    extents, settings = measure_objects(scene), scene.facts.settings
    fate = decide_fates(scene, extents)
    if settings.max_boxes is not None and settings.logs:
        fate = report_surplus(scene, fate)
    rows = tf.reshape(tf.where(tf.equal(fate, 0)), [-1])

    def keep(nest: Any) -> Any:
        return tf.nest.map_structure(lambda column: tf.gather(column, rows), nest)

    kept, columns = keep(extents), scene.columns.items()
    entries = {name: kind.finish(keep(values), scene, kept) for name, (kind, values) in columns}
    return {name: entry for name, entry in entries.items() if entry is not None}


def describe_geometry(scene: Scene) -> dict[str, tf.Tensor]:
    """`matrix` takes (x, y, 1) in the source to the output. Sizes are height, width."""
    return {
        "matrix": swap_axes(scene.facts.matrix),
        "size": tf.cast(scene.view.size, tf.int32),
        "source_size": tf.cast(scene.facts.first_view.size, tf.int32),
    }


def describe_formats(settings: Settings) -> dict[str, tf.Tensor]:
    """The formats of the batch, from which predictions are read. JAX and TPUs take no strings."""
    formats = {
        name: tf.constant(SETTING_CHOICES[name].index(getattr(settings, name)))
        for name in ("box_format", "keypoints_at")
    }
    formats["channels_first"] = tf.constant(int(settings.channels_first))
    return {**formats, "ignore_id": as_ids(settings.ignore_id)}


def describe_tile(facts: Facts) -> dict[str, tf.Tensor]:
    """Which of how many tiles of which image this is."""
    assert facts.tile is not None and facts.tile_count is not None
    numbers = {"index": facts.index, "tile": facts.tile % facts.tile_count}
    numbers["tile_count"] = facts.tile_count
    return {name: tf.cast(number, tf.int32) for name, number in numbers.items()}


def smooth_label(weights: tf.Tensor, facts: Facts) -> tf.Tensor:
    """Applies label smoothing, in training and to a label with several classes."""
    share = facts.settings.label_smoothing
    if is_fixed(share, 0) or not facts.training or not weights.shape.rank:
        return weights
    return weights * (1 - float32(share)) + float32(share) / tf.cast(tf.size(weights), tf.float32)


def finish(scene: Scene) -> dict[str, Any]:
    """Returns the sample as tensors. Only images take the precision: ids stay int32."""
    scene = render(scene)
    facts = scene.facts
    result, outputs = Finished(), {}
    for name, plane in scene.planes.items():
        if (output := plane.kind.finish(scene, name)) is not None:
            result[name] = output.widen(*output.parts)
            outputs[name] = (result[name], output)
    if scene.columns:
        result.update(finish_objects(scene))
    if facts.label is not None:
        result["label"] = facts.label
    if facts.soft_label is not None:
        result["soft_label"] = smooth_label(facts.soft_label, facts)
    if scene.views:
        result["views"] = {
            name: dict(finish(view._replace(normaliser=scene.normaliser)))
            for name, view in scene.views.items()
        }
    if facts.settings.geometry:
        result["geometry"] = {**describe_geometry(scene), **describe_formats(facts.settings)}
        result["geometry"] |= describe_tile(facts) if facts.is_tiled else {}
    result.outputs = outputs
    return result if facts.is_for_loader else dict(result)
