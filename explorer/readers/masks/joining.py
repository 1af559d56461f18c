"""Joins mask files to their images: sizes, names, and boxes from instance masks."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from explorer.base.problems import FileError, Log
from explorer.base.progress import progress
from explorer.base.wording import counted
from explorer.data.exports import Export
from explorer.data.headers import ImageHeader, read_header
from explorer.data.names import fold, folder_of
from explorer.data.pixels import (
    bounds_by_id,
    count_values,
    resize_nearest,
    turn_upright,
)
from explorer.data.records import Encoded
from explorer.readers.files.images import ImageFile, note_left_out, same_shape
from explorer.readers.masks.decisions import decide
from explorer.readers.masks.layers import merged, read_layer, stacked
from explorer.readers.masks.objects import masks_of_boxes
from explorer.readers.masks.pairing import Pairing
from explorer.readers.masks.scheme import MaskScheme, colour_distance
from explorer.readers.masks.survey import MaskHistogram, survey
from explorer.readers.raw import known
from explorer.readers.raw.class_lists import (
    Legend,
    find_legends,
    given_classes,
    given_legend,
    note_legend,
)
from explorer.readers.raw.class_order import natural_key
from explorer.readers.raw.earlier_export import match_mask_ids, name_own_ids
from explorer.readers.raw.raw_samples import Annotation, Found, RawSample, Search

_WITHOUT = "its image is kept without a mask"


class Fitted(NamedTuple):
    """A mask file, with the turn and the resizing that align it with its upright image."""

    picture: ImageFile
    orientation: int
    size: tuple[int, int] | None  # to resize to

    def ids(self, scheme: MaskScheme) -> np.ndarray:
        ids = turn_upright(scheme.ids(self.picture), self.orientation)
        return resize_nearest(ids, *self.size) if self.size else ids


def _fit(mask: ImageFile, image: ImageHeader, log: Log) -> Fitted | None:
    own, wanted = mask.header.upright, image.upright
    if own == wanted:
        return Fitted(mask, mask.header.orientation, None)
    if (mask.header.height, mask.header.width) == (image.height, image.width):
        log.note("Masks that have the stored size of an EXIF-turned image are turned with it.")
        return Fitted(mask, image.orientation, None)
    what = f"is {own[1]}x{own[0]} but its image is {wanted[1]}x{wanted[0]}"
    if same_shape(own, wanted):
        log.add("mask_size", mask.name, what, "resized to the image")
        return Fitted(mask, mask.header.orientation, wanted)
    log.add("mask_size", mask.name, f"{what}, another shape", _WITHOUT)
    return None


def _open(
    search: Search, path: str | None, image: ImageHeader, join: Callable[..., bytes] | None = None
) -> Fitted | None:
    """Opens a mask. `join`, if given, makes it from several files at a height and a width."""
    if path is None:
        return None
    try:
        whole = os.path.join(search.root, path)
        picture = ImageFile(path, read_header(whole, path), whole)
        if join:
            header = picture.header._replace(format="PNG", mode="L", bits=16, tiff=None)
            picture = ImageFile(path, header, partial(join, *header[1:3]))
        return _fit(picture, image, search.log)
    except FileError as error:
        search.log.fail("unreadable_mask", error, _WITHOUT)
        return None


def _report_missing(samples: Sequence[RawSample], pairing: Pairing, log: Log) -> None:
    with_masks = {folder_of(sample.name) for sample in samples if sample.name in pairing.masks}
    bare: Counter[str] = Counter()
    for sample in samples:
        if sample.name not in pairing.masks and sample.embedded_mask is None:
            bare[folder_of(sample.name)] += 1
    for sample in samples:
        folder = folder_of(sample.name)
        alone = folder in with_masks or bare[folder] == 1
        if alone and sample.name not in pairing.masks and sample.embedded_mask is None:
            log.add("missing_mask", sample.name, "has no mask", "kept without one")
    for folder, count in bare.items():
        if folder not in with_masks and count > 1:
            what = f"has {counted(count, 'image')} and no masks for them"
            log.add("missing_mask", folder or ".", what, "kept without")


def _legend(search: Search, found: Found, first: ImageFile) -> Legend | None:
    """Names for class masks: given, in a file, or those that the dataset's makers define."""
    if given := given_legend(search.options, "mask_classes", search.log):
        return given
    if found.box_format is None and (given := given_legend(search.options, "classes", search.log)):
        return given
    if found.masks and found.masks.names:
        return Legend(found.masks.names, {}, found.masks.file)
    # A list that numbers the classes of boxes from 0 leaves no id for a mask's background.
    legends = [
        each
        for each in find_legends(search.tree)
        if each.names.get(0) not in found.classes or each.colours
    ]
    if legends:
        found.files.append((legend := max(legends, key=lambda each: bool(each.colours))).file)
        return legend
    name = fold(first.name)
    if found.format == "oxford_pets":
        return Legend(known.TRIMAP_NAMES, {}, "Oxford Pets")
    if found.format == "cityscapes" and "color" not in name:
        names = known.CITYSCAPES_TRAIN_NAMES if "trainid" in name else known.CITYSCAPES_NAMES
        return Legend(dict(enumerate(names)), {}, "Cityscapes")
    return None


