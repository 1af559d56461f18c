"""Where mixing steps get other samples. A partner passes the earlier steps with its own draws."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import tensorflow as tf

from ..core.branching import Attach, detach_scene
from ..core.draws import Draws
from ..core.numbers import float64
from ..core.render import render
from ..core.scene import SampleDict, Scene

EarlierSteps = Callable[[SampleDict, Draws], Scene]

NO_POOL = (
    "Steps that mix samples get their partners from the loader, so they do not work on a sample "
    "alone or in your own Dataset.map. Pass your dataset to make_dataset(), and call pair_up() or "
    "with_partners() in the file that has augment()."
)


class Partner:
    """Gives other samples of the same split, as they are after `earlier` steps.

    `own` is the sample itself after those steps. With `is_paired`, it has a neighbour in the
    epoch's order. The loader may pass that one `ready`.
    """

    def __init__(
        self,
        sample: SampleDict,
        earlier: EarlierSteps,
        own: Scene,
        is_paired: bool = False,
        ready: Scene | None = None,
    ) -> None:
        self.sample, self.earlier, self.own = sample, earlier, own
        self.is_paired, self.ready = is_paired, ready
        self.graph: Any = None
        self.attach: Attach

    def __call__(self, draws: Draws, is_needed: tf.Tensor | bool = True) -> Scene:
        """Draws any other sample. Unless the earlier steps have rendered it, it is not decoded.

        Where they have and it is not needed, the sample itself stands in for it.
        """
        arguments = self.draw_place(draws), draws.seed_pair, self.draw_tile(draws), draws
        if not self.own.is_rendered:
            return self.run_at(*arguments)
        own, attach = detach_scene(self.own)
        found = tf.cond(
            tf.convert_to_tensor(is_needed),
            lambda: detach_scene(self.render_at(*arguments))[0],
            lambda: own,
        )
        return attach(self.own, found)

    def neighbour(self, draws: Draws) -> Scene:
        """Returns the sample's neighbour, rendered; or any other sample, if it has none."""
        if self.ready is not None:
            return self.ready
        place, pool = self.draw_place(draws), self.sample["pool"]
        if self.is_paired and pool.neighbour is not None:
            place, draws = pool.neighbour, draws.with_seed(pool.neighbour_seed)
        return self.render_at(place, draws.seed_pair, self.draw_tile(draws), draws)

    def draw_place(self, draws: Draws) -> tf.Tensor:
        if (pool := self.sample.get("pool")) is None:
            raise ValueError(NO_POOL)
        skipped = tf.cast(draws.uniform() * float64(pool.size - 1), tf.int64)
        return (pool.place + 1 + skipped) % pool.size

    def draw_tile(self, draws: Draws) -> tf.Tensor:
        """Any number names a tile, since they are counted round and round."""
        return tf.cast(draws.of("tile").uniform() * 2**30, tf.int64)

    def run_at(self, place: tf.Tensor, seeds: tf.Tensor, tile: tf.Tensor, draws: Draws) -> Scene:
        other = dict(self.sample["pool"].fetch(place))
        if "overrides" in self.sample:
            other["overrides"] = self.sample["overrides"]
        if "tile" in self.sample:
            other["tile"] = tile
        return self.earlier(other, draws._replace(seed_pair=seeds).of_sample(other["index"]))

    def render_at(self, place: tf.Tensor, seeds: tf.Tensor, tile: tf.Tensor, draws: Draws) -> Scene:
        """The earlier steps are traced once, for all partners in all branches."""
        if tf.executing_eagerly():
            return render(self.run_at(place, seeds, tile, draws))

        def run(place: tf.Tensor, seeds: tf.Tensor, tile: tf.Tensor) -> list[tf.Tensor]:
            tensors, self.attach = detach_scene(self.run_at(place, seeds, tile, draws))
            return tensors

        if self.graph is None:
            self.graph = tf.function(run, autograph=False).get_concrete_function(place, seeds, tile)
        return self.attach(self.own, self.graph(place, seeds, tile))


def with_partners(sample: SampleDict, draws: Draws, earlier: EarlierSteps) -> tuple[Scene, Partner]:
    """Runs the steps before a mixing step, whose partners are drawn at random."""
    scene = earlier(sample, draws)
    return scene, Partner(sample, earlier, scene)


def pair_up(sample: SampleDict, draws: Draws, earlier: EarlierSteps) -> tuple[Scene, Partner]:
    """Like `with_partners`, but in training two neighbours in the epoch's order mix each other.

    The loader then runs the earlier steps once for each, through the sample's `halfway`.
    """
    if not draws.training:
        return with_partners(sample, draws, earlier)
    if "halfway" in sample:
        scene, ready = sample["halfway"](lambda: earlier(sample, draws))
    else:
        scene, ready = render(earlier(sample, draws)), None
    return scene, Partner(sample, earlier, scene, True, ready)
