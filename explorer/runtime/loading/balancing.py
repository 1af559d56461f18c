"""`sampling`: how often each sample comes in an epoch, so that rare classes are seen more.

A sample's repeat factor is the mean number of times that it comes. The samples lie on a line,
each as long as its factor. An epoch's places are marks on that line, one unit apart, and the
marks shift from epoch to epoch. So every epoch has the same length, and a factor of 2.3 gives 2
or 3 repeats.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Sequence
from itertools import accumulate

import tensorflow as tf

from .digests import unpack_json
from .header import Header
from .options import Options

PLACE_LENGTH = 2**24  # lengths on the line are whole numbers, so that their sums are exact
# Steps of the golden ratio spread the shifts evenly, so every sample soon has its turn.
SHIFT_PER_EPOCH = round(PLACE_LENGTH * 0.6180339887)
SEEDS_BETWEEN_REPEATS = 0x9E3779B97F4A7

ClassSet = tuple[int, ...]  # the classes that one sample has


def repeat_factors(class_sets: Sequence[ClassSet], sampling: str, threshold: float) -> list[float]:
    """Returns each sample's repeat factor. It is 1 for a sample that has no class.

    "balanced" is like drawing a class, and then one of the samples that have it. "repeat_factor" is
    from the LVIS paper (Gupta et al., 2019): max(1, sqrt(threshold / share)) for a sample's rarest
    class, where share is the fraction of all samples that have that class.
    """
    sizes, holders = Counter(class_sets), Counter[int]()
    for classes, size in sizes.items():
        holders.update(dict.fromkeys(classes, size))

    def factor(classes: ClassSet) -> float:
        if not classes:
            return 1.0
        if sampling == "balanced":
            draws_per_class = (len(class_sets) - sizes[()]) / len(holders)
            return sum(draws_per_class / holders[label] for label in classes)
        share = min(holders[label] for label in classes) / len(class_sets)
        return max(1.0, math.sqrt(threshold / share))

    factors = {classes: factor(classes) for classes in sizes}
    return [factors[classes] for classes in class_sets]


def read_class_sets(header: Header, runs: Sequence[range]) -> list[ClassSet]:
    """Returns the classes of the samples at these runs of positions in an index."""
    if "class_sets" not in header:
        raise ValueError(
            "sampling needs each sample's classes, and this index does not list them. Set sampling "
            "in the pipeline and export it again with its data, or pass sampling=False."
        )
    distinct, numbers = unpack_json(header["class_sets"])
    distinct = list(map(tuple, distinct))
    return [distinct[numbers[position]] for run in runs for position in run]


def refuse_sampling(options: Options, source: str) -> None:
    if options.sampling:
        raise ValueError(
            f"sampling={options.sampling!r} does not work with {source}: it needs an index, which "
            "lists the classes and can be read in any order. Train from the index that export "
            "writes, or pass sampling=False."
        )


def seed_of_repeat(seed: int, repeat: tf.Tensor | None) -> tf.Tensor | int:
    """Gives each repeat its own draws. Repeat 0 has those of a run without sampling."""
    return seed if repeat is None else seed + repeat * SEEDS_BETWEEN_REPEATS


class Sampler:
    """Maps the places of an epoch, 0 to `length` - 1 before shuffling, to samples."""

    def __init__(self, class_sets: Sequence[ClassSet], options: Options) -> None:
        assert options.sampling is not None
        factors = repeat_factors(class_sets, options.sampling, options.repeat_threshold)
        order = list(range(len(factors)))
        if options.shuffle:  # side by side, samples with equal classes get their exact share
            order.sort(key=class_sets.__getitem__)
        wholes = list(accumulate(int(factors[at]) for at in order))
        fractions = list(accumulate(factors[at] % 1 for at in order))
        self.length = wholes[-1] + round(fractions[-1])
        # Only the fractions are stretched to make the length whole, so a factor of 1 stays 1.
        stretch = round(fractions[-1]) * PLACE_LENGTH / (fractions[-1] or 1)
        ends = [
            whole * PLACE_LENGTH + round(fraction * stretch)
            for whole, fraction in zip(wholes, fractions, strict=True)
        ]
        self.first_shift = options.seed * SEEDS_BETWEEN_REPEATS % PLACE_LENGTH
        with tf.init_scope():
            self.order = tf.constant(order, tf.int64)
            self.starts = tf.constant([0, *ends[:-1]], tf.int64)

    def locate(self, places: tf.Tensor, epoch: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Returns for each place the number of its sample, and which repeat of it that is."""
        shift = (self.first_shift + tf.cast(epoch, tf.int64) * SHIFT_PER_EPOCH) % PLACE_LENGTH
        marks = places * PLACE_LENGTH + shift
        found = tf.searchsorted(self.starts, marks, "right") - 1
        return tf.gather(self.order, found), (marks - tf.gather(self.starts, found)) // PLACE_LENGTH
