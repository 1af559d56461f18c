"""Puts the records of several datasets together, below the folder that holds them all."""

from __future__ import annotations

import os
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate, compress
from pathlib import Path

import numpy as np

from explorer.base.collector import collector_paused
from explorer.base.errors import ExplorerError
from explorer.base.problems import Problem
from explorer.base.wording import counted, printable
from explorer.data.box_formats import BOX_FORMATS
from explorer.data.box_table import BoxFrame, BoxTable, Cleaned
from explorer.data.catalogue import Catalogue
from explorer.data.class_maps import Renumbering, renumber
from explorer.data.copies import digest_image, find_copies, image_file
from explorer.data.dataset import Dataset
from explorer.data.exports import SCORED_SPLITS, numbered_name, original_name
from explorer.data.joining import agreeing
from explorer.data.names import UNLABELLED, split_rank
from explorer.data.origin import Joined, Origin
from explorer.data.records import Encoded, Record
from explorer.data.schema import further_planes, label_field, make_schema


def _common_root(parts: Sequence[Dataset]) -> Path | None:
    roots = [os.path.abspath(part.root) for part in parts if part.root]
    try:
        return Path(os.path.commonpath(roots)) if roots else None
    except ValueError:  # on several drives
        return Path(roots[0])


def path_prefix(part: Dataset, root: Path | None) -> str:
    """What comes before the paths of a dataset's files once they start at `root`."""
    if part.root is None or root is None or (own := Path(os.path.abspath(part.root))) == root:
        return ""
    return f"{(own.relative_to(root) if own.is_relative_to(root) else own).as_posix()}/"


def with_prefix(prefix: str, path: str) -> str:
    return path if path[:1] == "/" or path[1:3] == ":/" else prefix + path


def _new_names(names: Sequence[str], taken: set[str], number: int) -> dict[str, str]:
    """Returns another name for each that an earlier dataset has, and adds all to `taken`."""
    clashes, renamed = taken.intersection(names), dict[str, str]()
    taken.update(names)
    for name in sorted(clashes):
        free = number
        while (new := numbered_name(name, free)) in taken:
            free += 1
        taken.add(renamed.setdefault(name, new))
    return renamed


def _moved_entries(
    records: Catalogue,
    prefix: str | None,
    first_index: int,
    names: Mapping[str, str],
    splits: Mapping[str | None, str | None],
) -> Iterator[Record]:
    """`prefix` is None for data in memory."""

    def moved(file: Encoded) -> Encoded:
        return file._replace(path=with_prefix(prefix, file.path)) if prefix and file.path else file

    for position in range(len(records)):
        entry = records.entry(position).copy()
        if entry.image.path is None:
            original = entry.name if entry.converted_from is None else entry.converted_from
            entry.converted_from = (
                "" if prefix is None else original and with_prefix(prefix, original)
            )
        entry.image, entry.mask = moved(entry.image), entry.mask and moved(entry.mask)
        if entry.planes:
            entry.planes = {name: moved(file) for name, file in entry.planes.items()}
        entry.name, entry.split = names.get(entry.name, entry.name), splits[entry.split]
        entry.index += first_index
        yield entry


