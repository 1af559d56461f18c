"""The picture of a finding: what came out, what should have, and a magnified detail."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch, Rectangle

from explorer.diagnostics.audit.box_checks import box_rows
from explorer.diagnostics.audit.faults import Fault, number
from explorer.diagnostics.audit.locating import project
from explorer.diagnostics.audit.probes import TINTS, Probe
from explorer.diagnostics.audit.running import DrawResult
from explorer.drawing.figures import png_of

RIGHT, WRONG, OTHER, STRANGE = "#0057d9", "#e00000", "#ffffff", (255, 0, 0)
SIDE = 520  # images are kept no larger than this
PANEL_INCHES, TEXT_INCHES, DPI = 3.0, 5.6, 110


class Box(NamedTuple):
    corners: np.ndarray
    colour: str
    text: str = ""


@dataclass(frozen=True, eq=False)
class Panel:
    """A reduced picture, and the window of the full-size image, xyxy, that it shows."""

    title: str
    pixels: np.ndarray
    window: tuple[int, int, int, int]
    boxes: list[Box] = field(default_factory=list)


@dataclass(frozen=True, eq=False)
class Illustration:
    panels: list[Panel]
    legend: dict[str, str] = field(default_factory=dict)  # text by colour


def _visible(image: np.ndarray, whole: np.ndarray) -> np.ndarray:
    """Converts any range of values to RGB bytes, with red where they are not finite."""
    values, sample = image[..., :3].astype(np.float32), whole[::7, ::7].astype(np.float32)
    sample = sample[np.isfinite(sample)]
    low, high = (sample.min(), sample.max()) if sample.size else (0, 0)
    if low < -20 or high > 300 or high < 20:
        values = (values - low) * 215 / max(high - low, 1e-6)
    values = np.broadcast_to(
        values if values.shape[2] == 3 else values[..., :1], (*image.shape[:2], 3)
    )
    return np.where(np.isfinite(values).all(axis=2, keepdims=True), values.clip(0, 255), STRANGE)


def _panel(title: str, source: np.ndarray, paint: Any, window: Any = None) -> Panel:
    x0, y0, x1, y1 = window or (0, 0, source.shape[1], source.shape[0])
    step = -(-max(x1 - x0, y1 - y0) // SIDE)
    part = source[y0 + step // 2 : y1 : step, x0 + step // 2 : x1 : step]
    return Panel(
        title, paint(part if part.size else source, source).astype(np.uint8), (x0, y0, x1, y1)
    )


def _around(focus: np.ndarray, pixels: float | None, shape: tuple[int, ...]) -> tuple[int, ...]:
    side = np.minimum(int(max(16, 5 * (pixels or 0))), shape[1::-1])
    start = np.clip(np.rint(focus - side / 2), 0, shape[1::-1] - side).astype(int)
    return (*start.tolist(), *(start + side).tolist())


def illustrate_probe(probe: Probe) -> Illustration:
    panel = _panel("Input, {}x{}".format(*probe.size_hw), probe.image, _visible)
    return Illustration([replace(panel, boxes=[Box(box, RIGHT) for box in probe.boxes])])


def illustrate_draw(draw: DrawResult) -> Illustration:
    output = _panel("Output, {}x{}".format(*draw.output.size_hw), draw.output.image, _visible)
    return Illustration([*illustrate_probe(draw.probe).panels, output])


def illustrate_fault(fault: Fault) -> Illustration:
    draw = fault.draw
    source, result = illustrate_draw(draw).panels
    if fault.kind.startswith("mask"):
        return _illustrate_mask(fault, result)
    if fault.kind.startswith("keypoint") and fault.truth is not None:
        pairs = zip(fault.truth, (RIGHT, WRONG), strict=True)
        marks = [Box(np.tile(point, 2), colour) for point, colour in pairs]
        legend = {RIGHT: "its place", WRONG: "the faulty keypoint"}
        return Illustration([source, replace(result, boxes=marks)], legend)
    boxes, labels = draw.output.boxes, draw.output.labels
    if boxes is None or fault.kind == "nan":
        return Illustration([source, result], {WRONG: "not finite"})
    named = fault.kind != "box_drift" and labels is not None and len(labels) == len(boxes)
    drawn = [Box(box, RIGHT) for box in ([] if fault.truth is None else fault.truth)]
    for row in box_rows(draw):
        text = number(labels[row]) if named and labels is not None else ""
        drawn.append(Box(boxes[row], WRONG if row in fault.rows else OTHER, text))
    if named:
        given = zip(source.boxes, draw.inputs.labels.given, strict=True)
        source = replace(source, boxes=[box._replace(text=str(label)) for box, label in given])
    panels = [source, replace(result, boxes=drawn)]
    if fault.focus is not None and (fault.pixels or 0) < max(draw.output.size_hw) / 25:
        window = _around(fault.focus, fault.pixels, draw.output.image.shape)
        panels[0] = panels[1]
        panels[1] = replace(
            _panel(_detail(window), draw.output.image, _visible, window), boxes=drawn
        )
    return Illustration(panels, {RIGHT: "the object", WRONG: "the faulty box"})


def _detail(window: Sequence[int]) -> str:
    return f"Detail, {window[2] - window[0]} px across, at x={window[0]}, y={window[1]}"


def _illustrate_mask(fault: Fault, image: Panel) -> Illustration:
    draw, mask = fault.draw, fault.draw.output.mask
    assert mask is not None

    def paint(ids: np.ndarray, _: np.ndarray) -> np.ndarray:
        colours = np.broadcast_to(STRANGE, (*ids.shape, 3)).copy()
        colours[np.isin(ids, [draw.inputs.ignore_id, -1])] = 40
        for id_, tint in zip(draw.inputs.mask_ids.expected, [(235, 235, 235), *TINTS], strict=True):
            colours[ids == id_] = tint
        return colours

    outlines = []
    if draw.matches[0].upright and mask.shape == draw.output.size_hw:
        ends = np.sort(
            project(draw.matches[0].matrix, np.rint(draw.probe.boxes).reshape(-1, 2, 2)), 1
        )
        outlines = [Box(box, RIGHT) for box in ends.reshape(-1, 4)]
    panels = [
        image,
        replace(_panel("Mask, {}x{}".format(*mask.shape), mask, paint), boxes=outlines),
    ]
    if fault.focus is not None and outlines and (fault.pixels or 0) < max(mask.shape) / 25:
        window = _around(fault.focus, fault.pixels, mask.shape)
        panels = [panels[1], replace(_panel(_detail(window), mask, paint, window), boxes=outlines)]
    legend = {RIGHT: "the object"} if outlines else {}
    return Illustration(
        panels, legend if fault.kind == "mask_misaligned" else {**legend, "#ff0000": "a wrong id"}
    )


def _draw_illustration(figure: Any, illustration: Illustration) -> None:
    """Fills a figure or subfigure that is two panels wide."""
    for position, panel in enumerate(illustration.panels):
        axes = figure.add_axes((0.02 + position / 2, 0.11, 0.46, 0.79))
        x0, y0, x1, y1 = panel.window
        axes.imshow(panel.pixels, extent=(x0, x1, y1, y0), interpolation="auto")
        for corners, colour, text in panel.boxes:
            size, dashes = corners[2:] - corners[:2], "-" if colour == RIGHT else (0, (3, 2))
            axes.add_patch(
                Rectangle((corners[0], corners[1]), *size, fill=False, ec=colour, lw=1.6, ls=dashes)
            )
            if colour != OTHER and not size.all():
                spot = np.clip(corners[:2], (x0, y0), (x1, y1))
                axes.plot(*spot, "x", color=colour, ms=9, mew=2.5, clip_on=False)
            if text:
                plate = {"fc": "black" if colour == OTHER else colour, "pad": 1, "lw": 0}
                spot = np.clip((corners[:2] + corners[2:]) / 2, (x0, y0), (x1, y1))
                axes.text(*spot, text, color="white", size=8, ha="center", va="center", bbox=plate)
        axes.set(xlim=(x0, x1), ylim=(y1, y0), xticks=[], yticks=[])
        axes.set_title(panel.title, size=9)
    handles = [
        Patch(color=colour)
        if colour == "#ff0000"
        else Line2D([], [], color=colour, ls="-" if colour == RIGHT else "--")
        for colour in illustration.legend
    ]
    if handles:
        texts = list(illustration.legend.values())
        figure.legend(handles, texts, loc="lower center", ncols=2, frameon=False, fontsize=9)


def illustration_png(illustration: Illustration) -> bytes:
    figure = Figure(figsize=(2 * PANEL_INCHES, PANEL_INCHES))
    _draw_illustration(figure, illustration)
    return png_of(figure, DPI)


def sheet_png(blocks: Sequence[tuple[str, Sequence[str], Illustration | None]]) -> bytes:
    """Draws a row for each block: its illustration, and beside it a heading and paragraphs."""
    texts = [
        "\n\n".join(
            textwrap.fill(paragraph, 76 if illustration else 160) for paragraph in paragraphs
        )
        for _, paragraphs, illustration in blocks
    ]
    heights = [
        max(PANEL_INCHES if illustration else 0, 0.65 + 0.17 * (text.count("\n") + 1))
        for text, (_, _, illustration) in zip(texts, blocks, strict=True)
    ]
    figure = Figure(figsize=(2 * PANEL_INCHES + TEXT_INCHES, sum(heights)))
    grid = figure.add_gridspec(
        len(blocks), 2, height_ratios=heights, width_ratios=[2 * PANEL_INCHES, TEXT_INCHES]
    )
    for row, (heading, _, illustration) in enumerate(blocks):
        words = figure.add_subfigure(grid[row, 1] if illustration else grid[row, :])
        style: dict[str, Any] = {"va": "top", "parse_math": False, "usetex": False}
        words.text(0.012, 1 - 0.15 / heights[row], heading, size=11, weight="bold", **style)
        words.text(0.012, 1 - 0.45 / heights[row], texts[row], size=9, **style)
        if illustration:
            _draw_illustration(figure.add_subfigure(grid[row, 0]), illustration)
    return png_of(figure, DPI)
