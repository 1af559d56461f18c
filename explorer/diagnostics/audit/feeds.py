"""Puts a probe into the layout that a layer expects, and reads the layer's answer."""

from __future__ import annotations

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from explorer.base.quiet import tf
from explorer.data.box_formats import from_xyxy, to_xyxy
from explorer.diagnostics.audit.probes import Probe
from explorer.diagnostics.audit.settings import Settings
from explorer.diagnostics.audit.subject import is_layer, layers_in, parameters_of
from explorer.readers.memory.elements import find_parts, role_of, split_batch

PADDING_ROWS = 2


class Feed(NamedTuple):
    """One way of handing over a probe."""

    layout: str
    targets: tuple[str, ...]
    pixels: str = "uint8"  # or "float32" (0-255) or "unit" (float32, 0-1)
    flat_mask: bool = False
    ragged: bool = False

    @property
    def batched(self) -> bool:
        return self.layout in ("dict_batch", "keras", "keras_cv")

    def __str__(self) -> str:
        pixels = "float32 pixels from 0 to 1" if self.pixels == "unit" else f"{self.pixels} pixels"
        targets = " and ".join("a mask" if target == "mask" else target for target in self.targets)
        return f"the {self.layout} layout, with {pixels}, {'ragged ' * self.ragged}{targets}"


class UnreadableOutputError(Exception):
    """The layer ran, but what it returned is not a sample."""


