"""A sample on its way through the steps: a `Scene` until it is rendered, then a `Picture`."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from explorer.runtime.core.draws import Number, float64
from explorer.runtime.core.view import View, whole_view
from explorer.runtime.loading.decode import cut
from explorer.runtime.targets.boxes import Objects, as_rectangles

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
