"""`load` and `join`: from whatever the user has to a `Dataset`."""

from __future__ import annotations

import os
import sys
import time
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from explorer.base.collector import collector_paused
from explorer.base.decisions import Decision
from explorer.base.errors import ExplorerError, ExplorerWarning
from explorer.base.files import PathLike
from explorer.base.load_arguments import FILE_ARGUMENTS
from explorer.base.problems import LoadError, Log
from explorer.base.wording import brief
from explorer.data.dataset import Dataset
from explorer.data.joining.agreeing import describe_unmatched_classes
from explorer.data.joining.merging import join_datasets
from explorer.data.kinds import PLANE_KINDS
from explorer.data.origin import Origin
from explorer.readers.detect import read_files
from explorer.readers.memory.arrays import is_arrays, read_arrays
from explorer.readers.memory.samples import read_samples
from explorer.readers.ranking import check_box_format
from explorer.readers.raw.options import LoadOptions
from explorer.readers.raw.typed import plain_value
from explorer.readers.unlabelled import set_aside_unlabelled

_CLOCK_TICK_NS = 10_000_000
_ALWAYS_MET = (("split", "all"), *((name, False) for name in ("object_masks", *PLANE_KINDS)))


def load(
    source: Any,
    format: str | None = None,
    split: str | None = None,
    box_format: str | None = None,
    *,
    images: PathLike | None = None,
    masks: PathLike | bool | None = None,
    **settings: Any,
) -> Dataset:
    """Opens a folder, an annotation file, a glob, a list of `Sample`, arrays `(x, y)`, a
    `tf.data.Dataset` or "tfds:NAME". Faults go to `data.problems`, and decisions to
    `data.decisions` and `data.notes`.

    Whatever is left out is worked out from the data. An argument without effect gets a warning.

    format: coco, voc, yolo, labelme, csv, tfrecord, cvat, label_studio, createml, via,
        supervisely, dota, kitti, run_lengths, table, npz, cityscapes, oxford_pets,
        image_mask_pairs, class_folders or images.
    split: only this split; samples keep their index in the whole.
    box_format: how to read each box's four numbers.
    images, masks: a folder or a glob. `masks=False` gives no masks.
    classes: names by position, or a file of them; or an earlier export, whose classes then keep
        their labels.
    mask_classes: names by position, a dict from ids or RGB colours to names, or a file.
    mask_kind: "class" or "instance". mask_255: "foreground", "ignore" or "class".
    voc_offset: subtract 1 from "none" of the coordinates, from the "minima" or from "all".
    declared_size: where annotations declare another size, "rescale" them or "ignore" that.
    white_level: the 16-bit or float value that becomes 255. decimal: "." or ",", for CSV files.
    label: the heading of a table's column of labels. label_form: "class", "classes" or "number".
    uncertain: -1 in columns of 0 and 1 is "negative", "positive" or "unlabelled".
    encoding: that of the text files. run_order: run lengths go along "columns" or "rows".
    yolo_rows: long YOLO rows are "polygons", "oriented", "keypoints" or "boxes".
    keypoints: (count, 2 or 3) in a YOLO row, or False. flip_pairs: those that a mirror exchanges.
    object_masks: True gives each object a mask of its own.
    maps, paired: a folder or a glob by name, such as {"depth": "depth/*.png"}; or False.
    bands: "all" or positions. value_range: (low, high). With either, images keep their values.
    limit, feature, layout: for a `tf.data.Dataset` or TFDS only.
    """
    settings.update(format=format, split=split, box_format=box_format, images=images, masks=masks)
    given = {name: value for name, value in settings.items() if value is not None}
    started = time.time_ns()
    try:
        given = {name: plain_value(name, value) for name, value in given.items()}
        data, log = _read(source, given)
        check_box_format(data, log, is_asked="box_format" in given)
        log.warnings += _unused_arguments(given, data, log)
    except ExplorerError as error:
        raise _with_decisions(error, given) from error.__cause__
    except RecursionError:  # a document that its parser could only just take
        raise LoadError(
            f"{brief(source)} holds a file that is nested too deep to be read."
        ) from None
    for message in log.warnings:
        warnings.warn(message, ExplorerWarning, stacklevel=2)
    # A file's time moves in ticks, so an edit right after a quick load could seem older than it.
    if data.root is not None:
        time.sleep(max(started + _CLOCK_TICK_NS - time.time_ns(), 0) / 1e9)
    return replace(
        data,
        notes=log.notes,
        decisions=log.decisions,
        unread=log.unread,
        origin=Origin(_reloadable(source), given),
        loaded_ns=started,
    )


def join(datasets: Iterable[Any]) -> Dataset:
    """One dataset of several, each a `Dataset` or anything that `load` takes. No image is copied.

    Classes and keypoints are matched by name, and splits are kept. It refuses datasets with
    different kinds of label, and a picture that would be in two splits.
    """
    is_list = isinstance(datasets, Iterable) and not isinstance(datasets, Dataset | str | Mapping)
    if not is_list or not (parts := list(map(as_dataset, datasets))):
        raise ExplorerError(
            f"join got {brief(datasets)}. Give a list of datasets, as in ex.join([old, new])."
        )
    data = parts[0] if len(parts) == 1 else join_datasets(parts)
    if missing := " ".join(describe_unmatched_classes(parts)):
        warnings.warn(missing, ExplorerWarning, stacklevel=2)
    return data


