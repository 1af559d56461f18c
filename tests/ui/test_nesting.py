"""Steps within steps, edited in place."""

import ipywidgets as w
import pytest

import explorer as ex


def test_weights_follow_their_steps_at_any_depth(start, undrawn):
    ui = start(ex.Sequence([ex.OneOf([ex.Flip(), ex.Invert()])]))

    def choice():
        (inner,) = ui.app.pipeline.steps[0].steps
        assert not ui.problem
        return dict(zip((step.key for step in inner.steps), inner.weights, strict=True))

    ui.click("OneOf")
    ui.add("Gamma", "step-OneOf")
    ui.one("step-OneOf setting-weights", w.Checkbox).value = True
    assert choice() == {"flip": 1, "invert": 1, "gamma": 1}
    ui.type("step-OneOf setting-weights", "1, 2, 6")
    ui.click("Move up", "step-Gamma")
    ui.click("Remove this", "step-Flip")
    ui.add("Solarize", "step-OneOf")
    assert list(choice().items()) == [("gamma", 6), ("invert", 2), ("solarize", 4)]
    assert ui.one("step-OneOf setting-weights", w.Text).value == "6, 2, 4"
    ui.one("step-Solarize setting-until_epoch", w.Checkbox).value = True
    assert ui.app.pipeline.steps[0].steps[0].steps[2].until_epoch == 10
    assert "ax-idle" not in ui.one("step-Solarize")._dom_classes
    ui.type("epoch", 10)
    assert "ax-idle" in ui.one("step-Solarize")._dom_classes


def test_views_are_named_and_stay_last(start, undrawn):
    ui = start(ex.Views({"a": [ex.Flip()]}))
    ui.click("Add a view")
    ui.pick("Invert")
    ui.type(
        "step-Views", " b ", nth=[box.value for box in ui.all("step-Views", w.Text)].index("invert")
    )
    ui.type("view-name", "b")
    assert "cannot be named 'b'" in ui.message and ui.one("view-name").value == "a"
    views = ui.app.pipeline.steps[0].steps
    assert [(v.key, type(v.steps[0])) for v in views] == [("a", ex.Flip), ("b", ex.Invert)]
    ui.add("OneOf")
    assert (ui.step_names, ui.problem) == (["OneOf", "Views"], "")


@pytest.mark.slow
def test_the_result_says_what_was_drawn_and_shows_each_view(start):
    choice = ex.OneOf([ex.Invert(probability=1), ex.Flip(0)])
    ui = start(choice, ex.Views({"wide": [ex.Crop(8, 16)], "tall": [ex.Crop(16, 8)]}))
    _, wide, tall = ui.frame.panes
    assert (wide.picture.values.shape, tall.picture.values.shape) == ((8, 16, 3), (16, 8, 3))
    assert (wide.title, tall.title) == ("Result: epoch 0, wide", "tall")
    ui.click("Remove this", "step-Views")
    seen = {(cell.caption, int(cell.picture.values[0, 0, 0])) for cell in ui.view("Draws").panes}
    assert seen == {("Invert", 127), ("Flip", 128)}


def test_load_takes_an_albumentations_file_and_shows_its_warning(start, undrawn, tmp_path):
    (tmp_path / "theirs.yaml").write_text(
        "transform:\n"
        "  __class_fullname__: Compose\n"
        "  transforms:\n"
        "  - {__class_fullname__: HorizontalFlip, p: 0.25}\n"
        "  - {__class_fullname__: ISONoise, p: 0.5}\n"
    )
    ui = start()
    ui.panel("Export")
    ui.type("saved", "theirs.yaml")
    ui.click("Load")
    assert ui.app.pipeline.steps[0].horizontal == 0.25 and "ISONoise" in ui.message
