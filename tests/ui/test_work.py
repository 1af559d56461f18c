"""One history over pipeline and data, and the work that outlasts the kernel."""

import json
import random
import shutil
from pathlib import Path

import ipywidgets as w
import numpy as np
import pytest

import explorer as ex
from explorer import bundled
from explorer.ui.state import history, memory
from tests.ui.scenes import write_painted

VERSION_1 = Path(__file__).with_name("kept_work_v1.json")
VERSION_2 = Path(__file__).parents[1] / "frozen/v2/kept_work.json"
VERSION_3 = Path(__file__).parents[1] / "frozen/v3/kept_work.json"


def test_changes_made_beside_an_impossible_value_undo_one_by_one(start, undrawn):
    ui = start(ex.Resize(100, 100), ex.Gamma(0.8, 1.25))
    ui.type("setting-low", 2)
    for width in (110, 120, 130):
        ui.type("setting-width", width)
    widths = []
    for command in ("Undo", "Undo", "Redo", "Redo"):
        ui.click(command)
        widths.append(ui.one("setting-width", w.Text).value)
    assert widths == ["120", "110", "120", "130"] and "above high" in ui.problem
    ui.type("setting-high", 2)
    assert ui.app.pipeline.steps == (ex.Resize(100, 130), ex.Gamma(2, 2))


def test_a_drag_undoes_as_one_through_pauses_and_impossible_values(start, undrawn, monkeypatch):
    monkeypatch.setattr(history, "GESTURE_SECONDS", -1)
    ui = start(ex.Gamma(0.8, 1.25))
    for drag in ((90, 200, 100), (110, 120)):
        ui.one("viewer-widget").answer({"kind": "command", "name": "grab"})
        for notch in drag:
            ui.one("setting-low", w.IntSlider).value = notch
        ui.one("viewer-widget").answer({"kind": "command", "name": "release"})
    lows = []
    for command in ("Undo", "Undo", "Redo"):
        ui.click(command)
        lows.append((ui.app.pipeline.steps[0].low, ui.one("setting-low", w.IntSlider).value))
    assert lows == [(1, 100), (0.8, 80), (1, 100)]


@pytest.mark.filterwarnings("ignore::explorer.ExplorerWarning")
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.slow
@pytest.mark.exhaustive(ci_cases=0)
def test_a_random_walk_returns_to_exactly_the_states_that_it_passed(start, undrawn, tmp_path, seed):
    rng = random.Random(seed)
    folders = [write_painted(tmp_path / name) for name in "abc"]
    ui = start(ex.Resize(100, 100), ex.Gamma(0.8, 1.25))

    def on_screen():
        """What a user can see, read from the widgets and the public properties."""
        ui.panel("Data")
        choices = [one.value for one in ui.all("side pages", w.Text | w.Dropdown)]
        ui.panel("Steps")
        for title in ui.all("side pages", w.Button):
            if title.icon == "caret-right":
                title.click()
        values = [one.value for one in ui.all("side pages", w.Text | w.Checkbox)]
        data = ui.app.data
        about_data = data.root, data.format, data.has_masks, data.records[0].boxes.tolist()
        return ui.app.pipeline, values, ui.one("seed").value, ui.problem, choices, about_data

    def type_something():
        if boxes := ui.all("side pages", w.Text):
            rng.choice(boxes).value = rng.choice(["0", "0.5", "1", "2", "64", "-3", "abc", ""])

    def press(words):
        buttons = ui.all("side pages", w.Button)
        if fitting := [button for button in buttons if button.tooltip.startswith(words)]:
            rng.choice(fitting).click()

    def choose(**options):
        ui.app._session.choose_data(ui.app._session.work.wanted.choosing(**options))

    edits = [
        *[type_something] * 4,
        lambda: ui.type("seed", rng.choice([1, 2, -1])),
        lambda: ui.add(rng.choice(["Flip", "Gamma", "Crop"])),
        lambda: press("Remove this"),
        lambda: press("Move"),
        lambda: ui.open(rng.choice([*folders, tmp_path / "nowhere"])),
        lambda: choose(box_format=rng.choice(["xywh", "center_xywh", None])),
        lambda: choose(masks=rng.choice([False, "nowhere", None])),
    ]
    states, place = [on_screen()], 0
    for _ in range(120):
        if (roll := rng.random()) < 0.45:
            ui.click("Undo" if roll < 0.28 else "Redo", "toolbar")
            place = max(place - 1, 0) if roll < 0.28 else min(place + 1, len(states) - 1)
            assert on_screen() == states[place]
        else:
            work = ui.app._session.work
            rng.choice(edits)()
            if (state := on_screen()) != states[place] or ui.app._session.work != work:
                states[place + 1 :] = [state]
                place += 1
    assert place > 15
    for state in reversed(states[:place]):
        ui.click("Undo", "toolbar")
        assert on_screen() == state


def test_choices_stay_with_their_dataset(start, tmp_path):
    ui = start()
    ui.open(write_painted(tmp_path / "a"))
    panes = ui.view("Box formats").panes
    next(pane for pane in panes if pane.title.endswith(" center_xywh")).button[1]()
    ui.open(tmp_path / "a")
    assert ui.app.data.box_format == "center_xywh"
    ui.open(write_painted(tmp_path / "b"))
    assert ui.app.data.box_format == "xywh"


