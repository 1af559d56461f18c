"""One image with its annotations, as NumPy arrays."""

from __future__ import annotations

from dataclasses import KW_ONLY, dataclass, field
from typing import Any

import numpy as np

from explorer.base.errors import ExplorerError


@dataclass(eq=False, repr=False)
class Sample:
    """An image and what is known about it. Lists and tensors of any dtype are converted.

    image: HxWx3 (or HxWx1), 0-255 unless normalised. boxes: Nx4 float32 xyxy, in pixels.
    labels: N int32. flags: N booleans by name. mask: HxW int32. label: the whole image's class.
    ignore_id: the mask id for padding, as the dataset decided it.
    soft_label: class weights, which MixUp and CutMix give.
    """

    image: np.ndarray
    _: KW_ONLY
    boxes: np.ndarray = None  # type: ignore[assignment]
    labels: np.ndarray = None  # type: ignore[assignment]
    flags: dict[str, np.ndarray] = None  # type: ignore[assignment]
    mask: np.ndarray | None = None
    label: int | None = None
    name: str = ""
    index: int = 0
    ignore_id: int = 255
    soft_label: np.ndarray | None = None
    # The JPEG behind `image` and its EXIF orientation, for previews of reduced-scale decoding.
    _jpeg: tuple[bytes, int] | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        self.image = self._checked_image()
        self.boxes = self._checked_boxes()
        count = len(self.boxes)
        labels = np.zeros(count, np.int32) if self.labels is None else self.labels
        self.labels = self._per_box("labels", self._ids("labels", labels))
        self.flags = {
            name: self._per_box(f"flags[{name!r}]", np.asarray(values, bool))
            for name, values in (self.flags or {}).items()
        }
        if self.mask is not None:
            self.mask = self._checked_mask()
        if self.label is not None:
            label = self._ids("label", self.label)
            if label.size != 1:
                raise self._error(f"label has shape {label.shape}. Give one class number.")
            self.label = int(label.item())

    def __repr__(self) -> str:
        parts = [f"image {self.image.dtype}{list(self.image.shape)}", f"{len(self.boxes)} boxes"]
        if self.mask is not None:
            parts.append("mask")
        if self.label is not None:
            parts.append(f"label {self.label}")
        return f"<Sample {self.index} {self.name!r}: {', '.join(parts)}>"

    def _repr_html_(self) -> str:
        from explorer.drawing.notebook import sample_html

        return sample_html(self)

    def _error(self, message: str) -> ExplorerError:
        return ExplorerError(f"Sample {self.name or self.index!r}: {message}")

    def _numbers(self, what: str, values: Any) -> np.ndarray:
        try:
            array = np.asarray(values)
        except ValueError as error:
            raise self._error(f"{what} has rows of unequal length. Give an array.") from error
        if array.dtype.kind not in "biuf" and array.dtype.name != "bfloat16":
            raise self._error(f"{what} holds {array.dtype} values. Give an array of numbers.")
        return array

    def _ids(self, what: str, values: Any) -> np.ndarray:
        array = self._numbers(what, values)
        with np.errstate(invalid="ignore"):
            ids = array.astype(np.int32, copy=False)
        if ids is not array and not np.array_equal(ids, array):
            wrong = array[ids != array].flat[0]
            raise self._error(f"{what} holds {wrong}. Ids must be whole numbers that fit int32.")
        return ids

    def _per_box(self, what: str, values: np.ndarray) -> np.ndarray:
        if values.size != len(self.boxes):
            raise self._error(
                f"{what} has {values.size} values for {len(self.boxes)} boxes. Give one per box."
            )
        return values.reshape(-1)

    def _checked_image(self) -> np.ndarray:
        image = self._numbers("image", self.image)
        if image.ndim == 2:
            image = np.repeat(image[..., None], 3, axis=2)
        if image.ndim != 3 or image.shape[2] not in (1, 3, 4) or image.size == 0:
            raise self._error(f"image has shape {image.shape}. Give height x width x 3.")
        return image[..., :3] if image.shape[2] == 4 else image

    def _checked_boxes(self) -> np.ndarray:
        boxes = self._numbers("boxes", [] if self.boxes is None else self.boxes)
        if boxes.size and (boxes.ndim != 2 or boxes.shape[1] != 4):
            raise self._error(f"boxes has shape {boxes.shape}. Give N rows of x0, y0, x1, y1.")
        return boxes.astype(np.float32).reshape(-1, 4)

    def _checked_mask(self) -> np.ndarray:
        mask = self._ids("mask", self.mask)
        if mask.ndim == 3 and mask.shape[2] == 1:
            mask = mask[..., 0]
        if mask.shape != self.image.shape[:2]:
            raise self._error(
                f"mask has shape {mask.shape} but the image is {self.image.shape[:2]}. "
                "Give one id per pixel."
            )
        return mask
