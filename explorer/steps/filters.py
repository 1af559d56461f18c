"""Colour steps that work out each pixel from its neighbours."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass

from explorer.runtime.ops import filters
from explorer.steps.base import Step, runs_in
from explorer.steps.settings import Scalar, Span, chance, setting


def odd_size(help: str, most: int) -> Scalar:
    return Scalar(f"{help}; odd ones are drawn", 1, most, (3, 15), 2, True)


@dataclass(frozen=True)
class MotionBlur(Step, function=filters.motion_blur, stage="colour"):
    """Smears the image along a line."""

    low: int = setting(odd_size("Shortest line in pixels", 101), 3)
    high: int = setting(odd_size("Longest line in pixels", 101), 7)
    angle: tuple[float, float] = setting(
        Span("Clockwise from level", -360, 360, (0, 360), 1, unit="°"), (0, 360)
    )
    direction: tuple[float, float] = setting(
        Span("At 0 the line is centred; at ±1 one half is left", -1, 1, (-1, 1), symmetric=True),
        (0, 0),
    )
    _: KW_ONLY
    probability: float = chance()
    when: str = runs_in("train")


@dataclass(frozen=True)
class MedianBlur(Step, function=filters.median_blur, stage="colour"):
    """Takes each channel's median in a square. Its cost grows with the square's area."""

    low: int = setting(odd_size("Smallest side in pixels", 51), 3)
    high: int = setting(odd_size("Largest side in pixels", 51), 7)
    _: KW_ONLY
    probability: float = chance()
    when: str = runs_in("train")


@dataclass(frozen=True)
class Sharpen(Step, function=filters.sharpen, stage="colour"):
    """Sharpens by Pillow's factor: 0 smooths, 1 changes nothing, and more sharpens."""

    low: float = setting(Scalar("Smallest factor", 0, 50, (0, 10), 0.1), 1.0)
    high: float = setting(Scalar("Largest factor", 0, 50, (0, 10), 0.1), 4.0)
    _: KW_ONLY
    lightness: tuple[float, float] = setting(
        Span("Below 1 it darkens as it sharpens", 0, 10, (0, 2)), (1, 1)
    )
    probability: float = chance()
    when: str = runs_in("train")


@dataclass(frozen=True)
class Emboss(Step, function=filters.emboss, stage="colour"):
    """Adds a relief, as if lit from the top left."""

    low: float = setting(Scalar("Smallest weight of the relief", 0, 1), 0.2)
    high: float = setting(Scalar("Largest weight of the relief", 0, 1), 0.5)
    strength: tuple[float, float] = setting(Span("Its depth", 0, 10, (0, 2)), (0.2, 0.7))
    _: KW_ONLY
    probability: float = chance()
    when: str = runs_in("train")
