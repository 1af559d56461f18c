"""What loading found wrong, and what it decided."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

from explorer.base.decisions import Decision
from explorer.base.errors import ExplorerError
from explorer.base.wording import printable, some


@dataclass(frozen=True, slots=True)
class Problem:
    """One fault in the data. `row` counts from 1: a line, or an entry of a JSON or XML list."""

    kind: str
    file: str
    row: int | None
    what: str
    action: str
    # The name of the sample that it concerns, for `Dataset.position_of`.
    sample: str | None = field(default=None, compare=False, repr=False)

    def __str__(self) -> str:
        place = self.file if self.row is None else f"{self.file}, row {self.row}"
        return printable(f"{place}: {self.what}; {self.action}.")


class LoadError(ExplorerError):
    """Data that did not open, with the decisions that could settle it."""

    def __init__(self, message: str, decisions: Iterable[Decision] = ()) -> None:
        super().__init__(message)
        self.decisions = list(decisions)


class FileError(LoadError):
    """A file that cannot be used. It becomes a `Problem` where the rest can go on without it."""

    def __init__(
        self,
        file: str,
        what: str,
        remedy: str,
        row: int | None = None,
        decisions: Iterable[Decision] = (),
    ) -> None:
        place = f"{file}, row {row}" if row else file
        super().__init__(printable(f"{place}: {what}. {remedy}"), decisions)
        self.file, self.what, self.remedy, self.row = file, what, remedy, row


@dataclass
class Log:
    """Collects the problems, notes and decisions of one load.

    An argument of `load` counts as used only once a decision on it is logged.
    """

    problems: list[Problem] = field(default_factory=list)
    failures: list[FileError] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    unread_files: list[str] = field(default_factory=list)
    unannotated: set[int] = field(default_factory=set)  # samples whose objects are not known
    _unread_parts: dict[str, dict[str, None]] = field(default_factory=dict)  # each with its files
    _entries: dict[str, str | Decision] = field(default_factory=dict)  # by text, or by argument

    def add(
        self,
        kind: str,
        file: str,
        what: str,
        action: str,
        row: int | None = None,
        sample: str | None = None,
    ) -> None:
        self.problems.append(Problem(kind, file, row, what, action, sample))

    def fail(self, kind: str, error: FileError, action: str = "left out") -> None:
        self.failures.append(error)
        self.add(kind, error.file, error.what, action, error.row)
        for decision in error.decisions:
            self.enter(decision)

    def note(self, line: str) -> None:
        """Logs a fact that no argument changes."""
        self.enter(printable(line))

    def decide(
        self,
        argument: str,
        chosen: Any,
        why: str,
        values: Iterable[Any] | None = None,
        *,
        noted: bool = True,
    ) -> None:
        self.enter(Decision.among(argument, chosen, why, values, noted=noted))

    def withdraw(self, argument: str) -> None:
        """Forgets the decision on an argument."""
        self._entries.pop(argument, None)

    def enter(self, entry: str | Decision) -> None:
        if isinstance(entry, str):
            self._entries[entry] = entry
            return
        earlier = self._entries.get(entry.argument)
        joined = earlier.joined(entry) if isinstance(earlier, Decision) else entry
        self._entries[entry.argument] = joined

    def pass_over(self, file: str, parts: Iterable[str]) -> None:
        """Logs parts of a file that hold data and were not read."""
        for part in parts:
            self._unread_parts.setdefault(part, {})[file] = None

    def extend(self, other: Log) -> None:
        self.problems += other.problems
        self.failures += other.failures
        self.warnings += other.warnings
        self.unread_files += other.unread_files
        for part, files in other._unread_parts.items():
            self._unread_parts.setdefault(part, {}).update(files)
        for entry in other._entries.values():
            self.enter(entry)

    @property
    def decisions(self) -> list[Decision]:
        return [entry for entry in self._entries.values() if isinstance(entry, Decision)]

    @property
    def unread(self) -> list[str]:
        by_files: dict[str, list[str]] = {}
        for part, files in self._unread_parts.items():
            by_files.setdefault(some(list(files), 1), []).append(part)
        parts = [f"{some(names, 20)} in {files}" for files, names in by_files.items()]
        return [printable(each) for each in (*parts, *self.unread_files)]

    @property
    def notes(self) -> list[str]:
        lines = [str(e) for e in self._entries.values() if isinstance(e, str) or e.noted]
        if unread := self.unread:
            lines.append(f"Not read: {some(unread, 12, '; ')}.")
        return lines
