"""The widget that shows frames. Its JavaScript is in static/, starting from viewer.js."""

from __future__ import annotations

import time
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import anywidget
import numpy as np
import traitlets

from explorer.drawing.palette import css
from explorer.drawing.planes import Scale, scale_colours, scale_end
from explorer.drawing.shapes import Shape
from explorer.ui import scripts
from explorer.ui.viewer import tiles
from explorer.ui.viewer.frames import (
    ChartPane,
    DrawnBoxes,
    FigurePane,
    Frame,
    Pane,
    PicturePane,
    Raster,
    Row,
)
from explorer.ui.viewer.readout import read_out
from explorer.ui.widgets import relay

DEAF_AFTER_SECONDS = 3
# The longest side of an overview. The browser asks for more where it can show more.
LARGE_SIDE, SMALL_SIDE, MOST_LARGE_PANES = 1100, 480, 4


def _boxes(boxes: DrawnBoxes) -> dict[str, Any]:
    styles = {style: place for place, style in enumerate(dict.fromkeys(boxes.styles))}
    rows = np.column_stack([boxes.xyxy, [styles[style] for style in boxes.styles]])
    packed = rows.astype("<f4").tobytes()
    key = zlib.crc32(packed + repr(list(styles)).encode())
    return {"key": key, "rows": packed, "styles": [style._asdict() for style in styles]}


def _shapes(shapes: Sequence[Shape]) -> dict[str, Any] | None:
    if not shapes:
        return None
    pens = {pen: place for place, pen in enumerate(dict.fromkeys(one.pen for one in shapes))}
    numbers: list[float] = []
    for points, pen, _, shift in shapes:
        numbers += [pens[pen], len(points), *(end + shift for end in points.ravel().tolist())]
    packed = np.array(numbers, "<f4").tobytes()
    return {
        "key": zlib.crc32(packed + repr(list(pens)).encode()),
        "numbers": packed,
        "pens": [{"name": p.name, "colour": css(p.colour), "broken": p.is_broken} for p in pens],
        "hasHidden": any(one.pen.is_broken and len(one.points) == 1 for one in shapes),
    }


def _scale(scale: Scale | None) -> dict[str, Any] | None:
    if scale is None:
        return None
    colours = [css(colour) for colour in scale_colours()[::51].tolist()]
    return {"low": scale_end(scale[0]), "high": scale_end(scale[1]), "colours": colours}


def _chart(pane: ChartPane) -> dict[str, Any]:
    def rounded(values: Any) -> list[float]:
        return list(np.round(np.asarray(values, float), 3).tolist())

    return {
        "series": [{**s._asdict(), "x": rounded(s.x), "y": rounded(s.y)} for s in pane.series],
        "labels": [pane.x_label, pane.y_label],
        "ticks": [rounded(pane.x_ticks), rounded(pane.y_ticks)],
    }


def _row(row: Row) -> list[Any]:
    return [list(row.cells), list(row.marked), bool(row.on_click), row.button and row.button[0]]


def encode_ahead(panes: Sequence[PicturePane]) -> None:
    """Lets a thread do the encoding that `Viewer.show` would do while the controls wait."""
    for pane in panes:
        tiles.overview(pane.picture, LARGE_SIDE)


