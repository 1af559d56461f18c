"""Catches the progress bars of the app's own work, which would land in the log console."""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

_lock = threading.Lock()


class _Stderr:
    """Passes everything on but the bars, which start with a return, of threads that listen."""

    def __init__(self, stream: Any) -> None:
        self.stream = stream
        self.listeners: list[tuple[int, Callable[[str], object]]] = []

    def write(self, text: str) -> int:
        listener = dict(self.listeners).get(threading.get_ident())
        if listener is None or not text.startswith("\r"):
            return int(self.stream.write(text))
        listener(text.strip())
        return len(text)

    def __getattr__(self, name: str) -> Any:
        return getattr(self.stream, name)


@contextmanager
def bars_sent_to(listener: Callable[[str], object]) -> Iterator[None]:
    entry = threading.get_ident(), listener
    with _lock:
        sys.stderr = stderr = sys.stderr if isinstance(sys.stderr, _Stderr) else _Stderr(sys.stderr)
        stderr.listeners.append(entry)
    try:
        yield
    finally:
        with _lock:
            stderr.listeners.remove(entry)
            if not stderr.listeners and sys.stderr is stderr:
                sys.stderr = stderr.stream
