"""Stateless random draws, keyed on seed, epoch, sample index and step."""

from __future__ import annotations

import zlib
from typing import Any, NamedTuple

import tensorflow as tf

# A step's number: a Python value in an exported module, a float64 tensor in the preview.
Number = Any


def float64(value: Number) -> tf.Tensor:
    # tf.cast would take a Python float through float32.
    if tf.is_tensor(value):
        return tf.cast(value, tf.float64)
    return tf.convert_to_tensor(value, tf.float64)


def is_fixed(value: Number, constant: float) -> bool:
    """Whether a setting is known, while the graph is built, to have this value."""
    return not tf.is_tensor(value) and value == constant


def between(low: Number, high: Number, share: tf.Tensor) -> tf.Tensor:
    return float64(low) + (float64(high) - float64(low)) * share


class Draws(NamedTuple):
    """One sample's random numbers. Outside training every draw is the middle of its range."""

    words: tf.Tensor  # two int64: the seed, and epoch with index
    index: tf.Tensor
    training: bool
    stream: int = 0
    forced: Number = None  # takes the place of every draw, to show the extremes
    forced_chance: Number = None  # the same for chances alone

    def of(self, key: str) -> Draws:
        """An independent stream, so that one step's draws never depend on another's."""
        return self._replace(stream=zlib.crc32(key.encode(), self.stream))

    def of_sample(self, index: tf.Tensor) -> Draws:
        index = tf.cast(index, tf.int64)
        words = self.words + (index - self.index) * tf.constant([0, 1], tf.int64)
        return self._replace(words=words, index=index, stream=0)

    @property
    def is_random(self) -> bool:
        return self.training and self.forced is None

    def seed(self) -> tf.Tensor:
        return self.words + tf.constant([self.stream, 0], tf.int64)

    def uniform(self, *shape: int) -> tf.Tensor:
        """float64 in [0, 1)."""
        if self.is_random:
            dimensions = tf.constant(shape, tf.int32)
            return tf.raw_ops.StatelessRandomUniform(
                shape=dimensions, seed=self.seed(), dtype=tf.float64
            )
        return tf.fill(shape, float64(self.forced if self.training else 0.5))

    def chance(self, probability: Number) -> tf.Tensor:
        """True with each given probability; outside training only where it is 1."""
        probability = float64(probability)
        if not self.training:
            return probability >= 1
        if self.forced_chance is not None:
            return self.forced_chance < probability
        return self.of("chance").uniform(*probability.shape) < probability


def start_draws(seed: Number, epoch: Number, index: Number, training: bool) -> Draws:
    """The draws of one sample. `seed` may also be the `Draws` to use."""
    if isinstance(seed, Draws):
        return seed
    seed, epoch, index = (
        tf.cast(value, tf.int64) if tf.is_tensor(value) else tf.constant(value, tf.int64)
        for value in (seed, epoch, index)
    )
    # An odd multiplier keeps nearby seeds clear of the 32-bit stream numbers added to them.
    words = tf.stack([seed * 0x2545F4914F6CDD1D, epoch * 2**40 + index])
    return Draws(words, index, training)
