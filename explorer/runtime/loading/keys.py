"""Decides which tensors of the user's own dataset go into the batches, and under which names."""

from __future__ import annotations

import warnings
from collections.abc import Collection, Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from .options import Options
from .roles import (
    OBJECT_ROLES,
    ROLE_GROUPS,
    ROLES,
    GivenRoles,
    Specs,
    could_be_plane,
    ends_in,
    find_roles,
    flatten_element,
    has_row_for_each,
    holds_numbers,
    parent_path,
    without_position,
)

# Whole numbers that COCO, WIDER FACE and KITTI have for each object, and that are no class.
NOT_CLASSES = ("id", "area", "blur", "expression", "illumination", "occlusion", "occluded", "pose")


class KeyPlan(NamedTuple):
    """The paths of an element's tensors, by the names that they get in a sample."""

    roles: dict[str, str]
    guessed: list[str]  # the roles that were found under another key than their own
    of_image: dict[str, str]  # passed through, once for each sample
    of_objects: dict[str, str]  # passed through, with a row for each object


def refuse_unknown_path(argument: str, path: str, specs: Specs) -> None:
    raise ValueError(
        f"{argument} names {path!r}, which the source's elements do not have. They have: "
        f"{', '.join(specs)}."
    )


def read_given_keys(keys: Any, specs: Specs) -> dict[str, str | None]:
    if not hasattr(keys, "items"):
        raise ValueError(f"keys is {keys!r}. Give a dict, such as {{'boxes': 'objects/bbox'}}.")
    for role, path in keys.items():
        if role not in ROLES and not str(role).startswith(ROLE_GROUPS):
            raise ValueError(
                f"keys has {role!r}, which is no part of a sample. Give {', '.join(ROLES)}, "
                "flags/NAME, maps/NAME or paired/NAME, or pass it through with keep=."
            )
        if path is not None and str(path) not in specs:
            refuse_unknown_path("keys", str(path), specs)
    return {role: None if path is None else str(path) for role, path in keys.items()}


def find_training_roles(
    specs: Specs, given: GivenRoles, argument: str = "keys", kept: Collection[str] = ()
) -> dict[str, str]:
    """Returns the roles that are safe to train on, or raises a ValueError that names `argument`.

    `kept` are the paths that the user passes through by name.
    """
    roles = find_roles(specs, given, argument)
    # Points under another key are often relative, and a single head_bbox has no known format.
    for role, path in list(roles.items()):
        is_unsure = role == "keypoints" or (role == "boxes" and path.endswith("_bbox"))
        if is_unsure and role not in given and without_position(path) != role:
            given = {**given, role: None}
            roles = find_roles(specs, given, argument)
    if "boxes" not in roles:
        return roles
    boxes, group = specs[roles["boxes"]], parent_path(roles["boxes"])
    if (boxes.shape.rank or 0) > 1 and boxes.shape[-1] not in (4, None):
        raise ValueError(
            f"The boxes, {roles['boxes']!r}, have {boxes.shape[-1]} columns. Give 4, with the "
            f"classes as a tensor of their own, or leave them out: {argument}={{'boxes': None}}."
        )
    # Without labels, every box would train as class 0.
    for path, spec in specs.items() if "labels" not in {**roles, **given} else ():
        is_beside = parent_path(path) == group and has_row_for_each(spec, boxes)
        is_class = spec.dtype.is_integer or ends_in(path, "label", "labels", "class", "category")
        is_text = not holds_numbers(spec)
        is_unread = (is_text or path not in roles.values()) and path not in kept
        if is_beside and is_class and is_unread and not ends_in(path, *NOT_CLASSES):
            remedy = "turn it into numbers" if is_text else f"say {argument}={{'labels': {path!r}}}"
            raise ValueError(
                f"The boxes have no labels. If {path!r} holds their classes, {remedy}. If all "
                f"objects are of one class, say {argument}={{'labels': None}}."
            )
    return roles


def find_kept(specs: Specs, roles: Mapping[str, str], keep: Mapping[str, Any]) -> dict[str, bool]:
    """Returns the paths that `keep` names, and whether each has a row for each object.

    A group, such as "objects", stands for those of its tensors that have no role.
    """
    objects = next((roles[role] for role in OBJECT_ROLES if role in roles), None)
    kept = {}
    for name, owner in keep.items():
        paths = [path for path in specs if f"{path}/".startswith(f"{name}/")]
        if not paths:
            refuse_unknown_path("keep", name, specs)
        if owner not in (None, "image") and not (owner == "objects" and objects):
            raise ValueError(
                f"keep says {owner!r} of {name!r}. Give 'image', or 'objects' if there are any."
            )
        for path in paths:
            is_in_batch = roles.get(path) == path != "name"
            if is_in_batch or (path != name and path in roles.values()):
                continue
            is_near = objects and parent_path(path) in ("", parent_path(objects))
            fits = bool(objects and is_near and has_row_for_each(specs[path], specs[objects]))
            kept[path] = fits if owner is None else owner == "objects"
    return kept


