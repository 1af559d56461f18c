"""Changes a scene's view. Every target follows at the next render."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from .motion import affine_motion
from .noting import note_draws
from .numbers import float64
from .objects import move_objects
from .pixels import LazyPixels, cut, transpose_if
from .rectangles import as_window, as_xyxy, from_origin
from .render import render_objects, resample_plane
from .scene import Plane, PlaneKind, Scene
from .view import View, static_size, to_canvas, to_source


def change_view(scene: Scene, view: View) -> Scene:
    return scene._replace(view=view, is_rendered=False)


def take_window(scene: Scene, view: View, **drawn: Any) -> Scene:
    """Changes to a drawn view, and notes which part of the present canvas it shows, as xyxy."""

    def window() -> tf.Tensor:
        return as_xyxy(to_canvas(scene.view, to_source(view, from_origin(view.size))))[0]

    return change_view(note_draws(scene, **drawn, window=window), view)


def downscale_sources(scene: Scene, view: View, name: str | None) -> Scene:
    """Replaces the sources of a newly opened scene by what the smaller `view` shows.

    A cache keeps the smaller pixels under `name`.
    """
    is_same = tf.reduce_all(tf.equal(view.size, scene.view.size))

    def reduce_plane(plane: Plane) -> Plane:
        kind, source, _ = plane
        whole = from_origin(view.size)

        def make(raw: LazyPixels) -> tf.Tensor:
            return tf.cond(
                is_same,
                lambda: raw.read(as_window(whole * kind.zoom)),
                lambda: resample_plane(Plane(kind, raw), view, whole),
            )

        def read(window: tf.Tensor) -> tf.Tensor:
            # The whole image is downscaled, so that the pixels are the same without a cache.
            return cut(source.keep(name, make) if source.keep and name else make(source), window)

        return Plane(kind, LazyPixels(read))

    planes = {key: reduce_plane(plane) for key, plane in scene.planes.items()}
    return render_objects(change_view(scene, view))._replace(planes=planes, is_rendered=False)


def transpose_view(scene: Scene, swap: tf.Tensor) -> Scene:
    """Swaps rows and columns if `swap` is true. A view cannot, so the sources are transposed."""

    def swap_last(values: tf.Tensor) -> tf.Tensor:
        return tf.where(swap, tf.reverse(values, [-1]), values)

    def swap_reader(kind: PlaneKind, read: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
        def read_swapped(window: tf.Tensor, *reduction: tf.Tensor) -> tf.Tensor:
            window = tf.reshape(swap_last(tf.reshape(window, [2, 2])), [4])
            return transpose_if(swap, kind.move_values(read(window, *reduction), motion))

        return read_swapped

    motion = affine_motion(swap_last(float64([[1, 0], [0, 1]])), float64([0, 0]))
    planes = {}
    for name, (kind, source, _) in scene.planes.items():
        reduced = source.read_reduced and swap_reader(kind, source.read_reduced)
        source = source._replace(
            read=swap_reader(kind, source.read), read_reduced=reduced, keep=None
        )
        planes[name] = Plane(kind, source)
    view = scene.view
    height, width = static_size(view.size)
    view = view._replace(
        size=view.size if height is not None and height == width else swap_last(view.size),
        scale=swap_last(view.scale),
        offset=swap_last(view.offset),
        visible=swap_last(view.visible),
        readable=swap_last(view.readable),
        ties=swap_last(view.ties * float64([1, 1])),
    )
    return change_view(move_objects(scene._replace(planes=planes, pieces=()), motion), view)
