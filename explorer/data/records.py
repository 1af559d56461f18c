"""What every reader produces: where a sample's pixels are, and its annotations in one form."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, Protocol

import numpy as np

# jpeg: any JPEG. plain: PNG up to 8 bits, GIF, and the BMPs that TensorFlow reads correctly.
ImageEncoding = Literal["jpeg", "plain", "png16"]
# gray, gray16: the first channel of an 8- or 16-bit PNG. palette: a palette PNG's indices.
# binary: 1 where the first channel is 128 or more. colour: RGB through `Dataset.mask_colours`.
# int32: an RGBA PNG whose four bytes are one little-endian id.
# bits: zlib-compressed rows of eight pixels to a byte, as from `np.packbits`.
MaskEncoding = Literal["gray", "gray16", "palette", "binary", "colour", "int32", "bits"]


@dataclass(frozen=True, slots=True)
class Encoded:
    """Pixels in a form that TensorFlow decodes: a file as it is, or bytes made on demand."""

    encoding: ImageEncoding | MaskEncoding
    path: str | None = None  # relative to the data's root, with forward slashes
    make: Callable[[], bytes] | None = None  # used where there is no path
    orientation: int = 1  # the EXIF turn, 1-8, that makes these pixels upright
    white: int = 255  # png16 images: the stored value that becomes 255


@dataclass(frozen=True, slots=True, eq=False)
class Record:
    """One sample before decoding. Sizes and boxes (float32 xyxy) refer to the upright image."""

    name: str
    index: int  # the position in the whole dataset, before any split or filter
    height: int
    width: int
    image: Encoded
    boxes: np.ndarray = field(default_factory=lambda: np.zeros((0, 4), np.float32))
    labels: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int32))
    flags: Mapping[str, np.ndarray] = field(default_factory=dict)
    mask: Encoded | None = None
    label: int | None = None
    split: str | None = None


class Store(Protocol):
    """What decoding has to know of a dataset."""

    records: Sequence[Record]
    root: Path | None
    flag_names: tuple[str, ...]
    ignore_id: int
    mask_colours: Mapping[int, int]
