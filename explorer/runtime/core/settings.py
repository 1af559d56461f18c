"""The part of CONFIG that shapes one sample."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .numbers import Number, Numbers


class Settings(NamedTuple):
    precision: str = "float32"
    fill: Numbers = 0
    ignore_id: Number | None = None
    min_visibility: Number = 0
    min_size: Number = 0
    drop_flags: Sequence[str] = ()
    max_boxes: Number | None = None
    box_format: str = "xyxy"
    channels: int = 3
    channels_first: bool = False
    geometry: bool = False
    keypoints_at: str = "edges"
    corners_format: str = "xy"
    paired_color: bool = False
    zero_padding: bool = False
    resample_once: bool = False
    label_smoothing: Number = 0
    filter_boxes: str = "always"
    logs: bool = True  # whether the graph prints what it leaves out or doubts


def read_settings(config: Mapping[str, Any]) -> Settings:
    return Settings(**{name: config[name] for name in Settings._fields if name in config})
