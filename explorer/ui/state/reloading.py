"""Finds the call of `load` that gave a dataset, so that its decisions can be changed."""

from __future__ import annotations

import warnings
from pathlib import Path
from typing import Any

from explorer.base.errors import ExplorerError, ExplorerWarning
from explorer.base.problems import LoadError
from explorer.data.dataset import Dataset
from explorer.readers.loading import load


def _names(data: Dataset) -> list[str]:
    return [record.name for record in data.records]


def _options_that_give(data: Dataset, source: Path) -> dict[str, Any] | None:
    wanted = {one.argument: one.chosen for one in data.decisions if one.chosen is not None}
    options: dict[str, Any] = {}
    while True:
        try:
            again = load(source, **options)
            decisions = again.decisions
        except LoadError as error:
            again, decisions = None, error.decisions
        found = {one.argument: one.chosen for one in decisions}
        missed = {name: value for name, value in wanted.items() if found.get(name) != value}
        if again is not None and not missed and _names(again) == _names(data):
            return options
        if missed.keys() <= options.keys():
            return None
        options |= missed


def call_that_gave(data: Dataset) -> tuple[Path, dict[str, Any]]:
    """A source and options that give the same samples through the same decisions."""
    if data.root is not None:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ExplorerWarning)
            for source in (data.root, *(data.root / file for file in data.annotation_files[:1])):
                if (options := _options_that_give(data, source)) is not None:
                    return source, options
    raise ExplorerError(
        "The notebook made or filtered this data, so the app cannot load it again. "
        "Pass the choice to ex.load in the cell, or open the data's path here."
    )
