"""Makes a `Dataset` of a reader's samples: reads image headers, joins masks and cleans boxes."""

from __future__ import annotations

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from explorer.base.limits import MAX_BOXES_PER_IMAGE
from explorer.base.problems import FileError, Log
from explorer.base.progress import progress
from explorer.base.wording import counted, some
from explorer.data.box_table import AS_WRITTEN, BoxFrame, BoxTable
from explorer.data.catalogue import Catalogue
from explorer.data.dataset import Dataset
from explorer.data.headers import ImageHeader, read_header
from explorer.data.records import Label, Record
from explorer.data.schema import LabelForm, label_field, make_schema
from explorer.readers.files.images import ImageFile
from explorer.readers.masks.drawn import DrawnMasks
from explorer.readers.masks.joining import MaskFiles
from explorer.readers.masks.pairing import Pairing
from explorer.readers.planes.joining import Planes
from explorer.readers.raw import splits
from explorer.readers.raw.box_rows import box_table
from explorer.readers.raw.class_order import class_positions, file_ids
from explorer.readers.raw.declared_sizes import settle_declared_sizes
from explorer.readers.raw.earlier_export import note_export
from explorer.readers.raw.keypoints import choose_flip_pairs
from explorer.readers.raw.options import LoadOptions
from explorer.readers.raw.point_columns import point_columns
from explorer.readers.raw.raw_samples import Columns, Found, RawSample, Search

_TIMED_FILES = 200
_SLOW_DISK_SECONDS = 0.001  # for one header


def _picture(root: str, sample: RawSample) -> ImageFile | FileError:
    try:
        if len(sample.objects) > MAX_BOXES_PER_IMAGE:
            what = f"has {len(sample.objects):,} boxes, above the limit of {MAX_BOXES_PER_IMAGE:,}"
            raise FileError(sample.name, what, "Cut it into tiles.")
        path = os.path.join(root, sample.name)
        return sample.embedded or ImageFile(sample.name, read_header(path, sample.name), path)
    except FileError as error:
        return error


def _pictures(root: str, samples: Sequence[RawSample]) -> Iterator[ImageFile | FileError]:
    """Reads each image's header. Threads only help on a slow disk, so the first files are timed."""
    clock = [time.perf_counter()]
    for sample in samples[:_TIMED_FILES]:
        yield _picture(root, sample)
        clock.append(time.perf_counter())
    if len(samples) <= _TIMED_FILES or np.median(np.diff(clock)) < _SLOW_DISK_SECONDS:
        yield from (_picture(root, sample) for sample in samples[_TIMED_FILES:])
        return
    with ThreadPoolExecutor(16) as pool:
        for start in range(_TIMED_FILES, len(samples), 2000):
            yield from pool.map(partial(_picture, root), samples[start : start + 2000])


def _open_images(search: Search, found: Found) -> list[ImageFile]:
    """Leaves in `found` only the samples whose image can be used."""
    results = _pictures(str(search.root), found.samples)
    samples, pictures = [], []
    for at, result in enumerate(progress(results, "Opening images", len(found.samples))):
        if isinstance(result, FileError):
            search.log.fail("limit" if "limit of" in result.what else "unreadable_image", result)
        else:
            samples.append(found.samples[at])
            pictures.append(result)
    found.samples = samples
    return pictures


def _frame(sample: RawSample, header: ImageHeader, log: Log) -> BoxFrame:
    """Returns the frame of the coordinates: the upright image, unless the declared size differs."""
    if sample.declared in (None, header.upright):
        return BoxFrame(*header.upright, 1, sample.source, sample.name)
    what = f"declares the size that {sample.name} has before its EXIF rotation"
    action = "turned its annotations upright"
    log.add("stored_frame", sample.source, what, action, sample.row, sample.name)
    return BoxFrame(header.height, header.width, header.orientation, sample.source, sample.name)


def _uses_mask_files(search: Search, found: Found, pairing: Pairing) -> bool:
    """Whether masks come from files. They do unless over twice as many images have outlines."""
    if not found.pictures.isdisjoint(pairing.masks.values()):
        return False
    count = sum(d.name in pairing.masks or d.embedded_mask is not None for d in found.samples)
    if not count or not found.paint or search.options.masks:
        return count > 0
    outlined = sum(any(each.shape for each in sample.objects) for sample in found.samples)
    if outlined:
        source = "the mask files" if 2 * count >= outlined else "the outlines"
        search.log.decide(
            "masks", True, f"There are both mask files and outlines; masks come from {source}."
        )
    return 2 * count >= outlined


