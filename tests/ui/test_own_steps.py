"""The user's own steps get what ours get."""

import ipywidgets as w
import pytest
import tensorflow as tf

import explorer as ex
from explorer.engine import preview
from explorer.engine.tracer import tracer
from explorer.steps.base import OWN_STEP_TYPES


@pytest.fixture(autouse=True)
def _forgotten_afterwards():
    yield
    OWN_STEP_TYPES.pop("darken", None)


def first_definition():
    @ex.image_step(by=(0.0, 100.0))
    def darken(image, seed, by=10.0):
        """Takes levels away."""
        return image - by

    return darken


def second_definition():
    @ex.image_step(by=(0.0, 100.0), times=(0.0, 4.0))
    def darken(image, seed, by=10.0, times=2.0):
        return image - by * times

    return darken


def test_an_own_step_is_added_tuned_saved_kept_and_redefined(start, kept):
    first_definition()
    ui = start()
    ui.click("Add a step")
    assert next(iter(ui.offered.items())) == ("darken", "Takes levels away.")
    ui.pick("darken")
    tracer.wait()
    traces = preview.graphs.traces
    ui.one("setting-by", w.IntSlider).value = 28
    tracer.wait()
    assert (ui.result[0, 0, 0], preview.graphs.traces) == (100, traces)

    ui.panel("Export")
    ui.click("Save", "side")
    ui.app.pipeline = ex.Pipeline()
    ui.click("Load", "side")
    assert ui.result[0, 0, 0] == start().result[0, 0, 0] == 100

    ui.panel("Steps")
    second_definition()
    ui.app._redefinitions.follow()  # as IPython does after each cell
    assert "your new darken" in ui.message
    assert (ui.result[0, 0, 0], ui.one("setting-times", w.Text).value) == (72, "2")
    ui.click("Undo")
    ui.app._redefinitions.follow()
    ui.type("setting-by", 8)
    assert ui.result[0, 0, 0] == 120


def test_a_step_that_the_preview_cannot_match_is_warned_of_on_screen(start):
    @ex.image_step
    def darken(image, seed):
        return image * tf.random.uniform([])

    assert "darken" in start(darken()).message


def test_work_with_a_step_that_is_not_defined_yet_waits_for_it(start, kept, undrawn):
    start().app.pipeline = ex.Pipeline([first_definition()(by=5)])
    del OWN_STEP_TYPES["darken"]
    ui = start()
    assert "darken" in ui.message
    ui.type("seed", 3)
    first_definition()
    assert start().app.pipeline.steps[0].by == 5
