"""Text, legends and layout with Pillow."""

from __future__ import annotations

import io
import math
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

from PIL import Image, ImageDraw, ImageFont

from explorer.drawing.fonts import legible, shortened
from explorer.drawing.palette import Colour

INK: Colour = (32, 33, 36)
PALE_INK: Colour = (95, 99, 104)
LINE_HEIGHT, MOST_KEYS = 18, 40


class Key(NamedTuple):
    """One entry of a legend: a colour, or hatching of some slant."""

    name: str
    colour: Colour
    slant: int = 0


@lru_cache(maxsize=32)
def _font(path: str, size: int) -> ImageFont.FreeTypeFont:
    return ImageFont.truetype(path, size)


def text_width(text: str, size: int, most: int = 500) -> int:
    text, font = legible(shortened(text, most))
    return math.ceil(_font(font, size).getlength(text))


def write(
    image: Image.Image,
    corner: tuple[int, int],
    text: str,
    size: int = 12,
    colour: Colour = INK,
    most: int = 500,
) -> None:
    """Draws one line of at most `most` characters, from its top left corner."""
    text, font = legible(shortened(text, most))
    ImageDraw.Draw(image).text(corner, text, colour, _font(font, size))


def caption(text: str, width: int, size: int = 12, colour: Colour = INK) -> Image.Image:
    """Returns a picture of one line of text, shortened in the middle until it fits."""
    most = min(len(text), width // 3)
    while most > 1 and text_width(text, size, most) > width:
        most -= 1
    line = Image.new("RGB", (width, size + 6), "white")
    write(line, (0, 1), text, size, colour, max(most, 1))
    return line


def legend(keys: Iterable[Key], width: int) -> Image.Image:
    """Draws a legend with each key once, in as many lines as it takes."""
    listed = sorted(dict.fromkeys(keys), key=lambda key: not key.slant)
    if len(listed) > MOST_KEYS:
        listed[MOST_KEYS:] = [Key(f"and {len(listed) - MOST_KEYS} more", (255, 255, 255))]
    image = Image.new("RGB", (width, LINE_HEIGHT * len(listed)), "white")
    x = y = 0
    for key in listed:
        needed = text_width(key.name, 12, 28) + 17
        if x and x + needed > width:
            x, y = 0, y + LINE_HEIGHT
        swatch = Image.new("RGB", (12, 12), key.colour)
        for start in range(-12, 24, 5) if key.slant else ():
            ImageDraw.Draw(swatch).line((start, 0, start - 12 * key.slant, 12), (170, 170, 170))
        image.paste(swatch, (x, y + 3))
        write(image, (x + 17, y + 2), key.name, most=28)
        x += needed + 14
    return image.crop((0, 0, width, y + LINE_HEIGHT if listed else 0))


def stacked(parts: Sequence[Image.Image], gap: int = 0, across: bool = False) -> Image.Image:
    """Joins pictures on white: below one another, or side by side if `across`."""
    along = 0 if across else 1
    length = sum(part.size[along] + gap for part in parts) - gap
    breadth = max(part.size[1 - along] for part in parts)
    whole = Image.new("RGB", (length, breadth) if across else (breadth, length), "white")
    start = 0
    for part in parts:
        whole.paste(part, (start, 0) if across else (0, start))
        start += part.size[along] + gap
    return whole


def png_bytes(image: Image.Image) -> bytes:
    content = io.BytesIO()
    image.save(content, "PNG")
    return content.getvalue()
