"""Decodes a whole dataset and says what is wrong with it."""

from __future__ import annotations

import hashlib
import json
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np
from tqdm import tqdm

from explorer.base.decisions import Decision
from explorer.base.errors import ExplorerError, ExplorerWarning
from explorer.base.problems import FileError, Problem
from explorer.base.wording import counted, printable
from explorer.data.catalogue import Catalogue
from explorer.data.dataset import Dataset
from explorer.data.records import Record
from explorer.readers.loading import load

SCHEMA_VERSION = 1
_SHOWN_PER_KIND = 3


@dataclass(frozen=True)
class CheckResult:
    """`str()` gives a short summary, `to_json()` everything."""

    format: str
    images: int
    decoded: int
    boxes: int
    masks: int
    splits: dict[str, int]
    classes: list[str]
    mask_classes: dict[int, str]
    notes: list[str]
    problems: list[Problem]
    unread: list[str] = field(default_factory=list)
    decisions: list[Decision] = field(default_factory=list)

    @property
    def ok(self) -> bool:
        return not self.problems

    def to_json(self) -> str:
        report = {
            "schema_version": SCHEMA_VERSION,
            "ok": self.ok,
            **asdict(replace(self, decisions=[])),
        }
        for problem in report["problems"]:
            del problem["sample"]  # a problem has exactly the five fields of version 1
        del report["decisions"]  # the notes say them
        return json.dumps(report, indent=2)

    def __str__(self) -> str:
        counts = [
            counted(self.images, "image"),
            counted(self.boxes, "box", "boxes"),
            counted(self.masks, "mask"),
        ]
        counts.append(counted(len(self.classes or self.mask_classes), "class", "classes"))
        lines = [f"{self.format}: {', '.join(counts)}"]
        if self.splits:
            lines.append("Splits: " + ", ".join(f"{k} {n:,}" for k, n in self.splits.items()))
        lines += [f"Note: {note}" for note in self.notes]
        verdict = "No problems." if self.ok else f"{counted(len(self.problems), 'problem')}:"
        if self.ok and self.unread:
            verdict = "What was read is sound, but labels may be in what was not read."
        lines.append(f"Decoded {self.decoded:,} of {self.images:,}. {verdict}")
        for kind, count in Counter(problem.kind for problem in self.problems).most_common():
            examples = [problem for problem in self.problems if problem.kind == kind]
            lines.append(f"  {kind}: {count:,}")
            lines += [f"    {problem}" for problem in examples[:_SHOWN_PER_KIND]]
            if count > _SHOWN_PER_KIND:
                lines.append(f"    and {count - _SHOWN_PER_KIND:,} more (--json lists them all)")
        return "\n".join(map(printable, lines))

    __repr__ = __str__


def _inspect(records: Catalogue, position: int) -> Iterator[Problem]:
    entry = records.entry(position)
    for inspection in entry.inspections:
        try:
            yield from (replace(problem, sample=entry.name) for problem in inspection())
        except FileError as error:
            yield Problem(
                "undecodable", error.file, error.row, error.what, "may be read wrongly", entry.name
            )


def _leak(image: np.ndarray, entry: Record, seen: dict[bytes, Record]) -> Iterator[Problem]:
    """Compares decoded pixels, so that a copy is found under another name or with other tags."""
    digest = hashlib.sha1(np.ascontiguousarray(image).data, usedforsecurity=False).digest()
    first = seen.setdefault(digest + str(image.shape).encode(), entry)
    if first.split and entry.split and first.split != entry.split:
        what = f"is in {entry.split}, and the same picture as {first.name} in {first.split}"
        yield Problem("split_leak", entry.name, None, what, "kept in both", entry.name)


def check(data: Dataset, *, progress: bool = True) -> CheckResult:
    """Decodes every sample as training would, and adds what that finds to loading's problems."""
    records = Catalogue.of(data.records)
    found: list[Problem] = []
    seen: dict[bytes, Record] = {}
    decoded = 0
    for position in tqdm(range(len(data)), "Decoding", disable=not progress, leave=False, unit=""):
        try:
            sample = data[position]
        except ExplorerError as error:
            what = error.what if isinstance(error, FileError) else str(error).partition(". Re")[0]
            name = records.entry(position).name
            file = error.file if isinstance(error, FileError) else name
            found.append(
                Problem("undecodable", file, None, what, "it would stop a training run", name)
            )
            continue
        decoded += 1
        found += _inspect(records, position)
        if len(data.splits) > 1:
            found += _leak(sample.image, records.entry(position), seen)
    known = set(data.problems)
    return CheckResult(
        format=data.format,
        images=len(data),
        decoded=decoded,
        boxes=sum(len(record.boxes) for record in records),
        masks=sum(record.mask is not None for record in records),
        splits={split: len(data.split_range(split)) for split in data.splits},
        classes=data.classes,
        mask_classes=data.mask_classes,
        notes=data.notes,
        problems=data.problems + [problem for problem in found if problem not in known],
        unread=data.unread,
        decisions=data.decisions,
    )


def run(source: str, as_json: bool, **load_options: Any) -> int:
    """The `check` command. Gives 1 where there are problems; wrong input raises."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ExplorerWarning)  # the report says the same
        data = load(source, **load_options)
    result = check(data)
    encoding = sys.stdout.encoding or "utf-8"
    report = result.to_json() if as_json else str(result)
    print(report.encode(encoding, "backslashreplace").decode(encoding))
    return 0 if result.ok else 1
