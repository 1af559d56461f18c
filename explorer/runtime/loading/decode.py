"""Decoding of images and masks, upright and with ids as they were stored.

A window is an int32 tensor [top, left, bottom, right] in pixels of the upright image.
"""

from __future__ import annotations

import struct
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from ..core.pixels import LazyPixels, cut, look_up, mirror, transpose_if
from ..core.schema import Field

# A name. For a mask whose ids are changed as it is read: a name, and pairs of stored and new ids.
Encoding = str | tuple[str, Any] | list[Any]


class Stored(NamedTuple):
    """An encoded image or mask."""

    content: tf.Tensor
    encoding: tf.Tensor  # its position in `encodings`
    encodings: Sequence[Encoding]  # those that the dataset uses; only they enter the graph
    size: tf.Tensor  # upright height and width
    orientation: tf.Tensor | None = None  # EXIF; None where the dataset has no turned file
    white: tf.Tensor | None = None  # the 16-bit value that becomes 255


def turn_upright(pixels: tf.Tensor, orientation: tf.Tensor | None) -> tf.Tensor:
    """Applies an EXIF orientation, which TensorFlow's decoders ignore."""
    if orientation is None:
        return pixels
    reverse_rows = tf.reduce_any(tf.equal(orientation, [3, 4, 7, 8]))
    reverse_columns = tf.reduce_any(tf.equal(orientation, [2, 3, 6, 7]))
    return mirror(transpose_if(orientation > 4, pixels), tf.stack([reverse_rows, reverse_columns]))


def by_encoding(stored: Stored, decode: Callable[[Any], tf.Tensor]) -> tf.Tensor:
    """Calls `decode` with the file's encoding, in a branch of the graph."""
    if len(stored.encodings) == 1:
        return decode(stored.encodings[0])
    branches = [lambda name=name: decode(name) for name in stored.encodings]
    return tf.switch_case(stored.encoding, branches)


def expect_size(actual: tf.Tensor, stored: Stored) -> tf.Operation:
    message = "The file's height and width differ from the index. Export again. Found, expected:"
    same = tf.reduce_all(tf.equal(actual, stored.size))
    return tf.raw_ops.Assert(condition=same, data=[message, actual, stored.size])


def cut_upright(pixels: tf.Tensor, stored: Stored, window: tf.Tensor | None) -> tf.Tensor:
    pixels = turn_upright(pixels, stored.orientation)
    with tf.control_dependencies([expect_size(tf.shape(pixels)[:2], stored)]):
        return tf.identity(pixels) if window is None else cut(pixels, window)


def decode_rgb(content: tf.Tensor) -> tf.Tensor:
    pixels = tf.raw_ops.DecodeImage(contents=content, channels=3, expand_animations=False)
    pixels.set_shape([None, None, 3])
    return pixels


