"""The list of kinds, and the scene that they make of a sample."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from ..core.numbers import as_ids, float64
from ..core.pixels import LazyPixels
from ..core.scene import ColumnKind, Facts, LoaderRequest, PlaneKind, SampleDict, Scene
from ..core.settings import read_settings
from ..core.view import start_view
from .boxes import Boxes
from .classes import Flags, Labels
from .image import Image
from .mask import Mask

PLANE_KINDS: tuple[type[PlaneKind], ...] = (Image, Mask)
# By their keys in a sample. Each measures the objects after those before it.
COLUMN_KINDS: dict[str, type[ColumnKind]] = {"boxes": Boxes, "labels": Labels, "flags": Flags}


def sample_size(sample: SampleDict) -> tf.Tensor:
    """int32 height and width; a constant where the image's shape is."""
    if sample.get("image") is None or isinstance(sample["image"], LazyPixels):
        return tf.cast(sample["size"], tf.int32)
    image = tf.convert_to_tensor(sample["image"])
    known = image.shape[:2]
    return tf.constant(known.as_list()) if known.is_fully_defined() else tf.shape(image)[:2]


def open_scene(
    sample: SampleDict, config: Mapping[str, Any], class_count: int = 0, **known: Any
) -> Scene:
    """`known` is what holds for the data unless the sample says otherwise, such as `ignore_id`.

    With `class_count` the sample also gets a soft label.
    """
    sample = {**known, **sample}
    request = sample.get("request") or LoaderRequest({}, {})
    settings = read_settings({**config, **request.overrides})
    size = sample_size(sample)
    planes = {n: p for kind in PLANE_KINDS for n, p in kind.open(sample, settings, size).items()}
    columns = {name: kind.open(sample, settings) for name, kind in COLUMN_KINDS.items()}
    label = None if sample.get("label") is None else as_ids(sample["label"])
    soft_label = None
    if class_count and label is not None:
        soft_label = tf.one_hot(label, sample.get("class_count", class_count))
    facts = Facts(
        settings=settings,
        name=sample.get("name", ""),
        source_size=float64(size),
        matrix=float64([[1, 0, 0], [0, 1, 0], [0, 0, 1]]),
        label=label,
        soft_label=soft_label,
        request=request,
    )
    present = {name: column for name, column in columns.items() if column is not None}
    return Scene(start_view(facts.source_size), planes, present, facts)
