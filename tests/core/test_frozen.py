"""What releases stored still opens, and no output changes unless tests/frozen/renew.py is run."""

import json
from pathlib import Path

import numpy as np
import pytest

import explorer as ex
from explorer.check import check
from explorer.exporting.saving import refuse_edited_recipe
from explorer.exporting.writing import import_export
from tests.core.support import assert_matches_preview, exported
from tests.frozen.digest import (
    DIGESTS,
    PIPELINES,
    count_pixel_values,
    digest,
    frozen_results,
    frozen_samples,
)

FROZEN = Path(__file__).parents[1] / "frozen" / "v1"
OUTPUTS = FROZEN / "outputs"
SECOND = FROZEN.with_name("v2")
# Most of a case's time is tracing, so the quick run takes single steps in training.
QUICK = {name for name, p in PIPELINES.items() if [s["type"] for s in p["steps"]] == [name]}
CASES = [
    pytest.param(name, mode, marks=[] if name in QUICK and mode == "train" else pytest.mark.slow)
    for name, digests in DIGESTS.items()
    for mode in ("train", "eval")
    if f"{name}/{mode}/0" in np.load(digests)
]


@pytest.fixture(scope="module")
def data():
    return frozen_samples()


@pytest.mark.parametrize(("name", "mode"), CASES)
def test_every_released_step_gives_what_it_gave(name, mode, data):
    pipeline, digests = ex.Pipeline.from_dict(PIPELINES[name]), np.load(DIGESTS[name])
    for n, result in enumerate(frozen_results(pipeline, mode, data)):
        wanted = digests[f"{name}/{mode}/{n}"]
        one_step = 2**-3 if result.image.dtype == np.float16 else 0
        errors, tolerance = np.abs(digest(result) - wanted), max(2e-3, one_step)
        targets, pixels = np.split(errors, [-count_pixel_values(result)])
        assert targets.max() <= 2e-3
        # On another processor a last bit can tip the rounding of a few bytes.
        level = np.ptp(result.image.astype(float)) / 255 if result.image.max() < 16 else 1
        assert pixels.max() <= tolerance + 2 * level and pixels.mean() <= tolerance + level / 50


def test_version_2_of_a_pipeline_opens_with_every_value_that_it_holds():
    saved = json.loads((FROZEN.with_name("v3") / "pipeline.json").read_text())
    written = ex.Pipeline.from_dict(saved).to_dict()
    for step, stored in zip(written.pop("steps"), saved.pop("steps"), strict=True):
        assert step.items() >= stored.items()
    assert saved.pop("version") == 2 and written.items() >= saved.items()
    assert written["sampling"] is None


def test_version_1_of_a_pipeline_keeps_its_meaning():
    erase = {"type": "Erase", "scale": [1, 1], "ratio": [1, 1]}
    scale = {"type": "RandomScale", "low": 1, "high": 2, "min_side_raises": "range"}
    saved = {"version": 1, "steps": [scale, {"type": "Sequence", "steps": [erase]}]}
    pipeline = ex.Pipeline.from_dict(saved)
    kept = ex.Sequence([ex.Erase(1, 1, keep_objects=True)])
    assert pipeline == ex.Pipeline([ex.RandomScale(1, 2), kept])
    assert pipeline.to_dict()["version"] == 3
    assert ex.Pipeline.from_dict(pipeline.to_dict()) == pipeline
    result = pipeline.apply(ex.Sample(np.ones((8, 8, 3), np.uint8), boxes=[[1, 1, 4, 4]]))
    assert (result.image.max(), len(result.boxes)) == (0, 1)


@pytest.mark.parametrize("file", sorted(FROZEN.glob("module_heads/*.py")), ids=lambda f: f.stem)
def test_a_released_recipe_counts_as_edited_only_if_it_is(file, tmp_path):
    refuse_edited_recipe(file)
    edited = tmp_path / "edited.py"
    edited.write_text(file.read_text().replace("horizontal=0.5", "horizontal=0.25"))
    with pytest.raises(ex.ExplorerError, match="not be what it trains on"):
        refuse_edited_recipe(edited)


