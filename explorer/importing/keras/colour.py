"""The steps for Keras' layers that change pixel values or mix images."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from explorer.base.errors import ExplorerError
from explorer.importing.arguments import scaled
from explorer.importing.keras.layer import Layer, ScaledState, rounded
from explorer.steps.base import Step
from explorer.steps.choosing import OneOf
from explorer.steps.colour import (
    BrightnessContrast,
    ChannelShuffle,
    Erase,
    GaussianBlur,
    GaussianNoise,
    Grayscale,
    HsvJitter,
    JpegQuality,
)
from explorer.steps.filters import Sharpen
from explorer.steps.mixing import CutMix, MixUp
from explorer.steps.output import Normalize
from explorer.steps.tones import CLAHE, AutoContrast, Equalize, Invert, Posterize, Solarize


def _rescale(layer: Layer, gain: np.ndarray, offset: np.ndarray) -> list[Step]:
    if gain.ndim > 1 or offset.ndim > 1 or not (np.isfinite(gain) & (gain > 0)).all():
        raise ExplorerError("it needs one scale above 0, or one for each channel. Correct it.")
    state = layer.state
    state.gain, state.offset = state.gain * gain, state.offset * gain + offset
    state.is_scale_known = True
    return []


def _numbers(layer: Layer, name: str, default: float | None = None) -> np.ndarray:
    return np.squeeze(np.asarray(layer.get(name, default), float))


def _rescaling(layer: Layer) -> list[Step]:
    return _rescale(layer, _numbers(layer, "scale"), _numbers(layer, "offset", 0))


def _normalization(layer: Layer) -> list[Step]:
    if layer.get("mean") is None or layer.get("variance") is None:
        raise ExplorerError(
            "it has no mean and variance, and a saved config lacks what adapt() found. "
            "Pass the adapted layer itself, or give it mean= and variance=."
        )
    if layer.get("axis") not in (None, -1, 3, [], [-1], [3]) and np.size(layer.get("mean")) > 1:
        raise layer.unfit("axis", layer.get("axis"), "-1, for the channels, or None")
    mean, variance = _numbers(layer, "mean"), _numbers(layer, "variance")
    std = np.sqrt(np.maximum(variance, 1e-14))
    if layer.get("invert"):
        return _rescale(layer, std, mean)
    if not layer.state.is_scale_known and mean.max() < 1 and std.max() < 1:
        layer.take_input_range(0, 1)
    return _rescale(layer, 1 / std, -mean / std)


def normaliser(state: ScaledState) -> list[Step]:
    """One step for all the layers that scaled the values, or none if they are still levels."""
    if np.allclose(state.gain, 1) and np.allclose(state.offset, 0):
        return []
    std = 1 / (255 * np.asarray(state.gain))
    return [
        Normalize(*((np.round(values, 8) + 0).tolist() for values in (-state.offset * std, std)))
    ]


def _contrast(layer: Layer) -> Step:
    factor = layer.get("factor")
    # A pair says how far the gain may fall below 1, and how far it may rise.
    below, above = factor if isinstance(factor, list) else [layer.number("factor")] * 2
    return BrightnessContrast((0, 0), (0 - below, above), pivot="mean")


def _hue(layer: Layer) -> Step:
    low, high = scaled(layer.span("factor", start=0), 0.5)
    if low <= 0:
        return HsvJitter((-high, high), (0, 0), (0, 0))
    return OneOf(tuple(HsvJitter(hue, (0, 0), (0, 0)) for hue in [(-high, -low), (low, high)]))


def _saturation(layer: Layer) -> Step:
    low, high = layer.span("factor", start="-")
    if low < high:
        layer.note("the gain is drawn evenly, with the quartiles of Keras' factor / (1 - factor)")
    quartiles = (low + (high - low) * share for share in (0.25, 0.75))
    first, third = (factor / max(1 - factor, 1e-7) for factor in quartiles)
    changes = np.clip(np.array([1.5 * first - 0.5 * third, 1.5 * third - 0.5 * first]) - 1, -10, 10)
    return HsvJitter((0, 0), rounded(changes.tolist()), (0, 0))


def _sharpness(layer: Layer) -> Step:
    factor = layer.span("factor", start=0)
    # keras-cv blends towards the smoothed image, and so never sharpens.
    return Sharpen(*sorted(scaled(factor, -1, 1) if layer.is_keras_cv else scaled(factor, 2)))


def _posterization(layer: Layer) -> Step:
    low, high = map(int, layer.span("factor bits"))
    return Posterize(low, max(high - 1, low))  # Keras never draws the upper end


def _solarization(layer: Layer) -> list[Step]:
    added, threshold = (
        layer.span(f"{name}_factor", 0, start=0) for name in ("addition", "threshold")
    )
    if layer.is_keras_cv:
        added = scaled(added, 1 / 255)
    else:  # Keras multiplies only the upper end of each range by 255
        added, threshold = (added[0] / 255, added[1]), (threshold[0], threshold[1] * 255)
    adding: list[Step] = [BrightnessContrast(added, (0, 0))] if any(added) else []
    return [*adding, Solarize(*threshold)]


def _equalization(layer: Layer) -> Step:
    layer.choice("bins", {256: 256}, 256)
    if layer.is_keras_cv:
        return Equalize(when="always")
    return Equalize(method="opencv")


def _clahe(layer: Layer) -> Step:
    layer.note("RGB is equalised in its lightness, where Keras equalises each channel")
    limit, (rows, columns) = layer.number("clip_limit", 4), layer.get("tile_grid_size", (8, 8))
    return CLAHE(limit or 256, limit or 256, rows, columns, when="always")


def _blur(layer: Layer) -> Step:
    if layer.is_keras_cv:
        sigma, probability = layer.span("factor", start=0), 1.0
    else:
        sigma, probability = layer.span("sigma", 1, start=0), layer.chance()
    shorter, longer = map(int, layer.span("kernel_size", 3))
    if shorter < longer:
        layer.note(f"the window is {longer} px on both axes")
    if sigma[0] < sigma[1] and not layer.is_keras_cv:
        layer.note("both axes share one sigma")
    # To the step, a sigma of 0 means one that suits the window.
    low, high = (max(value, 0.001) for value in sigma)
    return GaussianBlur(low, high, size=(longer, longer), probability=probability)


def _erasing(layer: Layer) -> Step:
    low, high = layer.span("scale", (0.02, 0.33), start=0)
    if low < high:
        layer.note("each side is drawn evenly, where Keras draws its square evenly")
    if (fill := layer.get("fill_value")) is None:
        layer.note("the noise lies around middle gray, where Keras' is mostly black and white")
    sides = rounded((math.sqrt(low), math.sqrt(high)))
    return Erase(
        value="noise" if fill is None else layer.levels(fill),
        height=sides,
        width=sides,
        keep_objects=True,
        probability=layer.chance(),
    )


def _noise(layer: Layer) -> Step:
    deviation = round(layer.number("stddev") / float(np.mean(layer.state.gain)), 4)
    layer.note("the noisy values are clipped at black and white")
    return GaussianNoise(deviation, deviation)


def _cut_mix(layer: Layer) -> Step:
    if layer.is_keras_cv:
        return CutMix(layer.number("alpha", 1), overhang=True)
    low, high = layer.span("factor", 1, start=0)
    alpha = max((low + high) / 2, 0.05)
    if (low, high) != (alpha, alpha):
        layer.note(f"alpha is always {alpha:g}, in place of a draw from {low:g} to {high:g}")
    return CutMix(alpha)


def _grayscale(layer: Layer) -> Step:
    if layer.number("output_channels", 1) == 1:
        layer.share_setting("channels", 1)
    return Grayscale(when="always")


def _channel_shuffle(layer: Layer) -> Step:
    layer.choice("groups", {3: 3}, 3)
    return ChannelShuffle()


def _jpeg_quality(layer: Layer) -> Step:
    low, high = (max(int(quality), 1) for quality in layer.span("factor"))
    return JpegQuality(low, high)


COLOUR_STEPS: dict[str, Callable[[Layer], Step | list[Step]]] = {
    "AutoContrast": lambda layer: AutoContrast(when="always"),
    "ChannelShuffle": _channel_shuffle,
    "ContrastLimitedAdaptiveHistogramEqualization": _clahe,
    "CutMix": _cut_mix,
    "Equalization": _equalization,
    "GaussianNoise": _noise,
    "Grayscale": _grayscale,
    "MixUp": lambda layer: MixUp(layer.number("alpha", 0.2)),
    "Normalization": _normalization,
    "Posterization": _posterization,
    "RandomBrightness": lambda layer: BrightnessContrast(layer.span("factor", start="-"), (0, 0)),
    "RandomColorDegeneration": lambda layer: Grayscale(strength=layer.span("factor", start=0)),
    "RandomContrast": _contrast,
    "RandomErasing": _erasing,
    "RandomGaussianBlur": _blur,
    "RandomGrayscale": lambda layer: Grayscale(layer.number("factor", 0.5)),
    "RandomHue": _hue,
    "RandomInvert": lambda layer: Invert(layer.chance()),
    "RandomJpegQuality": _jpeg_quality,
    "RandomPosterization": _posterization,
    "RandomSaturation": _saturation,
    "RandomSharpness": _sharpness,
    "Rescaling": _rescaling,
    "Solarization": _solarization,
}
