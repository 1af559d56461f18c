"""The mask of ids. They stay in one byte for as long as they can, and end as int32."""

from __future__ import annotations

import tensorflow as tf

from ..core.numbers import Number, as_ids
from ..core.pixels import LazyPixels, offer_pixels
from ..core.render import pad_plane
from ..core.scene import Output, Plane, PlaneKind, SampleDict, Scene
from ..core.settings import Settings
from ..core.view import static_size


def offer_aligned(pixels: tf.Tensor, size: tf.Tensor, name: str, channels: int = 1) -> LazyPixels:
    """HxW or HxWxC values that must have the image's size."""
    message = f"The height and width of {name} differ from the image's:"
    same = tf.reduce_all(tf.equal(tf.shape(pixels)[:2], size))
    with tf.control_dependencies([tf.Assert(same, [message, tf.shape(pixels), size])]):
        return offer_pixels(tf.reshape(pixels, [size[0], size[1], channels]))


class Mask(PlaneKind):
    holds_classes = True

    def __init__(self, ignore_id: Number) -> None:
        self.padding = ignore_id

    @classmethod
    def open(cls, sample: SampleDict, settings: Settings, size: tf.Tensor) -> dict[str, Plane]:
        mask = sample.get("mask")
        if mask is None:
            return {}
        if not isinstance(mask, LazyPixels):
            mask = offer_aligned(as_ids(mask), size, "the mask")
        ignore_id = settings.ignore_id
        kind = cls(sample.get("ignore_id", 255) if ignore_id is None else ignore_id)
        return {"mask": Plane(kind, mask)}

    def make_room(self, pixels: tf.Tensor) -> tf.Tensor:
        fits_a_byte = isinstance(self.padding, int) and 0 <= self.padding <= 255
        return pixels if fits_a_byte else tf.cast(pixels, tf.int32)

    def finish(self, scene: Scene, name: str) -> Output:
        mask = tf.ensure_shape(tf.squeeze(pad_plane(scene, name), 2), static_size(scene.view.size))
        return Output(lambda ids: tf.cast(ids, tf.int32), (mask,))