def test_released_shards_hold_what_was_packed(data, tmp_path):
    module = exported(ex.Pipeline([], batch_size=1, flags=True), None, tmp_path)
    for split, indexes in [("train", [0, 1, 2]), ("val", [3])]:
        batches = list(module.make_dataset(OUTPUTS / "shards", split=split, shuffle=False))
        assert [int(batch["index"][0]) for batch in batches] == indexes
        for batch, index in zip(batches, indexes, strict=True):
            expected = ex.Pipeline().apply(data[index])
            assert_matches_preview(batch, 0, expected)
            crowd = batch["flags"]["crowd"][0, : len(expected.boxes)]
            assert crowd.numpy().tolist() == expected.flags["crowd"].tolist()


def test_released_kept_work_opens():
    from explorer.ui.state import memory

    kept = memory.read(FROZEN / "kept_work.json")
    assert kept.pipeline == ex.Pipeline.from_dict(PIPELINES["yolo"])
    assert (kept.choice.path, kept.choice.format, kept.choice.box_format) == (
        "my data",
        "coco",
        "xywh",
    )


def test_the_check_report_keeps_its_released_fields():
    released = json.loads((FROZEN / "check.json").read_text())
    report = json.loads(check(ex.load(FROZEN / "data"), progress=False).to_json())
    del released["notes"]  # wording, which may improve
    assert {key: report[key] for key in released} == released


@pytest.mark.slow
def test_the_package_and_version_2_of_index_and_shards_still_open(tmp_path):
    package, expected = SECOND / "package", np.load(SECOND / "batch.npz")
    pipeline = ex.Pipeline.load(package)
    old, new = import_export(package), exported(pipeline, None, tmp_path)
    for module, source in [(old, None), (new, package / "index.jsonl"), (new, SECOND / "shards")]:
        (batch,) = module.make_dataset(source, epochs=1)
        for key in expected:
            rounding = 1 if key.startswith(("image", "target")) and module is new else 0
            np.testing.assert_allclose(batch[key], expected[key], atol=0.01 + rounding)


def third_samples():
    """What version 3 of the index and of shards was written from."""
    ramp = np.arange(12 * 16).reshape(12, 16, 1)
    return [
        ex.Sample(
            (ramp + np.array([0, n, 2 * n])).astype(np.uint8),
            boxes=[[1, 2, 5 + n, 9]],
            labels=[n % 2],
            mask=ramp[..., 0] % (n + 2),
            flow=ramp * [0.5, -n],
            name=f"picture {n}",
        )
        for n in range(4)
    ]


@pytest.mark.parametrize("name", ["export/index.jsonl", "shards"])
def test_version_3_of_index_and_shards_holds_what_was_stored(name, tmp_path):
    source, samples = FROZEN.with_name("v3") / name, third_samples()
    module = exported(ex.Pipeline([ex.Tiles(12, 8)], batch_size=2, shuffle=False), None, tmp_path)
    assert module.steps_per_epoch(source, split="all") == 4
    for batch in module.make_dataset(source, split="all"):
        sample = samples[int(batch["index"][0])]
        for key in ("image", "mask", "flow"):
            np.testing.assert_array_equal(np.hstack(batch[key]), getattr(sample, key))
        assert batch["boxes"][0].numpy().tolist() == sample.boxes.tolist()
    earlier = source.parent if source.suffix else source
    kept = ex.load(samples, classes=earlier).with_splits(0.5, seed=7, keep=earlier)
    assert kept.classes == ["cat", "dog"]
    assert [sample.name for sample in kept.filter(split="val")] == ["picture 0"]


def test_version_4_of_index_and_shards_holds_recoded_masks_and_each_samples_classes(tmp_path):
    """Both were written from `third_samples`, with the mask ids 0 to 4 mapped as below."""
    folder, samples = FROZEN.with_name("v4"), third_samples()
    pipeline = ex.Pipeline.load(folder / "pipeline.json")
    assert pipeline == ex.Pipeline(sampling="repeat_factor", repeat_threshold=1, batch_size=9)
    module = exported(pipeline, None, tmp_path)
    for name, options, count in [("export/index.jsonl", {}, 6), ("shards", {"sampling": False}, 4)]:
        (batch,) = module.make_dataset(folder / name, **options)
        assert len(batch["index"]) == count  # each class is in half of the samples: 4 * sqrt(2)
        for index, mask in zip(batch["index"], batch["mask"], strict=True):
            np.testing.assert_array_equal(mask, np.array([0, 1, 1, 255, 2])[samples[index].mask])
