"""Work that needs a definition of the user's own step which the kernel does not have just now."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from explorer.steps.base import Steps
from explorer.steps.settings import settings_of
from explorer.ui.state.drafts import Draft, StepTypes, copy_of, draft_of


class WaitingStep(NamedTuple):
    """A step that is not defined, or one that holds only such steps."""

    within: tuple[str, ...]  # the keys of the steps that hold it, outermost first
    after: list[str]  # the keys of the steps before it
    step: Draft
    weight: Any  # within a OneOf that has weights


class WaitingSettings(NamedTuple):
    """The values of settings that a step's definition no longer has."""

    within: tuple[str, ...]  # ends with the step's own key
    step_name: str
    values: dict[str, Any]


Waiting = tuple[WaitingStep | WaitingSettings, ...]


def _inner(step: Draft, types: StepTypes) -> list[Draft]:
    holds_steps = isinstance(settings_of(types[step["type"]]).get("steps"), Steps)
    return step.get("steps", []) if holds_steps else []


def undefined_names(step: Draft, types: StepTypes) -> list[str]:
    """The undefined steps that keep `step` waiting. There are none if any part of it can run."""
    if step["type"] not in types:
        return [step["type"]]
    found = [undefined_names(inner, types) for inner in _inner(step, types)]
    return [name for names in found for name in names] if all(found) else []


def _set_aside(
    holder: Draft, within: tuple[str, ...], types: StepTypes
) -> Iterator[WaitingStep | WaitingSettings]:
    steps, weights = list(holder["steps"]), _weights(holder)
    stay = [at for at, step in enumerate(steps) if not undefined_names(step, types)]
    holder["steps"] = [steps[at] for at in stay]
    if weights is not None:
        holder["weights"] = [weights[at] for at in stay]
    for at, step in enumerate(steps):
        if at not in stay:
            earlier = [one["key"] for one in steps[:at]]
            yield WaitingStep(within, earlier, step, weights[at] if weights else None)
            continue
        example, place = draft_of(types[step["type"]].example()), (*within, step["key"])
        if gone := {name: step.pop(name) for name in list(step) if name not in example}:
            yield WaitingSettings(place, step["type"], gone)
        step |= {name: value for name, value in example.items() if name not in step}
        if _inner(step, types):
            yield from _set_aside(step, place, types)


def _weights(holder: Draft) -> list[Any] | None:
    weights = holder.get("weights")
    return weights if isinstance(weights, list) and len(weights) == len(holder["steps"]) else None


def fitted_to(draft: Draft, types: StepTypes) -> tuple[Draft, Waiting]:
    """Returns a copy that has only these types' steps and settings, and what had to be left out."""
    draft = copy_of(draft)
    return draft, tuple(_set_aside(draft, (), types))


def find_holder(draft: Draft, within: Sequence[str]) -> Draft | None:
    """The step that these keys lead to, or the draft itself. None if the user has removed it."""
    for key in within:
        inner = [step for step in draft.get("steps", []) if step["key"] == key]
        if not inner:
            return None
        draft = inner[0]
    return draft


def with_waiting(draft: Draft, waiting: Waiting) -> Draft:
    """The reverse of `fitted_to`, also for a draft that has been edited since."""
    draft = copy_of(draft)
    for one in waiting:
        if (holder := find_holder(draft, one.within)) is None:
            continue
        if isinstance(one, WaitingSettings):
            holder |= one.values
            continue
        keys, step = [step["key"] for step in holder["steps"]], copy_of(one.step)
        while step["key"] in keys:
            step["key"] += "_2"
        place = max((at for at, key in enumerate(keys, 1) if key in one.after), default=0)
        if (weights := _weights(holder)) is not None:
            weights.insert(place, 1.0 if one.weight is None else one.weight)
        holder["steps"].insert(place, step)
    return draft


def describe_waiting_settings(waiting: Waiting) -> list[str]:
    return [
        f"{one.step_name} no longer has the setting {name}, which was {value!r}."
        for one in waiting
        if isinstance(one, WaitingSettings)
        for name, value in one.values.items()
    ]
