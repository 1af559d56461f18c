import gc
import os
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.lab import Lab, chromium


def pytest_addoption(parser):
    parser.addoption(
        "--oldest",
        action="store_true",
        help="this is the TensorFlow 2.15 environment: run keras_cv tests, not newest or browser",
    )
    parser.addoption(
        "--brief",
        action="store_true",
        help="as CI does, run only the first cases of each test that is marked exhaustive",
    )


def _beyond_ci(items):
    """The cases of exhaustive tests that come after the number that their marker gives."""
    seen = Counter()
    for item in items:
        if marker := item.get_closest_marker("exhaustive"):
            seen[item.function] += 1
            if seen[item.function] > marker.kwargs["ci_cases"]:
                yield item


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config, items):
    """Deselects what belongs to the other environment, so that a skip always means a gap."""
    for item in items:
        if "browser" in getattr(item, "fixturenames", ()):
            item.add_marker("browser")
        if {"browser", "start_command"} & set(getattr(item, "fixturenames", ())):
            item.add_marker("slow")
    foreign = ("newest", "browser") if config.getoption("oldest") else ("keras_cv",)
    deselected = [item for item in items if any(map(item.get_closest_marker, foreign))]
    if config.getoption("brief"):
        deselected += _beyond_ci(items)
    config.hook.pytest_deselected(items=deselected)
    left_out = set(deselected)
    items[:] = [item for item in items if item not in left_out]


def pytest_collection_finish():
    # Each full collection would otherwise walk all of TensorFlow's objects, for half a second.
    gc.freeze()
    gc.set_threshold(20_000)


def _fail_skip_in_ci(report):
    in_ci = os.environ.get("CI", "").lower() not in ("", "0", "false")
    if in_ci and report.skipped and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"A skip is a failure where CI is set. {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _fail_skip_in_ci((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _fail_skip_in_ci((yield))


@pytest.fixture(scope="session")
def shared():
    """The folder with other people's datasets, which are not part of the project."""
    folder = Path(os.environ.get("EXPLORER_SHARED", Path(__file__).parents[2] / "shared"))
    if not (folder / "datasets").is_dir():
        pytest.skip(f"no datasets in {folder}; set EXPLORER_SHARED")
    return folder


# Not for the whole session: Playwright holds an event loop, which notebook tests cannot run under.
@pytest.fixture(scope="module")
def browser():
    with chromium() as instance:
        yield instance


@pytest.fixture
def start_command(tmp_path):
    """Starts the command: `start_command(*arguments, **options)` gives a `Lab`, stopped after."""
    with ExitStack() as labs:
        yield lambda *arguments, **options: labs.enter_context(Lab(tmp_path, *arguments, **options))


@pytest.fixture
def start_lab(browser, start_command):
    """Like `start_command`, with a browser for `lab.open()`."""
    return lambda *arguments, **options: start_command(*arguments, browser=browser, **options)
