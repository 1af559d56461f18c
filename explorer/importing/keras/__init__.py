"""A stack of Keras layers as steps: its nesting, and the layers that are made of others."""

from __future__ import annotations

import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from explorer.base.errors import ExplorerError, ExplorerWarning
from explorer.importing.assembly import MOST_PARTS, assemble, translating, with_chance
from explorer.importing.keras.colour import COLOUR_STEPS, normaliser
from explorer.importing.keras.geometry import GEOMETRY_STEPS
from explorer.importing.keras.layer import Layer, ScaledState
from explorer.importing.keras.sources import as_saved
from explorer.runtime.core.settings import SETTING_CHOICES
from explorer.steps.base import Step
from explorer.steps.choosing import OneOf, RandAugment, Sequence
from explorer.steps.spec import PipelineSpec, Spec

_BOX_FORMATS = {name: name for name in SETTING_CHOICES["box_format"]}


def import_keras(cls: type[Spec], source: Any, skip_unknown: bool = False) -> Spec:
    state = ScaledState()

    def read_steps() -> list[Step]:
        return [*_translate(as_saved(source), state), *normaliser(state)]

    is_json = isinstance(source, str) and source.lstrip().startswith("{")
    return assemble(cls, "Keras", None if is_json else source, read_steps, state, skip_unknown)


def can_import(layers: Any) -> bool:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ExplorerWarning)
        try:
            return bool(import_keras(PipelineSpec, layers).steps)
        except ExplorerError:
            return False


def _translate(saved: Any, state: ScaledState) -> list[Step]:
    layer = Layer(saved, state)
    make = _NESTS.get(layer.name) or GEOMETRY_STEPS.get(layer.name) or COLOUR_STEPS.get(layer.name)
    with translating(layer):
        if make is None:
            state.unknown.append(layer.name)
            return []
        if layer.get("data_format") == "channels_first":
            layer.share_setting("channels_first", True)
        if layer.get("bounding_box_format"):
            box_format = layer.exact_choice("bounding_box_format", _BOX_FORMATS, "xyxy")
            layer.share_setting("box_format", box_format)
        layer.check_value_range()
        made = make(layer)
        layer.note_unread()
        return made if isinstance(made, list) else [made]


def _inner(layer: Layer) -> list[Any]:
    if not isinstance(inner := layer.get("layers"), list):
        raise layer.unfit("layers", inner, "a list of layers")
    return inner


def _in_turn(layer: Layer) -> list[Step]:
    return [step for saved in _inner(layer) for step in _translate(saved, layer.state)]


def _by_chance(layer: Layer, saved: Any) -> list[Step]:
    """Translates a layer that does not always run."""
    state = layer.state
    size, scale = state.size, normaliser(state)
    steps = _translate(saved, state)
    if normaliser(state) != scale:
        raise ExplorerError("the scale of the values cannot be left to chance. Set it outside.")
    state.size = size if state.size == size else None
    return [replace(step, when="train") for step in steps]


def _one_of(layer: Layer, choices: list[Any]) -> list[Step]:
    made = [_by_chance(layer, saved) for saved in choices]
    options = [steps[0] if len(steps) == 1 else Sequence(tuple(steps)) for steps in made if steps]
    return [OneOf(tuple(options), probability=len(options) / len(made))] if options else []


def _turns(layer: Layer, name: str, default: int) -> range:
    if not 0 <= (count := layer.number(name, default)) <= MOST_PARTS:
        raise layer.unfit(name, count, f"a number from 0 to {MOST_PARTS:,}")
    return range(int(count))


def _several_of(layer: Layer) -> list[Step]:
    turns, rate = _turns(layer, "augmentations_per_image", 1), layer.number("rate", 1)
    with_each = (with_chance(layer, _one_of(layer, _inner(layer)), rate) for _ in turns)
    return [step for steps in with_each for step in steps]


def _random_apply(layer: Layer) -> list[Step]:
    return with_chance(layer, _by_chance(layer, layer.get("layer")), layer.number("rate", 0.5))


def _saved(name: str, **config: Any) -> dict[str, Any]:
    return {"class_name": name, "config": config}


def _color_jitter(layer: Layer) -> list[Step]:
    steps = []
    for name in ("brightness", "contrast", "saturation", "hue"):
        if (factor := layer.get(f"{name}_factor")) is None:
            continue
        if name == "contrast" and not layer.is_keras_cv:
            factor = list(layer.span("contrast_factor", start=0))  # one number only raises it
        if name == "saturation" and layer.is_keras_cv:
            factor = list(layer.span("saturation_factor", start=0))
        steps += _translate(_saved(f"Random{name.title()}", factor=factor), layer.state)
    return steps


def _rand_augment(layer: Layer) -> list[Step]:
    if layer.is_keras_cv:
        return _keras_cv_rand_augment(layer)
    factor = list(layer.span("factor", 0.5, start=0))
    warp = {"interpolation": layer.get("interpolation")}
    colours = ("Brightness", "ColorDegeneration", "Contrast", "Sharpness")
    choices = [
        _saved("RandomShear", x_factor=factor, y_factor=factor, **warp),
        _saved("RandomTranslation", height_factor=factor, width_factor=factor, **warp),
        _saved("RandomRotation", factor=factor, **warp),
        *(_saved(f"Random{name}", factor=factor) for name in colours),
        _saved("RandomPosterization", factor=[1, max(1, int(8 * factor[1]))]),
        _saved("Solarization", addition_factor=factor, threshold_factor=factor),
        _saved("AutoContrast"),
        _saved("Equalization"),
    ]
    turns = _turns(layer, "num_ops", 2)
    return [step for _ in turns for step in _one_of(layer, choices)]


def _keras_cv_rand_augment(layer: Layer) -> list[Step]:
    if not layer.get("geometric", True):
        layer.state.unknown.append("RandAugment(geometric=False)")
        layer.get("layers augmentations_per_image magnitude magnitude_stddev rate")
        return []
    layer.get("layers")
    layer.note("has torchvision's ops and ranges, which include a rotation")
    count, rate = int(layer.number("augmentations_per_image", 3)), layer.number("rate", 10 / 11)
    magnitude, spread = (30 * layer.number(name) for name in ("magnitude", "magnitude_stddev"))
    return [RandAugment(count, magnitude, spread, rate)]


def _input(layer: Layer) -> list[Step]:
    layer.get("batch_shape sparse ragged optional")
    return []


def _max_boxes(layer: Layer) -> list[Step]:
    layer.share_setting("max_boxes", layer.number("max_number"))
    return []


def _functional(layer: Layer) -> list[Step]:
    raise ExplorerError(
        "a model that is not a Sequential has no one order of layers. Pass its augmentation "
        "layers as a list, such as model.layers[1:4]."
    )


_NESTS: dict[str, Callable[[Layer], list[Step]]] = {
    "Augmenter": _in_turn,
    "Functional": _functional,
    "Identity": lambda layer: [],
    "InputLayer": _input,
    "MaxNumBoundingBoxes": _max_boxes,
    "Pipeline": _in_turn,
    "RandAugment": _rand_augment,
    "RandomApply": _random_apply,
    "RandomAugmentationPipeline": _several_of,
    "RandomChoice": _several_of,
    "RandomColorJitter": _color_jitter,
    "Sequential": _in_turn,
}
