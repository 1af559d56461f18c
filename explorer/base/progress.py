"""Progress bars for work that turns out to be slow."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable
from typing import TypeVar

from tqdm import tqdm

T = TypeVar("T")


def ticker(task: str) -> Callable[[], object]:
    """Returns a function that advances a progress bar by one with each call."""
    return iter(progress(itertools.count(), task)).__next__


def progress(items: Iterable[T], task: str, total: int | None = None) -> Iterable[T]:
    """Shows a bar on stderr once the work has taken two seconds."""
    return tqdm(items, desc=task, total=total, delay=2, leave=False, mininterval=0.5, unit="")
