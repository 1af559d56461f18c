"""The index: a header line, then one JSON line per sample, which is parsed inside the graph."""

from __future__ import annotations

import json
import os
import warnings
from collections.abc import Mapping
from typing import Any

import tensorflow as tf

from explorer.runtime.core.scene import Pixels
from explorer.runtime.loading.decode import Stored, decode_image, decode_jpeg, decode_mask
from explorer.runtime.loading.options import Options

INDEX_FORMAT = "augmentation-explorer-index"
INDEX_VERSION = 1
# A line holds the texts name, image and mask, then these numbers, then boxes, labels and flags.
LINE_NUMBERS = (
    "index",
    "height",
    "width",
    "label",
    "image_encoding",
    "image_orientation",
    "image_white",
    "image_copied",
    "mask_encoding",
    "mask_orientation",
    "mask_inline",
)

Header = Mapping[str, Any]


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
    splits, wanted = header["splits"], options["split"]
    named = {split["name"]: split for split in splits}
    if wanted == "all" or (wanted is None and len(splits) == 1):
        return splits
    usual = ["train", "trainval"] if options["training"] else ["val", "test"]
    synonyms = {"training": "train", "valid": "val", "validation": "val"}
    for name in usual if wanted is None else [wanted, synonyms.get(wanted, wanted)]:
        if name in named:
            return [named[name]]
    problem = f"no split {usual[0] if wanted is None else wanted!r}"
    raise ValueError(
        f"The data has {problem}. Set split to one of {[*filter(None, named), 'all']}."
    )


def find_root(header: Header, folder: str, root: Any) -> str:
    """Where the images are: as given, else as seen from the index, else where they were."""
    if root is not None:
        places = [os.path.expanduser(os.fspath(root))]
    else:
        places = [tf.io.gfile.join(folder, header["root"]), header["absolute_root"]]
    examples = header["example_files"]
    for place in places:
        paths = (os.fsencode(f"{place}/{name}") for name in examples)
        if not examples or any(map(tf.io.gfile.exists, paths)):
            return place if "://" in place else os.path.realpath(place)
    raise ValueError(
        f"{examples[0]} is not in {places[-1]}. Pass the folder that holds it now as root=."
    )


def warn_if_stale(header: Header, path: str, root: str) -> None:
    written = min(header["written_ns"], tf.io.gfile.stat(path).mtime_nsec + 10**9)
    for name in header["annotation_files"]:
        file = f"{root}/{name}"
        if not tf.io.gfile.exists(os.fsencode(file)):
            continue
        # gfile gives whole seconds.
        changed = tf.io.gfile.stat(file).mtime_nsec if "://" in file else os.stat(file).st_mtime_ns
        if changed > written:
            message = f"{path} is older than {file}. Export again to take in what has changed."
            warnings.warn(message, stacklevel=2)
            return


def unescape(text: tf.Tensor) -> tf.Tensor:
    r"""Undoes the index's \uXXXX escapes, each of which stands for the byte in its last digits."""
    pieces = tf.strings.split(text, "\\u")
    codes = tf.io.decode_raw(tf.strings.substr(pieces[1:], 2, 2), tf.uint8, fixed_length=2)
    digits = tf.cast(codes, tf.int32) % 32 + tf.where(codes >= ord("a"), 9, -16)
    escaped = tf.gather([bytes([code]) for code in range(256)], digits[:, 0] * 16 + digits[:, 1])
    return pieces[0] + tf.strings.reduce_join(escaped + tf.strings.substr(pieces[1:], 4, -1))


