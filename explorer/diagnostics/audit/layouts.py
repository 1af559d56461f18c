"""The ways of calling a function that are worth a trial, the most usual first."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from explorer.base.errors import ExplorerError
from explorer.base.quiet import tf
from explorer.diagnostics.audit.feeds import TARGETS, Feed, Ids, Slot
from explorer.diagnostics.audit.outputs import role_named
from explorer.diagnostics.audit.probes import OBJECTS
from explorer.diagnostics.audit.settings import AuditSettings
from explorer.diagnostics.audit.subject import OFFERED, Subject, is_layer, layers_in, parameters_of

PAIR = {"boxes": "boxes", "labels": "labels"}
PLAIN = {"image": "image", **PAIR, "mask": "mask", "keypoints": "keypoints"}
KERAS = {"images": "image", "segmentation_masks": "mask", "keypoints": "keypoints"}
DICTS = {
    "dict": PLAIN,
    "keras": {**KERAS, "bounding_boxes": PAIR},
    "keras_cv": {**KERAS, "bounding_boxes": {"boxes": "boxes", "classes": "labels"}},
    "tfds": {"image": "image", "objects": {"bbox": "boxes", "label": "labels"}},
    "dict_batch": PLAIN,
}
SLOTS = {
    "image": ("uint8", ("H", "W", 3)),
    "boxes": ("float32", ("N", 4)),
    "labels": ("int32", ("N",)),
    "boxes+labels": ("float32", ("N", 5)),
    "labels+boxes": ("float32", ("N", 5)),
    "mask": ("int32", ("H", "W")),
    "label": ("int64", ()),
}
SMALL_IDS = {id_: id_ for id_ in range(OBJECTS + 1)}


def first_feeds(subject: Subject, settings: AuditSettings) -> list[Feed]:
    said, first = settings.said, subject.first_stage
    if subject.eager:
        plain = replace(settings, said={**said, "padding": False})
        return [replace(_feed("dict", PLAIN, plain), eager=True)]
    if settings.feed.slots is not None:
        return [settings.feed]
    if "roles" in said:
        return [_feed(said.get("layout", "arguments"), said["roles"], settings)]
    if said.get("layout", "arguments") != "arguments":
        return [_feed(said["layout"], DICTS[said["layout"]], settings)]
    names = _argument_names(first)
    if len(names) > 1 or "layout" in said or {"image", "img"} & set(names):
        return _positional(names, subject, settings)
    homes = {cls.__module__.split(".")[0] for one in layers_in(first) for cls in type(one).__mro__}
    order = ["keras_cv", "keras"] if "keras_cv" in homes else ["keras", "keras_cv"]
    order = [*order, "dict", "tfds"] if is_layer(first) else ["dict", *order, "tfds"]
    return [_feed(name, DICTS[name], settings) for name in [*order, "dict_batch"]]


def _argument_names(function: Any) -> dict[str, bool]:
    """The leading parameters that take parts of a sample, and whether each must be given."""
    names: dict[str, bool] = {}
    for name, parameter in parameters_of(function).items():
        required = parameter.default is parameter.empty
        is_part = role_named(name) if not required else name not in OFFERED
        if names and (parameter.kind is parameter.KEYWORD_ONLY or not is_part):
            break
        names[name] = required
    return names


def _positional(names: dict[str, bool], subject: Subject, settings: AuditSettings) -> list[Feed]:
    named = [role_named(name) for name in names]
    if named and "image" not in named:
        named[0] = "image"
    targets = (
        settings.feed.targets if "targets" in settings.said else (*settings.feed.targets, *named)
    )
    boxes: list[Any] = ["boxes", "boxes+labels", PAIR]
    guesses = {"mask": ["mask"], "keypoints": ["keypoints"], "boxes": boxes}
    order = ("keypoints", "mask", "boxes") if len(names) == 2 else ("boxes", "keypoints", "mask")
    unknown = [*(one for target in order if target in targets for one in guesses[target]), "label"]
    unknown.insert(1, "labels")
    options = [
        [None] if role in TARGETS and role not in targets and not required
        else ["image"] if role == "image"
        else guesses.get(str(role), unknown)
        for role, required in zip(named, names.values(), strict=True)
    ]  # fmt: skip
    feeds = []
    for roles in itertools.islice(itertools.product(*options), 4096):
        held = [name for role in tf.nest.flatten(roles) if role for name in role.split("+")]
        if len(set(held)) == len(held) and ("boxes" in held or "labels" not in held):
            guessed = any(target in held and target not in named for target in TARGETS)
            feeds.append(replace(_feed("arguments", roles, settings), guessed=guessed))
    feeds = [feed for feed in feeds if feed.targets or "targets" not in settings.said]
    if not feeds or not names:
        raise ExplorerError(
            f"Cannot tell what {subject.name} takes as ({', '.join(names)}). Pass like= with your "
            "dataset, or roles=, such as roles=('image', 'boxes', 'labels')."
        )
    return feeds[:6]


def _feed(layout: str, roles: Any, settings: AuditSettings) -> Feed:
    feed, said = settings.feed, settings.said
    forms = {**SLOTS, "keypoints": ("float32", ("N", *feed.keypoints))}
    slots = tf.nest.map_structure(lambda role: role and Slot(role, *forms[role]), roles)
    batched = layout in ("keras", "keras_cv", "dict_batch")
    is_ours = any(roles is known for known in DICTS.values())
    name = f"the {layout} layout" if is_ours else f"the roles {roles}"
    objects = (*range(OBJECTS), *[-1, -1] * said.get("padding", batched))
    feed = replace(feed, layout=name, slots=slots, batch=2 * batched, objects=objects)
    wanted = feed.targets if is_ours or "targets" in said else TARGETS
    for target in TARGETS:
        feed = without(feed, target) if is_ours and target not in wanted else feed
    feed = replace(feed, targets=tuple(t for t in wanted if feed.slot(t)))
    if layout.startswith("keras"):
        feed = feed.with_slot("mask", form=("H", "W", 1)).with_pixels("float32")
    if layout == "tfds" and "box_format" not in said:
        feed = replace(feed, box_format="rel_yxyx")
    dtype = {"keras_cv": "float32", "tfds": "int64"}.get(layout)
    feed = feed.with_slot("labels", dtype=dtype) if dtype else feed
    return feed.with_pixels(said["pixels"]) if "pixels" in said else feed


def without(feed: Feed, target: str) -> Feed:
    """A dict loses the target's keys. An argument stays, and is no longer checked."""
    roles = ("boxes", "labels") if target == "boxes" else (target,)
    slots = feed.slots
    if isinstance(slots, dict):
        slots = {k: v for k, v in slots.items() if tf.nest.flatten(v)[0].role not in roles}
    return replace(feed, slots=slots, targets=tuple(t for t in feed.targets if t != target))


