"""Merges a model's predictions on the tiles of one image into one, in the source's pixels."""

from __future__ import annotations

import functools
from typing import Any

import tensorflow as tf

from ..core.numbers import NUDGE, clamp, float64
from ..core.scene import check_now_or_later
from .box_formats import map_boxes_back, read_matrix
from .predictions import (
    Geometry,
    count_images,
    read_format,
    refuse_shape,
    return_boxes,
    sample_back,
    transpose_when,
)

# A box that ends within this many of a tile's pixels from its edge may go on beyond that edge.
SEAM_MARGIN = 1.5


def read_tiles(geometry: Geometry, **predictions: tf.Tensor) -> dict[str, tf.Tensor]:
    """Returns the geometry with a row for each tile, after checking that they are of one image."""
    count_images(geometry)
    tiles = {name: tf.convert_to_tensor(part) for name, part in geometry.items()}
    if tiles["matrix"].shape.rank == 2:
        tiles = {name: part[None] for name, part in tiles.items()}
    count = tf.shape(tiles["matrix"])[0]
    numbers = tiles.get("tile", tf.zeros([count], tf.int32))
    is_one_image = tf.equal(tf.size(tf.unique(numbers).y), count)
    for name in tiles.keys() & {"index", "source_size"}:
        is_one_image &= tf.reduce_all(tf.equal(tiles[name], tiles[name][:1]))
    problem = (
        "geometry has rows of several images, and a merge takes the tiles of one. Pass the result "
        "of one preprocess(), or the rows of a batch that have the same index."
    )
    checks = [check_now_or_later(is_one_image, problem)]
    for name, values in predictions.items():
        problem = f"{name} needs a row for each tile of geometry, in the same order."
        checks.append(check_now_or_later(tf.equal(tf.shape(values)[0], count), problem))
    with tf.control_dependencies(checks):
        return {**tiles, "matrix": tf.identity(read_matrix(tiles))}


def tile_windows(tiles: Geometry) -> tf.Tensor:
    """Returns the part of the source that each tile shows, as Tx4 xyxy."""
    whole = tf.pad(tf.reverse(float64(tiles["size"]), [1]), [[0, 0], [2, 0]])
    return map_boxes_back(whole[:, None], tiles)[:, 0]


def place_tile(mask: tf.Tensor, tile: Geometry, window: tf.Tensor, shape: tf.Tensor) -> Any:
    """Returns the flat indices of the source pixels under a tile, and its values for them.

    The index is -1 for a pixel that the tile does not show.
    """
    low, high = tf.floor(float64(window[:2])), tf.math.ceil(float64(window[2:]))
    shift = tf.concat([tf.eye(3, 2, dtype=tf.float64), tf.concat([low, [1]], 0)[:, None]], 1)
    size = tf.cast(tf.maximum(tf.reverse(high - low, [0]), 1), tf.int32)
    part = {**tile, "matrix": tf.matmul(tile["matrix"], shift), "source_size": size}
    values = sample_back(mask, part, shape)
    x, y = (float64(tf.range(size[1 - axis])) + low[axis] for axis in (0, 1))
    # A pixel whose centre lies exactly on a seam belongs to both tiles, so that none is left out.
    across, down, depth = (
        (y[:, None] + 0.5) * row[1] + ((x + 0.5) * row[0] + row[2])
        for row in tf.unstack(tile["matrix"])
    )
    height, width = tf.unstack(float64(tile["size"]))
    is_seen = tf.abs(across / depth - width / 2) <= width / 2 + NUDGE
    is_seen &= tf.abs(down / depth - height / 2) <= height / 2 + NUDGE
    source_height, source_width = tf.unstack(float64(tile["source_size"]))
    is_seen &= (y[:, None] < source_height) & (x < source_width)
    numbers = tf.where(is_seen, tf.cast(y[:, None] * source_width + x, tf.int32), -1)
    return tf.reshape(numbers, [-1]), tf.reshape(values, [-1, tf.shape(mask)[2]])


