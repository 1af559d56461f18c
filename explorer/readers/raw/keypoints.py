"""What a dataset's keypoints are called, and which of them a mirror exchanges."""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Sequence

from explorer.base.errors import ExplorerError
from explorer.base.problems import LoadError, Log
from explorer.base.wording import counted
from explorer.data import fields
from explorer.data.names import words

_SIDES = {"left": 0, "l": 0, "right": 1, "r": 1}
_COCO_COUNT = 17


def pairs_by_name(names: Sequence[str]) -> list[tuple[int, int]]:
    """Pairs keypoints by their names: left_eye and right_eye, LEye and REye, ear.l and ear.r."""
    sides: dict[tuple[str, ...], dict[int, int]] = defaultdict(dict)
    for at, name in enumerate(names):
        named = words(re.sub("(left|right)", r"_\1_", name))
        marks = [_SIDES[word] for word in named if word in _SIDES]
        # In left_eye_right_corner both words change, so what counts is whether they agree.
        key = (
            *("" if word in _SIDES else word for word in named),
            *(str(m == marks[0]) for m in marks),
        )
        if marks:
            sides[key].setdefault(marks[0], at)
    return sorted(
        (min(both.values()), max(both.values())) for both in sides.values() if len(both) == 2
    )


def choose_flip_pairs(
    names: Sequence[str],
    given: Sequence[Sequence[int]] | None,
    declared: list[tuple[int, int]] | None,
    log: Log,
) -> list[tuple[int, int]] | None:
    by_name = pairs_by_name(names)
    coco = [(at, at + 1) for at in range(1, _COCO_COUNT, 2)] if len(names) == _COCO_COUNT else []
    pairs: list[tuple[int, int]] | None
    if given is not None:
        try:
            pairs, reason = fields.flip_pairs(given, len(names)), "as was asked"
        except ExplorerError as error:
            raise LoadError(str(error), log.decisions) from None
    elif declared is not None:
        pairs, reason = declared, "as the data declares"
    elif by_name or len(names) == 1:
        pairs, reason = by_name, "by left and right in their names"
    else:
        pairs = None
    offers = [[list(pair) for pair in each] for each in (by_name or coco, [])]
    if pairs is None:
        why = f"Nothing says which of the {len(names)} keypoints a mirror exchanges."
        log.decide("flip_pairs", None, why, offers)
        return None
    why = f"A mirror exchanges {counted(len(pairs), 'pair')} of keypoints, {reason}."
    is_uncertain = (
        given is None and len(names) > 1 and (declared is None or pairs != (by_name or pairs))
    )
    log.decide("flip_pairs", [list(pair) for pair in pairs], why, offers, noted=is_uncertain)
    return pairs
