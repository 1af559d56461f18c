"""`ex.statistics`: one pass over the training split."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from explorer.base.errors import ExplorerError
from explorer.data.catalogue import Catalogue
from explorer.data.class_maps import named_ids
from explorer.data.class_sets import class_source
from explorer.data.dataset import Dataset
from explorer.diagnostics.scan.tally import SIZE_EDGES, histogram
from explorer.diagnostics.statistics.balance import class_balance
from explorer.diagnostics.statistics.pixels import PixelTotals, pick_at_random, reading
from explorer.diagnostics.statistics.report import ClassTable, Statistics
from explorer.engine.training_split import training_positions
from explorer.readers.loading import as_dataset
from explorer.steps.settings import Scalar, clean_value


def positions_to_count(data: Dataset) -> range:
    if not (positions := training_positions(data)):
        raise ExplorerError(
            f"The data has no split to train on. It has: {', '.join(data.splits)}. For the figures "
            f"of one of those, pass data.filter(split={data.splits[0]!r})."
        )
    return positions


def _counts_and_weights(
    names: Mapping[int, str], counts: Mapping[int, float]
) -> tuple[ClassTable, ClassTable]:
    """The weights make each class that occurs count the same, as scikit-learn's "balanced" do."""
    repeated = {name for name, uses in Counter(names.values()).items() if uses > 1}
    names = {n: f"{name} ({n})" if name in repeated else name for n, name in names.items()}
    found = {label: int(counts.get(label, 0)) for label in names}
    mean = sum(found.values()) / max(sum(map(bool, found.values())), 1)
    weights = {label: mean / count if count else 0.0 for label, count in found.items()}
    by_name = {names[label]: count for label, count in found.items()}
    return ClassTable(by_name, names), ClassTable(weights, {name: n for n, name in names.items()})


def _report(data: Dataset, positions: range, totals: PixelTotals) -> Statistics:
    records = Catalogue.of(data.records)[positions.start : positions.stop]
    mask_names = {}
    if data.has_masks and not data.has_instance_ids:
        unnamed = {id_: str(id_) for id_ in totals.mask_pixels}
        mask_names = named_ids(unnamed | data.mask_classes, data.ignore_id)
    of_masks = of_classes = _counts_and_weights(mask_names, totals.mask_pixels)
    unit = "pixels"
    if class_source(data.schema) in ("label", "boxes"):
        unit, _, classes = class_balance(data, positions)
        counts = {label: one.amount for label, one in classes.items()}
        of_classes = _counts_and_weights({n: one.name for n, one in classes.items()}, counts)
    boxes = records.cleaned.boxes[records.kept_rows()[0]]
    entries = map(records.entry, range(len(records)))
    mean, std = totals.mean_and_std()
    return Statistics(
        split=records.entry(0).split,
        images=len(positions),
        decoded=totals.images,
        mean=mean,
        std=std,
        unit=unit,
        class_counts=of_classes[0],
        class_weights=of_classes[1],
        mask_counts=of_masks[0],
        mask_weights=of_masks[1],
        image_sizes=dict(Counter((int(e.height), int(e.width)) for e in entries).most_common()),
        object_sizes=histogram(np.sqrt((boxes[:, 2:] - boxes[:, :2]).prod(1)), SIZE_EDGES),
    )


def gathering(data: Any, samples: int | None = None) -> Iterator[Statistics | None]:
    """Yields None after each image, and at last the report. To cancel it, stop iterating."""
    samples = clean_value(
        "statistics", "samples", Scalar("", 1, whole=True, optional=True), samples
    )
    data = as_dataset(data)
    positions = positions_to_count(data)
    totals = PixelTotals.none(data.schema.planes[0].channels)
    for one in reading(data, pick_at_random(positions, samples), not data.has_instance_ids):
        totals.add(one)
        yield None
    yield _report(data, positions, totals)


def statistics(data: Any, *, samples: int | None = None) -> Statistics:
    """The mean and std of each channel, counts and weights by class, and sizes.

    It counts the training split alone, as it is stored: no step runs, and so nothing is padded.
    samples: decodes only so many images, chosen at random, for the figures that need pixels.
    """
    return next(filter(None, gathering(data, samples)))
