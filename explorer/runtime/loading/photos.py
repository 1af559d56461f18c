"""Decodes images that are in no index, in the same way as those that are."""

from __future__ import annotations

from typing import Any, NamedTuple

import tensorflow as tf

from ..core.pixels import LazyPixels, cut
from .decode import Stored, decode_jpeg, offer_reductions, scale_to_bytes, turn_upright
from .exif import JPEG_START, PNG_START, FileBytes, read_orientation

NOT_A_PHOTO = "is no JPEG, PNG, GIF, WebP or 24-bit BMP. Convert it, or pass its decoded pixels."


class DataFacts(NamedTuple):
    """How the exported data was read. New images are read in the same way."""

    white_level: int = 65535  # the 16-bit value that becomes 255
    bands: int | None = None  # the number of channels, if values were kept as they are stored
    has_located_labels: bool = False  # if true, no crop may leave a part of a new image out


def decode_photo(content: tf.Tensor, facts: DataFacts, name: Any = "The image") -> tf.Tensor:
    """Returns upright HxWx3 uint8 pixels; or, with `bands`, the stored values as float32."""
    channels, file = facts.bands or 3, FileBytes(content)
    dtype = tf.uint8 if facts.bands is None else tf.float32
    if channels not in (1, 3, 4):
        raise ValueError(
            f"The data has {channels} bands, which no file that TensorFlow decodes can hold. Read "
            f"the files yourself, and pass arrays of height x width x {channels}."
        )

    def jpeg() -> tf.Tensor:
        return tf.io.decode_jpeg(content, min(channels, 3), dct_method="INTEGER_ACCURATE")

    def deep_png() -> tf.Tensor:
        deep = tf.io.decode_png(content, channels, tf.uint16)
        return deep if facts.bands else scale_to_bytes(deep, facts.white_level)

    def other() -> tf.Tensor:
        # TensorFlow would take a BMP's palette indices for gray levels.
        is_bmp = file.holds(0, b"BM") & (file.number(28, 2, True) >= 24)
        is_known = is_bmp | file.holds(0, b"GIF8") | file.holds(8, b"WEBP")
        with tf.control_dependencies([tf.Assert(is_known, [name, NOT_A_PHOTO])]):
            pixels = tf.raw_ops.DecodeImage(contents=content, expand_animations=False)
        return tf.ensure_shape(pixels, [None, None, None])[..., :channels]

    is_png = file.holds(0, PNG_START)
    kinds = [file.holds(0, JPEG_START), is_png & file.holds(24, b"\x10"), is_png, True]
    decoders = [jpeg, deep_png, lambda: tf.io.decode_png(content, channels), other]
    pixels = tf.switch_case(
        tf.argmax(tf.cast(tf.stack(kinds), tf.int32), output_type=tf.int32),
        [lambda decode=decode: tf.cast(decode(), dtype) for decode in decoders],
    )
    return turn_upright(tf.ensure_shape(pixels, [None, None, channels]), read_orientation(file))


def open_photo(content: tf.Tensor, name: Any, facts: DataFacts, fast_jpeg: bool) -> dict[str, Any]:
    """Makes a sample of an encoded image."""
    if not fast_jpeg or facts.bands:
        return {"image": decode_photo(content, facts, name), "name": name}
    file = FileBytes(content)
    is_quick = file.holds(0, JPEG_START) & tf.equal(read_orientation(file), 1)
    whole = tf.cond(
        is_quick, lambda: tf.zeros([1, 1, 3], tf.uint8), lambda: decode_photo(content, facts, name)
    )
    size = tf.cond(is_quick, lambda: tf.io.extract_jpeg_shape(content), lambda: tf.shape(whole))[:2]
    jpeg = Stored(content, tf.constant(0), ["jpeg"], size)
    pixels = LazyPixels(
        lambda at: tf.cond(is_quick, lambda: decode_jpeg(jpeg, at), lambda: cut(whole, at))
    )
    return {"image": offer_reductions(pixels, lambda: jpeg, is_quick), "size": size, "name": name}
