"""Passes a scene through `tf.switch_case` and `tf.while_loop`, which can carry only tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from .numbers import float64
from .render import COVERAGE, add_coverage, render, set_pixels
from .scene import Column, Scene
from .view import start_view, static_size

Change = Callable[[Scene], Scene]
SceneTensors = dict[tuple[str, str], Any]


def flatten_scene(scene: Scene) -> SceneTensors:
    """Returns every tensor of a rendered scene that a step can change."""
    parts = {("plane", name): plane.pixels for name, plane in scene.planes.items()}
    parts |= {("column", name): column.values for name, column in scene.columns.items()}
    parts |= {("view", "size"): scene.view.size, ("view", "place"): scene.place}
    changing = ("matrix", "soft_label", "notes", "tile_count")
    facts = {name: getattr(scene.facts, name) for name in changing}
    return parts | {("fact", name): value for name, value in facts.items() if value is not None}


def unflatten_scene(like: Scene, parts: SceneTensors) -> Scene:
    """Builds a scene from the tensors of `flatten_scene`.

    All else comes from `like`, a rendered scene that has every plane in `parts`.
    """
    groups: dict[str, dict[str, Any]] = {"plane": {}, "column": {}, "view": {}, "fact": {}}
    for (group, name), value in parts.items():
        groups[group][name] = value
    scene = like._replace(
        view=start_view(groups["view"]["size"], groups["view"]["place"]),
        planes={name: like.planes[name] for name in like.planes if name in groups["plane"]},
        columns={n: Column(kind, groups["column"][n]) for n, (kind, _) in like.columns.items()},
        facts=like.facts._replace(**groups["fact"]),
    )
    return set_pixels(scene, groups["plane"])


def flatten_uniformly(scene: Scene) -> SceneTensors:
    """Like `flatten_scene`, but with the same keys and dtypes whichever branch made the scene."""
    scene = add_coverage(scene)
    parts = flatten_scene(scene)
    for name, (kind, _, pixels) in scene.planes.items():
        is_float = kind.is_image or parts["plane", name].dtype.is_floating
        dtype = tf.uint8 if name == COVERAGE else tf.float32 if is_float else tf.int32
        parts["plane", name] = tf.cast(pixels, dtype)
    return parts


def choose_branch(scene: Scene, choice: tf.Tensor, branches: Sequence[Change]) -> Scene:
    """Runs one branch and renders its result. Only that branch costs time."""
    results: list[Scene] = []
    sizes: list[list[int | None]] = []

    def run(branch: Change) -> SceneTensors:
        result = render(branch(scene))
        # A later warp reads through only a scene without coverage. That must not depend on
        # whether the other branches were seen, as they are in a graph and are not eagerly.
        results.append(add_coverage(result) if scene.facts.settings.resample_once else result)
        sizes.append(static_size(results[-1].view.size))
        return flatten_uniformly(results[-1])

    parts = tf.switch_case(choice, [lambda branch=branch: run(branch) for branch in branches])
    if not any(COVERAGE in result.planes for result in results):
        del parts["plane", COVERAGE]
    if None not in sizes[0] and all(size == sizes[0] for size in sizes):
        parts["view", "size"] = float64(sizes[0])  # type: ignore[arg-type]
    # What no branch has touched keeps its dtype, and what is known of its shape.
    for key, before in flatten_scene(scene).items() if scene.is_rendered else []:
        if all(flatten_scene(result)[key] is before for result in results):
            parts[key] = before
    chosen = unflatten_scene(max(results, key=lambda result: len(result.planes)), parts)
    is_tiled = any(result.facts.is_tiled for result in results)
    return chosen._replace(facts=chosen.facts._replace(is_tiled=is_tiled))


def repeat_change(
    scene: Scene, count: tf.Tensor, change: Callable[[Scene, tf.Tensor], Scene]
) -> Scene:
    """Calls `change(scene, turn)` `count` times, in a loop that is traced once.

    The change must keep the size of the canvas, and note no draws.
    """
    start = add_coverage(render(scene))
    size = {("view", "size"): start.view.size}

    def run(turn: tf.Tensor, parts: SceneTensors) -> tuple[tf.Tensor, SceneTensors]:
        return turn + 1, flatten_uniformly(
            render(change(unflatten_scene(start, parts | size), turn))
        )

    parts = flatten_uniformly(start)
    shapes = tf.nest.map_structure(lambda part: part.shape, parts)
    shapes |= {
        key: tf.TensorShape([None, None, shapes[key][2]]) for key in parts if key[0] == "plane"
    }
    _, parts = tf.while_loop(
        lambda turn, _: turn < count, run, (0, parts), (tf.TensorShape([]), shapes)
    )
    return unflatten_scene(start, parts | size)
