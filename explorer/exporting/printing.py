"""Prints a plan as augment(): the calls that `engine/plan.py` makes, a line for each step."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from itertools import groupby

from explorer.data.dataset import Dataset
from explorer.engine.plan import Call, Plan, find_pairing, known_of_data, make_plan
from explorer.exporting.literals import INDENT, CallCode, Code, literal, wrap_value
from explorer.steps.spec import PipelineSpec

# AutoGraph has nothing to convert here, and would take seconds to find that out.
SIGNATURE = '''@tf.autograph.experimental.do_not_convert
def augment(sample, *, seed, epoch, index, training=True):
    """Augments one sample; equal seed, epoch and index give equal draws.

    `sample` is a dict with `image` (HxWx3, 0-255) and, where there are any, `boxes`
    (Nx4 xyxy in pixels), `labels`, `mask` (HxW) and `label`. So is the result.
    """'''


def draws_source(call: Call, outer: str) -> str:
    """The expression for a call's draws, given that for the draws of the step around it."""
    own = f"{outer}.of({literal(call.key)})" if call.key else outer
    if call.when == "eval":
        own += ".repeatable()"
    return own if call.until_epoch is None else f"{own}.until({call.until_epoch})"


class RecipePrinter:
    """`prefix` stands before the runtime's names; `own_names` has those of the user's functions."""

    def __init__(self, prefix: str, own_names: Mapping[type, str]) -> None:
        self.prefix, self.own_names = prefix, own_names

    def augment(self, pipeline: PipelineSpec, data: Dataset | None) -> str:
        plan, known = make_plan(pipeline.steps), known_of_data(pipeline, data)
        known |= {"training": Code("training"), "index": Code("index")}
        lines = [
            SIGNATURE,
            f"{INDENT}draws = {self.prefix}start_draws(seed, epoch, index, training)",
        ]
        # A mixing step starts a new run: its partners have to pass all the runs before it.
        runs: list[Plan] = [[]]
        for call in plan:
            if call.mixes:
                runs.append([])
            runs[-1].append(call)
        start = CallCode(f"{self.prefix}open_scene", Code("sample"), Code("CONFIG"), **known)
        pairing = find_pairing(plan)
        for number, run in enumerate(runs[:-1]):
            body = [*self._start(start, runs[:number], 2), *self._steps(run, 2)]
            mixer = runs[number + 1][0].step_type.function.__name__
            earlier = f"before_{mixer}" + (f"_{number + 1}" if number else "")
            lines += ["", f"{INDENT}def {earlier}(sample, draws):", *body]
            lines.append(f"{INDENT * 2}return scene")
            pairs = sum(map(len, runs[: number + 1])) == pairing
            function = f"{self.prefix}{'pair_up' if pairs else 'with_partners'}"
            start = CallCode(function, Code("sample"), Code("draws"), Code(earlier))
        if len(runs) > 1:
            lines.append("")
        lines += self._start(start, runs[:-1], 1)
        lines += [*self._steps(runs[-1], 1), f"{INDENT}return {self.prefix}finish(scene)"]
        return "\n".join(lines)

    def _start(self, start: CallCode, earlier_runs: list[Plan], depth: int) -> list[str]:
        lines = wrap_value("scene, partner = " if earlier_runs else "scene = ", start, depth=depth)
        if any(call.cuts_tiles for run in earlier_runs for call in run):
            lines.append(self._tile_draws(depth))
        return lines

    def _tile_draws(self, depth: int) -> str:
        return f"{INDENT * depth}draws = {self.prefix}tile_draws(draws, scene)"

    def _steps(self, run: Plan, depth: int) -> list[str]:
        lines = []
        for when, calls in groupby(run, lambda call: call.when):
            if when != "always":
                lines.append(f"{INDENT * depth}if {'' if when == 'train' else 'not '}training:")
            for call in calls:
                code = self._call(call, "draws")
                inner = depth if when == "always" else depth + 1
                lines += wrap_value("scene = ", code, depth=inner)
                if call.cuts_tiles:
                    lines.append(self._tile_draws(inner))
        return lines

    def _call(self, call: Call, draws: str, lead: str = "") -> CallCode:
        step_type, own = call.step_type, draws_source(call, draws)
        leading = ["scene", own] if step_type.takes("draws") else ["scene"]
        if step_type.takes("partner"):
            leading.append("partner")
        if step_type in self.own_names:
            leading.append(self.own_names[step_type])
        parameters = inspect.signature(step_type.function).parameters
        named = {}
        for name, value in call.arguments.items():
            if isinstance(value, list):
                named[name] = [self._call(inner, own, "lambda scene: ") for inner in value]
            elif name not in parameters or value != parameters[name].default:
                named[name] = value
        function = f"{lead}{self.prefix}{step_type.function.__name__}"
        return CallCode(function, *map(Code, leading), **named)
