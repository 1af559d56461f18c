"""Copies the user's own functions into an export, with the imports that they use."""

from __future__ import annotations

import ast
import builtins
import inspect
import re
import sys
import warnings
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from explorer.base.errors import ExplorerError, ExplorerWarning
from explorer.base.python_source import free_names
from explorer.engine.plan import Plan, walk_plan
from explorer.exporting.copying import Import
from explorer.steps.base import STEP_TYPES
from explorer.steps.own_function import OwnFunction

# What an installation of TensorFlow brings along.
_AT_HAND = {*sys.stdlib_module_names, "keras", "numpy", "tensorflow"}


class OwnCode(NamedTuple):
    names: dict[type, str]  # of each step's function in the export
    imports: dict[str, Import]
    sources: list[str]


def copy_own_code(plan: Plan, imported: dict[str, Import], defined: Collection[str]) -> OwnCode:
    """Returns the source of the plan's own steps. `imported` and `defined` names are taken."""
    code = OwnCode({}, {}, [])
    types = dict.fromkeys(call.step_type for call in walk_plan(plan))
    for step_type in [kind for kind in types if kind not in STEP_TYPES.values()]:
        own = step_type.own
        if own is None:
            raise ExplorerError(
                f"{step_type.__name__} is a subclass of Step, whose code cannot be exported. Write "
                "it as a function with @ex.image_step or @ex.warp_step."
            )
        source = _without_our_decorator(own)
        for name, origin in _imports(own, ast.parse(source).body[0]):
            if name in defined or {**imported, **code.imports}.get(name, origin) != origin:
                raise ExplorerError(
                    f"{own.name} uses the name {name}, which means something else in the export. "
                    "Import it under another name, or inside the function."
                )
            code.imports[name] = origin
        code.sources.append(source)
        code.names[step_type] = own.name
    for place, (step_type, name) in enumerate(code.names.items()):
        if name in {*defined, *imported, *code.imports, *vars(builtins)}:
            code.names[step_type] = f"own_{name}"
            code.sources[place] = re.sub(r"(?m)^def ", "def own_", code.sources[place], count=1)
    return code


def _without_our_decorator(own: OwnFunction) -> str:
    if own.source is None or own.definition is None:
        raise ExplorerError(
            f"Python has no source for {own.name}, so it cannot be exported. Define it with def, "
            "in a notebook cell or a file."
        )
    lines, decorators = own.source.splitlines(), own.definition.decorator_list
    starts = [decorator.lineno for decorator in decorators] + [own.definition.lineno]
    # Our decorator returns a class, so it is the outermost one, unless it was called by hand.
    return "\n".join(lines[starts[bool(decorators) and _is_ours(own, decorators[0])] - 1 :])


def _is_ours(own: OwnFunction, decorator: ast.expr) -> bool:
    called = decorator.func if isinstance(decorator, ast.Call) else decorator
    name = ast.unparse(called).rpartition(".")[2]
    home = getattr(own.outside_values().get(name), "__module__", "")
    return name in ("image_step", "warp_step") or home.startswith("explorer.")


def _imports(own: OwnFunction, definition: ast.AST) -> Iterator[tuple[str, Import]]:
    values, refused = own.outside_values(), []
    for name in sorted(free_names(definition)):
        if name in values and values[name] is vars(builtins).get(name, own):
            continue
        if (origin := _origin(values.get(name), own)) is None:
            refused.append(name)
            continue
        if (package := origin.module.partition(".")[0]) not in _AT_HAND:
            warnings.warn(
                f"{own.name} uses {package}, so the export needs that as well as TensorFlow.",
                ExplorerWarning,
                stacklevel=2,
            )
        yield name, origin
    if refused:
        raise ExplorerError(
            f"{own.name} takes {', '.join(refused)} from outside, and an export copies only the "
            f"function and its imports. Define {'them' if refused[1:] else 'it'} inside "
            f"{own.name}, or make a parameter of each; write a constant such as pi as math.pi."
        )


def _origin(value: Any, own: OwnFunction) -> Import | None:
    """Returns how to import a module, or a module's function or class; None for anything else."""
    if inspect.ismodule(value):
        origin = Import(value.__name__, None)
    else:
        module, member = getattr(value, "__module__", None), getattr(value, "__name__", "")
        module = module or ("numpy" if type(value).__module__ == "numpy" else "")
        if not callable(value) or getattr(sys.modules.get(module), member, None) is not value:
            return None
        origin = Import(module, member)
    is_near = origin.module in ("__main__", own.function.__module__)
    return None if is_near or origin.module.partition(".")[0] == "explorer" else origin
