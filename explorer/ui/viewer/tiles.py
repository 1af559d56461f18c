"""Pictures, or windows of them, in the form that travels to the browser."""

from __future__ import annotations

import io
import math
import zlib
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from PIL import Image

from explorer.drawing.palette import css, object_colour
from explorer.ui.viewer.frames import Raster

_PADDING = np.iinfo(np.int32).min  # the ids of objects are counted on from here
_MOST_OBJECTS = 2**24
_MOST_DETAIL_PIXELS = 4_000_000
_overviews: WeakKeyDictionary[Raster, dict[int, dict[str, Any]]] = WeakKeyDictionary()


def overview(picture: Raster, longest_side: int) -> dict[str, Any]:
    """The whole picture as a JPEG, which reaches the screen sooner than exact pixels do."""
    known = _overviews.setdefault(picture, {})
    if longest_side not in known:
        known[longest_side] = _encode_overview(picture, longest_side)
    return known[longest_side]


def _encode_overview(picture: Raster, longest_side: int) -> dict[str, Any]:
    height, width = picture.display.shape[:2]
    window, step = (0, 0, width, height), math.ceil(max(height, width) / longest_side)
    encoded = io.BytesIO()
    _reduced(picture, window, step).save(encoded, "JPEG", quality=92, subsampling=0)
    return {**_placed(picture, window, step), "jpeg": encoded.getvalue()}


def detail(picture: Raster, window: list[int], step: int) -> dict[str, Any]:
    """A window (xyxy) without loss. With a step of 1 these are the very pixels."""
    height, width = picture.display.shape[:2]
    left, top = min(max(window[0], 0), width - 1), min(max(window[1], 0), height - 1)
    right, bottom = min(max(window[2], left + 1), width), min(max(window[3], top + 1), height)
    step = max(step, math.ceil(math.sqrt((right - left) * (bottom - top) / _MOST_DETAIL_PIXELS)))
    inside = (left, top, right, bottom)
    pixels = _reduced(picture, inside, step).convert("RGB").tobytes()
    return {**_placed(picture, inside, step), "rgb": pixels}


def _reduced(picture: Raster, window: tuple[int, int, int, int], step: int) -> Image.Image:
    left, top, right, bottom = window
    pixels = picture.display[top:bottom, left:right]
    image = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
    return image.reduce(step) if step > 1 else image


def _placed(picture: Raster, window: tuple[int, int, int, int], step: int) -> dict[str, Any]:
    left, top, right, bottom = window
    part = np.s_[top:bottom:step, left:right:step]
    return {
        "left": left,
        "top": top,
        "step": step,
        "width": math.ceil((right - left) / step),
        "height": math.ceil((bottom - top) / step),
        "regions": _regions(picture, part),
    }


def _regions(picture: Raster, part: tuple[slice, slice]) -> dict[str, Any] | None:
    """Mask classes, objects and padding as runs along the rows, for the browser to paint."""
    ids = None if picture.mask is None else picture.mask[part]
    if picture.objects is not None:
        objects = picture.objects[part]
        ids = np.where(objects > 0, objects + np.int32(_PADDING), 0 if ids is None else ids)
    if picture.padding is not None and picture.padding[part].any():
        ids = np.where(picture.padding[part], np.int32(_PADDING), 0 if ids is None else ids)
    if ids is None:
        return None
    ids = ids.ravel()
    starts = np.flatnonzero(np.append(True, ids[1:] != ids[:-1]))
    present, places = np.unique(ids[starts], return_inverse=True)
    runs = np.stack([starts, places], 1).astype("<i4").tobytes()
    classes = [_region_class(picture, mask_id) for mask_id in present.tolist()]
    return {"key": zlib.crc32(runs + repr(classes).encode()), "runs": runs, "classes": classes}


def _region_class(picture: Raster, mask_id: int) -> dict[str, Any]:
    if mask_id == _PADDING:
        return {"name": "padding", "colour": "#969696", "hatched": True}
    if mask_id < _PADDING + _MOST_OBJECTS:
        return {"name": "", "colour": css(object_colour(mask_id - _PADDING)), "strong": True}
    if picture.mask is None or picture.palette.is_clear(mask_id):
        return {"name": "", "colour": None}
    if is_ignored(picture, mask_id):
        return {"name": f"ignored ({mask_id})", "colour": "#202020"}
    colour = css(picture.palette.mask_colour(mask_id))
    return {"name": picture.palette.mask_name(mask_id), "colour": colour}


def is_ignored(picture: Raster, mask_id: int) -> bool:
    return mask_id == picture.ignore_id and mask_id != 0
