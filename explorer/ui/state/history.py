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
        self._slider: object = None
        self._gesture_ends = 0.0

    def record(self, state: T, slider: object = None) -> None:
        """Moves of one `slider` undo as one, while it is held or they come without a pause."""
        if state == self.state:
            return
        now = time.monotonic()
        if slider is None or slider is not self._slider or now > self._gesture_ends:
            self.past.append(self.state)
        elif state == self.past[-1]:  # dragged back to where it began
            self.past.pop()
            slider = None
        self.state, self._slider = state, slider
        self._gesture_ends = max(self._gesture_ends, now + GESTURE_SECONDS)
        self.future.clear()

    def grab(self) -> None:
        self._slider, self._gesture_ends = None, float("inf")

    def release(self) -> None:
        """The last value of a drag can still be on its way."""
        self._gesture_ends = time.monotonic() + GESTURE_SECONDS

    def undo(self) -> None:
        if self.past:
            self.future.append(self.state)
            self.state, self._slider = self.past.pop(), None

    def redo(self) -> None:
        if self.future:
            self.past.append(self.state)
            self.state, self._slider = self.future.pop(), None
