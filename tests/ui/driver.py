"""Works the app's widgets without a browser, finding them by CSS class as a page would."""

import ipywidgets as w

import explorer as ex


def visible(widget):
    if "ax-hidden" not in widget._dom_classes:
        yield widget
        for child in getattr(widget, "children", ()):
            yield from visible(child)


class Driver:
    def __init__(self, *arguments):
        self.app = ex.Explorer(*arguments)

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
        next(b for b in buttons if words == b.description or b.tooltip.startswith(words)).click()

    def choose(self, path, label):
        self.one(path, w.Dropdown | w.ToggleButtons).label = label

    def type(self, path, value, nth=0):
        self.all(path, w.IntText | w.FloatText | w.Text | w.Textarea)[nth].value = value

    def panel(self, title):
        self.choose("side tabs", title)

    def view(self, title):
        self.choose("main tabs", title)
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
