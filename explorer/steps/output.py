"""Normalisers. They come last, and include the padding."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

from explorer.runtime.ops.normalizers import group_normalize, normalize
from explorer.steps.base import Step
from explorer.steps.settings import PerChannel, Scalar, setting


def count(help: str) -> Scalar:
    return Scalar(help, 1, 1024, (1, 3), 1, True, optional=True, example=1)


@dataclass(frozen=True)
class Normalize(Step, function=normalize, stage="output"):
    """`(x / 255 - mean) / std`."""

    mean: Any = setting(PerChannel("On the 0-1 scale", -10, 10, (0, 1), 0.001, bands=True))
    std: Any = setting(PerChannel("On the 0-1 scale", 0.0001, 10, (0.01, 1), 0.001, bands=True))

    def check_output(self, channels: int | None) -> None:
        counts = {len(values) for values in (self.mean, self.std) if isinstance(values, tuple)}
        if len(counts) > 1:
            raise self.error(
                f"mean has {len(self.mean)} values and std has {len(self.std)}. "
                "Give each one value, or one for each channel."
            )
        if channels is not None and counts - {channels}:
            remedy = f"Give one each, or {channels}." if channels > 1 else "Give one each."
            raise self.error(
                f"mean and std have {counts.pop()} values but channels is {channels}. {remedy}"
            )


@dataclass(frozen=True)
class GroupNormalize(Step, function=group_normalize, stage="output"):
    """Zero mean and unit variance in each image, over groups of channels."""

    groups: int | None = setting(count("Number of groups"))
    channels_per_group: int | None = setting(count("Size of a group, in place of groups"))
    epsilon: float = setting(Scalar("Added to the variance", 1e-12, 1, (1e-6, 1e-3), 1e-6))

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.groups is None) == (self.channels_per_group is None):
            raise self.error(
                f"groups is {self.groups} and channels_per_group is {self.channels_per_group}. "
                "Set exactly one of the two."
            )

    @classmethod
    def example(cls) -> Step:
        return cls(groups=1)

    def check_output(self, channels: int | None) -> None:
        name = "channels_per_group" if self.groups is None else "groups"
        if channels is not None and channels % getattr(self, name):
            divisors = [str(n) for n in range(1, channels + 1) if channels % n == 0]
            raise self.error(
                f"{name} is {getattr(self, name)}, which does not divide {channels} channels. "
                f"Use {' or '.join(divisors)}."
            )
