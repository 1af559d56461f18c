"""Stateless random draws, keyed on seed, epoch, sample index and step."""

from __future__ import annotations

import zlib
from typing import NamedTuple

import tensorflow as tf

from .numbers import Number, Numbers, float64, is_fixed


class Draws(NamedTuple):
    """The random numbers of one sample.

    In evaluation each draw is the middle of its range, unless the step gets `repeatable()` draws.
    Asking twice gives the same numbers. For others, take another stream: `draws.of("name")`.
    """

    seed_pair: tf.Tensor  # two int64: the scrambled seed, and epoch * 2**40 + index
    index: tf.Tensor
    training: bool
    stream: int = 0
    is_before_end: tf.Tensor | None = None  # false once the step's last epoch has passed
    is_repeatable: bool = False
    tile: tf.Tensor | int = 0

    @property
    def is_random(self) -> bool:
        return self.training or self.is_repeatable

    def of(self, key: str) -> Draws:
        """An independent stream, so that one step's draws never depend on another's."""
        return self._replace(stream=zlib.crc32(key.encode(), self.stream))

    def until(self, epoch: Number) -> Draws:
        """Draws whose chances all fail from this training epoch on."""
        if not self.training:
            return self
        is_before_end = float64(self.seed_pair[1] // 2**40) < float64(epoch)
        return self._replace(
            is_before_end=is_before_end
            if self.is_before_end is None
            else is_before_end & self.is_before_end
        )

    def repeatable(self) -> Draws:
        """Draws that are random in evaluation too. There they are the same in every epoch."""
        if self.training:
            return self
        return self._replace(
            seed_pair=tf.stack([self.seed_pair[0], self.index]), is_repeatable=True
        )

    def centred(self) -> Draws:
        """Undoes `repeatable`. Crops use it, so that evaluation gets the centre of the image."""
        return self._replace(is_repeatable=False)

    def of_sample(self, index: tf.Tensor) -> Draws:
        """The draws that another sample starts with, for the same seed and epoch."""
        index = tf.cast(index, tf.int64)
        seed_pair = self.seed_pair + (index - self.index) * tf.constant([0, 1], tf.int64)
        return Draws(seed_pair, index, self.training)

    def with_seed(self, seed: Number) -> Draws:
        """The same sample's draws under another seed."""
        return self._replace(seed_pair=tf.stack([scramble_seed(seed), self.seed_pair[1]]))

    def of_tile(self, tile: tf.Tensor) -> Draws:
        return self._replace(tile=tile)

    def seed(self) -> tf.Tensor:
        """A seed for TensorFlow's stateless random ops."""
        own = tf.constant([self.stream, 0], tf.int64)
        if tf.is_tensor(self.tile):
            own += self.tile * tf.constant([2**32, 0], tf.int64)  # above the bits of the stream
        return self.seed_pair + own if self.is_random else own

    def uniform(self, *shape: int) -> tf.Tensor:
        """float64 in [0, 1)."""
        if not self.is_random:
            return tf.fill(shape, float64(0.5))
        dimensions = tf.constant(shape, tf.int32)
        return tf.raw_ops.StatelessRandomUniform(
            shape=dimensions, seed=self.seed(), dtype=tf.float64
        )

    def beta(self, alpha: Number) -> tf.Tensor:
        """One number from the distribution Beta(alpha, alpha)."""
        if not self.is_random:
            return self.uniform()
        seed = self.of("share").seed()
        pair = tf.random.stateless_gamma([2], seed, float64(alpha), dtype=tf.float64)
        return pair[0] / tf.reduce_sum(pair)

    def chance(self, probability: Numbers) -> tf.Tensor:
        """True with each given probability. Draws that are not random give True only for 1."""
        limit = float64(probability)
        if not self.is_random:
            return limit >= 1
        is_drawn = self.of("chance").uniform(*limit.shape) < limit
        return is_drawn if self.is_before_end is None else is_drawn & self.is_before_end

    def happens(self, probability: Number) -> bool | tf.Tensor:
        """Like `chance`, but returns Python's True for a certain step, which needs no branch."""
        return (is_fixed(probability, 1) and self.is_before_end is None) or self.chance(probability)


def as_int64(value: Number) -> tf.Tensor:
    return tf.cast(value, tf.int64) if tf.is_tensor(value) else tf.constant(value, tf.int64)


def scramble_seed(seed: Number) -> tf.Tensor:
    # An odd multiplier keeps nearby seeds clear of the 32-bit stream numbers added to them.
    return as_int64(seed) * 0x2545F4914F6CDD1D


def start_draws(seed: Number, epoch: Number, index: Number, training: bool) -> Draws:
    """Returns the draws of one sample in one epoch."""
    index = as_int64(index)
    return Draws(tf.stack([scramble_seed(seed), as_int64(epoch) * 2**40 + index]), index, training)
