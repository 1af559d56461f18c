"""An Albumentations pipeline as steps: its nesting, its chances and its settings for targets."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from explorer.base.errors import ExplorerError
from explorer.importing.albumentations.colour import COLOUR_STEPS
from explorer.importing.albumentations.geometry import GEOMETRY_STEPS
from explorer.importing.albumentations.sources import NAME_KEY, as_saved
from explorer.importing.albumentations.transform import Transform, VersionedState
from explorer.importing.arguments import ImportState
from explorer.importing.assembly import assemble, translating, with_chance
from explorer.steps.base import Step
from explorer.steps.choosing import OneOf, Sequence
from explorer.steps.spec import Spec

_BOX_FORMATS = {
    "pascal_voc": "xyxy",
    "coco": "xywh",
    "yolo": "rel_center_xywh",
    "albumentations": "rel_xyxy",
    "cxcywh": "center_xywh",
}
# With p=1 these prepare an image rather than vary it, so evaluation needs them too.
_PREPARING = ("AutoContrast", "CLAHE", "Equalize", "InvertImg", "ToGray")


def import_albumentations(cls: type[Spec], source: Any, skip_unknown: bool = False) -> Spec:
    state = VersionedState()

    def read_steps() -> list[Step]:
        outermost, version = as_saved(source)
        state.version = tuple(int(part) for part in re.findall(r"\d{1,9}", version)[:3])
        return _normalisers_last(_translate(outermost, state), state)

    return assemble(cls, "Albumentations", source, read_steps, state, skip_unknown)


def _translate(saved: Any, state: VersionedState, is_chosen: bool = False) -> list[Step]:
    """Returns the steps for a transform. One that a OneOf has chosen ignores its own p."""
    t = Transform(saved, state)
    make = _NESTS.get(t.name) or GEOMETRY_STEPS.get(t.name) or COLOUR_STEPS.get(t.name)
    with translating(t):
        probability = t.probability
        if is_chosen or t.get("always_apply") or t.name in ("OneOrOther", "ToTensorV2"):
            probability = 1
        if probability == 0:
            return []
        if make is None:
            state.unknown.append(t.name)
            return []
        size_before = state.size
        made = make(t)
        if (is_chosen or probability < 1) and state.size != size_before:
            state.size = None
        steps = made if isinstance(made, list) else [made]
        if t.name in _PREPARING and probability == 1 and not is_chosen:
            steps = [replace(step, when="always") for step in steps]
        t.note_unread()
        return with_chance(t, steps, probability)


def _normalisers_last(steps: list[Step], state: ImportState) -> list[Step]:
    first = next((n for n, step in enumerate(steps) if step.stage == "output"), len(steps))
    unaffected = ("Flip", "Rotate90", "Resize", "ResizeShorter", "Crop", "RandomResizedCrop")
    later = [type(step).__name__ for step in steps[first:] if step.stage != "output"]
    if affected := [name for name in dict.fromkeys(later) if name not in unaffected]:
        state.notes.append(f"Normalize: moved to the end, after {', '.join(affected)}")
    return sorted(steps, key=lambda step: step.stage == "output")


def _inner(t: Transform) -> list[Any]:
    if not isinstance(inner := t.get("transforms"), list):
        raise t.unfit("transforms", inner, "a list of transforms")
    return inner


def _in_turn(t: Transform) -> list[Step]:
    return [step for saved in _inner(t) for step in _translate(saved, t.state)]


def _compose(t: Transform) -> list[Step]:
    for name, keep in (("bbox_params", _keep_box_settings), ("keypoint_params", _keep_keypoints)):
        if isinstance(params := t.get(name), Mapping):
            settings = Transform({**params, NAME_KEY: name}, t.state)
            settings.get("label_fields check_each_transform angle_in_degrees")
            keep(settings)
            settings.note_unread()
    if t.get("additional_targets"):
        t.note("additional_targets is ignored: a sample's masks and paired image always follow")
    return _in_turn(t)


def _keep_box_settings(t: Transform) -> None:
    t.get("clip clip_bboxes_on_input filter_invalid_bboxes")
    if t.exact_choice("bbox_type", {"hbb": False, "obb": True}, "hbb"):
        t.note(
            'oriented boxes come as four corners in batch["corners"], not as five numbers. '
            "corners_format gives five, with the angle in radians"
        )
    t.share_setting("box_format", t.exact_choice("format coord_format", _BOX_FORMATS, "pascal_voc"))
    t.share_setting("min_visibility", t.number("min_visibility", 0))
    width, height = t.number("min_width", 0), t.number("min_height", 0)
    area = t.number("min_area", 0)
    side = max(min(width, height), round(math.sqrt(area / 2), 1))
    t.share_setting("min_size", side)
    if width != height or area:
        t.note(f"min_area, min_width and min_height became min_size={side:g}, for the shorter side")


def _keep_keypoints(t: Transform) -> None:
    t.exact_choice("format coord_format", {"xy": "xy"}, "xy")
    t.share_setting("keypoints_at", "centers")
    if t.get("remove_invisible", True):
        t.note("a keypoint that leaves the image keeps its row, marked as not visible")
    t.get("label_mapping")
    t.note("a flip swaps left and right keypoints, where the data says which they are")


def _choose(choices: list[list[Step]], weights: list[float]) -> list[Step]:
    """Returns a OneOf. The weight of a choice without steps becomes the chance of no step."""
    if any(step.stage == "output" for steps in choices for step in steps):
        raise ExplorerError("a normaliser cannot be left to chance. Put it after the choice.")
    kept = [
        (steps, weight) for steps, weight in zip(choices, weights, strict=True) if steps and weight
    ]
    if not kept:
        return []
    options = [steps[0] if len(steps) == 1 else Sequence(tuple(steps)) for steps, _ in kept]
    shares = [weight for _, weight in kept]
    probability = sum(shares) / sum(weights)
    # If every choice sets the size, evaluation needs one of them.
    sets_size = all(any(s.stage == "geometry" and s.when == "always" for s in c) for c in choices)
    return [
        OneOf(
            tuple(options),
            weights=None if len({*shares}) == 1 else tuple(shares),
            probability=probability,
            when="always" if sets_size else "train",
        )
    ]


def _one_of(t: Transform) -> list[Step]:
    if not (inner := _inner(t)):
        raise ExplorerError("it has nothing to choose from. Give it transforms, or remove it.")
    weights = [Transform(saved, t.state).probability for saved in inner]
    if t.name == "OneOrOther":
        inner, weights = [inner[0], inner[-1]], [t.probability, 1 - t.probability]
    return _choose([_translate(saved, t.state, True) for saved in inner], weights)


def _some_of(t: Transform) -> list[Step]:
    inner, count = _inner(t), t.number("n", 1)
    t.get("replace")
    chances = [Transform(saved, t.state).probability for saved in inner]
    # Earlier versions take p as a weight. Later ones choose uniformly, and then apply it with p.
    is_weighted = t.is_before(2, 0, 6)
    if count == 1 and is_weighted:
        return _one_of(t)
    if count == 1:
        return _choose([_translate(saved, t.state) for saved in inner], [1] * len(inner))
    t.note(f"runs {count:g} on average, in the listed order, each by its own chance")
    total = sum(chances) if is_weighted else len(inner)
    return [
        step
        for saved, chance in zip(inner, chances, strict=True)
        for step in _translate(
            {**saved, "p": min(chance * count / total, 1 if is_weighted else chance)}, t.state
        )
    ]


_NESTS: dict[str, Callable[[Transform], Step | list[Step]]] = {
    "Compose": _compose,
    "OneOf": _one_of,
    "OneOrOther": _one_of,
    "RandomOrder": _some_of,
    "ReplayCompose": _compose,
    "Sequential": _in_turn,
    "SomeOf": _some_of,
}
