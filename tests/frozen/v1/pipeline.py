"""A tf.data input pipeline from augmentation-explorer.

    for batch in make_dataset():
        batch["image"]

    model.fit(make_dataset(layout="tuple"), epochs=10)

It needs Python 3.10 and TensorFlow 2.15, or newer, and is yours to edit. augment() holds
the steps and CONFIG the other settings. The steps in CONFIG are a record, from which the
explorer can open this file again. Below the public functions is the machinery.
"""

from __future__ import annotations

import functools
import hashlib
import json
import math
import numbers
import os
import struct
import warnings
import zlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

CONFIG = {
    "format": "augmentation-explorer-pipeline",
    "version": 1,
    "steps": [
        {
            "type": "RandomResizedCrop", "height": 12, "width": 16, "scale": [0.5, 1.0],
            "ratio": [0.75, 1.3333333333333333], "when": "always", "enabled": True,
            "key": "random_resized_crop", "interpolation": "bilinear",
            "antialias": False,
        },
        {
            "type": "Flip", "horizontal": 0.5, "vertical": 0.0, "when": "train",
            "enabled": True, "key": "flip",
        },
        {
            "type": "Pad", "height": 14, "width": 16, "align": "center",
            "when": "always", "enabled": True, "key": "pad",
        },
        {
            "type": "Gamma", "low": 0.8, "high": 1.25, "when": "train", "enabled": True,
            "key": "gamma", "probability": 1.0,
        },
        {
            "type": "Normalize", "mean": 0.0, "std": 1.0, "when": "always",
            "enabled": True, "key": "normalize",
        },
    ],
    "precision": "float32",
    "fill": 0,
    "ignore_id": None,
    "min_visibility": 0.0,
    "min_size": 0.0,
    "drop_flags": [],
    "max_boxes": None,
    "box_format": "xywh",
    "channels": 3,
    "channels_first": False,
    "fast_jpeg": False,
    "seed": 3,
    "shuffle": True,
    "batch_size": 8,
    "remainder": "keep",
    "repeats": 1,
    "cache": None,
    "layout": "dict",
    "target": None,
    "ragged": False,
    "flags": False,
    "geometry": False,
    "prefetch": None,
    "parallelism": None,
    "skip_errors": False,
}


@tf.autograph.experimental.do_not_convert
def augment(sample, *, seed, epoch, index, training=True):
    """Augments one sample; equal seed, epoch and index give equal draws.

    `sample` is a dict with `image` (HxWx3, 0-255) and, where there are any, `boxes`
    (Nx4 xyxy in pixels), `labels`, `mask` (HxW) and `label`. So is the result.
    """
    draws = start_draws(seed, epoch, index, training)
    scene = open_scene(sample, CONFIG)
    scene = random_resized_crop(
        scene,
        draws.of("random_resized_crop"),
        height=12,
        width=16,
        scale=(0.5, 1.0),
        ratio=(0.75, 1.3333333333333333),
    )
    if training:
        scene = flip(scene, draws.of("flip"), horizontal=0.5)
    scene = pad(scene, height=14, width=16)
    picture = render(scene)
    if training:
        picture = gamma(picture, draws.of("gamma"), low=0.8, high=1.25)
    picture = normalize(picture)
    return finish(picture)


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
    seed: int | None = None,
    shuffle: bool | None = None,
    batch_size: int | None = None,
    remainder: str | None = None,
    cache: Any = None,
    layout: str | None = None,
    target: str | None = None,
    **more: Any,
) -> tf.data.Dataset:
    """Batches of augmented samples. From `seed` on, None means as in CONFIG.

    source: an index (by default the one beside this file), a folder of TFRecord
        shards, or a tf.data.Dataset of samples as `augment` takes them.
    root: the folder that the images are in now.
    split: by default the training or the validation split. "all" takes everything.
    epochs: with None, each new iterator is the next epoch, as `model.fit` needs.
        With n, exactly the n epochs from `first_epoch` on, the same every time.
    num_shards, shard_index: this worker's part of the data.
    remainder: "keep", "drop" or "fill" a last, partial batch. `valid` marks repeats.
    cache: "memory", a folder, or False. It holds decoded images, before any draw.
    layout: "dict", "keras", "keras_cv", or "tuple" for (image, target).
    target: "label", "soft_label", "mask" or "boxes", if the data has several.
    more: box_format, ragged, max_boxes, flags, geometry, channels, channels_first,
        repeats, prefetch, parallelism, skip_errors, source_box_format.
    """
    options = resolve_options(
        CONFIG,
        root=root,
        split=split,
        training=training,
        epochs=epochs,
        first_epoch=first_epoch,
        num_shards=num_shards,
        shard_index=shard_index,
        seed=seed,
        shuffle=shuffle,
        batch_size=batch_size,
        remainder=remainder,
        cache=cache,
        layout=layout,
        target=target,
        **more,
    )
    return build_dataset(augment, default_source() if source is None else source, options)


def steps_per_epoch(
    source: Any = None,
    *,
    split: str | None = None,
    training: bool = True,
    batch_size: int | None = None,
    remainder: str | None = None,
    num_shards: int = 1,
) -> int:
    """The number of batches in one epoch of one shard."""
    options = resolve_options(
        CONFIG,
        split=split,
        training=training,
        batch_size=batch_size,
        remainder=remainder,
        num_shards=num_shards,
    )
    return count_steps(default_source() if source is None else source, options)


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


def boxes_to_source(
    boxes: tf.Tensor, geometry: Mapping[str, tf.Tensor], box_format: str | None = None
) -> tf.Tensor:
    """Takes predicted boxes, [B, N, 4] or [N, 4], to xyxy in source pixels.

    `geometry` is that entry of a batch from `make_dataset(geometry=True)`.
    """
    return map_boxes_back(boxes, geometry, box_format or CONFIG["box_format"])


def default_source():
    """The index that was written with this module."""
    folder = os.path.dirname(os.path.abspath(__file__))
    return os.path.join(folder, "pipeline.index.jsonl")


# --------------------------------------------------------------------------------------
# Stateless random draws, keyed on seed, epoch, sample index and step.
# --------------------------------------------------------------------------------------


# A step's number: a Python value in an exported module, a float64 tensor in the preview.
Number = Any


def float64(value: Number) -> tf.Tensor:
    # tf.cast would take a Python float through float32.
    if tf.is_tensor(value):
        return tf.cast(value, tf.float64)
    return tf.convert_to_tensor(value, tf.float64)


def is_fixed(value: Number, constant: float) -> bool:
    """Whether a setting is known, while the graph is built, to have this value."""
    return not tf.is_tensor(value) and value == constant


def between(low: Number, high: Number, share: tf.Tensor) -> tf.Tensor:
    return float64(low) + (float64(high) - float64(low)) * share


class Draws(NamedTuple):
    """One sample's random numbers. Outside training every draw is the middle of its range."""

    words: tf.Tensor  # two int64: the seed, and epoch with index
    index: tf.Tensor
    training: bool
    stream: int = 0
    forced: Number = None  # takes the place of every draw, to show the extremes
    forced_chance: Number = None  # the same for chances alone

    def of(self, key: str) -> Draws:
        """An independent stream, so that one step's draws never depend on another's."""
        return self._replace(stream=zlib.crc32(key.encode(), self.stream))

    def of_sample(self, index: tf.Tensor) -> Draws:
        index = tf.cast(index, tf.int64)
        words = self.words + (index - self.index) * tf.constant([0, 1], tf.int64)
        return self._replace(words=words, index=index, stream=0)

    @property
    def is_random(self) -> bool:
        return self.training and self.forced is None

    def seed(self) -> tf.Tensor:
        return self.words + tf.constant([self.stream, 0], tf.int64)

    def uniform(self, *shape: int) -> tf.Tensor:
        """float64 in [0, 1)."""
        if self.is_random:
            dimensions = tf.constant(shape, tf.int32)
            return tf.raw_ops.StatelessRandomUniform(
                shape=dimensions, seed=self.seed(), dtype=tf.float64
            )
        return tf.fill(shape, float64(self.forced if self.training else 0.5))

    def chance(self, probability: Number) -> tf.Tensor:
        """True with each given probability; outside training only where it is 1."""
        probability = float64(probability)
        if not self.training:
            return probability >= 1
        if self.forced_chance is not None:
            return self.forced_chance < probability
        return self.of("chance").uniform(*probability.shape) < probability


def start_draws(seed: Number, epoch: Number, index: Number, training: bool) -> Draws:
    """The draws of one sample. `seed` may also be the `Draws` to use."""
    if isinstance(seed, Draws):
        return seed
    seed, epoch, index = (
        tf.cast(value, tf.int64) if tf.is_tensor(value) else tf.constant(value, tf.int64)
        for value in (seed, epoch, index)
    )
    # An odd multiplier keeps nearby seeds clear of the 32-bit stream numbers added to them.
    words = tf.stack([seed * 0x2545F4914F6CDD1D, epoch * 2**40 + index])
    return Draws(words, index, training)


# --------------------------------------------------------------------------------------
# Decoding of images and masks, upright and with ids as they were stored.
#
# A window is an int32 tensor [top, left, bottom, right] in pixels of the upright image.
# --------------------------------------------------------------------------------------


class Stored(NamedTuple):
    """An encoded image or mask."""

    content: tf.Tensor
    encoding: tf.Tensor  # its position in `encodings`
    encodings: Sequence[str]  # those that the dataset uses; only they enter the graph
    size: tf.Tensor  # upright height and width
    orientation: tf.Tensor | None = None  # EXIF; None where the dataset has no turned file
    white: tf.Tensor | None = None  # the 16-bit value that becomes 255


def cut(pixels: tf.Tensor, window: tf.Tensor) -> tf.Tensor:
    """The window of an HxWxC tensor."""
    start, end = tf.split(window, 2)
    part = tf.strided_slice(pixels, start, end)
    part.set_shape([None, None, pixels.shape[2]])
    return part


def mirror(pixels: tf.Tensor, axes: tf.Tensor) -> tf.Tensor:
    """Reverses the rows and the columns of an HxWxC tensor, each where `axes` is true."""
    rows, columns = tf.unstack(axes, 2)
    turned = tf.cond(rows, lambda: tf.reverse(pixels, [0]), lambda: pixels)
    return tf.cond(columns, lambda: tf.reverse(turned, [1]), lambda: turned)


def transpose_if(swap: tf.Tensor, pixels: tf.Tensor) -> tf.Tensor:
    return tf.cond(swap, lambda: tf.transpose(pixels, [1, 0, 2]), lambda: pixels)


def upright(pixels: tf.Tensor, orientation: tf.Tensor | None) -> tf.Tensor:
    """Applies an EXIF orientation, which TensorFlow's decoders ignore."""
    if orientation is None:
        return pixels
    reverse_rows = tf.reduce_any(tf.equal(orientation, [3, 4, 7, 8]))
    reverse_columns = tf.reduce_any(tf.equal(orientation, [2, 3, 6, 7]))
    return mirror(transpose_if(orientation > 4, pixels), tf.stack([reverse_rows, reverse_columns]))


def by_encoding(stored: Stored, decode: Callable[[str], tf.Tensor]) -> tf.Tensor:
    if len(stored.encodings) == 1:
        return decode(stored.encodings[0])
    branches = [lambda name=name: decode(name) for name in stored.encodings]
    return tf.switch_case(stored.encoding, branches)


def expect_size(actual: tf.Tensor, stored: Stored) -> tf.Operation:
    message = "The file's height and width differ from the index. Export again. Found, expected:"
    same = tf.reduce_all(tf.equal(actual, stored.size))
    return tf.raw_ops.Assert(condition=same, data=[message, actual, stored.size])


