"""What the two pages of the Model view share: a report that is made in the background."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable
from typing import Any, ClassVar, Generic, TypeVar

import ipywidgets as w
from matplotlib.figure import Figure
from tqdm import tqdm

from explorer.base.errors import ExplorerError
from explorer.diagnostics.model.report import ModelReport
from explorer.drawing.figures import png_of
from explorer.ui.state.basis import Basis
from explorer.ui.state.session import Session
from explorer.ui.viewer.frames import FigurePane, Frame, Row, TextTable
from explorer.ui.views.base import BaseView
from explorer.ui.views.scan import PLOT_DPI
from explorer.ui.widgets import parts
from explorer.ui.widgets.background import Background
from explorer.ui.widgets.notices import explain
from explorer.ui.widgets.numbers import parse_number

Report = TypeVar("Report", bound=ModelReport)
SECONDS_BETWEEN_PLOTS = 3.0  # drawing one holds up the work that it shows


class ReportPage(Generic[Report]):
    title: ClassVar[str]
    name: ClassVar[str]  # of the function that makes the report
    depends_on: ClassVar[str]  # the session's "model" or "make_model"
    # The function's arguments that have a box, each with its default and its tooltip.
    numbers: ClassVar[dict[str, tuple[int, str]]]

    def __init__(self, view: BaseView) -> None:
        self.session: Session = view.session
        self.view = view
        self.found: tuple[Basis, Report] | None = None
        self._plotted: tuple[Report, bytes] | None = None
        self._failure: tuple[Basis, str] | None = None
        self._is_running = False
        self.job = Background("Run", f"Run ex.{self.name}", self._run, self.session.notices)
        self._progress = parts.make(w.FloatProgress, "ax-progress ax-hidden", max=1)
        self._status = parts.text(classes="ax-faint ax-status ax-hidden")
        self._boxes, fields = {}, []
        for name, (default, about) in self.numbers.items():
            self._boxes[name] = box = parts.number_box(about, classes=f"ax-{name}")
            box.value = str(default)
            fields += [parts.text(name, "ax-faint", about), box]
        row = parts.row(*fields), self.job.button, self._progress, self._status
        self.controls = parts.row(*row, classes="ax-scan")

    # What each page says for itself

    def make_report(self, basis: Basis, **arguments: Any) -> Report:
        raise NotImplementedError

    def finished_parts(self, report: Report) -> int:
        """How many pairs of runs, or curves, there are to show."""
        raise NotImplementedError

    def introduction(self) -> str:
        raise NotImplementedError

    def report_frame(self, basis: Basis, report: Report, headline: str) -> Frame:
        raise NotImplementedError

    def figure(self, report: Report) -> Figure:
        return report.figure()

    # Running

    def _run(self, cancel: threading.Event) -> None:
        basis = Basis.of(self.session, self.depends_on)
        self._failure, self._is_running = None, True
        self._show_progress(0, None)
        try:
            self._redraw()
            numbers = {name: parse_number(box.value) for name, box in self._boxes.items()}
            on_progress = self._follower(basis, cancel)
            report = self.make_report(basis, **numbers, on_progress=on_progress, cancel=cancel)
            if report.done or self.finished_parts(report):  # or else the last report stays
                self._publish(basis, report)
        except Exception as error:
            self._failure = basis, explain(error)
        finally:
            self._is_running = False
            parts.set_visible(self._progress, False)
            parts.set_words(self._status, "")
            self._redraw()

    def _follower(self, basis: Basis, cancel: threading.Event) -> Callable[[Report], None]:
        shown, due = 0, 0.0

        def follow(report: Report) -> None:
            nonlocal shown, due
            if self.session.is_behind:  # its cell was run again, and its Cancel is out of reach
                cancel.set()
            self._show_progress(report.progress, report.seconds_left)
            if self.finished_parts(report) > shown and time.monotonic() >= due:
                self._publish(basis, report)
                self._redraw()
                shown, due = self.finished_parts(report), time.monotonic() + SECONDS_BETWEEN_PLOTS

        return follow

    def _show_progress(self, share: float, seconds_left: float | None) -> None:
        self._progress.value = share
        parts.set_visible(self._progress, True)
        words = "Estimating the time…"
        if seconds_left is not None:
            words = f"About {tqdm.format_interval(seconds_left)} left"
        parts.set_words(self._status, words)

    def _publish(self, basis: Basis, report: Report) -> None:
        if self.view.is_open:
            self.plot(report)  # here, and not under the session's lock
        self.found = basis, report
        self.session.reports[self.name] = report

    def _redraw(self) -> None:
        if not self.session.is_behind:
            self.view.redraw()

    # Showing

    def plot(self, report: Report) -> FigurePane:
        plotted = self._plotted
        if plotted is None or plotted[0] is not report:
            self._plotted = plotted = report, png_of(self.figure(report), PLOT_DPI)
        return FigurePane("", plotted[1])

    def notes(self, report: Report) -> TextTable:
        heading, _, *notes = report.summary()
        return TextTable([heading], [Row([note]) for note in notes])

    def check_can_run(self) -> None:
        """Raises ExplorerError with what is missing."""
        if not self.session.data.split_range("val"):
            raise ExplorerError("The data has no validation split to score a model on.")

    def frame(self) -> Frame:
        lines, can_run = [], True
        try:
            self.check_can_run()
        except ExplorerError as error:
            lines, can_run = [str(error)], False
        self.job.button.disabled = not (can_run or self._is_running)
        if (failure := self._failure) and not failure[0].changes():
            lines.append(f"The run failed. {failure[1]}")
        elif failure:
            lines.append(f"An earlier run failed. {failure[1]} {failure[0].changes()}")
        if (found := self.found) is None:
            waiting = "Results appear here as they are finished. You can go on tuning."
            lines.append(waiting if self._is_running else self.introduction())
            return Frame([], " ".join(lines))
        basis, report = found
        if changes := basis.changes():
            lines.append(f"This report is out of date. {changes}")
        lines.append(report.sentence if report.done else f"So far: {report.sentence}")
        return self.report_frame(basis, report, " ".join(lines))
