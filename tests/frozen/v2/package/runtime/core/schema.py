"""Which targets some data has, and in what form they are stored and fed."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from .pixels import LazyPixels, ReadWindow, offer_blank


class Field(NamedTuple):
    name: str  # its key in a sample; "flags/crowd" is sample["flags"]["crowd"]
    dtype: str
    shape: tuple[Any, ...] = ()  # of one pixel, or of one object's row, where None may vary
    zoom: int = 1

    @property
    def channels(self) -> int:
        return self.shape[0] if self.shape else 1

    def offer(self, read: ReadWindow) -> LazyPixels:
        return LazyPixels(read, self.shape, self.zoom)


class Schema(NamedTuple):
    planes: tuple[Field, ...]
    columns: tuple[Field, ...]
    label: Field | None = None
    facts: tuple[tuple[str, Any], ...] = ()  # entries that every sample has alike


def nest_fields(flat: Mapping[str, Any]) -> dict[str, Any]:
    """Values by the names of their fields, as a sample."""
    sample: dict[str, Any] = {}
    for name, value in flat.items():
        group, is_nested, member = name.partition("/")
        sample[group] = {**sample.get(group, {}), member: value} if is_nested else value
    return sample


def blank_sample(schema: Schema, size: tf.Tensor) -> dict[str, Any]:
    """A sample of this size, with no objects and with pixels that cost nothing until asked for."""
    flat = {f.name: f.offer(offer_blank(f.channels, f.dtype).read) for f in schema.planes}
    flat |= {f.name: tf.zeros([0, *(n or 1 for n in f.shape)], f.dtype) for f in schema.columns}
    label = schema.label and tf.zeros(schema.label.shape, schema.label.dtype)
    return {**nest_fields(flat), **dict(schema.facts), "size": size, "label": label}
