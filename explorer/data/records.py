"""What every reader produces: where a sample's pixels are, and its annotations in one form."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

import numpy as np

# jpeg: any JPEG. plain: PNG up to 8 bits, GIF, and the BMPs that TensorFlow reads correctly.
# array: zlib of the C-order bytes of an upright HxWxC array, in the dtype of its `PlaneForm`.
ImageEncoding = Literal["jpeg", "plain", "png16", "array"]
# gray, gray16: the first channel of an 8- or 16-bit PNG. palette: a palette PNG's indices.
# binary: 1 where the first channel is 128 or more. colour: RGB through `Dataset.mask_colours`.
# int32: an RGBA PNG whose four bytes are one little-endian id.
# bits: zlib-compressed rows of eight pixels to a byte, as from `np.packbits`.
MaskEncoding = Literal["gray", "gray16", "palette", "binary", "colour", "int32", "bits"]
# A `Record.label` is a class number, a float, or a tuple of class numbers.
LabelForm = Literal["class", "number", "classes"]
Label = int | float | tuple[int, ...]


class PlaneForm(NamedTuple):
    """What the image, a map or a paired image is decoded to, in every sample of a dataset."""

    dtype: str
    channels: int  # 0: a map of HxW, which is stored as one channel
    zoom: int = 1  # how many times larger than the image


RGB = PlaneForm("uint8", 3)


@dataclass(frozen=True, slots=True)
class Encoded:
    """Pixels in a form that TensorFlow decodes: a file as it is, or bytes made on demand."""

    encoding: ImageEncoding | MaskEncoding
    path: str | None = None  # relative to the data's root, with forward slashes
    make: Callable[[], bytes] | None = None  # used where there is no path
    orientation: int = 1  # the EXIF turn, 1-8, that makes these pixels upright
    white: int = 255  # png16 images: the stored value that becomes 255

    @property
    def is_slow_mask(self) -> bool:
        """TensorFlow takes longer over a GIF mask than over its JPEG, so exports convert it."""
        return self.encoding == "binary" and str(self.path).lower().endswith(".gif")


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
    label: Label | None = None
    split: str | None = None
    # "keypoints" and "corners", in upright pixels. Row i belongs to box i.
    columns: Mapping[str, np.ndarray] = field(default_factory=dict)
    planes: Mapping[str, Encoded] = field(default_factory=dict)  # "maps/NAME" and "paired/NAME"
    # Yields an upright HxW bool mask for each box; all False for an object that has only a box.
    object_masks: Callable[[], Iterable[np.ndarray]] | None = None
    source_id: int | str | None = None  # the image's id in its annotation file

    @property
    def files(self) -> dict[str, Encoded]:
        """All its pixels, by the names of their planes."""
        return {"image": self.image, **self.planes, **({"mask": self.mask} if self.mask else {})}


class Store(Protocol):
    """What decoding has to know of a dataset."""

    records: Sequence[Record]
    root: Path | None
    flag_names: tuple[str, ...]
    ignore_id: int
    mask_classes: dict[int, str]
    mask_colours: Mapping[int, int]
    classes: list[str]
    label_form: LabelForm
    plane_forms: Mapping[str, PlaneForm]
    value_range: tuple[float, float] | None
    flip_pairs: list[tuple[int, int]] | None
