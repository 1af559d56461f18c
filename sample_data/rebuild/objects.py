"""Things that stand in the generated scenes. Each is about one unit large; y points down."""

from __future__ import annotations

from itertools import pairwise

import numpy as np

from sample_data.rebuild.canvas import Pen, mix

PAINTS = ("#e4572e", "#2a7f9e", "#f3a712", "#7d4e9e", "#c8354f", "#2e9e76")
CREAM, INK = "#fff6e5", "#23283a"


def balloon(pen: Pen, paint: str) -> None:
    """Centred on the envelope."""
    angles = np.linspace(0, 2.2, 40)
    taper = np.linspace(0, 1, 12)[1:]
    radii = np.r_[0.4 * np.sin(angles), 0.323 - 0.243 * taper**0.95]
    heights = np.r_[-0.4 * np.cos(angles), 0.235 + 0.265 * taper]
    for side in (pen, pen.mirrored()):
        side.polygon("#5b4636", [(0.078, 0.5), (0.066, 0.5), (0.04, 0.6), (0.052, 0.6)])
    seams = np.sin(np.linspace(-np.pi / 2, np.pi / 2, 10))
    for number, (left, right) in enumerate(pairwise(seams)):
        colour = mix(CREAM if number % 2 else paint, INK, 0.16 * max(right, 0) ** 2)
        edges = np.r_[np.c_[radii * left, heights], np.c_[radii * right, heights][::-1]]
        pen.polygon(colour, edges)
    pen.rectangle(mix(paint, INK, 0.45), -0.083, 0.49, 0.083, 0.52)
    pen.polygon("#9a6b3f", [(-0.058, 0.6), (0.058, 0.6), (0.048, 0.68), (-0.048, 0.68)])
    pen.rectangle("#6e4a2b", -0.062, 0.595, 0.062, 0.615)


def boat(pen: Pen, paint: str) -> None:
    """On the waterline."""
    pen.rectangle("#5b4636", -0.012, -1, 0.012, -0.1)
    pen.polygon(CREAM, [(-0.012, -0.96), (-0.012, -0.18), (-0.42, -0.18), (-0.27, -0.58)])
    pen.polygon(paint, [(-0.012, -0.42), (-0.012, -0.33), (-0.364, -0.33), (-0.33, -0.42)])
    pen.polygon(
        mix(paint, CREAM, 0.45), [(0.012, -0.88), (0.25, -0.52), (0.4, -0.17), (0.03, -0.2)]
    )
    pen.polygon(paint, [(-0.45, -0.12), (0.5, -0.14), (0.34, 0), (-0.38, 0)])
    pen.polygon(CREAM, [(-0.45, -0.12), (0.5, -0.14), (0.474, -0.115), (-0.437, -0.097)])


def car(pen: Pen, paint: str, *, estate: bool = False) -> None:
    """From the side, on the ground, facing right."""
    rear = -0.44 if estate else -0.24
    roof = [(-0.49 if estate else -0.42, -0.18), (rear, -0.355), (rear + 0.08, -0.365)]
    roof += [(0.04, -0.365), (0.11, -0.35), (0.29, -0.2), (0.2, -0.12), (-0.4, -0.12)]
    pen.polygon(paint, roof, rounding=3)
    body = [(-0.5, -0.06), (-0.505, -0.12), (-0.495, -0.23), (-0.42, -0.24), (0.2, -0.24)]
    body += [(0.46, -0.205), (0.505, -0.16), (0.5, -0.06), (0.46, -0.055), (-0.46, -0.055)]
    pen.polygon(paint, body, rounding=3)
    pen.rectangle(mix(paint, INK, 0.4), -0.47, -0.085, 0.47, -0.055)
    pen.rectangle(mix(paint, CREAM, 0.3), -0.45, -0.2, 0.36, -0.194)
    back = [(rear + 0.05, -0.33), (-0.07, -0.34), (-0.07, -0.24), (min(rear, -0.29), -0.24)]
    pen.polygon("#35506b", back)
    pen.polygon("#35506b", [(-0.05, -0.34), (0.07, -0.335), (0.2, -0.24), (-0.05, -0.24)])
    pen.polygon("#6f93b3", [(0.01, -0.335), (0.045, -0.335), (0, -0.24), (-0.035, -0.24)])
    pen.rectangle(mix(paint, INK, 0.35), -0.062, -0.24, -0.058, -0.085)
    for x in (-0.13, -0.04):
        pen.rectangle(CREAM, x, -0.218, x + 0.04, -0.21)
    pen.ellipse("#ffe9a8", 0.462, -0.168, 0.028, 0.014)
    pen.ellipse("#8f1d2c", -0.478, -0.19, 0.016, 0.02)
    for x in (-0.3, 0.3):
        for colour, radius in ((INK, 0.085), ("#d5d9e0", 0.052), ("#8a90a0", 0.04)):
            pen.ellipse(colour, x, -0.085, radius)
        for angle in np.linspace(0, 2 * np.pi, 5, endpoint=False):
            pen.ellipse(INK, x + 0.026 * np.cos(angle), -0.085 + 0.026 * np.sin(angle), 0.009)


def person(pen: Pen, paint: str) -> None:
    """Walking right, on the ground."""
    pen.polygon(INK, [(-0.08, -0.48), (0.04, -0.48), (-0.08, 0), (-0.16, 0)])
    pen.polygon("#39415e", [(-0.04, -0.48), (0.08, -0.48), (0.17, 0), (0.08, 0)])
    coat = [
        (-0.09, -0.85),
        (0.09, -0.85),
        (0.12, -0.46),
        (0.1, -0.42),
        (-0.1, -0.42),
        (-0.12, -0.46),
    ]
    pen.polygon(paint, coat, rounding=2)
    pen.ellipse("#4a3328", -0.01, -0.92, 0.08)
    pen.ellipse("#d9a47c", 0.015, -0.9, 0.065)


def tree(pen: Pen, leaves: str) -> None:
    pen.rectangle("#6e4a2b", -0.03, -0.5, 0.03, 0)
    for x, y, radius in ((-0.16, -0.56, 0.19), (0.16, -0.58, 0.2), (0, -0.76, 0.24)):
        pen.ellipse(leaves, x, y, radius)
    pen.ellipse(mix(leaves, CREAM, 0.18), -0.06, -0.8, 0.14)


def fir(pen: Pen, needles: str) -> None:
    for top, bottom, half_width in ((-1, -0.55, 0.14), (-0.78, -0.28, 0.2), (-0.55, 0, 0.26)):
        pen.polygon(needles, [(0, top), (half_width, bottom), (-half_width, bottom)])


def cloud(pen: Pen, colour: str) -> None:
    pen.ellipse(colour, 0, 0, 0.5, 0.06)
    for x, y, radius in ((-0.2, -0.05, 0.1), (-0.02, -0.1, 0.15), (0.18, -0.05, 0.1)):
        pen.ellipse(colour, x, y, radius * 1.25, radius)
