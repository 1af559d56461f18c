"""Turns a record into a `Sample` with the decoders that exported modules use."""

from __future__ import annotations

import zlib
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from explorer.base.errors import ExplorerError
from explorer.base.quiet import on_cpu, tf
from explorer.data.arrays import record_columns
from explorer.data.records import Encoded, Record, Store
from explorer.data.sample import Provenance, Sample
from explorer.data.schema import further_planes, has_located_labels
from explorer.runtime.core.schema import Field, Schema, nest_fields
from explorer.runtime.loading.decode import Encoding, Stored, decode_image, decode_mask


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
def _decoder(encoding: Encoding, colours: tuple[tuple[int, int], ...]) -> Callable[..., tf.Tensor]:
    def decode(content: tf.Tensor, numbers: tf.Tensor) -> tf.Tensor:
        stored = Stored(content, tf.constant(0), [encoding], numbers[:2], numbers[2], numbers[3])
        if encoding in ("jpeg", "plain", "png16"):
            return decode_image(stored)
        return tf.cast(decode_mask(stored, dict(colours), numbers[4])[..., 0], tf.int32)

    signature = [tf.TensorSpec([], tf.string), tf.TensorSpec([5], tf.int32)]
    return tf.function(decode, autograph=False).get_concrete_function(*signature)


@on_cpu
def _decode(content: bytes, encoded: Encoded, record: Record, data: Store) -> np.ndarray:
    colours = tuple(data.mask_colours.items()) if encoded.encoding == "colour" else ()
    numbers = [record.height, record.width, encoded.orientation, encoded.white, data.ignore_id]
    try:
        decode = _decoder(encoded.full_encoding, colours)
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


def _decode_plane(field: Field, content: bytes, record: Record, data: Store) -> np.ndarray:
    encoded = record.files[field.name]
    record = replace(record, height=record.height * field.zoom, width=record.width * field.zoom)
    if encoded.encoding != "array":
        return _decode(content, encoded, record, data)
    values = np.frombuffer(bytearray(zlib.decompress(content)), field.dtype)
    return values.reshape(record.height, record.width, *field.shape)


def decode_record_image(record: Record, data: Store) -> np.ndarray:
    return _decode_plane(data.schema.planes[0], read_content(record.image, data.root), record, data)


def _object_masks(record: Record) -> np.ndarray | None:
    if record.object_masks is None:
        return None
    masks = np.zeros((len(record.boxes), record.height, record.width), bool)
    for at, mask in enumerate(record.object_masks()):
        masks[at] = mask
    return masks


def multi_hot(labels: tuple[int, ...], schema: Schema) -> np.ndarray:
    assert schema.label is not None
    return np.isin(np.arange(schema.label.channels), labels).astype(np.float32)


def decode_record(record: Record, data: Store) -> Sample:
    schema, content = data.schema, read_content(record.image, data.root)
    image = _decode_plane(schema.planes[0], content, record, data)
    arrays = {"image": image, **record_columns(record, schema)}
    for field in further_planes(schema):
        stored = read_content(record.planes[field.name], data.root)
        arrays[field.name] = _decode_plane(field, stored, record, data)
    is_upright_jpeg = (record.image.encoding, record.image.orientation) == ("jpeg", 1)
    sample = Sample(
        **nest_fields(arrays),
        mask=None if record.mask is None else decode_record_mask(record, data),
        object_masks=_object_masks(record),
        flip_pairs=schema.fact("flip_pairs"),
        value_range=schema.fact("value_range"),
        name=record.name,
        index=record.index,
        ignore_id=data.ignore_id,
        provenance=Provenance(
            data.mask_classes,
            content if is_upright_jpeg else b"",
            image,
            data.classes,
            record.split,
            has_located_labels(schema),
        ),
    )
    # Set afterwards, as `Sample` would take 3.0, or a vector over one class, for a class number.
    label = record.label
    sample.label = multi_hot(label, schema) if isinstance(label, tuple) else label
    return sample
