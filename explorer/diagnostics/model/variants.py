"""Variants of a pipeline: with one setting held at a value, and with random steps left out."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any, NamedTuple, TypeVar

import numpy as np

from explorer.engine.plan import Call, Plan, make_plan
from explorer.steps import colour, distorting, filters, geometry, tones
from explorer.steps.base import Step
from explorer.steps.choosing import RandAugment
from explorer.steps.settings import Scalar, Span, settings_of
from explorer.steps.spec import PipelineSpec

Spec = TypeVar("Spec", bound=PipelineSpec)
# The values of a sweep, as shares of the way from no change to an end of the slider.
_SHARES = (1 / 12, 1 / 4, 1 / 2, 1)
_CROPS = (geometry.Crop, geometry.BoxCrop, geometry.ClassCrop)
_WINDOWS = (*_CROPS, geometry.RandomResizedCrop, geometry.ScaleJitter)
# With ranges of no width, these do the same to every image.
_DRAWS_ONLY_RANGES = (
    *(geometry.Affine, geometry.Rotate90, geometry.RandomScale, colour.Gamma, colour.Grayscale),
    *(colour.BrightnessContrast, colour.HsvJitter, colour.GaussianBlur, colour.JpegQuality),
    *(filters.MotionBlur, filters.MedianBlur, filters.Sharpen, filters.Emboss, tones.Solarize),
    *(tones.Posterize, tones.Invert, tones.AutoContrast, tones.Equalize, tones.CLAHE),
)
# The settings that are swept, each with the value at which it changes nothing, if it has one.
# A name that is no field stands for `low` and `high`, as in `Sample.draws`.
_SWEPT: dict[type[Step], dict[str, float | None]] = {
    geometry.Affine: {"rotation": 0, "scale": 1, "shear": 0, "translation": 0},
    geometry.Flip: {"horizontal": 0, "vertical": 0},
    geometry.Rotate90: {"turns": 0},
    geometry.RandomResizedCrop: {"scale": 1, "ratio": 1},
    geometry.RandomScale: {"scale": 1},
    geometry.ScaleJitter: {"multiple": 1},
    geometry.ZoomOut: {"factor": 1},
    distorting.Perspective: {"scale": 0},
    colour.Gamma: {"gamma": 1},
    colour.BalancedGamma: {"spread": 0},
    colour.ColorJitter: dict.fromkeys(["brightness", "contrast", "saturation", "hue"], 0),
    colour.BrightnessContrast: {"brightness": 0, "contrast": 0},
    colour.HsvJitter: {"hue": 0, "saturation": 0, "value": 0},
    colour.GaussianBlur: {"sigma": 0},
    colour.GaussianNoise: {"deviation": 0},
    colour.JpegQuality: {"quality": None},
    colour.Erase: {"scale": 0},
    filters.MotionBlur: {"length": 1},
    filters.MedianBlur: {"size": 1},
    filters.Sharpen: {"factor": 1},
    filters.Emboss: {"weight": 0},
    tones.Solarize: {"threshold": 256},
    tones.Posterize: {"bits": 8},
    tones.CLAHE: {"limit": None},
    RandAugment: {"magnitude": 0},
}
# Equal stretches of a grid's cells bend nothing, so a grid only happens or not.
_ELASTIC: dict[str, dict[str, float | None]] = {"smooth": {"alpha": 0}, "lens": {"distortion": 0}}
# What would otherwise change the picture along with the swept setting, or in its place.
_STILL: dict[type[Step], dict[str, Any]] = {
    geometry.Affine: {"scale_y": None, "translation_y": None, "shear_y": (0, 0)},
    geometry.RandomScale: {"scale_y": None},
    colour.ColorJitter: {"each": 1, "order": "fixed"},
    colour.GaussianBlur: {"size": None},
    colour.Erase: {"height": None, "width": None},
}
# These draw within ± their settings. Held at the top of the draw, a setting is the signed amount.
DRAWS_BOTH_WAYS = (colour.ColorJitter, colour.BalancedGamma)


class Sweep(NamedTuple):
    """One setting of a step, and the values to hold it at."""

    step: Step
    setting: str
    values: list[float]
    present: tuple[float, float]  # the range that the pipeline draws from
    unit: str = ""


def is_random(step: Step) -> bool:
    """Whether the step augments in training, as opposed to preparing every image alike."""
    if not step.runs(True) or not step.takes("draws") or step.is_last:
        return False
    if isinstance(step, geometry.Crop):
        return step.position == "random" or step.up_to is not None
    if isinstance(step, geometry.ResizeShorter):
        return step.largest is not None
    if step.when == "train" or getattr(step, "probability", 1) < 1:
        return True
    if isinstance(step, geometry.Flip):
        return bool(step.horizontal % 1 or step.vertical % 1)
    ranges = [getattr(step, n) for n, kind in settings_of(step).items() if isinstance(kind, Span)]
    ranges.append((getattr(step, "low", 0), getattr(step, "high", 0)))
    return type(step) not in _DRAWS_ONLY_RANGES or any(r and r[0] != r[1] for r in ranges)


def _stand_ins(step: Step) -> list[Step]:
    """What takes a random step's place, so that batches keep their size and their labels' form."""
    own: Any = step
    if isinstance(step, geometry.ResizeShorter):
        return [replace(step, largest=None)]
    if isinstance(step, _WINDOWS):
        plain: Step = geometry.Crop(own.height, own.width, "center")
        if not isinstance(step, _CROPS):
            how = {"interpolation": own.interpolation, "antialias": own.antialias}
            plain = geometry.Resize(own.height, own.width, **how)
            if isinstance(step, geometry.ScaleJitter):
                plain = replace(plain, fit="pad", align="top_left")
        evaluated = [replace(step, when="eval", key=None)] if step.when == "always" else []
        return [replace(plain, when="train", key=step.key), *evaluated]
    sets_size = any(getattr(step, name, None) for name in ("min_side", "height"))
    if make_plan([step])[0].mixes or (step.stage == "geometry" and sets_size):
        return [replace(own, probability=0)]
    return [replace(step, enabled=False)]


def left_out(pipeline: Spec, keys: Collection[str]) -> Spec:
    """The pipeline without the random steps of these keys, as `trials` trains on it.

    A step is switched off. One that mixes samples or sets the size gets a probability of 0, and a
    random window becomes the centred one, or the whole image if it was scaled.
    """
    parts = [_stand_ins(s) if s.key in keys and is_random(s) else [s] for s in pipeline.steps]
    return replace(pipeline, steps=[step for part in parts for step in part])


def _swept(step: Step) -> dict[str, float | None]:
    if step.own is not None:
        return dict.fromkeys(name for name in step.arguments() if name != "probability")
    if isinstance(step, distorting.Elastic):
        return _ELASTIC.get(step.mode, {})
    return _SWEPT.get(type(step), {})


def _holding(step: Step, name: str, value: float) -> dict[str, Any]:
    kind = settings_of(step).get(name)
    if kind is None:
        return {"low": value, "high": value}
    return {name: (value, value) if isinstance(kind, Span) else value}


def _values(kind: Scalar, ends: tuple[float, float], neutral: float | None) -> np.ndarray:
    """A row of values between the ends. It is densest near the one that changes nothing."""
    row = np.linspace(*ends, 9)
    if neutral is not None:
        shares = np.array(_SHARES if neutral not in ends else [*_SHARES, 1 / 24, 1 / 6, 3 / 4])
        is_factor = neutral == 1 and not kind.whole
        row = np.ravel([e**shares if is_factor else neutral + (e - neutral) * shares for e in ends])
    start = ends[0] if kind.whole else 0
    return np.clip(start + np.round((row - start) / kind.step) * kind.step, *ends)


def sweeps_of(step: Step) -> Iterator[Sweep]:
    """Yields nothing for a step that mixes samples, or that only draws a window or a size."""
    kinds, swept = settings_of(step), _swept(step)
    if make_plan([step])[0].mixes:
        return
    if isinstance(step, geometry.Flip) or (not swept and "probability" in kinds):
        for name in swept or ["probability"]:
            share = getattr(step, name)
            yield Sweep(step, name, [0.0, 1.0], (float(share == 1), float(share > 0)))
        return
    for name, neutral in swept.items():
        kind: Any = kinds.get(name, kinds.get("low"))
        held = getattr(step, name) if name in kinds else (step.low, step.high)  # type: ignore[attr-defined]
        (low, high), present = kind.usual, held if isinstance(held, tuple) else (held, held)
        if isinstance(step, DRAWS_BOTH_WAYS):
            low, present = -high, (-present[1], present[1])
        marks = [*present, *([] if neutral is None else [neutral])]
        row = _values(kind, (min(low, *marks), max(high, *marks)), neutral)
        values = sorted({round(float(value), 9) + 0.0 for value in [*row, *marks]})
        yield Sweep(step, name, values, present, kind.unit)


def held_call(sweep: Sweep, value: float) -> Call:
    """The step, certain to happen, with this setting at `value` and its others at rest."""
    step = sweep.step
    (call,) = make_plan([replace(step, until_epoch=None)])
    changes: dict[str, Any] = {"probability": 1} if "probability" in call.arguments else {}
    changes |= _STILL.get(type(step), {})
    if isinstance(step, geometry.Affine) and step.when == "train":
        changes |= {"height": None, "width": None}  # the evaluation steps set the size
    for name, neutral in _swept(step).items():
        changes |= {} if neutral is None else _holding(step, name, neutral)
    changes |= _holding(step, sweep.setting, value)
    return call._replace(arguments=call.arguments | changes)


def _sets_size(step: Step) -> bool:
    has_size = step.effect in ("scale", "piece") or getattr(step, "height", None)
    return step.stage == "geometry" and bool(has_size)


def around(pipeline: PipelineSpec, step: Step) -> tuple[Plan, Plan]:
    """The evaluation steps that run before a held step, and those that run after it."""
    steps = list(pipeline.steps)
    at = [other.key for other in steps].index(step.key)
    is_sized = any(s.enabled and s.when == "train" and _sets_size(s) for s in steps[: at + 1])
    del steps[at]
    if is_sized and (step.stage == "colour" or step.effect == "warp"):
        # In training it works on images of their final size, which a blur's sigma refers to.
        at = max([at, *(n + 1 for n, s in enumerate(steps) if s.when == "eval" and _sets_size(s))])
    return make_plan(steps[:at], training=False), make_plan(steps[at:], training=False)
