"""The image and those paired with it: uint8 or float32, until one cast to the output's dtype."""

from __future__ import annotations

import functools
import warnings

import tensorflow as tf

from ..core.byte_kernels import by_pixel
from ..core.compiling import compile_kernel, pointwise
from ..core.numbers import Number, Numbers, float64
from ..core.pixels import LazyPixels, offer_pixels, read_as_float, to_luminance, to_uint8
from ..core.render import frame_plane, needs_fill_by_coverage, pad_plane, whole_coverage
from ..core.scene import Output, Plane, PlaneKind, SampleDict, Scene
from ..core.settings import Settings
from ..core.values import from_levels
from ..core.view import static_size
from .image_checks import refuse_raw_loss, refuse_unit_range

OUTPUT_DTYPES = {
    "float32": tf.float32,
    "mixed_float16": tf.float16,
    "mixed_bfloat16": tf.bfloat16,
    "uint8": tf.uint8,
}


def as_rgb(image: Numbers) -> tf.Tensor:
    """Converts a gray, RGB or RGBA image of any dtype to HxWx3 uint8 or float32."""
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


def shift_and_scale(
    image: tf.Tensor, scaling: tf.Tensor, coverage: tf.Tensor | None = None
) -> tf.Tensor:
    """Returns (image - shift) * gain, with the fill where `coverage` is 0.

    `scaling` holds the shift, the gain and the fill, as three rows with a value for each channel.
    """
    shift, gain, fill = tf.split(tf.cast(scaling, tf.float32), 3, -2)
    image = tf.cast(image, tf.float32)
    if coverage is not None:
        covered = tf.cast(coverage, tf.float32)  # twice as fast as tf.where
        image = image * covered + fill * (1 - covered)
    return (image - shift) * gain


def cast_image(
    image: tf.Tensor, *scaling: tf.Tensor, precision: str, channels_first: bool
) -> tf.Tensor:
    image = shift_and_scale(image, *scaling) if scaling else image
    image = tf.cast(to_uint8(image) if precision == "uint8" else image, OUTPUT_DTYPES[precision])
    if channels_first:
        return tf.transpose(image, [2, 0, 1] if image.shape.rank == 3 else [0, 3, 1, 2])
    return image


def convert_image(
    image: tf.Tensor, *scaling: tf.Tensor, precision: str, channels_first: bool
) -> tf.Tensor:
    """Normalises and casts one image or a batch. A fixed shape is compiled as it is."""
    if not scaling and image.dtype == tf.uint8 and precision == "mixed_float16":
        scaling = (float64([[0], [1], [0]]),)  # a plain cast of bytes takes four times as long
    if not scaling:
        return cast_image(image, precision=precision, channels_first=channels_first)
    if image.shape.rank == 4 or image.shape.is_fully_defined():
        return compile_kernel(cast_image)(
            image, *scaling, precision=precision, channels_first=channels_first
        )
    normalised = tf.ensure_shape(normalise_any_size(image, *scaling), image.shape)
    return cast_image(normalised, precision=precision, channels_first=channels_first)


normalise_any_size = pointwise(shift_and_scale)


def output_channels(scene: Scene, name: str = "image") -> tf.Tensor:
    """Returns an image of a rendered scene as the normalisers get it: padded, maybe gray."""
    image = pad_plane(scene, name)
    if scene.facts.settings.channels == 3 or image.shape[2] == 1:
        return image
    if image.shape[2] != 3:
        raise ValueError(
            f"channels=1 is the luminance of RGB, and {name} has {image.shape[2]} bands."
        )
    return to_luminance(image)


def offer_image(image: Numbers, has_range: bool, zoom: int = 1) -> LazyPixels:
    if not has_range:
        return offer_pixels(as_rgb(image))._replace(zoom=zoom)
    pixels = tf.convert_to_tensor(image)
    pixels = pixels[..., None] if pixels.shape.rank == 2 else pixels
    if pixels.shape.rank != 3 or pixels.shape[2] is None:
        raise ValueError(
            "With value_range the number of bands must be known. Say it with "
            "tf.ensure_shape(image, [None, None, bands])."
        )
    return offer_pixels(pixels)._replace(zoom=zoom)


