"""One new image, treated as evaluation treats its own."""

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


def as_batch_of_one(result: dict[str, Any], options: Options) -> Any:
    batch, packed = {key: result[key] for key in ("image", "geometry")}, {}
    if options.pad_batch is not None:
        output, image = read_outputs(result, options)["image"][1], result["image"]
        axis = output.row_axis
        packed["image"] = Packed(tf.TensorSpec.from_tensor(image), output.padding, False, axis)
        batch["sizes"] = {"image": tf.shape(image)[axis : axis + 2]}
    batch = tf.nest.map_structure(lambda part: tf.expand_dims(part, 0), pack_sample(batch, packed))
    return unpack_batch(batch, packed, options)


@tf.autograph.experimental.do_not_convert
def preprocess_image(augment: Augment, image: Any, options: Options, facts: DataFacts) -> Any:
    name = ascii(os.fspath(image)) if isinstance(image, str | os.PathLike) else "The image"
    try:
        with without_xla():
            sample = {
                **open_new_image(image, name, options, facts),
                "overrides": {"geometry": True},
            }
            result = augment(sample, seed=options.seed, epoch=0, index=0, training=False)
    except tf.errors.OpError as error:
        raise ValueError(
            f"{name} is missing or cannot be decoded, or a step does not fit it. TensorFlow says: "
            f"{error.message}"
        ) from None
    return as_batch_of_one(result, options)
