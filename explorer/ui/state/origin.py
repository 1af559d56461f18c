"""The choices about the data, as a value, and the datasets that they lead to."""

from __future__ import annotations

import os
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from explorer import bundled
from explorer.base.errors import ExplorerError
from explorer.data.dataset import Dataset
from explorer.readers.loading import load, remake

DATASETS_KEPT = 4  # so that Undo need not read the files again
SPLITS_MADE = ("val", "test")


@dataclass(frozen=True)
class Origin:
    """How to load the data. With neither a sample set nor a path, it is what the notebook gave."""

    sample_set: str | None = None
    path: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict, hash=False)  # of `load`, as JSON
    shares: Mapping[str, float] = field(default_factory=dict, hash=False)  # of `with_splits`

    @property
    def format(self) -> str | None:
        return self.options.get("format")

    @property
    def box_format(self) -> str | None:
        return self.options.get("box_format")

    @property
    def source(self) -> Origin:
        return replace(self, options={}, shares={})

    def choosing(self, **options: Any) -> Origin:
        """None takes a choice back."""
        merged = {**self.options, **options}
        return replace(self, options={k: v for k, v in merged.items() if v is not None})


def sample_origin(preset: str | None) -> Origin:
    return Origin(sample_set=bundled.sample_data(preset).name)


class Datasets:
    """Opens origins. `given` is what the notebook passed: data, a source for `load`, or None."""

    def __init__(self, given: Any) -> None:
        self._given = given if given is None or isinstance(given, Dataset) else load(given)
        self._latest: OrderedDict[Origin, Dataset] = OrderedDict()

    @property
    def has_given(self) -> bool:
        return self._given is not None

    def as_known(self, source: Origin) -> Origin:
        """The path of the cell's data leads to that data, unless the cell took only a part."""
        if self._given is None or source.path is None:
            return source
        made = self._given.origin
        is_whole = all(call.method.startswith("with_") for call in made.calls)
        if is_whole and isinstance(made.source, str | os.PathLike):
            is_same = os.path.realpath(made.source) == os.path.realpath(source.path)
            return Origin() if is_same else source
        return source

    def open(self, origin: Origin, afresh: bool = False) -> Dataset:
        if afresh or origin not in self._latest:
            data = self._load(origin, afresh)
            if not len(data):
                raise ExplorerError(
                    "The data has no samples. Open other data, or leave a filter out."
                )
            self._latest[origin] = data
        self._latest.move_to_end(origin)
        while len(self._latest) > DATASETS_KEPT:
            self._latest.popitem(last=False)
        return self._latest[origin]

    def replace(self, origin: Origin, data: Dataset) -> None:
        self._latest[origin] = data

    def _load(self, origin: Origin, afresh: bool) -> Dataset:
        if origin.shares:
            whole = self.open(replace(origin, shares={}), afresh)
            return whole.with_splits(*(origin.shares.get(name, 0) for name in SPLITS_MADE))
        rest = origin.choosing(box_format=None)
        if origin.box_format and not afresh:
            for other, data in self._latest.items():
                if other.choosing(box_format=None) == rest:
                    return data.with_box_format(origin.box_format)  # reads no file
        if origin.path:
            return load(origin.path, **origin.options)
        if name := origin.sample_set:
            options = {**bundled.sample_options(name), **origin.options}
            return load(bundled.sample_data(name), **options)
        if self._given is None:
            raise ExplorerError("The notebook's cell gives no data. Open some in the Data tab.")
        data, made = self._given, self._given.origin
        if rest.options:
            return remake(replace(made, arguments={**made.arguments, **origin.options}))
        if afresh and made.source is not None:
            data = self._given = remake(made)
        return data.with_box_format(origin.box_format) if origin.box_format else data
