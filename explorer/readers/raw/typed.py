"""Arguments of `load` that hold several values, which the command line and the app give as text."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from explorer.base.errors import ExplorerError
from explorer.base.limits import MAX_KEYPOINTS
from explorer.base.wording import brief
from explorer.data import fields
from explorer.data.kinds import PLANE_KINDS

_YES_OR_NO = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def _whole_numbers(value: Any) -> list[int]:
    if isinstance(value, str):
        return [int(part) for part in re.split(r"[\s,x]+", value.strip("[]() "))]
    return fields.ids("", value).reshape(-1).tolist()


def _switch(value: Any) -> bool:
    return _YES_OR_NO[str(value).lower()]


def _bands(value: Any) -> str | list[int]:
    if isinstance(value, str) and value == "all":
        return value
    if min(bands := _whole_numbers(value)) < 0 or isinstance(value, bool):
        raise ValueError
    return bands


def _value_range(value: Any) -> list[float]:
    ends = re.split(r"[\s,]+", value.strip("[]() ")) if isinstance(value, str) else value
    return list(fields.value_range(ends))


def _keypoints(value: Any) -> list[int] | bool:
    if value is False:
        return False
    count, step = _whole_numbers(value)
    if not 1 <= count <= MAX_KEYPOINTS or step not in (2, 3):
        raise ValueError
    return [count, step]


def _flip_pairs(value: Any) -> list[list[int]]:
    if isinstance(value, str):
        if not re.fullmatch(r"[\d\s,;:()\[\]-]*|none", value):
            raise ValueError
        numbers = [int(each) for each in re.findall(r"\d+", value)]
        value = list(zip(numbers[::2], numbers[1::2], strict=True))
    return [list(pair) for pair in fields.flip_pairs(value)]


def _places(usual_name: str, value: Any) -> dict[str, str] | bool:
    if value is False:
        return False
    if isinstance(value, str) and value.startswith("{"):
        value = json.loads(value)
    elif isinstance(value, str) and re.match(r"\w+=", value):
        value = dict(part.split("=", 1) for part in re.split(r",\s*(?=\w+=)", value))
    named = value if isinstance(value, Mapping) else {usual_name: value}
    return {name: os.fspath(place) for name, place in named.items()} or False


def _place(value: Any) -> str | bool:
    return False if value is False else os.fspath(value)


_READERS: dict[str, tuple[Callable[[Any], Any], str]] = {
    "object_masks": (_switch, "True or False"),
    "bands": (_bands, '"all", or the bands\' positions from 0, such as [3, 2, 1]'),
    "value_range": (_value_range, "(low, high), with low < high"),
    "keypoints": (
        _keypoints,
        f"their count, up to {MAX_KEYPOINTS:,}, and 2 or 3 numbers for each, such as (17, 3)",
    ),
    "flip_pairs": (_flip_pairs, "pairs such as [(1, 2), (3, 4)], with each keypoint at most once"),
    **dict.fromkeys(PLANE_KINDS, (_place, "a folder or a glob")),
    "maps": (partial(_places, "depth"), 'a folder or a glob by name, such as {"depth": "depth"}'),
    "paired": (partial(_places, "target"), 'a folder or a glob by name, such as {"target": "hr"}'),
}


def plain_value(name: str, value: Any) -> Any:
    """An argument's value in one standard form, made of lists, dicts, numbers and text."""
    if name not in _READERS or value is None:
        return value
    read, wanted = _READERS[name]
    try:
        return read(value)
    except (ExplorerError, ValueError, TypeError, KeyError):
        raise ExplorerError(f"{name} is {brief(value)}. Give {wanted}.") from None
