"""The app: puts the panels, the views and the viewer together around one session."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import ipywidgets as w
from IPython.display import display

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
from explorer.ui.state.data_choice import DataChoice, Datasets, sample_choice
from explorer.ui.state.memory import Memory
from explorer.ui.state.models import given_make_model, given_model
from explorer.ui.state.redefinitions import Redefinitions
from explorer.ui.state.session import Session
from explorer.ui.state.work import Work
from explorer.ui.viewer.widget import Viewer
from explorer.ui.views.base import BaseView
from explorer.ui.views.code import CodeView
from explorer.ui.views.formats import FormatsView
from explorer.ui.views.grids import DrawsView, ExtremesView, SamplesView
from explorer.ui.views.model.view import ModelView
from explorer.ui.views.pictures import CompareView, PreviewView, StripView
from explorer.ui.views.precision import PrecisionView
from explorer.ui.views.scan import ScanView
from explorer.ui.views.statistics import StatisticsView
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
    "Tune": (StripView, ToneView, CompareView, ModelView),
    "Check": (ScanView, StatisticsView, FormatsView, PrecisionView, CodeView),
}
_VIEWS = {view.title: view for group in _VIEW_GROUPS.values() for view in group}
_PANELS = {
    "Data": "Open your own data, settle how it is read, and see its problems",
    "Steps": "What happens to each sample",
    "Output": "Precision, padding and boxes",
    "Loader": "Batches, shuffling and caching",
    "Export": "Write the package, save or load the pipeline, and measure it",
}
# Stands above the app until the viewer's style sheet hides it.
_UNLOADED = (
    "The app is loading. If it does not appear, run this cell again. If it still does not, this "
    "page cannot load anywidget's JavaScript: install anywidget where the Jupyter server runs, "
    "restart the server and reload the page. In VS Code, allow the download of widget scripts "
    "(jupyter.widgetScriptSources). Kaggle starts its server without anywidget: there, use the "
    "rest of the package, which needs no widgets."
)


def _checked(pipeline: Any) -> Pipeline:
    if not isinstance(pipeline, Pipeline):
        raise ExplorerError(
            f"pipeline is {pipeline!r:.60}. Give an ex.Pipeline, such as ex.preset('detection')."
        )
    return pipeline


def _start(data: Any, pipeline: Pipeline) -> Session:
    preset = preset_name(pipeline)
    choice = sample_choice(preset) if data is None else DataChoice()
    return Session(Datasets(data), Work.of(pipeline, choice, preset))


class Explorer(w.Box):
    """The app. `data` is anything that `load` takes or returns; without it, the sample data.

    `model` is a trained one, as for `sensitivity`, and `make_model` is as for `trials`.
    """

    def __init__(
        self,
        data: Any = None,
        pipeline: Pipeline | None = None,
        *,
        model: Any = None,
        make_model: Callable[[], Any] | None = None,
    ) -> None:
        self._views: dict[str, BaseView] = {}
        self._session = session = _start(
            data, _FIRST_PIPELINE if pipeline is None else _checked(pipeline)
        )
        session.model, session.make_model = given_model(model), given_make_model(make_model)
        self._graphs = TraceRequests(self._traced)
        self._memory = Memory(session)
        self._redefinitions = Redefinitions(session)
        self._picker = PickerPlace()
        panels = {name: f"{about} ({key})" for key, (name, about) in enumerate(_PANELS.items(), 1)}
        self._panels = Tabs({"": panels}, self._make_panel, self._picker.close)
        self._export = ExportPanel(session, lambda: self._panels.open("Export"))
        self._throughput = ThroughputPanel(session)
        self._toolbar = Toolbar(session, self._export.export)
        groups = {
            heading: {view.title: f"{view.help} (V, Shift+V)" for view in views}
            for heading, views in _VIEW_GROUPS.items()
        }
        self._tabs = Tabs(groups, self._make_view, session.changed)
        self._viewer = self._make_viewer()
        self._sign = parts.text("Not current: the last picture that worked", "ax-sign")
        self._picture = parts.column(self._viewer, self._sign, classes="ax-picture-place")
        self._show = parts.column(self._tabs.body, self._picture, classes="ax-show")
        session.watch("any", self._refresh)
        session.watch("predicted", self._show_prediction)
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

    @property
    def model(self) -> Any:
        """The trained model whose predictions are shown. Set it again after further training."""
        return self._session.model and self._session.model.original

    @model.setter
    def model(self, model: Any) -> None:
        self._session.model = given_model(model)
        self._session.changed()

    @property
    def make_model(self) -> Any:
        """Builds the model that the Model view trains. With None, a small network serves."""
        return self._session.make_model and self._session.make_model.original

    @make_model.setter
    def make_model(self, make_model: Any) -> None:
        self._session.make_model = given_make_model(make_model)
        self._session.changed()

    @property
    def reports(self) -> dict[str, Any]:
        """The Model view's latest reports, under "trials" and "sensitivity"."""
        return dict(self._session.reports)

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

    def _ipython_display_(self, **_: Any) -> None:
        line = f'<p class="ax-unloaded">{_UNLOADED}</p>'
        display({"text/html": line, "text/plain": _UNLOADED}, raw=True)
        view = {"version_major": 2, "version_minor": 0, "model_id": self.model_id}
        display(
            {"application/vnd.jupyter.widget-view+json": view, "text/plain": repr(self)}, raw=True
        )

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
        parts.set_children(self._picture, [self._viewer, self._sign])

    def _traced(self, succeeded: bool) -> None:
        """A new graph serves the next picture. Only a fault has to be shown now."""
        if not succeeded:
            self._session.changed()

    def _show_prediction(self) -> None:
        """Runs no step again, so that a slider that moves just now does not have to wait."""
        view, shown = self._views[self._tabs.current], self._viewer.frame
        if isinstance(view, PreviewView) and shown.get("name") == view.title:
            self._viewer.show(view.with_prediction(), view.title, shown["subject"])

    def _refresh(self) -> None:
        session, title = self._session, self._tabs.current
        failure = ""
        try:
            with (
                parts.busy(self._picture),
                session.notices.showing_warnings(),
                self._graphs.collecting(),
            ):
                subject = printable(session.shown.records[session.draw.position].name)
                self._viewer.show(self._views[title].frame(), title, subject)
        except Exception as error:
            failure = f"{explain(error)} The picture is the last one that worked."
        parts.set_class(self._picture, "ax-frozen", bool(failure or session.impossibilities))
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
