"""A list of `Sample` objects in memory."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from explorer.base.errors import ExplorerError
from explorer.base.limits import MAX_BOXES_PER_IMAGE, MAX_CLASSES
from explorer.base.problems import Log
from explorer.base.wording import brief
from explorer.data.box_table import AS_WRITTEN, BoxFrame, BoxTable
from explorer.data.catalogue import Catalogue, Entry
from explorer.data.dataset import Dataset
from explorer.data.pixels import count_values, encode_mask, encode_png, encoding_for
from explorer.data.records import Encoded
from explorer.data.sample import Sample
from explorer.readers.draft.class_lists import given_classes, given_legend
from explorer.readers.draft.options import LoadOptions
from explorer.readers.files.images import WHITE_LEVELS, white_for


def read_samples(samples: Iterable[Sample], options: LoadOptions, log: Log) -> Dataset:
    """The samples as a dataset, numbered by position."""
    box_format = options.box_format
    listed = _checked(samples)
    names = [sample.name or f"sample {position}" for position, sample in enumerate(listed)]
    images = _images(listed, names, options, log)
    masks, mask_classes, ignore_id = _masks(listed, options, log)
    entries = [
        Entry(name, i, *sample.image.shape[:2], images[i], masks[i], _label(sample))  # type: ignore[arg-type, call-arg]
        for i, (name, sample) in enumerate(zip(names, listed, strict=True))
    ]
    for entry in entries if any(masks) else ():
        if entry.mask is None:
            log.add("missing_mask", entry.name, "has no mask", "kept without one")
    table = _table(listed, names, log)
    records = Catalogue.build(entries, table, box_format or "xyxy")
    if len(table.raw):
        why = f"The boxes are read as {box_format or 'xyxy'}."
        log.decide("box_format", box_format or "xyxy", why, noted=False)
    labels = {*table.labels.tolist(), *(e.label for e in entries if e.label is not None)}
    return Dataset(
        records,
        classes=_classes(labels, options, log),
        mask_classes=mask_classes,
        problems=log.problems + records.cleaned.problems,
        has_boxes=len(table.raw) > 0,
        has_masks=any(masks),
        has_label=any(entry.label is not None for entry in entries),
        flag_names=tuple(table.flags),
        ignore_id=ignore_id,
        box_format=box_format or "xyxy",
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


def _label(sample: Sample) -> int | None:
    return None if sample.label is None or sample.label < 0 else sample.label


def _eight_bits(image: np.ndarray, factor: int) -> bytes:
    if image.dtype != np.uint8:
        values = np.nan_to_num(image.astype(np.float32)).clip(0, 255) * factor
        image = np.rint(values).astype(np.uint8)
    return encode_png(image)


def _images(
    samples: Sequence[Sample], names: Sequence[str], options: LoadOptions, log: Log
) -> list[Encoded]:
    images = [sample.image for sample in samples]
    deep = [int(image.max()) for image in images if image.dtype == np.uint16]
    white = options.white_level or white_for(max(deep, default=0))
    if deep:
        log.decide(
            "white_level", white, f"16-bit images: 0-{white} is scaled to 0-255.", WHITE_LEVELS
        )
    fractions = [image for image in images if image.dtype.kind not in "iu"]
    unit = all(image.min() >= 0 and image.max() <= 1 for image in fractions)
    if fractions:
        done = "lie within 0-1 and are multiplied by 255" if unit else "are rounded to 0-255"
        log.note(f"Floating-point images {done}.")
    encoded = []
    for name, image in zip(names, images, strict=True):
        if image.dtype == np.uint16:
            encoded.append(Encoded("png16", make=partial(encode_png, image), white=white))
            continue
        if image.dtype != np.uint8 and not (image.min() >= 0 and image.max() <= 255):
            what = f"has values from {float(image.min()):g} to {float(image.max()):g}"
            log.add("pixel_range", name, what, "clipped to 0-255")
        factor = 255 if unit and image.dtype.kind not in "iu" else 1
        encoded.append(Encoded("plain", make=partial(_eight_bits, image, factor)))
    return encoded


def _masks(
    samples: Sequence[Sample], options: LoadOptions, log: Log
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
    )


def _classes(labels: set[int], options: LoadOptions, log: Log) -> list[str]:
    given = given_classes(options, log) or []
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
