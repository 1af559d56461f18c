"""How a dataset was made, as a value: the call of `load`, and the calls after it."""

from __future__ import annotations

import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple


class MethodCall(NamedTuple):
    method: str  # of Dataset
    arguments: Mapping[str, Any]

    def __str__(self) -> str:
        return f"{self.method}({_printed(self.arguments)})"


@dataclass(frozen=True)
class Origin:
    source: Any = None  # as `load` got it, with a path made absolute. None if it is used up
    arguments: Mapping[str, Any] = field(default_factory=dict)
    calls: tuple[MethodCall, ...] = ()

    def then(self, method: str, **arguments: Any) -> Origin:
        return replace(self, calls=(*self.calls, MethodCall(method, arguments)))

    def last_call(self, method: str) -> MethodCall | None:
        return next((call for call in reversed(self.calls) if call.method == method), None)

    def load_call(self, **changes: Any) -> str:
        """The call of `load` as Python, for a message."""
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