def _voc_legend(
    found: Found, scheme: MaskScheme, histograms: Sequence[MaskHistogram]
) -> Legend | None:
    """Returns VOC's names if the labels confirm them. Other data uses its folders too."""
    boxes = {each.label for sample in found.samples for each in sample.objects}
    if found.format != "voc" or not boxes or not boxes.issubset(known.VOC_NAMES):
        return None
    ids = {id for histogram in histograms for id in scheme.levels(histogram)} - {0, 255}
    if scheme.colours or not ids.issubset(known.VOC_NAMES.index(str(name)) for name in boxes):
        return None
    return Legend(dict(enumerate(known.VOC_NAMES)), {}, "Pascal VOC")


def _class_scheme(
    search: Search, found: Found, masks: Sequence[ImageFile]
) -> tuple[MaskScheme, list[MaskHistogram]]:
    legend, log = _legend(search, found, masks[0]), Log()
    if found.masks and found.masks.mapping:
        search.log.note(f"Mask values become ids through label_mapping in {found.masks.file}.")
        names = dict(legend.names) if legend else {}
        highest = max(255, *found.masks.mapping.values())
        scheme = MaskScheme(names, highest=highest, listed=bool(names), mapping=found.masks.mapping)
        return scheme, survey(masks, search.log)
    scheme, histograms = decide(masks, legend, search.options.mask_255, log)
    if legend is None and (legend := _voc_legend(found, scheme, histograms)):
        scheme, histograms = decide(masks, legend, search.options.mask_255, log := Log())
    search.log.extend(log)
    if (
        legend
        and legend.file in found.files
        and set(legend.names.values()).isdisjoint(scheme.names.values())
    ):
        found.files.remove(legend.file)  # it named nothing, so it counts as unread
    if legend and not scheme.colours:
        note_legend(
            search, "mask_classes", legend, f"Mask ids take their names from {legend.file}."
        )
    elif not scheme.colours:
        search.log.decide("mask_classes", None, "No file names the masks' ids.", noted=False)
    return scheme, histograms


def _layer_ids(search: Search, pairing: Pairing) -> dict[str, int]:
    """Returns ids from 1 for classes that each have a folder of binary masks."""
    if not pairing.layers:
        return {}
    given = given_legend(search.options, "mask_classes", search.log)
    names = [name for name in given.by_position() if name != "background"] if given else []
    names += sorted(set(pairing.layers.values()).difference(names), key=natural_key)
    ids = {name: id for id, name in enumerate(names, 1)}
    if earlier := search.options.earlier:
        own = dict(enumerate(["background", *names]))
        classes = match_mask_ids(own, earlier.export, {0: 0})[0]
        ids = {name: id for id, name in sorted(classes.items()) if id}
    return ids


def _keep_ids(scheme: MaskScheme, export: Export) -> None:
    """Gives colours the ids that they have in the export. Stored ids stay as they are."""
    if not scheme.colours:
        scheme.names = name_own_ids(scheme.names, export)
        return
    before = dict(export.header.get("mask_colours", ()))
    known = {}
    for colour, id in scheme.colours.items():
        if scheme.names.get(id) not in export.mask_classes.values():
            # Lossy masks give slightly other colours from one survey to the next.
            near = [c for c in before if colour_distance(c, colour) <= (40 if scheme.snap else 0)]
            if near:
                known[id] = before[near[0]]
    scheme.names, new_ids = match_mask_ids(scheme.names, export, known)
    scheme.colours = {colour: new_ids.get(id, id) for colour, id in scheme.colours.items()}
    scheme.highest = max(scheme.highest, *scheme.names)
    if scheme.ignore_id == 0 and (len(scheme.names) > 2 or scheme.colours[0] != 0):
        scheme.ignore_id = 255  # these masks only looked binary