def _joined_table(
    catalogues: Sequence[Catalogue], entries: Sequence[Record], slots: Sequence[Sequence[int]]
) -> BoxTable:
    """Holds the boxes that loading kept, as upright xyxy. `slots` places each one's keypoints."""
    rows, counts = zip(*(records.kept_rows() for records in catalogues), strict=True)
    tables = [(records.table, at) for records, at in zip(catalogues, rows, strict=True)]
    boxes = np.concatenate(
        [one.cleaned.boxes[at] for one, at in zip(catalogues, rows, strict=True)]
    )
    starts = np.cumsum(np.concatenate([[0], *counts]))
    flags = {
        name: np.concatenate(
            [t.flags[name][at] if name in t.flags else np.zeros(len(at), bool) for t, at in tables]
        )
        for name in dict.fromkeys(name for table, _ in tables for name in table.flags)
    }
    columns = {}
    for name in tables[0][0].columns:
        parts = [table.columns[name][at] for table, at in tables]
        for number, own in enumerate(slots if name == "keypoints" else ()):
            # A keypoint that a dataset lacks is unlabelled there: its visibility is 0.
            wide = np.zeros((len(parts[number]), max(map(max, slots)) + 1, 3), np.float32)
            wide[:, own] = parts[number]
            parts[number] = wide
        columns[name] = np.concatenate(parts)
    return BoxTable(
        raw=boxes.astype(np.float64),
        formats=np.full(len(boxes), BOX_FORMATS.index("xyxy")),
        labels=np.concatenate([table.labels[at] for table, at in tables]),
        rows=np.concatenate([table.rows[at] for table, at in tables]),
        flags=flags,
        starts=starts,
        frames=[BoxFrame(entry.height, entry.width, 1, "", entry.name) for entry in entries],
        columns=columns,
        may_repeat=True,
    )


def _object_masks(
    catalogues: Sequence[Catalogue], starts: Sequence[int], at: int, kept: np.ndarray, _: np.ndarray
) -> Iterable[np.ndarray]:
    part = bisect_right(starts, at) - 1
    masks = catalogues[part][at - starts[part]].object_masks
    return () if masks is None else compress(masks(), kept)


def _find_shared_pictures(
    entries: Sequence[Record], root: Path | None, owners: Sequence[int]
) -> list[list[int]]:
    """Returns the positions of each picture that several datasets have."""

    def is_shared(same: Sequence[int]) -> bool:
        return owners[same[0]] != owners[same[-1]]

    alike = defaultdict(list)
    are_split = len({entry.split for entry in entries} - {UNLABELLED}) > 1
    for at, entry in enumerate(entries):
        if (original := original_name(entry.name)) != entry.name:
            alike[original].append(at)
        elif are_split and entry.image.path is None and image_file(entry, root) is None:
            alike[str(digest_image(entry, root))].append(at)
    return [*find_copies(entries, root, is_shared), *filter(is_shared, alike.values())]


def _refuse_leaks(
    parts: Sequence[Dataset],
    entries: Sequence[Record],
    owners: Sequence[int],
    shared: list[list[int]],
) -> None:
    def find_leak(same: Sequence[int]) -> list[int]:
        places = {(owners[at], entries[at].split): at for at in same}
        for (owner, split), at in places.items():
            for (other_owner, other_split), other in places.items():
                is_elsewhere = owner != other_owner and other_split not in (split, UNLABELLED)
                if split in SCORED_SPLITS and is_elsewhere:
                    return sorted([at, other])
        return []

    if leaks := list(filter(None, map(find_leak, shared))):
        first, second = (
            f"{entries[at].name!r} in {entries[at].split} of {agreeing.title_of(parts, owners[at])}"
            for at in leaks[0]
        )
        raise ExplorerError(
            printable(
                f"Cannot join: {counted(len(leaks), 'picture')} would be in two splits, which "
                f"spoils the score. For one, {first} is the same picture as {second}. Leave it out "
                'of one dataset with select; or load each with split="train", and split after the '
                "join."
            )
        )


def _moved_problem(problem: Problem, prefix: str, names: Mapping[str, str]) -> Problem:
    sample = problem.sample or problem.file
    return replace(
        problem, file=with_prefix(prefix, problem.file), sample=names.get(sample, sample)
    )


def _joined_class_ids(parts: Sequence[Dataset], plans: Sequence[Renumbering]) -> list[int | str]:
    """The classes' ids in the annotation files, if those agree. Otherwise none."""
    pairs = {
        (label, id_)
        for part, plan in zip(parts, plans, strict=True)
        for label, id_ in zip(plan.labels, part.class_ids, strict=True)
    }
    ids = dict(pairs)
    agree = len(pairs) == len(ids) == len(set(ids.values()))
    return [ids[label] for label in range(len(ids))] if agree else []


