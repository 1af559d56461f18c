"""The end of a sample: padding, normalising and the one cast to the output dtype."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import tensorflow as tf

from explorer.runtime.core.draws import Number, float64
from explorer.runtime.core.scene import Picture
from explorer.runtime.core.view import extent, static_size
from explorer.runtime.targets.boxes import FATES, as_xyxy, fates, from_xyxy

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
    shift: tf.Tensor | None = None,
    gain: tf.Tensor | None = None,
    *,
    precision: str,
    channels_first: bool,
) -> tf.Tensor:
    """The output image, of one sample or of a batch."""
    if precision == "uint8":
        image = to_uint8(image)
    elif gain is not None:
        image = (tf.cast(image, tf.float32) - shift) * gain
    image = tf.cast(image, OUTPUT_DTYPES[precision])
    if channels_first:
        return tf.transpose(image, [2, 0, 1] if image.shape.rank == 3 else [0, 3, 1, 2])
    return image


def widened(widen: Callable[..., tf.Tensor], *parts: tf.Tensor) -> tf.Tensor:
    """`widen(*parts)`, with a note that lets the loader stack bytes and widen whole batches.

    Code that changes the result gets a tensor without the note, and so is never bypassed.
    """
    result = widen(*parts)
    if result.dtype != parts[0].dtype == tf.uint8 and result.shape.is_fully_defined():
        result.widening = (widen, parts)
    return result


def finish_image(picture: Picture, size: list[int | None]) -> tf.Tensor:
    config = picture.about.config
    image = tf.ensure_shape(output_channels(picture), [*size, config["channels"]])
    form = {name: config[name] for name in ("precision", "channels_first")}
    if picture.gain is None:
        return widened(functools.partial(convert_pixels, **form), image)
    line = (tf.reshape(tf.cast(n, tf.float32), [1, 1, -1]) for n in (picture.shift, picture.gain))
    return widened(functools.partial(fused(convert_pixels, picture.size), **form), image, *line)


def finish_mask(picture: Picture, size: list[int | None]) -> tf.Tensor:
    ignore_id = tf.get_static_value(picture.about.ignore_id)
    if ignore_id is not None and 0 <= ignore_id <= 255:
        mask = on_whole_canvas(picture, picture.mask, ignore_id)
    else:
        mask = canvas_mask(picture)
    return widened(lambda ids: tf.cast(ids, tf.int32), tf.ensure_shape(tf.squeeze(mask, 2), size))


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
        result["mask"] = finish_mask(picture, size)
    if picture.objects is not None:
        result.update(finish_objects(picture))
    if about.label is not None:
        result["label"] = about.label
    if about.soft_label is not None:
        result["soft_label"] = about.soft_label
    if about.config["geometry"]:
        result["geometry"] = describe_geometry(picture)
    return result
