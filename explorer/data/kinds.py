"""The kinds of target that a sample may have besides its boxes, masks and label.

An entry here says how a kind is checked, read from files and drawn. Samples, datasets, the index,
shards, caches, the preview and the viewer all go by this table. How the kind moves is written in
its file in `runtime/targets/`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from explorer.base.errors import ExplorerError
from explorer.base.wording import brief
from explorer.data import fields, flow


@dataclass(frozen=True)
class Kind:
    name: str  # the field of `Sample`, the argument of `load`, and the key in the runtime
    # Converts what the user gave, or raises. It gets a name for messages and the sample's image.
    check: Callable[[str, Any, fields.Canvas], np.ndarray]
    is_column: bool = False  # it has a row for each object, and not a value for each pixel
    is_named: bool = False  # a sample has any number of them, in a dict
    is_image: bool = False  # it is read, stored and shown as the image is
    absent: float = 0  # of a column: what stands for an object that has none
    # The rest is for planes of values.
    channels: int | None = None  # if they are always the same
    can_resize: bool = True  # whether a file of another size than the image keeps its meaning
    # Readers of its own file formats, by suffix. They map a file to an HxWxC array.
    readers: Mapping[str, Callable[[str], np.ndarray]] = field(default_factory=dict)
    # Draws values as HxWx3 uint8, on the scale of a second array. By default each channel is a
    # picture in false colour.
    draw: Callable[[np.ndarray, np.ndarray], np.ndarray] | None = None


KINDS = {
    kind.name: kind
    for kind in [
        Kind("keypoints", fields.keypoints, is_column=True),
        Kind("corners", fields.corners, is_column=True, absent=np.nan),
        Kind("paired", fields.paired_image, is_named=True, is_image=True),
        Kind("maps", fields.value_map, is_named=True),
        Kind(
            "flow",
            flow.check,
            channels=2,
            can_resize=False,
            readers={"flo": flow.read_flo},
            draw=flow.draw,
        ),
    ]
}
PLANE_KINDS = {name: kind for name, kind in KINDS.items() if not kind.is_column}
COLUMN_KINDS = {name: kind for name, kind in KINDS.items() if kind.is_column}
# Keys that a batch has in one layout or another.
_BATCH_KEYS = (
    *("image", "boxes", "labels", "mask", "label", "soft_label", "valid", "num_boxes"),
    *("keypoints", "corners", "object_masks", "geometry", "index", "name", "source_id"),
    *("images", "bounding_boxes", "segmentation_masks", "flags"),
    *("crowd", "difficult", "truncated", "occluded"),
)


def kind_of(field_name: str) -> Kind:
    return KINDS[field_name.partition("/")[0]]


def is_image(field_name: str) -> bool:
    """Whether a field is the image or one that is paired with it."""
    kind = KINDS.get(field_name.partition("/")[0])
    return field_name == "image" or (kind is not None and kind.is_image)


def held_by(owner: object, kinds: Mapping[str, Kind]) -> dict[str, Any]:
    """Returns a sample's arrays of these kinds, by field name, such as "maps/depth"."""
    held: dict[str, Any] = {}
    for name, kind in kinds.items():
        value = getattr(owner, name)
        if kind.is_named:
            held |= {f"{name}/{key}": part for key, part in value.items()}
        elif value is not None:
            held[name] = value
    return held


def check_plane_names(by_kind: Mapping[str, Any], flags: Iterable[str] = ()) -> None:
    """Each named plane becomes a key of the batch, so its name has to be free.

    `by_kind` has the kinds of plane that are there.
    """
    taken = {*_BATCH_KEYS, *flags, *(name for name in by_kind if not KINDS[name].is_named)}
    for kind, planes in by_kind.items():
        if not KINDS[kind].is_named:
            continue
        if not isinstance(planes, Mapping):
            example = "target" if KINDS[kind].is_image else "depth"
            raise ExplorerError(
                f'{kind} is a {type(planes).__name__}. Give a dict, such as {{"{example}": ...}}.'
            )
        for name in planes:
            if not isinstance(name, str) or not name or "/" in name:
                raise ExplorerError(f"{kind} has the name {brief(name)}. Give text without a /.")
            if name in taken:
                raise ExplorerError(
                    f"{kind} has the name {name!r}, which is another key of a batch. Rename it."
                )
            taken.add(name)
