"""The view's two pages, and the remedies for data that a model cannot be scored on."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import ipywidgets as w

from explorer.base.wording import counted
from explorer.diagnostics.model.intervals import LEAST_SAMPLES
from explorer.ui.state.data_choice import DataChoice, sample_choice
from explorer.ui.viewer.frames import Frame
from explorer.ui.views.base import BaseView
from explorer.ui.views.model.page import ReportPage
from explorer.ui.views.model.sensitivity_page import SensitivityPage
from explorer.ui.views.model.trials_page import TrialsPage
from explorer.ui.widgets import parts

VAL_SHARE = 0.2
LARGEST_SAMPLE_SET = "imagenet"


class ModelView(BaseView):
    title = "Model"
    help = "Which steps help in training, and where a trained model breaks"

    def build(self) -> None:
        pages: list[ReportPage[Any]] = [TrialsPage(self), SensitivityPage(self)]
        self._pages = {page.title: page for page in pages}
        switch = parts.make(w.ToggleButtons, "ax-switch ax-model-page", options=list(self._pages))
        self._switch = parts.Inputs().on(switch, lambda _: self.session.changed())
        self._split = parts.button(
            f"Set {VAL_SHARE:.0%} aside for validation",
            "As the val share in the Data tab does",
            self._set_aside,
        )
        self._more = parts.button(
            "Open a larger sample set",
            f"This one is too small for a verdict, which needs {LEAST_SAMPLES} validation samples",
            lambda: self._open(self.session.choices_for(sample_choice(LARGEST_SAMPLE_SET))),
            classes="ax-primary",
        )
        self._remedies = parts.row(self._more, self._split)
        top = parts.row(switch, *(page.controls for page in pages), classes="ax-scan")
        self.controls = parts.column(top, self._remedies, classes="ax-spaced ax-model")

    def close(self) -> None:
        for page in self._pages.values():
            page.job.cancel()

    def _set_aside(self) -> None:
        choice = self.session.choice
        self._open(replace(choice, shares={**choice.shares, "val": VAL_SHARE}))

    def _open(self, choice: DataChoice) -> None:
        session = self.session
        with session.notices.reporting():
            if session.choose_data(choice):
                count = counted(len(session.data.split_range("val")), "sample")
                words = f"The data now has {count} in val, and an export has the same split."
                session.notices.say(words, Undo=session.undo)

    def frame(self) -> Frame:
        session, count = self.session, len(self.session.data.split_range("val"))
        can_split = not count and session.data.source_hint is None
        is_small_sample = session.choice.sample_set is not None and count < LEAST_SAMPLES
        parts.set_visible(self._split, can_split)
        parts.set_visible(self._more, is_small_sample)
        parts.set_class(self._split, "ax-primary", not is_small_sample)
        parts.set_visible(self._remedies, can_split or is_small_sample)
        for title, page in self._pages.items():
            parts.set_visible(page.controls, title == self._switch.value)
        return self._pages[self._switch.value].frame()
