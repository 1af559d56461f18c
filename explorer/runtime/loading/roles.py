"""Tells the role of each tensor in an element of a tf.data.Dataset: image, boxes, mask and so on.

A tensor is known by its path, such as "objects/bbox", and by the dtype and shape that it has in
one sample. Its key decides its role. A part of a tuple has no key, so there its shape decides.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import tensorflow as tf

from ..targets.opening import PLANE_KINDS

Specs = Mapping[str, Any]  # the spec of each tensor of an element, by its path
GivenRoles = Mapping[str, str | None]  # a path by role; None says that the data lacks the role


def holds_numbers(spec: Any) -> bool:
    return bool(spec.dtype != tf.string)


def known_sides(spec: Any) -> list[int | None]:
    return spec.shape.as_list() if spec.shape.rank else []


def could_be_image(spec: Any) -> bool:
    """Pixels, or the bytes of a file."""
    return spec.shape.rank not in (0, 1) or not holds_numbers(spec)


def could_be_plane(spec: Any) -> bool:
    """Height x width, with or without channels."""
    sides = [side for side in known_sides(spec) if side is None or side > 1]
    return holds_numbers(spec) and spec.shape.rank in (2, 3) and len(sides) >= 2


def could_be_boxes(spec: Any) -> bool:
    """One box or rows of them. A fifth column would be the class."""
    widths = (4, 5, None) if spec.shape.rank == 2 else (4,)
    return holds_numbers(spec) and spec.shape.rank in (1, 2) and spec.shape[-1] in widths


def could_be_points(spec: Any) -> bool:
    return holds_numbers(spec) and spec.shape.rank in (1, 2, 3)


def could_be_label(spec: Any) -> bool:
    """A class, a number, or a weight for each class."""
    return holds_numbers(spec) and spec.shape.is_fully_defined() and spec.shape.rank < 2


def is_one_value(spec: Any) -> bool:
    return bool(spec.shape.rank == 0)


class Role(NamedTuple):
    """How to recognise a role.

    A key that is the role's own name always has the role. Under any other key, the tensor must also
    pass `fits`.
    """

    fits: Callable[[Any], bool] = lambda spec: False
    keys: str = ""  # what TFDS, Keras and Hugging Face call it, separated by spaces
    last_words: str = ""  # failing those, a key may end in one of these, as gt_boxes does


# Roles are given out in this order. A plural s makes no difference to a key.
ROLES = {
    "image": Role(could_be_image, "pixel_values image_left encoded", "image img photo picture rgb"),
    "boxes": Role(could_be_boxes, "", "box boxes bbox bboxes"),
    "mask": Role(
        could_be_plane, "segmentation_label annotation", "mask segmentation seg semantic trimap"
    ),
    "keypoints": Role(could_be_points, "", "keypoint kp kpt landmark joint point"),
    "corners": Role(),
    **{name: Role() for name in PLANE_KINDS if name not in ("image", "mask", "maps")},
    "labels": Role(),  # a class for each object, which lies beside the boxes
    "label": Role(
        could_be_label, "class_id category_id", "label class classes category categories"
    ),
    "weight": Role(could_be_label, "sample_weight"),
    "name": Role(is_one_value, "filename file_name"),
    "source_id": Role(is_one_value, "image/id image_id id"),
    "index": Role(),
    "flip_pairs": Role(),
    "value_range": Role(),
}
# These take a name of the user's, as in maps/depth.
ROLE_GROUPS = ("flags/", "maps/", "paired/", "object_masks/")
OBJECT_ROLES = ("boxes", "keypoints", "corners", "object_masks")
FLAG_KEYS = {"flags/crowd": ("is_crowd", "iscrowd"), "flags/difficult": ("is_difficult",)}
# The keys that only sound like a role, such as num_boxes and padding_mask.
MISLEADING_PREFIXES = re.compile(
    r"(num|n|is|has|soft|valid|ignore|pad|padding|attention|pixel|box)_"
)


def walk_element(element: Any, keys: tuple[Any, ...] = ()) -> Iterator[tuple[tuple[Any, ...], Any]]:
    """Yields each leaf of nested dicts and tuples, after the keys and positions that lead to it."""
    if isinstance(element, Mapping | tuple):
        for key, part in element.items() if isinstance(element, Mapping) else enumerate(element):
            yield from walk_element(part, (*keys, key))
    elif element is not None:
        yield keys, element


def join_keys(keys: Sequence[Any]) -> str:
    """Returns a path such as "objects/bbox". The parts of a tuple are "0", "1" and so on."""
    return "/".join(map(str, keys)) or "0"


def flatten_element(element: Any) -> dict[str, Any]:
    """Returns the leaves of nested dicts and tuples by their paths."""
    return {join_keys(keys): leaf for keys, leaf in walk_element(element)}


def without_position(path: str) -> str:
    """Drops the leading tuple positions: "1/boxes" becomes "boxes", and "1" becomes ""."""
    head, _, rest = path.partition("/")
    return without_position(rest) if head.isdigit() else path


def parent_path(path: str) -> str:
    return path.rpartition("/")[0]


def rank_key(path: str, role: str) -> int | None:
    """Returns 0 for a usual key of the role, 1 for one that ends in such a word, or None."""
    key = "/" + path.lower().removesuffix("_idx").removesuffix("s")
    keys, words = ([name.removesuffix("s") for name in names.split()] for names in ROLES[role][1:])
    if any(key.endswith(f"/{name}") for name in keys + words):
        return 0
    if MISLEADING_PREFIXES.match(key.rpartition("/")[2]):
        return None
    return 1 if any(key.endswith(f"_{word}") for word in words) else None


def role_of_key(key: str) -> str | None:
    """Returns the role that a name suggests, where there is no tensor to look at."""
    ranks = {role: rank for role in ROLES if (rank := rank_key(key, role)) is not None}
    return min(ranks, key=ranks.__getitem__, default=None)


def has_row_for_each(spec: Any, objects: Any) -> bool:
    """Whether `spec` declares the same first dimension as `objects`."""
    if not spec.shape.rank or objects.shape.rank == 1:
        return False
    return bool(spec.shape[0] == (objects.shape[0] if objects.shape.rank else None))


def roles_for_shape(spec: Any, found: Specs) -> list[str]:
    """Returns the roles that a part of a tuple could have, given the specs `found` by role."""
    shape, image = spec.shape, found["image"].shape
    if not holds_numbers(spec):
        return []
    if shape.rank in (0, 1):
        if "boxes" in found and has_row_for_each(spec, found["boxes"]):
            return ["labels", "label"]
        if shape.rank == 0 and spec.dtype.is_floating and len(found) > 1:
            return ["weight"]
        return ["label", "weight"]
    if shape.rank is None:
        return ["mask", "maps/weight"]
    has_image_size = image.rank in (2, 3) and shape[:2] == image[:2] and shape[1] is not None
    if not has_image_size and shape.rank == 2 and shape[1] in (4, 5):
        return ["boxes"]
    # Objects x points x 3 and an image have the same rank, but only points have a fixed count.
    is_table = shape[0] is None and shape[1] is not None
    if not has_image_size and shape[-1] in (2, 3) and (is_table or shape.rank == 2):
        return ["keypoints"]
    if not has_image_size and is_table:
        return []
    if shape.rank == 3 and shape[2] == 3:
        return ["paired/target"]
    return ["mask", "maps/weight"]


class RoleSearch:
    """Holds the roles that have been given out so far."""

    def __init__(self, specs: Specs, given: GivenRoles, argument: str) -> None:
        self.specs, self.argument = specs, argument
        self.roles = dict(given)

    def found(self) -> Specs:
        return {role: self.specs[path] for role, path in self.roles.items() if path is not None}

    def free(self) -> list[str]:
        return [path for path in self.specs if path not in self.roles.values()]

    def assign(self, role: str, paths: Sequence[str]) -> None:
        """Gives a role that is still open to the only candidate. Two are an error."""
        if role in self.roles or not paths:
            return
        if len(paths) > 1 and role not in ("name", "source_id"):  # which no model learns from
            raise ValueError(
                f"Cannot tell which of {', '.join(map(repr, paths))} is the {role}. Name it in "
                f"{self.argument}=, or say there that the data has none."
            )
        self.roles[role] = paths[0]

    def assign_own_name(self, role: str) -> None:
        self.assign(role, [path for path in self.free() if without_position(path) == role])

    def assign_usual_key(self, role: str, key_of: str, fits: Callable[[str], bool]) -> None:
        """Gives `role` to a path that fits, and that has one of the keys of the role `key_of`."""
        for rank in (0, 1):
            self.assign(role, [p for p in self.free() if rank_key(p, key_of) == rank and fits(p)])

    def assign_by_table(self, role: str) -> None:
        self.assign_usual_key(role, role, lambda path: ROLES[role].fits(self.specs[path]))

    def assign_tuple_parts(self) -> None:
        for path in self.free():
            if not without_position(path):
                for role in roles_for_shape(self.specs[path], self.found()):
                    if role not in self.roles:
                        self.roles[role] = path
                        break

    def assign_object_fields(self) -> None:
        """Finds the labels and flags, in the group of the boxes or else at the top level."""
        objects = next((self.roles[role] for role in OBJECT_ROLES if self.roles.get(role)), None)
        if objects is None:
            return
        group = parent_path(objects)

        def is_field(path: str, parent: str = group) -> bool:
            spec = self.specs[path]
            is_column = has_row_for_each(spec, self.specs[objects]) and spec.shape.rank < 3
            return parent_path(path) == parent and holds_numbers(spec) and is_column

        if without_position(objects) == "boxes":
            self.assign_own_name("labels")
        for key in ("labels", "label"):
            self.assign("labels", [p for p in self.free() if is_field(p) and ends_in(p, key)])
        self.assign_usual_key("labels", "label", is_field)
        self.assign_usual_key("labels", "label", lambda path: is_field(path, ""))
        for role, keys in FLAG_KEYS.items():
            self.assign(role, [p for p in self.free() if is_field(p) and ends_in(p, *keys)])


def usual_box_format(path: str, spec: Any) -> str | None:
    """Returns TFDS's format for floats under the key "bbox", and None for any other tensor."""
    return "rel_yxyx" if ends_in(path, "bbox") and spec.dtype.is_floating else None


