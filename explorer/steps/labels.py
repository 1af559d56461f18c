"""Steps on mask ids."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

from explorer.runtime.ops.labels import remap_labels
from explorer.steps.base import Step
from explorer.steps.settings import LARGEST_ID, Scalar, Setting, Table, setting


def mask_id(help: str) -> Setting:
    return Scalar(help, -LARGEST_ID, LARGEST_ID, (-1, 255), 1, True, optional=True, example=255)


@dataclass(frozen=True)
class RemapLabels(Step, function=remap_labels, stage="labels"):
    """Sends mask ids through a table."""

    mapping: Mapping[int, int] = setting(
        Table("Stored id to new id", example={0: 0, 1: 1}), hash=False
    )
    default: int | None = setting(mask_id("What unlisted ids become; unset: the ignore id"))
