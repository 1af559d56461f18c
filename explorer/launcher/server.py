"""Configures JupyterLab, starts the app in it, and stops it again."""

from __future__ import annotations

import asyncio
import json
import secrets
import signal
import socket
import sys
import tempfile
import warnings
from pathlib import Path
from typing import Any

from jupyterlab.labapp import LabApp
from jupyterlab_server.workspaces_handler import WorkspacesManager

from explorer.base.errors import ExplorerError
from explorer.launcher.contents import LiveCell, LiveContents
from explorer.launcher.kernel import ThisPythonOnly, run_cell
from explorer.launcher.working_copy import WorkingCopy

_LOOPBACK = "127.0.0.1"
_STOP_SECONDS = 10


def serve(copy: WorkingCopy, *, port: int | None, open_browser: bool) -> None:
    """Runs until Ctrl-C, a termination signal, or File > Shut Down."""
    if port is not None:
        _require_free(port)
    try:
        copy.path.parent.mkdir(exist_ok=True)
    except OSError as error:
        raise ExplorerError(
            f"Cannot create {copy.path.parent}: {error.strerror}. "
            "Start from a folder that you can write to, outside the dataset."
        ) from error
    for line in (*copy.notes, "Starting the app..."):
        print(line, flush=True)

    # A workspace of its own leaves the user's usual JupyterLab layout alone.
    with tempfile.TemporaryDirectory(prefix="augmentation-explorer-") as workspaces:
        _save_layout(Path(workspaces), copy.path.name)
        # Voila, if it is installed, switches on warnings that only Jupyter's developers can act on.
        with warnings.catch_warnings(record=True):
            server = LabApp.initialize_server(_server_arguments(copy.path, workspaces, port))
        server.open_browser = False  # not before the app is live
        server.web_app.settings["page_config_hook"] = _without_announcements
        _run(server, copy, open_browser)


def _run(server: Any, copy: WorkingCopy, open_browser: bool) -> None:
    loop, stop = server.io_loop.asyncio_loop, asyncio.Event()
    # Jupyter's own handler asks for confirmation, and a closed terminal would skip clean-up.
    for name in ("SIGINT", "SIGTERM", "SIGHUP"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda *_: loop.call_soon_threadsafe(stop.set))

    async def live() -> None:
        await _start_app(server, copy, stop)
        if not stop.is_set():
            _announce(server, copy, open_browser)
        await stop.wait()

    def shut_down(_: object) -> None:
        server.stop()
        # Jupyter's clean-up never ends if it meets a kernel that is restarting.
        # A kernel that it misses quits by itself once this process is gone.
        loop.call_later(_STOP_SECONDS, loop.stop)

    living = loop.create_task(live())
    living.add_done_callback(shut_down)
    server.start()
    if not living.done():  # stopped from JupyterLab's menu
        living.remove_done_callback(shut_down)
        stop.set()
    loop.run_until_complete(living)  # raises what went wrong while starting


def _require_free(port: int) -> None:
    try:
        socket.create_server((_LOOPBACK, port)).close()
    except OSError as error:
        cause = (error.strerror or "").partition(" (")[0]
        raise ExplorerError(
            f"Cannot listen on port {port}: {cause}. Give another --port, or leave it out."
        ) from None


def _server_arguments(notebook: Path, workspaces: str, port: int | None) -> list[str]:
    """Returns the server's settings as arguments, which outrank the user's Jupyter configuration.

    They are passed within this process, so no list of processes shows the token.
    """
    token = secrets.token_hex(24)
    settings = {
        "ServerApp.ip": _LOOPBACK,
        "IdentityProvider.token": token,
        "PasswordIdentityProvider.token": token,
        "ServerApp.allow_root": True,
        "ServerApp.root_dir": notebook.parent,
        # Each of these would otherwise send Jupyter to the user's usual folder.
        "ServerApp.preferred_dir": notebook.parent,
        "LiveContents.root_dir": notebook.parent,
        "LiveContents.preferred_dir": notebook.parent,
        "ServerApp.log_level": "ERROR",
        "ServerApp.contents_manager_class": _import_name(LiveContents),
        "ServerApp.kernel_spec_manager_class": _import_name(ThisPythonOnly),
        "LabApp.default_url": f"/lab/tree/{notebook.name}",
        "LabApp.workspaces_dir": workspaces,
        "LabApp.log_level": "ERROR",
        "MappingKernelManager.transport_encryption": "auto",
    }
    if port is not None:
        settings |= {"ServerApp.port": port, "ServerApp.port_retries": 0}
    return [f"--{name}={value}" for name, value in settings.items()]


def _import_name(cls: type) -> str:
    return f"{cls.__module__}.{cls.__name__}"


def _without_announcements(_handler: object, page_config: dict[str, Any]) -> dict[str, Any]:
    """Turns off the pop-ups about Jupyter's news and updates, which would cover the app."""
    disabled = [*page_config["disabledExtensions"], "@jupyterlab/apputils-extension:announcements"]
    return page_config | {"disabledExtensions": disabled}


def _save_layout(workspaces: Path, notebook_name: str) -> None:
    """Saves a workspace that shows the notebook alone, with both side bars collapsed."""
    tab = f"notebook:{notebook_name}"
    data = {
        "layout-restorer:data": {
            "main": {"dock": {"type": "tab-area", "currentIndex": 0, "widgets": [tab]}},
            "left": {"collapsed": True, "visible": True},
            "right": {"collapsed": True, "visible": True},
        },
        tab: {"data": {"path": notebook_name, "factory": "Notebook"}},
    }
    workspace = {"data": data, "metadata": {"id": "default"}}
    WorkspacesManager(str(workspaces)).save("default", json.dumps(workspace))


async def _start_app(server: Any, copy: WorkingCopy, stop: asyncio.Event) -> None:
    name = copy.path.name
    session = await server.session_manager.create_session(
        path=name, name=name, type="notebook", kernel_name="python3"
    )
    kernel = server.kernel_manager.get_kernel(session["kernel"]["id"])
    outputs = await run_cell(kernel, copy.code, stop)
    if stop.is_set():
        return
    # Only now, so that wrong input leaves no notebook behind.
    copy.create_if_missing()
    server.contents_manager.live_cell = LiveCell(name, copy.code, outputs)


def _announce(server: Any, copy: WorkingCopy, open_browser: bool) -> None:
    address = f"{server.connection_url}lab/tree/{copy.path.name}"
    print(f"Notebook: {copy.path}")
    print(f"Open {address}?token={server.identity_provider.token}")
    print("Ctrl-C stops it.")
    sys.stdout.flush()
    if open_browser:
        server.launch_browser()
