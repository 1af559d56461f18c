"""A draft is a pipeline as its controls hold it: JSON values, which may be invalid."""

from __future__ import annotations

import json
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from explorer.base.errors import ExplorerError
from explorer.engine.concerns import Concern
from explorer.pipeline import Pipeline
from explorer.steps import STEP_TYPES, Step
from explorer.steps.base import OWN_STEP_TYPES, Steps, as_dict, step_from_dict, walk
from explorer.steps.settings import clean_value, settings_of

Draft = dict[str, Any]  # of a pipeline, or of a step within it
StepTypes = Mapping[str, type[Step]]

# Pipeline lists the settings of one sample, the seed, and the loader's.
_NAMES = list(settings_of(Pipeline))
OUTPUT_SETTINGS = _NAMES[: _NAMES.index("seed")]
LOADER_SETTINGS = _NAMES[_NAMES.index("seed") + 1 :]
SEED_AND_LOADER = ["seed", *LOADER_SETTINGS]


class DraftFault(NamedTuple):
    words: str
    owner: Draft  # the very dict that holds the setting
    setting: str | None = None  # None where it lies between settings
    is_fatal: bool = True  # nothing can be exported with it


def copy_of(draft: Draft) -> Draft:
    return dict(json.loads(json.dumps(draft)))


def draft_of(value: Pipeline | Step) -> Draft:
    return copy_of(as_dict(value))


def own_types_in(pipeline: Pipeline) -> StepTypes:
    types = {type(step).__name__: type(step) for step in walk(pipeline.steps)}
    return {name: one for name, one in types.items() if STEP_TYPES.get(name) is not one}


def types_with(own: StepTypes) -> StepTypes:
    """Every step that can be named. Of two definitions, the one in `own` counts."""
    return {**STEP_TYPES, **OWN_STEP_TYPES, **own}


def own_among(types: StepTypes) -> list[type[Step]]:
    return [one for name, one in types.items() if STEP_TYPES.get(name) is not one]


def steps_within(steps: list[Draft], types: StepTypes) -> Iterator[Draft]:
    """Every step at any depth, each after those that it holds."""
    for step in steps:
        for name, kind in settings_of(types[step["type"]]).items():
            if isinstance(kind, Steps):
                yield from steps_within(step.get(name, []), types)
        yield step


def _unfit_settings(draft: Draft, owner: type) -> Iterator[DraftFault]:
    for name, kind in settings_of(owner).items():
        if name in draft and not isinstance(kind, Steps):
            try:
                clean_value(owner.__name__, name, kind, draft[name])
            except ExplorerError as error:
                yield DraftFault(str(error), draft, name)


def faults_of(draft: Draft, types: StepTypes, refusal: ExplorerError) -> list[DraftFault]:
    """Finds the steps and settings that made `Pipeline.from_dict` refuse the draft."""
    faults = list(_unfit_settings(draft, Pipeline))
    for step in steps_within(draft["steps"], types):
        found = list(_unfit_settings(step, types[step["type"]]))
        try:
            step_from_dict(step, own_among(types))
        except ExplorerError as error:
            if not found and all(str(error) != fault.words for fault in faults):
                found = [DraftFault(str(error), step)]
        faults += found
    # What is left lies between a step and the rest, and starts with the step's name.
    named = (step for step in draft["steps"] if str(refusal).startswith(f"{step['type']}:"))
    return faults or [DraftFault(str(refusal), next(named, draft))]


def placed(concerns: Sequence[Concern], draft: Draft, types: StepTypes) -> list[DraftFault]:
    """Attaches each concern to its step in the draft. Those of removed steps are left out."""
    steps = [*steps_within(draft["steps"], types), *draft["steps"]]  # outer keys win
    owners = {**{step["key"]: step for step in steps}, None: draft}
    return [
        DraftFault(one.message, owners[one.step_key], one.setting, one.is_fatal)
        for one in concerns
        if one.step_key in owners
    ]