class MaskFiles:
    """The masks of a list of samples, by position."""

    def __init__(
        self, search: Search, found: Found, pairing: Pairing, images: Sequence[ImageHeader]
    ) -> None:
        self._search, self._found, self._pairing = search, found, pairing
        self._images = images
        layer_ids = _layer_ids(search, pairing)
        self.fitted: list[Fitted | None] = []
        for at, sample in enumerate(progress(found.samples, "Opening masks")):
            path = pairing.masks.get(sample.name)
            if sample.embedded_mask:
                self.fitted.append(_fit(sample.embedded_mask, images[at], search.log))
            else:
                join, files = None, pairing.stacks.get(path or "")
                if files and layer_ids:
                    ids = {file: layer_ids[pairing.layers[file]] for file in files}
                    join = partial(merged, search.root, ids)
                elif files:
                    join = partial(stacked, search.root, files)
                self.fitted.append(_open(search, path, images[at], join))
        _report_missing(found.samples, pairing, search.log)
        self.scheme = MaskScheme()
        pictures = [each.picture for each in self.fitted if each]
        if not pictures:
            return
        note_left_out(pictures, search.log)
        if layer_ids:
            self.scheme.names = {0: "background", **{id: name for name, id in layer_ids.items()}}
            self.scheme.ignore_id = 255 if max(self.scheme.names) < 255 else -1
        elif pairing.instances:
            self.scheme, histograms = decide(pictures, None, search.options.mask_255, search.log)
            self._name_instances(pairing, images)
        else:
            self.scheme, histograms = _class_scheme(search, found, pictures)
            if search.options.earlier:
                _keep_ids(self.scheme, search.options.earlier.export)
            unnamed = not (self.scheme.listed or self.scheme.colours) and len(self.scheme.names) > 2
            search.log.decide("mask_kind", "class", "Mask ids are taken as classes.", noted=unnamed)
            for histogram in histograms:
                search.log.problems += self.scheme.faults(histogram)
        failed = {error.file for error in search.log.failures}
        self.fitted = [None if f and f.picture.name in failed else f for f in self.fitted]

    def encoded(self, position: int) -> Encoded | None:
        fitted = self.fitted[position]
        return self.scheme.encode(*fitted) if fitted else None

    def inspections(self, position: int) -> tuple[partial, ...]:
        fitted = self.fitted[position]
        return (partial(self.scheme.inspect, fitted.picture),) if fitted else ()

    def object_masks(
        self, position: int, kept: np.ndarray, boxes: np.ndarray
    ) -> Iterator[np.ndarray]:
        fitted, size = self.fitted[position], self._images[position].upright
        ids = fitted.ids(self.scheme) if fitted else np.zeros(size, np.uint8)
        files = self._pairing.stacks.get(fitted.picture.name, []) if fitted else []

        def whole(id: int) -> np.ndarray:
            return read_layer(self._search.root, files[id - 1], *size)

        return masks_of_boxes(ids, boxes, self.scheme.ignore_id, whole if files else None)

    def _name_instances(self, pairing: Pairing, images: Sequence[ImageHeader]) -> None:
        scheme, found, log = self.scheme, self._found, self._search.log
        scheme.listed = False
        why = "Each id in a mask is one object."
        if not any(sample.objects for sample in found.samples):
            self._derive_boxes(pairing, images)
            found.box_format = found.box_format or "xyxy"
            why = "Each id in a mask is one object, and gives a box."
        log.decide("mask_kind", "instance", why)
        scheme.names = {id: f"instance {id}" if id else "background" for id in sorted(scheme.names)}

    def _derive_boxes(self, pairing: Pairing, images: Sequence[ImageHeader]) -> None:
        search, found = self._search, self._found
        semantic = [
            _open(search, pairing.class_masks.get(sample.name), image)
            for sample, image in zip(found.samples, images, strict=True)
        ]
        pictures = [each.picture for each in semantic if each]
        classes = _class_scheme(search, found, pictures)[0] if pictures else MaskScheme()
        earlier = search.options.earlier and search.options.earlier.export.classes
        given = given_classes(search.options, search.log) or earlier or ["object"]
        work = zip(found.samples, self.fitted, semantic, strict=True)
        for sample, fitted, class_mask in progress(work, "Finding objects", len(images)):
            try:
                if fitted:
                    class_ids = class_mask.ids(classes) if class_mask else None
                    sample.source, sample.declared = fitted.picture.name, None
                    sample.objects = self._objects(
                        fitted.ids(self.scheme), class_ids, classes, given[0]
                    )
            except FileError as error:
                search.log.fail("unreadable_mask", error, _WITHOUT)

    def _objects(
        self, ids: np.ndarray, class_ids: np.ndarray | None, classes: MaskScheme, unnamed: str
    ) -> list[Annotation]:
        objects = []
        is_cityscapes = self._found.format == "cityscapes"
        for id, box in bounds_by_id(ids).items():
            if id == self.scheme.ignore_id:
                continue
            self.scheme.names[id] = ""
            # Cityscapes numbers objects as class * 1000 + n; a lower id is stuff or a crowd.
            if id == 0 or (is_cityscapes and id < 1000):
                continue
            name = unnamed
            if is_cityscapes and id // 1000 < len(known.CITYSCAPES_NAMES):
                name = known.CITYSCAPES_NAMES[id // 1000]
            elif class_ids is not None:
                window = (slice(int(box[1]), int(box[3])), slice(int(box[0]), int(box[2])))
                counts = count_values(class_ids[window][ids[window] == id])
                commonest = max(counts, key=counts.__getitem__)
                name = classes.names.get(commonest, str(commonest))
            objects.append(Annotation(box, name, 0, fixed_format="xyxy"))
        return objects
