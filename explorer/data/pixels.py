"""Pixel arrays on their way to TensorFlow: PNG encoding, EXIF turns and nearest resizing."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterable, Mapping

import numpy as np

from explorer.data.headers import PNG_SIGNATURE
from explorer.data.records import MaskEncoding

_COLOUR_TYPES = {1: 0, 3: 2, 4: 6}


def encode_png(pixels: np.ndarray, level: int = 1) -> bytes:
    """HxW or HxWxC, uint8 or uint16. Written here because Pillow has no 16-bit colour."""
    height, width = pixels.shape[:2]
    stored = np.ascontiguousarray(pixels, pixels.dtype.newbyteorder(">"))
    rows = stored.reshape(height, -1).view(np.uint8)
    # Each row is stored as its difference from the one above (filter 2), which suits masks.
    filtered = np.empty((height, 1 + rows.shape[1]), np.uint8)
    filtered[:, 0], filtered[0, 1:] = 2, rows[0]
    np.subtract(rows[1:], rows[:-1], out=filtered[1:, 1:])
    colour_type = _COLOUR_TYPES[pixels.size // (height * width)]
    header = struct.pack(">IIBB3x", width, height, 8 * pixels.itemsize, colour_type)
    packer = zlib.compressobj(level, strategy=zlib.Z_RLE)
    body = packer.compress(filtered.data) + packer.flush()
    chunks = (b"IHDR" + header, b"IDAT" + body, b"IEND")
    return PNG_SIGNATURE + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )


def encode_array(values: np.ndarray, dtype: str) -> bytes:
    return zlib.compress(np.ascontiguousarray(values, dtype).data, 1)


def stored_dtype(dtypes: Iterable[np.dtype]) -> str:
    """The smallest dtype of an image with a value range that holds all of these."""
    distinct = set(dtypes)
    fitting = (
        name
        for name in ("uint8", "uint16", "int16")
        if all(each.kind in "biu" and np.can_cast(each, name) for each in distinct)
    )
    return next(fitting, "float32")


def encoding_for(lowest: int, highest: int) -> MaskEncoding:
    """The smallest mask encoding that holds these ids."""
    if lowest < 0 or highest > 65535:
        return "int32"
    return "gray" if highest < 256 else "gray16"


def encode_mask(ids: np.ndarray, encoding: str) -> bytes:
    if encoding == "int32":
        return encode_png(np.ascontiguousarray(ids, "<i4").view(np.uint8).reshape(*ids.shape, 4))
    return encode_png(ids.astype(np.uint16 if encoding == "gray16" else np.uint8, copy=False))


def turn_upright(pixels: np.ndarray, orientation: int) -> np.ndarray:
    if orientation > 4:
        pixels = pixels.swapaxes(0, 1)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return pixels[::-1] if orientation in (3, 4, 7, 8) else pixels


def resize_nearest(pixels: np.ndarray, height: int, width: int) -> np.ndarray:
    if pixels.shape[:2] == (height, width):
        return pixels
    rows = (2 * np.arange(height) + 1) * pixels.shape[0] // (2 * height)
    columns = (2 * np.arange(width) + 1) * pixels.shape[1] // (2 * width)
    return pixels[rows][:, columns]


def pack_colours(rgb: np.ndarray) -> np.ndarray:
    """...x3 as 0xRRGGBB."""
    red, green, blue = (rgb[..., channel].astype(np.int32) for channel in range(3))
    return red << 16 | green << 8 | blue


def unpack_colours(packed: np.ndarray) -> np.ndarray:
    return np.stack([packed >> 16, packed >> 8 & 255, packed & 255], axis=-1)


def count_values(values: np.ndarray) -> dict[int, int]:
    """Pixels per value. It counts runs, of which a mask has few."""
    flat = values.reshape(-1)
    starts = np.concatenate([[0], np.flatnonzero(flat[1:] != flat[:-1]) + 1])
    distinct, which = np.unique(flat[starts], return_inverse=True)
    counts = np.bincount(which, np.diff(starts, append=len(flat)))
    return dict(zip(distinct.tolist(), counts.astype(np.int64).tolist(), strict=True))


def look_up(values: np.ndarray, table: Mapping[int, int], default: int) -> np.ndarray:
    distinct = np.array(sorted(count_values(values)))
    mapped = np.array([table.get(value, default) for value in distinct.tolist()], np.int32)
    return mapped[np.searchsorted(distinct, values)]


def bounds_by_id(ids: np.ndarray) -> dict[int, list[float]]:
    """Each id's box, from the mask's horizontal runs."""
    begins = np.ones(ids.shape, bool)
    begins[:, 1:] = ids[:, 1:] != ids[:, :-1]
    starts = np.flatnonzero(begins)
    rows, left = np.divmod(starts, ids.shape[1])
    right = left + np.diff(starts, append=ids.size)
    values = ids.reshape(-1)[starts]
    order = np.argsort(values, kind="stable")
    distinct, first = np.unique(values[order], return_index=True)
    low = np.minimum.reduceat(np.stack([left, rows], axis=1)[order], first)
    high = np.maximum.reduceat(np.stack([right, rows + 1], axis=1)[order], first)
    return dict(zip(distinct.tolist(), np.hstack([low, high]).astype(float).tolist(), strict=True))
