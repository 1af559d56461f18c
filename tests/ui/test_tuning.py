"""The controls, without a browser."""

import base64
import io
from dataclasses import replace

import ipywidgets as w
import numpy as np
import pytest
from ipywidgets.widgets.widget import _instances
from PIL import Image

import explorer as ex
from explorer import presets
from explorer.engine import preview
from explorer.engine.tracer import tracer
from explorer.steps import STEP_TYPES
from explorer.steps.base import Steps
from explorer.steps.settings import settings_of
from explorer.ui.widgets.numbers import format_number, parse_number
from explorer.ui.widgets.picker import Picker
from tests.lab import wait_until
from tests.ui.scenes import RED, gamma


@pytest.mark.slow
def test_every_step_can_be_added_and_removed(start, undrawn):
    ui = start()
    widgets_before = None
    for name, step_type in STEP_TYPES.items():
        ui.add(name)
        assert (ui.app.pipeline.steps, ui.problem) == ((step_type.example(),), "")
        is_at_an_end = step_type.stage == "output" or step_type.is_last or step_type.is_first
        for field, kind in settings_of(step_type).items():
            is_fixed = field == "until_epoch" and is_at_an_end
            if field not in ("enabled", "key") and not isinstance(kind, Steps) and not is_fixed:
                assert ui.all(f"step-{name} setting-{field}", w.ValueWidget)
        ui.click("Remove this", f"step-{name}")
        assert ui.step_names == []
        widgets_before = widgets_before or len(_instances)
    # Only the few styles that widgets share may have come since.
    assert len(_instances) <= widgets_before + 6


def test_a_slider_changes_the_pixels_and_never_retraces(start):
    ui = start(ex.Gamma(1, 1, when="always"))
    ui.choose("mode", "Evaluation")
    tracer.wait()
    traces = preview.graphs.traces
    for high in (1.5, 2.0, 3.0):
        ui.one("step-Gamma setting-high", w.IntSlider).value = round(high * 100)
        assert ui.result[0, 0, 0] == pytest.approx(gamma(128, (1 + high) / 2), abs=0.5)
    tracer.wait()
    assert preview.graphs.traces == traces


def test_a_value_beyond_the_slider_can_be_typed(start):
    ui = start(ex.Resize(100, 100))
    ui.type("setting-width", 3000)
    assert ui.result.shape == (100, 3000, 3)
    assert ui.one("setting-width", w.IntSlider).value == 3000
    ui.click("Undo")
    assert (ui.one("setting-width", w.IntSlider).max, ui.result.shape[1]) == (2048, 100)


@pytest.mark.parametrize(
    ("field", "value", "said"),
    [
        ("setting-height", 0, "Resize: height is 0"),
        ("setting-low", 2.5, "low (2.5) is above high (1.25)"),
    ],
)
def test_an_impossible_value_keeps_the_picture_and_the_settings(start, field, value, said):
    ui = start(ex.Resize(100, 100), ex.Gamma(0.8, 1.25))
    frame, pipeline = ui.frame, ui.app.pipeline
    ui.type(field, value)
    assert said in ui.problem
    assert ui.app.pipeline == pipeline
    assert ui.one(field, w.Text).value == str(value)
    np.testing.assert_array_equal(ui.result, frame.panes[-1].picture.values)
    ui.click("Export", "toolbar")
    assert "Nothing was written" in ui.message
    ui.click("Undo")
    assert (ui.problem, ui.app.pipeline) == ("", pipeline)
    assert ui.one(field, w.Text).value != str(value)


def test_an_impossible_setting_takes_effect_once_another_allows_it(start):
    ui = start(ex.Normalize())
    ui.panel("Output")
    ui.choose("setting-precision", "uint8")
    assert "do not fit precision uint8" in ui.problem
    assert ui.result.dtype == np.float32
    ui.panel("Steps")
    ui.one("step-Normalize enabled").value = False
    assert (ui.problem, ui.result.dtype, ui.result[0, 0, 0]) == ("", np.uint8, 128)


def test_a_pipeline_that_fails_on_this_sample_keeps_the_last_picture(start):
    ui = start(ex.RandomScale(1, 1))
    ui.app.pipeline = ex.Pipeline([ex.RandomScale(100, 100)])
    assert "a.png" in ui.problem and "16384" in ui.problem
    assert ui.result.shape == (200, 300, 3)


