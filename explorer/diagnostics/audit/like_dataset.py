"""Reads the dataset given as `like=`, so that the probes get its structure, dtypes and ids."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from explorer.base.errors import ExplorerError
from explorer.base.quiet import tf
from explorer.data.box_formats import to_xyxy
from explorer.diagnostics.audit.crashes import error_summary
from explorer.diagnostics.audit.inputs import TARGETS, Ids, Slot
from explorer.diagnostics.audit.outputs import expected_roles, has_key, role_named, roles_by_path
from explorer.diagnostics.audit.probes import OBJECTS
from explorer.diagnostics.audit.settings import LONGEST_SIDE, SHORTEST_SIDE, AuditSettings
from explorer.readers.memory.elements import (
    CHANNELS,
    Part,
    find_parts,
    is_batch,
    is_one_hot,
    split_batch,
)
from explorer.readers.memory.pixel_range import guess_range
from explorer.runtime.loading.roles import flatten_element

SAMPLES = 32  # how many of the dataset's samples are read


def settings_like(settings: AuditSettings, parameters: Iterable[str]) -> AuditSettings:
    """Fills in the settings from `like`, where no other argument has given them.

    `parameters` are the function's, whose names tell the roles of a tuple's parts.
    """
    passed, examples = settings.passed, _Examples(settings, parameters)
    own, formats = examples.own, settings.box_formats
    if "targets" in passed and (absent := set(settings.inputs.targets) - set(own)):
        raise ExplorerError(f"like has no {absent.pop()} that the audit can tell. Give roles=.")
    thumbnails = [
        np.resize(one[::4, ::4].T, (3, *one[::4, ::4].T.shape[1:])).T for one in examples.images
    ]
    found: dict[str, Any] = {"pixels": guess_range(thumbnails)[0], "batch": examples.probe_batch}
    if "keypoints" in own:
        found |= examples.keypoints()
    if "boxes" in own:
        formats, boxes = examples.boxes(formats)
        found |= {**boxes, "box_format": formats[0]}
    if rows := examples.parts.get("boxes") or examples.parts.get("keypoints"):
        shape, padded = examples.specs[rows.path].shape, passed.get("padding", "padding" in found)
        fixed = (shape[int(bool(examples.batch))] if shape.rank else None) if examples.counts else 1
        count = fixed or (OBJECTS + 2 if padded else OBJECTS)
        real = min(OBJECTS, max(1, count - 1)) if padded else count
        found["objects"] = tuple(row % OBJECTS if row < real else -1 for row in range(count))
    if "mask" in own:
        ids = {int(id_) for mask in own["mask"] for id_ in np.unique(mask)}
        ids = set(range(own["mask"][0].shape[-1])) if examples.one_hot else ids
        ids |= set() if len(ids) > 1 else {0, 1}
        found["mask_ids"] = Ids.of({id_: id_ for id_ in ids}, background=True)
    inputs = replace(
        settings.inputs,
        layout="the form of your dataset",
        slots=tf.nest.map_structure(examples.slot, _paths(examples.start.element_spec)),
        targets=settings.inputs.targets
        if "targets" in passed
        else tuple(t for t in TARGETS if t in own),
        **{name: value for name, value in found.items() if name not in passed or name == "padding"},
    )
    if inputs.flip_pairs and np.max(inputs.flip_pairs) >= inputs.keypoints[0]:
        raise ExplorerError(
            f"flip_pairs goes past like's {inputs.keypoints[0]} keypoints. Count from 0."
        )
    sizes = sorted((image.shape[:2] for image in examples.images), key=np.prod)
    ends = np.clip([sizes[0], sizes[-1]], SHORTEST_SIDE, LONGEST_SIDE).tolist()
    return replace(
        settings,
        passed={**passed, "like": examples.start},
        inputs=inputs.with_pixels(passed["pixels"]) if "pixels" in passed else inputs,
        sizes=settings.sizes if "sizes" in passed else tuple(dict.fromkeys(map(tuple, ends))),
        box_formats=formats,
        unknown={} if "roles" in passed else examples.unknown,
        endless=bool(passed["like"].cardinality() == tf.data.INFINITE_CARDINALITY),
    )


class _Examples:
    """The first samples of `like`. `own` has their arrays by role, one for each sample."""

    def __init__(self, settings: AuditSettings, parameters: Iterable[str]) -> None:
        names = tuple(None if role == "label" else role for role in map(role_named, parameters))
        self.parameters = {str(position): name for position, name in enumerate(parameters)}
        self.unknown: dict[str, tuple[int, ...]] = {}  # filled in by `slot`
        self.hints = roles_by_path(settings.passed.get("roles", names))
        self.start, elements, self.parts = read_examples(settings, self.hints)
        image = self.parts["image"]
        self.batch = int(image.value.shape[0]) if is_batch(image) else 0
        self.specs = flatten_element(self.start.element_spec)
        shape = self.specs[image.path].shape
        # Two samples will do, unless the size is declared, or is as small as a mosaic's.
        declared = shape[0] if self.batch and shape.rank else None
        self.probe_batch = declared or (self.batch if self.batch <= 4 else 2)
        self.elements = [flatten_element(one) for one in elements]
        self.label_path = None
        if self.batch > 1 and ("roles" not in settings.passed or "label" in self.hints.values()):
            known = {role: part.path for role, part in self.parts.items()}
            with suppress(ValueError, KeyError):  # it has two labels, or none
                found = find_parts(elements[0], self.start.element_spec, known, "roles")
                self.label_path = found["label"].path
        self.own = {role: self._samples(part.path) for role, part in self.parts.items()}
        labels = self.own.get("labels", [np.zeros(0)])[0]
        if labels.dtype == object or labels.shape[1:] not in ((), (1,)):
            del self.own["labels"]  # names and one-hot rows are passed on as they are
        if "mask" in self.own:
            part, masks = self.parts["mask"], [np.atleast_3d(one) for one in self.own["mask"]]
            is_named = part.path in self.hints or has_key(part)
            self.one_hot = all(map(is_one_hot, masks))
            holds_ids = self.one_hot or _holds_ids(masks[0], most=2**31 if is_named else 64)
            # Others are depth, a second image, or a mask for each object.
            if not holds_ids or (self._has_row_for_each_box(masks)):
                del self.own["mask"]
        self.roles = {self.parts[role].path: role for role in self.own}
        if image.value.dtype == tf.string:
            decode = partial(tf.io.decode_image, channels=3, expand_animations=False)
            self.own["image"] = [decode(data.item()).numpy() for data in self.own["image"]]
        images = [np.atleast_3d(one) for one in self.own["image"]]
        self.images = [
            one if one.shape[2] in CHANNELS else np.moveaxis(one, 0, 2) for one in images
        ]
        self.counts: list[int] | None = None  # of each sample's rows, unless it has just one object
        self.real_counts: list[int] = []  # of each sample's boxes, without padding

    def _samples(self, path: str) -> list[np.ndarray]:
        rows = (split_batch({"": one[path]}, bool(self.batch)) for one in self.elements)
        return [row[""] for batch in rows for row in batch]

    def _has_row_for_each_box(self, arrays: list[np.ndarray]) -> bool:
        return list(map(len, arrays)) == list(map(len, self.own.get("boxes", [])))

    def keypoints(self) -> dict[str, Any]:
        """Returns the fields of an `InputFormat` that describe the keypoints."""
        points = max(self.own["keypoints"], key=np.size)
        is_flat = points.shape[-1] > 3
        columns = _columns_of_flat(self.own["keypoints"]) if is_flat else points.shape[-1]
        count = points.shape[-1] // columns if is_flat else points.shape[-2]
        if points.ndim > 2 - is_flat:
            self.counts = [len(one) for one in self.own["keypoints"]]
        is_relative = 0 < points.reshape(-1, columns)[:, :2].max(initial=0) <= 2
        return {"keypoints": (count, columns), "keypoint_format": "rel_xy" if is_relative else "xy"}

    def boxes(self, formats: tuple[str, ...]) -> tuple[tuple[str, ...], dict[str, Any]]:
        """Returns those of `formats` that fit the boxes, and the labels and padding they have."""
        path, found = self.parts["boxes"].path, dict[str, Any]()
        tables = [np.atleast_2d(one).astype(np.float64) for one in self.own["boxes"]]
        self.counts = [len(one) for one in tables] if self.own["boxes"][0].ndim > 1 else None
        if (columns := {one.shape[-1] for one in tables if one.size} or {4}) not in ({4}, {5}):
            raise ExplorerError(
                f"like's boxes have {max(columns)} columns. Give 4, or 5 with the class."
            )
        rows = np.vstack([one.reshape(-1, *columns) for one in tables])
        labels = np.concatenate([one.ravel() for one in self.own.get("labels", [np.zeros(0)])])
        if columns == {5}:
            first = self.hints.get(path) == "labels+boxes" or (rows[:, 4] % 1).any()
            self.roles[path] = "labels+boxes" if first else "boxes+labels"
            rows, labels = (rows[:, 1:], rows[:, 0]) if first else (rows[:, :4], rows[:, 4])
        labels = labels if len(labels) == len(rows) else np.zeros(len(rows))
        padding = (labels < 0) | ((rows == rows[:, :1]).all(axis=1) & (rows[:, 0] <= 0))
        lengths = [one.size // max(columns) for one in tables]
        self.real_counts = [int(one.sum()) for one in np.split(~padding, np.cumsum(lengths)[:-1])]
        if padding.any():
            found["padding"] = rows[padding][0, 0], labels[padding][0]
        if padding.all():
            return formats, found
        found["labels"] = Ids.of({int(label): int(label) for label in labels[~padding]})
        sizes = np.repeat([one.shape[:2] for one in self.images], lengths, 0)
        rows, sizes = rows[~padding], sizes[~padding]

        def fits(box_format: str) -> bool:
            shares = to_xyxy(rows, box_format, *sizes.T) / np.tile(sizes[:, ::-1], 2)
            inside = (np.abs(shares - 0.5) < 0.55).all(axis=1)
            return bool((inside & (shares[:, 2:] >= shares[:, :2]).all(axis=1)).mean() >= 0.95)

        scaled = tuple(name for name in formats if ("rel_" in name) == (rows.max() <= 2))
        if path == "objects/bbox" and "rel_yxyx" in scaled:  # as TFDS writes them
            return ("rel_yxyx",), found
        if self.roles[path] == "labels+boxes":  # as YOLO writes them
            scaled = tuple(sorted(scaled, key=lambda name: "center" not in name))
        return tuple(filter(fits, scaled)) or scaled or formats, found

    def _as_description(self, arrays: list[np.ndarray], name: str) -> list[Any]:
        """Returns the entries of a tensor that holds the image's size or its number of objects.

        Those entries become "H", "W" and "count". Any other tensor gives [].
        """
        if len({a.shape for a in arrays}) != 1 or arrays[0].size > 4 or arrays[0].dtype == object:
            return []
        heights, widths = np.array([image.shape[:2] for image in self.images]).T
        facts = {"H": heights, "W": widths}
        if self.real_counts and arrays[0].size == 1 and arrays[0].dtype.kind in "iu":
            # A class may equal the count by chance, but not in samples with different counts.
            is_named = re.search(r"^n_|num|count|len", name)
            facts |= {"count": self.real_counts} if is_named or np.ptp(self.real_counts) else {}
        entries: list[Any] = []
        for position, values in enumerate(np.array([one.ravel() for one in arrays]).T):
            equal = [fact for fact, own in facts.items() if (values == own).all()]
            if equal[:2] == ["H", "W"] and (position % 2 or re.search(r"width|(\b|_)w\b", name)):
                equal.pop(0)  # every image is square
            entries.append(equal[0] if equal else values[0])
        return entries if any(isinstance(entry, str) for entry in entries) else []

    def slot(self, path: str) -> Slot:
        """Says how the tensor at `path` is filled: from the probe, or with the user's values."""
        spec, role = self.specs[path], self.roles.get(path, "")
        values = [element[path] for element in self.elements]
        if not role and not isinstance(spec, tf.TensorSpec | tf.RaggedTensorSpec):
            return Slot("cycled", "", (), spec, values=values[0])
        per_sample = not self.batch or values[0].shape[:1] == [self.batch]
        arrays = self.own.get(role) or (self._samples(path) if per_sample else [])
        form = _symbolic_shape(
            arrays, self.images, None if role in ("image", "mask") else self.counts
        )
        if role == "mask" and form[:2] != ("H", "W"):
            raise ExplorerError(
                f"like's mask has the shape {list(arrays[0].shape)}, not one id for each pixel of "
                "the image. Give such a mask, or name the other tensors alone in roles=."
            )
        if role == "mask":
            ragged_rank = getattr(spec, "ragged_rank", 0)
            return Slot(role, spec.dtype.name, form, spec, ragged_rank, is_one_hot=self.one_hot)
        name = self.parameters.get(path, path.rpartition("/")[2])
        if not role and "N" not in form and (sides := self._as_description(arrays, name)):
            return Slot("size", spec.dtype.name, form, spec, values=sides)
        if path == self.label_path and (arrays[0].size == 1 or is_one_hot(arrays[0])):
            first = arrays[0]
            second = np.roll(first, 1) if first.size > 1 else np.abs(first.astype(float) - 1)
            return Slot("label", spec.dtype.name, first.shape, spec, values=(first, second))
        if not role and _may_move_with_image(arrays, form):
            self.unknown[path] = max(arrays, key=np.size).shape
        if role or {"H", "N"} & set(form) or not isinstance(spec, tf.TensorSpec):
            example = max(arrays, key=np.size)
            if form == ("N",) and example.size:  # the usual value of a flag such as is_crowd
                example = Counter(np.concatenate(arrays).tolist()).most_common(1)[0][0]
            return Slot(role, spec.dtype.name, form, spec, getattr(spec, "ragged_rank", 0), example)
        # Such as a class or a seed, which must change from draw to draw as it does in the data.
        alike = [one for one in values if one.shape == values[0].shape]
        alike = [one[: self.probe_batch] if self.batch and per_sample else one for one in alike]
        return Slot("cycled", spec.dtype.name, (), spec, values=tf.stack(alike))


