"""Prints CONFIG and augment(): the calls that `running.py` makes, as a person would write them."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from itertools import groupby
from typing import Any

from explorer.engine.running import RENDERED_STAGES
from explorer.steps.base import Step, Steps
from explorer.steps.settings import settings_of
from explorer.steps.spec import PipelineSpec

WIDTH = 88
INDENT = "    "

# AutoGraph has nothing to convert here, and would take seconds to find that out.
SIGNATURE = '''@tf.autograph.experimental.do_not_convert
def augment(sample, *, seed, epoch, index, training=True):
    """Augments one sample; equal seed, epoch and index give equal draws.

    `sample` is a dict with `image` (HxWx3, 0-255) and, where there are any, `boxes`
    (Nx4 xyxy in pixels), `labels`, `mask` (HxW) and `label`. So is the result.
    """'''


class Code(str):
    """Text that is printed as it is, not as a string literal."""


def literal(value: Any) -> str:
    """A value on one line. Text always becomes a string literal, whatever it holds."""
    if isinstance(value, Code):
        return value
    if isinstance(value, str):
        text = ascii(value)
        return f'"{text[1:-1]}"' if '"' not in value and "'" not in value else text
    if isinstance(value, dict | list | tuple):
        opening, items, closing = _parts(value)
        lone = "," if isinstance(value, tuple) and len(value) == 1 else ""
        return f"{opening}{', '.join(lead + literal(item) for lead, item in items)}{lone}{closing}"
    return repr(value)


def _parts(value: dict[Any, Any] | Sequence[Any]) -> tuple[str, list[tuple[str, Any]], str]:
    if isinstance(value, dict):
        return "{", [(f"{literal(key)}: ", item) for key, item in value.items()], "}"
    opening, closing = "[]" if isinstance(value, list) else "()"
    return opening, [("", item) for item in value], closing


def _bracketed(opening: str, items: list[tuple[str, Any]], closing: str, depth: int) -> list[str]:
    """On one line if that fits, else an item a line; an inner dict fills its lines."""
    margin = INDENT * depth
    texts = [lead + literal(item) for lead, item in items]
    if len(line := f"{margin}{opening}{', '.join(texts)}{closing}") <= WIDTH:
        return [line]
    is_table = opening.endswith("{") and depth > 0
    body: list[str] = []
    for text, (lead, item) in zip(texts, items, strict=True):
        if is_table and body and len(line := f"{body[-1]} {text},") <= WIDTH:
            body[-1] = line
        else:
            body += wrapped(lead, item, ",", depth + 1)
    return [margin + opening, *body, margin + closing]


def wrapped(lead: str, value: Any, tail: str = "", depth: int = 0) -> list[str]:
    if isinstance(value, Call):
        return _bracketed(f"{lead}{value.function}(", value.items, f"){tail}", depth)
    if isinstance(value, dict | list | tuple) and len(value) > (type(value) is tuple):
        opening, items, closing = _parts(value)
        return _bracketed(lead + opening, items, closing + tail, depth)
    return [f"{INDENT * depth}{lead}{literal(value)}{tail}"]


class Call:
    def __init__(self, function: str, *positional: Any, **named: Any) -> None:
        self.function = function
        self.items = [("", item) for item in positional]
        self.items += [(f"{name}=", item) for name, item in named.items()]

    def __repr__(self) -> str:
        return f"{self.function}({', '.join(lead + literal(item) for lead, item in self.items)})"


def _step_call(step: Step, state: str, draws: str, partner: str | None = None) -> Call:
    own = f"{draws}.of({literal(step.key)})"
    parameters = inspect.signature(step.function).parameters
    named = {}
    for name, value in step.arguments().items():
        if isinstance(settings_of(step)[name], Steps):
            named[name] = _inner_steps(value, own)
        elif value != parameters[name].default:
            named[name] = value
    leading = [Code(state)] + [Code(own)] * step.takes("draws")
    if partner:
        leading.append(Code(f"partners(sample, {partner})"))
    return Call(step.function.__name__, *leading, **named)


def _inner_steps(steps: Sequence[Step], draws: str) -> list[Call]:
    calls = [_step_call(step, "picture", draws) for step in steps if step.enabled]
    for call in calls:
        call.function = f"lambda picture: {call.function}"
    return calls


def _run(steps: Sequence[Step], rendered: bool, depth: int, partner: str | None) -> list[str]:
    """Lines for steps in a row, of which only the first may mix."""
    lines = []
    for (is_rendered, when), group in groupby(
        steps, lambda step: (step.stage in RENDERED_STAGES, step.when)
    ):
        if is_rendered and not rendered:
            lines.append(f"{INDENT * depth}picture = render(scene)")
            rendered = True
        if when != "always":
            lines.append(f"{INDENT * depth}if {'training' if when == 'train' else 'not training'}:")
        state = "picture" if rendered else "scene"
        for step in group:
            call = _step_call(step, state, "draws", partner if step.takes("partner") else None)
            lines += wrapped(f"{state} = ", call, depth=depth + (when != "always"))
    return lines


def augment_source(pipeline: PipelineSpec, **facts: int) -> str:
    """`facts` are what open_scene must know of the data."""
    lines = [SIGNATURE, f"{INDENT}draws = start_draws(seed, epoch, index, training)"]
    # A mixing step starts a new run: its partners have to pass all the runs before it.
    runs: list[list[Step]] = [[]]
    for step in pipeline.active_steps:
        if step.takes("partner"):
            runs.append([])
        runs[-1].append(step)
    start: Call = Call("open_scene", Code("sample"), Code("CONFIG"), **facts)
    rendered, earlier = False, None
    for number, run in enumerate(runs):
        mixer = runs[number + 1][0] if number + 1 < len(runs) else None
        depth = 1 if mixer is None else 2
        body = wrapped("picture = " if rendered else "scene = ", start, depth=depth)
        body += _run(run, rendered, depth, earlier)
        rendered = rendered or any(step.stage in RENDERED_STAGES for step in run)
        state = "picture" if rendered else "scene"
        if not rendered and (mixer is None or mixer.stage in RENDERED_STAGES):
            state, rendered = "render(scene)", True
        if mixer is None:
            lines += [*body, f"{INDENT}return finish({state})"]
        else:
            earlier = f"before_{mixer.function.__name__}" + (f"_{number + 1}" if number else "")
            lines += ["", f"{INDENT}def {earlier}(sample, draws):", *body]
            lines += [f"{INDENT * 2}return {state}"] + [""] * (number + 2 == len(runs))
            start = Call(earlier, Code("sample"), Code("draws"))
    return "\n".join(lines)


def config_source(pipeline: PipelineSpec) -> str:
    return "\n".join(wrapped("CONFIG = ", pipeline.to_dict()))
