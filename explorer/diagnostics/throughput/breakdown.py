"""Where the time goes: from the accounts of op_times.py to shares by step, and a verdict.

A step may leave its work to a later one, which does both in one pass. Such steps share a part.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple

from explorer.steps.base import Effect, Step, walk
from explorer.steps.choosing import Sequence
from explorer.steps.geometry import Shrink
from explorer.steps.settings import settings_of
from explorer.steps.spec import PipelineSpec

READING, FINISHING = "Reading and decoding", "Finishing and batching"
CACHE = "Reading the cache"
# Below this, no one part is worth a remedy.
LEADING_SHARE = 0.3


class Part(NamedTuple):
    """One entry of the result: a step, or several that work in one pass, and its share of time."""

    name: str
    share: float
    kind: Literal["reading", "geometry", "steps", "finishing"]


class Line(NamedTuple):
    """A call in the recipe. The last has no step: it finishes the sample."""

    number: float
    step: type[Step] | None

    @property
    def is_geometric(self) -> bool:
        return self.step is not None and self.step.stage in ("geometry", "labels")

    @property
    def effect(self) -> Effect:
        return "pixels" if self.step is None else self.step.effect

    @property
    def holds_steps(self) -> bool:
        return self.step is not None and "steps" in settings_of(self.step)


FINISH = Line(float("inf"), None)


def _step_types(pipeline: PipelineSpec) -> list[type[Step]]:
    """Always includes `Sequence`, which a recipe also puts around steps that end at some epoch."""
    return [Sequence, *(type(step) for step in walk(pipeline.steps))]


def watched_functions(pipeline: PipelineSpec) -> list[str]:
    """Returns the names of the functions in `ops` that the pipeline's recipe calls."""
    steps = (one.function.__name__ for one in _step_types(pipeline))
    return sorted({"start_draws", "finish", *steps})


def _types_by_call(pipeline: PipelineSpec) -> dict[tuple[str, str], type[Step]]:
    types: dict[tuple[str, str], type[Step]] = {}
    for one in _step_types(pipeline):
        # The export renames a function of the user's whose name is taken.
        for own in [one.own.name, f"own_{one.own.name}"] if one.own else [""]:
            types[one.function.__name__, own] = one
    return types


class Ledger:
    """Adds up the seconds of each line of the recipe, and groups lines that share their work."""

    def __init__(self) -> None:
        self.seconds: dict[Line, float] = defaultdict(float)
        self.groups: dict[Line, frozenset[Line]] = {}
        self._have_worked: set[Line] = set()
        self.start_sample()

    def start_sample(self) -> None:
        self._waiting: list[Line] = []  # steps that have touched no pixel yet
        self._unfinished: list[Line] = []  # steps that have, and may have left more to a render

    def charge(self, seconds: float, *lines: Line) -> None:
        self.seconds[lines[0]] += seconds
        group = frozenset(lines).union(*(self.groups.get(line, ()) for line in lines))
        self.groups |= dict.fromkeys(group, group)

    def enter(self, line: Line, span: Mapping[str, Any]) -> None:
        (rendering, renders), (own, works) = span["rendering"], span["own"]
        # A view step may look at pixels to decide, but leaves them as they are.
        works = works and not (line.is_geometric and line.effect in ("view", "scale"))
        earlier = list(self._unfinished) if renders else []
        if renders or works:
            earlier += self._waiting
        # Geometric steps may share a resampling, and a change of colour may outlast a render.
        is_apart = not line.is_geometric and all(one.is_geometric for one in self._waiting)
        if earlier and renders and is_apart:
            self.charge(rendering, *earlier)
            self.charge(own, line)
        else:
            self.charge(rendering + own, line, *earlier)
        if renders or works:
            self.start_sample()
        if works:
            self._have_worked.add(line)
        if span["is_last"]:
            self._leave(line)

    def _leave(self, line: Line) -> None:
        has_worked = line in self._have_worked
        self._have_worked.discard(line)
        if line.step is None or line.holds_steps:
            return
        if has_worked:
            self._unfinished = [line] if line.is_geometric or line.step.takes("partner") else []
        elif line.step.stage == "output":
            self.charge(0, line, FINISH)
        else:
            self._waiting.append(line)


def _describe(group: frozenset[Line], share: float) -> Part:
    lines = sorted(group, key=lambda line: line.number)
    steps = [line.step for line in lines if line.step is not None]
    names = list(dict.fromkeys(step.__name__ for step in steps))
    if FINISH in group:
        name = " + ".join([*names, FINISHING.lower()]) if names else FINISHING
        is_alone = all(step.stage == "output" for step in steps)
        return Part(name, share, "finishing" if is_alone else "steps")
    is_geometric = all(line.is_geometric for line in lines)
    return Part(" + ".join(names), share, "geometry" if is_geometric else "steps")


def find_parts(profile: Mapping[str, Any], pipeline: PipelineSpec) -> list[Part]:
    """Returns the shares of time in the recipe's order; none if the profiler saw nothing."""
    types, ledger = _types_by_call(pipeline), Ledger()
    for span in profile["spans"]:
        step = types.get((span["function"], span["own_function"]))
        if span["function"] == "start_draws":  # the recipe is traced more than once
            ledger.start_sample()
        elif not (step is Shrink and pipeline.cache):  # which has done its work by now
            ledger.enter(FINISH if step is None else Line(span["line"], step), span)
    ledger.charge(profile["batching"], FINISH)
    if not profile["reading"]:
        return []
    total = profile["reading"] + sum(ledger.seconds.values())
    reading = Part(CACHE if pipeline.cache else READING, profile["reading"] / total, "reading")
    parts = {reading.name: reading}
    for group in sorted(set(ledger.groups.values()), key=lambda g: min(one.number for one in g)):
        part = _describe(group, sum(ledger.seconds[line] for line in group) / total)
        earlier = parts[part.name].share if part.name in parts else 0
        parts[part.name] = part._replace(share=earlier + part.share)
    return list(parts.values())


def _remedy(part: Part, pipeline: PipelineSpec, shrink_to: int | None) -> str:
    shrink = f"Shrink({shrink_to}) as the first step"
    if part.kind == "reading" and not pipeline.cache:
        return f"Turn the cache on, with {shrink}." if shrink_to else "Turn the cache on."
    if "Shrink" in part.name.split(" + ") and not pipeline.cache:
        return "Turn the cache on, which holds what Shrink has made."
    if part.kind in ("reading", "geometry") and shrink_to:
        return f"Add {shrink}" + ("." if pipeline.cache else ", and turn the cache on.")
    if part.kind == "reading":
        return "" if pipeline.cache == "memory" else 'The cache "memory" is faster, if it fits.'
    if part.kind == "geometry":
        return "Resampling takes less with a smaller output, and bilinear without antialiasing."
    if part.kind == "finishing":
        if pipeline.precision == "float32":
            return "A narrower precision, or a smaller output, leaves less to copy."
        return ""
    return "Apply it less often, or to a smaller image."


def give_verdict(parts: list[Part], pipeline: PipelineSpec, shrink_to: int | None) -> str:
    """Names the slowest part and its remedy. `shrink_to` is what `suggest_shrink` returned."""
    top = max(parts, key=lambda part: part.share)
    if top.share < LEADING_SHARE:
        return f"No part takes much of the time: the largest is {top.name}, with {top.share:.0%}."
    verb = "take" if top.name in (READING, FINISHING) or " + " in top.name else "takes"
    remedy = _remedy(top, pipeline, shrink_to)
    return f"{top.name} {verb} {top.share:.0%} of the time. {remedy}".strip()
