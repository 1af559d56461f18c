"""What is being audited, and the global state that it is built and run under."""

from __future__ import annotations

import inspect
import logging
import random
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from explorer.base.errors import ExplorerError
from explorer.base.quiet import tf
from explorer.diagnostics.audit.albumentations import Composed, is_compose

POLICIES = ("float32", "mixed_float16", "mixed_bfloat16")
# Parameters that the audit fills itself.
SUPPLIED_PARAMETERS = ("epoch", "index", "seed", "training")
# What the user's code may raise. A script's `sys.exit()` must not pass for the audit's verdict.
USER_ERRORS = (Exception, SystemExit)


def is_layer(thing: Any) -> bool:
    return isinstance(thing, tf.keras.layers.Layer)


def parameters_of(function: Any) -> dict[str, inspect.Parameter]:
    """Returns the function's named parameters; none if Python cannot tell."""
    try:
        found = inspect.signature(function.call if is_layer(function) else function).parameters
    except (TypeError, ValueError):
        return {}
    return {name: p for name, p in found.items() if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)}


def name_of(thing: Any) -> str:
    named = thing.func if isinstance(thing, partial) else thing
    name = getattr(named, "__name__", type(named).__name__)
    return {"<lambda>": "a function", "list": "the stages", "tuple": "the stages"}.get(name, name)


def stages_of(thing: Any) -> list[Any]:
    """Returns the functions or layers of a list, Sequential or Compose; else an empty list."""
    if isinstance(thing, Composed):
        return list(thing.compose.transforms)
    chained = (tf.keras.Sequential, getattr(tf.keras.layers, "Pipeline", tf.keras.Sequential))
    if isinstance(thing, chained):
        return list(thing.layers)
    return list(thing) if isinstance(thing, list | tuple) else []


@dataclass(frozen=True, eq=False)
class Subject:
    """What is being audited.

    `make` returns the layer, function or list, and `example` is one result of it. `built` is true
    for a layer that was passed ready-made, and so cannot be rebuilt under another policy.
    """

    make: Callable[[], Any]
    built: bool
    policies: tuple[str, ...]
    name: str
    example: Any

    @property
    def eager(self) -> bool:
        return isinstance(self.example, Composed)

    @property
    def first_stage(self) -> Any:
        return self.example[0] if isinstance(self.example, list | tuple) else self.example

    def declared(self) -> dict[str, Any]:
        """Returns the arguments of `audit` that follow from the layers' or Compose's settings."""
        if self.eager:
            return dict(self.example.declared())
        formats = (getattr(layer, "bounding_box_format", None) for layer in layers_in(self.example))
        return {"box_format": next((name.lower() for name in formats if name), None)}

    def up_to(self, count: int) -> Subject:
        """Returns the subject with only its first `count` stages."""
        if self.eager:
            return replace(self, make=lambda: Composed(self.example.compose, count))
        return replace(self, make=lambda: stages_of(self.make())[:count])


def _can_run(thing: Any) -> bool:
    return callable(thing) or (bool(stages_of(thing)) and all(map(callable, thing)))


def subject_of(make_layer: Any) -> Subject:
    if not _can_run(make_layer):
        raise ExplorerError(
            f"make_layer is {make_layer!r}. Give a Keras layer, a map function, a list of them, "
            "or a function without arguments that returns one."
        )
    if type(make_layer).__module__.startswith("albumentations") and not is_compose(make_layer):
        raise ExplorerError(f"make_layer is a {name_of(make_layer)}. Put it in a Compose.")
    is_ready = is_layer(make_layer) or is_compose(make_layer) or not callable(make_layer)
    is_factory = not is_ready and all(
        p.default is not p.empty for p in parameters_of(make_layer).values()
    )
    make = make_layer if is_factory else lambda: make_layer
    with environment("float32", seed=0):
        try:
            example, again = make(), make()
        except USER_ERRORS as error:
            raise ExplorerError(
                f"make_layer() raised {type(error).__name__}: {error}. It must take no arguments "
                "and return the layer or map function."
            ) from error
    if not _can_run(example):
        raise ExplorerError(
            f"make_layer() returned {example!r}. Return one Keras layer, model or map function."
        )
    name = name_of(example)
    if is_compose(example):
        return Subject(partial(Composed, example), False, POLICIES[:1], name, Composed(example))
    if is_layer(example) and example is again:
        names = [layer.dtype_policy.name for layer in layers_in(example)]
        policy = next((name for name in names if name != "float32"), "float32")
        return Subject(make, True, (policy,), name, example)
    return Subject(make, False, POLICIES, name, example)


def layers_in(thing: Any) -> list[Any]:
    """Returns the Keras layers within a layer, or those that a function refers to."""
    found: dict[int, Any] = {}
    _collect_layers(thing, 4, found)
    return list(found.values())


def _collect_layers(thing: Any, depth: int, found: dict[int, Any]) -> None:
    held: list[Any] = []
    if is_layer(thing):
        if id(thing) not in found:
            found[id(thing)] = thing
            held, depth = list(vars(thing).values()), 2  # its attributes, and lists of layers
    elif isinstance(thing, Mapping):
        held = list(thing.values())[:100]
    elif isinstance(thing, list | tuple):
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
    for part in held if depth else ():
        _collect_layers(part, depth - 1, found)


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