def with_key(feed: Feed, key: str) -> Iterator[Feed]:
    """A plain dict in which the key that the function asked for holds what its name suggests."""
    if feed.layout.startswith("the dict") and key not in feed.slots:
        role = role_named(key)
        for old in ("labels", "mask") if role == "label" else (role,):
            if old in feed.slots:
                slots = {key if name == old else name: slot for name, slot in feed.slots.items()}
                yield replace(feed, slots=slots)


def other_values(feed: Feed, settings: AuditSettings) -> Iterator[Feed]:
    """Changes that need no new trace."""
    if feed.slot("boxes") and "rel_yxyx" in settings.box_formats and "rel" not in feed.box_format:
        yield replace(feed, box_format="rel_yxyx")
    if not settings.knows("padding") and -1 in feed.objects:
        yield replace(feed, objects=tuple(range(OBJECTS)))
    yield with_small_ids(feed, settings)


def with_small_ids(feed: Feed, settings: AuditSettings) -> Feed:
    labels = feed.labels if settings.knows("labels") else Ids.of(SMALL_IDS)
    ids = feed.mask_ids if settings.knows("mask_ids") else Ids.of(SMALL_IDS, ground=True)
    return replace(feed, labels=labels, mask_ids=ids)


def other_shapes(feed: Feed, subject: Subject, settings: AuditSettings) -> Iterator[Feed]:
    """Shapes under which code can also run, and do something else."""
    if "like" in settings.said:
        return
    if mask := feed.slot("mask"):
        yield feed.with_slot("mask", form=("H", "W", 1)[: 5 - len(mask.form)])
    if feed.slot("keypoints"):
        count = feed.keypoints[0]
        for form in ((count, 3), (count, 2), ("N", count, 2)):
            yield replace(feed.with_slot("keypoints", form=form), keypoints=form[-2:])
    is_single = {"image", "img"} & set(parameters_of(subject.first_stage))
    if not feed.batch and isinstance(feed.slots, tuple) and not is_single:
        yield replace(feed, batch=2)


def other_forms(feed: Feed, subject: Subject, settings: AuditSettings) -> Iterator[Feed]:
    """Each differs from `feed` in one thing that the user has not said."""
    yield from other_shapes(feed, subject, settings)
    if not layers_in(subject.example):
        yield replace(feed, eager=True)
    if "like" in settings.said:
        return
    if "pixels" not in settings.said:
        yield from (feed.with_pixels(name) for name in ("float32", "uint8"))
    yield feed.with_slot("mask", dtype="float32")
    if (small := with_small_ids(feed, settings)).mask_ids.given.max() < 256:
        yield small.with_slot("mask", dtype="uint8")
    if getattr(feed.slot("labels"), "role", "") == "labels":
        yield from (feed.with_slot("labels", dtype=dtype) for dtype in ("float32", "int64"))
        if feed.batch:
            ragged = feed.with_slot("boxes", ragged_rank=1).with_slot("labels", ragged_rank=1)
            yield replace(ragged, objects=tuple(range(OBJECTS)))
    yield replace(feed, static=True)


def only(feed: Feed, target: str) -> Feed:
    return functools.reduce(without, [other for other in feed.targets if other != target], feed)
