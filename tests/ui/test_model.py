"""The model in the app: its predictions in the preview, and the Model view."""

import threading
from dataclasses import replace

import ipywidgets as w
import numpy as np
import pytest

import explorer as ex
from explorer.base.quiet import tf
from explorer.diagnostics.model import TrialsReport
from explorer.ui.views.model import trials_page
from tests.lab import wait_until
from tests.model.scenes import detect, patches, segment, side_scores, sides, split


def predicted(ui):
    """The frame, once it has the prediction for its own picture."""

    def is_there():
        frame = ui.frame
        words = [frame.headline, *(pane.title for pane in frame.panes)]
        words += [cell for table in frame.tables for cell in table.header]
        return not any(word.endswith(("predicting…", "(updating…)")) for word in words) and frame

    return wait_until(is_there, "the prediction")


def run(ui):
    ui.click("Run", "model")
    return finished(ui)


def finished(ui):
    wait_until(lambda: "Cancel" not in buttons(ui), "the report")
    return ui.frame


def buttons(ui):
    return {button.description: button for button in ui.all("model", w.Button)}


def test_a_mirror_turns_the_label_wrong_on_the_result_alone(start):
    ui = start(ex.Flip(1), data=sides(4), model=side_scores)
    source, result = predicted(ui).tables[0].rows
    assert source.cells[1:] == ["0", "0 100%, 1 0%", "right"] and not source.marked
    assert result.cells[1:] == ["0", "1 100%, 0 0%", "wrong"] and result.marked
    ui.app.pipeline = ex.Pipeline([ex.Flip(0)])
    assert predicted(ui).tables[0].rows[1].cells[-1] == "right"
    ui.app.model = None
    assert not ui.frame.tables and not ui.frame.headline


def test_masks_and_boxes_lie_on_their_paint_in_the_source_and_the_result(start):
    samples = patches(2)
    ui = start(ex.Flip(1), data=samples, model=segment)
    *_, on_source, on_result = predicted(ui).panes
    np.testing.assert_array_equal(on_source.picture.mask, samples[0].mask)
    np.testing.assert_array_equal(on_result.picture.mask, samples[0].mask[:, ::-1])
    ui.app.model = detect
    _, result, on_source, on_result = predicted(ui).panes
    np.testing.assert_allclose(on_source.boxes.xyxy, samples[0].boxes, atol=1e-3)
    np.testing.assert_allclose(on_result.boxes.xyxy, result.boxes.xyxy, atol=1e-3)
    assert on_result.boxes.styles[0].note == "0.90" and on_result.picture.mask is None
    ui.app.pipeline = ex.Pipeline([ex.Elastic(probability=1)])
    on_source = predicted(ui).panes[2]
    assert not len(on_source.boxes.xyxy) and "cannot be moved back" in on_source.caption


def test_pictures_do_not_wait_for_the_model_and_only_the_newest_is_predicted(start):
    may_answer, seen = threading.Event(), []

    def slow(images):
        seen.append(images[0])
        may_answer.wait(60)
        return segment(images)

    samples = patches(4)
    ui = start(data=samples, model=slow)
    wait_until(lambda: seen, "the first call")
    for position in (2, 3, 4):
        ui.type("position", position)
        np.testing.assert_array_equal(ui.result, samples[position - 1].image)
    may_answer.set()
    np.testing.assert_array_equal(predicted(ui).panes[3].picture.mask, samples[3].mask)
    np.testing.assert_array_equal(seen, [samples[0].image, samples[3].image])


def test_a_model_that_raises_gives_a_message_and_the_app_goes_on(start):
    def picky(images):
        if images.shape[1] != 8:
            raise RuntimeError("only 8 px")
        return side_scores(images)

    ui = start(ex.Resize(6, 6), data=sides(4), model=picky)
    assert "The model raised RuntimeError: only 8 px" in predicted(ui).headline
    assert ui.result.shape == (6, 6, 3) and not ui.problem
    ui.app.pipeline = ex.Pipeline([ex.Resize(8, 8)])
    wait_until(lambda: ui.frame.tables, "a prediction")
    with pytest.raises(ex.ExplorerError, match="Give a Keras model"):
        ui.app.model = "model.keras"
    assert ui.app.model is picky


