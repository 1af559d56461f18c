"""The tasks in Label Studio's JSON and JSON-MIN, in one form: an image and its results."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Container, Iterator, Sequence
from typing import Any, NamedTuple

from explorer.base.problems import FileError, Log
from explorer.base.wording import brief, some
from explorer.data.names import suffix_of
from explorer.readers.files.documents import as_dict, dicts_in, read_json
from explorer.readers.files.text import is_true
from explorer.readers.files.tree import IMAGE_SUFFIXES
from explorer.readers.raw.raw_samples import Search

SHAPE_KINDS = ("rectangle", "polygon", "ellipse", "keypoint", "brush")
_OF_ANNOTATION = ("annotator", "annotation_id", "lead_time")
_BOOKKEEPING = ("id", *_OF_ANNOTATION, "created_at", "updated_at", "agreement", "state", "history")
_MOST_RARE_CHOICES = 50

Entry = dict[str, Any]


class Task(NamedTuple):
    file: str
    row: int
    id: int | str | None
    image: str
    results: list[Entry] | None  # None where nobody has annotated it


def _images(data: Entry) -> dict[str, str]:
    """The paths in a task's data by their keys, without the server's part of a URL."""
    texts = {key: value for key, value in data.items() if isinstance(value, str)}
    paths = {key: re.sub(r"^.*\?d=|\?.*$", "", text) for key, text in texts.items()}
    return {key: path for key, path in paths.items() if suffix_of(path) in IMAGE_SUFFIXES}


def _full_results(task: Entry, file: str, log: Log) -> list[Entry] | None:
    """Returns the results of a task's ground truth, or else of its last annotation."""
    log.pass_over(file, [key for key in ("predictions", "drafts") if task.get(key)])
    listed = dicts_in(task.get("annotations") or task.get("completions"))
    listed = [each for each in listed if not is_true(each.get("was_cancelled"))]
    listed.sort(key=lambda each: is_true(each.get("ground_truth")))
    if len(listed) > 1:
        log.pass_over(file, ["a task's earlier annotations"])
    if not listed:
        return None
    return [{**r, "value": as_dict(r.get("value"))} for r in dicts_in(listed[-1].get("result"))]


def _choice_controls(rows: Sequence[Entry]) -> set[str]:
    """The keys of JSON-MIN whose text is a choice, and not free text or a part of the task."""
    values, of_tasks = defaultdict(list), set()
    for row in rows:
        keys, images = list(row), _images(row)
        # A row has the task's data, then its id, and then the results.
        start = keys.index("id") if "id" in keys else 0
        if images.keys() & set(keys[:start]):
            of_tasks.update(keys[:start])
        for key in row.keys() - {*_BOOKKEEPING, *images}:
            if isinstance(row[key], str) and row[key]:
                values[key].append(row[key])
    of_tasks -= {"choice", "choices"}
    return {
        key
        for key, texts in values.items()
        if key not in of_tasks and len(set(texts)) <= max(_MOST_RARE_CHOICES, len(texts) // 2)
    }


def _short_results(row: Entry, choices: Container[str]) -> Iterator[Entry]:
    """Makes results of a JSON-MIN row, which has only values, under their controls' names."""
    for key, listed in row.items():
        for value in dicts_in(listed):
            kind = next((k for k in value if k.removesuffix("labels") in SHAPE_KINDS), key)
            kind = "taxonomy" if "taxonomy" in value else kind
            yield {**value, "type": kind, "from_name": key, "value": value}
        if "choices" in as_dict(listed):
            yield {"type": "choices", "from_name": key, "value": listed}
        elif isinstance(listed, str) and listed and key in choices:
            yield {"type": "choices", "from_name": key, "value": {"choices": [listed]}}


def _by_image(
    images: dict[str, str], results: list[Entry] | None, targets: set[str], file: str
) -> dict[str, list[Entry] | None]:
    """Sorts results by the image that their to_name names. `targets` are all to_name values."""
    keys = {target: _key_named(target, images) for target in sorted(targets)}
    if len(images) == 1 or not targets or list(keys.values()) == [None]:
        return {next(iter(images.values())): results}
    if None in keys.values():
        what = (
            f"has results for {some([*map(brief, keys)])}, and images {some([*map(brief, images)])}"
        )
        raise FileError(file, what, "Give each <Image> tag the name of its field in the data.")
    return {
        path: results and [r for r in results if keys.get(str(r.get("to_name"))) == key]
        for key, path in images.items()
        if key in keys.values()
    }


def _key_named(target: str, images: dict[str, str]) -> str | None:
    """The field that an <Image> tag shows: that of its name, or else that with its number."""
    if target in images:
        return target
    number = re.findall(r"\d+", target)
    fitting = [key for key in images if number and re.findall(r"\d+", key) == number]
    return fitting[0] if len(fitting) == 1 else None


def read_tasks(search: Search, file: str) -> list[Task]:
    document, log = read_json(search.texts, file), search.log
    entries = [document] if "data" in as_dict(document) else document
    if not dicts_in(entries):
        raise FileError(file, "is not a list of tasks", "Export it as JSON.")
    choices = _choice_controls([e for e in dicts_in(entries) if not as_dict(e.get("data"))])
    # JSON-MIN has a row for each annotation of a task, of which the last one counts.
    latest: dict[object, tuple[int, Any, dict[str, str], list[Entry] | None]] = {}
    for row, entry in enumerate(map(as_dict, entries), 1):
        data = as_dict(entry.get("data"))
        id = entry["id"] if isinstance(entry.get("id"), int | str) else None
        if not (images := _images(data or entry)):
            log.add("bad_row", file, "a task names no image", "left out", row)
            continue
        results = _full_results(entry, file, log) if data else list(_short_results(entry, choices))
        if not (data or results or any(entry.get(key) for key in _OF_ANNOTATION)):
            results = None
        key = row if data or id is None else (id, *images.values())
        if key in latest:
            log.pass_over(file, ["a task's earlier annotations"])
        if key not in latest or results is not None:
            latest[key] = (row, id, images, results)
    named = (result.get("to_name") for *_, results in latest.values() for result in results or ())
    targets = {name for name in named if isinstance(name, str)}
    return [
        Task(file, row, id, image, own)
        for row, id, images, results in latest.values()
        for image, own in _by_image(images, results, targets, file).items()
    ]
