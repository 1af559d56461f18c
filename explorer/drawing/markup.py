"""Tables and pictures as text, HTML and files. Whatever is passed in stays plain text."""

from __future__ import annotations

import base64
import os
from collections.abc import Callable, Collection, Sequence
from html import escape
from pathlib import Path

from explorer.base.errors import ExplorerError
from explorer.base.files import atomic_path, refuse_existing
from explorer.base.wording import printable

Rows = Sequence[Sequence[str]]  # the first is the heading
ALERT = "#d1242f"


def percent(share: float) -> str:
    """Writes a share as a percentage, which is 0% or 100% only if that is exact."""
    if 0 < share < 0.001:
        return "<0.1%"
    return ">99.9%" if 0.999 < share < 1 else f"{share:.1%}".replace(".0%", "%")


def text_table(rows: Rows) -> str:
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def html_text(text: str) -> str:
    return escape(printable(text))


def html_paragraph(text: str, bold: bool = False) -> str:
    style = "margin:6px 0;font-weight:bold" if bold else "margin:6px 0"
    return f'<p style="{style}">{html_text(text)}</p>'


def html_table(rows: Rows, marked: Collection[tuple[int, int]] = ()) -> str:
    """`marked` holds the (row, column) of cells to stress."""

    def cell(row: int, column: int) -> str:
        tag = "td" if row else "th"
        stress = f";color:{ALERT};font-weight:bold" if (row, column) in marked else ""
        return f'<{tag} style="text-align:left{stress}">{html_text(rows[row][column])}</{tag}>'

    lines = ["".join(cell(r, c) for c in range(len(row))) for r, row in enumerate(rows)]
    body = "".join(f"<tr>{line}</tr>" for line in lines[1:])
    return (
        '<table style="margin:6px 0;table-layout:auto">'
        f"<thead><tr>{lines[0]}</tr></thead><tbody>{body}</tbody></table>"
    )


def html_image(png: bytes, description: str) -> str:
    source = base64.b64encode(png).decode()
    return (
        f'<img src="data:image/png;base64,{source}" alt="{html_text(description)}" '
        'style="max-width:100%">'
    )


def html_block(*parts: str) -> str:
    # The classes keep MathJax away from dollar signs in names.
    return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def save_png(path: str | os.PathLike[str], draw: Callable[[], bytes], overwrite: bool) -> Path:
    """Writes what `draw` returns. It checks the path first, since drawing may take a while."""
    target = Path(path).expanduser()
    if target.suffix.lower() != ".png":
        raise ExplorerError(f"Cannot save a picture as {target}. Give a name ending in .png.")
    refuse_existing(target, overwrite)
    content = draw()
    with atomic_path(target, overwrite=overwrite) as draft:
        draft.write_bytes(content)
    return target
