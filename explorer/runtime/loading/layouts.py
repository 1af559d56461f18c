"""From stacked samples to the batch that a consumer expects."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from explorer.runtime.loading.options import TARGETS, Options

PER_BOX = ("boxes", "labels", "flags")


def pack_boxes(sample: dict[str, Any]) -> dict[str, Any]:
    """Turns each per-box tensor into one string, so that samples of any box count stack."""
    packed = {key: sample[key] for key in PER_BOX if key in sample}
    return {**sample, **tf.nest.map_structure(tf.io.serialize_tensor, packed)}


def unpack_boxes(batch: dict[str, Any], options: Options) -> dict[str, Any]:
    """Per-box tensors as [B, N, ...]: ragged, or padded with -1."""

    def unpack(strings: tf.Tensor, dtype: tf.DType, row_shape: list[int]) -> Any:
        rows = tf.map_fn(
            lambda string: tf.ensure_shape(tf.io.parse_tensor(string, dtype), [None, *row_shape]),
            strings,
            fn_output_signature=tf.RaggedTensorSpec([None, *row_shape], dtype, ragged_rank=0),
        )
        if options["ragged"]:
            return rows
        # At least one row: detection models fail on none.
        longest = options["max_boxes"] or tf.maximum(rows.bounding_shape(1), 1)
        padding = False if dtype == tf.bool else -1
        dense = rows.to_tensor(padding, shape=[rows.nrows(), longest, *row_shape])
        return tf.ensure_shape(dense, [strings.shape[0], options["max_boxes"], *row_shape])

    if "boxes" not in batch:
        return batch
    batch = {**batch, "boxes": unpack(batch["boxes"], tf.float32, [4])}
    batch["labels"] = unpack(batch["labels"], tf.int32, [])
    if "flags" in batch:
        batch["flags"] = {name: unpack(flag, tf.bool, []) for name, flag in batch["flags"].items()}
    return batch


def filled(batch: dict[str, Any], size: int) -> dict[str, Any]:
    """Fills a short batch with repeats of its own samples, marked false in `valid`."""
    count = tf.shape(batch["valid"])[0]

    def repeat() -> dict[str, Any]:
        full = tf.nest.map_structure(lambda part: tf.gather(part, tf.range(size) % count), batch)
        return {**full, "valid": full["valid"] & (tf.range(size) < count)}

    full = tf.cond(count < size, repeat, lambda: batch)
    return tf.nest.map_structure(lambda part: tf.ensure_shape(part, [size, *part.shape[1:]]), full)


def tuple_target(batch: dict[str, Any], target: str | None) -> Any:
    present = [name for name in TARGETS if name in batch]
    # Mixed images need the mixed labels.
    natural = [name for name in present if name != "label" or "soft_label" not in present]
    if target is None and len(natural) == 1:
        (target,) = natural
    if target not in present:
        remedy = f"Set target to one of {present}." if present else "Use layout='dict'."
        raise ValueError(
            f"The tuple layout needs one target that the data has, not {target}. {remedy}"
        )
    return (
        {"boxes": batch["boxes"], "labels": batch["labels"]} if target == "boxes" else batch[target]
    )


def keras_layout(batch: dict[str, Any], labels_key: str) -> dict[str, Any]:
    laid_out = {"images": batch["image"]}
    if "boxes" in batch:
        laid_out["bounding_boxes"] = {"boxes": batch["boxes"], labels_key: batch["labels"]}
    if "mask" in batch:
        laid_out["segmentation_masks"] = batch["mask"][..., None]
    if "label" in batch:
        laid_out["labels"] = batch.get("soft_label", batch["label"])
    return laid_out


def lay_out(batch: dict[str, Any], options: Options) -> Any:
    if options["remainder"] == "fill":
        batch = filled(batch, options["batch_size"])
    elif options["num_shards"] == 1:
        batch = {key: part for key, part in batch.items() if key != "valid"}
    batch = unpack_boxes(batch, options)
    layout = options["layout"]
    if layout == "dict":
        return batch
    if options["geometry"] or options["flags"]:
        raise ValueError(
            f"The {layout} layout has no place for geometry or flags. Use layout='dict'."
        )
    if layout == "tuple":
        return batch["image"], tuple_target(batch, options["target"])
    return keras_layout(batch, "labels" if layout == "keras" else "classes")
