"""What a tone report holds."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from explorer.diagnostics.tone.curves import Curves


@dataclass(frozen=True, eq=False)
class Histogram:
    """The pixels of an output that are not padding, before any normaliser."""

    counts: np.ndarray  # channels x 256
    black: float  # the share of pixels with a channel at 0
    white: float  # the same at 255


@dataclass(frozen=True, eq=False, repr=False)
class ToneMeasures:
    curves: Curves
    before: Histogram  # after the geometry, so that both count the same pixels
    after: Histogram
