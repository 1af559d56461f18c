"""Where the model breaks: the curves of `sensitivity`, and the samples that flip."""

from __future__ import annotations

from functools import lru_cache, partial
from typing import Any, ClassVar

from matplotlib.figure import Figure

from explorer.base.errors import ExplorerError
from explorer.base.wording import counted, printable
from explorer.diagnostics.model import SensitivityReport, sensitivity
from explorer.diagnostics.model.sensitivity_report import Key, curves_figure, name_of
from explorer.drawing.figures import png_of
from explorer.ui.state.basis import Basis
from explorer.ui.viewer.frames import FigurePane, Frame, Pane, PicturePane, Raster, Row, TextTable
from explorer.ui.views.model.page import ReportPage
from explorer.ui.views.pictures import PreviewView
from explorer.ui.views.scan import PLOT_DPI

CURVES_PLOTTED = 6  # more would be too small to read


@lru_cache(maxsize=1)
def _one_curve(report: SensitivityReport, key: Key) -> bytes:
    return png_of(curves_figure(report, [key]), PLOT_DPI)


class SensitivityPage(ReportPage[SensitivityReport]):
    title, name, depends_on = "Where it breaks", "sensitivity", "model"
    numbers: ClassVar = {"samples": (256, "The most validation samples to score on")}
    _chosen: Key | None = None  # the setting that is shown alone

    def check_can_run(self) -> None:
        if self.session.model is None:
            raise ExplorerError("There is no trained model yet: set app.model in a cell.")
        super().check_can_run()

    def make_report(self, basis: Basis, **arguments: Any) -> SensitivityReport:
        model: Any = basis.model and basis.model.call
        return sensitivity(basis.pipeline, basis.data, model, **arguments)

    def finished_parts(self, report: SensitivityReport) -> int:
        return len(report.details)

    def introduction(self) -> str:
        return "Run sweeps each random setting over its range, and scores the model there."

    def figure(self, report: SensitivityReport) -> Figure:
        return curves_figure(report, report.ranked[:CURVES_PLOTTED])

    def report_frame(self, basis: Basis, report: SensitivityReport, headline: str) -> Frame:
        chosen = self._chosen if self._chosen in report.details else None
        rows = [Row(["all curves", "", "", ""], on_click=partial(self._choose, None))]
        for key in report.ranked:
            curve, weak = report.details[key], ["", "", ""]
            if point := curve.weak_point:
                weak = [curve.at(point), f"{point.score:.3f}", f"{len(point.flipped):,}"]
            marked = [1] if point and curve.is_present(point) else []
            rows.append(Row([printable(name_of(key)), *weak], marked, partial(self._choose, key)))
        header = ["Setting: click one", "Fragile at", report.metric, "Right to wrong"]
        tables = [TextTable(header, rows), self.notes(report)]
        if chosen is None:
            return Frame([self.plot(report)], headline, tables, tables_beside=True)
        panes: list[Pane] = [*self._flipped(basis, report, chosen)]
        curve = report.details[chosen]
        if panes and (point := curve.weak_point):
            count = f"{len(panes)} of {counted(len(point.flipped), 'sample')}"
            where = f"{printable(name_of(chosen))} at {curve.at(point)}"
            headline += f" Below are {count} that turn wrong with {where}."
            headline += "" if basis.is_of_other_data else " Click one to open it."
        panes = panes or [FigurePane("", _one_curve(report, chosen))]
        return Frame(panes, headline, tables, tables_beside=True)

    def _choose(self, key: Key | None) -> None:
        self._chosen = key
        self.session.changed()

    def _flipped(self, basis: Basis, report: SensitivityReport, key: Key) -> list[PicturePane]:
        panes = []
        for position, picture in report.flipped_pictures.get(key, {}).items():
            record = basis.data.records[position]
            name = printable(record.name.rpartition("/")[2]) or f"sample {record.index}"
            show = None if basis.is_of_other_data else partial(self._show, record.index)
            panes.append(PicturePane(name, Raster(picture, picture), on_click=show))
        return panes

    def _show(self, index: int) -> None:
        self.session.go_to_index(index)
        self.view.tabs.open(PreviewView.title)
