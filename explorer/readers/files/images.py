"""Gives each image a form that TensorFlow decodes correctly, and scales 16-bit and float ones."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from explorer.base.problems import FileError, Log, Problem
from explorer.base.progress import progress
from explorer.base.wording import counted, some
from explorer.data.headers import ImageHeader, opened
from explorer.data.pixels import encode_png
from explorer.data.records import Encoded, ImageEncoding
from explorer.data.tiff import brightness, tiff_pixels
from explorer.readers.files.pixel_scale import PixelScale, choose_scale

T = TypeVar("T")

# How many pixels loading decodes for a decision about the whole dataset. `check` sees the rest.
SURVEY_PIXELS = 100_000_000
SURVEY_FILES = (24, 1000)
WHITE_LEVELS = (255, 1023, 4095, 16383, 65535)
_MOST_CLIPPED = 0.01  # of an image's values, by a scale that was measured on other images


class ImageFile(NamedTuple):
    """An image file, or one inside an annotation file."""

    name: str
    header: ImageHeader
    content: str | Callable[[], bytes]  # an absolute path, or a way to get the bytes

    def source(self) -> str | bytes:
        return self.content if isinstance(self.content, str) else self.content()

    @property
    def is_deep(self) -> bool:
        return 8 < self.header.bits <= 16 and self.header.mode not in ("I", "F", "P")

    @property
    def is_wide(self) -> bool:
        """Whether it holds floats, or integers that are signed or have more than 16 bits."""
        return self.header.mode in ("I", "F")


def spread(items: Sequence[T]) -> Iterator[T]:
    """Yields all items, in an order in which any first few are spread over the whole sequence."""
    order = np.argsort(np.arange(len(items)) * 0.6180339887498949 % 1, kind="stable")
    return (items[position] for position in order)


def same_shape(first: tuple[int, int], second: tuple[int, int]) -> bool:
    """Whether two sizes have the same aspect ratio, allowing for rounding."""
    return abs(first[0] * second[1] - first[1] * second[0]) <= 1.5 * max(*first, *second)


def survey_size(pictures: Sequence[ImageFile]) -> int:
    mean = sum(each.header.height * each.header.width for each in pictures) / len(pictures)
    return min(len(pictures), int(np.clip(SURVEY_PIXELS / mean, *SURVEY_FILES)))


def _low_bytes(picture: ImageFile) -> np.ndarray:
    """Returns the low bytes of 16-bit colour, which Pillow gives if the byte order is swapped."""

    def swapped(raw_mode: str) -> str:
        return re.sub(r";16[BLN]", lambda m: ";16L" if m[0] == ";16B" else ";16B", raw_mode)

    with opened(picture.source(), picture.name) as image:
        tiles = []
        for tile in image.tile:  # type: ignore[attr-defined]
            args = tile[3]
            args = swapped(args) if isinstance(args, str) else (swapped(args[0]), *args[1:])
            tiles.append(tile._replace(args=args) if hasattr(tile, "args") else (*tile[:3], args))
        image.tile = tiles  # type: ignore[attr-defined]
        return np.asarray(image.convert("RGB"))


def _shown_bands(picture: ImageFile) -> np.ndarray:
    """A TIFF's first three bands, or its first where it has fewer, in their own type."""
    assert picture.header.tiff is not None
    layout, (values, palette) = picture.header.tiff, tiff_pixels(picture.source(), picture.name)
    if palette is not None:
        return palette.take(values[..., 0], axis=0, mode="clip")
    return brightness(values[..., : 3 if layout.bands > 2 else 1], layout)


def note_left_out(pictures: Sequence[ImageFile], log: Log) -> None:
    """Logs the bands and pages of TIFF files that are not read."""
    files: dict[str, list[str]] = {}
    for picture in pictures:
        if layout := picture.header.tiff:
            if layout.bands not in (1, 3):
                shown = "three are read, as RGB" if layout.bands > 2 else "is read, as gray"
                files.setdefault(f"Of {layout.bands} bands the first {shown}", []).append(
                    picture.name
                )
            if layout.pages > 1:
                files.setdefault("Of several pages the first is read", []).append(picture.name)
    for what, names in files.items():
        log.note(f"{what}, and the rest left out: {some(names)}.")


