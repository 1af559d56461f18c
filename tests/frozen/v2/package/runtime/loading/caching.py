"""Keeping decoded pixels, which comes before every random step."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import tensorflow as tf

from ..core.schema import Field
from .source import match_file


class PlaneFile(NamedTuple):
    field: Field
    read: Callable[[], tf.Tensor]  # its bytes
    decode: Callable[[tf.Tensor, tf.Tensor | None], tf.Tensor]  # of (bytes, window)
    # Everything besides the bytes that decides the pixels: for all samples, and for this one.
    method: str
    numbers: Sequence[tf.Tensor]


class MemoryCache:
    """Holds tensors inside optionals, which a look-up shares where it would copy a string."""

    def __init__(self) -> None:
        self.table = tf.raw_ops.AnonymousMutableHashTable(
            key_dtype=tf.int64, value_dtype=tf.variant
        )

    def fetch(self, slot: tf.Tensor, file: PlaneFile) -> tf.Tensor:
        at = {"table_handle": self.table, "keys": slot}

        def decode_and_keep() -> tf.Tensor:
            pixels = file.decode(file.read(), None)
            entry = tf.raw_ops.OptionalFromValue(components=[pixels])
            with tf.control_dependencies([tf.raw_ops.LookupTableInsertV2(**at, values=entry)]):
                return tf.identity(pixels)

        entry = tf.raw_ops.LookupTableFindV2(**at, default_value=tf.raw_ops.OptionalNone())
        shape = [None, None, file.field.channels]
        spec = {"output_types": [file.field.dtype], "output_shapes": [shape]}
        return tf.cond(
            tf.raw_ops.OptionalHasValue(optional=entry),
            lambda: tf.raw_ops.OptionalGetValue(optional=entry, **spec)[0],
            decode_and_keep,
        )


def fingerprint(content: tf.Tensor) -> tf.Tensor:
    """20 digits."""
    number = tf.bitcast(tf.fingerprint(content[None])[0], tf.int64)
    return tf.strings.as_string(number, width=20, fill="0")


class DiskCache:
    """A file for each plane, named after what it was decoded from, so that none can be stale.

    Each dataset reads an original once, to learn that name. A file ends with its own fingerprint,
    so one that is half written or damaged is made again.
    """

    def __init__(self, folder: str) -> None:
        try:
            for number in range(100):
                tf.io.gfile.makedirs(f"{folder}/decoded/{number:02}")
        except tf.errors.OpError as error:
            raise ValueError(
                f"Cannot keep a cache in {folder}: {error.message}. Choose another folder."
            ) from None
        self.folder = folder
        self.names = tf.lookup.experimental.MutableHashTable(tf.int64, tf.string, "")

    def learn_name(self, slot: tf.Tensor, file: PlaneFile, content: tf.Tensor) -> tf.Tensor:
        numbers = tf.io.serialize_tensor(tf.concat(list(file.numbers), 0))
        name = tf.strings.join(
            list(map(fingerprint, [content, tf.strings.join([numbers, file.method])]))
        )
        with tf.control_dependencies([self.names.insert(slot, name)]):
            return tf.identity(name)

    def path_of(self, name: tf.Tensor) -> tf.Tensor:
        return tf.strings.join([self.folder, "decoded", tf.strings.substr(name, 18, 2), name], "/")

    def fetch(self, slot: tf.Tensor, file: PlaneFile) -> tf.Tensor:
        def decode_and_keep() -> tf.Tensor:
            content = file.read()
            pixels = file.decode(content, None)
            body, name = tf.io.serialize_tensor(pixels), self.learn_name(slot, file, content)
            written = tf.io.write_file(
                self.path_of(name), tf.strings.join([body, fingerprint(body)])
            )
            with tf.control_dependencies([written]):
                return tf.identity(pixels)

        known = self.names.lookup(slot)
        name = tf.cond(
            tf.not_equal(known, ""), lambda: known, lambda: self.learn_name(slot, file, file.read())
        )
        path = self.path_of(name)
        kept = tf.cond(tf.size(match_file(path)) > 0, lambda: tf.io.read_file(path), lambda: "")
        length = tf.maximum(tf.strings.length(kept) - 20, 0)
        body = tf.strings.substr(kept, 0, length)
        is_whole = tf.equal(tf.strings.substr(kept, length, 20), fingerprint(body))
        dtype = file.field.dtype
        pixels = tf.cond(is_whole, lambda: tf.io.parse_tensor(body, dtype), decode_and_keep)
        return tf.ensure_shape(pixels, [None, None, file.field.channels])


def open_cache(place: str | None) -> MemoryCache | DiskCache | None:
    if place is None:
        return None
    with tf.init_scope():
        return MemoryCache() if place == "memory" else DiskCache(place)
