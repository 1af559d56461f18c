"""TIFF files through tifffile: every band of the first page, in the type that it is stored in."""

from __future__ import annotations

import io
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from explorer.base.limits import MAX_IMAGE_PIXELS
from explorer.base.problems import FileError

if TYPE_CHECKING:
    from tifffile import TiffFile, TiffPage

TIFF_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _PALETTE = range(4)
_ALPHAS = (1, 2)
_ORIENTATION_TAG = 274
_REPLACE = "Replace or remove the file."

# What it would print about a damaged file becomes a problem.
logging.getLogger("tifffile").addHandler(logging.NullHandler())


class TiffLayout(NamedTuple):
    height: int
    width: int
    bands: int  # without alpha
    pages: int  # without thumbnails and overviews
    dtype: np.dtype
    bits: int
    orientation: int
    has_palette: bool
    white_is_zero: bool
    has_alpha: bool


class TiffPixels(NamedTuple):
    values: np.ndarray  # HxWxC as stored, with alpha last
    palette: np.ndarray | None  # Nx3 uint8


@contextmanager
def _first_page(source: str | bytes, name: str) -> Iterator[tuple[TiffFile, TiffPage]]:
    import tifffile  # most datasets have no TIFF, and need not wait for it

    try:
        with tifffile.TiffFile(io.BytesIO(source) if isinstance(source, bytes) else source) as file:
            yield file, file.pages.first
    except FileError:
        raise
    except Exception as error:  # the codecs raise a dozen types on damaged files
        raise FileError(name, f"cannot be decoded ({error})", _REPLACE) from error


def tiff_layout(source: str | bytes, name: str) -> TiffLayout | None:
    """Reads a TIFF's layout. None for CMYK, YCbCr and Lab, which tifffile does not convert."""
    with _first_page(source, name) as (file, page):
        ends = map(sum, zip(page.dataoffsets, page.databytecounts, strict=False))
        if max(ends, default=0) > file.filehandle.size:
            raise FileError(name, "is cut short", _REPLACE)
        if page.photometric not in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _PALETTE):
            return None
        if page.dtype is None or page.dtype.kind not in "buif":
            raise FileError(name, "holds numbers that are not pixel values", _REPLACE)
        if page.samplesperpixel * page.imagedepth > 4 and page.size > 4 * MAX_IMAGE_PIXELS:
            what = f"holds {page.size:,} values, above the limit of {4 * MAX_IMAGE_PIXELS:,}"
            raise FileError(name, what, "Cut it into tiles.")
        has_alpha = bool(page.extrasamples) and page.extrasamples[-1] in _ALPHAS
        # tifffile itself marks any fourth band as alpha, and so hides near infrared.
        has_alpha = has_alpha and page.dtype == np.uint8 and page.samplesperpixel > 1
        orientation = page.tags.valueof(_ORIENTATION_TAG, 1)
        return TiffLayout(
            height=int(page.imagelength),
            width=int(page.imagewidth),
            bands=page.samplesperpixel - has_alpha,
            pages=page.imagedepth * sum(not each.aspage().subfiletype & 5 for each in file.pages),
            dtype=page.dtype,
            bits=int(np.max(page.bitspersample)),
            orientation=int(orientation) if orientation in range(1, 9) else 1,
            has_palette=page.photometric == _PALETTE and page.colormap is not None,
            white_is_zero=page.photometric == _WHITE_IS_ZERO,
            has_alpha=has_alpha,
        )


def _layers(page: TiffPage) -> np.ndarray:
    """Returns a page's values as depth x height x width x bands."""
    # Its five axes are: separate bands, depth, rows, columns, interleaved bands.
    stored = page.asarray().reshape(page.shaped)
    return np.moveaxis(stored, 0, -1).reshape(*page.shaped[1:4], -1)


def tiff_bands(source: str | bytes, name: str) -> np.ndarray:
    """Returns all bands, with alpha, as HxWxC. Pages of one band each count as bands."""
    with _first_page(source, name) as (file, first):
        if first.samplesperpixel > 1:
            return _layers(first)[0]
        pages = [page for each in file.pages if not (page := each.aspage()).subfiletype & 5]
        if any(page.shaped != first.shaped for page in pages):
            raise FileError(name, "has pages of different sizes", "Save only its bands.")
        if len(pages) * first.size > 4 * MAX_IMAGE_PIXELS:
            what = f"holds more than the limit of {4 * MAX_IMAGE_PIXELS:,} values"
            raise FileError(name, what, "Cut it into tiles.")
        return np.concatenate([layer for page in pages for layer in _layers(page)], axis=2)


def tiff_pixels(source: str | bytes, name: str) -> TiffPixels:
    with _first_page(source, name) as (_, page):
        values = _layers(page)[0]
        if page.photometric != _PALETTE or page.colormap is None:
            return TiffPixels(values, None)
        return TiffPixels(values, (page.colormap.T >> 8).astype(np.uint8))


def brightness(values: np.ndarray, layout: TiffLayout) -> np.ndarray:
    """The values with 0 for black, and with fewer than 8 bits spread over 0-255."""
    if values.dtype.kind not in "bu":
        return values
    top = 2**layout.bits - 1
    values = values.astype(np.uint8) if values.dtype == bool else values
    values = top - values if layout.white_is_zero else values
    return values * np.uint8(255 // top) if layout.bits < 8 else values
