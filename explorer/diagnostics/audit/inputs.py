"""The form in which the function gets a probe: structure, dtypes, shapes, formats and ids."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from explorer.base.quiet import tf
from explorer.data.box_formats import from_xyxy
from explorer.diagnostics.audit.probes import OBJECTS, Probe
from explorer.readers.memory.pixel_range import PixelRange

PIXELS = {
    "uint8": PixelRange(1, 0, "0-255"),
    "float32": PixelRange(1, 0, "0-255"),
    "unit": PixelRange(255, 0, "0-1"),
    "signed": PixelRange(127.5, 127.5, "-1 to 1"),
}
TARGETS = ("boxes", "mask", "keypoints")
KEYPOINT_FORMATS = ("xy", "rel_xy", "yx", "rel_yx")


class Ids(NamedTuple):
    """The id of each probe object, going in and as it should come out."""

    given: np.ndarray
    expected: np.ndarray

    @classmethod
    def of(cls, table: Mapping[int, int], *, background: bool = False) -> Ids:
        """Picks ids from the whole range, since the highest are the first to be rounded."""
        pairs, first = sorted(table.items()), int(background)
        picks = np.rint(np.linspace(first, len(pairs) - 1, OBJECTS)).astype(int)
        return cls(*np.array(pairs[:first] + [pairs[pick] for pick in picks]).T)


@dataclass(frozen=True, eq=False)
class Slot:
    """One tensor of the element that the function gets.

    `shape` is that of one sample, where "H" and "W" stand for the image's sides and "N" for the
    number of objects. The role "cycled" is for a tensor that takes the user's own values in turn,
    and the role "" for one that is filled with them. A batch's "label" has two classes as `values`.
    """

    role: str
    dtype: str
    shape: tuple[int | str, ...]
    spec: Any = None  # the user's own, which says what is known at tracing
    ragged_rank: int = 0
    values: Any = None  # the user's own, for a tensor that is not checked
    is_one_hot: bool = False  # of a mask


@dataclass(frozen=True, eq=False)
class InputFormat:
    """One way of calling the function."""

    layout: str  # its name in the report
    slots: Any  # an element, with a Slot for each tensor
    targets: tuple[str, ...]  # those that are checked
    labels: Ids
    mask_ids: Ids  # the background comes first
    ignore_id: int
    box_format: str
    output_box_format: str | None
    keypoint_format: str
    flip_pairs: tuple[tuple[int, int], ...] | None
    keypoints: tuple[int, int]  # how many an object has, and the numbers in each
    pixels: PixelRange = PIXELS["uint8"]
    batch: int = 0  # the batch size, or 0 for single samples
    samples_differ: bool = False  # each sample of a batch is mirrored in its own way
    blank_others: bool = False  # and all but the first show nothing
    objects: tuple[int, ...] = tuple(range(OBJECTS))  # the object in each row; -1 is padding
    padding: tuple[float, float] = (-1, -1)  # in the boxes and in the labels
    static: bool = False  # the image's size is known at tracing
    eager: bool = False  # called on NumPy arrays, outside tf.data

    def slot(self, role: str) -> Slot | None:
        held = (slot for slot in tf.nest.flatten(self.slots) if slot)
        return next((slot for slot in held if role in slot.role.split("+")), None)

    def with_slot(self, role: str, **changes: Any) -> InputFormat:
        old = self.slot(role)
        change = lambda slot: replace(slot, **changes) if old and slot is old else slot  # noqa: E731
        return replace(self, slots=tf.nest.map_structure(change, self.slots))

    def with_pixels(self, name: str) -> InputFormat:
        dtype = "uint8" if name == "uint8" else "float32"
        return replace(self.with_slot("image", dtype=dtype), pixels=PIXELS[name])

    def __str__(self) -> str:
        image = self.slot("image")
        assert image is not None
        words = {
            "boxes": f"{'padded ' if -1 in self.objects else ''}boxes ({self.box_format})",
            "mask": "a mask",
            "keypoints": f"keypoints ({self.keypoint_format})",
        }
        parts = [f"{image.dtype} pixels ({self.pixels.reading})", *map(words.get, self.targets)]
        how = " as NumPy arrays" if self.eager else ""
        if self.batch:
            how += " in batches"
        return f"{self.layout}{how}, with {', '.join(map(str, parts))}"


def array_for(slot: Slot, probe: Probe, inputs: InputFormat) -> np.ndarray:
    """Returns the slot's array for one sample of this probe."""
    (height, width), objects = probe.size_hw, np.array(inputs.objects)
    sizes = {"H": height, "W": width, "N": len(objects), "count": int((objects >= 0).sum())}
    shape = [sizes[side] if isinstance(side, str) else side for side in slot.shape]
    if slot.role == "image":
        values = _pixels(probe, inputs, slot)
    elif slot.role == "mask":
        values = inputs.mask_ids.given.astype(slot.dtype).take(probe.object_map)
        if slot.is_one_hot:
            values = values[..., None] == np.arange(shape[-1])
        elif slot.shape[-1] != "W":
            values = np.broadcast_to(values[..., None], shape)
    elif slot.role == "keypoints":
        points = probe.keypoints(inputs.keypoints[0])
        points = points / (width, height) if "rel" in inputs.keypoint_format else points
        points = points[..., ::-1] if "yx" in inputs.keypoint_format else points
        values = np.dstack([points, np.full(points.shape[:2], 2)])[
            objects, :, : inputs.keypoints[1]
        ]
        values[objects < 0] = 0
    elif {"boxes", "labels"} & set(slot.role.split("+")):
        boxes = from_xyxy(probe.boxes, inputs.box_format, height, width)[objects]
        columns = {"boxes": boxes, "labels": inputs.labels.given[objects, None]}
        boxes[objects < 0], columns["labels"][objects < 0] = inputs.padding
        values = np.hstack([columns[name] for name in slot.role.split("+")])
    elif slot.role == "size":
        return np.array([sizes.get(side, side) for side in slot.values], slot.dtype).reshape(shape)
    else:
        own = 1 if slot.values is None else slot.values
        return np.resize(np.asarray(own, object if slot.dtype == "string" else slot.dtype), shape)
    if slot.dtype == "string":
        return np.array(tf.io.encode_png(values).numpy(), object)
    if values.dtype.kind == "f" and "float" not in slot.dtype:
        values = np.rint(values)
    # A slot without N takes the first object alone.
    return (
        values.reshape(-1)[: np.prod(shape, dtype=int)]
        .reshape(shape)
        .astype(slot.dtype, copy=False)
    )


def _pixels(probe: Probe, inputs: InputFormat, slot: Slot) -> np.ndarray:
    image = probe.image
    if inputs.pixels[:2] != (1, 0):
        scale, offset = (np.float32(part) for part in inputs.pixels[:2])  # type: ignore[arg-type]
        image = (image - offset) / scale
    channels = next((side for side in slot.shape if isinstance(side, int)), 1)
    if channels != 3:
        image = image.mean(axis=2, keepdims=True).astype(image.dtype).repeat(channels, axis=2)
    return image if slot.shape[0] == "H" else np.moveaxis(image, 2, 0)


def known_shape(slot: Slot, inputs: InputFormat, actual: tuple[int, ...]) -> Any:
    """Returns as much of the slot's shape as tf.data would know while it traces."""
    if slot.spec is None:
        form = ("B", *slot.shape) if inputs.batch else slot.shape
        free = ("B", "N", "H", "W") if not inputs.static else () if inputs.batch else ("N",)
        unknown = [side in free for side in form]
    elif slot.spec.shape.rank is None:
        return tf.TensorShape(None)
    else:
        unknown = [side is None for side in slot.spec.shape]
    return tf.TensorShape([None if no else side for no, side in zip(unknown, actual, strict=True)])
