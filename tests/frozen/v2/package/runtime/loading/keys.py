"""Tells which part of an element of the user's own dataset is which part of a sample."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from typing import Any, NamedTuple

import tensorflow as tf

from .options import Options

OBJECT_ROLES = ("boxes", "keypoints", "corners", "object_masks")
SAMPLE_ROLES = (
    *("image", "mask", *OBJECT_ROLES, "label", "labels"),
    *("flip_pairs", "value_range", "name", "source_id", "index"),
)
SAMPLE_GROUPS = ("flags/", "maps/", "paired/", "object_masks/")
# What TFDS and Keras call them. Earlier names win.
USUAL_KEYS = {
    "image": ("images", "img", "pixel_values", "image_left", "image/encoded"),
    "boxes": ("bounding_boxes/boxes", "objects/bbox", "faces/bbox", "bbox", "bboxes"),
    "mask": ("segmentation_mask", "segmentation_masks", "segmentation_label", "segmentation"),
    "label": ("labels", "class", "class_id", "category"),
    "name": ("image/filename", "file_name", "filename"),
    "source_id": ("image/id", "image_id", "id"),
}
KEYS_BESIDE_BOXES = {
    "labels": ("labels", "label", "classes", "class", "category", "category_id"),
    "flags/crowd": ("is_crowd", "iscrowd"),
    "flags/difficult": ("is_difficult",),
}

Specs = Mapping[str, Any]  # the spec of each tensor of an element, by its path


class KeyPlan(NamedTuple):
    """Paths in an element, by the names that they get."""

    roles: dict[str, str]
    guessed: list[str]  # the roles that only a usual name gave
    of_image: dict[str, str]
    of_objects: dict[str, str]


def flatten_element(element: Any, path: str = "") -> dict[str, Any]:
    """By paths such as "objects/bbox". The parts of a tuple are "0", "1" and so on."""
    if not isinstance(element, Mapping | tuple):
        return {} if element is None else {path or "0": element}
    flat: dict[str, Any] = {}
    for key, part in element.items() if isinstance(element, Mapping) else enumerate(element):
        flat |= flatten_element(part, f"{path}/{key}" if path else str(key))
    return flat


def without_position(path: str) -> str:
    head, _, rest = path.partition("/")
    return without_position(rest) if head.isdigit() else path


def is_numeric(spec: Any) -> bool:
    return spec.dtype != tf.string


def fits_role(role: str, spec: Any) -> bool:
    """Whether a part with a usual name also has the form that goes with it."""
    shape = spec.shape
    if role == "boxes":
        return is_numeric(spec) and shape.rank in (1, 2) and shape[-1] == 4
    if role == "mask":
        return is_numeric(spec) and (shape.rank == 2 or (shape.rank == 3 and shape[2] == 1))
    if role == "label":
        return is_numeric(spec) and shape.is_fully_defined() and shape.rank < 2
    return role == "image" or shape.rank == 0


def has_row_for_each(spec: Any, objects: Any) -> bool:
    if not spec.shape.rank or objects.shape.rank == 1:
        return False
    return spec.shape[0] == (objects.shape[0] if objects.shape.rank else None)


def role_by_form(spec: Any, taken: Specs) -> str | None:
    """For a part of a tuple, which has no name. `taken` has the specs of the roles so far."""
    shape = spec.shape
    if "image" not in taken:
        return "image"
    if not is_numeric(spec):
        return None
    width = taken["image"].shape[1] if (taken["image"].shape.rank or 0) > 1 else None
    if shape.rank == 2 and shape[1] == 4 != width:
        choices = ["boxes"]
    elif shape.rank == 3 and shape[2] == 3:
        choices = ["paired/target"]
    elif shape.rank not in (0, 1):
        choices = ["mask", "maps/weight"]
    elif "boxes" in taken and has_row_for_each(spec, taken["boxes"]):
        choices = ["labels", "label"]
    elif shape.rank == 0 and spec.dtype.is_floating and len(taken) > 1:
        choices = ["weight"]
    else:
        choices = ["label", "weight"]
    return next((role for role in choices if role not in taken), None)


def refuse_unknown_path(argument: str, path: str, specs: Specs) -> None:
    raise ValueError(
        f"{argument} names {path!r}, which the source's elements do not have. They have: "
        f"{', '.join(specs)}."
    )


def read_given_keys(keys: Any, specs: Specs) -> dict[str, str | None]:
    if not hasattr(keys, "items"):
        raise ValueError(f"keys is {keys!r}. Give a dict, such as {{'boxes': 'objects/bbox'}}.")
    for role, path in keys.items():
        if role not in SAMPLE_ROLES and not str(role).startswith(SAMPLE_GROUPS):
            raise ValueError(
                f"keys has {role!r}, which is no part of a sample. Give {', '.join(SAMPLE_ROLES)}, "
                "flags/NAME, maps/NAME or paired/NAME, or pass it through with keep=."
            )
        if path is not None and str(path) not in specs:
            refuse_unknown_path("keys", str(path), specs)
    return {role: None if path is None else str(path) for role, path in keys.items()}


def find_roles(specs: Specs, options: Options) -> dict[str, str]:
    """As `keys` says, else by a sample's own names, else by usual ones, else by form."""
    roles = read_given_keys(options.keys or {}, specs)
    named = {without_position(path): path for path in specs if without_position(path)}

    def claim(role: str, *paths: str | None) -> None:
        free = [path for path in paths if path in specs and path not in roles.values()]
        if free and (role != "source_id" or options.ids):
            roles.setdefault(role, free[0])

    def claim_usual(role: str) -> None:
        paths = [named[key] for key in USUAL_KEYS[role] if key in named]
        claim(role, *(path for path in paths if fits_role(role, specs[path])))

    def taken() -> Specs:
        return {role: specs[path] for role, path in roles.items() if path is not None}

    for name, path in named.items():
        if name not in ("label", "labels") and (
            name in SAMPLE_ROLES or name.startswith(SAMPLE_GROUPS)
        ):
            claim(name, path)
    for role in ("image", "boxes", "mask", *("name", "source_id") * options.ids):
        claim_usual(role)
    for path in specs:
        if not without_position(path) and (found := role_by_form(specs[path], taken())):
            claim(found, path)
    if "label" in named and specs[named["label"]].shape.is_fully_defined():
        claim("label", named["label"])
    if (boxes := roles.get("boxes")) is not None:
        if boxes == "boxes":
            claim("labels", "labels")
        group = boxes[: boxes.rfind("/") + 1]
        for role, keys in KEYS_BESIDE_BOXES.items():
            paths = [group + key for key in keys if group + key in specs]
            fitting = [path for path in paths if has_row_for_each(specs[path], specs[boxes])]
            claim(role, *(path for path in fitting if is_numeric(specs[path])))
    claim("label", named.get("label"))
    for role, spec in taken().items():
        if role.partition("/")[0] in OBJECT_ROLES and "labels" in named:
            claim("labels", named["labels"] * has_row_for_each(specs[named["labels"]], spec))
    claim_usual("label")
    return {role: path for role, path in roles.items() if path is not None}


