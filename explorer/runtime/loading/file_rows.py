"""What the index and the shards share: a row is an index line and its files."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from typing import Any

from explorer.runtime.core.scene import Pixels, held
from explorer.runtime.loading.index import (
    Header,
    encoded_pixels,
    parse_line,
    record_sample,
    with_fast_jpeg,
)
from explorer.runtime.loading.options import Options
from explorer.runtime.loading.source import Row


def open_row(row: Row, header: Header, options: Options) -> dict[str, Any]:
    """The sample of an index line with its files' contents, or with their decoded pixels."""
    record = row["record"] if "record" in row else parse_line(row["line"], header)
    if "pixels" in row:
        pixels = Pixels(held(row["pixels"]), held(row.get("mask_pixels")))
    else:
        ignore_id = header["ignore_id"] if options["ignore_id"] is None else options["ignore_id"]
        pixels = encoded_pixels(record, header, row["image"], row.get("mask"), ignore_id)
    if options["fast_jpeg"]:
        pixels = with_fast_jpeg(pixels, record, header, row["image"])
    return record_sample(record, header, pixels)


def warn_of_truncation(splits: Sequence[Header], options: Options) -> None:
    most = max(split["most_boxes"] for split in splits)
    if options["max_boxes"] is not None and most > options["max_boxes"]:
        warnings.warn(
            f"An image has {most} boxes and max_boxes is {options['max_boxes']}. The boxes beyond "
            "it are left out, and each such image is logged.",
            stacklevel=2,
        )


def sizes_of(splits: Sequence[Header]) -> Callable[[], list[Any]]:
    return lambda: [size for split in splits for size in split["sizes"]]
