"""Finds a font that can show a name, for Pillow and matplotlib alike."""

from __future__ import annotations

from functools import lru_cache
from pathlib import Path

import matplotlib
from matplotlib.ft2font import FT2Font

from explorer.base.wording import printable

USUAL_FONT = str(Path(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf"))


def shortened(text: str, most: int) -> str:
    """Cuts text to `most` characters in the middle, since paths and names differ at their ends."""
    if len(text) <= most:
        return text
    start = (most - 1) // 2
    return f"{text[:start]}…{text[len(text) - (most - 1 - start) :]}"


def _lacking(font: str, text: str) -> set[str]:
    try:
        face = FT2Font(font)
    except (OSError, RuntimeError):
        return set(text)
    return {char for char in text if not face.scalable or not face.get_char_index(ord(char))}


@lru_cache(maxsize=4096)
def legible(text: str) -> tuple[str, str]:
    """Returns the text and a font file for it. Characters that no font has become escapes."""
    text = printable(text)
    lacking = set() if text.isascii() else _lacking(USUAL_FONT, text)
    if not lacking:
        return text, USUAL_FONT
    from matplotlib.font_manager import fontManager

    for font in sorted(fontManager.ttflist, key=lambda font: (font.weight != 400, font.fname)):
        # Last Resort has a placeholder for every character.
        if "Last Resort" not in font.name and not _lacking(font.fname, text):
            return text, font.fname
    return "".join(ascii(char)[1:-1] if char in lacking else char for char in text), USUAL_FONT
