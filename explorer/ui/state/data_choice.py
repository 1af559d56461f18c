"""The choices about the data, as a value, and the datasets that they lead to."""

from __future__ import annotations

import os
from collections import OrderedDict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from explorer import bundled
from explorer.base.decisions import Decision
from explorer.base.errors import ExplorerError
from explorer.base.problems import LoadError
from explorer.data.class_maps import class_names
from explorer.data.dataset import Dataset
from explorer.readers.loading import join, load, remake

DATASETS_KEPT = 8  # so that Undo, or another class map, need not read the files again
SPLITS_MADE = ("val", "test")


@dataclass(frozen=True)
class DataChoice:
    """How to load the data. With neither a sample set nor a path, it is what the notebook gave.

    Unlike a dataset's `Origin` it is plain JSON, and so can be kept. Its parts apply in this order.
    """

    sample_set: str | None = None
    path: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict, hash=False)  # of `load`, as JSON
    joined: tuple[DataChoice, ...] = ()  # further datasets, each with a path and options
    classes: Mapping[str, str | None] = field(default_factory=dict, hash=False)  # `with_classes`
    shares: Mapping[str, float] = field(default_factory=dict, hash=False)  # of `with_splits`

    @property
    def format(self) -> str | None:
        return self.options.get("format")

    @property
    def box_format(self) -> str | None:
        return self.options.get("box_format")

    @property
    def source(self) -> DataChoice:
        return DataChoice(self.sample_set, self.path)

    @property
    def first(self) -> DataChoice:
        """The first dataset as it is loaded, with nothing done to it."""
        return DataChoice(self.sample_set, self.path, self.options)

    @classmethod
    def from_dict(cls, kept: Mapping[str, Any]) -> DataChoice:
        return cls(**{**kept, "joined": tuple(map(cls.from_dict, kept.get("joined", ())))})

    def choosing(self, **options: Any) -> DataChoice:
        """None takes a choice back."""
        merged = {**self.options, **options}
        return replace(self, options={k: v for k, v in merged.items() if v is not None})


def sample_choice(preset: str | None) -> DataChoice:
    return DataChoice(sample_set=bundled.sample_data(preset).name)


class Datasets:
    """Opens choices. `given` is what the notebook passed: data, a source for `load`, or None."""

    def __init__(self, given: Any) -> None:
        self._given = given if given is None or isinstance(given, Dataset) else load(given)
        self._latest: OrderedDict[DataChoice, Dataset] = OrderedDict()
        self.decisions: dict[DataChoice, list[Decision]] = {}  # also of data that did not open

    @property
    def has_given(self) -> bool:
        return self._given is not None

    def as_known(self, source: DataChoice) -> DataChoice:
        """The path of the cell's data leads to that data, unless the cell took only a part."""
        if self._given is None or source.path is None:
            return source
        made = self._given.origin
        is_whole = all(call.method.startswith("with_") for call in made.calls)
        if is_whole and isinstance(made.source, str | os.PathLike):
            is_same = os.path.realpath(made.source) == os.path.realpath(source.path)
            return DataChoice() if is_same else source
        return source

    def open(self, choice: DataChoice, afresh: bool = False) -> Dataset:
        if afresh or choice not in self._latest:
            try:
                data = self._load(choice, afresh)
            except LoadError as error:
                self.decisions[choice] = error.decisions
                raise
            self.decisions[choice] = data.decisions
            if afresh:  # what was made from the files as they were is out of date
                for other in [one for one in self._latest if choice in (one.first, *one.joined)]:
                    del self._latest[other]
            if not len(data):
                raise ExplorerError(
                    "The data has no samples. Open other data, or leave a filter out."
                )
            self._latest[choice] = data
        self._latest.move_to_end(choice)
        while len(self._latest) > DATASETS_KEPT:
            self._latest.popitem(last=False)
        return self._latest[choice]

    def replace(self, choice: DataChoice, data: Dataset) -> None:
        self._latest[choice] = data

    def _load(self, choice: DataChoice, afresh: bool) -> Dataset:
        if choice.shares:
            whole = self.open(replace(choice, shares={}), afresh)
            return whole.with_splits(*(choice.shares.get(name, 0) for name in SPLITS_MADE))
        if choice.classes:
            whole = self.open(replace(choice, classes={}), afresh)
            # The dataset that had a class may have been taken out since.
            known = class_names(whole)
            return whole.with_classes({old: n for old, n in choice.classes.items() if old in known})
        if choice.joined:
            return join([self.open(one, afresh) for one in (choice.first, *choice.joined)])
        rest = choice.choosing(box_format=None)
        if choice.box_format and not afresh:
            for other, data in self._latest.items():
                if other.choosing(box_format=None) == rest:
                    return data.with_box_format(choice.box_format)  # reads no file
        if choice.path:
            return load(choice.path, **choice.options)
        if name := choice.sample_set:
            options = {**bundled.sample_options(name), **choice.options}
            return load(bundled.sample_data(name), **options)
        if self._given is None:
            raise ExplorerError("The notebook's cell gives no data. Open some in the Data tab.")
        data, made = self._given, self._given.origin
        if rest.options:
            return remake(replace(made, arguments={**made.arguments, **choice.options}))
        if afresh and made.can_be_remade:
            data = self._given = remake(made)
        return data.with_box_format(choice.box_format) if choice.box_format else data
