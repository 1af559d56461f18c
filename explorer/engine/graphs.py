"""Graphs whose numbers are inputs, kept by their structure, so that no slider retraces."""

from __future__ import annotations

import inspect
import threading
import zlib
from collections import OrderedDict
from collections.abc import Callable, Hashable
from itertools import count
from typing import Any, Generic, TypeVar

import numpy as np

from explorer.base.quiet import tf
from explorer.engine.plan import Call, Plan, walk_plan

GRAPHS_KEPT = 24
Graph = TypeVar("Graph")


def swap_numbers(value: Any, swap: Callable[[float], Any]) -> Any:
    """A plan, or a list of settings, with each number swapped. Tables stay as they are."""
    if isinstance(value, Call):
        arguments = {name: swap_numbers(item, swap) for name, item in value.arguments.items()}
        return value._replace(
            arguments=arguments, until_epoch=swap_numbers(value.until_epoch, swap)
        )
    if isinstance(value, list | tuple):
        return type(value)(swap_numbers(item, swap) for item in value)
    return swap(value) if isinstance(value, int | float) and not isinstance(value, bool) else value


def numbers_of(value: Any) -> np.ndarray:
    numbers: list[float] = []
    swap_numbers(value, numbers.append)
    return np.array(numbers, np.float64)


def with_inputs(value: Any, numbers: tf.Tensor) -> Any:
    """`value`, taking its numbers from a tensor that is fed with `numbers_of`."""
    places = count()
    return swap_numbers(value, lambda _: tf.gather(numbers, next(places)))


def _state_of(value: Any) -> Hashable:
    if isinstance(value, np.ndarray):
        return value.shape, zlib.crc32(value.tobytes())
    return id(value) if inspect.ismodule(value) or callable(value) else repr(value)


def structure_of(plan: Plan, *more: Any) -> tuple[Any, ...]:
    """All but the numbers. A graph also freezes the variables that an own step reads."""
    types = tuple(call.step_type for call in walk_plan(plan))
    outside = [kind.own.outside_values() for kind in types if kind.own is not None]
    states = tuple(_state_of(value) for values in outside for value in values.values())
    return repr(swap_numbers([plan, *more], lambda _: 0)), types, states


class GraphCache(Generic[Graph]):
    def __init__(self) -> None:
        self._graphs: OrderedDict[Hashable, Graph] = OrderedDict()
        self._lock = threading.Lock()
        self.traces = 0

    def get(self, key: Hashable, trace: Callable[[], Graph]) -> Graph:
        with self._lock:
            if key not in self._graphs:
                self._graphs[key] = trace()
                self.traces += 1
                if len(self._graphs) > GRAPHS_KEPT:
                    self._graphs.popitem(last=False)
            self._graphs.move_to_end(key)
            return self._graphs[key]
