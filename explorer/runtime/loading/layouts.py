"""From stacked samples to the batch that a consumer expects."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from ..core.numbers import Number
from ..core.scene import Finished, Output
from ..targets.opening import COLUMN_KINDS
from .options import TARGETS, Options

# The keys of a batch that cannot be the target of the tuple layout.
NO_TARGETS = (
    "image",
    "index",
    "epoch",
    "tile",
    "valid",
    "labels",
    "flags",
    "geometry",
    "padding_mask",
)
# What the tuple layout puts third, where Keras takes it as the sample weight.
WEIGHT_KEYS = ("sample_weight", "weight")


class Packed(NamedTuple):
    """A tensor whose shape varies. It is stacked as a string, and then padded."""

    spec: tf.TensorSpec
    padding: Number
    is_column: bool
    row_axis: int | None = None  # the axis of its height, if pad_batch has to pad it
    is_of_objects: bool = True  # whether max_boxes applies to a column


def read_outputs(result: dict[str, Any], options: Options) -> dict[str, tuple[tf.Tensor, Output]]:
    """Returns how `finish` made each plane, or {} if an edited recipe returns another dict."""
    if isinstance(result, Finished):
        return result.outputs
    if options.pad_batch is not None:
        raise ValueError(
            "pad_batch needs the dict that finish() returns, and augment() returns another. "
            'Change that dict in place, as in result["image"] = ..., and return it.'
        )
    return {}


def map_nested(function: Callable[..., Any], first: Any, *others: Any) -> Any:
    """Applies `function` to the leaves of nested dicts, following the keys of `first`."""
    if not isinstance(first, dict):
        return function(first, *others)
    return {k: map_nested(function, v, *(o[k] for o in others)) for k, v in first.items()}


def replace_nested(whole: dict[str, Any], parts: dict[str, Any]) -> dict[str, Any]:
    inner = {k: replace_nested(whole[k], v) for k, v in parts.items() if isinstance(v, dict)}
    return {**whole, **parts, **inner}


def find_columns(sample: dict[str, Any]) -> dict[str, Any]:
    """Describes each column of a finished sample as a `Packed`, also within its views."""

    def describe(name: str) -> Any:
        kind = COLUMN_KINDS[name]
        return map_nested(
            lambda part: Packed(tf.TensorSpec.from_tensor(part), kind.padding, True, kind.row_axis),
            sample[name],
        )

    found = {name: describe(name) for name in COLUMN_KINDS if name in sample}
    if "views" in sample:
        found["views"] = {name: find_columns(view) for name, view in sample["views"].items()}
    return found


def pack_sample(sample: dict[str, Any], packed: dict[str, Any]) -> dict[str, Any]:
    return replace_nested(
        sample, map_nested(lambda _, t: tf.io.serialize_tensor(t), packed, sample)
    )


def unpack_tensor(
    packed: Packed, strings: tf.Tensor, sides: tf.Tensor | None, options: Options
) -> Any:
    """Parses and stacks a batch of packed tensors.

    Columns come as [B, N, ...], ragged or padded. Pixels are padded to `sides`, if that is given.
    """
    spec, axis, most = packed.spec, packed.row_axis, options.settings.max_boxes
    shape, most = spec.shape.as_list(), most if packed.is_of_objects else None
    padding = "" if spec.dtype == tf.string else tf.cast(packed.padding, spec.dtype)
    if sides is not None and axis is not None:
        shape[axis : axis + 2] = [None, None]

    def parse(string: tf.Tensor) -> tf.Tensor:
        tensor = tf.ensure_shape(tf.io.parse_tensor(string, spec.dtype), spec.shape)
        if sides is not None and axis is not None:
            after = tf.pad(
                sides - tf.shape(tensor)[axis : axis + 2], [[axis, len(shape) - axis - 2]]
            )
            tensor = tf.pad(tensor, tf.stack([0 * after, after], 1), constant_values=padding)
        return tf.ensure_shape(tensor, shape)

    if not packed.is_column:
        return tf.map_fn(parse, strings, fn_output_signature=tf.TensorSpec(shape, spec.dtype))
    signature = tf.RaggedTensorSpec([None, *shape[1:]], spec.dtype, ragged_rank=0)
    rows = tf.map_fn(parse, strings, fn_output_signature=signature)
    if options.ragged:
        return rows
    # At least one row: detection models fail on none.
    longest = most or tf.maximum(rows.bounding_shape(1), 1)
    whole = [rows.nrows(), longest, *(-1 if length is None else length for length in shape[1:])]
    dense = rows.to_tensor(padding, shape=whole)
    return tf.ensure_shape(dense, [strings.shape[0], most, *shape[1:]])


def unpack_batch(batch: dict[str, Any], packed: dict[str, Any], options: Options) -> dict[str, Any]:
    if options.pad_batch is None:
        return replace_nested(
            batch, map_nested(lambda p, s: unpack_tensor(p, s, None, options), packed, batch)
        )
    batch = dict(batch)
    sizes = batch.pop("sizes")
    own = sizes["image"]
    sides = -(-tf.reduce_max(own, 0) // options.pad_batch) * options.pad_batch
    rows, columns = (tf.range(sides[axis]) >= own[:, axis, None] for axis in (0, 1))
    batch["padding_mask"] = rows[:, :, None] | columns[:, None, :]
    if "geometry" in batch:
        batch["geometry"] = {**batch["geometry"], "padded_size": tf.zeros_like(own) + sides}

    def unpack(name: str) -> Any:
        zoomed = None if name == "views" else sides * (sizes.get(name, own)[0] // own[0])
        return map_nested(
            lambda p, s: unpack_tensor(p, s, zoomed, options), packed[name], batch[name]
        )

    return replace_nested(batch, {name: unpack(name) for name in packed})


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
    if options.layout != "dict" and options.ids:
        raise ValueError(f"The {options.layout} layout has no place for ids. Use layout='dict'.")


def check_repeats_are_marked(samples: int | None, options: Options) -> None:
    fits = samples is not None and samples % options.batch_size == 0 and options.num_shards == 1
    if options.remainder == "fill" and options.layout != "dict" and not (options.training or fits):
        raise ValueError(
            f"remainder='fill' repeats samples, and the {options.layout} layout cannot mark them, "
            "so they would be scored twice. Use remainder='keep', or layout='dict' and its `valid`."
        )


def choose_target(
    present: Sequence[str], target: str | None, guessed: Sequence[str] = (), training: bool = True
) -> str:
    """Returns the key of a batch that the tuple layout puts second."""
    if target == "label" and "soft_label" in present and training:
        raise ValueError(
            "The pipeline mixes or smooths labels, and target='label' would train on those of "
            "before. Set target to soft_label, with a loss such as CategoricalCrossentropy."
        )
    usual = [name for name in TARGETS if name in present]
    # Mixed images need the mixed labels.
    defaults = [name for name in usual if name != "label" or "soft_label" not in usual] or present
    # Prefer a target that has its usual key to one whose role was guessed.
    defaults = [n for n in defaults if n.removeprefix("soft_") not in guessed] or defaults
    if target is None and len(defaults) == 1:
        return defaults[0]
    if target is None or target not in present:
        lack = "none is chosen" if target is None else f"the data has no {target}"
        remedy = f"Set target to {' or '.join(present)}." if present else "Use layout='dict'."
        raise ValueError(f"The tuple layout needs one target, and {lack}. {remedy}")
    return target


def tuple_layout(batch: dict[str, Any], options: Options, guessed: Sequence[str]) -> Any:
    present = [name for name in batch if name not in NO_TARGETS]
    target = choose_target(present, options.target, guessed, options.training)
    weights = [name for name in WEIGHT_KEYS if name in batch and name != target][:1]
    if options.keep and (others := [n for n in present if n not in (*TARGETS, target, *weights)]):
        message = f"The tuple layout has no place for {', '.join(others)}."
        warnings.warn(f"{message} Use layout='dict' to get it.", stacklevel=2)
    boxes = {name: batch.get(name) for name in ("boxes", "labels")}
    return batch["image"], boxes if target == "boxes" else batch[target], *map(batch.get, weights)


def keras_layout(batch: dict[str, Any], options: Options) -> dict[str, Any]:
    labels_key = "labels" if options.layout == "keras" else "classes"
    if left_out := [name for name in batch if name not in (*NO_TARGETS, *TARGETS)]:
        message = f"The {options.layout} layout has no place for {', '.join(left_out)}."
        warnings.warn(f"{message} Use layout='dict' to get it.", stacklevel=2)
    laid_out = {"images": batch["image"]}
    if "boxes" in batch:
        laid_out["bounding_boxes"] = {"boxes": batch["boxes"], labels_key: batch["labels"]}
    if "mask" in batch:
        channel_axis = 1 if options.settings.channels_first else -1
        laid_out["segmentation_masks"] = tf.expand_dims(batch["mask"], channel_axis)
    if "label" in batch:
        laid_out["labels"] = batch.get("soft_label", batch["label"])
    return laid_out


def lift_kept(batch: dict[str, Any]) -> dict[str, Any]:
    """Moves the objects' kept fields to the top level of the batch, and of each view."""
    lifted = {key: part for key, part in batch.items() if key != "kept"} | batch.get("kept", {})
    if "views" in batch:
        lifted["views"] = {name: lift_kept(view) for name, view in batch["views"].items()}
    return lifted


def lay_out(
    batch: dict[str, Any], packed: dict[str, Any], options: Options, guessed: Sequence[str]
) -> Any:
    if options.remainder == "fill":
        batch = fill_batch(batch, options.batch_size)
    elif options.num_shards == 1:
        batch = {key: part for key, part in batch.items() if key != "valid"}
    batch = lift_kept(unpack_batch(batch, packed, options))
    if options.layout == "dict":
        return batch
    if options.layout == "tuple":
        return tuple_layout(batch, options, guessed)
    return keras_layout(batch, options)
