"""Checks the function's random numbers: that they are new in each epoch, and stay in step."""

from __future__ import annotations

import random
import warnings
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np

from explorer.base.quiet import tf
from explorer.diagnostics.audit.runner import ProbeRunner
from explorer.diagnostics.audit.running import MappedFunction, Run, tensors_for
from explorer.diagnostics.audit.subject import USER_ERRORS, environment

EPOCH_LENGTH = 8
MOST_TRACES = 12


class Repetition(NamedTuple):
    """Why the same draws come again."""

    message: str
    remedy: str
    tried: bool = False


CONSTANT_SEED = Repetition(
    "A stateless random op has a constant seed, so every sample in every epoch gets the same draw.",
    "Derive the seed from the epoch and the sample's index.",
)
DRAWN_IN_PYTHON = Repetition(
    "Every sample gets the same draw, and tracing the function again changes it: the "
    "random numbers come from Python or NumPy, which run once, when tf.data traces.",
    "Draw with tf.random and branch with tf.cond.",
)
BRANCH_IN_PYTHON = DRAWN_IN_PYTHON._replace(
    message="Every sample takes the same branch, and tracing the function again changes it: the "
    "choice comes from Python or NumPy, which run once, when tf.data traces."
)


def find_repetition(runner: ProbeRunner, runs: list[Run]) -> Repetition | None:
    """`runs` are the working runs under one policy, the cheapest first."""
    varied = [run for run in runs if len(run.draws) > 1]
    run = (varied or runs)[0]
    if run.mapped is None or run.inputs.eager:
        return None
    if not varied and _has_constant_seed(run.mapped.graph):
        return CONSTANT_SEED
    # An endless dataset is passed over once, and state in a variable outlasts an epoch.
    keeps_state = any(node.op.startswith("Assign") for node in run.mapped.nodes)
    keeps_seed = runner.own_seed is not None and run.mapped.calls_tf_function  # a note says so
    can_restart = not (runner.settings.endless or keeps_state or keeps_seed)
    # With a global seed, every stateful op would restart with each epoch.
    with environment(run.policy, seed=None), suppress(*USER_ERRORS):
        function = runner.subject.make()
        if not varied:
            return _find_fixed_draw(function, run)
        return _find_fixed_branch(function, run) or (
            _find_restart(_trace(function, run), run) if can_restart else None
        )
    return None  # a rare draw failed in the user's code, which says nothing of repetition


def _trace(function: Any, run: Run) -> MappedFunction:
    mapped = MappedFunction(function, run.inputs, tensors_for(run.probe, run.inputs))
    mapped.trace()
    return mapped


def _digests(mapped: MappedFunction, run: Run, count: int, epoch: int) -> list[tuple[int, ...]]:
    outputs = mapped.outputs(tensors_for(run.probe, run.inputs), run.inputs, count, epoch)
    return [output.digest() for output in outputs]


