"""COCO's annotations, packed while the JSON is parsed."""

from __future__ import annotations

import math
import struct
from array import array
from typing import Any

from explorer.readers.files.text import filled_keys, is_true, number

CROWD = ("crowd",)
# The keys that are read, and those that add no information.
_KNOWN_KEYS = frozenset(
    ["id", "image_id", "category_id", "bbox", "segmentation", "iscrowd", "area", "file_name"]
)

_ALL_KNOWN_KEYS = _KNOWN_KEYS | {"keypoints", "num_keypoints"}

# Image id, category id, box, flags, shape, what is wrong with the shape, and keypoints.
_Packed = tuple[Any, Any, array | None, tuple[str, ...], Any, str | None, array | None]


def _floats(values: Any) -> array:
    try:
        return array("d", values)
    except (TypeError, OverflowError):
        return array("d", map(number, values) if isinstance(values, list) else [math.nan])


def _polygons(segmentation: list) -> list[array]:
    first = segmentation[0]
    if not isinstance(first, list):
        segmentation = [segmentation]
    elif first and isinstance(first[0], list):  # [[[x, y], ...]]
        segmentation = [_flat(part) if isinstance(part, list) else part for part in segmentation]
    elif len(first) == 2:  # [[x, y], ...]
        segmentation = [_flat(segmentation)]
    return [_floats(polygon) for polygon in segmentation]


def _flat(points: list) -> list:
    return [value for point in points for value in (point if isinstance(point, list) else [point])]


def _shape(segmentation: Any) -> tuple[Any, str | None]:
    """Returns the part of a segmentation that can be drawn, and what is wrong with the rest."""
    if isinstance(segmentation, dict):
        return segmentation, None
    if not isinstance(segmentation, list):
        return None, "its segmentation is neither polygons nor RLE"
    polygons = list(filter(None, _polygons(segmentation)))
    whole = [each for each in polygons if len(each) >= 6 and not len(each) % 2]
    fault = "a polygon has fewer than three points, or half a point"
    return whole or None, fault if len(whole) < len(polygons) else None


def pack(unread: dict[str, None], entry: dict[str, Any]) -> dict[str, Any] | _Packed:
    """Packs each annotation as it is parsed: as Python lists they take four times the memory."""
    if "file_name" in entry or ("category_id" not in entry and "bbox" not in entry):
        return entry
    if "image_id" not in entry and "id" in entry:
        return entry  # a panoptic segment, whose id is its colour
    keypoints = None
    if not _KNOWN_KEYS.issuperset(entry):
        unread.update(dict.fromkeys(filled_keys(entry, _ALL_KNOWN_KEYS)))
        if isinstance(listed := entry.get("keypoints"), list):
            keypoints = _floats(_flat(listed) if listed and type(listed[0]) is list else listed)
    box, shape, crowd = entry.get("bbox"), entry.get("segmentation") or None, entry.get("iscrowd")
    fault = None
    only = shape[0] if type(shape) is list and len(shape) == 1 else None
    if type(only) is list and len(only) >= 6 and not len(only) % 2 and type(only[0]) is not list:
        try:  # the usual case, a million times over: bytes are quickest to make, and to keep
            shape = struct.pack(f"{len(only)}d", *only)
        except (struct.error, OverflowError):
            shape, fault = _shape(shape)
    elif shape:
        shape, fault = _shape(shape)
    flags = CROWD if crowd and is_true(crowd) else ()
    box = _floats(box) if box else None
    return entry.get("image_id"), entry.get("category_id"), box, flags, shape, fault, keypoints
