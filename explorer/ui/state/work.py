"""All that the user has chosen, as one value: what Undo returns to, and what is kept."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from explorer.base.errors import ExplorerError
from explorer.pipeline import Pipeline
from explorer.ui.state.data_choice import DataChoice
from explorer.ui.state.drafts import (
    Draft,
    StepTypes,
    copy_of,
    draft_of,
    own_among,
    own_types_in,
    steps_within,
    types_with,
)
from explorer.ui.state.waiting import (
    Waiting,
    WaitingStep,
    find_holder,
    fitted_to,
    undefined_names,
    with_waiting,
)


class FileNames(NamedTuple):
    """What the Export panel writes to."""

    export: str = "my_pipeline"
    pipeline: str = "pipeline.json"


def _possible_part(draft: Draft, types: StepTypes) -> Pipeline:
    """The pipeline of a draft, without the steps that are impossible with these definitions."""
    own = own_among(types)
    with suppress(ExplorerError):
        return Pipeline.from_dict(draft, steps=own)
    pipeline = Pipeline.from_dict({**draft, "steps": []})
    for step in draft["steps"]:
        with suppress(ExplorerError):
            steps = [*pipeline.to_dict()["steps"], step]
            pipeline = Pipeline.from_dict({**draft, "steps": steps}, steps=own)
    return pipeline


@dataclass(frozen=True)
class Work:
    """`draft` and `wanted` are the user's last input; `pipeline` and `choice` the last valid."""

    draft: Draft  # never changed in place
    pipeline: Pipeline
    wanted: DataChoice
    choice: DataChoice
    own_types: StepTypes  # the definitions of the user's steps that the draft means
    preset: str | None = None  # the one that the pipeline started from
    other_data: tuple[DataChoice, ...] = ()  # the choices for datasets that were open before
    waiting: Waiting = ()  # what the draft lacks until an own step is defined
    names: FileNames = field(default_factory=FileNames)
    # The pipeline's settings that the user has set, even if to the value that a preset has.
    set_by_hand: frozenset[str] = field(default=frozenset(), compare=False)

    @classmethod
    def of(cls, pipeline: Pipeline, choice: DataChoice, preset: str | None = None) -> Work:
        return cls(draft_of(pipeline), pipeline, choice, choice, own_types_in(pipeline), preset)

    # The pipeline

    def with_pipeline(self, pipeline: Pipeline, kept: Collection[str] = ()) -> Work:
        """Takes another pipeline. The settings in `kept` stay as typed, even if impossible."""
        typed = {name: self.draft[name] for name in kept}
        for name in kept:
            with suppress(ExplorerError):
                pipeline = replace(pipeline, **{name: getattr(self.pipeline, name)})
        work = replace(
            self, pipeline=pipeline, waiting=(), set_by_hand=self.set_by_hand.intersection(kept)
        )
        return work.with_draft({**draft_of(pipeline), **typed}, types_with(own_types_in(pipeline)))

    def with_draft(self, draft: Draft, types: StepTypes) -> Work:
        """Takes another draft, and its pipeline if it is possible."""
        named = {step["type"] for step in steps_within(draft["steps"], types)}
        own = {one.__name__: one for one in own_among(types) if one.__name__ in named}
        waiting = tuple(one for one in self.waiting if find_holder(draft, one.within) is not None)
        work = replace(self, own_types=own, waiting=waiting)
        try:
            pipeline = Pipeline.from_dict(draft, steps=own.values())
        except ExplorerError:
            return replace(work, draft=copy_of(draft))
        return replace(work, draft=draft_of(pipeline), pipeline=pipeline)

    def whole_drafts(self) -> tuple[Draft, Draft]:
        """The draft and the last possible one, each with what is waiting put back."""
        possible = draft_of(self.pipeline)
        return with_waiting(self.draft, self.waiting), with_waiting(possible, self.waiting)

    def with_whole_drafts(self, draft: Draft, possible: Draft, types: StepTypes) -> Work:
        """Takes as much of them as these definitions allow. The rest waits."""
        draft, waiting = fitted_to(draft, types)
        pipeline = _possible_part(fitted_to(possible, types)[0], types)
        return replace(self, pipeline=pipeline, waiting=waiting).with_draft(draft, types)

    def with_definitions(self, types: StepTypes) -> Work:
        return self.with_whole_drafts(*self.whole_drafts(), types)

    def with_tuning_of(self, other: Work) -> Work:
        """Takes the other's pipeline, and keeps its own data and names."""
        return replace(
            other,
            wanted=self.wanted,
            choice=self.choice,
            other_data=self.other_data,
            names=self.names,
        )

    @property
    def undefined_steps(self) -> list[str]:
        steps = [one.step for one in self.waiting if isinstance(one, WaitingStep)]
        types = types_with(self.own_types)
        return sorted({name for step in steps for name in undefined_names(step, types)})

    # The data

    def wanting(self, wanted: DataChoice) -> Work:
        """Chooses data, and puts by the choices for the dataset that it leaves."""
        others = tuple(
            one
            for one in (*self.other_data, self.wanted)
            if one.source != wanted.source and one != one.source
        )
        return replace(self, wanted=wanted, other_data=others)

    def choices_for(self, source: DataChoice) -> DataChoice:
        """That dataset as the user last chose to read it."""
        return next(
            (one for one in (self.wanted, *self.other_data) if one.source == source), source
        )
