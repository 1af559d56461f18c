"""Works the app's widgets without a browser, finding them by CSS class as a page would."""

import ipywidgets as w

import explorer as ex
from explorer.ui.widgets.picker import Picker
from tests.lab import wait_until


def visible(widget):
    if "ax-hidden" not in widget._dom_classes:
        yield widget
        for child in getattr(widget, "children", ()):
            yield from visible(child)


class Driver:
    def __init__(self, *arguments, **models):
        self.app = ex.Explorer(*arguments, **models)

    def all(self, path, kind=w.Widget):
        """`path` is classes without their "ax-", each inside the one before."""
        scope = self.app
        for name in path.split():
            scope = next(one for one in visible(scope) if f"ax-{name}" in one._dom_classes)
        return [one for one in visible(scope) if isinstance(one, kind)]

    def one(self, path, kind=w.Widget):
        return self.all(path, kind)[0]

    def click(self, words, path=""):
        buttons = self.all(path, w.Button)
        named = [b for b in buttons if words == b.description]
        (named or [b for b in buttons if b.tooltip.startswith(words)])[0].click()

    def choose(self, path, label):
        self.one(path, w.Dropdown | w.ToggleButtons).label = label

    def type(self, path, value, nth=0):
        self.all(path, w.Text | w.Textarea)[nth].value = str(value)

    def pick(self, name):
        self.one("picker-place", Picker).answer({"kind": "choose", "name": name})

    @property
    def offered(self):
        """The open picker's sentences, by name."""
        groups = self.one("picker-place", Picker).groups
        return {entry["name"]: entry["about"] for _, entries in groups for entry in entries}

    def add(self, name, within=""):
        self.click("Add a step", within)
        self.pick(name)

    def preset(self, name):
        self.click("Presets")
        self.pick(name)

    def open(self, path):
        self.panel("Data")
        self.type("path", path)
        self.click("Open")

    def export(self):
        """Presses Export, and gives the verdict."""
        self.click("Export", "toolbar")
        return self.verdict

    @property
    def verdict(self):
        wait_until(lambda: "Taking a first batch" not in self.words("verdict"), "the first batch")
        return self.words("verdict")

    def panel(self, title):
        self.click(title, "side tabs")

    def view(self, title):
        self.click(title, "main tabs")
        assert not self.problem
        return self.frame

    def words(self, path):
        return " ".join(one.value for one in self.all(path, w.HTML))

    @property
    def frame(self):
        return self.one("viewer-widget").shown

    @property
    def result(self):
        return self.frame.panes[-1].picture.values

    @property
    def problem(self):
        return self.app._session.notices.problem

    @property
    def message(self):
        return self.app._session.notices.message

    @property
    def step_names(self):
        return [type(step).__name__ for step in self.app.pipeline.steps]
