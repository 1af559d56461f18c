import json
import shlex
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import url2pathname

import nbformat
import psutil
import pytest
from PIL import Image

from explorer.launcher.working_copy import Request, choose_working_copy
from tests.lab import Lab, run_cell, wait_until

FOLDER_NAME = 'it\'s my "data" #1'


def ask(processes, question):
    """Answers by process. Jupyter's short-lived helpers can end between listing and asking."""
    answers = {}
    for process in processes:
        with suppress(psutil.NoSuchProcess):  # zombies too
            answers[process] = question(process)
    return answers


def running(processes):
    states = ask(processes, lambda p: p.is_running() and p.status() != psutil.STATUS_ZOMBIE)
    return [process for process, is_running in states.items() if is_running]


def write_careless_settings(home):
    """A user whose own Jupyter has no token, other folders, and another Python as its kernel."""
    config, kernel = home / "jupyter-config", home / "jupyter-data/kernels/python3"
    config.mkdir(parents=True)
    settings = {"ServerApp": {"ip": "127.0.0.2", "token": ""}, "IdentityProvider": {"token": ""}}
    settings["ServerApp"] |= {"root_dir": str(home), "preferred_dir": str(kernel.parents[2])}
    settings["FileContentsManager"] = {"root_dir": str(home), "preferred_dir": config.name}
    (config / "jupyter_server_config.json").write_text(json.dumps(settings))
    kernel.mkdir(parents=True)
    spec = {"argv": ["false"], "display_name": "Another Python", "language": "python"}
    (kernel / "kernel.json").write_text(json.dumps(spec))


@pytest.fixture(scope="module")
def relaunch(tmp_path_factory, browser):
    """A second launch, on a notebook that has a stale widget and a cell of the user's."""
    scratch = tmp_path_factory.mktemp("relaunch")
    data = scratch / "work" / FOLDER_NAME
    data.mkdir(parents=True)
    Image.new("RGB", (64, 48), "teal").save(data / "teal.png")
    write_careless_settings(scratch / "home")

    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(data.parent)
        copy = choose_working_copy(Request(FOLDER_NAME, preset="detection"))
    copy.create_if_missing()
    notebook = nbformat.read(copy.path, as_version=4)
    stale = {"application/vnd.jupyter.widget-view+json": {"model_id": "gone", "version_major": 2}}
    notebook.cells[0].outputs = [nbformat.v4.new_output("display_data", stale)]
    markup = nbformat.v4.new_output("display_data", {"text/html": "<script>ran = 1</script>kept"})
    notebook.cells.insert(0, nbformat.v4.new_code_cell("my_own_cell = 1", outputs=[markup]))
    nbformat.write(notebook, copy.path)
    saved = copy.path.read_bytes()

    record = "import sys; open('opened.txt', 'w').write(sys.argv[1])"
    env = {"BROWSER": shlex.join([sys.executable, "-c", record, "%s"])}
    with Lab(scratch, FOLDER_NAME, "--preset", "detection", browser=browser, env=env) as lab:
        assert lab.notebook == copy.path
        assert copy.path.read_bytes() == saved
        lab.page = lab.open(width=1440)
        yield lab


def test_the_app_is_live_on_the_data_with_no_cell_run_by_hand(relaunch):
    assert run_cell(relaunch.page, "print(data[0].name, app.pipeline == pipeline)") == (
        "teal.png True\n"
    )
    assert [path.name for path in (relaunch.folder / FOLDER_NAME).iterdir()] == ["teal.png"]


def test_the_users_cells_are_shown_but_neither_run_nor_trusted(relaunch):
    first_cell = relaunch.page.locator(".jp-CodeCell").first
    assert first_cell.locator(".cm-content").inner_text() == "my_own_cell = 1"
    assert first_cell.locator(".jp-OutputArea-output").inner_text() == "kept"
    assert run_cell(relaunch.page, "print('my_own_cell' in globals())") == "False\n"
    assert relaunch.page.evaluate("window.ran") is None


def test_the_app_has_the_window_to_itself(relaunch):
    assert relaunch.page.locator(".ax-app").bounding_box()["width"] > 1200
    announcements = "@jupyterlab/apputils-extension:announcements"
    assert not relaunch.page.evaluate("id => jupyterapp.isPluginActivated(id)", announcements)
    assert relaunch.page.locator(".jp-Dialog, .Toastify__toast").count() == 0


def test_it_listens_on_loopback_and_wants_its_token_whatever_the_settings(relaunch):
    server = psutil.Process(relaunch.process.pid)
    owned = ask([server, *server.children(recursive=True)], psutil.Process.net_connections)
    sockets = [one for of_process in owned.values() for one in of_process]
    assert {s.laddr.ip for s in sockets if s.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    assert len(relaunch.api("kernels")) == 1
    with pytest.raises(HTTPError, match="403"):
        relaunch.api("kernels", token="")


def test_the_browser_is_sent_to_the_notebook_without_the_token_in_its_arguments(relaunch):
    opened = relaunch.folder / "opened.txt"
    address = urlsplit(wait_until(lambda: opened.exists() and opened.read_text(), "the browser"))
    assert address.scheme == "file"
    assert relaunch.url in Path(url2pathname(address.path)).read_text()


# Last of the tests on `relaunch`, since it ends it.
def test_ctrl_c_leaves_no_process_behind(relaunch):
    children = psutil.Process(relaunch.process.pid).children(recursive=True)
    assert running(children)
    assert relaunch.stop(signal.SIGINT) == 0
    assert running(children) == []
    assert "Traceback" not in relaunch.output


def first_kernels(lab):
    server = psutil.Process(lab.process.pid)

    def kernels():
        commands = ask(server.children(), psutil.Process.cmdline)
        return [child for child, words in commands.items() if "ipykernel_launcher" in words]

    return wait_until(kernels, "the kernel")


def test_sigterm_while_starting_leaves_nothing_behind(start_command):
    lab = start_command()
    kernels = first_kernels(lab)
    assert lab.stop(signal.SIGTERM) == 0
    assert running(kernels) == []
    assert "Traceback" not in lab.output
    assert list(lab.folder.iterdir()) == []


def test_a_kernel_that_dies_while_starting_ends_the_command(start_command):
    lab = start_command()
    first_kernels(lab)[0].kill()
    assert lab.process.wait(180) == 2
    assert lab.output.splitlines()[1].startswith("error: Python died")


def test_wrong_data_is_one_message_and_leaves_no_notebook(start_command):
    lab = start_command("no-such-folder")
    assert lab.process.wait(180) == 2
    _, message = lab.output.splitlines()
    assert message.startswith("error: ") and "no-such-folder" in message
    assert list(lab.folder.iterdir()) == []


def test_a_busy_port_is_named(start_command):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        lab = start_command("--port", port)
        assert lab.process.wait(180) == 2
    assert lab.output.startswith(f"error: Cannot listen on port {port}")
