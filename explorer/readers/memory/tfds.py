"""Opens a TensorFlow Datasets dataset by name, with what its metadata says."""

from __future__ import annotations

import os
from dataclasses import dataclass
from typing import Any

from explorer.base.decisions import Decision
from explorer.base.errors import ExplorerError
from explorer.base.problems import LoadError


@dataclass(frozen=True)
class Opened:
    """A tf.data.Dataset, the lines that make it, and its TFDS features where it has any."""

    dataset: Any
    opening: tuple[str, ...] = ("dataset = ...  # your tf.data.Dataset",)
    features: Any = None
    split: Decision | None = None

    def feature_at(self, keys: tuple[str | int, ...]) -> Any:
        feature = self.features
        for key in keys if feature is not None else ():
            feature = feature[key]
        return feature

    def box_format_at(self, keys: tuple[str | int, ...]) -> str | None:
        feature = self.feature_at(keys)
        if "BBox" not in type(getattr(feature, "feature", feature)).__name__:
            return None
        declared = getattr(feature, "bbox_format", None)
        return str(getattr(declared, "value", declared) or "rel_yxyx").lower()


def open_tfds(name: str, split: str | None, data_dir: str | os.PathLike[str] | None) -> Opened:
    try:
        import tensorflow_datasets as tfds
    except ImportError as error:
        raise ExplorerError(
            f"tfds:{name} needs TensorFlow Datasets, which cannot be imported ({error}). "
            'Install it with: pip install "augmentation-explorer[tfds]"'
        ) from error
    place = {} if data_dir is None else {"data_dir": os.fspath(data_dir)}
    try:
        builder = tfds.builder(name, **place)
    except Exception as error:
        reason = (str(error).strip() or type(error).__name__).splitlines()[0]
        raise ExplorerError(
            f"Cannot open tfds:{name}: {reason} Check the name, and data_dir= if it is your own."
        ) from error
    arguments = "".join(f", {key}={value!r}" for key, value in place.items())
    if not builder.is_prepared():
        # Preparing can download hundreds of gigabytes, which a quick look should not start.
        raise ExplorerError(
            f"tfds:{name} is not prepared in {builder.data_dir}. Name its folder with data_dir=, "
            f"or run tfds.builder({name!r}{arguments}).download_and_prepare() once."
        )
    splits = [str(each) for each in builder.info.splits]
    is_guess = split is None and len(splits) > 1
    split = split or ("train" if "train" in splits else splits[0])
    why = f"This is the {split} split, of {', '.join(splits)}."
    decision = Decision.among("split", split, why, splits, noted=is_guess)
    try:
        dataset = builder.as_dataset(split=split)
    except (ValueError, KeyError, AssertionError, TypeError) as error:
        raise LoadError(
            f"tfds:{name} has no split {split!r}. It has: {', '.join(splits)}.", [decision]
        ) from error
    opening = (
        "import tensorflow_datasets as tfds",
        f"dataset = tfds.load({name!r}, split={split!r}{arguments})",
    )
    return Opened(dataset, opening, builder.info.features, decision)
