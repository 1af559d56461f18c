"""All that the user has chosen, as one value: what Undo returns to, and what is kept."""

from __future__ import annotations

from dataclasses import dataclass, replace

from explorer.pipeline import Pipeline
from explorer.ui.state.drafts import Draft, StepTypes, draft_of, own_types_in
from explorer.ui.state.origin import Origin


@dataclass(frozen=True)
class Work:
    """`draft` and `wanted` are the user's last input; `pipeline` and `origin` the last valid."""

    draft: Draft  # never changed in place
    pipeline: Pipeline
    wanted: Origin
    origin: Origin
    own_types: StepTypes  # the definitions of the user's steps that the draft means
    preset: str | None = None  # the one that the pipeline started from

    @classmethod
    def of(cls, pipeline: Pipeline, origin: Origin, preset: str | None = None) -> Work:
        return cls(draft_of(pipeline), pipeline, origin, origin, own_types_in(pipeline), preset)

    def with_pipeline(self, pipeline: Pipeline) -> Work:
        return replace(
            self, draft=draft_of(pipeline), pipeline=pipeline, own_types=own_types_in(pipeline)
        )
