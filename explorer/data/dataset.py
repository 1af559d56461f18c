"""A loaded dataset: records, class names and problems. Images are decoded on demand."""

from __future__ import annotations

import os
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import cached_property
from itertools import groupby
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np

from explorer.base.collector import collector_paused
from explorer.base.decisions import Decision
from explorer.base.errors import ExplorerError, check_choice
from explorer.base.files import PathLike
from explorer.base.problems import Problem
from explorer.base.wording import brief, counted, printable, some
from explorer.data.box_formats import BOX_FORMATS
from explorer.data.box_table import BOX_PROBLEMS
from explorer.data.catalogue import Catalogue
from explorer.data.class_maps import carry_over, checked_class_map, plan_class_map, renumber
from explorer.data.class_sets import ClassSet, find_class_sets
from explorer.data.exports import export_to_keep, named_export
from explorer.data.mask_pixels import mask_holds
from explorer.data.names import UNLABELLED, fold, name_of, split_name, split_rank
from explorer.data.origin import Origin
from explorer.data.records import Record
from explorer.data.sample import Sample
from explorer.data.schema import LabelForm, label_field, target_names
from explorer.data.selecting import find_selected
from explorer.data.splitting import SplitRequest, assign_folds, assign_splits, checked_shares
from explorer.runtime.core.schema import Schema