def offer_paired(name: str, image: Numbers, sample: SampleDict, size: tf.Tensor) -> LazyPixels:
    """Wraps a paired image, and checks that it is a whole multiple of the image's size.

    The multiple has to be known while the graph is built: from fixed shapes, or else from the
    sample's `zooms`.
    """
    pixels, height = tf.convert_to_tensor(image), tf.convert_to_tensor(sample["image"]).shape[0]
    known = sample.get("zooms", {}).get(name, 1)
    zoom = max(pixels.shape[0] // height, 1) if height and pixels.shape[0] else known
    problem = (
        f"{name} is not {zoom} times the image's size. It must be a whole multiple; where sizes "
        f"vary, say which with zooms={{{name!r}: 4}}. Found, expected:"
    )
    found = tf.shape(pixels)[:2]
    fits = tf.reduce_all(tf.equal(found, size * zoom))
    with tf.control_dependencies([tf.Assert(fits, [problem, found, size * zoom])]):
        return offer_image(tf.identity(pixels), sample.get("value_range") is not None, zoom)


@by_pixel
def blend_images(ours: tf.Tensor, theirs: tf.Tensor, share: tf.Tensor) -> tf.Tensor:
    return ours + (tf.cast(theirs, tf.float32) - ours) * tf.cast(share, tf.float32)


class Image(PlaneKind):
    is_image = True

    def __init__(
        self,
        source: LazyPixels,
        fill: Numbers,
        levels: tuple[Number, Number] | None,
        takes_colour: bool,
    ) -> None:
        self.levels, self.takes_colour = levels, takes_colour
        self.zoom, self.dtype = source.zoom, source.dtype
        self.padding = from_levels(fill, self)

    @classmethod
    def open(cls, sample: SampleDict, settings: Settings, size: tf.Tensor) -> dict[str, Plane]:
        image, ends = sample.get("image"), sample.get("value_range")
        if image is None:
            return {}
        levels = None if ends is None else (ends[0], ends[1])
        if not isinstance(image, LazyPixels):
            image = as_rgb(image) if levels is None else image
            needs_check = levels is None and settings.logs and not sample.get("is_range_checked")
            if needs_check and image.dtype != tf.uint8:
                image = refuse_unit_range(image, sample.get("index", 0))
            image = offer_image(image, levels is not None)
        sources = {"image": image}
        for name, paired in sample.get("paired", {}).items():
            is_lazy = isinstance(paired, LazyPixels)
            sources[name] = paired if is_lazy else offer_paired(name, paired, sample, size)
        planes = {}
        for name, source in sources.items():
            source = source if levels is None else read_as_float(source)
            kind = cls(source, settings.fill, levels, name == "image" or settings.paired_color)
            planes[name] = Plane(kind, source)
        return planes

    def blend(self, ours: tf.Tensor, theirs: tf.Tensor, share: tf.Tensor) -> tf.Tensor:
        return blend_images(ours, theirs, share)

    def shift_and_gain(self, scene: Scene, precision: str) -> tuple[tf.Tensor, tf.Tensor] | None:
        """Returns the shift and gain that give the output, or None if it needs none.

        With precision uint8, a value range is mapped to 0-255.
        """
        if self.levels is None or (scene.normaliser is None and precision != "uint8"):
            return scene.normaliser
        low, high = map(float64, self.levels)
        shift, gain = scene.normaliser or (0, 1)
        return low + shift * (high - low) / 255, gain * 255 / (high - low)

    def finish(self, scene: Scene, name: str) -> Output:
        settings, size = scene.facts.settings, scene.view.size
        precision = settings.precision
        if scene.normaliser is None and self.levels is not None:
            refuse_raw_loss(self.levels, settings)
        if scene.normaliser is not None and precision == "uint8":
            message = "Normalised values do not fit precision uint8, so the image is float32."
            warnings.warn(f"{message} Take the normaliser out to get bytes.", stacklevel=2)
            precision = "float32"
        scaling = self.shift_and_gain(scene, precision)
        # One pass fills and normalises.
        fills = (
            scaling is not None and needs_fill_by_coverage(scene, name) and settings.channels == 3
        )
        image = frame_plane(scene, name) if fills else output_channels(scene, name)
        sides = [side and side * self.zoom for side in static_size(size)]
        parts = [tf.ensure_shape(image, [*sides, image.shape[2]])]
        if scaling is not None:
            fill = tf.cast(float64(self.padding), image.dtype) if fills else 0
            rows = (*scaling, scaling[0] if settings.zero_padding else fill)
            parts.append(float64([[tf.broadcast_to(float64(r), [image.shape[2]]) for r in rows]]))
            if fills or settings.zero_padding:
                parts.append(tf.ensure_shape(whole_coverage(scene, self.zoom), [*sides, 1]))
        first = settings.channels_first
        widen = functools.partial(convert_image, precision=precision, channels_first=first)
        return Output(widen, tuple(parts), row_axis=1 if first else 0)
