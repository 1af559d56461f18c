"""Calls an Albumentations `Compose`, which is known by its attributes and never imported."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

BOX_FORMATS = {
    "pascal_voc": "xyxy",
    "coco": "xywh",
    "yolo": "rel_center_xywh",
    "albumentations": "rel_xyxy",
}


def is_compose(thing: Any) -> bool:
    return callable(thing) and hasattr(thing, "transforms") and hasattr(thing, "processors")


class Composed:
    """A seeded copy of the first `count` transforms, as a function of a plain dict."""

    def __init__(self, compose: Any, count: int | None = None) -> None:
        self.compose = copy.deepcopy(compose)
        self.compose.transforms = self.compose.transforms[:count]
        if hasattr(compose, "set_random_seed"):  # older versions use the global generators
            self.compose.set_random_seed(0)
        self.boxes, self.points = (
            getattr(compose.processors.get(key), "params", None) for key in ("bboxes", "keypoints")
        )

    def declared(self) -> dict[str, Any]:
        """The arguments of `audit` that its parameters imply."""
        takes = {"mask": True, "boxes": self.boxes, "keypoints": self.points}
        targets = [target for target, parameters in takes.items() if parameters]
        box_format = BOX_FORMATS[self.boxes.format] if self.boxes else None
        order = self.points and ("yx" if self.points.format == "yx" else "xy")
        return {"targets": targets, "box_format": box_format, "keypoint_format": order}

    def __call__(self, sample: dict[str, np.ndarray]) -> dict[str, Any]:
        data: dict[str, Any] = {key: sample[key] for key in ("image", "mask") if key in sample}
        if self.boxes:
            labels = sample.get("labels", np.zeros(0))
            data["bboxes"] = np.column_stack([sample.get("boxes", np.zeros((0, 4))), labels])
            data.update(dict.fromkeys(self.boxes.label_fields or (), labels))
        if self.points:
            # It drops hidden points one by one, so each carries its own position.
            given = sample.get("keypoints", np.zeros((0, 3))).reshape(-1, 3)
            slots, width = np.arange(len(given)), len(self.points.format)
            data["keypoints"] = np.column_stack(
                [given[:, :2], np.ones((len(given), width - 2)), slots]
            )
            data.update(dict.fromkeys(self.points.label_fields or (), slots))
        result = self.compose(**data)
        returned = {key: result[key] for key in sample if key in ("image", "mask")}
        if "boxes" in sample:
            returned["boxes"] = np.array([row[:5] for row in result.get("bboxes", sample["boxes"])])
        if self.points and "keypoints" in sample:
            points = np.zeros_like(given)
            for row in result["keypoints"][::-1]:
                points[int(row[width])] = row[0], row[1], 2
            returned["keypoints"] = points.reshape(sample["keypoints"].shape)
        return returned
