"""The arguments of `audit`, checked."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from numbers import Integral
from typing import Any

import numpy as np

from explorer.base.errors import ExplorerError
from explorer.base.quiet import tf
from explorer.data.box_formats import BOX_FORMATS
from explorer.diagnostics.audit.inputs import KEYPOINT_FORMATS, PIXELS, TARGETS, Ids, InputFormat

LAYOUTS = ("dict", "dict_batch", "arguments", "keras", "keras_cv", "tfds")
ROLES = ("image", *TARGETS, "labels", "boxes+labels", "labels+boxes", "label")
# Smaller than common crops; upright and odd; wide enough for a left edge beyond 2048, where
# float16 loses whole pixels.
SIZES = ((192, 192), (701, 467), (1050, 2963))
SHORTEST_SIDE, LONGEST_SIDE = 64, 8192
# bfloat16 loses 257 and float16 loses 2049. 26001 is a Cityscapes instance.
LABELS = (3, 12, 90, 257, 1203, 2049)
MASK_IDS = (7, 26, 150, 257, 2049, 26001)

IdTable = Iterable[int] | Mapping[int, int]


@dataclass(frozen=True, eq=False)
class AuditSettings:
    passed: Mapping[str, Any]  # the arguments that were given; the rest is the audit's to find out
    inputs: InputFormat  # with slots only under `like`
    sizes: tuple[tuple[int, int], ...]
    draws: int
    box_formats: tuple[str, ...]  # those that the user's data may have
    endless: bool = False  # whether `like` repeats for ever
    # The tensors of `like` that have no role but may move with the image: their shapes, by path.
    unknown: Mapping[str, tuple[int, ...]] = field(default_factory=dict)

    def is_known(self, name: str) -> bool:
        """Whether the user has settled this argument, by passing it or by `like`."""
        return name in self.passed or "like" in self.passed

    def draws_at(self, size_hw: tuple[int, int]) -> int:
        """Returns the number of draws for a probe.

        The smallest gets most, since they cost least.
        """
        pixels = 0 if size_hw == self.sizes[0] else size_hw[0] * size_hw[1]
        return -(-self.draws // (1 if pixels < 100_000 else 6 if pixels < 1_000_000 else 24))


def check_settings(*, ignore_id: int, draws: int, **arguments: Any) -> AuditSettings:
    passed = {name: value for name, value in arguments.items() if value is not None}
    choices = {"box_format": BOX_FORMATS, "output_box_format": BOX_FORMATS, "layout": LAYOUTS}
    for name, allowed in {**choices, "pixels": PIXELS, "keypoint_format": KEYPOINT_FORMATS}.items():
        if name in passed:
            _one_of(name, passed[name], allowed)
    targets = passed.get("targets", TARGETS if "flip_pairs" in passed else TARGETS[:2])
    targets = (targets,) if isinstance(targets, str) else _listed("targets", targets)
    for target in targets:
        _one_of("targets", target, TARGETS)
    if "roles" in passed:
        passed["roles"] = _roles(passed["roles"])
    if not isinstance(passed.get("padding", False), bool):
        raise ExplorerError(f"padding is {passed['padding']!r}. Give True or False.")
    if not _is_whole(draws) or draws < 2:
        raise ExplorerError(f"draws is {draws!r}. Give a whole number, 2 or more.")
    if not _is_whole(ignore_id):
        raise ExplorerError(f"ignore_id is {ignore_id!r}. Give a whole number, such as 255.")
    mask_ids = _table("mask_ids", passed.get("mask_ids", MASK_IDS))
    if not isinstance(passed.get("mask_ids"), Mapping) or len(mask_ids) < 2:
        mask_ids.setdefault(0, 0)
    if len(mask_ids) < 2:
        raise ExplorerError("mask_ids holds only 0, the background. Add the id of an object.")
    pairs = _pairs(passed["flip_pairs"]) if "flip_pairs" in passed else None
    inputs = InputFormat(
        layout="",
        slots=None,
        targets=tuple(target for target in TARGETS if target in targets),
        labels=Ids.of(_table("labels", passed.get("labels", LABELS))),
        mask_ids=Ids.of(mask_ids, background=True),
        ignore_id=ignore_id,
        box_format=passed.get("box_format", "xyxy"),
        output_box_format=passed.get("output_box_format"),
        keypoint_format=passed.get("keypoint_format", "xy"),
        flip_pairs=pairs,
        keypoints=(int(np.max(pairs)) + 1 if pairs else 17, 3),
    )
    sizes = sorted(
        {_size(size) for size in _listed("sizes", passed.get("sizes", SIZES))}, key=np.prod
    )
    formats = (inputs.box_format,) if "box_format" in passed else tuple(BOX_FORMATS)
    return AuditSettings(passed, inputs, tuple(sizes), draws, formats)


def _is_whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def _one_of(name: str, value: Any, allowed: Iterable[str]) -> None:
    if not isinstance(value, str) or value not in allowed:
        raise ExplorerError(f"{name} is {value!r}. Give one of: {', '.join(allowed)}.")


def _listed(name: str, values: Any) -> tuple[Any, ...]:
    listed = tuple(values) if isinstance(values, Iterable) else ()
    if not listed:
        raise ExplorerError(f"{name} is {values!r}. Give a list with at least one entry.")
    return listed


def _roles(roles: Any) -> Any:
    names = [name for name in tf.nest.flatten(roles) if name is not None]
    for name in names:
        _one_of("an entry of roles", name, ROLES)
    if "image" not in names or len(set(names)) < len(names):
        raise ExplorerError(f"roles is {roles!r}. Name the image, and no role twice.")
    return tuple(roles) if isinstance(roles, list) else roles


def _pairs(given: Any) -> tuple[tuple[int, int], ...]:
    pairs = list(given) if isinstance(given, Iterable) else [given]
    ends = [end for pair in pairs if np.shape(pair) == (2,) for end in pair]
    if len({end for end in ends if _is_whole(end) and 0 <= end < 1000}) != 2 * len(pairs):
        raise ExplorerError(
            f"flip_pairs is {given!r}. Give pairs of positions from 0 to 999, each position "
            "once, such as [(1, 2), (3, 4)]."
        )
    return tuple(zip(ends[::2], ends[1::2], strict=True))


def _size(size: Any) -> tuple[int, int]:
    sides = tuple(size) if isinstance(size, Iterable) else ()
    if len(sides) != 2 or not all(
        _is_whole(s) and SHORTEST_SIDE <= s <= LONGEST_SIDE for s in sides
    ):
        raise ExplorerError(
            f"sizes holds {size!r}. Give (height, width) pairs with sides from {SHORTEST_SIDE} to "
            f"{LONGEST_SIDE}, such as sizes=[(480, 640)]."
        )
    if max(sides) > 16 * min(sides):
        raise ExplorerError(f"sizes holds {size!r}. Keep one side within 16 times the other.")
    return int(sides[0]), int(sides[1])


def _table(name: str, ids: IdTable) -> dict[int, int]:
    listed = _listed(name, ids)
    pairs = list(ids.items()) if isinstance(ids, Mapping) else [(id_, id_) for id_ in listed]
    for given, expected in pairs:
        if not (_is_whole(given) and _is_whole(expected) and 0 <= given < 2**31):
            raise ExplorerError(
                f"{name} holds {given!r}. Give whole numbers from 0, as a list, or as a dict "
                "from each id to the id that it should become."
            )
    return dict(pairs)
