"""Steps on mask ids."""

from __future__ import annotations

from collections.abc import Mapping

from explorer.runtime.core.draws import Number
from explorer.runtime.core.scene import Scene
from explorer.runtime.loading.decode import look_up


def remap_labels(scene: Scene, mapping: Mapping[int, int], default: Number = None) -> Scene:
    """Sends mask ids through a table. Unlisted ids become `default`, or the ignore id."""
    read = scene.pixels.mask
    if read is None:
        return scene
    unlisted = scene.about.ignore_id if default is None else default
    pixels = scene.pixels._replace(mask=lambda window: look_up(read(window), mapping, unlisted))
    return scene._replace(pixels=pixels)
