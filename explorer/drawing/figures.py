"""What the matplotlib figures share. Nothing here touches pyplot or its settings."""

from __future__ import annotations

import io
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from explorer.drawing.fonts import legible

DPI = 100
BEFORE, AFTER, WARNING, FAINT = "#9aa0a6", "#0072b2", "#d55e00", "#5f6368"


def new_figure(width: float, height: float) -> Figure:
    """Returns an empty figure, whose width and height are given in inches."""
    return Figure(figsize=(width, height), dpi=DPI, layout="constrained", facecolor="white")


def write(axes: Axes, x: float, y: float, text: str, **style: Any) -> None:
    """Puts one line of the user's text on the axes, without reading it as mathtext."""
    text, font = legible(text)
    axes.text(x, y, text, font=Path(font), parse_math=False, usetex=False, **style)


def tidy(axes: Axes, title: str, x_label: str = "", y_label: str = "") -> None:
    axes.set_title(title, size=10, loc="left")
    axes.set_xlabel(x_label, size=9)
    axes.set_ylabel(y_label, size=9)
    axes.tick_params(labelsize=8)
    axes.spines[["top", "right"]].set_visible(False)


def png_of(figure: Figure, dpi: int = DPI) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=dpi, facecolor="white")
    return content.getvalue()
