"""How a dataset was made, as a value: the call of `load` or `join`, and the calls after it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple


class MethodCall(NamedTuple):
    method: str  # of Dataset
    arguments: Mapping[str, Any]
    item: int | None = None  # which one was taken, where the method returns a list

    def __str__(self) -> str:
        item = "" if self.item is None else f"[{self.item}]"
        return f"{self.method}({_printed(self.arguments)}){item}"


@dataclass(frozen=True)
class Joined:
    """The source of a dataset that `join` made."""

    parts: tuple[Origin, ...]


@dataclass(frozen=True)
class Origin:
    source: Any = None  # as `load` got it, with a path made absolute. None if it is used up
    arguments: Mapping[str, Any] = field(default_factory=dict)
    calls: tuple[MethodCall, ...] = ()

    def then(self, method: str, **arguments: Any) -> Origin:
        return replace(self, calls=(*self.calls, MethodCall(method, arguments)))

    def taking(self, item: int) -> Origin:
        """The origin of one item of the list that the last call returned."""
        return replace(self, calls=(*self.calls[:-1], self.calls[-1]._replace(item=item)))

    @property
    def parts(self) -> tuple[Origin, ...]:
        return self.source.parts if isinstance(self.source, Joined) else ()

    @property
    def can_be_remade(self) -> bool:
        return self.source is not None and all(part.can_be_remade for part in self.parts)

    @property
    def has_own_classes(self) -> bool:
        """Whether the classes are those that `load` gave, so that its `classes=` decides them."""
        return not self.parts and self.last_call("with_classes") is None

    def last_call(self, method: str) -> MethodCall | None:
        return next((call for call in reversed(self.calls) if call.method == method), None)

    def load_call(self, **changes: Any) -> str:
        """The call of `load` or `join` as Python, for a message."""
        if self.parts:
            return f"ex.join([{', '.join(map(str, self.parts))}])"
        source = repr(self.source) if isinstance(self.source, str) else "..."
        arguments = _printed({**self.arguments, **changes})
        return f"ex.load({source}, {arguments})" if arguments else f"ex.load({source})"

    def __str__(self) -> str:
        return ".".join([self.load_call(), *map(str, self.calls)])


def _printed(arguments: Mapping[str, Any]) -> str:
    def show(value: Any) -> str:
        if callable(value):
            name = getattr(value, "__name__", "")
            return name if name.isidentifier() else "..."
        text = repr(os.fspath(value) if isinstance(value, os.PathLike) else value)
        return text if len(text) < 200 else "..."

    return ", ".join(f"{name}={show(value)}" for name, value in arguments.items())
