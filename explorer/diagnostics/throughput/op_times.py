"""Measures the time that each step's ops take. The stopwatch's process runs this.

The export's functions are wrapped in `tf.name_scope`, so each op's name holds the number of the
account that its time goes to. TensorFlow's profiler reports those names. No op is added, so the
graph that is profiled is the one that is timed.
"""

from __future__ import annotations

import re
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any

import tensorflow as tf

# After these two, each span of the recipe has two accounts: for rendering, and for its own work.
READING, BATCHING, FIRST_OF_SPANS = range(3)
SCOPE = re.compile(r".*account(\d+)")
OP_EVENT = re.compile(r"[^: ]+:\w+")  # node:Type
# Outside the recipe, the ops of these types read the data, and the others make the batch.
READING_OP = re.compile(r":\w*(Read|Decode|Parse|Lookup|String|Regex|Substr)")
# XLA kernels run within this event, which has the node's name among its statistics.
LAUNCH_EVENT = "ExecutorState::ProcessAsync::Start"


def account_in(name: str) -> int | None:
    """Returns the innermost scope's account. Inlining may put the caller's name at the end."""
    scopes = filter(None, map(SCOPE.match, name.split("_tfg_inlined_")))
    return next((int(scope[1]) for scope in scopes), None)


def is_picture(tensor: tf.Tensor) -> bool:
    """Whether it is a plane. Keypoints have three axes too, but only their first is unknown."""
    if tensor.shape.rank != 3:
        return False
    height, width, _ = tensor.shape
    return width is None or (height is not None and min(height, width) > 4)


class Accounts:
    """Wraps the functions of an export that has been imported for measuring.

    A span is a part of the trace in which no step of the recipe begins or ends.
    """

    def __init__(self, package: ModuleType, step_functions: Collection[str]) -> None:
        self._spans: list[dict[str, Any]] = []
        self._open_steps: list[dict[str, Any]] = []
        self._graphs: set[tf.Graph] = set()
        runtime = f"{package.__name__}.runtime"
        ops, render = sys.modules[f"{runtime}.ops"], sys.modules[f"{runtime}.core.render"].render
        for name in step_functions:
            setattr(ops, name, self._wrap_step(name, getattr(ops, name)))
        wrapped = self._wrap_render(render)
        for name, module in list(sys.modules.items()):
            if name.startswith(runtime) and vars(module).get("render") is render:
                vars(module)["render"] = wrapped
        augment = package.augment
        vars(package)["augment"] = lambda sample, **named: augment(self._as_read(sample), **named)

    @contextmanager
    def _charging(self, account: int) -> Iterator[None]:
        self._graphs.add(tf.compat.v1.get_default_graph())
        with tf.name_scope(f"account{account}"):
            yield

    @property
    def _rendering_account(self) -> int:
        return FIRST_OF_SPANS + 2 * (len(self._spans) - 1)

    def _wrap_step(self, name: str, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **named: Any) -> Any:
            own = [one.__name__ for one in arguments if name.endswith("_step") and callable(one)]
            line = sys._getframe(1).f_lineno
            step = {"function": name, "own_function": "".join(own), "line": line}
            self._open_steps.append(step)
            self._spans.append({**step, "is_last": False})
            try:
                with self._charging(self._rendering_account + 1):
                    return function(*arguments, **named)
            finally:
                self._open_steps.pop()
                self._spans[-1]["is_last"] = True
                if self._open_steps:
                    self._spans.append({**self._open_steps[-1], "is_last": False})

        return call

    def _wrap_render(self, render: Callable[..., Any]) -> Callable[..., Any]:
        def call(*arguments: Any, **named: Any) -> Any:
            with self._charging(self._rendering_account if self._open_steps else BATCHING):
                return render(*arguments, **named)

        return call

    def _as_read(self, part: Any) -> Any:
        """Charges a sample's functions to reading: they decode its pixels and fetch partners."""
        if isinstance(part, dict):
            return {key: self._as_read(value) for key, value in part.items()}
        if isinstance(part, tuple) and hasattr(part, "_make"):
            return part._make(self._as_read(one) if callable(one) else one for one in part)
        if not callable(part):
            return part

        def call(*arguments: Any, **named: Any) -> Any:
            with self._charging(READING):
                return self._as_read(part(*arguments, **named))

        return call

    def profile(self, work: Callable[[], object]) -> dict[str, Any]:
        """Runs `work`, and returns its ops' seconds in the form that `breakdown.py` takes."""
        seconds = seconds_by_account(record(work))
        ops = (op for graph in self._graphs for op in graph.get_operations())
        with_pixels = {account_in(op.name) for op in ops if any(map(is_picture, op.outputs))}

        def entry(account: int) -> tuple[float, bool]:
            return seconds.get(account, 0.0), account in with_pixels

        spans = [
            {**span, "rendering": entry(account), "own": entry(account + 1)}
            for number, span in enumerate(self._spans)
            for account in [FIRST_OF_SPANS + 2 * number]
        ]
        return {"reading": entry(READING)[0], "batching": entry(BATCHING)[0], "spans": spans}


def record(work: Callable[[], object]) -> Any:
    """Runs `work` under TensorFlow's profiler, and parses the file that it writes."""
    from tensorflow.tsl.profiler.protobuf import xplane_pb2

    options = tf.profiler.experimental.ProfilerOptions(
        host_tracer_level=3, python_tracer_level=0, device_tracer_level=0
    )
    with tempfile.TemporaryDirectory(dir=Path.cwd()) as logs:
        with tf.profiler.experimental.Profile(logs, options):
            work()
        return xplane_pb2.XSpace.FromString(next(Path(logs).rglob("*.xplane.pb")).read_bytes())


def events_in(plane: Any) -> Iterator[list[tuple[int, int, int | None]]]:
    """Yields each thread's events as (start, end, account). Iterators only wait, and have none."""
    accounts: dict[int, int | None] = {}
    launches = set()
    for number, about in plane.event_metadata.items():
        if about.name.startswith("Iterator"):
            accounts[number] = None
        elif OP_EVENT.fullmatch(about.name):
            outside = READING if READING_OP.search(about.name) else BATCHING
            account = account_in(about.name)
            accounts[number] = outside if account is None else account
        elif about.name == LAUNCH_EVENT:
            launches.add(number)

    def account_of(event: Any) -> int | None:
        if event.metadata_id in accounts:
            return accounts[event.metadata_id]
        texts = (s.str_value or plane.stat_metadata[s.ref_value].name for s in event.stats)
        account = account_in(" ".join(texts))
        return BATCHING if account is None else account

    for thread in plane.lines:
        yield [
            (event.offset_ps, event.offset_ps + event.duration_ps, account_of(event))
            for event in thread.events
            if event.metadata_id in accounts or event.metadata_id in launches
        ]


def seconds_by_account(space: Any) -> dict[int, float]:
    """Adds up the events by account. An event's time leaves out the events within it."""
    picoseconds: Counter[int | None] = Counter()
    for events in (events for plane in space.planes for events in events_in(plane)):
        around: list[tuple[int, int | None]] = [(sys.maxsize, None)]
        for start, end, account in sorted(events, key=lambda event: (event[0], -event[1])):
            while around[-1][0] <= start:
                around.pop()
            picoseconds[around[-1][1]] -= end - start
            picoseconds[account] += end - start
            around.append((end, account))
    return {key: max(time, 0) / 1e12 for key, time in picoseconds.items() if key is not None}
