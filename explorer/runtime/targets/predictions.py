"""Maps a model's boxes, points and masks back to the source image.

A format that is given as None is read from `geometry`, which holds those of its batch.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from ..core.numbers import float64
from ..core.settings import SETTING_CHOICES
from .box_formats import BOX_FORMATS, map_boxes_back, map_points_back, read_matrix, to_xyxy

Geometry = Mapping[str, tf.Tensor]


def count_images(geometry: Geometry) -> int | None:
    """Returns the batch size: 1 for one sample, and None if it is not known while tracing."""
    if not isinstance(geometry, Mapping) or "matrix" not in geometry:
        raise ValueError(
            "geometry has no matrix. Pass batch['geometry'], from preprocess() or from "
            "make_dataset(geometry=True)."
        )
    shape = tf.convert_to_tensor(geometry["matrix"]).shape
    return shape[0] if shape.rank == 3 else 1


def read_format(geometry: Geometry, name: str) -> tf.Tensor:
    """Returns an int32 entry of `geometry` that is the same for all samples of a batch."""
    if name not in geometry:
        raise ValueError(
            f"geometry has no {name}. Pass the whole of batch['geometry'], or say the format with "
            "an argument."
        )
    return tf.reshape(tf.cast(geometry[name], tf.int32), [-1])[0]


def refuse_shape(name: str, values: tf.Tensor, count: int | None, wanted: str) -> None:
    batch = "" if count is None else f" The geometry is that of B = {count}."
    raise ValueError(f"{name} has shape {values.shape}. Give {wanted}.{batch}")


def map_dense_or_ragged(values: Any, function: Callable[[tf.Tensor], tf.Tensor]) -> Any:
    if not isinstance(values, tf.RaggedTensor):
        return function(values if tf.is_tensor(values) else float64(values))
    return tf.RaggedTensor.from_tensor(function(values.to_tensor()), values.row_lengths())


@tf.autograph.experimental.do_not_convert
def return_boxes(boxes: Any, geometry: Geometry, box_format: str | None) -> Any:
    """Maps [B, N, 4] or [N, 4] boxes back to xyxy in source pixels."""
    count = count_images(geometry)
    if box_format not in (*BOX_FORMATS, None):
        raise ValueError(f"box_format is {box_format!r}. Give one of {BOX_FORMATS}.")

    def move(dense: tf.Tensor) -> tf.Tensor:
        *_, rows, _, numbers = [1, 1, 1, *dense.shape] if dense.shape else [None] * 3
        if numbers not in (4, None) or len({rows, count} - {1, None}) > 1:
            refuse_shape("boxes", dense, count, "[B, N, 4], without scores or classes")
        if box_format is not None:
            return map_boxes_back(to_xyxy(dense, box_format, geometry["size"]), geometry)
        # In a graph the format is a tensor. Converting all ways is cheaper than a branch.
        ways = [to_xyxy(dense, name, geometry["size"]) for name in BOX_FORMATS]
        shape = tf.shape(ways[-1])  # relative formats have been broadcast over the batch
        stacked = tf.stack([tf.broadcast_to(way, shape) for way in ways])
        return map_boxes_back(tf.gather(stacked, read_format(geometry, "box_format")), geometry)

    return map_dense_or_ragged(boxes, move)


@tf.autograph.experimental.do_not_convert
def return_points(points: Any, geometry: Geometry, keypoints_at: str | None) -> Any:
    """Maps [B, ..., 2] x and y back to source pixels. A third number is kept."""
    count, choices = count_images(geometry), SETTING_CHOICES["keypoints_at"]
    if keypoints_at not in (*choices, None):
        raise ValueError(f"keypoints_at is {keypoints_at!r}. Give 'edges' or 'centers'.")
    if keypoints_at is None:
        is_centred = tf.equal(read_format(geometry, "keypoints_at"), choices.index("centers"))
    else:
        is_centred = tf.constant(keypoints_at == "centers")
    offset = 0.5 * float64(is_centred)

    def move(dense: tf.Tensor) -> tf.Tensor:
        shape = dense.shape
        is_ours = count in (1, None) or ((shape.rank or 0) > 1 and shape[0] in (count, None))
        if not shape.rank or shape[-1] not in (2, 3) or not is_ours:
            refuse_shape("points", dense, count, "[B, ..., 2] as x, y, or [B, ..., 3]")
        matrices = tf.reshape(geometry["matrix"], [-1, 3, 3])
        given = float64(dense)
        places = tf.reshape(given[..., :2], [tf.shape(matrices)[0], -1, 1, 2])
        moved = map_points_back(places + offset, {"matrix": matrices}) - offset
        moved = tf.concat([tf.reshape(moved, tf.shape(given[..., :2])), given[..., 2:]], -1)
        is_lost = tf.reduce_all(tf.equal(given, 0), -1, keepdims=True) & (shape[-1] == 3)
        return tf.cast(tf.where(is_lost, given, moved), tf.float32)

    return map_dense_or_ragged(points, move)


def sample_projective(
    pixels: tf.Tensor, matrix: tf.Tensor, size: tf.Tensor, **how: str
) -> tf.Tensor:
    """Returns an image of `size`. Each pixel has the value at the place that `matrix` gives."""
    # The op counts from the centres of pixels, and the matrix from their edges.
    to_edges = float64([[1, 0, 0.5], [0, 1, 0.5], [0, 0, 1]])
    flat = tf.reshape(tf.matmul(tf.linalg.inv(to_edges), tf.matmul(matrix, to_edges)), [1, 9])
    return tf.raw_ops.ImageProjectiveTransformV3(
        images=pixels[None],
        transforms=tf.cast(flat[:, :8] / flat[:, 8:], tf.float32),
        output_shape=tf.cast(size, tf.int32),
        fill_value=0.0,
        **how,
    )[0]


def sample_back(mask: tf.Tensor, geometry: Geometry, shape: tf.Tensor) -> tf.Tensor:
    """Reads one HxWxC mask at each source pixel. Its size may be a whole fraction or multiple.

    `shape` is that of all the masks, for the message.
    """
    found = tf.shape(mask)[:2]
    canvas = tf.cast(geometry.get("padded_size", geometry["size"]), tf.int32)
    low, high = tf.maximum(tf.minimum(found, canvas), 1), tf.maximum(found, canvas)
    scale = float64(found) / float64(canvas)
    fits = tf.reduce_all(tf.equal(high % low, 0)) & tf.equal(scale[0], scale[1])
    remedy = "Give masks of that size, or a whole number of times smaller or larger."
    problem = ["masks has shape", shape, "and the images' height and width are", canvas, remedy]
    if tf.executing_eagerly() and not fits:
        raise ValueError("{} {} {} {}. {}".format(*map(tf.get_static_value, problem)))
    with tf.control_dependencies([tf.Assert(fits, problem)]):
        matrix, size = tf.identity(read_matrix(geometry)), geometry["source_size"]
    is_score = mask.dtype.is_floating
    return sample_projective(
        tf.cast(mask, tf.float32 if is_score else tf.int32),
        matrix * tf.stack([scale[1], scale[0], float64(1)])[:, None],
        size,
        interpolation="BILINEAR" if is_score else "NEAREST",
        fill_mode="NEAREST",
    )


def return_mask(mask: tf.Tensor, geometry: Geometry, fill: Any, shape: tf.Tensor) -> tf.Tensor:
    """Maps one HxWxC mask back to the source. Pixels that the output does not show get `fill`."""
    values = sample_back(mask, geometry, shape)
    matrix, size = read_matrix(geometry), geometry["source_size"]
    shown = tf.ones(geometry["size"], tf.uint8)[..., None]
    seen = sample_projective(shown, matrix, size, interpolation="NEAREST", fill_mode="CONSTANT")
    values = tf.where(seen > 0, values, tf.cast(fill, values.dtype))
    return tf.cast(values, tf.bool) if mask.dtype == tf.bool else values


def transpose_when(condition: bool | tf.Tensor, values: tf.Tensor, order: list[int]) -> tf.Tensor:
    """Transposes if `condition` holds. A condition that is known keeps the static shape."""
    known = tf.get_static_value(condition) if tf.is_tensor(condition) else condition
    if known is None:
        return tf.cond(condition, lambda: tf.transpose(values, order), lambda: values)
    return tf.transpose(values, order) if known else values


@tf.autograph.experimental.do_not_convert
def return_masks(
    masks: Any, geometry: Geometry, channels_first: bool | None, fill: Any
) -> list[tf.Tensor]:
    """Maps a batch of ids or scores back, to one tensor at the size of each source."""
    count, given = count_images(geometry), tf.convert_to_tensor(masks)
    masks, geometry = given, {name: tf.convert_to_tensor(part) for name, part in geometry.items()}
    if geometry["matrix"].shape.rank == 2:
        masks, geometry = masks[None], {name: part[None] for name, part in geometry.items()}
    if masks.shape.rank not in (3, 4) or len({masks.shape[0], count} - {None}) != 1:
        wanted = "[B, H, W, C] ([B, C, H, W] with channels_first)"
        refuse_shape("masks", given, count, f"[B, H, W] or {wanted}, with a known B")
    if fill is None:
        fill = read_format(geometry, "ignore_id") if masks.dtype.is_integer else 0
    is_first = channels_first
    if is_first is None and masks.shape.rank == 4:
        is_first = read_format(geometry, "channels_first") > 0
    results = []
    for row, mask in enumerate(tf.unstack(masks, count or masks.shape[0])):
        own = {name: part[row] for name, part in geometry.items()}
        if mask.shape.rank == 2:
            results.append(return_mask(mask[..., None], own, fill, tf.shape(given))[..., 0])
        else:
            back = return_mask(
                transpose_when(is_first, mask, [1, 2, 0]), own, fill, tf.shape(given)
            )
            results.append(transpose_when(is_first, back, [2, 0, 1]))
    return results
