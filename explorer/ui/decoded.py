"""A dataset that keeps its latest samples decoded, so that a slider never waits for a file."""

from __future__ import annotations

import threading
from bisect import bisect_left
from collections import OrderedDict
from dataclasses import fields

from explorer.data.dataset import Dataset
from explorer.data.sample import Sample

SAMPLES_KEPT = 64  # a grid of mosaics shows 48
PIXELS_KEPT = 40_000_000


class DecodedDataset(Dataset):
    def __init__(self, data: Dataset) -> None:
        super().__init__(**{one.name: getattr(data, one.name) for one in fields(data) if one.init})
        self._samples: OrderedDict[int, Sample] = OrderedDict()
        self._lock = threading.Lock()

    def __getitem__(self, position: int) -> Sample:
        with self._lock:
            if position not in self._samples:
                sample = super().__getitem__(position)
                # The preview copies a read-only array into TensorFlow only once.
                for array in (sample.image, sample.mask):
                    if array is not None:
                        array.setflags(write=False)
                self._samples[position] = sample
                while len(self._samples) > 1 and self._is_full():
                    self._samples.popitem(last=False)
            self._samples.move_to_end(position)
            return self._samples[position]

    def _is_full(self) -> bool:
        pixels = sum(one.image.shape[0] * one.image.shape[1] for one in self._samples.values())
        return len(self._samples) > SAMPLES_KEPT or pixels > PIXELS_KEPT


def position_of(data: Dataset, index: int) -> int | None:
    """Where the sample with this `Sample.index` is, if the data holds it."""
    position = bisect_left(data.records, index, key=lambda record: record.index)
    return position if position < len(data) and data.records[position].index == index else None
