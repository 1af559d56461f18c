"""The app shows its first picture eagerly, and what the trace finds comes later."""

import numpy as np
import pytest
import tensorflow as tf

import explorer as ex
from explorer.engine import preview
from explorer.engine.graphs import GraphCache
from explorer.engine.tracer import tracer


@pytest.fixture
def faulty_branch():
    """A choice that never draws a step which fails on the data's five bands."""

    @ex.image_step
    def tint(image, seed):
        return image * tf.constant([1.0, 0.9, 0.8])

    data = [ex.Sample(np.full((8, 8, 5), 50, np.uint16), value_range=(0, 100))]
    return ex.OneOf([ex.Gamma(1, 1), tint()], weights=(1, 0)), data


def test_a_grid_does_not_wait_for_the_graph_and_keeps_its_pixels_after_it(start, monkeypatch):
    monkeypatch.setattr(preview, "graphs", GraphCache())
    with tracer.paused():
        ui = start(ex.Resize(20, 30), ex.Gamma(0.5, 2))
        for title in ("Draws", "Preview", "Draws"):
            eager = [pane.picture.values for pane in ui.view(title).panes]
        assert preview.graphs.traces == 0
    tracer.wait()
    assert preview.graphs.traces == 1
    ui.view("Preview")
    traced = [pane.picture.values for pane in ui.view("Draws").panes]
    np.testing.assert_allclose(traced, eager, atol=1e-3)


def test_a_fault_in_a_branch_that_was_not_drawn_appears_at_its_card(start, faulty_branch):
    choice, data = faulty_branch
    with tracer.paused():
        ui = start(ex.Flip(), choice, data=data)
        assert not ui.problem and ui.result.shape == (8, 8, 5)
    tracer.wait()
    assert "OneOf fails in a graph" in ui.problem
    assert "OneOf fails in a graph" in ui.words("step-OneOf") and "fails" not in ui.words(
        "step-Flip"
    )
    ui.click("Remove this", "step-tint")
    tracer.wait()
    assert not ui.problem and "fails" not in ui.words("step-OneOf")


def test_export_does_not_overtake_the_trace(start, faulty_branch, tmp_path):
    choice, data = faulty_branch
    with tracer.paused():
        ui = start(choice, data=data)
        ui.choose("mode", "Evaluation")
        ui.click("Export", "toolbar")
        assert "Nothing was written" in ui.message and "OneOf fails" in ui.words("step-OneOf")
    assert not (tmp_path / "my_pipeline").exists()


def test_an_own_step_that_works_only_eagerly_is_marked_at_once(start):
    @ex.image_step
    def peek(image, seed):
        return image * image.numpy().mean()

    with tracer.paused():
        ui = start(ex.Sequence([peek()]))
        ui.click("peek")
        assert "peek fails" in ui.words("step-peek")


def test_sizes_that_seldom_differ_are_found_by_the_graph(start):
    with tracer.paused():
        ui = start(ex.Resize(20, 20), ex.OneOf([ex.Crop(9, 9), ex.Crop(8, 8)], weights=(4, 1)))
        assert not ui.problem
    tracer.wait()
    assert "unequal sizes" in ui.problem
