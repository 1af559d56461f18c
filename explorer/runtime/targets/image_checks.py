"""Refuses images whose values would be lost: floats from 0 to 1, or too much for 16 bits."""

from __future__ import annotations

import math
from collections.abc import Iterable

import tensorflow as tf

from ..core.numbers import Number, Numbers, float64
from ..core.scene import check_now_or_later
from ..core.settings import Settings

UNIT_RANGE_PROBLEM = (
    "The image holds floats of about 0 to 1, but the steps take 0 to 255, so it would count as "
    "black. Multiply it by 255, or give value_range=(0, 1). If it really is that dark, give "
    "value_range=(0, 255)."
)
UNIT_RANGE_TOP = 1.5  # above 1, since bicubic resizing overshoots
DATASET_IMAGES_CHECKED = 32
LARGEST_FLOAT16 = 65504
FRACTION_BITS = {"mixed_float16": 10, "mixed_bfloat16": 7}
FEWEST_LEVELS = 32


def has_unit_range(image: tf.Tensor) -> tf.Tensor:
    """Whether floats look like 0 to 1. A dark frame that was cast from bytes has no fractions."""
    is_dark = tf.reduce_max(image) <= UNIT_RANGE_TOP
    return is_dark & tf.reduce_any(tf.not_equal(image, tf.round(image)))


def refuse_unit_range(image: tf.Tensor, index: Number) -> tf.Tensor:
    """Returns the image, after checking that sample 0 is not on the scale of 0 to 1.

    One image cannot tell that scale from a very dark frame. Checking every sample would let such
    a frame end a long training run.
    """
    is_first = tf.equal(float64(index), 0)
    is_wrong = tf.cond(is_first, lambda: has_unit_range(image), lambda: tf.constant(False))
    with tf.control_dependencies([check_now_or_later(~is_wrong, UNIT_RANGE_PROBLEM)]):
        return tf.identity(image)


def refuse_unit_range_dataset(images: tf.data.Dataset) -> None:
    """Raises if the first images of a dataset are all on the scale of 0 to 1.

    Samples of a dataset that passed are marked `is_range_checked`, and are not checked one by one.
    """
    if not images.element_spec.dtype.is_floating:
        return
    brightest = 0.0
    for image in images.take(DATASET_IMAGES_CHECKED):
        brightest = max(brightest, float(tf.reduce_max(image)))
        if brightest > UNIT_RANGE_TOP:
            return
    if brightest > 0:
        raise ValueError(UNIT_RANGE_PROBLEM)


def describe_precision_loss(low: float, high: float, precision: str) -> str | None:
    """Says what is lost if values from `low` to `high` are cast to 16 bits; None if nothing."""
    if precision not in FRACTION_BITS:
        return None
    largest = max(abs(low), abs(high))
    if precision == "mixed_float16" and largest > LARGEST_FLOAT16:
        return f"values up to {largest:,.0f}, which are inf in float16"
    spacing = 2.0 ** (math.frexp(largest)[1] - 1 - FRACTION_BITS[precision])
    if precision == "mixed_float16":
        spacing = max(spacing, 2.0**-24)
    if (levels := int((high - low) / spacing) + 1) < FEWEST_LEVELS:
        dtype = precision.removeprefix("mixed_")
        return f"values from {low:.6g} to {high:.6g}, of which {dtype} tells only {levels} apart"
    return None


def describe_normalize_loss(
    low: Iterable[float], high: Iterable[float], precision: str
) -> str | None:
    """Returns an error message if 16 bits cannot hold Normalize's output, from `low` to `high`."""
    for black, white in zip(low, high, strict=True):
        if loss := describe_precision_loss(black, white, precision):
            return (
                f"Normalize gives {loss}. Its mean and std are on the scale of 0 to 1: check "
                "them, or use precision float32."
            )
    return None


def describe_raw_loss(low: float, high: float, precision: str) -> str | None:
    """Returns an error message if 16 bits cannot hold images that keep their `value_range`."""
    loss = describe_precision_loss(low, high, precision)
    return loss and f"The images have {loss}. Add Normalize, or use precision float32."


def refuse_normalize_loss(mean: Numbers, std: Numbers, settings: Settings) -> None:
    """Checks a Normalize whose numbers are known while the graph is built."""
    means, stds = (tf.get_static_value(float64(values)) for values in (mean, std))
    if settings.logs and means is not None and stds is not None:
        low, high = (((end - means) / stds).reshape(-1) for end in (0, 1))
        if problem := describe_normalize_loss(low, high, settings.precision):
            raise ValueError(problem)


def refuse_raw_loss(value_range: Numbers, settings: Settings) -> None:
    ends = tf.get_static_value(float64(value_range))
    if not settings.logs or ends is None:
        return
    if problem := describe_raw_loss(ends[0], ends[1], settings.precision):
        raise ValueError(problem)
