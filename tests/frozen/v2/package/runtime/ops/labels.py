"""Steps on class ids."""

from __future__ import annotations

from collections.abc import Mapping

from ..core.numbers import Number
from ..core.pixels import look_up
from ..core.scene import Scene
from ..core.values import change_classes


def remap_labels(scene: Scene, mapping: Mapping[int, int], default: Number | None = None) -> Scene:
    """Sends mask ids through a table. Unlisted ids become `default`, or the ignore id."""
    return change_classes(
        scene,
        lambda ids, ignore_id: look_up(ids, mapping, ignore_id if default is None else default),
    )
