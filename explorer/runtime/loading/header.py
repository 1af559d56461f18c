"""The header of an index or of shards: what the data is, and where."""

from __future__ import annotations

import json
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from ..core.schema import Field, Schema
from .decode import mask_dtype
from .options import Options

INDEX_FORMAT = "augmentation-explorer-index"
INDEX_VERSION = 4

# A file on another Windows drive than the root has no path relative to it.
ABSOLUTE_PATH = "([A-Za-z]:)?/"
Header = Mapping[str, Any]  # as in the JSON


def read_header(path: str) -> Header:
    try:
        with tf.io.gfile.GFile(path, "rb") as file:
            header = json.loads(file.readline())
    except tf.errors.OpError:
        raise ValueError(
            f"Cannot read {path}. Keep it beside the module or shards that it was written with."
        ) from None
    except ValueError:
        header = None
    if not isinstance(header, dict) or header.get("format") != INDEX_FORMAT:
        raise ValueError(f"{path} is not an index. Pass one that export or pack wrote.")
    if header["version"] > INDEX_VERSION:
        raise ValueError(f"{path} comes from a newer release. Export this module again with it.")
    return header


def choose_splits(header: Header, options: Options) -> list[Header]:
    """Returns the splits to read. The default is the training or the validation split."""
    named = {split["name"]: split for split in header["splits"]}
    labelled = {name: split for name, split in named.items() if split.get("labelled", True)}
    choices = f"Set split to one of {[*filter(None, named), 'all']}."
    if options.split == "all":
        chosen = list((labelled or named).values())
        if count := sum(split["count"] for split in named.values() if split not in chosen):
            warnings.warn(
                f"split='all' leaves out the {count:,} images that have no label. To predict on "
                f"them, pass training=False and split={next(iter(named.keys() - labelled))!r}.",
                stacklevel=2,
            )
    elif options.split is not None:
        synonyms = {"training": "train", "valid": "val", "validation": "val"}
        name = options.split if options.split in named else synonyms.get(options.split, "")
        if name not in named:
            raise ValueError(f"The data has no split {options.split!r}. {choices}")
        chosen = [named[name]]
    else:
        chosen = [default_split(labelled or named, options.training, choices)]
    if options.training and not chosen[0].get("labelled", True):
        raise ValueError(
            f"The images of the split {chosen[0]['name']!r} have no labels to train on. To "
            "predict on them, pass training=False."
        )
    return chosen


def default_split(named: Mapping[Any, Header], training: bool, choices: str) -> Header:
    for name in ["train", "trainval"] if training else ["val", "test"]:
        if name in named:
            return named[name]
    if len(named) == 1 and (training or named.keys().isdisjoint([None, "train", "trainval"])):
        return next(iter(named.values()))
    if training:
        raise ValueError(f"The data has no split 'train'. {choices}")
    raise ValueError(
        "The data has no validation split, and a score on the training images would mislead. "
        "Export data.with_splits(val=0.2), or pass split='all' if you do want these images."
    )


def join_paths(root: tf.Tensor | bytes, name: tf.Tensor, header: Header) -> tf.Tensor:
    """Does what `join_path` does, for tensors."""
    joined = tf.strings.join([root, name], "/")
    if not header.get("has_absolute_paths"):
        return joined
    is_absolute = tf.strings.regex_full_match(tf.strings.substr(name, 0, 3), f"{ABSOLUTE_PATH}.*")
    return tf.where(is_absolute, name, joined)


def has_own_key(field: Field) -> bool:
    """Whether a line has the field as plain JSON. The others are packed under its key "more"."""
    return field.name in ("image", "mask", "boxes", "labels") or field.name.startswith("flags/")


def read_field(stored: Sequence[Any]) -> Field:
    name, dtype, shape, zoom = stored
    return Field(name, dtype, tuple(shape), zoom)


def as_tuples(value: Any) -> Any:
    return tuple(map(as_tuples, value)) if isinstance(value, list) else value


def read_schema(header: Header) -> Schema:
    facts = tuple((name, as_tuples(value)) for name, value in header.get("facts", {}).items())
    if (stored := header.get("schema")) is not None:
        fields = (tuple(map(read_field, stored[carrier])) for carrier in ("planes", "columns"))
        return Schema(
            next(fields), next(fields), stored["label"] and read_field(stored["label"]), facts
        )
    planes, columns = [Field("image", "uint8", (3,))], []  # version 1 stored no schema
    if header["mask_encodings"]:
        planes.append(Field("mask", mask_dtype(header["mask_encodings"]).name, (1,)))
    if header["has_boxes"]:
        columns += [Field("boxes", "float32", (4,)), Field("labels", "int32")]
        columns += [Field(f"flags/{name}", "bool") for name in header["flags"]]
    label = Field("label", "int32") if header["has_label"] else None
    return Schema(tuple(planes), tuple(columns), label, facts)


def check_max_boxes(splits: Sequence[Header], options: Options) -> None:
    most, limit = max(split["most_boxes"] for split in splits), options.settings.max_boxes
    if limit is None or most <= limit:
        return
    problem = f"An image has {most} boxes and max_boxes is {limit}."
    if not options.training:
        raise ValueError(f"{problem} A score would miss the rest. Pass max_boxes={most}.")
    warnings.warn(f"{problem} The rest are left out, and each such image is logged.", stacklevel=2)
