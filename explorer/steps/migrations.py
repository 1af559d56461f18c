"""Brings a pipeline that an earlier release stored up to today's version of the JSON."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from explorer.base.errors import ExplorerError

VERSION = 3


def read_version(saved: Mapping[str, Any]) -> int:
    version: Any = saved.get("version")
    if isinstance(version, str):
        raise ExplorerError(
            f"Its version is the text {version!r}, not a number. Write it without quotes."
        )
    if version not in range(1, VERSION + 1):
        raise ExplorerError(
            f"Its version is {version!r}, and this release reads versions 1 to {VERSION}. "
            "Upgrade augmentation-explorer, or correct the version."
        )
    return int(version)


def migrate_step(step_name: str, values: Mapping[str, Any], version: int) -> dict[str, Any]:
    """The settings of one built-in step as today's version has them, without those of steps within.

    Version 1 also left out some settings that had their default. None of those defaults has
    changed. If one does, put the old value in here. Version 3 only added the pipeline's `sampling`.
    """
    values = dict(values)
    if version < 2 and step_name == "Erase":
        values.setdefault("keep_objects", True)  # it changed only the image
    if version < 2 and step_name == "RandomScale":
        values.pop("min_side_raises", None)  # min_side now always raises the range
    return values
