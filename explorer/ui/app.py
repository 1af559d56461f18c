"""The app: puts the panels, the views and the viewer together around one session."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import ipywidgets as w

from explorer.base.errors import ExplorerError
from explorer.base.wording import printable
from explorer.data.dataset import Dataset
from explorer.engine.tracer import TraceRequests
from explorer.pipeline import Pipeline
from explorer.steps.colour import Gamma
from explorer.steps.geometry import Flip, Resize
from explorer.ui.panels.band_menu import BandMenu
from explorer.ui.panels.data_panel import DataPanel
from explorer.ui.panels.export_panel import ExportPanel
from explorer.ui.panels.forms import loader_panel, mark_faulty, output_panel, panel_of
from explorer.ui.panels.preset_menu import open_presets, preset_name
from explorer.ui.panels.step_list import steps_panel
from explorer.ui.panels.step_menu import StepMenu
from explorer.ui.panels.throughput_panel import ThroughputPanel
from explorer.ui.panels.toolbar import Toolbar
from explorer.ui.state.memory import Memory
from explorer.ui.state.origin import Datasets, Origin, sample_origin
from explorer.ui.state.redefinitions import Redefinitions
from explorer.ui.state.session import Session
from explorer.ui.state.work import Work
from explorer.ui.viewer.widget import Viewer
from explorer.ui.views.base import BaseView
from explorer.ui.views.code import CodeView
from explorer.ui.views.formats import FormatsView
from explorer.ui.views.grids import DrawsView, ExtremesView, SamplesView
from explorer.ui.views.pictures import CompareView, PreviewView, StripView
from explorer.ui.views.precision import PrecisionView
from explorer.ui.views.scan import ScanView
from explorer.ui.views.tone import ToneView
from explorer.ui.widgets import parts
from explorer.ui.widgets.notices import explain
from explorer.ui.widgets.picker import PickerPlace
from explorer.ui.widgets.tabs import Tabs

_FIRST_PIPELINE = Pipeline(
    [Resize(height=480, width=640, fit="pad"), Flip(), Gamma(low=0.8, high=1.25)]
)
_VIEW_GROUPS: dict[str, tuple[type[BaseView], ...]] = {
    "Look": (PreviewView, DrawsView, SamplesView, ExtremesView),
    "Tune": (StripView, ToneView, CompareView),
    "Check": (ScanView, FormatsView, PrecisionView, CodeView),
}
_VIEWS = {view.title: view for group in _VIEW_GROUPS.values() for view in group}
_PANELS = {
    "Data": "Open your own data, settle how it is read, and see its problems",
    "Steps": "What happens to each sample",
    "Output": "Precision, padding and boxes",
    "Loader": "Batches, shuffling and caching",
    "Export": "Write the package, save or load the pipeline, and measure it",
}


def _checked(pipeline: Any) -> Pipeline:
    if not isinstance(pipeline, Pipeline):
        raise ExplorerError(
            f"pipeline is {pipeline!r:.60}. Give an ex.Pipeline, such as ex.preset('detection')."
        )
    return pipeline


def _start(data: Any, pipeline: Pipeline) -> Session:
    preset = preset_name(pipeline)
    origin = sample_origin(preset) if data is None else Origin()
    return Session(Datasets(data), Work.of(pipeline, origin, preset))


class Explorer(w.Box):
    """The app. `data` is anything that `load` takes or returns; without it, the sample data."""

    def __init__(self, data: Any = None, pipeline: Pipeline | None = None) -> None:
        if int(w.__version__.partition(".")[0]) < 8:
            raise ExplorerError(
                f"The app needs ipywidgets 8, and this kernel runs {w.__version__}, as Colab's "
                "does. Run it in JupyterLab with the command augmentation-explorer. "
                "Loading, pipelines, reports and exports need no widgets."
            )
        self._views: dict[str, BaseView] = {}
        self._session = session = _start(
            data, _FIRST_PIPELINE if pipeline is None else _checked(pipeline)
        )
        self._graphs = TraceRequests(self._traced)
        self._memory = Memory(session)
        self._redefinitions = Redefinitions(session)
        self._picker = PickerPlace()
        self._panels = Tabs({"": _PANELS}, self._make_panel, self._picker.close)
        self._export = ExportPanel(session, lambda: self._panels.open("Export"))
        self._throughput = ThroughputPanel(session)
        self._toolbar = Toolbar(session, self._export.export)
        groups = {
            heading: {view.title: view.help for view in views}
            for heading, views in _VIEW_GROUPS.items()
        }
        self._tabs = Tabs(groups, self._make_view, session.changed)
        self._viewer = self._make_viewer()
        self._show = parts.column(self._tabs.body, self._viewer, classes="ax-show")
        session.watch("any", self._refresh)
        session.watch("draft", self._picker.close)  # the list that it would add to may be gone
        self._panels.open("Data" if session.data_failure else "Steps")
        self._tabs.open(PreviewView.title)

        side = [self._panels.bar, self._panels.body, session.notices.widget]
        bands = BandMenu(session).widget
        main = [self._toolbar.widget, self._tabs.bar, bands, self._show, self._picker.widget]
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
        self._session.use(_checked(pipeline))

    @property
    def data(self) -> Dataset:
        """The data that is open, unfiltered."""
        return self._session.data

    def close(self) -> None:
        # ipywidgets also calls this on an app whose data failed to load, which has no children.
        if self.children:
            self._graphs.drop()
            self._session.checks.close()
            self._throughput.job.cancel()
            self._export.close()
            self._redefinitions.close()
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
            "Steps": lambda session: steps_panel(
                session,
                StepMenu(session, self._picker),
                lambda: open_presets(session, self._picker, self._memory.earlier),
            ),
            "Output": output_panel,
            "Loader": loader_panel,
            "Export": lambda _: parts.column(
                self._export.widget, self._throughput.widget, classes="ax-spaced"
            ),
        }
        return panels[title](self._session)

    def _make_viewer(self) -> Viewer:
        session, toolbar = self._session, self._toolbar
        return Viewer(
            {
                "previous": lambda: toolbar.step(-1),
                "next": lambda: toolbar.step(1),
                "again": toolbar.draw_again,
                "undo": session.undo,
                "redo": session.redo,
                "grab": session.history.grab,
                "release": session.history.release,
                "renew": self._renew_viewer,
            }
        )

    def _renew_viewer(self) -> None:
        self._viewer = self._make_viewer()
        self._session.changed()
        parts.set_children(self._show, [self._tabs.body, self._viewer])

    def _traced(self, succeeded: bool) -> None:
        """A new graph serves the next picture. Only a fault has to be shown now."""
        if not succeeded:
            self._session.changed()

    def _refresh(self) -> None:
        session, title = self._session, self._tabs.current
        failure = ""
        try:
            with (
                parts.busy(self._tabs.bar),
                session.notices.showing_warnings(),
                self._graphs.collecting(),
            ):
                subject = printable(session.shown.records[session.draw.position].name)
                self._viewer.show(self._views[title].frame(), title, subject)
        except Exception as error:
            failure = f"{explain(error)} The picture is the last one that worked."
        faults = session.faults
        problems = [fault.words for fault in faults if fault.is_fatal]
        if session.data_failure:
            problems.insert(0, "The data that you chose did not open. The Data tab says why.")
        is_failure_first = failure and not session.impossibilities
        session.notices.set_problem(failure if is_failure_first else next(iter(problems), ""))
        for name, tab in self._panels.buttons.items():
            if name == "Data":
                parts.set_class(tab, "ax-faulty", session.data_failure is not None)
            else:
                mark_faulty(tab, [one for one in faults if panel_of(one, session.draft) == name])
        self._toolbar.refresh()
        if not failure:  # a pipeline that cannot be drawn must not greet the next kernel
            self._memory.keep()
