"""Steps that resize, pad, crop, mirror or turn."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any

from explorer.runtime.core.filtering import KERNELS
from explorer.runtime.core.render import LONGEST_SIDE
from explorer.runtime.core.sampling import BORDERS
from explorer.runtime.ops import cropping, resizing, turning
from explorer.steps.base import Step, runs_in
from explorer.steps.settings import (
    Choice,
    Position,
    Scalar,
    Span,
    Toggle,
    chance,
    setting,
    share,
    side,
)

HEIGHT, WIDTH = side("Height of the result"), side("Width of the result")
ALIGN = Choice("Where the image lies on the canvas", ("center", "top_left"))
INTERPOLATION = Choice("How pixels are resampled; masks take the nearest", (*KERNELS, "nearest"))
WARP_INTERPOLATION = Choice(INTERPOLATION.help, ("bilinear", "nearest"))
BORDER = Choice(
    "Beyond the edge: fill, a mirror image without or with the edge, or the edge repeated", BORDERS
)
ANTIALIAS = Toggle("Smooths when shrinking; slower")
RATIO = Span("Width over height of the window", 0.01, 100, (0.25, 4))
ZOOM = Span("Zoom", 0.01, 100, (0.1, 3), unit="x")
SHEAR = Span("Lean to the right", -80, 80, (-45, 45), 1, symmetric=True, unit="°")
SHIFT = Span("Shift on each axis, as a share of the size", -1, 1, (-0.5, 0.5), symmetric=True)


def vertical(kind: Span, help: str, example: tuple[float, float]) -> Span:
    return replace(kind, help=help, optional=True, example=example)


def factor(help: str, example: float) -> Scalar:
    return Scalar(help, 0.001, 100, (0.1, 3), unit="x", example=example)


def edge(help: str) -> Scalar:
    return Scalar(help, 0, LONGEST_SIDE, (0, 256), 1, True, unit="px", example=16)


@dataclass(frozen=True)
class Shrink(Step, function=resizing.shrink, stage="geometry", effect="piece"):
    """Brings large photos down before all other steps, so that the cache holds small ones."""

    is_first = True

    max_side: int = setting(side("No side ends up longer; smaller images stay as they are", 1000))


@dataclass(frozen=True)
class Resize(Step, function=resizing.resize, stage="geometry", effect="scale"):
    """Brings every image to one size."""

    height: int = setting(HEIGHT)
    width: int = setting(WIDTH)
    fit: str = setting(
        Choice(
            "Stretch; or keep the aspect ratio and pad, crop, or just stay inside",
            ("stretch", "pad", "crop", "inside"),
        )
    )
    align: str = setting(ALIGN)
    interpolation: str = setting(INTERPOLATION)
    antialias: bool = setting(ANTIALIAS)


@dataclass(frozen=True)
class ResizeShorter(Step, function=resizing.resize_shorter, stage="geometry", effect="scale"):
    """Scales the shorter side to a length and keeps the aspect ratio."""

    size: int = setting(side("Length of the shorter side"))
    max_longer: int | None = setting(side("Limit of the longer side", 1024, optional=True))
    _: KW_ONLY
    interpolation: str = setting(INTERPOLATION)
    antialias: bool = setting(ANTIALIAS)
    largest: int | None = setting(side("Draws the length from size up to this", 800, optional=True))
    multiple: int = setting(
        Scalar("The step between drawn lengths", 1, LONGEST_SIDE, (1, 64), 1, True)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.largest is not None and self.largest < self.size:
            raise self.error(f"largest ({self.largest}) is below size ({self.size}). Raise it.")


@dataclass(frozen=True)
class RandomScale(Step, function=resizing.random_scale, stage="geometry", effect="scale"):
    """Scales both sides by one random factor, or each by its own, rounding sizes up."""

    low: float = setting(factor("Smallest factor", 0.75))
    high: float = setting(factor("Largest factor", 1.25))
    min_side: int | None = setting(side("No side ends up shorter", 256, optional=True))
    _: KW_ONLY
    interpolation: str = setting(INTERPOLATION)
    antialias: bool = setting(ANTIALIAS)
    probability: float = chance()
    scale_y: tuple[float, float] | None = setting(
        vertical(ZOOM, "Factor of the height, drawn apart; unset: the width's", (0.9, 1.1))
    )


@dataclass(frozen=True)
class Pad(Step, function=resizing.pad, stage="geometry"):
    """Pads to a size, and never shrinks. An odd pixel goes to the bottom or the right."""

    height: int = setting(side("Least height", 640))
    width: int = setting(side("Least width", 640))
    align: str = setting(ALIGN)
    _: KW_ONLY
    border: str = setting(BORDER)


@dataclass(frozen=True)
class PadToMultiple(Step, function=resizing.pad_to_multiple, stage="geometry"):
    """Pads each side to the next multiple of a number."""

    n: int = setting(
        Scalar("Sides become multiples of it", 1, LONGEST_SIDE, (1, 128), 1, True, example=32)
    )
    _: KW_ONLY
    align: str = setting(ALIGN)
    border: str = setting(BORDER)


@dataclass(frozen=True)
class ZoomOut(Step, function=resizing.zoom_out, stage="geometry"):
    """Puts the image somewhere on a larger canvas, so that its objects become small."""

    low: float = setting(Scalar("Smallest canvas", 1, 16, (1, 4), unit="x"), 1.0)
    high: float = setting(Scalar("Largest canvas", 1, 16, (1, 4), unit="x"), 4.0)
    _: KW_ONLY
    probability: float = chance(0.5)
    when: str = runs_in("train")


@dataclass(frozen=True)
class IoUCrop(Step, function=cropping.iou_crop, stage="geometry"):
    """SSD's crop: a random window that overlaps a box. Objects whose centres it misses go."""

    scale: tuple[float, float] = setting(
        Span("The window's share of each side", 0.01, 1, (0.1, 1)), (0.3, 1.0)
    )
    ratio: tuple[float, float] = setting(RATIO, (0.5, 2.0))
    _: KW_ONLY
    probability: float = chance()
    when: str = runs_in("train")


