"""Finds out by trial how the function is called."""

from __future__ import annotations

import re
from collections import deque
from dataclasses import replace

import numpy as np

from explorer.diagnostics.audit import layouts
from explorer.diagnostics.audit.crashes import UNKNOWN_SIZE, error_summary, missing_key
from explorer.diagnostics.audit.inputs import InputFormat
from explorer.diagnostics.audit.outputs import UnreadableOutputError
from explorer.diagnostics.audit.runner import ProbeRunner, usual_probe
from explorer.diagnostics.audit.running import MIN_FOUND_SHARE, Run
from explorer.diagnostics.audit.spots import candidate_spots
from explorer.diagnostics.audit.subject import layers_in

MOST_TRIALS = 100


def find_calls(runner: ProbeRunner) -> list[Run]:
    """Returns one run with all targets or, if the function fails on that, one for each target."""
    together = _search(runner, layouts.first_candidates(runner.subject, runner.settings))
    inputs = together.inputs
    if (
        together.error
        and isinstance(inputs.slots, dict)
        and len(inputs.targets) > 1
        and "like" not in runner.settings.passed
    ):
        apart = [_search(runner, [layouts.only(inputs, target)]) for target in inputs.targets]
        if any(
            not run.error and getattr(run.draws[0].output, run.inputs.targets[0]) is not None
            for run in apart
        ):
            return apart
    return [together]


def _search(runner: ProbeRunner, candidates: list[InputFormat]) -> Run:
    """Returns the run that works with the fewest changes, or else the one that got furthest.

    A format is varied further only if it gives an error that has not been seen yet.
    """
    subject, settings = runner.subject, runner.settings
    queue = deque((inputs, settings.sizes[0]) for inputs in candidates)
    failures: list[Run] = []
    tried, errors = set(), set()
    while queue and len(failures) < MOST_TRIALS:
        inputs, size = queue.popleft()
        if (repr(inputs), size) in tried:
            continue
        tried.add((repr(inputs), size))
        run = runner.run(inputs, usual_probe(size))
        if run.error is None:
            return _best_pixels(runner, _as_numpy(runner, run))
        failures.append(run)
        error = inputs.layout, inputs.eager, re.sub(r"\d+|None|\?", "", error_summary(run.error))
        if error in errors:
            continue
        errors.add(error)
        if key := missing_key(run.error):
            queue.extendleft((other, size) for other in [*layouts.with_key(inputs, key)][::-1])
            continue
        forms = [(other, size) for other in layouts.other_forms(inputs, subject, settings)]
        queue.extend(forms)
        if UNKNOWN_SIZE.search(error_summary(run.error)):
            queue.extendleft(one for one in forms[::-1] if one[0].static or one[0].eager)
        same_trace = [(other, size) for other in layouts.other_values(inputs, settings)]
        same_trace += [
            (inputs, larger) for larger in settings.sizes if np.prod(larger) > np.prod(size)
        ]
        if isinstance(run.error, UnreadableOutputError) or inputs.eager or inputs.static:
            queue.extend(same_trace)
        elif run.mapped and run.mapped.dataset is not None:
            queue.extendleft(same_trace[::-1])
    return max(failures, key=_how_far)


def _how_far(run: Run) -> tuple[int, ...]:
    """Ranks a failed run. The better a format suits the function, the later it fails."""
    assert run.error is not None
    mapped, inputs = run.mapped, run.inputs
    traced = bool(mapped and mapped.dataset is not None)
    understood = not (missing_key(run.error) or inputs.eager or "dict_batch" in inputs.layout)
    ops = mapped.graph.get_operations() if mapped and mapped.graph and not traced else []
    own_ops = sum(
        op.type not in ("Placeholder", "ReadVariableOp", "Identity", "Const") for op in ops
    )
    return run.count > 0, traced, understood, own_ops


def _as_numpy(runner: ProbeRunner, run: Run) -> Run:
    """Returns a run on NumPy arrays instead, if the function's output varies only there.

    Slicing works on tensors too, so a NumPy function may trace without an error. Its random numbers
    are then drawn only once.
    """
    if (
        len(run.draws) > 1
        or run.inputs.eager
        or "like" in runner.settings.passed
        or layers_in(runner.subject.example)
    ):
        return run
    eager = runner.run(replace(run.inputs, eager=True), run.probe)
    return eager if not eager.error and len(eager.draws) > 1 else run


def _best_pixels(runner: ProbeRunner, run: Run) -> Run:
    """Tries other ranges of pixels if the probe is lost, as code for 0-1 does to bytes."""

    def clarity(run: Run) -> tuple[bool, bool, bool]:
        images = [draw.output.image for draw in run.draws]
        finite = not run.error and all(np.isfinite(image[::3, ::3]).all() for image in images)
        dotted = run.found_share >= MIN_FOUND_SHARE or all(
            any(candidate_spots(image)) for image in images
        )
        return finite, finite and run.found_share >= MIN_FOUND_SHARE, finite and dotted

    if all(clarity(run)) or runner.settings.is_known("pixels"):
        return run
    others = (run.inputs.with_pixels(name) for name in ("unit", "float32"))
    return max([run, *(runner.run(inputs, run.probe) for inputs in others)], key=clarity)
