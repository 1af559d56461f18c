"""Checks and converts the fields of a `Sample`. Errors name the field; the sample adds its name."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from explorer.base.errors import ExplorerError
from explorer.base.wording import brief


class Canvas(NamedTuple):
    """What a sample's other fields have to agree with."""

    size: tuple[int, ...]  # the image's height and width
    keeps_channels: bool  # whether the sample has a value range


def numbers(what: str, values: Any) -> np.ndarray:
    try:
        array = np.asarray(values)
    except ValueError as error:
        raise ExplorerError(f"{what} has rows of unequal length. Give an array.") from error
    if array.dtype.kind not in "biuf" and array.dtype.name != "bfloat16":
        raise ExplorerError(f"{what} holds {array.dtype} values. Give an array of numbers.")
    return array


def ids(what: str, values: Any) -> np.ndarray:
    array = numbers(what, values)
    with np.errstate(invalid="ignore"):
        whole = array.astype(np.int32, copy=False)
    if whole is not array and not np.array_equal(whole, array):
        wrong = array[whole != array].flat[0]
        raise ExplorerError(f"{what} holds {wrong}. Ids must be whole numbers that fit int32.")
    return whole


def image(what: str, values: Any, *, keeps_channels: bool) -> np.ndarray:
    pixels = numbers(what, values)
    if pixels.ndim == 2:
        pixels = pixels[..., None] if keeps_channels else np.repeat(pixels[..., None], 3, axis=2)
    if pixels.ndim != 3 or pixels.size == 0:
        raise ExplorerError(f"{what} has shape {pixels.shape}. Give height x width x 3.")
    if keeps_channels:
        return pixels
    if pixels.shape[2] not in (1, 3, 4):
        raise ExplorerError(
            f"{what} has shape {pixels.shape}. Give height x width x 3, "
            "or value_range=(low, high) to keep any number of channels."
        )
    return pixels[..., :3] if pixels.shape[2] == 4 else pixels


def value_range(value: Any) -> tuple[float, float]:
    try:
        low, high = (float(end) for end in ([] if isinstance(value, str) else value))
    except (TypeError, ValueError):
        low = high = 0
    if not -np.inf < low < high < np.inf:
        raise ExplorerError(f"value_range is {brief(value)}. Give (low, high), with low < high.")
    return low, high


def boxes(values: Any) -> np.ndarray:
    array = numbers("boxes", values)
    if array.size and (array.ndim != 2 or array.shape[1] != 4):
        raise ExplorerError(f"boxes has shape {array.shape}. Give N rows of x0, y0, x1, y1.")
    return array.astype(np.float32).reshape(-1, 4)


def mask(values: Any, size: tuple[int, ...]) -> np.ndarray:
    array = ids("mask", values)
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if array.shape != size:
        raise ExplorerError(
            f"mask has shape {array.shape} but the image is {size}. Give one id per pixel."
        )
    return array


def label(value: Any) -> Any:
    """A class number, any other number, or a weight from 0 to 1 for each class."""
    array = numbers("label", value)
    if array.size == 1:
        number = float(array.item())
        if not np.isfinite(number):
            raise ExplorerError(f"label is {number}. Give a class number, or a finite number.")
        return int(ids("label", array).item()) if number.is_integer() else number
    weights = array.astype(np.float32)
    if array.ndim != 1 or not array.size or not ((weights >= 0) & (weights <= 1)).all():
        raise ExplorerError(
            f"label has shape {array.shape}. Give one class number, or a 0 or 1 for each class."
        )
    return weights


def keypoints(what: str, values: Any, canvas: Canvas) -> np.ndarray:
    """Returns NxKx3. A point that is not a number becomes 0, 0, 0: unlabelled."""
    points = numbers(what, values).astype(np.float32)
    if points.shape == (0,):
        return points.reshape(0, 0, 3)
    if points.ndim != 3 or points.shape[2] not in (2, 3):
        hint = " For one object, give [points]." if points.ndim == 2 else ""
        raise ExplorerError(
            f"keypoints has shape {points.shape}. "
            f"Give objects x points x 3, as x, y, visibility.{hint}"
        )
    if points.shape[2] == 2:
        points = np.concatenate([points, np.full_like(points[..., :1], 2)], axis=2)
    points[~np.isfinite(points).all(axis=2)] = 0
    return points


def flip_pairs(value: Any, count: int | None = None) -> list[tuple[int, int]]:
    pairs = ids("flip_pairs", value)
    if pairs.size and (pairs.ndim != 2 or pairs.shape[1] != 2):
        raise ExplorerError(f"flip_pairs is {brief(value)}. Give pairs, such as [(1, 2), (3, 4)].")
    if len(np.unique(pairs)) < pairs.size:
        raise ExplorerError(f"flip_pairs is {brief(value)}. Name each keypoint at most once.")
    for at in pairs.flat:
        if at < 0 or (count and at >= count):
            there = f" There are {count}." if count else ""
            raise ExplorerError(f"flip_pairs names keypoint {at}.{there} Count them from 0.")
    return [(first, second) for first, second in pairs.reshape(-1, 2).tolist()]


def corners(what: str, values: Any, canvas: Canvas) -> np.ndarray:
    points = numbers(what, values).astype(np.float32)
    if points.size and points.shape[1:] != (4, 2):
        raise ExplorerError(f"corners has shape {points.shape}. Give objects x 4 x 2, as x, y.")
    if not np.isfinite(points).all():
        raise ExplorerError("corners holds NaN or infinity. Give finite numbers.")
    return points.reshape(-1, 4, 2)


def object_masks(values: Any, size: tuple[int, ...]) -> np.ndarray:
    masks = numbers("object_masks", values)
    if masks.shape == (0,):
        masks = masks.reshape(0, *size)
    if masks.shape[1:] != size:
        raise ExplorerError(
            f"object_masks has shape {masks.shape} but the image is {size}. "
            "Give objects x height x width."
        )
    return masks.astype(bool, copy=False)


def value_map(what: str, values: Any, canvas: Canvas) -> np.ndarray:
    plane, size = numbers(what, values).astype(np.float32, copy=False), canvas.size
    if plane.shape[:2] != size or plane.ndim > 3 or not plane.size:
        raise ExplorerError(
            f"{what} has shape {plane.shape} but the image is {size}. "
            "Give height x width, or height x width x channels."
        )
    return plane


def zoom_of(size: tuple[int, ...], paired_size: tuple[int, ...]) -> int | None:
    """How many times larger a paired image is, if that is one whole number for both sides."""
    zoom = paired_size[0] // size[0]
    return zoom if (size[0] * zoom, size[1] * zoom) == tuple(paired_size[:2]) else None


def paired_image(what: str, values: Any, canvas: Canvas) -> np.ndarray:
    pixels, size = image(what, values, keeps_channels=canvas.keeps_channels), canvas.size
    if zoom_of(size, pixels.shape) is None:
        raise ExplorerError(
            f"{what} is {pixels.shape[:2]} but the image is {size}. "
            "Give the same size, or a whole multiple of it."
        )
    return pixels