class Viewer(anywidget.AnyWidget):
    """`commands` are what the keys do, and "renew", which must put a new viewer in its place."""

    _esm = scripts.bundle("viewer.js")
    _css = scripts.styles()

    frame = traitlets.Dict().tag(sync=True)
    # The tiles of source images, apart from the frame, so that a slider does not send them again.
    stills = traitlets.Dict().tag(sync=True)
    polls = traitlets.Bool().tag(sync=True)

    def __init__(self, commands: Mapping[str, Callable[[], object]]) -> None:
        super().__init__(_dom_classes=["ax-viewer-widget"], polls=relay.needs_polling())
        relay.watch(self)
        self.shown = Frame()
        self._commands = commands
        self._serial = 0
        self._greeted: dict[float, float] = {}
        self._pictures: dict[str, Raster] = {}
        self.on_msg(lambda _, message, __: self.answer(message))

    def show(self, frame: Frame, name: str, subject: str) -> None:
        """`name` is the view's and `subject` the sample's."""
        self._serial += 1
        side = LARGE_SIDE if len(frame.panes) <= MOST_LARGE_PANES else SMALL_SIDE
        pictures: dict[str, Raster] = {}
        keys: dict[Raster, str] = {}
        fresh: dict[str, Any] = {}
        stills: dict[str, Any] = {}
        for pane in frame.panes:
            if isinstance(pane, PicturePane) and pane.picture not in keys:
                picture = pane.picture
                key = self._still_key(picture, side) or f"{side}-{self._serial}-{len(keys)}"
                keys[picture], pictures[key] = key, picture
                is_still = not picture.display.flags.writeable
                tile = self.stills.get(key) or tiles.overview(picture, side)
                (stills if is_still else fresh)[key] = tile
        described = {
            "serial": self._serial,
            "name": name,
            "subject": subject,
            "headline": frame.headline,
            "tablesBeside": frame.tables_beside,
            "together": frame.together,
            "tiles": fresh,
            "panes": [self._pane(pane, keys) for pane in frame.panes],
            "tables": [
                {
                    "header": list(table.header),
                    "rows": [_row(row) for row in table.rows],
                }
                for table in frame.tables
            ],
        }
        self.shown, self._pictures = frame, pictures
        with self.hold_sync():
            self.stills, self.frame = stills, described

    def _still_key(self, picture: Raster, side: int) -> str | None:
        for key in self.stills:
            old = self._pictures[key]
            same = old.display is picture.display and old.mask is picture.mask
            same = same and old.objects is picture.objects
            if same and key.startswith(f"{side}-"):
                return str(key)
        return None

    def _pane(self, pane: Pane, keys: Mapping[Raster, str]) -> dict[str, Any]:
        words = {"title": pane.title, "caption": pane.caption}
        if isinstance(pane, ChartPane):
            return {**words, "kind": "chart", **_chart(pane)}
        if isinstance(pane, FigurePane):
            return {**words, "kind": "figure", "png": pane.png, "key": zlib.crc32(pane.png)}
        height, width = pane.picture.display.shape[:2]
        return {
            **words,
            "kind": "picture",
            "tile": keys[pane.picture],
            "width": width,
            "height": height,
            "boxes": _boxes(pane.boxes),
            "shapes": _shapes(pane.shapes),
            "scale": _scale(pane.picture.scale),
            "window": None if pane.window is None else pane.window.tolist(),
            "grid": None if pane.grid is None else pane.grid.round(1).tolist(),
            "focus": None if pane.focus is None else [float(edge) for edge in pane.focus],
            "clickable": pane.on_click is not None,
            "button": pane.button[0] if pane.button else "",
            "marked": pane.marked,
            "drawn": list(pane.drawn),
            "isSource": pane.is_source,
        }

    def answer(self, message: Mapping[str, Any]) -> None:
        """Acts on the browser's message, which may be about a frame that is gone by now."""
        kind = message["kind"]
        if kind == "command":
            self._commands[message["name"]]()
        elif kind == "click":
            if action := getattr(self._target(message), "on_click", None):
                action()
        elif kind == "point":
            if action := getattr(self._target(message), "on_point", None):
                action(message["x"], message["y"])
        elif kind == "press":
            if button := getattr(self._target(message), "button", None):
                button[1]()
        elif kind == "poll":
            relay.answer_poll()
        elif kind == "hello":
            self._greet(message["request"])
        elif kind == "probe":
            pane, x, y = self._target(message), message["x"], message["y"]
            reach = message.get("reach", 0)
            lines = read_out(pane, x, y, reach) if isinstance(pane, PicturePane) else []
            self.send({"request": message["request"], "lines": lines})
        elif kind == "detail":
            tile, buffers = None, []
            if picture := self._pictures.get(message["tile"]):
                tile = tiles.detail(picture, message["window"], message["step"])
                buffers = [tile.pop("rgb"), tile["regions"].pop("runs") if tile["regions"] else b""]
            self.send({"request": message["request"], "tile": tile}, buffers)

    def _greet(self, request: float) -> None:
        """anywidget 0.11 drops every message to a widget whose script took over 2 s to load.

        The browser says hello until it hears the answer, so a late hello means that it cannot.
        """
        first = self._greeted.setdefault(request, time.monotonic())
        if time.monotonic() - first > DEAF_AFTER_SECONDS:
            self._commands["renew"]()
        else:
            self.send_state()
            self.send({"request": request})

    def _target(self, message: Mapping[str, Any]) -> Pane | Row | None:
        frame = self.shown
        if message["view"] != self.frame.get("name"):
            return None
        try:
            group = frame.tables[message["table"]].rows if "table" in message else frame.panes
            return group[message["place"]]
        except IndexError:
            return None
