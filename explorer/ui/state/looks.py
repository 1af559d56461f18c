"""How the open data is shown, which changes nothing that training gets."""

from __future__ import annotations

from typing import NamedTuple

from explorer.data.dataset import Dataset


class Look(NamedTuple):
    data: Dataset
    bands: tuple[int, ...] | None = None  # those shown as red, green and blue
    shift: float = 0.0  # of keypoints that are pixel centres
