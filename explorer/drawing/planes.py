"""Turns a sample's bands, paired images, maps and object masks into pictures."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

import matplotlib
import numpy as np

from explorer.data.kinds import PLANE_KINDS, held_by, kind_of

if TYPE_CHECKING:
    from explorer.data.sample import Sample

NOT_FINITE = (255, 0, 255)
MAP_CHANNELS_SHOWN = 3
Scale = tuple[float, float]


class ShownPlane(NamedTuple):
    name: str
    display: np.ndarray  # HxWx3 or HxWx1 uint8
    values: np.ndarray  # HxW or HxWxC
    scale: Scale | None = None  # what the ends of `scale_colours` stand for


@cache
def scale_colours() -> np.ndarray:
    return matplotlib.colormaps["viridis"](np.arange(256), bytes=True)[:, :3]


def scale_end(value: float) -> str:
    return f"{value:.0f}" if 100 <= abs(value) < 1e7 else f"{value:.3g}"


def displayable(image: np.ndarray, value_range: Scale | None = None) -> tuple[np.ndarray, str]:
    """Converts HxWxC of any dtype and range to uint8. Also returns a note on the conversion."""
    if image.dtype == np.uint8 and value_range in (None, (0, 255)):
        return image, ""
    values = image.astype(np.float32)
    finite = np.isfinite(values)
    numbers = values if finite.all() else values[finite]
    low, high = (float(numbers.min()), float(numbers.max())) if numbers.size else (0, 0)
    notes = []
    # An image whose values are all below 16 is normalised: no photograph is that dark.
    if value_range or low < 0 or high > 255.5 or 0 < high < 16:
        low, high = value_range or ((0, 1) if low >= 0 and high <= 1 else (low, high))
        values = (values - low) * (255 / (high - low or 1))
        notes.append(f"{scale_end(low)} is shown as black and {scale_end(high)} as white")
    shown = np.clip(np.where(finite, values, 0) + 0.5, 0, 255).astype(np.uint8)
    if not finite.all():
        shown = np.where(finite.all(2, keepdims=True), shown, NOT_FINITE).astype(np.uint8)
        notes.append("NaN and inf are magenta")
    return shown, "; ".join(notes)


def choose_bands(image: np.ndarray, bands: Sequence[int] | None = None) -> np.ndarray:
    """Picks the bands to show as red, green and blue: by default the first three, or the first."""
    count = image.shape[2]
    if bands is not None and max(bands) < count:
        return np.ascontiguousarray(image[..., list(bands)])
    return image if count in (1, 3) else np.ascontiguousarray(image[..., : 3 if count > 3 else 1])


def image_plane(
    name: str,
    image: np.ndarray,
    value_range: Scale | None,
    levels: np.ndarray | None = None,
    bands: Sequence[int] | None = None,
) -> ShownPlane:
    """Prepares an image for showing. A preview gives `levels`, the image before normalising."""
    if levels is None:
        return ShownPlane(name, displayable(choose_bands(image, bands), value_range)[0], image)
    return ShownPlane(name, choose_bands(levels, bands), image)


def _scale_of(values: np.ndarray) -> Scale:
    """Returns the 1st and 99th percentiles, without 0 and 65535, which mean "no value"."""
    stride = max(1, max(values.shape) // 256)
    some = values[::stride, ::stride]
    some = some[np.isfinite(some) & (some != 0) & (some != 65535)]
    low, high = np.quantile(some, [0.01, 0.99], method="nearest").tolist() if some.size else (0, 1)
    return (low, high) if low < high else (min(low, 0), max(high, 0))


def _map_planes(name: str, values: np.ndarray, like: np.ndarray) -> Iterator[ShownPlane]:
    channels, like = np.atleast_3d(values), np.atleast_3d(like)
    for channel in range(min(channels.shape[2], MAP_CHANNELS_SHOWN)):
        own, (low, high) = channels[..., channel], _scale_of(like[..., channel])
        finite = np.isfinite(own)
        places = (np.where(finite, own, low).clip(low, high) - low) * (255 / (high - low))
        display = scale_colours().take((places + 0.5).astype(np.uint8), 0)
        if low > 0:
            display[own == 0] = 0
        display[~finite] = NOT_FINITE
        title = name if channels.shape[2] == 1 else f"{name}[{channel}]"
        yield ShownPlane(title, display, values, (low, high))


def further_planes(
    sample: Sample,
    source: Sample | None = None,
    levels: Mapping[str, np.ndarray] | None = None,
    bands: Sequence[int] | None = None,
) -> list[ShownPlane]:
    """The planes besides the image and the masks. A result's take their scale from its `source`."""
    planes, scales = [], held_by(source or sample, PLANE_KINDS)
    for field_name, values in held_by(sample, PLANE_KINDS).items():
        name, kind = field_name.rpartition("/")[2], kind_of(field_name)
        if kind.is_image:
            own_levels = (levels or {}).get(name)
            planes.append(image_plane(name, values, sample.value_range, own_levels, bands))
        elif kind.draw is not None:
            planes.append(ShownPlane(name, kind.draw(values, scales[field_name]), values))
        else:
            planes += _map_planes(name, values, scales[field_name])
    return planes


def kept_rows(fates: Sequence[str]) -> list[int]:
    return [row for row, fate in enumerate(fates) if fate == "kept"]


def object_ids(sample: Sample, rows: Sequence[int] | None = None) -> np.ndarray | None:
    """Merges the object masks into HxW ids: 1 + the smallest object's row there, or 0 for none.

    `rows` are the objects' rows before any were dropped, so that each keeps its colour.
    """
    if sample.object_masks is None:
        return None
    ids = np.zeros(sample.object_masks.shape[1:], np.int32)
    areas = (sample.boxes[:, 2:] - sample.boxes[:, :2]).prod(1)
    for at in np.argsort(-areas, kind="stable").tolist():
        np.copyto(ids, 1 + (at if rows is None else rows[at]), where=sample.object_masks[at])
    return ids