def test_sensitivity_leads_from_no_split_to_a_flipped_sample(start):
    ui = start(ex.Flip(), data=sides(96), model=side_scores)
    assert "no validation split" in ui.view("Model").headline and buttons(ui)["Run"].disabled
    ui.click("Set 20% aside for validation")
    ui.choose("model-page", "Where it breaks")
    frame = run(ui)
    count = len(ui.app.data.split_range("val"))
    row = frame.tables[0].rows[1]
    assert row.cells == ["flip horizontal", "1", "0.000", str(count)]
    assert ui.app.reports["sensitivity"].baseline == 1
    row.on_click()
    pane = ui.frame.panes[2]
    pane.on_click()
    source = ui.frame.panes[0]
    assert source.title == f"Source: {pane.title}"
    assert (
        np.corrcoef(pane.picture.display.ravel(), source.picture.values[:, ::-1].ravel())[0, 1]
        > 0.99
    )

    ui.app.model = side_scores  # as after more training
    assert "out of date. What has changed since: the model." in ui.view("Model").headline
    ui.type("samples", "many")
    frame = run(ui)
    assert "The run failed" in frame.headline and "many" in frame.headline and frame.tables


@pytest.fixture
def waiting_trials(monkeypatch):
    """In place of training: reports a quarter done, and returns that when it is cancelled."""

    def trials(pipeline, data, make_model, epochs, seeds, on_progress, cancel):
        facts = {"metric": "accuracy", "samples": 8, "at_chance": False, "failures": {}}
        runs = {"all": {}, **{step.key: {} for step in pipeline.steps}}
        report = TrialsReport(
            pipeline=pipeline, data=data, epochs=epochs, seeds=[0], runs=runs, **facts,
            progress=0.25, seconds_left=90,
        )  # fmt: skip
        on_progress(report)
        cancel.wait(60)
        return replace(report, progress=1) if seeds == 3 else report

    monkeypatch.setattr(trials_page, "trials", trials)


def test_a_verdict_switches_its_step_off_and_undo_brings_it_back(start, undrawn, waiting_trials):
    steps = ex.RandomResizedCrop(6, 6), ex.Gamma(0.8, 1.2)
    ui = start(*steps, data=split(sides()))
    ui.view("Model")
    ui.click("Run", "model")
    wait_until(lambda: "About 01:30 left" in ui.words("model"), "the estimate")
    ui.click("Cancel", "model")
    crop, gamma = finished(ui).tables[0].rows
    before, report = ui.app.pipeline, ui.app.reports["trials"]
    gamma.button[1]()
    assert not ui.app.pipeline.steps[1].enabled and "out of date" in ui.frame.headline
    assert ui.frame.tables[0].rows[1].cells[-1] == "is off"
    ui.click("Undo", "message")
    assert ui.app.pipeline == before and "out of date" not in ui.frame.headline

    ui.type("step-Gamma setting-low", "lots")
    crop.button[1]()
    assert ui.one("step-Gamma setting-low", w.Text).value == "lots"
    ui.type("step-Gamma setting-low", 0.8)
    assert ui.step_names == ["Resize", "RandomResizedCrop", "Gamma"]
    assert ui.app.pipeline.apply(ui.app.data[0]).image.shape == (6, 6, 3)

    # A run that is cancelled with nothing finished leaves the last report.
    ui.type("seeds", 2)
    ui.click("Run", "model")
    ui.click("Cancel", "model")
    finished(ui)
    assert ui.app.reports["trials"] is report


def test_the_sample_data_offers_a_set_that_is_large_enough(start, undrawn):
    ui = start(ex.Flip(), data=None)
    ui.view("Model")
    ui.click("Open a larger sample set")
    assert len(ui.app.data.split_range("val")) == 24
    assert list(buttons(ui)) == ["Run"] and not buttons(ui)["Run"].disabled


@pytest.mark.slow
def test_trials_train_the_users_model_under_the_policy_of_the_cell(start):
    keras, policies = tf.keras, []

    def make_model():
        policies.append(keras.mixed_precision.global_policy().name)
        layers = [keras.layers.Rescaling(1 / 128, -0.8), keras.layers.Flatten()]
        model = keras.Sequential([*layers, keras.layers.Dense(2)])
        model.compile(keras.optimizers.SGD(0.1), keras.losses.SparseCategoricalCrossentropy(True))
        return model

    keras.mixed_precision.set_global_policy("float64")
    try:
        ui = start(ex.Flip(1), data=split(sides()), make_model=make_model)
    finally:
        keras.mixed_precision.set_global_policy("float32")
    ui.view("Model")
    ui.type("seeds", 2)
    assert run(ui).tables[0].rows[1].cells[:3] == ["flip", "-1.000 ± 0.000", "hurts"]
    assert set(policies) == {"float64"}
    assert keras.mixed_precision.global_policy().name == "float32"


@pytest.mark.newest
def test_a_shared_layer_whose_name_clashes_in_the_thread_gets_its_remedy(start):
    keras = tf.keras
    shared = keras.layers.Dense(2, name="dense")  # as the first unnamed one of a cell is called

    def make_model():
        return keras.Sequential([keras.layers.Flatten(), shared, keras.layers.Dense(2)])

    ui = start(ex.Flip(1), data=split(sides()), make_model=make_model)
    ui.view("Model")
    assert "give a name to each layer that is made outside make_model" in run(ui).headline
