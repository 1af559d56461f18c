"""The saved arguments of one part of another library's pipeline, and what an import collects."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from numbers import Real
from typing import Any

from explorer.base.errors import ExplorerError

Range = tuple[float, float]


@dataclass
class ImportState:
    """What an import collects besides the steps."""

    settings: dict[str, Any] = field(default_factory=dict)  # the pipeline's
    notes: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)
    size: tuple[int, int] | None = None  # of every image at this point, if that is known
    parts_read: int = 0


class Arguments:
    """The arguments of a saved transform or layer, and a record of which ones were read."""

    def __init__(self, name: str, saved: Mapping[str, Any], state: ImportState) -> None:
        self.name, self.saved, self.state = name, saved, state
        self._keys = {self.short_name(str(key)): key for key in saved if saved[key] is not None}
        self._read: set[str] = set()

    def short_name(self, key: str) -> str:
        """The name by which an argument is asked for."""
        return key

    def is_idle(self, name: str, value: Any) -> bool:
        """Whether an argument that nothing reads has no effect at this value."""
        return False

    def get(self, names: str, default: Any = None) -> Any:
        """Returns the first argument that is set. `names` are separated by spaces."""
        self._read.update(names.split())
        keys = [self._keys[name] for name in names.split() if name in self._keys]
        return _plain(self.saved[keys[0]]) if keys else default

    def number(self, names: str, default: float | None = None) -> float:
        value = self.get(names, default)
        if not _is_number(value):
            raise self.unfit(names, value, "a number")
        return value

    def span(self, names: str, default: Any = None, axis: str = "x", start: Any = None) -> Range:
        """(low, high). One number n is (start, n), (-n, n) if `start` is "-", or else (n, n)."""
        value = self.get(names, default)
        if isinstance(value, Mapping):
            value = value.get(axis, default)
        if _is_number(value):
            value = [value if start is None else -value if start == "-" else start, value]
        if (
            not isinstance(value, list | tuple)
            or len(value) != 2
            or not all(map(_is_number, value))
        ):
            raise self.unfit(names, value, "a number or a pair of them")
        return tidy(min(value)), tidy(max(value))

    def choice(self, names: str, meanings: Mapping[Any, Any], default: Any) -> Any:
        """Looks an argument up in `meanings`. An unknown value is noted, and gets the default."""
        value = self.get(names, default)
        if isinstance(value, str | int | float) and value in meanings:
            return meanings[value]
        self.note(f"{names.split()[0]} {value!r:.40} became {meanings[default]!r}")
        return meanings[default]

    def exact_choice(self, names: str, meanings: Mapping[str, Any], default: str) -> Any:
        """Like `choice`, for a value that must not be approximated. An unknown one is an error."""
        value = self.get(names, default)
        if not isinstance(value, str) or value not in meanings:
            raise self.unfit(names, value, " or ".join(map(repr, meanings)))
        return meanings[value]

    def unfit(self, names: str, value: Any, expected: str) -> ExplorerError:
        name = self._keys.get(names.split()[0], names.split()[0])
        return ExplorerError(f"{name} is {value!r:.80}. Give {expected}.")

    def note(self, difference: str) -> None:
        self.state.notes.append(f"{self.name}: {difference}")

    def share_setting(self, name: str, value: Any) -> None:
        """Sets a setting of the whole pipeline. If transforms disagree, the first one wins."""
        if (first := self.state.settings.setdefault(name, value)) != value:
            self.note(f"a pipeline has one {name}, so {value!r:.40} became {first!r}")

    def unread(self) -> dict[str, Any]:
        """The arguments that nothing has read and that may matter, such as a later version's."""
        values = {name: _plain(self.saved[key]) for name, key in self._keys.items()}
        return {
            self._keys[name]: value
            for name, value in values.items()
            if name not in self._read and not self.is_idle(name, value)
        }

    def note_unread(self) -> None:
        for key, value in self.unread().items():
            self.note(f"{key}={value!r:.40} is ignored")


def scaled(span: Range, factor: float, offset: float = 0) -> Range:
    return tidy(span[0] * factor + offset), tidy(span[1] * factor + offset)


def as_levels(fill: Any) -> Any:
    """Converts a colour to the whole levels that a uint8 image would get."""
    if isinstance(fill, list):
        levels = tuple(map(as_levels, fill))
        return levels[0] if len({*levels}) == 1 else levels
    return min(max(int(fill), 0), 255)


def tidy(number: float) -> float:
    """Removes the rounding error from a number such as 1.2 - 1."""
    return round(number, 6) if abs(round(number, 6) - number) < 1e-12 else number


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and abs(value) < 1e15  # type: ignore[operator]


def _plain(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.value
    if hasattr(value, "tolist"):
        return value.tolist()
    return list(value) if isinstance(value, tuple) else value
