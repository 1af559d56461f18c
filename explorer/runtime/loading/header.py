"""The header of an index or of shards: what the data is, and where."""

from __future__ import annotations

import json
import os
import re
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from ..core.schema import Field, Schema
from .decode import mask_dtype
from .options import Options

INDEX_FORMAT = "augmentation-explorer-index"
# Version 2 is written only for data that version 1 has no place for.
INDEX_VERSION = 2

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
    """The asked-for split; by default the training or the validation split, if there is one."""
    splits, wanted = header["splits"], options.split
    named = {split["name"]: split for split in splits}
    if wanted == "all" or (wanted is None and len(splits) == 1):
        return splits
    usual = ["train", "trainval"] if options.training else ["val", "test"]
    synonyms = {"training": "train", "valid": "val", "validation": "val"}
    for name in usual if wanted is None else [wanted, synonyms.get(wanted, wanted)]:
        if name in named:
            return [named[name]]
    problem = f"no split {usual[0] if wanted is None else wanted!r}"
    raise ValueError(
        f"The data has {problem}. Set split to one of {[*filter(None, named), 'all']}."
    )


def warn_of_training_images(header: Header, options: Options) -> None:
    names = [split["name"] for split in header["splits"]]
    if not options.training and options.split is None and names in ([None], ["train"]):
        warnings.warn(
            "The data has no validation split, so this evaluates on the training images. Export "
            "data.with_splits(val=0.2), or pass split='all' if that is what you want.",
            stacklevel=2,
        )


def join_path(root: str, name: str) -> str:
    return name if re.match(ABSOLUTE_PATH, name) else f"{root}/{name}"


def join_paths(root: tf.Tensor | bytes, name: tf.Tensor, header: Header) -> tf.Tensor:
    """The same in a graph."""
    joined = tf.strings.join([root, name], "/")
    if not header.get("has_absolute_paths"):
        return joined
    is_absolute = tf.strings.regex_full_match(tf.strings.substr(name, 0, 3), f"{ABSOLUTE_PATH}.*")
    return tf.where(is_absolute, name, joined)


def find_root(header: Header, folder: str, root: str | os.PathLike[str] | None) -> str:
    """Where the images are: as given, else as seen from the index, else where they were."""
    if root is not None:
        places = [os.path.expanduser(os.fspath(root))]
    else:
        places = [tf.io.gfile.join(folder, header["root"]), header["absolute_root"]]
    examples = header["example_files"]
    for place in places:
        paths = (os.fsencode(join_path(place, name)) for name in examples)
        if not examples or any(map(tf.io.gfile.exists, paths)):
            return place if "://" in place else os.path.realpath(place)
    raise ValueError(
        f"{examples[0]} is not in {places[-1]}. Pass the folder that holds it now as root=."
    )


def is_of_version_1(field: Field) -> bool:
    return field.name in ("image", "mask", "boxes", "labels") or field.name.startswith("flags/")


def read_field(stored: Sequence[Any]) -> Field:
    name, dtype, shape, zoom = stored
    return Field(name, dtype, tuple(shape), zoom)


def read_schema(header: Header) -> Schema:
    facts = tuple(header.get("facts", {}).items())
    if (stored := header.get("schema")) is not None:
        fields = (tuple(map(read_field, stored[carrier])) for carrier in ("planes", "columns"))
        return Schema(
            next(fields), next(fields), stored["label"] and read_field(stored["label"]), facts
        )
    planes, columns = [Field("image", "uint8", (3,))], []
    if header["mask_encodings"]:
        planes.append(Field("mask", mask_dtype(header["mask_encodings"]).name, (1,)))
    if header["has_boxes"]:
        columns += [Field("boxes", "float32", (4,)), Field("labels", "int32")]
        columns += [Field(f"flags/{name}", "bool") for name in header["flags"]]
    label = Field("label", "int32") if header["has_label"] else None
    return Schema(tuple(planes), tuple(columns), label, facts)


def warn_of_truncation(splits: Sequence[Header], options: Options) -> None:
    most, limit = max(split["most_boxes"] for split in splits), options.settings.max_boxes
    if limit is not None and most > limit:
        warnings.warn(
            f"An image has {most} boxes and max_boxes is {limit}. The boxes beyond "
            "it are left out, and each such image is logged.",
            stacklevel=2,
        )
