"""Images that keep their bands and their values."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

import numpy as np

from explorer.base.problems import FileError, LoadError, Log, Problem
from explorer.base.progress import progress
from explorer.base.wording import counted, some
from explorer.data.pixels import encode_array, stored_dtype
from explorer.data.records import Encoded
from explorer.readers.files.images import SURVEY_FILES, ImageFile, spread, survey_size, white_for
from explorer.readers.planes.values import read_values, value_form
from explorer.readers.raw.options import LoadOptions
from explorer.runtime.core.schema import Field


@dataclass
class Bands:
    """How one plane of every sample is read."""

    count: int  # in each file
    chosen: list[int]
    dtype: str
    fill: float = 0  # for NaN and infinity, which would spread through resizing and training

    @classmethod
    def of(cls, pictures: Sequence[ImageFile], asked: str | Sequence[int] | None) -> Bands:
        forms = [value_form(picture) for picture in pictures]
        counts = Counter(form.channels for form in forms)
        count = 3 if set(counts) == {1, 3} else counts.most_common(1)[0][0]
        chosen = list(range(count) if asked is None or isinstance(asked, str) else asked)
        if max(chosen) >= count:
            raise LoadError(
                f"bands names band {max(chosen)}, but {pictures[0].name} has "
                f"{counted(count, 'band')}. Count them from 0."
            )
        return cls(count, chosen, stored_dtype(f.dtype for f in forms if f.channels in (1, count)))

    def field(self, name: str, zoom: int) -> Field:
        return Field(name, self.dtype, (len(self.chosen),), zoom)

    def check(self, picture: ImageFile) -> None:
        own = value_form(picture).channels
        if own != self.count and (own, self.count) != (1, 3):  # gray among RGB is only repeated
            what = f"has {counted(own, 'band')}, where the others have {self.count}"
            raise FileError(picture.name, what, "Give every image the same bands.")

    def values(self, picture: ImageFile) -> np.ndarray:
        values = read_values(picture)
        return np.broadcast_to(values, (*values.shape[:2], self.count))[..., self.chosen]

    def encoded(self, picture: ImageFile) -> Encoded:
        return Encoded("array", make=partial(self._made, picture))

    def _made(self, picture: ImageFile) -> bytes:
        with np.errstate(over="ignore"):
            values = self.values(picture).astype(self.dtype, copy=False)
        if self.dtype == "float32":
            values = np.where(np.isfinite(values), values, self.fill)
        return encode_array(values, self.dtype)

    def inspect(self, picture: ImageFile) -> Iterator[Problem]:
        return self.faults(picture, self.values(picture)) if self.dtype == "float32" else iter(())

    def faults(self, picture: ImageFile, values: np.ndarray) -> Iterator[Problem]:
        if not (is_finite := np.isfinite(values)).all():
            yield nan_problem(picture.name, is_finite, self.chosen)


def nan_problem(name: str, is_finite: np.ndarray, bands: Sequence[int]) -> Problem:
    broken = (~is_finite).sum(axis=(0, 1))
    where = some([bands[at] for at in np.flatnonzero(broken).tolist()], 8)
    what = f"holds {int(broken.sum()):,} NaN or infinite values, in band {where}"
    return Problem("nan_pixels", name, None, what, "read as the low end of the value range", name)


def _measured(bands: Bands, pictures: Sequence[ImageFile], log: Log) -> tuple[float, float, int]:
    """The lowest and the highest value in a part of the files, and how many those are."""
    size = min(len(pictures), max(SURVEY_FILES[0], 3 * survey_size(pictures) // bands.count))
    low, high = math.inf, -math.inf
    for picture in progress(islice(spread(pictures), size), "Measuring bands", size):
        try:
            values = bands.values(picture)
        except FileError as error:
            log.fail("unreadable_image", error, "cannot be shown")
            continue
        log.problems += bands.faults(picture, values)
        if (finite := values[np.isfinite(values)]).size:
            low, high = min(low, float(finite.min())), max(high, float(finite.max()))
    return (low, high, size) if low <= high else (0, 0, size)


def _range_around(low: float, high: float, dtype: str) -> tuple[float, float]:
    if low >= 0 and dtype != "float32":
        return 0, white_for(int(high))
    if low >= 0 and high <= 1:
        return 0, 1
    return math.floor(low), max(math.ceil(high), math.floor(low) + 1)


def choose_range(
    bands: Bands, pictures: Sequence[ImageFile], options: LoadOptions, log: Log
) -> tuple[float, float]:
    """The dataset's value range. Floats are read even if it is given, to report NaN."""
    given = options.value_range
    low, high, reason = 0.0, 255.0, "as they have 8 bits"
    if bands.dtype == "float32" or (bands.dtype != "uint8" and not given):
        low, high, size = _measured(bands, pictures, log)
        reason = f"since {counted(size, 'measured image')} had values from {low:g} to {high:g}"
        low, high = _range_around(low, high, bands.dtype)
    if given:
        (low, high), reason = given, "as was asked"
    why = f"{low:g} to {high:g} is taken as the range of the values, {reason}."
    log.decide("value_range", [low, high], why, noted=not given and bands.dtype != "uint8")
    why = f"Images keep {len(bands.chosen)} of {counted(bands.count, 'band')}, as {bands.dtype}."
    log.decide("bands", options.bands or "all", why, noted=False)
    return float(low), float(high)


def offer_bands(pictures: Sequence[ImageFile], log: Log) -> None:
    """Adds a note that offers bands=, where reading as 8-bit RGB loses something."""
    headers = [p.header for p in pictures if p.header.tiff or p.header.bits > 8]
    forms = {value_form(ImageFile("", header, "")) for header in headers}
    if any(form.channels not in (1, 3) or form.dtype.itemsize > 1 for form in forms):
        log.decide("bands", None, "The images are read as 8-bit RGB, though they hold more.")
