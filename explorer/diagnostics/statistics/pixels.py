"""Running totals of pixel values and mask ids. They do not grow with the number of images."""

from __future__ import annotations

from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, field

import numpy as np

from explorer.base.progress import progress
from explorer.data.dataset import Dataset
from explorer.data.decoding import decode_record_image, decode_record_mask
from explorer.data.pixels import count_values
from explorer.runtime.core.pixels import LUMA

PIXELS_AT_ONCE = 2**14
THREADS = 4
# Larger images are decoded one at a time.
MOST_PIXELS_IN_THREADS = 16_000_000


@dataclass
class PixelTotals:
    """Sums over all pixels, on the scale of 0 to 1."""

    sums: np.ndarray  # by channel
    products: np.ndarray  # by pair of channels
    pixels: int = 0
    images: int = 0
    mask_pixels: Counter[int] = field(default_factory=Counter)  # by id

    @classmethod
    def none(cls, channels: int) -> PixelTotals:
        return cls(np.zeros(channels), np.zeros((channels, channels)))

    def add(self, other: PixelTotals) -> None:
        self.sums += other.sums
        self.products += other.products
        self.pixels += other.pixels
        self.images += other.images
        self.mask_pixels.update(other.mask_pixels)

    def mean_and_std(self, gray: bool = False) -> tuple[tuple[float, ...], tuple[float, ...]]:
        """For each channel; with `gray`, for the luminance that channels=1 gives."""
        mix = np.array([LUMA]) if gray and len(self.sums) == 3 else np.eye(len(self.sums))
        mean = mix @ self.sums / max(self.pixels, 1)
        variance = np.diag(mix @ self.products @ mix.T) / max(self.pixels, 1) - mean**2
        return tuple(mean.tolist()), tuple(np.sqrt(variance.clip(0)).tolist())


def _totals_of(data: Dataset, position: int, with_masks: bool) -> PixelTotals:
    record = data.records[position]
    image = decode_record_image(record, data)
    pixels, (low, high) = image.reshape(-1, image.shape[2]), data.value_range or (0, 255)
    totals = PixelTotals.none(image.shape[2])
    for start in range(0, len(pixels), PIXELS_AT_ONCE):
        values = np.array(pixels[start : start + PIXELS_AT_ONCE].T, np.float64, order="C")
        if image.dtype.kind == "f":
            values = values[:, np.isfinite(values).all(0)]
        values -= low
        totals.sums += values.sum(1) / (high - low)
        totals.products += np.einsum("ap,bp->ab", values, values) / (high - low) ** 2
        totals.pixels += values.shape[1]
    if with_masks and record.mask is not None:
        totals.mask_pixels.update(count_values(decode_record_mask(record, data)))
    totals.images = 1
    return totals


def pick_at_random(positions: range, count: int | None) -> Sequence[int]:
    if count is None or count >= len(positions):
        return positions
    return sorted(np.random.default_rng(0).choice(positions, count, replace=False).tolist())


def reading(data: Dataset, positions: Sequence[int], with_masks: bool) -> Iterator[PixelTotals]:
    """Yields the totals of each image. To cancel it, stop iterating."""
    waiting: deque[Future[PixelTotals]] = deque()
    with ThreadPoolExecutor(THREADS) as pool:
        for position in progress(positions, "Reading images"):
            waiting.append(pool.submit(_totals_of, data, position, with_masks))
            record = data.records[position]
            is_large = record.height * record.width > MOST_PIXELS_IN_THREADS
            while len(waiting) > (0 if is_large or position == positions[-1] else THREADS):
                yield waiting.popleft().result()
