"""Which of the attributes in a VIA file is the class. The annotator names them all freely."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from explorer.base.decisions import Decision
from explorer.base.problems import LoadError
from explorer.base.wording import brief, some
from explorer.data.names import words
from explorer.readers.files.documents import as_dict
from explorer.readers.files.tables import heading
from explorer.readers.files.text import as_name, is_true
from explorer.readers.formats.csv_layout import NOT_CLASSES, flag_named
from explorer.readers.formats.label_columns import LABEL_HEADINGS
from explorer.readers.raw.raw_samples import Search

_CLASS_HEADINGS = (*LABEL_HEADINGS[:-2], "type", "object", "objects", "name", "names")
_NO_CLASSES = NOT_CLASSES | {"quality", "caption", "text", "transcription", "score", "confidence"}


def _values(value: Any) -> tuple[str, ...]:
    """An attribute's text, or the options that are ticked."""
    if isinstance(value, dict):
        return tuple(as_name(option) for option, is_ticked in value.items() if is_ticked)
    listed = value if isinstance(value, list) else [value]
    return tuple(filter(None, (as_name(each) for each in listed if each is not None)))


def _may_hold_flags(key: str, value: Any) -> bool:
    return isinstance(value, dict) and heading(key) not in _CLASS_HEADINGS


def _names(key: str, value: Any) -> tuple[str, ...]:
    """An attribute's values, without those that are flags."""
    if flag_named(key):
        return ()
    values = _values(value)
    return tuple(v for v in values if not flag_named(v)) if _may_hold_flags(key, value) else values


def flag_states(attributes: Mapping[str, Any]) -> dict[str, bool]:
    """Returns the flags, such as `truncated`: attributes, or options of a checkbox attribute."""
    states = {}
    for key, value in attributes.items():
        if flag := flag_named(key):
            states[flag] = any(is_true(each) or flag_named(each) == flag for each in _values(value))
        elif _may_hold_flags(key, value):
            options = ((flag_named(option), is_ticked) for option, is_ticked in value.items())
            states.update((flag, bool(is_ticked)) for flag, is_ticked in options if flag)
    return states


@dataclass(frozen=True)
class ClassAttribute:
    """The attribute whose value is the class; or several, each of which is named after a class."""

    keys: tuple[str, ...] = ()
    options: Mapping[str, str] = field(default_factory=dict)  # a project's, from id to name

    def names(self, attributes: Mapping[str, Any]) -> tuple[str, ...]:
        if len(self.keys) == 1:
            values = _names(self.keys[0], attributes.get(self.keys[0]))
            return tuple(self.options.get(value, value) for value in values)
        filled = (as_name(key) for key in self.keys if _values(attributes.get(key)))
        return tuple(filled) if self.keys else ("object",)

    def unread(self, attributes: Mapping[str, Any], most: int | None = None) -> Iterator[str]:
        for key, value in attributes.items():
            if key not in self.keys and _names(key, value):
                yield f"attribute {brief(key)}"
        if most and len(self.names(attributes)) > most:
            yield "a region's further classes"


def _likely_keys(counts: Mapping[str, Counter[str]], total: int) -> tuple[list[str], bool]:
    """Returns the attributes that probably hold the class, and whether their name says so."""
    usual = [key for key in counts if 2 * counts[key].total() >= total]
    headings = {heading(key): key for key in usual}
    if usual_key := next((headings[name] for name in _CLASS_HEADINGS if name in headings), None):
        return [usual_key], True
    possible = [key for key in counts if _NO_CLASSES.isdisjoint(words(key))]
    is_one_each = sum(counts[key].total() for key in possible) <= total
    if len(possible) > 1 and is_one_each and all(len(counts[key]) == 1 for key in possible):
        return possible, False
    # An attribute that has another value nearly every time numbers the regions, or is free text.
    possible = [key for key in possible if len(counts[key]) <= max(20, counts[key].total() // 2)]
    possible.sort(key=lambda key: (key not in usual, len(counts[key]) == 1, -counts[key].total()))
    return possible[:1], False


def choose(
    search: Search, file: str, entries: Sequence[Mapping[str, Any]], declared: Any
) -> ClassAttribute:
    """Picks the attribute that holds the class.

    `entries` are the attributes of every region or image, and `declared` describes them.
    """
    counts: dict[str, Counter[str]] = defaultdict(Counter)
    for attributes in entries:
        for key, value in attributes.items():
            if values := _names(key, value):
                counts[key][values[0]] += 1
    given = search.options.label
    keys, is_sure = ([], True) if given is False else _likely_keys(counts, len(entries))
    if isinstance(given, str):
        keys, is_sure = [key for key in counts if heading(key) == heading(given)][:1], True
        if not keys:
            what = f"{file} has no attribute {brief(given)} to take the classes from."
            remedy = f"Give label= one of: {some([*map(brief, counts), False], 12)}."
            raise LoadError(f"{what} {remedy}", [Decision.among("label", given, what, counts)])
    why = "No attribute is taken for the class."
    if keys:
        why = f"The classes are taken from the attribute {some([*map(brief, keys)])}."
    chosen = keys[0] if len(keys) == 1 else None if keys else False
    search.log.decide("label", chosen, why, [*counts, False], noted=bool(counts) and not is_sure)
    options = as_dict(as_dict(as_dict(declared).get(chosen)).get("options"))  # type: ignore[arg-type]
    # An option has an id and a description, which is its name where the id is a number.
    names = {
        as_name(id): as_name(description if id.isdecimal() and description else id)
        for id, description in options.items()
    }
    return ClassAttribute(tuple(keys), names)
