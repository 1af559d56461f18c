"""From a reader's drafts to a `Dataset`: opens each image's header, joins masks, cleans boxes."""

from __future__ import annotations

import os
import time
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path

import numpy as np

from explorer.base.limits import MAX_BOXES_PER_IMAGE
from explorer.base.problems import FileError, Log
from explorer.base.progress import progress
from explorer.base.wording import counted, some
from explorer.data.box_formats import BOX_FORMATS
from explorer.data.box_table import AS_WRITTEN, BoxFrame, BoxTable
from explorer.data.catalogue import Catalogue, Entry
from explorer.data.dataset import Dataset
from explorer.data.headers import ImageHeader, read_header
from explorer.readers.draft import splits
from explorer.readers.draft.class_order import class_positions
from explorer.readers.draft.drafts import Columns, Draft, Found, Search
from explorer.readers.draft.options import LoadOptions
from explorer.readers.files.images import (
    ImageFile,
    choose_white,
    encode_image,
    note_left_out,
    overexposure,
)
from explorer.readers.masks.drawn import DrawnMasks
from explorer.readers.masks.joining import MaskFiles
from explorer.readers.masks.pairing import Pairing

_OFFSETS = {"minima": (-1, -1, 0, 0), "all": (-1, -1, -1, -1)}
_STAMPED_FILES = 1000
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


def _table(
    objects: Columns, labels: np.ndarray, frames: list[BoxFrame], found: Found, options: LoadOptions
) -> BoxTable:
    boxed = labels >= 0  # an area to ignore has no box
    codes: dict[str | None, int] = {name: code for code, name in enumerate(BOX_FORMATS)}
    codes[None] = AS_WRITTEN
    numbers = chain.from_iterable(filter(None, objects.boxes))
    flag_sets = set(objects.flags)

    def flagged(name: str) -> np.ndarray:
        having = {flags for flags in flag_sets if name in flags}
        return np.fromiter(map(having.__contains__, objects.flags), bool)[boxed]

    return BoxTable(
        raw=np.fromiter(numbers, np.float64, 4 * boxed.sum()).reshape(-1, 4),
        formats=np.fromiter(map(codes.get, objects.fixed_formats), np.int8)[boxed],
        labels=labels[boxed],
        rows=np.array(objects.rows, np.int64)[boxed],
        flags={name: flagged(name) for name in found.flag_names},
        starts=np.append(0, np.cumsum(boxed))[objects.starts],
        frames=frames,
        offset=_OFFSETS.get(options.voc_offset or "", (0, 0, 0, 0)),
    )


def _uses_mask_files(search: Search, found: Found, pairing: Pairing) -> bool:
    """Mask files go before outlines, unless they are only a few."""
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


def _note_the_rest(search: Search, found: Found, pictures: Sequence[ImageFile]) -> None:
    if turned := sum(picture.header.orientation > 1 for picture in pictures):
        search.log.note(
            f"EXIF orientation is applied to {counted(turned, 'image')}. Annotations are taken to "
            "refer to the upright picture, unless their size shows otherwise."
        )
    used = {draft.name for draft in found.drafts} | {e.file for e in search.log.failures}
    if unused := [path for path in search.photos if path not in used]:
        why = f"Left out, because no annotation refers to them: {some(unused)}."
        search.log.decide("format", None, why, ["images"])
    note_left_out(pictures, search.log)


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


def _name_samples(log: Log, drafts: Sequence[Draft], mask_files: Sequence[str | None]) -> None:
    """A problem with a mask, or with a file that describes one image, is that image's."""
    if not log.problems:
        return
    owners = {draft.source: draft.name for draft in drafts if draft.row is None}
    owners.update({file: d.name for file, d in zip(mask_files, drafts, strict=True) if file})
    log.problems[:] = [
        each if each.sample or each.file not in owners else replace(each, sample=owners[each.file])
        for each in log.problems
    ]


def _stamps(root: Path, files: Sequence[str]) -> dict[str, tuple[int, int]]:
    stamps = {}
    for file in files[:: len(files) // _STAMPED_FILES + 1]:
        with suppress(OSError):
            status = os.stat(os.path.join(root, file))
            stamps[file] = (status.st_size, status.st_mtime_ns)
    return stamps


def assemble(search: Search, found: Found, pairing: Pairing) -> Dataset:
    options, log = search.options, search.log
    splits.arrange(search, found)
    pictures = _open_images(search, found)
    white = choose_white(pictures, options.white_level, log)
    headers = [picture.header for picture in pictures]
    drafts = found.drafts
    masks: MaskFiles | DrawnMasks | None = None
    if options.masks is not False and _uses_mask_files(search, found, pairing):
        masks = MaskFiles(search, found, pairing, headers)
    frames = [_frame(draft, header, log) for draft, header in zip(drafts, headers, strict=True)]
    objects = Columns.of(drafts)
    positions = class_positions(search, found, objects)
    labels = np.fromiter(map({**positions, None: -1}.get, objects.labels), np.int32)
    if masks is None and options.masks is not False and found.paint:
        masks = DrawnMasks.of(found, objects, labels, frames, options.mask_kind, log)
    entries = [
        Entry(
            draft.name,
            index,
            *picture.header.upright,
            encode_image(picture, white),
            masks.encoded(index) if masks else None,
            positions.get(draft.label),
            draft.split,
            (masks.inspections(index) if masks else ())
            + ((partial(overexposure, picture, white),) if picture.is_deep else ()),
        )
        for index, (draft, picture) in enumerate(zip(drafts, pictures, strict=True))
    ]
    box_format = options.box_format or found.box_format or "xyxy"
    records = Catalogue.build(entries, _table(objects, labels, frames, found, options), box_format)
    log.problems += records.cleaned.problems
    _note_the_rest(search, found, pictures)
    has_masks = any(entry.mask for entry in entries)
    _settle_the_rest(search, found, records.table, has_masks)
    inside = [draft.embedded_mask and draft.embedded_mask.name for draft in drafts]
    _name_samples(
        log,
        drafts,
        [own or pairing.masks.get(d.name) for own, d in zip(inside, drafts, strict=True)],
    )
    files = [file for file in dict.fromkeys(found.files) if file in search.tree.files]
    kind = next((each.chosen for each in log.decisions if each.argument == "mask_kind"), None)
    return Dataset(
        records,
        root=search.root,
        format=found.format,
        classes=found.classes,
        mask_classes=dict(sorted(masks.scheme.names.items())) if masks and has_masks else {},
        splits=splits.names_of(draft.split for draft in drafts),
        problems=log.problems,
        has_boxes=found.box_format is not None,
        has_masks=has_masks,
        has_label=any(entry.label is not None for entry in entries),
        flag_names=found.flag_names,
        ignore_id=masks.scheme.ignore_id if masks else 255,
        mask_colours=masks.scheme.colours if masks else {},
        annotation_files=files,
        file_stamps=_stamps(search.root, files),
        has_instance_ids=has_masks and kind == "instance",
        box_format=box_format,
    )
