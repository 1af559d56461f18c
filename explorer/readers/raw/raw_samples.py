"""What a format's reader is given, and what it hands back before any image is opened."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from explorer.base.problems import Log
from explorer.data.names import folder_of, suffix_of
from explorer.readers.files.finder import Finder
from explorer.readers.files.images import ImageFile, spread
from explorer.readers.files.text import TextFiles
from explorer.readers.files.tree import Tree
from explorer.readers.raw.options import LoadOptions


class RawPoints(NamedTuple):
    """What an object has beside its box, in pixels unless `Found.relative_points`."""

    keypoints: Sequence[float] | None = None  # x, y, visibility, x, ...
    names: tuple[str, ...] = ()  # of those keypoints; without, they go by position
    corners: Sequence[float] | None = None  # x, y, four times


class Annotation(NamedTuple):
    """One object, as its file has it."""

    box: Sequence[float] | None  # None: it only appears in the mask
    label: int | str | None  # a position in `Found.classes`, a name, or None for "ignore"
    row: int
    flags: tuple[str, ...] = ()  # those that are set
    shape: Any = None  # what `Found.paint` draws
    # Set where the box is the bounds of a shape, which `box_format=` must leave alone.
    fixed_format: str | None = None
    points: RawPoints | None = None


@dataclass(slots=True)
class RawSample:
    """One sample, as its annotation file has it."""

    name: str  # the image's path relative to the root, unless `embedded`
    source: str = ""  # the annotation file
    objects: list[Annotation] = field(default_factory=list)
    declared: tuple[int, int] | None = None  # height and width, as the annotation says
    row: int | None = None
    split: str | None = None
    label: str | float | tuple[str, ...] | None = None  # a class, a number or several classes
    embedded: ImageFile | None = None
    embedded_mask: ImageFile | None = None
    source_id: int | str | None = None
    is_annotated: bool = True  # False where its objects are unknown, which is not having none

    @property
    def classes(self) -> tuple[str, ...]:
        """The classes of the whole image."""
        if isinstance(self.label, str):
            return (self.label,)
        return self.label if isinstance(self.label, tuple) else ()

    def rename_classes(self, names: Mapping[str, str]) -> None:
        if renamed := tuple(names.get(name, name) for name in self.classes):
            self.label = renamed if isinstance(self.label, tuple) else renamed[0]


class Columns(NamedTuple):
    """The objects of all samples, field by field: a large dataset is walked only once."""

    boxes: list[Sequence[float] | None]
    labels: list[int | str | None]
    rows: list[int]
    flags: list[tuple[str, ...]]
    shapes: list[Any]
    fixed_formats: list[str | None]
    points: list[Any]
    starts: np.ndarray  # sample i has the objects from starts[i] to starts[i + 1]
    boxed: np.ndarray  # False for what is only drawn in the mask

    @classmethod
    def of(cls, samples: Sequence[RawSample]) -> Columns:
        cells: list[Any] = list(
            chain.from_iterable(chain.from_iterable(d.objects for d in samples))
        )
        width = len(Annotation._fields)
        columns: list[Any] = [cells[at::width] for at in range(width)]
        starts = np.cumsum([0, *(len(sample.objects) for sample in samples)])
        return cls._make([*columns, starts, np.fromiter(map(bool, columns[0]), bool)])


# Draws (id, shape, row) triples on a mask of a height and width; reports a faulty shape's row.
Painter = Callable[
    [Sequence[tuple[int, Any, int]], int, int, Callable[[int, str], None]], np.ndarray
]


class DeclaredMasks(NamedTuple):
    """Mask files that an annotation file describes."""

    file: str
    paths: dict[str, str]  # by photograph
    names: dict[int, str]
    mapping: dict[int, int]  # from stored values to ids, where they differ


@dataclass
class Found:
    """Everything that a format's reader has found."""

    format: str
    samples: list[RawSample]
    classes: list[str] = field(default_factory=list)  # the declared ones, in order
    box_format: str | None = None  # None: the format has no boxes
    flag_names: tuple[str, ...] = ()
    files: list[str] = field(default_factory=list)
    paint: Painter | None = None
    # Splits whose members are all named, so that no other image joins them by its folder.
    listed_splits: set[str] = field(default_factory=set)
    class_ids: dict[int, int | str] = field(default_factory=dict)  # by position in `classes`
    relative_points: bool = False  # keypoints and corners are fractions of the image
    keypoint_names: list[str] = field(default_factory=list)
    keypoint_count: int = 0  # for objects that do not name theirs, where it is declared
    flip_pairs: list[tuple[int, int]] | None = None
    skeleton: list[tuple[str, str]] = field(default_factory=list)
    # Images that are a part of the annotations, and so neither photographs nor mask files.
    pictures: set[str] = field(default_factory=set)
    # Images that lie among the annotated ones, and that the annotations do not mention.
    unlisted: list[str] = field(default_factory=list)
    masks: DeclaredMasks | None = None
    depth_scale: float = 1  # the value that means 1 in a depth map that is stored as integers
    # Where files number the classes differently: each file's ids, by class name.
    ids_by_file: dict[str, dict[str, int | str]] = field(default_factory=dict)

    def settle_tags(self) -> None:
        """Turns tags into one class for each image, unless some image has several.

        An image without a tag is unlabelled. If the data has objects too, it counts as having none
        of the tags.
        """
        tagged = [sample for sample in self.samples if isinstance(sample.label, tuple)]
        has_tags = any(sample.label for sample in tagged)
        if has_tags and not any(sample.objects for sample in self.samples):
            self.box_format, self.flag_names = None, ()
        elif has_tags and not all(sample.label for sample in tagged):
            return
        is_single = all(len(sample.classes) < 2 for sample in tagged)
        for sample in tagged:
            sample.label = (
                (sample.classes[0] if is_single else sample.label) if sample.label else None
            )


