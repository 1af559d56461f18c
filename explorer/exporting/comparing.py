"""Checks whether an export's augment() still has the steps of its CONFIG, without running it."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Iterator
from typing import Any, NamedTuple

from explorer.engine.plan import Plan, make_plan
from explorer.exporting.printing import draws_source
from explorer.steps.migrations import migrate_step
from explorer.steps.spec import PipelineSpec

# Calls that are no steps, and so are not in CONFIG.
_NOT_STEPS = (
    "start_draws",
    "open_scene",
    "render",
    "finish",
    "tile_draws",
    "pair_up",
    "with_partners",
)
_GUARDS = {"training": "train", "not training": "eval"}


class WrittenStep(NamedTuple):
    """One call in augment()."""

    function: str
    draws: str | None  # the expression, if it is given any
    when: str
    arguments: dict[str, Any]  # steps within it are a list of WrittenStep


def differs_from_config(module: ast.Module, pipeline: PipelineSpec, version: int) -> bool:
    """`version` is that of the module's CONFIG. Its calls are migrated as its CONFIG was."""
    functions = [node for node in module.body if isinstance(node, ast.FunctionDef)]
    body = [line for function in functions if function.name == "augment" for line in function.body]
    try:
        written = list(_read_lines(body, "always"))
    except ValueError:  # something that no release prints
        return True
    return not _matches(written, make_plan(pipeline.steps), version, "draws")


def _matches(written: list[WrittenStep], plan: Plan, version: int, outer_draws: str) -> bool:
    if len(written) != len(plan):
        return False
    for step, call in zip(written, plan, strict=True):
        function = call.step_type.function
        # Whether draws are repeatable follows from `when`, which is compared itself.
        draws = ast.unparse(ast.parse(draws_source(call._replace(when="always"), outer_draws)))
        if (step.function, step.when) != (function.__name__, call.when):
            return False
        if step.draws is not None and step.draws.replace(".repeatable()", "") != draws:
            return False
        parameters = inspect.signature(function).parameters.values()
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        found = defaults | migrate_step(call.step_type.__name__, step.arguments, version)
        wanted = defaults | call.arguments
        # It follows from the steps within, and recipes that had no need of it do not say it.
        found["in_floats"] = wanted["in_floats"] = False
        if found.keys() != wanted.keys():
            return False
        for name, value in wanted.items():
            if isinstance(value, list) and isinstance(found[name], list):
                if not _matches(found[name], value, version, draws):
                    return False
            elif found[name] != value:
                return False
    return True


def _read_lines(lines: list[ast.stmt], when: str) -> Iterator[WrittenStep]:
    for line in lines:
        if isinstance(line, ast.FunctionDef):
            yield from _read_lines(line.body, when)
        elif isinstance(line, ast.If) and ast.unparse(line.test) in _GUARDS and not line.orelse:
            yield from _read_lines(line.body, _GUARDS[ast.unparse(line.test)])
        elif not isinstance(line, ast.Assign | ast.Return | ast.Expr):
            raise ValueError(line)
        elif not isinstance(line.value, ast.Name | ast.Constant):
            yield from _read_call(line.value, when)


def _read_call(call: ast.expr | None, when: str) -> Iterator[WrittenStep]:
    if not isinstance(call, ast.Call):
        raise ValueError(call)
    name = ast.unparse(call.func).removeprefix("ops.")
    if call.args and isinstance(call.args[0], ast.Call):
        yield from _read_call(call.args[0], when)
    if name in _NOT_STEPS or name.startswith("before_"):
        return
    draws = next((text for text in map(ast.unparse, call.args) if text.startswith("draws")), None)
    arguments = {str(word.arg): _read_value(word.value) for word in call.keywords}
    yield WrittenStep(name, draws, when, arguments)


def _read_value(value: ast.expr) -> Any:
    if isinstance(value, ast.List):
        calls = [item.body if isinstance(item, ast.Lambda) else item for item in value.elts]
        return [step for call in calls for step in _read_call(call, "always")]
    return ast.literal_eval(value)
