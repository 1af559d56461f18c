import pytest

import explorer as ex
from explorer.diagnostics.throughput import trial
from explorer.engine import concerns
from explorer.steps.base import OWN_STEP_TYPES
from explorer.ui.state import memory, session
from tests.ui.driver import Driver
from tests.ui.scenes import write_painted


@pytest.fixture(scope="module")
def painted(tmp_path_factory):
    return write_painted(tmp_path_factory.mktemp("data") / "painted")


@pytest.fixture
def undrawn(monkeypatch):
    """For tests of the controls alone: every picture is the source, so that nothing is traced."""
    real = session.preview
    monkeypatch.setattr(session, "preview", lambda _, sample, **__: real(ex.Pipeline(), sample))
    monkeypatch.setattr(concerns, "find_unequal_sizes", lambda *_: None)


@pytest.fixture
def kept(tmp_path, monkeypatch):
    """The files in which every app of this test keeps its work."""
    files = memory.WorkFiles(tmp_path / "cell.json", tmp_path / "notebook.json")
    monkeypatch.setattr(memory, "files_for_this_cell", lambda *_: files)
    return files


@pytest.fixture
def start(painted, tmp_path, monkeypatch):
    """`start(*steps, data=, **settings)` gives a Driver, by default on the painted data."""
    monkeypatch.chdir(tmp_path)
    # A process with TensorFlow takes seconds. The browser tests start the real one.
    monkeypatch.setattr(trial, "first_batch", lambda usage, cancel: {"image": "untried"})
    drivers = []

    def start_app(*steps, data=painted, model=None, make_model=None, **settings):
        pipeline = ex.Pipeline(steps, **settings)
        drivers.append(Driver(data, pipeline, model=model, make_model=make_model))
        return drivers[-1]

    yield start_app
    for driver in drivers:
        driver.app.close()


@pytest.fixture(autouse=True)
def no_own_steps():
    """The app offers every own step of the process, and other tests have defined some."""
    OWN_STEP_TYPES.clear()
