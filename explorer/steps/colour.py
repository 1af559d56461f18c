"""Steps that change pixel values. They move nothing, and leave padding and masks as they are."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from explorer.runtime.ops import colour, erasing, filters
from explorer.runtime.ops.erasing import MOST_HOLES
from explorer.steps.base import Step, runs_in
from explorer.steps.geometry import RATIO
from explorer.steps.settings import Choice, PerChannel, Scalar, Span, Toggle, chance, setting, share


def exponent(help: str, example: float) -> Scalar:
    return Scalar(help, 0.01, 100, (0.2, 3), example=example)


def level(help: str) -> PerChannel:
    return PerChannel(help, 0, 255, (0, 255), 1, True)


def amount(help: str, limit: float = 1, **options: Any) -> Span:
    return Span(
        help, -limit, limit, (-min(limit, 1), min(limit, 1)), 0.005, symmetric=True, **options
    )


def hole_side(name: str) -> Span:
    help = f"Its {name}, in place of scale and ratio: shares, or pixels if above 1"
    return Span(help, 0, 16384, (0, 1), optional=True, example=(0.1, 0.2))


@dataclass(frozen=True)
class Gamma(Step, function=colour.gamma, stage="colour"):
    """`255 * (x / 255) ** g`. Below 1 brightens."""

    low: float = setting(exponent("Smallest g", 0.8))
    high: float = setting(exponent("Largest g", 1.25))
    _: KW_ONLY
    probability: float = chance()
    when: str = runs_in("train")


@dataclass(frozen=True)
class BalancedGamma(Step, function=colour.balanced_gamma, stage="colour"):
    """Gamma with `g = ln(0.5 + z/√2) / ln(0.5 - z/√2)` (Pohlen et al., CVPR 2017)."""

    # The formula has no value from 1/√2 on.
    spread: float = setting(Scalar("z is uniform in ±spread", 0, 0.7, (0, 0.5)), 0.1)
    _: KW_ONLY
    probability: float = chance()
    when: str = runs_in("train")


@dataclass(frozen=True)
class ColorJitter(Step, function=colour.color_jitter, stage="colour"):
    """Changes brightness, contrast, saturation and hue, as Pillow and torchvision do."""

    brightness: float = setting(share("Factor within 1 ± this"), 0.2)
    contrast: float = setting(share("Factor within 1 ± this"), 0.2)
    saturation: float = setting(share("Factor within 1 ± this"), 0.2)
    hue: float = setting(Scalar("Shift within ± this", 0, 0.5, (0, 0.5), 0.005, unit="turns"), 0.05)
    _: KW_ONLY
    probability: float = chance()
    when: str = runs_in("train")
    order: str = setting(
        Choice(
            "As listed, shuffled as in torchvision, or with contrast second or last as in SSD",
            ("fixed", "random", "ssd"),
        )
    )
    each: float = setting(share("How often each of the four changes is made"))

    def needs_rgb(self) -> bool:
        return self.saturation > 0 or self.hue > 0


@dataclass(frozen=True)
class BrightnessContrast(Step, function=colour.brightness_contrast, stage="colour"):
    """`x * (1 + contrast) + brightness * 255`, as OpenCV, Albumentations and MMCV have it."""

    brightness: tuple[float, float] = setting(amount("Added, as a share of white"), (-0.2, 0.2))
    contrast: tuple[float, float] = setting(amount("The gain is 1 + this", 10), (-0.2, 0.2))
    _: KW_ONLY
    relative_to: str = setting(
        Choice("Brightness is a share of white, or of the image's mean", ("white", "mean"))
    )
    pivot: str = setting(
        Choice(
            "Contrast is about black, or about each channel's mean as in Keras", ("black", "mean")
        )
    )
    per_channel: bool = setting(Toggle("Draws for each channel, which tints the image"))
    probability: float = chance()
    when: str = runs_in("train")


@dataclass(frozen=True)
class HsvJitter(Step, function=colour.hsv_jitter, stage="colour"):
    """Changes hue, saturation and value in HSV. The defaults are Ultralytics'."""

    hue: tuple[float, float] = setting(amount("Shift", unit="turns"), (-0.015, 0.015))
    saturation: tuple[float, float] = setting(amount("Amount of change", 10), (-0.7, 0.7))
    value: tuple[float, float] = setting(amount("Amount of change"), (-0.4, 0.4))
    _: KW_ONLY
    mode: str = setting(
        Choice("Scales by 1 + the amount, or adds that share of the range", ("scale", "shift"))
    )
    probability: float = chance()
    when: str = runs_in("train")

    def needs_rgb(self) -> bool:
        return True


