"""Masks that are kept as several binary files: one for each object, or one for each class."""

from __future__ import annotations

import os
from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import islice
from pathlib import Path

import numpy as np

from explorer.base.problems import FileError
from explorer.data.headers import read_header
from explorer.data.names import ROLE_WORDS, folder_of, readable, split_in, words
from explorer.data.pixels import encode_png, resize_nearest
from explorer.readers.files.images import ImageFile, spread
from explorer.readers.masks.survey import read_stored

# Folders with these words hold alternative masks of one class, such as a second annotator's.
_ALTERNATIVE_WORDS = frozenset(
    "st nd rd th annotator expert rater observer reader grader labeler pred prediction "  # noqa: SIM905
    "predictions predicted old new backup copy v version fov roi".split()
)


def _levels(root: Path, file: str) -> tuple[np.ndarray, bool]:
    path = os.path.join(root, file)
    stored = read_stored(picture := ImageFile(file, read_header(path, file), path))
    levels = stored.colours() if stored.values is None else stored.values
    return levels, picture.header.format == "JPEG"


def read_layer(root: Path, file: str, height: int, width: int) -> np.ndarray:
    levels, is_lossy = _levels(root, file)
    inside = levels > (max(levels.max() // 2, 32) if is_lossy else 0)
    return resize_nearest(inside, height, width)


def stacked(root: Path, files: Sequence[str], height: int, width: int) -> bytes:
    """One file for each object, as one mask that numbers them from 1."""
    ids = np.zeros((height, width), np.uint16)
    for id, file in enumerate(files[:65535], 1):
        ids[read_layer(root, file, height, width)] = id
    return encode_png(ids)


def merged(root: Path, files: Mapping[str, int], height: int, width: int) -> bytes:
    """One file for each class, as one mask. Small areas lie on top."""
    ids = np.zeros((height, width), np.uint16)
    layers = [(read_layer(root, file, height, width), id) for file, id in files.items()]
    for inside, id in sorted(layers, key=lambda layer: -np.count_nonzero(layer[0])):
        ids[inside] = id
    return encode_png(ids)


def _is_binary(root: Path, file: str) -> bool:
    try:
        levels, is_lossy = _levels(root, file)
    except FileError:
        return True  # it is reported when its sample is read
    return is_lossy or bool(((levels == 0) | (levels == levels.max())).all())


def class_layers(root: Path, pairs: Sequence[Mapping[str, str]]) -> dict[str, dict[str, str]]:
    """Returns mask files by class and image, if each class has a folder of binary masks."""
    pairs = [each for each in pairs if each]
    examples = [tuple(map(folder_of, next(iter(each.items())))) for each in pairs]
    shared = set.intersection(*(set(words(folder)) for _, folder in examples)) if pairs else set()
    layers: dict[str, dict[str, str]] = defaultdict(dict)
    classes_of = defaultdict(set)
    for (photos, folder), each in zip(examples, pairs, strict=True):
        plain = {*ROLE_WORDS, *shared, *words(photos)}
        own = [w for w in words(folder) if w not in plain and not split_in(w)]
        is_numbered = "class" in words(folder)
        if not own or not _ALTERNATIVE_WORDS.isdisjoint(words(folder)):
            return {}
        if not (is_numbered or any(map(str.isalpha, own))):
            return {}
        part = next(part for part in reversed(folder.split("/")) if own[-1] in words(part))
        name = (
            readable(part) if ROLE_WORDS.isdisjoint(words(part)) or is_numbered else " ".join(own)
        )
        layers[name].update(each)
        classes_of[photos].add(name)
    if all(len(names) < 2 for names in classes_of.values()):
        return {}
    tested = (file for each in layers.values() for file in islice(spread([*each.values()]), 3))
    return dict(layers) if all(_is_binary(root, file) for file in tested) else {}