def _note_images(search: Search, used: set[str], headers: Sequence[ImageHeader]) -> None:
    if turned := sum(header.orientation > 1 for header in headers):
        search.log.note(
            f"EXIF orientation is applied to {counted(turned, 'image')}. Annotations are taken to "
            "refer to the upright picture, unless their size shows otherwise."
        )
    used.update(error.file for error in search.log.failures)
    if unused := [path for path in search.photos if path not in used]:
        why = f"Left out, because no annotation refers to them: {some(unused)}."
        search.log.decide("format", None, why, ["images"])


def _log_obvious_decisions(search: Search, found: Found, table: BoxTable, has_masks: bool) -> None:
    """Logs a decision for each argument that bears on the data but needed no guess."""
    options, log = search.options, search.log
    others = ["images"] if search.photos else []
    log.decide(
        "format", options.format or found.format, f"Read as {found.format}.", others, noted=False
    )
    if not all(sample.embedded for sample in found.samples):
        missing = any(problem.kind == "missing_image" for problem in log.problems)
        why = "Some images were not found." if missing else "The images were found."
        log.decide("images", options.images and str(options.images), why, noted=missing)
    if options.masks is False:
        log.decide("masks", False, "Masks are left out.", [True], noted=False)
    elif has_masks:
        given = str(options.masks) if isinstance(options.masks, os.PathLike) else True
        log.decide("masks", given, "The masks were found.", noted=False)
    elif options.masks is None:
        log.decide("masks", None, "No masks were found.", [], noted=False)
    if (table.formats == AS_WRITTEN).any():
        box_format = options.box_format or found.box_format
        log.decide("box_format", box_format, f"The boxes are read as {box_format}.", noted=False)
        if offset := options.voc_offset:
            which = {"none": "no coordinate", "minima": "xmin and ymin"}.get(offset, "all four")
            log.decide("voc_offset", offset, f"1 is subtracted from {which}, as was asked.")
    search.texts.report(log)


def _name_samples(log: Log, samples: Sequence[RawSample], pairing: Pairing) -> None:
    """Gives each problem with a mask or a per-image file the name of its sample."""
    if not log.problems:
        return
    owners = {sample.source: sample.name for sample in samples if sample.row is None}
    for sample in samples:
        if (
            file := sample.embedded_mask.name
            if sample.embedded_mask
            else pairing.masks.get(sample.name)
        ):
            owners[file] = sample.name
    log.problems[:] = [
        each if each.sample or each.file not in owners else replace(each, sample=owners[each.file])
        for each in log.problems
    ]


def _whole_label(sample: RawSample, positions: Mapping[Any, int]) -> Label | None:
    if isinstance(sample.label, tuple):
        return tuple(sorted({positions[name] for name in sample.label}))
    return positions[sample.label] if isinstance(sample.label, str) else sample.label


def _label_form(samples: Sequence[RawSample]) -> LabelForm:
    kinds = {type(sample.label) for sample in samples}
    return "classes" if tuple in kinds else "number" if float in kinds else "class"


def _object_masks(
    source: DrawnMasks | MaskFiles | None, options: LoadOptions, log: Log
) -> Callable[..., Iterator[np.ndarray]] | None:
    if source is None:
        return None
    if options.object_masks:
        log.decide("object_masks", True, "Each object has a mask of its own.", noted=False)
        return source.object_masks
    why = "The objects' own masks are not kept apart."
    log.decide("object_masks", False, why, noted=options.object_masks is None)
    return None


