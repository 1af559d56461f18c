"""Reads mask files, and counts the values and colours that they hold."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from explorer.base.problems import FileError, Log
from explorer.base.progress import progress
from explorer.data.headers import opened
from explorer.data.pixels import count_values, pack_colours
from explorer.data.tiff import brightness, tiff_pixels
from explorer.readers.files.images import ImageFile, spread, survey_size

GRAY = 0x010101  # times a level, this is that gray as a colour
WHITE = 255 * GRAY


@dataclass
class MaskContents:
    """One mask's pixels. `values` are gray levels or palette indices; colour files have none."""

    values: np.ndarray | None = None
    palette: np.ndarray | None = None  # packed colours, by index
    packed: np.ndarray | None = None
    alpha: np.ndarray | None = None

    def colours(self) -> np.ndarray:
        if self.packed is not None:
            return self.packed
        assert self.values is not None
        if self.palette is not None:
            return self.palette[self.values]
        return self.values.astype(np.int32) * GRAY


def _whole_numbers(values: np.ndarray) -> np.ndarray:
    return np.rint(np.nan_to_num(values.astype(np.float64)).clip(-(2**30), 2**30)).astype(np.int32)


def _read_tiff(picture: ImageFile) -> MaskContents:
    assert picture.header.tiff is not None
    layout, (values, palette) = picture.header.tiff, tiff_pixels(picture.source(), picture.name)
    if palette is not None:
        return MaskContents(values[..., 0].astype(np.uint16), pack_colours(palette))
    if layout.bits > 8 or values.dtype.kind in "if":
        ids = values[..., 0]
        return MaskContents(ids if ids.dtype == np.uint16 else _whole_numbers(ids))
    values, bands = brightness(values, layout), layout.bands
    alpha = values[..., -1] if values.shape[2] > bands else None
    if bands < 3 and alpha is None:
        return MaskContents(values[..., 0])
    return MaskContents(
        packed=pack_colours(values[..., [0, 1, 2] if bands > 2 else [0] * 3]), alpha=alpha
    )


def read_stored(picture: ImageFile) -> MaskContents:
    header = picture.header
    if header.tiff:
        return _read_tiff(picture)
    with opened(picture.source(), picture.name) as image:
        if image.mode == "P":
            colours = np.zeros(768, np.uint8)
            listed = (image.getpalette() or [])[:768]
            colours[: len(listed)] = listed
            stored = MaskContents(np.asarray(image), pack_colours(colours.reshape(-1, 3)))
            # Saving a GIF renumbers its indices, so only its colours mean anything.
            return MaskContents(packed=stored.colours()) if header.format == "GIF" else stored
        if image.mode in ("1", "L") or image.mode.startswith(("I", "F")):
            values = np.asarray(image.convert("L") if image.mode == "1" else image)
            if header.format == "PNG" and header.bits in (2, 4):
                values = values // (255 // (2**header.bits - 1))
            if image.mode == "F":
                values = _whole_numbers(values)
            return MaskContents(values)
        pixels = np.asarray(image.convert("RGBA" if "A" in image.mode else "RGB"))
    return MaskContents(
        packed=pack_colours(pixels), alpha=pixels[..., 3] if pixels.shape[2] > 3 else None
    )


@dataclass
class MaskHistogram:
    """Pixel counts of one mask."""

    picture: ImageFile
    values: dict[int, int]  # levels or indices; empty for a colour file
    colours: dict[int, int]  # empty for a gray file
    palette: dict[int, int]  # the indices in use, to their colours
    alpha: dict[int, int]

    @property
    def is_blank(self) -> bool:
        return max(len(self.values), len(self.colours), len(self.alpha)) < 2

    @property
    def all_colours(self) -> dict[int, int]:
        return self.colours or {level * GRAY: count for level, count in self.values.items()}


def histogram_of(picture: ImageFile) -> MaskHistogram:
    stored = read_stored(picture)
    values = {} if stored.values is None else count_values(stored.values)
    colours = Counter({} if stored.packed is None else count_values(stored.packed))
    palette = {} if stored.palette is None else {i: int(stored.palette[i]) for i in values}
    for index, colour in palette.items():
        colours[colour] += values[index]
    alpha = {} if stored.alpha is None else count_values(stored.alpha)
    return MaskHistogram(picture, values, dict(colours), palette, alpha)


def survey(
    pictures: Sequence[ImageFile], log: Log, *, complete: bool = False
) -> list[MaskHistogram]:
    """Counts the values of masks from all over the dataset. A blank mask counts as a tenth."""
    wanted = len(pictures) if complete else survey_size(pictures)
    histograms: list[MaskHistogram] = []
    seen = 0.0
    for picture in progress(spread(pictures), "Reading masks", wanted):
        try:
            histograms.append(histogram_of(picture))
        except FileError as error:
            own = FileError(picture.name, error.what, error.remedy)
            log.fail("unreadable_mask", own, "its image is kept without a mask")
            continue
        seen += 0.1 if histograms[-1].is_blank else 1
        if seen >= wanted:
            break
    return sorted(histograms, key=lambda histogram: histogram.picture.name)
