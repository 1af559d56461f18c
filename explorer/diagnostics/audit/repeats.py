"""Checks that a second epoch brings new draws."""

from __future__ import annotations

import random
from typing import Any, NamedTuple

import numpy as np

from explorer.diagnostics.audit.running import Run, Stream
from explorer.diagnostics.audit.settings import Settings
from explorer.diagnostics.audit.subject import Subject, environment

EPOCH_LENGTH = 16


class Repetition(NamedTuple):
    message: str
    remedy: str
    tried: bool


def find_repetition(subject: Subject, settings: Settings, runs: list[Run]) -> Repetition | None:
    """`runs` are the working runs under one policy, the cheapest first."""
    varied = [run for run in runs if len(run.draws) > 1]
    like = (varied or runs)[0]
    # With a global seed, every stateful op would restart with each epoch.
    with environment(like.policy, seed=None):
        function = subject.make()
        if varied:
            return _restarts(function, like, settings)
        if _has_constant_seed(like.graph):
            return Repetition(
                "A stateless random op has a constant seed, so every sample in every epoch gets "
                "the same draw.",
                "Derive the seed from the epoch and the sample's index.",
                False,
            )
        return _frozen_by_tracing(function, like, settings)


def _stream(function: Any, like: Run, settings: Settings) -> Stream:
    return Stream(function, Run(like.policy, like.feed, like.probe), settings)


def _digests(stream: Stream, count: int, epoch: int = 0) -> list[tuple[int, ...]]:
    return [output.digest() for output in stream.outputs(count, epoch)]


def _restarts(function: Any, like: Run, settings: Settings) -> Repetition | None:
    stream = _stream(function, like, settings)
    first = _digests(stream, EPOCH_LENGTH)
    # A rare step can leave two short epochs alike by chance, but not several long ones.
    if first != _digests(stream, EPOCH_LENGTH, epoch=1):
        return None
    length = 4 * EPOCH_LENGTH
    long = _digests(stream, 2 * length)
    if len(set(long)) == 1 or any(long[:length] != _digests(stream, length, e) for e in (1, 2)):
        return None
    return Repetition(
        "Samples get different draws, but each new pass over the dataset repeats them in order. "
        "A seeded op restarts with every iterator, and so does a seed without the epoch in it.",
        "Call repeat() before enumerate() and map(), and give fit a steps_per_epoch; or put the "
        "epoch into the seed.",
        long[:length] != long[length:],
    )


def _frozen_by_tracing(function: Any, like: Run, settings: Settings) -> Repetition | None:
    """Python's and NumPy's random numbers are drawn once, when tf.data traces the function."""
    usual = like.draws[0].digest
    # A generator of the user's own leaves no trace in the global ones, so look twice anyway.
    for seed in range(12 if like.drew_in_numpy or like.drew_in_python else 2):
        random.seed(seed)
        np.random.seed(seed)
        stream = _stream(function, like, settings)
        if _digests(stream, 1) == [usual]:
            continue
        if len({digest for epoch in range(4) for digest in _digests(stream, 4, epoch)}) > 1:
            return None
        return Repetition(
            "Every sample gets the same draw, and tracing the function again changes it: the "
            "random numbers come from Python or NumPy, which run once, when tf.data traces.",
            "Draw with tf.random and branch with tf.cond.",
            False,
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
