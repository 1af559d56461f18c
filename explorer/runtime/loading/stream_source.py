"""A source that the user brings: a tf.data.Dataset of decoded samples."""

from __future__ import annotations

from collections.abc import Mapping
from functools import partial
from typing import Any

import tensorflow as tf

from ..core.pixels import LazyPixels, offer_blank
from ..core.scene import SampleDict
from ..targets.box_formats import to_xyxy
from ..targets.opening import COLUMN_KINDS
from .options import Options, evens_out_shards, given_facts, shard_sizes, warn_unused
from .source import DECODED_SHUFFLE_BUFFER, Row, Source, shuffle_in_buffer

SAMPLE_KEYS = (
    *("image", "mask", "maps", "paired", *COLUMN_KINDS),
    *("flip_pairs", "value_range", "label", "name", "index"),
)


def as_row(position: tf.Tensor, element: Any, options: Options) -> Row:
    """From a dict, a bare image, or a pair of an image and its label or mask."""
    if isinstance(element, tuple) and len(element) == 2 and all(map(tf.is_tensor, element)):
        element = {
            "image": element[0],
            "label" if element[1].shape.rank == 0 else "mask": element[1],
        }
    elif tf.is_tensor(element):
        element = {"image": element}
    if not isinstance(element, Mapping) or "image" not in element:
        raise ValueError(
            f"The source's elements have no 'image'. Map them to dicts of {SAMPLE_KEYS}."
        )
    if element["image"].shape.rank not in (None, 2, 3):
        raise ValueError(
            f"The source's images have shape {element['image'].shape}. Give decoded, single "
            "images, height x width x channels; unbatch() a batched source."
        )
    row = tf.nest.map_structure(
        lambda part: part.to_tensor() if isinstance(part, tf.RaggedTensor) else part,
        {key: element[key] for key in SAMPLE_KEYS if key in element},
    )
    if "boxes" in row:
        size = tf.shape(row["image"])[:2]
        row["boxes"] = to_xyxy(tf.reshape(row["boxes"], [-1, 4]), options.source_box_format, size)
    return {"index": position, **row, "valid": True}


def even_out(rows: tf.data.Dataset, workers: int) -> tf.data.Dataset:
    """Adds marked repeats up to a multiple of `workers`, without knowing the length."""
    repeats = rows.take(1).repeat(workers - 1).map(lambda row: {**row, "valid": False})
    numbered = rows.map(lambda row: (tf.constant(-1, tf.int64), row)).concatenate(
        repeats.enumerate()
    )

    def is_needed(position: tf.Tensor, pair: tuple[tf.Tensor, Row]) -> tf.Tensor:
        length = position - pair[0]
        return (pair[0] < 0) | (pair[0] < -length % workers)

    return numbered.enumerate().take_while(is_needed).map(lambda _, pair: pair[1])


def blank_like(spec: Row, size: tf.Tensor) -> SampleDict:
    """A row of this spec with no objects, and with pixels that cost nothing until asked for."""

    def blank(name: str, part: tf.TensorSpec) -> tf.Tensor | LazyPixels:
        shape = [length or 0 for length in part.shape] if part.shape else []
        if name in ("image", "paired"):
            return offer_blank(shape[2] if shape[2:] and shape[2] not in (0, 1, 4) else 3, tf.uint8)
        if name in ("mask", "maps"):
            return offer_blank(1, tf.int32)
        return tf.zeros([0, *shape[1:]] if name in COLUMN_KINDS else shape, part.dtype)

    sample = {name: tf.nest.map_structure(partial(blank, name), spec[name]) for name in spec}
    if "object_masks" in sample:
        sample["object_masks"] = tf.zeros([0, size[0], size[1]], tf.bool)
    return {**sample, "size": size}


def stream_source(samples: tf.data.Dataset, options: Options) -> Source:
    if options.split not in (None, "all"):
        raise ValueError("A tf.data.Dataset has no splits. Leave split out, and pass that part.")
    warn_unused(options, "a tf.data.Dataset has no files", "root", "fast_jpeg", "skip_errors")
    total = int(samples.cardinality())
    rows = samples.enumerate().map(lambda position, element: as_row(position, element, options))
    first_rows = rows.take(8)
    if evens_out_shards(options):
        rows = even_out(rows, options.num_shards)
    if options.num_shards > 1:
        rows = rows.shard(options.num_shards, options.shard_index)
    if options.cache not in (None, "memory"):
        raise ValueError(
            "A disk cache could not tell when your dataset changes. Use cache='memory', or call "
            "cache(path) on the source yourself."
        )
    if options.cache:
        rows = rows.cache()
    return Source(
        length=shard_sizes(total, options)[1] if total >= 0 else None,
        rows=lambda epoch: shuffle_in_buffer(rows, DECODED_SHUFFLE_BUFFER, epoch, options),
        open=lambda row: {**row, **given_facts(options)},
        blank=lambda size: {**blank_like(rows.element_spec, size), **given_facts(options)},
        examples=lambda: [
            (*row["image"].shape[:2], f"sample {row['index']}") for row in first_rows
        ],
    )
