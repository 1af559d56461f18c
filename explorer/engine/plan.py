"""The plan: a pipeline as a list of runtime calls. `exporting/printing.py` prints that list.

It has no calls of `render`. A step that needs pixels renders the scene itself, so users can move
and add lines in a printed recipe.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from explorer.base.quiet import tf
from explorer.data.dataset import Dataset
from explorer.runtime.core.draws import Draws
from explorer.runtime.core.grid import tile_draws
from explorer.runtime.core.noting import note_draws
from explorer.runtime.core.numbers import Number
from explorer.runtime.core.render import render
from explorer.runtime.core.scene import SampleDict, Scene
from explorer.runtime.ops.partners import Partner, pair_up
from explorer.runtime.targets.opening import open_scene
from explorer.steps.base import Step, Steps
from explorer.steps.choosing import Sequence as SequenceStep
from explorer.steps.geometry import Tiles
from explorer.steps.mixing import Mosaic
from explorer.steps.settings import settings_of
from explorer.steps.spec import PipelineSpec


class Call(NamedTuple):
    """`function(scene, [draws], [partner], [the user's function], **arguments)`"""

    step_type: type[Step]
    key: str
    when: str
    arguments: dict[str, Any]  # steps within the step are a plan of their own
    until_epoch: Number | None = None

    @property
    def mixes(self) -> bool:
        return any(call.step_type.takes("partner") for call in walk_plan([self]))

    @property
    def cuts_tiles(self) -> bool:
        return self.step_type is Tiles


Plan = list[Call]
# With resample_once, a warp can do a step's resampling only if it has these settings.
_PLAIN = {"interpolation": "bilinear", "antialias": False, "border": "fill"}


def make_plan(steps: Sequence[Step], training: bool | None = None) -> Plan:
    """The steps that run in training or in evaluation; with None, in either."""
    plan = []
    for step in steps:
        if step.enabled if training is None else step.runs(training):
            arguments = step.arguments()
            for name, kind in settings_of(step).items():
                if isinstance(kind, Steps):
                    # The outer step's `when` decides for the steps within.
                    arguments[name] = [
                        c._replace(when="always") for c in make_plan(arguments[name])
                    ]
            call = Call(type(step), str(step.key), step.when, arguments, step.until_epoch)
            if step.until_epoch is not None and not step.has_chance():
                # `until_epoch` works through a probability, so the step goes into a Sequence,
                # which has one. The empty key leaves the step's draws as they were.
                only = call._replace(when="always", until_epoch=None)
                inner = {"steps": [only], "keeps_view": True}
                call = call._replace(step_type=SequenceStep, key="", arguments=inner)
            plan.append(call)
    return plan


def walk_plan(plan: Plan) -> Iterator[Call]:
    for call in plan:
        yield call
        for value in call.arguments.values():
            if isinstance(value, list):
                yield from walk_plan(value)


def find_pairing(plan: Plan) -> int | None:
    """Returns the position of the call at which neighbours mix each other in training, if any.

    Only the first does. At a second, the neighbour would already hold the sample itself.
    """
    for position, call in enumerate(plan):
        types = {inner.step_type for inner in walk_plan([call]) if inner.step_type.takes("partner")}
        # Pairing renders the sample first, which a choice that keeps the view must not.
        if types - {Mosaic} and call.when != "eval" and not call.arguments.get("keeps_view"):
            return position
    return None


def count_classes(pipeline: PipelineSpec, data: Dataset | None) -> int:
    """Returns `open_scene`'s class_count: 0 for no soft label, 1 for a regression target."""
    if data is None or not data.has_label or not pipeline.softens_labels:
        return 0
    return 1 if data.label_form == "number" else len(data.classes)


