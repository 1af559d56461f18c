"""Many pictures at once. A click opens one of them in the preview."""

from __future__ import annotations

from dataclasses import replace

from explorer.base.errors import ExplorerError
from explorer.base.wording import printable
from explorer.engine.preview import EPOCH
from explorer.ui.state.session import Draw
from explorer.ui.viewer.frames import Frame, PicturePane
from explorer.ui.viewer.panes import choices_made, result_panes
from explorer.ui.views.base import BaseView
from explorer.ui.views.pictures import PreviewView, draw_name, with_tile
from explorer.ui.widgets import parts

CELLS = 12
PLANES_IN_A_CELL = 3


def _grid(cells: list[list[PicturePane]], headline: str = "") -> Frame:
    return Frame([pane for cell in cells for pane in cell], headline, together=len(cells[0]))


class GridView(BaseView):
    def cell(self, draw: Draw, title: str) -> list[PicturePane]:
        def open_draw() -> None:
            self.session.draw = draw
            self.tabs.open(PreviewView.title)

        stages = self.session.stages(draw)
        title = with_tile(title, draw, stages)
        panes = result_panes(stages, self.session.look, title)[:PLANES_IN_A_CELL]
        drawn = ", ".join(name for stage in stages if choices_made([stage]) for name in stage.drawn)
        marked = draw == self.session.draw
        return [
            replace(pane, caption="" if place else drawn, on_click=open_draw, marked=marked)
            for place, pane in enumerate(panes)
        ]

    def pager(self, what: str) -> None:
        self.controls = parts.row(
            parts.button("", f"Previous {what}", lambda: self.turn(-1), "angle-double-left"),
            parts.button("", f"Next {what}", lambda: self.turn(1), "angle-double-right"),
            parts.text(f"{CELLS} {what} to a page. Click one to open it.", "ax-faint"),
        )

    def turn(self, pages: int) -> None:
        raise NotImplementedError


def _page(current: int, count: int) -> range:
    first = current - current % CELLS
    return range(first, min(first + CELLS, count))


class DrawsView(GridView):
    title = "Draws"
    help = "Many draws of this sample"

    def build(self) -> None:
        self.pager("draws")

    def turn(self, pages: int) -> None:
        session, draw = self.session, self.session.draw
        if draw.training:
            session.go(epoch=min(max(draw.epoch + pages * CELLS, 0), int(EPOCH.high)))
        else:
            count = session.stages()[-1].tile_count
            session.go(tile=min(max(draw.tile % count + pages * CELLS, 0), count - 1))

    def frame(self) -> Frame:
        draw = self.session.draw
        if not draw.training:
            return self._evaluation(draw)
        epochs = _page(draw.epoch, int(EPOCH.high) + 1)
        draws = [replace(draw, epoch=epoch, extreme=None) for epoch in epochs]
        return _grid([self.cell(one, draw_name(one)) for one in draws])

    def _evaluation(self, draw: Draw) -> Frame:
        if (count := self.session.stages()[-1].tile_count) == 1:
            return _grid([self.cell(draw, "evaluation")], "Evaluation draws nothing: this is all.")
        tiles = _page(draw.tile % count, count)
        cells = [self.cell(replace(draw, tile=tile), "evaluation") for tile in tiles]
        return _grid(cells, f"Evaluation draws nothing. It sees this image as {count:,} tiles.")


class SamplesView(GridView):
    title = "Samples"
    help = "Many samples at once"

    def build(self) -> None:
        self.pager("samples")

    def turn(self, pages: int) -> None:
        page_count = -(-len(self.session.shown) // CELLS)
        self.session.go(position=(self.session.draw.position // CELLS + pages) % page_count * CELLS)

    def frame(self) -> Frame:
        draw, shown = self.session.draw, self.session.shown
        cells, failures = [], []
        for position in _page(draw.position, len(shown)):
            name = printable(shown.records[position].name.rpartition("/")[2])
            try:
                one = replace(draw, position=position, extreme=None)
                cells.append(self.cell(one, f"{position + 1}. {name}"))
            except ExplorerError as error:  # one damaged file must not hide the others
                failures.append(error)
        if not cells:
            raise failures[0]
        return _grid(cells, f"{len(failures)} not shown. {failures[0]}" if failures else "")


class ExtremesView(GridView):
    title = "Extremes"
    help = "The ends and the middle of the current ranges"

    def frame(self) -> Frame:
        draws = [replace(self.session.draw, training=True, extreme=x) for x in (0, 0.5, 1)]
        return _grid(
            [self.cell(draw, draw_name(draw).capitalize()) for draw in draws],
            "At the lowest, whatever can happen does; at the highest, only what has probability 1.",
        )
