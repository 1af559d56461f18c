import subprocess
import tempfile
import threading

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import explorer as ex
from explorer.diagnostics.throughput import measure, measuring
from explorer.diagnostics.throughput.breakdown import Part, find_parts, give_verdict
from explorer.diagnostics.throughput.cache_size import holdings_of, suggest_shrink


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
    assert list(result.shares) == ["Reading the cache", "Finishing and batching"]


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


@pytest.mark.slow
def test_large_files_spend_their_time_in_decoding(tmp_path):
    noise = np.random.default_rng(0).integers(0, 256, (1200, 1600, 3), np.uint8)
    for name in "ab":
        Image.fromarray(noise).save(tmp_path / f"{name}.jpg", quality=95)
    pipeline = ex.Pipeline([ex.Resize(16, 16), ex.Flip()], batch_size=2)
    result = measure(pipeline, tmp_path, seconds=0.3)
    assert result.shares["Reading and decoding"] > 0.5
    assert sum(result.shares.values()) == pytest.approx(1)
    assert result.verdict.endswith("Turn the cache on, with Shrink(100) as the first step.")


@pytest.mark.slow
@pytest.mark.exhaustive(ci_cases=0)
def test_a_heavy_step_is_named_apart_from_the_geometry_that_it_renders(data):
    @ex.image_step()
    def churn(image, seed):
        square = tf.fill([1000, 1000], tf.reduce_mean(image))
        return image + tf.reduce_max(tf.sin(square @ square))

    # TensorFlow renames the ops of a choice as it inlines them.
    choice = ex.OneOf([churn(), ex.Invert()], weights=(99, 1))
    steps = [ex.Resize(16, 16), ex.Affine(rotation=(5, 20)), choice, ex.Normalize()]
    result = measure(ex.Pipeline(steps, cache=True, batch_size=2), data, seconds=0.3)
    assert result.shares["churn"] > 0.5 and result.verdict.startswith("churn takes")
    assert any("Affine" in name for name in result.shares)


def shares_of(steps, *spans):
    """A span is a function, and its seconds of rendering and of own work on pixels."""
    listed = [
        {"function": name, "own_function": "", "line": line, "is_last": True}
        | {"rendering": (rendering, rendering > 0), "own": (own, own > 0)}
        for line, (name, rendering, own) in enumerate(spans)
    ]
    profile = {"reading": 10, "batching": 0, "spans": listed}
    return {part.name: round(100 * part.share) for part in find_parts(profile, ex.Pipeline(steps))}


def test_work_that_a_step_leaves_for_later_is_still_its_own():
    steps = [ex.Resize(8, 8), ex.Affine(), ex.Invert(), ex.Flip(), ex.Normalize()]
    start = [("resize", 0, 0), ("affine", 20, 1)]
    end = [("flip", 0, 0), ("normalize", 0, 0), ("finish", 4, 5)]
    assert shares_of(steps, *start, ("invert", 29, 31), *end) == {
        "Reading and decoding": 10,
        "Resize + Affine": 50,
        "Invert": 31,
        "Flip": 4,
        "Normalize + finishing and batching": 5,
    }
    # A change of colour that waits could be in any later pass.
    found = shares_of(steps, *start, ("invert", 60, 0), *end)
    assert (
        found["Resize + Affine"] == 81
        and found["Invert + Flip + Normalize + finishing and batching"] == 9
    )


@pytest.mark.parametrize(
    ("part", "cache", "shrink_to", "words"),
    [
        (
            ("Reading and decoding", 0.7, "reading"),
            None,
            None,
            "70% of the time. Turn the cache on.",
        ),
        (("Reading the cache", 0.7, "reading"), "memory", 500, "Add Shrink(500) as the first"),
        (("Reading the cache", 0.7, "reading"), "folder", None, '"memory" is faster'),
        (("Shrink + Flip", 0.7, "geometry"), None, None, "holds what Shrink has made"),
        (("HsvJitter", 0.4, "steps"), None, 500, "HsvJitter takes 40% of the time. Apply it less"),
        (("HsvJitter", 0.2, "steps"), None, None, "No part takes much"),
    ],
)
def test_the_remedy_is_one_that_has_not_been_tried(part, cache, shrink_to, words):
    parts = [Part("Flip", 0.1, "geometry"), Part(*part)]
    assert words in give_verdict(parts, ex.Pipeline(cache=cache), shrink_to)


