"""The images, maps and paired images of samples in memory."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple, TypeVar

import numpy as np

from explorer.base.errors import ExplorerError
from explorer.base.problems import Log
from explorer.data.pixels import encode_array, encode_png, stored_dtype
from explorer.data.records import RGB, Encoded, PlaneForm
from explorer.data.sample import Sample
from explorer.readers.draft.options import LoadOptions
from explorer.readers.files.images import WHITE_LEVELS, white_for

Value = TypeVar("Value")


class SamplePlanes(NamedTuple):
    forms: dict[str, PlaneForm]
    encoded: dict[str, list[Encoded]]  # by the same keys, one for each sample
    value_range: tuple[float, float] | None


def the_same(what: str, values: Sequence[Value], names: Sequence[str]) -> Value:
    """The value that all these samples must share."""
    for name, value in zip(names, values, strict=True):
        if value != values[0]:
            raise ExplorerError(
                f"{what} is {values[0]} in {names[0]!r} but {value} in {name!r}. "
                "Make it the same in every sample."
            )
    return values[0]


def arrays_of(sample: Sample) -> dict[str, np.ndarray]:
    return {
        "image": sample.image,
        **{f"maps/{name}": values for name, values in sample.maps.items()},
        **{f"paired/{name}": values for name, values in sample.paired.items()},
    }


def encode_planes(
    samples: Sequence[Sample], names: Sequence[str], options: LoadOptions, log: Log
) -> SamplePlanes:
    value_range = the_same("value_range", [sample.value_range for sample in samples], names)
    planes = SamplePlanes({}, {}, value_range)
    by_sample = [arrays_of(sample) for sample in samples]
    for key in by_sample[0]:
        arrays = [each[key] for each in by_sample]
        zooms = [len(each[key]) // len(each["image"]) for each in by_sample]
        zoom = the_same(f"The scale of {key}", zooms, names)
        if value_range is None and not key.startswith("maps/"):
            planes.forms[key] = RGB._replace(zoom=zoom)
            planes.encoded[key] = _images(arrays, names, options, log)
            continue
        counts = [array.shape[2] if array.ndim == 3 else 0 for array in arrays]
        channels = the_same(f"The number of channels of {key}", counts, names)
        dtype = stored_dtype(array.dtype for array in arrays)
        planes.forms[key] = PlaneForm(dtype, channels, zoom)
        planes.encoded[key] = [
            Encoded("array", make=partial(encode_array, array, dtype)) for array in arrays
        ]
    return planes


def _eight_bits(image: np.ndarray, factor: int) -> bytes:
    if image.dtype != np.uint8:
        values = np.nan_to_num(image.astype(np.float32)).clip(0, 255) * factor
        image = np.rint(values).astype(np.uint8)
    return encode_png(image)


def _images(
    images: Sequence[np.ndarray], names: Sequence[str], options: LoadOptions, log: Log
) -> list[Encoded]:
    deep = [int(image.max()) for image in images if image.dtype == np.uint16]
    white = options.white_level or white_for(max(deep, default=0))
    if deep:
        log.decide(
            "white_level", white, f"16-bit images: 0-{white} is scaled to 0-255.", WHITE_LEVELS
        )
    fractions = [image for image in images if image.dtype.kind not in "iu"]
    unit = all(image.min() >= 0 and image.max() <= 1 for image in fractions)
    if fractions:
        done = "lie within 0-1 and are multiplied by 255" if unit else "are rounded to 0-255"
        log.note(f"Floating-point images {done}.")
    encoded = []
    for name, image in zip(names, images, strict=True):
        if image.dtype == np.uint16:
            encoded.append(Encoded("png16", make=partial(encode_png, image), white=white))
            continue
        if image.dtype != np.uint8 and not (image.min() >= 0 and image.max() <= 255):
            what = f"has values from {float(image.min()):g} to {float(image.max()):g}"
            log.add("pixel_range", name, what, "clipped to 0-255")
        factor = 255 if unit and image.dtype.kind not in "iu" else 1
        encoded.append(Encoded("plain", make=partial(_eight_bits, image, factor)))
    return encoded
