"""Colab's page misses what a background thread sends. There the viewer polls, and gets it again."""

from __future__ import annotations

import sys
import threading
from collections import deque
from collections.abc import Callable
from functools import partial
from typing import Any

import ipywidgets as w

_missed: deque[Callable[[], object]] = deque(maxlen=10_000)


def needs_polling() -> bool:
    return "google.colab.output" in sys.modules


def _keep_for_poll(send: Callable[[], object]) -> None:
    if needs_polling() and threading.current_thread() is not threading.main_thread():
        _missed.append(send)


def watch(widget: w.Widget) -> Any:
    """From now on, changes that a thread makes to the widget reach the page. Returns it."""
    if needs_polling():
        widget.observe(lambda _: _keep_for_poll(widget.send_state), widget.keys)
    return widget


def send(widget: w.Widget, message: dict[str, Any]) -> None:
    """For a message that does no harm if it arrives twice."""
    widget.send(message)
    _keep_for_poll(partial(widget.send, message))


def answer_poll() -> None:
    for send_again in dict.fromkeys([_missed.popleft() for _ in range(len(_missed))]):
        send_again()