def assemble(search: Search, found: Found, pairing: Pairing) -> Dataset:
    options, log = search.options, search.log
    splits.arrange(search, found)
    found.samples += map(RawSample, found.unlisted)
    pictures = _open_images(search, found)
    opened = {sample.name for sample in found.samples}
    planes = Planes(search, [sample.name for sample in found.samples], pictures, found.depth_scale)
    samples = found.samples = [found.samples[at] for at in planes.kept]
    headers = [pictures[at].header for at in planes.kept]
    settle_declared_sizes(search, found, headers)
    wants_mask = options.masks is not False
    files = drawn = None
    if wants_mask or (options.object_masks and pairing.instances):
        is_used = _uses_mask_files(search, found, pairing)
        files = MaskFiles(search, found, pairing, headers) if is_used else None
    frames = [_frame(sample, header, log) for sample, header in zip(samples, headers, strict=True)]
    objects = Columns.of(samples)
    positions = class_positions(search, found, objects)
    labels = np.fromiter(map({**positions, None: -1}.get, objects.labels), np.int32)
    draws_mask = wants_mask and files is None
    if draws_mask or options.object_masks:
        drawn = DrawnMasks.of(found, objects, labels, frames, options, log, draws_mask)
    masks = (files or drawn) if wants_mask else None
    own_masks = _object_masks(drawn or (files if pairing.instances else None), options, log)
    entries = [
        Record(
            sample.name,
            index,
            *header.upright,
            planes.image(at),
            masks.encoded(index) if masks else None,
            _whole_label(sample, positions),
            sample.split,
            planes.others(at),
            sample.source_id,
            (masks.inspections(index) if masks else ()) + planes.inspections(at),
        )
        for index, (at, sample, header) in enumerate(
            zip(planes.kept, samples, headers, strict=True)
        )
    ]
    log.unannotated = {
        index
        for index, sample in enumerate(samples)
        if not (sample.is_annotated or sample.objects or (files and files.fitted[index]))
    }
    points = point_columns(found, objects, frames, options.keypoints is not False, log)
    table = replace(
        box_table(objects, labels, frames, found, options),
        columns={name: values[objects.boxed] for name, values in points.columns.items()},
        may_repeat=own_masks is not None,
    )
    box_format = options.box_format or found.box_format or "xyxy"
    records = Catalogue.build(entries, table, box_format, own_masks)
    log.problems += records.cleaned.problems
    _note_images(search, opened | found.pictures, headers)
    has_masks = any(entry.mask for entry in entries)
    _log_obvious_decisions(search, found, records.table, has_masks)
    _name_samples(log, samples, pairing)
    sources = [file for file in dict.fromkeys(found.files) if file in search.tree.files]
    kind = next((each.chosen for each in log.decisions if each.argument == "mask_kind"), None)
    slots = {name: slot for slot, name in enumerate(points.keypoint_names)}
    flip_pairs = None
    if slots:
        flip_pairs = choose_flip_pairs(list(slots), options.flip_pairs, found.flip_pairs, log)
    mask_classes = dict(sorted(masks.scheme.names.items())) if masks and has_masks else {}
    if options.earlier:
        note_export(options.earlier, found.classes, mask_classes, log)
    has_label = any(entry.label is not None for entry in entries)
    schema = make_schema(
        planes.fields.values(),
        has_mask=has_masks,
        has_boxes=found.box_format is not None,
        flags=found.flag_names,
        columns=table.columns,
        has_object_masks=own_masks is not None,
        label=label_field(_label_form(samples), len(found.classes)) if has_label else None,
        flip_pairs=flip_pairs,
        value_range=planes.value_range,
        has_instance_ids=has_masks and kind == "instance",
    )
    plane_files = [file for matches in search.planes.values() for file in matches.values()]
    return Dataset(
        records,
        schema,
        plane_files=sorted({*plane_files, *(pairing.files() if files else ())}),
        root=search.root,
        format=found.format,
        classes=found.classes,
        class_ids=file_ids(found.classes, found.class_ids),
        class_ids_by_file={
            file: file_ids(
                found.classes, {positions[n]: id for n, id in ids.items() if n in positions}
            )
            for file, ids in found.ids_by_file.items()
        },
        mask_classes=mask_classes,
        splits=splits.names_of(sample.split for sample in samples),
        problems=log.problems,
        ignore_id=masks.scheme.ignore_id if masks else 255,
        mask_colours=masks.scheme.colours if masks else {},
        annotation_files=sources,
        box_format=box_format,
        keypoint_names=points.keypoint_names,
        skeleton=[(slots[a], slots[b]) for a, b in found.skeleton if a in slots and b in slots],
    )