def test_the_rate_stands_where_the_profiler_fails(data, monkeypatch):
    rate = {"images_per_second": 50, "bytes_per_batch": 9, "batch_size": 2, "images": 9}
    answer = {**rate, "first_batch_seconds": 1, "seconds": 1, "profile": {"failure": "It is busy"}}
    monkeypatch.setattr(measuring, "run_child", lambda *_: answer)
    result = measure(ex.Pipeline(), data)
    assert result.images_per_second == 50 and not result.shares
    assert "could not tell where the time goes (It is busy)" in str(result)


def random_sample(rng, size, kind):
    def noise(*depth, top=256, zoom=1):
        return rng.integers(0, top, (size[0] * zoom, size[1] * zoom, *depth))

    if kind == "bands":
        return ex.Sample(noise(5, top=4000).astype(np.uint16), value_range=(0, 4000))
    targets = {
        "mask": {"mask": noise(top=9)},
        "planes": {
            "mask": noise(top=900),
            "maps": {"depth": noise().astype(np.float32)},
            "paired": {"target": noise(3, zoom=2).astype(np.uint8)},
            "object_masks": [noise(top=2) > 0, noise(top=2) > 0],
        },
    }
    return ex.Sample(noise(3).astype(np.uint8), **targets[kind])


@pytest.mark.parametrize("max_side", [None, 70])
@pytest.mark.parametrize(
    "kind", ["mask", *(pytest.param(kind, marks=pytest.mark.slow) for kind in ("planes", "bands"))]
)
def test_the_estimate_is_what_a_disk_cache_holds(kind, max_side, tmp_path):
    rng = np.random.default_rng(0)
    sizes = [(90, 141), (133, 100), (50, 60), (140, 105), (101, 101)]
    data = ex.load([random_sample(rng, size, kind) for size in sizes]).with_splits(val=0.2)
    pipeline = ex.Pipeline([ex.Shrink(max_side)] if max_side else [], batch_size=1, cache=tmp_path)
    assert len(list(pipeline.dataset(data))) == holdings_of(data).images == 4
    files = [file.stat().st_size for file in tmp_path.rglob("*") if file.is_file()]
    # Each file also has its shape and a fingerprint.
    assert 30 <= (sum(files) - holdings_of(data).cache_bytes(max_side)) / len(files) <= 48


@pytest.mark.parametrize(
    ("steps", "side"),
    [
        ([ex.Flip(), ex.Resize(200, 200, fit="pad")], 300),
        ([ex.RandomResizedCrop(100, 100)], 300),  # 100 high is 150 wide
        ([ex.Resize(600, 600, fit="pad")], None),  # too little to gain
        ([ex.Crop(64, 64), ex.Resize(32, 32)], None),  # would crop other things
        ([ex.Shrink(800), ex.Resize(32, 32)], None),
        ([ex.OneOf([ex.Crop(64, 64)]), ex.Resize(32, 32)], None),
        ([], None),
    ],
)
def test_shrink_is_suggested_where_the_recipe_scales_far_down(steps, side):
    data = ex.load([ex.Sample(np.zeros((600, 900, 3), np.uint8))])
    assert suggest_shrink(ex.Pipeline(steps), data) == side


def test_slow_batching_is_told_to_narrow_the_output():
    parts = [Part("Finishing and batching", 0.6, "finishing")]
    assert "narrower precision" in give_verdict(parts, ex.Pipeline(), None)