def test_any_card_moves_but_normalisers_stay_last(start, undrawn):
    ui = start(ex.Resize(50, 50), ex.Gamma(1, 2), ex.Normalize())
    ui.add("RandomScale")
    assert ui.step_names == ["Resize", "RandomScale", "Gamma", "Normalize"]
    assert not [one for one in ui.all("cards") if "ax-resampling" in one._dom_classes]
    for _ in range(2):
        ui.click("Move down", "step-RandomScale")
    assert ui.step_names == ["Resize", "Gamma", "RandomScale", "Normalize"]
    assert "once more" in ui.words("step-RandomScale resampling")


def test_the_order_of_the_cards_is_the_order_of_the_steps(start):
    ui = start(ex.Crop(100, 100, position=(0, 0)), ex.Flip(1))
    assert tuple(ui.result[50, 50]) == RED
    ui.click("Move up", "step-Flip")
    assert tuple(ui.result[50, 50]) == (128, 128, 128)


def test_a_step_keeps_its_draws_when_its_twin_is_removed(start):
    ui = start(ex.Gamma(1, 1))
    ui.add("Gamma")
    before = ui.result[0, 0, 0]
    ui.click("Remove this", "step-Gamma")
    assert before != 128
    assert ui.result[0, 0, 0] == pytest.approx(before, abs=0.01)


def test_steps_within_a_step(start):
    ui = start(ex.OneOf([ex.Grayscale()]))
    ui.click("Add a step", "step-OneOf")
    assert "Gamma" in ui.offered and "Normalize" not in ui.offered
    ui.pick("Gamma")
    ui.click("Remove this", "step-Grayscale")
    ui.type("step-Gamma setting-high", 2)
    ui.type("step-Gamma setting-low", 2)
    assert ui.app.pipeline.steps == (ex.OneOf([ex.Gamma(2, 2)]),)
    assert ui.result[0, 0, 0] == pytest.approx(gamma(128, 2), abs=0.5)


def test_ranges_positions_channels_and_tables(start, undrawn):
    ui = start(ex.RemapLabels({0: 0}), ex.Crop(100, 100), ex.Erase())
    ui.type("setting-mapping", "0: 5\n1: 7")
    ui.choose("setting-position", "at x, y")
    ui.type("setting-position", 0, nth=0)
    ui.type("setting-position", 0.2, nth=1)
    ui.one("setting-scale", w.IntRangeSlider).value = (10, 30)
    ui.type("setting-ratio", 5, nth=1)
    ui.one("setting-value", w.Checkbox).value = True
    ui.type("setting-value", 9, nth=2)
    assert ui.app.pipeline.steps == (
        ex.RemapLabels({0: 5, 1: 7}),
        ex.Crop(100, 100, position=(0, 0.2)),
        ex.Erase(scale=(0.1, 0.3), ratio=(0.3, 5), value=(0, 0, 9)),
    )
    ui.type("setting-mapping", "0 to 5")
    assert "mapping is '0 to 5'" in ui.problem


def test_every_setting_of_the_pipeline_has_a_control(start, undrawn):
    ui, shown = start(), {"seed"}
    ui.type("seed", 7)
    for panel in ("Output", "Loader"):
        ui.panel(panel)
        classes = (name for one in ui.all("side") for name in one._dom_classes)
        shown |= {name[11:] for name in classes if name.startswith("ax-setting-")}
    of_other_data = {"label_smoothing", "keypoints_at", "corners_format", "paired_color"}
    assert shown == set(settings_of(ex.Pipeline)) - of_other_data
    ui.type("setting-batch_size", 3)
    ui.one("setting-cache", w.Checkbox).value = True
    ui.one("setting-target", w.Checkbox).value = True
    ui.choose("setting-target", "mask")
    ui.panel("Output")
    ui.type("setting-drop_flags", "crowd, difficult")
    flags = ("crowd", "difficult")
    expected = ex.Pipeline(seed=7, batch_size=3, cache="memory", target="mask", drop_flags=flags)
    assert ui.app.pipeline == expected


def test_setting_the_pipeline_moves_the_controls_and_draws_once(start):
    ui = start(ex.Resize(100, 100))
    serial = ui.one("viewer-widget").frame["serial"]
    ui.app.pipeline = ex.Pipeline([ex.Resize(30, 40, fit="pad")], seed=3)
    assert ui.one("viewer-widget").frame["serial"] == serial + 1
    assert ui.result.shape == (30, 40, 3)
    assert (ui.one("setting-fit", w.Dropdown).value, ui.one("seed").value) == ("pad", "3")
    with pytest.raises(ex.ExplorerError, match=r"Give an ex\.Pipeline"):
        ui.app.pipeline = "detection"


