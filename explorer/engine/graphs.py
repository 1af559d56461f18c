"""Caches graphs by a pipeline's structure. Its numbers are inputs, so that no slider retraces."""

from __future__ import annotations

import inspect
import threading
import zlib
from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count
from typing import Any, Generic, TypeVar

import numpy as np

from explorer.base.errors import ExplorerError
from explorer.base.quiet import tf
from explorer.engine.plan import Call, Plan, walk_plan
from explorer.engine.tracer import request_trace

GRAPHS_KEPT = 24
COUNTS_KEPT = 64
Graph = TypeVar("Graph")


def swap_numbers(value: Any, swap: Callable[[float], Any]) -> Any:
    """Returns a plan, or a list of settings, with `swap` applied to each number outside a dict."""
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
    """Returns `value` with each number read from a tensor, in the order of `numbers_of`."""
    places = count()
    return swap_numbers(value, lambda _: tf.gather(numbers, next(places)))


def _state_of(value: Any) -> Hashable:
    if isinstance(value, np.ndarray):
        return value.shape, zlib.crc32(value.tobytes())
    return id(value) if inspect.ismodule(value) or callable(value) else repr(value)


def structure_of(plan: Plan, *more: Any) -> tuple[Any, ...]:
    """Returns a cache key: the plan without its numbers, and the variables that own steps read."""
    types = tuple(call.step_type for call in walk_plan(plan))
    outside = [kind.own.outside_values() for kind in types if kind.own is not None]
    states = tuple(_state_of(value) for values in outside for value in values.values())
    return repr(swap_numbers([plan, *more], lambda _: 0)), types, states


class TraceError(ExplorerError):
    """A fault of the pipeline that shows whatever the sample and the numbers are."""

    def __init__(self, message: str, step_key: str | None = None) -> None:
        super().__init__(message)
        self.step_key = step_key


@dataclass
class _Entry(Generic[Graph]):
    graph: Graph | None = None
    fault: tuple[str, str | None] | None = None  # the arguments of a TraceError
    eager_runs: int = 0
    tracing: threading.Lock = field(default_factory=threading.Lock)


class GraphCache(Generic[Graph]):
    """Keeps the graphs that were used last, and the TraceError of those that cannot be traced."""

    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, _Entry[Graph]] = OrderedDict()
        self._lock = threading.Lock()
        self.traces = 0

    def get(self, key: Hashable, trace: Callable[[], Graph]) -> Graph:
        """Traces in this thread, if the graph is missing."""
        entry = self._entry(key)
        with entry.tracing:
            if entry.graph is None:
                entry.graph = trace()
                self.traces += 1
        return entry.graph

    def get_if_ready(
        self,
        key: Hashable,
        trace: Callable[[], Graph],
        warm_up: Callable[[Graph], object],
        eager_runs: int,
    ) -> Graph | None:
        """Returns None while the caller should run eagerly.

        In an app, the tracer's thread makes the graph and gives it its first, slow run with
        `warm_up`. Elsewhere it is traced here, once it has been asked for `eager_runs` times.
        """
        entry = self._entry(key)
        if entry.fault is not None:
            raise TraceError(*entry.fault)
        if entry.graph is not None:
            return entry.graph

        def prepare() -> bool:
            try:
                graph = trace()
            except Exception as error:
                entry.fault = str(error), getattr(error, "step_key", None)
                return False
            # What fails on one sample is reported when that sample is shown.
            with suppress(Exception):
                warm_up(graph)
            entry.graph = graph
            self.traces += 1
            return True

        if request_trace((self, key), prepare):
            return None
        entry.eager_runs += 1
        return self.get(key, trace) if entry.eager_runs > eager_runs else None

    def _entry(self, key: Hashable) -> _Entry[Graph]:
        with self._lock:
            entry = self._entries.setdefault(key, _Entry())
            self._entries.move_to_end(key)
            # Structures that were only run eagerly, such as thumbnails, must not push graphs out.
            traced = [k for k, one in self._entries.items() if one.graph is not None]
            untraced = [k for k, one in self._entries.items() if one.graph is None]
            for oldest in (*traced[:-GRAPHS_KEPT], *untraced[:-COUNTS_KEPT]):
                self._entries.pop(oldest, None)
            return entry
