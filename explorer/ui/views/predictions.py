"""Adds the model's prediction to the preview. The picture never waits for it."""

from __future__ import annotations

import time
from collections.abc import Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

from explorer.data.dataset import Dataset
from explorer.data.sample import Sample
from explorer.diagnostics.model.predicting import Predictor
from explorer.engine.plan import make_plan
from explorer.engine.preview import Stage, preview
from explorer.pipeline import Pipeline
from explorer.ui.state.models import Given
from explorer.ui.state.session import Draw, Session
from explorer.ui.viewer.frames import Frame, PicturePane, Row, TextTable
from explorer.ui.viewer.prediction_panes import bare_pane, label_row, predicted_pane
from explorer.ui.viewer.widget import encode_ahead
from explorer.ui.widgets.notices import explain

# The model starts this long after a picture, which by then has been sent and painted.
REST_SECONDS = 0.05
ON_SOURCE, ON_RESULT, UPDATING = "Model, on the source", "Model, on the result", " (updating…)"
NO_WAY_BACK = "A step has bent or mixed the image, so the prediction cannot be moved back."


@dataclass(frozen=True, eq=False)
class Question:
    """One picture of the preview, and all that the thread needs to know of it."""

    model: Given
    data: Dataset
    sample: Sample
    pipeline: Pipeline
    draw: Draw
    bands: tuple[int, ...] | None
    stages: list[Stage]
    source: PicturePane
    result: PicturePane

    @property
    def subject(self) -> tuple[Any, ...]:
        return self.model, self.data, self.sample.index

    @property
    def key(self) -> tuple[Any, ...]:
        return *self.subject, self.pipeline, self.draw, self.bands


@dataclass(frozen=True, eq=False)
class Answer:
    question: Question
    panes: Sequence[PicturePane] = ()
    rows: Sequence[Row] = ()
    failure: str = ""


class Predictions:
    """One thread answers the newest question. Those that came in between are never answered."""

    def __init__(self, session: Session) -> None:
        self._session, self._thread = session, ThreadPoolExecutor(1, "predictions")
        self._question: Question | None = None
        self._answer: Answer | None = None
        self._waiting: Future[None] | None = None
        self._predictor: tuple[object, Predictor] | None = None
        self._evaluated: tuple[object, Row] | None = None

    def ask(self, stages: list[Stage], source: PicturePane, result: PicturePane) -> None:
        session = self._session
        if session.model is None:
            self.close()
            return
        about = session.data, session.sample(), session.pipeline, session.draw, session.bands
        self._question = Question(session.model, *about, stages, source, result)
        if self._waiting is not None:
            self._waiting.cancel()
        self._waiting = self._thread.submit(self._work)

    def close(self) -> None:
        self._question = self._answer = self._predictor = self._evaluated = None

    def added_to(self, frame: Frame) -> Frame:
        """Until the new prediction is there, the last one stays, so that the layout holds still."""
        question, answer = self._question, self._answer
        if question is None:
            return frame
        if answer is None or answer.question.subject[:2] != question.subject[:2]:
            return replace(frame, headline="The model is predicting…")
        if answer.failure:
            return replace(frame, headline=f"No prediction. {answer.failure}")
        panes, rows = answer.panes, answer.rows
        if answer.question.subject != question.subject:
            panes = panes and self._bare_panes(question)
            rows = [Row([row.cells[0], "…", "…", ""]) for row in rows]
        note = "" if answer.question.key == question.key else UPDATING
        if rows:
            header = ["", "Truth", f"The model says{note}", ""]
            return replace(frame, tables=[TextTable(header, rows)])
        panes = [replace(pane, title=pane.title + note) for pane in panes]
        return replace(frame, panes=[*frame.panes, *panes], together=2 - len(frame.panes) % 2)

    @staticmethod
    def _bare_panes(question: Question) -> list[PicturePane]:
        return [bare_pane(question.source, ON_SOURCE), bare_pane(question.result, ON_RESULT)]

    def _work(self) -> None:
        time.sleep(REST_SECONDS)
        question, known = self._question, self._answer
        if question is None or (known is not None and known.question.key == question.key):
            return
        try:
            answer = self._predict(question)
        except Exception as error:
            answer = Answer(question, failure=explain(error))
        with self._session.lock:
            if self._question is not None:
                self._answer = answer
                if self._question.key == question.key:  # or else the next picture takes it along
                    self._session.announce("predicted")

    def _predict(self, question: Question) -> Answer:
        known, data = self._predictor, question.data
        if known is None or known[0] != question.subject[:2]:
            self._predictor = known = question.subject[:2], Predictor(question.model.call, data)
        on_result, on_source = known[1](question.pipeline, question.stages)
        finished = question.stages[-1].sample
        assert finished is not None
        if on_result.label is not None:
            row = label_row("Result", finished, on_result.label, data)
            return Answer(question, rows=[self._evaluation_row(question, known[1]), row])
        (source, result), palette = self._bare_panes(question), question.result.picture.palette
        panes = [
            replace(source, caption=NO_WAY_BACK)
            if on_source is None
            else predicted_pane(source, on_source, question.sample, palette),
            predicted_pane(result, on_result, finished, palette),
        ]
        encode_ahead(panes)
        return Answer(question, panes)

    def _evaluation_row(self, question: Question, predictor: Predictor) -> Row:
        """The label without the random steps, which most sliders leave as it is."""
        pipeline, known = question.pipeline, self._evaluated
        key = question.subject, make_plan(pipeline.steps, training=False), pipeline.settings()
        if known is None or known[0] != key:
            sample, data = question.sample, question.data
            stages = preview(pipeline, sample, training=False, data=data, traced=False)
            said = predictor(pipeline, stages)[0].label
            self._evaluated = known = key, label_row("Source, as evaluated", sample, said, data)
        return known[1]
