"""What loading found wrong, and what it decided."""

from __future__ import annotations

from dataclasses import dataclass, field

from explorer.base.errors import ExplorerError
from explorer.base.wording import printable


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
