"""Each class's share of an epoch, without and with `sampling`."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from explorer.data.catalogue import Catalogue
from explorer.data.class_maps import named_ids
from explorer.data.class_sets import class_source
from explorer.data.dataset import Dataset
from explorer.drawing.markup import Rows, percent
from explorer.runtime.loading.balancing import repeat_factors


class ClassCount(NamedTuple):
    """How often one class comes in an epoch. With sampling these are means over the epochs."""

    name: str
    images: float  # that have the class
    amount: float  # its boxes, or else the same as `images`
    share: float  # of all classes' amounts


class Balance(NamedTuple):
    unit: str  # what `amount` counts: "boxes" or "images"
    samples: int  # in one epoch
    classes: dict[int, ClassCount]  # by label, or by mask id


def class_balance(
    data: Dataset, positions: range, sampling: str | None = None, threshold: float = 0
) -> Balance:
    source, class_sets = (
        class_source(data.schema),
        data.class_sets[positions.start : positions.stop],
    )
    factors = np.ones(len(positions))
    if sampling:
        factors = np.array(repeat_factors(class_sets, sampling, threshold))
    held = np.array([label for classes in class_sets for label in classes], int)
    images = counts = _sum_by_class(held, np.repeat(factors, list(map(len, class_sets))))
    if source == "boxes":
        records = Catalogue.of(data.records)[positions.start : positions.stop]
        rows, boxes_each = records.kept_rows()
        counts = _sum_by_class(records.table.labels[rows], np.repeat(factors, boxes_each))
    names = dict(enumerate(data.classes))
    if source == "mask":
        names = named_ids(data.mask_classes, data.ignore_id)
    total = sum(counts.values()) or 1
    classes = {
        n: ClassCount(
            names.get(n, str(n)), images.get(n, 0), counts.get(n, 0), counts.get(n, 0) / total
        )
        for n in sorted({*names, *counts})
    }
    return Balance("boxes" if source == "boxes" else "images", round(factors.sum()), classes)


def _sum_by_class(labels: np.ndarray, weights: np.ndarray) -> dict[int, float]:
    distinct, which = np.unique(labels, return_inverse=True)
    return dict(zip(distinct.tolist(), np.bincount(which, weights).tolist(), strict=True))


def commonest_first(balance: Balance) -> list[int]:
    """The labels of the classes that occur."""
    present = [label for label, one in balance.classes.items() if one.amount]
    return sorted(present, key=lambda label: -balance.classes[label].amount)


def balance_table(before: Balance, after: Balance | None) -> Rows:
    def cells(one: ClassCount) -> list[str]:
        number = f"{one.amount:,.1f}" if one.amount < 100 else f"{one.amount:,.0f}"
        return [number.removesuffix(".0"), percent(one.share)]

    heading = ["Class", before.unit.capitalize(), "Share"]
    rows = [heading if after is None else [*heading, "With sampling", "Share"]]
    for label in commonest_first(before):
        sampled = [] if after is None else cells(after.classes[label])
        rows.append([before.classes[label].name, *cells(before.classes[label]), *sampled])
    return rows
