"""The steps for Albumentations' geometric transforms, as if each always happened."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from typing import Any

from explorer.importing.albumentations.transform import Transform
from explorer.importing.arguments import Range, as_levels, scaled, tidy
from explorer.runtime.core.render import LONGEST_SIDE
from explorer.steps.base import Step
from explorer.steps.choosing import OneOf
from explorer.steps.distorting import Elastic, Perspective
from explorer.steps.geometry import (
    Affine,
    BoxCrop,
    ClassCrop,
    Crop,
    Flip,
    Pad,
    PadToMultiple,
    RandomResizedCrop,
    RandomScale,
    Resize,
    ResizeShorter,
    Rotate90,
    Trim,
)

# By OpenCV's numbers.
_BORDERS = {0: "fill", 1: "repeat", 2: "symmetric", 4: "reflect"}
_NAMED_BORDERS = {
    "constant": "fill",
    "edge": "repeat",
    "symmetric": "symmetric",
    "reflect": "reflect",
}
_INTERPOLATIONS = {0: "nearest", 1: "bilinear", 2: "bicubic", 5: "bilinear", 6: "nearest"}
_ASSUMED_SIZE = 512, 512


def _border(t: Transform, names: str = "border_mode pad_mode") -> str:
    """Returns the border mode. For a constant one, it sets the pipeline's fill and ignore id."""
    border = t.choice(names, {**_BORDERS, **_NAMED_BORDERS}, 0)
    fill = t.get("fill value cval pad_val pad_cval", 0)
    mask_fill = t.get("fill_mask mask_value cval_mask mask_pad_val pad_cval_mask", 0)
    if border == "fill":
        t.share_setting("fill", as_levels(fill))
        t.share_setting(
            "ignore_id", int(mask_fill[0] if isinstance(mask_fill, list) else mask_fill)
        )
    return border


def _resampling(t: Transform) -> dict[str, Any]:
    if t.get("interpolation") == 3 or t.get("area_for_downscale"):
        t.note("area interpolation became bilinear with antialias")
        return {"antialias": True}
    if t.get("interpolation") == 4:
        t.note("Lanczos interpolation has 3 lobes in place of 4")
        return {"interpolation": "lanczos3"}
    return {"interpolation": t.choice("interpolation", _INTERPOLATIONS, 1)}


def _warping(t: Transform, border_names: str = "border_mode pad_mode") -> dict[str, Any]:
    interpolation = t.choice("interpolation", {0: "nearest", 1: "bilinear"}, 1)
    return {"interpolation": interpolation, "border": _border(t, border_names)}


def _size(t: Transform) -> tuple[int, int]:
    """Reads the transform's output size, and records that all images now have it."""
    size: Any = t.get("size") or (t.number("height"), t.number("width"))
    height, width = t.state.size = tuple(size)
    return height, width


def _affine(t: Transform, border_names: str = "border_mode", **ranges: Any) -> Step:
    rules = {"largest_box": "corners", "ellipse": "ellipse"}
    box_rule = t.choice("rotate_method", rules, "largest_box")
    return Affine(**ranges, box_rule=box_rule, **_warping(t, border_names))


def _unless_same(span: Range, other: Range) -> Range | None:
    return None if span == other else span


def _general_affine(t: Transform) -> Step:
    across, down = (t.span("translate_percent", 0, axis) for axis in "xy")
    pixels = [t.span("translate_px", 0, axis) for axis in "yx"]
    if any(map(any, pixels)):
        size = t.state.size or _ASSUMED_SIZE
        down, across = (scaled(span, 1 / side) for span, side in zip(pixels, size, strict=True))
        if t.state.size is None:
            t.note(f"translate_px became shares, which are right for images of {size[0]} px")
    scale, scale_y = (t.span("scale", 1, axis) for axis in "xy")
    is_even = t.get("keep_ratio") or scale[0] == scale[1] == scale_y[0] == scale_y[1]
    shear, shear_y = (t.span("shear", 0, axis) for axis in "xy")
    if fits := bool(t.get("fit_output")):
        t.note("the result is scaled to fit the canvas, which does not grow")
    return _affine(
        t,
        "border_mode mode",
        rotation=t.span("rotate", 0),
        scale=scale,
        scale_y=None if is_even else scale_y,
        shear=shear,
        shear_y=shear_y,
        shear_last=any((*shear, *shear_y)) and not t.is_before(1, 4, 19),
        translation=(0, 0) if fits else across,
        translation_y=None if fits else _unless_same(down, across),
        keep_whole=fits,
    )


