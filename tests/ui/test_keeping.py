"""Random actions, restarts and reloads, against a plain record of what the user has set."""

import copy
import json
import random
from pathlib import Path

import ipywidgets as w
import pytest

import explorer as ex
from explorer.steps.base import OWN_STEP_TYPES
from tests.ui.test_files import add_pictures
from tests.ui.test_own_steps import first_definition

RESIZE = {"__class_fullname__": "Resize", "height": 20, "width": 50, "p": 1.0}
ALBUMENTATIONS = {"transform": {"__class_fullname__": "Compose", "p": 1.0, "transforms": [RESIZE]}}


class User:
    """Works the app, and notes in `wanted` what each action should leave on screen."""

    def __init__(self, start, seed):
        self.rng, self._start = random.Random(seed), start
        self.wanted = {"width": "30", "seed": "0", "batch": "2", "name": "my_pipeline"}
        self.wanted |= {"data": "a", "shares": {"a": "0", "b": "0"}, "darken": False}
        self.past = []  # what Undo returns to
        self.apps = []
        first_definition()
        self.run_cell()

    def on_screen(self):
        ui = self.ui
        ui.panel("Data")
        found = {"data": ui.app.data.root.name, "share": ui.one("share-val", w.Text).value}
        ui.panel("Loader")
        found["batch"] = ui.one("setting-batch_size", w.Text).value
        ui.panel("Export")
        found["name"] = ui.one("module").value
        ui.panel("Steps")
        found["darken"] = any(one.description == "darken" for one in ui.all("cards", w.Button))
        if (title := ui.one("step-Resize title")).icon == "caret-right":
            title.click()
        found["width"] = ui.one("step-Resize setting-width", w.Text).value
        return found | {"seed": ui.one("seed").value}

    def check(self):
        wanted = dict(self.wanted)
        wanted["share"] = wanted.pop("shares")[wanted["data"]]
        assert self.on_screen() == wanted
        # The name `app` in the notebook is the newest app, whichever is on screen.
        newest = self.apps[-1].app
        assert (newest.pipeline, newest.data) == (self.ui.app.pipeline, self.ui.app.data)

    def other(self, name, *values):
        value = self.rng.choice([one for one in values if one != self.wanted[name]])
        self.set(**{name: value})
        return value

    def set(self, **values):
        self.past.append(self.wanted)
        self.wanted = {**copy.deepcopy(self.wanted), **values}

    def type_width(self):
        self.ui.type("step-Resize setting-width", self.other("width", "40", "64", "abc", "-3"))

    def type_seed(self):
        self.ui.type("seed", self.other("seed", "0", "1", "2", "-1"))

    def type_batch(self):
        self.ui.panel("Loader")
        self.ui.type("setting-batch_size", self.other("batch", "3", "8", "0", "many"))

    def type_name(self):
        self.ui.panel("Export")
        self.ui.type("module", self.other("name", "mine", "aug.py", ""))

    def type_share(self):
        shares, data = self.wanted["shares"], self.wanted["data"]
        share = self.rng.choice([one for one in ("0", "0.2", "0.5") if one != shares[data]])
        self.set(shares={**shares, data: share})
        self.ui.panel("Data")
        self.ui.type("share-val", share)

    def open_data(self):
        self.ui.open(self.other("data", "a", "b"))

    def add_own_step(self):
        if not self.wanted["darken"]:
            self.set(darken=True)
            self.ui.add("darken", "menus")

    def choose_preset(self):
        self.type_width()  # so that the preset is a change, and asks first
        self.set(width="640", darken=False)
        self.ui.preset("detection")
        self.ui.click("Replace", "notices")

    def load_file(self):
        self.type_width()
        self.set(width="50", darken=False)
        self.ui.panel("Export")
        self.ui.click("Load", "side")

    def undo(self):
        if self.past:
            self.wanted = self.past.pop()
            self.ui.click("Undo", "toolbar")

    def run_cell(self):
        self.ui, self.past = self._start(ex.Resize(20, 30), data="a", batch_size=2), []
        self.apps.append(self.ui)

    def reload_page(self):
        """The page shows whichever app the notebook was last saved with."""
        self.ui, self.past = self.rng.choice(self.apps), []
        self.ui.one("notices")._view_count += 1

    def restart(self):
        """The own step is defined below the app's cell."""
        while self.apps:
            self.apps.pop().app.close()
        OWN_STEP_TYPES.clear()
        self.run_cell()
        self.type_seed()
        first_definition()
        self.ui.app._redefinitions.follow()
        self.past = []


ACTIONS = [
    *(User.type_width, User.type_seed, User.type_batch, User.type_name, User.type_share),
    *(User.open_data, User.add_own_step, User.choose_preset, User.load_file, User.undo),
    *(User.run_cell, User.reload_page, User.restart),
]


@pytest.mark.filterwarnings("ignore::explorer.ExplorerWarning")
@pytest.mark.parametrize("seed", range(2))
def test_whatever_was_set_survives_every_other_action(start, kept, undrawn, monkeypatch, seed):
    monkeypatch.setattr("explorer.ui.state.history.GESTURE_SECONDS", -1)
    for name, count in (("a", 10), ("b", 12)):
        add_pictures(Path(name, "cat"), range(count))
        add_pictures(Path(name, "goat"), range(count))
    Path("pipeline.json").write_text(json.dumps({"__version__": "2.0.8", **ALBUMENTATIONS}))
    user = User(start, seed)
    for action in user.rng.sample(ACTIONS * 4, len(ACTIONS) * 4):
        print(action.__name__)
        action(user)
        user.check()
