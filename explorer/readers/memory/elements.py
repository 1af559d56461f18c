"""Tells which tensor of a tf.data element is the image, the boxes, the labels or the mask."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from explorer.base.quiet import tf

# Matched against a key's last word or words, without a plural s. Earlier names win.
NAMES = {
    "image": ("image", "img", "pixel_value", "photo", "picture", "rgb", "image/encoded"),
    "boxes": ("box", "boxe", "bbox", "bboxe"),
    "mask": ("mask", "segmentation", "seg", "segmentation_label", "semantic", "trimap"),
    "label": ("label", "class", "classe", "category", "categorie", "class_id", "category_id"),
}
# Look like one of the above, and are something else.
OTHER_KEYS = {"soft_label", "num_boxes", "valid_mask", "padding_mask", "attention_mask", "box_mask"}
CHANNELS = (1, 3, 4)


class Part(NamedTuple):
    """One tensor, and the keys and positions that lead to it."""

    path: tuple[str | int, ...]
    value: Any

    @property
    def name(self) -> str:
        return "/".join(map(str, self.path)) or "element"

    @property
    def rank(self) -> int:
        return int(self.value.shape.rank)


def leaves(element: Any, path: tuple[str | int, ...] = ()) -> Iterator[Part]:
    if isinstance(element, Mapping):
        for key, value in element.items():
            yield from leaves(value, (*path, key))
    elif isinstance(element, tuple | list):
        for position, value in enumerate(element):
            yield from leaves(value, (*path, position))
    elif isinstance(element, tf.Tensor | tf.RaggedTensor | tf.SparseTensor):
        yield Part(path, element)


def role_of(key: str | int) -> str | None:
    """ "image", "boxes", "mask" or "label", from a key or a parameter's name."""
    return min(_matches(key), default=(0, None))[1]


def _matches(key: str | int) -> Iterator[tuple[int, str]]:
    if not isinstance(key, str) or key in OTHER_KEYS:
        return
    word = key.lower().removesuffix("s").removesuffix("_idx")
    for role, names in NAMES.items():
        for rank, name in enumerate(names):
            if word == name:
                yield rank, role
            elif word.endswith((f"_{name}", f"/{name}")):
                yield 100 + rank, role


def is_batch(image: Part) -> bool:
    if image.value.dtype == tf.string:
        return image.rank == 1
    shape = image.value.shape
    gray_batch = image.rank == 3 and shape[0] not in CHANNELS and shape[2] not in (None, *CHANNELS)
    return image.rank == 4 or gray_batch


def find_parts(element: Any, named: Mapping[str, Part] | None = None) -> dict[str, Part]:
    """By role: image, boxes, labels (one per box), mask, label (of the whole image).

    Keys decide where there are any, and shapes elsewhere. `named` roles are taken as given.
    """
    parts = dict(named or {})

    def free(role: str) -> list[Part]:
        """The unused parts whose key suggests the role, best first, then those without a key."""
        taken = {part.path for part in parts.values()}
        scored: list[tuple[int, int, Part]] = []
        for part in leaves(element):
            key = part.path[-1] if part.path else 0
            score, suggested = min(
                _matches(key), default=(1000, role if isinstance(key, int) else "")
            )
            if suggested == role and part.path not in taken:
                scored.append((score, len(scored), part))
        return [part for *_, part in sorted(scored)]

    def claim(role: str, candidates: list[Part]) -> None:
        if candidates:
            parts.setdefault(role, candidates[0])

    def keyed(part: Part) -> bool:
        return bool(part.path) and isinstance(part.path[-1], str)

    def numeric(candidates: list[Part]) -> list[Part]:
        return [part for part in candidates if part.value.dtype != tf.string]

    claim("image", [part for part in numeric(free("image")) if part.rank >= 2])
    claim("image", [part for part in free("image") if keyed(part)])
    if "image" not in parts:
        return parts
    lead = int(is_batch(parts["image"]))
    claim(
        "boxes",
        [p for p in numeric(free("boxes")) if keyed(p) or (p.rank == lead + 2 and _ends_in(p, 4))],
    )
    claim("mask", [part for part in numeric(free("mask")) if keyed(part) or _is_map(part, lead)])
    claim("mask", [part for part in numeric(free("label")) if _is_map(part, lead)])
    if "boxes" in parts and parts["boxes"].rank > lead + 1:
        per_box = [part for part in free("label") if part.rank > lead]
        # A dataset can list an image's classes beside those of its objects.
        claim("labels", [p for p in per_box if p.path[:-1] == parts["boxes"].path[:-1]] + per_box)
    most = lead if "labels" in parts else lead + 1
    claim("label", [part for part in free("label") if part.rank <= most])
    return parts


def _ends_in(part: Part, size: int) -> bool:
    return part.value.shape[-1] in (size, None)


def _is_map(part: Part, lead: int) -> bool:
    sides = [side for side in part.value.shape[lead:] if side is None or side > 4]
    return part.rank >= lead + 2 and len(sides) >= 2


def split_batch(values: Mapping[str, Any], batched: bool) -> list[dict[str, np.ndarray]]:
    """One dict of arrays per sample, from dense, ragged or sparse tensors."""
    arrays = {role: _rows(value) if batched else [_array(value)] for role, value in values.items()}
    if len({len(rows) for rows in arrays.values()}) > 1:
        counts = ", ".join(f"{len(rows)} for {role}" for role, rows in arrays.items())
        raise ValueError(f"the batch sizes differ: {counts}")
    return [dict(zip(arrays, row, strict=True)) for row in zip(*arrays.values(), strict=True)]


def _rows(value: Any) -> Any:
    if isinstance(value, tf.RaggedTensor):
        return [_array(value[row]) for row in range(int(value.nrows()))]
    return np.atleast_1d(_array(value))


def _array(value: Any) -> np.ndarray:
    if isinstance(value, tf.SparseTensor):
        value = tf.sparse.to_dense(value)
    if isinstance(value, tf.RaggedTensor):
        value = value.to_tensor()
    return np.asarray(value.numpy(), object if value.dtype == tf.string else None)
