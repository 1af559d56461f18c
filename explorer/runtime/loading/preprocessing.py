"""Prepares one new image for a model, in the same way as evaluation does."""

from __future__ import annotations

import os
from typing import Any

import tensorflow as tf

from ..core.compiling import without_xla
from .layouts import Packed, pack_sample, read_outputs, unpack_batch
from .options import Options
from .photos import DataFacts, open_photo
from .sizes import Augment


def open_new_image(image: Any, name: str, options: Options, facts: DataFacts) -> dict[str, Any]:
    if isinstance(image, str | os.PathLike):
        image = tf.io.read_file(os.fsencode(os.path.expanduser(image)))
    image = tf.convert_to_tensor(image)
    if image.dtype == tf.string and image.shape.rank in (0, None):
        return open_photo(tf.ensure_shape(image, []), name, facts, options.fast_jpeg)
    shape, most = image.shape, facts.bands or 4
    is_one = shape.rank in (2, None) or (shape.rank == 3 and (shape[2] or 0) <= most)
    if image.dtype == tf.string or not is_one:
        raise ValueError(
            f"The image has shape {shape}. Give one image: a file's path, its bytes, or pixels "
            "as height x width x channels."
        )
    return {"image": image, "name": name}


def pack_result(result: dict[str, Any], options: Options) -> tuple[dict[str, Any], dict[str, Any]]:
    """Returns the image and the geometry in a form that can be stacked, and how to unpack that."""
    row, packed = {key: result[key] for key in ("image", "geometry")}, {}
    if options.pad_batch is not None:
        output, image = read_outputs(result, options)["image"][1], result["image"]
        axis = output.row_axis
        packed["image"] = Packed(tf.TensorSpec.from_tensor(image), output.padding, False, axis)
        row["sizes"] = {"image": tf.shape(image)[axis : axis + 2]}
    return pack_sample(row, packed), packed


@tf.autograph.experimental.do_not_convert
def preprocess_image(augment: Augment, image: Any, options: Options, facts: DataFacts) -> Any:
    """Returns a batch with one row, or with one for each tile."""
    name = ascii(os.fspath(image)) if isinstance(image, str | os.PathLike) else "The image"
    fixed = {"overrides": {"geometry": True}, "has_located_labels": facts.has_located_labels}

    def run(opened: dict[str, Any], tile: Any) -> tuple[dict[str, Any], dict[str, Any]]:
        sample = {**opened, **fixed, "tile": tile}
        result = augment(sample, seed=options.seed, epoch=0, index=0, training=False)
        return pack_result(result, options)

    try:
        with without_xla():
            opened = open_new_image(image, name, options, facts)
            first, packed = run(opened, 0)
            if (count := first["geometry"].get("tile_count")) is None:
                batch = tf.nest.map_structure(lambda part: tf.expand_dims(part, 0), first)
            else:
                if options.fast_jpeg:  # tiles are cut from one decoding of the whole image
                    opened = open_new_image(image, name, options._replace(fast_jpeg=False), facts)
                specs = tf.nest.map_structure(tf.TensorSpec.from_tensor, first)
                batch = tf.map_fn(
                    lambda tile: run(opened, tile)[0], tf.range(count), fn_output_signature=specs
                )
    except tf.errors.OpError as error:
        raise ValueError(
            f"{name} is missing or cannot be decoded, or a step does not fit it. TensorFlow says: "
            f"{error.message}"
        ) from None
    return unpack_batch(batch, packed, options)
