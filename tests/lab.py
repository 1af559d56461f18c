"""Starts the real command in isolated Jupyter folders and opens it in Chromium.

Tests get this through the fixtures in conftest.py:

    def test_something(start_lab):
        lab = start_lab("path/to/data", "--preset", "detection")
        page = lab.open()  # returns once the app is on screen
        ...                # exports land in lab.folder

and a script like this:

    with chromium() as browser, Lab(folder, browser=browser) as lab:
        lab.open().screenshot(path="app.png")
"""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import ProxyHandler, build_opener

import pytest

TIMEOUT = 180  # seconds; only ever reached by a failure
COMMAND = (sys.executable, "-m", "explorer")


def wait_until(condition, what):
    """Polls until `condition()` gives something true, and returns that."""
    deadline = time.monotonic() + TIMEOUT
    while not (result := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.1)
    return result


@contextmanager
def chromium():
    """A headless Playwright browser. Skips the test where there is no Chromium."""
    named = os.environ.get("EXPLORER_CHROMIUM")
    names = [named] if named else ["chromium", "chromium-browser", "google-chrome"]
    executable = next(filter(None, map(shutil.which, names)), None)
    if executable is None:
        pytest.skip(f"found no {' or '.join(names)}; install Chromium or set EXPLORER_CHROMIUM")
    from playwright.sync_api import sync_playwright

    env = os.environ | {"LD_PRELOAD": ""}  # Chromium brings its own allocator
    with sync_playwright() as playwright:
        launch = playwright.chromium.launch
        browser = launch(executable_path=executable, args=["--disable-gpu"], env=env)
        try:
            yield browser
        finally:
            browser.close()


def isolated_environment(home):
    """An environment in which Jupyter reads and writes only under `home`."""
    config = home / "jupyter-config"
    config.mkdir(parents=True, exist_ok=True)
    # Gives pages `window.jupyterapp`.
    (config / "jupyter_lab_config.json").write_text('{"LabApp": {"expose_app_in_browser": true}}')
    inherited = {name: value for name, value in os.environ.items() if "JUPYTER" not in name}
    return inherited | {
        "HOME": str(home),
        "IPYTHONDIR": str(home / "ipython"),
        "JUPYTER_CONFIG_DIR": str(config),
        "JUPYTER_DATA_DIR": str(home / "jupyter-data"),
        "JUPYTER_RUNTIME_DIR": str(home / "jupyter-runtime"),
    }


class Lab:
    """One run of the command, in `folder` (by default `scratch/work`), with `scratch/home`."""

    def __init__(self, scratch, *arguments, browser=None, folder=None, command=COMMAND, env=None):
        self.browser = browser
        self.home = Path(scratch) / "home"
        self.folder = Path(folder or Path(scratch) / "work")
        self.folder.mkdir(parents=True, exist_ok=True)
        self.page_errors = []  # uncaught JavaScript exceptions
        self._pages = []
        environment = isolated_environment(self.home) | (env or {})
        self._log = self.home / f"output-{time.monotonic_ns()}.txt"
        # A test that sets BROWSER wants to see it called.
        flags = ["--port", "0"] + ([] if "BROWSER" in (env or {}) else ["--no-browser"])
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*command, *flags, *map(str, arguments)],
                cwd=self.folder,
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.stop()

    @property
    def output(self):
        """All that the command has printed so far."""
        return self._log.read_text()

    @property
    def url(self):
        """The address with its token. Waits until the app is live."""
        return self._printed(r"^Open (http\S+)\n")

    @property
    def notebook(self):
        return Path(self._printed(r"^Notebook: (.+)\n"))

    def _printed(self, pattern):
        def found():
            ended = self.process.poll() is not None
            match = re.search(pattern, self.output, re.MULTILINE)
            assert match or not ended, f"the command ended:\n{self.output}"
            return match

        return wait_until(found, pattern)[1]

    def api(self, path, token=None):
        """The answer to a GET on Jupyter's REST interface."""
        address = urlsplit(self.url)
        query = address.query if token is None else f"token={token}"
        url = f"http://{address.netloc}/api/{path}?{query}"
        with build_opener(ProxyHandler({})).open(url, timeout=TIMEOUT) as response:
            return json.load(response)

    def open(self, selector=".ax-app", *, width=1440, height=1000):
        """A new page on the notebook, once `selector` is visible."""
        page = self.browser.new_page(viewport={"width": width, "height": height})
        self._pages.append(page)
        page.on("pageerror", lambda error: self.page_errors.append(error))
        page.set_default_timeout(TIMEOUT * 1000)
        page.goto(self.url)
        page.wait_for_selector(selector)
        page.wait_for_selector("#jupyterlab-splash", state="detached")
        page.set_default_timeout(60_000)
        return page

    def stop(self, how=signal.SIGTERM):
        """Closes the pages, signals the command and returns its exit status."""
        while self._pages:
            self._pages.pop().context.close()
        self.process.send_signal(how)
        try:
            return self.process.wait(TIMEOUT)
        finally:
            self.process.kill()


def run_cell(page, code):
    """Runs code in the notebook's kernel, where `app` and `ex` exist. Returns what it prints."""
    result = page.evaluate(
        """async code => {
            const context = window.jupyterapp.shell.currentWidget.sessionContext;
            await context.ready;
            const future = context.session.kernel.requestExecute({code});
            let printed = "";
            future.onIOPub = ({content}) => {
                if (content.name === "stdout") printed += content.text;
            };
            const reply = await future.done;
            return {printed, ...reply.content};
        }""",
        code,
    )
    assert result["status"] == "ok", "\n".join(result.get("traceback", []))
    return result["printed"]
