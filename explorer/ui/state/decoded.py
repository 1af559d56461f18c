"""A dataset that keeps its latest samples decoded, so that a slider never waits for a file."""

from __future__ import annotations

import threading
from collections import OrderedDict
from dataclasses import fields

import numpy as np

from explorer.data.arrays import sample_planes
from explorer.data.dataset import Dataset
from explorer.data.sample import Sample

SAMPLES_KEPT = 64  # a grid of mosaics shows 48
BYTES_KEPT = 280_000_000  # 40 megapixels of RGB with a mask


def _planes(sample: Sample) -> list[np.ndarray]:
    held = [*sample_planes(sample).values(), sample.mask, sample.object_masks]
    return [array for array in held if array is not None]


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
                for array in _planes(sample):
                    array.setflags(write=False)
                self._samples[position] = sample
                while len(self._samples) > 1 and self._is_full():
                    self._samples.popitem(last=False)
            self._samples.move_to_end(position)
            return self._samples[position]

    def _is_full(self) -> bool:
        size = sum(array.nbytes for one in self._samples.values() for array in _planes(one))
        return len(self._samples) > SAMPLES_KEPT or size > BYTES_KEPT
