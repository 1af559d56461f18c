"""Finds out before training whether samples will come out in sizes that can share a batch."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from ..core.pixels import LazyPixels
from ..core.scene import Pool, SampleDict
from ..targets.opening import COLUMN_KINDS
from .options import Options, overrides_of
from .source import Source

Augment = Callable[..., dict[str, Any]]
SIZE_TRIALS = 256


def describe_unequal_sizes(names: Mapping[tuple[int, ...], str]) -> str:
    first, second, *_ = (f"{size[0]}x{size[1]} ({name})" for size, name in names.items())
    return (
        f"Images come out in unequal sizes, such as {first} and {second}, and cannot share a "
        "batch. Add a Resize or Crop step as the last geometry step, or use pad_batch or "
        "batch_size=1."
    )


def add_object(sample: SampleDict, size: tf.Tensor) -> dict[str, Any]:
    """Returns the sample's empty columns, each with one row added."""

    def add_row(column: Any) -> Any:
        if isinstance(column, Mapping):
            return {name: add_row(part) for name, part in column.items()}
        if isinstance(column, LazyPixels):
            return column
        return tf.zeros(tf.concat([[1], tf.shape(column)[1:]], 0), column.dtype)

    columns = {name: add_row(sample[name]) for name in COLUMN_KINDS if name in sample}
    return {**columns, "boxes": whole_box(size)}


def whole_box(size: tf.Tensor) -> tf.Tensor:
    """Returns a box over the whole image, since some steps crop only where there is an object."""
    return tf.pad(size[None, ::-1], [[0, 0], [2, 0]])


def trace_geometry(augment: Augment, source: Source, options: Options) -> Any:
    """Returns a function from a size and a trial's number to the `geometry` that the recipe gives.

    It runs on a blank sample, and computes no pixels.
    """

    def geometry(size: tf.Tensor, trial: tf.Tensor) -> dict[str, tf.Tensor]:
        overrides = {**overrides_of(options), "geometry": True, "logs": False}
        sample = {**source.blank(size), "index": trial, "name": "", "overrides": overrides}
        if "boxes" in sample:
            sample |= add_object(sample, size)
        sample |= {"tile": 0, "pool": Pool(trial * 0, trial * 0 + 1, lambda _: sample)}
        keys = {"seed": options.seed, "epoch": options.first_epoch, "index": trial}
        found = augment(sample, **keys, training=options.training)["geometry"]
        return {name: found[name] for name in ("size", "tile_count") if name in found}

    # Unlike tf.function, this leaves out the checks on pixels, which would have them computed.
    specs = [tf.TensorSpec([2], tf.int32), tf.TensorSpec([], tf.int64)]
    return tf.compat.v1.wrap_function(geometry, specs)


def check_sizes_agree(augment: Augment, source: Source, options: Options) -> None:
    traced = trace_geometry(augment, source, options)
    examples = source.examples()
    trials = max(SIZE_TRIALS * options.training, len(examples)) if examples else 0
    seen: dict[tuple[int, ...], str] = {}
    for trial in range(trials):
        *size, name = examples[trial % len(examples)]
        found = traced(tf.constant(size, tf.int32), tf.constant(trial, tf.int64))["size"]
        seen.setdefault(tuple(found.numpy()), name)
        if len(seen) > 1:
            raise ValueError(describe_unequal_sizes(seen))
