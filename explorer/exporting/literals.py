"""Values and calls as Python source, wrapped as a person would. Text always stays a literal."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

WIDTH = 88
INDENT = "    "


class Code(str):
    """Text that is printed as it is, not as a string literal."""


class CallCode:
    def __init__(self, function: str, /, *positional: Any, **named: Any) -> None:
        self.function = function
        self.items = [("", item) for item in positional]
        self.items += [(f"{name}=", item) for name, item in named.items()]

    def __repr__(self) -> str:
        return f"{self.function}({', '.join(lead + literal(item) for lead, item in self.items)})"


def literal(value: Any) -> str:
    """A value on one line. Text always becomes a string literal, whatever it holds."""
    if isinstance(value, Code):
        return value
    if isinstance(value, str):
        text = ascii(value)
        return f'"{text[1:-1]}"' if '"' not in value and "'" not in value else text
    if isinstance(value, dict | list | tuple):
        opening, items, closing = _parts(value)
        lone = "," if isinstance(value, tuple) and len(value) == 1 else ""
        return f"{opening}{', '.join(lead + literal(item) for lead, item in items)}{lone}{closing}"
    return repr(value)


def _parts(value: dict[Any, Any] | Sequence[Any]) -> tuple[str, list[tuple[str, Any]], str]:
    if isinstance(value, dict):
        return "{", [(f"{literal(key)}: ", item) for key, item in value.items()], "}"
    opening, closing = "[]" if isinstance(value, list) else "()"
    return opening, [("", item) for item in value], closing


def _bracketed(opening: str, items: list[tuple[str, Any]], closing: str, depth: int) -> list[str]:
    """Prints items on one line if they fit, and else one per line.

    A nested dict fills its lines.
    """
    margin = INDENT * depth
    texts = [lead + literal(item) for lead, item in items]
    if len(line := f"{margin}{opening}{', '.join(texts)}{closing}") <= WIDTH:
        return [line]
    is_table = opening.endswith("{") and depth > 0
    body: list[str] = []
    for text, (lead, item) in zip(texts, items, strict=True):
        if is_table and body and len(line := f"{body[-1]} {text},") <= WIDTH:
            body[-1] = line
        else:
            body += wrap_value(lead, item, ",", depth + 1)
    return [margin + opening, *body, margin + closing]


def wrap_value(lead: str, value: Any, tail: str = "", depth: int = 0) -> list[str]:
    if isinstance(value, CallCode):
        return _bracketed(f"{lead}{value.function}(", value.items, f"){tail}", depth)
    if isinstance(value, dict | list | tuple) and len(value) > (type(value) is tuple):
        opening, items, closing = _parts(value)
        return _bracketed(lead + opening, items, closing + tail, depth)
    return [f"{INDENT * depth}{lead}{literal(value)}{tail}"]
