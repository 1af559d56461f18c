"""NPZ files of images and labels, under MedMNIST's names (train_images) or Keras's (x_train)."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from explorer.base.errors import ExplorerError
from explorer.base.problems import FileError
from explorer.base.wording import brief, some
from explorer.data.dataset import Dataset
from explorer.data.names import folder_of, split_along, split_in, split_rank, stem_of, words
from explorer.data.sample import Sample
from explorer.readers.files.npz import StoredArray, list_arrays, read_array, read_shape
from explorer.readers.memory.arrays import kept_range, whole_labels
from explorer.readers.memory.samples import read_samples
from explorer.readers.raw.raw_samples import Search

_ROLES = {
    **dict.fromkeys(["x", "image", "images", "img", "imgs", "data", "inputs"], "images"),
    **dict.fromkeys(["y", "label", "labels", "target", "targets"], "labels"),
    **dict.fromkeys(["mask", "masks"], "masks"),
}
_CLASS_NAMES = ("class_names", "label_names", "target_names", "classes")
_CHANNELS = (1, 3, 4)


class _Part(NamedTuple):
    """The arrays of one split."""

    stored: StoredArray  # that of the images
    split: str | None
    images: np.ndarray
    labels: np.ndarray | None
    masks: np.ndarray | None


def _role(stored: StoredArray, count: int) -> str | None:
    """Returns an array's role.

    Of unnamed arrays, two are (x, y), and one goes by its file's name.
    """
    if stored.key.startswith("arr_"):
        if count == 1:
            return next((_ROLES[w] for w in words(stem_of(stored.file))[::-1] if w in _ROLES), None)
        return {"arr_0": "images", "arr_1": "labels"}.get(stored.key) if count == 2 else None
    named = [word for word in words(stored.key) if not split_in(word)]
    return _ROLES.get(named[0]) if len(named) == 1 else None


def _dataset_name(file: str) -> tuple[str, ...]:
    """What the files of one dataset share: their paths without splits, roles and numbers."""
    named = words(folder_of(file)) + words(stem_of(file))
    return tuple(w for w in named if not (split_in(w) or w in _ROLES or w.isdecimal()))


def has_images(search: Search) -> bool:
    """Whether NPZ files are the data. Beside image files they must hold more images than those."""
    files = search.documents("npz")
    if search.options.format is not None or search.named is not None or not search.photos:
        return bool(files) and search.options.format in (None, "npz")
    count = 0
    for file in files[:20]:
        with suppress(FileError):
            listed = list_arrays(search.root, file)
            shapes = [
                read_shape(search.root, s) for s in listed if _role(s, len(listed)) == "images"
            ]
            count += sum(shape[0] for shape in shapes if _are_images(shape))
    return count > 10 * len(search.photos)


def _are_images(shape: Sequence[int]) -> bool:
    if len(shape) == 4:
        return shape[3] in _CHANNELS or shape[1] in _CHANNELS
    return len(shape) == 3 and shape[2] not in _CHANNELS  # else it is one image


def _channels_last(array: np.ndarray) -> np.ndarray:
    is_first = array.ndim == 4 and array.shape[1] in _CHANNELS and array.shape[3] not in _CHANNELS
    return np.moveaxis(array, 1, -1) if is_first else array


def _read_part(search: Search, split: str | None, by_role: dict[str, StoredArray]) -> _Part:
    stored = by_role["images"]
    shape = read_shape(search.root, stored)
    keeps_bands = len(shape) == 4 and search.options.value_range
    if not (_are_images(shape) or keeps_bands) or not all(shape):
        what = f"has {brief(stored.key)} of shape {shape}, which is not a stack of 2D images"
        remedy = "Save images x height x width, with 1, 3 or 4 channels, or pass value_range=."
        raise FileError(stored.file, what, remedy)
    arrays = {role: _channels_last(read_array(search.root, each)) for role, each in by_role.items()}
    for role, array in arrays.items():
        if array.shape[:1] != shape[:1]:
            what = f"has {shape[0]:,} images, and {brief(by_role[role].key)} of shape {array.shape}"
            raise FileError(stored.file, what, "Give each image one.")
    if "masks" not in arrays and np.ndim(arrays.get("labels", 0)) > 2:
        arrays["masks"] = arrays.pop("labels")
    return _Part(stored, split, arrays["images"], arrays.get("labels"), arrays.get("masks"))


def _parts(search: Search, listed: dict[str, list[StoredArray]]) -> Iterator[_Part]:
    groups: dict[tuple[str | None, str, tuple[str, ...]], dict[str, StoredArray]] = defaultdict(
        dict
    )
    for file, arrays in listed.items():
        place = (folder_of(file), tuple(w for w in words(stem_of(file)) if w not in _ROLES))
        for stored in arrays:
            role, split = _role(stored, len(arrays)), split_in(stored.key) or split_along(file)
            if role and role not in groups[(split, *place)]:
                groups[(split, *place)][role] = stored
            elif stored.key not in _CLASS_NAMES:
                search.log.pass_over(file, [f"array {brief(stored.key)}"])
    for (split, *_), by_role in sorted(groups.items(), key=lambda item: split_rank(item[0][0])):
        try:
            if "images" in by_role:
                yield _read_part(search, split, by_role)
        except FileError as error:
            search.log.fail("unreadable_file", error, f"{split or 'it'} is left out")


def _listed(search: Search) -> dict[str, list[StoredArray]]:
    listed = {}
    for file in search.documents("npz"):
        try:
            listed[file] = list_arrays(search.root, file)
        except FileError as error:
            search.log.fail("unreadable_file", error)
    own = [f for f, arrays in listed.items() if any(_role(s, len(arrays)) for s in arrays)]
    whole = [f for f in own if len({split_in(stored.key) for stored in listed[f]} - {None}) > 1]
    if len(whole) > 1 or len(set(map(_dataset_name, own))) > 1:
        raise ExplorerError(f"{search.root} holds several datasets: {some(own)}. Give one file.")
    return listed


def _labels(search: Search, parts: Sequence[_Part]) -> tuple[Iterator[object], list[str]]:
    """The labels of the parts that have some, one after another, and the names of the classes."""
    arrays = [
        part.labels.reshape(len(part.labels), -1) for part in parts if part.labels is not None
    ]
    if len({array.shape[1] for array in arrays}) > 1:
        what = "has labels of another shape in each split"
        raise FileError(parts[0].stored.file, what, "Give every image the same kind of label.")
    if not arrays:
        return iter(()), []
    labels, classes = whole_labels(np.concatenate(arrays), search.options, search.log)
    return iter(labels), classes


def read_npz(search: Search) -> Dataset | None:
    """Reads the files, or logs why they hold no images and returns None."""
    listed, options = _listed(search), search.options
    if not (parts := list(_parts(search, listed))):
        for file, arrays in listed.items() if not search.log.failures else ():
            what = f"has no array of images among: {some([each.key for each in arrays], 8)}"
            remedy = "Name them train_images and train_labels, or x_train and y_train."
            search.log.fail("unknown_file", FileError(file, what, remedy))
        return None
    labels, classes = _labels(search, parts)
    if options.classes and classes:
        options = replace(options, classes=classes)
    if all(map(str.isdecimal, classes)):
        named = (s for arrays in listed.values() for s in arrays if s.key in _CLASS_NAMES)
        for stored in list(named)[:1]:
            classes = read_array(search.root, stored).astype(str).ravel().tolist()
    samples, splits, value_range = [], [], kept_range(options, search.log)
    for part in parts:
        for at, image in enumerate(part.images):
            name = f"{part.stored.file}#{part.stored.key}[{at}]"
            mask = None if part.masks is None else part.masks[at]
            samples.append(Sample(image, mask=mask, value_range=value_range, name=name))
            samples[-1].label = None if part.labels is None else next(labels)
        splits += [part.split] * len(part.images)
    search.log.decide("format", "npz", "Read as npz.", [], noted=False)
    data = read_samples(samples, options, search.log, classes, splits)
    return replace(data, root=search.root, format="npz", annotation_files=list(listed))
