"""A draft is a pipeline as its controls hold it: JSON values, which may be impossible."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import Any, NamedTuple

from explorer.base.errors import ExplorerError
from explorer.pipeline import Pipeline
from explorer.steps import STEP_TYPES, Step
from explorer.steps.base import Steps, step_from_dict
from explorer.steps.settings import clean_value, defaults_of, settings_of

Draft = dict[str, Any]  # of a pipeline, or of a step within it

# Pipeline lists the settings of one sample, the seed, and the loader's.
_NAMES = list(settings_of(Pipeline))
OUTPUT_SETTINGS = _NAMES[: _NAMES.index("seed")]
LOADER_SETTINGS = _NAMES[_NAMES.index("seed") + 1 :]


class DraftFault(NamedTuple):
    words: str
    owner: Draft  # the very dict that holds the setting
    setting: str | None = None  # None where it lies between settings


def copy_of(draft: Draft) -> Draft:
    return dict(json.loads(json.dumps(draft)))


def type_of(step: Draft) -> type[Step]:
    return STEP_TYPES[step["type"]]


def inner_lists(step: Draft) -> list[str]:
    """The names of a step's settings that are lists of steps."""
    return [name for name, kind in settings_of(type_of(step)).items() if isinstance(kind, Steps)]


def steps_within(steps: list[Draft]) -> Iterator[Draft]:
    """Every step at any depth, each after those that it holds."""
    for step in steps:
        for name in inner_lists(step):
            yield from steps_within(step.get(name, []))
        yield step


def value_in(draft: Draft, owner: type, name: str) -> Any:
    """JSON leaves some settings out while they are at their default."""
    return draft[name] if name in draft else defaults_of(owner)[name]


def _unfit_settings(draft: Draft, owner: type) -> Iterator[DraftFault]:
    for name, kind in settings_of(owner).items():
        if name in draft and not isinstance(kind, Steps):
            try:
                clean_value(owner.__name__, name, kind, draft[name])
            except ExplorerError as error:
                yield DraftFault(str(error), draft, name)


def faults_of(draft: Draft, refusal: ExplorerError) -> list[DraftFault]:
    """Where the reasons lie for which a draft was refused."""
    faults = list(_unfit_settings(draft, Pipeline))
    for step in steps_within(draft["steps"]):
        found = list(_unfit_settings(step, type_of(step)))
        try:
            step_from_dict(step)
        except ExplorerError as error:
            if not found and all(str(error) != fault.words for fault in faults):
                found = [DraftFault(str(error), step)]
        faults += found
    # What is left lies between a step and the rest, and starts with the step's name.
    named = (step for step in draft["steps"] if str(refusal).startswith(f"{step['type']}:"))
    return faults or [DraftFault(str(refusal), next(named, draft))]
