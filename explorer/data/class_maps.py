"""Gives classes other names and numbers, in labels, boxes and masks. No file is read for it."""

from __future__ import annotations

import difflib
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from typing import Any, NamedTuple

from explorer.base.errors import ExplorerError
from explorer.base.wording import brief, some
from explorer.data.catalogue import Catalogue
from explorer.data.records import Encoded, Label, Recoding, Record, Store

BACKGROUND = "background"
# A name, and how many classes before it have that name too, as "crane" does in ImageNet.
ClassKey = tuple[str, int]


class Renumbering(NamedTuple):
    """The new classes, and where each old one goes."""

    classes: list[str]
    labels: Sequence[int | None]  # by old label; None drops the class
    mask_classes: dict[int, str]
    mask_ids: Mapping[int, int]  # by old id; an id that is not listed stays
    ignore_id: int


def class_keys(names: Iterable[str]) -> list[ClassKey]:
    seen, keys = Counter[str](), []
    for name in names:
        keys.append((name, seen[name]))
        seen[name] += 1
    return keys


def is_background(name: str) -> bool:
    return name.strip("_").lower() == BACKGROUND


def named_ids(mask_classes: Mapping[int, str], ignore_id: int) -> dict[int, str]:
    """The mask's classes. In a binary mask the ignore id, 0, is a class too."""
    return {id_: name for id_, name in sorted(mask_classes.items()) if id_ != ignore_id or not id_}


def class_names(data: Store) -> list[str]:
    """The names of all classes, of labels and boxes and then of masks, each once."""
    in_masks = {} if data.schema.fact("has_instance_ids") else data.mask_classes
    return list(dict.fromkeys([*data.classes, *named_ids(in_masks, data.ignore_id).values()]))


def free_ignore_id(ids: Iterable[int]) -> int:
    return -1 if 255 in ids else 255


def ignored_to(data: Store, ignore_id: int) -> dict[int, int]:
    """The entry of `Renumbering.mask_ids` that keeps ignored pixels ignored."""
    return {data.ignore_id: ignore_id} if data.ignore_id else {}


def checked_class_map(mapping: Any, data: Store) -> dict[str, str | None]:
    """Returns the user's map with a name in place of each label or mask id."""
    if not isinstance(mapping, Mapping):
        raise ExplorerError(
            f"with_classes got {brief(mapping)}. Give a dict from old names to new ones, such as "
            '{"car": "vehicle", "sky": None}.'
        )
    numbered, known = dict(enumerate(data.classes)) or data.mask_classes, class_names(data)

    def name_of(old: Any) -> str:
        name = numbered.get(int(old)) if isinstance(old, Integral) else old
        if name not in known:
            close = difflib.get_close_matches(str(old).lower(), known, 1)
            hint = (
                f"Did you mean {close[0]!r}?" if close else f"It has: {some(known, 12) or 'none'}."
            )
            raise ExplorerError(f"The data has no class {brief(old)}. {hint}")
        return str(name)

    def new_name(old: Any, new: Any) -> str | None:
        if isinstance(new, Integral) and not isinstance(new, bool):
            return name_of(new)
        if new is not None and not (isinstance(new, str) and new.strip()):
            raise ExplorerError(
                f"The class {brief(old)} is mapped to {brief(new)}. Give its new name, or None to "
                "drop it."
            )
        return new and str(new)

    return {name_of(old): new_name(old, new) for old, new in mapping.items()}


def _mapped_keys(names: Iterable[str], mapping: Mapping[str, str | None]) -> list[ClassKey | None]:
    def mapped(key: ClassKey) -> ClassKey | None:
        if key[0] not in mapping:
            return key
        return None if (new := mapping[key[0]]) is None else (new, 0)

    return list(map(mapped, class_keys(names)))


def _plan_mask_ids(
    data: Store, mapping: Mapping[str, str | None], kept: Mapping[int, str]
) -> tuple[dict[int, str], dict[int, int], int]:
    old = named_ids(data.mask_classes, data.ignore_id)
    keys = dict(zip(old, _mapped_keys(old.values(), mapping), strict=True))
    kept = {id_: name for id_, name in kept.items() if id_ in old or id_ != data.ignore_id}
    ids = dict(zip(class_keys(kept.values()), kept, strict=True))
    has_no_gaps = list(old) == list(range(min(old), max(old) + 1))
    for own, key in keys.items():
        if key is not None and key not in ids:
            following = max(ids.values(), default=min(old) - 1) + 1
            ids[key] = following if has_no_gaps or own in ids.values() else own
    ignore_id = data.ignore_id
    is_still_binary = not ignore_id and None not in keys.values() and len(ids) <= 2
    if not is_still_binary and (not ignore_id or ignore_id in ids.values()):
        ignore_id = free_ignore_id(ids.values())
    moves = {own: ignore_id if key is None else ids[key] for own, key in keys.items()}
    unnamed = dict.fromkeys(ids.values(), ignore_id)  # such pixels must not pass for a class
    names = {id_: name for (name, _), id_ in sorted(ids.items(), key=lambda item: item[1])}
    return names, unnamed | ignored_to(data, ignore_id) | moves, ignore_id


