import asyncio

import pytest
from jupyter_client import AsyncKernelManager

from explorer import ExplorerError
from explorer.launcher.kernel import ThisPythonOnly, run_cell


class DiesRightAfterBeingChecked(AsyncKernelManager):
    """So that Jupyter's client, which waits for its first reply, meets the death first."""

    async def is_alive(self):
        alive = await super().is_alive()
        await self.provisioner.kill()
        await self.provisioner.wait()
        waiting = asyncio.all_tasks() - {asyncio.current_task()}
        if waiting:
            await asyncio.wait(waiting, return_when=asyncio.FIRST_COMPLETED)
        return alive


def test_a_death_that_the_client_meets_first_gets_the_same_message(tmp_path):
    async def start():
        kernel = DiesRightAfterBeingChecked(
            kernel_spec_manager=ThisPythonOnly(), connection_file=str(tmp_path / "kernel.json")
        )
        await kernel.start_kernel()
        try:
            await run_cell(kernel, "", asyncio.Event())
        finally:
            await kernel.cleanup_resources()

    with pytest.raises(ExplorerError, match="Python died"):
        asyncio.run(start())
