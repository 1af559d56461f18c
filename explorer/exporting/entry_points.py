"""The public functions of an export, which are copied into it like the runtime's.

The five names that are only declared here are written out for each export.
"""

# ruff: noqa: F821

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import tensorflow as tf

from explorer.runtime.loading.epochs import make_epoch_callback
from explorer.runtime.loading.loader import build_dataset, count_steps, read_recipe
from explorer.runtime.loading.options import resolve_options
from explorer.runtime.loading.photos import DataFacts
from explorer.runtime.loading.preprocessing import preprocess_image
from explorer.runtime.targets.merging import merge_tile_boxes, merge_tile_masks
from explorer.runtime.targets.predictions import return_boxes, return_masks, return_points

CONFIG: dict[str, Any]
FILES: Any
data_facts: Callable[[], DataFacts]
augment: Callable[..., dict[str, Any]]
default_source: Callable[[], str]


def make_dataset(
    source: Any = None,
    *,
    root: Any = None,
    split: str | None = None,
    training: bool = True,
    epochs: int | None = None,
    first_epoch: int = 0,
    num_shards: int = 1,
    shard_index: int = 0,
    keys: Mapping[str, Any] | None = None,
    keep: Any = None,
    ids: bool = False,
    snapshot: bool = False,
    seed: int | None = None,
    shuffle: bool | None = None,
    sampling: Any = None,
    batch_size: int | None = None,
    remainder: str | None = None,
    cache: Any = None,
    layout: str | None = None,
    target: str | None = None,
    **more: Any,
) -> tf.data.Dataset:
    """Batches of augmented samples. From `seed` on, None means as in CONFIG.

    source: an index (by default the one exported with this), a folder of TFRecord
        shards, a folder or a list of image files, or a tf.data.Dataset of samples.
    root: the folder that the images are in now.
    split: by default the training or the validation split. "all" takes everything.
    epochs: with None, each new iterator is the next epoch, as `model.fit` needs.
        With n, exactly the n epochs from `first_epoch` on, the same every time.
    num_shards, shard_index: this worker's part of the data.
    keys: where a dataset of your own has what, as in {"boxes": "objects/bbox"}.
    keep: its other keys that the batches are to have, as in ["weight"].
    ids: adds `name`, and `source_id` where the data has one.
    snapshot: goes on with the data as it was exported, though its files have changed.
        Samples whose own images are gone or changed are left out.
    sampling: "balanced" or "repeat_factor" trains more often on rare classes; False does not.
    remainder: "keep", "drop" or "fill" a last, partial batch. `valid` marks repeats.
    cache: "memory", a folder, or False. It holds decoded images, before any draw.
    layout: "dict", "keras", "keras_cv", or "tuple" for (image, target).
    target: "label", "mask", "boxes" or another key of a batch, if there are several.
    more: any other setting of CONFIG, such as box_format, ragged, max_boxes, geometry
        or precision. For a dataset of your own: source_box_format, flip_pairs,
        value_range, class_count, and zooms for paired images.
    """
    FILES.check()
    options = resolve_options(
        CONFIG,
        root=root,
        split=split,
        training=training,
        epochs=epochs,
        first_epoch=first_epoch,
        num_shards=num_shards,
        shard_index=shard_index,
        keys=keys,
        keep=keep,
        ids=bool(ids),
        snapshot=bool(snapshot),
        seed=seed,
        shuffle=shuffle,
        sampling=sampling,
        batch_size=batch_size,
        remainder=remainder,
        cache=cache,
        layout=layout,
        target=target,
        **more,
    )
    source = default_source() if source is None else source
    return build_dataset(read_recipe(augment, data_facts()), source, options)


def steps_per_epoch(
    source: Any = None,
    *,
    split: str | None = None,
    training: bool = True,
    batch_size: int | None = None,
    remainder: str | None = None,
    num_shards: int = 1,
    snapshot: bool = False,
    root: Any = None,
    sampling: Any = None,
    repeat_threshold: float | None = None,
) -> int:
    """The number of batches in one epoch of one shard."""
    FILES.check()
    options = resolve_options(
        CONFIG,
        split=split,
        training=training,
        batch_size=batch_size,
        remainder=remainder,
        num_shards=num_shards,
        snapshot=bool(snapshot),
        root=root,
        sampling=sampling,
        repeat_threshold=repeat_threshold,
    )
    return count_steps(
        read_recipe(augment, data_facts()), default_source() if source is None else source, options
    )


