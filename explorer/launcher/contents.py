"""Serves the notebook with the live app in it, while the file stays as the user left it."""

from __future__ import annotations

from copy import deepcopy
from dataclasses import dataclass
from typing import Any

from jupyter_server.services.contents.largefilemanager import AsyncLargeFileManager
from nbformat import NotebookNode


@dataclass
class LiveCell:
    """A cell that has been run in the notebook's kernel."""

    notebook_name: str
    code: str
    outputs: list[NotebookNode]
    outputs_at_launch: list[NotebookNode] | None = None

    def fill(self, notebook: NotebookNode) -> None:
        """Puts the cell's outputs into a notebook that is about to be sent to the browser."""
        cells = (c for c in notebook.cells if c.cell_type == "code" and c.source == self.code)
        if (cell := next(cells, None)) is None:
            return
        if self.outputs_at_launch is None:
            self.outputs_at_launch = cell.outputs
        # Any other outputs are newer than ours: the user has run the cell again and saved.
        if cell.outputs in (self.outputs_at_launch, self.outputs):
            cell.outputs = deepcopy(self.outputs)
            cell.execution_count = 1
            # JupyterLab shows an untrusted widget as text. Other cells keep the trust they had.
            cell.metadata.trusted = True


class LiveContents(AsyncLargeFileManager):
    live_cell: LiveCell | None = None

    async def get(self, path: str, *args: Any, **kwargs: Any) -> dict[str, Any]:
        model = await super().get(path, *args, **kwargs)
        live = self.live_cell
        is_notebook = model["type"] == "notebook" and model["content"]
        if live is not None and is_notebook and model["path"] == live.notebook_name:
            live.fill(model["content"])
        return model
