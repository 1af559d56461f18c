"""`ex.statistics` against NumPy, and the JSON of the two reports."""

import json
from pathlib import Path

import numpy as np
import pytest

import explorer as ex
from explorer.cli import main
from explorer.diagnostics.statistics.balance import class_balance
from tests.core.support import column, mixed_samples, photo

FROZEN = Path(__file__).parents[1] / "frozen"


def test_mean_and_std_are_those_of_all_training_pixels_and_normalise_them():
    data = ex.load(mixed_samples(9)).with_splits(val=0.3)
    training = data.filter(split="train")
    pixels = np.concatenate([sample.image.reshape(-1, 3) for sample in training]) / 255
    report = ex.statistics(data)
    assert (report.split, report.images) == ("train", len(training)) and len(training) < 9
    np.testing.assert_allclose([report.mean, report.std], [pixels.mean(0), pixels.std(0)])
    pipeline = ex.Pipeline([ex.Normalize(report.mean, report.std)])
    results = np.concatenate([pipeline.apply(s).image.reshape(-1, 3) for s in training])
    found = [results.mean(0, np.float64), results.std(0, np.float64)]
    np.testing.assert_allclose(found, [[0] * 3, [1] * 3], atol=1e-4)
    ids = np.bincount(np.concatenate([sample.mask.ravel() for sample in training]))
    assert list(report.mask_counts.values()) == ids.tolist()
    assert ex.statistics(data, samples=2).decoded == 2


def test_bands_are_on_the_scale_of_their_value_range():
    bands = np.random.default_rng(0).integers(-500, 3000, (200, 100, 5)).astype(np.int16)
    report = ex.statistics([ex.Sample(bands, value_range=(-1000, 4000))])
    scaled = (bands.reshape(-1, 5) + 1000) / 5000
    np.testing.assert_allclose([report.mean, report.std], [scaled.mean(0), scaled.std(0)])
    assert report.class_counts == {} and report.image_sizes == {(200, 100): 1}


def test_counts_and_weights_by_class():
    images = [ex.Sample(photo(4, 4), label=label) for label in (0, 0, 0, 2)]
    report = ex.statistics(ex.load(images, classes=["cat", "<b>$owl", "dog"]))
    assert report.class_counts == {"cat": 3, "<b>$owl": 0, "dog": 1}
    assert report.class_weights == {0: 4 / 6, 1: 0, 2: 2}
    assert (report.class_counts[2], report.class_weights["dog"]) == (1, 2)
    boxes = ex.Sample(photo(40, 40), boxes=[[0, 0, 9, 9], [5, 5, 14, 14], [0, 0, 36, 36]])
    boxes.labels[2] = 1
    report = ex.statistics(ex.load([boxes], classes=["cat", "<b>$owl"]))
    assert (report.unit, report.class_counts) == ("boxes", {"cat": 2, "<b>$owl": 1})
    sizes = json.loads(report.to_json())["object_sizes"]
    assert [(one["from"], one["count"]) for one in sizes] == [(8, 2), (32, 1)]
    assert "<b>" not in report._repr_html_() and "66.7%" in repr(report)
    report = ex.statistics([ex.Sample(photo(1, 4), mask=[[0, 0, 3, 255]])])
    assert (report.unit, report.class_weights) == ("pixels", {0: 0.75, 3: 1.5})


@pytest.mark.slow
@pytest.mark.exhaustive(ci_cases=0)
def test_the_balance_is_what_training_gets():
    rng = np.random.default_rng(0)
    labels = [rng.choice(3, rng.integers(4), p=[0.8, 0.15, 0.05]) for _ in range(40)]
    rows = np.array([[0, 0, 1, 1], [1, 1, 2, 2], [2, 2, 3, 3]])
    data = ex.load([ex.Sample(photo(4, 4), boxes=rows[: len(n)], labels=n) for n in labels])
    batches = ex.Pipeline(sampling="balanced", batch_size=40).dataset(data, epochs=30)
    seen = np.concatenate(column(batches, "labels"))
    promised = class_balance(data, range(40), "balanced").classes.values()
    found = np.bincount(seen[seen >= 0]) / 30
    np.testing.assert_allclose(found, [one.amount for one in promised], rtol=0.02)


@pytest.mark.parametrize("command", ["scan", "statistics"])
def test_the_json_keeps_the_fields_of_version_1(command, capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "-1")
    ex.Pipeline([ex.Crop(16, 16, position="center")]).save(tmp_path / "p.json")
    more = ["--config", str(tmp_path / "p.json")] if command == "scan" else []
    assert main([command, str(FROZEN / "v1/data"), "--json", *more]) == 0

    def rounded(text):
        return json.loads(text, parse_float=lambda number: round(float(number), 2))

    frozen = rounded((FROZEN / f"v4/{command}.json").read_text())
    assert rounded(capsys.readouterr().out).items() >= frozen.items()
