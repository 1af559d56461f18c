"""The steps for Keras' layers that move pixels."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from explorer.importing.arguments import Range, scaled
from explorer.importing.assembly import perspective_both_ways, with_chance
from explorer.importing.keras.layer import Layer, rounded
from explorer.steps.base import Step
from explorer.steps.choosing import Sequence
from explorer.steps.distorting import Elastic
from explorer.steps.geometry import (
    Affine,
    Crop,
    Flip,
    RandomResizedCrop,
    RandomScale,
    Resize,
    ScaleJitter,
)

# Keras' "reflect" repeats the pixel at the edge.
_BORDERS = {"reflect": "symmetric", "mirror": "reflect", "nearest": "repeat", "constant": "fill"}
_KERNELS = {name: name for name in ("bilinear", "nearest", "bicubic", "lanczos3", "area")}
_ASSUMED_SIZE = 224, 224


def _warping(layer: Layer, default_border: str = "reflect") -> dict[str, Any]:
    border, fill = layer.choice("fill_mode", _BORDERS, default_border), layer.get("fill_value", 0)
    if border == "fill":
        layer.share_setting("fill", layer.levels(fill))
    kernels = {"bilinear": "bilinear", "nearest": "nearest"}
    return {"border": border, "interpolation": layer.choice("interpolation", kernels, "bilinear")}


def _interpolation(layer: Layer) -> str:
    return layer.choice("interpolation", _KERNELS, "bilinear")


def _size(layer: Layer) -> tuple[int, int]:
    """Reads the layer's output size, and records that all images now have it."""
    size: Any = layer.get("target_size") or (layer.number("height"), layer.number("width"))
    height, width = layer.state.size = tuple(size)
    return height, width


def _resizing(layer: Layer) -> Step:
    fit = "crop" if layer.get("crop_to_aspect_ratio") else "stretch"
    fill, _ = layer.get("fill_value", 0), layer.get("fill_mode")  # only "constant" is allowed
    if layer.get("pad_to_aspect_ratio"):
        fit = "pad"
        layer.share_setting("fill", layer.levels(fill))
    align = "top_left" if fit == "pad" and layer.is_keras_cv else "center"
    antialias = layer.get("antialias", False)
    return Resize(*_size(layer), fit, align, _interpolation(layer), antialias)


def _crop(layer: Layer) -> Step:
    before, (height, width) = layer.state.size, _size(layer)
    if before is None:
        layer.note("a smaller image is padded, where Keras enlarges it")
    elif before[0] < height or before[1] < width:
        return Resize(height, width, "crop")
    if layer.name == "CenterCrop":
        return Crop(height, width, "center")
    layer.note(
        "evaluation takes the centre, or tiles for boxes and masks, where Keras 3 leaves the image "
        "whole and Keras 2 resizes it"
    )
    return Crop(height, width)


def _flip(layer: Layer) -> Step:
    modes = {"horizontal": (1, 0), "vertical": (0, 1), "horizontal_and_vertical": (1, 1)}
    across, down = layer.exact_choice("mode", modes, "horizontal_and_vertical")
    # The releases that save a data_format make one draw for both axes.
    if across and down and "data_format" in layer.saved:
        return Sequence((Flip(1, 1),), probability=0.5)
    rate = layer.number("rate", 0.5)
    return Flip(across * rate, down * rate)


def _rotation(layer: Layer) -> Step:
    return Affine(scaled(layer.span("factor", start="-"), 360), **_warping(layer))


def _translation(layer: Layer) -> Step:
    down, across = (layer.span(f"{side}_factor", start="-") for side in ("height", "width"))
    own = None if down == across else down
    return Affine(translation=across, translation_y=own, **_warping(layer))


def _zoom(layer: Layer) -> Step:
    def zooms(name: str) -> Range:
        low, high = layer.span(name, start="-")  # the window's side is 1 + this
        if low < high:
            layer.note("the zoom is drawn evenly, where Keras draws its inverse evenly")
        return rounded((1 / (1 + high), 1 / max(1 + low, 0.01)))

    down = zooms("height_factor")
    if layer.get("width_factor") is None:
        return Affine(scale=down, **_warping(layer))
    return Affine(scale=zooms("width_factor"), scale_y=down, **_warping(layer))


def _shear(layer: Layer) -> Step:
    angles = []
    for name in ("x_factor", "y_factor"):
        low, high = layer.span(name, 0, start="-")
        if low > 0:
            layer.note(f"{name} starts at 0, in place of {low:g}")
        most = math.degrees(math.atan(max(-low, high)))
        angles.append(rounded((-most, most)))
    layer.note("the centre stays in place, where Keras keeps the top left corner")
    return Affine(shear=angles[0], shear_y=angles[1], **_warping(layer))


def _perspective(layer: Layer) -> list[Step]:
    layer.note("all four corners move, about as far as Keras' do on average")
    # Half of the eight coordinates move, each evenly within ±scale / 2 of the side.
    deviation = layer.number("scale", 1) / math.sqrt(24)
    step = perspective_both_ways(deviation, **_warping(layer, "constant"))
    return with_chance(layer, [step], layer.chance())


def _elastic(layer: Layer) -> list[Step]:
    size, scale = layer.state.size or _ASSUMED_SIZE, sum(layer.span("scale", 1, start=0)) / 2
    layer.note(f"always bends by the mean scale, for images of {size[0]}x{size[1]}")
    sigma = max(0.05 * scale * min(size), 1)
    # Keras' noise has a deviation of sigma, and that of the step has 1 / √3.
    alpha = 0.1 * scale * max(size) * sigma * math.sqrt(3)
    step = Elastic("smooth", round(alpha, 1), round(sigma, 1), **_warping(layer))
    return with_chance(layer, [step], layer.chance())


def _one_side(layer: Layer) -> Step:
    layer.state.size = None
    low, high = scaled(layer.span("factor", start="-"), 1, 1)
    factors: list[Range] = [(max(low, 0.01), high), (1, 1)]
    across, down = factors if layer.name == "RandomWidth" else factors[::-1]
    return RandomScale(*across, scale_y=down, interpolation=_interpolation(layer), when="train")


def _crop_and_resize(layer: Layer) -> Step:
    layer.note("the ratio is the window's own, where keras-cv multiplies it by the image's")
    scale, ratio = layer.span("crop_area_factor"), layer.span("aspect_ratio_factor")
    return RandomResizedCrop(*_size(layer), scale, ratio, interpolation=_interpolation(layer))


def _jittered_resize(layer: Layer) -> Step:
    if layer.get("crop_size", layer.get("target_size")) != layer.get("target_size"):
        raise layer.unfit("crop_size", layer.get("crop_size"), "None, or the same as target_size")
    low, high = layer.span("scale_factor")
    return ScaleJitter(*_size(layer), low, high, interpolation=_interpolation(layer))


GEOMETRY_STEPS: dict[str, Callable[[Layer], Step | list[Step]]] = {
    "CenterCrop": _crop,
    "JitteredResize": _jittered_resize,
    "RandomCrop": _crop,
    "RandomCropAndResize": _crop_and_resize,
    "RandomElasticTransform": _elastic,
    "RandomFlip": _flip,
    "RandomHeight": _one_side,
    "RandomPerspective": _perspective,
    "RandomRotation": _rotation,
    "RandomShear": _shear,
    "RandomTranslation": _translation,
    "RandomWidth": _one_side,
    "RandomZoom": _zoom,
    "Resizing": _resizing,
}
