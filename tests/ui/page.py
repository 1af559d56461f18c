"""The app in a browser page, as a user works it. The benchmark and the screenshots use it too."""

import re
from contextlib import contextmanager

from tests.lab import run_cell
from tests.ui.scenes import HEIGHT, WIDTH

PATIENCE_MS = 120_000  # only ever reached by a failure


class AppPage:
    def __init__(self, page, nth=0):
        self.page = page
        page.set_default_timeout(PATIENCE_MS)
        self.root = page.locator(".ax-app").nth(nth)
        self.viewer = self.find(".ax-viewer")
        self.panes = self.find(".ax-pane:visible")
        self.find(".ax-viewer[data-serial]").wait_for(state="attached")

    def find(self, selector):
        return self.root.locator(selector)

    def python(self, code):
        return run_cell(self.page, code).strip()

    def run_in_notebook(self, code):
        """Runs a new cell below the active one."""
        self.page.evaluate(
            """async code => {
                await jupyterapp.commands.execute("notebook:insert-cell-below");
                jupyterapp.shell.currentWidget.content.activeCell.model.sharedModel.setSource(code);
                await jupyterapp.commands.execute("notebook:run-cell");
            }""",
            code.strip(),
        )

    @property
    def serial(self):
        """Counts the frames that the kernel has made, up to the one on screen."""
        return int(self.viewer.get_attribute("data-serial"))

    def wait_for_frame(self, serial):
        self.page.wait_for_function(
            "([viewer, serial]) => viewer.dataset.serial >= serial",
            arg=[self.viewer.element_handle(), serial],
        )
        # A new pane learns its size, and paints, in the next rendering pass.
        self.page.evaluate(
            "new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))"
        )

    @contextmanager
    def redrawn(self):
        """Waits for a frame after the block."""
        before = self.serial
        yield
        self.wait_for_frame(before + 1)

    def change(self, code):
        """Runs code that changes `app`, and waits for the frame that it leads to."""
        printed = self.python(f"{code}\nprint(app._viewer.frame['serial'])")
        self.wait_for_frame(int(printed.split()[-1]))

    def button(self, words, within=""):
        scope = self.find(within) if within else self.root
        return scope.locator("button:visible").get_by_text(words, exact=True)

    def panel(self, title):
        self.button(title, ".ax-side > .ax-tabs").click()

    def view(self, title):
        self.button(title, ".ax-main > .ax-tabs").click()
        shown = ".ax-code pre" if title == "Code" else f'.ax-viewer[data-view="{title}"]'
        self.find(shown).wait_for()
        self.wait_for_frame(0)

    def setting(self, step, name):
        return self.find(f".ax-step-{step} .ax-setting-{name}")

    def enter(self, field, value):
        field.fill(str(value))
        field.press("Enter")

    def preset(self, name):
        with self.redrawn():
            self.button("Presets").click()
            self.find(f'.ax-entry[data-name="{name}"]').click()
            answer = self.find(".ax-message").get_by_text(re.compile("^(Replace|Undo)$"))
            if answer.text_content() == "Replace":
                answer.click()

    def add(self, name):
        with self.redrawn():
            self.find(".ax-menus .ax-add").click()
            self.enter(self.find(".ax-picker input"), name)

    def go_to(self, number):
        with self.redrawn():
            self.enter(self.find(".ax-position input"), number)

    def _on_stage(self, pane, x, y, size):
        """Where a point of a fitted picture is, from the stage's corner."""
        stage = self.panes.nth(pane).locator(".ax-stage").bounding_box()
        height, width = size
        scale = min(stage["width"] / width, stage["height"] / height)
        return {
            "x": stage["width"] / 2 + (x - width / 2) * scale,
            "y": stage["height"] / 2 + (y - height / 2) * scale,
        }

    def point_at(self, pane, x, y, size=(HEIGHT, WIDTH)):
        self.panes.nth(pane).locator(".ax-stage").hover(position=self._on_stage(pane, x, y, size))

    def colour_at(self, pane, x, y, size=(HEIGHT, WIDTH), layer="image"):
        """The RGBA that is painted at a point of a picture."""
        canvas = self.panes.nth(pane).locator(f".ax-{layer}")
        read = "(canvas, {x, y}) => [...canvas.getContext('2d').getImageData(x, y, 1, 1).data]"
        return tuple(canvas.evaluate(read, self._on_stage(pane, x, y, size)))

    def colours_of(self, pane):
        """Every opaque RGB in a pane, overlays aside."""
        read = """canvas => {
            const {data} = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
            return [...new Set(new Uint32Array(data.buffer))];
        }"""
        found = self.panes.nth(pane).locator(".ax-image").evaluate(read)
        return {tuple(rgba.to_bytes(4, "little")[:3]) for rgba in found if rgba >> 24 == 255}

    def theme(self, name):
        self.page.evaluate(
            "theme => jupyterapp.commands.execute('apputils:change-theme', {theme})", name
        )
        self.page.wait_for_selector(f'body[data-jp-theme-name="{name}"]', state="attached")
        self.page.wait_for_selector("#jupyterlab-splash", state="detached")
