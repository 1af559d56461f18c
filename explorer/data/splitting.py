"""Deals samples out to splits: the same way for one seed, on any computer."""

from __future__ import annotations

import hashlib
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Mapping, Sequence
from numbers import Real

from explorer.base.errors import ExplorerError
from explorer.base.wording import brief, counted
from explorer.data.records import Record


def checked_shares(val: float, test: float) -> dict[str, float]:
    shares = {"val": val, "test": test}
    for name, share in shares.items():
        if not isinstance(share, Real) or not 0 <= share < 1:
            raise ExplorerError(f"{name} is {brief(share)}. Give a share from 0 to 1, such as 0.2.")
    if not 0 < val + test < 1:
        raise ExplorerError(f"val and test add up to {val + test:g}. Give a sum between 0 and 1.")
    return {"train": 1 - val - test, **{name: share for name, share in shares.items() if share}}


def _groups(records: Sequence[Record], group: Callable[[str], Hashable] | None) -> list[list[int]]:
    members: dict[Hashable, list[int]] = defaultdict(list)
    for at, record in enumerate(records):
        try:
            members[group(record.name) if group else at].append(at)
        except Exception as error:
            raise ExplorerError(
                f"group failed on {record.name!r} ({error!r}). Give a function from a sample's "
                "name to its group, such as lambda name: name.split('_')[0]."
            ) from error
    return list(members.values())


def _strata(records: Sequence[Record], groups: Sequence[list[int]]) -> list[tuple[int, float]]:
    """Each group's rarest class, with its count first; or its mean number, by tenths of all."""
    classes: list[set[int]] = []
    numbers = []
    for group in groups:
        members = [records[at] for at in group]
        found = {label for record in members for label in record.labels.tolist()}
        for label in (record.label for record in members):
            found.update(label if isinstance(label, tuple) else [label] * isinstance(label, int))
        classes.append(found)
        own = [record.label for record in members if isinstance(record.label, float)]
        numbers.append(sum(own) / len(own) if own else 0.0)
    if any(numbers):
        ranks = {number: rank for rank, number in enumerate(sorted(numbers))}
        return [(2, ranks[number] // max(10, len(groups) // 10)) for number in numbers]
    counts = Counter(label for found in classes for label in found)
    none = (len(groups) + 1, -1)
    return [min(((counts[c], c) for c in found), default=none) for found in classes]


def deal(
    records: Sequence[Record],
    shares: Mapping[str, float],
    seed: int,
    stratify: bool,
    group: Callable[[str], Hashable] | None,
) -> list[str]:
    """Each record's split. Class by class, a group goes to the split that is furthest behind."""
    groups = _groups(records, group)
    strata = _strata(records, groups) if stratify else [(2, 0.0)] * len(groups)
    # A class with a single example is trained on, unless too little would then be left to deal.
    keeps_singles = 2 * sum(count == 1 for count, _ in strata) < shares["train"] * len(groups)
    order = []
    for members, stratum in zip(groups, strata, strict=True):
        name = min(records[at].name for at in members)
        lot = hashlib.sha256(f"{seed} {name}".encode("utf-8", "replace")).digest()
        order.append(((1, 0.0) if stratum[0] == 1 else stratum, lot, members))
    splits, sizes, dealt = [""] * len(records), dict.fromkeys(shares, 0), 0
    for (count, _), _, members in sorted(order):
        dealt += len(members)
        split = max(shares, key=lambda name: round(shares[name] * dealt - sizes[name], 6))
        split = "train" if count == 1 and keeps_singles else split
        sizes[split] += len(members)
        for at in members:
            splits[at] = split
    for name, size in sizes.items():
        if not size:
            within = f" in {counted(len(groups), 'group')}" if group else ""
            raise ExplorerError(
                f"The {name} split would be empty: it is {shares[name]:g} of "
                f"{counted(len(records), 'sample')}{within}. Give it a larger share, or add data."
            )
    return splits
