"""Runs the app's cell in a kernel and collects what it displays."""

from __future__ import annotations

import asyncio
import sys
from typing import Any

from jupyter_client.kernelspec import KernelSpecManager
from nbformat import NotebookNode
from nbformat.v4 import output_from_msg
from traitlets import default

from explorer.base.errors import ExplorerError

_PLAIN_WARNINGS = "__import__('explorer.cli').cli.use_plain_warnings()"
_WAS_WRONG_INPUT = "isinstance(__import__('sys').last_value, __import__('explorer').ExplorerError)"


class ThisPythonOnly(KernelSpecManager):
    """Ignores registered kernels: a user's "python3" may be an environment without this package."""

    @default("kernel_dirs")
    def _kernel_dirs_default(self) -> list[str]:
        return []


async def run_cell(kernel: Any, code: str, stop: asyncio.Event) -> list[NotebookNode]:
    """Runs a cell and returns what it displays; nothing once `stop` is set. Prints go to stderr."""
    client = kernel.client()
    # The heartbeat thread can raise if stopped just after its start; `is_alive` does its job here.
    client.start_channels(hb=False)
    running = asyncio.ensure_future(_execute(client, code))
    kernel.stop_restarter()  # a restarted kernel would never answer
    try:
        while True:
            if stop.is_set():
                # It holds nothing of the user's yet, and an interrupt would print a traceback.
                await kernel.provisioner.kill()
                await kernel.provisioner.wait()
                return []
            # The client also raises when the kernel dies. Ours comes first, as it has the remedy.
            has_ended = running.done()
            if not await kernel.is_alive():
                raise ExplorerError(
                    "Python died while starting the app. Check that there is free memory, "
                    f'and that {sys.executable} -c "import tensorflow" works.'
                )
            if has_ended:
                break
            await asyncio.wait([running], timeout=0.2)
    finally:
        running.cancel()
        client.stop_channels()
    kernel.start_restarter()
    return running.result()


async def _execute(client: Any, code: str) -> list[NotebookNode]:
    outputs = []

    def collect(message: dict[str, Any]) -> None:
        if message["msg_type"] == "stream":
            print(message["content"]["text"], end="", file=sys.stderr, flush=True)
        elif message["msg_type"] in ("display_data", "execute_result"):
            outputs.append(output_from_msg(message))

    async def run(source: str, **options: Any) -> dict[str, Any]:
        reply = await client.execute_interactive(
            source, output_hook=collect, allow_stdin=False, stop_on_error=False, **options
        )
        return reply["content"]

    await client.wait_for_ready()
    await run(_PLAIN_WARNINGS, silent=True)
    result = await run(code)
    if result["status"] == "ok":
        return outputs
    asked = await run("", silent=True, user_expressions={"answer": _WAS_WRONG_INPUT})
    if asked["user_expressions"]["answer"].get("data", {}).get("text/plain") == "True":
        raise ExplorerError(result["evalue"])
    raise RuntimeError("The app failed to start:\n" + "\n".join(result["traceback"]))