def find_kept(specs: Specs, roles: Mapping[str, str], keep: Any) -> dict[str, bool]:
    """Whether each kept path has a row for each object. A group stands for its unused parts."""
    keep = [keep] if isinstance(keep, str | int) else keep
    objects = next((roles[role] for role in OBJECT_ROLES if role in roles), None)
    kept = {}
    for name, owner in (keep if isinstance(keep, Mapping) else dict.fromkeys(keep)).items():
        paths = [path for path in specs if f"{path}/".startswith(f"{name}/")]
        if not paths:
            refuse_unknown_path("keep", str(name), specs)
        if owner not in (None, "image", *["objects"] * bool(objects)):
            raise ValueError(
                f"keep says {owner!r} of {name!r}. Give 'image', or 'objects' if there are any."
            )
        for path in paths:
            is_in_batch = roles.get(path) == path != "name"
            if is_in_batch or (path != str(name) and path in roles.values()):
                continue
            is_near = objects and path.rpartition("/")[0] in ("", objects.rpartition("/")[0])
            fits = bool(objects and is_near and has_row_for_each(specs[path], specs[objects]))
            kept[path] = fits if owner is None else owner == "objects"
    return kept


def plan_keys(element_spec: Any, options: Options) -> KeyPlan:
    every = flatten_element(element_spec)
    specs = {path: spec for path, spec in every.items() if hasattr(spec, "dtype")}
    roles = find_roles(specs, options)
    if "image" not in roles:
        raise ValueError(
            f"The source's elements have no 'image'. They have: {', '.join(every)}. Say which it "
            "is, as in keys={'image': 'photo'}."
        )
    kept = find_kept(specs, roles, [] if options.keep is None else options.keep)
    if unused := [path for path in every if path not in kept and path not in roles.values()]:
        warnings.warn(
            f"The batches leave out the source's {', '.join(map(repr, unused))}. Say what a key "
            "is with keys=, or pass it through with keep=.",
            stacklevel=2,
        )
    named = {path: without_position(path) or path for path in kept}
    of_image = {name: path for path, name in named.items() if not kept[path]}
    of_image |= {role: roles.pop(role) for role in ("weight", "source_id") if role in roles}
    given = options.keys or {}
    guessed = [role for role, path in roles.items() if path != role and role not in given]
    return KeyPlan(roles, guessed, of_image, {n: path for path, n in named.items() if kept[path]})
