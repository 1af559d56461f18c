"""Steps that change pixel values. They leave padding, boxes and masks as they are."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass
from typing import Any

from explorer.runtime.ops import choosing, colour
from explorer.steps.base import Step, Steps, runs_in
from explorer.steps.geometry import RATIO
from explorer.steps.settings import PerChannel, Scalar, Span, chance, setting, share


def exponent(help: str, example: float) -> Scalar:
    return Scalar(help, 0.01, 100, (0.2, 3), example=example)


def level(help: str) -> PerChannel:
    return PerChannel(help, 0, 255, (0, 255), 1, True)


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
    """Changes brightness, contrast, saturation and hue, in that order."""

    brightness: float = setting(share("Factor within 1 ± this"), 0.2)
    contrast: float = setting(share("Factor within 1 ± this"), 0.2)
    saturation: float = setting(share("Factor within 1 ± this"), 0.2)
    hue: float = setting(Scalar("Shift within ± this", 0, 0.5, (0, 0.5), 0.005, unit="turns"), 0.05)
    _: KW_ONLY
    probability: float = chance()
    when: str = runs_in("train")


@dataclass(frozen=True)
class Grayscale(Step, function=colour.grayscale, stage="colour"):
    """Puts the luminance in all three channels."""

    probability: float = setting(share("How often the step happens"), 1.0)
    _: KW_ONLY
    when: str = runs_in("train")


@dataclass(frozen=True)
class GaussianBlur(Step, function=colour.gaussian_blur, stage="colour"):
    """Blurs with a random sigma."""

    low: float = setting(Scalar("Smallest sigma", 0, 50, (0, 8), 0.1, unit="px"), 0.1)
    high: float = setting(Scalar("Largest sigma", 0, 50, (0, 8), 0.1, unit="px"), 2.0)
    _: KW_ONLY
    probability: float = chance()
    when: str = runs_in("train")


@dataclass(frozen=True)
class GaussianNoise(Step, function=colour.gaussian_noise, stage="colour"):
    """Adds noise to each channel. In evaluation nothing is drawn, so it adds none."""

    low: float = setting(Scalar("Smallest deviation", 0, 255, (0, 50), 0.5, unit="levels"), 0.0)
    high: float = setting(Scalar("Largest deviation", 0, 255, (0, 50), 0.5, unit="levels"), 12.0)
    _: KW_ONLY
    probability: float = chance()
    when: str = runs_in("train")


@dataclass(frozen=True)
class JpegQuality(Step, function=colour.jpeg_quality, stage="colour"):
    """Adds the artefacts of JPEG compression."""

    low: int = setting(Scalar("Lowest quality", 1, 100, (1, 100), 1, True), 30)
    high: int = setting(Scalar("Highest quality", 1, 100, (1, 100), 1, True), 95)
    _: KW_ONLY
    probability: float = chance()
    when: str = runs_in("train")


@dataclass(frozen=True)
class Erase(Step, function=colour.erase, stage="colour"):
    """Paints over a random rectangle."""

    scale: tuple[float, float] = setting(Span("Its share of the area", 0, 1), (0.02, 0.33))
    ratio: tuple[float, float] = setting(RATIO, (0.3, 3.3))
    value: Any = setting(level("Its colour"), 0)
    _: KW_ONLY
    probability: float = chance()
    when: str = runs_in("train")


@dataclass(frozen=True)
class OneOf(Step, function=choosing.one_of, stage="colour"):
    """Applies one of several colour steps, each as likely as the others."""

    steps: tuple[Step, ...] = setting(
        Steps("The steps to choose from", example=(GaussianBlur(), GaussianNoise()))
    )
    _: KW_ONLY
    probability: float = chance()
    when: str = runs_in("train")
