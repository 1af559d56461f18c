"""Turns a record into a `Sample` with the decoders that exported modules use."""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

import numpy as np

from explorer.base.errors import ExplorerError
from explorer.base.quiet import tf
from explorer.data.records import Encoded, Record, Store
from explorer.data.sample import Sample
from explorer.runtime.loading.decode import Stored, decode_image, decode_mask


def read_content(encoded: Encoded, root: Path | None) -> bytes:
    """The bytes that TensorFlow will decode."""
    if encoded.make is not None:
        return encoded.make()
    assert root is not None and encoded.path is not None
    try:
        return (root / encoded.path).read_bytes()
    except OSError as error:
        raise ExplorerError(
            f"Cannot read {encoded.path}: {error.strerror}. Restore it, or load the data again."
        ) from error


@lru_cache(maxsize=32)
def _decoder(encoding: str, colours: tuple[tuple[int, int], ...]) -> Callable[..., tf.Tensor]:
    def decode(content: tf.Tensor, numbers: tf.Tensor) -> tf.Tensor:
        stored = Stored(content, tf.constant(0), [encoding], numbers[:2], numbers[2], numbers[3])
        if encoding in ("jpeg", "plain", "png16"):
            return decode_image(stored)
        return tf.cast(decode_mask(stored, dict(colours), numbers[4])[..., 0], tf.int32)

    signature = [tf.TensorSpec([], tf.string), tf.TensorSpec([5], tf.int32)]
    return tf.function(decode, autograph=False).get_concrete_function(*signature)


def _decode(content: bytes, encoded: Encoded, record: Record, data: Store) -> np.ndarray:
    colours = tuple(data.mask_colours.items()) if encoded.encoding == "colour" else ()
    numbers = [record.height, record.width, encoded.orientation, encoded.white, data.ignore_id]
    try:
        decode = _decoder(encoded.encoding, colours)
        return decode(tf.constant(content), tf.constant(numbers, tf.int32)).numpy()
    except tf.errors.OpError as error:
        resized = "differ from the index" in error.message
        cause = "its size has changed since loading" if resized else "it is damaged or cut short"
        raise ExplorerError(
            f"Cannot decode {encoded.path or record.name}: {cause}. "
            "Replace or remove the file and load the data again."
        ) from None


def decode_record_mask(record: Record, data: Store) -> np.ndarray:
    assert record.mask is not None
    return _decode(read_content(record.mask, data.root), record.mask, record, data)


def decode_record(record: Record, data: Store) -> Sample:
    content = read_content(record.image, data.root)
    mask = None if record.mask is None else decode_record_mask(record, data)
    absent = np.zeros(len(record.boxes), bool)
    sample = Sample(
        _decode(content, record.image, record, data),
        boxes=record.boxes,
        labels=record.labels.copy(),
        flags={name: record.flags.get(name, absent).copy() for name in data.flag_names},
        mask=mask,
        label=record.label,
        name=record.name,
        index=record.index,
        ignore_id=data.ignore_id,
    )
    if record.image.encoding == "jpeg":
        sample._jpeg = (content, record.image.orientation)
    return sample
