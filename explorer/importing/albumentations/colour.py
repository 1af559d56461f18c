"""The steps for Albumentations' transforms of pixel values, as if each always happened."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from explorer.importing.albumentations.transform import Transform
from explorer.importing.arguments import Range, as_levels, scaled, tidy
from explorer.steps.base import Step
from explorer.steps.colour import (
    BrightnessContrast,
    ChannelShuffle,
    ColorJitter,
    Erase,
    Gamma,
    GaussianBlur,
    GaussianNoise,
    Grayscale,
    HsvJitter,
    JpegQuality,
)
from explorer.steps.filters import Emboss, MedianBlur, MotionBlur, Sharpen
from explorer.steps.output import GroupNormalize, Normalize
from explorer.steps.tones import CLAHE, AutoContrast, Equalize, Invert, Posterize, Solarize


def _within_one(span: Range) -> Range:
    return max(span[0], -1), min(span[1], 1)


def _sizes(t: Transform, default: Any = 7) -> tuple[Any, Any]:
    low, high = t.span("blur", default, start=3)
    return max(low, 1), max(high, 1)


def _brightness_contrast(t: Transform) -> list[Step]:
    brightness, contrast = (t.span(name, 0.2, start="-") for name in ("brightness", "contrast"))
    if t.get("brightness_by_max", True):
        return [BrightnessContrast(brightness, contrast)]
    if "brightness_range" not in t.saved or (0,) < t.state.version < (2, 3, 8):
        return [BrightnessContrast(brightness, contrast, relative_to="mean")]
    # AlbumentationsX has torchvision's meanings: contrast about the mean, then a gain.
    harder = ColorJitter(0, _amount(t, "contrast", contrast), 0, 0)
    return [harder, BrightnessContrast((0, 0), brightness)]


def _amount(t: Transform, name: str, span: Range, most: float = 1) -> float:
    """Returns the n for which ±n is as wide as the range, and notes any difference."""
    amount = min(tidy((span[1] - span[0]) / 2), most)
    if not math.isclose(span[1], amount, abs_tol=1e-9):
        t.note(f"the change of {name}, {span[0]:+g} to {span[1]:+g}, became ±{amount:g}")
    return amount


def _color_jitter(t: Transform) -> Step:
    amounts = []
    for name in ("brightness", "contrast", "saturation"):
        is_pair = isinstance(t.get(name), list)
        span = scaled(t.span(name), 1, -1) if is_pair else t.span(name, 0.2, start="-")
        amounts.append(_amount(t, name, span))
    hue = _amount(t, "hue", t.span("hue", 0.5, start="-"), 0.5)
    return ColorJitter(amounts[0], amounts[1], amounts[2], hue, order="random")


def _hsv(t: Transform) -> Step:
    hue, saturation, value = (
        _within_one(scaled(t.span(f"{name}_shift", default, start="-"), 1 / whole))
        for name, default, whole in (("hue", 20, 180), ("sat", 30, 255), ("val", 20, 255))
    )
    return HsvJitter(hue, saturation, value, mode="shift")


def _rgb_shift(t: Transform) -> Step:
    t.get("noise_params noise_type spatial_mode")  # these repeat the three ranges
    lows, highs = zip(*(t.span(f"{name}_shift", 20, start="-") for name in "rgb"), strict=True)
    span = sum(lows) / 3, sum(highs) / 3
    if len({*lows}) > 1 or len({*highs}) > 1:
        t.note(f"every channel has the mean of the three ranges, {span[0]:.3g} to {span[1]:.3g}")
    # In version 2, ranges within ±1 are shares.
    are_shares = max(map(abs, span)) <= 1 and not (0,) < t.state.version < (2,)
    shift = span if are_shares else scaled(span, 1 / 255)
    return BrightnessContrast(shift, (0, 0), per_channel=True)


def _gauss_noise(t: Transform) -> Step:
    if t.get("var") is None:
        low, high = scaled(t.span("std", (0.2, 0.44)), 255)
    else:
        low, high = map(math.sqrt, t.span("var", start=0))
        t.note("the deviation is drawn evenly, in place of the variance")
    return GaussianNoise(low, high, per_channel=t.get("per_channel", True))


def _iso_noise(t: Transform) -> Step:
    t.get("color_shift")
    t.note("became Gaussian noise of about that strength, which does not brighten")
    return GaussianNoise(*scaled(t.span("intensity", (0.1, 0.5)), 20))


def _multiplicative_noise(t: Transform) -> Step:
    low, high = scaled(t.span("multiplier", (0.9, 1.1)), 1, -1)
    per_channel = bool(t.get("per_channel"))
    if not t.get("elementwise"):
        return BrightnessContrast((0, 0), (low, high), per_channel=per_channel)
    t.note("became added Gaussian noise, as strong as it is on middle gray")
    deviation = 128 * (high - low) / math.sqrt(12)
    return GaussianNoise(deviation, deviation, per_channel=per_channel)


def _gaussian_blur(t: Transform) -> Step:
    size = _sizes(t) if t.span("blur", 0)[1] else None
    return GaussianBlur(*t.span("sigma", (0.5, 3), start=0), size=size)


def _advanced_blur(t: Transform) -> Step:
    t.get("sigma_y rotate beta noise")
    t.note("became a round Gaussian blur")
    return GaussianBlur(*t.span("sigma_x", (0.2, 1), start=0), size=_sizes(t))


def _defocus(t: Transform) -> Step:
    t.get("alias_blur")
    t.note("the disc became a square of the same area")
    low, high = scaled(t.span("radius", (3, 10), start=1), math.sqrt(math.pi))
    return GaussianBlur(size=(round(low), round(high)), flat=True)


def _motion_blur(t: Transform) -> Step:
    if t.get("allow_shifted", True) or t.get("angle") is None:
        t.note("the line is not shifted off its centre, nor cut short by that")
    return MotionBlur(*_sizes(t), t.span("angle", (0, 360)), t.span("direction", 0))


def _sharpen(t: Transform) -> Step:
    alpha, lightness = t.span("alpha", (0.2, 0.5)), t.span("lightness", (0.5, 1))
    t.get("kernel_size sigma")
    if t.get("method", "kernel") == "kernel":
        return Sharpen(*scaled(alpha, 13, 1), lightness=lightness)
    return _unsharp_mask(t)


def _unsharp_mask(t: Transform) -> Step:
    t.get("blur sigma threshold")
    t.note("sharpens against a 3x3 mean, with no threshold")
    return Sharpen(*scaled(t.span("alpha", (0.2, 0.5)), 1.5, 1))


def _clahe(t: Transform) -> Step:
    columns, rows = t.get("tile_grid_size", (8, 8))
    return CLAHE(*t.span("clip", 4, start=1), rows, columns)


def _compression(t: Transform) -> Step:
    t.choice("compression_type", {"jpeg": "jpeg", 0: "jpeg"}, "jpeg")
    older = t.number("quality_lower", 99), t.number("quality_upper", 100)
    low, high = t.span("quality", older)
    return JpegQuality(max(int(low), 1), max(int(high), 1))


def _gray(t: Transform) -> Step:
    t.choice("method", {"weighted_average": "weighted_average"}, "weighted_average")
    if t.number("num_output_channels", 3) == 1:
        t.share_setting("channels", 1)
    return Grayscale()


def _solarize(t: Transform) -> Step:
    span = t.span("threshold", 128)
    return Solarize(*scaled(span, 255 if t.saved.get("threshold_range") else 1))


def _auto_contrast(t: Transform) -> Step:
    if t.get("method", "cdf") == "pil":
        return AutoContrast()
    return Equalize(method="opencv")  # which is what its "cdf" comes to


def _tone_curve(t: Transform) -> Step:
    t.note("became a gamma of about that strength")
    spread = math.exp(2.5 * t.number("scale", 0.1))
    return Gamma(1 / spread, spread)


def _hole_colour(t: Transform) -> Any:
    if t.get("fill_mask mask_fill_value") is not None:
        t.note("the mask gets no holes")
    fill = t.get("fill fill_value", 0)
    if isinstance(fill, str):
        t.note(f"fill {fill!r:.40} became Gaussian noise")
        return "noise"
    return as_levels(fill)


def _coarse_dropout(t: Transform) -> Step:
    def span(name: str, older: str, default: Any) -> Any:
        most = t.get(f"max_{older}")
        return t.span(name, default if most is None else (t.get(f"min_{older}", most), most))

    height, width = (span(f"hole_{side}", side, (0.1, 0.2)) for side in ("height", "width"))
    holes = span("num_holes", "holes", (1, 2))
    return Erase(value=_hole_colour(t), holes=holes, height=height, width=width)


def _cutout(t: Transform) -> Step:
    t.note("holes lie wholly within the image")
    holes: Any = t.span("num_holes", 8)
    height, width = t.span("max_h_size", 8), t.span("max_w_size", 8)
    # Unlike CoarseDropout and Erasing, it changes only the image.
    return Erase(value=_hole_colour(t), holes=holes, height=height, width=width, keep_objects=True)


def _normalize(t: Transform) -> Step:
    mean, std = t.get("mean", (0.485, 0.456, 0.406)), t.get("std", (0.229, 0.224, 0.225))
    factor = t.number("max_pixel_value", 255) / 255
    ways = {name: name for name in ("standard", "image", "image_per_channel")}
    nearest = {"min_max": "0 to 1", "min_max_per_channel": "0 to 1"}
    way = t.choice("normalization", {**ways, **nearest}, "standard")
    if way == "0 to 1":
        t.note("divides by 255, and does not stretch each image")
        return Normalize()
    if way != "standard":
        return GroupNormalize(1) if way == "image" else GroupNormalize(channels_per_group=1)
    mean, std = ((np.asarray(values, float) * factor).tolist() for values in (mean, std))
    return Normalize(mean, std)


def _to_tensor(t: Transform) -> list[Step]:
    t.share_setting("channels_first", True)
    return []


COLOUR_STEPS: dict[str, Callable[[Transform], Step | list[Step]]] = {
    "AdvancedBlur": _advanced_blur,
    "AutoContrast": _auto_contrast,
    "Blur": lambda t: GaussianBlur(size=_sizes(t), flat=True),
    "CLAHE": _clahe,
    "ChannelShuffle": lambda t: ChannelShuffle(),
    "CoarseDropout": _coarse_dropout,
    "ColorJitter": _color_jitter,
    "Cutout": _cutout,
    "Defocus": _defocus,
    "Emboss": lambda t: Emboss(*t.span("alpha", (0.2, 0.5)), t.span("strength", (0.2, 0.7))),
    "Equalize": lambda t: Equalize(
        method=t.choice("mode", {"cv": "opencv", "pil": "pillow"}, "cv")
    ),
    "Erasing": lambda t: Erase(
        t.span("scale", (0.02, 0.33)), t.span("ratio", (0.3, 3.3)), _hole_colour(t)
    ),
    "GaussNoise": _gauss_noise,
    "GaussianBlur": _gaussian_blur,
    "HueSaturationValue": _hsv,
    "ISONoise": _iso_noise,
    "ImageCompression": _compression,
    "InvertImg": lambda t: Invert(),
    "JpegCompression": _compression,
    "MedianBlur": lambda t: MedianBlur(*_sizes(t)),
    "MotionBlur": _motion_blur,
    "MultiplicativeNoise": _multiplicative_noise,
    "NoOp": lambda t: [],
    "Normalize": _normalize,
    "Posterize": lambda t: Posterize(*map(int, t.span("num_bits", 4))),
    "RGBShift": _rgb_shift,
    "RandomBrightness": lambda t: BrightnessContrast(t.span("limit", 0.2, start="-"), (0, 0)),
    "RandomBrightnessContrast": _brightness_contrast,
    "RandomContrast": lambda t: BrightnessContrast((0, 0), t.span("limit", 0.2, start="-")),
    "RandomGamma": lambda t: Gamma(*scaled(t.span("gamma", (80, 120), start=1), 0.01)),
    "RandomToneCurve": _tone_curve,
    "Sharpen": _sharpen,
    "Solarize": _solarize,
    "ToFloat": lambda t: Normalize(0, t.number("max_value", 255) / 255),
    "ToGray": _gray,
    "ToTensorV2": _to_tensor,
    "UnsharpMask": _unsharp_mask,
}
