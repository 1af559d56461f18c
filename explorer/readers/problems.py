"""What loading found wrong, and what it decided."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from tqdm import tqdm

from explorer.errors import ExplorerError

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Problem:
    """One fault in the data. `row` counts from 1: a line, or an entry of a JSON or XML list."""

    kind: str
    file: str
    row: int | None
    what: str
    action: str

    def __str__(self) -> str:
        place = self.file if self.row is None else f"{self.file}, row {self.row}"
        return printable(f"{place}: {self.what}; {self.action}.")


class FileError(ExplorerError):
    """A file that cannot be used. It becomes a `Problem` where the rest can go on without it."""

    def __init__(self, file: str, what: str, remedy: str, row: int | None = None) -> None:
        super().__init__(printable(f"{file}{f', row {row}' if row else ''}: {what}. {remedy}"))
        self.file, self.what, self.remedy, self.row = file, what, remedy, row


@dataclass
class Log:
    problems: list[Problem] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    failures: list[FileError] = field(default_factory=list)

    def add(self, kind: str, file: str, what: str, action: str, row: int | None = None) -> None:
        self.problems.append(Problem(kind, file, row, what, action))

    def fail(self, kind: str, error: FileError, action: str = "left out") -> None:
        self.failures.append(error)
        self.add(kind, error.file, error.what, action, error.row)

    def note(self, line: str) -> None:
        if (line := printable(line)) not in self.notes:
            self.notes.append(line)

    def extend(self, other: Log) -> None:
        self.problems += other.problems
        self.notes += other.notes
        self.failures += other.failures


def printable(text: str) -> str:
    """Escapes control characters, so that a name cannot fake a line or drive the terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def brief(value: object) -> str:
    """A value from a user's file, short enough for a message."""
    text = repr(value)
    return text if len(text) <= 80 else text[:77] + "..."


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def some(names: Sequence[object], most: int = 3) -> str:
    listed = ", ".join(str(name) for name in names[:most])
    return listed if len(names) <= most else f"{listed} and {len(names) - most:,} more"


def ticker(task: str) -> Callable[[], object]:
    """Progress for work that is not a loop of ours: each call counts one."""
    return iter(progress(itertools.count(), task)).__next__


def progress(items: Iterable[T], task: str, total: int | None = None) -> Iterable[T]:
    """Shows a bar on stderr once the work has taken two seconds."""
    return tqdm(items, desc=task, total=total, delay=2, leave=False, mininterval=0.5, unit="")
