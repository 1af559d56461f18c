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
from explorer.data.records import Encoded, Record, Store
from explorer.data.sample import Provenance, Sample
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


@on_cpu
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


def _decode_plane(key: str, content: bytes, record: Record, data: Store) -> np.ndarray:
    encoded, form = record.planes.get(key, record.image), data.plane_forms[key]
    record = replace(record, height=record.height * form.zoom, width=record.width * form.zoom)
    if encoded.encoding != "array":
        return _decode(content, encoded, record, data)
    values = np.frombuffer(bytearray(zlib.decompress(content)), form.dtype)
    return values.reshape(record.height, record.width, *[form.channels] * bool(form.channels))


def _planes(kind: str, record: Record, data: Store) -> dict[str, np.ndarray]:
    return {
        key.partition("/")[2]: _decode_plane(key, read_content(encoded, data.root), record, data)
        for key, encoded in record.planes.items()
        if key.startswith(f"{kind}/")
    }


def _object_masks(record: Record) -> np.ndarray | None:
    if record.object_masks is None:
        return None
    masks = np.zeros((len(record.boxes), record.height, record.width), bool)
    for at, mask in enumerate(record.object_masks()):
        masks[at] = mask
    return masks


def multi_hot(labels: tuple[int, ...], data: Store) -> np.ndarray:
    return np.isin(np.arange(len(data.classes)), labels).astype(np.float32)


def decode_record(record: Record, data: Store) -> Sample:
    content = read_content(record.image, data.root)
    mask = None if record.mask is None else decode_record_mask(record, data)
    absent = np.zeros(len(record.boxes), bool)
    image = _decode_plane("image", content, record, data)
    is_upright_jpeg = (record.image.encoding, record.image.orientation) == ("jpeg", 1)
    sample = Sample(
        image,
        boxes=record.boxes,
        labels=record.labels.copy(),
        flags={name: record.flags.get(name, absent).copy() for name in data.flag_names},
        mask=mask,
        keypoints=record.columns.get("keypoints"),
        flip_pairs=data.flip_pairs,
        corners=record.columns.get("corners"),
        object_masks=_object_masks(record),
        maps=_planes("maps", record, data),
        paired=_planes("paired", record, data),
        value_range=data.value_range,
        name=record.name,
        index=record.index,
        ignore_id=data.ignore_id,
        provenance=Provenance(
            data.mask_classes,
            content if is_upright_jpeg else b"",
            image,
            data.classes,
            record.split,
        ),
    )
    # Set afterwards, as `Sample` would take 3.0, or a vector over one class, for a class number.
    sample.label = record.label
    if isinstance(record.label, tuple):
        sample.label = multi_hot(record.label, data)
    return sample
