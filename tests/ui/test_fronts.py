"""The app in other front ends than the command's: open it, move a slider, add a step, export."""

import json
import secrets
import socket
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect

import explorer as ex
from tests.lab import TIMEOUT, isolated_environment, wait_until
from tests.ui.page import AppPage

IPYWIDGETS_7 = Path(sys.prefix, "ipywidgets7")
CELL = """
import explorer as ex
from explorer.diagnostics.throughput import trial

trial.first_batch = lambda usage, cancel: {{"image": "untried"}}  # spares a second TensorFlow
ex.Explorer({data!r}, ex.Pipeline([ex.Gamma(1, 1)], batch_size=1))
"""
# What the app knows of Colab: its module, and a page that misses what threads send.
LIKE_COLAB = """
import sys, threading, types
import ipywidgets

assert ipywidgets.__version__.startswith("7.7.")
sys.modules["google.colab.output"] = types.SimpleNamespace(enable_custom_widget_manager=lambda: 0)
send = ipywidgets.Widget._send
ipywidgets.Widget._send = lambda *given, **named: (
    threading.current_thread() is threading.main_thread() and send(*given, **named)
)
"""


def _answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def served(browser, folder, code, command, path, **variables):
    """Serves a notebook of one cell on loopback, with a token, and gives a page on it."""
    kernel = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code)], metadata=kernel)
    nbformat.write(notebook, folder / "app.ipynb")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    token = secrets.token_hex(16)
    token_option = "--Voila.token" if command[0] == "voila" else "--IdentityProvider.token"
    environment = isolated_environment(folder / "home") | variables
    address = ["--no-browser", f"--port={port}", f"{token_option}={token}"]
    (folder / "home/jupyter-config/labconfig").mkdir()
    no_news = {"disabledExtensions": {"@jupyterlab/apputils-extension:announcements": True}}
    (folder / "home/jupyter-config/labconfig/page_config.json").write_text(json.dumps(no_news))
    with (folder / "server.txt").open("w") as log:
        server = subprocess.Popen(
            [sys.executable, "-m", *command, *address],
            cwd=folder,
            env=environment,
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        )
    page = browser.new_page(viewport={"width": 1366, "height": 768})
    try:
        wait_until(lambda: _answers(port) or server.poll() is not None, "the server")
        assert server.poll() is None, (folder / "server.txt").read_text()
        page.set_default_timeout(TIMEOUT * 1000)
        page.goto(f"http://127.0.0.1:{port}/{path}?token={token}")
        yield page
    finally:
        page.context.close()
        server.terminate()
        try:
            server.wait(TIMEOUT)
        finally:
            server.kill()


def jupyter(name):
    options = ["--ip=127.0.0.1", "--allow-root", "--ServerApp.port_retries=0"]
    return [name, *options, "--expose-app-in-browser", "--LanguageServerManager.autodetect=False"]


def run_the_cell(page):
    page.wait_for_function(
        "window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status == 'idle'"
    )
    page.evaluate("jupyterapp.commands.execute('notebook:run-all-cells')")


def tune_and_export(page, folder, handle=".noUi-handle"):
    ui = AppPage(page)
    expect(page.locator(".ax-unloaded")).to_be_hidden()
    with ui.redrawn():
        ui.setting("Gamma", "high").locator(handle).press("ArrowRight")
    high = float(ui.setting("Gamma", "high").locator("input[type=text]").input_value())
    assert high > 1
    ui.button("Add a step").click()
    ui.find(".ax-picker input").fill("vertical flip")
    ui.find(".ax-best img").wait_for()  # a thread draws it
    ui.find(".ax-picker input").press("Enter")
    ui.find(".ax-caption").get_by_text("Flip: vertical").wait_for()
    ui.button("Export", ".ax-toolbar").click()
    ui.find(".ax-verdict").get_by_text("Wrote").wait_for()  # a thread says so
    assert ex.Pipeline.load(folder / "my_pipeline").steps == (ex.Flip(0, 0.5), ex.Gamma(1, high))


def test_notebook_7(browser, painted, tmp_path):
    code = CELL.format(data=str(painted))
    with served(browser, tmp_path, code, jupyter("notebook"), "notebooks/app.ipynb") as page:
        run_the_cell(page)
        tune_and_export(page, tmp_path)

        # Without anywidget's JavaScript, a line says what to do.
        page.evaluate("jupyterapp.commands.execute('docmanager:save')")
        wait_until(lambda: "ax-unloaded" in (tmp_path / "app.ipynb").read_text(), "the notebook")
        page.route("**/extensions/anywidget/**", lambda route: route.abort())
        page.reload()
        page.get_by_text("Click to show javascript error").first.wait_for()  # ipywidgets gave up
        expect(page.get_by_text("cannot load anywidget's JavaScript")).to_be_visible()
        assert page.locator(".ax-viewer").count() == 0


def test_voila(browser, painted, tmp_path):
    command = ["voila", "app.ipynb", "--Voila.ip=127.0.0.1", "--Voila.port_retries=0"]
    with served(browser, tmp_path, CELL.format(data=str(painted)), command, "") as page:
        tune_and_export(page, tmp_path)


def test_ipywidgets_7_on_a_page_that_misses_what_threads_send(browser, painted, tmp_path):
    if not IPYWIDGETS_7.is_dir():
        pytest.skip(f"found no {IPYWIDGETS_7}; make test-all installs it")
    code = f"import sys; sys.path.insert(0, {str(IPYWIDGETS_7)!r})"
    code += LIKE_COLAB + CELL.format(data=str(painted))
    extension = {"JUPYTER_PATH": str(IPYWIDGETS_7 / "share/jupyter")}
    command = jupyter("jupyterlab")
    with served(browser, tmp_path, code, command, "lab/tree/app.ipynb", **extension) as page:
        run_the_cell(page)
        tune_and_export(page, tmp_path, handle=".ui-slider-handle")
