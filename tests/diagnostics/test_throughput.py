import subprocess
import tempfile
import threading

import numpy as np
import pytest

import explorer as ex
from explorer.diagnostics.throughput import measure


@pytest.fixture
def data():
    image = np.zeros((20, 30, 3), np.uint8)
    return ex.load([ex.Sample(image, boxes=[[1, 2, 9, 8]]) for _ in range(6)])


@pytest.fixture
def started(monkeypatch, tmp_path):
    """The processes that were started. None, and no file, may be left after the test."""
    processes = []

    class Watched(subprocess.Popen):
        def __init__(self, *arguments, **options):
            super().__init__(*arguments, **options)
            processes.append(self)

    monkeypatch.setattr(subprocess, "Popen", Watched)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    yield processes
    assert [process.returncode is not None for process in processes] == [True]
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_a_batch_is_weighed_and_the_users_cache_is_left_alone(data, started, tmp_path):
    pipeline = ex.Pipeline([], "mixed_float16", batch_size=4, cache=tmp_path / "cache")
    result = measure(pipeline, data, seconds=0.1)
    # Per sample: the image, one box, its label, and index and epoch as int64.
    assert result.bytes_per_batch == 4 * (20 * 30 * 3 * 2 + 16 + 4 + 8 + 8)
    assert result.images >= 2 and result.seconds >= 0.1
    assert "14.5 kB per batch of 4" in str(result)


def test_no_rate_is_given_for_an_export_that_has_no_batch(data):
    with pytest.raises(ex.ExplorerError, match="would give no batch"):
        measure(ex.Pipeline(batch_size=7, remainder="drop"), data)


def test_cancelling_ends_the_process(data, started):
    class OnceStarted(threading.Event):
        def is_set(self):
            return bool(started)

    assert measure(ex.Pipeline(), data, seconds=600, cancel=OnceStarted()) is None


def test_the_time_is_bounded(data, started, monkeypatch):
    monkeypatch.setattr("time.monotonic", lambda: 100.0 * len(started))
    with pytest.raises(ex.ExplorerError, match=r"in 90 s\. Lower batch_size, or make the images"):
        measure(ex.Pipeline(), data, seconds=600)
