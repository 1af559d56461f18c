"""Gives each sample its image, maps and paired images, in one form for the whole dataset."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

from explorer.base.problems import FileError, Log, Problem
from explorer.base.progress import progress
from explorer.data.fields import zoom_of
from explorer.data.kinds import is_image, kind_of
from explorer.data.pixels import encode_array, resize_nearest
from explorer.data.records import Encoded
from explorer.data.schema import RGB
from explorer.readers.files.images import (
    ImageFile,
    choose_white,
    encode_image,
    measure_scale,
    note_left_out,
    overexposure,
    same_shape,
)
from explorer.readers.files.pixel_scale import PixelScale
from explorer.readers.planes.bands import Bands, choose_range, offer_bands
from explorer.readers.planes.values import open_plane, read_values, value_form
from explorer.readers.raw.raw_samples import Search
from explorer.runtime.core.schema import Field

Inspections = tuple[Callable[[], Iterable[Problem]], ...]
_NO_PLANES: Mapping[str, Encoded] = {}


def _sizes(plane: ImageFile, image: ImageFile) -> str:
    (height, width), own = image.header.upright, plane.header.upright
    return f"is {own[1]}x{own[0]} but {image.name} is {width}x{height}"


def _map_bytes(plane: ImageFile, size: tuple[int, int], divisor: float) -> bytes:
    values = resize_nearest(read_values(plane), *size)
    return encode_array(values / divisor if values.dtype.kind in "iu" else values, "float32")


def _encode_map(plane: ImageFile, size: tuple[int, int], divisor: float) -> Encoded:
    header = plane.header
    is_gray_png = (header.format, header.mode) == ("PNG", "L") and header.bits >= 8
    if is_gray_png and header.upright == size and divisor == 1:
        return Encoded("gray16" if plane.is_deep else "gray", plane.name, None, header.orientation)
    return Encoded("array", make=partial(_map_bytes, plane, size, divisor))


class Planes:
    """The planes of all samples. `kept` lists the samples that have each one in a fitting shape."""

    def __init__(
        self, search: Search, names: Sequence[str], images: Sequence[ImageFile], depth_scale: float
    ) -> None:
        self._depth_scale = depth_scale
        self._search, self._names, self._images = search, names, images
        self._log: Log = search.log
        self._files: dict[str, dict[int, ImageFile]] = {}
        self._bands: dict[str, Bands] = {}
        self.kept: Sequence[int] = range(len(images))
        self.fields = {"image": RGB}
        self.value_range: tuple[float, float] | None = None
        self._white, self._scale = 255, PixelScale()
        options = search.options
        keeps_values = bool(images) and (options.bands or options.value_range) is not None
        if keeps_values:
            self._choose_bands("image", dict(enumerate(images)), 1)
        for key, matches in search.planes.items():
            self._open(key, matches)
            if self.kept:
                (self._fit_pair if is_image(key) else self._fit_map)(key)
        pairs = [files for key, files in self._files.items() if is_image(key)]
        pictures = [images[at] for at in self.kept]
        if keeps_values and pictures:
            self.value_range = choose_range(self._bands["image"], pictures, options, self._log)
            for bands in self._bands.values():
                bands.fill = self.value_range[0]
        else:
            pictures += [files[at] for files in pairs for at in self.kept]
            self._white = choose_white(pictures, options.white_level, self._log)
            self._scale = measure_scale(pictures, options.white_level, self._log)
            note_left_out(pictures, self._log)
            offer_bands(pictures, self._log)

    def _keep(self, kind: str, test: Callable[[int], object]) -> None:
        """Leaves out the samples for which the test raises."""
        kept = []
        for at in progress(self.kept, "Opening maps and pairs"):
            try:
                test(at)
                kept.append(at)
            except FileError as error:
                self._log.fail(kind, error, "the sample is left out")
        self.kept = kept

    def _open(self, key: str, matches: Mapping[str, str]) -> None:
        files = self._files[key] = {}
        argument, _, name = key.partition("/")

        def open_one(at: int) -> None:
            if self._names[at] not in matches:
                remedy = f"Add it, or pass {argument}=False."
                raise FileError(self._names[at], f"has no {name or argument}", remedy)
            files[at] = open_plane(self._search.root, matches[self._names[at]])

        self._keep("missing_plane", open_one)

    def _choose_bands(self, key: str, files: Mapping[int, ImageFile], zoom: int) -> None:
        pictures = [files[at] for at in self.kept]
        # A pair with other bands than the image, such as a clean RGB picture, keeps them all.
        is_alike = key == "image" or value_form(pictures[0]).channels == self._bands["image"].count
        bands = Bands.of(pictures, self._search.options.bands if is_alike else None)
        self._bands[key], self.fields[key] = bands, bands.field(key, zoom)
        self._keep("band_count", lambda at: bands.check(files[at]))

    def _fit_map(self, key: str) -> None:
        files, kind = self._files[key], kind_of(key)
        counts = {at: value_form(files[at]).channels for at in self.kept}
        channels = kind.channels or Counter(counts.values()).most_common(1)[0][0]
        self.fields[key] = Field(key, "float32", () if channels == 1 else (channels,))

        def fit(at: int) -> None:
            plane, image = files[at], self._images[at]
            if counts[at] != channels:
                others = f"{kind.name} has" if kind.channels else "the others have"
                what = f"has {counts[at]} channels, where {others} {channels}"
                raise FileError(plane.name, what, f"Give each file {channels}.")
            if not same_shape(plane.header.upright, image.header.upright):
                what = f"{_sizes(plane, image)}, another shape"
                raise FileError(plane.name, what, "Give each file its image's size.")
            if plane.header.upright != image.header.upright and not kind.can_resize:
                raise FileError(plane.name, _sizes(plane, image), "Give it its image's size.")
            if plane.header.upright != image.header.upright:
                what, action = _sizes(plane, image), "resized to the image, with its values kept"
                self._log.add("plane_size", plane.name, what, action, None, self._names[at])

        self._keep("plane_size", fit)

    def _fit_pair(self, key: str) -> None:
        files, images = self._files[key], self._images
        zooms = {
            at: zoom_of(images[at].header.upright, files[at].header.upright) for at in self.kept
        }
        [(zoom, _)] = Counter(filter(None, zooms.values())).most_common(1) or [(1, 0)]
        self.fields[key] = RGB._replace(name=key, zoom=zoom)

        def fit(at: int) -> None:
            if files[at].header.format == "NPY" and not self._bands:
                raise FileError(files[at].name, "is not an image", "Pass value_range= to read it.")
            if zooms[at] != zoom:
                fault = f"others are {zoom} times as large" if zooms[at] else "no whole multiple"
                remedy = "Give a pair its image's size, or one whole multiple of it."
                raise FileError(files[at].name, f"{_sizes(files[at], images[at])}: {fault}", remedy)

        self._keep("plane_size", fit)
        if self._bands and self.kept:
            self._choose_bands(key, files, zoom)

    def _encoded(self, key: str, picture: ImageFile, at: int) -> Encoded:
        if not is_image(key):
            divisor = self._depth_scale if key == "maps/depth" else 1
            return _encode_map(picture, self._images[at].header.upright, divisor)
        if self._bands:
            return self._bands[key].encoded(picture)
        return encode_image(picture, self._white, self._scale)

    def image(self, at: int) -> Encoded:
        return self._encoded("image", self._images[at], at)

    def others(self, at: int) -> Mapping[str, Encoded]:
        if not self._files:
            return _NO_PLANES
        return {key: self._encoded(key, files[at], at) for key, files in self._files.items()}

    def inspections(self, at: int) -> Inspections:
        image = self._images[at]
        if not self._bands:
            return (partial(overexposure, image, self._white),) if image.is_deep else ()
        return tuple(
            partial(bands.inspect, image if key == "image" else self._files[key][at])
            for key, bands in self._bands.items()
        )