@tf.autograph.experimental.do_not_convert
def merge_tile_masks(
    masks: Any, geometry: Geometry, channels_first: bool | None, fill: Any
) -> tf.Tensor:
    """Joins the masks of tiles. In an overlap, scores are averaged and the first tile's ids win."""
    given, count = tf.convert_to_tensor(masks), count_images(geometry)
    if given.shape.rank not in (3, 4):
        wanted = "[T, H, W] or [T, H, W, C] ([T, C, H, W] with channels_first), a row for each tile"
        refuse_shape("scores", given, count, wanted)
    tiles, is_first = read_tiles(geometry, scores=given), channels_first
    if is_first is None:
        is_first = read_format(tiles, "channels_first") > 0
    masks = (
        given[..., None] if given.shape.rank == 3 else transpose_when(is_first, given, [0, 2, 3, 1])
    )
    is_score, windows = given.dtype.is_floating, tile_windows(tiles)
    if fill is None:
        fill = read_format(tiles, "ignore_id") if given.dtype.is_integer else 0

    def add_tile(at: tf.Tensor, numbers: Any, values: Any) -> list[Any]:
        tile = {name: part[at] for name, part in tiles.items()}
        own_numbers, own_values = place_tile(masks[at], tile, windows[at], tf.shape(given))
        return [at + 1, numbers.write(at, own_numbers), values.write(at, own_values)]

    count = tf.shape(windows)[0]
    dtypes = (tf.int32, tf.float32 if is_score else tf.int32)
    empty = [tf.TensorArray(dtype, count, infer_shape=False) for dtype in dtypes]
    _, *parts = tf.while_loop(lambda at, *_: at < count, add_tile, [0, *empty])
    numbers, values = (part.concat() for part in parts)
    numbers, size = tf.reshape(numbers, [-1]), tf.cast(tiles["source_size"][0], tf.int32)
    pixels, depth = tf.reduce_prod(size), tf.shape(masks)[3]
    values = tf.reshape(values, [-1, depth])
    covers = tf.math.unsorted_segment_sum(tf.ones_like(numbers, tf.float32), numbers, pixels)
    if is_score:
        merged = tf.math.unsorted_segment_sum(values, numbers, pixels) / covers[:, None]
    else:
        first = tf.math.unsorted_segment_min(tf.range(tf.size(numbers)), numbers, pixels)
        merged = tf.gather(values, tf.where(covers > 0, first, 0))
    merged = tf.where(covers[:, None] > 0, merged, tf.cast(fill, merged.dtype))
    merged = tf.ensure_shape(
        tf.reshape(merged, [size[0], size[1], depth]), [None, None, masks.shape[3]]
    )
    merged = tf.cast(merged, tf.bool) if given.dtype == tf.bool else merged
    return merged[..., 0] if given.shape.rank == 3 else transpose_when(is_first, merged, [2, 0, 1])


def rate_pairs(
    boxes: tf.Tensor, windows: tf.Tensor, margin: tf.Tensor, iou: tf.Tensor
) -> tf.Tensor:
    """Scores pairs of boxes from different tiles: above 0 if both show the same object.

    `boxes` and their tiles' `windows` are 2xPx4. Only the strip that both tiles show is compared.
    Tiles that do not overlap have no such strip. Then it is enough that both boxes reach the seam.
    """
    low, high = tf.reduce_max(windows[..., :2], 0), tf.reduce_min(windows[..., 2:], 0)
    starts, ends = boxes[..., :2], boxes[..., 2:]
    is_seam = high - low < 2 * margin
    reaches = tf.cast((starts < high + margin) & (ends > low - margin), tf.float32)
    inner_starts, inner_ends = clamp(starts, low, high), clamp(ends, low, high)
    lengths = tf.where(is_seam, reaches, inner_ends - inner_starts)
    shared = tf.maximum(tf.reduce_min(inner_ends, 0) - tf.reduce_max(inner_starts, 0), 0)
    shared = tf.reduce_prod(tf.where(is_seam, tf.reduce_min(reaches, 0), shared), -1)
    areas = tf.reduce_prod(lengths, -1)
    overlap = tf.math.divide_no_nan(shared, tf.reduce_sum(areas, 0) - shared)

    # The box around a piece of an object can be much shorter along the seam than its neighbour.
    others = tf.reverse(windows, [0])
    is_cut = (starts < windows[..., :2] + margin) & (others[..., :2] < windows[..., :2] - margin)
    is_cut |= (ends > windows[..., 2:] - margin) & (others[..., 2:] > windows[..., 2:] + margin)
    of_smaller = tf.math.divide_no_nan(shared, tf.reduce_min(areas, 0))
    matches = (shared > 0) & (tf.where(tf.reduce_any(is_cut, [0, 2]), of_smaller, overlap) >= iou)

    # Any two boxes that cross the whole strip agree, so prefer pairs with edges inside it.
    within = tf.concat([starts > low + margin, ends < high - margin], -1)
    evidence = tf.reduce_sum(tf.cast(within & ~tf.tile(is_seam, [1, 2]), tf.float32), [0, 2])
    return tf.where(matches, overlap + 1e-3 * evidence, 0)


def find_pairs(
    boxes: tf.Tensor, labels: tf.Tensor, owners: tf.Tensor, windows: tf.Tensor, *limits: tf.Tensor
) -> tf.Tensor:
    """Returns Px2 indices of boxes that may show one object, the best pair first.

    `owners` has each box's tile, and `limits` are the margin and the IoU for `rate_pairs`.
    """

    def add_tile(tile: tf.Tensor, pairs: Any, ratings: Any) -> list[Any]:
        low = tf.maximum(windows[:, :2], windows[tile, :2])
        touches = tf.reduce_all(tf.minimum(windows[:, 2:], windows[tile, 2:]) > low - limits[0], 1)
        ours = tf.where(tf.equal(owners, tile))[:, 0]
        theirs = tf.where((owners > tile) & tf.gather(touches, owners))[:, 0]
        alike = tf.where(tf.equal(tf.gather(labels, ours)[:, None], tf.gather(labels, theirs)))
        both = tf.stack([tf.gather(ours, alike[:, 0]), tf.gather(theirs, alike[:, 1])])
        places = tf.gather(windows, tf.gather(owners, both))
        rating = rate_pairs(tf.gather(boxes, both), places, *limits)
        kept = tf.where(rating > 0)[:, 0]
        pairs = pairs.write(tile, tf.reshape(tf.gather(tf.transpose(both), kept), [-1]))
        return [tile + 1, pairs, ratings.write(tile, tf.gather(rating, kept))]

    count = tf.shape(windows)[0]
    empty = [tf.TensorArray(dtype, count, infer_shape=False) for dtype in (tf.int64, tf.float32)]
    _, pairs, ratings = tf.while_loop(lambda tile, *_: tile < count, add_tile, [0, *empty])
    order = tf.argsort(-tf.reshape(ratings.concat(), [-1]), stable=True)
    return tf.gather(tf.reshape(pairs.concat(), [-1, 2]), order)


