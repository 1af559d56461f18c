"""Lists the kinds of target, and makes a scene of a sample."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from ..core.numbers import as_ids, float64
from ..core.objects import PRESENCE, Presence
from ..core.pixels import LazyPixels
from ..core.scene import Column, ColumnKind, Facts, Plane, PlaneKind, SampleDict, Scene
from ..core.settings import Settings, read_settings
from ..core.view import start_view
from .boxes import Boxes
from .classes import Flags, Labels
from .corners import Corners
from .flow import Flow
from .image import Image
from .keypoints import Keypoints
from .maps import Map
from .mask import Mask
from .object_masks import ObjectMasks, Regions, split_into_regions


class KeptFields(ColumnKind):
    """The user's own fields with a row for each object, by name. No step changes them."""

    @classmethod
    def open(cls, sample: SampleDict, settings: Settings) -> Column | None:
        return Column(cls(), dict(sample["kept"])) if sample.get("kept") else None


# Both tables go by the kinds' keys in a sample.
PLANE_KINDS: dict[str, type[PlaneKind]] = {
    "image": Image,  # which also opens the images that are paired with it
    "mask": Mask,
    "maps": Map,
    "flow": Flow,
    "object_masks": Regions,
}
# The order matters: a later kind gives the objects' outlines more exactly than an earlier one.
COLUMN_KINDS: dict[str, type[ColumnKind]] = {
    "boxes": Boxes,
    "labels": Labels,
    "flags": Flags,
    "keypoints": Keypoints,
    "corners": Corners,
    "object_masks": ObjectMasks,
    "kept": KeptFields,
}


def sample_size(sample: SampleDict) -> tf.Tensor:
    """Returns the int32 height and width, as a constant if the image's shape is known."""
    if sample.get("image") is None or isinstance(sample["image"], LazyPixels):
        return tf.cast(sample["size"], tf.int32)
    image = tf.convert_to_tensor(sample["image"])
    known = image.shape[:2]
    return tf.constant(known.as_list()) if known.is_fully_defined() else tf.shape(image)[:2]


def open_columns(sample: SampleDict, settings: Settings) -> dict[str, Column]:
    if sample.get("boxes") is None:
        outlines = (kind.outline(sample) for kind in reversed(COLUMN_KINDS.values()))
        sample = {**sample, "boxes": next((boxes for boxes in outlines if boxes is not None), None)}
    if sample["boxes"] is None:
        return {}
    opened = {name: kind.open(sample, settings) for name, kind in COLUMN_KINDS.items()}
    columns = {name: column for name, column in opened.items() if column is not None}
    # A negative label marks a padding row, as in a sample that was taken from a batch.
    return {**columns, PRESENCE: Column(Presence(), columns["labels"].values >= 0)}


def open_label(sample: SampleDict, class_count: int) -> tuple[tf.Tensor | None, tf.Tensor | None]:
    """Returns the image's label and its soft label. Regression targets and weights stay floats."""
    if sample.get("label") is None:
        return None, None
    label = tf.convert_to_tensor(sample["label"])
    is_class = label.shape.rank in (0, None) and (class_count > 1 or not label.dtype.is_floating)
    if not is_class:
        label = tf.cast(label, tf.float32) if label.dtype.is_floating else as_ids(label)
        return label, tf.cast(label, tf.float32) if class_count else None
    count = sample.get("class_count", class_count)
    return as_ids(label), tf.one_hot(as_ids(label), count) if class_count else None


def open_scene(
    sample: SampleDict, config: Mapping[str, Any], class_count: int = 0, **known: Any
) -> Scene:
    """Makes a scene of a sample.

    `known` has defaults for the sample's entries, such as the data's `ignore_id`. With
    `class_count`, or with `soft_classes` in the sample, the scene also gets a soft label.
    """
    sample = split_into_regions({**known, **sample})
    # The loader passes the arguments of make_dataset that change CONFIG.
    settings = read_settings({**config, **sample.get("overrides", {})})
    if settings.ignore_id is None:
        settings = settings._replace(ignore_id=sample.get("ignore_id", 255))
    size = sample_size(sample)
    planes: dict[str, Plane] = {}
    for kind in PLANE_KINDS.values():
        planes |= kind.open(sample, settings, size)
    columns = open_columns(sample, settings)
    label, soft_label = open_label(sample, class_count or sample.get("soft_classes", 0))
    facts = Facts(
        settings=settings,
        name=sample.get("name", ""),
        first_view=start_view(float64(size)),
        matrix=float64([[1, 0, 0], [0, 1, 0], [0, 0, 1]]),
        label=label,
        soft_label=soft_label,
        is_for_loader="overrides" in sample,
        training=sample.get("training", True),
        reopen=lambda other: open_scene(other, config, class_count, **known),
        index=sample.get("index", 0),
        has_located_labels=sample.get("has_located_labels", bool(columns) or len(planes) > 1),
    )
    if "tile" in sample:
        tile = tf.cast(sample["tile"], tf.int64)
        facts = facts._replace(tile=tile, tile_count=tf.ones_like(tile))
    return Scene(facts.first_view, planes, columns, facts)
