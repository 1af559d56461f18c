"""Traces graphs in a thread of its own, while the pictures are still made eagerly.

Tracing is pure Python, and each eager op would wait 5 ms to get the interpreter's lock back from
it. So the thread stands still while a picture is being made.
"""

from __future__ import annotations

import atexit
import logging
import threading
import time
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from explorer.base.quiet import on_cpu, tf

# After a picture: time to send and paint it, and for the next change to drop the trace unstarted.
REST_SECONDS = 0.15
Job = Callable[[], bool]  # returns whether it succeeded, and raises nothing but TraceDropped
Jobs = dict[Hashable, Job]

_collected: ContextVar[Jobs | None] = ContextVar("collected", default=None)


class TraceDropped(BaseException):
    """Ends a trace that nobody wants any more. No handler of errors may take it for one."""


class Tracer:
    """Runs the jobs that are wanted, one at a time. Its thread lives only while there are some."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._wanted: dict[TraceRequests, Jobs] = {}
        self._thread: threading.Thread | None = None
        self._current: Hashable = None
        self._pauses = 0
        self._resumes_at = 0.0

    def want(self, owner: TraceRequests, jobs: Jobs) -> None:
        """Replaces all that the owner wanted before."""
        with self._changed:
            self._wanted.pop(owner, None)
            if jobs:
                self._wanted[owner] = jobs
            if jobs and self._thread is None:
                self._thread = threading.Thread(target=self._work, name="tracer", daemon=True)
                self._thread.start()
            self._changed.notify_all()

    @contextmanager
    def paused(self) -> Iterator[None]:
        with self._changed:
            self._pauses += 1
        try:
            yield
        finally:
            with self._changed:
                self._pauses -= 1
                self._resumes_at = time.monotonic() + REST_SECONDS
                self._changed.notify_all()

    def wait(self) -> None:
        """Returns once all that is wanted has been traced, and its owners have been told."""
        with self._changed:
            self._changed.wait_for(lambda: self._thread is None)

    def stop(self) -> None:
        """Drops every job. Python must not shut down around a thread that is inside TensorFlow."""
        with self._changed:
            self._wanted.clear()
            self._changed.notify_all()
        self.wait()

    @contextmanager
    def interruptible(self) -> Iterator[None]:
        """Within a graph that is being traced: lets the thread pause or give up at each new op."""
        if threading.current_thread() is not self._thread:
            yield
            return

        def device_of(op: tf.Operation) -> str:
            self._give_way()
            return str(op.device)

        # A device function is TensorFlow's public way to be called for every op, in branches too.
        with tf.compat.v1.device(device_of):
            yield

    def _give_way(self) -> None:
        with self._changed:
            while any(self._current in jobs for jobs in self._wanted.values()):
                rest = self._resumes_at - time.monotonic()
                if not self._pauses and rest <= 0:
                    return
                self._changed.wait(None if self._pauses else rest)
        raise TraceDropped

    def _work(self) -> None:
        while True:
            with self._changed:
                pending = [pair for jobs in self._wanted.values() for pair in jobs.items()]
                if not pending:
                    self._thread = self._current = None
                    self._changed.notify_all()
                    return
                self._current, job = pending[0]
            try:
                self._give_way()
                succeeded = on_cpu(job)()
            except TraceDropped:
                continue
            for owner in self._tick_off():
                try:
                    owner.on_traced(succeeded)
                except Exception:
                    logging.getLogger("explorer").exception("A new graph could not be taken up")

    def _tick_off(self) -> list[TraceRequests]:
        """Returns the owners that wanted the job which has just ended."""
        with self._changed:
            owners = [owner for owner, jobs in self._wanted.items() if self._current in jobs]
            for owner in owners:
                del self._wanted[owner][self._current]
            self._wanted = {owner: jobs for owner, jobs in self._wanted.items() if jobs}
            return owners


tracer = Tracer()
atexit.register(tracer.stop)


class TraceRequests:
    """The graphs that one part of an app waits for.

    The tracer's thread calls `on_traced(succeeded)` after each.
    """

    def __init__(self, on_traced: Callable[[bool], object]) -> None:
        self.on_traced = on_traced

    @contextmanager
    def collecting(self) -> Iterator[None]:
        """The block runs eagerly where it lacks a graph. Those graphs are then the ones wanted."""
        jobs: Jobs = {}
        token = _collected.set(jobs)
        with tracer.paused():
            try:
                yield
            finally:
                _collected.reset(token)
                tracer.want(self, jobs)

    def drop(self) -> None:
        tracer.want(self, {})


def request_trace(key: Hashable, job: Job) -> bool:
    """Leaves the job to the tracer and returns True, if this thread is collecting requests."""
    jobs = _collected.get()
    if jobs is not None:
        jobs[key] = job
    return jobs is not None