def decode_jpeg_window(stored: Stored, window: tf.Tensor, ratio: int) -> tf.Tensor:
    """Decodes only a window of an upright JPEG, with the same pixels as a full decode."""
    size = tf.io.extract_jpeg_shape(stored.content)[:2]
    # Chroma is interpolated across a window's edge, so decode a margin and trim it.
    start, end = tf.split(window, 2)
    first = tf.maximum(start - [0, 2], 0)
    last = tf.minimum(end + tf.constant([0, 2]), size if ratio == 1 else -(-size // ratio))
    with tf.control_dependencies([expect_size(size, stored)]):
        pixels = tf.io.decode_and_crop_jpeg(
            stored.content,
            tf.concat([first, last - first], 0),
            channels=3,
            ratio=ratio,
            dct_method="INTEGER_ACCURATE",
        )
    return cut(pixels, window - tf.tile(first, [2]))


def decode_jpeg(stored: Stored, window: tf.Tensor | None, ratio: int = 1) -> tf.Tensor:
    """Decodes a JPEG, `ratio` times smaller if it is upright. The window is in reduced pixels."""

    def whole() -> tf.Tensor:
        pixels = tf.io.decode_jpeg(stored.content, channels=3, dct_method="INTEGER_ACCURATE")
        return cut_upright(pixels, stored, window)

    if window is None:
        return whole()
    if stored.orientation is None or ratio > 1:
        return decode_jpeg_window(stored, window, ratio)
    return tf.cond(stored.orientation > 1, whole, lambda: decode_jpeg_window(stored, window, 1))


def offer_reductions(
    pixels: LazyPixels, jpeg: Callable[[], Stored], is_upright_jpeg: tf.Tensor
) -> LazyPixels:
    """Lets the renderer have the JPEG decoder shrink the image 2, 4 or 8 times."""

    def read(window: tf.Tensor, reduction: tf.Tensor) -> tf.Tensor:
        reduced = [lambda ratio=ratio: decode_jpeg(jpeg(), window, ratio) for ratio in (2, 4, 8)]
        branch = tf.reduce_sum(tf.cast(reduction >= [2, 4, 8], tf.int32))
        return tf.switch_case(branch, [lambda: pixels.read(window), *reduced])

    return pixels._replace(most_reduction=tf.where(is_upright_jpeg, 8, 1), read_reduced=read)


def scale_to_bytes(deep: tf.Tensor, white: tf.Tensor | int) -> tf.Tensor:
    deep, white = tf.cast(deep, tf.int32), tf.cast(white, tf.int32)
    return tf.cast(tf.minimum((deep * 255 + white // 2) // white, 255), tf.uint8)


def decode_image(stored: Stored, window: tf.Tensor | None = None) -> tf.Tensor:
    """Decodes an image, or a window of it, to HxWx3 uint8. Alpha is dropped."""

    def decode(encoding: str) -> tf.Tensor:
        if encoding == "jpeg":
            return decode_jpeg(stored, window)
        if encoding == "plain":
            return cut_upright(decode_rgb(stored.content), stored, window)
        deep = tf.io.decode_png(stored.content, channels=3, dtype=tf.uint16)
        return scale_to_bytes(cut_upright(deep, stored, window), stored.white)

    return by_encoding(stored, decode)


def with_identity_palette(png: tf.Tensor) -> tf.Tensor:
    """Swaps a PNG's palette for a gray ramp: TensorFlow gives colours, never the indices."""

    def before_pixels(at: tf.Tensor) -> tf.Tensor:
        return tf.not_equal(tf.strings.substr(png, at + 4, 4), "IDAT")

    def skip_chunk(at: tf.Tensor) -> list[tf.Tensor]:
        length = tf.io.decode_raw(tf.strings.substr(png, at, 4), tf.int32, little_endian=False)
        return [at + tf.maximum(tf.reshape(length, []), 0) + 12]

    header_length = 33
    (pixels_at,) = tf.while_loop(before_pixels, skip_chunk, [tf.constant(header_length)])
    ramp = b"PLTE" + bytes(level for level in range(256) for _ in range(3))
    chunk = struct.pack(">I", 768) + ramp + struct.pack(">I", zlib.crc32(ramp))
    header = tf.strings.substr(png, 0, header_length)
    return tf.strings.join([header, chunk, tf.strings.substr(png, pixels_at, -1)])


def unpack_bits(packed: tf.Tensor, size: tf.Tensor) -> tf.Tensor:
    """Returns HxWx1 zeros and ones from bytes of eight pixels each, the first in the top bit."""
    # The product puts each bit at the top of its own byte. This is 3 times as fast as a PNG.
    spread = tf.cast(packed, tf.uint64) * tf.constant(0x8040201008040201, tf.uint64)
    bits = tf.bitwise.bitwise_and(tf.bitwise.right_shift(spread, 7), 0x0101010101010101)
    return tf.reshape(tf.bitcast(bits, tf.uint8), [size[0], -1, 1])[:, : size[1]]


def split_encoding(encoding: Encoding) -> tuple[str, dict[int, int]]:
    if isinstance(encoding, str):
        return encoding, {}
    return encoding[0], dict(encoding[1])


def mask_dtype(encodings: Sequence[Encoding]) -> tf.DType:
    """Returns uint8 if the ids of all these encodings fit a byte, and int32 otherwise."""
    fit = (
        name in ("gray", "palette", "binary", "bits") and all(0 <= n <= 255 for n in ids.values())
        for name, ids in map(split_encoding, encodings)
    )
    return tf.uint8 if all(fit) else tf.int32


def decode_mask(
    stored: Stored,
    colours: Mapping[int, int],
    ignore_id: tf.Tensor | int,
    window: tf.Tensor | None = None,
    missing_id: int = 255,
) -> tf.Tensor:
    """Decodes a mask, or a window of it, to HxWx1 of its `mask_dtype`.

    `colours` maps 0xRRGGBB to ids, and other colours become `ignore_id`. A sample without a mask is
    all `missing_id`.
    """

    def decode(encoding: str, table: Mapping[int, int]) -> tf.Tensor:
        if encoding == "missing":
            size = stored.size if window is None else window[2:] - window[:2]
            return tf.fill([size[0], size[1], 1], missing_id)
        if encoding == "colour":
            rgb = tf.cast(cut_upright(decode_rgb(stored.content), stored, window), tf.int32)
            red, green, blue = tf.split(rgb, 3, axis=2)
            return look_up(red * 65536 + green * 256 + blue, table or colours, ignore_id)
        if encoding == "bits":
            packed = tf.io.decode_raw(tf.io.decode_compressed(stored.content, "ZLIB"), tf.uint8)
            return cut_upright(unpack_bits(packed, stored.size), stored, window)
        if encoding == "binary":
            rgb = cut_upright(decode_rgb(stored.content), stored, window)
            return rgb[..., :1] >= 128
        png = with_identity_palette(stored.content) if encoding == "palette" else stored.content
        dtype = tf.uint16 if encoding == "gray16" else tf.uint8
        pixels = cut_upright(tf.io.decode_png(png, channels=0, dtype=dtype), stored, window)
        if encoding == "int32":
            return tf.bitcast(tf.ensure_shape(pixels, [None, None, 4]), tf.int32)[..., None]
        return pixels[..., :1]

    def decode_and_recode(encoding: Encoding) -> tf.Tensor:
        name, table = split_encoding(encoding)
        ids, dtype = decode(name, table), mask_dtype(stored.encodings)
        if not table or name == "colour":
            return tf.cast(ids, dtype)
        wide = tf.cast(ids, tf.int32)
        if mask_dtype([name]) == tf.uint8:
            return tf.gather(tf.constant([table.get(n, n) for n in range(256)], dtype), wide)
        return wide + look_up(wide, {old: new - old for old, new in table.items()}, 0)

    mask = by_encoding(stored, decode_and_recode)
    mask.set_shape([None, None, 1])
    return mask


def decode_plane(stored: Stored, field: Field, window: tf.Tensor | None) -> tf.Tensor:
    """Decodes any plane but the mask, or a window of it, to HxWxC of the field's dtype."""

    def decode(encoding: str) -> tf.Tensor:
        alone = stored._replace(encodings=[encoding])
        if encoding in ("jpeg", "plain", "png16"):
            return decode_image(alone, window)
        if encoding != "array":
            return decode_mask(alone, {}, 0, window)
        values = tf.io.decode_raw(tf.io.decode_compressed(stored.content, "ZLIB"), field.dtype)
        pixels = tf.reshape(values, [stored.size[0], stored.size[1], field.channels])
        return pixels if window is None else cut(pixels, window)

    return by_encoding(stored, lambda encoding: tf.cast(decode(encoding), field.dtype))
