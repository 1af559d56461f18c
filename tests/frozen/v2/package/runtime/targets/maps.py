"""Maps, such as depth: float32 values that are moved to the nearest pixel and never changed."""

from __future__ import annotations

import tensorflow as tf

from ..core.pixels import LazyPixels, read_as_float
from ..core.render import pad_plane
from ..core.scene import Output, Plane, PlaneKind, SampleDict, Scene
from ..core.settings import Settings
from ..core.view import static_size
from .mask import offer_aligned


class Map(PlaneKind):
    def __init__(self, has_channels: bool) -> None:
        self.has_channels = has_channels

    @classmethod
    def open(cls, sample: SampleDict, settings: Settings, size: tf.Tensor) -> dict[str, Plane]:
        planes = {}
        for name, source in sample.get("maps", {}).items():
            if not isinstance(source, LazyPixels):
                values = tf.convert_to_tensor(source)
                shape = tuple(values.shape[2:]) if values.shape.rank else ()
                source = offer_aligned(values, size, name, *shape)._replace(shape=shape)
            planes[name] = Plane(cls(bool(source.shape)), read_as_float(source))
        return planes

    def finish(self, scene: Scene, name: str) -> Output:
        values = pad_plane(scene, name)
        values = tf.ensure_shape(values, [*static_size(scene.view.size), values.shape[2]])
        if not self.has_channels:
            return Output(tf.identity, (values[..., 0],))
        if scene.facts.settings.channels_first:
            return Output(tf.identity, (tf.transpose(values, [2, 0, 1]),), row_axis=1)
        return Output(tf.identity, (values,))
