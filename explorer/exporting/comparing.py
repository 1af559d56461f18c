"""Whether a stored augment() still does what its CONFIG says, whichever release printed it."""

from __future__ import annotations

import ast
import inspect
from collections.abc import Iterator
from typing import Any

from explorer.engine.plan import Plan, make_plan
from explorer.exporting.printing import draws_source
from explorer.runtime import ops
from explorer.steps.spec import PipelineSpec

# Calls that any release prints around the steps.
_PLUMBING = ("start_draws", "open_scene", "render", "finish")
_GUARDS = {"training": "train", "not training": "eval"}
# A step as it is written: function, its draws, when it runs, and arguments.
Written = tuple[str, str | None, str, dict[str, Any]]


def differs_from_config(module: ast.Module, pipeline: PipelineSpec) -> bool:
    functions = [node for node in module.body if isinstance(node, ast.FunctionDef)]
    body = [line for function in functions if function.name == "augment" for line in function.body]
    try:
        return list(_read_lines(body, "always")) != _planned(make_plan(pipeline.steps))
    except ValueError:  # something that no release prints
        return True


def _written(function: str, draws: str | None, when: str, arguments: dict[str, Any]) -> Written:
    if not callable(getattr(ops, function, None)):
        raise ValueError(function)
    parameters = inspect.signature(getattr(ops, function)).parameters.values()
    arguments = {p.name: p.default for p in parameters if p.default is not p.empty} | arguments
    if function == "resize_shorter" and arguments["largest"] is None:
        draws = None  # it draws nothing, and version 1 passed it none
    return function, draws, when, arguments


def _planned(plan: Plan, outer: str | None = None) -> list[Written]:
    steps = []
    for call in plan:
        name, draws = call.step_type.function.__name__, draws_source(call, outer or "draws")
        values = {
            argument: _planned(value, draws) if isinstance(value, list) else value
            for argument, value in call.arguments.items()
        }
        drawn = ast.unparse(ast.parse(draws)) if call.step_type.takes("draws") else None
        steps.append(_written(name, drawn, "always" if outer else call.when, values))
    return steps


def _read_lines(lines: list[ast.stmt], when: str) -> Iterator[Written]:
    for line in lines:
        if isinstance(line, ast.FunctionDef):
            yield from _read_lines(line.body, when)
        elif isinstance(line, ast.If) and ast.unparse(line.test) in _GUARDS and not line.orelse:
            yield from _read_lines(line.body, _GUARDS[ast.unparse(line.test)])
        elif not isinstance(line, ast.Assign | ast.Return | ast.Expr):
            raise ValueError(line)
        elif not isinstance(line.value, ast.Name | ast.Constant):
            yield from _read_call(line.value, when)


def _read_call(call: ast.expr | None, when: str) -> Iterator[Written]:
    if not isinstance(call, ast.Call):
        raise ValueError(call)
    name = ast.unparse(call.func).removeprefix("ops.")
    if call.args and isinstance(call.args[0], ast.Call):
        yield from _read_call(call.args[0], when)
    if name in _PLUMBING or name.startswith("before_"):
        return
    draws = next((text for text in map(ast.unparse, call.args) if text.startswith("draws")), None)
    arguments = {str(word.arg): _read_value(word.value) for word in call.keywords}
    yield _written(name, draws, when, arguments)


def _read_value(value: ast.expr) -> Any:
    if isinstance(value, ast.List):
        calls = [item.body if isinstance(item, ast.Lambda) else item for item in value.elts]
        return [step for call in calls for step in _read_call(call, "always")]
    return ast.literal_eval(value)
