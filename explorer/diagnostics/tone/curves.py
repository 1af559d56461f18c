"""Tone curves, found by running each colour step on a gray ramp at the corners of its ranges."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import count, islice, product

import numpy as np

from explorer.base.quiet import on_cpu, tf
from explorer.engine.graphs import GraphCache, numbers_of, structure_of, with_inputs
from explorer.engine.plan import Plan, make_plan, run_plan
from explorer.pipeline import Pipeline
from explorer.runtime.core.draws import Draws, start_draws
from explorer.runtime.core.numbers import Numbers, float64
from explorer.runtime.core.render import render
from explorer.runtime.core.values import image_pixels
from explorer.steps.base import Step, walk
from explorer.steps.choosing import Sequence, Views

LEVELS = np.arange(256.0)
CURVES_SHOWN = 5
# The image has each level twice, with other neighbours. A step has a curve only if it gives
# both the same value.
_SHUFFLED = np.random.default_rng(0).permutation(256)
_PROBE = np.concatenate([LEVELS, _SHUFFLED]).reshape(16, 32, 1).repeat(3, 2).astype(np.float32)
_TOP = 1 - 1e-9


@dataclass(frozen=True, eq=False)
class Curves:
    """What becomes of each gray level from 0 to 255. Contrast turns about middle gray here."""

    low: np.ndarray  # the darkest that any draw makes each level
    high: np.ndarray
    examples: np.ndarray  # 5x256, from the darkest draw to the brightest
    left_out: list[str]  # steps whose effect depends on more than a pixel's value


def _trial_draws(training: bool, trial: tf.Tensor, drawn: Iterator[int]) -> Draws:
    """Returns draws that are not random, from one row of `_trials`. `drawn` counts the numbers.

    `uniform` gives the trial's first value, and then the next three in turn. `chance` is true
    unless the trial says that chances fail, except for probabilities of 0 and 1.
    """

    class Tried(Draws):
        def uniform(self, *shape: int) -> tf.Tensor:
            if not training:
                return super().uniform(*shape)
            places = [at and 1 + (at - 1) % 3 for at in islice(drawn, math.prod(shape))]
            return tf.gather(trial, np.reshape(places, shape))

        def chance(self, probability: Numbers) -> tf.Tensor:
            limit = float64(probability)
            return tf.where((trial[4] > 0) | (not training), limit >= 1, limit > 0)

    return Tried(*start_draws(0, 0, 0, training))


def _trials() -> np.ndarray:
    """Returns a row for each trial: four values for `uniform`, and whether chances fail.

    A step's first draw may choose among steps, so it takes nine values. The others take two.
    """
    firsts, ends = np.linspace(0, _TOP, 9), (0, _TOP)
    happening = [(first, *rest, 0) for rest in product(ends, repeat=3) for first in firsts]
    return np.array([*((first, 0, 0, 0, 1) for first in firsts), *happening])


class _Graph:
    """The graph of one step's trials. Its numbers are inputs, so that a slider never retraces."""

    def __init__(self, plan: Plan, training: bool) -> None:
        drawn = count()

        def run(numbers: tf.Tensor, trials: tf.Tensor) -> tf.Tensor:
            calls = with_inputs(plan, numbers)

            def run_trial(trial: tf.Tensor) -> tf.Tensor:
                draws = _trial_draws(training, trial, drawn)
                *_, last = run_plan(calls, {"image": _PROBE}, {"logs": False}, draws)
                image = image_pixels(render(last))["image"]
                return tf.reshape(tf.reduce_mean(image, 2), [2, 256])

            return tf.map_fn(run_trial, trials, fn_output_signature=tf.float32)

        specs = tf.TensorSpec([None], tf.float64), tf.TensorSpec([None, 5], tf.float64)
        self.function = tf.function(run, autograph=False).get_concrete_function(*specs)
        self.trials = tf.constant(_trials()[: None if next(drawn) > 1 else 18])


_graphs: GraphCache[_Graph] = GraphCache()


@lru_cache(maxsize=64)
@on_cpu
def _step_curves(step: Step, training: bool) -> tuple[np.ndarray, bool]:
    """The step's different curves from dark to bright, and whether every trial had a curve."""
    plan = [call._replace(key="step") for call in make_plan([step])]
    graph = _graphs.get((structure_of(plan), training), lambda: _Graph(plan, training))
    found = graph.function(tf.constant(numbers_of(plan)), graph.trials).numpy()
    curves, shuffled = found.swapaxes(0, 1)
    is_curve = np.abs(curves[:, _SHUFFLED] - shuffled).max(1) < 0.01
    curves = np.where(is_curve[:, None], curves, LEVELS)
    different = {curve.round(1).tobytes(): curve for curve in curves}.values()
    return np.array(sorted(different, key=np.sum)), bool(is_curve.all())


def _has_curves(step: Step) -> bool:
    is_colour = step.stage in ("colour", "choice") and step.effect == "pixels" and not step.is_last
    return is_colour and step.own is None and not step.takes("partner")


def _in_a_row(step: Step) -> Iterator[Step]:
    """The step, or those within it where they always run in order. Of views, the first counts."""
    inner = [one for one in step.inner_steps() if one.enabled]
    if isinstance(step, Views):
        yield from _in_a_row(inner[0])
    elif isinstance(step, Sequence) and step.probability == 1:
        for one in inner:
            yield from _in_a_row(one)
    else:
        yield step


def tone_curves(pipeline: Pipeline, training: bool = True) -> Curves:
    """The curves that the ranges of the colour steps allow, one step after another."""
    low, high, examples = LEVELS.copy(), LEVELS.copy(), np.tile(LEVELS, (CURVES_SHOWN, 1))
    left_out = []
    running = [inner for step in pipeline.steps if step.runs(training) for inner in _in_a_row(step)]
    for step in running:
        if step.stage not in ("colour", "choice"):
            continue
        # What a partner, a policy or an own function draws cannot be steered to its ends.
        if not all(map(_has_curves, walk([step]))):
            curves, is_whole = LEVELS[None], False
        else:
            curves, is_whole = _step_curves(step, bool(training))
        low = np.interp(low, LEVELS, curves.min(0))
        high = np.interp(high, LEVELS, curves.max(0))
        chosen = curves[np.linspace(0, len(curves) - 1, CURVES_SHOWN).round().astype(int)]
        examples = np.array(
            [np.interp(x, LEVELS, y) for x, y in zip(examples, chosen, strict=True)]
        )
        if not is_whole:
            is_partly_in = np.abs(curves - LEVELS).max() > 0.01
            left_out.append(
                f"part of {type(step).__name__}" if is_partly_in else type(step).__name__
            )
    return Curves(low, high, examples, left_out)
