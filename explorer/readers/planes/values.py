"""A file's channels with the values that they are stored with."""

from __future__ import annotations

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from explorer.base.limits import MAX_IMAGE_PIXELS
from explorer.base.problems import FileError
from explorer.data.headers import ImageHeader, opened, read_header
from explorer.data.kinds import KINDS
from explorer.data.names import suffix_of
from explorer.data.pixels import turn_upright
from explorer.data.tiff import tiff_bands
from explorer.readers.files.images import ImageFile, deep_pixels

# By suffix. None of them reads the values before they are used, or unpickles anything.
ARRAY_READERS: dict[str, Callable[[str], np.ndarray]] = {
    "npy": partial(np.lib.format.open_memmap, mode="r"),
    **{suffix: read for kind in KINDS.values() for suffix, read in kind.readers.items()},
}
_PILLOW_CHANNELS = {"1": 1, "L": 1, "LA": 1, "I": 1, "F": 1, "RGBA": 4}


class ValueForm(NamedTuple):
    channels: int
    dtype: np.dtype


def _mapped_array(path: str, name: str) -> np.ndarray:
    try:
        array = ARRAY_READERS[suffix_of(name)](path)
    except (OSError, ValueError, EOFError, SyntaxError) as error:
        raise FileError(name, f"is not an array of numbers ({error})", "Save it again.") from None
    if array.ndim not in (2, 3) or array.dtype.kind not in "biuf" or not array.size:
        what = f"holds {array.dtype} of shape {array.shape}"
        raise FileError(name, what, "Save numbers, as height x width or height x width x channels.")
    if array.size > 4 * MAX_IMAGE_PIXELS:
        what = f"holds {array.size:,} values, above the limit of {4 * MAX_IMAGE_PIXELS:,}"
        raise FileError(name, what, "Cut it into tiles.")
    return np.atleast_3d(array)


def open_plane(root: Path, file: str) -> ImageFile:
    """Opens an image, or a file of numbers, whose header then has the format "NPY"."""
    path = os.path.join(root, file)
    if suffix_of(file) not in ARRAY_READERS:
        return ImageFile(file, read_header(path, file), path)
    height, width, _ = _mapped_array(path, file).shape
    return ImageFile(file, ImageHeader("NPY", height, width, "F", 32), path)


def value_form(picture: ImageFile) -> ValueForm:
    header = picture.header
    if header.format == "NPY":
        array = _mapped_array(str(picture.content), picture.name)
        return ValueForm(array.shape[2], array.dtype)
    if (layout := header.tiff) and not layout.has_palette:
        samples = layout.bands + layout.has_alpha
        return ValueForm(samples if samples > 1 else layout.pages, layout.dtype)
    channels = _PILLOW_CHANNELS.get(header.mode.partition(";")[0], 3)
    if picture.is_deep:
        return ValueForm(min(channels, 3), np.dtype(np.uint16))
    return ValueForm(
        channels, np.dtype({"I": np.int32, "F": np.float32}.get(header.mode, np.uint8))
    )


def read_values(picture: ImageFile) -> np.ndarray:
    """Returns the stored values, upright, as HxWxC."""
    header, channels = picture.header, value_form(picture).channels
    if header.format == "NPY":
        values = np.array(_mapped_array(str(picture.content), picture.name))
    elif header.tiff and not header.tiff.has_palette:
        values = tiff_bands(picture.source(), picture.name)
    elif picture.is_deep:
        values = np.atleast_3d(deep_pixels(picture))[..., :channels]
    else:
        with opened(picture.source(), picture.name) as image:
            mode = (
                image.mode if image.mode in ("I", "F") else {1: "L", 3: "RGB", 4: "RGBA"}[channels]
            )
            values = np.atleast_3d(np.asarray(image.convert(mode)))
    if values.shape != (header.height, header.width, channels):
        raise FileError(picture.name, "has changed since loading", "Load the data again.")
    return turn_upright(values, header.orientation)
