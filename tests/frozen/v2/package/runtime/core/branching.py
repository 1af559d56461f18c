"""Taking a scene through a graph's branches and loops, which carry tensors alone."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from .numbers import float64
from .render import COVERAGE, add_coverage, render, set_pixels
from .scene import Column, Scene
from .view import start_view, static_size

Change = Callable[[Scene], Scene]
Parts = dict[tuple[str, str], Any]


def take_apart(scene: Scene) -> Parts:
    """All that a step can change in a rendered scene."""
    parts = {("plane", name): plane.pixels for name, plane in scene.planes.items()}
    parts |= {("column", name): column.values for name, column in scene.columns.items()}
    parts |= {("view", "size"): scene.view.size, ("view", "place"): scene.place}
    facts = {name: getattr(scene.facts, name) for name in ("matrix", "soft_label", "choices")}
    return parts | {("fact", name): value for name, value in facts.items() if value is not None}


def put_together(like: Scene, parts: Parts) -> Scene:
    """`like` gives the kinds. It is rendered, and has every plane that `parts` has."""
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


def even_parts(scene: Scene) -> Parts:
    """The parts of any result in one structure: with coverage, and in the widest dtypes."""
    scene = add_coverage(scene)
    parts = take_apart(scene)
    for name, (kind, _, pixels) in scene.planes.items():
        is_float = kind.is_image or parts["plane", name].dtype.is_floating
        dtype = tf.uint8 if name == COVERAGE else tf.float32 if is_float else tf.int32
        parts["plane", name] = tf.cast(pixels, dtype)
    return parts


def note_choice(scene: Scene, choice: tf.Tensor) -> Scene:
    choices = tf.concat([scene.facts.choices, tf.reshape(choice, [1])], 0)
    return scene._replace(facts=scene.facts._replace(choices=choices))


def choose_branch(scene: Scene, choice: tf.Tensor, branches: Sequence[Change]) -> Scene:
    """Runs one branch and renders its result. Only that branch costs time."""
    results: list[Scene] = []
    sizes: list[list[int | None]] = []

    def run(branch: Change) -> Parts:
        results.append(render(branch(scene)))
        sizes.append(static_size(results[-1].view.size))
        return even_parts(results[-1])

    parts = tf.switch_case(choice, [lambda branch=branch: run(branch) for branch in branches])
    if not any(COVERAGE in result.planes for result in results):
        del parts["plane", COVERAGE]
    if None not in sizes[0] and all(size == sizes[0] for size in sizes):
        parts["view", "size"] = float64(sizes[0])  # type: ignore[arg-type]
    # What no branch has touched keeps its dtype, and what is known of its shape.
    for key, before in take_apart(scene).items() if scene.is_rendered else []:
        if all(take_apart(result)[key] is before for result in results):
            parts[key] = before
    return put_together(max(results, key=lambda result: len(result.planes)), parts)


def repeat_change(
    scene: Scene, count: tf.Tensor, change: Callable[[Scene, tf.Tensor], Scene]
) -> Scene:
    """`change(scene, turn)` must keep the size. It is traced once, however often it runs."""
    start = add_coverage(render(scene))
    size = {("view", "size"): start.view.size}

    def run(turn: tf.Tensor, parts: Parts) -> tuple[tf.Tensor, Parts]:
        return turn + 1, even_parts(render(change(put_together(start, parts | size), turn)))

    parts = even_parts(start)
    shapes = tf.nest.map_structure(lambda part: part.shape, parts)
    shapes |= {
        key: tf.TensorShape([None, None, shapes[key][2]]) for key in parts if key[0] == "plane"
    }
    shapes["fact", "choices"] = tf.TensorShape([None])
    _, parts = tf.while_loop(
        lambda turn, _: turn < count, run, (0, parts), (tf.TensorShape([]), shapes)
    )
    return put_together(start, parts | size)