def cut_upright(pixels: tf.Tensor, stored: Stored, window: tf.Tensor | None) -> tf.Tensor:
    pixels = upright(pixels, stored.orientation)
    with tf.control_dependencies([expect_size(tf.shape(pixels)[:2], stored)]):
        return tf.identity(pixels) if window is None else cut(pixels, window)


def decode_rgb(content: tf.Tensor) -> tf.Tensor:
    pixels = tf.raw_ops.DecodeImage(contents=content, channels=3, expand_animations=False)
    pixels.set_shape([None, None, 3])
    return pixels


def decode_jpeg_window(stored: Stored, window: tf.Tensor, ratio: int) -> tf.Tensor:
    """Decodes only a window of an upright JPEG, with the same pixels as a full decode."""
    size = tf.io.extract_jpeg_shape(stored.content)[:2]
    # Chroma is interpolated across a window's edge, so decode a margin and trim it.
    start, end = tf.split(window, 2)
    first = tf.maximum(start - [0, 2], 0)
    last = tf.minimum(end + tf.constant([0, 2]), size if ratio == 1 else -(-size // ratio))
    with tf.control_dependencies([expect_size(size, stored)]):
        pixels = tf.io.decode_and_crop_jpeg(
            stored.content,
            tf.concat([first, last - first], 0),
            channels=3,
            ratio=ratio,
            dct_method="INTEGER_ACCURATE",
        )
    return cut(pixels, window - tf.tile(first, [2]))


def decode_jpeg(stored: Stored, window: tf.Tensor | None, ratio: int = 1) -> tf.Tensor:
    """A JPEG, reduced `ratio` times if it is upright. The window is in reduced pixels."""

    def whole() -> tf.Tensor:
        pixels = tf.io.decode_jpeg(stored.content, channels=3, dct_method="INTEGER_ACCURATE")
        return cut_upright(pixels, stored, window)

    if window is None:
        return whole()
    if stored.orientation is None or ratio > 1:
        return decode_jpeg_window(stored, window, ratio)
    return tf.cond(stored.orientation > 1, whole, lambda: decode_jpeg_window(stored, window, 1))


def decode_image(stored: Stored, window: tf.Tensor | None = None) -> tf.Tensor:
    """An image, or a window of it, as HxWx3 uint8. Alpha is dropped."""

    def decode(encoding: str) -> tf.Tensor:
        if encoding == "jpeg":
            return decode_jpeg(stored, window)
        if encoding == "plain":
            return cut_upright(decode_rgb(stored.content), stored, window)
        deep = tf.io.decode_png(stored.content, channels=3, dtype=tf.uint16)
        deep = tf.cast(cut_upright(deep, stored, window), tf.int32)
        white = tf.cast(stored.white, tf.int32)
        return tf.cast(tf.minimum((deep * 255 + white // 2) // white, 255), tf.uint8)

    return by_encoding(stored, decode)


def with_identity_palette(png: tf.Tensor) -> tf.Tensor:
    """Swaps a PNG's palette for a gray ramp: TensorFlow gives colours, never the indices."""

    def before_pixels(at: tf.Tensor) -> tf.Tensor:
        return tf.not_equal(tf.strings.substr(png, at + 4, 4), "IDAT")

    def skip_chunk(at: tf.Tensor) -> list[tf.Tensor]:
        length = tf.io.decode_raw(tf.strings.substr(png, at, 4), tf.int32, little_endian=False)
        return [at + tf.maximum(tf.reshape(length, []), 0) + 12]

    header_length = 33
    (pixels_at,) = tf.while_loop(before_pixels, skip_chunk, [tf.constant(header_length)])
    ramp = b"PLTE" + bytes(level for level in range(256) for _ in range(3))
    chunk = struct.pack(">I", 768) + ramp + struct.pack(">I", zlib.crc32(ramp))
    header = tf.strings.substr(png, 0, header_length)
    return tf.strings.join([header, chunk, tf.strings.substr(png, pixels_at, -1)])


def look_up(ids: tf.Tensor, table: Mapping[int, int], default: tf.Tensor | int) -> tf.Tensor:
    """Maps ids through a table, to int32; those that it does not list become `default`."""
    ids, default = tf.cast(ids, tf.int32), tf.cast(default, tf.int32)
    if not table:
        return tf.fill(tf.shape(ids), default)
    keys = sorted(table)
    values = tf.constant([table[key] for key in keys], tf.int32)
    if keys[0] >= -1 and keys[-1] < 2**16:
        # One spare entry at each end takes every id outside the table.
        spare = tf.fill([keys[-1] + 4], default)
        dense = tf.tensor_scatter_nd_update(spare, [[key + 2] for key in keys], values)
        return tf.gather(dense, tf.clip_by_value(ids, -2, keys[-1] + 1) + 2)
    places = tf.reshape(tf.searchsorted(keys, tf.reshape(ids, [-1])), tf.shape(ids))
    places = tf.minimum(places, len(keys) - 1)
    mapped = tf.where(tf.equal(tf.gather(keys, places), ids), tf.gather(values, places), default)
    mapped.set_shape(ids.shape)
    return mapped


def decode_mask(
    stored: Stored,
    colours: Mapping[int, int],
    ignore_id: tf.Tensor | int,
    window: tf.Tensor | None = None,
    missing_id: int = 255,
) -> tf.Tensor:
    """A mask, or a window of it, as HxWx1 int32. `colours` maps 0xRRGGBB to ids.

    Other colours become `ignore_id`, and a sample without a mask is all `missing_id`.
    """

    def decode(encoding: str) -> tf.Tensor:
        if encoding == "missing":
            size = stored.size if window is None else window[2:] - window[:2]
            return tf.fill([size[0], size[1], 1], missing_id)
        if encoding == "colour":
            rgb = tf.cast(cut_upright(decode_rgb(stored.content), stored, window), tf.int32)
            red, green, blue = tf.split(rgb, 3, axis=2)
            return look_up(red * 65536 + green * 256 + blue, colours, ignore_id)
        if encoding == "bits":
            levels = tf.io.decode_png(stored.content, channels=1)
            return tf.cast(tf.minimum(cut_upright(levels, stored, window), 1), tf.int32)
        if encoding == "binary":
            rgb = cut_upright(decode_rgb(stored.content), stored, window)
            return tf.cast(rgb[..., :1] >= 128, tf.int32)
        png = with_identity_palette(stored.content) if encoding == "palette" else stored.content
        dtype = tf.uint16 if encoding == "gray16" else tf.uint8
        pixels = cut_upright(tf.io.decode_png(png, channels=0, dtype=dtype), stored, window)
        if encoding == "int32":
            return tf.bitcast(tf.ensure_shape(pixels, [None, None, 4]), tf.int32)[..., None]
        return tf.cast(pixels[..., :1], tf.int32)

    mask = by_encoding(stored, decode)
    mask.set_shape([None, None, 1])
    return mask


# --------------------------------------------------------------------------------------
# The view: where the source image lies on the canvas. Geometry changes it and moves no pixels.
#
# Vectors are float64 (y, x). A rectangle is [[top, left], [bottom, right]], on pixel edges.
# --------------------------------------------------------------------------------------


# Added before rounding, so that an exact tie falls the same way however a graph is optimised.
NUDGE = 1e-7


class View(NamedTuple):
    """canvas = source * scale + offset. A negative scale is a flip."""

    size: tf.Tensor  # of the canvas
    scale: tf.Tensor
    offset: tf.Tensor
    visible: tf.Tensor  # the part of the source that no crop has removed
    readable: tf.Tensor  # the whole source pixels that resampling may draw on
    interpolation: str | None = None  # None while nothing has been resampled
    antialias: bool = False
    ties: Number = NUDGE  # the way in which a mask pixel halfway between two goes


def round_down(values: tf.Tensor) -> tf.Tensor:
    return tf.floor(values + NUDGE)


def round_up(values: tf.Tensor) -> tf.Tensor:
    return tf.math.ceil(values - NUDGE)


def round_nearest(values: tf.Tensor) -> tf.Tensor:
    return tf.floor(values + (0.5 + NUDGE))


def clamp(values: tf.Tensor, low: Number, high: Number) -> tf.Tensor:
    return tf.minimum(tf.maximum(values, low), high)


def ordered(rectangles: tf.Tensor) -> tf.Tensor:
    """Puts the lower corner first again, after a flip."""
    return tf.stack([tf.reduce_min(rectangles, -2), tf.reduce_max(rectangles, -2)], -2)


def extent(rectangles: tf.Tensor) -> tf.Tensor:
    low, high = tf.unstack(rectangles, axis=-2)
    return high - low


def on_canvas(view: View, rectangles: tf.Tensor) -> tf.Tensor:
    return ordered(rectangles * view.scale + view.offset)


def in_source(view: View, rectangles: tf.Tensor) -> tf.Tensor:
    return ordered((rectangles - view.offset) / view.scale)


def from_origin(size: tf.Tensor) -> tf.Tensor:
    return tf.stack([float64([0, 0]), size])


def whole_view(size: tf.Tensor) -> View:
    everything = from_origin(size)
    return View(size, float64([1, 1]), float64([0, 0]), everything, everything)


def resampled(view: View, size: tf.Tensor, interpolation: str, antialias: bool) -> View:
    """Stretches the canvas to `size`."""
    factor = size / view.size
    readable = view.visible
    if view.interpolation is not None:
        low, high = tf.unstack(view.visible)
        readable = tf.stack([round_down(low), round_up(high)])
    return view._replace(
        size=size,
        scale=view.scale * factor,
        offset=view.offset * factor,
        readable=readable,
        interpolation=interpolation,
        antialias=antialias,
        ties=tf.sign(view.scale) * NUDGE,
    )


def padded(view: View, size: tf.Tensor, before: Number) -> View:
    return view._replace(size=size, offset=view.offset + before)


def cropped(view: View, start: tf.Tensor, size: tf.Tensor) -> View:
    """Keeps `size` pixels from `start` on. Where that is outside the canvas, it pads."""
    window = in_source(view, tf.stack([start, start + size]))
    visible = clamp(window, *tf.unstack(view.visible))
    return view._replace(size=size, offset=view.offset - start, visible=visible)


def snapped(view: View) -> View:
    """Moves a randomly drawn window to whole source pixels, which resample much faster."""
    if view.interpolation is None:
        return view
    source = round_nearest(view.visible)
    canvas = round_nearest(on_canvas(view, view.visible))
    source_size, canvas_size = extent(source), extent(canvas)
    scale = tf.sign(view.scale) * canvas_size / tf.maximum(source_size, 1)
    offset = tf.reduce_mean(canvas - source * scale, 0)
    # In a small window, half a pixel would be a visible change of scale.
    snap = tf.reduce_all(tf.minimum(source_size, canvas_size) >= 32)
    return view._replace(
        scale=tf.where(snap, scale, view.scale),
        offset=tf.where(snap, offset, view.offset),
        visible=tf.where(snap, source, view.visible),
        readable=tf.where(snap, source, view.readable),
    )


def flipped(view: View, axes: tf.Tensor) -> View:
    return view._replace(
        scale=tf.where(axes, -view.scale, view.scale),
        offset=tf.where(axes, view.size - view.offset, view.offset),
    )


def covered_pixels(view: View) -> tf.Tensor:
    """The canvas pixels whose centres the image covers; the rest is padding."""
    low, high = tf.unstack(on_canvas(view, view.visible))
    # A centre right on the edge counts as outside, where a resampler would give black.
    start = clamp(tf.math.ceil(low - 0.49), 0, view.size)
    return tf.stack([start, clamp(tf.floor(high + 0.49), start, view.size)])


def static_size(size: tf.Tensor) -> list[int | None]:
    """Height and width, where they follow from a graph's constants alone."""
    if tf.executing_eagerly():
        return [None, None]
    # Shape inference folds constants further than tf.get_static_value does.
    return tf.broadcast_to(False, tf.cast(size, tf.int32)).shape.with_rank(2).as_list()


# --------------------------------------------------------------------------------------
# Boxes with their labels, and the eight box formats. Arithmetic is float64; output is float32.
# --------------------------------------------------------------------------------------


BOX_FORMATS = (
    "xyxy",
    "xywh",
    "yxyx",
    "center_xywh",
    "rel_xyxy",
    "rel_xywh",
    "rel_yxyx",
    "rel_center_xywh",
)
# What becomes of a box: the first of these that applies.
FATES = ("kept", "no area left", "drop_flags", "min_visibility", "min_size", "max_boxes")


class Objects(NamedTuple):
    """Every box keeps its row until the end, so that labels cannot get out of step."""

    boxes: tf.Tensor  # N rectangles
    labels: tf.Tensor
    flags: dict[str, tf.Tensor]
    visibility: tf.Tensor  # the share of each box that is left


def as_rectangles(boxes_xyxy: tf.Tensor) -> tf.Tensor:
    return tf.reverse(tf.reshape(float64(boxes_xyxy), [-1, 2, 2]), [2])


def as_xyxy(rectangles: tf.Tensor) -> tf.Tensor:
    return tf.reshape(tf.reverse(rectangles, [-1]), [-1, 4])


def area(rectangles: tf.Tensor) -> tf.Tensor:
    return tf.reduce_prod(extent(rectangles), -1)


def clipped(objects: Objects, boxes: tf.Tensor, bounds: tf.Tensor) -> Objects:
    """The objects at `boxes`, cut to `bounds`."""
    inside = clamp(boxes, *tf.unstack(bounds))
    share = tf.math.divide_no_nan(area(inside), area(boxes))
    return objects._replace(boxes=inside, visibility=objects.visibility * share)


def fates(objects: Objects, config: Mapping[str, Any]) -> tf.Tensor:
    """Each box's position in FATES."""
    shorter_side = tf.reduce_min(extent(objects.boxes), -1)
    fate = tf.where(shorter_side + NUDGE < float64(config["min_size"]), 4, 0)
    fate = tf.where(objects.visibility + NUDGE < float64(config["min_visibility"]), 3, fate)
    for name in config["drop_flags"]:
        if name in objects.flags:
            fate = tf.where(objects.flags[name], 2, fate)
    fate = tf.where((shorter_side > 1e-4) & (objects.visibility > 1e-12), fate, 1)
    if config["max_boxes"] is None:
        return fate
    kept = tf.equal(fate, 0)
    surplus = tf.cumsum(tf.cast(kept, tf.int32)) > tf.cast(config["max_boxes"], tf.int32)
    return tf.where(kept & surplus, 5, fate)


def relative_units(box_format: str, size_hw: tf.Tensor) -> tf.Tensor:
    size = float64(size_hw)
    pair = size if box_format == "rel_yxyx" else tf.reverse(size, [-1])
    return tf.concat([pair, pair], -1)[..., None, :]


def from_xyxy(boxes: tf.Tensor, box_format: str, size_hw: tf.Tensor) -> tf.Tensor:
    """Converts [..., N, 4] pixel corners to a format, as float32."""
    boxes = float64(boxes)
    low, high = tf.split(boxes, 2, -1)
    if box_format.endswith("center_xywh"):
        boxes = tf.concat([(low + high) / 2, high - low], -1)
    elif box_format.endswith("xywh"):
        boxes = tf.concat([low, high - low], -1)
    elif box_format.endswith("yxyx"):
        boxes = tf.gather(boxes, [1, 0, 3, 2], axis=-1)
    if box_format.startswith("rel_"):
        boxes /= relative_units(box_format, size_hw)
    return tf.cast(boxes, tf.float32)


def to_xyxy(boxes: tf.Tensor, box_format: str, size_hw: tf.Tensor) -> tf.Tensor:
    """Converts [..., N, 4] boxes of any dtype from a format to float32 pixel corners."""
    boxes = float64(boxes)
    if box_format.startswith("rel_"):
        boxes *= relative_units(box_format, size_hw)
    first, second = tf.split(boxes, 2, -1)
    if box_format.endswith("center_xywh"):
        boxes = tf.concat([first - second / 2, first + second / 2], -1)
    elif box_format.endswith("xywh"):
        boxes = tf.concat([first, first + second], -1)
    elif box_format.endswith("yxyx"):
        boxes = tf.gather(boxes, [1, 0, 3, 2], axis=-1)
    return tf.cast(boxes, tf.float32)


def box_corners(rectangles: tf.Tensor) -> tf.Tensor:
    """[..., 2, 2] rectangles as their [..., 4, 2] corners."""
    low, high = tf.unstack(rectangles, axis=-2)
    takes_high = [[False, False], [False, True], [True, False], [True, True]]
    return tf.where(takes_high, high[..., None, :], low[..., None, :])


def map_boxes_back(
    boxes: tf.Tensor, geometry: Mapping[str, tf.Tensor], box_format: str
) -> tf.Tensor:
    """Takes [..., N, 4] output boxes to xyxy in source pixels, clipped to the source image."""
    corners = float64(to_xyxy(boxes, box_format, geometry["size"]))
    corners = box_corners(tf.stack(tf.split(corners, 2, -1), -2))
    back = tf.linalg.inv(float64(geometry["matrix"]))[..., None, :2, :]
    moved = tf.matmul(corners, back[..., :2], transpose_b=True) + back[..., None, :, 2]
    limit = tf.reverse(float64(geometry["source_size"]), [-1])[..., None, None, :]
    moved = clamp(moved, 0, limit)
    return tf.cast(tf.concat([tf.reduce_min(moved, -2), tf.reduce_max(moved, -2)], -1), tf.float32)


# --------------------------------------------------------------------------------------
# The loader's options: the saved configuration, overridden by the arguments that were given.
# --------------------------------------------------------------------------------------


LAYOUTS = ("dict", "tuple", "keras", "keras_cv")
REMAINDERS = ("keep", "drop", "fill")
TARGETS = ("label", "soft_label", "mask", "boxes")
Options = Mapping[str, Any]


def resolve_options(config: Mapping[str, Any], **given: Any) -> Options:
    options = {
        "training": True,
        "epochs": None,
        "first_epoch": 0,
        "num_shards": 1,
        "shard_index": 0,
        "root": None,
        "split": None,
        "source_box_format": "xyxy",
        **config,
    }
    if unknown := sorted(set(given) - set(options)):
        raise ValueError(f"There is no loader argument {unknown[0]!r}. See help(make_dataset).")
    options["shuffle"] = config["shuffle"] and given.get("training", True)
    options.update({name: value for name, value in given.items() if value is not None})
    cache = options["cache"]
    options["cache"] = "memory" if cache is True else os.fspath(cache) if cache else None

    choices = {
        "layout": LAYOUTS,
        "remainder": REMAINDERS,
        "target": (*TARGETS, None),
        "box_format": BOX_FORMATS,
        "source_box_format": BOX_FORMATS,
        "channels": (3, 1),
    }
    for name, allowed in choices.items():
        if options[name] not in allowed:
            raise ValueError(f"{name} is {options[name]!r}. Give one of {allowed}.")
    least = dict.fromkeys(["seed", "first_epoch", "shard_index", "prefetch"], 0)
    least |= dict.fromkeys(["batch_size", "epochs", "repeats", "num_shards"], 1)
    least |= dict.fromkeys(["max_boxes", "parallelism"], 1)
    for name, low in least.items():
        value = options[name]
        if value is not None and not (isinstance(value, numbers.Integral) and int(value) >= low):
            raise ValueError(f"{name} is {value!r}. Give a whole number of at least {low}.")
    if options["shard_index"] >= options["num_shards"]:
        raise ValueError(
            f"shard_index is {options['shard_index']}. Give one below num_shards, "
            f"which is {options['num_shards']}."
        )
    return options


def evens_out_shards(options: Options) -> bool:
    """Whether short shards take a repeat, so that every worker makes as many steps."""
    return options["num_shards"] > 1 and (options["training"] or options["remainder"] == "fill")


def shard_sizes(total: int, options: Options) -> tuple[int, int]:
    """This shard's own samples, and their number with the repeat that evens it out."""
    own = len(range(options["shard_index"], total, options["num_shards"]))
    return own, -(-total // options["num_shards"]) if evens_out_shards(options) else own


def count_batches(samples: int, options: Options) -> int:
    if options["remainder"] == "drop":
        return samples // options["batch_size"]
    return -(-samples // options["batch_size"])


# --------------------------------------------------------------------------------------
# A sample on its way through the steps: a `Scene` until it is rendered, then a `Picture`.
# --------------------------------------------------------------------------------------


# Gives the HxWxC pixels of an int32 window [top, left, bottom, right].
Layer = Callable[[tf.Tensor], tf.Tensor]


class Pixels(NamedTuple):
    """Pixels that are decoded only when a window of them is asked for."""

    image: Layer | None = None
    mask: Layer | None = None
    real: Layer | None = None  # uint8, 0 on padding; None where there is none
    # With fast_jpeg: the largest reduction on offer, and a reader of (window, reduction).
    most_reduction: tf.Tensor | None = None
    reduced_image: Callable[[tf.Tensor, tf.Tensor], tf.Tensor] | None = None


class About(NamedTuple):
    """What travels with a sample besides its pixels and boxes."""

    config: Mapping[str, Any]
    name: tf.Tensor | str
    source_size: tf.Tensor
    matrix: tf.Tensor  # 3x3, (y, x, 1) from the source to where the current pixels are
    ignore_id: tf.Tensor
    label: tf.Tensor | None
    soft_label: tf.Tensor | None


class Scene(NamedTuple):
    view: View
    pixels: Pixels
    objects: Objects | None  # in the pixels' own coordinates; the view places them
    about: About


class Picture(NamedTuple):
    """Rendered pixels. Padding is added last, so that colour steps leave it alone."""

    image: tf.Tensor | None  # uint8, or float32 0-255; at least one pixel
    mask: tf.Tensor | None
    real: tf.Tensor | None
    place: tf.Tensor  # the rectangle of the canvas that the image covers; it may be empty
    size: tf.Tensor
    objects: Objects | None
    about: About
    # The output is (pixels - shift) * gain, per channel.
    shift: Number = None
    gain: Number = None


def held(pixels: tf.Tensor | None) -> Layer | None:
    return None if pixels is None else lambda window: cut(pixels, window)


def as_ids(values: Any) -> tf.Tensor:
    values = tf.convert_to_tensor(values)
    return tf.cast(tf.round(float64(values)) if values.dtype.is_floating else values, tf.int32)


def as_rgb(image: Any) -> tf.Tensor:
    """HxWx3, as uint8 or float32, from a gray, RGB or RGBA image of any dtype."""
    image = tf.convert_to_tensor(image)
    if image.dtype != tf.uint8:
        image = tf.cast(image, tf.float32)
    if image.shape.rank == 2:
        image = image[..., None]
    image = tf.ensure_shape(image, [None, None, None])
    if image.shape[2] != 3:
        channels = tf.where(tf.shape(image)[2] < 3, [0, 0, 0], [0, 1, 2])
        image = tf.gather(image, channels, axis=2)
    return image


def decoded_pixels(sample: Mapping[str, Any]) -> tuple[Pixels, tf.Tensor]:
    image = as_rgb(sample["image"])
    size = image.shape[:2].as_list() if image.shape.is_fully_defined() else tf.shape(image)[:2]
    mask = None
    if sample.get("mask") is not None:
        ids = as_ids(sample["mask"])
        message = "The mask's height and width differ from the image's:"
        same = tf.reduce_all(tf.equal(tf.shape(ids)[:2], size))
        with tf.control_dependencies([tf.Assert(same, [message, tf.shape(ids), size])]):
            mask = tf.reshape(ids, [size[0], size[1], 1])
    return Pixels(held(image), held(mask)), size


def open_objects(sample: Mapping[str, Any]) -> Objects | None:
    if sample.get("boxes") is None:
        return None

    def dense(values: Any) -> tf.Tensor:
        is_ragged = isinstance(values, tf.RaggedTensor)
        return values.to_tensor() if is_ragged else tf.convert_to_tensor(values)

    boxes = as_rectangles(dense(sample["boxes"]))
    labels = sample.get("labels")
    labels = tf.zeros(tf.shape(boxes)[:1], tf.int32) if labels is None else as_ids(labels)
    flags = {name: tf.cast(values, tf.bool) for name, values in sample.get("flags", {}).items()}
    # Padding rows and inverted boxes start with nothing visible, and so are dropped.
    low, high = tf.unstack(boxes, axis=1)
    is_box = tf.reduce_all(high > low, 1) & (labels >= 0)
    return Objects(boxes, labels, flags, tf.cast(is_box, tf.float64))


def open_scene(
    sample: Mapping[str, Any],
    config: Mapping[str, Any],
    ignore_id: Number = 255,
    class_count: int = 0,
) -> Scene:
    """Starts from a decoded `image`, or from the `size` and lazy `pixels` that the loader gives.

    With `class_count` the sample also gets a soft label.
    """
    config = {**config, **sample.get("overrides", {})}
    if "image" in sample:
        pixels, size = decoded_pixels(sample)
    else:
        pixels, size = sample.get("pixels", Pixels()), sample["size"]
    if config["ignore_id"] is None:
        ignore_id = sample.get("ignore_id", ignore_id)
    else:
        ignore_id = config["ignore_id"]
    label = None if sample.get("label") is None else as_ids(sample["label"])
    soft_label = None
    if class_count and label is not None:
        soft_label = tf.one_hot(label, sample.get("class_count", class_count))
    size = float64(size)
    about = About(
        config=config,
        name=sample.get("name", ""),
        source_size=size,
        matrix=float64([[1, 0, 0], [0, 1, 0], [0, 0, 1]]),
        ignore_id=tf.cast(ignore_id, tf.int32),
        label=label,
        soft_label=soft_label,
    )
    return Scene(whole_view(size), pixels, open_objects(sample), about)


def moved(about: About, linear: tf.Tensor, offset: tf.Tensor) -> About:
    """Notes that the pixels went through `linear @ (y, x) + offset`."""
    matrix = tf.concat([tf.concat([linear, offset[:, None]], 1), float64([[0, 0, 1]])], 0)
    return about._replace(matrix=tf.matmul(matrix, about.matrix))


def require(condition: tf.Tensor, about: About, *message: Any) -> Any:
    """A context whose ops wait for a check that names the sample."""
    check = tf.raw_ops.Assert(condition=condition, data=[about.name, *message])
    return tf.control_dependencies([check])


# --------------------------------------------------------------------------------------
# From stacked samples to the batch that a consumer expects.
# --------------------------------------------------------------------------------------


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


# --------------------------------------------------------------------------------------
# What the loader needs from a source, and ways to order, guard and cache its rows.
# --------------------------------------------------------------------------------------


SHUFFLE_BUFFER = 1024
# Decoded images are large, so fewer of them wait.
DECODED_SHUFFLE_BUFFER = 256
Row = dict[str, Any]  # one element of a source; "valid" is false for a repeat


class Source(NamedTuple):
    length: int | None  # this shard's rows in one epoch, if known
    rows: Callable[[tf.Tensor], tf.data.Dataset]  # of an epoch
    open: Callable[[Row], dict[str, Any]]  # gives what `augment` takes
    examples: Callable[[], Sequence[Sequence[Any]]]  # some (height, width, name) of its images
    files: Callable[[Row], tf.Tensor] | None = None  # names a row's files, if `open` decodes
    # Rows from one place to another in an epoch, where that is cheap.
    stretch: Callable[[tf.Tensor, tf.Tensor, tf.Tensor], tf.data.Dataset] | None = None


def parallel_calls(options: Options) -> int:
    return options["parallelism"] or tf.data.AUTOTUNE


def order_seed(epoch: Any, options: Options) -> tf.Tensor:
    return tf.stack([tf.constant(options["seed"], tf.int64), tf.cast(epoch, tf.int64)])


def shuffled_places(places: tf.Tensor, count: int, epoch: Any, options: Options) -> tf.Tensor:
    """Where each place goes in the epoch's permutation of 0..count-1, without listing all."""
    if not options["shuffle"] or count < 2:
        return places
    seed = order_seed(epoch, options)
    if count <= 4096:
        return tf.gather(
            tf.random.experimental.stateless_shuffle(tf.range(count, dtype=tf.int64), seed), places
        )

    def permute(values: tf.Tensor, last: int) -> tf.Tensor:
        return tf.random.experimental.index_shuffle(values, seed, tf.constant(last, tf.int64))

    if (count - 1) & (count - 2):
        return permute(places, count - 1)
    # index_shuffle repeats a value if its last index is a power of two: add one and step over it.
    moved = permute(places, count)
    return tf.where(moved < count, moved, permute(tf.constant(count, tf.int64), count))


def buffer_shuffled(
    rows: tf.data.Dataset, size: int, epoch: Any, options: Options
) -> tf.data.Dataset:
    if not options["shuffle"]:
        return rows
    # Dataset.shuffle would mix in the global seed.
    seed, second_seed = tf.unstack(order_seed(epoch, options) + 1)
    specs = tf.nest.flatten(rows.element_spec)
    shuffled = tf.raw_ops.ShuffleDataset(
        input_dataset=tf.data.experimental.to_variant(rows),
        buffer_size=size,
        seed=seed,
        seed2=second_seed,
        reshuffle_each_iteration=False,
        output_types=[spec.dtype for spec in specs],
        output_shapes=[spec.shape for spec in specs],
    )
    return tf.data.experimental.from_variant(shuffled, rows.element_spec)


def cached(rows: tf.data.Dataset, identity: Sequence[Any], options: Options) -> tf.data.Dataset:
    """Keeps rows in memory, or in a folder under a name that no other data has."""
    if options["cache"] == "memory":
        return rows.cache()
    keys = ("num_shards", "shard_index", "training", "remainder", "shuffle", "seed", "fast_jpeg")
    facts = repr([*identity, rows.element_spec, *(options[key] for key in keys)])
    tf.io.gfile.makedirs(options["cache"])
    name = f"decoded-{hashlib.sha256(facts.encode()).hexdigest()[:16]}"
    return rows.cache(tf.io.gfile.join(options["cache"], name))


def fail_on(files: tf.Tensor, fine: Any = False) -> tf.Operation:
    message = (
        "is missing, damaged or changed, or a step does not fit it; TensorFlow has logged the "
        "cause. Mend it and export again, or pass skip_errors=True."
    )
    return tf.raw_ops.Assert(condition=fine, data=[files, message])


def map_naming_failures(
    rows: tf.data.Dataset,
    work: Callable[[Row], Mapping[str, Any]],
    files: Callable[[Row], tf.Tensor],
    options: Options,
) -> tf.data.Dataset:
    """`rows.map(work)`, but a failure names its file, which TensorFlow's decoders never do."""

    def report(row: Row) -> tf.Tensor:
        name = files(row)
        skip = options["skip_errors"]
        with tf.control_dependencies([tf.print("Skipped", name) if skip else fail_on(name)]):
            return tf.identity(name)

    def attempt(row: Row) -> tf.data.Dataset:
        one = tf.data.Dataset.from_tensors(row)
        done = one.map(work).ignore_errors(log_warning=True)
        nothing = one.map(report).flat_map(lambda _: stand_in(done.element_spec).take(0))
        return done.concatenate(nothing).take(1)

    return rows.interleave(attempt, num_parallel_calls=parallel_calls(options), deterministic=True)


def stand_in(spec: Any) -> tf.data.Dataset:
    """One element of zeros."""

    def zeros(part: tf.TensorSpec) -> tf.Tensor:
        value = tf.zeros([size or 0 for size in part.shape], part.dtype)
        return tf.raw_ops.PlaceholderWithDefault(input=value, shape=part.shape)

    return tf.data.Dataset.range(1).map(lambda _: tf.nest.map_structure(zeros, spec))


def map_watching_for_gaps(
    rows: tf.data.Dataset,
    work: Callable[[Row], Mapping[str, Any]],
    files: Callable[[Row], tf.Tensor],
    options: Options,
) -> tf.data.Dataset:
    """The same at a fifth of the cost, for rows that can cheaply be listed twice."""
    numbered = rows.enumerate(1)
    done = numbered.map(lambda number, row: (number, work(row)), parallel_calls(options))
    done = done.ignore_errors(log_warning=True).concatenate(stand_in(done.element_spec))

    def check(expected: tuple[tf.Tensor, Row], found: tuple[tf.Tensor, Any]) -> Any:
        fine = tf.equal(expected[0], found[0])
        with tf.control_dependencies(
            [fail_on(tf.cond(fine, lambda: "", lambda: files(expected[1])), fine)]
        ):
            return tf.nest.map_structure(tf.identity, found[1])

    return tf.data.Dataset.zip((numbered, done)).map(check)


# --------------------------------------------------------------------------------------
# The index: a header line, then one JSON line per sample, which is parsed inside the graph.
# --------------------------------------------------------------------------------------


INDEX_FORMAT = "augmentation-explorer-index"
INDEX_VERSION = 1
# A line holds the texts name, image and mask, then these numbers, then boxes, labels and flags.
LINE_NUMBERS = (
    "index",
    "height",
    "width",
    "label",
    "image_encoding",
    "image_orientation",
    "image_white",
    "image_copied",
    "mask_encoding",
    "mask_orientation",
    "mask_inline",
)
Header = Mapping[str, Any]


def read_header(path: str) -> Header:
    try:
        with tf.io.gfile.GFile(path, "rb") as file:
            header = json.loads(file.readline())
    except tf.errors.OpError:
        raise ValueError(
            f"Cannot read {path}. Keep it beside the module or shards that it was written with."
        ) from None
    except ValueError:
        header = None
    if not isinstance(header, dict) or header.get("format") != INDEX_FORMAT:
        raise ValueError(f"{path} is not an index. Pass one that export or pack wrote.")
    if header["version"] > INDEX_VERSION:
        raise ValueError(f"{path} comes from a newer release. Export this module again with it.")
    return header


def choose_splits(header: Header, options: Options) -> list[Header]:
    """The asked-for split; by default the training or the validation split, if there is one."""
    splits, wanted = header["splits"], options["split"]
    named = {split["name"]: split for split in splits}
    if wanted == "all" or (wanted is None and len(splits) == 1):
        return splits
    usual = ["train", "trainval"] if options["training"] else ["val", "test"]
    synonyms = {"training": "train", "valid": "val", "validation": "val"}
    for name in usual if wanted is None else [wanted, synonyms.get(wanted, wanted)]:
        if name in named:
            return [named[name]]
    problem = f"no split {usual[0] if wanted is None else wanted!r}"
    raise ValueError(
        f"The data has {problem}. Set split to one of {[*filter(None, named), 'all']}."
    )


def find_root(header: Header, folder: str, root: Any) -> str:
    """Where the images are: as given, else as seen from the index, else where they were."""
    if root is not None:
        places = [os.path.expanduser(os.fspath(root))]
    else:
        places = [tf.io.gfile.join(folder, header["root"]), header["absolute_root"]]
    examples = header["example_files"]
    for place in places:
        paths = (os.fsencode(f"{place}/{name}") for name in examples)
        if not examples or any(map(tf.io.gfile.exists, paths)):
            return place if "://" in place else os.path.realpath(place)
    raise ValueError(
        f"{examples[0]} is not in {places[-1]}. Pass the folder that holds it now as root=."
    )


def warn_if_stale(header: Header, path: str, root: str) -> None:
    written = min(header["written_ns"], tf.io.gfile.stat(path).mtime_nsec + 10**9)
    for name in header["annotation_files"]:
        file = f"{root}/{name}"
        if not tf.io.gfile.exists(os.fsencode(file)):
            continue
        # gfile gives whole seconds.
        changed = tf.io.gfile.stat(file).mtime_nsec if "://" in file else os.stat(file).st_mtime_ns
        if changed > written:
            message = f"{path} is older than {file}. Export again to take in what has changed."
            warnings.warn(message, stacklevel=2)
            return


def unescape(text: tf.Tensor) -> tf.Tensor:
    r"""Undoes the index's \uXXXX escapes, each of which stands for the byte in its last digits."""
    pieces = tf.strings.split(text, "\\u")
    codes = tf.io.decode_raw(tf.strings.substr(pieces[1:], 2, 2), tf.uint8, fixed_length=2)
    digits = tf.cast(codes, tf.int32) % 32 + tf.where(codes >= ord("a"), 9, -16)
    escaped = tf.gather([bytes([code]) for code in range(256)], digits[:, 0] * 16 + digits[:, 1])
    return pieces[0] + tf.strings.reduce_join(escaped + tf.strings.substr(pieces[1:], 4, -1))


def parse_line(line: tf.Tensor, header: Header) -> dict[str, Any]:
    # Keys come in a fixed order and texts hold no bare quote, so no JSON parser is needed.
    parts = tf.raw_ops.StringSplitV2(input=line[None], sep='"', maxsplit=12).values
    _, _, _, name, _, _, _, image, _, _, _, mask, rest = tf.unstack(parts, 13)
    words = tf.strings.regex_replace(rest, '"[a-z_]+"', "")
    words = tf.raw_ops.StringSplit(input=words[None], delimiter=" ,:[]{}\r").values
    fixed, per_box = tf.split(tf.strings.to_number(words, tf.float64), [len(LINE_NUMBERS), -1])
    numbers = tf.unstack(tf.cast(fixed, tf.int32), len(LINE_NUMBERS))
    record = dict(zip(LINE_NUMBERS, numbers, strict=True))
    if header["escaped"]:
        name, image, mask = map(unescape, (name, image, mask))
    record.update(name=name, image=image, mask=mask)
    sizes = [size[:2] for split in header["splits"] for size in split["sizes"]]
    if all(size == sizes[0] for size in sizes):
        record["size"] = tf.constant(sizes[0])
    else:
        record["size"] = tf.stack([record["height"], record["width"]])
    if header["has_boxes"]:
        columns = tf.reshape(per_box, [6, -1])
        boxes, labels, bits = tf.split(columns, [4, 1, 1])
        record["boxes"] = tf.cast(tf.reshape(boxes, [-1, 4]), tf.float32)
        record["labels"] = tf.cast(tf.reshape(labels, [-1]), tf.int32)
        bits = tf.cast(tf.reshape(bits, [-1]), tf.int64)
        record["flags"] = {
            flag: bits // 2**place % 2 > 0 for place, flag in enumerate(header["flags"])
        }
    return record


def read_image(record: Mapping[str, Any], root: str, folder: str) -> tf.Tensor:
    """Files that TensorFlow could not decode were copied, converted, to beside the index."""
    base = tf.gather([os.fsencode(root), os.fsencode(folder)], record["image_copied"])
    return tf.io.read_file(tf.strings.join([base, record["image"]], "/"))


def read_mask(record: Mapping[str, Any], root: str) -> tf.Tensor:
    """Masks that were drawn or converted are in the line itself, as base64."""
    return tf.cond(
        record["mask_inline"] > 0,
        lambda: tf.io.decode_base64(record["mask"]),
        lambda: tf.io.read_file(tf.strings.join([os.fsencode(root), record["mask"]], "/")),
    )


def stored_image(record: Mapping[str, Any], header: Header, content: tf.Tensor) -> Stored:
    orientation = record["image_orientation"] if header["turned"] else None
    encoding, encodings = record["image_encoding"], header["image_encodings"]
    return Stored(content, encoding, encodings, record["size"], orientation, record["image_white"])


def encoded_pixels(
    record: Mapping[str, Any],
    header: Header,
    image: tf.Tensor,
    mask: tf.Tensor | None,
    ignore_id: int,
) -> Pixels:
    pixels = Pixels(lambda window: decode_image(stored_image(record, header, image), window))
    if mask is None:
        return pixels
    orientation = record["mask_orientation"] if header["turned"] else None
    encoding, encodings = record["mask_encoding"], header["mask_encodings"]
    stored = Stored(mask, encoding, encodings, record["size"], orientation)
    colours = dict(header["mask_colours"])

    def read(window: tf.Tensor | None) -> tf.Tensor:
        return decode_mask(stored, colours, header["ignore_id"], window, missing_id=ignore_id)

    return pixels._replace(mask=read)


def reducible(pixels: Pixels, stored: Stored, is_upright_jpeg: tf.Tensor) -> Pixels:
    """Lets the renderer have the JPEG decoder shrink the image 2, 4 or 8 times."""
    read_whole = pixels.image
    assert read_whole is not None

    def read(window: tf.Tensor, reduction: tf.Tensor) -> tf.Tensor:
        reduced = [lambda ratio=ratio: decode_jpeg(stored, window, ratio) for ratio in (2, 4, 8)]
        branch = tf.reduce_sum(tf.cast(reduction >= [2, 4, 8], tf.int32))
        return tf.switch_case(branch, [lambda: read_whole(window), *reduced])

    return pixels._replace(most_reduction=tf.where(is_upright_jpeg, 8, 1), reduced_image=read)


def with_fast_jpeg(
    pixels: Pixels, record: Mapping[str, Any], header: Header, content: tf.Tensor
) -> Pixels:
    if "jpeg" not in header["image_encodings"]:
        return pixels
    is_jpeg = tf.equal(record["image_encoding"], header["image_encodings"].index("jpeg"))
    is_upright = tf.equal(record["image_orientation"], 1)
    return reducible(pixels, stored_image(record, header, content), is_jpeg & is_upright)


def record_sample(record: Mapping[str, Any], header: Header, pixels: Pixels) -> dict[str, Any]:
    """What `augment` takes."""
    keys = ["name", "index", "size", "boxes", "labels", "flags"] + ["label"] * header["has_label"]
    sample = {key: record[key] for key in keys if key in record}
    facts = {"ignore_id": header["ignore_id"], "class_count": len(header["classes"])}
    return {**sample, **facts, "pixels": pixels}


# --------------------------------------------------------------------------------------
# The end of a sample: padding, normalising and the one cast to the output dtype.
# --------------------------------------------------------------------------------------


OUTPUT_DTYPES = {
    "float32": tf.float32,
    "mixed_float16": tf.float16,
    "mixed_bfloat16": tf.bfloat16,
    "uint8": tf.uint8,
}
LUMA = (0.299, 0.587, 0.114)


@functools.cache
def compiled(function: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
    return tf.function(function, jit_compile=tf.test.is_built_with_xla(), autograph=False)


def fused(function: Callable[..., tf.Tensor], size: tf.Tensor) -> Callable[..., tf.Tensor]:
    """One pass over the pixels in place of several. XLA compiles per shape, so only if fixed."""
    return function if None in static_size(size) else compiled(function)


def to_uint8(image: tf.Tensor) -> tf.Tensor:
    if image.dtype == tf.uint8:
        return image
    # A plain cast truncates, and wraps values that are out of range.
    return tf.cast(tf.clip_by_value(image + 0.5, 0.0, 255.0), tf.uint8)


def mix_channels(image: tf.Tensor, matrix: Any) -> tf.Tensor:
    """Multiplies each pixel by a 3xC matrix, which is much faster than broadcasting."""
    matrix = tf.cast(matrix, tf.float32)
    mixed = tf.matmul(tf.reshape(tf.cast(image, tf.float32), [-1, 3]), matrix)
    return tf.reshape(mixed, [tf.shape(image)[0], tf.shape(image)[1], matrix.shape[1]])


def on_whole_canvas(picture: Picture, layer: tf.Tensor, fill: Number) -> tf.Tensor:
    start, end = tf.unstack(tf.cast(picture.place, tf.int32))
    shown = tf.strided_slice(layer, [0, 0], end - start)
    margins = tf.stack([start, tf.cast(picture.size, tf.int32) - end], 1)
    whole = tf.raw_ops.PadV2(
        input=shown,
        paddings=tf.concat([margins, [[0, 0]]], 0),
        constant_values=tf.cast(fill, layer.dtype),
    )
    whole.set_shape([None, None, layer.shape[2]])
    return whole


def canvas_real(picture: Picture) -> tf.Tensor:
    """HxWx1 uint8: 1 on the image, 0 on padding."""
    real = picture.real
    if real is None:
        real = tf.ones(tf.concat([tf.cast(extent(picture.place), tf.int32), [1]], 0), tf.uint8)
        real.set_shape([None, None, 1])
    return on_whole_canvas(picture, real, 0)


def fill_padding(image: tf.Tensor, real: tf.Tensor, fill: tf.Tensor) -> tf.Tensor:
    return tf.where(real > 0, image, fill)


def canvas_image(picture: Picture) -> tf.Tensor:
    """The HxWx3 image with its padding."""
    assert picture.image is not None
    fill = tf.cast(float64(picture.about.config["fill"]), picture.image.dtype)
    if picture.real is None and fill.shape.rank == 0:
        return on_whole_canvas(picture, picture.image, fill)
    image = on_whole_canvas(picture, picture.image, 0)
    return fused(fill_padding, picture.size)(image, canvas_real(picture), fill)


def canvas_mask(picture: Picture) -> tf.Tensor:
    """The HxWx1 int32 mask with its padding."""
    return on_whole_canvas(picture, tf.cast(picture.mask, tf.int32), picture.about.ignore_id)


def output_channels(picture: Picture) -> tf.Tensor:
    image = canvas_image(picture)
    if picture.about.config["channels"] == 3:
        return image
    return mix_channels(image, [[weight] for weight in LUMA])


def convert_pixels(
    image: tf.Tensor,
    shift: tf.Tensor | None,
    gain: tf.Tensor | None,
    precision: str,
    channels_first: bool,
) -> tf.Tensor:
    if precision == "uint8":
        image = to_uint8(image)
    elif gain is not None:
        image = (tf.cast(image, tf.float32) - shift) * gain
    image = tf.cast(image, OUTPUT_DTYPES[precision])
    return tf.transpose(image, [2, 0, 1]) if channels_first else image


def finish_image(picture: Picture, size: list[int | None]) -> tf.Tensor:
    config = picture.about.config
    image = tf.ensure_shape(output_channels(picture), [*size, config["channels"]])
    shift, gain = picture.shift, picture.gain
    if gain is not None:
        shift, gain = tf.cast(shift, tf.float32), tf.cast(gain, tf.float32)
    convert = convert_pixels if gain is None else fused(convert_pixels, picture.size)
    return convert(image, shift, gain, config["precision"], config["channels_first"])


def finish_objects(picture: Picture) -> dict[str, Any]:
    objects, config = picture.objects, picture.about.config
    assert objects is not None
    fate = fates(objects, config)
    if config["max_boxes"] is not None and config.get("log_truncation", True):
        surplus = tf.math.count_nonzero(tf.equal(fate, FATES.index("max_boxes")))

        def log() -> tf.Tensor:
            tf.print("max_boxes left out", surplus, "boxes of", picture.about.name)
            return fate

        fate = tf.cond(surplus > 0, log, lambda: fate)
    rows = tf.reshape(tf.where(tf.equal(fate, 0)), [-1])
    boxes = as_xyxy(tf.gather(objects.boxes, rows))
    result = {
        "boxes": from_xyxy(boxes, config["box_format"], picture.size),
        "labels": tf.gather(objects.labels, rows),
    }
    if objects.flags:
        result["flags"] = {name: tf.gather(flag, rows) for name, flag in objects.flags.items()}
    return result


def describe_geometry(picture: Picture) -> dict[str, tf.Tensor]:
    """`matrix` takes (x, y, 1) in the source to the output. Sizes are height, width."""
    swap = [1, 0, 2]
    return {
        "matrix": tf.gather(tf.gather(picture.about.matrix, swap), swap, axis=1),
        "size": tf.cast(picture.size, tf.int32),
        "source_size": tf.cast(picture.about.source_size, tf.int32),
    }


def finish(picture: Picture) -> dict[str, Any]:
    """The sample as tensors. Only the image takes the precision; ids are int32, boxes float32."""
    about = picture.about
    size = static_size(picture.size)
    result: dict[str, Any] = {}
    if picture.image is not None:
        result["image"] = finish_image(picture, size)
    if picture.mask is not None:
        result["mask"] = tf.ensure_shape(tf.squeeze(canvas_mask(picture), 2), size)
    if picture.objects is not None:
        result.update(finish_objects(picture))
    if about.label is not None:
        result["label"] = about.label
    if about.soft_label is not None:
        result["soft_label"] = about.soft_label
    if about.config["geometry"]:
        result["geometry"] = describe_geometry(picture)
    return result


# --------------------------------------------------------------------------------------
# Rendering: decode the window that the view needs and resample it once, on pixel centres.
# --------------------------------------------------------------------------------------


LONGEST_SIDE = 16384
# Each interpolation's kernel in ScaleAndTranslate, and that kernel's radius.
KERNELS = {
    "bilinear": ("triangle", 1),
    "bicubic": ("keyscubic", 2),
    "lanczos3": ("lanczos3", 3),
    "area": ("box", 1),
}


def as_window(start: tf.Tensor, end: tf.Tensor) -> tf.Tensor:
    return tf.cast(tf.concat([start, end], 0), tf.int32)


def pixels_around(span: tf.Tensor, bounds: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """The whole pixels that hold a span, within bounds; always at least one."""
    low, high = tf.unstack(clamp(span, *tf.unstack(bounds)))
    end = tf.maximum(round_up(high), 1)
    return tf.minimum(round_down(low), end - 1), end


def nearest_pixels(layer: Layer, view: View, target: tf.Tensor) -> tf.Tensor:
    """The source pixel under the centre of each canvas pixel in `target`."""
    start, end = pixels_around(in_source(view, target), view.readable)
    pixels = layer(as_window(start, end))
    if view.interpolation is None:
        return mirror(pixels, view.scale < 0)
    step = 1 / view.scale
    first = (target[0] + 0.5 - view.offset) * step + view.ties - start
    axes = zip(*map(tf.unstack, (first, step, extent(target), end - start)), strict=True)
    for axis, (origin, stride, count, available) in enumerate(axes):
        places = clamp(tf.floor(origin + tf.range(count) * stride), 0, available - 1)
        pixels = tf.gather(pixels, tf.cast(places, tf.int32), axis=axis)
    return pixels


def interpolated_pixels(layer: Layer, view: View, target: tf.Tensor) -> tf.Tensor:
    """The float32 image in `target`."""
    assert view.interpolation is not None
    kernel, radius = KERNELS[view.interpolation]
    antialias = view.antialias or view.interpolation == "area"
    span, size, scale = in_source(view, target), extent(target), tf.abs(view.scale)
    # The plain resize is six times faster, so it wins even if most of its result is cut away.
    around = (view.readable - tf.reduce_min(span, 0)) * scale
    grid = round_nearest(around)
    plain = tf.reduce_all(
        (tf.abs(around - grid) < 10 * NUDGE)
        & tf.equal(view.readable, tf.floor(view.readable))
        & (extent(grid) <= 2.5 * size)
        & (extent(grid) >= size)
    )
    reach = radius * tf.maximum(1 / scale, 1) if antialias else radius
    needed = tf.where(plain, view.readable, span + reach * float64([[-1], [1]]))
    start, end = pixels_around(needed, view.readable)
    pixels = layer(as_window(start, end))[None]

    def resize_plainly() -> tf.Tensor:
        whole = tf.image.resize(
            pixels, tf.cast(extent(grid), tf.int32), view.interpolation, antialias=antialias
        )
        corner = tf.cast(-tf.reduce_min(grid, 0), tf.int32)
        return tf.strided_slice(tf.squeeze(whole, 0), corner, corner + tf.cast(size, tf.int32))

    def resample_exactly() -> tf.Tensor:
        return tf.raw_ops.ScaleAndTranslate(
            images=pixels,
            size=tf.cast(size, tf.int32),
            scale=tf.cast(scale, tf.float32),
            translation=tf.cast((start - span[0]) * scale, tf.float32),
            kernel_type=kernel,
            antialias=antialias,
        )[0]

    image = tf.cond(plain, resize_plainly, resample_exactly)
    image.set_shape([None, None, 3])
    if antialias or radius > 1:
        image = tf.clip_by_value(image, 0.0, 255.0)
    return mirror(image, view.scale < 0)


def image_pixels(pixels: Pixels, view: View, target: tf.Tensor) -> tf.Tensor | None:
    if pixels.image is None:
        return None
    if view.interpolation in (None, "nearest"):
        return nearest_pixels(pixels.image, view, target)
    read_reduced = pixels.reduced_image
    if read_reduced is None:
        return interpolated_pixels(pixels.image, view, target)
    # Reduce as far as possible without having to enlarge again.
    choices = float64([1, 2, 4, 8])
    most = tf.minimum(1 / tf.reduce_max(tf.abs(view.scale)) + NUDGE, float64(pixels.most_reduction))
    reduction = tf.reduce_max(tf.where(choices <= most, choices, 1))
    view = view._replace(scale=view.scale * reduction, readable=view.readable / reduction)
    return interpolated_pixels(lambda window: read_reduced(window, reduction), view, target)


def render(scene: Scene) -> Picture:
    view, pixels, objects, about = scene
    if view.interpolation is None:
        view = view._replace(readable=view.visible)
    place = covered_pixels(view)
    if pixels.image is not None or pixels.mask is not None:
        remedy = f"The output is over {LONGEST_SIDE} pixels a side. Make it smaller than"
        with require(tf.reduce_all(view.size <= LONGEST_SIDE), about, remedy, view.size):
            place = tf.identity(place)
    start, end = tf.unstack(place)
    target = tf.stack([start, tf.maximum(end, start + 1)])
    if objects is not None:
        objects = clipped(objects, on_canvas(view, objects.boxes), place)
    return Picture(
        image=image_pixels(pixels, view, target),
        mask=None if pixels.mask is None else nearest_pixels(pixels.mask, view, target),
        real=None if pixels.real is None else nearest_pixels(pixels.real, view, target),
        place=place,
        size=view.size,
        objects=objects,
        about=moved(about, tf.linalg.diag(view.scale), view.offset),
    )


# --------------------------------------------------------------------------------------
# Steps that scale, pad or mirror the canvas.
# --------------------------------------------------------------------------------------


def margin_before(spare: tf.Tensor, align: str) -> tf.Tensor:
    """An odd pixel goes to the bottom or the right."""
    return tf.floor(spare / 2) if align == "center" else float64([0, 0])


def pad(scene: Scene, height: Number, width: Number, align: str = "center") -> Scene:
    """Pads each side that is shorter than asked."""
    view = scene.view
    size = tf.maximum(view.size, float64([height, width]))
    return scene._replace(view=padded(view, size, margin_before(size - view.size, align)))


def flip(scene: Scene, draws: Draws, horizontal: Number, vertical: Number = 0) -> Scene:
    """Mirrors each axis with its own probability."""
    return scene._replace(view=flipped(scene.view, draws.chance([vertical, horizontal])))


# --------------------------------------------------------------------------------------
# A source that the user brings: a tf.data.Dataset of decoded samples.
# --------------------------------------------------------------------------------------


SAMPLE_KEYS = ("image", "boxes", "labels", "flags", "mask", "label", "name", "index")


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
        row["boxes"] = to_xyxy(
            tf.reshape(row["boxes"], [-1, 4]), options["source_box_format"], size
        )
    return {"index": position, **row, "valid": True}


def evened_out(rows: tf.data.Dataset, workers: int) -> tf.data.Dataset:
    """Adds marked repeats up to a multiple of `workers`, without knowing the length."""
    repeats = rows.take(1).repeat(workers - 1).map(lambda row: {**row, "valid": False})
    numbered = rows.map(lambda row: (tf.constant(-1, tf.int64), row)).concatenate(
        repeats.enumerate()
    )

    def is_needed(position: tf.Tensor, pair: tuple[tf.Tensor, Row]) -> tf.Tensor:
        length = position - pair[0]
        return (pair[0] < 0) | (pair[0] < -length % workers)

    return numbered.enumerate().take_while(is_needed).map(lambda _, pair: pair[1])


def stream_source(samples: tf.data.Dataset, options: Options) -> Source:
    if options["split"] not in (None, "all"):
        raise ValueError("A tf.data.Dataset has no splits. Leave split out, and pass that part.")
    total = int(samples.cardinality())
    rows = samples.enumerate().map(lambda position, element: as_row(position, element, options))
    first_rows = rows.take(8)
    if evens_out_shards(options):
        rows = evened_out(rows, options["num_shards"])
    if options["num_shards"] > 1:
        rows = rows.shard(options["num_shards"], options["shard_index"])
    if options["cache"] not in (None, "memory"):
        raise ValueError(
            "A disk cache could not tell when your dataset changes. Use cache='memory', or call "
            "cache(path) on the source yourself."
        )
    if options["cache"]:
        rows = cached(rows, [], options)
    return Source(
        length=shard_sizes(total, options)[1] if total >= 0 else None,
        rows=lambda epoch: buffer_shuffled(rows, DECODED_SHUFFLE_BUFFER, epoch, options),
        open=dict,
        examples=lambda: [
            (*row["image"].shape[:2], f"sample {row['index']}") for row in first_rows
        ],
    )


# --------------------------------------------------------------------------------------
# What the index and the shards share: a row is an index line and its files.
# --------------------------------------------------------------------------------------


def open_row(row: Row, header: Header, options: Options) -> dict[str, Any]:
    """The sample of an index line with its files' contents, or with their decoded pixels."""
    record = row["record"] if "record" in row else parse_line(row["line"], header)
    if "pixels" in row:
        pixels = Pixels(held(row["pixels"]), held(row.get("mask_pixels")))
    else:
        ignore_id = header["ignore_id"] if options["ignore_id"] is None else options["ignore_id"]
        pixels = encoded_pixels(record, header, row["image"], row.get("mask"), ignore_id)
    if options["fast_jpeg"]:
        pixels = with_fast_jpeg(pixels, record, header, row["image"])
    return record_sample(record, header, pixels)


def narrowest_mask_dtype(header: Header) -> tf.DType:
    fits_a_byte = set(header["mask_encodings"]) <= {"gray", "palette", "binary", "bits"}
    return tf.uint8 if fits_a_byte else tf.int32


def warn_of_truncation(splits: Sequence[Header], options: Options) -> None:
    most = max(split["most_boxes"] for split in splits)
    if options["max_boxes"] is not None and most > options["max_boxes"]:
        warnings.warn(
            f"An image has {most} boxes and max_boxes is {options['max_boxes']}. The boxes beyond "
            "it are left out, and each such image is logged.",
            stacklevel=2,
        )


def sizes_of(splits: Sequence[Header]) -> Callable[[], list[Any]]:
    return lambda: [size for split in splits for size in split["sizes"]]


# --------------------------------------------------------------------------------------
# Colour steps. They work on float32 0-255, before the padding is there.
# --------------------------------------------------------------------------------------


def recolour(
    picture: Picture, draws: Draws, probability: Number, change: Callable[[tf.Tensor], tf.Tensor]
) -> Picture:
    """Applies `change` to the float32 image, with a probability."""
    if picture.image is None:
        return picture
    image = tf.cast(picture.image, tf.float32)
    if is_fixed(probability, 1):
        changed = change(image)
    else:
        changed = tf.cond(draws.chance(probability), lambda: change(image), lambda: image)
    changed.set_shape([None, None, 3])
    return picture._replace(image=changed)


def apply_gamma(image: tf.Tensor, exponent: tf.Tensor) -> tf.Tensor:
    # exp(log(x) * g) is several times faster than pow.
    logarithm = tf.math.log(tf.maximum(image, 0.0)) * tf.cast(exponent, tf.float32)
    back_to_range = tf.cast((1 - exponent) * math.log(255), tf.float32)
    return tf.minimum(tf.exp(logarithm + back_to_range), 255.0)


def gamma(
    picture: Picture, draws: Draws, low: Number, high: Number, probability: Number = 1
) -> Picture:
    """255 * (x / 255) ** g, with g between `low` and `high`."""
    exponent = between(low, high, draws.uniform())
    return recolour(picture, draws, probability, lambda image: apply_gamma(image, exponent))


# --------------------------------------------------------------------------------------
# Normalisers. They only note a shift and a gain, which `finish` applies in one pass.
# --------------------------------------------------------------------------------------


def rescaled(picture: Picture, shift: tf.Tensor, gain: tf.Tensor) -> Picture:
    """Follows what is noted so far with (x - shift) * gain."""
    if picture.gain is None:
        return picture._replace(shift=shift, gain=gain)
    return picture._replace(shift=picture.shift + shift / picture.gain, gain=picture.gain * gain)


def normalize(picture: Picture, mean: Number = 0, std: Number = 1) -> Picture:
    """(x / 255 - mean) / std"""
    return rescaled(picture, 255 * float64(mean), 1 / (255 * float64(std)))


# --------------------------------------------------------------------------------------
# Steps that choose a window of the canvas.
# --------------------------------------------------------------------------------------


def window_start(slack: tf.Tensor, share: Number, is_drawn: bool) -> tf.Tensor:
    """A share of the slack, in whole pixels. With no slack, it centres the image in the window."""
    # One more for a draw, so that the last position is as likely as the others.
    inside = tf.minimum(round_down((slack + int(is_drawn)) * share), slack)
    return tf.where(slack >= 0, inside, tf.math.ceil(slack / 2))


def random_resized_crop(
    scene: Scene,
    draws: Draws,
    height: Number,
    width: Number,
    scale: Number,
    ratio: Number,
    interpolation: str = "bilinear",
    antialias: bool = False,
) -> Scene:
    """Takes a window of random area and aspect ratio: the first of ten tries that fits."""
    view = scene.view
    area_share, ratio_share = tf.unstack(draws.uniform(2, 10, 1))
    narrowest, widest = tf.unstack(float64(ratio))
    areas = tf.reduce_prod(view.size) * between(scale[0], scale[1], area_share)
    log_ratios = between(tf.math.log(narrowest), tf.math.log(widest), ratio_share)
    tries = tf.sqrt(areas * tf.exp(log_ratios * float64([-1, 1])))
    # If none fits: the largest window whose ratio is allowed.
    largest = tf.minimum(view.size, tf.reverse(view.size, [0]) * [1 / narrowest, widest])
    sizes = tf.maximum(round_nearest(tf.concat([tries, largest[None]], 0)), 1)
    fitting = tf.reduce_all(sizes <= view.size, 1)
    size = tf.gather(sizes, tf.reduce_min(tf.where(fitting, tf.range(11), 10)))
    start = window_start(view.size - size, draws.of("position").uniform(2), draws.training)
    was_resampled = view.interpolation is not None
    view = resampled(cropped(view, start, size), float64([height, width]), interpolation, antialias)
    return scene._replace(view=snapped(view) if was_resampled and draws.training else view)


# --------------------------------------------------------------------------------------
# Keeping decoded pixels, which comes before every random step.
# --------------------------------------------------------------------------------------


def cached_source(
    source: Source, contents: Callable[[Row], Row], header: Header, options: Options
) -> Source:
    """Decodes the source once, in its first epoch's order, and shuffles through a buffer."""

    def decode(row: Row) -> Row:
        full = contents(row)
        pixels = open_row(full, header, options)["pixels"]
        decoded = {**row, "line": full["line"], "pixels": pixels.image(None)}
        decoded["image"] = full["image"] if options["fast_jpeg"] else ""
        if pixels.mask is not None:
            decoded["mask"] = ""
            decoded["mask_pixels"] = tf.cast(pixels.mask(None), narrowest_mask_dtype(header))
        return decoded

    assert source.files is not None
    rows = map_naming_failures(source.rows(tf.constant(0, tf.int64)), decode, source.files, options)
    rows = cached(rows, [header["written_ns"], options["split"], options["ignore_id"]], options)
    return source._replace(
        rows=lambda epoch: buffer_shuffled(rows, DECODED_SHUFFLE_BUFFER, epoch, options),
        files=None,
        stretch=None,
    )


def remembered(
    table: Any, key: tf.Tensor, size: tf.Tensor, dtype: tf.DType, depth: int, decode: Any
) -> Layer:
    """Pixels that are decoded at their first use, and from then on come from a table in memory."""

    def decode_and_keep(window: tf.Tensor) -> tf.Tensor:
        pixels = tf.cast(decode(), dtype)
        # The pixels are the tail of the serialised tensor.
        length = tf.size(pixels, tf.int64) * dtype.size
        raw = tf.strings.substr(tf.io.serialize_tensor(pixels), -length, length)
        with tf.control_dependencies([table.insert(key, raw)]):
            return cut(tf.identity(pixels), window)

    def recall(raw: tf.Tensor, window: tf.Tensor) -> tf.Tensor:
        top, left, bottom, right = tf.unstack(tf.cast(window, tf.int64))
        pixel_bytes = depth * dtype.size
        row_bytes = tf.cast(size[1], tf.int64) * pixel_bytes
        starts = tf.range(top, bottom) * row_bytes + left * pixel_bytes
        rows = tf.strings.substr(
            raw, starts, tf.fill(tf.shape(starts), (right - left) * pixel_bytes)
        )
        return tf.reshape(tf.io.decode_raw(rows, dtype), [bottom - top, right - left, depth])

    def read(window: tf.Tensor) -> tf.Tensor:
        raw = table.lookup(key)
        is_known = tf.strings.length(raw) > 0
        return tf.cond(is_known, lambda: recall(raw, window), lambda: decode_and_keep(window))

    return read


# --------------------------------------------------------------------------------------
# The index as a source: any sample can be read at any time.
# --------------------------------------------------------------------------------------


@functools.cache
def line_table(path: str, edition: Any) -> tf.lookup.StaticHashTable:
    """A file's lines by number. A serialised graph holds only the path.

    TensorFlow never frees such a table, so each edition of a file is read just once.
    """
    columns = tf.lookup.TextFileIndex
    reader = tf.lookup.TextFileInitializer(
        path, tf.int64, columns.LINE_NUMBER, tf.string, columns.WHOLE_LINE
    )
    with tf.init_scope():
        return tf.lookup.StaticHashTable(reader, "")


class IndexFiles:
    """Random access to the samples of an index. Its lines stay out of the graph, in a table."""

    def __init__(self, path: str, header: Header, options: Options) -> None:
        self.header, self.options = header, options
        self.folder = os.path.dirname(path)
        self.root = find_root(header, self.folder, options["root"])
        warn_if_stale(header, path, self.root)
        self.lines = line_table(path, (header["written_ns"], tf.io.gfile.stat(path).length))
        promised = sum(split["count"] for split in header["splits"])
        if tf.executing_eagerly() and int(self.lines.size()) != promised + 1:
            raise ValueError(f"{path} should list {promised} samples, and does not. Export again.")
        self.memory = None
        if options["cache"] == "memory":
            self.memory = tf.lookup.experimental.MutableHashTable(
                tf.int64, tf.string, "", experimental_is_anonymous=True
            )

    def line(self, position: tf.Tensor) -> tf.Tensor:
        return self.lines.lookup(position + 1)

    def names(self, row: Row) -> tf.Tensor:
        record = parse_line(self.line(row["position"]), self.header)
        name = tf.strings.join([os.fsencode(self.root), record["name"]], "/")
        return tf.where(record["mask_inline"] > 0, name, name + " or its mask " + record["mask"])

    def contents(self, row: Row) -> Row:
        line = self.line(row["position"])
        record = parse_line(line, self.header)
        contents = {"line": line, "record": record}
        contents["image"] = read_image(record, self.root, self.folder)
        if self.header["mask_encodings"]:
            contents["mask"] = read_mask(record, self.root)
        return contents

    def open_from_memory(self, row: Row) -> dict[str, Any]:
        header, position = self.header, row["position"]
        record = parse_line(self.line(position), header)

        def layer(name: str, key: tf.Tensor, dtype: tf.DType, depth: int) -> Layer:
            def decode() -> tf.Tensor:
                pixels = open_row(self.contents(row), header, self.options)["pixels"]
                return getattr(pixels, name)(None)

            return remembered(self.memory, key, record["size"], dtype, depth, decode)

        pixels = Pixels(layer("image", 2 * position, tf.uint8, 3))
        if header["mask_encodings"]:
            mask = layer("mask", 2 * position + 1, narrowest_mask_dtype(header), 1)
            pixels = pixels._replace(mask=mask)
        if self.options["fast_jpeg"]:
            content = read_image(record, self.root, self.folder)
            pixels = with_fast_jpeg(pixels, record, header, content)
        return record_sample(record, header, pixels)

    def open(self, row: Row) -> dict[str, Any]:
        if self.memory is not None:
            sample = self.open_from_memory(row)
        else:
            full = row if "pixels" in row else self.contents(row)
            sample = open_row(full, self.header, self.options)
        # Partners come from the sample's own split, whichever splits are being read.
        splits = [[split["start"], split["count"]] for split in self.header["splits"]]
        start, count = tf.unstack(tf.constant(splits, tf.int64), axis=1)
        own = tf.reduce_sum(tf.cast(start <= row["position"], tf.int32)) - 1
        start, count = start[own], count[own]
        pool = (
            row["position"] - start,
            count,
            lambda place: self.open({"position": start + place}),
        )
        return {**sample, "pool": pool}


def index_source(path: str, options: Options) -> Source:
    path = path if "://" in path else os.path.abspath(path)
    header = read_header(path)
    splits = choose_splits(header, options)
    warn_of_truncation(splits, options)
    files = IndexFiles(path, header, options)
    total = sum(split["count"] for split in splits)
    own, count = shard_sizes(total, options)

    def stretch(epoch: tf.Tensor, start: Any, stop: Any) -> tf.data.Dataset:
        slots = tf.range(start, stop, dtype=tf.int64)
        places = shuffled_places(slots % max(own, 1), own, epoch, options)
        places = (options["shard_index"] + places * options["num_shards"]) % total
        rows = {"position": splits[0]["start"] + places, "valid": slots < own}
        return tf.data.Dataset.from_tensor_slices(rows)

    def rows(epoch: tf.Tensor) -> tf.data.Dataset:
        # Inside a function, so that the positions never become a constant of the graph.
        return tf.data.Dataset.from_tensors(epoch).flat_map(lambda e: stretch(e, 0, count))

    source = Source(count, rows, files.open, sizes_of(splits), files.names, stretch)
    if options["cache"] in (None, "memory"):
        return source
    return cached_source(source, files.contents, header, options)


# --------------------------------------------------------------------------------------
# TFRecord shards as a source, read in sequence.
# --------------------------------------------------------------------------------------


MANIFEST = "shards.json"


def shard_rows(
    folder: str, split: Header, header: Header, epoch: tf.Tensor, options: Options
) -> tf.data.Dataset:
    """Record n of file f is sample n * files + f. Files that hold none of ours stay unread."""
    names, workers = split["files"], options["num_shards"]
    residue = (options["shard_index"] - split["offset"]) % workers
    common = math.gcd(len(names), workers)
    ours = [number for number in range(len(names)) if number % common == residue % common]
    paths = tf.constant([tf.io.gfile.join(folder, name) for name in names])
    features = {"line": tf.io.FixedLenFeature([], tf.string)}
    features["image"] = features["line"]
    if header["mask_encodings"]:
        features["mask"] = features["line"]

    def read(number: tf.Tensor) -> tf.data.Dataset:
        records = tf.data.TFRecordDataset(paths[number]).enumerate()
        records = records.filter(lambda n, _: (n * len(names) + number) % workers == residue)
        return records.map(lambda _, record: tf.io.parse_single_example(record, features))

    order = shuffled_places(tf.range(len(ours), dtype=tf.int64), len(ours), epoch, options)
    files = tf.data.Dataset.from_tensor_slices(tf.gather(tf.constant(ours, tf.int64), order))
    return files.interleave(read, cycle_length=min(len(ours), 8 if options["shuffle"] else 2**31))


def shards_source(folder: str, options: Options) -> Source:
    header = read_header(tf.io.gfile.join(folder, MANIFEST))
    splits = choose_splits(header, options)
    warn_of_truncation(splits, options)
    own, count = shard_sizes(sum(split["count"] for split in splits), options)

    def rows(epoch: tf.Tensor) -> tf.data.Dataset:
        def of_split(split: Header, reading: Mapping[str, Any]) -> tf.data.Dataset:
            placed = {**split, "offset": split["start"] - splits[0]["start"]}
            return shard_rows(folder, placed, header, epoch, reading)

        records = of_split(splits[0], options)
        for split in splits[1:]:
            records = records.concatenate(of_split(split, options))
        records = buffer_shuffled(records, SHUFFLE_BUFFER, epoch, options)
        records = records.map(lambda row: {**row, "valid": True})
        repeat = of_split(splits[0], {**options, "num_shards": 1}).take(count - own)
        return records.concatenate(repeat.map(lambda row: {**row, "valid": False}))

    source = Source(
        count,
        rows,
        lambda row: open_row(row, header, options),
        sizes_of(splits),
        lambda row: parse_line(row["line"], header)["name"] + f" in {folder}",
    )
    if options["cache"] is None:
        return source
    return cached_source(source, lambda row: row, header, options)


def shards_folder(source: Any) -> str | None:
    """The folder of TFRecord shards that a source names, or None if it is an index."""
    names = [os.fspath(name) for name in (source if isinstance(source, list | tuple) else [source])]
    if len(names) == 1 and tf.io.gfile.isdir(names[0]):
        return names[0]
    folder, base = os.path.split(names[0])
    if base != MANIFEST and ".tfrecord" not in base and "*" not in base:
        return None
    if base != MANIFEST:
        # The manifest fixes the counts and the order, so part of a pack cannot be read.
        given = {os.path.basename(name) for name in names + tf.io.gfile.glob(names)}
        splits = read_header(tf.io.gfile.join(folder, MANIFEST))["splits"]
        if any(name not in given for split in splits for name in split["files"]):
            raise ValueError(
                f"source names only some shards of {folder}. Pass that folder, and choose with "
                "split= or with num_shards= and shard_index=."
            )
    return folder


# --------------------------------------------------------------------------------------
# The loader: epochs of shuffled, augmented, batched and prefetched samples.
# --------------------------------------------------------------------------------------


Augment = Callable[..., dict[str, Any]]
# Settings of the finished sample that an argument of make_dataset may override.
OUTPUT_SETTINGS = ("box_format", "max_boxes", "channels", "channels_first", "geometry")


def open_source(source: Any, options: Options) -> Source:
    if isinstance(source, tf.data.Dataset):
        return stream_source(source, options)
    folder = shards_folder(source)
    if folder is not None:
        return shards_source(folder, options)
    return index_source(os.fspath(source), options)


def count_steps(source: Any, options: Options) -> int:
    """Batches in one epoch of the first shard, which no other shard exceeds."""
    if isinstance(source, tf.data.Dataset):
        total = int(source.cardinality())
        if total < 0:
            raise ValueError(
                "The source does not know its length. Give it one: assert_cardinality."
            )
    else:
        folder = shards_folder(source)
        path = os.fspath(source) if folder is None else tf.io.gfile.join(folder, MANIFEST)
        total = sum(split["count"] for split in choose_splits(read_header(path), options))
    return count_batches(shard_sizes(total, options)[1], options)


def check_sizes_agree(augment: Augment, source: Source, options: Options) -> None:
    """Runs the geometry alone, on extreme draws, so that unequal sizes fail before training."""

    @tf.function(input_signature=[tf.TensorSpec([4], tf.float64)], autograph=False)
    def output_size(numbers: tf.Tensor) -> tf.Tensor:
        sample = {"size": numbers[:2], "index": 0, "overrides": {"geometry": True}}
        sample["pool"] = (0, 1, lambda _: sample)
        draws = start_draws(0, 0, 0, options["training"])
        draws = draws._replace(forced=numbers[2], forced_chance=numbers[3])
        result = augment(sample, seed=draws, epoch=0, index=0, training=options["training"])
        return result["geometry"]["size"]

    seen: dict[tuple[int, ...], str] = {}
    for height, width, name in source.examples():
        for draw in [(0, 0), (0.3, 0), (0.6, 0), (0.999, 0), (0.5, 0.999)]:
            seen.setdefault(tuple(output_size(float64([height, width, *draw])).numpy()), name)
    if len(seen) > 1:
        first, second = [f"{size[0]}x{size[1]} ({name})" for size, name in seen.items()][:2]
        raise ValueError(
            f"Images come out in unequal sizes, such as {first} and {second}, and cannot share a "
            "batch. Add a Resize or Crop step as the last geometry step, or use batch_size=1."
        )


def batches_of(
    rows: tf.data.Dataset, epoch: tf.Tensor, augment: Augment, source: Source, options: Options
) -> tf.data.Dataset:
    overrides = {name: options[name] for name in OUTPUT_SETTINGS}

    def work(row: Row) -> dict[str, Any]:
        sample = {**source.open(row), "overrides": overrides}
        index = tf.cast(sample["index"], tf.int64)
        result = augment(
            sample, seed=options["seed"], epoch=epoch, index=index, training=options["training"]
        )
        if not options["flags"]:
            result.pop("flags", None)
        return pack_boxes({**result, "index": index, "epoch": epoch, "valid": row["valid"]})

    if source.files is None:
        samples = rows.map(work, parallel_calls(options))
    elif source.stretch is None or options["skip_errors"]:
        samples = map_naming_failures(rows, work, source.files, options)
    else:
        samples = map_watching_for_gaps(rows, work, source.files, options)
    if options["batch_size"] > 1 and not samples.element_spec["image"].shape.is_fully_defined():
        with tf.init_scope():
            check_sizes_agree(augment, source, options)
    return samples.batch(options["batch_size"], drop_remainder=options["remainder"] == "drop")


def counted_epochs(first_epoch: int, per_pass: int) -> tf.data.Dataset:
    """The next `per_pass` epoch numbers, each time that it is iterated."""
    # A table, since a distribution strategy would mirror a tf.Variable.
    counter = tf.lookup.experimental.MutableHashTable(
        tf.int64, tf.int64, first_epoch, experimental_is_anonymous=True
    )

    def advance(key: tf.Tensor) -> tf.data.Dataset:
        epoch = counter.lookup(key)
        with tf.control_dependencies([counter.insert(key, epoch + per_pass)]):
            return tf.data.Dataset.range(epoch, epoch + per_pass)

    return tf.data.Dataset.range(1).flat_map(advance)


def fixed_epochs(
    batches: Callable[[tf.data.Dataset, tf.Tensor], tf.data.Dataset],
    source: Source,
    options: Options,
) -> tf.data.Dataset:
    """Exactly the epochs asked for, in parts that the tf.data service can hand to its workers."""
    first, last = options["first_epoch"], options["first_epoch"] + options["epochs"]
    stretch, count, batch_size = source.stretch, source.length, options["batch_size"]
    if stretch is None or count is None or options["skip_errors"]:
        return tf.data.Dataset.range(first, last).flat_map(lambda e: batches(source.rows(e), e))
    part_size = batch_size * max(min(count // 8, 1024) // batch_size, 1)
    parts = max(-(-count // part_size), 1)

    def part(number: tf.Tensor) -> tf.data.Dataset:
        epoch, start = number // parts, number % parts * part_size
        return batches(stretch(epoch, start, tf.minimum(start + part_size, count)), epoch)

    return tf.data.Dataset.range(first * parts, last * parts).flat_map(part)


def tuned(dataset: tf.data.Dataset, options: Mapping[str, Any]) -> tf.data.Dataset:
    tuning = tf.data.Options()
    # Samples run side by side; threads within one op would only get in each other's way.
    tuning.threading.max_intra_op_parallelism = 1
    # An iterator that is made but never read must not use up an epoch.
    tuning.experimental_warm_start = False
    policies = tf.data.experimental.AutoShardPolicy
    is_sharded = options["num_shards"] > 1
    tuning.experimental_distribute.auto_shard_policy = policies.OFF if is_sharded else policies.DATA
    if options["prefetch"] == 0:
        tuning.experimental_optimization.inject_prefetch = False
    else:
        dataset = dataset.prefetch(options["prefetch"] or tf.data.AUTOTUNE)
    return dataset.with_options(tuning)


@tf.autograph.experimental.do_not_convert
def build_dataset(augment: Augment, samples: Any, options: Options) -> tf.data.Dataset:
    source = open_source(samples, options)
    steps = None if source.length is None else count_batches(source.length, options)
    if steps == 0 and source.length:
        raise ValueError(
            f"remainder='drop' leaves no batch of {options['batch_size']} from {source.length} "
            "samples. Lower batch_size, or use remainder='keep' or 'fill'."
        )

    def batches(rows: tf.data.Dataset, epoch: tf.Tensor) -> tf.data.Dataset:
        return batches_of(rows, epoch, augment, source, options)

    if options["epochs"] is not None:
        dataset = fixed_epochs(batches, source, options)
    else:
        per_pass = options["repeats"] if options["training"] else 1
        epochs = counted_epochs(options["first_epoch"], per_pass)
        dataset = epochs.flat_map(lambda epoch: batches(source.rows(epoch), epoch))
        if steps is not None and not options["skip_errors"]:
            dataset = dataset.apply(tf.data.experimental.assert_cardinality(steps * per_pass))
    return tuned(dataset.map(lambda batch: lay_out(batch, options)), options)
