"""The user's function: its source when it was defined, and the outside names that it uses."""

from __future__ import annotations

import ast
import builtins
import inspect
import textwrap
from collections.abc import Callable
from typing import Any

from explorer.base.python_source import free_names


class OwnFunction:
    def __init__(self, function: Callable[..., Any]) -> None:
        self.function, self.name = function, function.__name__
        self._plain = inspect.unwrap(function)
        self.source: str | None = None
        self.definition: ast.FunctionDef | None = None
        try:
            # Now, since a file can be edited and a notebook's cell run again.
            source = textwrap.dedent(inspect.getsource(self._plain))
            definition = ast.parse(source).body[0]
        except (OSError, TypeError, SyntaxError):
            return
        if isinstance(definition, ast.FunctionDef):
            self.source, self.definition = source, definition

    def look_up(self, name: str) -> Any:
        """Returns the present value of a global or closure variable. Raises KeyError."""
        cells = dict(
            zip(self._plain.__code__.co_freevars, self._plain.__closure__ or (), strict=True)
        )
        if name in cells:
            try:
                return cells[name].cell_contents
            except ValueError:
                raise KeyError(name) from None
        scope = self._plain.__globals__
        return scope[name] if name in scope else vars(builtins)[name]

    def outside_values(self) -> dict[str, Any]:
        """Returns the global and closure variables that the function uses and that exist."""
        definition = self.definition
        names = self._plain.__code__.co_names if definition is None else free_names(definition)
        values = {}
        for name in sorted(names):
            try:
                values[name] = self.look_up(name)
            except KeyError:
                continue
        return values
