"""What has changed between two pipelines, in words."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any

from explorer.base.wording import some
from explorer.pipeline import Pipeline
from explorer.steps import Step
from explorer.steps.base import Steps
from explorer.steps.settings import settings_of


def _change(was: Any, now: Any) -> str:
    if not (isinstance(was, Mapping) and isinstance(now, Mapping)):
        return f"{was} → {now}"
    ids = [key for key in {**was, **now} if was.get(key) != now.get(key)]
    return some([f"of {key}: {was.get(key, 'none')} → {now.get(key, 'none')}" for key in ids], 3)


def _of_steps(old: Sequence[Step], new: Sequence[Step]) -> Iterator[str]:
    before, after = ({(type(s).__name__, s.key): s for s in steps} for steps in (old, new))
    yield from (f"{name} removed" for name, key in before if (name, key) not in after)
    for (name, key), step in after.items():
        if (name, key) not in before:
            yield f"{name} added"
            continue
        if type(before[name, key]) is not type(step):
            yield f"{name} defined again"
        for field, kind in settings_of(step).items():
            was, now = getattr(before[name, key], field, None), getattr(step, field)
            if isinstance(kind, Steps):
                yield from (f"in {name}, {change}" for change in _of_steps(was or (), now))
            elif was != now:
                yield f"{name} {field} {_change(was, now)}"
    if [key for key in before if key in after] != [key for key in after if key in before]:
        yield "steps reordered"


def setting_differences(old: Pipeline, new: Pipeline, unless: Collection[str] = ()) -> list[str]:
    was, now = old.settings(), new.settings()
    return [f"{n} {_change(was[n], now[n])}" for n in now if was[n] != now[n] and n not in unless]


def differences(old: Pipeline, new: Pipeline) -> list[str]:
    return [*_of_steps(old.steps, new.steps), *setting_differences(old, new)]