def report_unused(unused: list[str], specs: Specs, options: Options) -> None:
    """Warns of the source's keys that the batches leave out.

    A key that may be a sample weight is an error, since `fit` would silently train without it.
    """
    may_miss_weight = options.layout == "tuple" and "weight" not in (options.keys or {})
    for path in unused if may_miss_weight else ():
        if path not in specs or not holds_numbers(specs[path]):
            continue
        if without_position(path) in ("", "weight", "sample_weight"):
            role = "maps/weight" if could_be_plane(specs[path]) else "weight"
            raise ValueError(
                f"The tuple layout would leave out the source's {path!r}. Say what it is, as in "
                f"keys={{{role!r}: {path!r}}}, or leave it out with keys={{'weight': None}}."
            )
    if unused:
        warnings.warn(
            f"The batches leave out the source's {', '.join(map(repr, unused))}. Say what a key "
            "is with keys=, or pass it through with keep=.",
            stacklevel=3,
        )


def check_tuple_guesses(row: Mapping[str, Any], plan: KeyPlan) -> list[tf.Operation]:
    """Returns assertions that a tuple's mask holds ids, and that its vector holds classes.

    By their shapes alone, a depth map passes for a mask, and a box or keypoints for a label.
    """
    checks = []
    paths = {role: plan.roles[role] for role in plan.guessed}
    unnamed = {role: path for role, path in paths.items() if not without_position(path)}
    if "mask" in unnamed and row["mask"].dtype.is_floating:
        fractions = tf.cast(tf.abs(row["mask"] - tf.round(row["mask"])) > 0.01, tf.float32)
        problem = (
            f"Part {unnamed['mask']} of the tuple holds fractions, so it is no mask of class ids. "
            "Give its role in keys=: maps/depth for a map, or mask to have it rounded."
        )
        checks.append(tf.Assert(tf.reduce_mean(fractions) < 0.5, [problem]))
    if "label" in unnamed and row["label"].shape.rank == 1:
        values = tf.cast(row["label"], tf.float32)
        is_multi_hot = tf.reduce_all(tf.equal(values, 0) | tf.equal(values, 1))
        is_soft = tf.abs(tf.reduce_sum(values) - 1) < 0.02
        problem = (
            f"Part {unnamed['label']} of the tuple is not one-hot or multi-hot. Give its role in "
            "keys=: boxes for a box, or label if it does not move with the image."
        )
        checks.append(tf.Assert(is_multi_hot | is_soft, [problem]))
    return checks


def plan_keys(element_spec: Any, options: Options) -> KeyPlan:
    every = flatten_element(element_spec)
    specs = {path: spec for path, spec in every.items() if hasattr(spec, "dtype")}
    given = read_given_keys(options.keys or {}, specs)
    asked: Any = [options.keep] if isinstance(options.keep, str | int) else options.keep or []
    keep = {str(name): asked[name] if isinstance(asked, Mapping) else None for name in asked}
    roles = find_training_roles(specs, given, kept=keep)
    for role in ("name", "source_id"):  # a key "name" is used in messages even without ids
        if not options.ids and role not in given and roles.get(role) != "name":
            roles.pop(role, None)
    if "image" not in roles:
        raise ValueError(
            f"The source's elements have no 'image'. They have: {', '.join(every)}. Say which it "
            "is, as in keys={'image': 'photo'}."
        )
    kept = find_kept(specs, roles, keep)
    report_unused([p for p in every if p not in kept and p not in roles.values()], specs, options)
    named = {path: without_position(path) or path for path in kept}
    of_image = {name: path for path, name in named.items() if not kept[path]}
    for role in ("weight", "source_id"):
        # A sample_weight that is kept is in the batch already, under that name.
        if role in roles and (path := roles.pop(role)) != of_image.get("sample_weight"):
            of_image[role] = path
    guessed = [role for role, path in roles.items() if path != role and role not in given]
    return KeyPlan(roles, guessed, of_image, {n: path for path, n in named.items() if kept[path]})
