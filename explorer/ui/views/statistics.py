"""The training split's class balance, without and with sampling, and its other statistics."""

from __future__ import annotations

import threading
from dataclasses import dataclass

import ipywidgets as w

from explorer.base.wording import counted
from explorer.data.class_sets import class_source
from explorer.data.dataset import Dataset
from explorer.diagnostics.statistics.balance import Balance, balance_table, class_balance
from explorer.diagnostics.statistics.figure import balance_figure
from explorer.diagnostics.statistics.gathering import gathering
from explorer.drawing.figures import png_of
from explorer.engine.training_split import training_positions
from explorer.runtime.loading.options import SAMPLINGS
from explorer.ui.viewer.frames import FigurePane, Frame, Row, TextTable
from explorer.ui.views.base import BaseView
from explorer.ui.views.scan import PLOT_DPI
from explorer.ui.widgets import parts
from explorer.ui.widgets.background import Background

BALANCE, PIXELS = "Class balance", "Pixels and sizes"


@dataclass(eq=False)
class Findings:
    """What is known so far of one dataset."""

    data: Dataset
    balance: Balance | None = None
    pixels: Frame | None = None
    is_started: bool = False


class StatisticsView(BaseView):
    title = "Statistics"
    help = "The class balance with sampling, the mean and std, and the sizes"

    def build(self) -> None:
        self._found = Findings(self.session.data)
        self._drawn: tuple[object, Frame] | None = None
        self._inputs = inputs = parts.Inputs()
        self._job = Background("Count", "Read the training split", self._read, self.session.notices)
        page = parts.make(
            w.ToggleButtons, "ax-switch ax-statistics-page", options=[BALANCE, PIXELS]
        )
        self._page = inputs.on(page, lambda _: self.session.changed())
        options = [("no sampling", ""), *((name, name) for name in SAMPLINGS)]
        sampling = parts.make(w.ToggleButtons, "ax-switch ax-sampling", options=options)
        self._sampling = inputs.on(sampling, self._set_sampling)
        self.controls = parts.row(page, sampling, self._job.button, classes="ax-scan")

    def close(self) -> None:
        self._job.cancel()

    def _set_sampling(self, sampling: str) -> None:
        self.session.draft["sampling"] = sampling or None
        self.session.draft_edited(None, "draft")

    def _read(self, cancel: threading.Event) -> None:
        """Reads the open data's files, and starts again if other data is opened meanwhile."""
        try:
            while not cancel.is_set() and (found := self._findings()).pixels is None:
                found.is_started = True
                if class_source(found.data.schema) == "mask":
                    found.balance = class_balance(found.data, training_positions(found.data))
                    self.redraw()
                for report in gathering(found.data):
                    if cancel.is_set() or found.data is not self.session.data:
                        break
                    if report is not None:
                        picture = FigurePane("", png_of(report.figure(), PLOT_DPI))
                        heading, *lines = report.summary()
                        found.pixels = Frame([picture], " ".join([f"{heading}:", *lines]))
        finally:
            self.redraw()

    def _findings(self) -> Findings:
        with self.session.lock:
            if self._found.data is not self.session.data:
                self._found = Findings(self.session.data)
            return self._found

    def frame(self) -> Frame:
        found, is_balance = self._findings(), self._page.value == BALANCE
        source, positions = class_source(found.data.schema), training_positions(found.data)
        with self._inputs.writing():
            self._sampling.value = self.session.pipeline.sampling or ""
        if positions and source in ("label", "boxes") and found.balance is None:
            found.balance = class_balance(found.data, positions)
        shown = self._balance_frame(found) if is_balance else found.pixels
        if not positions:
            shown = Frame([], "The data has no training split to count.")
        parts.set_visible(self._sampling, is_balance and source is not None)
        parts.set_visible(self._job.button, shown is None)
        if shown is None and not found.is_started and not self._job.is_running:
            self._job.toggle()
        return shown or Frame([], "This appears once the training split has been read.")

    def _balance_frame(self, found: Findings) -> Frame | None:
        if class_source(found.data.schema) is None:
            return Frame([], "The data has no classes.")
        if (before := found.balance) is None:
            return None
        sampling = self.session.pipeline.sampling, self.session.pipeline.repeat_threshold
        if self._drawn is not None and self._drawn[0] == (found, sampling):
            return self._drawn[1]
        headline, after = f"An epoch has {counted(before.samples, 'sample')}.", None
        if sampling[0]:
            after = class_balance(found.data, training_positions(found.data), *sampling)
            if after.samples != before.samples:
                headline += f" With sampling it has {after.samples:,}."
            if after == before and sampling[0] == "repeat_factor":
                headline = (
                    "No class is rare enough to be repeated. Raise repeat threshold in Loader."
                )
        header, *rows = balance_table(before, after)
        panes = [FigurePane("", png_of(balance_figure(before, after), PLOT_DPI))] if rows else []
        tables = [TextTable(header, [Row(cells) for cells in rows])]
        self._drawn = (found, sampling), Frame(panes, headline, tables, tables_beside=True)
        return self._drawn[1]
