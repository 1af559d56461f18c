"""The images and further planes of samples in memory."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from explorer.base.errors import ExplorerError
from explorer.base.problems import Log
from explorer.data.arrays import sample_planes
from explorer.data.kinds import is_image
from explorer.data.pixels import encode_array, encode_png, stored_dtype
from explorer.data.records import Encoded
from explorer.data.sample import Sample
from explorer.data.schema import RGB
from explorer.readers.files.images import WHITE_LEVELS, white_for
from explorer.readers.files.pixel_scale import PixelScale, choose_scale
from explorer.readers.planes.bands import nan_problem
from explorer.readers.raw.options import LoadOptions
from explorer.runtime.core.schema import Field

Value = TypeVar("Value")


class SamplePlanes(NamedTuple):
    fields: list[Field]
    encoded: dict[str, list[Encoded]]  # by their names, one for each sample
    value_range: tuple[float, float] | None


def the_same(what: str, values: Sequence[Value], names: Sequence[str]) -> Value:
    """Returns the value that all these samples share, and raises if they differ."""
    for name, value in zip(names, values, strict=True):
        if value != values[0]:
            raise ExplorerError(
                f"{what} is {values[0]} in {names[0]!r} but {value} in {name!r}. "
                "Make it the same in every sample."
            )
    return values[0]


def encode_planes(
    samples: Sequence[Sample], names: Sequence[str], options: LoadOptions, log: Log
) -> SamplePlanes:
    value_range = the_same("value_range", [sample.value_range for sample in samples], names)
    planes = SamplePlanes([], {}, value_range)
    by_sample = [sample_planes(sample) for sample in samples]
    images = [a for each in by_sample for key, a in each.items() if is_image(key)]
    white, scale = _scales(images if value_range is None else [], options, log)
    for key in by_sample[0]:
        arrays = [each[key] for each in by_sample]
        zooms = [len(each[key]) // len(each["image"]) for each in by_sample]
        zoom = the_same(f"The scale of {key}", zooms, names)
        if value_range is None and is_image(key):
            planes.fields.append(RGB._replace(name=key, zoom=zoom))
            planes.encoded[key] = [_encoded_image(array, white, scale) for array in arrays]
            continue
        counts = [array.shape[2] if array.ndim == 3 else 0 for array in arrays]
        the_same(f"The number of channels of {key}", counts, names)
        dtype = stored_dtype(array.dtype for array in arrays)
        planes.fields.append(Field(key, dtype, arrays[0].shape[2:], zoom))
        if value_range and is_image(key):
            arrays = [
                _finite(*each, value_range[0], log) for each in zip(arrays, names, strict=True)
            ]
        planes.encoded[key] = [
            Encoded("array", make=partial(encode_array, array, dtype)) for array in arrays
        ]
    return planes


def _finite(values: np.ndarray, name: str, low: float, log: Log) -> np.ndarray:
    """Replaces NaN and infinity with `low`, since they would spread in resizing and training."""
    if values.dtype.kind in "biu":
        return values
    with np.errstate(over="ignore"):
        is_finite = np.isfinite(values.astype(np.float32, copy=False))
    if is_finite.all():
        return values
    log.problems.append(nan_problem(name, is_finite, range(values.shape[2])))
    return np.where(is_finite, values, low)


def _scales(images: Sequence[np.ndarray], options: LoadOptions, log: Log) -> tuple[int, PixelScale]:
    """The white level of the 16-bit images, and the scale of those that have any other type."""
    deep = [int(image.max()) for image in images if image.dtype == np.uint16]
    white = options.white_level or white_for(max(deep, default=0))
    if deep:
        why = f"16-bit images: 0-{white} is scaled to 0-255."
        log.decide("white_level", white, why, WHITE_LEVELS)
    wide = [image for image in images if image.dtype not in (np.uint8, np.uint16)]
    return white, choose_scale(wide, len(wide), options.white_level, log) if wide else PixelScale()


def _encoded_image(image: np.ndarray, white: int, scale: PixelScale) -> Encoded:
    if image.dtype == np.uint16:
        return Encoded("png16", make=partial(encode_png, image), white=white)
    if image.dtype == np.uint8:
        return Encoded("plain", make=partial(encode_png, image))
    return Encoded("plain", make=partial(_scaled_png, image, scale))


def _scaled_png(image: np.ndarray, scale: PixelScale) -> bytes:
    return encode_png(scale.eight_bits(image))