@collector_paused()
def join_datasets(parts: Sequence[Dataset]) -> Dataset:
    agreeing.check_same_kinds(parts)
    plans, points = agreeing.match_classes(parts), agreeing.match_keypoints(parts)
    splits, root, first = agreeing.match_splits(parts), _common_root(parts), parts[0]
    catalogues = [renumber(part, plan) for part, plan in zip(parts, plans, strict=True)]
    entries: list[Record] = []
    owners, problems, annotation_files, plane_files, notes = [], [], [], [], []
    taken: set[str] = set()
    first_index = 0
    for at, (part, records) in enumerate(zip(parts, catalogues, strict=True)):
        prefix, title = path_prefix(part, root), agreeing.title_of(parts, at)
        names = _new_names([records.entry(n).name for n in range(len(records))], taken, at + 1)
        place = prefix if part.root else None
        entries += _moved_entries(records, place, first_index, names, splits[at])
        first_index = max(entry.index for entry in entries) + 1
        owners += [at] * len(records)
        problems += [_moved_problem(problem, prefix, names) for problem in part.problems]
        annotation_files += [with_prefix(prefix, file) for file in part.annotation_files]
        plane_files += [with_prefix(prefix, file) for file in part.plane_files]
        notes += [f"In {title}: {note}" for note in part.notes]
        for old, new in splits[at].items():
            if old != new:
                source = f"The split {old!r}" if old else "What had no split"
                notes.append(f"{source} in {title} is now in {new}.")
        if names:
            example = printable(next(iter(names.values())))
            notes.append(
                f"{counted(len(names), 'name')} got a number to stay apart, as in {example}."
            )
    shared = _find_shared_pictures(entries, root, owners)
    _refuse_leaks(parts, entries, owners, shared)
    if shared:
        example = printable(entries[shared[0][0]].name)
        notes.append(f"The datasets share {counted(len(shared), 'picture')}, such as {example}.")

    slots = [agreeing.keypoint_slots(part, points.names) for part in parts]
    table = _joined_table(catalogues, entries, slots)
    ranks = {split: split_rank(split) for own in splits for split in own.values()}
    starts = list(accumulate(map(len, catalogues), initial=0))
    records = Catalogue(
        entries,
        table,
        Cleaned(table.raw.astype(np.float32), np.ones(len(table.raw), bool), []),
        sorted(range(len(entries)), key=lambda at: ranks[entries[at].split]),
        partial(_object_masks, catalogues, starts) if first.has_object_masks else None,
    )
    classes = plans[0].classes
    schema = make_schema(
        [first.schema.planes[0], *further_planes(first.schema)],
        has_mask=first.has_masks,
        has_boxes=first.has_boxes,
        flags=dict.fromkeys(name for part in parts for name in part.flag_names),
        columns=table.columns,
        has_object_masks=first.has_object_masks,
        label=label_field(first.label_form, len(classes)) if first.has_label else None,
        flip_pairs=points.flip_pairs,
        value_range=first.value_range,
        has_instance_ids=first.has_instance_ids,
    )
    whites = [one for part in parts for one in part.decisions if one.argument == "white_level"]
    return Dataset(
        records,
        schema,
        root=root,
        format=" + ".join(dict.fromkeys(part.format for part in parts)),
        classes=classes,
        class_ids=_joined_class_ids(parts, plans),
        mask_classes=plans[0].mask_classes,
        splits=sorted(filter(None, ranks), key=split_rank),
        problems=problems,
        ignore_id=plans[0].ignore_id,
        annotation_files=list(dict.fromkeys(annotation_files)),
        plane_files=list(dict.fromkeys(plane_files)),
        notes=[*notes, *agreeing.describe_unmatched_classes(parts)],
        decisions=whites[:1],  # `preprocess` reads new images by it
        unread=[unread for part in parts for unread in part.unread],
        keypoint_names=points.names,
        skeleton=points.skeleton,
        origin=Origin(Joined(tuple(part.origin for part in parts))),
        loaded_ns=max(part.loaded_ns for part in parts),
        parts=[leaf for part in parts for leaf in part.parts or [part]],
    )
