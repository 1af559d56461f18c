"""Finds out by trial how the function is called."""

from __future__ import annotations

import re
from collections import deque
from dataclasses import replace

import numpy as np

from explorer.diagnostics.audit import layouts
from explorer.diagnostics.audit.crashes import UNKNOWN_SIZE, gist, missing_key
from explorer.diagnostics.audit.examiner import Examiner, usual_probe
from explorer.diagnostics.audit.feeds import Feed
from explorer.diagnostics.audit.outputs import UnreadableOutputError
from explorer.diagnostics.audit.running import ENOUGH, Run
from explorer.diagnostics.audit.spots import candidate_spots
from explorer.diagnostics.audit.subject import layers_in

MOST_TRIALS = 100


def find_calls(examiner: Examiner) -> list[Run]:
    """A run with all targets or, where the function fails on that, one for each."""
    together = _search(examiner, layouts.first_feeds(examiner.subject, examiner.settings))
    feed = together.feed
    if (
        together.error
        and isinstance(feed.slots, dict)
        and len(feed.targets) > 1
        and "like" not in examiner.settings.said
    ):
        apart = [_search(examiner, [layouts.only(feed, target)]) for target in feed.targets]
        if any(
            not run.error and getattr(run.draws[0].output, run.feed.targets[0]) is not None
            for run in apart
        ):
            return apart
    return [together]


def _search(examiner: Examiner, feeds: list[Feed]) -> Run:
    """The run that works with the fewest changes to a usual feed, or the one that got furthest.

    A feed is varied further only if its error is a new one.
    """
    subject, settings = examiner.subject, examiner.settings
    queue = deque((feed, settings.sizes[0]) for feed in feeds)
    failures: list[Run] = []
    tried, errors = set(), set()
    while queue and len(failures) < MOST_TRIALS:
        feed, size = queue.popleft()
        if (repr(feed), size) in tried:
            continue
        tried.add((repr(feed), size))
        run = examiner.run(feed, usual_probe(size))
        if run.error is None:
            return _best_pixels(examiner, _as_numpy(examiner, run))
        failures.append(run)
        error = feed.layout, feed.eager, re.sub(r"\d+|None|\?", "", gist(run.error))
        if error in errors:
            continue
        errors.add(error)
        if key := missing_key(run.error):
            queue.extendleft((other, size) for other in [*layouts.with_key(feed, key)][::-1])
            continue
        forms = [(other, size) for other in layouts.other_forms(feed, subject, settings)]
        queue.extend(forms)
        if UNKNOWN_SIZE.search(gist(run.error)):
            queue.extendleft(one for one in forms[::-1] if one[0].static or one[0].eager)
        same_trace = [(other, size) for other in layouts.other_values(feed, settings)]
        same_trace += [
            (feed, larger) for larger in settings.sizes if np.prod(larger) > np.prod(size)
        ]
        if isinstance(run.error, UnreadableOutputError) or feed.eager or feed.static:
            queue.extend(same_trace)
        elif run.stream and run.stream.dataset is not None:
            queue.extendleft(same_trace[::-1])
    return max(failures, key=_progress)


def _progress(run: Run) -> tuple[int, ...]:
    """A feed that suits the function fails later than one that does not."""
    assert run.error is not None
    stream, feed = run.stream, run.feed
    traced = bool(stream and stream.dataset is not None)
    understood = not (missing_key(run.error) or feed.eager or "dict_batch" in feed.layout)
    ops = stream.graph.get_operations() if stream and stream.graph and not traced else []
    own_ops = sum(
        op.type not in ("Placeholder", "ReadVariableOp", "Identity", "Const") for op in ops
    )
    return run.count > 0, traced, understood, own_ops


def _as_numpy(examiner: Examiner, run: Run) -> Run:
    """Slicing works on tensors too, so a NumPy function may trace, with its draw fixed."""
    if (
        len(run.draws) > 1
        or run.feed.eager
        or "like" in examiner.settings.said
        or layers_in(examiner.subject.example)
    ):
        return run
    eager = examiner.run(replace(run.feed, eager=True), run.probe)
    return eager if not eager.error and len(eager.draws) > 1 else run


def _best_pixels(examiner: Examiner, run: Run) -> Run:
    """Code for pixels from 0 to 1 runs on bytes too, and leaves little of them."""

    def clarity(run: Run) -> tuple[bool, bool, bool]:
        images = [draw.output.image for draw in run.draws]
        finite = not run.error and all(np.isfinite(image[::3, ::3]).all() for image in images)
        dotted = run.found_share >= ENOUGH or all(any(candidate_spots(image)) for image in images)
        return finite, finite and run.found_share >= ENOUGH, finite and dotted

    if all(clarity(run)) or examiner.settings.knows("pixels"):
        return run
    others = (run.feed.with_pixels(name) for name in ("unit", "float32"))
    return max([run, *(examiner.run(feed, run.probe) for feed in others)], key=clarity)
