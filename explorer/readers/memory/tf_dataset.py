"""Reads the first samples of a tf.data.Dataset or a TFDS dataset, whatever form they have."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields, replace
from numbers import Integral
from typing import Any

import numpy as np

from explorer.base.decisions import Decision
from explorer.base.errors import ExplorerError
from explorer.base.problems import Log
from explorer.base.quiet import tf
from explorer.data.dataset import Dataset
from explorer.data.sample import Sample
from explorer.readers.memory.elements import (
    CHANNELS,
    Part,
    find_parts,
    is_batch,
    is_one_hot,
    parts_by_path,
    split_batch,
)
from explorer.readers.memory.pixel_range import guess_range
from explorer.readers.memory.samples import read_samples
from explorer.readers.memory.source_hint import SourceHint
from explorer.readers.memory.tfds import Opened, open_tfds
from explorer.readers.raw.options import LoadOptions
from explorer.runtime.loading.keys import find_training_roles
from explorer.runtime.loading.roles import FLAG_KEYS, GivenRoles, usual_box_format

MOST_BYTES = 2**30
ROLES = ("image", "boxes", "labels", "mask", "label", *FLAG_KEYS)  # those that are read
# The key that each named layout keeps its image under.
LAYOUTS = {"dict": "image", "keras": "images", "keras_cv": "images", "tuple": "0"}
Arrays = dict[str, np.ndarray]
Notes = list[str | Decision]


@dataclass(eq=False, repr=False)
class FirstLook(Dataset):
    """The first samples of a tf.data.Dataset. Its repr says in what form they arrived."""

    recipe: SourceHint | None = None

    def __repr__(self) -> str:
        return "\n  ".join([super().__repr__(), *self.notes])

    def with_box_format(self, box_format: str) -> Dataset:
        assert self.recipe is not None
        data = super().with_box_format(box_format)
        return replace(data, source_hint=self.recipe.hint(box_format))


def look_into(
    source: Any,
    log: Log,
    *,
    box_format: str | None = None,
    split: str | None = None,
    limit: int = 64,
    feature: str | None = None,
    layout: str | Mapping[str, str | int | None] | None = None,
    **settings: Any,
) -> Dataset:
    """Reads the first `limit` samples. `feature` names the image; `layout` can name every part."""
    if not isinstance(limit, Integral) or isinstance(limit, bool) or limit < 1:
        raise ExplorerError(f"limit is {limit!r}. Give the number of samples to take, 1 or more.")
    if isinstance(source, str):
        opened = open_tfds(source.removeprefix("tfds:"), split, settings.pop("data_dir", None))
    elif split not in (None, "all"):
        raise ExplorerError(f"split is {split!r}, but a tf.data.Dataset has none. Leave it out.")
    else:
        opened = Opened(source)
    parts, rows, notes = _read_rows(opened, limit, _given_roles(feature, layout))
    samples, recipe = _as_samples(rows, parts, opened, notes)
    if "boxes" in parts:
        boxes = parts["boxes"]
        declared, why = opened.box_format_at(boxes.keys), "as TFDS declares"
        if declared is None and all(sample.boxes.max(initial=0) <= 2 for sample in samples):
            declared, why = usual_box_format(boxes.path, boxes.value), "as TFDS writes a bbox"
        if box_format is None:
            why = why if declared else "since nothing says how they are written"
            taken = declared or "xyxy"
            notes.append(Decision.among("box_format", taken, f"Boxes are read as {taken}, {why}."))
        box_format = box_format or declared
    named = parts.get("labels") or parts.get("label")
    names = getattr(opened.feature_at(named.keys), "names", None) if named else None
    if names:
        settings.setdefault("classes", list(names))
    for note in filter(None, [opened.split, *notes]):
        log.enter(note)
    data = read_samples(samples, LoadOptions.of(box_format=box_format, **settings), log)
    data = replace(
        data,
        format="tfds" if isinstance(source, str) else "tf.data",
        source_hint=recipe.hint(data.box_format),
    )
    return FirstLook(
        **{each.name: getattr(data, each.name) for each in fields(data)}, recipe=recipe
    )


def _given_roles(feature: str | None, layout: Any) -> GivenRoles:
    if isinstance(layout, str) and layout in LAYOUTS:
        layout = {"image": LAYOUTS[layout]}
    if layout is not None and not (isinstance(layout, Mapping) and set(layout) <= set(ROLES)):
        raise ExplorerError(
            f"layout is {layout!r}. Give one of {', '.join(LAYOUTS)}, or a dict from "
            f"{', '.join(ROLES)} to keys, such as {{'image': 'rgb', 'boxes': 'objects/bbox'}}."
        )
    named = {role: None if key is None else str(key) for role, key in (layout or {}).items()}
    return named if feature is None else {**named, "image": str(feature)}


def _described(part: Part) -> str:
    kind = {tf.RaggedTensor: "ragged ", tf.SparseTensor: "sparse "}.get(type(part.value), "")
    return f"{part.path} {kind}{part.value.dtype.name}{part.value.shape.as_list()}"


def _find_parts(element: Any, element_spec: Any, given: GivenRoles) -> dict[str, Part]:
    by_path = parts_by_path(element)
    has = "; ".join(map(_described, by_path.values()))
    for role, path in given.items():
        if path is not None and path not in by_path:
            raise ExplorerError(
                f"The elements have no {path!r} to take as {role}. They have: {has}."
            )
    try:
        parts = find_parts(element, element_spec, given, "layout", find_training_roles)
    except ValueError as error:
        raise ExplorerError(str(error)) from None
    if "image" not in parts:
        raise ExplorerError(f"Cannot tell which is the image among: {has}. Name it with feature=.")
    unread = () if "boxes" in parts else ("labels", *FLAG_KEYS)
    return {role: parts[role] for role in ROLES if role in parts and role not in unread}


def _elements(dataset: Any, most: int) -> Iterator[Any]:
    try:
        yield from dataset.take(most)
    except tf.errors.OpError as error:
        raise ExplorerError(
            f"The dataset failed while it was read: {error.message} Mend it, or lower limit=."
        ) from error


def _read_rows(
    opened: Opened, limit: int, given: GivenRoles
) -> tuple[dict[str, Part], list[Arrays], Notes]:
    """Returns the first element's tensors by role, each sample's arrays by role, and notes."""
    parts: dict[str, Part] = {}
    rows: list[Arrays] = []
    notes: Notes = []
    size = 0
    for element in _elements(opened.dataset, limit):
        if not parts:
            parts = _find_parts(element, opened.dataset.element_spec, given)
            notes += _describe_element(element, parts)
        by_path = parts_by_path(element)
        values = {role: by_path[part.path].value for role, part in parts.items()}
        try:
            batch = split_batch(values, is_batch(parts["image"]))
        except ValueError as error:
            raise ExplorerError(f"In the dataset, {error}. Name the parts with layout=.") from None
        for row in batch[: limit - len(rows)]:
            rows.append(_decoded(row, len(rows)))
            size += sum(array.nbytes for array in rows[-1].values())
        if len(rows) == limit or size > MOST_BYTES:
            bound = "" if len(rows) == limit else "; more would not fit in 1 GiB"
            why = f"This is a look at the first {len(rows)} samples{bound}."
            notes.insert(0, Decision("limit", limit, why))
            break
    if not rows:
        raise ExplorerError("The dataset is empty. Check its filters, and drop_remainder.")
    return parts, rows, notes


def _describe_element(element: Any, parts: Mapping[str, Part]) -> Iterator[str | Decision]:
    for role, part in parts.items():
        risk = ""
        if role != "image" and part.value.dtype in (tf.float16, tf.bfloat16):
            exact = 2048 if part.value.dtype == tf.float16 else 256
            risk = f", which has rounded fractions, and whole numbers above {exact}"
        yield f"The {role} arrived as {_described(part)}{risk}."
    used = {part.path for part in parts.values()}
    unused = [_described(part) for path, part in parts_by_path(element).items() if path not in used]
    if unused:
        named = {role: part.path for role, part in parts.items()}
        yield Decision.among("layout", named, f"Not used: {'; '.join(unused)}.")


def _decoded(row: Arrays, position: int) -> Arrays:
    if row["image"].dtype != object:
        return row
    try:
        image = tf.io.decode_image(row["image"].item(), channels=3, expand_animations=False)
    except (tf.errors.OpError, ValueError):
        raise ExplorerError(
            f"Sample {position}: the image is a string that is no JPEG, PNG, GIF or BMP. "
            "Decode it in the dataset, or name the image with feature=."
        ) from None
    return {**row, "image": image.numpy()}


def _as_samples(
    rows: list[Arrays], parts: dict[str, Part], opened: Opened, notes: Notes
) -> tuple[list[Sample], SourceHint]:
    shape = rows[0]["image"].shape
    channels_first = len(shape) == 3 and shape[0] in CHANNELS and shape[2] not in CHANNELS
    channels = 0 if len(shape) == 2 else shape[0] if channels_first else shape[-1]
    if len(shape) not in (2, 3) or channels not in (0, *CHANNELS):
        raise ExplorerError(
            f"Cannot take {_described(parts['image'])} as images. Give height x width x 1, 3 or 4 "
            "channels, first or last, batched at most once; or name the image with feature=."
        )
    if channels_first:
        notes.append("The images have their channels first.")
    if channels == 3:
        notes.append("Channels are taken to be RGB.")
    if channels == 4:
        notes.append("Channels are taken to be RGB, and the fourth is dropped.")
    images = [_as_rgb(row["image"], channels_first) for row in rows]
    pixel_range, note = guess_range(images)
    if note:
        notes.append(note)
    if "label" in parts and not _is_one_class_each(rows):
        notes.append(f"Not used: {parts.pop('label').path}, which is not one class per image.")
    if "labels" in parts and rows[0]["labels"].dtype == object:
        notes.append(f"Not used: {parts.pop('labels').path}, which holds text, not class numbers.")
    one_hot = frozenset(role for role in ROLES if role in parts and _is_one_hot(role, rows, images))
    notes += [
        f"The {role} has a weight per class; the highest is taken." for role in sorted(one_hot)
    ]

    samples, padding, has_labelled_padding = [], 0, False
    for position, (row, image) in enumerate(zip(rows, images, strict=True)):
        found: dict[str, Any] = {
            r: row[r].argmax(-1) if r in one_hot else row[r] for r in parts if r != "image"
        }
        if "mask" in found and found["mask"].ndim == 3 and found["mask"].shape[0] == 1:
            found["mask"] = found["mask"][0]
        if "boxes" in found and (found["boxes"].shape == (4,) or not found["boxes"].size):
            found["boxes"] = found["boxes"].reshape(-1, 4)
        flags = {r.removeprefix("flags/"): found.pop(r) != 0 for r in FLAG_KEYS if r in found}
        sample = Sample(pixel_range.restore(image), index=position, flags=flags, **found)
        blank = (sample.boxes == 0).all(axis=1) | (sample.boxes == -1).all(axis=1)
        real = ~blank & (sample.labels >= 0)
        padding += int((~real).sum())
        has_labelled_padding |= bool((blank & (sample.labels >= 0)).any())
        flags = {name: values[real] for name, values in flags.items()}
        samples.append(
            replace(sample, boxes=sample.boxes[real], labels=sample.labels[real], flags=flags)
        )
    if padding:
        notes.append(f"{padding} padding rows (a label below 0, or all 0 or all -1) are left out.")
    batched = is_batch(parts["image"])
    details = (batched, channels_first, channels, pixel_range, has_labelled_padding, one_hot)
    return samples, SourceHint(opened.opening, parts, *details)


def _as_rgb(image: np.ndarray, channels_first: bool) -> np.ndarray:
    image = np.moveaxis(image, 0, -1) if channels_first else np.atleast_3d(image)
    return np.repeat(image, 3, axis=2) if image.shape[2] == 1 else image[..., :3]


def _is_one_class_each(rows: list[Arrays]) -> bool:
    labels = [row["label"] for row in rows]
    if labels[0].dtype == object or len({label.shape for label in labels}) > 1:
        return False
    values = np.array(labels, np.float64).reshape(len(labels), -1)
    if values.shape[1] == 1:
        return bool((values == values.round()).all())
    return bool((values >= 0).all() and np.allclose(values.sum(axis=1), 1, atol=0.02))


def _is_one_hot(role: str, rows: list[Arrays], images: list[np.ndarray]) -> bool:
    shape = rows[0][role].shape
    if role == "mask":
        return len(shape) == 3 and shape[:2] == images[0].shape[:2] and is_one_hot(rows[0][role])
    return len(shape) == {"label": 1, "labels": 2}.get(role) and shape[-1] > 1
