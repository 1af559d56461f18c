"""A choice that loading made. Both its note and its control in the app are derived from it."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from explorer.base.load_arguments import LOAD_ARGUMENTS, Takes
from explorer.base.wording import printable, some

_MOST_ALTERNATIVES = 16


@dataclass(frozen=True)
class Decision:
    """`load(source, **{argument: value})` takes `chosen` or any alternative; None undoes that."""

    argument: str
    chosen: Any  # None where no value of the argument says what was done
    why: str  # whole sentences: what was done, and for what reason
    alternatives: tuple[Any, ...] = ()
    noted: bool = True  # False for an obvious choice, which gets no line in the notes

    @classmethod
    def among(
        cls,
        argument: str,
        chosen: Any,
        why: str,
        values: Iterable[Any] | None = None,
        *,
        noted: bool = True,
    ) -> Decision:
        """Makes a decision whose alternatives are the other `values`, by default the fixed ones."""
        others: list[Any] = []
        for value in LOAD_ARGUMENTS[argument].values if values is None else values:
            if value not in (None, chosen, *others) and len(others) < _MOST_ALTERNATIVES:
                others.append(value)
        return cls(argument, chosen, printable(why), tuple(others), noted)

    @property
    def title(self) -> str:
        return LOAD_ARGUMENTS[self.argument].title

    @property
    def takes(self) -> Takes:
        """The kind of value. All kinds but "choice" allow values beyond the alternatives."""
        return LOAD_ARGUMENTS[self.argument].takes

    def describe(self, value: Any) -> str:
        """Returns a value in words, for a drop-down list."""
        if isinstance(value, list | tuple):
            return printable(some(value, 8)) or "none"
        if isinstance(value, dict):
            return printable(", ".join(f"{name}={place}" for name, place in value.items()))
        meaning = self._meaning(value)
        if value is None or (value is True and not meaning):
            return "worked out from the data"
        return (
            meaning
            if isinstance(value, bool)
            else printable(f"{value}: {meaning}" if meaning else f"{value}")
        )

    def _meaning(self, value: Any) -> str:
        fixed = LOAD_ARGUMENTS[self.argument].values
        return fixed.get(value, "") if isinstance(value, str | bool) else ""

    def joined(self, later: Decision) -> Decision:
        """Merges this decision with a later one on the same argument."""
        both = [each for each in (self, later) if each.noted] or [later]
        why = both[0].why if both[-1].why in both[0].why else f"{both[0].why} {both[-1].why}"
        chosen = self.chosen if later.chosen is None else later.chosen
        values = (*self.alternatives, *later.alternatives)
        return Decision.among(self.argument, chosen, why, values, noted=both[0].noted)

    def changed_to(self, value: Any, why: str) -> Decision:
        values = (self.chosen, *self.alternatives)
        return replace(Decision.among(self.argument, value, why, values), noted=self.noted)

    def __str__(self) -> str:
        meanings = [self._meaning(value) for value in self.alternatives]
        if not (0 < len(meanings) <= 2 and all(meanings)):
            return f"{self.why} {self.argument}= {LOAD_ARGUMENTS[self.argument].does}."
        offers = (
            f"{self.argument}={value if isinstance(value, bool) else json.dumps(value)} {meaning}"
            for value, meaning in zip(self.alternatives, meanings, strict=True)
        )
        return f"{self.why} {'; '.join(offers)}."
