"""Checks that a pipeline's outputs can share a batch, on a graph that no slider retraces."""

from __future__ import annotations

from functools import lru_cache
from itertools import cycle, islice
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
from explorer.engine.plan import Plan, make_plan, run_plan
from explorer.engine.tracer import tracer
from explorer.runtime.core.draws import start_draws
from explorer.runtime.core.scene import Pool
from explorer.runtime.loading.sizes import describe_unequal_sizes, whole_box
from explorer.steps.base import Step, walk
from explorer.steps.spec import PipelineSpec

SIZES_LISTED = 16
TRIALS, EAGER_TRIALS = 24, 2
Example = tuple[int, int, str]  # height, width, and the name of such an image

_graphs: GraphCache[Any] = GraphCache()
_examples: WeakKeyDictionary[Dataset, dict[range, tuple[Example, ...]]] = WeakKeyDictionary()


def pick_example_sizes(names: dict[tuple[int, int], str]) -> tuple[Example, ...]:
    """Picks the extremes of height, width and aspect ratio, and then other sizes in order."""
    measures = (lambda size: size[0], lambda size: size[1], lambda size: size[0] / size[1])
    extremes = [pick(names, key=measure) for measure in measures for pick in (min, max)]
    return tuple((*size, names[size]) for size in dict.fromkeys([*extremes, *names]))[:SIZES_LISTED]


@on_cpu
def find_unequal_sizes(pipeline: PipelineSpec, data: Dataset, positions: range) -> str | None:
    """Returns a message if training on these samples gives sizes that cannot share a batch."""
    known = _examples.setdefault(data, {})
    if positions not in known:
        entries = map(Catalogue.of(data.records).entry, reversed(positions))
        known[positions] = pick_example_sizes({(e.height, e.width): e.name for e in entries})
    # The other steps keep the size, so their sliders cost nothing here.
    steps = tuple(step for step in pipeline.steps if any(map(_can_resize, walk([step]))))
    plan = make_plan(steps, training=True)
    examples = known[positions]
    graph = _graphs.get_if_ready(
        structure_of(plan),
        lambda: _trace(plan),
        lambda new: new(*_inputs(plan, examples)),
        eager_runs=0,
    )
    return _try_sizes(steps, examples, graph)


def _can_resize(step: Step) -> bool:
    has_size = getattr(step, "height", None) is not None
    return step.stage == "geometry" and (step.effect != "warp" or has_size)


def _output_size(plan: Plan, size: tf.Tensor, trial: tf.Tensor) -> tf.Tensor:
    sample = {"size": size, "index": trial, "tile": 0, "boxes": whole_box(size)}
    sample["pool"] = Pool(trial * 0, trial * 0 + 1, lambda _: sample)
    return [*run_plan(plan, sample, {}, start_draws(0, 0, trial, True))][-1].view.size


def _trace(plan: Plan) -> Any:
    def output_sizes(numbers: tf.Tensor, sizes: tf.Tensor) -> tf.Tensor:
        with tracer.interruptible():
            calls, trials = with_inputs(plan, numbers), tf.range(TRIALS, dtype=tf.int64)
            return tf.map_fn(
                lambda trial: _output_size(calls, sizes[trial], trial),
                trials,
                fn_output_signature=tf.float64,
            )

    specs = tf.TensorSpec([None], tf.float64), tf.TensorSpec([TRIALS, 2], tf.int32)
    return tf.function(output_sizes, autograph=False).get_concrete_function(*specs)


def _inputs(plan: Plan, examples: tuple[Example, ...]) -> tuple[tf.Tensor, tf.Tensor]:
    sizes = [example[:2] for example in islice(cycle(examples), TRIALS)]
    return tf.constant(numbers_of(plan)), tf.constant(sizes, tf.int32)


@lru_cache(maxsize=32)
def _try_sizes(steps: tuple[Step, ...], examples: tuple[Example, ...], graph: Any) -> str | None:
    """While an app waits for the graph, only the first trials are run, eagerly."""
    plan = make_plan(steps, training=True)
    numbers, sizes = _inputs(plan, examples)
    try:
        if graph is None:
            trials = tf.range(EAGER_TRIALS, dtype=tf.int64)
            found = np.array([_output_size(plan, sizes[trial], trial) for trial in trials])
        else:
            found = graph(numbers, sizes).numpy()
    except tf.errors.OpError as error:
        failure = explain_failure(error)
        return str(failure) if isinstance(failure, ExplorerError) else None
    seen: dict[tuple[int, ...], str] = {}
    for size, example in zip(found.astype(int).tolist(), cycle(examples)):
        seen.setdefault(tuple(size), printable(example[2]))
    return describe_unequal_sizes(seen) if len(seen) > 1 else None
