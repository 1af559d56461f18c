"""The first operation: changing the view. Every target follows at the next render."""

from __future__ import annotations

from collections.abc import Callable

import tensorflow as tf

from .motion import affine_motion
from .numbers import float64
from .objects import move_objects
from .pixels import transpose_if
from .scene import Plane, Scene
from .view import View, static_size


def change_view(scene: Scene, view: View) -> Scene:
    return scene._replace(view=view, is_rendered=False)


def transpose_view(scene: Scene, swap: tf.Tensor) -> Scene:
    """Swaps rows and columns where `swap` is true. A view cannot say that, so the sources do."""

    def swap_last(values: tf.Tensor) -> tf.Tensor:
        return tf.where(swap, tf.reverse(values, [-1]), values)

    def swap_reader(read: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
        def read_swapped(window: tf.Tensor, *reduction: tf.Tensor) -> tf.Tensor:
            window = tf.reshape(swap_last(tf.reshape(window, [2, 2])), [4])
            return transpose_if(swap, read(window, *reduction))

        return read_swapped

    planes = {}
    for name, (kind, source, _) in scene.planes.items():
        reduced = source.read_reduced and swap_reader(source.read_reduced)
        source = source._replace(read=swap_reader(source.read), read_reduced=reduced)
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
    motion = affine_motion(swap_last(float64([[1, 0], [0, 1]])), float64([0, 0]))
    return change_view(move_objects(scene._replace(planes=planes), motion), view)
