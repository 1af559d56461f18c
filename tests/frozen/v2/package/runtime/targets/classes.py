"""The class and the flags of each object."""

from __future__ import annotations

import tensorflow as tf

from ..core.numbers import as_ids
from ..core.scene import Column, ColumnKind, SampleDict
from ..core.settings import Settings
from .boxes import as_dense


class Labels(ColumnKind):
    padding = -1

    @classmethod
    def open(cls, sample: SampleDict, settings: Settings) -> Column | None:
        if sample.get("labels") is None:
            return Column(cls(), tf.zeros([tf.size(as_dense(sample["boxes"])) // 4], tf.int32))
        return Column(cls(), as_ids(sample["labels"]))


class Flags(ColumnKind):
    """Booleans by name, such as crowd."""

    @classmethod
    def open(cls, sample: SampleDict, settings: Settings) -> Column | None:
        if not sample.get("flags"):
            return None
        return Column(cls(), {name: tf.cast(v, tf.bool) for name, v in sample["flags"].items()})
