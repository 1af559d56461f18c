"""Checks that a second epoch brings new draws."""

from __future__ import annotations

import random
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np

from explorer.base.quiet import tf
from explorer.diagnostics.audit.outputs import UnreadableOutputError
from explorer.diagnostics.audit.runner import ProbeRunner
from explorer.diagnostics.audit.running import MappedFunction, Run, tensors_for
from explorer.diagnostics.audit.subject import environment

EPOCH_LENGTH = 8
Digests = Callable[[int, int], list[tuple[int, ...]]]  # of so many outputs, in that epoch


class Repetition(NamedTuple):
    message: str
    remedy: str
    tried: bool = False


def find_repetition(runner: ProbeRunner, runs: list[Run]) -> Repetition | None:
    """`runs` are the working runs under one policy, the cheapest first."""
    varied = [run for run in runs if len(run.draws) > 1]
    like = (varied or runs)[0]
    if like.mapped is None or like.inputs.eager:
        return None
    # An endless dataset is passed over once, and state in a variable outlasts an epoch.
    keeps_state = any(node.op.startswith("Assign") for node in like.mapped.nodes)
    if varied and (runner.settings.endless or keeps_state):
        return None
    if not varied and _has_constant_seed(like.mapped.graph):
        return Repetition(
            "A stateless random op has a constant seed, so every sample in every epoch gets the "
            "same draw.",
            "Derive the seed from the epoch and the sample's index.",
        )
    # With a global seed, every stateful op would restart with each epoch.
    with environment(like.policy, seed=None), suppress(tf.errors.OpError, UnreadableOutputError):
        function = runner.subject.make()
        return _restarts(_traced(function, like)) if varied else _fixed_at_tracing(function, like)
    return None  # a rare draw failed, which says nothing of repetition


def _traced(function: Any, like: Run) -> Digests:
    tensors = tensors_for(like.probe, like.inputs)
    mapped = MappedFunction(function, like.inputs, tensors)
    mapped.trace()
    return lambda count, epoch: [
        one.digest() for one in mapped.outputs(tensors, like.inputs, count, epoch)
    ]


def _restarts(digests: Digests) -> Repetition | None:
    # A rare step can leave two short epochs alike by chance, but not several long ones.
    if digests(EPOCH_LENGTH, 0) != digests(EPOCH_LENGTH, 1):
        return None
    length = 8 * EPOCH_LENGTH
    long = digests(2 * length, 0)
    if len(set(long)) == 1 or any(long[:length] != digests(length, epoch) for epoch in (1, 2)):
        return None
    return Repetition(
        "Samples get different draws, but each new pass over the dataset repeats them in order. "
        "A seeded op restarts with every iterator, and so does a seed without the epoch in it.",
        "Call repeat() before enumerate() and map(), and give fit a steps_per_epoch; or put the "
        "epoch into the seed.",
        long[:length] != long[length:],
    )


def _fixed_at_tracing(function: Any, like: Run) -> Repetition | None:
    """Python's and NumPy's random numbers are drawn once, when tf.data traces the function."""
    usual = like.draws[0].output.digest()
    # A generator of the user's own leaves no trace in the global ones, so look twice anyway.
    drew = like.mapped and (like.mapped.drew_in_numpy or like.mapped.drew_in_python)
    for seed in range(12 if drew else 2):
        random.seed(seed)
        np.random.seed(seed)
        digests = _traced(function, like)
        if digests(1, 0) == [usual]:
            continue
        if len({digest for epoch in range(4) for digest in digests(4, epoch)}) > 1:
            return None
        return Repetition(
            "Every sample gets the same draw, and tracing the function again changes it: the "
            "random numbers come from Python or NumPy, which run once, when tf.data traces.",
            "Draw with tf.random and branch with tf.cond.",
        )
    return None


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
