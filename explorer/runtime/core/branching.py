"""Passes a scene through `tf.switch_case` and `tf.while_loop`, which can carry only tensors."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from .numbers import float64
from .pixels import cast_levels
from .render import COVERAGE, add_coverage, render, rendered_plane, set_pixels
from .scene import Column, Scene
from .view import start_view, static_size

Change = Callable[[Scene], Scene]
SceneTensors = dict[tuple[str, str], Any]
Attach = Callable[[Scene, Sequence[tf.Tensor]], Scene]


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


def detach_scene(scene: Scene) -> tuple[list[tf.Tensor], Attach]:
    """Renders a scene, and returns its tensors with a function that makes it again from them.

    That works in another graph, given any scene of that graph which was opened in the same way.
    """
    scene = render(scene)
    index = tf.cast(scene.facts.index, tf.int64)
    noteless = scene._replace(facts=scene.facts._replace(notes=None))
    whole = flatten_scene(noteless) | {("fact", "index"): index}, scene.normaliser or ()
    sides, is_tiled = static_size(scene.view.size), scene.facts.is_tiled

    def attach(like: Scene, tensors: Sequence[tf.Tensor]) -> Scene:
        parts, normaliser = tf.nest.pack_sequence_as(whole, list(tensors))
        if None not in sides:
            parts["view", "size"] = float64(sides)  # type: ignore[arg-type]
        planes = {}
        for name, plane in scene.planes.items():
            kind = plane.kind if name == COVERAGE else like.planes[name].kind
            planes[name] = plane._replace(kind=kind.with_dtype(plane.kind.dtype))
        facts = like.facts._replace(is_tiled=is_tiled, notes=None)
        like = Scene(like.view, planes, like.columns, facts, True, normaliser or None)
        return unflatten_scene(like, parts)

    return tf.nest.flatten(whole), attach


def flatten_uniformly(scene: Scene) -> SceneTensors:
    """Like `flatten_scene`, but with the same keys and dtypes whichever branch made the scene."""
    scene = add_coverage(scene)
    parts = flatten_scene(scene)
    for name, (kind, _, pixels) in scene.planes.items():
        if not kind.is_image and name != COVERAGE:
            is_float = parts["plane", name].dtype.is_floating
            parts["plane", name] = tf.cast(pixels, tf.float32 if is_float else tf.int32)
    return parts


def restore_dtypes(scene: Scene, before: Scene) -> Scene:
    """Gives the images of a rendered scene their former dtypes, on which branches must agree."""
    planes = dict(scene.planes)
    for name, (kind, _, _) in before.planes.items():
        if kind.is_image and (pixels := planes[name].pixels) is not None:
            planes[name] = rendered_plane(kind, cast_levels(pixels, kind.dtype), scene.place)
    return scene._replace(planes=planes)


def choose_branch(scene: Scene, choice: tf.Tensor, branches: Sequence[Change]) -> Scene:
    """Runs one branch and renders its result. Only that branch costs time."""
    results: list[Scene] = []
    sizes: list[list[int | None]] = []

    def run(branch: Change) -> SceneTensors:
        result = restore_dtypes(render(branch(scene)), scene)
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
