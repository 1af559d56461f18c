"""One image with its annotations, as NumPy arrays."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from explorer.base.errors import ExplorerError
from explorer.data import bounds, fields
from explorer.data.kinds import COLUMN_KINDS, KINDS, PLANE_KINDS, check_plane_names, held_by


class Provenance(NamedTuple):
    """What a dataset knows of one of its samples, beyond the arrays."""

    mask_classes: Mapping[int, str] = {}
    # An upright JPEG and the image that it gave, for previews of reduced-scale decoding.
    jpeg: bytes = b""
    decoded: np.ndarray | None = None
    classes: Sequence[str] = ()
    split: str | None = None
    has_located_labels: bool = False  # some sample has boxes, masks, points, maps or pairs


@dataclass(eq=False, repr=False)
class Sample:
    """An image and what is known about it. Lists and tensors of any dtype are converted.

    image: HxWx3 (or HxWx1), 0-255 unless normalised. boxes: Nx4 float32 xyxy, in pixels.
    labels: N int32. flags: N booleans by name. mask: HxW int32.
    label: the whole image's class; or a float; or float32 with a 0 or 1 for each class.
    keypoints: NxKx3 float32, as x, y, visibility. flip_pairs: those that a mirror exchanges.
    corners: Nx4x2 float32. object_masks: NxHxW bool. Objects without boxes get their bounds.
    maps: float32 HxW or HxWxC by name, such as depth.
    paired: images by name, of the image's size or a whole multiple.
    flow: HxWx2 float32, as (dx, dy) in pixels.
    value_range: (low, high). With it the image keeps its channels, dtype and values.
    ignore_id: the mask id for padding, as the dataset decided it.
    soft_label: class weights, which MixUp and CutMix give.
    views: further results of one pipeline, by name. provenance: filled in by a dataset.
    draws: of a pipeline's result, the values that each step drew, by its key.
    """

    image: np.ndarray
    _: KW_ONLY
    boxes: np.ndarray = None  # type: ignore[assignment]
    labels: np.ndarray = None  # type: ignore[assignment]
    flags: dict[str, np.ndarray] = None  # type: ignore[assignment]
    mask: np.ndarray | None = None
    label: Any = None
    keypoints: np.ndarray | None = None
    flip_pairs: list[tuple[int, int]] | None = None
    corners: np.ndarray | None = None
    object_masks: np.ndarray | None = None
    maps: dict[str, np.ndarray] = field(default_factory=dict)
    paired: dict[str, np.ndarray] = field(default_factory=dict)
    flow: np.ndarray | None = None
    value_range: tuple[float, float] | None = None
    views: dict[str, Any] = field(default_factory=dict)
    name: str = ""
    index: int = 0
    ignore_id: int = 255
    soft_label: np.ndarray | None = None
    draws: dict[str, dict[str, Any]] = field(default_factory=dict)
    provenance: Provenance = Provenance()  # noqa: RUF009

    def __post_init__(self) -> None:
        try:
            self._check_image_and_mask()
            self._check_kinds()
            self._check_objects()
            if self.label is not None:
                self.label = fields.label(self.label)
        except ExplorerError as error:
            raise ExplorerError(f"Sample {self.name or self.index!r}: {error}") from error.__cause__

    def __repr__(self) -> str:
        parts = [f"image {self.image.dtype}{list(self.image.shape)}", f"{len(self.boxes)} boxes"]
        parts += [name for name in ("mask", "object_masks") if getattr(self, name) is not None]
        parts += [name.rpartition("/")[2] for name in held_by(self, KINDS)]
        if self.label is not None:
            parts.append(f"label {self.label}")
        return f"<Sample {self.index} {self.name!r}: {', '.join(parts)}>"

    def _repr_html_(self) -> str:
        from explorer.drawing.notebook import sample_html

        return sample_html(self)

    def _check_image_and_mask(self) -> None:
        if has_range := self.value_range is not None:
            self.value_range = fields.value_range(self.value_range)
        self.image = fields.image("image", self.image, keeps_channels=has_range)
        size = self.image.shape[:2]
        if self.mask is not None:
            self.mask = fields.mask(self.mask, size)

    def _check_kinds(self) -> None:
        canvas = fields.Canvas(self.image.shape[:2], self.value_range is not None)
        given = {name: value for name in KINDS if (value := getattr(self, name)) is not None}
        check_plane_names({n: given[n] for n in PLANE_KINDS if n in given}, self.flags or ())
        for name, kind in KINDS.items():
            if kind.is_named:
                parts = given.get(name, {}).items()
                checked = {key: kind.check(f"{name}[{key!r}]", part, canvas) for key, part in parts}
                setattr(self, name, checked)
            elif name in given:
                setattr(self, name, kind.check(name, given[name], canvas))

    def _check_objects(self) -> None:
        if self.flip_pairs is not None:
            count = None if self.keypoints is None else self.keypoints.shape[1]
            self.flip_pairs = fields.flip_pairs(self.flip_pairs, count)
        if self.object_masks is not None:
            self.object_masks = fields.object_masks(self.object_masks, self.image.shape[:2])
        self.boxes = fields.boxes(self._bounds() if self.boxes is None else self.boxes)
        for name in (*COLUMN_KINDS, "object_masks"):
            if (rows := getattr(self, name)) is not None and len(rows) != len(self.boxes):
                raise ExplorerError(
                    f"{name} has {len(rows)} objects for {len(self.boxes)} boxes. Give one per box."
                )
        labels = np.zeros(len(self.boxes), np.int32) if self.labels is None else self.labels
        self.labels = self._per_box("labels", fields.ids("labels", labels))
        self.flags = {
            name: self._per_box(f"flags[{name!r}]", np.asarray(values, bool))
            for name, values in (self.flags or {}).items()
        }

    def _bounds(self) -> np.ndarray:
        if self.object_masks is not None:
            return bounds.of_masks(self.object_masks)
        if self.corners is not None:
            height, width = self.image.shape[:2]
            return bounds.of_corners(self.corners).clip(0, [width, height] * 2)
        return np.zeros((0, 4)) if self.keypoints is None else bounds.of_keypoints(self.keypoints)

    def _per_box(self, what: str, values: np.ndarray) -> np.ndarray:
        if values.size != len(self.boxes):
            raise ExplorerError(
                f"{what} has {values.size} values for {len(self.boxes)} boxes. Give one per box."
            )
        return values.reshape(-1)
