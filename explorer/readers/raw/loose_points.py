"""Joins points that were annotated one by one to the objects whose keypoints they are."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

from explorer.base.problems import Log
from explorer.base.wording import brief
from explorer.data.box_formats import to_xyxy
from explorer.readers.raw.class_order import natural_key
from explorer.readers.raw.raw_samples import Annotation, Found, RawPoints, RawSample


class Click(NamedTuple):
    name: str
    x: float
    y: float
    row: int
    group: Hashable = None
    visibility: int = 2


class Clicked(NamedTuple):
    """One image's points, in the units of its objects' boxes."""

    sample: RawSample
    clicks: Sequence[Click]
    groups: Mapping[Hashable, int]  # to positions among the sample's objects


def point_object(clicks: Sequence[Click], label: str, box_format: str, row: int) -> Annotation:
    """Makes an object that has only points. Its box is their bounds."""
    labelled = [click for click in clicks if click.visibility] or clicks
    xs, ys = [click.x for click in labelled], [click.y for click in labelled]
    box = [min(xs), min(ys), max(xs), max(ys)]
    return Annotation(box, label, row, (), None, box_format, RawPoints(*_values_and_names(clicks)))


def _values_and_names(clicks: Sequence[Click]) -> tuple[list[float], tuple[str, ...]]:
    values = [value for click in clicks for value in (click.x, click.y, click.visibility)]
    return values, tuple(click.name for click in clicks)


def _owner(image: Clicked, boxes: Sequence[Sequence[float] | None], click: Click) -> Hashable:
    """Returns the position of the point's object, or else its group in a tuple."""
    if click.group is not None:
        return image.groups.get(click.group, (click.group,))
    around = [
        ((box[2] - box[0]) * (box[3] - box[1]), at)
        for at, box in enumerate(boxes)
        if box and box[0] <= click.x <= box[2] and box[1] <= click.y <= box[3]
    ]
    return min(around)[1] if around else (None,)


def _by_owner(image: Clicked, box_format: str) -> dict[Hashable, list[Click]]:
    owners = defaultdict(list)
    boxes = [
        each.box and to_xyxy(each.box, each.fixed_format or box_format, 1, 1)[0].tolist()
        for each in (image.sample.objects if image.clicks else ())
    ]
    for click in image.clicks:
        owners[_owner(image, boxes, click)].append(click)
    return owners


def _join(
    sample: RawSample, owner: Hashable, clicks: Sequence[Click], found: Found, log: Log
) -> None:
    first: dict[str, Click] = {}
    for click in clicks:
        if first.setdefault(click.name, click) is not click:
            what = f"an object on {sample.name} has a second point {brief(click.name)}"
            log.add("keypoint_count", sample.source, what, "left out", click.row, sample.name)
    clicks = list(first.values())
    if isinstance(owner, int):
        own = sample.objects[owner]
        points = RawPoints(*_values_and_names(clicks), own.points and own.points.corners)
        sample.objects[owner] = own._replace(points=points)
    else:
        box_format = "rel_xyxy" if found.relative_points else "xyxy"
        sample.objects.append(point_object(clicks, "object", box_format, clicks[0].row))


def join_points(found: Found, images: Sequence[Clicked], log: Log, *, keeps_strays: bool) -> None:
    """Makes keypoints of single points.

    A point joins its group, or else the smallest box around it, or else the other points that have
    neither. Where names repeat within those, as when cells are counted, each point is an object.
    """
    own_format = found.box_format or "xyxy"
    owned = [(i.sample, *each) for i in images for each in _by_owner(i, own_format).items()]
    for sample, owner, clicks in () if keeps_strays else owned:
        for click in clicks if owner == (None,) else ():
            what = f"the point {brief(click.name)} is in no group and in no object's box"
            log.add("bad_shape", sample.source, what, "left out", click.row, sample.name)
    owned = [each for each in owned if keeps_strays or each[1] != (None,)]
    if not owned:
        return
    count = sum(len(clicks) for *_, clicks in owned)
    distinct = sum(len({click.name for click in clicks}) for *_, clicks in owned)
    are_alone = distinct == len(owned) and not any(isinstance(each[1], int) for each in owned)
    if are_alone or 4 * distinct < 3 * count:
        log.note("Each point is an object of the class that it is named after.")
        box_format = "rel_xyxy" if found.relative_points else "xyxy"
        for sample, _, clicks in owned:
            sample.objects += [
                point_object([each._replace(name="point")], each.name, box_format, each.row)
                for each in clicks
            ]
        return
    log.note("Points are the keypoints of their group, or else of the smallest box around them.")
    names = {click.name for *_, clicks in owned for click in clicks}
    found.keypoint_names += sorted(names.difference(found.keypoint_names), key=natural_key)
    for sample, owner, clicks in owned:
        _join(sample, owner, clicks, found, log)
