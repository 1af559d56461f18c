from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient

NOTEBOOK = Path(__file__).parents[2] / "notebooks" / "box_dtypes.ipynb"


@pytest.mark.slow
@pytest.mark.newest
def test_the_notebook_goes_from_the_crash_to_the_fix_in_pictures(tmp_path):
    notebook = nbformat.read(NOTEBOOK, as_version=4)
    NotebookClient(notebook, timeout=300, resources={"metadata": {"path": tmp_path}}).execute()
    shown = {
        cell.id: "".join(
            out.get("data", {}).get("text/html", "") for out in cell.get("outputs", [])
        )
        for cell in notebook.cells
    }
    assert "It crashes" in shown["crash"] and "mixes float16" in shown["crash"]
    assert "Boxes have left their objects" in shown["cast"]
    assert "257 became 256" in shown["keras"]
    for cell in ("crash", "cast", "precision", "keras"):
        assert "data:image/" in shown[cell]
    assert ": ok" in shown["fix"] and ": ok" in shown["keras-fix"]
