"""A mask for each object: drawn from its outline, or cut from a mask of instance ids."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np

from explorer.data.pixels import bounds_by_id

_LEAST_OVERLAP = 0.25


def _overlaps(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    low = np.maximum(boxes[:, None, :2], others[:, :2])
    high = np.minimum(boxes[:, None, 2:], others[:, 2:])
    both = (high - low).clip(0).prod(axis=2)
    own, other = ((each[:, 2:] - each[:, :2]).prod(axis=1) for each in (boxes, others))
    return both / (own[:, None] + other - both)


def _matching_ids(ids: np.ndarray, boxes: np.ndarray, no_objects: Sequence[int]) -> dict[int, int]:
    """Returns the id whose bounds fit each box best, since the ids have no agreed order."""
    bounds = {id: box for id, box in bounds_by_id(ids).items() if id not in no_objects}
    overlaps = _overlaps(boxes, np.reshape(list(bounds.values()), (-1, 4)))
    rows, columns = np.nonzero(overlaps > _LEAST_OVERLAP)
    matches: dict[int, int] = {}
    free = dict(enumerate(bounds))
    for at in np.argsort(-overlaps[rows, columns], kind="stable"):
        if rows[at] not in matches and columns[at] in free:
            matches[rows[at]] = free.pop(columns[at])
    return matches


def masks_of_boxes(
    ids: np.ndarray,
    boxes: np.ndarray,
    ignore_id: int,
    whole: Callable[[int], np.ndarray] | None = None,
) -> Iterator[np.ndarray]:
    """Yields each box's mask. `whole`, if given, reads an id's mask with its covered parts."""
    matches = _matching_ids(ids, boxes, (0, ignore_id))
    for at in range(len(boxes)):
        if at not in matches:
            yield np.zeros(ids.shape, bool)
        else:
            yield whole(matches[at]) if whole else ids == matches[at]
