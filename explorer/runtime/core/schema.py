"""Which targets some data has, and in what form they are stored. No TensorFlow is needed."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple


class Field(NamedTuple):
    """One array of a sample."""

    name: str  # its key in a sample; "flags/crowd" is sample["flags"]["crowd"]
    dtype: str
    shape: tuple[Any, ...] = ()  # of one pixel, or of one object's row, where None may vary
    zoom: int = 1  # how many times larger than the image a plane is

    @property
    def channels(self) -> int:
        return self.shape[0] if self.shape else 1

    @property
    def kind(self) -> str:
        """The "maps" of "maps/depth", or all of a name without a slash."""
        return self.name.partition("/")[0]

    @property
    def own_name(self) -> str:
        """The "depth" of "maps/depth". A batch has a plane under this key."""
        return self.name.partition("/")[2] or self.name


class Schema(NamedTuple):
    planes: tuple[Field, ...]  # with a value for each pixel. The image comes first
    columns: tuple[Field, ...]  # with a row for each object
    label: Field | None = None
    facts: tuple[tuple[str, Any], ...] = ()  # entries that every sample has alike

    def of_kind(self, kind: str) -> list[Field]:
        return [field for field in (*self.planes, *self.columns) if field.kind == kind]

    def fact(self, name: str) -> Any:
        return dict(self.facts).get(name)


def nest_fields(flat: Mapping[str, Any]) -> dict[str, Any]:
    """Turns values by the names of their fields into a sample, in which some are in dicts."""
    sample: dict[str, Any] = {}
    for name, value in flat.items():
        group, is_nested, member = name.partition("/")
        sample[group] = {**sample.get(group, {}), member: value} if is_nested else value
    return sample
