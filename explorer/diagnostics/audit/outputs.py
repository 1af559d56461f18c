"""Reads what the function returned."""

from __future__ import annotations

import zlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from explorer.base.quiet import tf
from explorer.data.box_formats import to_xyxy
from explorer.diagnostics.audit.feeds import TARGETS, Feed
from explorer.readers.memory.elements import Part, find_parts, leaves, role_of, split_batch

KEYPOINT_NAMES = ("keypoint", "kp", "kpt", "landmark", "joint", "point")


class UnreadableOutputError(Exception):
    """The function ran, but what it returned is not a sample."""


@dataclass(frozen=True, eq=False)
class ProbeOutput:
    """One sample as the function returned it, channels last."""

    image: np.ndarray
    raw_boxes: np.ndarray | None  # in their own format and dtype
    boxes: np.ndarray | None  # float64 xyxy
    labels: np.ndarray | None
    mask: np.ndarray | None
    keypoints: np.ndarray | None  # N x K x (x, y in pixels, and any visibility)

    @property
    def size_hw(self) -> tuple[int, int]:
        return self.image.shape[0], self.image.shape[1]

    def digest(self) -> tuple[int, ...]:
        """The image's comes first."""
        parts = (self.image, self.raw_boxes, self.labels, self.mask, self.keypoints)
        return tuple(zlib.crc32(p[:: len(p) // 128 + 1].tobytes()) for p in parts if p is not None)


def role_named(name: str | int) -> str | None:
    """What a key or a parameter's name suggests."""
    last_word = str(name).lower().rpartition("_")[2].removesuffix("s")
    return "keypoints" if last_word in KEYPOINT_NAMES else role_of(name)


def roles_by_path(nest: Any, path: tuple[str | int, ...] = ()) -> dict[Any, str]:
    """For a nest of slots, or of the names of roles."""
    if not isinstance(nest, Mapping | tuple):
        return {path: getattr(nest, "role", nest)} if nest else {}
    items = nest.items() if isinstance(nest, Mapping) else enumerate(nest)
    return {at: role for k, v in items for at, role in roles_by_path(v, (*path, k)).items()}


def name_parts(element: Any, hints: Mapping[Any, str], targets: Iterable[str]) -> dict[str, Part]:
    """By role. `hints` give the roles by path, and hold unless a tuple's order has changed."""
    parts, named = list(leaves(element)), {}
    for part in parts:
        role = hints.get(part.path, "")
        role = "boxes" if "+" in role else role
        if role in ("image", "labels", *TARGETS) and (_has_key(part) or _fits(role, part)):
            named[role] = part
    for part in parts:
        if part.path in [other.path for other in named.values()] or part.rank < 1:
            continue
        name, columns = role_named(part.path[-1]) if _has_key(part) else "", part.value.shape[-1]
        if name == "keypoints" or (
            name == "" and "keypoints" in targets and part.path[:1] != (0,) and columns in (2, 3)
        ):
            named.setdefault("keypoints", part)
        elif name in ("", "label") and part.rank > 1 and columns == 5:
            named.setdefault("boxes", part)
    return find_parts(element, named)


def _has_key(part: Part) -> bool:
    return bool(part.path) and isinstance(part.path[-1], str)


def _fits(role: str, part: Part) -> bool:
    sides = part.value.shape.as_list()
    is_plane = sum(side is None or side > 8 for side in sides) >= 2
    is_table = len(sides) > 1 and sides[-1] in (4, 5)
    fits = {
        "image": is_plane or part.value.dtype == tf.string,
        "mask": is_plane,
        "labels": not is_table,
    }
    return bool(sides[-1:] in ([4], [5], [None], [0]) if role == "boxes" else fits.get(role, True))


def decode(element: Any, feed: Feed) -> list[ProbeOutput]:
    """The first two samples in what the function returned."""
    found = name_parts(element, roles_by_path(feed.slots), feed.targets)
    wanted = {"image", *feed.targets, *["labels"] * ("boxes" in feed.targets)}
    parts = {role: part.value for role, part in found.items() if role in wanted}
    if "image" not in parts:
        raise UnreadableOutputError("no image was found in what it returned")
    shape = parts["image"].shape
    try:
        samples = split_batch(parts, len(shape) == 4 or bool(feed.batch and shape[0] == feed.batch))
    except ValueError as error:
        raise UnreadableOutputError(str(error)) from None
    if not samples:
        raise UnreadableOutputError("it returned an empty batch")
    return [_output(sample, feed) for sample in samples[:2]]


def _output(parts: dict[str, np.ndarray], feed: Feed) -> ProbeOutput:
    def require(holds: Any, role: str, wanted: str) -> None:
        if not holds or parts[role].dtype.kind in "OSU":
            got = f"{parts[role].dtype}{list(parts[role].shape)}"
            raise UnreadableOutputError(f"the {role} came back as {got}, not {wanted}")

    image = np.atleast_3d(parts["image"])
    if image.shape[0] in (1, 3) and image.shape[2] > 4:
        image = np.moveaxis(image, 0, -1)
    require(image.ndim == 3 and image.size, "image", "a picture")
    raw, labels, mask, points = map(parts.get, ("boxes", "labels", "mask", "keypoints"))
    boxes = None
    if labels is not None:
        require(labels.size == len(np.atleast_1d(labels)), "labels", "one id per box")
    if raw is not None:
        require(not raw.size or (raw.ndim < 3 and raw.shape[-1:] in ((4,), (5,))), "boxes", "rows")
        raw = raw.reshape(-1, raw.shape[-1] if raw.size else 4)
        if raw.shape[1] == 5:
            first = getattr(feed.slot("boxes"), "role", "") == "labels+boxes"
            raw, labels = (raw[:, 1:], raw[:, 0]) if first else (raw[:, :4], raw[:, 4])
        boxes = to_xyxy(raw, feed.output_box_format or feed.box_format, *image.shape[:2])
    if labels is not None:
        labels = labels.reshape(-1).astype(np.float64) if feed.slot("labels") else None
    if mask is not None:
        mask = mask.squeeze()
        if mask.ndim == 3 and (mask == mask[..., :1]).all():
            mask = mask[..., 0]
        elif mask.ndim == 3 and feed.mask_ids.expected.max() < mask.shape[2] < min(mask.shape[:2]):
            mask = mask.argmax(axis=2)
        require(mask.ndim == 2 and min(mask.shape) > 5, "mask", "one id per pixel")
        # NumPy is slow in half precision, and would round the ids that it compares with.
        mask = mask.astype(np.float32) if mask.itemsize < 4 else mask
    if points is not None:
        count, columns = feed.keypoints
        columns = points.shape[-1] if points.shape[-1:] in ((2,), (3,)) else columns
        require(points.size % (count * columns) == 0, "keypoints", f"{count} for each object")
        points = points.astype(np.float64).reshape(-1, count, columns)
        points[..., :2] = points[..., 1::-1] if "yx" in feed.keypoint_format else points[..., :2]
        if np.abs(points[..., :2][points[..., :2] != -1]).max(initial=0) < 4:
            points[..., :2] *= image.shape[1::-1]
    return ProbeOutput(image, raw, boxes, labels, mask, points)


def as_tensors(returned: Any) -> Any:
    """What a NumPy function returned, in which a list is an array."""
    if isinstance(returned, Mapping):
        return {key: as_tensors(value) for key, value in returned.items()}
    if isinstance(returned, tuple):
        return tuple(map(as_tensors, returned))
    if any(map(tf.is_tensor, tf.nest.flatten(returned))):
        raise TypeError("It returns tensors, so it is no NumPy function.")
    array = np.asarray(returned)
    return None if array.dtype.kind in "OSU" else tf.constant(array)