@dataclass(eq=False, repr=False)
class Dataset:
    """What `load` returns. `data[i]` decodes a `Sample`."""

    # Each split's records are next to each other. After `with_splits` they are not in index order.
    records: Sequence[Record]
    schema: Schema  # which targets the samples have, and in what form
    root: Path | None = None
    format: str = "samples"
    classes: list[str] = field(default_factory=list)
    mask_classes: dict[int, str] = field(default_factory=dict)
    splits: list[str] = field(default_factory=list)
    problems: list[Problem] = field(default_factory=list)
    ignore_id: int = 255
    # 0xRRGGBB to id, for masks with the encoding "colour". Other colours become ignore_id.
    mask_colours: Mapping[int, int] = field(default_factory=dict)
    # Relative to the root. An export refuses to run when one of them has changed.
    annotation_files: Sequence[str] = ()
    # The files of masks and other planes, also where they are converted as they are read.
    plane_files: Sequence[str] = ()
    # Set if the records are only the start of a stream: Python that passes all of it as `source`.
    source_hint: str | None = None
    # What loading decided, assumed and left unread, one readable line each.
    notes: list[str] = field(default_factory=list)
    # How the four numbers of `raw_boxes` are read.
    box_format: str = "xyxy"
    # One for each argument of `load` that bears on this data.
    decisions: list[Decision] = field(default_factory=list)
    # Files, and parts of files, that may hold labels and were not read.
    unread: list[str] = field(default_factory=list)
    keypoint_names: list[str] = field(default_factory=list)
    skeleton: list[tuple[int, int]] = field(default_factory=list)  # positions to join by lines
    # Each class's id in the annotation files, or its label if the files have no ids.
    class_ids: list[int | str] = field(default_factory=list)
    origin: Origin = field(default_factory=Origin)
    # An export refuses the data if a file has changed since then.
    loaded_ns: int = field(default_factory=time.time_ns)
    # Where annotation files number the classes differently: each file's `class_ids`.
    class_ids_by_file: Mapping[str, list[int | str]] = field(default_factory=dict)
    parts: Sequence[Dataset] = ()  # the loaded datasets that `join` made this one of

    def __post_init__(self) -> None:
        if len(self.class_ids) != len(self.classes):
            self.class_ids = list(range(len(self.classes)))

    @property
    def has_boxes(self) -> bool:
        return bool(self.schema.columns)

    @property
    def has_masks(self) -> bool:
        return bool(self.schema.of_kind("mask"))

    @property
    def has_corners(self) -> bool:
        return bool(self.schema.of_kind("corners"))

    @property
    def has_object_masks(self) -> bool:
        return bool(self.schema.of_kind("object_masks"))

    @property
    def has_instance_ids(self) -> bool:
        """Whether the ids of the one mask number objects, not classes."""
        return bool(self.schema.fact("has_instance_ids"))

    @property
    def has_label(self) -> bool:
        return self.schema.label is not None

    @property
    def label_form(self) -> LabelForm:
        label = self.schema.label
        if label is None or label.dtype == "int32":
            return "class"
        return "classes" if label.shape else "number"

    @property
    def flag_names(self) -> tuple[str, ...]:
        return tuple(flag.own_name for flag in self.schema.of_kind("flags"))

    @property
    def flip_pairs(self) -> list[tuple[int, int]] | None:
        """None where they are unknown."""
        pairs = self.schema.fact("flip_pairs")
        return None if pairs is None else list(pairs)

    @property
    def value_range(self) -> tuple[float, float] | None:
        return self.schema.fact("value_range")

    def __len__(self) -> int:
        return len(self.records)

    def __getitem__(self, position: int) -> Sample:
        # Imported on use, since loading a dataset does not need TensorFlow.
        from explorer.data.decoding import decode_record

        if not isinstance(position, Integral):
            raise TypeError(f"A position is a whole number, not {position!r}. See data.select().")
        if not -len(self) <= position < len(self):
            raise IndexError(f"There is no sample {position}: the data has {len(self)}.")
        return decode_record(self.records[position], self)

    def __iter__(self) -> Iterator[Sample]:
        return (self[position] for position in range(len(self)))

    def __repr__(self) -> str:
        size = counted(len(self), "image")
        if self.splits:
            sizes = (f"{split} {len(self.split_range(split)):,}" for split in self.splits)
            size += f" ({', '.join(sizes)})"
        wording = {
            "boxes": "boxes",
            "keypoints": counted(len(self.keypoint_names), "keypoint"),
            "corners": "corners",
            "mask": "masks",
            "object_masks": "object masks",
            "label": "labels",
        }
        targets = target_names(self.schema)
        parts = [size, *(words for name, words in wording.items() if name in targets)]
        parts += [name for name in targets if name not in wording]
        if self.value_range:
            parts.append(counted(self.schema.planes[0].channels, "band"))
        if count := len(self.classes) or len(self.mask_classes):
            parts.append(counted(count, "class", "classes"))
        if self.problems:
            parts.append(f"{counted(len(self.problems), 'problem')} (see .problems)")
        return printable(f"<Dataset {self.format}: {', '.join(parts)}>")

    @cached_property
    def _catalogue(self) -> Catalogue:
        return Catalogue.of(self.records)

    @cached_property
    def class_sets(self) -> list[ClassSet]:
        """The classes that each sample has. Where only masks have classes, all masks are read."""
        return find_class_sets(self)

    @cached_property
    def _split_ranges(self) -> dict[str | None, range]:
        ranges, start = {}, 0
        for split, run in groupby(self._catalogue.entry(i).split for i in range(len(self))):
            ranges[split] = range(start, start := start + sum(1 for _ in run))
        return ranges

    def split_range(self, split: str | None) -> range:
        """The positions of one split's records."""
        if split is not None and split not in self._split_ranges:
            split = split_name(split)
        return self._split_ranges.get(split, range(0))

    @cached_property
    def _positions(self) -> dict[str, list[int]]:
        positions: dict[str, list[int]] = {}
        for position in range(len(self)):
            positions.setdefault(self._catalogue.entry(position).name, []).append(position)
        return positions

    @cached_property
    def _positions_by_index(self) -> dict[int, int]:
        return {self._catalogue.entry(at).index: at for at in range(len(self))}

    def position_of_index(self, index: int) -> int | None:
        """Where the sample with this `Sample.index` is. None if it was filtered out."""
        return self._positions_by_index.get(index)

    def position_of(self, problem: Problem) -> int | None:
        """Where a problem's sample is. None if it has none, or that was left or filtered out."""
        named = self._positions.get(problem.sample or problem.file, [])
        frames, chosen = self._catalogue.table.frames, self._catalogue.chosen
        # Two annotation files may each describe an image of that name.
        return min(named, key=lambda i: frames[chosen[i]].file != problem.file, default=None)

    def filter(
        self,
        *,
        classes: str | int | Iterable[str | int] | None = None,
        name: str | None = None,
        split: str | None = None,
    ) -> Dataset:
        """The samples that meet every condition, each with the index that it had.

        classes: names or positions; a box or the whole image must have one of them. A name that
        only masks have works too, but reads every mask. name: a part of the path, or a glob.
        """
        positions: Sequence[int] = range(len(self))
        if split not in (None, "all"):
            positions = self.split_range(str(split))
            if not positions:
                has = f"It has: {', '.join(self.splits)}." if self.splits else "Leave split out."
                raise ExplorerError(f"The data has no split {split!r}. {has}")
        if name is not None and not isinstance(name, str):
            raise ExplorerError(f"name is {name!r}. Give one part of a path, or one glob.")
        if name:
            wanted = fold(name)
            positions = [i for i in positions if _named(self._catalogue.entry(i).name, wanted)]
        if classes is not None:
            classes = [classes] if isinstance(classes, str | int | np.integer) else list(classes)
            positions = self._with_classes(classes, positions)
        given = {"classes": classes, "name": name, "split": split}
        origin = self.origin.then("filter", **{k: v for k, v in given.items() if v is not None})
        return self._with_only(self._catalogue.select(positions), origin)

    def _with_only(self, records: Catalogue, origin: Origin) -> Dataset:
        left = {records.entry(position).split for position in range(len(records))}
        files = {records.table.frames[at].file for at in records.chosen if self.class_ids_by_file}
        own_ids = self.class_ids_by_file.get(files.pop()) if len(files) == 1 else None
        return replace(
            self,
            records=records,
            splits=[split for split in self.splits if split in left],
            class_ids=own_ids or self.class_ids,
            origin=origin,
        )

    @collector_paused()
    def select(self, which: Iterable[str | int] | Callable[[Record], Any]) -> Dataset:
        """The samples with these names or positions, or whose record the function accepts.

        They keep their order, their splits and their indexes.
        """
        self._refuse_stream("Filter")
        positions = find_selected(self._catalogue, self._positions, which)
        if not positions:
            raise ExplorerError(
                f"The selection is empty: it keeps none of {counted(len(self), 'sample')}. Give at "
                "least one name or position, or a function that accepts a record."
            )
        if not callable(which):
            # Names still mean the same samples when the data is loaded again and has grown.
            names = [self._catalogue.entry(at).name for at in positions]
            which = names if len(self._positions) == len(self) else positions
        origin = self.origin.then("select", which=which)
        return self._with_only(self._catalogue.select(positions), origin)

    @collector_paused()
    def with_classes(
        self, mapping: Mapping[str, str | None] | None = None, *, keep: PathLike | None = None
    ) -> Dataset:
        """The data with classes renamed or merged, and those that are mapped to None dropped.

        A dropped class loses its boxes, its pixels are ignored, and an image with it as its one
        label is left out. keep: an earlier export, whose classes keep their labels and mask ids.
        """
        self._refuse_stream("Map the labels of")
        names = checked_class_map({} if mapping is None else mapping, self)
        earlier = None if keep is None else named_export(keep)
        kept = (earlier.classes, earlier.mask_classes) if earlier else ([], {})
        plan = plan_class_map(self, names, *kept)
        if not (records := renumber(self, plan)):
            raise ExplorerError("That would drop every sample. Keep a class that has some.")
        changes = [f"{old} to {new}" if new else f"{old} dropped" for old, new in names.items()]
        notes = [printable(f"Classes changed: {some(changes, 12)}.")] if changes else []
        if left_out := len(self) - len(records):
            notes.append(f"{counted(left_out, 'image')} of a dropped class left out.")
        label = label_field(self.label_form, len(plan.classes)) if self.has_label else None
        origin = self.origin.then("with_classes", mapping=names, **({"keep": keep} if keep else {}))
        return replace(
            self._with_only(records, origin),
            schema=self.schema._replace(label=label),
            classes=plan.classes,
            class_ids=carry_over(self.class_ids, plan),
            class_ids_by_file={f: carry_over(i, plan) for f, i in self.class_ids_by_file.items()},
            mask_classes=plan.mask_classes,
            mask_colours={rgb: plan.mask_ids.get(n, n) for rgb, n in self.mask_colours.items()},
            ignore_id=plan.ignore_id,
            notes=[*self.notes, *notes],
        )

    def _refuse_stream(self, verb: str) -> None:
        if self.source_hint:
            raise ExplorerError(f"This is only a look at a stream. {verb} the stream itself.")

    def _with_classes(self, classes: Sequence[str | int], positions: Sequence[int]) -> list[int]:
        labels: list[int] = []
        mask_ids: list[int] = []
        for wanted in classes:
            if found := [i for i, name in enumerate(self.classes) if wanted in (i, name)]:
                labels += found
            elif found := [i for i, name in self.mask_classes.items() if wanted in (i, name)]:
                mask_ids += found
            else:
                known = some(self.classes or list(self.mask_classes.values()), 12) or "none"
                raise ExplorerError(f"The data has no class {wanted!r}. It has: {known}.")
        holding = self._catalogue.holding(labels)
        in_masks = mask_holds(self, [i for i in positions if not holding[i]], mask_ids)
        return [i for i in positions if holding[i] or i in in_masks]

    @collector_paused()
    def with_splits(
        self,
        val: float = 0.2,
        test: float = 0.0,
        *,
        seed: int = 0,
        stratify: bool = False,
        group: Callable[[str], Hashable] | None = None,
        keep: PathLike | None = None,
    ) -> Dataset:
        """The data with these shares of its training samples set aside. Indexes stay as they are.

        A sample's split depends only on the seed and its name, so it stays as the data grows.
        stratify: gives each class exactly those shares, for which a new sample may move an old one.
        group: a function of a sample's name; samples for which it gives one value stay together.
        keep: an earlier export, whose samples keep their splits.
        """
        shares = checked_shares(val, test, may_be_zero=keep is not None)
        self._refuse_stream("Split")
        earlier = None if keep is None else export_to_keep(keep)
        asked = SplitRequest(shares, seed, stratify, group, earlier)
        pool = self._split_to_divide([name for name, share in shares.items() if share])
        assigned = assign_splits(self._catalogue, pool, self.root, self.classes, asked)
        sizes = Counter(assigned.values())
        note = f"{counted(len(assigned), 'sample')} split with seed {seed}: " + ", ".join(
            f"{name} {sizes[name]:,}" for name in sorted(sizes, key=split_rank)
        )
        if keep is not None:
            note += f". Those that {printable(os.fspath(keep))} has keep their split"
        more = {"test": test, "seed": seed, "stratify": stratify, "group": group, "keep": keep}
        origin = self.origin.then("with_splits", val=val, **{k: v for k, v in more.items() if v})
        return self._divided(self._catalogue.with_splits(assigned), f"{note}.", origin)

    def _divided(self, records: Catalogue, note: str, origin: Origin) -> Dataset:
        """The data with these records, whose splits are new, sorted by split."""
        by_split = defaultdict(list)
        for at in records.chosen:
            by_split[records.entries[at].split].append(at)
        names = sorted(by_split, key=split_rank)
        return replace(
            self,
            records=replace(records, chosen=[at for name in names for at in by_split[name]]),
            splits=[name for name in names if name],
            notes=[*self.notes, note],
            decisions=[each for each in self.decisions if each.argument != "split"],
            origin=origin,
        )

    @collector_paused()
    def folds(
        self,
        count: int = 5,
        *,
        seed: int = 0,
        stratify: bool = False,
        group: Callable[[str], Hashable] | None = None,
    ) -> list[Dataset]:
        """Datasets for cross-validation: each sample is in `val` in exactly one of them.

        The training and validation samples are divided, and a test split stays as it is. The
        other arguments, and the rules, are those of `with_splits`.
        """
        if not isinstance(count, Integral) or count < 2:
            raise ExplorerError(f"count is {brief(count)}. Give a whole number of at least 2.")
        self._refuse_stream("Split")
        splits = (None, "train", "trainval", "val")
        pool = [at for split in splits for at in self.split_range(split)]
        pool = pool or list(self._split_to_divide(["val"]))
        asked = SplitRequest({}, seed, stratify, group, None)
        folds = assign_folds(self._catalogue, pool, self.root, self.classes, count, asked)
        training = dict.fromkeys(pool, "test") | {at: "train" for fold in folds for at in fold}
        records = self._catalogue.with_splits(training)
        more = {"seed": seed, "stratify": stratify, "group": group}
        origin = self.origin.then("folds", count=count, **{k: v for k, v in more.items() if v})
        return [
            self._divided(
                records.with_splits(dict.fromkeys(fold, "val")),
                f"Fold {number + 1} of {count} with seed {seed}: val {len(fold):,}.",
                origin.taking(number),
            )
            for number, fold in enumerate(folds)
        ]

    def _split_to_divide(self, new_splits: Sequence[str]) -> range:
        labelled = [split for split in self._split_ranges if split != UNLABELLED]
        if not labelled:
            raise ExplorerError("The data has no labelled samples to divide.")
        source = next((split for split in ("train", None) if split in labelled), labelled[0])
        if source not in ("train", None) and len(labelled) > 1:
            if not new_splits:
                return range(0)
            raise ExplorerError(
                f"The data has no train split to divide. It has: {', '.join(self.splits)}. "
                "Choose one with data.filter(split=...)."
            )
        for name in new_splits:
            if name in labelled and name != source:
                raise ExplorerError(
                    f"The data has a {name} split already. Pass {name}=0 to keep it, or divide "
                    'data.filter(split="train").'
                )
        return self.split_range(source)

    def raw_boxes(self, position: int) -> np.ndarray:
        """A sample's boxes as they were written: Nx4 float64, with none cleaned or left out.

        Boxes that are only the bounds of a polygon or a mask were never written, and are absent.
        """
        return self._catalogue.table.written(self._catalogue.chosen[position])

    def with_box_format(self, box_format: str) -> Dataset:
        """The same data with its raw boxes read another way. No file is read again."""
        check_choice("box_format", box_format, BOX_FORMATS)
        if self.parts:
            raise ExplorerError(
                "Each of the joined datasets has its own box format. Call with_box_format on the "
                "one that needs it, before the join."
            )
        records = self._catalogue.read_as(box_format)
        stale = {"box_format", *BOX_PROBLEMS}
        others = [problem for problem in self.problems if problem.kind not in stale]
        problems = others + records.cleaned.problems
        origin = self.origin.then("with_box_format", box_format=box_format)
        data = replace(
            self, records=records, problems=problems, box_format=box_format, origin=origin
        )
        for earlier in self.decisions:
            if earlier.argument == "box_format":
                why = f"The boxes are read as {box_format}."
                return with_decision(data, earlier.changed_to(box_format, why))
        return data


def with_decision(data: Dataset, decision: Decision) -> Dataset:
    """The data with this decision and its note, in place of an earlier one on that argument."""
    earlier = [each for each in data.decisions if each.argument == decision.argument]
    decisions = [decision if each in earlier else each for each in data.decisions]
    notes = [note for note in data.notes if note not in map(str, earlier)]
    if decision.noted:
        notes.append(str(decision))
    return replace(
        data,
        decisions=decisions if earlier else [*decisions, decision],
        notes=notes,
    )


def _named(path: str, wanted: str) -> bool:
    path = fold(path)
    if wanted in path:
        return True
    is_glob = "*" in wanted or "?" in wanted
    return is_glob and (fnmatchcase(path, wanted) or fnmatchcase(name_of(path), wanted))