@dataclass
class Search:
    """The files in which a reader looks."""

    tree: Tree
    photos: list[str]  # the images that are not masks
    options: LoadOptions
    log: Log
    named: list[str] | None = None  # the annotation files, where the user named them
    # By "maps/NAME" or "paired/NAME": from photograph to file.
    planes: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    plane_files: set[str] = field(default_factory=set)  # with those that were left out

    @property
    def root(self) -> Path:
        return self.tree.root

    @property
    def texts(self) -> TextFiles:
        return self.tree.texts

    @cached_property
    def finder(self) -> Finder:
        return Finder(self.root, self.photos)

    def documents(self, *suffixes: str) -> list[str]:
        if self.named is None:
            return self.tree.with_suffix(*suffixes)
        return [file for file in self.named if suffix_of(file) in suffixes or self.options.format]

    def unnamed(self) -> Search:
        return replace(self, named=None)

    def like(
        self,
        suffixes: Sequence[str],
        has_sign: Callable[[str], object],
        tries: int = 200,
        *,
        and_end: bool = False,
    ) -> list[str]:
        """Finds the files of a format that has one for each image.

        A folder's files are all taken if `has_sign` is true for the start of one that is sampled.
        """
        folders = defaultdict(list)
        for file in self.documents(*suffixes):
            folders[folder_of(file)].append(file)

        def shows_sign(files: list[str]) -> bool:
            texts = (self.texts.peek(f, and_end=and_end) for f in islice(spread(files), 200))
            return any(map(has_sign, islice(filter(str.strip, texts), tries)))

        return [file for files in folders.values() if shows_sign(files) for file in files]

    def image_for(self, file: str, written: str) -> str | None:
        """Returns the image that an annotation file describes: by its stem, else by `written`."""
        beside = self.finder.beside(file)
        if len(beside) == 1:
            return beside[0]
        return self.finder.find(written, file, self.log)

    def neighbours(self, samples: Iterable[RawSample]) -> list[str]:
        """The images that have no sample but lie in a folder with one that has."""
        taken = {sample.name for sample in samples}
        folders = set(map(folder_of, taken))
        return [path for path in self.photos if path not in taken and folder_of(path) in folders]

    def unannotated(
        self, samples: Sequence[RawSample], *, expected: bool = False
    ) -> list[RawSample]:
        """Returns samples for the neighbours, in formats with one annotation file per image."""
        paths = [] if self.named is not None else self.neighbours(samples)
        for path in [] if expected else paths:
            self.log.add("missing_annotation", path, "has no annotation file", "kept as unlabelled")
        return [RawSample(path, is_annotated=expected) for path in paths]
