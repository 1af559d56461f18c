"""The small network that `trials` trains if it is given none."""

from __future__ import annotations

from typing import Any

import numpy as np

from explorer.base.quiet import tf
from explorer.diagnostics.model.tasks import Masks, SeveralClasses, Task

LEARNING_RATE = 3e-3
SIDE_OF_UNEQUAL_IMAGES = 64


def _convolve(x: Any, filters: int, **options: Any) -> Any:
    return tf.keras.layers.Conv2D(
        filters, 3, padding="same", activation="relu", kernel_initializer="he_normal", **options
    )(x)


def _label_head(x: Any, size: tuple[int, int], classes: int) -> Any:
    layers = tf.keras.layers
    x = _convolve(layers.Resizing(*size)(x), 16, strides=1 if max(size) <= 32 else 2)
    x = _convolve(x, 32, strides=2)
    while max(x.shape[1:3]) > 4:
        x = _convolve(x, 48, strides=2)
    # Flattened rather than pooled, so that the network can depend on position, as many do.
    return layers.Dense(classes)(layers.Dense(64, activation="relu")(layers.Flatten()(x)))


def _mask_head(x: Any, classes: int) -> Any:
    layers, shape_of = tf.keras.layers, getattr(tf.keras, "ops", tf).shape
    fine = _convolve(x, 8)
    coarse = _convolve(_convolve(fine, 16, strides=2), 32, strides=2)
    for rate in (2, 4):
        coarse = _convolve(coarse, 32, dilation_rate=rate)
    coarse = layers.UpSampling2D(4, interpolation="bilinear")(layers.Conv2D(classes, 1)(coarse))

    def add(pair: Any) -> Any:
        """The coarse scores are larger if a side is no multiple of 4."""
        return pair[0] + pair[1][:, : shape_of(pair[0])[1], : shape_of(pair[0])[2]]

    both = [layers.Conv2D(classes, 1)(fine), coarse]
    return layers.Lambda(add, output_shape=(None, None, classes))(both)


def small_network(task: Task, shape: tf.TensorShape, examples: list[np.ndarray], steps: int) -> Any:
    """A compiled network that gives logits, for batches of this shape.

    It standardises its input by the finished images in `examples`. Its learning rate falls to 0
    over the `steps`, which makes the final scores of a short run far less noisy.
    """
    keras, first = tf.keras, task.pipeline.channels_first
    depth, *size = shape[1:] if first else (shape[3], *shape[1:3])
    by_channel = (one.reshape(depth, -1).T if first else one.reshape(-1, depth) for one in examples)
    pixels = np.concatenate([one[:: len(one) // 4096 + 1] for one in by_channel]).astype(np.float64)
    images = keras.Input((depth, None, None) if first else (None, None, depth), dtype="float32")
    x = keras.layers.Permute((2, 3, 1))(images) if first else images
    x = keras.layers.Normalization(mean=pixels.mean(0), variance=[pixels.var() or 1] * depth)(x)
    if isinstance(task, Masks):
        scores = _mask_head(x, task.classes)
        loss = keras.losses.SparseCategoricalCrossentropy(True, ignore_class=task.ignored)
    else:
        height, width = (side or SIDE_OF_UNEQUAL_IMAGES for side in size)
        scores = _label_head(x, (height, width), task.classes)
        if isinstance(task, SeveralClasses):
            loss = keras.losses.BinaryCrossentropy(from_logits=True)
        elif task.pipeline.softens_labels:
            loss = keras.losses.CategoricalCrossentropy(from_logits=True)
        else:
            loss = keras.losses.SparseCategoricalCrossentropy(from_logits=True)
    model = keras.Model(images, scores)
    rate = keras.optimizers.schedules.CosineDecay(LEARNING_RATE, steps)
    model.compile(keras.optimizers.Adam(rate), loss, jit_compile=False)
    return model