def _reloadable(source: Any) -> Any:
    """Returns the source in a form that can be loaded again later, or None."""
    if isinstance(source, str | os.PathLike) and not _is_tensorflow_source(source):
        return os.path.abspath(os.path.expanduser(source))
    return None if isinstance(source, Iterator) else source


def remake(origin: Origin) -> Dataset:
    """Makes a dataset again the way it was made, from the files as they are now."""
    if origin.source is None:
        raise ExplorerError(
            "This data came from an iterator, so it cannot be loaded again. Make it anew with "
            "ex.load, or pass a list."
        )
    if origin.parts:
        parts = (
            replace(one, arguments={**one.arguments, **origin.arguments}) for one in origin.parts
        )
        data = join_datasets(list(map(remake, parts)))
    else:
        data = load(origin.source, **origin.arguments)
    for call in origin.calls:
        result = getattr(data, call.method)(**call.arguments)
        data = result if call.item is None else result[call.item]
    return data


def _read(source: Any, given: Mapping[str, Any]) -> tuple[Dataset, Log]:
    settings, log = dict(given), Log()
    if not isinstance(source, str | os.PathLike) or _is_tensorflow_source(source):
        # They mean nothing for data in memory, and `_unused_arguments` says so.
        settings = {k: value for k, value in given.items() if k not in ("format", "images")}
    if _is_tensorflow_source(source):
        from explorer.readers.memory.tf_dataset import look_into

        LoadOptions(box_format=settings.get("box_format"))
        return look_into(source, log, **settings), log
    split = settings.pop("split", None)
    if isinstance(source, str | os.PathLike):
        with collector_paused():
            data, log = read_files(source, LoadOptions.of(**settings))
    elif is_arrays(source):
        data = read_arrays(source, LoadOptions.of(**settings), log)
    elif isinstance(source, Iterable) and not isinstance(source, bytes | Mapping):
        data = read_samples(source, LoadOptions.of(**settings), log)
    else:
        raise ExplorerError(
            f"Cannot load a {type(source).__name__}. Give a folder, an annotation file, a glob, "
            'a list of ex.Sample, arrays (x, y), a tf.data.Dataset or "tfds:NAME".'
        )
    return _only(set_aside_unlabelled(data, log), split, log), log


def _unused_arguments(given: Mapping[str, Any], data: Dataset, log: Log) -> Iterator[str]:
    """Yields a warning for each argument that no logged decision has followed."""
    chosen = {each.argument: each.chosen for each in log.decisions}
    for name, value in given.items():
        if name not in FILE_ARGUMENTS or (name, value) in _ALWAYS_MET:
            continue
        is_fixed = FILE_ARGUMENTS[name].takes == "choice" and name != "format"
        is_place = name == "masks" and not isinstance(value, bool)
        if (
            chosen.get(name) is None
            or (is_fixed and chosen[name] != value)
            or (is_place and isinstance(chosen[name], bool))
        ):
            message = (
                f"{name}={brief(value)} has no effect on this data ({data.format}). "
                f"It {FILE_ARGUMENTS[name].does}. Leave it out."
            )
            if _asks_for_other_labels(name, value, data):
                raise LoadError(message, log.decisions)
            log.note(message)
            yield message


def _asks_for_other_labels(name: str, value: Any, data: Dataset) -> bool:
    """Whether going on without this argument would train on labels that were not meant."""
    has = {
        "label": data.has_label or data.has_boxes,
        "label_form": data.has_label and value != data.label_form,
        "masks": data.has_masks,
    }
    return has.get(name, False) and not isinstance(value, bool)


def _with_decisions(error: ExplorerError, given: Mapping[str, Any]) -> LoadError:
    """Adds a decision to the error for each given argument, since any of them may be the cause."""
    failure = error if isinstance(error, LoadError) else LoadError(str(error))
    decisions = {each.argument: each for each in failure.decisions}
    for name in filter(given.__contains__, FILE_ARGUMENTS):
        own = decisions.get(name) or Decision.among(name, None, "This was asked for.", noted=False)
        value = os.fspath(given[name]) if isinstance(given[name], os.PathLike) else given[name]
        decisions[name] = own.changed_to(value, own.why)
    failure.decisions = list(decisions.values())
    return failure


def as_dataset(data: Any) -> Dataset:
    dataset = data if isinstance(data, Dataset) else load(data)
    if not len(dataset):
        raise ExplorerError("The data has no samples. Load some, or widen the filter.")
    return dataset


def _only(data: Dataset, split: str | None, log: Log) -> Dataset:
    if data.splits:
        why = f"The splits are {', '.join(data.splits)}."
        log.decide("split", split or "all", why, ["all", *data.splits], noted=False)
    try:
        return data if split is None else data.filter(split=split)
    except ExplorerError as error:
        raise LoadError(str(error), log.decisions) from None


def _is_tensorflow_source(source: Any) -> bool:
    if isinstance(source, str):
        return source.startswith("tfds:")
    tensorflow = sys.modules.get("tensorflow")
    return tensorflow is not None and isinstance(source, tensorflow.data.Dataset)
