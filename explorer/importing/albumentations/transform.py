"""One saved transform, read alike whichever version of Albumentations saved it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from explorer.base.errors import ExplorerError
from explorer.importing.albumentations.sources import NAME_KEY
from explorer.importing.arguments import Arguments, ImportState

# Arguments that change nothing in a result, and values that are what the steps do anyway.
_WITHOUT_EFFECT = (
    "always_apply is_check_shapes strict seed save_applied_params telemetry return_params "
    "save_key keypoint_remapping_method keypoints_threshold approximation verbose id"
)
_AS_THE_STEPS_DO = {
    "by_channels": True,
    "clip_after_transform": True,
    "keep_size": True,
    "map_resolution": [1, 1],
    "noise_scale_factor": 1,
    "sampling_method": "standard",
    "volume_mode": "slice",
}
# Any other switch that is False may have turned off something that the step does.
_OFF_BY_DEFAULT = (
    "absolute_scale approximate balanced_scale crop_border ensure_safe ensure_safe_output "
    "fit_output pad_if_needed per_channel same_dxdy transpose_mask"
)


@dataclass
class VersionedState(ImportState):
    version: tuple[int, ...] = ()  # of Albumentations; empty if it is not known


class Transform(Arguments):
    """The arguments of a saved transform.

    Their names are given without `_limit` and `_range`, since the versions differ in those.
    """

    state: VersionedState

    def __init__(self, saved: Any, state: VersionedState) -> None:
        if not isinstance(saved, Mapping) or not isinstance(saved.get(NAME_KEY), str):
            raise ExplorerError(f"{saved!r:.80} is not a transform. Save the pipeline again.")
        super().__init__(re.sub(r"^albumentations\.(\w+\.)*", "", saved[NAME_KEY]), saved, state)
        self.get(f"{NAME_KEY} {_WITHOUT_EFFECT}")

    def short_name(self, key: str) -> str:
        return re.sub("_limit|_range", "", key)

    def is_idle(self, name: str, value: Any) -> bool:
        if name in _AS_THE_STEPS_DO:
            return value == _AS_THE_STEPS_DO[name]
        if value is False:
            return name in _OFF_BY_DEFAULT.split()
        return not value or value == [0, 0]

    def is_before(self, *version: int) -> bool:
        """Whether an earlier release saved it. One without a version is read as the newest."""
        if not self.state.version:
            self.note("no version was saved with it, so it is read as the newest release reads it")
        return () < self.state.version < version

    @property
    def probability(self) -> float:
        probability = self.number("p", 1 if self.name in _ALWAYS_BY_DEFAULT.split() else 0.5)
        if not 0 <= probability <= 1:
            raise self.unfit("p", probability, "a number from 0 to 1")
        return probability


_ALWAYS_BY_DEFAULT = (
    "BBoxSafeRandomCrop CenterCrop Compose Crop D4 LongestMaxSize Normalize PadIfNeeded RandomCrop "
    "RandomCropFromBorders RandomResizedCrop RandomSizedBBoxSafeCrop RandomSizedCrop ReplayCompose "
    "Resize SmallestMaxSize SomeOf SquareSymmetry ToFloat ToTensorV2"
)
