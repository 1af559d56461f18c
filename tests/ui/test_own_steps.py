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
    assert ui.result[0, 0, 0] == 100
    ui = start()
    assert ui.result[0, 0, 0] == 100

    ui.view("Compare")
    second_definition()
    ui.app._redefinitions.follow()  # as IPython does after each cell
    assert "your new darken" in ui.message
    assert (ui.result[0, 0, 0], ui.one("setting-times", w.Text).value) == (72, "2")
    assert ui.frame.panes[0].picture.values[0, 0, 0] == 100
    assert "darken defined again" in ui.frame.headline
    ui.click("Undo")
    ui.app._redefinitions.follow()
    ui.type("setting-by", 8)
    assert ui.result[0, 0, 0] == 120


def test_a_step_that_the_preview_cannot_match_is_warned_of_on_screen(start):
    @ex.image_step
    def darken(image, seed):
        return image * tf.random.uniform([])

    assert "darken" in start(darken()).message


def test_a_step_that_is_not_defined_yet_returns_to_its_place(start, kept, undrawn):
    def steps(darken):
        inner = ex.OneOf([ex.Flip(), darken(by=6), ex.Flip(0.1)], weights=[1, 2, 3])
        return [ex.Resize(20, 30), darken(by=5), inner, ex.Sequence([darken(by=7)]), ex.Normalize()]

    first = start()
    first.app.pipeline = ex.Pipeline(steps(first_definition()))
    first.app.close()
    del OWN_STEP_TYPES["darken"]
    for seed in (3, 4):
        ui = start()
        assert ui.step_names == ["Resize", "OneOf", "Normalize"] and not ui.problem
        ui.type("seed", seed)
        assert "lacks darken" in ui.words("waiting")
    ui.click("Export", "toolbar")
    assert "darken is not defined" in ui.message
    darken = first_definition()
    ui.app._redefinitions.follow()
    assert ui.app.pipeline == ex.Pipeline(steps(darken), seed=4)
    assert "lacks" not in ui.words("notices")
    ui.click("Undo")
    ui.click("Undo")
    assert ui.app.pipeline == ex.Pipeline(steps(darken), seed=3)


def test_a_missing_step_can_be_given_up(start, kept, undrawn):
    start().app.pipeline = ex.Pipeline([first_definition()(), ex.Flip()])
    del OWN_STEP_TYPES["darken"]
    start().click("Go on without")
    first_definition()
    assert start().step_names == ["Flip"]


def test_a_renamed_parameter_costs_nothing_else_and_returns_with_its_name(start, kept, undrawn):
    start().app.pipeline = ex.Pipeline([second_definition()(by=5, times=3), ex.Flip(0.1)])

    @ex.image_step(amount=(0.0, 100.0), times=(0.0, 4.0))
    def darken(image, seed, amount=10.0, times=2.0):
        return image - amount * times

    ui = start()
    assert ui.app.pipeline.steps == (darken(times=3), ex.Flip(0.1))
    assert "no longer has the setting by, which was 5" in ui.message
    ui.type("seed", 3)
    darken = second_definition()
    assert start().app.pipeline == ex.Pipeline([darken(by=5, times=3), ex.Flip(0.1)], seed=3)
