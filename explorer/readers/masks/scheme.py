"""How one dataset's mask files are turned into ids."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from explorer.base.problems import Problem
from explorer.base.wording import counted, some
from explorer.data.pixels import (
    count_values,
    encode_mask,
    encoding_for,
    look_up,
    resize_nearest,
    turn_upright,
    unpack_colours,
)
from explorer.data.records import Encoded, MaskEncoding
from explorer.readers.files.images import ImageFile
from explorer.readers.masks.survey import GRAY, MaskHistogram, histogram_of, read_stored

RED, GREEN, BLUE, ALPHA = range(4)
_JPEG_ERROR = 40  # in levels, beside a sharp edge


def colour_text(colour: int) -> str:
    return f"({colour >> 16}, {colour >> 8 & 255}, {colour & 255})"


def colour_distance(first: int, second: int) -> int:
    """The largest difference in one channel."""
    return max(abs((first >> shift & 255) - (second >> shift & 255)) for shift in (0, 8, 16))


def restore_levels(levels: Mapping[int, int], named: Iterable[int]) -> dict[int, int] | None:
    """Maps each level that JPEG can leave to the id that was painted.

    `levels` are pixel counts. None if the ids lie so close that JPEG turns one into another.
    """
    painted: list[int] = []
    total = sum(levels.values())
    for level in sorted(levels, key=lambda level: -levels[level]):
        if (count := levels[level]) < total / 2000:
            break
        nearest = min(painted, key=lambda id: abs(id - level), default=None)
        if nearest is None or abs(nearest - level) > _JPEG_ERROR:
            painted.append(level)
        # JPEG's errors thin out on both sides of an id. A level that stands out is another id.
        elif 3 * count > levels[nearest] or count > 3 * max(
            levels.get(level + step, 0) for step in (-1, 1)
        ):
            return None
    # A flat area may come out a little lighter or darker.
    known = [*named, 0, 255]
    ids = [min(known, key=lambda id: abs(id - level)) for level in painted]
    ids = [id if abs(id - level) <= 3 else level for id, level in zip(ids, painted, strict=True)]
    if len(ids) < 2 and len(levels) > 1:
        return None
    return {level: min(ids, key=lambda id: abs(id - level)) for level in range(256)}


@dataclass
class MaskScheme:
    names: dict[int, str] = field(default_factory=dict)
    ignore_id: int = 255
    colours: dict[int, int] = field(default_factory=dict)  # where set, colours decide the ids
    snap: bool = False  # every colour takes the nearest of `colours`
    indices: bool = True  # a palette file holds ids, not colours
    channel: int = RED
    threshold: int | None = None  # binary masks: the lowest level of the foreground
    highest: int = 255
    listed: bool = False  # a class list says which ids exist
    two_valued: bool = False  # a guess that only background and foreground occur
    mapping: dict[int, int] = field(default_factory=dict)  # from stored values to other ids

    def levels(self, histogram: MaskHistogram) -> dict[int, int]:
        """Pixels per stored number, before any threshold."""
        if self.channel == ALPHA and histogram.alpha:
            return histogram.alpha
        if histogram.values and (self.indices or not histogram.palette):
            return histogram.values
        counts: dict[int, int] = {}
        for colour, count in histogram.colours.items():
            level = colour >> 8 * (2 - self.channel % ALPHA) & 255
            counts[level] = counts.get(level, 0) + count
        return counts

    def ids(self, picture: ImageFile) -> np.ndarray:
        stored = read_stored(picture)
        if self.colours:
            colours = stored.colours()
            table = self._nearest(list(count_values(colours))) if self.snap else self.colours
            return look_up(colours, table, self.ignore_id)
        if self.channel == ALPHA and stored.alpha is not None:
            levels = stored.alpha
        elif stored.values is not None and (self.indices or stored.palette is None):
            levels = stored.values
        else:
            levels = stored.colours() >> 8 * (2 - self.channel % ALPHA) & 255
        if self.mapping:
            return look_up(levels, {n: self.mapping.get(n, n) for n in count_values(levels)}, 0)
        return levels if self.threshold is None else (levels >= self.threshold).astype(np.uint8)

    def _nearest(self, colours: list[int]) -> dict[int, int]:
        seen, ids = unpack_colours(np.array(colours)), np.zeros(len(colours), int)
        best = np.full(len(colours), np.inf)
        for colour, id in self.colours.items():
            distance = ((seen - unpack_colours(np.array(colour))) ** 2).sum(axis=1)
            ids[distance < best], best = id, np.minimum(best, distance)
        return dict(zip(colours, ids.tolist(), strict=True))

    def _direct(self, picture: ImageFile) -> MaskEncoding | None:
        """The encoding under which TensorFlow gets the same ids from the file itself."""
        header = picture.header
        is_changed = self.snap or self.mapping or (self.channel != RED and not self.colours)
        if is_changed or not header.native:
            return None
        as_rgb = header.bits <= 8 and not (header.mode == "L" and header.bits in (2, 4))
        if self.colours:
            return "colour" if as_rgb else None
        if header.mode == "P" and header.format == "PNG" and self.indices:
            return "palette" if self.threshold is None else None
        if self.threshold is not None:
            return "binary" if self.threshold == 128 and as_rgb else None
        if header.format != "PNG" or header.mode == "P":
            return None
        return (
            "gray"
            if header.bits == 8
            else "gray16"
            if header.bits == 16 and header.mode == "L"
            else None
        )

    def encode(self, picture: ImageFile, orientation: int, size: tuple[int, int] | None) -> Encoded:
        """`size` is given where the upright mask must be resized to it."""
        direct = None if size else self._direct(picture)
        if direct and isinstance(picture.content, str):
            return Encoded(direct, picture.name, None, orientation)
        encoding = encoding_for(min(self.ignore_id, 0) if self.colours else 0, self.highest)
        if self.threshold is None and not self.colours and picture.header.bits > 8:
            encoding = "gray16" if picture.is_deep else "int32"
        return Encoded(encoding, make=partial(self._made, picture, orientation, size, encoding))

    def _made(
        self, picture: ImageFile, orientation: int, size: tuple[int, int] | None, encoding: str
    ) -> bytes:
        ids = turn_upright(self.ids(picture), orientation)
        return encode_mask(resize_nearest(ids, *size) if size else ids, encoding)

    def inspect(self, picture: ImageFile) -> Iterator[Problem]:
        return self.faults(histogram_of(picture))

    def faults(self, histogram: MaskHistogram) -> Iterator[Problem]:
        """Yields a problem for each way in which one mask does not fit the scheme."""
        file = histogram.picture.name
        if self.colours:
            colours = histogram.all_colours
            if not self.snap and (unknown := [c for c in colours if c not in self.colours]):
                pixels = counted(sum(colours[colour] for colour in unknown), "pixel")
                what = f"{pixels} of {some(list(map(colour_text, unknown)))}, not in the table"
                yield Problem("unknown_colour", file, None, what, f"read as {self.ignore_id}")
            return
        levels = self.levels(histogram)
        by_channel = not (histogram.values and (self.indices or not histogram.palette))
        in_channel = 255 << 8 * (2 - self.channel % ALPHA)
        if by_channel and self.threshold is None and self.channel != ALPHA:
            odd = [c for c in histogram.colours if c % GRAY and c & ~in_channel]
            if odd and histogram.picture.header.format != "JPEG":
                what = f"holds the colour {colour_text(odd[0])}, where other masks hold ids"
                yield Problem("unknown_colour", file, None, what, "read by one channel")
        if self.two_valued and (others := [n for n in levels if 0 < n < (self.threshold or 0)]):
            what = f"holds the values {some(others)}, where other masks are binary"
            action = 'read as background (mask_255="ignore" keeps the ids)'
            yield Problem("unknown_class", file, None, what, action)
        if self.listed and self.threshold is None:
            ids = (self.mapping.get(level, level) for level in levels)
            unknown = [id for id in ids if id not in self.names and id != self.ignore_id]
            if unknown:
                what = f"holds the id {some(unknown)}, which the class list does not name"
                yield Problem("unknown_class", file, None, what, "kept")
