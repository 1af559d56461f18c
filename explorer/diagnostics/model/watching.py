"""Progress and cancelling, for work that may run in a background thread."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Generic, TypeVar

from tqdm import tqdm

from explorer.diagnostics.model.report import ModelReport

Report = TypeVar("Report", bound=ModelReport)
SECONDS_BETWEEN_REPORTS = 0.2


class Cancelled(BaseException):
    """Ends the work. No handler of errors may take it for one."""


class Watch(Generic[Report]):
    """Passes the report so far to `on_progress`, or else shows a bar."""

    def __init__(
        self,
        report: Callable[[], Report],
        on_progress: Callable[[Report], object] | None,
        cancel: threading.Event | None,
    ) -> None:
        self._report, self._on_progress, self._cancel = report, on_progress, cancel
        self._due = 0.0

    @contextmanager
    def running(self, task: str) -> Iterator[None]:
        """Cancelling, or an interrupt, leaves the block without an error."""
        shape, is_hidden = "{l_bar}{bar}| {elapsed}{postfix}", self._on_progress is not None
        self._bar = tqdm(
            desc=task, total=1.0, delay=2, leave=False, bar_format=shape, disable=is_hidden
        )
        with self._bar, suppress(Cancelled, KeyboardInterrupt):
            yield

    def tick(self, at_once: bool = False) -> None:
        if at_once or time.monotonic() >= self._due:
            report = self._report()
            if self._on_progress is not None:
                self._on_progress(report)
            if report.seconds_left is not None:
                left = tqdm.format_interval(report.seconds_left)
                self._bar.set_postfix_str(f"about {left} left", refresh=False)
            self._bar.update(min(report.progress, 0.999) - self._bar.n)
            self._due = time.monotonic() + SECONDS_BETWEEN_REPORTS
        if self._cancel is not None and self._cancel.is_set():
            raise Cancelled
