"""COCO's panoptic PNGs, in which a pixel's colour is the id of its segment."""

from __future__ import annotations

import os
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from explorer.base.wording import brief
from explorer.data.headers import opened
from explorer.data.names import folder_of, join, name_of, stem_of
from explorer.data.pixels import pack_colours, resize_nearest
from explorer.readers.files.finder import Finder
from explorer.readers.files.text import as_name, whole_number
from explorer.readers.raw.raw_samples import Annotation, Found, RawSample, Search
from explorer.readers.raw.shapes import Raster


@dataclass(frozen=True, eq=False)
class SegmentFile:
    root: Path
    name: str

    def segment(self, id: int) -> Raster:
        return partial(self._holding, [id], False)

    def void(self, ids: Collection[int]) -> Raster:
        """Returns the shape of the pixels that are in none of these segments."""
        return partial(self._holding, list(ids), True)

    def _holding(self, ids: list[int], invert: bool, height: int, width: int) -> np.ndarray:
        return resize_nearest(np.isin(_segment_ids(self), ids, invert=invert), height, width)


@lru_cache(maxsize=2)  # an image's segments are drawn one after another
def _segment_ids(file: SegmentFile) -> np.ndarray:
    with opened(os.path.join(file.root, file.name), file.name) as image:
        return pack_colours(np.asarray(image.convert("RGB"))[..., ::-1])  # red is the low byte


class SegmentFiles:
    def __init__(self, search: Search) -> None:
        self._search = search
        self._voids: list[tuple[RawSample, Annotation]] = []
        self._used: set[str] = set()

    @cached_property
    def _finder(self) -> Finder:
        tree = self._search.tree
        return Finder(tree.root, [path for path in tree.images if path.lower().endswith(".png")])

    def _find(self, written: str, file: str, photo: str) -> str | None:
        """Finds a PNG of segments. It is usually in a folder that is named like the JSON."""
        usual = join(join(folder_of(file), stem_of(file)), written)
        if usual in self._search.tree.files:
            return usual
        found = self._finder.matches(join(stem_of(file), name_of(written)), file)
        return next((path for path in found if path != photo), None)

    def shapes(
        self, written: Any, segments: Sequence[dict], file: str, row: int, sample: RawSample | None
    ) -> Sequence[Raster | None]:
        if sample is None:
            return [None] * len(segments)
        if not (path := self._find(as_name(written), file, sample.name)):
            what, action = f"the segments' PNG {brief(written)} is missing", "kept with boxes only"
            self._search.log.add("missing_mask", file, what, action, row, sample.name)
            return [None] * len(segments)
        self._used.add(path)
        picture = SegmentFile(self._search.root, path)
        ids = [whole_number(segment.get("id")) or -1 for segment in segments]
        self._voids.append((sample, Annotation(None, None, row, (), picture.void(ids))))
        return [picture.segment(id) for id in ids]

    def finish(self, found: Found) -> None:
        """Marks the pixels that lie in no segment as ignored, since they are not background."""
        found.pictures = self._used
        for sample, void in self._voids:
            sample.objects.append(void)