@dataclass(frozen=True)
class Crop(Step, function=cropping.crop, stage="geometry"):
    """Cuts out a window. One that is larger than the image pads, centred."""

    height: int = setting(side("Height of the window", 256))
    width: int = setting(side("Width of the window", 256))
    position: Any = setting(
        Position("Random, centred, or (x, y) as shares of the slack", 0, 1, example=(0.5, 0.5))
    )
    _: KW_ONLY
    up_to: int | None = setting(
        side(
            "Draws the height up to this and the width in proportion, as far as the image goes",
            optional=True,
        )
    )
    keep_ratio: bool = setting(Toggle("With up_to: one draw for both sides"))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.up_to is not None and self.up_to < self.height:
            raise self.error(f"up_to ({self.up_to}) is below height ({self.height}). Raise it.")


@dataclass(frozen=True)
class Tiles(Step, function=cropping.cut_tiles, stage="geometry"):
    """Cuts the image into a grid of tiles, each of which becomes a sample."""

    can_nest = False

    height: int = setting(side("Height of a tile", 256))
    width: int = setting(side("Width of a tile", 256))
    overlap: float = setting(
        Scalar("The share of a tile that the next one repeats", 0, 0.99, (0, 0.5))
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.until_epoch is not None:
            raise self.error("the length of an epoch cannot change in training. Unset until_epoch.")


@dataclass(frozen=True)
class Trim(Step, function=cropping.trim, stage="geometry"):
    """Removes rows and columns, split at random between opposite edges."""

    rows: int = setting(edge("Rows to remove"))
    columns: int = setting(edge("Columns to remove"))
    _: KW_ONLY
    probability: float = chance()
    share: float = setting(
        Scalar("Each edge also loses a random share, up to this", 0, 1, (0, 0.3))
    )
    share_of: str = setting(
        Choice("Of the side, or of the margin around all boxes", ("side", "margin"))
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.share_of == "side" and self.share > 0.5:
            raise self.error(f"share is {self.share:g}, so the edges could cross. Give up to 0.5.")


@dataclass(frozen=True)
class RandomResizedCrop(
    Step, function=cropping.random_resized_crop, stage="geometry", effect="scale"
):
    """Cuts out a window of random area and aspect ratio, and stretches it to a size."""

    height: int = setting(side("Height of the result", 224))
    width: int = setting(side("Width of the result", 224))
    scale: tuple[float, float] = setting(
        Span("The window's share of the area", 0.0001, 1, (0.01, 1)), (0.08, 1.0)
    )
    ratio: tuple[float, float] = setting(RATIO, (3 / 4, 4 / 3))
    _: KW_ONLY
    interpolation: str = setting(INTERPOLATION)
    antialias: bool = setting(ANTIALIAS)


@dataclass(frozen=True)
class ScaleJitter(Step, function=cropping.scale_jitter, stage="geometry", effect="scale"):
    """Large-scale jitter: fits to a random multiple of a size, then crops or pads to that size."""

    height: int = setting(HEIGHT)
    width: int = setting(WIDTH)
    low: float = setting(factor("Smallest multiple", 0.1), 0.1)
    high: float = setting(factor("Largest multiple", 2.0), 2.0)
    _: KW_ONLY
    interpolation: str = setting(INTERPOLATION)
    antialias: bool = setting(ANTIALIAS)


@dataclass(frozen=True)
class BoxCrop(Step, function=cropping.box_crop, stage="geometry"):
    """A random crop that keeps at least one box, or as much of one as fits."""

    height: int = setting(side("Height of the window", 256))
    width: int = setting(side("Width of the window", 256))
    min_visibility: float = setting(
        Scalar("The share of that box's area to keep", 0.01, 1, (0.01, 1)), 0.5
    )


@dataclass(frozen=True)
class ClassCrop(Step, function=cropping.class_crop, stage="geometry"):
    """A random crop that no one mask class dominates: the first of ten tries, or the best."""

    height: int = setting(side("Height of the window", 256))
    width: int = setting(side("Width of the window", 256))
    max_share: float = setting(share("The most that one class may cover"), 0.75)


@dataclass(frozen=True)
class Flip(Step, function=resizing.flip, stage="geometry"):
    """Mirrors each axis with its own probability."""

    horizontal: float = setting(share("How often left and right swap"), 0.5)
    vertical: float = setting(share("How often top and bottom swap"))
    _: KW_ONLY
    when: str = runs_in("train")

    @classmethod
    def has_chance(cls) -> bool:
        return True


@dataclass(frozen=True)
class Rotate90(Step, function=turning.rotate90, stage="geometry"):
    """Turns counter-clockwise by quarter turns, with no resampling."""

    turns: tuple[int, int] = setting(Span("Number of quarter turns", 0, 3, (0, 3), 1, True), (0, 3))
    _: KW_ONLY
    probability: float = chance()
    when: str = runs_in("train")


@dataclass(frozen=True)
class Affine(Step, function=turning.affine, stage="geometry", effect="warp"):
    """Rotates, scales, shears and shifts in one warp."""

    rotation: tuple[float, float] = setting(
        Span("Counter-clockwise angle", -360, 360, (-180, 180), 1, symmetric=True, unit="°"), (0, 0)
    )
    scale: tuple[float, float] = setting(ZOOM, (1, 1))
    shear: tuple[float, float] = setting(SHEAR, (0, 0))
    translation: tuple[float, float] = setting(SHIFT, (0, 0))
    box_rule: str = setting(
        Choice("Bound the warped corners, or the inscribed ellipse", ("corners", "ellipse"))
    )
    interpolation: str = setting(WARP_INTERPOLATION)
    _: KW_ONLY
    probability: float = chance()
    when: str = runs_in("train")
    border: str = setting(BORDER)
    scale_y: tuple[float, float] | None = setting(
        vertical(ZOOM, "Zoom of the height, drawn apart; unset: the width's", (0.9, 1.1))
    )
    shear_y: tuple[float, float] = setting(replace(SHEAR, help="Rise to the right"))
    shear_last: bool = setting(Toggle("Shears after rotating, along the axes of the result"))
    translation_y: tuple[float, float] | None = setting(
        vertical(SHIFT, "Shift down; unset: as translation", (-0.1, 0.1))
    )
    keep_whole: bool = setting(
        Toggle("Scales each axis so that the whole image just fits, before any shift")
    )
    height: int | None = setting(side("Height of the result; unset: as before", optional=True))
    width: int | None = setting(side("Width of the result; unset: as before", optional=True))

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.height is None) != (self.width is None):
            raise self.error("only one of height and width is set. Set both, or neither.")

    @classmethod
    def example(cls) -> Step:
        return cls(rotation=(-15, 15), scale=(0.9, 1.1))
