"""Assigns samples to splits, so that they stay there as the data grows.

Samples that must stay together form a group. A hash of the seed and the group's name gives it a
rank from 0 to 1. Validation takes the lowest ranks and test the highest, so that changing one share
leaves the other split alone. Folds cut the ranks into equal parts.
"""

from __future__ import annotations

import hashlib
import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real
from pathlib import Path
from typing import NamedTuple

from explorer.base.errors import ExplorerError
from explorer.base.wording import brief, counted
from explorer.data.catalogue import Catalogue
from explorer.data.copies import digest_image, find_copies
from explorer.data.exports import SCORED_SPLITS, Export, HistoryError, original_name, without_number


class SplitRequest(NamedTuple):
    """The arguments of `Dataset.with_splits`."""

    shares: Mapping[str, float]  # of "val" and "test"
    seed: int
    stratify: bool
    group: Callable[[str], Hashable] | None
    keep: Export | None


@dataclass(slots=True)
class Group:
    positions: list[int]
    rank: float
    split: str | None = None


def checked_shares(val: float, test: float, may_be_zero: bool) -> dict[str, float]:
    shares = {"val": val, "test": test}
    for name, share in shares.items():
        if not isinstance(share, Real) or not 0 <= share < 1:
            raise ExplorerError(f"{name} is {brief(share)}. Give a share from 0 to 1, such as 0.2.")
    if val + test >= 1 or not (val + test or may_be_zero):
        raise ExplorerError(f"val and test add up to {val + test:g}. Give a sum between 0 and 1.")
    return shares


def hash_to_rank(seed: int, name: str) -> float:
    digest = hashlib.sha256(f"{seed} {name}".encode("utf-8", "replace")).digest()
    return int.from_bytes(digest[:6], "big") / 2**48


def assign_splits(
    records: Catalogue, pool: range, root: Path | None, classes: Sequence[str], asked: SplitRequest
) -> dict[int, str]:
    """Returns the split of each position in `pool`.

    A sample outside `pool` is included if it has to move, because the kept export trained on it.
    """
    entries = [records.entry(at) for at in range(len(records))]
    copies = find_copies(entries, root)
    groups = _form_groups({at: entries[at].name for at in pool}, copies, asked)

    # A copy in an existing val or test split, or the kept export, settles a split before the hash.
    settled: dict[int, str] = {}
    for same in copies:
        for split in SCORED_SPLITS:
            if any(at not in pool and entries[at].split == split for at in same):
                settled |= dict.fromkeys(same, split)
    splits: dict[int, str] = {}
    for at, entry in enumerate(entries) if asked.keep else ():
        member = asked.keep and asked.keep.find(entry.name, digest_image(entry, root))
        if member and member.trains:
            settled[at] = "train"
            if entry.split in SCORED_SPLITS and at not in pool:
                splits[at] = "train"
        elif member and member.split in SCORED_SPLITS:
            settled[at] = member.split
    for group in groups if settled else ():
        # Training comes first, since what has trained must never be scored.
        found = {settled.get(at) for at in group.positions}
        group.split = next((name for name in ("train", *SCORED_SPLITS) if name in found), None)

    free = [group for group in groups if group.split is None]
    if asked.stratify:
        for stratum, members in _strata(groups, records, classes).items():
            _assign_exact_shares(members, stratum, asked)
    else:
        for group in free:
            is_val, is_test = (
                group.rank < asked.shares["val"],
                1 - group.rank <= asked.shares["test"],
            )
            group.split = "val" if is_val else "test" if is_test else "train"
    if groups:
        _fill_empty_splits(groups, free, asked)
    return splits | {at: str(group.split) for group in groups for at in group.positions}


def assign_folds(
    records: Catalogue,
    pool: Sequence[int],
    root: Path | None,
    classes: Sequence[str],
    count: int,
    asked: SplitRequest,
) -> list[list[int]]:
    """Returns the positions that each fold scores.

    A group with a copy in a test split outside `pool` is in no fold.
    """
    entries = [records.entry(at) for at in range(len(records))]
    copies, names = find_copies(entries, root), {at: entries[at].name for at in pool}
    tested = {
        at
        for same in copies
        if any(other not in names and entries[other].split == "test" for other in same)
        for at in same
    }
    groups = [one for one in _form_groups(names, copies, asked) if tested.isdisjoint(one.positions)]
    if len(groups) < count:
        raise ExplorerError(
            f"There are {count:,} folds for {counted(len(groups), 'group')} of "
            f"{counted(len(pool), 'sample')}, and each fold needs a group of its own. Copies of "
            "a file count as one. Ask for fewer folds, or make smaller groups."
        )
    groups.sort(key=lambda group: group.rank)
    folds: list[list[Group]] = [[] for _ in range(count)]
    if asked.stratify:
        for stratum, members in _strata(groups, records, classes).items():
            # The hash spreads small strata over the folds, which would all start in the first.
            shift = hash_to_rank(asked.seed, repr(stratum))
            for place, group in enumerate(members):
                folds[int((place + shift) / len(members) * count)].append(group)
    else:
        for group in groups:
            folds[int(group.rank * count)].append(group)
    for fold in folds:
        if not fold:
            fold.append(next(other for other in folds if len(other) > 1).pop(0))
    return [sorted(at for group in fold for at in group.positions) for fold in folds]


