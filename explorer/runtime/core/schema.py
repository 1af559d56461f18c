"""Which targets some data has, and in what form they are stored and fed."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from .pixels import offer_blank


class Field(NamedTuple):
    name: str  # its key in a sample; "flags/crowd" is sample["flags"]["crowd"]
    dtype: str
    shape: tuple[int, ...] = ()  # of one pixel, or of one object's row


class Schema(NamedTuple):
    planes: tuple[Field, ...]
    columns: tuple[Field, ...]
    has_label: bool = False


def nest_fields(flat: Mapping[str, Any]) -> dict[str, Any]:
    """Values by the names of their fields, as a sample."""
    sample: dict[str, Any] = {}
    for name, value in flat.items():
        group, is_nested, member = name.partition("/")
        sample[group] = {**sample.get(group, {}), member: value} if is_nested else value
    return sample


def blank_sample(schema: Schema, size: tf.Tensor) -> dict[str, Any]:
    """A sample of this size, with no objects and with pixels that cost nothing until asked for."""
    flat = {field.name: offer_blank(field.shape[0], field.dtype) for field in schema.planes}
    flat |= {field.name: tf.zeros([0, *field.shape], field.dtype) for field in schema.columns}
    return {**nest_fields(flat), "size": size, "label": 0 if schema.has_label else None}
