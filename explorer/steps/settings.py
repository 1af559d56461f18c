"""Kinds of setting. Checks, JSON, controls and the docs tables all derive from these."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, MISSING, dataclass
from numbers import Real
from typing import Any

import numpy as np

from explorer.base.errors import ExplorerError
from explorer.runtime.core.render import LONGEST_SIDE

LARGEST_ID = 2**31 - 1


class UnfitError(Exception):
    """A value does not fit its setting."""


@dataclass(frozen=True)
class Setting:
    help: str
    _: KW_ONLY
    unit: str = ""
    optional: bool = False  # None is allowed
    example: Any = None  # what a new control starts with, where there is no default or it is None

    def expected(self) -> str:
        """Says which values are allowed, to follow the word "Give"."""
        raise NotImplementedError

    def clean(self, value: Any) -> Any:
        """The value in its one stored form. Raises UnfitError."""
        raise NotImplementedError


@dataclass(frozen=True)
class Scalar(Setting):
    """One number. `low` and `high` are hard limits; `usual` is the range of its slider."""

    low: float = -math.inf
    high: float = math.inf
    usual: tuple[float, float] = (0, 1)
    step: float = 0.01
    whole: bool = False

    def expected(self) -> str:
        return f"{'a whole number' if self.whole else 'a number'}{self._limits()}"

    def _limits(self) -> str:
        low, high = (f"{limit:.10g}" for limit in (self.low, self.high))
        if math.isinf(self.high):
            return "" if math.isinf(self.low) else f" of at least {low}"
        return f" from {low} to {high}"

    def clean(self, value: Any) -> Any:
        if not isinstance(value, Real) or isinstance(value, bool):
            raise UnfitError
        if not self.low <= value <= self.high or not abs(value) < 1e300:  # type: ignore[operator]
            raise UnfitError
        if self.whole and value % 1:
            raise UnfitError
        return int(value) if self.whole else float(value)  # type: ignore[call-overload]

    def _several(self, values: Any, count: int) -> tuple[Any, ...]:
        if not isinstance(values, list | tuple | np.ndarray) or len(values) != count:
            raise UnfitError
        return tuple(Scalar.clean(self, value) for value in values)


@dataclass(frozen=True)
class Span(Scalar):
    """(low, high). One number n means (-n, n) where `symmetric`, and otherwise (n, n)."""

    symmetric: bool = False

    def expected(self) -> str:
        return f"a pair (low, high){self._limits()}, with low not above high"

    def clean(self, value: Any) -> tuple[Any, ...]:
        if isinstance(value, Real):
            value = (-abs(value), abs(value)) if self.symmetric else (value, value)  # type: ignore[operator]
        low, high = self._several(value, 2)
        if low > high:
            raise UnfitError
        return low, high


@dataclass(frozen=True)
class PerChannel(Scalar):
    """One number, one for each channel, or one of `choices`. Only `bands` allows other than 3."""

    bands: bool = False
    choices: tuple[str, ...] = ()

    def expected(self) -> str:
        several = "one for each channel" if self.bands else "three of them"
        return ", or ".join([super().expected(), several, *map(repr, self.choices)])

    def clean(self, value: Any) -> Any:
        if isinstance(value, str) and value in self.choices:
            return value
        if isinstance(value, Real):
            return super().clean(value)
        value = value.tolist() if isinstance(value, np.ndarray) else value
        count = len(value) if isinstance(value, list | tuple) else 0
        if count == 1:
            return super().clean(value[0])
        return self._several(value, count if self.bands and count else 3)


@dataclass(frozen=True)
class Position(Scalar):
    """One of `choices`, or shares (x, y)."""

    choices: tuple[str, ...] = ("random", "center")

    def expected(self) -> str:
        return f"{' or '.join(map(repr, self.choices))}, or a pair (x, y){self._limits()}"

    def clean(self, value: Any) -> Any:
        return (
            value if isinstance(value, str) and value in self.choices else self._several(value, 2)
        )


@dataclass(frozen=True)
class Choice(Setting):
    choices: tuple[Any, ...] = ()

    def expected(self) -> str:
        return f"one of {', '.join(map(repr, self.choices))}"

    def clean(self, value: Any) -> Any:
        if not isinstance(value, str | Real) or value not in self.choices:
            raise UnfitError
        return self.choices[self.choices.index(value)]


@dataclass(frozen=True)
class OpenChoice(Choice):
    """One of `choices`, or any other name."""

    def expected(self) -> str:
        return f"{super().expected()}, or another name"

    def clean(self, value: Any) -> str:
        return Text("").clean(value)


@dataclass(frozen=True)
class Weights(Setting):
    def expected(self) -> str:
        return "a list of numbers of at least 0"

    def clean(self, value: Any) -> tuple[float, ...]:
        if not isinstance(value, list | tuple | np.ndarray):
            raise UnfitError
        return tuple(Scalar("", 0).clean(weight) for weight in value)


@dataclass(frozen=True)
class Toggle(Setting):
    def expected(self) -> str:
        return "True or False"

    def clean(self, value: Any) -> bool:
        if not isinstance(value, bool | np.bool_):
            raise UnfitError
        return bool(value)


@dataclass(frozen=True)
class Text(Setting):
    def expected(self) -> str:
        return "some text"

    def clean(self, value: Any) -> str:
        if not isinstance(value, str) or not value or not value.isprintable():
            raise UnfitError
        return value


@dataclass(frozen=True)
class Names(Setting):
    def expected(self) -> str:
        return "a list of names"

    def clean(self, value: Any) -> tuple[str, ...]:
        names = [value] if isinstance(value, str) else value
        if not isinstance(names, list | tuple) or not all(isinstance(n, str) for n in names):
            raise UnfitError
        return tuple(names)


@dataclass(frozen=True)
class Table(Setting):
    """Whole numbers to whole numbers. A list maps each position to its entry."""

    def expected(self) -> str:
        return "a dict of whole numbers, such as {7: 0, 8: 1}"

    def clean(self, value: Any) -> dict[int, int]:
        if isinstance(value, list | tuple | np.ndarray):
            value = dict(enumerate(value))
        if not isinstance(value, Mapping):
            raise UnfitError
        whole = Scalar("", low=-LARGEST_ID, high=LARGEST_ID, whole=True)
        try:
            # JSON has only text for keys.
            pairs = [(int(k) if isinstance(k, str) else k, v) for k, v in value.items()]
        except ValueError:
            raise UnfitError from None
        return dict(sorted((whole.clean(old), whole.clean(new)) for old, new in pairs))


def setting(kind: Setting, default: Any = MISSING, **options: Any) -> Any:
    """A dataclass field that holds a setting."""
    return dataclasses.field(default=default, metadata={"setting": kind}, **options)


def adopt_defaults(cls: type, defaults: Mapping[str, Any]) -> None:
    """Gives these defaults to the settings that declare none. Call it before `@dataclass` runs."""
    for name, field in vars(cls).items():
        if isinstance(field, dataclasses.Field) and field.default is MISSING:
            field.default = defaults.get(name, MISSING)


def settings_of(owner: Any) -> dict[str, Setting]:
    """The settings of a step or pipeline, or of its class, by field name."""
    fields = sorted(dataclasses.fields(owner), key=lambda field: bool(field.kw_only))
    return {field.name: field.metadata["setting"] for field in fields if field.metadata}


def defaults_of(owner: Any) -> dict[str, Any]:
    return {f.name: f.default for f in dataclasses.fields(owner) if f.default is not MISSING}


def clean_value(owner: str, name: str, kind: Setting, value: Any) -> Any:
    if value is None and kind.optional:
        return None
    try:
        return kind.clean(value)
    except UnfitError:
        expected = kind.expected() + (", or None" if kind.optional else "")
        raise ExplorerError(f"{owner}: {name} is {value!r:.80}. Give {expected}.") from None


def clean_settings(owner: Any) -> None:
    """Checks each setting of a frozen dataclass and puts it in its stored form."""
    for name, kind in settings_of(owner).items():
        value = clean_value(type(owner).__name__, name, kind, getattr(owner, name))
        object.__setattr__(owner, name, value)


def side(help: str, example: int = 512, **options: Any) -> Scalar:
    return Scalar(help, 1, LONGEST_SIDE, (16, 2048), 1, True, unit="px", example=example, **options)


def share(help: str, **options: Any) -> Scalar:
    return Scalar(help, 0, 1, **options)


def chance(default: Any = MISSING) -> Any:
    """The field `probability`."""
    return setting(share("How often the step happens"), default)


def unknown_names(given: Mapping[str, Any], known: Sequence[str]) -> str:
    """Lists the names that are not known, with any invisible characters spelled out."""

    def shown(name: object) -> str:
        is_plain = str(name).isascii() and str(name).isprintable() and " " not in str(name)
        return repr(name) if is_plain else f"{name!a} (it holds a space or an unusual character)"

    return ", ".join(shown(name) for name in given if name not in known)
