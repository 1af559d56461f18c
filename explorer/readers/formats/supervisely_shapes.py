"""Supervisely's shapes. A point names a pixel, so a shape includes the pixels of its outline."""

from __future__ import annotations

import base64
import zlib
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from explorer.base.limits import MAX_BITMAP_BYTES
from explorer.base.problems import FileError
from explorer.base.wording import brief
from explorer.data.headers import PNG_SIGNATURE, opened
from explorer.readers.files.documents import as_dict
from explorer.readers.files.text import as_name, is_true, number
from explorer.readers.raw.loose_points import Click
from explorer.readers.raw.shapes import Raster, ShapeError, mask_bounds, pasted

Entry = dict[str, Any]


def _points(listed: Any, fewest: int) -> np.ndarray:
    if not isinstance(listed, list) or not all(isinstance(p, list) and len(p) == 2 for p in listed):
        raise ShapeError("its points are not pairs of numbers")
    if len(listed) < fewest:
        raise ShapeError("it has too few points")
    points = np.array([[number(x), number(y)] for x, y in listed])
    if not (np.abs(points) < 1e6).all():
        raise ShapeError("a point is not a finite number of pixels")
    return points


def exterior(entry: Entry, fewest: int) -> np.ndarray:
    return _points(as_dict(entry.get("points")).get("exterior"), fewest)


def kind_of(entry: Entry) -> str:
    """Guesses the kind of shape, which early versions of the format do not store."""
    if entry.get("bitmap"):
        return "bitmap"
    return {1: "point", 2: "rectangle"}.get(len(exterior(entry, 1)), "polygon")


def _filled(
    outline: np.ndarray, holes: Sequence[np.ndarray], height: int, width: int
) -> np.ndarray:
    canvas = Image.new("1", (width, height))
    for points in (outline, *holes):
        ImageDraw.Draw(canvas).polygon(points.ravel().tolist(), fill=int(points is outline))
    return np.asarray(canvas)


def _unpacked_png(text: Any) -> bytes:
    try:
        content = base64.b64decode(str(text))
        if content.startswith(PNG_SIGNATURE):
            return content
        return zlib.decompressobj().decompress(content, MAX_BITMAP_BYTES)
    except (ValueError, zlib.error):
        raise ShapeError("its bitmap is not a PNG in zlib and base64") from None


def _set_pixels(png: bytes) -> np.ndarray:
    try:
        with opened(png, "") as image:
            if "transparency" in image.info or "A" in image.mode:
                return np.asarray(image.convert("RGBA").getchannel("A")) > 0
            return np.asarray(image.convert("L")) > 0
    except FileError as error:
        raise ShapeError(f"its bitmap {error.what}") from None


def _placed(png: bytes, left: int, top: int, height: int, width: int) -> np.ndarray:
    return pasted(_set_pixels(png), left, top, height, width)


def area(kind: str, entry: Entry) -> tuple[list[float], Raster | None]:
    """An object's box as xyxy, and its mask unless it is a rectangle."""
    if kind in ("bitmap", "alpha_mask"):
        bitmap = as_dict(entry.get("bitmap"))
        left, top = map(int, _points([bitmap.get("origin")], 1)[0])
        png = _unpacked_png(bitmap.get("data"))
        if not any(box := mask_bounds(_set_pixels(png))):
            raise ShapeError("its bitmap is empty")
        return np.add(box, [left, top] * 2).tolist(), partial(_placed, png, left, top)
    if kind not in ("rectangle", "polygon"):
        raise ShapeError(f"a {brief(kind)} shape is not read")
    points = exterior(entry, 2 if kind == "rectangle" else 3)
    box = [*points.min(axis=0).tolist(), *(points.max(axis=0) + 1).tolist()]
    if kind == "rectangle":
        return box, None
    listed = entry["points"].get("interior")
    holes = [_points(hole, 0) for hole in listed] if isinstance(listed, list) else []
    return box, partial(_filled, points, [hole for hole in holes if len(hole) > 2])


def node_names(declared: Entry) -> dict[str, str]:
    """The names of a class's keypoints by their ids, from its entry in meta.json."""
    listed = as_dict(as_dict(declared.get("geometry_config")).get("nodes"))
    return {id: as_name(as_dict(node).get("label") or id) for id, node in listed.items()}


def nodes(entry: Entry, names: Mapping[str, str], row: int) -> list[Click]:
    clicks = []
    for id, node in as_dict(entry.get("nodes")).items():
        x, y = _points([as_dict(node).get("loc")], 1)[0].tolist()
        visibility = 0 if is_true(node.get("disabled")) else 2
        clicks.append(Click(names.get(id, id), x, y, row, None, visibility))
    if not clicks:
        raise ShapeError("its graph has no nodes")
    return clicks
