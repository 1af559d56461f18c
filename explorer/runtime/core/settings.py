"""The settings that shape one sample: the one place that declares their names and defaults."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from .numbers import Number, Numbers


class Settings(NamedTuple):
    precision: str = "float32"
    fill: Numbers = 0
    ignore_id: Number | None = None  # None: as the data has it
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
    # Whether to log what is left out, and to refuse what would train wrongly. Previews and trial
    # runs switch it off, because they report such problems themselves.
    logs: bool = True


# A batch's `geometry` gives a choice as its position here, so new choices go at the end.
SETTING_CHOICES: dict[str, tuple[Any, ...]] = {
    "precision": ("float32", "mixed_float16", "mixed_bfloat16", "uint8"),
    "box_format": (
        *("xyxy", "xywh", "yxyx", "center_xywh"),
        *("rel_xyxy", "rel_xywh", "rel_yxyx", "rel_center_xywh"),
    ),
    "channels": (3, 1),
    "keypoints_at": ("edges", "centers"),
    "corners_format": ("xy", "cxcywha", "xywhr"),
    "filter_boxes": ("always", "train"),
}
# These may be tensors, so one graph serves all their values.
NUMBER_SETTINGS = (
    "fill",
    "ignore_id",
    "min_visibility",
    "min_size",
    "max_boxes",
    "label_smoothing",
)
# These only say how a finished sample is written down. A preview leaves them at their defaults.
FORMAT_SETTINGS = ("box_format", "corners_format", "channels_first", "geometry")
# The others decide which ops a graph has.
FIXED_SETTINGS = tuple(
    name for name in Settings._fields if name not in (*NUMBER_SETTINGS, *FORMAT_SETTINGS, "logs")
)


def read_settings(config: Mapping[str, Any]) -> Settings:
    return Settings(**{name: config[name] for name in Settings._fields if name in config})