@pytest.mark.parametrize(
    ("typed", "meant"),
    [("300.7", 300.7), ("1e3", 1000), ("1,5", 1.5), (" 4/3", 4 / 3), ("\u22122", -2), (".5", 0.5)],
)
def test_a_number_is_read_as_it_was_meant(typed, meant):
    assert parse_number(typed) == meant == parse_number(format_number(meant))


@pytest.mark.parametrize("typed", ["300.7", "abc", "", "1,000", "nan", "1e999", "1/0"])
def test_what_is_no_height_stays_in_its_box_with_a_message(start, typed):
    ui = start(ex.Resize(100, 100))
    ui.type("setting-height", typed)
    assert ui.one("setting-height", w.Text).value == typed
    assert typed in ui.words("setting-height refusal")
    assert "Give a whole number" in ui.problem and ui.app.pipeline.steps[0].height == 100
    ui.type("epoch", typed)
    assert "Type a whole number" in ui.words("toolbar refusal") and ui.one("epoch").value == "0"


def test_a_folded_card_and_its_tab_are_marked_for_a_fault_within(start, undrawn):
    ui = start(ex.Flip(), ex.OneOf([ex.Gamma(1, 2)]))
    ui.click("Gamma", "step-OneOf")
    ui.type("step-Gamma setting-low", 3)
    assert "above high" in ui.words("step-Gamma refusal")
    ui.click("OneOf")
    assert "above high" in ui.words("step-OneOf refusal")
    tab, card = [one for one in ui.all("side") if "ax-faulty" in one._dom_classes]
    assert tab.description == "Steps" and card is ui.one("step-OneOf")


def test_the_picker_has_each_steps_sentence_and_its_effect(start):
    ui = start()
    ui.click("Add a step")
    assert ui.offered.keys() >= STEP_TYPES.keys() and all(ui.offered.values())
    picker, sent = ui.one("picker-place", Picker), []
    picker.send = sent.append
    picker.answer({"kind": "show", "names": ["Flip"]})
    wait_until(lambda: sent, "the picture")
    picture = Image.open(io.BytesIO(base64.b64decode(sent[0]["picture"].partition(",")[2])))
    assert picture.size == (192, 128)
    assert picture.getpixel((192 - 32, 51)) == pytest.approx(RED, abs=6)


def test_a_preset_asks_first_and_says_what_else_changes(start, undrawn):
    ui = start(ex.Flip(), seed=7, batch_size=3)
    ui.type("setting-vertical", 0.25)
    tuned = ui.app.pipeline
    ui.click("Presets")
    assert ui.offered["imagenet"].startswith(presets.PURPOSES["imagenet"])
    ui.pick("imagenet")
    ui.click("Cancel", "notices")
    assert ui.app.pipeline == tuned
    ui.preset("hific")
    ui.click("Replace", "notices")
    assert ui.app.pipeline == replace(ex.preset("hific"), seed=7, batch_size=3)
    assert "remainder keep → drop" in ui.message and "seed, batch_size" in ui.message
    ui.preset("detection")
    assert ui.app.pipeline == replace(ex.preset("detection"), seed=7, batch_size=3)


@pytest.mark.slow
def test_a_preset_brings_its_sample_data_and_undo_takes_it_back(start, undrawn):
    ui = start(data=None)
    formats = {}
    for name in presets.NAMES:
        ui.preset(name)
        assert (ui.app.pipeline, ui.problem) == (ex.preset(name), "")
        formats[name] = ui.app.data.format
    assert (formats["cityscapes"], formats["imagenet"]) == ("cityscapes", "class_folders")
    for _ in presets.NAMES[2:]:
        ui.click("Undo")
    assert (ui.app.pipeline, ui.app.data.format) == (ex.preset("cityscapes"), "cityscapes")


def test_a_preset_leaves_the_users_data_open(start, painted, undrawn):
    ui = start()
    ui.preset("cityscapes")
    assert (ui.app.data.root, ui.app.pipeline) == (painted, ex.preset("cityscapes"))


def test_seed_and_epoch_give_the_draws_of_apply(start):
    ui = start(ex.Crop(50, 50), ex.Gamma(0.5, 2))
    first = ui.result
    ui.type("seed", 11)
    ui.click("Draw again")
    ui.click("Next sample")
    pipeline = replace(ui.app.pipeline, seed=0)
    np.testing.assert_array_equal(ui.result, pipeline.apply(ui.app.data[1], 11, 1).image)
    assert not np.array_equal(ui.result, first)
