"""Colour steps that map levels to other levels."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass

from explorer.runtime.ops import tones
from explorer.steps.base import Step, runs_in
from explorer.steps.settings import Choice, Scalar, chance, setting


def tiles(help: str) -> Scalar:
    return Scalar(help, 1, 128, (1, 16), 1, True)


@dataclass(frozen=True)
class Solarize(Step, function=tones.solarize, stage="colour"):
    """Inverts the values at or above a threshold."""

    low: float = setting(Scalar("Lowest threshold", 0, 256, (0, 256), 1, unit="levels"), 128.0)
    high: float = setting(Scalar("Highest threshold", 0, 256, (0, 256), 1, unit="levels"), 128.0)
    _: KW_ONLY
    probability: float = chance()
    when: str = runs_in("train")


@dataclass(frozen=True)
class Posterize(Step, function=tones.posterize, stage="colour"):
    """Keeps only the highest bits of each 8-bit level."""

    low: int = setting(Scalar("Fewest bits", 0, 8, (1, 8), 1, True), 4)
    high: int = setting(Scalar("Most bits", 0, 8, (1, 8), 1, True), 4)
    _: KW_ONLY
    probability: float = chance()
    when: str = runs_in("train")


@dataclass(frozen=True)
class Invert(Step, function=tones.invert, stage="colour"):
    """`255 - x`."""

    probability: float = chance()
    _: KW_ONLY
    when: str = runs_in("train")


@dataclass(frozen=True)
class AutoContrast(Step, function=tones.auto_contrast, stage="colour"):
    """Stretches each channel, so that its darkest value is 0 and its brightest 255."""

    probability: float = chance()
    _: KW_ONLY
    when: str = runs_in("train")


@dataclass(frozen=True)
class Equalize(Step, function=tones.equalize, stage="colour"):
    """Flattens each channel's histogram of 256 levels."""

    probability: float = chance()
    _: KW_ONLY
    method: str = setting(Choice("Whose rounding; torchvision has Pillow's", ("pillow", "opencv")))
    when: str = runs_in("train")


@dataclass(frozen=True)
class CLAHE(Step, function=tones.clahe, stage="colour"):
    """Equalises tile by tile, as OpenCV does: the Lab lightness of RGB, or else each band."""

    low: float = setting(Scalar("Smallest limit on contrast", 0, 256, (1, 10), 0.1), 1.0)
    high: float = setting(Scalar("Largest limit on contrast", 0, 256, (1, 10), 0.1), 4.0)
    rows: int = setting(tiles("Tiles down"), 8)
    columns: int = setting(tiles("Tiles across"), 8)
    _: KW_ONLY
    probability: float = chance()
    when: str = runs_in("train")