def parse_line(line: tf.Tensor, header: Header) -> dict[str, Any]:
    # Keys come in a fixed order and texts hold no bare quote, so no JSON parser is needed.
    parts = tf.raw_ops.StringSplitV2(input=line[None], sep='"', maxsplit=12).values
    _, _, _, name, _, _, _, image, _, _, _, mask, rest = tf.unstack(parts, 13)
    words = tf.strings.regex_replace(rest, '"[a-z_]+"', "")
    words = tf.raw_ops.StringSplit(input=words[None], delimiter=" ,:[]{}\r").values
    fixed, per_box = tf.split(tf.strings.to_number(words, tf.float64), [len(LINE_NUMBERS), -1])
    numbers = tf.unstack(tf.cast(fixed, tf.int32), len(LINE_NUMBERS))
    record = dict(zip(LINE_NUMBERS, numbers, strict=True))
    if header["escaped"]:
        name, image, mask = map(unescape, (name, image, mask))
    record.update(name=name, image=image, mask=mask)
    sizes = [size[:2] for split in header["splits"] for size in split["sizes"]]
    if all(size == sizes[0] for size in sizes):
        record["size"] = tf.constant(sizes[0])
    else:
        record["size"] = tf.stack([record["height"], record["width"]])
    if header["has_boxes"]:
        columns = tf.reshape(per_box, [6, -1])
        boxes, labels, bits = tf.split(columns, [4, 1, 1])
        record["boxes"] = tf.cast(tf.reshape(boxes, [-1, 4]), tf.float32)
        record["labels"] = tf.cast(tf.reshape(labels, [-1]), tf.int32)
        bits = tf.cast(tf.reshape(bits, [-1]), tf.int64)
        record["flags"] = {
            flag: bits // 2**place % 2 > 0 for place, flag in enumerate(header["flags"])
        }
    return record


def read_image(record: Mapping[str, Any], root: str, folder: str) -> tf.Tensor:
    """Files that TensorFlow could not decode were copied, converted, to beside the index."""
    base = tf.gather([os.fsencode(root), os.fsencode(folder)], record["image_copied"])
    return tf.io.read_file(tf.strings.join([base, record["image"]], "/"))


def read_mask(record: Mapping[str, Any], root: str) -> tf.Tensor:
    """Masks that were drawn or converted are in the line itself, as base64."""
    return tf.cond(
        record["mask_inline"] > 0,
        lambda: tf.io.decode_base64(record["mask"]),
        lambda: tf.io.read_file(tf.strings.join([os.fsencode(root), record["mask"]], "/")),
    )


def stored_image(record: Mapping[str, Any], header: Header, content: tf.Tensor) -> Stored:
    orientation = record["image_orientation"] if header["turned"] else None
    encoding, encodings = record["image_encoding"], header["image_encodings"]
    return Stored(content, encoding, encodings, record["size"], orientation, record["image_white"])


def encoded_pixels(
    record: Mapping[str, Any],
    header: Header,
    image: tf.Tensor,
    mask: tf.Tensor | None,
    ignore_id: int,
) -> Pixels:
    pixels = Pixels(lambda window: decode_image(stored_image(record, header, image), window))
    if mask is None:
        return pixels
    orientation = record["mask_orientation"] if header["turned"] else None
    encoding, encodings = record["mask_encoding"], header["mask_encodings"]
    stored = Stored(mask, encoding, encodings, record["size"], orientation)
    colours = dict(header["mask_colours"])

    def read(window: tf.Tensor | None) -> tf.Tensor:
        return decode_mask(stored, colours, header["ignore_id"], window, missing_id=ignore_id)

    return pixels._replace(mask=read)


def reducible(pixels: Pixels, stored: Stored, is_upright_jpeg: tf.Tensor) -> Pixels:
    """Lets the renderer have the JPEG decoder shrink the image 2, 4 or 8 times."""
    read_whole = pixels.image
    assert read_whole is not None

    def read(window: tf.Tensor, reduction: tf.Tensor) -> tf.Tensor:
        reduced = [lambda ratio=ratio: decode_jpeg(stored, window, ratio) for ratio in (2, 4, 8)]
        branch = tf.reduce_sum(tf.cast(reduction >= [2, 4, 8], tf.int32))
        return tf.switch_case(branch, [lambda: read_whole(window), *reduced])

    return pixels._replace(most_reduction=tf.where(is_upright_jpeg, 8, 1), reduced_image=read)


def with_fast_jpeg(
    pixels: Pixels, record: Mapping[str, Any], header: Header, content: tf.Tensor
) -> Pixels:
    if "jpeg" not in header["image_encodings"]:
        return pixels
    is_jpeg = tf.equal(record["image_encoding"], header["image_encodings"].index("jpeg"))
    is_upright = tf.equal(record["image_orientation"], 1)
    return reducible(pixels, stored_image(record, header, content), is_jpeg & is_upright)


def record_sample(record: Mapping[str, Any], header: Header, pixels: Pixels) -> dict[str, Any]:
    """What `augment` takes."""
    keys = ["name", "index", "size", "boxes", "labels", "flags"] + ["label"] * header["has_label"]
    sample = {key: record[key] for key in keys if key in record}
    facts = {"ignore_id": header["ignore_id"], "class_count": len(header["classes"])}
    return {**sample, **facts, "pixels": pixels}