def ends_in(path: str, *keys: str) -> bool:
    return path.rpartition("/")[2] in keys


def find_image(specs: Specs, given: GivenRoles, argument: str = "keys") -> str | None:
    """Returns the image's path. It also takes batched specs, so a caller can test for those."""
    search = RoleSearch(specs, given, argument)
    search.assign_own_name("image")
    unnamed = [path for path in search.free() if not without_position(path)]
    search.assign("image", [path for path in unnamed[:1] if could_be_image(specs[path])])
    search.assign_by_table("image")
    search.assign("image", [path for path in unnamed if could_be_image(specs[path])][:1])
    return search.roles.get("image")


def find_roles(specs: Specs, given: GivenRoles, argument: str = "keys") -> dict[str, str]:
    """Returns a path for each role that the element has; nothing if it has no image.

    `given` roles come first, then keys that are a role's own name, then usual keys, then shapes.
    Where two tensors could have one role, a ValueError tells the user to settle it in `argument`.
    """
    if (image := find_image(specs, given, argument)) is None:
        return {}
    search = RoleSearch(specs, {**given, "image": image}, argument)
    # What these keys mean depends on the other roles. A key "weight" may even be the target.
    later = ("labels", "label", "weight")
    grouped = [key for key in map(without_position, specs) if key.startswith(ROLE_GROUPS)]
    for role in (*ROLES, *grouped):
        if role not in later:
            search.assign_own_name(role)
    for role in ROLES:
        if role not in later:
            search.assign_by_table(role)
    # YOLO's "labels" are rows of a class and a box.
    if not search.found().keys() & set(OBJECT_ROLES):
        search.assign_usual_key("boxes", "label", lambda path: known_sides(specs[path])[1:] == [5])
    search.assign_tuple_parts()
    search.assign_object_fields()
    # A class for each pixel is a mask, whatever its key.
    search.assign_usual_key("mask", "label", lambda path: is_label_map(path, specs))
    search.assign_own_name("label")
    search.assign_by_table("label")
    search.assign_by_table("weight")
    return {role: path for role, path in search.roles.items() if path is not None}


def is_label_map(path: str, specs: Specs) -> bool:
    sides = [side for side in known_sides(specs[path]) if side is None or side > 5]
    return could_be_plane(specs[path]) and len(sides) >= 2
