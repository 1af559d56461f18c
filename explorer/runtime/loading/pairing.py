"""Pairs neighbours in the epoch's order for mixing, so that each sample is made only once.

`augment` is run in two halves. The first ends where the recipe calls `pair_up`. Neighbours then
exchange their results, and the second half starts from there.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import tensorflow as tf

from ..core.branching import Attach, detach_scene
from ..core.scene import SampleDict, Scene
from .options import Options
from .source import Row, shuffle_places

# The keys under which a row carries the first halves: its own, and its neighbour's.
HALVES = ("own half", "other half")


class HalfwayError(Exception):
    """Ends the trace of the first half. It is no fault."""


class NeverHalfwayError(Exception):
    """The recipe has a call of `pair_up`, which this run does not reach."""


def list_neighbours(sizes: Sequence[int], epoch: Any, options: Options) -> tf.Tensor:
    """For each sample of pools of these sizes, its neighbour's place in the pool's shuffled order.

    That is the order of an epoch without shards or sampling. An odd last sample takes the one
    before it.
    """
    found = []
    for size in sizes:
        slots = tf.range(size, dtype=tf.int64)
        order = shuffle_places(slots, size, epoch, options._replace(shuffle=True))
        found.append(tf.gather(take_neighbours(order), tf.math.invert_permutation(order)))
    return tf.concat(found, 0)


def take_neighbours(ordered: tf.Tensor) -> tf.Tensor:
    """Returns for each entry of a vector that of its neighbour."""
    count = tf.size(ordered)
    slots = tf.bitwise.bitwise_xor(tf.range(count), 1)
    return tf.gather(ordered, tf.where(slots < count, slots, tf.maximum(count - 2, 0)))


def exchange_halves(rows: tf.data.Dataset) -> tf.data.Dataset:
    """Gives each row its neighbour's half, pairing them as `take_neighbours` does."""
    spec = rows.element_spec
    flat = tf.nest.flatten(spec)

    # Wrapped in an optional, a row of any shape is a scalar, and is stacked without a copy.
    def wrap(row: Row) -> tf.Tensor:
        return tf.raw_ops.OptionalFromValue(components=tf.nest.flatten(row))

    def unwrap(wrapped: tf.Tensor) -> Row:
        dtypes, shapes = [part.dtype for part in flat], [part.shape for part in flat]
        parts = tf.raw_ops.OptionalGetValue(
            optional=wrapped, output_types=dtypes, output_shapes=shapes
        )
        return tf.nest.pack_sequence_as(spec, parts)

    def match(before: tf.Tensor, pair: tf.Tensor) -> tuple[tf.Tensor, Any]:
        count = tf.size(pair)
        first, last = tf.gather(pair, 0), tf.gather(pair, count - 1)
        is_odd = (count < 2) & tf.raw_ops.OptionalHasValue(optional=before)
        others = tf.stack([before, last, first])
        return last, (pair, tf.gather(others, tf.where(is_odd, [0], tf.range(1, count + 1))))

    def join(own: tf.Tensor, other: tf.Tensor) -> Row:
        return {**unwrap(own), HALVES[1]: unwrap(other)[HALVES[0]]}

    nothing = tf.raw_ops.OptionalNone()
    return rows.map(wrap).batch(2).scan(nothing, match).unbatch().map(join)


def without_halves(row: Row) -> Row:
    return {key: part for key, part in row.items() if key not in HALVES}


class Halves:
    """Makes a sample's `halfway` for each of the two runs of `augment`."""

    def __init__(self) -> None:
        self.attach: Attach
        self.reopen: Callable[[SampleDict], Scene]

    def run_first(self, augment: Callable[[SampleDict], Any], sample: SampleDict) -> Any:
        """Returns the tensors of the sample as it is at `pair_up`."""

        def stop(run_earlier_steps: Callable[[], Scene]) -> NoReturn:
            scene = run_earlier_steps()
            tensors, self.attach = detach_scene(scene)
            self.reopen = scene.facts.reopen
            raise HalfwayError(*tensors)

        try:
            augment({**sample, "halfway": stop})
        except HalfwayError as stopped:
            return stopped.args
        raise NeverHalfwayError

    def resume(self, sample: SampleDict, row: Row) -> SampleDict:
        """Returns the sample for the second run, whose earlier steps are already done."""

        def restore(_: Any) -> list[Scene]:
            opened = self.reopen(sample)
            return [self.attach(opened, row[half]) for half in HALVES]

        return {**sample, "halfway": restore}
