"""What one app is working on. Panels change it, and are told when it has changed."""

from __future__ import annotations

import threading
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from explorer import bundled, presets
from explorer.base.errors import ExplorerError
from explorer.data.dataset import Dataset
from explorer.data.sample import Sample
from explorer.engine.preview import Stage, preview
from explorer.pipeline import Pipeline
from explorer.readers.loading import load
from explorer.ui.decoded import DecodedDataset, position_of
from explorer.ui.history import History
from explorer.ui.notices import Notices

# "draft" was replaced as a whole; "data" was opened or filtered; "any" follows every change.
Topic = Literal["draft", "data", "any"]


@dataclass(frozen=True)
class Origin:
    """How to load the data again. With neither a sample set nor a path, the notebook gave it."""

    sample_set: str | None = None
    path: str | None = None
    format: str | None = None
    box_format: str | None = None

    def load(self) -> Dataset:
        source = self.path or bundled.sample_data(self.sample_set)
        return load(source, format=self.format, box_format=self.box_format)


def sample_origin(preset: str | None) -> Origin:
    return Origin(sample_set=bundled.sample_data(preset).name)


@dataclass(frozen=True)
class Draw:
    """Which picture is meant. The seed is the pipeline's."""

    position: int = 0  # in the filtered data
    epoch: int = 0
    training: bool = True
    extreme: float | None = None


class Work(NamedTuple):
    """A state to undo to. A preset changes the sample data too, so that comes back with it."""

    pipeline: Pipeline
    sample_set: str | None


class Session:
    def __init__(self, data: Dataset, origin: Origin, pipeline: Pipeline) -> None:
        self.notices = Notices()
        self.history = History(Work(pipeline, origin.sample_set))
        # The controls' values, as Pipeline.to_dict has them. They may be impossible for a while.
        self.draft = pipeline.to_dict()
        self.draft_problem = ""
        self.draw = Draw()
        # JupyterLab runs widget callbacks in one thread and cells in another.
        self.lock = threading.RLock()
        self._watchers: dict[Topic, list[Callable[[], object]]] = defaultdict(list)
        self._take_data(data, origin)

    def watch(self, topic: Topic, callback: Callable[[], object]) -> None:
        self._watchers[topic].append(callback)

    def changed(self, *topics: Topic) -> None:
        with self.lock:
            for topic in (*topics, "any"):
                for callback in self._watchers[topic]:  # type: ignore[index]
                    callback()

    # The pipeline

    @property
    def pipeline(self) -> Pipeline:
        """The last draft that was possible."""
        return self.history.state.pipeline

    def draft_edited(self, control: object = None) -> None:
        try:
            pipeline = Pipeline.from_dict(self.draft)
        except ExplorerError as error:
            self.draft_problem = str(error)
        else:
            self.draft_problem = ""
            self.history.record(Work(pipeline, self.origin.sample_set), control)
        self.notices.dismiss()  # "Wrote pipeline.py" is no longer about these settings
        self.changed()

    def use(self, pipeline: Pipeline, sample_set: str | None = None) -> None:
        self.history.record(Work(pipeline, sample_set or self.origin.sample_set))
        self._follow_history()

    def use_preset(self, name: str) -> None:
        self.use(presets.preset(name), self.origin.sample_set and sample_origin(name).sample_set)

    def undo(self) -> None:
        if not self.draft_problem:  # otherwise the impossible edit is the one to take back
            self.history.undo()
        self._follow_history()

    def redo(self) -> None:
        self.history.redo()
        self._follow_history()

    def _follow_history(self) -> None:
        self.draft, self.draft_problem = self.pipeline.to_dict(), ""
        self.notices.dismiss()
        wanted = self.history.state.sample_set
        if wanted and self.origin.sample_set not in (None, wanted):
            origin = Origin(sample_set=wanted)
            self._take_data(origin.load(), origin)
            self.changed("draft", "data")
        else:
            self.changed("draft")

    # The data

    def _take_data(self, data: Dataset, origin: Origin) -> None:
        if not len(data):
            raise ExplorerError("The data has no samples. Open other data, or leave a filter out.")
        self.data, self.origin = data, origin
        # A filter is only for looking: partners, scans and exports come from the whole.
        self.shown = data
        self.decoded = DecodedDataset(data)
        self.draw = replace(self.draw, position=0)

    def open(self, data: Dataset, origin: Origin) -> None:
        self._take_data(data, origin)
        self.history.state = Work(self.pipeline, origin.sample_set)
        self.changed("data")

    def read_boxes_as(self, box_format: str) -> None:
        index = self.shown.records[self.draw.position].index
        origin = replace(self.origin, box_format=box_format)
        self._take_data(self.data.with_box_format(box_format), origin)
        self.draw = replace(self.draw, position=position_of(self.data, index) or 0)
        self.changed("data")

    def filter(self, **conditions: Any) -> int:
        """Shows the samples that match, unless there are none. Returns their number."""
        matching = self.data.filter(**conditions)
        if len(matching):
            position = position_of(matching, self.shown.records[self.draw.position].index)
            self.shown = matching
            self.go(position=position or 0)
        return len(matching)

    # The picture

    def go(self, **changes: Any) -> None:
        draw = replace(self.draw, extreme=None, **changes)
        self.draw = replace(draw, position=draw.position % len(self.shown))
        self.changed()

    def go_to_index(self, index: int, **changes: Any) -> None:
        """Shows the sample with this `Sample.index`, and lifts a filter that hides it."""
        if position_of(self.shown, index) is None:
            self.shown = self.data
            self.changed("data")
        self.go(position=position_of(self.shown, index) or 0, **changes)

    def sample(self, position: int | None = None) -> Sample:
        position = self.draw.position if position is None else position
        if self.shown is not self.data:
            position = position_of(self.data, self.shown.records[position].index) or 0
        return self.decoded[position]

    def stages(
        self, draw: Draw | None = None, pipeline: Pipeline | None = None, strip: bool = False
    ) -> list[Stage]:
        draw = draw or self.draw
        return preview(
            pipeline or self.pipeline,
            self.sample(draw.position),
            seed=self.pipeline.seed,
            epoch=draw.epoch,
            training=draw.training,
            data=self.decoded,
            extreme=draw.extreme,
            strip=strip,
        )
