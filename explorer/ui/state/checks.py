"""What is wrong between the pipeline and the data. Some of it is known only after a trace."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager

from explorer.base.errors import ExplorerError
from explorer.data.class_sets import check_sampling
from explorer.data.dataset import Dataset
from explorer.engine.concerns import Concern, find_concerns
from explorer.engine.graphs import TraceError
from explorer.engine.tracer import TraceRequests
from explorer.pipeline import Pipeline
from explorer.ui.widgets.notices import explain


class Checks:
    """Holds the concerns of the latest pipeline and data. Calls `changed` if a trace adds any."""

    def __init__(self, lock: AbstractContextManager[object], changed: Callable[[], object]) -> None:
        self._lock, self._changed = lock, changed
        self._graphs = TraceRequests(self._traced)
        self._subject: tuple[Pipeline, Dataset] | None = None
        self._found: list[Concern] = []
        self._trace_errors: list[Concern] = []

    def concerns(self, pipeline: Pipeline, data: Dataset) -> list[Concern]:
        """Never waits for a trace."""
        with self._lock:
            self._follow(pipeline, data)
            return self._trace_errors + self._found

    def check_now(self, pipeline: Pipeline, data: Dataset) -> None:
        """Traces in this thread what the checks still lack."""
        self._follow(pipeline, data)
        self._graphs.drop()
        self._found = _find(pipeline, data)

    def note_trace_error(self, pipeline: Pipeline, data: Dataset, error: TraceError) -> None:
        self._follow(pipeline, data)
        self._trace_errors = [Concern(None, error.step_key, str(error), is_fatal=True)]

    def close(self) -> None:
        self._graphs.drop()

    def _follow(self, pipeline: Pipeline, data: Dataset) -> None:
        known = self._subject
        if known is None or known[0] is not pipeline or known[1] is not data:
            self._subject, self._trace_errors = (pipeline, data), []
            self._check()

    def _check(self) -> None:
        assert self._subject is not None
        with self._graphs.collecting():
            self._found = _find(*self._subject)

    def _traced(self, _: bool) -> None:
        with self._lock:
            before = self._found
            self._check()
            if self._found != before:
                self._changed()


def _find(pipeline: Pipeline, data: Dataset) -> list[Concern]:
    try:
        check_sampling(pipeline.sampling, data)
    except ExplorerError as error:
        return [Concern("sampling", None, str(error), is_fatal=True)]
    try:
        return find_concerns(pipeline, data)
    except Exception as error:  # the controls must stay usable, to get out of it
        return [Concern(None, None, explain(error))]
