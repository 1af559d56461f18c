import pytest

import explorer as ex
from tests.ui.driver import Driver
from tests.ui.scenes import write_painted


@pytest.fixture(scope="module")
def painted(tmp_path_factory):
    return write_painted(tmp_path_factory.mktemp("data") / "painted")


@pytest.fixture
def start(painted, tmp_path, monkeypatch):
    """`start(*steps, data=, **settings)` gives a Driver, by default on the painted data."""
    monkeypatch.chdir(tmp_path)
    drivers = []

    def start_app(*steps, data=painted, **settings):
        drivers.append(Driver(data, ex.Pipeline(steps, **settings)))
        return drivers[-1]

    yield start_app
    for driver in drivers:
        driver.app.close()