def test_work_kept_by_version_1_is_restored_and_starting_over_can_be_undone(start, kept, undrawn):
    shutil.copy(VERSION_1, kept.cell)
    ui = start(ex.Flip(), data=None)
    as_kept = ex.Pipeline([ex.Resize(48, 64, fit="pad")], batch_size=3)
    assert (ui.app.pipeline, ui.app.data.root) == (as_kept, bundled.sample_data("carvana"))
    ui.click("Start over")
    assert (ui.step_names, ui.app.data.root) == (["Flip"], bundled.sample_data())
    ui.click("Undo")
    assert (ui.app.pipeline, ui.app.data.root) == (as_kept, bundled.sample_data("carvana"))


def test_work_kept_by_version_2_is_restored(start, kept, undrawn):
    shutil.copy(VERSION_2, kept.cell)
    ui = start(data=None)
    assert ui.app.pipeline == ex.Pipeline([ex.Resize(48, 64)], batch_size=3)
    assert ui.one("setting-height", w.Text).value == "abc"
    assert (ui.app.data.root, ui.app.data.has_masks) == (bundled.sample_data("carvana"), False)


def test_a_file_is_found_under_the_name_that_a_release_gave_it(monkeypatch, tmp_path):
    class Shell:
        def get_parent(self):
            return {"header": {"msg_id": "once"}, "content": {"code": "app = ex.Explorer()\n"}}

    monkeypatch.setattr(memory, "get_ipython", Shell)
    monkeypatch.setenv("JPY_SESSION_NAME", "/notebooks/a.ipynb")
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path))
    released = tmp_path / "augmentation-explorer" / "f702a7a3f6261d1682c3513e.json"
    assert memory.files_for_this_cell(ex.Pipeline([ex.Flip()]), Path("/data")).cell == released


def test_data_that_is_away_for_one_start_comes_back(start, kept, tmp_path, undrawn):
    folder = write_painted(tmp_path / "mine")
    first = start(data=None)
    first.open("mine")
    first.app.pipeline = ex.Pipeline([ex.Flip()])
    folder.rename(tmp_path / "away")
    second = start(data=None)
    assert second.step_names == ["Flip"] and "as you left it" not in second.message
    assert "mine" in second.words("failure")
    second.type("seed", 5)
    (tmp_path / "away").rename(folder)
    third = start(data=None)
    assert (third.app.data.root, third.app.pipeline.seed) == (folder, 5)


def test_an_edited_cell_offers_the_tuned_pipeline_back(start, kept, undrawn):
    tuned = start().app.pipeline = ex.Pipeline([ex.Flip(0.25)])
    kept.cell.unlink()  # an edited cell has a file of its own
    ui = start()
    ui.click("Bring it back")
    assert ui.app.pipeline == tuned
    ui.click("Undo")
    ui.preset("Last tuned")
    assert ui.app.pipeline == tuned


def test_work_of_a_later_version_is_left_alone(start, kept, undrawn):
    content = json.dumps({**json.loads(VERSION_2.read_text()), "version": 99})
    kept.cell.write_text(content)
    ui = start()
    assert "version is 99" in ui.message
    ui.app.pipeline = ex.Pipeline([ex.Flip()])
    ui.app.close()
    assert kept.cell.read_text() == content
    assert start().step_names == ["Flip"]


def test_work_kept_by_version_3_is_restored(start, kept, undrawn):
    shutil.copy(VERSION_3, kept.cell)
    ui = start(data=None)
    assert ui.app.pipeline == ex.Pipeline([ex.Resize(48, 64)], batch_size=3)
    assert ui.one("setting-height", w.Text).value == "abc" and "darken" in ui.words("waiting")
    ui.panel("Export")
    assert (ui.one("module").value, ui.one("saved").value) == ("cars.py", "cars.json")
    ui.panel("Steps")
    ui.preset("carvana")
    ui.click("Replace")
    assert (ui.app.data.root, ui.app.data.has_masks) == (bundled.sample_data("carvana"), False)
    assert ui.app.pipeline.batch_size == 3


def test_a_failure_to_keep_stands_until_keeping_works_again(start, kept, undrawn):
    ui = start()
    kept.cell.mkdir()
    for seed in (1, 2):
        ui.type("seed", seed)
        assert "will not outlast the kernel" in ui.words("not-kept")
    again = start()
    assert again.app.pipeline.seed == 2 and again.all("not-kept")
    kept.cell.rmdir()
    again.click("Next sample")
    assert "outlast" not in again.words("notices") and memory.read(kept.cell).pipeline.seed == 2


def test_work_is_kept_while_the_sample_cannot_be_drawn(start, kept, undrawn, tmp_path):
    ui = start(data=write_painted(tmp_path / "mine"))
    (tmp_path / "mine/b.png").write_bytes(b"no longer a PNG")
    ui.click("Next sample")
    ui.type("seed", 7)
    assert "Cannot decode" in ui.problem and memory.read(kept.cell).pipeline.seed == 7


def test_the_cells_data_is_reached_again_with_its_choices(start, undrawn):
    ui = start(data=[ex.Sample(np.full((4, 4, 3), n, np.uint8)) for n in range(20)])
    ui.panel("Data")
    ui.type("share-val", 0.5)
    ui.click("Sample data")
    ui.click("The cell's data")
    assert (len(ui.app.data), ui.app.data.splits) == (20, ["train", "val"])


def test_removing_a_step_closes_the_picker_that_adds_to_it(start, undrawn):
    ui = start(ex.OneOf([ex.Flip()]))
    ui.click("Add a step", "step-OneOf")
    assert ui.offered
    ui.click("Remove this", "step-OneOf")
    assert not ui.one("picker-place").children and ui.step_names == []
