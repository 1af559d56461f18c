"""A source that the user brings: a tf.data.Dataset of samples."""

from __future__ import annotations

from functools import partial
from typing import Any

import tensorflow as tf

from ..core.pixels import LazyPixels, offer_blank
from ..core.scene import SampleDict
from ..core.schema import nest_fields
from ..targets.box_formats import to_xyxy
from ..targets.image_checks import refuse_unit_range_dataset
from ..targets.opening import COLUMN_KINDS, PLANE_KINDS
from .balancing import refuse_sampling
from .keys import KeyPlan, check_tuple_guesses, plan_keys
from .options import Options, evens_out_shards, given_facts, shard_sizes, warn_unused
from .photos import DataFacts, decode_photo
from .roles import OBJECT_ROLES, flatten_element, usual_box_format
from .source import DECODED_SHUFFLE_BUFFER, Row, Source, parallel_calls, shuffle_in_buffer


def as_plain_tensor(part: Any) -> tf.Tensor:
    if isinstance(part, tf.SparseTensor):
        return tf.sparse.to_dense(part)
    return part.to_tensor() if isinstance(part, tf.RaggedTensor) else part


def read_own_boxes(row: Row, plan: KeyPlan, options: Options) -> tf.Tensor:
    boxes, path = tf.reshape(row["boxes"], [-1, 4]), plan.roles["boxes"]
    usual, checks = usual_box_format(path, boxes), []
    box_format = options.source_box_format or usual or "xyxy"
    if usual and not options.source_box_format:
        problem = (
            f"{path} is read as TFDS writes it, from 0 to 1. Pass source_box_format=, or "
            "keys={'boxes': None} to leave the boxes out. It has:"
        )
        checks.append(tf.Assert(tf.reduce_all(boxes <= 2), [problem, boxes], summarize=4))
    with tf.control_dependencies(checks):
        return to_xyxy(tf.identity(boxes), box_format, tf.shape(row["image"])[:2])


def read_object_fields(flat: Row, row: Row, plan: KeyPlan) -> dict[str, tf.Tensor]:
    count = tf.shape(next(row[role] for role in OBJECT_ROLES if role in row))[0]
    fields = {}
    for name, path in plan.of_objects.items():
        values = as_plain_tensor(flat[path])
        problem = f"{path} has no row for each object. Say keep={{{path!r}: 'image'}}."
        with tf.control_dependencies([tf.Assert(tf.equal(tf.shape(values)[0], count), [problem])]):
            fields[name] = tf.identity(values)
    return fields


def as_row(at: tf.Tensor, element: Any, plan: KeyPlan, options: Options, facts: DataFacts) -> Row:
    flat = flatten_element(element)
    row = nest_fields({role: as_plain_tensor(flat[path]) for role, path in plan.roles.items()})
    row = {"index": at, **row, "valid": True}
    if row["image"].dtype == tf.string and row["image"].shape.rank == 0:
        name = tf.strings.join(["The image of sample", tf.strings.as_string(at)], " ")
        row["image"] = decode_photo(row["image"], facts, name)
    if row["image"].shape.rank not in (None, 2, 3):
        raise ValueError(
            f"The source's images have shape {row['image'].shape}. Give single images, encoded or "
            "as height x width x channels; unbatch() a batched source."
        )
    if "label" in row and row["label"].shape.rank and row["label"].shape.num_elements() == 1:
        row["label"] = tf.reshape(row["label"], [])
    with tf.control_dependencies(check_tuple_guesses(row, plan)):
        row["index"] = tf.identity(row["index"])
    if "boxes" in row:
        row["boxes"] = read_own_boxes(row, plan, options)
    if plan.of_objects:
        row["kept"] = read_object_fields(flat, row, plan)
    if plan.of_image:
        row["carried"] = {name: as_plain_tensor(flat[path]) for name, path in plan.of_image.items()}
    return row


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