def deep_pixels(picture: ImageFile) -> np.ndarray:
    """The uint16 values of an image with more than 8 bits."""
    if picture.header.tiff:
        return _shown_bands(picture)
    with opened(picture.source(), picture.name) as image:
        if image.mode.startswith("I"):
            return np.asarray(image).astype(np.uint16)
        high = np.asarray(image.convert("RGB")).astype(np.uint16) << 8
    return high | (255 if picture.header.mode == "LA" else _low_bytes(picture))


def white_for(brightest: int) -> int:
    return max(255, 2 ** brightest.bit_length() - 1)


def _wide_pixels(picture: ImageFile) -> np.ndarray:
    if picture.header.tiff:
        return _shown_bands(picture)
    with opened(picture.source(), picture.name) as image:
        return np.asarray(image)


def measure_scale(pictures: Sequence[ImageFile], given: int | None, log: Log) -> PixelScale:
    """The scale of the images that hold floats or signed integers."""
    if not (wide := [picture for picture in pictures if picture.is_wide]):
        return PixelScale()

    def measured() -> Iterator[np.ndarray]:
        for picture in progress(list(spread(wide))[: survey_size(wide)], "Measuring images"):
            try:
                yield _wide_pixels(picture)
            except FileError as error:
                log.fail("unreadable_image", error, "cannot be shown")

    return choose_scale(measured(), len(wide), given, log)


def choose_white(pictures: Sequence[ImageFile], given: int | None, log: Log) -> int:
    """Returns the 16-bit value that becomes 255. It is the same for the whole dataset."""
    deep = [picture for picture in pictures if picture.is_deep]
    if not deep:
        return 255
    white, reason = given, "as white_level says"
    if white is None:
        brightest, size = 0, survey_size(deep)
        for picture in progress(list(spread(deep))[:size], "Measuring 16-bit images"):
            try:
                brightest = max(brightest, int(deep_pixels(picture).max()))
            except FileError as error:
                log.fail("unreadable_image", error, "cannot be shown")
            if brightest > 32767:
                break
        white = white_for(brightest)
        reason = f"since {white.bit_length()} bits hold their values"
        if size < len(deep) and white < 65535:
            reason += f" in the {size} measured"
    why = f"{counted(len(deep), '16-bit image')}: 0-{white} is scaled to 0-255, {reason}."
    log.decide("white_level", int(white), why, WHITE_LEVELS)
    return int(white)


def _converted(picture: ImageFile, scale: PixelScale) -> bytes:
    if picture.is_deep:
        return encode_png(deep_pixels(picture))
    if picture.is_wide:
        values = _wide_pixels(picture)
        if not scale.is_asked and scale.share_beyond(values) > _MOST_CLIPPED:
            what = (
                f"holds values from {np.nanmin(values):g} to {np.nanmax(values):g}, but the "
                f"images that were measured run from {scale.black:g} to {scale.white:g}"
            )
            raise FileError(picture.name, what, "Load the data with white_level= or value_range=.")
        return encode_png(scale.eight_bits(values))
    if picture.header.tiff:
        return encode_png(_shown_bands(picture))
    with opened(picture.source(), picture.name) as image:
        return encode_png(np.asarray(image if image.mode == "L" else image.convert("RGB")))


def encode_image(picture: ImageFile, white: int, scale: PixelScale) -> Encoded:
    header = picture.header
    encoding: ImageEncoding = "plain"
    if picture.is_deep:
        encoding = "png16"
    elif header.format == "JPEG" and header.native:
        encoding = "jpeg"
    white = white if picture.is_deep else 255
    if not header.native:
        return Encoded(
            encoding, None, partial(_converted, picture, scale), header.orientation, white
        )
    if isinstance(picture.content, str):
        return Encoded(encoding, picture.name, None, header.orientation, white)
    return Encoded(encoding, None, picture.content, header.orientation, white)


def overexposure(picture: ImageFile, white: int) -> Iterator[Problem]:
    if white < 65535 and (brightest := int(deep_pixels(picture).max())) > white:
        what = f"holds values up to {brightest}, above the white level of {white}"
        yield Problem("pixel_range", picture.name, None, what, "clipped (white_level= raises it)")
