"""Steps that combine samples. Partners come from the same split and pass the earlier steps."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass

from explorer.runtime.ops import mixing
from explorer.steps.base import Step, runs_in
from explorer.steps.settings import Choice, Scalar, Span, Toggle, chance, setting, side

ALPHA = Scalar("The share comes from Beta(alpha, alpha)", 0.05, 100, (0.05, 4), 0.05)


@dataclass(frozen=True)
class Mosaic(Step, function=mixing.mosaic, stage="geometry", effect="piece"):
    """Puts four samples around a random centre, with their boxes and masks."""

    height: int = setting(side("Height of the result", 640))
    width: int = setting(side("Width of the result", 640))
    scale: tuple[float, float] = setting(
        Span("Each image is fitted to this share of the canvas", 0.05, 4, (0.25, 2), unit="x"),
        (0.6, 1.0),
    )
    center: tuple[float, float] = setting(
        Span("Where the four meet, as a share of each side", 0.05, 0.95, (0.05, 0.95)), (0.3, 0.7)
    )
    _: KW_ONLY
    probability: float = chance()
    when: str = runs_in("train")
    alone: str = setting(
        Choice("What becomes of a sample that gets no mosaic", ("letterbox", "keep"))
    )


@dataclass(frozen=True)
class MixUp(Step, function=mixing.mix_up, stage="colour"):
    """Blends in another sample and adds its boxes. The mask stays this sample's."""

    alpha: float = setting(ALPHA, 0.2)
    _: KW_ONLY
    probability: float = chance()
    when: str = runs_in("train")


@dataclass(frozen=True)
class CutMix(Step, function=mixing.cut_mix, stage="colour"):
    """Pastes in a rectangle of another sample, with its boxes and mask."""

    alpha: float = setting(ALPHA, 1.0)
    _: KW_ONLY
    probability: float = chance()
    when: str = runs_in("train")
    overhang: bool = setting(
        Toggle("Centres it anywhere and cuts off the rest, as the paper and timm do")
    )


@dataclass(frozen=True)
class CopyPaste(Step, function=mixing.copy_paste, stage="colour"):
    """Pastes in some objects of another sample: their masks, or else their boxes."""

    share: float | None = setting(
        Scalar(
            "How likely each of its objects is pasted; unset: every number of them is as likely",
            0,
            1,
            optional=True,
            example=0.5,
        ),
        0.5,
    )
    _: KW_ONLY
    probability: float = chance()
    when: str = runs_in("train")
    needs_masks: bool = setting(Toggle("Refuses data without object masks"))
    min_pixels: int | None = setting(
        Scalar(
            "Drops an object that is cut down to this area or less",
            0,
            10**8,
            (0, 1000),
            10,
            True,
            optional=True,
            example=300,
        )
    )
