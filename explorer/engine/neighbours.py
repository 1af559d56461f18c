"""Tells the preview and the scan which two samples the loader pairs for mixing."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from explorer.base.quiet import tf
from explorer.data.class_sets import ClassSet
from explorer.data.dataset import Dataset
from explorer.engine.training_split import training_positions
from explorer.runtime.loading.balancing import Sampler, seed_of_repeat
from explorer.runtime.loading.options import resolve_options
from explorer.runtime.loading.pairing import list_neighbours, take_neighbours
from explorer.runtime.loading.source import shuffle_places
from explorer.steps.spec import PipelineSpec


def find_neighbours(
    pipeline: PipelineSpec, data: Dataset, pool: range, seed: int, epoch: int
) -> np.ndarray:
    """Returns a row for each sample of the pool: its neighbour's place there, and that one's seed.

    With sampling, it is the neighbour of the sample's first repeat.
    """
    if not (pipeline.sampling and pipeline.shuffle and pool == training_positions(data)):
        return _without_sampling(len(pool), seed, epoch)
    class_sets = tuple(data.class_sets[pool.start : pool.stop])
    return _with_sampling(class_sets, pipeline.sampling, pipeline.repeat_threshold, seed, epoch)


@lru_cache(8)
def _without_sampling(size: int, seed: int, epoch: int) -> np.ndarray:
    places = list_neighbours([size], epoch, resolve_options({}, seed=seed))
    return np.column_stack([places, np.full(size, seed, np.int64)])


@lru_cache(8)
def _with_sampling(
    class_sets: tuple[ClassSet, ...], sampling: str, threshold: float, seed: int, epoch: int
) -> np.ndarray:
    options = resolve_options({}, seed=seed, sampling=sampling, repeat_threshold=threshold)
    sampler = Sampler(class_sets, options)
    slots = tf.range(sampler.length, dtype=tf.int64)
    numbers, repeats = sampler.locate(shuffle_places(slots, sampler.length, epoch, options), epoch)
    others = [take_neighbours(numbers), take_neighbours(seed_of_repeat(seed, repeats))]
    # A sample that this epoch leaves out is shown with the neighbour that it has without sampling.
    found, is_first = _without_sampling(len(class_sets), seed, epoch).copy(), repeats.numpy() == 0
    found[numbers.numpy()[is_first]] = np.column_stack(others)[is_first]
    return found
