"""What people type: names into the picker, and any text into any box."""

from dataclasses import replace

import ipywidgets as w
import pytest

import explorer as ex
from explorer.importing import albumentations, keras
from explorer.steps import STEP_TYPES
from explorer.ui.panels.step_aliases import aliases_of


def test_every_alias_is_a_possible_step_and_means_one_thing():
    names = [name.lower() for name in STEP_TYPES]
    for step_type in STEP_TYPES.values():
        for alias, settings in aliases_of(step_type).items():
            ex.Pipeline([replace(step_type.example(), **settings)])
            names.append(alias.lower().replace(" ", ""))
    assert sorted(names) == sorted(set(names))


def test_the_picker_knows_the_names_that_the_importers_know():
    known = [name for one in STEP_TYPES.values() for name in (one.__name__, *aliases_of(one))]
    known = " ".join(name.lower().replace(" ", "") for name in known)
    imported = {
        name
        for library in (albumentations, keras)
        for name in (*library.GEOMETRY_STEPS, *library.COLOUR_STEPS)
    }
    # No single step does what these do.
    lacking = {"D4", "NoOp", "SquareSymmetry", "Transpose"}
    assert {name for name in imported if name.lower() not in known} == lacking


def test_an_alias_adds_its_step_set_up_in_one_step_of_undo(start, undrawn):
    ui = start(ex.Gamma(1, 1))
    ui.add("translate")
    assert ui.app.pipeline.steps == (ex.Affine(translation=(-0.1, 0.1)), ex.Gamma(1, 1))
    ui.click("Undo", "toolbar")
    assert ui.step_names == ["Gamma"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("1,2,3", (1, 2, 3)),
        ("(1, 2, 3)", (1, 2, 3)),
        ("[0.5,2,3]", (0.5, 2, 3)),
        ("0,5; 2; 3", (0.5, 2, 3)),
        ("1 2 3", (1, 2, 3)),
        ("[7]", 7),
        ("1,5", 1.5),
    ],
)
def test_one_box_takes_a_value_for_each_channel(start, undrawn, typed, meant):
    ui = start(ex.Normalize(0, 1))
    ui.type("setting-mean", typed)
    assert (ui.app.pipeline.steps[0].mean, ui.problem) == (meant, "")
    assert len(ui.all("setting-mean", w.Text)) == (3 if isinstance(meant, tuple) else 1)


TEXTS = ["", "abc", "1, 2", "1,000", "nan", "1e999", "1/0", "-1e9", "9" * 5000 + ": 1", "1:2, 1:3"]


@pytest.mark.parametrize(
    ("step", "name"),
    [
        (ex.RemapLabels({0: 0}), "mapping"),
        (ex.OneOf([ex.Flip(), ex.Invert()], weights=(5, 2)), "weights"),
        (ex.Crop(100, 100, (0, 0)), "position"),
        (ex.Crop(100, 100, up_to=120), "up_to"),
        (ex.Erase(), "scale"),
        (ex.Erase(), "value"),
        (ex.Normalize(0.5, 1), "mean"),
    ],
    ids=lambda given: given if isinstance(given, str) else "",
)
def test_any_text_gives_a_value_or_a_message_at_its_box(start, undrawn, step, name):
    ui, path = start(step), f"setting-{name}"
    box = ui.one(path, w.Text | w.Textarea)
    for typed in TEXTS:
        before, shown = ui.app.pipeline, box.value
        box.value = typed
        assert ui.all(path, w.Text | w.Textarea), typed
        assert "Unexpected" not in ui.problem
        assert ui.app.pipeline != before or (ui.problem and ui.words("card refusal")), typed
        box.value = shown
        assert (ui.app.pipeline, ui.problem) == (before, ""), typed
