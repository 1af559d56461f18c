"""What every reader produces: where a sample's pixels are, and its annotations in one form."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from operator import attrgetter
from pathlib import Path
from typing import Literal, NamedTuple, Protocol

import numpy as np

from explorer.base.problems import Problem
from explorer.runtime.core.schema import Schema

# jpeg: any JPEG. plain: PNG up to 8 bits, GIF, and the BMPs that TensorFlow reads correctly.
# array: zlib of the C-order bytes of an upright HxWxC array, in the dtype of its field.
ImageEncoding = Literal["jpeg", "plain", "png16", "array"]
# gray, gray16: the first channel of an 8- or 16-bit PNG. palette: a palette PNG's indices.
# binary: 1 where the first channel is 128 or more. colour: RGB through `Dataset.mask_colours`.
# int32: an RGBA PNG whose four bytes are one little-endian id.
# bits: zlib-compressed rows of eight pixels to a byte, as from `np.packbits`.
MaskEncoding = Literal["gray", "gray16", "palette", "binary", "colour", "int32", "bits"]
Label = int | float | tuple[int, ...]  # a class, a number, or several classes
Recoding = tuple[tuple[int, int], ...]  # pairs of a stored value and the id that it stands for
# Shared, since a large dataset has a hundred thousand records.
_NO_BOXES, _NO_LABELS = np.zeros((0, 4), np.float32), np.zeros(0, np.int32)
_NOTHING: Mapping[str, np.ndarray] = {}


class Encoded(NamedTuple):
    """Pixels in a form that TensorFlow decodes: a file as it is, or bytes made on demand."""

    encoding: ImageEncoding | MaskEncoding
    path: str | None = None  # relative to the data's root, with forward slashes
    make: Callable[[], bytes] | None = None  # used where there is no path
    orientation: int = 1  # the EXIF turn, 1-8, that makes these pixels upright
    white: int = 255  # png16 images: the stored value that becomes 255
    # Masks: other ids for some stored ones. For colours it replaces `Dataset.mask_colours`.
    recoding: Recoding = ()

    @property
    def full_encoding(self) -> str | tuple[str, Recoding]:
        """The encoding as the runtime's decoders take it, and as an index stores it."""
        return (self.encoding, self.recoding) if self.recoding else self.encoding

    @property
    def is_slow_mask(self) -> bool:
        """TensorFlow takes longer over a GIF mask than over its JPEG, so exports convert it."""
        return self.encoding == "binary" and str(self.path).lower().endswith(".gif")


@dataclass(slots=True, eq=False)
class Record:
    """One sample before decoding. Sizes and boxes (float32 xyxy) refer to the upright image."""

    name: str
    index: int  # the position in the whole dataset, before any split or filter
    height: int
    width: int
    image: Encoded
    mask: Encoded | None = None
    label: Label | None = None
    split: str | None = None
    planes: Mapping[str, Encoded] = field(default_factory=dict)  # of `PLANE_KINDS`, by field
    source_id: int | str | None = None  # the image's id in its annotation file
    # For `check`: each compares the files with a decision that loading took from some of them.
    inspections: tuple[Callable[[], Iterable[Problem]], ...] = ()

    # The objects. A catalogue keeps those of all records in one table, and fills these in.
    boxes: np.ndarray = field(default_factory=lambda: _NO_BOXES)
    labels: np.ndarray = field(default_factory=lambda: _NO_LABELS)
    flags: Mapping[str, np.ndarray] = field(default_factory=lambda: _NOTHING)
    columns: Mapping[str, np.ndarray] = field(default_factory=lambda: _NOTHING)  # `COLUMN_KINDS`
    # Yields an upright HxW bool mask for each box; all False for an object that has only a box.
    object_masks: Callable[[], Iterable[np.ndarray]] | None = None
    # The file that an image without a path is made from, or "" if none. None: it may be `name`.
    converted_from: str | None = None

    def copy(self) -> Record:
        """Several times as fast as `dataclasses.replace`, which counts for 100,000 records."""
        return Record(*_values_of(self))

    @property
    def classes(self) -> tuple[int, ...]:
        """The classes of the whole image."""
        if isinstance(self.label, int):
            return (self.label,)
        return self.label if isinstance(self.label, tuple) else ()

    @property
    def files(self) -> dict[str, Encoded]:
        """All its pixels, by the names of their planes."""
        return {"image": self.image, **self.planes, **({"mask": self.mask} if self.mask else {})}


_values_of = attrgetter(*(one.name for one in fields(Record)))


class Store(Protocol):
    """What decoding has to know of a dataset."""

    records: Sequence[Record]
    root: Path | None
    schema: Schema
    classes: list[str]
    ignore_id: int
    mask_classes: dict[int, str]
    mask_colours: Mapping[int, int]
