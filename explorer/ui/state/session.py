"""What one app is working on. Panels change it, and are told when it has changed."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any, Literal

from explorer.base.decisions import Decision
from explorer.base.errors import ExplorerError
from explorer.data.dataset import Dataset
from explorer.data.sample import Sample
from explorer.engine.graphs import TraceError
from explorer.engine.preview import Stage, preview
from explorer.engine.tracer import tracer
from explorer.pipeline import Pipeline
from explorer.ui.state.checks import Checks
from explorer.ui.state.data_choice import DataChoice, Datasets
from explorer.ui.state.decoded import DecodedDataset
from explorer.ui.state.drafts import (
    SEED_AND_LOADER,
    DraftFault,
    StepTypes,
    copy_of,
    faults_of,
    own_among,
    placed,
    types_with,
)
from explorer.ui.state.history import History
from explorer.ui.state.looks import Look
from explorer.ui.state.models import Given
from explorer.ui.state.work import Work
from explorer.ui.widgets.notices import Notices

# "draft" was replaced as a whole; "data" was chosen or unfiltered; "any" follows every change,
# and "shown" follows that, when the picture has been drawn. "predicted" comes alone, when the
# model has answered.
Topic = Literal["draft", "data", "any", "shown", "predicted"]
# JupyterLab runs widget callbacks in one thread and cells in another. All sessions have one lock,
# since the apps of one cell change each other.
_LOCK = threading.RLock()


@dataclass(frozen=True)
class Draw:
    """The sample, epoch and mode to preview. The seed comes from the pipeline."""

    position: int = 0  # in the filtered data
    epoch: int = 0
    training: bool = True
    extreme: float | None = None
    tile: int = 0  # counted round and round, since samples differ in their number of tiles


class Session:
    data: Dataset
    choice: DataChoice  # of `data`
    shown: Dataset

    def __init__(self, datasets: Datasets, work: Work) -> None:
        self.lock = _LOCK
        self.history = History(work)
        self.first = work
        # The controls edit this in place, and then call `draft_edited`.
        self.draft = copy_of(work.draft)
        self.impossibilities: list[DraftFault] = []
        self.checks = Checks(self.lock, self.changed)
        self.draw = Draw()
        self.bands: tuple[int, ...] | None = None  # those shown as red, green and blue
        self.is_behind = False  # the controls do not show the work yet; see `take_over_from`
        self.model: Given | None = None
        self.make_model: Given | None = None
        self.reports: dict[str, Any] = {}  # the Model view's latest, by their function's name
        self.notices = Notices(self.lock)
        self._watchers: dict[Topic, list[Callable[[], object]]] = defaultdict(list)
        self._datasets = datasets
        self._failures: dict[DataChoice, Exception] = {}
        self._followed = work.wanted, work.choice
        self._take_data(datasets.open(work.choice), work.choice)

    def watch(self, topic: Topic, callback: Callable[[], object]) -> None:
        self._watchers[topic].append(callback)

    def follow(self, topic: Topic, callback: Callable[[], object]) -> None:
        """Calls the callback now, and again after each change of the topic."""
        callback()
        self.watch(topic, callback)

    def changed(self, *topics: Topic) -> None:
        with tracer.paused(), self.lock:
            if self.is_behind:
                self.is_behind, topics = False, ("draft", "data")
            self.announce(*topics, "any", "shown")

    def announce(self, *topics: Topic) -> None:
        for topic in topics:
            for callback in self._watchers[topic]:
                callback()

    # The work. Whatever changes it is one step of the history.

    @property
    def work(self) -> Work:
        return self.history.state

    @property
    def pipeline(self) -> Pipeline:
        """The pipeline of the last valid draft."""
        return self.work.pipeline

    @property
    def step_types(self) -> StepTypes:
        return types_with(self.work.own_types)

    @property
    def faults(self) -> list[DraftFault]:
        """The draft's invalid settings, followed by the concerns about pipeline and data."""
        concerns = self.checks.concerns(self.pipeline, self.data)
        return self.impossibilities + placed(concerns, self.draft, self.step_types)

    def finish_checks(self) -> None:
        """Makes `faults` complete, by tracing now what the tracer has not got to yet."""
        with self.lock:
            self.checks.check_now(self.pipeline, self.data)
            for training in (True, False):
                # `stages` notes a fault of the pipeline. One of this sample alone does not count.
                with suppress(ExplorerError):
                    self.stages(Draw(self.draw.position, training=training), traced=True)
            self.changed()

    def draft_edited(self, slider: object = None, *topics: Topic) -> None:
        with self.lock:
            before = self.work
            typed = {name for name in SEED_AND_LOADER if self.draft[name] != before.draft[name]}
            work = replace(before, set_by_hand=before.set_by_hand | typed)
            self.history.record(work.with_draft(self.draft, self.step_types), slider)
            self._find_impossibilities()
            self.notices.dismiss()  # it is no longer about these settings
            self.changed(*topics)

    def _find_impossibilities(self) -> None:
        self.impossibilities = []
        try:
            Pipeline.from_dict(self.draft, steps=own_among(self.step_types))
        except ExplorerError as error:
            self.impossibilities = faults_of(self.draft, self.step_types, error)

    def use(self, pipeline: Pipeline) -> None:
        with self.lock:
            self.adopt(self.work.with_pipeline(pipeline))

    def rename(self, **names: str) -> None:
        """The keys that are typed without a pause undo as one."""
        with self.lock:
            work = replace(self.work, names=self.work.names._replace(**names))
            self.history.record(work, slider=self)
            self.notices.dismiss()  # a question about the old name
            self.changed()

    def take_over_from(self, other: Session) -> None:
        """Takes the work and data of another app, and draws nothing until the next change."""
        self.history.record(other.work)
        self.first, self.draft = other.first, copy_of(other.draft)
        self._datasets, self._failures = other._datasets, other._failures
        if self.data is not other.data:
            self._take_data(other.data, other.choice)
        self.choice, self._followed, self.is_behind = other.choice, other._followed, True
        if self.impossibilities or other.impossibilities:
            self._find_impossibilities()

    def choices_for(self, source: DataChoice) -> DataChoice:
        """That dataset as it was last read, whether it was opened here or by the cell."""
        return self.work.choices_for(self._datasets.as_known(source))

    def decisions_for(self, choice: DataChoice) -> list[Decision]:
        """What loading decided when it last read that dataset, whether or not it opened."""
        return self._datasets.decisions.get(choice, [])

    @property
    def has_cell_data(self) -> bool:
        return self._datasets.has_given

    def choose_data(self, wanted: DataChoice, afresh: bool = False) -> bool:
        """Returns whether the data opened. If not, it stays chosen and the old data stays open."""
        self.adopt(self.work.wanting(wanted), afresh)
        return self.data_failure is None

    def adopt(self, work: Work, afresh: bool = False) -> None:
        """Makes `work` the current state, as one step of the history, and opens its data."""
        with self.lock:
            is_new = afresh or work.wanted != self.work.wanted
            if is_new:
                candidates = dict.fromkeys([work.wanted, work.choice])
                opened = (
                    one for one in candidates if self._open(one, afresh and one == work.wanted)
                )
                work = replace(work, choice=next(opened, self.choice))
            self.history.record(work)
            self._follow_history(is_new)

    def undo(self) -> None:
        with self.lock, self.notices.showing_warnings():
            self.history.undo()
            self._follow_history()

    def redo(self) -> None:
        with self.lock, self.notices.showing_warnings():
            self.history.redo()
            self._follow_history()

    def _follow_history(self, has_new_data: bool = False) -> None:
        work = self.work
        if work.waiting:  # Undo can return to a time before a step was defined
            work = self.history.state = work.with_definitions(self.step_types)
        self.draft = copy_of(work.draft)
        self._find_impossibilities()
        self.notices.dismiss()
        if work.choice != self.choice:
            self._open(work.choice)
        followed, self._followed = self._followed, (work.wanted, work.choice)
        if has_new_data or followed != self._followed:
            self.changed("draft", "data")
        else:
            self.changed("draft")

    # The data

    @property
    def data_failure(self) -> Exception | None:
        """Why the data that is wanted is not the data that is open."""
        return None if self.work.wanted == self.choice else self._failures.get(self.work.wanted)

    def _open(self, choice: DataChoice, afresh: bool = False) -> bool:
        try:
            data = self._datasets.open(choice, afresh)
        except Exception as error:
            if afresh and choice == self.choice:  # no choice has changed: the files have
                raise
            self._failures[choice] = error
            return False
        if data is not self.data:
            is_same_source = choice.source == self.choice.source
            index = self.shown.records[self.draw.position].index if is_same_source else 0
            self._take_data(data, choice, index)
        self.choice = choice
        return True

    def _take_data(self, data: Dataset, choice: DataChoice, index: int = 0) -> None:
        self.data, self.choice = data, choice
        # A filter is only for looking: partners, scans and exports come from the whole.
        self.shown = data
        self.decoded = DecodedDataset(data)
        if data.value_range is None or max(self.bands or [0]) >= data.schema.planes[0].channels:
            self.bands = None
        self.draw = replace(self.draw, position=data.position_of_index(index) or 0)

    def replace_data(self, data: Dataset) -> None:
        """Takes the data that the same choices give now, which is no step of the history."""
        with self.lock:
            self._datasets.replace(self.choice, data)
            self._take_data(data, self.choice)
            self.changed("data")

    def filter(self, **conditions: Any) -> int:
        """Shows the samples that match, unless there are none. Returns their number."""
        matching = self.data.filter(**conditions)
        if len(matching):
            position = matching.position_of_index(self.shown.records[self.draw.position].index)
            self.shown = matching
            self.go(position=position or 0)
        return len(matching)

    # The picture

    @property
    def look(self) -> Look:
        shift = 0.5 if self.pipeline.keypoints_at == "centers" else 0.0
        return Look(self.decoded, self.bands, shift)

    def go(self, **changes: Any) -> None:
        draw = replace(self.draw, extreme=None, **changes)
        self.draw = replace(draw, position=draw.position % len(self.shown))
        self.changed()

    def go_to_index(self, index: int, **changes: Any) -> None:
        """Shows the sample with this `Sample.index`, and lifts a filter that hides it."""
        if self.shown.position_of_index(index) is None:
            self.shown = self.data
            self.changed("data")
        self.go(position=self.shown.position_of_index(index) or 0, **changes)

    def sample(self, position: int | None = None) -> Sample:
        position = self.draw.position if position is None else position
        if self.shown is not self.data:
            position = self.data.position_of_index(self.shown.records[position].index) or 0
        return self.decoded[position]

    def stages(
        self,
        draw: Draw | None = None,
        pipeline: Pipeline | None = None,
        strip: bool = False,
        traced: bool | None = None,
    ) -> list[Stage]:
        draw, pipeline = draw or self.draw, pipeline or self.pipeline
        try:
            return preview(
                pipeline,
                self.sample(draw.position),
                seed=self.pipeline.seed,
                epoch=draw.epoch,
                training=draw.training,
                data=self.decoded,
                extreme=draw.extreme,
                tile=draw.tile,
                strip=strip,
                traced=traced,
            )
        except TraceError as error:
            if pipeline.steps == self.pipeline.steps:
                self.checks.note_trace_error(self.pipeline, self.data, error)
            raise