@dataclass(frozen=True)
class ChannelShuffle(Step, function=colour.channel_shuffle, stage="colour"):
    """Puts the channels in a random order."""

    probability: float = chance()
    _: KW_ONLY
    when: str = runs_in("train")


@dataclass(frozen=True)
class Grayscale(Step, function=colour.grayscale, stage="colour"):
    """Puts the luminance in all three channels."""

    probability: float = chance()
    _: KW_ONLY
    strength: tuple[float, float] = setting(
        Span("How far towards gray; below 0 the colours get stronger", -1, 1)
    )
    when: str = runs_in("train")

    def needs_rgb(self) -> bool:
        return True


@dataclass(frozen=True)
class GaussianBlur(Step, function=filters.gaussian_blur, stage="colour"):
    """Blurs with a random sigma."""

    low: float = setting(Scalar("Smallest sigma", 0, 50, (0, 8), 0.1, unit="px"), 0.1)
    high: float = setting(Scalar("Largest sigma", 0, 50, (0, 8), 0.1, unit="px"), 2.0)
    _: KW_ONLY
    probability: float = chance()
    when: str = runs_in("train")
    size: tuple[int, int] | None = setting(
        Span(
            "Odd sides of the window; unset: six sigmas. A sigma of 0 follows the size",
            1,
            301,
            (1, 31),
            2,
            True,
            optional=True,
            example=(3, 7),
        )
    )
    flat: bool = setting(Toggle("Weighs all of the window alike: a box blur"))


@dataclass(frozen=True)
class GaussianNoise(Step, function=colour.gaussian_noise, stage="colour"):
    """Adds noise to each channel."""

    low: float = setting(Scalar("Smallest deviation", 0, 255, (0, 50), 0.5, unit="levels"), 0.0)
    high: float = setting(Scalar("Largest deviation", 0, 255, (0, 50), 0.5, unit="levels"), 12.0)
    _: KW_ONLY
    probability: float = chance()
    when: str = runs_in("train")
    per_channel: bool = setting(Toggle("Off: the channels share one noise"))


@dataclass(frozen=True)
class JpegQuality(Step, function=colour.jpeg_quality, stage="colour"):
    """Adds the artefacts of JPEG compression."""

    low: int = setting(Scalar("Lowest quality", 1, 100, (1, 100), 1, True), 30)
    high: int = setting(Scalar("Highest quality", 1, 100, (1, 100), 1, True), 95)
    _: KW_ONLY
    probability: float = chance()
    when: str = runs_in("train")

    def needs_rgb(self) -> bool:
        return True


@dataclass(frozen=True)
class Erase(Step, function=erasing.erase, stage="colour"):
    """Paints over random rectangles. Objects lose what is covered, and the mask stays."""

    scale: tuple[float, float] = setting(Span("Its share of the area", 0, 1), (0.02, 0.33))
    ratio: tuple[float, float] = setting(RATIO, (0.3, 3.3))
    value: Any = setting(replace(level("Its colour"), choices=("noise",)))
    _: KW_ONLY
    probability: float = chance()
    when: str = runs_in("train")
    holes: tuple[int, int] = setting(Span("Number of rectangles", 0, MOST_HOLES, (1, 16), 1, True))
    height: tuple[float, float] | None = setting(hole_side("height"))
    width: tuple[float, float] | None = setting(hole_side("width"))
    keep_objects: bool = setting(Toggle("Keeps the labels of covered objects and keypoints"))
