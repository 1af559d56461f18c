"""Numbers as people type them, and as a box shows them."""

from __future__ import annotations

import math
import re
from fractions import Fraction
from typing import Any

_DECIMAL = r"[+-]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[+-]?\d+)?"
_THOUSANDS_OR_DECIMAL = r"[+-]?[1-9]\d{0,2},\d{3}"
_LONGEST_DIGITS = 7


def parse_number(typed: str) -> int | float | str:
    """Reads 300.7, 1e3, 1,5 and 4/3. Other text comes back as it is, to be refused by name."""
    text = typed.strip().lower().replace("\N{MINUS SIGN}", "-")
    if re.fullmatch(r"[+-]?\d{1,30}", text):
        return int(text)
    found = re.fullmatch(rf"({_DECIMAL})(?: */ *({_DECIMAL}))?", text)
    if not found or re.fullmatch(_THOUSANDS_OR_DECIMAL, text):
        return typed
    above, below = (float(part.replace(",", ".")) for part in found.groups("1"))
    return above / below if below and math.isfinite(above / below) else typed


def parse_numbers(typed: str) -> list[int | float] | None:
    """Reads several numbers, such as `114,114,114`, `(0.5, 0.4)` or `0,5; 0,4`. Else None."""
    text = typed.strip().strip("[]()").strip()
    has_decimal_commas = re.search(r"[;\s]", text) and not re.search(r",\s|\.", text)
    if re.fullmatch(_THOUSANDS_OR_DECIMAL, text):
        return None
    words = re.split(r"[;\s]+" if has_decimal_commas else r"[,;\s]+", text.rstrip(",;"))
    numbers = [one for one in map(parse_number, words) if not isinstance(one, str)]
    return numbers if len(numbers) == len(words) else None


def format_number(value: Any) -> str:
    """Text that `parse_number` reads as the very same value."""
    text = str(value)
    if not isinstance(value, float):
        return text
    if len(text) > _LONGEST_DIGITS:
        fraction = Fraction(value).limit_denominator(99)
        if float(fraction) == value:
            return str(fraction)
    return text.removesuffix(".0")
