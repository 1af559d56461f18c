"""Counts, lists and users' values, as messages show them."""

from __future__ import annotations

from collections.abc import Sequence


def printable(text: str) -> str:
    """Escapes control characters, so that a name cannot fake a line or drive the terminal."""
    if text.isprintable():
        return text
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def brief(value: object) -> str:
    """Returns the repr of a value from a user's file, shortened for a message."""
    text = repr(value)
    return text if len(text) <= 80 else text[:77] + "..."


def counted(count: int, noun: str, plural: str | None = None) -> str:
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def some(names: Sequence[object], most: int = 3, between: str = ", ") -> str:
    """Lists the first few names, as in "a, b, c and 4 more"."""
    listed = between.join(str(name) for name in names[:most])
    return listed if len(names) <= most else f"{listed} and {len(names) - most:,} more"
