"""The loader's check of sizes, on a graph that no slider retraces."""

from __future__ import annotations

from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from explorer.base.errors import ExplorerError
from explorer.base.quiet import on_cpu, tf
from explorer.base.wording import printable
from explorer.data.catalogue import Catalogue
from explorer.data.dataset import Dataset
from explorer.engine.feeding import explain_failure
from explorer.engine.graphs import GraphCache, numbers_of, structure_of, with_inputs
from explorer.engine.plan import make_plan, run_plan
from explorer.runtime.core.draws import start_draws
from explorer.runtime.core.scene import Pool
from explorer.runtime.loading.sizes import describe_unequal_sizes, whole_box
from explorer.steps.base import Step, walk
from explorer.steps.spec import PipelineSpec

SIZES_LISTED = 16
TRIALS = 24
Example = tuple[int, int, str]  # height, width, and the name of such an image

_graphs: GraphCache[Any] = GraphCache()
_examples: WeakKeyDictionary[Dataset, dict[range, tuple[Example, ...]]] = WeakKeyDictionary()


def telling_sizes(names: dict[tuple[int, int], str]) -> tuple[Example, ...]:
    """The extremes of height, width and aspect ratio, then the first of the others."""
    measures = (lambda size: size[0], lambda size: size[1], lambda size: size[0] / size[1])
    extremes = [pick(names, key=measure) for measure in measures for pick in (min, max)]
    return tuple((*size, names[size]) for size in dict.fromkeys([*extremes, *names]))[:SIZES_LISTED]


def find_unequal_sizes(pipeline: PipelineSpec, data: Dataset, positions: range) -> str | None:
    """A message, if training on these samples gives sizes that cannot share a batch."""
    known = _examples.setdefault(data, {})
    if positions not in known:
        entries = map(Catalogue.of(data.records).entry, reversed(positions))
        known[positions] = telling_sizes({(e.height, e.width): e.name for e in entries})
    # The other steps keep the size, so their sliders cost nothing here.
    steps = [step for step in pipeline.steps if any(map(_can_resize, walk([step])))]
    return _try_sizes(tuple(steps), known[positions])


def _can_resize(step: Step) -> bool:
    has_size = getattr(step, "height", None) is not None
    return step.stage == "geometry" and (step.effect != "warp" or has_size)


@lru_cache(maxsize=32)
@on_cpu
def _try_sizes(steps: tuple[Step, ...], examples: tuple[Example, ...]) -> str | None:
    plan = make_plan(steps, training=True)

    def output_sizes(numbers: tf.Tensor, sizes: tf.Tensor) -> tf.Tensor:
        calls = with_inputs(plan, numbers)

        def output_size(trial: tf.Tensor) -> tf.Tensor:
            sample = {"size": sizes[trial], "index": trial, "boxes": whole_box(sizes[trial])}
            sample["pool"] = Pool(trial * 0, trial * 0 + 1, lambda _: sample)
            return [*run_plan(calls, sample, {}, start_draws(0, 0, trial, True))][-1].view.size

        trials = tf.range(TRIALS, dtype=tf.int64)
        return tf.map_fn(output_size, trials, fn_output_signature=tf.float64)

    specs = tf.TensorSpec([None], tf.float64), tf.TensorSpec([TRIALS, 2], tf.int32)
    graph = _graphs.get(
        structure_of(plan),
        lambda: tf.function(output_sizes, autograph=False).get_concrete_function(*specs),
    )
    tried = [examples[trial % len(examples)] for trial in range(TRIALS)]
    sizes = np.array([example[:2] for example in tried], np.int32)
    try:
        found = graph(tf.constant(numbers_of(plan)), tf.constant(sizes)).numpy().astype(int)
    except tf.errors.OpError as error:
        failure = explain_failure(error)
        return str(failure) if isinstance(failure, ExplorerError) else None
    seen: dict[tuple[int, ...], str] = {}
    for size, example in zip(found.tolist(), tried, strict=True):
        seen.setdefault(tuple(size), printable(example[2]))
    return describe_unequal_sizes(seen) if len(seen) > 1 else None
