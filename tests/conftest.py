import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def shared():
    """The folder with other people's datasets, which are not part of the project."""
    folder = Path(os.environ.get("EXPLORER_SHARED", Path(__file__).parents[2] / "shared"))
    if not (folder / "datasets").is_dir():
        pytest.skip(f"no datasets in {folder}; set EXPLORER_SHARED")
    return folder
