"""A list of `Sample` objects in memory."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from explorer.base.errors import ExplorerError
from explorer.base.limits import MAX_BOXES_PER_IMAGE, MAX_CLASSES
from explorer.base.problems import Log
from explorer.base.wording import brief, some
from explorer.data.arrays import sample_planes
from explorer.data.box_table import AS_WRITTEN, BoxFrame, BoxTable
from explorer.data.catalogue import Catalogue
from explorer.data.dataset import Dataset
from explorer.data.kinds import COLUMN_KINDS
from explorer.data.pixels import count_values, encode_mask, encoding_for
from explorer.data.records import Encoded, Label, Record
from explorer.data.sample import Sample
from explorer.data.schema import LabelForm, label_field, make_schema
from explorer.readers.memory.planes import encode_planes, the_same
from explorer.readers.raw.class_lists import given_classes, given_legend
from explorer.readers.raw.earlier_export import (
    match_classes,
    name_own_ids,
    note_export,
    with_export,
)
from explorer.readers.raw.keypoints import choose_flip_pairs
from explorer.readers.raw.options import LoadOptions
from explorer.readers.raw.splits import names_of


def read_samples(
    samples: Iterable[Sample],
    options: LoadOptions,
    log: Log,
    class_names: Sequence[str] = (),
    splits: Sequence[str | None] = (),
) -> Dataset:
    """The samples as a dataset, numbered by position. `class_names` says what their labels mean."""
    options, box_format = with_export(options), options.box_format
    listed, names = _complete(_checked(samples), log)
    own_classes, own_mask_classes = _names_from_datasets(listed, names)
    class_names = class_names or own_classes
    splits = splits or _own_splits(listed)
    planes = encode_planes(listed, names, options, log)
    images = planes.encoded.pop("image")
    masks, mask_classes, ignore_id = _masks(listed, own_mask_classes, options, log)
    label_form, whole_labels, class_count = _whole_labels(listed, names)
    table = _table(listed, names, log)
    labels = {*table.labels.tolist(), *range(class_count)}
    labels.update(label for label in whole_labels if isinstance(label, int))
    classes = _classes(labels, class_names, options, log)
    if options.earlier:
        if class_names:  # without names, the labels can only be the export's own
            classes, new_labels = match_classes(classes, options.earlier.export)
            table = replace(table, labels=np.array(new_labels, np.int32)[table.labels])
            whole_labels = [_relabelled(label, new_labels) for label in whole_labels]
        if mask_classes:
            mask_classes = dict(sorted(name_own_ids(mask_classes, options.earlier.export).items()))
        note_export(options.earlier, classes, mask_classes, log)
    has_object_masks = any(sample.object_masks is not None for sample in listed)
    entries = [
        Record(
            name,
            i,
            sample.image.shape[0],
            sample.image.shape[1],
            images[i],
            masks[i],
            whole_labels[i],
            splits[i],
            planes={key: encoded[i] for key, encoded in planes.encoded.items()},
        )
        for i, (name, sample) in enumerate(zip(names, listed, strict=True))
    ]
    for entry in entries if any(masks) else ():
        if entry.mask is None:
            log.add("missing_mask", entry.name, "has no mask", "kept without one")
    own_masks = partial(_object_masks, listed) if has_object_masks else None
    records = Catalogue.build(entries, table, box_format or "xyxy", own_masks)
    if len(table.raw):
        why = f"The boxes are read as {box_format or 'xyxy'}."
        log.decide("box_format", box_format or "xyxy", why, noted=False)
    point_count = table.columns["keypoints"].shape[1] if "keypoints" in table.columns else 0
    point_names = [str(at) for at in range(point_count)]
    has_label = any(label is not None for label in whole_labels)
    schema = make_schema(
        planes.fields,
        has_mask=any(masks),
        has_boxes=len(table.raw) > 0,
        flags=table.flags,
        columns=table.columns,
        has_object_masks=has_object_masks,
        label=label_field(label_form, len(classes)) if has_label else None,
        flip_pairs=_flip_pairs(listed, names, point_names, options, log),
        value_range=planes.value_range,
        has_instance_ids=any(masks) and options.mask_kind == "instance",
    )
    return Dataset(
        records,
        schema,
        classes=classes,
        splits=names_of(splits),
        mask_classes=mask_classes,
        problems=log.problems + records.cleaned.problems,
        ignore_id=ignore_id,
        box_format=box_format or "xyxy",
        keypoint_names=point_names,
    )


def _checked(samples: Iterable[Sample]) -> list[Sample]:
    listed = []
    for position, sample in enumerate(samples):
        if not isinstance(sample, Sample):
            raise ExplorerError(
                f"Item {position} of the source is a {type(sample).__name__}. "
                "Wrap each image as ex.Sample(image, boxes=..., mask=...)."
            )
        if len(sample.boxes) > MAX_BOXES_PER_IMAGE:
            raise ExplorerError(
                f"Sample {position} has {len(sample.boxes):,} boxes, above the limit of "
                f"{MAX_BOXES_PER_IMAGE:,}. Cut it into tiles."
            )
        listed.append(sample)
    if not listed:
        raise ExplorerError("The list of samples is empty. Give at least one ex.Sample.")
    return listed


def _names_from_datasets(
    samples: Sequence[Sample], names: Sequence[str]
) -> tuple[list[str], dict[int, str]]:
    """The classes and mask classes of the datasets that the samples came from. They must agree."""
    classes: dict[int, str] = {}
    mask_classes: dict[int, str] = {}
    seen = set()
    for sample, name in zip(samples, names, strict=True):
        listed, of_masks = sample.provenance.classes, sample.provenance.mask_classes
        if (key := (id(listed), id(of_masks))) in seen:
            continue
        seen.add(key)
        for known, own in ((classes, dict(enumerate(listed))), (mask_classes, of_masks)):
            for label, meaning in own.items():
                if known.setdefault(label, meaning) != meaning:
                    raise ExplorerError(
                        f"These samples come from datasets with different classes: {label} is "
                        f"{brief(meaning)} in {brief(name)}, and {brief(known[label])} before it. "
                        "Use ex.join([first, second]), which matches the classes by name."
                    )
    return list(classes.values()), mask_classes


def _own_splits(samples: Sequence[Sample]) -> Sequence[str | None]:
    """Samples from several splits of a dataset keep them, so that none of `val` is trained on."""
    splits = [sample.provenance.split for sample in samples]
    if len(set(splits)) < 2:
        return [None] * len(samples)
    default = "train" if "train" in splits else None  # for samples that the user has added
    return [split or default for split in splits]


def _relabelled(label: Label | None, new_labels: Sequence[int]) -> Label | None:
    if isinstance(label, tuple):
        return tuple(sorted({new_labels[each] for each in label}))
    return new_labels[label] if isinstance(label, int) else label


def _complete(samples: Sequence[Sample], log: Log) -> tuple[list[Sample], list[str]]:
    """The samples that have every map and paired image, and their names."""
    keys = dict.fromkeys(key for sample in samples for key in sample_planes(sample))
    kept, names = [], []
    for position, sample in enumerate(samples):
        name, own = sample.name or f"sample {position}", sample_planes(sample)
        if lacking := [key for key in keys if key not in own]:
            log.add("missing_plane", name, f"has no {some(lacking)}", "left out")
        else:
            kept.append(sample)
            names.append(name)
    if not kept:
        raise ExplorerError(f"No sample has all of {some(list(keys), 8)}. Give each the same ones.")
    return kept, names


def _whole_labels(
    samples: Sequence[Sample], names: Sequence[str]
) -> tuple[LabelForm, list[Label | None], int]:
    """The form of the labels, the labels, and the length of their vectors."""
    labels = [sample.label for sample in samples]
    given = {name: each for name, each in zip(names, labels, strict=True) if each is not None}
    if any(isinstance(each, np.ndarray) for each in labels):
        shape = the_same("The shape of label", list(map(np.shape, given.values())), list(given))
        for name, each in given.items():
            if not np.isin(each, (0, 1)).all():
                raise ExplorerError(f"The label of {name!r} is soft. Give 0 or 1 for each class.")
        sets = [None if each is None else tuple(np.flatnonzero(each).tolist()) for each in labels]
        return "classes", list(sets), shape[0]
    if any(isinstance(each, float) for each in labels):
        return "number", [None if each is None else float(each) for each in labels], 0
    return "class", [None if each is None or each < 0 else each for each in labels], 0


def _flip_pairs(
    samples: Sequence[Sample],
    names: Sequence[str],
    point_names: Sequence[str],
    options: LoadOptions,
    log: Log,
) -> list[tuple[int, int]] | None:
    if not point_names:
        return None
    pairs = zip(names, (sample.flip_pairs for sample in samples), strict=True)
    given = {name: each for name, each in pairs if each is not None}
    own = the_same("flip_pairs", list(given.values()), list(given)) if given else None
    return choose_flip_pairs(point_names, options.flip_pairs, own, log)


def _object_masks(
    samples: Sequence[Sample], position: int, kept: np.ndarray, boxes: np.ndarray
) -> Iterator[np.ndarray]:
    sample = samples[position]
    for at in np.flatnonzero(sample.labels >= 0)[kept]:
        masks = sample.object_masks
        yield np.zeros(sample.image.shape[:2], bool) if masks is None else masks[at]


def _columns(samples: Sequence[Sample], names: Sequence[str]) -> dict[str, np.ndarray]:
    columns = {}
    for column, kind in COLUMN_KINDS.items():
        values = [getattr(sample, column) for sample in samples]
        given = [i for i, each in enumerate(values) if each is not None and each.shape[1]]
        if not given:
            continue
        counts = [values[i].shape[1] for i in given]
        the_same(f"The number of {column}", counts, [names[i] for i in given])
        shape = values[given[0]].shape[1:]
        rows = [np.full((len(sample.boxes), *shape), kind.absent, np.float32) for sample in samples]
        for i in given:
            rows[i] = values[i]
        columns[column] = np.concatenate(rows)
    return columns


def _masks(
    samples: Sequence[Sample], own_names: Mapping[int, str], options: LoadOptions, log: Log
) -> tuple[list[Encoded | None], dict[int, str], int]:
    masks = [None if options.masks is False else sample.mask for sample in samples]
    ignore_id = next((s.ignore_id for s in samples if s.mask is not None), 255)
    ignore_id = {"foreground": 0, "ignore": 255, "class": -1}.get(options.mask_255 or "", ignore_id)
    if options.mask_255 == "foreground":
        masks = [None if mask is None else (mask != 0).astype(np.uint8) for mask in masks]
    ids = sorted({id for mask in masks if mask is not None for id in count_values(mask)})
    if ids or options.masks is False:
        why = "The masks are the samples' own." if ids else "Masks are left out."
        log.decide("masks", bool(ids), why, [True, False], noted=False)
    if not ids:
        return [None] * len(masks), {}, ignore_id
    encoding = encoding_for(ids[0], ids[-1])
    encoded = [
        None if mask is None else Encoded(encoding, make=partial(encode_mask, mask, encoding))
        for mask in masks
    ]
    legend, kind = given_legend(options, "mask_classes", log), options.mask_kind or "class"
    names = {id: str(id) for id in ids if id != ignore_id or id == 0}
    if options.mask_255 != "foreground":
        names.update(own_names)
    if kind == "instance":
        names = {id: f"instance {id}" if id else "background" for id in names}
    log.decide("mask_kind", kind, f"Each id in a mask is one {kind}.", noted=False)
    log.decide("mask_255", options.mask_255, f"Masks are padded with {ignore_id}.", noted=False)
    return encoded, dict(sorted({**names, **(legend.names if legend else {})}.items())), ignore_id


def _table(samples: Sequence[Sample], names: Sequence[str], log: Log) -> BoxTable:
    real = [sample.labels >= 0 for sample in samples]
    for name, kept in zip(names, real, strict=True):
        for at in np.flatnonzero(~kept).tolist():
            what = "a box has a negative label, which marks padding"
            log.add("unknown_class", name, what, "left out", at + 1)
    kept = np.concatenate(real)
    flags = {
        flag: np.concatenate([s.flags.get(flag, np.zeros(len(s.boxes), bool)) for s in samples])
        for flag in dict.fromkeys(flag for sample in samples for flag in sample.flags)
    }
    return BoxTable(
        raw=np.concatenate([sample.boxes for sample in samples], dtype=np.float64)[kept],
        formats=np.full(kept.sum(), AS_WRITTEN),
        labels=np.concatenate([sample.labels for sample in samples])[kept],
        rows=np.concatenate([np.flatnonzero(each) + 1 for each in real]),
        flags={flag: values[kept] for flag, values in flags.items()},
        starts=np.cumsum([0, *(each.sum() for each in real)]),
        frames=[
            BoxFrame(sample.image.shape[0], sample.image.shape[1], 1, "", name)
            for name, sample in zip(names, samples, strict=True)
        ],
        columns={name: values[kept] for name, values in _columns(samples, names).items()},
        may_repeat=any(sample.object_masks is not None for sample in samples),
    )


def _classes(labels: set[int], own: Sequence[str], options: LoadOptions, log: Log) -> list[str]:
    earlier = options.earlier.export.classes if options.earlier else []
    given = given_classes(options, log) or list(own) or earlier
    highest = max(labels, default=-1)
    if highest >= MAX_CLASSES:
        raise ExplorerError(
            f"A label is {highest:,}, above the limit of {MAX_CLASSES:,} classes. "
            "Labels are positions in the list of classes: number them from 0."
        )
    for label in sorted(labels) if given else []:
        if label >= len(given):
            what = f"label {label} is beyond the {len(given)} names given"
            log.add("unknown_class", "classes", what, f"kept as a class named {brief(str(label))}")
    return given + [str(label) for label in range(len(given), highest + 1)]
