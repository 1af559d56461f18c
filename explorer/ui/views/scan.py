"""What the pipeline does to the whole dataset, refined while the scan runs."""

from __future__ import annotations

import threading
import time
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import ipywidgets as w

from explorer.data.dataset import Dataset
from explorer.diagnostics.scan import ScanReport, scanning
from explorer.diagnostics.scan.measures import WORST
from explorer.drawing.figures import png_of
from explorer.pipeline import Pipeline
from explorer.ui.viewer.frames import FigurePane, Frame, Row, TextTable
from explorer.ui.viewer.panes import result_pane, source_panes
from explorer.ui.views.base import BaseView
from explorer.ui.views.pictures import draw_name
from explorer.ui.widgets import parts
from explorer.ui.widgets.background import Background

# Seconds between redraws. Plots take longer, and hold up Python's other threads meanwhile.
PAUSES = {"Findings": 0.5, "Plots": 2.0}
WORST_LISTED = 2


class ScanSubject(NamedTuple):
    pipeline: Pipeline
    data: Dataset
    epoch: int
    training: bool


class ScanView(BaseView):
    title = "Scan"
    help = "What the pipeline does to the whole dataset"

    def build(self) -> None:
        self._found: tuple[ScanSubject, ScanReport] | None = None
        self._plotted: tuple[ScanReport, bytes] | None = None
        self._job = Background("Scan again", self.help, self._scan, self.session.notices)
        self._progress = parts.make(w.FloatProgress, "ax-progress", max=1)
        self._page = parts.make(w.ToggleButtons, "ax-switch ax-scan-page", options=list(PAUSES))
        self._page.observe(lambda _: self.session.changed(), "value")
        self.controls = parts.row(self._page, self._job.button, self._progress, classes="ax-scan")
        self._job.toggle()

    def close(self) -> None:
        self._job.cancel()

    def _subject(self) -> ScanSubject:
        session = self.session
        return ScanSubject(
            session.pipeline, session.data, session.draw.epoch, session.draw.training
        )

    def _scan(self, cancel: threading.Event) -> None:
        pipeline, data, epoch, training = subject = self._subject()
        self._progress.value, due = 0, 0.0
        for report in scanning(pipeline, data, epoch=epoch, training=training):
            is_last = report.done or cancel.is_set() or data is not self.session.data
            if is_last or time.monotonic() >= due:
                self._publish(subject, replace(report, stopped=is_last))
                due = time.monotonic() + PAUSES[self._page.value]
            if is_last:
                return

    def _publish(self, subject: ScanSubject, report: ScanReport) -> None:
        is_open = self.tabs.current == self.title
        if is_open and self._page.value == "Plots":
            self._plots(report)  # here, and not under the session's lock
        self._found, self._progress.value = (subject, report), report.progress
        if is_open:
            self.session.changed()

    def _plots(self, report: ScanReport) -> bytes:
        plotted = self._plotted
        if plotted is None or plotted[0] is not report:
            self._plotted = plotted = report, png_of(report.figure())
        return plotted[1]

    def frame(self) -> Frame:
        session, found = self.session, self._found
        if found is not None and found[0].data is session.data:
            subject, report = found
            stale = "" if subject == self._subject() else "Settings have changed since this scan."
            if self._page.value == "Plots":
                return Frame([FigurePane("", self._plots(report))], stale)
            headline, tables = stale, self._tables(subject, report)
        else:
            headline, tables = "Scanning…" if found is None else "This data is not scanned yet.", []
        stages = session.stages()
        panes = [
            source_panes(session.sample(), stages, session.look)[0],
            result_pane(stages, session.look, f"Result: {draw_name(session.draw)}", caption=""),
        ]
        return Frame(panes, headline, tables, tables_beside=True)

    def _tables(self, subject: ScanSubject, report: ScanReport) -> list[TextTable]:
        def show(position: int) -> None:
            index = subject.data.records[position].index
            self.session.go_to_index(index, epoch=subject.epoch, training=subject.training)

        heading, *findings = report.summary()
        worst = [
            Row([report.names[position], WORST[kind]], on_click=partial(show, position))
            for kind, positions in report.worst.items()
            for position in positions[:WORST_LISTED]
        ]
        # The report's own table of the worst samples comes last, and cannot be clicked.
        by_class = report.tables()[: -1 if report.worst else None]
        tables = [
            TextTable([heading], [Row([line]) for line in findings]),
            TextTable(["Worst samples: click to see one", ""], worst),
            *(TextTable(header, [Row(cells) for cells in rows]) for header, *rows in by_class),
        ]
        return [table for table in tables if table.rows]
