"""The mask of ids. It stays uint8 during the steps if its ids fit, and ends as int32."""

from __future__ import annotations

from collections.abc import Sequence

import tensorflow as tf

from ..core.numbers import Number, as_ids
from ..core.pixels import LazyPixels, offer_pixels
from ..core.render import pad_plane
from ..core.scene import Output, Plane, PlaneKind, SampleDict, Scene
from ..core.settings import Settings
from ..core.view import static_size


def offer_aligned(pixels: tf.Tensor, size: tf.Tensor, name: str, channels: int = 1) -> LazyPixels:
    """Wraps HxW or HxWxC values as `LazyPixels`, and checks that they have the image's size."""
    message = f"The height and width of {name} differ from the image's:"
    same = tf.reduce_all(tf.equal(tf.shape(pixels)[:2], size))
    with tf.control_dependencies([tf.Assert(same, [message, tf.shape(pixels), size])]):
        return offer_pixels(tf.reshape(pixels, [size[0], size[1], channels]))


class Mask(PlaneKind):
    holds_classes = True

    def __init__(self, ignore_id: Number, numbers_objects: bool) -> None:
        self.padding, self.numbers_objects = ignore_id, numbers_objects

    @classmethod
    def open(cls, sample: SampleDict, settings: Settings, size: tf.Tensor) -> dict[str, Plane]:
        mask = sample.get("mask")
        if mask is None:
            return {}
        if not isinstance(mask, LazyPixels):
            mask = offer_aligned(as_ids(mask), size, "the mask")
        assert settings.ignore_id is not None
        return {"mask": Plane(cls(settings.ignore_id, sample.get("has_instance_ids", False)), mask)}

    def widen_for_padding(self, pixels: tf.Tensor) -> tf.Tensor:
        fits_a_byte = isinstance(self.padding, int) and 0 <= self.padding <= 255
        return pixels if fits_a_byte else tf.cast(pixels, tf.int32)

    def renumber_ids(self, parts: list[tf.Tensor], scenes: Sequence[Scene]) -> list[tf.Tensor]:
        """Each scene's instance ids start after the highest so far, and skip the ignore id."""
        if not self.numbers_objects:
            return parts
        ignore_id, highest, apart = as_ids(self.padding), 0, []
        for part in parts:
            ids = tf.cast(part, tf.int32)
            is_object, shifted = (ids > 0) & (ids != ignore_id), ids + highest
            passes = (shifted >= ignore_id) & (ids < ignore_id) & (highest < ignore_id)
            apart.append(tf.where(is_object, shifted + tf.cast(passes, tf.int32), ids))
            highest = tf.maximum(highest, tf.reduce_max(tf.where(is_object, apart[-1], 0)))
        return apart

    def finish(self, scene: Scene, name: str) -> Output:
        mask = tf.ensure_shape(tf.squeeze(pad_plane(scene, name), 2), static_size(scene.view.size))
        return Output(lambda ids: tf.cast(ids, tf.int32), (mask,), padding=self.padding)
