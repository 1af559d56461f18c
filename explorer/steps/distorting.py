"""Steps that warp the canvas."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass

from explorer.runtime.ops import distorting
from explorer.steps.base import Step, runs_in
from explorer.steps.geometry import BORDER, WARP_INTERPOLATION
from explorer.steps.settings import Choice, Scalar, Span, chance, setting


@dataclass(frozen=True)
class Perspective(Step, function=distorting.perspective, stage="geometry", effect="warp"):
    """Moves each corner inwards at random, as if the picture were seen from the side."""

    scale: tuple[float, float] = setting(
        Span("Deviation of the corners' moves, as a share of the side", 0, 0.5, (0, 0.15), 0.005),
        (0.05, 0.1),
    )
    fit: str = setting(
        Choice(
            "Stretch that shape to the canvas, or shrink the picture into it", ("stretch", "shrink")
        )
    )
    _: KW_ONLY
    interpolation: str = setting(WARP_INTERPOLATION)
    border: str = setting(BORDER)
    probability: float = chance()
    when: str = runs_in("train")


@dataclass(frozen=True)
class Elastic(Step, function=distorting.elastic, stage="geometry", effect="warp"):
    """Bends the picture: by smooth noise, by a grid of stretched cells, or like a lens."""

    mode: str = setting(Choice("What bends it", ("smooth", "grid", "lens")), "smooth")
    alpha: float = setting(
        Scalar(
            "Smooth: scales the blurred noise; moves are about alpha / (6 sigma) px",
            0,
            10**5,
            (0, 600),
            5,
        ),
        400,
    )
    sigma: float = setting(
        Scalar("Smooth: the blur of the noise", 1, 1000, (12, 60), 0.5, unit="px"), 20
    )
    cells: int = setting(
        Scalar("Grid: cells a side", 1, distorting.MOST_CELLS, (2, 12), 1, True), 5
    )
    distortion: tuple[float, float] = setting(
        Span(
            "Grid: each cell's stretch. Lens: k in 1 + k r²", -0.99, 2, (-0.3, 0.3), symmetric=True
        ),
        (-0.3, 0.3),
    )
    _: KW_ONLY
    interpolation: str = setting(WARP_INTERPOLATION)
    border: str = setting(BORDER)
    probability: float = chance()
    when: str = runs_in("train")
