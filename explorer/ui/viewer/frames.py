"""What a view hands to the viewer: panes, and words and a table to go with them."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from explorer.drawing.palette import Palette
from explorer.drawing.planes import Scale
from explorer.drawing.shapes import Shape


@dataclass(frozen=True, eq=False)
class Raster:
    display: np.ndarray  # HxWxC uint8
    values: np.ndarray  # the pixels as training gets them, for the read-out
    mask: np.ndarray | None = None
    padding: np.ndarray | None = None
    palette: Palette = field(default_factory=Palette)
    ignore_id: int | None = None
    objects: np.ndarray | None = None  # HxW, from `object_ids`
    object_masks: np.ndarray | None = None  # NxHxW, for the read-out
    scale: Scale | None = None  # of a map
    object_rows: Sequence[int] | None = None  # of a result: each object's number in the source


class BoxStyle(NamedTuple):
    name: str
    colour: str
    note: str = ""  # stands after the name
    dashed: bool = False
    named: bool = True  # whether the name is written on the picture
    faint: bool = False  # where an oriented outline says more


@dataclass(frozen=True, eq=False)
class DrawnBoxes:
    xyxy: np.ndarray = field(default_factory=lambda: np.zeros((0, 4)))
    styles: Sequence[BoxStyle] = ()  # one for each box

    def __add__(self, other: DrawnBoxes) -> DrawnBoxes:
        return DrawnBoxes(np.concatenate([self.xyxy, other.xyxy]), [*self.styles, *other.styles])


@dataclass(frozen=True, eq=False)
class PicturePane:
    title: str
    picture: Raster
    caption: str = ""
    boxes: DrawnBoxes = field(default_factory=DrawnBoxes)
    shapes: Sequence[Shape] = ()
    window: np.ndarray | None = None  # corners (x, y) of the part to leave undimmed
    grid: np.ndarray | None = None  # Tx4x2, the outlines of tiles
    on_point: Callable[[float, float], object] | None = None  # a click on the picture, at (x, y)
    focus: Sequence[float] | None = None  # xyxy to magnify, in place of the whole
    on_click: Callable[[], object] | None = None
    button: tuple[str, Callable[[], object]] | None = None  # its label and action, by the title
    marked: bool = False
    drawn: Sequence[str] = ()  # what each step drew: the tooltip of a picture in a grid
    is_source: bool = False  # can be hidden, to leave the result more room


class Curve(NamedTuple):
    colour: str
    x: np.ndarray
    y: np.ndarray
    filled: bool = False
    dashed: bool = False


@dataclass(frozen=True, eq=False)
class ChartPane:
    title: str
    series: Sequence[Curve]
    x_label: str
    y_label: str
    x_ticks: Sequence[float]  # the first and last are the ends of the axis
    y_ticks: Sequence[float]
    caption: str = ""


@dataclass(frozen=True, eq=False)
class FigurePane:
    """A finished picture, such as matplotlib makes."""

    title: str
    png: bytes
    caption: str = ""


Pane = PicturePane | ChartPane | FigurePane


class Row(NamedTuple):
    cells: Sequence[str]
    marked: Sequence[int] = ()  # the cells to draw attention to
    on_click: Callable[[], object] | None = None
    button: tuple[str, Callable[[], object]] | None = None  # its label and action, in the last cell


class TextTable(NamedTuple):
    header: Sequence[str]
    rows: Sequence[Row]


@dataclass(frozen=True, eq=False)
class Frame:
    panes: Sequence[Pane] = ()
    headline: str = ""
    tables: Sequence[TextTable] = ()
    tables_beside: bool = False  # and not below the panes
    together: int = 1  # so many panes at a time belong in one row