def refuse_class_order(rows: tf.data.Dataset) -> tf.data.Dataset:
    """Stops a source that comes class after class, which no buffer of this size can shuffle."""
    label = rows.element_spec.get("label")
    if label is None or label.shape.rank != 0 or not label.dtype.is_integer:
        return rows
    problem = (
        "The source is sorted by class, so the model would learn one class after another. "
        "Shuffle it once, before its images are decoded: source.shuffle(len(source), seed=0, "
        "reshuffle_each_iteration=False). Or pass shuffle=False to keep the order."
    )

    def watch(state: tf.Tensor, row: Row) -> tuple[tf.Tensor, Row]:
        previous, count, rises, falls, past_first_class = tf.unstack(state)
        label = tf.cast(row["label"], tf.int64)
        rises += tf.cast((count > 0) & (label > previous), tf.int64)
        falls += tf.cast((count > 0) & (label < previous), tf.int64)
        past_first_class += tf.cast(rises + falls > 0, tf.int64)
        # In a random order, even a rare class is soon followed by the common one again.
        is_sorted = tf.equal(rises * falls, 0) & (past_first_class > 32)
        is_fine = ~is_sorted | (count < 2 * DECODED_SHUFFLE_BUFFER)
        with tf.control_dependencies([tf.Assert(is_fine, [problem])]):
            return tf.stack([label, count + 1, rises, falls, past_first_class]), row

    return rows.scan(tf.zeros([5], tf.int64), watch)


def blank_like(spec: Row, size: tf.Tensor) -> SampleDict:
    """Returns a row of this spec with no objects, whose pixels are made only if read."""

    def blank(name: str, part: tf.TensorSpec) -> tf.Tensor | LazyPixels:
        shape = [length or 0 for length in part.shape] if part.shape else []
        if name in ("image", "paired"):
            return offer_blank(shape[2] if shape[2:] and shape[2] not in (0, 1, 4) else 3, tf.uint8)
        if name in PLANE_KINDS and name not in COLUMN_KINDS:
            return offer_blank(max([1, *shape[2:]]), part.dtype)
        return tf.zeros([0, *shape[1:]] if name in COLUMN_KINDS else shape, part.dtype)

    sample = {name: tf.nest.map_structure(partial(blank, name), spec[name]) for name in spec}
    if "object_masks" in sample:
        sample["object_masks"] = tf.zeros([0, size[0], size[1]], tf.bool)
    return {**sample, "size": size}


def stream_source(samples: tf.data.Dataset, options: Options, facts: DataFacts) -> Source:
    refuse_sampling(options, "a tf.data.Dataset of your own")
    if options.split not in (None, "all"):
        raise ValueError("A tf.data.Dataset has no splits. Leave split out, and pass that part.")
    warn_unused(
        options, "a tf.data.Dataset has no files", "root", "fast_jpeg", "skip_errors", "snapshot"
    )
    total = int(samples.cardinality())
    plan = plan_keys(samples.element_spec, options)
    is_encoded = flatten_element(samples.element_spec)[plan.roles["image"]].dtype == tf.string
    rows = samples.enumerate().map(
        lambda at, element: as_row(at, element, plan, options, facts),
        parallel_calls(options) if is_encoded else None,
    )
    first_rows = rows.take(8)
    if options.value_range is None and "value_range" not in plan.roles:
        with tf.init_scope():
            refuse_unit_range_dataset(rows.map(lambda row: row["image"]))
    if options.training and options.shuffle:
        rows = refuse_class_order(rows)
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

    fixed = {**given_facts(options), "is_range_checked": True}
    size = rows.element_spec["image"].shape[:2]
    is_listed = total >= 0 and size.is_fully_defined()
    return Source(
        length=shard_sizes(total, options)[1] if total >= 0 else None,
        rows=lambda epoch: shuffle_in_buffer(rows, DECODED_SHUFFLE_BUFFER, epoch, options),
        open=lambda row: {**row, **fixed},
        blank=lambda size: {**blank_like(rows.element_spec, size), **fixed},
        examples=lambda: [
            (*row["image"].shape[:2], f"sample {row['index']}") for row in first_rows
        ],
        guessed=plan.guessed,
        size_counts=(lambda: [(*size, total)]) if is_listed else None,
    )
