"""Arrays `(x, y)`, as Keras's datasets and scikit-learn give them."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from explorer.base.errors import ExplorerError
from explorer.base.problems import Log
from explorer.data.dataset import Dataset
from explorer.data.sample import Sample
from explorer.readers.memory.samples import read_samples
from explorer.readers.raw.class_lists import given_classes
from explorer.readers.raw.earlier_export import with_export
from explorer.readers.raw.options import LoadOptions


def is_arrays(source: Any) -> bool:
    """Images in one array; or a tuple of such an array, or a list of images, and the labels."""
    if isinstance(source, tuple) and len(source) == 2:
        return hasattr(source[0], "shape") or isinstance(source[0], list)
    return len(getattr(source, "shape", ())) in (3, 4)


def _labels(y: np.ndarray, options: LoadOptions, log: Log) -> tuple[list[Any], list[str] | None]:
    """The labels as `Sample` has them, and the names of the classes where they were given so."""
    if y.dtype.kind in "OSU" and y.ndim == 1:
        names = y.astype(str).tolist()
        classes = list(dict.fromkeys([*(given_classes(options, log) or []), *sorted(set(names))]))
        positions = {name: at for at, name in enumerate(classes)}
        return [positions[name] for name in names], classes
    if y.dtype.kind not in "biuf" or not np.isfinite(y).all():
        raise ExplorerError("y holds a value that is not a finite number. Leave that image out.")
    if y.ndim == 2:
        if not np.isin(y, (0, 1)).all():
            raise ExplorerError(
                f"y has shape {y.shape}, with other values than 0 and 1. "
                "Give each image a class, a number, or a 0 or 1 for each class."
            )
        forms = ["class", "classes"] if (y.sum(axis=1) == 1).all() else ["classes"]
    else:
        forms = ["class", "number"] if (y % 1 == 0).all() else ["number"]
    form = options.label_form if options.label_form in forms else forms[0]
    why = (
        f"y is read as {'several classes' if form == 'classes' else f'one {form}'} for each image."
    )
    log.decide("label_form", form, why, forms, noted=len(forms) > 1 and y.dtype.kind == "f")
    if y.ndim == 2 and form == "class":
        names = [] if options.classes else [str(at) for at in range(y.shape[1])]
        return y.argmax(axis=1).tolist(), names or None
    if y.ndim == 2:
        return list(y.astype(np.float32)), None
    return y.astype(float if form == "number" else int).tolist(), None


def _is_labelled(y: np.ndarray) -> np.ndarray:
    """False for NaN, None and empty text. The text "None" is a class, as it is in a table."""
    if y.dtype.kind in "OSU":
        is_none = np.reshape([each is None for each in y.flat], y.shape)
        missing = is_none | np.isin(y.astype(str), ["", "nan", "<NA>"])
    else:
        missing = np.isnan(y) if y.dtype.kind == "f" else np.zeros(len(y), bool)
    return missing.reshape(len(y), -1).sum(axis=1) == 0


def whole_labels(y: np.ndarray, options: LoadOptions, log: Log) -> tuple[list[Any], list[str]]:
    """A label or None for each row of `y`, and the names of the classes if `y` gives them."""
    y = y[:, 0] if y.shape[1:] == (1,) else y
    labelled = _is_labelled(y)
    if not labelled.any():
        return [None] * len(y), []
    present = np.array(y[labelled].tolist()) if y.dtype == object else y[labelled]
    labels, classes = _labels(present, options, log)
    rest = iter(labels)
    return [next(rest) if has_label else None for has_label in labelled], classes or []


def kept_range(options: LoadOptions, log: Log) -> tuple[float, float] | None:
    if not options.value_range:
        return None
    low, high = options.value_range
    log.decide("value_range", [low, high], "The images keep their values.", noted=False)
    return low, high


def read_arrays(source: Any, options: LoadOptions, log: Log) -> Dataset:
    options = with_export(options)
    x, y = source if isinstance(source, tuple) else (source, None)
    images = x if isinstance(x, list) else np.asarray(x)
    if not isinstance(images, list) and (images.ndim not in (3, 4) or not len(images)):
        raise ExplorerError(f"x has shape {images.shape}. Give images x height x width x channels.")
    if y is not None and (count := len(y) if hasattr(y, "__len__") else 1) != len(images):
        raise ExplorerError(f"x has {len(images):,} images but y has {count:,}. Give one each.")
    ends = kept_range(options, log)
    has_masks = y is not None and len(y) > 0 and np.ndim(next(iter(y))) > 1
    masks = list(y) if has_masks else [None] * len(images)
    samples = [
        Sample(image, mask=mask, value_range=ends, index=at)
        for at, (image, mask) in enumerate(zip(images, masks, strict=True))
    ]
    classes: list[str] = []
    if y is not None and not has_masks:
        labels, classes = whole_labels(np.asarray(y), options, log)
        for sample, label in zip(samples, labels, strict=True):
            sample.label = label
        if options.classes and classes:
            options = replace(options, classes=classes)
    return replace(read_samples(samples, options, log, classes), format="arrays")
