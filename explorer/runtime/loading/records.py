"""Makes a sample from a parsed line and its files, for both the index and the shards."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import tensorflow as tf

from ..core.pixels import LazyPixels, cut, offer_blank
from ..core.schema import Field, nest_fields
from .caching import PlaneFile, open_cache
from .decode import Stored, decode_mask, decode_plane, offer_reductions
from .digests import unpack_json
from .header import Header, read_schema
from .lines import ParsedLine
from .options import Options, given_facts, warn_unused

# Gives the encoded bytes of a plane, by its name.
ReadContent = Callable[[str], tf.Tensor]


class SampleOpener:
    def __init__(self, header: Header, options: Options) -> None:
        self.header, self.options, self.schema = header, options, read_schema(header)
        self.fetch = open_cache(options.cache) if options.cache else None
        self.facts = {"ignore_id": header["ignore_id"], "class_count": len(header["classes"])}
        self.facts |= dict(self.schema.facts) | given_facts(options)
        warn_unused(options, "the index knows them", "zooms")
        warn_unused(options, "it is for a dataset of your own", "keys", "keep")
        warn_unused(options, "the boxes were converted when they were loaded", "source_box_format")
        if not header["has_boxes"]:
            of_boxes = ("box_format", "ragged", "max_boxes", "flags", "drop_flags", "min_size")
            warn_unused(options, "the data has no boxes", *of_boxes, "min_visibility")

    def describe(self, name: str, line: ParsedLine, content: tf.Tensor, zoom: int = 1) -> Stored:
        orientation = line[f"{name}_orientation"] if self.header["turned"] else None
        encoding, encodings = line[f"{name}_encoding"], self.header[f"{name}_encodings"]
        white = line.get(f"{name}_white")
        return Stored(content, encoding, encodings, line["size"] * zoom, orientation, white)

    def offer_plane(self, field: Field, line: ParsedLine, read: ReadContent) -> LazyPixels:
        header, ignore_id = self.header, self.options.settings.ignore_id
        for_masks = {
            "colours": dict(header["mask_colours"]),
            "ignore_id": header["ignore_id"],
            "missing_id": header["ignore_id"] if ignore_id is None else ignore_id,
        }

        def decode(content: tf.Tensor, window: tf.Tensor | None = None) -> tf.Tensor:
            stored = self.describe(field.name, line, content, field.zoom)
            if field.name != "mask":
                return decode_plane(stored, field, window)
            return decode_mask(stored, window=window, **for_masks)

        def offer_content(content: tf.Tensor) -> LazyPixels:
            pixels = LazyPixels(lambda window: decode(content, window), field.shape, field.zoom)
            return self.allow_reductions(field, pixels, line, lambda: content)

        if (fetch := self.fetch) is None:
            return offer_content(read(field.name))
        _, encoding, encodings, *more = self.describe(field.name, line, "")
        numbers = [tf.reshape(part, [-1]) for part in [encoding, *more] if part is not None]
        method, index = repr([field, encodings, for_masks]), tf.cast(line["index"], tf.int64)
        file = PlaneFile(index, lambda: read(field.name), decode, method, numbers)

        def keep(name: str, make: Callable[[LazyPixels], tf.Tensor]) -> tf.Tensor:
            how = repr([method, name, self.options.fast_jpeg, self.facts.get("value_range")])
            return fetch(file._replace(decode=lambda raw: make(offer_content(raw)), method=how))

        pixels = LazyPixels(lambda at: cut(fetch(file), at), field.shape, field.zoom, keep=keep)
        return self.allow_reductions(field, pixels, line, file.read)

    def allow_reductions(
        self, field: Field, pixels: LazyPixels, line: ParsedLine, read: Callable[[], tf.Tensor]
    ) -> LazyPixels:
        encodings = self.header["image_encodings"]
        if not (self.options.fast_jpeg and field.name == "image" and "jpeg" in encodings):
            return pixels
        is_jpeg = tf.equal(line["image_encoding"], encodings.index("jpeg"))
        is_upright = tf.equal(line["image_orientation"], 1)
        return offer_reductions(
            pixels, lambda: self.describe("image", line, read()), is_jpeg & is_upright
        )

    def open(self, line: ParsedLine, read: ReadContent) -> dict[str, Any]:
        schema = self.schema
        flat = {field.name: self.offer_plane(field, line, read) for field in schema.planes}
        keys = ["name", "index", "size", *(field.name for field in schema.columns)]
        if schema.label is not None:
            keys.append("label")
        flat |= {key: line[key] for key in keys}
        return {**nest_fields(flat), **self.facts}

    def blank(self, size: tf.Tensor) -> dict[str, Any]:
        """Returns a sample of this size with no objects, whose pixels are made only if read."""
        flat: dict[str, Any] = {"size": size}
        for name, dtype, shape, zoom in self.schema.planes:
            flat[name] = offer_blank(shape[0] if shape else 1, dtype)._replace(
                shape=shape, zoom=zoom
            )
        for name, dtype, shape, _ in self.schema.columns:
            flat[name] = tf.zeros([0, *(length or 1 for length in shape)], dtype)
        if (label := self.schema.label) is not None:
            flat["label"] = tf.zeros(label.shape, label.dtype)
        return {**nest_fields(flat), **self.facts}


def list_size_counts(splits: Sequence[Header]) -> Callable[[], list[Any]] | None:
    """Returns a function that lists (height, width, count); None for an index before version 3."""
    if not all("size_counts" in split for split in splits):
        return None
    return lambda: [row for split in splits for row in unpack_json(split["size_counts"])]


def list_sizes(splits: Sequence[Header]) -> Callable[[], list[Any]]:
    return lambda: [size for split in splits for size in split["sizes"]]