def plan_class_map(
    data: Store,
    mapping: Mapping[str, str | None],
    kept_classes: Sequence[str],
    kept_mask_classes: Mapping[int, str],
) -> Renumbering:
    """The kept classes come first. A merged class takes the place of its first member."""
    backgrounds = set(filter(is_background, data.mask_classes.values())) - set(data.classes)
    # What becomes the masks' background is no object.
    of_labels = {old: None if new in backgrounds else new for old, new in mapping.items()}
    keys = _mapped_keys(data.classes, of_labels)
    order = dict.fromkeys([*class_keys(kept_classes if keys else ()), *filter(None, keys)])
    labels = {key: label for label, key in enumerate(order)}
    masks = data.mask_classes, dict[int, int](), data.ignore_id
    if not data.schema.fact("has_instance_ids"):
        if named_ids(data.mask_classes, data.ignore_id):
            masks = _plan_mask_ids(data, mapping, kept_mask_classes)
    elif None in keys:
        raise ExplorerError(
            "The masks number objects, not classes, so a dropped class would stay in them. Load "
            "the data with masks=False and object_masks=True, which gives each object its own mask."
        )
    if (keys and not any(keys)) or (data.mask_classes and not masks[0]):
        raise ExplorerError("That would drop every class. Keep at least one.")
    new_labels = [None if key is None else labels[key] for key in keys]
    return Renumbering([name for name, _ in order], new_labels, *masks)


def _recoding_after(mask: Encoded, moves: Mapping[int, int], data: Store) -> Recoding:
    if mask.encoding == "colour":
        colours = dict(mask.recoding) or data.mask_colours
        return tuple((colour, moves.get(id_, id_)) for colour, id_ in colours.items())
    table = {**moves, **{stored: moves.get(id_, id_) for stored, id_ in mask.recoding}}
    return tuple((stored, id_) for stored, id_ in sorted(table.items()) if stored != id_)


def renumber(data: Store, plan: Renumbering) -> Catalogue:
    """Returns the records with the new labels and ids.

    An image whose one label is dropped is left out. Masks of colours get a table of their own, so
    they no longer need `data.mask_colours`.
    """
    records, labels = Catalogue.of(data.records), plan.labels
    moves_labels = list(labels) != list(range(len(labels)))
    moves_ids = any(old != new for old, new in plan.mask_ids.items()) or bool(data.mask_colours)
    if moves_labels:
        records = records.with_labels(labels)
    if not moves_ids and not (moves_labels and data.schema.label):
        return records
    recodings: dict[tuple[str, int], Recoding] = {}

    def new_mask(mask: Encoded | None) -> Encoded | None:
        if mask is None or not moves_ids:
            return mask
        if (key := (mask.encoding, id(mask.recoding))) not in recodings:
            recodings[key] = _recoding_after(mask, plan.mask_ids, data)
        return mask._replace(recoding=recodings[key])

    def new_label(label: Label | None) -> Label | None:
        if isinstance(label, tuple):
            return tuple(sorted({new for old in label if (new := labels[old]) is not None}))
        return labels[label] if isinstance(label, int) else label

    entries: list[Record] = list(records.entries)
    chosen = []
    for at in records.chosen:
        entry = entries[at]
        if (label := new_label(entry.label)) is not None or entry.label is None:
            entries[at] = entry.copy()
            entries[at].label, entries[at].mask = label, new_mask(entry.mask)
            chosen.append(at)
    return replace(records, entries=entries, chosen=chosen)


def carry_over(values: Sequence[Any], plan: Renumbering) -> list[Any]:
    """Returns a value for each new class: that of its first member, or else its name."""
    first = {new: old for old, new in reversed(list(enumerate(plan.labels)))}
    return [values[first[n]] if n in first else name for n, name in enumerate(plan.classes)]
