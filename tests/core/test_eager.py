"""A pipeline starts eagerly, and its graph takes over without changing the picture."""

import subprocess
import sys
import threading

import numpy as np
import pytest

import explorer as ex
from explorer.base.quiet import tf
from explorer.engine import preview as previewing
from explorer.engine.graphs import GraphCache
from explorer.engine.preview import EAGER_RUNS, preview
from explorer.engine.tracer import TraceRequests, tracer
from explorer.steps import STEP_TYPES
from explorer.steps.base import walk
from tests.core.support import ROUNDING, dealt_pipelines, mixed_samples

TURN = ex.Affine(30)
# Eagerly only one branch runs, so that what the others would leave behind is missing.
BRANCHES = [
    ex.Shrink.example(),
    ex.OneOf([TURN, ex.Gamma(0.5, 2), ex.Pad(130, 130)], probability=0.8),
    ex.Sequence([ex.Flip(), ex.Invert()], probability=0.5),
    ex.Tiles(60, 60, 0.5),
    ex.Resize(50, 70, "pad"),
    ex.Views({"turned": [TURN], "plain": [ex.AutoContrast()]}),
]
# A partner is traced through all that comes before its step. test_equality.py has those cases.
MIXING = [kind for kind in STEP_TYPES.values() if kind.takes("partner")]
HANDS = [
    *dealt_pipelines(8, 5, [kind for kind in STEP_TYPES.values() if kind not in MIXING]),
    *dealt_pipelines(2, 5, MIXING),
    BRANCHES,
]
THRESHOLDS = (ex.Posterize, ex.Solarize, ex.Equalize)


@pytest.fixture(scope="module")
def data():
    return ex.load(mixed_samples(3))


@pytest.fixture
def graphs(monkeypatch):
    """A cache in which no other test has left a graph."""
    monkeypatch.setattr(previewing, "graphs", GraphCache())
    return previewing.graphs


def assert_same_sample(eager, traced, stray_share):
    assert (eager.image.dtype, eager.image.shape) == (traced.image.dtype, traced.image.shape)
    is_off = ~(np.abs(eager.image - traced.image) <= 1e-4 * np.abs(traced.image).max())
    assert is_off.mean() <= stray_share
    np.testing.assert_array_equal(eager.mask, traced.mask)
    np.testing.assert_array_equal(eager.labels, traced.labels)
    np.testing.assert_allclose(eager.boxes, traced.boxes, atol=1e-3)
    if traced.soft_label is not None:
        np.testing.assert_allclose(eager.soft_label, traced.soft_label, atol=1e-6)
    assert eager.views.keys() == traced.views.keys()
    for name, view in traced.views.items():
        assert_same_sample(eager.views[name], view, stray_share)


def assert_eager_equals_traced(pipeline, data, epochs=2):
    # As the docs say, a threshold can magnify the last bit of a rare pixel: here, of about 5.
    stray_share = 2e-3 if any(isinstance(s, THRESHOLDS) for s in walk(pipeline.steps)) else 0
    for sample in data:
        for epoch in range(epochs):
            eager, traced = (
                preview(pipeline, sample, epoch=epoch, data=data, traced=traced)
                for traced in (False, True)
            )
            assert_same_sample(eager[-1].sample, traced[-1].sample, stray_share)
            np.testing.assert_array_equal(eager[-1].padding, traced[-1].padding)
            for one, other in zip(eager, traced, strict=True):
                assert (one.size, one.fates, one.drawn) == (other.size, other.fates, other.drawn)
                tf.nest.assert_same_structure(one.draws, other.draws)
                assert tf.nest.flatten(one.draws) == pytest.approx(tf.nest.flatten(other.draws))


def test_every_type_of_step_is_compared():
    assert {type(step) for steps in HANDS for step in walk(steps)} == set(STEP_TYPES.values())


@pytest.mark.slow
@pytest.mark.parametrize("steps", HANDS, ids=range(len(HANDS)))
@pytest.mark.exhaustive(ci_cases=2)
def test_the_graph_gives_what_the_eager_run_gave(steps, data):
    assert_eager_equals_traced(ex.Pipeline(steps, fill=114), data)


@pytest.mark.slow
def test_a_warp_in_a_branch_that_was_not_drawn_changes_no_later_resampling(data):
    steps = [ex.OneOf([ex.Gamma(0.5, 2), TURN]), ex.Resize(50, 70), TURN]
    assert_eager_equals_traced(ex.Pipeline(steps, resample_once=True), data)


def test_apply_traces_once_it_pays_and_never_again_for_other_numbers(data, graphs):
    traces = []
    for turn in range(EAGER_RUNS + 3):
        sample, gamma = data[turn % 3], 1 + turn / 10
        result = ex.Pipeline([ex.Gamma(gamma, gamma)], seed=turn).apply(sample, epoch=turn)
        np.testing.assert_allclose(result.image, 255 * (sample.image / 255) ** gamma, atol=ROUNDING)
        traces.append(graphs.traces)
    assert traces == [0] * EAGER_RUNS + [1] * 3


def test_of_twenty_quick_changes_only_the_last_is_traced(data, graphs):
    told = []
    requests = TraceRequests(told.append)
    with tracer.paused():
        for count in range(20):
            pipeline = ex.Pipeline([ex.Flip(key=f"flip {count}")])
            with requests.collecting():
                preview(pipeline, data[0])
    tracer.wait()
    preview(pipeline, data[0], traced=True)
    assert (graphs.traces, told) == (1, [True])


class EndlessTrace:
    """A graph that gains ops until its trace is dropped."""

    def __init__(self):
        self.ops, self.has_begun, self.requests = 0, threading.Event(), TraceRequests(print)
        with self.requests.collecting():
            GraphCache().get_if_ready("endless", self._trace, print, 0)
        assert self.has_begun.wait(60)

    def _trace(self):
        def add_ops():
            while True:
                tf.no_op()
                self.ops += 1
                self.has_begun.set()

        def branch():
            with tracer.interruptible():
                tf.cond(tf.random.uniform([]) > 0.5, add_ops, tf.no_op)

        return tf.function(branch, autograph=False).get_concrete_function()


def test_a_trace_stands_still_for_a_picture_and_ends_when_it_is_dropped(data):
    trace = EndlessTrace()
    try:
        with tracer.paused():
            before = trace.ops
            assert tf.executing_eagerly()
            result = preview(ex.Pipeline([ex.Invert(probability=1)]), data[0], traced=False)
            assert trace.ops <= before + 1
    finally:
        trace.requests.drop()
    tracer.wait()
    np.testing.assert_array_equal(result[-1].sample.image, 255 - data[0].image)


@pytest.mark.slow
def test_a_process_exits_cleanly_with_a_trace_under_way():
    code = "from tests.core.test_eager import EndlessTrace; EndlessTrace()"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, timeout=300)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
