"""What is being audited, and the global state that it is built and run under."""

from __future__ import annotations

import inspect
import logging
import random
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from explorer.base.errors import ExplorerError
from explorer.base.quiet import tf

POLICIES = ("float32", "mixed_float16", "mixed_bfloat16")


def is_layer(thing: Any) -> bool:
    return isinstance(thing, tf.keras.layers.Layer)


def parameters_of(function: Callable[..., Any]) -> dict[str, inspect.Parameter]:
    """The named parameters; none where Python cannot tell."""
    try:
        found = inspect.signature(function).parameters
    except (TypeError, ValueError):
        return {}
    return {name: p for name, p in found.items() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


@dataclass(frozen=True, eq=False)
class Subject:
    """`make` gives the layer or function; `built` says that it is the same layer every time."""

    make: Callable[[], Any]
    built: bool
    policies: tuple[str, ...]
    name: str
    example: Any


def subject_of(make_layer: Any) -> Subject:
    if not callable(make_layer):
        raise ExplorerError(
            f"make_layer is {make_layer!r}. Give a Keras layer, a map function, or a function "
            "without arguments that returns one."
        )
    is_factory = not is_layer(make_layer) and all(
        p.default is not p.empty for p in parameters_of(make_layer).values()
    )
    make = make_layer if is_factory else lambda: make_layer
    with environment("float32", seed=0):
        try:
            example, again = make(), make()
        except Exception as error:
            raise ExplorerError(
                f"make_layer() raised {type(error).__name__}: {error}. It must take no arguments "
                "and return the layer or map function."
            ) from error
    if not callable(example):
        raise ExplorerError(
            f"make_layer() returned {example!r}. Return one Keras layer, model or map function."
        )
    if is_layer(example) and example is again:
        names = [layer.dtype_policy.name for layer in layers_in(example)]
        policy = next((name for name in names if name != "float32"), "float32")
        return Subject(make, True, (policy,), type(example).__name__, example)
    named = example.func if isinstance(example, partial) else example
    name = getattr(named, "__name__", type(named).__name__)
    return Subject(make, False, POLICIES, "a function" if name == "<lambda>" else name, example)


def layers_in(thing: Any, depth: int = 4) -> list[Any]:
    """The Keras layers in a layer, or that a function refers to."""
    if is_layer(thing):
        return list(thing._flatten_layers())
    held: list[Any] = []
    if isinstance(thing, list | tuple):
        held = list(thing[:100])
    elif isinstance(thing, partial):
        held = [thing.func, *thing.args, *thing.keywords.values()]
    elif inspect.ismethod(thing):
        held = [thing.__self__]
    elif inspect.isfunction(thing):
        with suppress(ValueError):  # a closure cell that is still empty
            scope = inspect.getclosurevars(thing)
            held = [*scope.nonlocals.values(), *scope.globals.values(), thing.__defaults__]
    elif callable(thing) and not inspect.isclass(thing):
        held = list(getattr(thing, "__dict__", {}).values())
    found = [layer for part in held if depth for layer in layers_in(part, depth - 1)]
    return list({id(layer): layer for layer in found}.values())


def global_seed() -> int | None:
    return tf.compat.v1.random.get_seed(None)[0]


@contextmanager
def environment(policy: str, seed: int | None) -> Iterator[None]:
    """Sets the global policy and seeds, and puts back what was there, whatever happens."""
    precision, logger = tf.keras.mixed_precision, tf.get_logger()
    old_policy, old_level, old_seed = precision.global_policy(), logger.level, global_seed()
    old_python, old_numpy = random.getstate(), np.random.get_state()
    try:
        logger.setLevel(logging.ERROR)  # Keras 2 warns about every mixed policy on a CPU
        precision.set_global_policy(policy)
        tf.random.set_seed(seed)
        random.seed(seed)
        np.random.seed(seed)
        yield
    finally:
        precision.set_global_policy(old_policy)
        tf.random.set_seed(old_seed)
        random.setstate(old_python)
        np.random.set_state(old_numpy)
        logger.setLevel(old_level)
