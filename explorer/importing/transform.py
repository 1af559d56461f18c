"""One saved transform, read alike whichever version of Albumentations saved it."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from numbers import Real
from typing import Any

from explorer.base.errors import ExplorerError
from explorer.importing.sources import NAME_KEY

Range = tuple[float, float]

# Arguments that change nothing in a result, and values that are what the steps do anyway.
_WITHOUT_EFFECT = (
    "always_apply is_check_shapes strict seed save_applied_params telemetry return_params "
    "save_key keypoint_remapping_method keypoints_threshold approximation verbose id"
)
_AS_THE_STEPS_DO = {
    "by_channels": True,
    "keep_size": True,
    "map_resolution": [1, 1],
    "noise_scale_factor": 1,
    "sampling_method": "standard",
    "volume_mode": "slice",
}


@dataclass
class ImportState:
    """What an import collects besides the steps."""

    version: tuple[int, ...]
    settings: dict[str, Any] = field(default_factory=dict)  # the pipeline's
    notes: list[str] = field(default_factory=list)
    unknown: list[str] = field(default_factory=list)
    size: tuple[int, int] | None = None  # of every image at this point, if that is known
    transforms_read: int = 0


class Transform:
    """The arguments of a saved transform, and a record of which ones were read.

    Their names are given without `_limit` and `_range`, since the versions differ in those.
    """

    def __init__(self, saved: Any, state: ImportState) -> None:
        if not isinstance(saved, Mapping) or not isinstance(saved.get(NAME_KEY), str):
            raise ExplorerError(f"{saved!r:.80} is not a transform. Save the pipeline again.")
        self.name: str = re.sub(r"^albumentations\.(\w+\.)*", "", saved[NAME_KEY])
        self.saved, self.state = saved, state
        self._keys = {
            re.sub("_limit|_range", "", str(key)): key for key in saved if saved[key] is not None
        }
        self._read = {NAME_KEY, *_WITHOUT_EFFECT.split()}

    def get(self, names: str, default: Any = None) -> Any:
        """Returns the first argument that is set. `names` are separated by spaces."""
        self._read.update(names.split())
        keys = [self._keys[name] for name in names.split() if name in self._keys]
        return _plain(self.saved[keys[0]]) if keys else default

    def number(self, names: str, default: float | None = None) -> float:
        value = self.get(names, default)
        if not _is_number(value):
            raise self.unfit(names, value, "a number")
        return value

    def span(self, names: str, default: Any = None, axis: str = "x", start: Any = None) -> Range:
        """(low, high). One number n is (start, n), (-n, n) if `start` is "-", or else (n, n)."""
        value = self.get(names, default)
        if isinstance(value, Mapping):
            value = value.get(axis, default)
        if _is_number(value):
            value = [value if start is None else -value if start == "-" else start, value]
        if (
            not isinstance(value, list | tuple)
            or len(value) != 2
            or not all(map(_is_number, value))
        ):
            raise self.unfit(names, value, "a number or a pair of them")
        return tidy(min(value)), tidy(max(value))

    def choice(self, names: str, meanings: Mapping[Any, Any], default: Any) -> Any:
        """Looks an argument up in `meanings`. An unknown value is noted, and gets the default."""
        value = self.get(names, default)
        if isinstance(value, str | int | float) and value in meanings:
            return meanings[value]
        self.note(f"{names.split()[0]} {value!r:.40} became {meanings[default]!r}")
        return meanings[default]

    def exact_choice(self, names: str, meanings: Mapping[str, Any], default: str) -> Any:
        """Like `choice`, for a value that must not be approximated. An unknown one is an error."""
        value = self.get(names, default)
        if not isinstance(value, str) or value not in meanings:
            raise self.unfit(names, value, " or ".join(map(repr, meanings)))
        return meanings[value]

    @property
    def probability(self) -> float:
        probability = self.number("p", 1 if self.name in _ALWAYS_BY_DEFAULT.split() else 0.5)
        if not 0 <= probability <= 1:
            raise self.unfit("p", probability, "a number from 0 to 1")
        return probability

    def unfit(self, names: str, value: Any, expected: str) -> ExplorerError:
        name = self._keys.get(names.split()[0], names.split()[0])
        return ExplorerError(f"{name} is {value!r:.80}. Give {expected}.")

    def note(self, difference: str) -> None:
        self.state.notes.append(f"{self.name}: {difference}")

    def share_setting(self, name: str, value: Any) -> None:
        """Sets a setting of the whole pipeline. If transforms disagree, the first one wins."""
        if (first := self.state.settings.setdefault(name, value)) != value:
            self.note(f"a pipeline has one {name}, so {value!r:.40} became {first!r}")

    def note_unread(self) -> None:
        """Notes each argument that nothing has read, such as one from a later version."""
        for name, key in self._keys.items():
            value = _plain(self.saved[key])
            is_idle = not value or value in ([0, 0], _AS_THE_STEPS_DO.get(name))
            if name not in self._read and not is_idle:
                self.note(f"{key}={value!r:.40} is ignored")


_ALWAYS_BY_DEFAULT = (
    "BBoxSafeRandomCrop CenterCrop Compose Crop D4 LongestMaxSize Normalize PadIfNeeded RandomCrop "
    "RandomCropFromBorders RandomResizedCrop RandomSizedBBoxSafeCrop RandomSizedCrop ReplayCompose "
    "Resize SmallestMaxSize SomeOf SquareSymmetry ToFloat ToTensorV2"
)


def tidy(number: float) -> float:
    """Removes the rounding error from a number such as 1.2 - 1."""
    return round(number, 6) if abs(round(number, 6) - number) < 1e-12 else number


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and abs(value) < 1e15  # type: ignore[operator]


def _plain(value: Any) -> Any:
    if isinstance(value, Enum):
        return value.value
    if hasattr(value, "tolist"):
        return value.tolist()
    return list(value) if isinstance(value, tuple) else value
