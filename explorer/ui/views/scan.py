"""What the pipeline does to the whole dataset, refined while the scan runs."""

from __future__ import annotations

import threading
import time
from dataclasses import replace
from functools import partial

import ipywidgets as w

from explorer.diagnostics.scan import ScanReport, scanning
from explorer.diagnostics.scan.figure import PLOT_GROUPS, plot_groups, scan_figure
from explorer.diagnostics.scan.measures import WORST
from explorer.drawing.figures import png_of
from explorer.ui.state.basis import Basis
from explorer.ui.viewer.frames import FigurePane, Frame, Row, TextTable
from explorer.ui.viewer.panes import result_pane, source_panes
from explorer.ui.views.base import BaseView
from explorer.ui.views.pictures import result_title
from explorer.ui.widgets import parts
from explorer.ui.widgets.background import Background

# Seconds between redraws. Plots take longer, and hold up Python's other threads meanwhile.
PAUSES = {"Findings": 0.5, "Plots": 2.0}
WORST_LISTED = 2
PLOT_DPI = 160  # sharp also where the viewer enlarges it


class ScanView(BaseView):
    title = "Scan"
    help = "What the pipeline does to the whole dataset"

    def build(self) -> None:
        self._found: tuple[Basis, ScanReport] | None = None
        self._plotted: tuple[ScanReport, str, bytes] | None = None
        self._is_scanning = True
        self._job = Background("Scan again", self.help, self._scan, self.session.notices)
        self._progress = parts.make(w.FloatProgress, "ax-progress", max=1)
        self._inputs = inputs = parts.Inputs()
        page = parts.make(w.ToggleButtons, "ax-switch ax-scan-page", options=list(PAUSES))
        # A few plots at a time, since all of them at once are too small to read.
        group = parts.make(w.ToggleButtons, "ax-switch ax-scan-plots", options=list(PLOT_GROUPS))
        self._page, self._group = (
            inputs.on(switch, lambda _: self.session.changed()) for switch in (page, group)
        )
        self.controls = parts.row(page, group, self._job.button, self._progress, classes="ax-scan")
        self._job.toggle()

    def close(self) -> None:
        self._job.cancel()

    def _scan(self, cancel: threading.Event) -> None:
        basis = Basis.of(self.session, "epoch", "training")
        self._found, self._is_scanning = None, True
        self._progress.value, due = 0, 0.0
        try:
            self.redraw()
            with basis.dating_errors():
                for report in scanning(
                    basis.pipeline, basis.data, epoch=basis.epoch, training=basis.training
                ):
                    is_last = report.done or cancel.is_set() or basis.is_of_other_data
                    if is_last or time.monotonic() >= due:
                        self._publish(basis, replace(report, stopped=is_last))
                        due = time.monotonic() + PAUSES[self._page.value]
                    if is_last:
                        return
        except Exception:
            self._found, self._is_scanning = None, False
            self.redraw()
            raise
        finally:
            self._is_scanning = False

    def _publish(self, basis: Basis, report: ScanReport) -> None:
        if self.is_open and self._page.value == "Plots":
            self._plots(report)  # here, and not under the session's lock
        self._found, self._progress.value = (basis, report), report.progress
        self._is_scanning = not report.stopped
        self.redraw()

    def _group_of(self, report: ScanReport) -> str:
        groups = plot_groups(report)
        return self._group.value if self._group.value in groups else groups[0]

    def _plots(self, report: ScanReport) -> bytes:
        plotted, group = self._plotted, self._group_of(report)
        if plotted is None or plotted[:2] != (report, group):
            self._plotted = plotted = report, group, png_of(scan_figure(report, group), PLOT_DPI)
        return plotted[2]

    def _offer_plots(self, report: ScanReport) -> None:
        groups, chosen = plot_groups(report), self._group_of(report)
        with self._inputs.writing():
            if list(self._group.options) != groups:
                self._group.options = groups
            self._group.value = chosen

    def frame(self) -> Frame:
        session, found = self.session, self._found
        if found is not None and found[0].is_of_other_data:
            found = None
        has_plots = found is not None and self._page.value == "Plots"
        parts.set_visible(self._group, has_plots)
        if found is None:
            idle = "This data is not scanned. Press Scan again."
            headline, tables = "Scanning…" if self._is_scanning else idle, []
        else:
            basis, report = found
            headline = (changes := basis.changes()) and f"This scan is out of date. {changes}"
            if has_plots:
                self._offer_plots(report)
                return Frame([FigurePane("", self._plots(report))], headline)
            tables = self._tables(basis, report)
        stages = session.stages()
        panes = [
            source_panes(session.sample(), stages, session.look)[0],
            result_pane(stages, session.look, result_title(session.draw, stages), caption=""),
        ]
        return Frame(panes, headline, tables, tables_beside=True)

    def _tables(self, basis: Basis, report: ScanReport) -> list[TextTable]:
        def show(position: int) -> None:
            index = basis.data.records[position].index
            self.session.go_to_index(index, epoch=basis.epoch, training=basis.training)

        heading, *findings = report.summary()
        worst = [
            Row([report.names[position], WORST[kind]], on_click=partial(show, position))
            for kind, positions in report.worst.items()
            for position in positions[:WORST_LISTED]
        ]
        # The report's own table of the worst samples comes last, and cannot be clicked.
        by_class = report.tables()[: -1 if report.worst else None]
        tables = [
            TextTable(
                [heading], [Row([line]) for line in findings or ["Nothing is measured yet."]]
            ),
            TextTable(["Worst samples: click to see one", ""], worst),
            *(TextTable(header, [Row(cells) for cells in rows]) for header, *rows in by_class),
        ]
        return [table for table in tables if table.rows]
