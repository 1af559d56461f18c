"""Matches the targets, classes, keypoints and splits of datasets, or says why they do not fit."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import filterfalse
from typing import NamedTuple

from explorer.base.errors import ExplorerError
from explorer.base.wording import counted, printable, some
from explorer.data.catalogue import Catalogue
from explorer.data.class_maps import (
    BACKGROUND,
    ClassKey,
    Renumbering,
    class_keys,
    class_names,
    free_ignore_id,
    ignored_to,
    is_background,
    named_ids,
)
from explorer.data.dataset import Dataset
from explorer.data.names import UNLABELLED
from explorer.data.schema import further_planes, target_names

_LEAVING_OUT = {
    "mask": "masks=False",
    "keypoints": "keypoints=False",
    "object_masks": "object_masks=False",
}
_WORDS = {"mask": "masks", "label": "labels of whole images", "object_masks": "object masks"}


class Keypoints(NamedTuple):
    names: list[str]
    flip_pairs: list[tuple[int, int]] | None
    skeleton: list[tuple[int, int]]


def title_of(parts: Sequence[Dataset], at: int) -> str:
    root = parts[at].root
    return f"dataset {at + 1}" + (f" ({printable(root.name)})" if root else "")


def _missing_target(name: str, holder: Dataset, has: str, lacks: str) -> ExplorerError:
    planes = {field.own_name: f"{field.kind}=False" for field in further_planes(holder.schema)}
    remedy = "Join datasets that have the same kinds of label."
    if argument := (_LEAVING_OUT | planes).get(name):
        remedy = f"Load {has} with {argument}, or give {lacks} such labels too."
    return ExplorerError(
        f"Cannot join: {has} has {_WORDS.get(name, name)}, and {lacks} has none. Its images would "
        f"pass for labelled ones with nothing in them. {remedy}"
    )


def _forms(data: Dataset) -> Iterator[tuple[str, str]]:
    """Yields each thing that has to be alike in all datasets, in words, and how to change it."""
    for field in (data.schema.planes[0], *further_planes(data.schema)):
        form = f"{counted(field.channels, 'band')} of {field.dtype} in its {field.own_name}"
        zoom = f", at {field.zoom} times the size" if field.zoom > 1 else ""
        yield form + zoom, "Choose the same with bands=, or convert the files of one"
    yield f"the value range {data.value_range or (0, 255)}", "Load both with one value_range="
    yield ("its own values" if data.value_range else "8-bit RGB"), "Load both with one value_range="
    yield f"labels of the form {data.label_form!r}", "Load both with one label_form="
    kind = "objects" if data.has_instance_ids else "classes"
    yield f"masks that number {kind}", "Load both with one mask_kind=, or with masks=False"


def check_same_kinds(parts: Sequence[Dataset]) -> None:
    for at, part in enumerate(parts):
        if part.source_hint:
            raise ExplorerError(
                f"Cannot join: {title_of(parts, at)} is only a look at a stream. Concatenate the "
                "streams themselves."
            )
        for one, other in [(0, at), (at, 0)]:
            for name in target_names(parts[one].schema):
                if name not in target_names(parts[other].schema):
                    titles = title_of(parts, one), title_of(parts, other)
                    raise _missing_target(name, parts[one], *titles)
        forms, first_forms = dict(_forms(part)), dict(_forms(parts[0]))
        if differing := [form for form in forms if form not in first_forms]:
            first = next(form for form in first_forms if form not in forms)
            raise ExplorerError(
                f"Cannot join: {title_of(parts, 0)} has {first}, and {title_of(parts, at)} has "
                f"{differing[0]}. {first_forms[first]}."
            )


def _mask_keys(data: Dataset) -> dict[int, ClassKey]:
    names = named_ids(data.mask_classes, data.ignore_id)
    # Tools write "background", "_background_" or "__background__" for id 0.
    plain = (BACKGROUND if not id_ and is_background(name) else name for id_, name in names.items())
    return dict(zip(names, class_keys(plain), strict=True))


def match_classes(parts: Sequence[Dataset]) -> list[Renumbering]:
    """Classes come in order of first appearance. A mask id stays unless another class has it."""
    labels: dict[ClassKey, int] = {}
    ids: dict[ClassKey, int] = {}
    mask_classes: dict[int, str] = {}
    for part in parts:
        for key in class_keys(part.classes):
            labels.setdefault(key, len(labels))
        for own, key in _mask_keys(part).items():
            if key not in ids:
                ids[key] = max(mask_classes) + 1 if own in mask_classes else own
                mask_classes[ids[key]] = part.mask_classes[own]
    ignore_id = parts[0].ignore_id
    is_binary = len(ids) <= 2 and not any(part.ignore_id for part in parts)
    if not is_binary and (not ignore_id or ignore_id in mask_classes):
        ignore_id = free_ignore_id(mask_classes)
    classes, mask_classes = [name for name, _ in labels], dict(sorted(mask_classes.items()))

    def plan(part: Dataset) -> Renumbering:
        moves = ignored_to(part, ignore_id)
        if not part.has_instance_ids:
            # An id that the dataset has no name for must not pass for a class of another.
            unnamed = {id_: ignore_id for id_, name in mask_classes.items() if name != str(id_)}
            moves = unnamed | moves | {own: ids[key] for own, key in _mask_keys(part).items()}
        new_labels = [labels[key] for key in class_keys(part.classes)]
        return Renumbering(classes, new_labels, mask_classes, moves, ignore_id)

    return list(map(plan, parts))


def describe_unmatched_classes(parts: Sequence[Dataset]) -> Iterator[str]:
    """Says which names are spelt in two ways, and which classes a dataset does not label."""
    spellings: dict[str, dict[str, int]] = defaultdict(dict)
    for at, part in enumerate(parts):
        for name in filterfalse(is_background, class_names(part)):
            spellings[re.sub(r"[\s_-]", "", name.casefold())].setdefault(name, at)
    alike = [names for names in spellings.values() if len(set(names.values())) > 1]
    if pairs := [" and ".join(map(repr, names)) for names in alike]:
        yield f"As joined, {some(pairs, 5, '; ')} are different classes. with_classes merges them."

    def labelled(data: Dataset) -> list[str]:
        # An image with one class is of no other, so nothing is missing there.
        names = list(data.classes) if data.has_boxes or data.label_form == "classes" else []
        in_masks = [] if data.has_instance_ids else [name for name, _ in _mask_keys(data).values()]
        return [name for name in [*names, *in_masks] if not is_background(name)]

    everywhere = dict.fromkeys(name for part in parts for name in labelled(part))
    gaps = []
    for at, part in enumerate(parts):
        own = set(labelled(part))
        if missing := [name for name in everywhere if name not in own]:
            count = counted(len(missing), "class", "classes")
            gaps.append(f"{title_of(parts, at)} has no labels for {count}: {some(missing)}")
    if gaps:
        yield printable(
            f"As joined, {'; '.join(gaps)}. Where an image shows such a class, a model learns it "
            "as background. If yours may, merge or drop the class (with_classes), or label it."
        )


def match_keypoints(parts: Sequence[Dataset]) -> Keypoints:
    names = list(dict.fromkeys(name for part in parts for name in part.keypoint_names))
    for at, part in enumerate(parts):
        own = part.keypoint_names
        is_unnamed = all(map(str.isdecimal, own)) or len(set(own)) < len(own)
        if is_unnamed and any(other.keypoint_names != own for other in parts):
            raise ExplorerError(
                f"Cannot join: the keypoints of {title_of(parts, at)} are {some(own)}, so they "
                "cannot be matched with the others' by name. Name each in its annotations, or "
                "load both with keypoints=False."
            )
    if all(part.keypoint_names == parts[0].keypoint_names for part in parts):
        names = parts[0].keypoint_names
    mirrors: dict[int, set[int]] = defaultdict(set)
    known, skeleton = set[int](), []
    for part in parts:
        slots = keypoint_slots(part, names)
        skeleton += [(slots[a], slots[b]) for a, b in part.skeleton]
        known.update(slots if part.flip_pairs is not None else ())
        for a, b in part.flip_pairs or ():
            mirrors[slots[a]].add(slots[b])
            mirrors[slots[b]].add(slots[a])
    for slot, others in mirrors.items():
        if len(others) > 1:
            raise ExplorerError(
                f"Cannot join: a mirror exchanges the keypoint {names[slot]!r} with "
                f"{some([repr(names[one]) for one in sorted(others)], between=' or ')}, depending "
                "on the dataset. Load them with flip_pairs= that agree."
            )
    pairs = sorted((slot, other) for slot, (other,) in mirrors.items() if slot < other)
    return Keypoints(names, pairs if len(known) == len(names) else None, [*dict.fromkeys(skeleton)])


def keypoint_slots(part: Dataset, names: list[str]) -> list[int]:
    own = part.keypoint_names
    return list(range(len(own))) if own == names else list(map(names.index, own))


def _has_hidden_labels(data: Dataset, split: str | None) -> bool:
    """Whether a whole split came without labels, as a competition's test split does."""
    records = Catalogue.of(data.records)
    # Outside a test split, an image without boxes is background.
    if not (split == "test" if data.has_boxes else data.has_label or data.has_masks):
        return False
    return not any(
        (entry := records.entry(at)).label is not None or entry.mask or len(records.box_labels(at))
        for at in data.split_range(split)
    )


def match_splits(parts: Sequence[Dataset]) -> list[dict[str | None, str | None]]:
    """Returns, for each dataset, the name that each of its splits has after the join."""
    own = [[*part.splits, *([None] if part.split_range(None) else [])] for part in parts]
    found = {split for splits in own for split in splits} - {UNLABELLED}
    # Only one split trains by default, so the others that are meant for training go into it.
    training = {None, "train", "trainval"} if len(found) > 1 and found & {None, "train"} else ()

    def joined(part: Dataset, split: str | None) -> str | None:
        if sum(split in splits for splits in own) > 1 and _has_hidden_labels(part, split):
            return UNLABELLED
        return "train" if split in training else split

    return [
        {split: joined(part, split) for split in splits}
        for part, splits in zip(parts, own, strict=True)
    ]