def _paths(element_spec: Any) -> Any:
    """Returns the same structure with each tensor's path in its place."""
    marks = tf.nest.map_structure(lambda _: object(), element_spec)
    paths = {mark: path for path, mark in flatten_element(marks).items()}
    return tf.nest.map_structure(paths.get, marks)


def _find_targets(element: Any, settings: AuditSettings, hints: dict[str, str]) -> dict[str, Part]:
    """Returns, by role, the tensors of the user's element that a probe replaces."""
    checked = ("image", "labels", *TARGETS)
    unwanted = ("label", *checked) if "roles" in settings.passed else ("label",)
    given = dict.fromkeys(unwanted) | expected_roles(element, hints)
    try:
        parts = find_parts(element, settings.passed["like"].element_spec, given, "roles")
    except ValueError as error:
        raise ExplorerError(f"In like: {error}") from None
    return {role: part for role, part in parts.items() if role in checked}


def read_examples(
    settings: AuditSettings, hints: dict[str, str]
) -> tuple[Any, list[Any], dict[str, Part]]:
    """Reads the first elements of the user's dataset, and works out each tensor's role.

    Returns them as a dataset and as a list, and the first one's tensors by role.
    """
    dataset = settings.passed["like"]
    if not isinstance(dataset, tf.data.Dataset):
        raise ExplorerError(
            f"like is a {type(dataset).__name__}. Give the tf.data.Dataset that is mapped over."
        )
    try:
        first = next(iter(dataset), None)
        parts = _find_targets(first, settings, hints)
        image = parts.get("image")
        if image is None or (image.value.dtype == tf.string and not _is_encoded(image.value)):
            has = "is empty" if first is None else f"has elements of {dataset.element_spec}"
            raise ExplorerError(f"like {has}. Give decoded images, and name them in roles=.")
        start = dataset.take(
            -(-SAMPLES // (image.value.shape[0] if is_batch(image) else 1))
        ).cache()
        return start, list(start), parts
    except tf.errors.OpError as error:
        raise ExplorerError(
            f"like failed while it was read. Mend it: {error_summary(error)}"
        ) from error


def _columns_of_flat(vectors: list[np.ndarray]) -> int:
    """Tells x, y, x, y from x, y, visibility, by whether every third number is a visibility."""
    length = max(vectors, key=np.size).shape[-1]
    if length % 6:
        return 2 if length % 3 else 3
    triples = np.concatenate([np.nan_to_num(one).reshape(-1, 3) for one in vectors])
    thirds, is_in_pixels = triples[:, 2], triples[:, :2].max(initial=0) > 2
    return (
        3 if np.abs(thirds).max(initial=0) <= 2 and (is_in_pixels or not (thirds % 1).any()) else 2
    )


def _may_move_with_image(arrays: list[np.ndarray], shape: tuple[int | str, ...]) -> bool:
    """Whether a tensor without a role looks like pixels or coordinates, and not like classes."""
    if not arrays or arrays[0].dtype == object or shape in ((), ("N",)):
        return False
    if "H" in shape:
        return True
    largest = max(arrays, key=np.size)
    is_table = largest.ndim > 1 and largest.shape[-1] > 1
    is_vector = largest.ndim == 1 and largest.size >= 4 and largest.dtype.kind == "f"
    is_classes = np.isin(largest, (0, 1)).all() or (largest.ndim > 0 and is_one_hot(largest))
    return (is_table or is_vector) and not is_classes


def _holds_ids(mask: np.ndarray, most: int) -> bool:
    values = np.unique(mask).astype(np.float64)
    return bool((mask == mask[..., :1]).all() and not (values % 1).any() and len(values) <= most)


def _is_encoded(value: Any) -> bool:
    is_text = isinstance(value, tf.Tensor) and value.dtype == tf.string
    return is_text and np.ravel(value)[:1].astype("S3").tolist() in ([b"\xff\xd8\xff"], [b"\x89PN"])


def _symbolic_shape(
    arrays: list[np.ndarray], images: list[np.ndarray], counts: Any
) -> tuple[int | str, ...]:
    """Returns the arrays' shape, with H and W for the image's sides and N for the object count."""
    form: list[Any] = list(max(arrays, key=np.size).shape) if arrays else []
    for at in range(len(form) - 1):
        if all(a.shape[at : at + 2] == i.shape[:2] for a, i in zip(arrays, images, strict=True)):
            form[at : at + 2] = "H", "W"
            break
    if form and form[0] != "H" and [len(array) for array in arrays] == counts:
        form[0] = "N"
    return tuple(form)
