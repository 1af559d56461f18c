"""Every decision of loading is a control, also where the data does not open."""

import json
import shutil

import ipywidgets as w
import pytest
from PIL import Image

import explorer as ex
from explorer.ui.panels.decision_rows import ANOTHER, parse_choice
from tests.ui.scenes import LEFT_BOX, write_painted

pytestmark = pytest.mark.usefixtures("undrawn")


def decide(ui, argument, label_start):
    menu = ui.one(f"decision-{argument}", w.Dropdown)
    menu.label = next(label for label, _ in menu.options if label.startswith(label_start))


@pytest.mark.parametrize("as_given", [str, ex.load])
def test_a_decision_on_the_notebooks_data_can_be_changed_and_undone(start, painted, as_given):
    ui = start(data=as_given(painted))
    ui.panel("Data")
    decide(ui, "masks", "leaves masks out")
    assert not ui.app.data.has_masks and ui.frame.panes[0].picture.mask is None
    ui.click("Undo")
    assert ui.app.data.has_masks
    assert ui.one("decision-masks", w.Dropdown).label == "worked out from the data"


@pytest.mark.filterwarnings("ignore:The boxes are implausible")
def test_what_the_cell_passed_to_load_outlasts_another_choice(start, painted):
    ui = start(data=ex.load(painted, box_format="center_xywh"))
    ui.panel("Data")
    decide(ui, "masks", "leaves masks out")
    assert (ui.app.data.has_masks, ui.app.data.box_format) == (False, "center_xywh")


def test_filtered_data_is_not_widened_by_a_choice(start, painted):
    ui = start(data=ex.load(painted).filter(name="b.png"))
    ui.panel("Data")
    decide(ui, "masks", "leaves masks out")
    assert [one.name for one in ui.app.data] == ["b.png"] and not ui.app.data.has_masks


def test_data_that_does_not_open_is_settled_by_browsing(start, tmp_path):
    photos = write_painted(tmp_path / "set" / "photos")
    (tmp_path / "set" / "mine").mkdir()
    shutil.move(photos / "annotations.json", tmp_path / "set" / "mine")
    ui = start()
    ui.open("set/mine")
    assert "images=" in ui.words("failure")
    decide(ui, "images", ANOTHER)
    ui.click("Look through", "decision-images")
    for label in ("↑ up", "photos/"):
        ui.one("decision-images folders").label = label
    ui.click("Use", "decision-images")
    assert ui.problem == "" and ui.app.data[0].boxes[0].tolist() == list(LEFT_BOX)
    assert ui.app.data.root.is_relative_to(tmp_path)


def test_a_click_on_a_problem_shows_its_sample(start, tmp_path):
    annotations = write_painted(tmp_path / "mine") / "annotations.json"
    content = json.loads(annotations.read_text())
    content["annotations"][-1]["bbox"] = [290, 100, 50, 50]
    annotations.write_text(json.dumps(content))
    ui = start(data=annotations)
    ui.panel("Data")
    ui.type("name", "a.png")
    ui.click("Show this sample", "remarks")
    assert ui.frame.panes[0].title == "Source: c.png" and ui.one("name").value == ""


def test_classes_are_put_in_the_order_that_is_typed(start, tmp_path):
    for name in ("cat", "dog"):
        (tmp_path / "pets" / name).mkdir(parents=True)
        Image.new("RGB", (8, 8)).save(tmp_path / "pets" / name / "a.png")
    ui = start()
    ui.open("pets")
    decide(ui, "classes", ANOTHER)
    ui.type("decision-classes", "dog, cat")
    ui.click("Use", "decision-classes")
    assert (ui.app.data.classes, ui.app.data[0].label) == (["dog", "cat"], 1)
    decide(ui, "classes", "worked out")
    assert ui.app.data.classes == ["cat", "dog"]


@pytest.mark.parametrize(
    ("takes", "typed", "meant"),
    [
        ("names", "cat", ["cat"]),
        ("names", "obj.names", "obj.names"),
        ("names", '{"7": "road"}', {"7": "road"}),
        ("number", "4095", 4095),
        ("path", ' "a b/*.png"', "a b/*.png"),
        ("text", " ", None),
    ],
)
def test_typed_choices(takes, typed, meant):
    assert parse_choice(takes, typed) == meant
