"""Reads a scene's notes: the values that each step drew."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any

from explorer.base.quiet import tf
from explorer.steps.base import Step

# By step key, the step's values by name. Those of the steps within it are under "steps".
Drawn = dict[str, dict[str, Any]]


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_plain, value))
    return value.decode() if isinstance(value, bytes) else value


def _parse(serialised: bytes, proto_type: Any) -> Any:
    return _plain(tf.make_ndarray(proto_type.FromString(serialised)).tolist())


def read_notes(notes: Iterable[bytes]) -> Drawn:
    """Returns an entry for each step that ran. A note of `path` starts a step's values."""
    proto_type = type(tf.make_tensor_proto(0))
    root: dict[str, Any] = {"steps": {}}
    entry, remaining = root, iter(notes)
    for names in remaining:
        values = {name: _parse(next(remaining), proto_type) for name in names.decode().split()}
        if "path" in values:
            entry = root
            for key in values.pop("path"):
                entry = entry.setdefault("steps", {}).setdefault(key, {})
        entry.update(values)
    return dict(root["steps"])


def _is_zero(value: Any) -> bool:
    return all(map(_is_zero, value)) if isinstance(value, tuple) else not value


def _is_switched_off(step: Step, name: str, value: Any) -> bool:
    return _is_zero(getattr(step, name, True)) and _is_zero(value)


def drawn_values(steps: Sequence[Step], noted: Drawn) -> Drawn:
    """Returns `Sample.draws`: the notes without the values that had no effect."""
    found = {}
    for step in steps:
        values = dict(noted.get(str(step.key), {}))
        if not values.get("happened", True):
            values = {"happened": False}
        if "choice" in values:
            values["choice"] = [one.key for one in step.inner_steps() if one.enabled][
                values["choice"]
            ]
        inner = drawn_values(step.inner_steps(), values.pop("steps", {}))
        values = {n: value for n, value in values.items() if not _is_switched_off(step, n, value)}
        if values or inner:
            found[str(step.key)] = values | ({"steps": inner} if inner else {})
    return found


def name_choices(step: Step, values: dict[str, Any]) -> list[str]:
    """Returns the names of the steps and ops that a random choice took, from its notes."""
    names = list(values.get("ops", ()))
    for inner in step.inner_steps():
        own = values.get("steps", {}).get(inner.key)
        if own is not None and own.get("happened", True):
            names += name_choices(inner, own) if inner.stage == "choice" else [type(inner).__name__]
    return names