@dataclass(frozen=True, eq=False)
class Output:
    """One sample as the layer returned it, channels last."""

    image: np.ndarray
    raw_boxes: np.ndarray | None  # in their own format and dtype
    boxes: np.ndarray | None  # float64 xyxy
    labels: np.ndarray | None
    mask: np.ndarray | None

    @property
    def size_hw(self) -> tuple[int, int]:
        return self.image.shape[0], self.image.shape[1]

    def digest(self) -> tuple[int, ...]:
        parts = (self.image, self.raw_boxes, self.labels, self.mask)
        return tuple(
            zlib.crc32(part[:: len(part) // 256 + 1].tobytes())
            for part in parts
            if part is not None
        )


def argument_roles(function: Any) -> list[str]:
    """The roles of a function's leading parameters, if it takes (image, boxes, ...)."""
    roles: list[str] = []
    for name, parameter in ({} if is_layer(function) else parameters_of(function)).items():
        role = role_of(name)
        if role is None or parameter.kind is parameter.KEYWORD_ONLY:
            break
        roles.append("labels" if role == "label" else role)
    return roles if len(roles) > 1 and "image" in roles else []


def likely_layouts(function: Any) -> list[str]:
    if argument_roles(function):
        return ["arguments"]
    homes = {
        cls.__module__.partition(".")[0]
        for layer in layers_in(function)
        for cls in type(layer).__mro__
    }
    keras = ["keras_cv", "keras"] if "keras_cv" in homes else ["keras", "keras_cv"]
    return [*keras, "dict", "dict_batch"] if is_layer(function) else ["dict", *keras, "dict_batch"]


def variants(layout: str, targets: tuple[str, ...]) -> list[Feed]:
    """The feeds to try for a layout, the most usual first."""
    if layout in ("keras", "keras_cv"):
        raggeds = [False, True] if layout == "keras_cv" and "boxes" in targets else [False]
        return [
            Feed(layout, targets, pixels, ragged=ragged)
            for pixels in ("float32", "uint8", "unit")
            for ragged in raggeds
        ]
    return [
        Feed(layout, targets, pixels, flat_mask=flat)
        for pixels in ("uint8", "float32", "unit")
        for flat in ([True, False] if "mask" in targets else [True])
    ]


def given_boxes(probe: Probe, settings: Settings) -> np.ndarray:
    return from_xyxy(probe.boxes, settings.box_format, *probe.size_hw).astype(np.float32)


def encode(probe: Probe, feed: Feed, settings: Settings, batch_size: int) -> dict[str, Any]:
    """The probe as tensors. The arguments layout is a dict too, until the call."""
    image = probe.image if feed.pixels == "uint8" else probe.image.astype(np.float32)
    parts = {"image": image / 255 if feed.pixels == "unit" else image}
    if "boxes" in feed.targets:
        padding = 0 if feed.ragged else PADDING_ROWS
        rows = np.pad(given_boxes(probe, settings), [(0, padding), (0, 0)], constant_values=-1)
        labels = np.pad(settings.labels.given, (0, padding), constant_values=-1)
        parts["boxes"] = rows
        parts["labels"] = labels.astype(np.float32 if feed.layout == "keras_cv" else np.int32)
    if "mask" in feed.targets:
        mask = settings.mask_ids.given.astype(np.int32).take(probe.object_map)
        parts["mask"] = mask if feed.flat_mask else mask[..., None]
    if feed.batched:
        parts = {key: np.broadcast_to(v, (batch_size, *v.shape)) for key, v in parts.items()}
    tensors = {key: tf.constant(value) for key, value in parts.items()}
    if feed.layout not in ("keras", "keras_cv"):
        return tensors
    element = {"images": tensors["image"]}
    if "boxes" in tensors:
        pack = tf.RaggedTensor.from_tensor if feed.ragged else lambda tensor: tensor
        label_key = "labels" if feed.layout == "keras" else "classes"
        element["bounding_boxes"] = {
            "boxes": pack(tensors["boxes"]),
            label_key: pack(tensors["labels"]),
        }
    if "mask" in tensors:
        element["segmentation_masks"] = tensors["mask"]
    return element


def decode(element: Any, settings: Settings, roles: list[str]) -> list[Output]:
    """The samples in what the layer returned."""
    if isinstance(element, tuple) and len(element) == len(roles):
        tensors_only = not any(isinstance(part, Mapping) for part in element)
        element = dict(zip(roles, element, strict=True)) if tensors_only else element
    parts = {role: part.value for role, part in find_parts(element).items()}
    if "image" not in parts:
        raise UnreadableOutputError("no image was found in what it returned")
    parts.pop("label", None)
    try:
        samples = split_batch(parts, batched=parts["image"].shape.rank == 4)
    except ValueError as error:
        raise UnreadableOutputError(str(error)) from None
    if not samples:
        raise UnreadableOutputError("it returned an empty batch")
    return [_output(sample, settings) for sample in samples]


def _output(parts: dict[str, np.ndarray], settings: Settings) -> Output:
    image = np.atleast_3d(parts["image"])
    if image.shape[0] in (1, 3) and image.shape[2] > 4:
        image = np.moveaxis(image, 0, -1)
    if image.ndim != 3 or not image.size or image.dtype.kind in "OSU":
        raise UnreadableOutputError(f"the image came back as {image.dtype}{list(image.shape)}")
    raw, boxes, labels, mask = parts.get("boxes"), None, parts.get("labels"), parts.get("mask")
    if raw is not None:
        if raw.size and (raw.ndim != 2 or raw.shape[1] != 4):
            raise UnreadableOutputError(f"the boxes came back with the shape {list(raw.shape)}")
        raw = raw.reshape(-1, 4)
        boxes = to_xyxy(raw, settings.output_box_format, image.shape[0], image.shape[1])
    if labels is not None:
        if labels.dtype.kind in "OSU" or labels.size != len(np.atleast_1d(labels)):
            raise UnreadableOutputError(
                f"the labels came back as {labels.dtype}{list(labels.shape)}, not one id per box"
            )
        labels = labels.reshape(-1).astype(np.float64)
    if mask is not None:
        if mask.squeeze().ndim != 2:
            raise UnreadableOutputError(
                f"the mask came back with the shape {list(mask.shape)}, not one id per pixel"
            )
        mask = _widened(mask.squeeze())
    return Output(image, raw, boxes, labels, mask)


def _widened(values: np.ndarray) -> np.ndarray:
    """NumPy is slow in half precision, and would round the ids that it compares with."""
    return values.astype(np.float32) if values.itemsize < 4 else values
