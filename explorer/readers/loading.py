"""`load`: from whatever the user has to a `Dataset`."""

from __future__ import annotations

import gc
import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from explorer.base.errors import ExplorerError
from explorer.base.files import PathLike
from explorer.data.dataset import Dataset
from explorer.readers.detect import read_files
from explorer.readers.draft.options import LoadOptions
from explorer.readers.memory.samples import read_samples
from explorer.readers.ranking import warn_if_implausible


def load(
    source: Any,
    format: str | None = None,
    split: str | None = None,
    box_format: str | None = None,
    *,
    images: PathLike | None = None,
    masks: PathLike | bool | None = None,
    **settings: Any,
) -> Dataset:
    """Opens a folder, an annotation file, a glob, a list of `Sample`, a `tf.data.Dataset` or
    "tfds:NAME". Faults go to `data.problems` and decisions to `data.notes`.

    Whatever is left out is worked out from the data.

    format: coco, voc, yolo, labelme, csv, tfrecord, cityscapes, oxford_pets, image_mask_pairs,
        class_folders or images.
    split: only this split; samples keep their index in the whole.
    box_format: how to read each box's four numbers.
    images, masks: a folder or a glob. `masks=False` gives no masks.
    classes: names by position, or a file of them.
    mask_classes: names by position, a dict from ids or RGB colours to names, or a file.
    mask_kind: "class" or "instance". mask_255: "foreground", "ignore" or "class".
    voc_offset: subtract 1 from "none" of the coordinates, from the "minima" or from "all".
    white_level: the 16-bit value that becomes 255. decimal: "." or ",", for CSV files.
    limit, feature, layout: for a `tf.data.Dataset` or TFDS only.
    """
    settings = {name: value for name, value in settings.items() if value is not None}
    if _is_tensorflow_source(source):
        from explorer.readers.memory.tf_dataset import look_into

        LoadOptions(box_format=box_format)
        data = look_into(source, box_format=box_format, split=split, masks=masks, **settings)
    elif isinstance(source, str | os.PathLike):
        options = LoadOptions.of(
            format=format, box_format=box_format, images=images, masks=masks, **settings
        )
        with _collector_paused():
            data = _only(read_files(source, options), split)
    elif isinstance(source, Iterable) and not isinstance(source, bytes | Mapping):
        data = _only(read_samples(source, box_format=box_format, masks=masks, **settings), split)
    else:
        raise ExplorerError(
            f"Cannot load a {type(source).__name__}. Give a folder, an annotation file, a glob, "
            'a list of ex.Sample, a tf.data.Dataset or "tfds:NAME".'
        )
    warn_if_implausible(data)
    return data


def as_dataset(data: Any) -> Dataset:
    dataset = data if isinstance(data, Dataset) else load(data)
    if not len(dataset):
        raise ExplorerError("The data has no samples. Load some, or widen the filter.")
    return dataset


def _only(data: Dataset, split: str | None) -> Dataset:
    return data if split is None else data.filter(split=split)


def _is_tensorflow_source(source: Any) -> bool:
    if isinstance(source, str):
        return source.startswith("tfds:")
    tensorflow = sys.modules.get("tensorflow")
    return tensorflow is not None and isinstance(source, tensorflow.data.Dataset)


@contextmanager
def _collector_paused() -> Iterator[None]:
    """The cycle collector would walk millions of new objects again and again, to free none."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
