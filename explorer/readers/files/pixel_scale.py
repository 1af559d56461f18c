"""One scale for a whole dataset, from floats or signed integers to 8 bits."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from explorer.base.problems import Log
from explorer.base.wording import counted

# Rasters mark missing pixels with -9999, -32768 or an end of float32's range.
_LOWEST_VALUE, _HIGHEST_VALUE = -9999, 1e30
_OVERSHOOT = 0.1  # of the range, as bicubic resizing leaves it


class PixelScale(NamedTuple):
    """The values that become 0 and 255."""

    black: float = 0
    white: float = 255
    is_asked: bool = False  # the user gave it

    def eight_bits(self, values: np.ndarray) -> np.ndarray:
        """Scales values to uint8. Missing pixels become black."""
        values = np.where(_is_present(values), values, self.black).astype(np.float64)
        scaled = (values - self.black) * (255 / (self.white - self.black))
        return np.rint(scaled.clip(0, 255)).astype(np.uint8)

    def share_beyond(self, values: np.ndarray) -> float:
        """The share of the values that lie outside the scale by more than an overshoot."""
        margin = _OVERSHOOT * (self.white - self.black)
        beyond = (values < self.black - margin) | (values > self.white + margin)
        return float(np.mean(beyond & _is_present(values)))


def _is_present(values: np.ndarray) -> np.ndarray:
    values = values.astype(np.float32, copy=False)
    return (values > _LOWEST_VALUE) & (values < _HIGHEST_VALUE)


def choose_scale(
    measured: Iterable[np.ndarray], count: int, white_level: int | None, log: Log
) -> PixelScale:
    """Chooses the scale from the values of some or all of `count` images."""
    low, high, has_fractions = 0.0, 0.0, False
    for values in measured:
        has_fractions |= values.dtype.kind not in "iu"
        if (present := values[_is_present(values)]).size:
            low, high = min(low, float(present.min())), max(high, float(present.max()))
    if has_fractions and low >= -_OVERSHOOT and high <= 1 + _OVERSHOOT:
        scale = PixelScale(0, 1)
    elif (high > 16 or not has_fractions) and -255 * _OVERSHOOT <= low <= high <= 255 * 1.1:
        scale = PixelScale(0, 255)
    else:
        scale = PixelScale(math.floor(low), max(math.ceil(high), 1))
    reason = f"since their values run from {low:g} to {high:g}"
    if white_level:
        scale, reason = PixelScale(scale.black, white_level, True), "as white_level says"
    why = (
        f"{counted(count, 'image')} of floats or signed integers: {scale.black:g} to "
        f"{scale.white:g} is scaled to 0-255, {reason}."
    )
    log.decide("white_level", int(scale.white), why, noted=has_fractions or scale != PixelScale())
    return scale
