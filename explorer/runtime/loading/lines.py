"""A sample's line of JSON, which is parsed inside the graph."""

from __future__ import annotations

import tensorflow as tf

from ..core.schema import Schema
from .header import Header, has_own_key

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

# From version 2 on it ends with "more": a base64 Example with a serialised tensor for each further
# field. A plane's tensor holds these numbers, and "NAME path" says where its file is.
PLANE_NUMBERS = ("encoding", "orientation", "white", "copied")
ParsedLine = dict[str, tf.Tensor]


def unescape(text: tf.Tensor) -> tf.Tensor:
    r"""Undoes the index's \uXXXX escapes, each of which stands for the byte in its last digits."""
    pieces = tf.strings.split(text, "\\u")
    codes = tf.io.decode_raw(tf.strings.substr(pieces[1:], 2, 2), tf.uint8, fixed_length=2)
    digits = tf.cast(codes, tf.int32) % 32 + tf.where(codes >= ord("a"), 9, -16)
    escaped = tf.gather([bytes([code]) for code in range(256)], digits[:, 0] * 16 + digits[:, 1])
    rest = tf.strings.join([escaped, tf.strings.substr(pieces[1:], 4, -1)])
    return tf.strings.join([pieces[0], tf.strings.reduce_join(rest)])


def parse_more(text: tf.Tensor, schema: Schema) -> ParsedLine:
    planes = [field.name for field in schema.planes if not has_own_key(field)]
    arrays = {f.name: (f.dtype, [None, *f.shape]) for f in schema.columns if not has_own_key(f)}
    arrays |= dict.fromkeys(planes, ("int32", [len(PLANE_NUMBERS)]))
    if schema.label is not None and schema.label.dtype != "int32":
        arrays["label"] = (schema.label.dtype, list(schema.label.shape))
    keys = [*arrays, *(f"{name} path" for name in planes)]
    if not keys:
        return {}
    features = dict.fromkeys(keys, tf.io.FixedLenFeature([], tf.string))
    example = tf.io.decode_base64(tf.strings.regex_replace(text, '["}\r]', ""))
    found = tf.io.parse_single_example(example, features)
    fields = {
        name: tf.ensure_shape(tf.io.parse_tensor(found[name], dtype), shape)
        for name, (dtype, shape) in arrays.items()
    }
    for name in planes:
        numbers = zip(PLANE_NUMBERS, tf.unstack(fields[name]), strict=True)
        fields |= {name: found[f"{name} path"], **{f"{name}_{key}": n for key, n in numbers}}
    return fields


def parse_line(line: tf.Tensor, header: Header, schema: Schema) -> ParsedLine:
    more = {}
    if header["version"] > 1:
        line, text = tf.unstack(tf.raw_ops.StringSplitV2(input=line[None], sep='"more":').values, 2)
        more = parse_more(text, schema)
    # Keys come in a fixed order and texts hold no bare quote, so no JSON parser is needed.
    parts = tf.raw_ops.StringSplitV2(input=line[None], sep='"', maxsplit=12).values
    _, _, _, name, _, _, _, image, _, _, _, mask, rest = tf.unstack(parts, 13)
    words = tf.strings.regex_replace(rest, '"[a-z_]+"', "")
    words = tf.raw_ops.StringSplit(input=words[None], delimiter=" ,:[]{}\r").values
    fixed, per_box = tf.split(tf.strings.to_number(words, tf.float64), [len(LINE_NUMBERS), -1])
    numbers = tf.unstack(tf.cast(fixed, tf.int32), len(LINE_NUMBERS))
    fields = dict(zip(LINE_NUMBERS, numbers, strict=True))
    if header["escaped"]:
        name, image, mask = map(unescape, (name, image, mask))
    fields.update(name=name, image=image, mask=mask)
    sizes = [size[:2] for split in header["splits"] for size in split["sizes"]]
    if all(size == sizes[0] for size in sizes):
        fields["size"] = tf.constant(sizes[0])
    else:
        fields["size"] = tf.stack([fields["height"], fields["width"]])
    if header["has_boxes"]:
        columns = tf.reshape(per_box, [6, -1])
        boxes, labels, bits = tf.split(columns, [4, 1, 1])
        fields["boxes"] = tf.cast(tf.reshape(boxes, [-1, 4]), tf.float32)
        fields["labels"] = tf.cast(tf.reshape(labels, [-1]), tf.int32)
        bits = tf.cast(tf.reshape(bits, [-1]), tf.int64)
        for place, flag in enumerate(header["flags"]):
            fields[f"flags/{flag}"] = bits // 2**place % 2 > 0
    return fields | more
