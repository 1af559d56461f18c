"""`image_step` and `warp_step`, which make a step of the user's own function."""

from __future__ import annotations

import inspect
import math
import types
from collections.abc import Callable, Mapping
from dataclasses import MISSING, dataclass
from typing import Any

from explorer.base.errors import ExplorerError
from explorer.runtime.ops import own
from explorer.steps.base import Step, runs_in
from explorer.steps.own_function import OwnFunction
from explorer.steps.settings import Scalar, Span, clean_value, setting, share

_RESERVED = {*dir(Step), *Step.__annotations__, "probability", "type"}
_Range = tuple[float, float]


def image_step(function: Callable[..., Any] | None = None, /, **ranges: _Range) -> Any:
    """Makes a step of `function(image, seed, ...)`, which changes pixel values.

    image: float32 HxWxC from 0 to 255, in and out. seed: a pair for TensorFlow's stateless ops.
    Each range becomes a setting with a slider, and reaches the function as a float32 tensor.
    """
    kind = {"function": own.image_step, "stage": "colour"}
    return _decorate(function, ranges, "image", kind)


def warp_step(function: Callable[..., Any] | None = None, /, **ranges: _Range) -> Any:
    """Makes a step of `function(size, seed, ...)`, which says where everything moves.

    size: float32 (height, width). It returns a 3x3 matrix from (x, y, 1), on pixel edges, to the
    result. The canvas keeps its size. `seed` and the ranges are as for `image_step`.
    """
    kind = {"function": own.warp_step, "stage": "geometry", "effect": "warp"}
    return _decorate(function, ranges, "size", kind)


def _decorate(
    function: Any, ranges: Mapping[str, _Range], first: str, kind: dict[str, Any]
) -> type[Step] | Callable[[Any], Any]:
    if function is None:
        return lambda function: _decorate(function, ranges, first, kind)
    if not inspect.isfunction(inspect.unwrap(function)):
        raise ExplorerError(f"{function!r:.60} is not a function. Write one with def.")
    fields = _fields(function, ranges, first)
    fields["probability"] = setting(share("How often the step happens"), 1.0, kw_only=True)
    fields["when"] = runs_in("train")
    fields["when"].kw_only = True
    namespace = {
        **fields,
        "__annotations__": dict.fromkeys(fields, Any),
        "__module__": function.__module__,
        "__doc__": (inspect.getdoc(function) or "A step of your own.").partition("\n")[0],
        "own": OwnFunction(function),
    }
    name = function.__name__ if function.__name__.isidentifier() else "unnamed"
    made = types.new_class(name, (Step,), kind, lambda body: body.update(namespace))
    return dataclass(frozen=True)(made)


def _fields(function: Any, ranges: Mapping[str, _Range], first: str) -> dict[str, Any]:
    owner, parameters = function.__name__, list(inspect.signature(function).parameters.values())
    further = {parameter.name: parameter for parameter in parameters[2:]}
    if len(parameters) < 2 or ranges.keys() & {parameter.name for parameter in parameters[:2]}:
        raise ExplorerError(f"{owner} must take {first} and seed first: def {owner}({first}, seed)")
    for name in ranges:
        if name not in further:
            raise ExplorerError(f"{owner} has no parameter {name}. Add it, or drop its range.")
        if name in _RESERVED:
            raise ExplorerError(f"{owner}: every step has a {name} already. Rename the parameter.")
    fields = {}
    for name, parameter in further.items():
        default = MISSING if parameter.default is parameter.empty else parameter.default
        if name in ranges:
            slider = _slider(owner, name, ranges[name])
            default = default if default is MISSING else clean_value(owner, name, slider, default)
            fields[name] = setting(
                slider, default, kw_only=parameter.kind is parameter.KEYWORD_ONLY
            )
        elif default is MISSING and parameter.kind.name not in ("VAR_POSITIONAL", "VAR_KEYWORD"):
            raise ExplorerError(
                f"{owner}: {name} would get no value. Give it a default, or a range such as "
                f"{name}=(0.0, 1.0) in the decorator."
            )
    return fields


def _slider(owner: str, name: str, limits: Any) -> Scalar:
    low, high = clean_value(owner, f"the range of {name}", Span(""), limits)
    if low == high:
        raise ExplorerError(f"{owner}: the range of {name} is {limits!r}. Give (low, high).")
    step = 10 ** math.floor(math.log10((high - low) / 40))
    words = name.replace("_", " ").capitalize()
    return Scalar(words, low, high, (low, high), step, example=(low + high) / 2)