def _group_name(name: str, group: Callable[[str], Hashable]) -> Hashable:
    try:
        hash(value := group(name))
    except Exception as error:
        raise ExplorerError(
            f"group failed on {name!r} ({error!r}). Give a function from a sample's name to its "
            "group, such as lambda name: name.split('_')[0]."
        ) from error
    return value


def _form_groups(
    names: Mapping[int, str], copies: Iterable[Sequence[int]], asked: SplitRequest
) -> list[Group]:
    """Joins the user's groups, the variants of one image, and the copies of one file."""
    keys: dict[int, Hashable] = {at: original_name(name) for at, name in names.items()}
    linked = [[at for at in same if at in names] for same in copies]
    if asked.group is not None:
        linked += _positions_by_key(keys).values()
        keys = {at: _group_name(name, asked.group) for at, name in names.items()}
    leaders: dict[Hashable, Hashable] = {}

    def leader(key: Hashable) -> Hashable:
        while key in leaders:
            key = leaders[key]
        return key

    for positions in linked:
        # The shortest name leads, since a later copy is usually called "a (1).jpg" or the like.
        joined = sorted({leader(keys[at]) for at in positions}, key=lambda k: (len(str(k)), str(k)))
        leaders |= dict.fromkeys(joined[1:], joined[0])
    members = _positions_by_key({at: leader(key) for at, key in keys.items()} if leaders else keys)
    return [
        Group(positions, hash_to_rank(asked.seed, without_number(str(key))))
        for key, positions in members.items()
    ]


def _positions_by_key(keys: Mapping[int, Hashable]) -> dict[Hashable, list[int]]:
    positions = defaultdict(list)
    for at, key in keys.items():
        positions[key].append(at)
    return positions


def _strata(
    groups: Iterable[Group], records: Catalogue, classes: Sequence[str]
) -> dict[tuple[str, ...], list[Group]]:
    strata = defaultdict(list)
    for group in groups:
        strata[_stratum(group, records, classes)].append(group)
    return strata


def _stratum(group: Group, records: Catalogue, classes: Sequence[str]) -> tuple[str, ...]:
    """Returns the group's classes, or a bin of its numeric label. No other sample affects it."""
    labels: set[int] = set()
    numbers = []
    for at in group.positions:
        entry = records.entry(at)
        labels.update(entry.classes, records.box_labels(at).tolist())
        if isinstance(entry.label, float):
            numbers.append(entry.label)
    if numbers and (mean := sum(numbers) / len(numbers)):
        return ("+" if mean > 0 else "-", str(math.floor(4 * math.log2(abs(mean)))))
    return tuple(sorted(classes[label] for label in labels))


def _assign_exact_shares(
    groups: list[Group], stratum: tuple[str, ...], asked: SplitRequest
) -> None:
    free = sorted((group for group in groups if group.split is None), key=lambda group: group.rank)
    is_only_example = len(groups) == len(stratum) == 1
    for name, order in {} if is_only_example else {"val": free, "test": free[::-1]}.items():
        exact = asked.shares[name] * len(groups)
        # Small strata would all round down to 0, so they are rounded up or down by a hash.
        half = 0.5 if exact >= 1 else hash_to_rank(asked.seed, repr((name, stratum)))
        wanted = math.floor(exact + half + 1e-9) - sum(group.split == name for group in groups)
        for group in [group for group in order if group.split is None][: max(wanted, 0)]:
            group.split = name
    for group in free:
        group.split = group.split or "train"


def _fill_empty_splits(groups: list[Group], free: list[Group], asked: SplitRequest) -> None:
    """Gives each empty split one group: the lowest in rank that another split can spare."""
    for name in [*(name for name, share in asked.shares.items() if share), "train"]:
        if any(group.split == name for group in groups):
            continue
        sizes = {split: sum(g.split == split for g in groups) for split in {g.split for g in free}}
        if not (spare := [group for group in free if sizes[group.split] > 1]):
            raise _empty_split(name, groups, len(free), asked)
        min(spare, key=lambda group: (group.split != "train", group.rank)).split = name


def _empty_split(name: str, groups: list[Group], free: int, asked: SplitRequest) -> ExplorerError:
    count = sum(len(group.positions) for group in groups)
    if asked.keep is not None and free < len(groups):
        return HistoryError(
            f"The {name} split would be empty, since {asked.keep.index} has settled where these "
            "samples go. Add data; or leave keep out, export with afresh=True and train anew."
        )
    if count == len(groups):
        return ExplorerError(
            f"The {name} split would be empty: there are too few samples ({count}). Add data."
        )
    return ExplorerError(
        f"The {name} split would be empty: there are {counted(count, 'sample')} in "
        f"{counted(len(groups), 'group')}, and a group, or the copies of a file, stay together. "
        "Add data, or make smaller groups."
    )
