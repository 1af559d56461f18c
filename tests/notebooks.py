"""Runs a bundled notebook in a kernel of its own."""

import os

import nbformat
from nbclient import NotebookClient

from explorer import bundled


def run_notebook(name, folder, timeout=600):
    """Executes it in `folder`, and gives each code cell's outputs by its id, then by media type.

    Printed text is under "stdout" and "stderr". A cell that raises fails the test.
    """
    notebook = nbformat.read(bundled.notebook(name), as_version=4)
    cells = [cell for cell in notebook.cells if cell.cell_type == "code"]
    assert not any(cell.outputs for cell in cells), f"Clear the outputs of {name}."
    # Under this name, the app would keep its work in the user's own Jupyter folder.
    environment = {key: value for key, value in os.environ.items() if key != "JPY_SESSION_NAME"}
    client = NotebookClient(notebook, timeout=timeout, resources={"metadata": {"path": folder}})
    client.execute(env=environment)
    shown = {cell.id: {} for cell in cells}
    for cell in cells:
        for output in cell.outputs:
            parts = {output.name: output.text} if "text" in output else output.get("data", {})
            for kind, content in parts.items():
                shown[cell.id][kind] = shown[cell.id].get(kind, "") + str(content)
    return shown