def sync_epochs(dataset: tf.data.Dataset) -> Any:
    """A Keras callback that makes the dataset's epoch the one that `fit` is in.

    A run that is resumed, by `initial_epoch` or by BackupAndRestore, then gets the draws
    of an unbroken one, whatever was read from the dataset before.
    """
    return make_epoch_callback(dataset)


def make_dataset_fn(
    source: Any = None, *, global_batch_size: int, epochs: int, **options: Any
) -> Callable[[tf.distribute.InputContext], tf.data.Dataset]:
    """For `strategy.distribute_datasets_from_function`: each worker reads its own shard."""

    def dataset_fn(context: tf.distribute.InputContext) -> tf.data.Dataset:
        return make_dataset(
            source,
            epochs=epochs,
            batch_size=context.get_per_replica_batch_size(global_batch_size),
            num_shards=context.num_input_pipelines,
            shard_index=context.input_pipeline_id,
            **options,
        )

    return dataset_fn


def preprocess(image: Any, *, whole: bool | None = None) -> dict[str, Any]:
    """Returns `image` and `geometry` as evaluation would, with a row for each tile.

    It takes a file's path, its bytes, or decoded pixels, and also works in a tf.function.
    whole: if true, a random crop becomes tiles or the whole image; if false, a centre crop.
        The default is true if the exported data has boxes, masks, points, maps or pairs.
    """
    facts = data_facts() if whole is None else data_facts()._replace(has_located_labels=whole)
    return preprocess_image(augment, image, resolve_options(CONFIG, training=False), facts)


def boxes_to_source(
    boxes: tf.Tensor, geometry: Mapping[str, tf.Tensor], box_format: str | None = None
) -> tf.Tensor:
    """Takes predicted boxes, [B, N, 4] or [N, 4], to xyxy in source pixels.

    `geometry` is that entry of a batch from `preprocess` or `make_dataset(geometry=True)`.
    The boxes are read in that batch's format, unless `box_format` names another.
    """
    return return_boxes(boxes, geometry, box_format)


def points_to_source(
    points: tf.Tensor, geometry: Mapping[str, tf.Tensor], keypoints_at: str | None = None
) -> tf.Tensor:
    """Takes [B, ..., 2] x and y in output pixels to source pixels. A third number is kept."""
    return return_points(points, geometry, keypoints_at)


def masks_to_source(
    masks: tf.Tensor,
    geometry: Mapping[str, tf.Tensor],
    *,
    channels_first: bool | None = None,
    fill: float | None = None,
) -> list[tf.Tensor]:
    """Takes ids or scores, [B, H, W] or [B, H, W, C], to a tensor at each source's size.

    What a crop has cut away is `fill`: by default the ignore id, or 0 for scores.
    """
    return return_masks(masks, geometry, channels_first, fill)


def merge_masks(
    scores: tf.Tensor,
    geometry: Mapping[str, tf.Tensor],
    *,
    channels_first: bool | None = None,
    fill: float | None = None,
) -> tf.Tensor:
    """Takes scores or ids for the tiles of one image, [T, H, W] or [T, H, W, C], to its size.

    Where tiles overlap, scores are averaged. What no tile shows is `fill`.
    """
    return merge_tile_masks(scores, geometry, channels_first, fill)


def merge_boxes(
    boxes: tf.Tensor,
    scores: tf.Tensor,
    labels: tf.Tensor,
    geometry: Mapping[str, tf.Tensor],
    iou: float = 0.5,
    *,
    box_format: str | None = None,
) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Takes the boxes of one image's tiles, [T, N, 4], to xyxy in its pixels, the best first.

    Boxes of one label that agree by `iou` where their tiles meet become one, with the highest
    score. Rows with a label below 0 are padding. Returns boxes, scores and labels.
    """
    return merge_tile_boxes(boxes, scores, labels, geometry, iou, box_format)
