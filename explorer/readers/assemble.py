"""From a reader's drafts to a `Dataset`: opens each image's header, joins masks, cleans boxes."""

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
from explorer.data.catalogue import Catalogue, Entry
from explorer.data.dataset import Dataset
from explorer.data.headers import ImageHeader, read_header
from explorer.data.records import Label, LabelForm
from explorer.readers.draft import splits
from explorer.readers.draft.box_rows import box_table
from explorer.readers.draft.class_order import class_positions, file_ids
from explorer.readers.draft.drafts import Columns, Draft, Found, Search
from explorer.readers.draft.earlier_export import note_export
from explorer.readers.draft.keypoints import choose_flip_pairs
from explorer.readers.draft.options import LoadOptions
from explorer.readers.draft.point_columns import point_columns
from explorer.readers.files.images import ImageFile
from explorer.readers.masks.drawn import DrawnMasks
from explorer.readers.masks.joining import MaskFiles
from explorer.readers.masks.pairing import Pairing
from explorer.readers.planes.joining import Planes

_TIMED_FILES = 200
_SLOW_DISK_SECONDS = 0.001  # for one header


def _picture(root: str, draft: Draft) -> ImageFile | FileError:
    try:
        if len(draft.objects) > MAX_BOXES_PER_IMAGE:
            what = f"has {len(draft.objects):,} boxes, above the limit of {MAX_BOXES_PER_IMAGE:,}"
            raise FileError(draft.name, what, "Cut it into tiles.")
        path = os.path.join(root, draft.name)
        return draft.embedded or ImageFile(draft.name, read_header(path, draft.name), path)
    except FileError as error:
        return error


def _pictures(root: str, drafts: Sequence[Draft]) -> Iterator[ImageFile | FileError]:
    """Threads only pay where the disk is slow, so the first files are timed."""
    clock = [time.perf_counter()]
    for draft in drafts[:_TIMED_FILES]:
        yield _picture(root, draft)
        clock.append(time.perf_counter())
    if len(drafts) <= _TIMED_FILES or np.median(np.diff(clock)) < _SLOW_DISK_SECONDS:
        yield from (_picture(root, draft) for draft in drafts[_TIMED_FILES:])
        return
    with ThreadPoolExecutor(16) as pool:
        for start in range(_TIMED_FILES, len(drafts), 2000):
            yield from pool.map(partial(_picture, root), drafts[start : start + 2000])


def _open_images(search: Search, found: Found) -> list[ImageFile]:
    """Leaves in `found` only the drafts whose image can be used."""
    results = _pictures(str(search.root), found.drafts)
    drafts, pictures = [], []
    for at, result in enumerate(progress(results, "Opening images", len(found.drafts))):
        if isinstance(result, FileError):
            search.log.fail("limit" if "limit of" in result.what else "unreadable_image", result)
        else:
            drafts.append(found.drafts[at])
            pictures.append(result)
    found.drafts = drafts
    return pictures


def _frame(draft: Draft, header: ImageHeader, log: Log) -> BoxFrame:
    """Labelling tools show the upright picture, unless the size they declare says otherwise."""
    height, width = header.upright
    if draft.declared not in (None, (height, width)):
        if draft.declared == (header.height, header.width):
            what = f"declares the size that {draft.name} has before its EXIF rotation"
            log.add(
                "stored_frame",
                draft.source,
                what,
                "turned its annotations upright",
                draft.row,
                draft.name,
            )
            return BoxFrame(
                header.height, header.width, header.orientation, draft.source, draft.name
            )
        assert draft.declared is not None
        said = f"{draft.declared[1]}x{draft.declared[0]}"
        what = f"declares {said} for {draft.name}, which is {width}x{height}"
        log.add("declared_size", draft.source, what, "used the image's size", draft.row, draft.name)
    return BoxFrame(height, width, 1, draft.source, draft.name)


def _uses_mask_files(search: Search, found: Found, pairing: Pairing) -> bool:
    """Mask files go before outlines, unless they are only a few."""
    if not found.pictures.isdisjoint(pairing.masks.values()):
        return False
    count = sum(d.name in pairing.masks or d.embedded_mask is not None for d in found.drafts)
    if not count or not found.paint or search.options.masks:
        return count > 0
    outlined = sum(any(each.shape for each in draft.objects) for draft in found.drafts)
    if outlined:
        source = "the mask files" if 2 * count >= outlined else "the outlines"
        search.log.decide(
            "masks", True, f"There are both mask files and outlines; masks come from {source}."
        )
    return 2 * count >= outlined


def _note_the_rest(search: Search, used: set[str], headers: Sequence[ImageHeader]) -> None:
    if turned := sum(header.orientation > 1 for header in headers):
        search.log.note(
            f"EXIF orientation is applied to {counted(turned, 'image')}. Annotations are taken to "
            "refer to the upright picture, unless their size shows otherwise."
        )
    used.update(error.file for error in search.log.failures)
    if unused := [path for path in search.photos if path not in used]:
        why = f"Left out, because no annotation refers to them: {some(unused)}."
        search.log.decide("format", None, why, ["images"])


def _settle_the_rest(search: Search, found: Found, table: BoxTable, has_masks: bool) -> None:
    """The arguments that bear on the data, although nothing about them had to be guessed."""
    options, log = search.options, search.log
    others = ["images"] if search.photos else []
    log.decide(
        "format", options.format or found.format, f"Read as {found.format}.", others, noted=False
    )
    if not all(draft.embedded for draft in found.drafts):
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


