"""Makes the runtime calls that a pipeline names. `export/printing.py` prints the same calls."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from explorer.base.quiet import tf
from explorer.runtime.core.draws import Draws
from explorer.runtime.core.render import render
from explorer.runtime.core.scene import Picture, Scene, open_scene
from explorer.runtime.ops.mixing import partners
from explorer.steps.base import Step, Steps
from explorer.steps.settings import settings_of

RENDERED_STAGES = ("colour", "output")


class Call(NamedTuple):
    """A step, cut down to what decides its part of a graph."""

    step_type: type[Step]
    key: str
    arguments: dict[str, Any]  # steps within the step are a list of calls


def _as_call(step: Step) -> Call:
    arguments = step.arguments()
    for name, kind in settings_of(step).items():
        if isinstance(kind, Steps):
            arguments[name] = [_as_call(inner) for inner in arguments[name] if inner.enabled]
    return Call(type(step), str(step.key), arguments)


def calls_of(steps: Sequence[Step], training: bool) -> list[Call]:
    return [_as_call(step) for step in steps if step.runs(training)]


def with_numbers(value: Any, swap: Callable[[float], Any]) -> Any:
    """Calls, arguments or settings with each number swapped. Tables stay as they are."""
    if isinstance(value, Call):
        arguments = {name: with_numbers(item, swap) for name, item in value.arguments.items()}
        return value._replace(arguments=arguments)
    if isinstance(value, list | tuple):
        return type(value)(with_numbers(item, swap) for item in value)
    return swap(value) if isinstance(value, int | float) and not isinstance(value, bool) else value


def elements_of(vector: tf.Tensor) -> Iterator[tf.Tensor]:
    position = 0
    while True:
        yield tf.gather(vector, position)
        position += 1


def as_picture(state: Scene | Picture) -> Picture:
    return render(state) if isinstance(state, Scene) else state


def _call(call: Call, draws: Draws, state: Any, *partner: Any) -> Any:
    own = draws.of(call.key)
    arguments = {
        name: [partial(_call, inner, own) for inner in value] if isinstance(value, list) else value
        for name, value in call.arguments.items()
    }
    leading = [own] if call.step_type.takes("draws") else []
    return call.step_type.function(state, *leading, *partner, **arguments)


def states(
    calls: Sequence[Call],
    config: Mapping[str, Any],
    class_count: int,
    sample: Mapping[str, Any],
    draws: Draws,
) -> Iterator[Scene | Picture]:
    """The sample as opened, and then after each call."""

    def up_to(position: int, rendered: bool) -> Callable[..., Any]:
        def earlier_steps(other: Mapping[str, Any], own_draws: Draws) -> Any:
            *_, last = states(calls[:position], config, class_count, other, own_draws)
            return as_picture(last) if rendered else last

        return earlier_steps

    state: Any = open_scene(sample, config, class_count=class_count)
    yield state
    for position, call in enumerate(calls):
        rendered = call.step_type.stage in RENDERED_STAGES
        mixes = call.step_type.takes("partner")
        partner = [partners(sample, up_to(position, rendered))] if mixes else []
        state = _call(call, draws, as_picture(state) if rendered else state, *partner)
        yield state