@contextmanager
def _without_tf_functions() -> Iterator[None]:
    """Makes a `tf.function` run its Python again, where it would reuse its first trace."""
    before = tf.config.functions_run_eagerly()
    tf.config.run_functions_eagerly(True)
    try:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Even though the `tf.config")
            yield
    finally:
        tf.config.run_functions_eagerly(before)


def _traces(function: Any, run: Run, least: int) -> Iterator[MappedFunction]:
    """Traces under other Python and NumPy seeds; only `least` times if it draws from neither."""
    assert run.mapped is not None
    stages = function if isinstance(function, list | tuple) else [function]
    undecorated = [getattr(stage, "python_function", stage) for stage in stages]
    for seed in range(MOST_TRACES):
        random.seed(seed)
        np.random.seed(seed)
        mapped = None
        if run.mapped.calls_tf_function:
            with suppress(Exception), _without_tf_functions():  # some code needs its decorator
                mapped = _trace(undecorated, run)
        mapped = mapped or _trace(undecorated, run)
        yield mapped
        if seed + 1 >= least and not (mapped.drew_in_python or mapped.drew_in_numpy):
            return


def _find_fixed_draw(function: Any, run: Run) -> Repetition | None:
    """For a function whose output never varied: checks whether a new trace changes it."""
    first = None
    # A generator of the user's own leaves no mark on the global ones, so trace three times anyway.
    for mapped in _traces(function, run, least=3):
        first = first or _digests(mapped, run, 1, 0)
        if _digests(mapped, run, 1, 0) != first:
            digests = {one for epoch in range(4) for one in _digests(mapped, run, 4, epoch)}
            return DRAWN_IN_PYTHON if len(digests) == 1 else None
    return None


def _find_fixed_branch(function: Any, run: Run) -> Repetition | None:
    """For a function whose output varied: checks whether a new trace has other ops."""
    assert run.mapped is not None
    drew = run.mapped.drew_in_python or run.mapped.drew_in_numpy
    if not (drew or run.mapped.calls_tf_function):
        return None
    traces = _traces(function, run, least=1)
    next(traces)  # the first may also build layers
    op_counts = (Counter(node.op for node in mapped.nodes) for mapped in traces)
    first = next(op_counts, None)
    return BRANCH_IN_PYTHON if any(counts != first for counts in op_counts) else None


def _find_restart(mapped: MappedFunction, run: Run) -> Repetition | None:
    """Checks whether each pass over the dataset repeats the first."""
    # A rare step can leave two short epochs alike by chance, but not several long ones.
    if _digests(mapped, run, EPOCH_LENGTH, 0) != _digests(mapped, run, EPOCH_LENGTH, 1):
        return None
    length = 8 * EPOCH_LENGTH
    long = _digests(mapped, run, 2 * length, 0)
    later = (_digests(mapped, run, length, epoch) for epoch in (1, 2))
    if len(set(long)) == 1 or any(digests != long[:length] for digests in later):
        return None
    return Repetition(
        "Samples get different draws, but each new pass over the dataset repeats them in order. "
        "A seeded op restarts with every iterator, and so does a seed without the epoch in it.",
        "Call repeat() before enumerate() and map(), and give fit a steps_per_epoch; or put the "
        "epoch into the seed.",
        long[:length] != long[length:],
    )


def has_duplicate_seeds(mapped: MappedFunction) -> bool:
    """Whether two outputs each have a stateful random op of their own, with the same seed.

    Such ops agree only while they are called in turn, which a parallel map does not do.
    """
    ops = mapped.graph.get_operations()
    by_seed = defaultdict(list)
    for op in ops:
        if "seed2" in op.node_def.attr:
            by_seed[op.type, op.get_attr("seed"), op.get_attr("seed2")].append(op)
    twins = [set(group) for group in by_seed.values() if len(group) > 1]
    random_ops = set().union(*twins)
    sources: dict[Any, set[Any]] = defaultdict(set)  # the twins that each op depends on
    for op in ops if twins else ():  # in the order of creation, so inputs come first
        sources[op] = ({op} & random_ops).union(*(sources[one.op] for one in op.inputs))
    returned = tf.nest.flatten(mapped.result, expand_composites=True)
    outputs = [sources[one.op] for one in returned if tf.is_tensor(one) and one.shape.rank != 0]
    return any(
        (first - second) & group and (second - first) & group
        for first, second in combinations(outputs, 2)
        for group in twins
    )


def _has_constant_seed(graph: Any) -> bool:
    varying = set()
    for op in graph.get_operations():  # in the order of creation, so inputs come first
        stateful = op.type == "Placeholder" or op.op_def.is_stateful
        if stateful or any(tensor.op in varying for tensor in op.inputs):
            varying.add(op)
        names = [argument.name for argument in op.op_def.input_arg]
        is_draw = op.type.startswith("Stateless") and "seed" in names
        if is_draw and op.inputs[names.index("seed")].op not in varying:
            return True
    return False
