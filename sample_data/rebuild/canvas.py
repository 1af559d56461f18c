"""Paints each shape into a picture and an id map at once, so the ground truth is exact."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image, ImageColor, ImageDraw

Points = Iterable[Sequence[float]]


def mix(first: str, second: str, share: float) -> str:
    """The colour that is `share` of the way from the first to the second."""
    pairs = zip(ImageColor.getrgb(first), ImageColor.getrgb(second), strict=True)
    return "#" + "".join(f"{round(a + (b - a) * share):02x}" for a, b in pairs)


class Canvas:
    """`fineness` is odd, so that one fine pixel lies at the centre of each final pixel."""

    def __init__(self, height: int, width: int, fineness: int = 3) -> None:
        self.height, self.width, self.fineness = height, width, fineness
        self.colours = Image.new("RGB", (width * fineness, height * fineness))
        self.id_map = Image.new("L", self.colours.size)

    def pen(self, id: int = 0, x: float = 0, y: float = 0, size: float = 1) -> Pen:
        return Pen(self, id, x, y, size, size)

    def gradient(self, top: float, bottom: float, colours: Sequence[str], id: int = 0) -> None:
        """Fills the rows from `top` to `bottom` with evenly spaced colour stops."""
        first, last = round(top * self.fineness), round(bottom * self.fineness)
        stops = np.array([ImageColor.getrgb(colour) for colour in colours])
        along = np.linspace(0, len(stops) - 1, last - first)
        column = np.stack([np.interp(along, range(len(stops)), c) for c in stops.T], axis=-1)
        strip = Image.fromarray(column.round().astype(np.uint8)[:, None])
        size = (self.colours.width, last - first)
        self.colours.paste(strip.resize(size, Image.Resampling.NEAREST), (0, first))
        self.id_map.paste(id, (0, first, self.colours.width, last))

    def picture(self) -> Image.Image:
        return self.colours.reduce(self.fineness)

    def ids(self) -> np.ndarray:
        centres = slice(self.fineness // 2, None, self.fineness)
        return np.array(np.asarray(self.id_map)[centres, centres])


@dataclass(frozen=True)
class Pen:
    """Draws one object, in that object's own units, with its origin at `x`, `y`."""

    canvas: Canvas
    id: int
    x: float
    y: float
    scale_x: float
    scale_y: float

    def mirrored(self, mirror: bool = True) -> Pen:
        return replace(self, scale_x=-self.scale_x) if mirror else self

    def with_id(self, id: int) -> Pen:
        return replace(self, id=id)

    def polygon(self, colour: str, points: Points, *, rounding: int = 0) -> None:
        """Each round of `rounding` cuts every corner once."""
        corners = np.array(list(points), float)
        for _ in range(rounding):
            step = (np.roll(corners, -1, axis=0) - corners) / 4
            corners = np.stack([corners + step, corners + 3 * step], axis=1).reshape(-1, 2)
        placed = corners * (self.scale_x, self.scale_y) + (self.x, self.y)
        outline = (placed * self.canvas.fineness).round().ravel().tolist()
        ImageDraw.Draw(self.canvas.colours).polygon(outline, colour)
        ImageDraw.Draw(self.canvas.id_map).polygon(outline, self.id)

    def rectangle(self, colour: str, x0: float, y0: float, x1: float, y1: float) -> None:
        self.polygon(colour, [(x0, y0), (x1, y0), (x1, y1), (x0, y1)])

    def ellipse(self, colour: str, x: float, y: float, rx: float, ry: float | None = None) -> None:
        angles = np.linspace(0, 2 * np.pi, 120, endpoint=False)
        self.polygon(colour, np.c_[x + rx * np.cos(angles), y + (ry or rx) * np.sin(angles)])