def group_pieces(pairs: tf.Tensor, owners: tf.Tensor, tile_count: tf.Tensor) -> tf.Tensor:
    """Returns a number for each box, the same for the pieces of one object.

    Two boxes of one tile never join, since the model has told them apart.
    """

    def join(at: tf.Tensor, groups: tf.Tensor) -> list[tf.Tensor]:
        first, second = tf.unstack(tf.gather(groups, pairs[at]), 2)
        is_member = tf.equal(groups, first) | tf.equal(groups, second)
        in_tiles = tf.math.unsorted_segment_sum(tf.cast(is_member, tf.int32), owners, tile_count)
        joined = tf.where(is_member & (tf.reduce_max(in_tiles) < 2), first, groups)
        return [at + 1, tf.ensure_shape(joined, groups.shape)]

    alone = tf.range(tf.size(owners))
    _, groups = tf.while_loop(lambda at, _: at < tf.shape(pairs)[0], join, [0, alone])
    return groups


def join_pieces(
    boxes: tf.Tensor,
    scores: tf.Tensor,
    labels: tf.Tensor,
    windows: tf.Tensor,
    margin: tf.Tensor,
    iou: tf.Tensor,
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Takes each tile's boxes, in the source's pixels, and returns one for each object."""
    real = tf.where((labels >= 0) & tf.reduce_all(boxes[..., 2:] > boxes[..., :2], -1))
    boxes, scores, labels = (tf.gather_nd(part, real) for part in (boxes, scores, labels))
    owners = tf.cast(real[:, 0], tf.int32)
    pairs = find_pairs(boxes, labels, owners, windows, margin, iou)
    numbers, groups = tf.unique(group_pieces(pairs, owners, tf.shape(windows)[0]))
    largest = functools.partial(
        tf.math.unsorted_segment_max, segment_ids=groups, num_segments=tf.size(numbers)
    )
    whole = tf.concat([-largest(-boxes[:, :2]), largest(boxes[:, 2:])], 1)
    order = tf.argsort(-largest(scores), stable=True)
    return (
        tf.gather(whole, order),
        tf.gather(largest(scores), order),
        tf.gather(largest(labels), order),
    )


@functools.cache
def traced_join() -> Any:
    """Returns `join_pieces` as a graph. Eagerly, its loops would take a hundred times as long."""
    shapes = [[None, None, 4], [None, None], [None, None], [None, 4], [], []]
    dtypes = [tf.float32, tf.float32, tf.int32, tf.float32, tf.float32, tf.float32]
    signature = list(map(tf.TensorSpec, shapes, dtypes))
    return tf.function(join_pieces, input_signature=signature, autograph=False)


@tf.autograph.experimental.do_not_convert
def merge_tile_boxes(
    boxes: Any, scores: Any, labels: Any, geometry: Geometry, iou: Any, box_format: str | None
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    if not tf.is_tensor(iou) and not 0 < iou <= 1:
        raise ValueError(f"iou is {iou!r}. Give a share above 0 and up to 1, such as 0.5.")
    count, given = count_images(geometry), {"boxes": boxes, "scores": scores, "labels": labels}
    for name, values in given.items():
        values = values.to_tensor(-1) if isinstance(values, tf.RaggedTensor) else values
        values = values if tf.is_tensor(values) else float64(values)
        rank = 3 if name == "boxes" else 2
        given[name] = values = values[None] if values.shape.rank == rank - 1 else values
        rows = given["boxes"].shape[:2]
        if values.shape.rank != rank or not rows.is_compatible_with(values.shape[:2]):
            wanted = "boxes as [T, N, 4], and scores and labels as [T, N], for T tiles"
            refuse_shape(name, values, count, wanted)
    tiles = read_tiles(geometry, **given)
    zoom = tf.sqrt(tf.abs(tf.linalg.det(tiles["matrix"][0, :2, :2])))
    return traced_join()(
        return_boxes(given["boxes"], tiles, box_format),
        tf.cast(given["scores"], tf.float32),
        tf.cast(given["labels"], tf.int32),
        tile_windows(tiles),
        tf.cast(SEAM_MARGIN / zoom, tf.float32),
        tf.cast(iou, tf.float32),
    )
