"""What the reports of `sensitivity` and `trials` share."""

from __future__ import annotations

import json
import math
from dataclasses import dataclass, replace
from typing import Any

from explorer.data.dataset import Dataset
from explorer.diagnostics.plotted import PlottedReport
from explorer.steps.spec import PipelineSpec

SCHEMA_VERSION = 1
_NO_BEARING: dict[str, Any] = {"cache": None, "prefetch": None, "parallelism": None}
_NO_BEARING |= {"layout": "dict", "geometry": False, "flags": False}


@dataclass(frozen=True, repr=False, eq=False, kw_only=True)
class ModelReport(PlottedReport):
    pipeline: PipelineSpec
    data: Dataset
    metric: str  # its name
    samples: int  # how many were scored
    at_chance: bool
    failures: dict[str, str]  # what could not be finished, and why
    progress: float  # from 0 to 1
    seconds_left: float | None  # None until there is an estimate

    @property
    def done(self) -> bool:
        return self.progress >= 1

    def is_current(self, pipeline: PipelineSpec, data: Dataset) -> bool:
        """False once the data is another object, or the pipeline would give other scores."""
        ours, theirs = (
            replace(one, steps=one.active_steps, **_NO_BEARING) for one in (self.pipeline, pipeline)
        )
        return data is self.data and ours == theirs

    @property
    def sentence(self) -> str:
        raise NotImplementedError

    def _entries(self) -> dict[str, Any]:
        raise NotImplementedError

    def _notes(self) -> list[str]:
        notes = [f"{name} failed. {why}" for name, why in self.failures.items()]
        return notes if self.done else [*notes, f"Only {self.progress:.0%} of the work is done."]

    def to_json(self) -> str:
        """An interval that is unknown is null."""
        shared = ("metric", "samples", "at_chance", "done", "failures")
        entries = {"schema_version": SCHEMA_VERSION, **{n: getattr(self, n) for n in shared}}
        entries |= {"pipeline": self.pipeline.to_dict(), **self._entries()}
        return json.dumps(_finite(entries), indent=2, allow_nan=False)


def _finite(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _finite(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_finite(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
