"""Undo and redo."""

from __future__ import annotations

import time
from collections import deque
from typing import Generic, TypeVar

T = TypeVar("T")
STATES_KEPT = 200
GESTURE_SECONDS = 1.5


class History(Generic[T]):
    def __init__(self, state: T) -> None:
        self.state = state
        self.past: deque[T] = deque(maxlen=STATES_KEPT)
        self.future: list[T] = []
        self._control: object = None
        self._time = 0.0

    def record(self, state: T, control: object = None) -> None:
        """Changes that one `control` makes without a pause, as in a drag, undo as one."""
        if state == self.state:
            return
        now = time.monotonic()
        if control is None or control != self._control or now - self._time > GESTURE_SECONDS:
            self.past.append(self.state)
        self.state, self._control, self._time = state, control, now
        self.future.clear()

    def undo(self) -> None:
        if self.past:
            self.future.append(self.state)
            self.state, self._control = self.past.pop(), None

    def redo(self) -> None:
        if self.future:
            self.past.append(self.state)
            self.state, self._control = self.future.pop(), None
