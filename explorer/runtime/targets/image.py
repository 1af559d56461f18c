"""The image: uint8 or float32 from 0 to 255, until the one cast to the output's dtype."""

from __future__ import annotations

import functools
import warnings
from typing import Any

import tensorflow as tf

from ..core.numbers import Numbers
from ..core.pixels import LazyPixels, offer_pixels, to_luminance, to_uint8
from ..core.render import compile_if_fixed, pad_plane
from ..core.scene import Output, Plane, PlaneKind, SampleDict, Scene
from ..core.settings import Settings
from ..core.view import static_size

OUTPUT_DTYPES = {
    "float32": tf.float32,
    "mixed_float16": tf.float16,
    "mixed_bfloat16": tf.bfloat16,
    "uint8": tf.uint8,
}
UNIT_RANGE_DOUBT = (
    "The image is floats of at most 1, but the steps take 0 to 255, so it counts as all but "
    "black. Multiply it by 255 first."
)


def as_rgb(image: Numbers) -> tf.Tensor:
    """HxWx3, as uint8 or float32, from a gray, RGB or RGBA image of any dtype."""
    pixels = tf.convert_to_tensor(image)
    if pixels.dtype != tf.uint8:
        pixels = tf.cast(pixels, tf.float32)
    if pixels.shape.rank == 2:
        pixels = pixels[..., None]
    pixels = tf.ensure_shape(pixels, [None, None, None])
    if pixels.shape[2] != 3:
        channels = tf.where(tf.shape(pixels)[2] < 3, [0, 0, 0], [0, 1, 2])
        pixels = tf.gather(pixels, channels, axis=2)
    return pixels


def doubt_unit_range(image: tf.Tensor, index: Numbers) -> None:
    """A graph cannot warn just once, so it logs for one sample in a thousand."""

    def looks_unit() -> tf.Tensor:
        brightest = tf.reduce_max(image)
        return (brightest > 0) & (brightest <= 1)

    if not tf.executing_eagerly():
        is_due = tf.cond(tf.equal(tf.math.floormod(index, 1000), 0), looks_unit, lambda: False)
        tf.cond(is_due, lambda: tf.print(UNIT_RANGE_DOUBT), tf.no_op)
    elif looks_unit():
        warnings.warn(UNIT_RANGE_DOUBT, stacklevel=2)


def convert_image(
    image: tf.Tensor,
    shift: tf.Tensor | None = None,
    gain: tf.Tensor | None = None,
    *,
    precision: str,
    channels_first: bool,
) -> tf.Tensor:
    """The output image, of one sample or of a batch."""
    if precision == "uint8":
        image = to_uint8(image)
    elif gain is not None:
        image = (tf.cast(image, tf.float32) - shift) * gain
    image = tf.cast(image, OUTPUT_DTYPES[precision])
    if channels_first:
        return tf.transpose(image, [2, 0, 1] if image.shape.rank == 3 else [0, 3, 1, 2])
    return image


def output_channels(scene: Scene, name: str = "image") -> tf.Tensor:
    """An image of a rendered scene with its padding, just before the normalisers."""
    image = pad_plane(scene, name)
    return image if scene.facts.settings.channels == 3 else to_luminance(image)


class Image(PlaneKind):
    is_image = True

    def __init__(self, fill: Numbers) -> None:
        self.padding = fill

    @classmethod
    def open(cls, sample: SampleDict, settings: Settings, size: tf.Tensor) -> dict[str, Plane]:
        image = sample.get("image")
        if image is None:
            return {}
        if not isinstance(image, LazyPixels):
            pixels = as_rgb(image)
            if pixels.dtype != tf.uint8 and settings.logs:
                doubt_unit_range(pixels, sample.get("index", 0))
            image = offer_pixels(pixels)
        return {"image": Plane(cls(settings.fill), image)}

    def shrink(self, pixels: tf.Tensor) -> tf.Tensor:
        return to_uint8(pixels)

    def blend(self, ours: tf.Tensor, theirs: tf.Tensor, share: tf.Tensor) -> tf.Tensor:
        ours = tf.cast(ours, tf.float32)
        return ours + (tf.cast(theirs, tf.float32) - ours) * tf.cast(share, tf.float32)

    def finish(self, scene: Scene, name: str) -> Output:
        settings, size = scene.facts.settings, scene.view.size
        image = output_channels(scene, name)
        image = tf.ensure_shape(image, [*static_size(size), image.shape[2]])
        form: dict[str, Any] = {n: getattr(settings, n) for n in ("precision", "channels_first")}
        if scene.normaliser is None:
            return Output(functools.partial(convert_image, **form), (image,))
        if settings.precision == "uint8":
            message = "Normalised values do not fit precision uint8, so the image is float32."
            warnings.warn(f"{message} Take the normaliser out to get bytes.", stacklevel=2)
            form["precision"] = "float32"
        line = (tf.reshape(tf.cast(part, tf.float32), [1, 1, -1]) for part in scene.normaliser)
        convert = compile_if_fixed(convert_image, size)
        return Output(functools.partial(convert, **form), (image, *line))
