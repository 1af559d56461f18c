"""Tells for whom each op of an export works, and how long. The stopwatch's process runs this.

While the graph is traced, each op gets the number of its account into its name, which TensorFlow's
profiler reports. So the graph that is profiled is the one that is timed, with nothing added.
"""

from __future__ import annotations

import re
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any
from unittest.mock import patch

import tensorflow as tf

# Each stretch has two further accounts: for the rendering in it, and for the rest.
READING, BATCHING, FIRST_OF_STRETCHES = range(3)
BATCHING_FILES = ("loader.py", "layouts.py")
MARK = re.compile(r".*\.account(\d+)")
OP_EVENT = re.compile(r"[^: ]+:\w+")  # node:Type
# XLA kernels run within this event, which has the node's name among its statistics.
LAUNCH_EVENT = "ExecutorState::ProcessAsync::Start"


def account_in(name: str) -> int | None:
    """The innermost mark. Inlining puts the caller's name in front, or behind these words."""
    marks = filter(None, map(MARK.match, name.split("_tfg_inlined_")))
    return next((int(mark[1]) for mark in marks), None)


def function_of(graph: tf.Graph) -> tf.Graph:
    while getattr(graph, "is_control_flow_graph", False):
        graph = graph.outer_graph
    return graph


def is_picture(tensor: tf.Tensor) -> bool:
    """Keypoints and corners have three axes too, of which only the first is unknown."""
    if tensor.shape.rank != 3:
        return False
    height, width, _ = tensor.shape
    return width is None or (height is not None and min(height, width) > 4)


class Accounts:
    """A stretch is a part of the trace in which no call of the recipe begins or ends."""

    def __init__(self, ops: ModuleType, functions: Collection[str]) -> None:
        self._loading = str(Path(str(ops.__file__)).parents[1] / "loading")
        self._stretches: list[dict[str, Any]] = []
        self._open: list[tuple[dict[str, Any], FrameType, tf.Graph]] = []
        self._graphs: set[tf.Graph] = set()
        for name in functions:
            setattr(ops, name, self._watched(name, getattr(ops, name)))

    def _watched(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **named: Any) -> Any:
            own = [one.__name__ for one in arguments if name.endswith("_step") and callable(one)]
            line = sys._getframe(1).f_lineno
            step = {"function": name, "own_function": "".join(own), "line": line}
            graph = function_of(tf.compat.v1.get_default_graph())
            self._open.append((step, sys._getframe(), graph))
            self._stretches.append({**step, "is_last": False})
            try:
                return function(*arguments, **named)
            finally:
                self._open.pop()
                self._stretches[-1]["is_last"] = True
                if self._open:
                    self._stretches.append({**self._open[-1][0], "is_last": False})

        return call

    def _current(self) -> int:
        """By the innermost caller that tells: a step reads and renders only when it needs to."""
        frame: FrameType | None = sys._getframe(2)
        call = self._open[-1][1] if self._open else None
        rendering = FIRST_OF_STRETCHES + 2 * (len(self._stretches) - 1)
        while frame is not None and frame is not call:
            code = frame.f_code
            if code.co_filename.startswith(self._loading):
                return BATCHING if code.co_filename.endswith(BATCHING_FILES) else READING
            if call and code.co_name == "render":
                return rendering
            frame = frame.f_back
        return rendering + 1 if call else BATCHING

    @contextmanager
    def marking(self) -> Iterator[None]:
        unique_name = tf.Graph.unique_name

        def marked_name(graph: tf.Graph, name: str, mark_as_used: bool = True) -> str:
            self._graphs.add(graph)
            account = self._current()
            # A tf.function is traced once for all its callers, so its ops go by the caller's mark.
            if account == READING or not self._open or function_of(graph) is self._open[-1][2]:
                name = f"{name}.account{account}"
            return str(unique_name(graph, name, mark_as_used))

        with patch.object(tf.Graph, "unique_name", marked_name):
            yield

    def profile(self, work: Callable[[], object]) -> dict[str, Any]:
        """Seconds in the ops that run during `work`, as `breakdown.py` takes them."""
        seconds = seconds_by_account(record(work))
        ops = (op for graph in self._graphs for op in graph.get_operations())
        with_pixels = {account_in(op.name) for op in ops if any(map(is_picture, op.outputs))}

        def entry(account: int) -> tuple[float, bool]:
            return seconds.get(account, 0.0), account in with_pixels

        stretches = [
            {**stretch, "rendering": entry(account), "own": entry(account + 1)}
            for number, stretch in enumerate(self._stretches)
            for account in [FIRST_OF_STRETCHES + 2 * number]
        ]
        return {
            "reading": entry(READING)[0],
            "batching": entry(BATCHING)[0],
            "stretches": stretches,
        }


def record(work: Callable[[], object]) -> Any:
    from tensorflow.tsl.profiler.protobuf import xplane_pb2

    options = tf.profiler.experimental.ProfilerOptions(
        host_tracer_level=3, python_tracer_level=0, device_tracer_level=0
    )
    with tempfile.TemporaryDirectory(dir=Path.cwd()) as logs:
        with tf.profiler.experimental.Profile(logs, options):
            work()
        return xplane_pb2.XSpace.FromString(next(Path(logs).rglob("*.xplane.pb")).read_bytes())


def spans_in(plane: Any) -> Iterator[list[tuple[int, int, int | None]]]:
    """For each thread: start, end and account of its ops, and of its iterators, which only wait."""
    accounts: dict[int, int | None] = {}
    launches = set()
    for number, about in plane.event_metadata.items():
        if about.name.startswith("Iterator"):
            accounts[number] = None
        elif OP_EVENT.fullmatch(about.name):
            accounts[number] = account_in(about.name)
        elif about.name == LAUNCH_EVENT:
            launches.add(number)

    def account_of(event: Any) -> int | None:
        if event.metadata_id in accounts:
            return accounts[event.metadata_id]
        texts = (s.str_value or plane.stat_metadata[s.ref_value].name for s in event.stats)
        return account_in(" ".join(texts))

    for thread in plane.lines:
        yield [
            (event.offset_ps, event.offset_ps + event.duration_ps, account_of(event))
            for event in thread.events
            if event.metadata_id in accounts or event.metadata_id in launches
        ]


def seconds_by_account(space: Any) -> dict[int, float]:
    """A span counts without those within it."""
    picoseconds: Counter[int | None] = Counter()
    for spans in (spans for plane in space.planes for spans in spans_in(plane)):
        around: list[tuple[int, int | None]] = [(sys.maxsize, None)]
        for start, end, account in sorted(spans, key=lambda span: (span[0], -span[1])):
            while around[-1][0] <= start:
                around.pop()
            picoseconds[around[-1][1]] -= end - start
            picoseconds[account] += end - start
            around.append((end, account))
    return {key: max(time, 0) / 1e12 for key, time in picoseconds.items() if key is not None}