def _shift_scale_rotate(t: Transform) -> Step:
    both = t.span("shift", 0.0625, start="-")
    across, down = (t.span(f"shift_{axis}", both, start="-") for axis in "xy")
    low, high = scaled(t.span("scale", 0.1, start="-"), 1, 1)
    scale = max(low, 0.01), high
    # From 1.4.4 to AlbumentationsX 2.0.11 it is an Affine that does not keep the aspect ratio.
    is_uneven = low < high and t.is_before(2, 0, 12) and not t.is_before(1, 4, 4)
    return _affine(
        t,
        rotation=t.span("rotate", 45, start="-"),
        scale=scale,
        scale_y=scale if is_uneven else None,
        translation=across,
        translation_y=_unless_same(down, across),
    )


def _rotate(t: Transform) -> Step:
    t.get("fit_output rotate scale shear translate_px")  # SafeRotate saves these of Affine's too
    rotation = t.span("limit angle", 90, start="-")
    return _affine(t, rotation=rotation, keep_whole=t.name == "SafeRotate")


def _elastic(t: Transform) -> Step:
    if t.get("displacement") is not None:
        rows, _ = t.get("control_grid_shape", (7, 7))
        return _as_grid(t, rows - 3, sum(t.span("displacement")) / 6)
    t.note("the moves are as large and as smooth, but drawn on a coarser grid")
    alpha, sigma = t.number("alpha", 1), t.number("sigma", 50)
    if t.get("noise_distribution") == "gaussian":
        alpha *= 0.39  # that noise is divided by its largest value, about 4.4 deviations
    if t.get("approximate"):
        sigma = min(sigma, 5)  # the blur is cut off at 17 px
    return Elastic("smooth", alpha, max(sigma, 1), **_warping(t))


def _as_grid(t: Transform, cells: int, deviation: float) -> Step:
    """A grid whose points move by about `deviation`, as a share of the side."""
    t.note("became a grid of stretched cells, whose points move about as far")
    stretch = round(min(deviation * 4.2 * cells**0.5, 0.9), 3)
    options = _warping(t, "border_mode mode")
    return Elastic("grid", cells=cells, distortion=(-stretch, stretch), **options)


def _piecewise_affine(t: Transform) -> Step:
    points = max(t.span("nb_rows", 4)[1], t.span("nb_cols", 4)[1])
    deviation = sum(t.span("scale", (0.03, 0.05), start=0)) / 2
    if t.get("absolute_scale"):
        deviation /= min(t.state.size or _ASSUMED_SIZE)
    return _as_grid(t, int(points), deviation)


def _distortion(t: Transform, default: float, factor: float = 1) -> Range:
    low, high = scaled(t.span("distort", default, start="-"), factor)
    if low < -0.99 or high > 2:
        t.note("the distortion is held within -0.99 to 2, so that the picture does not fold")
    return max(low, -0.99), min(high, 2)


def _grid_distortion(t: Transform) -> Step:
    if not t.get("normalized", True):
        t.note("the cells always fill the canvas, as with normalized=True")
    cells = int(t.number("num_steps", 5))
    return Elastic("grid", cells=cells, distortion=_distortion(t, 0.3), **_warping(t))


def _optical_distortion(t: Transform) -> Step:
    t.note("became the closest lens of the form 1 + k r²")
    factor = t.choice("mode", {"camera": 1.3, "fisheye": 2}, "camera")
    return Elastic("lens", distortion=_distortion(t, 0.05, factor), **_warping(t))


def _align(t: Transform, name: str) -> str:
    return t.choice(name, {"center": "center", "top_left": "top_left"}, "center")


def _pad(t: Transform) -> Step:
    t.state.size = None
    align, border = _align(t, "position"), _border(t)
    if t.get("pad_height_divisor") is None:
        height, width = t.number("min_height", 1024), t.number("min_width", 1024)
        return Pad(int(height), int(width), align, border=border)
    down, across = t.number("pad_height_divisor"), t.number("pad_width_divisor")
    if down != across:
        t.note(f"both sides become multiples of {math.lcm(int(down), int(across))}")
    return PadToMultiple(math.lcm(int(down), int(across)), align=align, border=border)


def _padding_first(t: Transform, height: int, width: int) -> list[Step]:
    if not t.get("pad_if_needed"):
        t.get("pad_position border_mode pad_mode fill fill_mask")
        return []
    return [Pad(height, width, _align(t, "pad_position"), border=_border(t))]


def _crop(t: Transform) -> list[Step]:
    height, width = _size(t)
    position = "center" if t.name == "CenterCrop" else "random"
    return [*_padding_first(t, height, width), Crop(height, width, position)]


def _fixed_crop(t: Transform) -> list[Step]:
    left, top, right, bottom = (int(t.number(n)) for n in ("x_min", "y_min", "x_max", "y_max"))
    t.state.size = bottom - top, right - left
    corner = Crop(bottom, right, (0, 0))
    return [*_padding_first(t, bottom, right), corner, Crop(*t.state.size, (1, 1))]


def _sized_crop(t: Transform) -> list[Step]:
    (low, high), ratio = t.span("min_max_height"), t.number("w2h_ratio", 1)
    crop = Crop(int(low), int(low * ratio), up_to=int(high), keep_ratio=True)
    return [crop, Resize(*_size(t), **_resampling(t))]


