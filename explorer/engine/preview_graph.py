"""The preview's graph. Samples, numbers and draws are its inputs, so none of them retraces."""

from __future__ import annotations

from typing import Any, NamedTuple

from explorer.base.quiet import tf
from explorer.engine.feeding import Feeder
from explorer.engine.graphs import with_inputs
from explorer.engine.plan import Plan, run_plan
from explorer.runtime.core.draws import Draws, start_draws
from explorer.runtime.core.finishing import describe_geometry, finish
from explorer.runtime.core.numbers import Number
from explorer.runtime.core.objects import decide_fates, measure_objects
from explorer.runtime.core.pixels import to_uint8
from explorer.runtime.core.rectangles import as_xyxy
from explorer.runtime.core.render import render, render_objects, whole_coverage
from explorer.runtime.core.scene import Scene
from explorer.runtime.core.schema import Schema
from explorer.runtime.core.settings import Settings
from explorer.runtime.core.values import to_levels
from explorer.runtime.targets.image import output_channels

# The settings that are inputs of the graph.
NUMBER_SETTINGS = (
    "fill",
    "ignore_id",
    "min_visibility",
    "min_size",
    "max_boxes",
    "label_smoothing",
)
# These shape a batch, and a previewed sample is the same whatever they are.
_BATCH_SETTINGS = ("box_format", "corners_format", "channels_first", "geometry", "logs")
FIXED_SETTINGS = tuple(n for n in Settings._fields if n not in NUMBER_SETTINGS + _BATCH_SETTINGS)


class GraphForm(NamedTuple):
    """What decides a graph, besides the pipeline."""

    schema: Schema
    training: bool
    strip: bool
    extreme: bool
    fast_jpeg: bool
    class_count: int


def force_draws(draws: Draws, share: tf.Tensor) -> Draws:
    """Draws that all give `share`, to show the extremes."""

    class Forced(Draws):
        def uniform(self, *shape: int) -> tf.Tensor:
            return tf.fill(shape, share)

        def beta(self, alpha: Number) -> tf.Tensor:
            return share

    return Forced(*draws) if draws.training else draws


class PreviewGraph:
    def __init__(self, plan: Plan, numbers: list[Any], fixed: dict[str, Any], form: GraphForm):
        self.feeder = Feeder(form.schema, jpeg=form.fast_jpeg)

        def trace(inputs: dict[str, tf.Tensor], row: dict[str, tf.Tensor]) -> list[Any]:
            calls, values = with_inputs([plan, numbers], inputs["numbers"])
            config = {**fixed, **dict(zip(NUMBER_SETTINGS, values, strict=True)), "logs": False}
            draws = start_draws(inputs["seed"], inputs["epoch"], row["index"], form.training)
            if form.extreme:
                draws = force_draws(draws, inputs["extreme"])
            sample = self.feeder.open(row)
            *earlier, last = run_plan(calls, sample, config, draws, class_count=form.class_count)
            return [*(_outputs(scene, form.strip) for scene in earlier), _outputs(last, True)]

        inputs = {
            "numbers": tf.TensorSpec([None], tf.float64),
            "extreme": tf.TensorSpec([], tf.float64),
            "seed": tf.TensorSpec([], tf.int64),
            "epoch": tf.TensorSpec([], tf.int64),
        }
        function = tf.function(trace, autograph=False)
        self.function = function.get_concrete_function(inputs, self.feeder.specs)


def _outputs(scene: Scene, with_pixels: bool) -> dict[str, Any]:
    scene = render(scene) if with_pixels else render_objects(scene)
    extents = measure_objects(scene)
    outputs = {
        **describe_geometry(scene),
        "place": as_xyxy(scene.place),
        "boxes": as_xyxy(extents.boxes),
        "labels": scene.columns["labels"].values,
        "visibility": extents.visibility,
        "choices": scene.facts.choices,
        "fates": decide_fates(scene, extents),
    }
    for name in scene.columns.keys() & {"keypoints", "corners"}:
        kind, values = scene.columns[name]
        outputs.setdefault("columns", {})[name] = kind.finish(values, scene, extents)
    if with_pixels:
        outputs["finished"] = finish(scene)
        outputs["levels"] = _levels(scene)
        outputs["levels"] |= {
            f"views/{n}": _levels(view)["image"] for n, view in scene.views.items()
        }
        outputs["coverage"] = whole_coverage(scene)
    return outputs


def _levels(scene: Scene) -> dict[str, tf.Tensor]:
    """Each image as bytes, before any normaliser."""
    found = {}
    for name, (kind, _, _) in scene.planes.items():
        if kind.is_image:
            image = output_channels(scene, name)
            found[name] = to_uint8(image if kind.levels is None else to_levels(image, kind))
    return found