def _name_samples(log: Log, drafts: Sequence[Draft], pairing: Pairing) -> None:
    """A problem with a mask, or with a file that describes one image, is that image's."""
    if not log.problems:
        return
    owners = {draft.source: draft.name for draft in drafts if draft.row is None}
    for draft in drafts:
        if (
            file := draft.embedded_mask.name
            if draft.embedded_mask
            else pairing.masks.get(draft.name)
        ):
            owners[file] = draft.name
    log.problems[:] = [
        each if each.sample or each.file not in owners else replace(each, sample=owners[each.file])
        for each in log.problems
    ]


def _whole_label(draft: Draft, positions: Mapping[Any, int]) -> Label | None:
    if isinstance(draft.label, tuple):
        return tuple(sorted({positions[name] for name in draft.label}))
    return positions[draft.label] if isinstance(draft.label, str) else draft.label


def _label_form(drafts: Sequence[Draft]) -> LabelForm:
    kinds = {type(draft.label) for draft in drafts}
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
    found.drafts += map(Draft, found.unlisted)
    pictures = _open_images(search, found)
    opened = {draft.name for draft in found.drafts}
    planes = Planes(search, [draft.name for draft in found.drafts], pictures, found.depth_scale)
    drafts = found.drafts = [found.drafts[at] for at in planes.kept]
    headers = [pictures[at].header for at in planes.kept]
    wants_mask = options.masks is not False
    files = drawn = None
    if wants_mask or (options.object_masks and pairing.instances):
        is_used = _uses_mask_files(search, found, pairing)
        files = MaskFiles(search, found, pairing, headers) if is_used else None
    frames = [_frame(draft, header, log) for draft, header in zip(drafts, headers, strict=True)]
    objects = Columns.of(drafts)
    positions = class_positions(search, found, objects)
    labels = np.fromiter(map({**positions, None: -1}.get, objects.labels), np.int32)
    draws_mask = wants_mask and files is None
    if draws_mask or options.object_masks:
        drawn = DrawnMasks.of(found, objects, labels, frames, options.mask_kind, log, draws_mask)
    masks = (files or drawn) if wants_mask else None
    own_masks = _object_masks(drawn or (files if pairing.instances else None), options, log)
    entries = [
        Entry(
            draft.name,
            index,
            *header.upright,
            planes.image(at),
            masks.encoded(index) if masks else None,
            _whole_label(draft, positions),
            draft.split,
            (masks.inspections(index) if masks else ()) + planes.inspections(at),
            planes.others(at),
            own_masks and partial(own_masks, index),
            draft.source_id,
        )
        for index, (at, draft, header) in enumerate(zip(planes.kept, drafts, headers, strict=True))
    ]
    log.unannotated = {
        index
        for index, draft in enumerate(drafts)
        if not (draft.is_annotated or draft.objects or (files and files.fitted[index]))
    }
    points = point_columns(found, objects, frames, options.keypoints is not False, log)
    table = replace(
        box_table(objects, labels, frames, found, options),
        columns={name: values[objects.boxed] for name, values in points.columns.items()},
        may_repeat=own_masks is not None,
    )
    box_format = options.box_format or found.box_format or "xyxy"
    records = Catalogue.build(entries, table, box_format)
    log.problems += records.cleaned.problems
    _note_the_rest(search, opened | found.pictures, headers)
    has_masks = any(entry.mask for entry in entries)
    _settle_the_rest(search, found, records.table, has_masks)
    _name_samples(log, drafts, pairing)
    sources = [file for file in dict.fromkeys(found.files) if file in search.tree.files]
    kind = next((each.chosen for each in log.decisions if each.argument == "mask_kind"), None)
    slots = {name: slot for slot, name in enumerate(points.keypoint_names)}
    flip_pairs = None
    if slots:
        flip_pairs = choose_flip_pairs(list(slots), options.flip_pairs, found.flip_pairs, log)
    mask_classes = dict(sorted(masks.scheme.names.items())) if masks and has_masks else {}
    if options.earlier:
        note_export(options.earlier, found.classes, mask_classes, log)
    return Dataset(
        records,
        root=search.root,
        format=found.format,
        classes=found.classes,
        class_ids=file_ids(found.classes, found.class_ids),
        mask_classes=mask_classes,
        splits=splits.names_of(draft.split for draft in drafts),
        problems=log.problems,
        has_boxes=found.box_format is not None,
        has_masks=has_masks,
        has_label=any(entry.label is not None for entry in entries),
        has_corners="corners" in points.columns,
        has_object_masks=own_masks is not None,
        has_instance_ids=has_masks and kind == "instance",
        label_form=_label_form(drafts),
        flag_names=found.flag_names,
        ignore_id=masks.scheme.ignore_id if masks else 255,
        mask_colours=masks.scheme.colours if masks else {},
        annotation_files=sources,
        box_format=box_format,
        plane_forms=planes.forms,
        value_range=planes.value_range,
        keypoint_names=points.keypoint_names,
        flip_pairs=flip_pairs,
        skeleton=[(slots[a], slots[b]) for a, b in found.skeleton if a in slots and b in slots],
    )