def _crop_from_borders(t: Transform) -> Step:
    t.state.size = None
    shares = [t.number(f"crop_{edge}", 0.1) for edge in ("left", "right", "top", "bottom")]
    if len({*shares}) > 1:
        t.note(f"every edge loses up to the mean of the four shares, {sum(shares) / 4:.3g}")
    return Trim(0, 0, share=min(tidy(sum(shares) / 4), 0.5))


def _safe_crop(t: Transform) -> list[Step]:
    t.state.size = None
    trim = Trim(0, 0, share=1, share_of="margin", when="train")
    is_sized = t.name == "RandomSizedBBoxSafeCrop"
    return [trim, Resize(*_size(t), **_resampling(t))] if is_sized else [trim]


def _mask_crop(t: Transform) -> Step:
    t.note("takes the first of ten tries that holds two classes, or the best")
    return ClassCrop(*_size(t), 0.999)


def _box_crop(t: Transform) -> Step:
    t.get("erosion_factor")
    t.note("keeps at least half of one box")
    return BoxCrop(*_size(t))


def _max_size(t: Transform) -> Step:
    t.state.size = None
    is_longest, options = t.name == "LongestMaxSize", _resampling(t)
    if (sides := t.get("max_size_hw")) is not None:
        if is_longest:
            return Resize(sides[0] or LONGEST_SIDE, sides[1] or LONGEST_SIDE, "inside", **options)
        t.note("max_size_hw became a length for the shorter side")
        return ResizeShorter(max(filter(None, sides)), **options)
    sizes = t.get("max_size", 1024)
    steps = [
        Resize(size, size, "inside", **options) if is_longest else ResizeShorter(size, **options)
        for size in (sizes if isinstance(sizes, list) else [sizes])
    ]
    return steps[0] if len(steps) == 1 else OneOf(tuple(steps), when="always")


def _random_scale(t: Transform) -> Step:
    t.state.size = None
    low, high = scaled(t.span("scale", 0.1, start="-"), 1, 1)
    down = None
    if isinstance(t.get("scale"), Mapping):
        least, most = scaled(t.span("scale", axis="y"), 1, 1)
        down = max(least, 0.01), most
    return RandomScale(max(low, 0.001), high, **_resampling(t), scale_y=down, when="train")


def _resized_crop(t: Transform) -> Step:
    (low, high), ratio = t.span("scale", (0.08, 1)), t.span("ratio", (3 / 4, 4 / 3))
    if high > 1:
        t.note(f"scale ends at 1 in place of {high:g}, as no larger window fits")
    scale = min(max(low, 0.0001), 1), min(high, 1)
    return RandomResizedCrop(*_size(t), scale, ratio, **_resampling(t))


def _turning(*steps: Step) -> Callable[[Transform], list[Step]]:
    def turn(t: Transform) -> list[Step]:
        if t.state.size and len({*t.state.size}) > 1:
            t.state.size = None
        return list(steps)

    return turn


GEOMETRY_STEPS: dict[str, Callable[[Transform], Step | list[Step]]] = {
    "Affine": _general_affine,
    "AtLeastOneBBoxRandomCrop": _box_crop,
    "BBoxSafeRandomCrop": _safe_crop,
    "CenterCrop": _crop,
    "Crop": _fixed_crop,
    "CropNonEmptyMaskIfExists": _mask_crop,
    "D4": _turning(Rotate90(), Flip()),
    "ElasticTransform": _elastic,
    "Flip": lambda t: OneOf((Flip(1, 0), Flip(0, 1), Flip(1, 1))),
    "GridDistortion": _grid_distortion,
    "HorizontalFlip": lambda t: Flip(1, 0),
    "LongestMaxSize": _max_size,
    "OpticalDistortion": _optical_distortion,
    "PadIfNeeded": _pad,
    "Perspective": lambda t: Perspective(t.span("scale", (0.05, 0.1), start=0), **_warping(t)),
    "PiecewiseAffine": _piecewise_affine,
    "RandomCrop": _crop,
    "RandomCropFromBorders": _crop_from_borders,
    "RandomResizedCrop": _resized_crop,
    "RandomRotate90": _turning(Rotate90()),
    "RandomScale": _random_scale,
    "RandomSizedBBoxSafeCrop": _safe_crop,
    "RandomSizedCrop": _sized_crop,
    "Resize": lambda t: Resize(*_size(t), **_resampling(t)),
    "Rotate": _rotate,
    "SafeRotate": _rotate,
    "ShiftScaleRotate": _shift_scale_rotate,
    "SmallestMaxSize": _max_size,
    "SquareSymmetry": _turning(Rotate90(), Flip()),
    "Transpose": _turning(Rotate90((1, 1)), Flip(0, 1)),
    "VerticalFlip": lambda t: Flip(0, 1),
}
