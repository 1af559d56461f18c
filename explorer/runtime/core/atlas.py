"""For `resample_once`: lets a warp read straight from the sources, without a render before it.

A piece is one source with the view that places it on the canvas. A mosaic has four. The atlas is
the needed window of each piece, stacked one below the other.
"""

from __future__ import annotations

from collections.abc import Sequence

import tensorflow as tf

from .compiling import larger, pointwise, smaller, traced_once
from .numbers import clamp, float64, round_down, round_up
from .pixels import LazyPixels
from .rectangles import area, bounds_of
from .render import COVERAGE
from .resampling import choose_reduction
from .sampling import find_inside
from .scene import Scene
from .view import View, covered_pixels, place_view

Piece = tuple[LazyPixels, View]


def find_pieces(scene: Scene) -> list[Scene]:
    """Returns the scene's pieces, or [] if a warp has to render the scene first."""
    if scene.is_rendered or not scene.facts.settings.resample_once:
        return []
    placed = [piece._replace(view=place_view(piece.view, scene.view)) for piece in scene.pieces]
    pieces = placed or [scene]
    views = [scene.view, *(piece.view for piece in pieces)]
    is_bilinear = all(v.interpolation in (None, "bilinear") and not v.antialias for v in views)
    return pieces if is_bilinear and COVERAGE not in pieces[0].planes else []


@pointwise
def to_atlas_coordinates(
    y: tf.Tensor, x: tf.Tensor, own: tf.Tensor, places: tf.Tensor, lines: tf.Tensor
) -> tf.Tensor:
    """Maps canvas coordinates to the atlas, along one axis. `own` is `y` or `x`.

    `places` has each piece's rectangle on the canvas, and `lines` its (gain, shift, low, high): the
    result is `own * gain + shift`, clamped, for the piece that (y, x) lies on.
    """
    line, *others = map(tf.unstack, tf.unstack(tf.cast(lines, tf.float32)))
    for place, other in zip(tf.unstack(places)[1:], others, strict=True):
        inside = find_inside(y, x, place)
        line = [tf.where(inside, new, old) for new, old in zip(other, line, strict=True)]
    gain, shift, low, high = line
    return smaller(larger(own * gain + shift, low), high)


def read_piece_atlas(
    pieces: Sequence[Piece], y: tf.Tensor, x: tf.Tensor, zoom: tf.Tensor
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Returns the atlas, and the y and x in it of the canvas coordinates `y` and `x`.

    `zoom` is how much the warp will magnify, which limits how far fast_jpeg may downscale.
    """
    reads, views = zip(*(choose_reduction(*piece, zoom) for piece in pieces), strict=True)
    scale, offset, readable = (
        tf.stack([getattr(view, name) for view in views])
        for name in ("scale", "offset", "readable")
    )
    places = tf.stack([covered_pixels(view) for view in views])
    reach = [[end(y), end(x)] for end in (tf.reduce_min, tf.reduce_max)]
    seen = float64(tf.stack(reach)) + float64([[0], [1]])
    shown = clamp(seen, places[:, :1], places[:, 1:])
    needed = bounds_of((shown - offset[:, None]) / scale[:, None]) + float64([[-1], [1]])
    low, high = tf.unstack(clamp(needed, readable[:, :1], readable[:, 1:]), axis=1)
    # A piece that is out of sight costs its first pixel.
    is_shown = area(shown)[:, None] > 0
    ends = tf.where(is_shown, tf.maximum(round_up(high), 1), 1)
    starts = tf.where(is_shown, tf.minimum(round_down(low), ends - 1), 0)
    sizes = ends - starts
    corners = tf.cumsum(sizes, exclusive=True) * [1, 0]
    shift = (0.5 - offset) / scale - 0.5 - starts + corners
    lines = tf.stack([1 / scale, shift, corners, corners + sizes - 1], 2)
    windows = tf.unstack(tf.cast(tf.concat([starts, ends], 1), tf.int32))
    width = tf.cast(tf.reduce_max(sizes[:, 1]), tf.int32)
    parts = [pad_to_width(read(window), width) for read, window in zip(reads, windows, strict=True)]
    down, across = tf.unstack(lines, axis=1)
    return (
        tf.concat(parts, 0),
        to_atlas_coordinates(y, x, y, places, down),
        to_atlas_coordinates(y, x, x, places, across),
    )


@traced_once
def pad_to_width(pixels: tf.Tensor, width: tf.Tensor) -> tf.Tensor:
    height, length, depth = tf.unstack(tf.shape(pixels))
    rows = tf.pad(tf.reshape(pixels, [height, -1]), [[0, 0], [0, (width - length) * depth]])
    return tf.reshape(rows, [height, width, pixels.shape[2]])
