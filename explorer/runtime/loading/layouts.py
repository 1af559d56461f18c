"""From stacked samples to the batch that a consumer expects."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import tensorflow as tf

from ..targets.opening import COLUMN_KINDS
from .options import TARGETS, Options


def pack_columns(sample: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Turns each column into one string, so that samples of any object count stack.

    Also gives the columns' specs, for `unpack_columns`.
    """
    columns = {name: sample[name] for name in COLUMN_KINDS if name in sample}
    specs = tf.nest.map_structure(tf.TensorSpec.from_tensor, columns)
    return {**sample, **tf.nest.map_structure(tf.io.serialize_tensor, columns)}, specs


def unpack_column(strings: tf.Tensor, spec: tf.TensorSpec, padding: int, options: Options) -> Any:
    """[B, N, ...]: ragged, or padded."""
    shape, most = [None, *spec.shape[1:]], options.settings.max_boxes
    rows = tf.map_fn(
        lambda string: tf.ensure_shape(tf.io.parse_tensor(string, spec.dtype), shape),
        strings,
        fn_output_signature=tf.RaggedTensorSpec(shape, spec.dtype, ragged_rank=0),
    )
    if options.ragged:
        return rows
    # At least one row: detection models fail on none.
    longest = most or tf.maximum(rows.bounding_shape(1), 1)
    dense = rows.to_tensor(tf.cast(padding, spec.dtype), shape=[rows.nrows(), longest, *shape[1:]])
    return tf.ensure_shape(dense, [strings.shape[0], most, *shape[1:]])


def unpack_columns(
    batch: dict[str, Any], specs: dict[str, Any], options: Options
) -> dict[str, Any]:
    def unpack(name: str) -> Any:
        padding = COLUMN_KINDS[name].padding
        return tf.nest.map_structure(
            lambda strings, spec: unpack_column(strings, spec, padding, options),
            batch[name],
            specs[name],
        )

    return {**batch, **{name: unpack(name) for name in specs}}


def fill_batch(batch: dict[str, Any], size: int) -> dict[str, Any]:
    """Fills a short batch with repeats of its own samples, marked false in `valid`."""
    count = tf.shape(batch["valid"])[0]

    def repeat() -> dict[str, Any]:
        full = tf.nest.map_structure(lambda part: tf.gather(part, tf.range(size) % count), batch)
        return {**full, "valid": full["valid"] & (tf.range(size) < count)}

    full = tf.cond(count < size, repeat, lambda: batch)
    return tf.nest.map_structure(lambda part: tf.ensure_shape(part, [size, *part.shape[1:]]), full)


def check_layout(options: Options) -> None:
    if options.layout != "dict" and (options.settings.geometry or options.flags):
        raise ValueError(
            f"The {options.layout} layout has no place for geometry or flags. Switch them off, "
            "or use layout='dict'."
        )


def choose_target(present: Sequence[str], target: str | None) -> str:
    # Mixed images need the mixed labels.
    natural = [name for name in present if name != "label" or "soft_label" not in present]
    if target is None and len(natural) == 1:
        return natural[0]
    if target is None or target not in present:
        remedy = f"Set target to one of {present}." if present else "Use layout='dict'."
        raise ValueError(
            f"The tuple layout needs one target that the data has, not {target}. {remedy}"
        )
    return target


def tuple_layout(batch: dict[str, Any], options: Options) -> tuple[tf.Tensor, Any]:
    target = choose_target([name for name in TARGETS if name in batch], options.target)
    if target == "boxes":
        return batch["image"], {"boxes": batch["boxes"], "labels": batch["labels"]}
    return batch["image"], batch[target]


def keras_layout(batch: dict[str, Any], options: Options) -> dict[str, Any]:
    labels_key = "labels" if options.layout == "keras" else "classes"
    laid_out = {"images": batch["image"]}
    if "boxes" in batch:
        laid_out["bounding_boxes"] = {"boxes": batch["boxes"], labels_key: batch["labels"]}
    if "mask" in batch:
        channel_axis = 1 if options.settings.channels_first else -1
        laid_out["segmentation_masks"] = tf.expand_dims(batch["mask"], channel_axis)
    if "label" in batch:
        laid_out["labels"] = batch.get("soft_label", batch["label"])
    return laid_out


def lay_out(batch: dict[str, Any], specs: dict[str, Any], options: Options) -> Any:
    if options.remainder == "fill":
        batch = fill_batch(batch, options.batch_size)
    elif options.num_shards == 1:
        batch = {key: part for key, part in batch.items() if key != "valid"}
    batch = unpack_columns(batch, specs, options)
    if options.layout == "dict":
        return batch
    return (tuple_layout if options.layout == "tuple" else keras_layout)(batch, options)
