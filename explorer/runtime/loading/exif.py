"""The EXIF orientation of an encoded image, read inside the graph."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

JPEG_START = b"\xff\xd8\xff"
PNG_START = b"\x89PNG"
EXIF_START = b"Exif\0\0"
ORIENTATION_TAG = 274


def join_bytes(digits: tf.Tensor, is_little: Any) -> tf.Tensor:
    """Combines the bytes along the last axis into int64 numbers."""
    weights = tf.constant([256**place for place in range(digits.shape[-1])], tf.int64)
    weights = tf.where(is_little, weights, tf.reverse(weights, [0]))
    return tf.reduce_sum(tf.cast(digits, tf.int64) * weights, -1)


class FileBytes:
    """Reads parts of a file's bytes. Past the end it reads nothing, so damage raises no error."""

    def __init__(self, content: tf.Tensor) -> None:
        self.content, self.length = content, tf.cast(tf.strings.length(content), tf.int64)

    def text(self, at: Any, count: Any) -> tf.Tensor:
        at = tf.minimum(tf.cast(at, tf.int64), self.length)
        return tf.strings.substr(self.content, at, tf.cast(count, tf.int64))

    def holds(self, at: Any, text: bytes) -> tf.Tensor:
        return tf.equal(self.text(at, len(text)), text)

    def number(self, at: Any, count: int, is_little: Any = False) -> tf.Tensor:
        digits = tf.io.decode_raw(self.text(at, count), tf.uint8, fixed_length=count)
        return join_bytes(tf.reshape(digits, [count]), is_little)

    def walk(self, first: int, stops: Callable[..., Any], step: Callable[..., Any]) -> tf.Tensor:
        """Steps from chunk to chunk, and returns the offset at which `stops` or the file ends."""
        (at,) = tf.while_loop(
            lambda at: (at < self.length) & ~stops(at),
            lambda at: [tf.reshape(at + step(at), [])],
            [tf.constant(first, tf.int64)],
        )
        return at


def find_exif(file: FileBytes) -> tf.Tensor:
    """Returns the offset of the EXIF data in a JPEG, PNG or WebP, or else the file's length."""

    def in_jpeg() -> tf.Tensor:
        def is_exif(at: tf.Tensor) -> tf.Tensor:
            return file.holds(at, b"\xff\xe1") & file.holds(at + 4, EXIF_START)

        one = tf.constant(1, tf.int64)  # the step over a fill byte
        at = file.walk(
            2,
            lambda at: is_exif(at) | file.holds(at, b"\xff\xda") | ~file.holds(at, b"\xff"),
            lambda at: tf.where(file.holds(at, b"\xff\xff"), one, file.number(at + 2, 2) + 2),
        )
        return tf.where(is_exif(at), at + 4, file.length)

    def in_png() -> tf.Tensor:
        at = file.walk(
            8,
            lambda at: file.holds(at + 4, b"eXIf") | file.holds(at + 4, b"IDAT"),
            lambda at: file.number(at, 4) + 12,
        )
        return tf.where(file.holds(at + 4, b"eXIf"), at + 8, file.length)

    def in_webp() -> tf.Tensor:
        at = file.walk(
            12,
            lambda at: file.holds(at, b"EXIF"),
            lambda at: (file.number(at + 4, 4, True) + 1) // 2 * 2 + 8,
        )
        return at + 8

    kinds = [file.holds(0, JPEG_START), file.holds(0, PNG_START), file.holds(8, b"WEBP"), True]
    kind = tf.argmax(tf.cast(tf.stack(kinds), tf.int32), output_type=tf.int32)
    at = tf.switch_case(kind, [in_jpeg, in_png, in_webp, lambda: file.length])
    return tf.where(file.holds(at, EXIF_START), at + len(EXIF_START), at)


def read_orientation(file: FileBytes) -> tf.Tensor:
    """Returns the EXIF orientation, an int32 from 1 to 8. It is 1 if it is missing or invalid."""
    start = find_exif(file)
    is_little = file.holds(start, b"II")
    table = start + file.number(start + 4, 4, is_little)
    listed = tf.io.decode_raw(file.text(table + 2, 12 * file.number(table, 2, is_little)), tf.uint8)
    entries = tf.reshape(listed[: tf.size(listed) // 12 * 12], [-1, 12])
    spans = [(0, 2), (2, 4), (8, 10), (8, 12)]
    tags, kinds, short, long = (join_bytes(entries[:, a:b], is_little) for a, b in spans)
    values = tf.where(tf.equal(kinds, 4), long, short)
    found = tf.reduce_max(tf.boolean_mask(values, tf.equal(tags, ORIENTATION_TAG) & (values <= 8)))
    return tf.cast(tf.maximum(found, 1), tf.int32)
