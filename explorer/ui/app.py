"""The app: puts the panels, the views and the viewer together around one session."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import Any

import ipywidgets as w

from explorer import presets
from explorer.base.errors import ExplorerError
from explorer.data.dataset import Dataset
from explorer.pipeline import Pipeline
from explorer.readers.loading import load
from explorer.steps.colour import Gamma
from explorer.steps.geometry import Flip, Resize
from explorer.ui import memory, parts
from explorer.ui.data_panel import DataPanel
from explorer.ui.export_panel import ExportPanel
from explorer.ui.forms import loader_panel, output_panel
from explorer.ui.notices import explain
from explorer.ui.session import Origin, Session, sample_origin
from explorer.ui.step_list import steps_panel
from explorer.ui.tabs import Tabs
from explorer.ui.throughput_panel import ThroughputPanel
from explorer.ui.toolbar import Toolbar
from explorer.ui.viewer import Viewer
from explorer.ui.views.base import BaseView
from explorer.ui.views.code import CodeView
from explorer.ui.views.formats import FormatsView
from explorer.ui.views.grids import DrawsView, ExtremesView, SamplesView
from explorer.ui.views.pictures import CompareView, PreviewView, StripView
from explorer.ui.views.precision import PrecisionView
from explorer.ui.views.scan import ScanView
from explorer.ui.views.tone import ToneView

_FIRST_PIPELINE = Pipeline(
    [Resize(height=480, width=640, fit="pad"), Flip(), Gamma(low=0.8, high=1.25)]
)
_VIEWS: dict[str, type[BaseView]] = {
    view.title: view
    for view in (
        PreviewView,
        DrawsView,
        SamplesView,
        ExtremesView,
        StripView,
        ToneView,
        CompareView,
        PrecisionView,
        FormatsView,
        ScanView,
        CodeView,
    )
}
_PANELS = {
    "Data": "Open your own data, see its problems, and filter it",
    "Steps": "What happens to each sample",
    "Output": "Precision, padding and boxes",
    "Loader": "Batches, shuffling and caching",
    "Export": "Write the module, save or load the pipeline, and measure it",
}


def _checked(pipeline: Any) -> Pipeline:
    if not isinstance(pipeline, Pipeline):
        raise ExplorerError(
            f"pipeline is {pipeline!r:.60}. Give an ex.Pipeline, such as ex.preset('detection')."
        )
    return pipeline


def _start(data: Any, pipeline: Pipeline) -> Session:
    if data is not None:
        return Session(data if isinstance(data, Dataset) else load(data), Origin(), pipeline)
    origin = sample_origin(next((n for n in presets.NAMES if presets.preset(n) == pipeline), None))
    return Session(origin.load(), origin, pipeline)


class Explorer(w.Box):
    """The app. `data` is anything that `load` takes or returns; without it, the sample data."""

    def __init__(self, data: Any = None, pipeline: Pipeline | None = None) -> None:
        self._views: dict[str, BaseView] = {}
        self._session = session = _start(
            data, _FIRST_PIPELINE if pipeline is None else _checked(pipeline)
        )
        self._memory: Path | None = memory.file_for_this_cell(session.pipeline, session.data.root)
        self._kept = memory.Kept(session.pipeline, session.origin)
        self._recall()

        self._export = ExportPanel(session)
        self._throughput = ThroughputPanel(session)
        self._toolbar = toolbar = Toolbar(session, self._export.export)
        commands: dict[str, Callable[[], object]] = {
            "previous": lambda: toolbar.step(-1),
            "next": lambda: toolbar.step(1),
            "again": toolbar.draw_again,
            "undo": session.undo,
            "redo": session.redo,
        }
        self._viewer = Viewer(commands)
        self._viewer.add_class("ax-viewer-widget")
        tooltips = {title: view.help for title, view in _VIEWS.items()}
        self._tabs = Tabs(tooltips, self._make_view, session.changed)
        self._panels = Tabs(_PANELS, self._make_panel)
        session.watch("any", self._refresh)
        self._panels.open("Steps")
        self._tabs.open(PreviewView.title)

        side = [self._panels.bar, self._panels.body, session.notices.widget]
        show = parts.column(self._tabs.body, self._viewer, classes="ax-show")
        main = [toolbar.widget, self._tabs.bar, show]
        super().__init__(
            [parts.column(*side, classes="ax-side"), parts.column(*main, classes="ax-main")],
            _dom_classes=["ax-app"],
        )

    @property
    def pipeline(self) -> Pipeline:
        """The pipeline as tuned. While a setting is impossible, the last possible one."""
        return self._session.pipeline

    @pipeline.setter
    def pipeline(self, pipeline: Pipeline) -> None:
        with self._session.lock:
            self._session.use(_checked(pipeline))

    @property
    def data(self) -> Dataset:
        """The data that is open, unfiltered."""
        return self._session.data

    def close(self) -> None:
        # ipywidgets also calls this on an app whose data failed to load, which has no children.
        if self.children:
            self._throughput.job.cancel()
            for view in self._views.values():
                view.close()
            parts.set_children(self, [])
        super().close()

    def __repr__(self) -> str:
        return f"<Explorer of {self.data!r}>"

    def _make_view(self, title: str) -> w.Widget | None:
        self._views[title] = _VIEWS[title](self._session, self._tabs)
        return self._views[title].controls

    def _make_panel(self, title: str) -> w.Widget:
        panels: dict[str, Callable[[Session], w.Widget]] = {
            "Data": lambda session: DataPanel(session).widget,
            "Steps": steps_panel,
            "Output": output_panel,
            "Loader": loader_panel,
            "Export": lambda _: parts.column(
                self._export.widget, self._throughput.widget, classes="ax-spaced"
            ),
        }
        return panels[title](self._session)

    def _refresh(self) -> None:
        session, title = self._session, self._tabs.current
        failure = ""
        try:
            with parts.busy(self._tabs.bar):
                self._viewer.show(self._views[title].frame(), title)
        except Exception as error:
            failure = f"{explain(error)} The picture is the last one that worked."
        session.notices.set_problem(session.draft_problem or failure)
        self._toolbar.refresh()
        if not failure:  # a pipeline that cannot be drawn must not greet the next kernel
            self._remember()

    def _remember(self) -> None:
        kept = memory.Kept(self.pipeline, self._session.origin)
        if self._memory is not None and kept != self._kept:
            self._kept = kept
            try:
                memory.write(self._memory, kept)
            except ExplorerError as error:
                self._memory = None
                self._session.notices.say(
                    f"Your work will not outlast the kernel. {error}", "error"
                )

    def _recall(self) -> None:
        session, start = self._session, self._kept
        if self._memory is None or not self._memory.exists():
            return
        try:
            self._kept = kept = memory.read(self._memory)
        except ExplorerError as error:
            self._memory = None
            session.notices.say(str(error), "error")
            return
        if kept == start:
            return
        first_data = session.data

        def start_over() -> None:
            session.open(first_data, start.origin)
            session.use(start.pipeline)

        session.use(kept.pipeline)
        session.notices.say("Your work is as you left it.", "info", **{"Start over": start_over})
        with session.notices.reporting():
            if kept.origin != start.origin and (kept.origin.path or kept.origin.sample_set):
                session.open(kept.origin.load(), kept.origin)
            elif kept.origin.box_format:
                session.read_boxes_as(kept.origin.box_format)