def known_of_data(pipeline: PipelineSpec, data: Dataset | None) -> dict[str, Any]:
    """Returns what holds for all samples of the data, as keyword arguments of `open_scene`."""
    known = {} if data is None else dict(data.schema.facts)
    if data is not None and data.has_masks and data.ignore_id != 255:
        known["ignore_id"] = data.ignore_id
    if class_count := count_classes(pipeline, data):
        known["class_count"] = class_count
    planes = () if data is None else data.schema.planes
    if zooms := {plane.own_name: plane.zoom for plane in planes if plane.zoom > 1}:
        known["zooms"] = zooms
    return known


def further_resamplings(steps: Sequence[Step], training: bool, once: bool = False) -> list[str]:
    """The keys of the steps at which pixels are resampled a second time, a third, and so on.

    `once` is the pipeline's `resample_once`.
    """
    keys, is_pending, can_read_through, has_holes = [], False, False, False
    running = [step for step in steps if step.runs(training)]
    for step, call in zip(running, make_plan(running), strict=True):
        effects = [inner.step_type.effect for inner in walk_plan([call])]
        is_plain = all(call.arguments.get(name, value) == value for name, value in _PLAIN.items())
        is_merged = once and effects == ["warp"] and is_plain and can_read_through
        if not is_merged and (
            "warp" in effects or ({"scale", "piece"} & set(effects) and not is_pending)
        ):
            keys.append(str(step.key))
        is_pending = effects == ["scale"] or (effects == ["view"] and is_pending)
        if effects != ["view"]:
            scales = effects == ["scale"] or (effects == ["piece"] and call.mixes)
            can_read_through = scales and is_plain and not has_holes
        has_holes |= "warp" in effects or call.mixes or step.stage == "choice"
    return keys[1:]


def run_plan(
    plan: Plan,
    sample: SampleDict,
    config: Mapping[str, Any],
    draws: Draws,
    notes: bool = False,
    **known: Any,
) -> Iterator[Scene]:
    """Yields the scene as it is opened, and then after each call. With `notes` it notes draws."""

    def up_to(position: int) -> Callable[[SampleDict, Draws], Scene]:
        return lambda other, own: [*run_plan(plan[:position], other, config, own, **known)][-1]

    pairing, first = find_pairing(plan) if draws.training else None, 0
    if pairing is not None and "halfway" in sample:  # the loader has run the earlier steps
        (scene, partner), first = pair_up(sample, draws, up_to(pairing)), pairing
    else:
        known = {**known, "training": draws.training, "index": draws.index}
        scene, partner = open_scene(sample, config, **known), None
    if notes:
        scene = scene._replace(facts=scene.facts._replace(notes=tf.constant([], tf.string)))
    yield scene
    for position, call in enumerate(plan[first:], first):
        if call.mixes and partner is None:
            scene = render(scene) if position == pairing else scene
            partner = Partner(sample, up_to(position), scene, position == pairing)
        scene, partner = _run_call(call, (), draws, partner, scene), None
        if call.cuts_tiles:
            draws = tile_draws(draws, scene)
        yield scene


def _run_call(
    call: Call, outer: tuple[str, ...], draws: Draws, partner: Partner | None, scene: Scene
) -> Scene:
    """`outer` are the keys of the steps that hold this one."""
    # The Sequence that carries a step's `until_epoch` has no key, and notes under that step's.
    wrapped = [] if call.key else call.arguments.get("steps", [])
    path = (*outer, wrapped[0].key if wrapped else call.key)
    scene = note_draws(scene, path=path)
    step_type, own = call.step_type, draws.of(call.key)
    if call.when == "eval":
        own = own.repeatable()
    if call.until_epoch is not None:
        own = own.until(call.until_epoch)
    leading: list[Any] = [own] if step_type.takes("draws") else []
    if step_type.takes("partner"):
        leading.append(partner)
    if step_type.own is not None:
        leading.append(step_type.own.function)
    arguments = {
        name: [
            partial(_run_call, inner, outer if wrapped else path, own, partner) for inner in value
        ]
        if isinstance(value, list)
        else value
        for name, value in call.arguments.items()
    }
    return step_type.function(scene, *leading, **arguments)
