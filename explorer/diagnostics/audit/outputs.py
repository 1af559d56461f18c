"""Reads what the audited function returned: finds each target, and converts it to one form."""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from explorer.base.quiet import tf
from explorer.data.box_formats import to_xyxy
from explorer.diagnostics.audit.inputs import TARGETS, InputFormat
from explorer.readers.memory.elements import Part, find_parts, parts_by_path, split_batch
from explorer.runtime.loading.roles import flatten_element, role_of_key

# A target that went in can come back in a shape that suggests one of these roles.
LOOKALIKES = {
    "labels": ("label",),
    "mask": ("paired/target",),
    "keypoints": ("paired/target", "label"),
}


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
    spare_rank: int = 0  # the highest rank among the other tensors that came back

    @property
    def size_hw(self) -> tuple[int, int]:
        return self.image.shape[0], self.image.shape[1]

    def digest(self) -> tuple[int, ...]:
        """Returns a checksum of each tensor, the image's first."""
        parts = (self.image, self.raw_boxes, self.labels, self.mask, self.keypoints)
        return tuple(zlib.crc32(p[:: len(p) // 128 + 1].tobytes()) for p in parts if p is not None)


def role_named(name: str) -> str | None:
    """Returns the role that a key or a parameter's name suggests, of those that probes have."""
    role = role_of_key(name)
    is_vague = name.startswith("annotation")  # only its shape could tell
    return role if role in ("image", "label", *TARGETS) and not is_vague else None


def roles_by_path(nest: Any) -> dict[str, str]:
    """Returns the roles in an element whose leaves are slots, or the names of roles."""
    return {path: getattr(leaf, "role", leaf) for path, leaf in flatten_element(nest).items()}


def expected_roles(element: Any, hints: Mapping[str, str]) -> dict[str, str | None]:
    """Returns a path by role, for the `hints` that fit the element. A tuple may be reordered."""
    roles: dict[str, str | None] = {}
    for path, part in parts_by_path(element).items():
        role = "boxes" if "+" in hints.get(path, "") else hints.get(path, "")
        if role in ("image", "labels", *TARGETS) and (has_key(part) or _fits(role, part)):
            roles[role] = path
    return roles


def has_key(part: Part) -> bool:
    return bool(part.keys) and isinstance(part.keys[-1], str)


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


def _find_returned(element: Any, inputs: InputFormat) -> dict[str, Part]:
    """Returns, by role, the image and the checked targets that the function gave back."""
    wanted = ["image", *inputs.targets]
    if "boxes" in wanted:
        wanted.append("labels")
    given = expected_roles(element, roles_by_path(inputs.slots))
    given = {target: None for target in TARGETS if target not in wanted} | given
    if set(wanted) <= set(given):
        given["label"] = None  # so that two of them are no obstacle
    try:
        found = find_parts(element, None, given, "roles")
    except ValueError as error:
        raise UnreadableOutputError(str(error).partition(". ")[0]) from None
    for role, others in LOOKALIKES.items():
        for other in others:
            is_missing = role in wanted and role not in found
            if is_missing and other in found and found[other].rank > bool(inputs.batch):
                found[role] = found.pop(other)
    return {role: found[role] for role in wanted if role in found}


def decode(element: Any, inputs: InputFormat) -> list[ProbeOutput]:
    """Returns the first two samples in what the function returned."""
    found = _find_returned(element, inputs)
    parts = {role: part.value for role, part in found.items()}
    if "image" not in parts:
        raise UnreadableOutputError("no image was found in what it returned")
    shape = parts["image"].shape
    try:
        samples = split_batch(
            parts, len(shape) == 4 or bool(inputs.batch and shape[0] == inputs.batch)
        )
    except ValueError as error:
        raise UnreadableOutputError(str(error)) from None
    if not samples:
        raise UnreadableOutputError("it returned an empty batch")
    used = {part.path for part in found.values()}
    ranks = [part.rank for path, part in parts_by_path(element).items() if path not in used]
    spare_rank = max(ranks, default=0) - (1 if inputs.batch else 0)
    return [replace(_output(sample, inputs), spare_rank=spare_rank) for sample in samples[:2]]


def _output(parts: dict[str, np.ndarray], inputs: InputFormat) -> ProbeOutput:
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
            first = getattr(inputs.slot("boxes"), "role", "") == "labels+boxes"
            raw, labels = (raw[:, 1:], raw[:, 0]) if first else (raw[:, :4], raw[:, 4])
        boxes = to_xyxy(raw, inputs.output_box_format or inputs.box_format, *image.shape[:2])
    if labels is not None:
        labels = labels.reshape(-1).astype(np.float64) if inputs.slot("labels") else None
    if mask is not None:
        mask = mask.squeeze()
        if mask.ndim == 3 and (mask == mask[..., :1]).all():
            mask = mask[..., 0]
        elif mask.ndim == 3 and inputs.mask_ids.expected.max() < mask.shape[2] < min(
            mask.shape[:2]
        ):
            mask = mask.argmax(axis=2)
        require(mask.ndim == 2 and min(mask.shape) > 5, "mask", "one id per pixel")
        # NumPy is slow in half precision, and would round the ids that it compares with.
        mask = mask.astype(np.float32) if mask.itemsize < 4 else mask
    if points is not None:
        count, columns = inputs.keypoints
        columns = points.shape[-1] if points.shape[-1:] in ((2,), (3,)) else columns
        require(points.size % (count * columns) == 0, "keypoints", f"{count} for each object")
        points = points.astype(np.float64).reshape(-1, count, columns)
        points[..., :2] = points[..., 1::-1] if "yx" in inputs.keypoint_format else points[..., :2]
        if np.abs(points[..., :2][points[..., :2] != -1]).max(initial=0) < 4:
            points[..., :2] *= image.shape[1::-1]
    return ProbeOutput(image, raw, boxes, labels, mask, points)


def as_tensors(returned: Any) -> Any:
    """Converts what a NumPy function returned to tensors. A list counts as one array."""
    if isinstance(returned, Mapping):
        return {key: as_tensors(value) for key, value in returned.items()}
    if isinstance(returned, tuple):
        return tuple(map(as_tensors, returned))
    if any(map(tf.is_tensor, tf.nest.flatten(returned))):
        raise TypeError("It returns tensors, so it is no NumPy function.")
    array = np.asarray(returned)
    return None if array.dtype.kind in "OSU" else tf.constant(array)
