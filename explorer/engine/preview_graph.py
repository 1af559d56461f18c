"""What the preview computes, eagerly or as a graph.

Samples, numbers and draws are inputs of the graph, so none of them retraces.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from explorer.base.errors import ExplorerError
from explorer.base.quiet import tf
from explorer.data.arrays import Arrays
from explorer.data.kinds import COLUMN_KINDS
from explorer.engine.feeding import Feeder, Supply, as_tensor
from explorer.engine.graphs import TraceError, with_inputs
from explorer.engine.plan import Plan, run_plan
from explorer.engine.tracer import tracer
from explorer.runtime.core.draws import Draws, start_draws
from explorer.runtime.core.finishing import describe_geometry, finish
from explorer.runtime.core.numbers import Number
from explorer.runtime.core.objects import decide_fates, measure_objects
from explorer.runtime.core.pixels import to_uint8
from explorer.runtime.core.rectangles import as_xyxy
from explorer.runtime.core.render import render, render_objects, whole_coverage
from explorer.runtime.core.scene import Scene
from explorer.runtime.core.schema import Schema
from explorer.runtime.core.settings import NUMBER_SETTINGS
from explorer.runtime.core.values import to_levels
from explorer.runtime.targets.image import output_channels

_INPUT_SPECS = {
    "numbers": tf.TensorSpec([None], tf.float64),
    "extreme": tf.TensorSpec([], tf.float64),
    "seed": tf.TensorSpec([], tf.int64),
    "epoch": tf.TensorSpec([], tf.int64),
}
Tensors = dict[str, tf.Tensor]


class GraphForm(NamedTuple):
    """What decides a graph, besides the pipeline."""

    schema: Schema
    training: bool
    strip: bool
    extreme: bool
    fast_jpeg: bool
    class_count: int
    has_located_labels: bool


def force_draws(draws: Draws, share: tf.Tensor) -> Draws:
    """Draws that all give `share`, to show the extremes."""

    class Forced(Draws):
        def uniform(self, *shape: int) -> tf.Tensor:
            return tf.fill(shape, share)

        def beta(self, alpha: Number) -> tf.Tensor:
            return share

    return Forced(*draws) if draws.training else draws


class PreviewProgram:
    """One structure of pipeline. It runs eagerly, unless it has been traced."""

    def __init__(self, plan: Plan, numbers: list[Any], fixed: dict[str, Any], form: GraphForm):
        self._plan, self._numbers, self._fixed, self._form = plan, numbers, fixed, form
        self._feeder = Feeder(form.schema, form.has_located_labels, jpeg=form.fast_jpeg)
        self._graph: Callable[[Tensors, Tensors], list[Any]] | None = None

    def run(self, inputs: Arrays, row: Arrays, supply: Supply) -> list[Any]:
        """Returns the arrays of each stage."""
        tensors = tf.nest.map_structure(as_tensor, [inputs, row])
        with self._feeder.supplying(supply):
            outputs = list((self._graph or self._stages)(*tensors))
        return list(tf.nest.map_structure(lambda tensor: tensor.numpy(), outputs))

    def traced(self) -> PreviewProgram:
        """Returns a copy that runs as a graph. Unlike an eager run, a trace visits every branch."""
        copy = PreviewProgram(self._plan, self._numbers, self._fixed, self._form)
        function = tf.function(copy._trace, autograph=False)
        copy._graph = function.get_concrete_function(_INPUT_SPECS, copy._feeder.specs)
        return copy

    def _trace(self, inputs: Tensors, row: Tensors) -> list[Any]:
        stages: list[Any] = []
        try:
            with tracer.interruptible():
                for stage in self._stages(inputs, row):
                    stages.append(stage)
        except Exception as error:
            if not 0 < len(stages) <= len(self._plan):
                raise
            call = self._plan[len(stages) - 1]
            raise TraceError(_fault_of(call.step_type.__name__, error), call.key) from error
        return stages

    def _stages(self, inputs: Tensors, row: Tensors) -> Iterator[dict[str, Any]]:
        form = self._form
        calls, values = with_inputs([self._plan, self._numbers], inputs["numbers"])
        config = {**self._fixed, **dict(zip(NUMBER_SETTINGS, values, strict=True)), "logs": False}
        draws = start_draws(inputs["seed"], inputs["epoch"], row["index"], form.training)
        if form.extreme:
            draws = force_draws(draws, inputs["extreme"])
        sample = self._feeder.open(row)
        scenes = run_plan(calls, sample, config, draws, notes=True, class_count=form.class_count)
        for position, scene in enumerate(scenes):
            outputs = _outputs(scene, form.strip or position == len(calls))
            if position == len(calls):
                outputs["notes"] = scene.facts.notes
                outputs["view_notes"] = {n: view.facts.notes for n, view in scene.views.items()}
            yield outputs


def _fault_of(name: str, error: Exception) -> str:
    if isinstance(error, ExplorerError):
        return str(error)
    last_line = (str(error).strip().splitlines() or [""])[-1].strip()
    return f"{name} fails in a graph, as it would in training: {last_line}"


def _outputs(scene: Scene, with_pixels: bool) -> dict[str, Any]:
    scene = render(scene) if with_pixels else render_objects(scene)
    extents = measure_objects(scene)
    outputs = {
        **describe_geometry(scene),
        "place": as_xyxy(scene.place),
        "boxes": as_xyxy(extents.boxes),
        "labels": scene.columns["labels"].values,
        "visibility": extents.visibility,
        "tile_count": scene.facts.tile_count,
        "fates": decide_fates(scene, extents),
    }
    for name in scene.columns.keys() & COLUMN_KINDS.keys():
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
